"""The weighted rows that an average runs over, with the draws and the responses that they belong to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.effects.summaries import averaged
from bayesreg.effects.variable import Variable
from bayesreg.effects.variables import Variables
from bayesreg.errors import ArgumentError, DataError
from bayesreg.formula.printing import name_text
from bayesreg.results import quantities
from bayesreg.results.data_sets import DataSetDraws
from bayesreg.results.true_values import Counterfactual
from bayesreg.terms import ExactProcess

_STEP = 1e-4  # of a predictor's SD, to each side
_MARGIN = 100  # steps that must fit between a value and the edge of the domain
_MAX_STEP_REDUCTION_COUNT = 9  # each by a factor of 10
_ONE_SIDED_STEP = 1e-8  # of a predictor's SD
_SLOPE_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of one data set, or of `newdata`."""

    draws: DataSetDraws
    dpar: str | None
    frame: pd.DataFrame
    weights: Floats
    cells: NDArray[np.intp]
    """For each row, the index of its level of `by`."""
    baseline: pd.DataFrame | None
    """The rows that latent predictors were measured in, or None if they are the fit's."""

    @property
    def is_joint(self) -> bool:
        """An exact process is random at new points, so its predictions must be made together."""
        return bool(self.draws.fit.model.of_kind(ExactProcess))

    def predict(self, frame: pd.DataFrame, assigned: Sequence[str] = ()) -> quantities.Quantity:
        newdata = Counterfactual(frame, assigned, self.baseline)
        return quantities.expectation(self.draws.fit, newdata, self.dpar, self.draws.options)

    def compute_mean(self) -> Floats:
        return averaged(self.predict(self.frame), self.cells, self.weights)

    def change_column(self, variable: Variable, value: Any, is_shift: bool) -> pd.DataFrame:
        """Return `frame` with the column of `variable` set to `value`, or shifted by it."""
        if is_shift:
            value = variable.from_numbers(variable.to_numbers(self.frame[variable.name]) + value)
        return self.frame.assign(**{variable.name: value})

    def compute_means(self, name: str, frames: list[pd.DataFrame], is_shift: bool) -> list[Floats]:
        """Return draws x cells for each of `frames`, in which column `name` is set or shifted."""
        if not is_shift:
            return self._average_frames(frames, self.weights, [name])
        # A value that mi() fills in cannot be shifted.
        return self._average_frames(frames, self.weights * self.frame[name].notna().to_numpy())

    def _average_frames(
        self, frames: list[pd.DataFrame], weights: Floats, assigned: Sequence[str] = ()
    ) -> list[Floats]:
        if not self.is_joint:
            return [
                averaged(self.predict(frame, assigned), self.cells, weights) for frame in frames
            ]
        cell_count = self.cells.max() + 1
        cells = np.concatenate([self.cells + index * cell_count for index in range(len(frames))])
        means = averaged(self.predict(pd.concat(frames)), cells, np.tile(weights, len(frames)))
        by_frame = np.moveaxis(means.reshape(len(means), -1, len(frames), cell_count), 2, 0)
        return [frame_means.reshape(len(means), -1) for frame_means in by_frame]

    def compute_slope(self, name: str, variables: Variables) -> Floats:
        """Return the average difference quotient. Where it could be wrong, a finer one must agree."""
        parts = [
            part for part in variables.parts if name in variables.columns_in([part.expression])
        ]
        message = f"the prediction has no slope by {name} in some rows. Use avg_comparisons()."
        variable = variables[name]
        is_stepwise = variable.time_unit and variable.time_unit.is_whole_days
        if is_stepwise or any(part.levels for part in parts):
            raise ArgumentError(message)
        is_plain = all(part.expression == name_text(name) for part in parts)
        steps = self._choose_steps(name, variables, is_plain)
        # A non-linear formula may have an infinite slope at an edge. Elsewhere it may have a kink
        # at a parameter's value, which a finer step would mistake for a jump.
        is_checked = (steps == 0).any(axis=0) | (not is_plain)
        try:
            slope = finer_slope = self._average_quotients(variable, steps)
            if is_checked.any() and not self.is_joint:
                finer_slope = self._average_quotients(
                    variable, np.where(is_checked, steps / 3, steps)
                )
        except DataError:
            if self.is_joint:
                raise
            raise ArgumentError(message) from None
        if not np.abs(slope - finer_slope).max() <= _SLOPE_TOLERANCE * np.abs(slope).max():
            raise ArgumentError(message)
        return slope

    def _choose_steps(self, name: str, variables: Variables, is_plain: bool) -> Floats:
        """Return 2 x rows: the steps down and up. At an edge of the domain, one of them is 0."""
        variable = variables[name]
        values, numbers = variable.to_numbers(self.frame[name]), variable.numbers
        spread, domain = numbers.std() or 1.0, variables.domain
        is_nonlinear = domain.is_in_nonlinear_term(name)
        lowest, highest = np.nanmin([*values, numbers.min()]), np.nanmax([*values, numbers.max()])
        # Near 0, a function such as 1 / x is curved within any fixed step.
        is_near_zero = (values > 0) & (lowest >= 0) & (is_nonlinear or not is_plain)
        scales = np.where(is_near_zero, values.clip(1e-9 * spread, spread), spread)

        def find_valid_sides(distances: Floats) -> NDArray[np.bool_]:
            ends = np.array([values - distances, values + distances])
            frames = (self.frame.assign(**{name: variable.from_numbers(end)}) for end in ends)
            is_valid = list(map(domain.find_valid_rows, frames))
            return is_valid & ~(is_nonlinear & ((ends < lowest) | (ends > highest)))

        # The difference between two doubles is only accurate well above their spacing.
        min_steps = np.minimum(1e5 * np.spacing(np.abs(np.nan_to_num(values))), _STEP * scales)
        steps = _STEP * scales
        for _ in range(_MAX_STEP_REDUCTION_COUNT):
            if (is_interior := find_valid_sides(_MARGIN * steps).all(axis=0)).all():
                break
            steps = np.where(is_interior, steps, steps / 10)
        if self.is_joint:  # the jitter of an exact process would dominate a smaller difference
            steps = np.where(is_interior, _MARGIN * steps, _STEP * scales)
        else:
            is_interior &= steps >= min_steps
            steps = np.where(is_interior, steps, np.maximum(_ONE_SIDED_STEP * scales, min_steps))
        return steps * (is_interior | find_valid_sides(steps))

    def _average_quotients(self, variable: Variable, steps: Floats) -> Floats:
        values = variable.to_numbers(self.frame[variable.name])
        columns = [variable.from_numbers(end) for end in (values + steps[1], values - steps[0])]
        high, low = map(variable.to_numbers, columns)  # times are rounded
        known_weights = self.weights * ~np.isnan(values)  # a value that mi() fills in has no slope
        with np.errstate(all="ignore"):
            weights = np.where(known_weights > 0, known_weights / (high - low), 0)
            factors = np.bincount(self.cells, weights) / np.bincount(self.cells, known_weights)
            frames = [self.frame.assign(**{variable.name: column}) for column in columns]
            if self.is_joint:
                differences = np.subtract(*self._average_frames(frames, weights))
            else:
                upper, lower = map(self.predict, frames)
                differences = averaged(upper, self.cells, weights, lower)
            return differences * np.resize(factors, differences.shape[1])

    def drop_unweighted_rows(self) -> Sample:
        """Return the sample without the rows of weight 0, whose values may be unpredictable."""
        if (has_weight := self.weights > 0).all():
            return self
        indices = np.flatnonzero(has_weight)
        weights = self.weights[indices]
        if self.baseline is None and self.draws.fit.model.is_bound_to_rows:
            # Fitted latent values go by position, so another row's values fill each gap.
            indices, weights = (
                np.where(has_weight, range(len(has_weight)), indices[0]),
                self.weights,
            )
        frame = self.frame.iloc[indices]
        baseline = None if self.baseline is None else frame
        return replace(
            self, frame=frame, weights=weights, cells=self.cells[indices], baseline=baseline
        )
