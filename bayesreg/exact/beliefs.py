"""From prior to posterior probability, for one hypothesis or several."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, isnan
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg import arguments, display, figures
from bayesreg.errors import ArgumentError
from bayesreg.exact.odds import (
    checked_bayes_factor,
    evidence_label,
    normalised,
    odds_of,
    prior_probabilities,
    probability_of,
    ratio,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SERIES = (100, 10, 3, 1, 1 / 3, 1 / 10, 1 / 100)


@dataclass(frozen=True, repr=False)
class Belief(display.Result):
    prior: float
    bayes_factor: float
    posterior: float

    @property
    def prior_odds(self) -> float:
        return odds_of(self.prior)

    @property
    def posterior_odds(self) -> float:
        return self.prior_odds * self.bayes_factor

    @property
    def update_factor(self) -> float:
        """Posterior over prior probability. It is not a Bayes factor."""
        return ratio(self.posterior, self.prior)

    @property
    def evidence(self) -> str:
        return evidence_label(self.bayes_factor)

    def to_frame(self) -> pd.DataFrame:
        rows = {
            "Probability": (self.prior, self.posterior, self.update_factor),
            "Odds": (self.prior_odds, self.posterior_odds, self.bayes_factor),
        }
        table = pd.DataFrame(rows, ["Prior", "Posterior", "Ratio"]).T
        return table.rename_axis("Scale")

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """This belief, on the curve that its Bayes factor gives for every other prior."""
        figure = plot_bayes_rule([self.bayes_factor], ax)
        (ax or figure.axes[0]).plot(self.prior, self.posterior, "o", color="black", clip_on=False)
        return figure

    def _title(self) -> str:
        return "Bayes' rule:"

    def _remarks(self) -> list[str]:
        against = f", or {display.number(ratio(1, self.bayes_factor))} against"
        return [
            f"The Bayes factor is the ratio of the odds: {display.number(self.bayes_factor)}"
            f"{against * (self.bayes_factor < 1)}. Evidence: {self.evidence}.",
            "The ratio of the probabilities is not a Bayes factor.",
        ]


def bayes_rule(
    *, prior: float | None = None, bayes_factor: float | None = None, posterior: float | None = None
) -> Belief:
    """From any two of a hypothesis's prior probability, Bayes factor and posterior probability."""
    if [prior, bayes_factor, posterior].count(None) != 1:
        raise ArgumentError("pass exactly two of prior, bayes_factor and posterior.")
    before = np.nan if prior is None else arguments.probability("prior", prior)
    after = np.nan if posterior is None else arguments.probability("posterior", posterior)
    factor = np.nan if bayes_factor is None else checked_bayes_factor(bayes_factor)
    if prior is None:
        before = probability_of(ratio(odds_of(after), factor)) if 0 < factor < inf else np.nan
    elif posterior is None:
        after = probability_of(odds_of(before) * factor)
    elif 0 < before < 1:
        factor = ratio(odds_of(after), odds_of(before))
    if isnan(before + factor + after):
        raise ArgumentError(
            "this has no answer: no evidence moves a prior probability of 0 or 1, and a Bayes factor "
            "of 0 or infinity gives the same posterior from every other prior."
        )
    return Belief(before, factor, after)


def plot_bayes_rule(
    bayes_factors: Iterable[float] | float = _SERIES, ax: "Axes | None" = None
) -> "Figure":
    """Posterior against prior probability, with a curve for each Bayes factor."""
    factors = bayes_factors if isinstance(bayes_factors, Iterable) else [bayes_factors]
    checked = [checked_bayes_factor(each) for each in factors]
    figure, (panel,) = figures.panels(1, ax)
    prior_odds, handles = np.exp(np.linspace(-14, 14, 400)), {}
    for factor, style in zip(checked, figures.styles(), strict=False):
        name = (
            display.number(factor, 3)
            if not 0 < factor < 1
            else f"1/{display.number(1 / factor, 3)}"
        )
        posterior = [probability_of(each) for each in prior_odds * factor]
        handles[f"BF = {name}"] = panel.plot(prior_odds / (1 + prior_odds), posterior, **style)[0]
    panel.set(xlim=(0, 1), ylim=(0, 1), xlabel="Prior probability")
    figures.finish([panel], ax, "Posterior probability", handles)
    return figure


@dataclass(frozen=True, eq=False, repr=False)
class CompetingHypotheses(display.Result):
    table: pd.DataFrame

    @property
    def posterior(self) -> "pd.Series[float]":
        return self.table["Posterior"]

    def to_frame(self) -> pd.DataFrame:
        return self.table.copy()

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The prior and posterior probability of each."""
        figure, (panel,) = figures.panels(1, ax)
        places, handles = np.arange(len(self.table)), {}
        for name, shift, style in [
            ("Prior", -0.2, figures.PRIOR),
            ("Posterior", 0.2, figures.POSTERIOR),
        ]:
            look = {"color": style["color"], "alpha": 0.5 if name == "Prior" else 1}
            handles[name] = panel.bar(places + shift, self.table[name], 0.4, **look)
        step = max(len(places) // 12, 1)
        panel.set_xticks(places[::step], self.table.index[::step], parse_math=False)
        figures.finish([panel], ax, "Probability", handles)
        return figure

    def _title(self) -> str:
        return "Competing hypotheses:"

    def _remarks(self) -> list[str]:
        return [f"Most probable: {self.posterior.idxmax()}."]


def competing_hypotheses(
    likelihood: Mapping[Any, float] | Sequence[float],
    prior: Mapping[Any, float] | Sequence[float] | None = None,
    *,
    log: bool = False,
) -> CompetingHypotheses:
    """The posterior probabilities of hypotheses of which exactly one is true.

    Parameters
    ----------
    likelihood
        By name, the probability or density of the data under each, or with `log` its logarithm.
    prior
        By name or in the same order. Equal by default.
    """
    if isinstance(likelihood, Mapping | pd.Series):
        pairs = [(str(name), value) for name, value in likelihood.items()]
    else:
        values = likelihood if isinstance(likelihood, Iterable) else []
        pairs = [(f"H{j}", value) for j, value in enumerate(values, start=1)]
    if not len(pairs) == len(dict(pairs)) >= 2:
        raise arguments.invalid("likelihood", "a number for each of two or more names", likelihood)
    names, is_log = list(dict(pairs)), arguments.flag("log", log)
    stated = np.array(
        [-inf if is_log and x == -inf else arguments.finite("each likelihood", x) for _, x in pairs]
    )
    if not is_log and stated.min() < 0:
        raise ArgumentError("a likelihood cannot be negative. For logarithms, pass log=True.")
    before = prior_probabilities("prior", prior, names)
    with np.errstate(divide="ignore"):
        after = normalised(before, stated if is_log else np.log(stated))
    columns = {"Prior": before, f"{'Log.' * is_log}Likelihood": stated, "Posterior": after}
    return CompetingHypotheses(pd.DataFrame(columns, pd.Index(names, name="Hypothesis")))
