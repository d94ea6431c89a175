"""The density of the predictors measured under `me()`, with their true values integrated out.

The measurements of one unit are normal with the mean `meanme` and the covariance

    diag(sdme) @ corme @ diag(sdme) + diag(standard_errors ** 2).
"""

from dataclasses import dataclass
from math import log

import numpy as np
from scipy.special import logsumexp, softmax

from bayesreg.design.values import Floats
from bayesreg.evidence.unbounded import Unbounded
from bayesreg.priors.keys import Key
from bayesreg.record import Record
from bayesreg.results.draws import ndraws
from bayesreg.terms import Measured
from bayesreg.terms.base import Given, normal_log_density
from bayesreg.terms.partial_correlations import combined, triangle

_HYPERPARAMETER_ROLES = ("meanme", "sdme", "partial")
_MAX_BLOCK_CELLS = 200_000
_PROPOSAL_DEGREES_OF_FREEDOM = 4
_ADAPTATION_DRAW_COUNTS = (1000, 2000)
_FINAL_DRAW_COUNT = 10_000


@dataclass(frozen=True)
class MeasurementModel:
    """The `me()` variables that have the same units of observation, and so are correlated."""

    keys: list[Key]
    """Of the means, then the SDs, then the partial correlations."""
    observed: Floats
    """variables x units."""
    standard_errors: Floats

    def compute_log_likelihood(self, values: Floats) -> Floats:
        """Return the log density of all measurements for each row of `values`, draws x `keys`."""
        block_count = -(-len(values) * self.observed.size // _MAX_BLOCK_CELLS)
        blocks = np.array_split(values, min(block_count, len(values)))
        return np.concatenate([self._evaluate_block(block) for block in blocks])

    def _evaluate_block(self, values: Floats) -> Floats:
        """Condition on one variable at a time, which is vectorised over draws and units."""
        variable_count = len(self.observed)
        means, sds, partial = np.hsplit(values, [variable_count, 2 * variable_count])
        factor = triangle(Given({"partial": partial}, {}, "", np), "partial", variable_count)
        residuals, covariance = [], {}
        for i in range(variable_count):
            residuals.append(self.observed[i] - means[:, [i]])
            for j in range(i + 1):
                covariance[i, j] = sds[:, [i]] * sds[:, [j]] * combined(factor[i], factor[j])
            covariance[i, i] = covariance[i, i] + self.standard_errors[i] ** 2
        log_density = np.zeros(len(values))
        for k in range(variable_count):
            log_density += normal_log_density(residuals[k], np.sqrt(covariance[k, k]), np).sum(1)
            for i in range(k + 1, variable_count):
                slope = covariance[i, k] / covariance[k, k]
                residuals[i] = residuals[i] - slope * residuals[k]
                for j in range(k + 1, i + 1):
                    covariance[i, j] = covariance[i, j] - slope * covariance[j, k]
        return log_density


def list_measurement_models(fit: Record) -> list[MeasurementModel]:
    terms_by_group: dict[str, list[Measured]] = {}
    for term in fit.model.of_kind(Measured):
        terms_by_group.setdefault(term.group, []).append(term)
    models = []
    for terms in terms_by_group.values():
        arrays = [term.arrays(fit.table) for term in terms]
        keys = [key for role in _HYPERPARAMETER_ROLES for key in terms[-1].uses[role]]
        observed, errors = (np.array([x[name] for x in arrays]) for name in ("observed", "error"))
        models.append(MeasurementModel(keys, observed, errors))
    return models


def estimate_measurement_log_marginal(
    fit: Record, generator: np.random.Generator
) -> tuple[float, float]:
    """Return the log marginal likelihood of the measurements alone, and its Monte Carlo error.

    A flat prior counts as a density of 1, as it does in the joint density. Without `me()` both are 0.
    """
    estimates = [_integrate(fit, model, generator) for model in list_measurement_models(fit)]
    log_marginals, errors = np.reshape(estimates, (-1, 2)).T
    return float(log_marginals.sum()), float(np.linalg.norm(errors))


def _integrate(
    fit: Record, model: MeasurementModel, generator: np.random.Generator
) -> tuple[float, float]:
    """Use adaptive importance sampling with a multivariate t, starting from the fit's draws."""
    from scipy.stats import multivariate_t

    prior = fit.model.joint_prior[fit.model.positions(model.keys)]
    is_free = ~prior.fixed
    if not is_free.any():
        return float(model.compute_log_likelihood(prior.constants[None].astype(float))[0]), 0.0
    free_prior = prior[is_free]
    transform = Unbounded(free_prior)
    points = transform.points(fit.values(model.keys, np.arange(ndraws(fit)))[:, is_free])
    points = points[np.isfinite(points).all(axis=1)]
    # The proposal is built for standardised points, so that no unit makes it ill-conditioned.
    location, scale = points.mean(axis=0), points.std(axis=0)
    standardised, log_weights = (points - location) / scale, np.zeros(len(points))
    for draw_count in (*_ADAPTATION_DRAW_COUNTS, _FINAL_DRAW_COUNT):
        weights = softmax(log_weights)
        proposal = multivariate_t(
            weights @ standardised,
            np.cov(standardised.T, aweights=weights, ddof=0) + 1e-3 * np.eye(len(scale)),
            _PROPOSAL_DEGREES_OF_FREEDOM,
        )
        standardised = proposal.rvs(draw_count, generator).reshape(draw_count, -1)
        values = np.tile(prior.constants.astype(float), (draw_count, 1))
        with np.errstate(all="ignore"):
            values[:, is_free], log_jacobian = transform.values(location + scale * standardised)
            log_density = model.compute_log_likelihood(values) + log_jacobian
            log_density += free_prior.log_density(values[:, is_free]).sum(axis=1)
        log_weights = log_density + np.log(scale).sum() - proposal.logpdf(standardised)
        log_weights[~np.isfinite(log_weights)] = -np.inf  # overflow, far in the proposal's tails
    error = np.std(softmax(log_weights)) * np.sqrt(_FINAL_DRAW_COUNT)
    return float(logsumexp(log_weights) - log(_FINAL_DRAW_COUNT)), float(error)
