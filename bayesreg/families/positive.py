"""Families for positive responses, and for proportions."""

from math import inf, log, pi
from typing import Any

import numpy as np

from bayesreg.families import auxiliary
from bayesreg.families.definition import POSITIVE, Definition, Support, Window
from bayesreg.families.links import PROBABILITY_LINKS, SMOOTH_POSITIVE_LINKS
from bayesreg.families.real import normal_tails

_LINKS = ("log", "identity", "inverse", *SMOOTH_POSITIVE_LINKS)
_TINY = 1e-300


def _lognormal_density(m: Any, y: Any, p: Any) -> Any:
    return m.logp(("Normal", {"mu": p.mu.value, "sigma": p.sigma.value}), m.log(y)) - m.log(y)


def _lognormal_tails(m: Any, y: Any, p: Any, shift: Any = 0.0) -> tuple[Any, Any]:
    return normal_tails(m, (m.log(y) - p.mu.value) / p.sigma.value - shift)


def _lognormal_mean(m: Any, p: Any) -> Any:
    return m.exp(p.mu.value + p.sigma.value**2 / 2)


LOGNORMAL = Definition(
    noise=("sigma", 1),
    links=("identity", "inverse"),
    support=POSITIVE,
    auxiliary=(auxiliary.SIGMA,),
    log_density=_lognormal_density,
    log_tails=_lognormal_tails,
    mean=_lognormal_mean,
    truncated_mean=lambda m, p, window: window.size_biased(
        m, _lognormal_mean(m, p), lambda y: _lognormal_tails(m, y, p, p.sigma.value)
    ),
    draw=lambda generator, mu, sigma: generator.lognormal(mu, sigma),
    models_log=True,
)


def _after_shift(m: Any, y: Any, p: Any) -> Any:
    return m.maximum(y - p.ndt.value, _TINY)


SHIFTED_LOGNORMAL = Definition(
    noise=("sigma", 1),
    links=LOGNORMAL.links,
    support=POSITIVE,
    auxiliary=(auxiliary.SIGMA, auxiliary.NDT),
    log_density=lambda m, y, p: m.where(
        y > p.ndt.value, _lognormal_density(m, _after_shift(m, y, p), p), -inf
    ),
    log_tails=lambda m, y, p: _lognormal_tails(m, _after_shift(m, y, p), p),
    mean=lambda m, p: p.ndt.value + _lognormal_mean(m, p),
    truncated_mean=lambda m, p, window: (
        p.ndt.value
        + window.size_biased(
            m,
            _lognormal_mean(m, p),
            lambda y: _lognormal_tails(m, _after_shift(m, y, p), p, p.sigma.value),
        )
    ),
    draw=lambda generator, mu, sigma, ndt: ndt + generator.lognormal(mu, sigma),
    models_log=True,
)


def _gamma_position(m: Any, y: Any, p: Any) -> Any:
    """The log of y times the rate."""
    return m.log(y) + p.shape.log - p.mu.log


def _gamma_density(m: Any, y: Any, p: Any) -> Any:
    position = _gamma_position(m, y, p)
    return p.shape.value * position - m.exp(position) - m.gammaln(p.shape.value) - m.log(y)


GAMMA = Definition(
    noise=("shape", -0.5),
    links=_LINKS,
    support=POSITIVE,
    auxiliary=(auxiliary.SHAPE,),
    log_density=_gamma_density,
    log_tails=lambda m, y, p: m.gamma_tails(p.shape.value, _gamma_position(m, y, p)),
    truncated_mean=lambda m, p, window: window.size_biased(
        m, p.mu.value, lambda y: m.gamma_tails(p.shape.value + 1, _gamma_position(m, y, p))
    ),
    draw=lambda generator, mu, shape: generator.gamma(shape, mu / shape),
)


def _by_hazard(shape_of: Any, draw: Any, parameters: tuple[Any, ...]) -> Definition:
    """A Weibull whose mean is mu. The exponential is that of shape 1."""

    def log_hazard(m: Any, y: Any, p: Any) -> Any:
        shape = shape_of(p)
        return shape * (m.log(y) - p.mu.log + m.gammaln(1 + 1 / shape))

    def density(m: Any, y: Any, p: Any) -> Any:
        return m.log(shape_of(p) / y) + log_hazard(m, y, p) - m.exp(log_hazard(m, y, p))

    def truncated_mean(m: Any, p: Any, window: Window) -> Any:
        biased = 1 + 1 / shape_of(p)
        return window.size_biased(
            m, p.mu.value, lambda y: m.gamma_tails(biased, log_hazard(m, y, p))
        )

    return Definition(
        links=_LINKS,
        support=POSITIVE,
        auxiliary=parameters,
        noise=("shape", -1) if parameters else None,
        log_density=density,
        log_tails=lambda m, y, p: (m.log_failure(log_hazard(m, y, p)), -m.exp(log_hazard(m, y, p))),
        truncated_mean=truncated_mean,
        draw=draw,
    )


