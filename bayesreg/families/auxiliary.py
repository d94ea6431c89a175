"""The distributional parameters besides mu, with brms's links and default priors."""

from dataclasses import replace

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.families.definition import Auxiliary
from bayesreg.families.links import SMOOTH_POSITIVE_LINKS

_WIDE = "student_t(3, 0, 2.5)"
_SCALED = "student_t(3, 0, {spread})"


def _spread(y: Floats) -> float:
    return float(np.std(y)) or 1.0


def probability(name: str) -> Auxiliary:
    return Auxiliary(
        name, "beta(1, 1)", "logistic(0, 1)", lambda y: 0.4, ("logit", "identity"), ub="1"
    )


SIGMA = Auxiliary("sigma", _SCALED, _SCALED, _spread)
NU = Auxiliary(
    "nu", "gamma(2, 0.1)", "normal(2.7, 0.8)", lambda y: 15, ("logm1", "identity"), lb="1"
)
ALPHA = Auxiliary(
    "alpha",
    "normal(0, 4)",
    "normal(0, 4)",
    lambda y: 1 if np.mean(y) >= np.median(y) else -1,
    ("identity", "log", *SMOOTH_POSITIVE_LINKS),
    lb="",
)
BETA = Auxiliary("beta", "gamma(1, 0.1)", "normal(1.7, 1.3)", lambda y: _spread(y) / 2)
NDT = Auxiliary("ndt", "uniform(0, min_Y)", "", lambda y: float(np.exp(y.min())) / 2, ub="min_Y")
KAPPA = Auxiliary("kappa", "gamma(2, 0.01)", "normal(5.0, 0.8)", lambda y: 1)
PHI = Auxiliary("phi", "gamma(0.01, 0.01)", _WIDE, lambda y: 3)
SHAPE = Auxiliary("shape", "gamma(0.01, 0.01)", _WIDE, lambda y: 1)
COUNT_SHAPE = replace(SHAPE, prior="inv_gamma(0.4, 0.3)")
DISC = Auxiliary("disc", "lognormal(0, 1)", "normal(0, 1)", lambda y: 1, fixed=1)
