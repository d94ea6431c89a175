"""How estimates, hypotheses and decisions differ between fits under different priors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg import arguments, display, figures
from bayesreg.errors import ArgumentError, listing
from bayesreg.evidence.hypothesis_result import Hypothesis
from bayesreg.exact.decisions import decision, verdict
from bayesreg.priors.density import GIVEN
from bayesreg.priors.keys import Key
from bayesreg.priors.resolution import inherited, users_priors
from bayesreg.priors.statements import stated
from bayesreg.record import Record
from bayesreg.results.estimates import posterior_summary
from bayesreg.specification.specification import Specification
from bayesreg.terms import Shrinkage

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ORIGINAL = "original"


def alternatives(fit: Record, priors: Mapping[str, object]) -> dict[str, Specification]:
    """The fit's model under each of the named priors."""
    if not (
        isinstance(priors, Mapping) and priors and all(isinstance(name, str) for name in priors)
    ):
        raise arguments.invalid("priors", 'a dict such as {"sceptical": set_prior(...)}', priors)
    if ORIGINAL in priors:
        raise ArgumentError(f"{ORIGINAL!r} stands for the fit's own priors. Choose another name.")
    models, model = {}, fit.model
    for name, prior in priors.items():
        if not (stated_rows := model.resolve_aliases(stated(prior))):
            raise ArgumentError(f"the alternative {name!r} sets no prior.")
        # A prior on one coefficient would otherwise outrank the alternative for its whole class.
        keys, rows = (
            {row.key for row in stated_rows},
            users_priors(stated_rows, model.default_priors),
        )
        kept = [row for row in model.priors if keys.isdisjoint(row.key.lineage)]
        models[name] = model.with_priors((*kept, *rows))
    return models


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(display.Result):
    fits: Mapping[str, Record]
    estimates: pd.DataFrame
    """A row for each variable and prior."""
    hypotheses: pd.DataFrame
    """A row for each hypothesis and prior: the columns of `hypothesis`, and `Decision`."""
    go_above: float

    @classmethod
    def of(
        cls,
        fits: Mapping[str, Record],
        labels: list[str],
        tests: Mapping[str, Hypothesis],
        go_above: float,
    ) -> Sensitivity:
        summaries = {
            name: posterior_summary(x, labels).reset_index(names="Variable")
            for name, x in fits.items()
        }
        hypotheses = pd.DataFrame()
        if tests:
            hypotheses = _interleaved({name: test.hypothesis for name, test in tests.items()})
            hypotheses["Decision"] = [
                "" if np.isnan(p) else decision(p, go_above) for p in hypotheses["Post.Prob"]
            ]
        return cls(fits, _interleaved(summaries), hypotheses, go_above)

    @property
    def priors(self) -> pd.DataFrame:
        """With their bounds, for each parameter on which the fits differ."""
        columns = {
            name: {key.label: _shown(fit.model, key) for key in _with_priors(fit.model)}
            for name, fit in self.fits.items()
        }
        table = pd.DataFrame(columns)
        return table[table.nunique(axis=1) > 1]

    @property
    def decision_changes(self) -> bool:
        """Whether any hypothesis is a go under one prior and a no-go under another."""
        return any({"go", "no-go"} <= set(rows["Decision"]) for rows in self._each(self.hypotheses))

    def to_frame(self) -> pd.DataFrame:
        """The hypotheses, or the estimates if there are none."""
        return (self.estimates if self.hypotheses.empty else self.hypotheses).copy()

    def plot(self) -> "Figure":
        """Under each prior, the estimates with 95% intervals and each hypothesis against the rule."""
        estimates, tests = self._each(self.estimates), self._each(self.hypotheses)
        figure, panels = figures.panels(len(estimates) + len(tests), None, "Pass variable=.")
        places = np.arange(len(self.fits))
        handles: dict[str, Any] = {}
        for panel, rows in zip(panels, estimates, strict=False):
            panel.hlines(places, rows["Q2.5"], rows["Q97.5"], color=figures.COLOURS[0])
            panel.plot(rows["Estimate"], places, "o", color=figures.COLOURS[0])
            figures.label(panel, "Mean and 95% interval", rows["Variable"].iloc[0])
        for panel, rows in zip(panels[len(estimates) :], tests, strict=True):
            handles |= self._draw_decisions(panel, rows)
        for panel in panels:
            panel.set_yticks(places, list(self.fits), parse_math=False)
            panel.set_ylim(len(places) - 0.5, -0.5)
        figures.finish(panels, None, "Prior", handles)
        return figure

    def _draw_decisions(self, panel: Any, rows: pd.DataFrame) -> dict[str, Any]:
        handles = {f"Rule: {self.go_above:g}": panel.axvline(self.go_above, **figures.MARK)}
        for name, marker, colour in [
            ("go", "o", figures.COLOURS[2]),
            ("no-go", "X", figures.COLOURS[1]),
        ]:
            if (places := np.flatnonzero(rows["Decision"] == name)).size:
                handles[name] = panel.plot(
                    rows["Post.Prob"].iloc[places], places, marker, color=colour
                )[0]
        figures.label(panel, "Posterior probability", rows["Hypothesis"].iloc[0])
        return handles

    def _each(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        return [table.iloc[j : j + len(self.fits)] for j in range(0, len(table), len(self.fits))]

    def _title(self) -> str:
        return "Prior sensitivity:"

    def _tables(self) -> list[pd.DataFrame]:
        tables = [display.significant(self.estimates.set_index("Variable"))]
        if not self.hypotheses.empty:
            shown = ["Prior", "Prior.Prob", "Post.Prob", "Bayes.Factor", "Evidence", "Decision"]
            tables.append(display.significant(self.hypotheses.set_index("Hypothesis")[shown]))
        return [self.priors, *tables] if len(self.priors) else tables

    def _remarks(self) -> list[str]:
        remarks = []
        for rows in self._each(self.hypotheses):
            claim, by_prior = rows["Hypothesis"].iloc[0], rows.set_index("Prior")
            if decisions := {name: x for name, x in by_prior["Decision"].items() if x}:
                remarks.append(verdict(claim, decisions, self.go_above))
            if len(
                close := by_prior.index[
                    (by_prior["Post.Prob"] - self.go_above).abs() < 2 * by_prior["MCSE"]
                ]
            ):
                remarks.append(
                    f"Under {listing(close)}, Post.Prob is within two Monte Carlo errors of the "
                    "rule, so another seed could decide otherwise. Refit with a larger iter."
                )
            remarks += [
                f"{claim}, under {name!r}: {x}" for name, x in by_prior["Note"].items() if x
            ]
        return remarks


def _with_priors(model: Specification) -> list[Key]:
    correlated = (group for group in model.groups if group.correlated.any())
    rows = (key for key in dict.fromkeys(model.prior_keys) if key in model.prior_rows.rows)
    shrunk = {term.target.key("b") for term in model.of_kind(Shrinkage)}
    return [
        *(key for key in rows if key not in shrunk),
        *(Key("cor", group=group.name) for group in correlated),
    ]


def _shown(model: Specification, key: Key) -> str:
    density = model.prior_rows.density(key)
    return inherited(key, model.prior_rows.rows, "prior") if density.name == GIVEN else str(density)


def _interleaved(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Each row under every prior, and then the next row."""
    table = pd.concat(tables, names=["Prior", None]).reset_index("Prior").sort_index(kind="stable")
    prior, first, *rest = table.columns
    return table[[first, prior, *rest]].reset_index(drop=True)