def _weibull_draw(generator: np.random.Generator, mu: Any, shape: Any) -> Any:
    from scipy.special import gammaln

    return mu * np.exp(
        np.log(generator.standard_exponential(mu.shape)) / shape - gammaln(1 + 1 / shape)
    )


WEIBULL = _by_hazard(lambda p: p.shape.value, _weibull_draw, (auxiliary.SHAPE,))
EXPONENTIAL = _by_hazard(
    lambda p: np.float64(1), lambda generator, mu: generator.exponential(mu), ()
)


def _wald_tails(m: Any, y: Any, p: Any) -> tuple[Any, Any]:
    root, ratio = m.sqrt(p.shape.value / y), y / p.mu.value
    below, above = normal_tails(m, root * (ratio - 1))
    reflected = 2 * p.shape.value / p.mu.value + m.log_ndtr(-root * (ratio + 1))
    # Far out the two terms cancel, so their difference comes from the series of Mills's ratio.
    a = m.maximum(root * (ratio - 1), 30.0)
    product, spread = a * (a + 2 * root), (2 * root) ** 2
    series = (
        -(3 + spread / product) / product
        + (15 + 15 * spread / product + 3 * (spread / product) ** 2) / product**2
    )
    far = -(a**2) / 2 - log(2 * pi) / 2 + m.log(2 * root / product) + m.log1p(series)
    is_far = a > 100
    near = m.logdiffexp(m.where(is_far, 0.0, above), m.where(is_far, -1.0, reflected))
    return m.logaddexp(below, reflected), m.where(is_far, far, near)


INVERSE_GAUSSIAN = Definition(
    noise=("shape", -0.5),
    links=("1/mu^2", "inverse", "identity", "log", *SMOOTH_POSITIVE_LINKS),
    support=POSITIVE,
    auxiliary=(auxiliary.SHAPE,),
    log_density=lambda m, y, p: (
        (p.shape.log - log(2 * pi) - 3 * m.log(y)) / 2
        - p.shape.value * m.expm1(m.log(y) - p.mu.log) ** 2 / (2 * y)
    ),
    log_tails=_wald_tails,
    draw=lambda generator, mu, shape: generator.wald(mu, shape),
)


def beta_shapes(m: Any, p: Any) -> tuple[Any, Any]:
    return m.exp(p.mu.log + p.phi.log), m.exp(p.mu.log1m + p.phi.log)


def _beta_density(m: Any, y: Any, p: Any) -> Any:
    a, b = beta_shapes(m, p)
    # Gamma(a) is Gamma(a + 1) / a, and the logarithm of a survives where a underflows.
    normaliser = (
        m.gammaln(p.phi.value)
        - m.gammaln(a + 1)
        - m.gammaln(b + 1)
        + p.mu.log
        + p.mu.log1m
        + 2 * p.phi.log
    )
    return normaliser + (a - 1) * m.log(y) + (b - 1) * m.log1p(-y)


def _beta_tails(m: Any, y: Any, p: Any, bias: int = 0) -> tuple[Any, Any]:
    a, b = beta_shapes(m, p)
    return m.beta_tails(a + bias, b, m.log(y) - m.log1p(-y))


def beta_draw(generator: np.random.Generator, mu: Any, phi: Any) -> Any:
    return generator.beta(np.maximum(mu * phi, _TINY), np.maximum((1 - mu) * phi, _TINY))


BETA = Definition(
    noise=("phi", -0.5),
    links=(*PROBABILITY_LINKS, "identity", "log"),
    support=Support("numbers strictly between 0 and 1", 0, 1),
    auxiliary=(auxiliary.PHI,),
    log_density=_beta_density,
    log_tails=_beta_tails,
    truncated_mean=lambda m, p, window: window.size_biased(
        m, p.mu.value, lambda y: _beta_tails(m, y, p, bias=1)
    ),
    draw=beta_draw,
)
