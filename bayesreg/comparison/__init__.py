"""How well fits predict: cross-validation, information criteria and explained variance."""
