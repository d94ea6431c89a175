"""What `hypothesis` returns: its table, draws and plot."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg import arguments, display, figures
from bayesreg.design.values import Floats
from bayesreg.errors import listing
from bayesreg.evidence.claim_prior import ClaimPrior
from bayesreg.evidence.claims import Claim

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PLOTTED_PRIOR_DRAWS = 200_000


@dataclass(frozen=True)
class Case:
    claim: Claim
    prior: ClaimPrior | None
    quantity: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Hypothesis(display.Result):
    """What `hypothesis` returns."""

    hypothesis: pd.DataFrame
    """A row for each hypothesis."""
    class_: str
    alpha: float
    _cases: list[Case]

    @cached_property
    def samples(self) -> pd.DataFrame:
        """Posterior draws of what each row summarises, in the columns H1, H2 and so on."""
        return pd.DataFrame({f"H{j}": case.quantity for j, case in enumerate(self._cases, start=1)})

    @cached_property
    def prior_samples(self) -> pd.DataFrame:
        """As `samples`, under the prior. A column is NaN if it depends on a flat prior."""
        draws = {
            column: pd.Series(
                case.prior.sample(len(case.quantity)) if case.prior else [], dtype=float
            )
            for column, case in zip(self.samples, self._cases, strict=True)
        }
        return pd.DataFrame(draws, self.samples.index)

    def to_frame(self) -> pd.DataFrame:
        return self.hypothesis.copy()

    def plot(self, ignore_prior: bool = False, ax: "Axes | None" = None) -> "Figure":
        """Posterior and prior in a panel for each row, with the tested values."""
        shows_prior = not arguments.flag("ignore_prior", ignore_prior)
        figure, panels = figures.panels(len(self._cases), ax, "Test fewer hypotheses at once.")
        handles: dict[str, Any] = {}
        for panel, case, (_, row) in zip(
            panels, self._cases, self.hypothesis.iterrows(), strict=True
        ):
            prior = (
                case.prior.sample(_PLOTTED_PRIOR_DRAWS)
                if case.prior and shows_prior
                else np.empty(0)
            )
            handles |= _draw(panel, case, prior)
            title = f"{row['Group']}: {row['Hypothesis']}" if "Group" in row else row["Hypothesis"]
            figures.label(panel, case.claim.quantity_label, title)
        figures.finish(panels, ax, "Density", handles)
        return figure

    def _title(self) -> str:
        return f"Hypothesis Tests for class {self.class_}:" if self.class_ else "Hypothesis Tests:"

    def _tables(self) -> list[pd.DataFrame]:
        """brms's table, and then the columns that are added to it."""
        table = self.hypothesis.set_axis(range(1, len(self.hypothesis) + 1))
        added = display.significant(table[["Prior.Prob", "Bayes.Factor", "Evidence"]], 3)
        added["MCSE"] = display.significant(table[["MCSE"]], 2)
        return [display.rounded(table.loc[:, :"Star"], 2), added]

    def _remarks(self) -> list[str]:
        one, two = (display.percent(1 - sides * self.alpha) for sides in (2, 1))
        meanings = {
            False: f"Directional: a {one} interval, and a star if Post.Prob is above {two}. "
            "Evid.Ratio is the posterior odds, and Bayes.Factor is those over the prior odds.",
            True: f"Point: a {two} interval, and a star if it leaves out the tested value. "
            "Evid.Ratio is the Bayes factor for the point, and Post.Prob assumes even prior odds.",
        }
        kinds = sorted({case.claim.is_point for case in self._cases})
        rows_with: dict[str, list[int]] = {}
        for row, (case, note) in enumerate(
            zip(self._cases, self.hypothesis["Note"], strict=True), 1
        ):
            summarised = f"Estimate is {case.claim.quantity_label}." * case.claim.is_compound
            for remark in filter(None, (summarised, note)):
                rows_with.setdefault(remark, []).append(row)
        notes = (
            f"Row{'s' * (len(rows) > 1)} {listing(rows)}: {x}" for x, rows in rows_with.items()
        )
        return [*(meanings[kind] for kind in kinds), *notes]


def _draw(panel: Any, case: Case, prior: Floats) -> dict[str, Any]:
    tested = [value for value in case.claim.tested_values if np.isfinite(value)]
    handles = figures.prior_and_posterior(panel, prior, case.quantity, tested)
    for value in tested:
        handles["Tested value"] = panel.axvline(value, **figures.MARK)
    return handles
