"""The log marginal likelihood by optimal bridge sampling (Meng and Wong 1996)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logsumexp

from bayesreg.design.values import Floats
from bayesreg.evidence.joint_density import JointDensity, Sample
from bayesreg.evidence.normals import Normal
from bayesreg.sampling.diagnostics import standard_error

_DRAWS_PER_DENSE_DIMENSION = 20
_SMALL_ERROR = 0.02
_ROUNDING = 1e-12  # all the error that is left if the posterior is exactly normal


def log_marginal_likelihood(
    density: JointDensity, generator: np.random.Generator
) -> tuple[float, float]:
    """With its standard error."""
    for halves in density.stages():
        ratios = [_log_ratios(density, halves[j], halves[1 - j], generator) for j in (0, 1)]
        of_draws, of_proposals = zip(*ratios, strict=True)
        log_mass, error = _bridge(density.by_chain(list(of_draws)), np.concatenate(of_proposals))
        if error < _SMALL_ERROR:
            break
    return log_mass, error


def _log_ratios(
    density: JointDensity, own: Sample, other: Sample, generator: np.random.Generator
) -> tuple[Floats, Floats]:
    """Of the density to a normal that is fitted to the `other` half: at `own`, and at its draws."""
    length, size = own.points.shape
    dense = size if size * _DRAWS_PER_DENSE_DIMENSION <= length else density.count
    normal = Normal.fitted(other.points[other.usable], other.gradients[other.usable], dense)
    drawn, proposed = normal.standardised(own.points), generator.standard_normal((length, size))
    heights = density.unbounded(normal.at(proposed))[0]
    return own.heights - normal.log_density(drawn), heights - normal.log_density(proposed)


def _bridge(of_draws: Floats, of_proposals: Floats) -> tuple[float, float]:
    """From log ratios of the density to the proposal's, for as many proposals as chains x draws.

    The error is Frühwirth-Schnatter's (2004).
    """
    of_proposals = np.nan_to_num(of_proposals, nan=-np.inf, neginf=-np.inf)

    def imbalance(log_mass: float) -> float:
        proposed, drawn = log_expit(of_proposals - log_mass), log_expit(log_mass - of_draws)
        return float(logsumexp(proposed) - logsumexp(drawn))

    if not (np.isfinite(of_proposals).any() and np.isfinite(of_draws).mean() > 0.99):
        return np.nan, np.inf
    known = np.r_[of_proposals.max(), of_draws[np.isfinite(of_draws)]]
    log_mass = brentq(imbalance, known.min() - 50, known.max() + 50)
    proposed, drawn = expit(of_proposals - log_mass), expit(log_mass - of_draws)
    errors = [
        proposed.std() / np.sqrt(len(proposed)) / proposed.mean(),
        standard_error(drawn) / drawn.mean(),
        _ROUNDING * max(abs(log_mass), 1),
    ]
    error = float(np.linalg.norm(errors))
    # If the draws are the posterior's, the overlap is also the sum of these two second moments.
    mismatch = ((proposed**2).mean() + (drawn**2).mean()) / drawn.mean() - 1
    return log_mass, error if abs(mismatch) < 0.03 + 4 * error else np.inf
