"""The predictive density of held-out rows, as a mean of their likelihood over draws."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.comparison.importance import estimate_pareto_k, log_mean_exp, reliable_k
from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.record import Record
from bayesreg.results import quantities
from bayesreg.results.draws import ndraws
from bayesreg.sampling.diagnostics import effective_size
from bayesreg.terms.latent import Latent

# Likelihoods with a lower squared coefficient of variation are dominated by no few draws.
_MAX_SAFE_VARIATION = 4.0
_MAX_RELIABLE_ERROR = 0.1


@dataclass(frozen=True)
class Estimate:
    log_density: float
    error: float
    """Its Monte Carlo standard error. It is infinite if the draws cannot tell."""
    effective_size: float
    is_reliable: bool = True


@dataclass(frozen=True)
class HeldOut:
    rows: pd.DataFrame
    units: NDArray[np.intp]
    """For each row, from zero. Rows of one unit are predicted jointly."""

    @property
    def is_joint(self) -> bool:
        return bool(self.units.max() + 1 < len(self.units))

    def build_likelihood(self, fit: Record) -> quantities.Quantity:
        """Return the rows' log-likelihood under `fit`, which has no latent values for them."""
        is_own = not fit.model.of_kind(Latent)
        table = Table(
            self.rows, fit.model.learned, training=False, optional=set(self.rows), is_own=is_own
        )
        return quantities.integrated_likelihood(fit, table, self.is_joint)

    def sum_log_lik(self, fit: Record) -> Floats:
        """Return units x draws."""
        sums = np.zeros((self.units.max() + 1, ndraws(fit)))
        for rows, log_lik in self.build_likelihood(fit).blocks():
            np.add.at(sums, self.units[rows], log_lik.T)
        return sums


def average_likelihoods(fit: Record, held_out: HeldOut) -> list[Estimate]:
    """Return the log of each unit's mean likelihood."""
    if held_out.is_joint:
        return _average_over_draws(fit, held_out.sum_log_lik(fit))
    blocks = held_out.build_likelihood(fit).blocks()
    return [estimate for _, log_lik in blocks for estimate in _average_over_draws(fit, log_lik.T)]


def estimate_correction(refit: Record, extended: Record, unit: HeldOut) -> Estimate:
    """Return log p(y | training rows) - log p(y, x | training rows) for one unit.

    y are its responses in focus. x are its other responses and its measurements under `me()`, which
    the marginal likelihood of `extended` includes. The difference is the log of the mean of
    p(y | theta) / p(y, x | theta) over the draws of `extended`.
    """

    def clear_focus(fit: Record) -> Record:
        return replace(fit, model=msgspec.structs.replace(fit.model, focus=()))

    extended, log_ratios = replace(extended, rows=refit.rows), np.zeros((1, ndraws(extended)))
    if extended.model.focus:
        log_ratios += unit.sum_log_lik(extended) - unit.sum_log_lik(clear_focus(extended))
    sets = (
        unit.build_likelihood(clear_focus(x)).predictor.measured_sets for x in (refit, extended)
    )
    for before, after in zip(*sets, strict=True):
        _, _, log_density = after.compute_posterior(before.arrays[0]["fitted_index"] < 0)
        log_ratios -= log_density.sum(axis=1)
    return _average_over_draws(extended, log_ratios)[0]


def _average_over_draws(fit: Record, log_values: Floats) -> list[Estimate]:
    log_means = log_mean_exp(log_values)
    with np.errstate(invalid="ignore"):
        ratios = np.exp(log_values - log_means[:, None])
    sizes = effective_size(ratios.reshape(len(ratios), fit.settings.chains, -1))
    sizes, variations = np.nan_to_num(sizes, nan=ndraws(fit)), ratios.var(axis=1)
    errors, estimates = np.sqrt(np.log1p(variations / sizes)), []
    for j, log_mean in enumerate(log_means.tolist()):
        is_safe = variations[j] < min(_MAX_SAFE_VARIATION, ndraws(fit) / 100)
        has_error = is_safe or (
            np.isfinite(log_mean) and estimate_pareto_k(log_values[j]) < reliable_k(fit)
        )
        error = float(errors[j]) if has_error else np.inf
        is_reliable = bool(is_safe or error < _MAX_RELIABLE_ERROR)
        estimates.append(Estimate(log_mean, error, float(sizes[j]), is_reliable))
    return estimates
