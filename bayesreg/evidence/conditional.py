"""The posterior density at which sums of parameters are zero, from the model's own density.

The Rao-Blackwellised estimate averages, over draws, the density on that plane over the density with
the sums integrated out. But far in a tail no draw is typical of the plane. So the draws are first moved
to where the plane has its mass, by an affine map. That is importance sampling, with a proposal of the
posterior's own shape.
"""

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp

from bayesreg.design.values import Floats
from bayesreg.evidence.densities import AtZero
from bayesreg.evidence.ingredients import Ingredients
from bayesreg.evidence.joint_density import JointDensity, Sample
from bayesreg.evidence.normals import Normal
from bayesreg.evidence.planes import Plane
from bayesreg.results.draws import ndraws
from bayesreg.sampling.diagnostics import standard_error

_SMALL_ERROR = 0.02
# With fewer effective draws than these, much of the mass could lie where no draw went.
_FEWEST_EFFECTIVE, _LEAST_SHARE = 40, 0.05
_NODES = 5
_LOGISTIC_SCALE = 0.65  # a little wider than a standard normal
_MAX_MOVES = 60
_MOVED_DRAWS = 200


def conditional_density(
    density: JointDensity, forms: Floats, ingredients: Ingredients
) -> AtZero | None:
    """Of `forms @ (names, 1)`, or None if the draws do not support an estimate."""
    plane = Plane.of(density, forms, ingredients)
    if plane is None or ndraws(density.fit) < 4 * density.count + 2 * _FEWEST_EFFECTIVE:
        return None
    found = None
    for halves in density.stages():
        if not all(half.usable.mean() > 0.99 for half in halves):
            return None
        # Moving the effects too adds noise, but helps where the plane changes what they do.
        for moves_effects in (False, True)[: 1 + bool(density.layout.placed)]:
            logs = [_log_weights(plane, halves[j], halves[1 - j], moves_effects) for j in (0, 1)]
            estimates = filter(None, [found, _averaged(density.by_chain(logs))])
            found = min(estimates, key=lambda each: each.error, default=None)
            if found and found.error < 2 * _SMALL_ERROR:
                break
        if found and found.error < _SMALL_ERROR:
            break
    return found


def _averaged(log_weights: Floats) -> AtZero | None:
    weights = np.exp(log_weights - log_weights.max())
    if not weights.sum() ** 2 / (weights**2).sum() >= max(
        _FEWEST_EFFECTIVE, _LEAST_SHARE * weights.size
    ):
        return None
    return AtZero(
        log_weights.max() + np.log(weights.mean()), standard_error(weights) / weights.mean()
    )


def _log_weights(plane: Plane, own: Sample, other: Sample, moves_effects: bool) -> Floats:
    """Their mean estimates the density. All that is fitted comes from the `other` half."""
    density, sums, points = plane.density, len(plane.pivots), other.points[other.usable]
    count, normal = (
        density.count,
        Normal.fitted(points, other.gradients[other.usable], density.count),
    )
    standard = normal.standardised(points)
    # Turn the standardised space so that its first axes are those along which the sums change.
    columns = np.c_[np.ones(len(points)), standard[:, :count]]
    regression = np.linalg.lstsq(columns, plane.sums(points[:, :count]))[0]
    turn = np.linalg.qr(regression[1:], mode="complete")[0]
    normal = Normal(normal.mean, normal.root @ turn, normal.scales)
    mean = normal.mean.copy()
    shift = (
        normal.root[:, :sums] @ np.linalg.lstsq(regression[1:].T @ turn[:, :sums], regression[0])[0]
    )
    mean[:count] -= np.where(density.prior.bounded, 0, shift)
    onto = Normal(np.delete(mean, plane.pivots), normal.root[plane.rest, sums:], normal.scales)

    few = points[:: max(len(points) // max(_MOVED_DRAWS * (1 + 2 * moves_effects), 3 * count), 1)]
    across = normal.standardised(few)[:, sums:]
    onto = _transported(plane, onto, across, moves_effects)
    for _ in range(2 * moves_effects):
        plane = plane.conditioned_at(onto.mean)
        onto = _transported(plane, onto, across, moves_effects)
    heights = plane(onto.at(normal.standardised(own.points)[:, sums:]))[0] + onto.log_volume
    return np.where(own.usable, heights - _log_marginal(density, own, normal, sums), -np.inf)


def _log_marginal(density: JointDensity, draws: Sample, normal: Normal, axes: int) -> Floats:
    """Of the standardised draws, with their first axes integrated out on a lattice through each.

    However few nodes that has, the reciprocal of the integral is unbiased.
    """
    standard = normal.standardised(draws.points)
    own = standard[:, :axes] / _LOGISTIC_SCALE
    steps, terms = (np.arange(axes) % (_NODES - 1) + 1) / _NODES, []
    for node in range(_NODES):
        at, heights = own, draws.heights
        if node:
            at = logit((expit(own) + node * steps) % 1)
            standard[:, :axes] = at * _LOGISTIC_SCALE
            heights = density.unbounded(normal.at(standard))[0]
        terms.append(
            heights - (log_expit(at) + log_expit(-at) - np.log(_LOGISTIC_SCALE)).sum(axis=1)
        )
    return logsumexp(terms, axis=0) - np.log(_NODES) + normal.log_volume


def _transported(plane: Plane, onto: Normal, standard: Floats, moves_effects: bool) -> Normal:
    """An affine map of the `standard` draws onto the plane's mass, by damped Newton steps."""
    dense = len(onto.root)

    def tried(onto: Normal) -> tuple[float, Floats]:
        heights, gradients = plane(onto.at(standard))
        logs = np.where(np.isfinite(heights), heights - onto.log_density(standard), -np.inf)
        gradients[np.isinf(logs)] = np.nan
        # The floor keeps a few points beyond a bound from deciding.
        return np.maximum(logs, np.median(logs) - 20).mean(), onto.gradients(gradients)

    score, gradients = tried(onto)
    for _ in range(_MAX_MOVES if np.isfinite(score) else 0):
        if (usable := np.isfinite(gradients).all(axis=1)).sum() <= dense + 1:
            break
        step, before = Normal.fitted(standard[usable], gradients[usable], dense), score
        if not moves_effects:
            step.mean[dense:], step.scales[:] = 0, 1
        for share in 0.5 ** np.arange(8):
            if (found := tried(moved := onto.towards(step, share)))[0] > score:
                onto, (score, gradients) = moved, found
                break
        if score - before < 0.01:
            break
    return onto
