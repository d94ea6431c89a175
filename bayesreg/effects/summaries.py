"""Labelled quantities with their draws: what marginal means, contrasts and averages have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg import arguments, display, figures
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError
from bayesreg.evidence.hypothesis import hypothesis as _hypothesis
from bayesreg.evidence.hypothesis_result import Hypothesis
from bayesreg.record import Record
from bayesreg.results.descriptions import hdi
from bayesreg.results.draws import ndraws
from bayesreg.results.estimates import central
from bayesreg.results.predictor import Options, chosen_draws
from bayesreg.results.quantities import Quantity

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(display.Result):
    """Prints as a table of medians and intervals. `hypothesis` and `hdi` take it as draws."""

    title: str
    grid: pd.DataFrame
    names: list[str]
    """Of each row, in `as_draws_df` and in a hypothesis."""
    draws: Floats = field(repr=False)
    counters: dict[str, NDArray[np.intp]] = field(repr=False)
    estimate: str
    """The label of the medians."""
    prob: float
    is_shortest: bool
    notes: list[str]

    def __post_init__(self) -> None:
        if (columns := pd.Index([*self.grid, self.estimate])).has_duplicates:
            clash = columns[columns.duplicated()][0]
            raise ArgumentError(f"the result has a column {clash!r} of its own. Rename the data's.")

    def as_draws_df(self) -> pd.DataFrame:
        """A column for each row of the table, then `.chain`, `.iteration` and `.draw`."""
        draws = pd.DataFrame(self.draws, columns=self.names, copy=True)
        return pd.concat([draws, pd.DataFrame(self.counters)], axis=1)

    def hypothesis(
        self, text: str | Sequence[str] | Mapping[str, str], **options: Any
    ) -> Hypothesis:
        """Test hypotheses about the quantities in `names`."""
        return _hypothesis(self, text, **options)

    def to_frame(self) -> pd.DataFrame:
        labels = ["lower.HPD", "upper.HPD"] if self.is_shortest else ["conf.low", "conf.high"]
        summaries = pd.DataFrame(self._summaries(), columns=[self.estimate, *labels])
        return display.Frame(pd.concat([self.grid.reset_index(drop=True), summaries], axis=1))

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Each median with its interval."""
        figure, (panel,) = figures.tall_panels([len(self.names)], ax)
        middle, low, high = self._summaries().T
        figures.intervals(panel, self.names, middle, [(low, high)])
        figures.label(panel, f"{self.estimate}, with {display.percent(self.prob)} interval", "")
        figures.finish([panel], ax, "", {})
        return figure

    def _summaries(self) -> Floats:
        if self.is_shortest:
            ends = hdi(self.draws, prob=self.prob).to_numpy()
        else:
            ends = np.quantile(self.draws, central(self.prob), axis=0).T
        return np.column_stack([np.median(self.draws, axis=0), ends])

    def _title(self) -> str:
        return self.title

    def _tables(self) -> list[pd.DataFrame]:
        table = display.labelled(self.to_frame(), self._exact_columns())
        return [display.significant(table).set_axis(range(1, len(table) + 1))]

    def _exact_columns(self) -> list[str]:
        return list(self.grid)

    def _caption(self) -> str:
        return " ".join(self._remarks())

    def _remarks(self) -> list[str]:
        kind = "highest-density" if self.is_shortest else "central"
        return [
            f"Posterior medians, with {display.percent(self.prob)} {kind} intervals.",
            *self.notes,
        ]


def select_draws(fit: Record, options: Options) -> NDArray[np.intp]:
    """Return the indices of the draws that a prediction with these `options` uses."""
    return chosen_draws(ndraws(fit), options, arguments.generator(options.get("seed")))


def averaged(
    quantity: Quantity, cells: NDArray[np.intp], weights: Floats, baseline: Quantity | None = None
) -> Floats:
    """draws x cells: weighted means over each cell's rows. Any categories vary slowest.

    `baseline` is subtracted in each row, which avoids cancellation between two large sums.
    """
    from scipy import sparse

    count, layers = cells.max() + 1, len(quantity.third_axis) or 1
    shares = weights / np.bincount(cells, weights)[cells]
    sums = np.zeros((count, len(quantity.predictor.chosen) * layers))
    blocks = quantity.blocks()
    if baseline is not None:
        pairs = zip(blocks, baseline.blocks(), strict=True)
        blocks = ((rows, high - low) for (rows, high), (_, low) in pairs)
    for rows, values in blocks:
        present, place = np.unique(cells[rows], return_inverse=True)
        matrix = sparse.csc_array((shares[rows], place, np.arange(len(place) + 1)))
        sums[present] += matrix @ values.swapaxes(0, 1).reshape(len(place), -1)
    return sums.reshape(count, -1, layers).transpose(1, 2, 0).reshape(-1, layers * count)


def by_category(grid: pd.DataFrame, categories: Sequence[str], column: str) -> pd.DataFrame:
    """The grid in the order of `averaged`, with any categories in this column."""
    if not categories:
        return grid
    while column in grid:
        column += "_"
    layers = [grid.assign(**{column: category}) for category in categories]
    return pd.concat(layers, ignore_index=True)
