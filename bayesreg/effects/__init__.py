"""What a fit says about its predictors: conditional effects, marginal means and averages."""
