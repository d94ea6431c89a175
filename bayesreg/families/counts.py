"""Families for counts, and for successes among trials."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from bayesreg.families import auxiliary
from bayesreg.families.definition import COUNTS, Definition, Support
from bayesreg.families.links import PROBABILITY_LINKS, SMOOTH_POSITIVE_LINKS, from_logit
from bayesreg.families.positive import beta_draw, beta_shapes

_LINKS = ("log", "identity", "sqrt", *SMOOTH_POSITIVE_LINKS)
_LARGEST_RATE = 1e15


def _one_less(m: Any, tails: Callable[[Any], tuple[Any, Any]]) -> Callable[[Any], tuple[Any, Any]]:
    """The tails of 1 + Y. Each count here is of that form once it is biased by its size."""

    def shifted(y: Any) -> tuple[Any, Any]:
        below, above = tails(m.maximum(y - 1, 0))
        return m.where(y < 1, -inf, below), m.where(y < 1, 0.0, above)

    return shifted


def poisson_draw(generator: np.random.Generator, mu: Any) -> Any:
    # NumPy refuses rates that wide priors can give. Their noise is below rounding anyway.
    return np.where(
        mu < _LARGEST_RATE, generator.poisson(np.minimum(mu, _LARGEST_RATE)), np.round(mu)
    )


def _poisson_tails(m: Any, y: Any, p: Any) -> tuple[Any, Any]:
    return m.gamma_tails(y + 1, p.mu.log)[::-1]


POISSON = Definition(
    links=_LINKS,
    support=COUNTS,
    log_density=lambda m, y, p: y * p.mu.log - p.mu.value - m.gammaln(y + 1),
    log_tails=_poisson_tails,
    truncated_mean=lambda m, p, window: window.size_biased(
        m, p.mu.value, _one_less(m, lambda y: _poisson_tails(m, y, p))
    ),
    draw=poisson_draw,
    additions=("rate",),
    open_ends=lambda y, trials: {"mu": -1.0 * (y == 0)},
)


def _negbinomial_density(m: Any, y: Any, p: Any) -> Any:
    success = from_logit(m, p.shape.log - p.mu.log)
    ways = m.log_rising(p.shape.value, y) - m.gammaln(y + 1)
    return ways + p.shape.value * success.log + y * success.log1m


def _negbinomial_tails(m: Any, y: Any, p: Any, bias: int = 0) -> tuple[Any, Any]:
    return m.beta_tails(p.shape.value + bias, y + 1, p.shape.log - p.mu.log)


NEGBINOMIAL = replace(
    POISSON,
    auxiliary=(auxiliary.COUNT_SHAPE,),
    log_density=_negbinomial_density,
    log_tails=_negbinomial_tails,
    truncated_mean=lambda m, p, window: window.size_biased(
        m, p.mu.value, _one_less(m, lambda y: _negbinomial_tails(m, y, p, bias=1))
    ),
    draw=lambda generator, mu, shape: poisson_draw(generator, generator.gamma(shape, mu / shape)),
)
GEOMETRIC = replace(NEGBINOMIAL, auxiliary=(replace(auxiliary.COUNT_SHAPE, fixed=1, links=()),))

BERNOULLI = Definition(
    links=(*PROBABILITY_LINKS, "identity", "log"),
    support=Support("0 and 1, or two levels", 0, 1, True, True, is_discrete=True),
    log_density=lambda m, y, p: y * p.mu.log + (1 - y) * p.mu.log1m,
    draw=lambda generator, mu: generator.random(mu.shape) < mu,
    categories="binary",
    open_ends=lambda y, trials: {"mu": 2 * y - 1},
)


def _log_choose(m: Any, trials: Any, y: Any) -> Any:
    return m.gammaln(trials + 1) - m.gammaln(y + 1) - m.gammaln(trials - y + 1)


def _binomial_tails(m: Any, y: Any, p: Any, bias: int = 0) -> tuple[Any, Any]:
    return m.beta_tails(p.trials - bias - y, y + 1, -p.mu.logit)


BINOMIAL = Definition(
    links=BERNOULLI.links,
    support=replace(COUNTS, rule="whole numbers from 0 to the number of trials"),
    log_density=lambda m, y, p: (
        _log_choose(m, p.trials, y) + y * p.mu.log + (p.trials - y) * p.mu.log1m
    ),
    log_tails=_binomial_tails,
    mean=lambda m, p: p.trials * p.mu.value,
    truncated_mean=lambda m, p, window: window.size_biased(
        m, p.trials * p.mu.value, _one_less(m, lambda y: _binomial_tails(m, y, p, bias=1))
    ),
    draw=lambda generator, mu, trials: generator.binomial(trials.astype(np.int64), mu),
    additions=("trials",),
    open_ends=lambda y, trials: {"mu": 1.0 * (y == trials) - (y == 0)},
)


def _beta_binomial_density(m: Any, y: Any, p: Any) -> Any:
    a, b = beta_shapes(m, p)

    def rising(shape: Any, log_share: Any, count: Any) -> Any:
        # The first factor is apart, since its logarithm survives where the shape underflows.
        return m.where(
            count > 0, log_share + p.phi.log + m.log_rising(shape + 1, m.maximum(count - 1, 0)), 0.0
        )

    ways = _log_choose(m, p.trials, y) - m.log_rising(p.phi.value, p.trials)
    return ways + rising(a, p.mu.log, y) + rising(b, p.mu.log1m, p.trials - y)


def _beta_binomial_tails(m: Any, y: Any, p: Any, bias: int = 0) -> tuple[Any, Any]:
    (a, b), trials = beta_shapes(m, p), p.trials - bias
    return (
        m.log_beta_binomial_cdf(a + bias, b, trials, y),
        m.log_beta_binomial_cdf(b, a + bias, trials, trials - y - 1),
    )


BETA_BINOMIAL = replace(
    BINOMIAL,
    links=(*PROBABILITY_LINKS, "identity"),
    auxiliary=(auxiliary.PHI,),
    log_density=_beta_binomial_density,
    log_tails=_beta_binomial_tails,
    truncated_mean=lambda m, p, window: window.size_biased(
        m, p.trials * p.mu.value, _one_less(m, lambda y: _beta_binomial_tails(m, y, p, bias=1))
    ),
    draw=lambda generator, mu, phi, trials: generator.binomial(
        trials.astype(np.int64), beta_draw(generator, mu, phi)
    ),
)
