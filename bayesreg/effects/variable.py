"""One column of a fit's data: its levels or scale, and its weighted summaries."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg import arguments
from bayesreg.design.levels import format_level
from bayesreg.design.values import Factor, Floats, UnsuitableData, factor_of_column
from bayesreg.effects.time_units import TimeUnit
from bayesreg.effects.transformations import LinearScale, Recoding, Scale
from bayesreg.effects.weights import WeightedSample
from bayesreg.errors import ArgumentError
from bayesreg.formula.printing import number_text


def format_value(value: object) -> str:
    """Return a float with 7 significant digits, and any other value as its level's label."""
    return number_text(value, 7) if isinstance(value, float) else format_level(value)


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    column: pd.Series[Any]
    """In the rows of positive weight, over all data sets."""
    weights: Floats
    data_set_count: int
    is_factor: bool
    is_group: bool
    """It only names groups, so it may be missing, which stands for a new one."""
    is_monotonic: bool = False
    recoding: Recoding | None = None
    """The call in the formula that orders, labels or merges its levels."""
    scale: Scale = field(default_factory=LinearScale)
    """On which a number's means, SDs, quantiles and grids are computed."""
    allows_extrapolation: bool = True
    time_unit: TimeUnit | None = None
    """Of dates, datetimes or durations that enter as a number."""

    @property
    def is_unordered(self) -> bool:
        """Whether it suits a legend better than an axis."""
        return self.is_factor and not self.is_monotonic

    def encode(self, column: pd.Series[Any]) -> Factor:
        """Return `column` as a factor with the levels that the formula gives this variable."""
        return self.recoding.apply(column) if self.recoding else factor_of_column(column)

    @cached_property
    def factor(self) -> Factor:
        encoded = self.encode(self.column)
        return encoded.restricted(encoded.used_levels)

    @cached_property
    def _level_rows(self) -> NDArray[np.intp]:
        """The index of a row of each level. Of merged values it holds the first in sort order."""
        order = np.argsort(factor_of_column(self.column).codes, kind="stable")
        codes, indices = np.unique(self.factor.codes[order], return_index=True)
        return order[indices[codes >= 0]]

    @cached_property
    def levels(self) -> list[Any]:
        """Each as the data holds it."""
        return self.column.iloc[self._level_rows].tolist()

    @cached_property
    def merged_column(self) -> pd.Series[Any]:
        """`column`, with the values that the formula merges replaced by the one in `levels`."""
        if not self.recoding or (self.factor.codes < 0).any():
            return self.column
        return self.column.iloc[self._level_rows[self.factor.codes]].set_axis(self.column.index)

    @cached_property
    def _formula_labels(self) -> dict[Any, str]:
        """By value, the label from `factor(labels = )`, unless a label is another level's value."""
        if not self.recoding:
            return {}
        original = factor_of_column(self.column)
        codes = original.restricted(self.factor.levels).codes
        if ((codes >= 0) & (codes != self.factor.codes)).any() or (codes >= 0).all():
            return {}
        labels = np.array(self.factor.levels)[self.factor.codes].tolist()
        return dict(zip(self.column.tolist(), labels, strict=True))

    def relabel(self, values: Any) -> Any:
        """Return the labels that the formula gives these values, or the values if it gives none."""
        labels = self._formula_labels
        return [labels.get(value, value) for value in values] if labels else values

    def to_numbers(self, values: Any) -> Floats:
        if self.time_unit:
            return self.time_unit.to_numbers(values)
        return pd.Series(values).to_numpy(float, na_value=np.nan)

    def from_numbers(self, numbers: Any) -> Any:
        """Return an array of the column's type. It is the inverse of `to_numbers`."""
        numbers = np.atleast_1d(np.asarray(numbers, float))
        return self.time_unit.from_numbers(numbers) if self.time_unit else numbers

    @cached_property
    def numbers(self) -> Floats:
        return self.to_numbers(self.column.dropna())

    @cached_property
    def _sample(self) -> WeightedSample:
        weights = self.weights[self.column.notna().to_numpy()]
        return WeightedSample(self.scale.forward(self.numbers), weights, self.data_set_count)

    def _clip_to_range(self, values: Floats) -> Floats:
        return values.clip(self.numbers.min(), self.numbers.max())

    def compute_grid(self, point_count: int) -> list[Any]:
        """Return values from the minimum to the maximum, evenly spaced on `scale`."""
        ends = self.numbers.min(), self.numbers.max()
        start, stop = self.scale.forward(ends)
        grid = self._clip_to_range(self.scale.inverse(np.linspace(start, stop, point_count)))
        grid[[0, -1]] = ends
        values = self.from_numbers(grid)
        return (values.unique() if self.time_unit else values).tolist()

    def compute_sd_offsets(self, multiples: Sequence[float]) -> list[Any]:
        """Return `mean + multiples * SD` on `scale`, within the data's range if a term needs that."""
        mean, sd = self._sample.compute_mean(), self._sample.compute_sd()
        values = self.scale.inverse(mean + sd * np.array(multiples))
        values = values if self.allows_extrapolation else self._clip_to_range(values)
        return self.from_numbers(values).tolist()

    def compute_quantiles(self, probabilities: Any) -> list[Any]:
        quantiles = self.scale.inverse(self._sample.compute_quantiles(probabilities))
        return self.from_numbers(self._clip_to_range(quantiles)).tolist()

    @property
    def typical(self) -> Any:
        """A number's mean on its `scale`, a factor's first level, and no group in particular."""
        if self.is_group:
            return np.nan
        if self.is_factor or not self.numbers.size:
            return next(iter(self.levels), np.nan)
        with np.errstate(invalid="ignore"):  # trunc() allows bounds of -Inf and Inf
            mean = self._clip_to_range(self.scale.inverse(self._sample.compute_mean()))
        return self.from_numbers(mean).tolist()[0]

    def checked(self, user_values: Any, argument: str) -> list[Any]:
        """The user's values or labels, with each level as the data holds it."""
        user_values = user_values(self.column.copy()) if callable(user_values) else user_values
        values = list(user_values) if pd.api.types.is_list_like(user_values) else [user_values]
        if not values:
            raise ArgumentError(f"{argument} has no values for {self.name}.")
        if not (self.is_factor or self.time_unit):
            return [arguments.finite(f"{self.name} in {argument}", value) for value in values]
        missing = pd.isna(values)
        if missing.any() and not self.is_group:
            raise ArgumentError(f"{self.name} is missing in {argument}.")
        if self.time_unit:
            try:
                return self.from_numbers(self.to_numbers(values)).tolist()
            except UnsuitableData as problem:
                raise ArgumentError(f"{self.name} in {argument} {problem}") from None
        labels = Factor(np.where(missing, -1, range(len(values))), tuple(map(format_level, values)))
        original = factor_of_column(self.column)
        pairs = np.unique([original.codes, self.factor.codes], axis=1).T
        code_by_label = {original.levels[old]: new for old, new in pairs if old >= 0}
        if self._formula_labels:
            code_by_label |= {label: code for code, label in enumerate(self.factor.levels)}
        try:
            indices = labels.recoded(list(code_by_label)).codes
        except UnsuitableData as problem:
            raise ArgumentError(f"{self.name} in {argument} {problem}") from None
        codes = list(code_by_label.values())
        return [self.levels[codes[index]] if index >= 0 else np.nan for index in indices]

    def label(self, value: object) -> str:
        """A level, or a number with the name before it, so that it can stand in a hypothesis."""
        (level,) = self.relabel([value])
        text = format_level(level) if self.is_factor else format_value(level)
        is_number = text.lstrip("-").replace(".", "", 1)[:1].isdigit() or text in ("TRUE", "FALSE")
        return self.name + text if is_number else text
