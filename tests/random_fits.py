"""Fits with random draws, for tests of what is computed from the draws."""

import numpy as np
from support import planted_fit

from bayesreg.specification.building import specify

_POSITIVE_CLASSES = ("sd", "sds", "sdgp", "lscale", "sigma", "simo")


def plant_random_fit(formula, data, family="gaussian", overrides=(), draw_count=50):
    """Models with the same sequence of parameters get the same draws, whatever their names."""
    model, _ = specify(formula, data, family)
    generator, values = np.random.default_rng(0), {}
    for variable in model.variables:
        for label in variable.labels:
            draws = 0.3 * generator.standard_normal((2, draw_count))
            values[label] = np.exp(draws) if variable.class_ in _POSITIVE_CLASSES else draws
    return planted_fit(formula, data, family, values | dict(overrides))
