"""Hypotheses and the evidence for them."""
