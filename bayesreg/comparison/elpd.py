"""What `loo`, `waic` and `kfold` return."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesreg import display, figures
from bayesreg.comparison.importance import reliable_k
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, counted, listing
from bayesreg.kept import Kept
from bayesreg.record import Record
from bayesreg.results.draws import ndraws
from bayesreg.results.weights import count_observations

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DEVIANCES = {"loo": "looic", "waic": "waic", "kfold": "kfoldic"}
_DIAGNOSTICS = ["pareto_k", "n_eff", "r_eff", "fold"]
_LARGEST_P_WAIC = 0.4
_FEW_REFITS = 10


def standard_error_of_sum(pointwise: Floats, counts: Floats) -> Floats:
    """Return that of each column, where a row of `pointwise` is the sum of `counts` equal terms."""
    total, sums, counts = counts.sum(), pointwise[counts > 0], counts[counts > 0, None]
    with np.errstate(all="ignore"):
        centred = sums / counts - sums.sum(axis=0) / total
        return np.sqrt((counts * centred**2).sum(axis=0) * total / (total - 1))


@dataclass(frozen=True, eq=False, repr=False)
class Elpd(display.Result):
    """An estimate of the expected log predictive density of new data. Higher is better."""

    fit: Record = field(repr=False)
    kept: Kept

    @property
    def criterion(self) -> str:
        return self.kept.name

    @cached_property
    def observation_counts(self) -> Floats:
        """The number of predictions that each row of `pointwise` is the sum of."""
        if self._is_joint:
            return np.ones(len(self.kept.table))
        return count_observations(self.fit.model, self.fit.table)

    @property
    def pointwise(self) -> pd.DataFrame:
        """What each row of the data adds to the estimates."""
        table = self._table().drop(columns=_DIAGNOSTICS, errors="ignore")
        deviance = -2 * table[f"elpd_{self.criterion}"]
        table.insert(table.columns.get_loc(f"p_{self.criterion}") + 1, self._deviance, deviance)
        return table

    @property
    def estimates(self) -> pd.DataFrame:
        """The elpd, the effective number of parameters and -2 elpd, with their standard errors."""
        names = [f"elpd_{self.criterion}", f"p_{self.criterion}", self._deviance]
        values = self.pointwise[names].to_numpy()
        return pd.DataFrame(
            {
                "Estimate": values.sum(axis=0),
                "SE": standard_error_of_sum(values, self.observation_counts),
            },
            names,
        )

    @property
    def diagnostics(self) -> pd.DataFrame:
        """Each row's `pareto_k`, `n_eff` and `r_eff` for `loo`, or its `fold` for `kfold`.

        The fold is 0 for a row that is in none, or whose frequency weight is split over several.
        """
        table = self._table().filter(_DIAGNOSTICS)
        return table.astype({"fold": int}) if "fold" in table else table

    @property
    def problems(self) -> list[str]:
        """Why the estimates cannot be trusted, and what to do."""
        table, found = self._table(), list(self.kept.problems)
        if "pareto_k" in table and (high := table.pareto_k[table.pareto_k > self._limit]).size:
            if high.max() <= 0.7:
                advice = "Refit with a larger iter, for at least 2,200 draws."
            elif high.size <= _FEW_REFITS:
                advice = "Pass reloo=True to refit without each of them."
            else:
                advice = "Use kfold() instead."
            found.append(
                f"Pareto k is above {self._limit:.2g} for {_rows(high)}, so the estimate of loo is "
                f"unreliable, and likely too high. {advice}"
            )
        penalties = table.get("p_waic", 0 * table.iloc[:, 0]) / self.observation_counts.clip(1)
        if (high := penalties[penalties > _LARGEST_P_WAIC]).size:
            found.append(
                f"p_waic is above {_LARGEST_P_WAIC} for {_rows(high)}, so waic is unreliable. "
                "Use loo() instead."
            )
        return found

    def pareto_k_table(self) -> pd.DataFrame:
        """How many rows have a good, a bad and a very bad Pareto k."""
        k, limit = self._pareto_k(), f"{self._limit:.2g}"
        labels = [f"(-Inf, {limit}] (good)", f"({limit}, 1] (bad)", "(1, Inf) (very bad)"]
        classes = (k > self._limit).astype(int) + (k > 1)
        counts = np.bincount(classes, self.observation_counts, 3).astype(int)
        lowest = [self.diagnostics.n_eff[k <= self._limit].min(), np.nan, np.nan]
        return pd.DataFrame(
            {"Count": counts, "Pct.": 100 * counts / counts.sum(), "Min. ESS": lowest}, labels
        )

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Pareto k for each row. Those that are too high are labelled with their index."""
        k = self._pareto_k()
        figure, (panel,) = figures.panels(1, ax)
        finite = k[np.isfinite(k)]
        shown, position = k.clip(upper=max([1.2, *finite.nlargest(1)])), np.arange(len(k)) + 1
        panel.plot(position, shown, "+", color=figures.COLOURS[0], rasterized=len(k) > 5000)
        limit = panel.axhline(self._limit, **figures.MARK)
        for j in np.argsort(-shown.to_numpy())[: min((k > self._limit).sum(), _FEW_REFITS)]:
            place = position[j], shown.iloc[j]
            panel.annotate(
                str(k.index[j]), place, (4, 0), textcoords="offset points", parse_math=False
            )
        figures.label(panel, "Row of the data", "")
        figures.finish([panel], ax, "Pareto k", {"Highest reliable k": limit})
        return figure

    def to_frame(self) -> pd.DataFrame:
        return self.estimates

    @property
    def _deviance(self) -> str:
        return _DEVIANCES[self.criterion]

    @property
    def _limit(self) -> float:
        return reliable_k(self.fit)

    @property
    def _is_joint(self) -> bool:
        return self.kept.options.get("joint", "obs") != "obs"

    def _table(self) -> pd.DataFrame:
        table = self.kept.table.copy()
        return table.set_axis(range(1, len(table) + 1) if self._is_joint else self.fit.rows.index)

    def _pareto_k(self) -> pd.Series[float]:
        if self.criterion != "loo":
            raise ArgumentError(f"only loo has Pareto k values, and this is {self.criterion}.")
        return self.diagnostics.pareto_k

    def _title(self) -> str:
        if self.criterion == "kfold":
            how = "Based on {K}-fold cross-validation (folds: {kind}; predicted by {joint})."
            return how.format(**self.kept.options).replace("by obs", "by row")
        count = int(self.observation_counts.sum())
        return f"Computed from {ndraws(self.fit)} by {count} log-likelihood matrix."

    def _tables(self) -> list[pd.DataFrame]:
        tables = [display.rounded(self.estimates, 1)]
        if self.criterion == "loo" and (self._pareto_k() > self._limit).any():
            counts = self.pareto_k_table().rename(index="Pareto k in {}".format)
            tables.append(display.rounded(counts, 1, ["Min. ESS"]))
        return tables

    def _remarks(self) -> list[str]:
        if self.criterion != "loo" or (self._pareto_k() > self._limit).any():
            return self.problems
        error = np.linalg.norm(self.pointwise.mcse_elpd_loo)
        refitted = int((self.pointwise.influence_pareto_k != self._pareto_k()).sum())
        return [
            f"MCSE of elpd_loo is {display.fixed(error, 1)}.",
            f"All Pareto k estimates are good (k < {self._limit:.2g})"
            + (f", after {counted(refitted, 'exact refit')}." if refitted else "."),
            *self.problems,
        ]


def _rows(high: pd.Series[float]) -> str:
    return f"{counted(len(high), 'row')} (index {listing(high.nlargest(len(high)).index, 5)})"
