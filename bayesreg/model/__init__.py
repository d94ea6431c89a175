"""The model's density as a PyMC graph, and the coordinates in which it is sampled."""
