"""Exact, independent draws from the priors, and the priors' log density at any draws."""

from dataclasses import dataclass
from math import lgamma

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.errors import PriorError
from bayesreg.priors.joint import JointPrior
from bayesreg.specification.specification import UNLABELLED, Specification
from bayesreg.terms import Shrinkage
from bayesreg.terms.base import Given, Term

_MAX_ROUNDS = 10_000
_GRID = 20_000


@dataclass(frozen=True)
class State:
    """Draws of all that is unknown. Every array starts with the same axes."""

    values: Floats
    factors: list[Floats]
    """Of each group's correlations."""
    effects: list[Floats]
    """Coefficients x levels for each group, unless they were not asked for."""

    def reported(self, model: Specification) -> dict[str, Floats]:
        arrays = model.report(self.values)
        if model.unlabelled:
            arrays[UNLABELLED] = self.values[..., model.positions(model.unlabelled)]
        for group, factor in zip(model.groups, self.factors, strict=True):
            arrays |= group.report_correlations(factor)
        return arrays | {
            group.variable("r"): own for group, own in zip(model.groups, self.effects, strict=False)
        }

    def log_correlation_prior(self, model: Specification) -> Floats:
        pairs = zip(model.groups, self.factors, strict=True)
        return sum(
            (model.correlations(group).log_density(factor) for group, factor in pairs), np.zeros(())
        )


def sample_prior(
    model: Specification, shape: tuple[int, ...], generator: np.random.Generator, with_effects: bool
) -> State:
    """NaN stands for a flat prior."""
    values = model.joint_prior.sample(shape, generator)
    for run in model.sequences:
        values[..., run] = in_order(model.joint_prior[run], values[..., run], generator)
    for term in model.terms:
        if term.scaled and (isinstance(term, Shrinkage) or with_effects):
            values[..., model.positions(term.scaled)] = sample_scaled(
                model, term, values, generator
            )
    factors = [model.correlations(group).sample(shape, generator) for group in model.groups]
    effects = [
        group.related(
            sample_effects(
                values[..., model.positions(group.parameters)], factor, len(group.levels), generator
            )
        )
        for group, factor in zip(model.groups, factors, strict=True)
        if with_effects
    ]
    return State(values, factors, effects)


def sample_scaled(
    model: Specification, term: Term, values: Floats, generator: np.random.Generator
) -> Floats:
    def drawn(p: Given) -> Floats:
        leading = next(iter(p.values.values())).shape[:-1]
        return term.prior_of_scaled(p).at(generator.standard_normal((*leading, len(term.scaled))))

    given = model.given(term, values)
    return given.by_draw(drawn) if term.has_factor else drawn(given)


def sample_effects(
    sds: Floats, factor: Floats, levels: int, generator: np.random.Generator
) -> Floats:
    return sds[..., None] * (factor @ generator.standard_normal((*factor.shape[:-1], levels)))


def log_mass_in_order(prior: JointPrior) -> float:
    """Of the share of these independent priors in which their parameters increase."""
    count = len(prior.densities)
    if len(set(prior.densities)) <= 1:
        return -lgamma(count + 1)
    shares = 1 / (1 + np.exp(np.linspace(20, -20, _GRID // count)))
    edges = np.r_[-np.inf, np.sort(prior.quantile(shares[:, None] + np.zeros(count)), None), np.inf]
    edges = edges[:, None] + np.zeros(count)
    # At each edge, the probability that the thresholds so far increase and lie below it.
    below = np.ones(len(edges))
    for masses in prior.probability(edges[:-1], edges[1:]).T:
        below = np.r_[0, np.cumsum(masses * (below[:-1] + below[1:]) / 2)]
    return float(np.log(below[-1]))


def in_order(prior: JointPrior, thresholds: Floats, generator: np.random.Generator) -> Floats:
    if prior.flat.any():
        return thresholds * np.nan
    if len(set(prior.densities)) == 1:
        return np.sort(thresholds)
    for _ in range(_MAX_ROUNDS):
        if not (wrong := (np.diff(thresholds) < 0).any(axis=-1)).any():
            return thresholds
        thresholds[wrong] = prior.sample((int(wrong.sum()),), generator)
    raise PriorError(
        "the priors of ordered thresholds or intercepts almost never put them in increasing order."
    )
