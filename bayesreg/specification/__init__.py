"""Formula, data, family and priors, checked and joined into one description of a model."""
