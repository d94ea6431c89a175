"""Each campaign takes an empty folder and a `random.Random`, and counts its outcomes."""
