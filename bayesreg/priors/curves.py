"""The density, tails and quantiles of SciPy's distributions, from `scipy.special` alone.

Importing `scipy.stats` takes longer than reading and testing a saved fit does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log, pi
from typing import Any

import numpy as np
from scipy import special

from bayesreg.design.values import Floats

type Curve = Callable[..., Any]


@dataclass(frozen=True)
class _Standard:
    """At location 0 and scale 1. Names and arguments are those of `scipy.stats`."""

    logpdf: Curve
    cdf: Curve
    sf: Curve
    ppf: Curve
    isf: Curve
    support: tuple[float, float] = (0, inf)


def _symmetric(logpdf: Curve, cdf: Curve, ppf: Curve) -> _Standard:
    return _Standard(
        logpdf, cdf, lambda x, **k: cdf(-x, **k), ppf, lambda p, **k: -ppf(p, **k), (-inf, inf)
    )


def _log_normal(x: Floats) -> Floats:
    return -(x**2 + log(2 * pi)) / 2


def _log_gamma(x: Floats, a: Floats) -> Floats:
    return special.xlogy(a - 1, x) - x - special.gammaln(a)


def _log_student(x: Floats, df: Floats) -> Floats:
    return -(df + 1) / 2 * np.log1p(x**2 / df) - np.log(df) / 2 - special.betaln(0.5, df / 2)


_STANDARDS = {
    "norm": _symmetric(_log_normal, special.ndtr, special.ndtri),
    "cauchy": _symmetric(
        lambda x: -log(pi) - np.log1p(x**2),
        lambda x: np.arctan2(1, -x) / pi,
        lambda p: np.sin(pi * (p - 0.5)) / np.sin(pi * np.minimum(p, 1 - p)),
    ),
    "laplace": _symmetric(
        lambda x: -np.abs(x) - log(2),
        lambda x: np.where(x < 0, np.exp(x) / 2, 1 - np.exp(-x) / 2),
        lambda p: np.where(p < 0.5, np.log(2 * p), -np.log(2 - 2 * p)),
    ),
    "logistic": _symmetric(
        lambda x: special.log_expit(x) + special.log_expit(-x), special.expit, special.logit
    ),
    "t": _symmetric(
        _log_student,
        lambda x, df: special.stdtr(df, x),
        lambda p, df: np.where(p == 0, -inf, special.stdtrit(df, p)),
    ),
    "uniform": _Standard(
        np.zeros_like, lambda x: x, lambda x: 1 - x, lambda p: p, lambda p: 1 - p, (0, 1)
    ),
    "expon": _Standard(
        lambda x: -x,
        lambda x: -np.expm1(-x),
        lambda x: np.exp(-x),
        lambda p: -np.log1p(-p),
        lambda p: -np.log(p),
    ),
    "gamma": _Standard(
        _log_gamma,
        lambda x, a: special.gammainc(a, x),
        lambda x, a: special.gammaincc(a, x),
        lambda p, a: special.gammaincinv(a, p),
        lambda p, a: special.gammainccinv(a, p),
    ),
    "invgamma": _Standard(
        lambda x, a: np.where(x > 0, _log_gamma(1 / x, a) - 2 * np.log(x), -inf),
        lambda x, a: special.gammaincc(a, 1 / x),
        lambda x, a: special.gammainc(a, 1 / x),
        lambda p, a: 1 / special.gammainccinv(a, p),
        lambda p, a: 1 / special.gammaincinv(a, p),
    ),
    "lognorm": _Standard(
        lambda x, s: np.where(x > 0, _log_normal(np.log(x) / s) - np.log(x * s), -inf),
        lambda x, s: special.ndtr(np.log(x) / s),
        lambda x, s: special.ndtr(-np.log(x) / s),
        lambda p, s: np.exp(s * special.ndtri(p)),
        lambda p, s: np.exp(-s * special.ndtri(p)),
    ),
    "weibull_min": _Standard(
        lambda x, c: np.log(c) + special.xlogy(c - 1, x) - x**c,
        lambda x, c: -np.expm1(-(x**c)),
        lambda x, c: np.exp(-(x**c)),
        lambda p, c: (-np.log1p(-p)) ** (1 / c),
        lambda p, c: (-np.log(p)) ** (1 / c),
    ),
    "beta": _Standard(
        lambda x, a, b: special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b),
        lambda x, a, b: special.betainc(a, b, x),
        lambda x, a, b: special.betaincc(a, b, x),
        lambda p, a, b: special.betaincinv(a, b, p),
        lambda p, a, b: special.betainccinv(a, b, p),
        (0, 1),
    ),
}


def curve(name: str, method: str, at: Any, loc: Any = 0.0, scale: Any = 1.0, **shapes: Any) -> Any:
    """As `scipy.stats.<name>.<method>`, except that `logpdf` is only for values in the support."""
    standard = _STANDARDS[name]
    function = getattr(standard, method)
    with np.errstate(all="ignore"):
        if method in ("ppf", "isf"):
            return loc + scale * function(at, **shapes)
        result = function(np.clip((at - loc) / scale, *standard.support) + 0.0, **shapes)
        return result - np.log(scale) if method == "logpdf" else result
