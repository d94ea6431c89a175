"""Families for responses on the whole real line, and on the circle."""

from math import log, pi
from typing import Any

import numpy as np

from bayesreg.families import auxiliary
from bayesreg.families.definition import REAL, Definition, Support, Window
from bayesreg.families.links import PROBABILITY_LINKS, SMOOTH_POSITIVE_LINKS

_LINKS = ("identity", "log", "inverse", *SMOOTH_POSITIVE_LINKS)


def _standardised(y: Any, p: Any) -> Any:
    return (y - p.mu.value) / p.sigma.value


def normal_tails(m: Any, z: Any) -> tuple[Any, Any]:
    return m.log_ndtr(z), m.log_ndtr(-z)


def _normal(p: Any) -> tuple[str, dict[str, Any]]:
    return "Normal", {"mu": p.mu.value, "sigma": p.sigma.value}


def _truncated_normal_mean(m: Any, p: Any, window: Window) -> Any:
    return p.mu.value + p.sigma.value**2 * window.drop(m, lambda y: m.logp(_normal(p), y))


GAUSSIAN = Definition(
    noise=("sigma", 1),
    links=(*_LINKS, *PROBABILITY_LINKS),
    support=REAL,
    auxiliary=(auxiliary.SIGMA,),
    pymc=_normal,
    log_density=lambda m, y, p: m.logp(_normal(p), y),
    log_tails=lambda m, y, p: normal_tails(m, _standardised(y, p)),
    truncated_mean=_truncated_normal_mean,
    draw=lambda generator, mu, sigma: mu + sigma * generator.standard_normal(mu.shape),
    additions=("se",),
)


def _student(p: Any) -> tuple[str, dict[str, Any]]:
    return "StudentT", {"nu": p.nu.value, "mu": p.mu.value, "sigma": p.sigma.value}


def _student_tails(m: Any, y: Any, p: Any) -> tuple[Any, Any]:
    z = _standardised(y, p)
    return m.log_t_cdf(p.nu.value, z), m.log_t_cdf(p.nu.value, -z)


def _truncated_student_mean(m: Any, p: Any, window: Window) -> Any:
    def antiderivative(y: Any) -> Any:
        return m.logp(_student(p), y) + m.log(p.nu.value + _standardised(y, p) ** 2)

    return p.mu.value + p.sigma.value**2 / (p.nu.value - 1) * window.drop(m, antiderivative)


STUDENT = Definition(
    noise=("sigma", 1),
    links=GAUSSIAN.links,
    support=REAL,
    auxiliary=(auxiliary.SIGMA, auxiliary.NU),
    pymc=_student,
    log_density=lambda m, y, p: m.logp(_student(p), y),
    log_tails=_student_tails,
    truncated_mean=_truncated_student_mean,
    draw=lambda generator, mu, sigma, nu: mu + sigma * generator.standard_t(nu),
    additions=("se",),
)


def _skew_location_scale(mu: Any, sigma: Any, alpha: Any) -> tuple[Any, Any]:
    """mu and sigma are the mean and SD."""
    shift = (2 / pi) ** 0.5 * alpha / (1 + alpha**2) ** 0.5
    scale = sigma / (1 - shift**2) ** 0.5
    return mu - scale * shift, scale


def _skew_density(m: Any, y: Any, p: Any) -> Any:
    location, scale = _skew_location_scale(p.mu.value, p.sigma.value, p.alpha.value)
    normal = m.logp(("Normal", {"mu": location, "sigma": scale}), y)
    return log(2) + normal + m.log_ndtr(p.alpha.value * (y - location) / scale)


def _skew_tails(m: Any, y: Any, p: Any) -> tuple[Any, Any]:
    location, scale = _skew_location_scale(p.mu.value, p.sigma.value, p.alpha.value)
    z = (y - location) / scale
    return m.log_skew_cdf(z, p.alpha.value), m.log_skew_cdf(-z, -p.alpha.value)


def _skew_draw(generator: np.random.Generator, mu: Any, sigma: Any, alpha: Any) -> Any:
    location, scale = _skew_location_scale(mu, sigma, alpha)
    folded, whole = generator.standard_normal((2, *mu.shape))
    return location + scale * (alpha * np.abs(folded) + whole) / np.sqrt(1 + alpha**2)


SKEW_NORMAL = Definition(
    noise=("sigma", 1),
    links=GAUSSIAN.links,
    support=REAL,
    auxiliary=(auxiliary.SIGMA, auxiliary.ALPHA),
    log_density=_skew_density,
    log_tails=_skew_tails,
    draw=_skew_draw,
    additions=("se",),
)


def _exgaussian_parts(m: Any, y: Any, p: Any) -> tuple[Any, Any]:
    """y in SDs of the normal part, and the log of beta times the density. mu is the overall mean."""
    z, ratio = (y - p.mu.value + p.beta.value) / p.sigma.value, p.sigma.value / p.beta.value
    return z, ratio * (ratio / 2 - z) + m.log_ndtr(z - ratio)


def _exgaussian_tails(m: Any, y: Any, p: Any) -> tuple[Any, Any]:
    z, delayed = _exgaussian_parts(m, y, p)
    return m.logdiffexp(m.log_ndtr(z), delayed), m.logaddexp(m.log_ndtr(-z), delayed)


EXGAUSSIAN = Definition(
    links=_LINKS,
    support=REAL,
    auxiliary=(auxiliary.SIGMA, auxiliary.BETA),
    log_density=lambda m, y, p: _exgaussian_parts(m, y, p)[1] - p.beta.log,
    log_tails=_exgaussian_tails,
    draw=lambda generator, mu, sigma, beta: (
        generator.normal(mu - beta, sigma) + generator.exponential(beta)
    ),
)


def _quantile_loss(m: Any, y: Any, p: Any) -> Any:
    z = _standardised(y, p)
    return z * (p.quantile.value - m.where(z < 0, 1, 0))


def _laplace_tails(m: Any, y: Any, p: Any) -> tuple[Any, Any]:
    below = y < p.mu.value
    beyond = m.where(below, p.quantile.log, p.quantile.log1m) - _quantile_loss(m, y, p)
    return m.where(below, beyond, m.log1mexp(beyond)), m.where(below, m.log1mexp(beyond), beyond)


ASYM_LAPLACE = Definition(
    noise=("sigma", 1),
    links=_LINKS,
    support=REAL,
    auxiliary=(auxiliary.SIGMA, auxiliary.probability("quantile")),
    log_density=lambda m, y, p: (
        p.quantile.log + p.quantile.log1m - p.sigma.log - _quantile_loss(m, y, p)
    ),
    log_tails=_laplace_tails,
    mean=lambda m, p: (
        p.mu.value + p.sigma.value * (1 / p.quantile.value - m.exp(-p.quantile.log1m))
    ),
    draw=lambda generator, mu, sigma, quantile: (
        mu + generator.exponential(sigma / quantile) - generator.exponential(sigma / (1 - quantile))
    ),
)

VON_MISES = Definition(
    noise=("kappa", -0.5),
    links=("tan_half", "identity"),
    support=Support("angles from -pi to pi", -pi, pi, includes_lower=True, includes_upper=True),
    auxiliary=(auxiliary.KAPPA,),
    log_density=lambda m, y, p: (
        -2 * p.kappa.value * m.sin((y - p.mu.value) / 2) ** 2
        - m.log_i0e(p.kappa.value)
        - log(2 * pi)
    ),
    draw=lambda generator, mu, kappa: generator.vonmises(mu, kappa),
    intercept_priors={"tan_half": "student_t(1, 0, 1)"},
)
