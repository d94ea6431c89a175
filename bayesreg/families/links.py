"""Link functions.

An inverse link gives the parameter together with its logarithm and that of its complement, each
computed from the predictor. Densities built on those stay finite where the parameter itself has
rounded to 0 or 1. `m` is the module `symbolic`, passed in so that this one imports no PyTensor.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import pi
from statistics import NormalDist
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Linked:
    value: Any
    log: Any
    log1m: Any
    """Of one minus the value."""

    @property
    def logit(self) -> Any:
        return self.log - self.log1m


@dataclass(frozen=True)
class Link:
    forward: Callable[[Any], Any]
    """On NumPy arrays, for default priors and starting points."""
    inverse: Callable[[Any, Any], Linked]
    is_increasing: bool = True


def plain(m: Any, value: Any) -> Linked:
    return Linked(value, m.log(value), m.log1p(-value))


def from_log(m: Any, log: Any) -> Linked:
    return Linked(m.exp(log), log, m.log1mexp(log))


def _probability(m: Any, log: Any, log1m: Any) -> Linked:
    return Linked(m.exp(log), log, log1m)


def from_logit(m: Any, logit: Any) -> Linked:
    # One softplus serves both sides.
    above = logit > 0
    shared = m.softplus(m.where(above, -logit, logit))
    return _probability(m, m.where(above, 0, logit) - shared, m.where(above, -logit, 0) - shared)


def _probit(m: Any, x: Any) -> Linked:
    return _probability(m, m.log_ndtr(x), m.log_ndtr(-x))


def _cauchit(m: Any, x: Any) -> Linked:
    return _probability(m, m.log(m.arctan2(1.0, -x) / pi), m.log(m.arctan2(1.0, x) / pi))


def _cloglog(m: Any, x: Any) -> Linked:
    # Finite, so that no failures times their log probability is zero.
    return _probability(m, m.log_failure(x), -m.exp(m.minimum(x, 600.0)))


def _log_softplus(m: Any, x: Any) -> Any:
    return m.where(x < -36, x, m.log(m.softplus(m.maximum(x, -37.0))))


def _softplus_inverse(y: Any) -> Any:
    return y + np.log(-np.expm1(-y))


def _normal_quantile(p: float) -> float:
    return NormalDist().inv_cdf(p)


LINKS = {
    "identity": Link(lambda y: y, plain),
    "log": Link(np.log, from_log),
    "logm1": Link(lambda y: np.log(y - 1), lambda m, x: from_log(m, m.softplus(x))),
    "inverse": Link(lambda y: 1 / y, lambda m, x: plain(m, 1 / x), is_increasing=False),
    "1/mu^2": Link(lambda y: 1 / y**2, lambda m, x: plain(m, x**-0.5), is_increasing=False),
    "sqrt": Link(np.sqrt, lambda m, x: plain(m, x**2)),
    "softplus": Link(_softplus_inverse, lambda m, x: from_log(m, _log_softplus(m, x))),
    "squareplus": Link(lambda y: y - 1 / y, lambda m, x: from_log(m, m.arcsinh(x / 2))),
    "tan_half": Link(lambda y: np.tan(y / 2), lambda m, x: plain(m, 2 * m.arctan(x))),
    "logit": Link(lambda p: np.log(p) - np.log1p(-p), from_logit),
    "probit": Link(_normal_quantile, _probit),
    "cloglog": Link(lambda p: np.log(-np.log1p(-p)), _cloglog),
    "cauchit": Link(lambda p: np.tan(pi * (p - 0.5)), _cauchit),
    "softit": Link(
        lambda p: _softplus_inverse(p / (1 - p)), lambda m, x: from_logit(m, _log_softplus(m, x))
    ),
}

PROBABILITY_LINKS = ("logit", "probit", "cloglog", "cauchit", "softit")
SMOOTH_POSITIVE_LINKS = ("softplus", "squareplus")
