"""Bayes' rule where it needs no MCMC."""
