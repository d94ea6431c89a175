"""Turn a PyTensor graph into one Numba function of fused loops, which allocates nothing."""
