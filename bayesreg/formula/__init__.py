"""One grammar for formulas, priors and hypotheses, and R's algebra of model terms."""
