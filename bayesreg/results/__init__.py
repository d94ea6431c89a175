"""Summaries, draws and predictions of a fit."""
