"""Pairs of equivalent requests, and the analysis steps whose results must agree on each pair."""
