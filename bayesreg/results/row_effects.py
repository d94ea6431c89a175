"""Normal latent variables that belong to a single row: group effects, and `me()` predictors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.results.true_values import MeasuredSet
from bayesreg.results.weights import count_observations
from bayesreg.terms import Group

if TYPE_CHECKING:
    from bayesreg.results.predictor import Predictor

type Indices = NDArray[np.intp]
type Moments = tuple[Floats, Floats]


@dataclass(frozen=True)
class RowEffect:
    """A normal contribution to `slots` on which no other row depends."""

    slots: list[str]
    is_in_row: NDArray[np.bool_]
    compute_moments: Callable[[Indices, dict[str, Floats]], Moments]
    """From rows and their totals: its mean minus its current value, as slots x draws x rows, and
    its covariance. Neither is conditional on the row's response."""


def find_measured_effects(predictor: Predictor, multiplicities: Floats) -> Iterator[RowEffect]:
    """Yield the true values under `me()` that only one observation depends on.

    `multiplicities` counts the observations in each row. A row with 0 depends on none.
    """
    for measured in predictor.measured_sets:
        units = measured.unit_indices
        is_in_row = np.bincount(units, multiplicities)[units] <= 1
        if not predictor.table.is_own:
            is_in_row &= measured.arrays[0]["fitted_index"][units] < 0
        yield RowEffect(measured.slots, is_in_row, partial(_compute_measured_moments, measured))


def _compute_measured_moments(
    measured: MeasuredSet, rows: Indices, totals: dict[str, Floats]
) -> Moments:
    mean, covariance, _ = measured.compute_posterior(measured.unit_indices[rows])
    return mean - np.array([totals[slot] for slot in measured.slots]), covariance


def count_row_uses(predictor: Predictor, table: Table) -> Floats:
    """Return the number of observations in each row of `table`, of any response of the model."""
    model = predictor.model
    return np.maximum(*(count_observations(x, table) for x in (model, replace(model, focus=()))))


def find_group_effects(
    predictor: Predictor, multiplicities: Floats, is_held_out: bool
) -> Iterator[RowEffect]:
    """Yield the effects of the levels that have one observation.

    If the predictor's rows are held out, the level must also have none in the fit's rows.
    """
    fit = predictor.fit
    for group, _ in predictor.kept_effects:
        if group.membership:
            continue
        arrays = group.arrays(predictor.table)
        has_effect, levels = arrays["Z"].any(axis=1), arrays["level"]
        is_shared = np.bincount(levels, multiplicities * has_effect, len(group.levels)) > 1
        if is_held_out:
            training = group.arrays(table := fit.table)
            is_used = training["Z"].any(axis=1) & (count_row_uses(predictor, table) > 0)
            is_shared[training["level"][is_used]] = True
        if (is_in_row := has_effect & ~is_shared[levels]).any():
            moments = _GroupMoments(predictor, group, arrays["Z"], levels)
            yield RowEffect(list(group.slots), is_in_row, moments.compute_moments)


class _GroupMoments:
    """The distribution of one level's effects, given the SDs, correlations and other levels.

    With the precision P of `gr(cov = )`, level j has the mean u[j] - (P u)[j] / P[j, j] and the
    covariance Sigma / P[j, j]. For independent levels, P is the identity.
    """

    def __init__(self, predictor: Predictor, group: Group, design: Floats, levels: Indices) -> None:
        reported = predictor.fit.hyperparameters(group, predictor.chosen)
        sds = reported[group.variable("sd")]
        self._covariance = group.correlation_matrices(reported) * sds[:, None] * sds[..., None]
        self._effects, self._chosen = predictor.fit.pooled(group.variable("r")), predictor.chosen
        self._precision = np.linalg.inv(group.covariance.matrix) if group.covariance else None
        self._membership = np.array(
            [[part.target.slot == slot for part in group.part_of] for slot in group.slots]
        )
        self._design, self._levels = design, levels

    def compute_moments(self, rows: Indices, totals: dict[str, Floats]) -> Moments:
        levels, design = self._levels[rows], self._membership[:, None] * self._design[rows]
        deviations, variances = self._effects[..., levels], np.ones(len(rows))
        if self._precision is not None:
            variances = 1 / self._precision[levels, levels]
            deviations = self._effects @ self._precision[:, levels] * variances
        covariance = np.einsum("sra,dab,trb->stdr", design, self._covariance, design)
        return -np.einsum("sra,dar->sdr", design, deviations[self._chosen]), covariance * variances
