"""Pareto-smoothed importance sampling (Vehtari et al. 2024), a block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, DataError, counted, listing
from bayesreg.model.totals import BlockTotals
from bayesreg.record import Record, checked_fit
from bayesreg.results import quantities
from bayesreg.results.draws import nchains, ndraws
from bayesreg.results.integration import Integrator
from bayesreg.results.weights import count_observations
from bayesreg.sampling.diagnostics import effective_size

if TYPE_CHECKING:
    from bayesreg.model.pointwise import Pointwise

_FEWEST_DRAWS = 25  # a fifth of them is the shortest tail that can be fitted


@dataclass(frozen=True)
class Observations:
    """A block of the fit's rows, without those that hold no observation."""

    integrator: Integrator
    block: BlockTotals
    counts: Floats
    """The number of observations in each row."""
    log_lik: Floats
    """rows x draws, of one observation in each row."""

    @property
    def rows(self) -> NDArray[np.intp]:
        return self.block.rows

    def build_fitted(self) -> Pointwise:
        """Return the response's distribution given the rows' fitted latent variables."""
        predictor, targets = self.integrator.predictor, self.integrator.targets
        return predictor.build_joint(targets, self.block.totals, self.rows).parts[0]

    def draw_unfitted(self, generator: np.random.Generator) -> Pointwise:
        """Return the response's distribution given new draws of the rows' own latent variables."""
        return self.integrator.draw_pointwise(self.block, generator)


@dataclass(frozen=True)
class LeftOut:
    """Weights that turn the draws into those of the posterior without one observation of each row."""

    observations: Observations
    log_weights: Floats
    pareto_k: Floats
    r_eff: Floats

    def mean(self, values: NDArray[Any]) -> Floats:
        """Of draws x rows, under each row's own weights."""
        return np.einsum("rd,dr->r", np.exp(self.log_weights), values)


def reliable_k(fit: Record) -> float:
    """The highest Pareto k at which this many draws give a reliable estimate."""
    return float(min(1 - 1 / np.log10(ndraws(fit)), 0.7))


def iterate_observations(fit: Record, subject: str) -> Iterator[Observations]:
    """Yield the log-likelihood by block, with each row's own latent variables integrated out."""
    check_draws(fit, subject)
    integrator, counts = quantities.build_integrator(fit), count_observations(fit.model, fit.table)
    for block in integrator.predictor.iterate_totals():
        if not (indices := np.flatnonzero(counts[block.rows])).size:
            continue
        block = block if len(indices) == len(block.rows) else block.select_rows(indices)
        log_lik = np.ascontiguousarray((integrator.compute_log_lik(block) / counts[block.rows]).T)
        if not (is_finite := np.isfinite(log_lik).all(axis=1)).all():
            raise DataError(
                f"{subject} needs a finite log-likelihood, but some draws make the rows with index "
                f"{listing(fit.rows.index[block.rows[~is_finite]])} impossible."
            )
        yield Observations(integrator, block, counts[block.rows], log_lik)


def check_draws(fit: Record, subject: str) -> None:
    checked_fit(fit).check_posterior(subject)
    if ndraws(fit) < _FEWEST_DRAWS:
        raise ArgumentError(
            f"{subject} needs at least {_FEWEST_DRAWS} draws, but the fit has "
            f"{counted(ndraws(fit), 'draw')}."
        )


def left_out(fit: Record, subject: str) -> Iterator[LeftOut]:
    for observations in iterate_observations(fit, subject):
        count, size = (log_lik := observations.log_lik).shape
        likelihood = np.exp(log_lik - log_lik.max(axis=1, keepdims=True))
        r_eff = effective_size(likelihood.reshape(count, nchains(fit), -1)) / size
        r_eff = np.nan_to_num(r_eff, nan=1.0)
        log_weights, pareto_k = zip(*map(_smoothed, log_lik, r_eff, strict=True), strict=True)
        yield LeftOut(observations, np.array(log_weights), np.array(pareto_k), r_eff)


def log_sum_exp(values: Floats) -> Floats:
    """Along the last axis. On a block, SciPy's takes 2 times as long."""
    top = np.nan_to_num(values.max(axis=-1), neginf=0)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(values - top[..., None]).sum(axis=-1))


def log_mean_exp(values: Floats) -> Floats:
    return log_sum_exp(values) - np.log(values.shape[-1])


def estimate_pareto_k(log_ratios: Floats) -> float:
    """Return the shape of the upper tail of `exp(log_ratios)`."""
    return _smoothed(-np.maximum(log_ratios, log_ratios.max() - 700), 1.0)[1]


def _smoothed(log_lik: Floats, r_eff: float) -> tuple[Floats, float]:
    from arviz_stats.base import array_stats

    size = len(log_lik)
    tail = np.ceil(min(size / 5, 3 * np.sqrt(size / r_eff)))
    is_constant = np.ptp(log_lik) < 1e-8  # as for a row of zero trials, where nothing can go wrong
    if is_constant or np.count_nonzero(log_lik <= log_lik.min() + 1e-14) >= tail:
        return -log_lik - log_sum_exp(-log_lik), -np.inf if is_constant else np.inf
    # ArviZ rounds the length of the tail down and R up. At this efficiency it has R's length.
    with np.errstate(all="ignore"):
        log_weights, k = array_stats.psislw(log_lik, r_eff=9 * size / (tail + 0.5) ** 2)
    return log_weights, float(np.nan_to_num(k, nan=np.inf, posinf=np.inf))
