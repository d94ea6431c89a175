"""Saved fits: the file, its format, and when it still stands for the model that is asked for."""
