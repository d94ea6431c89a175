"""Families with an extra mass at zero: zero-inflated and hurdle."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.families import auxiliary, counts, positive
from bayesreg.families.definition import Definition, Window

_INSIDE = 0.5  # stands in for y where a continuous part is not used, so that it stays finite


def _with_zeros(
    base: Definition, name: str, positive_draw: Callable[..., Any] | None = None
) -> Definition:
    """`base` mixed with zeros of probability `name`. With `positive_draw`, it has none of its own."""
    assert base.log_tails is not None
    assert base.truncated_mean is not None
    base_tails, base_mean, base_draw = (
        base.log_tails,
        base.truncated_mean,
        positive_draw or base.draw,
    )
    has_own_zeros = base.support.is_discrete and positive_draw is None

    def log_weight(m: Any, p: Any) -> Any:
        """Of `base`, which a hurdle scales up to make up for its lost zeros."""
        weight = getattr(p, name).log1m
        return (
            weight - m.log1mexp(base.log_density(m, np.float64(0), p)) if positive_draw else weight
        )

    def inside(m: Any, y: Any) -> Any:
        return y if base.support.is_discrete else m.where(y > 0, y, _INSIDE)

    def log_density(m: Any, y: Any, p: Any) -> Any:
        zero, rest = getattr(p, name).log, log_weight(m, p) + base.log_density(m, inside(m, y), p)
        return m.where(y > 0, rest, m.logaddexp(zero, rest) if has_own_zeros else zero)

    def log_tails(m: Any, y: Any, p: Any) -> tuple[Any, Any]:
        zero, (below, above) = getattr(p, name), base_tails(m, inside(m, y), p)
        above = log_weight(m, p) + above
        below = m.log1mexp(above) if positive_draw else m.logaddexp(zero.log, zero.log1m + below)
        if has_own_zeros:
            return below, above
        return m.where(y > 0, below, zero.log), m.where(y > 0, above, zero.log1m)

    def log_between(m: Any, lower: Any, upper: Any, p: Any) -> Any:
        below, above = base_tails(m, inside(m, lower), p)
        if not base.support.is_discrete:
            below, above = m.where(lower > 0, below, -1e300), m.where(lower > 0, above, 0.0)
        return log_weight(m, p) + m.log_between((below, above), base_tails(m, upper, p))

    def truncated_mean(m: Any, p: Any, window: Window) -> Any:
        return base_mean(m, p, replace(window, log_mass=window.log_mass - log_weight(m, p)))

    def draw(generator: np.random.Generator, **values: Any) -> Any:
        zero = values.pop(name)
        return np.where(generator.random(zero.shape) < zero, 0, base_draw(generator, **values))  # type: ignore[misc]

    def open_ends(y: Floats, trials: Any) -> dict[str, Floats]:
        own = base.open_ends(y, trials) if has_own_zeros else {}
        return {**own, name: np.where(y == 0, 1.0, -1.0)}

    rule = base.support.rule if base.support.is_discrete else f"0, or {base.support.rule}"
    return replace(
        base,
        support=replace(base.support, rule=rule, includes_lower=True),
        auxiliary=(*base.auxiliary, auxiliary.probability(name)),
        log_density=log_density,
        log_tails=log_tails,
        log_between=log_between,
        mean=lambda m, p: m.exp(log_weight(m, p)) * base.mean(m, p),
        truncated_mean=truncated_mean,
        draw=draw,
        additions=tuple(each for each in base.additions if each != "rate"),
        open_ends=open_ends,
    )


def _positive_poisson(generator: np.random.Generator, mu: Any) -> Any:
    """One event at the time of the first, given that there is one, and then the rest."""
    elapsed = -np.log1p(generator.random(mu.shape) * np.expm1(-mu))
    return 1 + counts.poisson_draw(generator, np.maximum(mu - elapsed, 0))


def _positive_negbinomial(generator: np.random.Generator, mu: Any, shape: Any) -> Any:
    """As for the Poisson, with the gamma rate updated by the first event."""
    none = np.expm1(-shape * np.log1p(mu / shape))
    first = np.expm1(-np.log1p(generator.random(mu.shape) * none) / shape) * shape / mu
    rate = generator.gamma(shape + 1, 1 / (shape / mu + first))
    return 1 + counts.poisson_draw(generator, rate * np.maximum(1 - first, 0))


ZERO_INFLATED_POISSON = _with_zeros(counts.POISSON, "zi")
ZERO_INFLATED_NEGBINOMIAL = _with_zeros(counts.NEGBINOMIAL, "zi")
ZERO_INFLATED_BINOMIAL = _with_zeros(counts.BINOMIAL, "zi")
ZERO_INFLATED_BETA = _with_zeros(positive.BETA, "zi")
HURDLE_POISSON = _with_zeros(counts.POISSON, "hu", _positive_poisson)
HURDLE_NEGBINOMIAL = _with_zeros(counts.NEGBINOMIAL, "hu", _positive_negbinomial)
HURDLE_GAMMA = _with_zeros(positive.GAMMA, "hu")
HURDLE_LOGNORMAL = _with_zeros(positive.LOGNORMAL, "hu")


def _zero_one_density(m: Any, y: Any, p: Any) -> Any:
    between = (y > 0) & (y < 1)
    rest = p.zoi.log1m + positive.BETA.log_density(m, m.where(between, y, _INSIDE), p)
    return m.where(between, rest, p.zoi.log + m.where(y > 0, p.coi.log, p.coi.log1m))


def _zero_one_draw(generator: np.random.Generator, mu: Any, phi: Any, zoi: Any, coi: Any) -> Any:
    at_end, which = generator.random((2, *mu.shape))
    return np.where(at_end < zoi, which < coi, positive.beta_draw(generator, mu, phi))


ZERO_ONE_INFLATED_BETA = Definition(
    noise=positive.BETA.noise,
    links=positive.BETA.links,
    support=replace(
        positive.BETA.support, rule="numbers from 0 to 1", includes_lower=True, includes_upper=True
    ),
    auxiliary=(auxiliary.PHI, auxiliary.probability("zoi"), auxiliary.probability("coi")),
    log_density=_zero_one_density,
    mean=lambda m, p: p.zoi.value * p.coi.value + (1 - p.zoi.value) * p.mu.value,
    draw=_zero_one_draw,
    open_ends=lambda y, trials: {"zoi": np.where((y > 0) & (y < 1), -1.0, 1.0)},
)
