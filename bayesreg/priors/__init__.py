"""Priors: how users state them, how they reach parameters, and their densities."""
