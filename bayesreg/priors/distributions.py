"""Stan's prior distributions, each with its PyMC and SciPy counterparts."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

type Counterpart = Callable[..., tuple[str, dict[str, Any]]]
"""From Stan's arguments to the name and arguments of a distribution in another library."""


@dataclass(frozen=True)
class Distribution:
    arguments: tuple[str, ...]
    positive: tuple[str, ...]
    pymc: Counterpart
    scipy: Counterpart
    support: Callable[..., tuple[float, float]] = lambda *arguments: (-inf, inf)
    draw: Callable[..., Any] | None = None
    """Of a generator, the arguments and a shape, where that is much faster than its quantiles."""


def _above_zero(*arguments: float) -> tuple[float, float]:
    return 0.0, inf


def _location_scale(pymc: str, location: str, scale: str, scipy: str) -> Distribution:
    return Distribution(
        ("mu", "sigma"),
        ("sigma",),
        lambda mu, sigma: (pymc, {location: mu, scale: sigma}),
        lambda mu, sigma: (scipy, {"loc": mu, "scale": sigma}),
    )


DISTRIBUTIONS = {
    "normal": _location_scale("Normal", "mu", "sigma", "norm"),
    "cauchy": _location_scale("Cauchy", "alpha", "beta", "cauchy"),
    "double_exponential": _location_scale("Laplace", "mu", "b", "laplace"),
    "logistic": _location_scale("Logistic", "mu", "s", "logistic"),
    "student_t": Distribution(
        ("nu", "mu", "sigma"),
        ("nu", "sigma"),
        lambda nu, mu, sigma: ("StudentT", {"nu": nu, "mu": mu, "sigma": sigma}),
        lambda nu, mu, sigma: ("t", {"df": nu, "loc": mu, "scale": sigma}),
    ),
    "uniform": Distribution(
        ("lower", "upper"),
        (),
        lambda lower, upper: ("Uniform", {"lower": lower, "upper": upper}),
        lambda lower, upper: ("uniform", {"loc": lower, "scale": upper - lower}),
        lambda lower, upper: (lower, upper),
    ),
    "exponential": Distribution(
        ("rate",),
        ("rate",),
        lambda rate: ("Exponential", {"lam": rate}),
        lambda rate: ("expon", {"scale": 1 / rate}),
        _above_zero,
    ),
    "gamma": Distribution(
        ("shape", "rate"),
        ("shape", "rate"),
        lambda shape, rate: ("Gamma", {"alpha": shape, "beta": rate}),
        lambda shape, rate: ("gamma", {"a": shape, "scale": 1 / rate}),
        _above_zero,
        lambda generator, shape, rate, size: generator.gamma(shape, 1 / rate, size),
    ),
    "inv_gamma": Distribution(
        ("shape", "scale"),
        ("shape", "scale"),
        lambda shape, scale: ("InverseGamma", {"alpha": shape, "beta": scale}),
        lambda shape, scale: ("invgamma", {"a": shape, "scale": scale}),
        _above_zero,
    ),
    "lognormal": Distribution(
        ("mu", "sigma"),
        ("sigma",),
        lambda mu, sigma: ("LogNormal", {"mu": mu, "sigma": sigma}),
        lambda mu, sigma: ("lognorm", {"s": sigma, "scale": np.exp(mu)}),
        _above_zero,
    ),
    "weibull": Distribution(
        ("shape", "scale"),
        ("shape", "scale"),
        lambda shape, scale: ("Weibull", {"alpha": shape, "beta": scale}),
        lambda shape, scale: ("weibull_min", {"c": shape, "scale": scale}),
        _above_zero,
    ),
    "beta": Distribution(
        ("alpha", "beta"),
        ("alpha", "beta"),
        lambda alpha, beta: ("Beta", {"alpha": alpha, "beta": beta}),
        lambda alpha, beta: ("beta", {"a": alpha, "b": beta}),
        lambda alpha, beta: (0.0, 1.0),
        lambda generator, alpha, beta, size: generator.beta(alpha, beta, size),
    ),
}
