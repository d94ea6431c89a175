"""The Savage-Dickey ratio of a point hypothesis: posterior over prior density at the tested value."""

from collections.abc import Callable
from math import exp, log
from typing import TYPE_CHECKING

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.evidence.claim_prior import ClaimPrior, ModelPrior
from bayesreg.evidence.densities import AtZero, local_density, tail_bound_at_zero
from bayesreg.evidence.linear_prior import NoRatio
from bayesreg.evidence.weight import Weight, at_least
from bayesreg.exact.odds import label_of_log, probability_of

if TYPE_CHECKING:
    from bayesreg.evidence.joint_density import JointDensity

_USEFUL_BOUND = 1 / 3
_ROUGH = 0.1
_LARGEST_LOG = log(1e300)


def savage_dickey(
    gaps: Floats, prior: ClaimPrior, before: AtZero, density: Callable[[], JointDensity] | None
) -> Weight:
    """`gaps` are chains x draws x comparisons. `density` is the model's, if these are its posterior."""
    if len(np.unique(gaps[..., 0])) <= max(gaps[..., 0].size // 4, 10):
        raise NoRatio("the draws take too few distinct values to have a density.")
    if before.log_density == -np.inf:
        raise NoRatio("the prior excludes the tested value, or has no density there.")
    if not np.isfinite(before.log_density):
        raise NoRatio("the prior density is infinite at the tested value.")
    estimates = []
    if density and isinstance(prior, ModelPrior) and prior.claim.linear is not None:
        from bayesreg.evidence.conditional import conditional_density

        estimates.append(conditional_density(density(), prior.claim.linear, prior.ingredients))
    if not prior.claim.is_compound and not any(x and x.error < _ROUGH / 2 for x in estimates):
        estimates.append(local_density(gaps[..., 0], before.support))
    if after := min(filter(None, estimates), key=lambda each: each.error, default=None):
        return _estimated(
            after.log_density - before.log_density, np.hypot(after.error, before.error)
        )
    if prior.claim.is_compound:
        raise NoRatio("the draws say too little about the tested point. Use bayes_factor().")
    log_bound = log(tail_bound_at_zero(gaps[..., 0])) - before.log_density
    if not log_bound < log(_USEFUL_BOUND):
        raise NoRatio("the tested value is far in the tails of both the posterior and the prior.")
    bound = exp(log_bound)
    note = f"Too few draws near the tested value: the ratio, {bound:.2g}, is an upper bound."
    return Weight(bound, probability_of(bound), 0.5, bound, at_least(log_bound, -1), np.nan, note)


def _estimated(log_ratio: float, error: float) -> Weight:
    notes = []
    if abs(log_ratio) > _LARGEST_LOG:
        kind = "a lower" if log_ratio > 0 else "an upper"
        notes.append(f"Evid.Ratio is {kind} bound. Its natural logarithm is {log_ratio:.1f}.")
    if not error < _ROUGH:
        notes.append(
            f"The ratio's Monte Carlo error is above {_ROUGH:.0%}. More draws would reduce it."
        )
    ratio = exp(np.clip(log_ratio, -_LARGEST_LOG, _LARGEST_LOG))
    probability = probability_of(ratio)
    mcse = error * probability / (1 + ratio)
    return Weight(ratio, probability, 0.5, ratio, label_of_log(log_ratio), mcse, " ".join(notes))
