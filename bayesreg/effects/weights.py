"""Row weights from `weights()` and `trials()`, and summaries that treat them as repeat counts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesreg.design.frames import Source
from bayesreg.design.table import Table, columns_in
from bayesreg.design.values import Floats
from bayesreg.record import Record


def compute_row_weights(fit: Record, frame: pd.DataFrame) -> Floats:
    """Return responses x rows: `weights()`, times `trials()`.

    An addition whose columns are not in `frame` counts as 1.
    """
    source, weights = Source(frame), np.ones((len(fit.model.in_focus), len(frame)))
    for response_weights, outcome in zip(weights, fit.model.in_focus, strict=True):
        additions = outcome.response.additions.keys()
        # A truncated count is no sum of independent trials.
        for name in additions & {"weights", *["trials"] * additions.isdisjoint({"lb", "ub"})}:
            columns = columns_in(outcome.response.expressions([name]), fit.rows.columns)
            if set(columns) <= set(source.names):
                table = Table(source.select(columns), fit.model.learned, training=False)
                response_weights *= outcome.response.data(table, outcome.family, [name])[name]
    return weights


@dataclass(frozen=True, eq=False)
class WeightedSample:
    """With integer weights, each summary equals that of the repeated values."""

    values: Floats
    weights: Floats
    """All are positive."""
    data_set_count: int = 1
    """The number of data sets that are stacked in `values`. Together they count as one."""

    @property
    def _counts(self) -> Floats:
        """Weights that average below 1 are no repeat counts, and are scaled to average 1."""
        return self.weights / min(self.weights.mean(), 1) / self.data_set_count

    def compute_mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    def compute_sd(self) -> float:
        sum_of_squares = self._counts @ (self.values - self.compute_mean()) ** 2
        return float(np.sqrt(sum_of_squares / (self._counts.sum() - 1))) if sum_of_squares else 0.0

    def compute_quantiles(self, probabilities: ArrayLike) -> Floats:
        """R's type 7: interpolate between order statistics, of which rank k is at k + 1/2."""
        order = np.argsort(self.values)
        cumulative_counts = np.cumsum(self._counts[order])
        ranks, fractions = np.divmod((cumulative_counts[-1] - 1) * np.asarray(probabilities), 1)
        indices = np.searchsorted(cumulative_counts, [ranks + 0.5, ranks + 1.5])
        lower, upper = self.values[order][indices.clip(max=len(order) - 1)]
        return lower + fractions * (upper - lower)
