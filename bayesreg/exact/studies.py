"""Many studies whose true effects come from a prior, seen given the truth or given the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesreg import arguments, display
from bayesreg.design.values import Floats
from bayesreg.exact import study_plots
from bayesreg.exact.odds import ratio
from bayesreg.exact.study_design import StudyDesign
from bayesreg.priors.density import read_density
from bayesreg.priors.distributions import DISTRIBUTIONS
from bayesreg.priors.joint import JointPrior

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_STUDIES = 50_000_000
_OUTCOMES = ("significant and real", "significant and null", "missed", "correctly not significant")


@dataclass(frozen=True, eq=False, repr=False)
class Studies(display.Result):
    design: StudyDesign
    studies: pd.DataFrame
    """For each, its true `effect`, its `t`, and whether it is `significant`."""

    @property
    def critical(self) -> float:
        return self.design.critical

    @cached_property
    def shares(self) -> pd.DataFrame:
        """Of the four outcomes: in the simulation, and by quadrature."""
        is_null, significant = self.studies["effect"] == 0, self.studies["significant"]
        counts = np.bincount(2 * ~significant + is_null, minlength=4)
        real, null = 1 - self.design.null_share, self.design.null_share
        power, alarm = self.design.average_power(), float(self.design.power(np.zeros(1))[0])
        exact = real * power, null * alarm, real * (1 - power), null * (1 - alarm)
        columns = {"Studies": counts, "Share": counts / counts.sum(), "Exact": exact}
        return pd.DataFrame(columns, pd.Index(_OUTCOMES, name="Outcome"))

    @property
    def false_alarm_rate(self) -> float:
        """The share of null effects that came out significant: given the truth."""
        _, alarms, _, quiet = self.shares["Share"]
        return ratio(alarms, alarms + quiet)

    @property
    def false_discovery_rate(self) -> float:
        """The share of significant results whose effect is null: given the data."""
        found, alarms, _, _ = self.shares["Share"]
        return ratio(alarms, alarms + found)

    def given_effect(self, effect: float) -> "pd.Series[float]":
        """What studies of this true effect give: exact quantiles of t, and the share significant."""
        effect = arguments.finite("effect", effect)
        ends = self.design.statistic(np.array(effect)).ppf([0.5, 0.025, 0.975])
        numbers = [*ends, self.design.power(np.array([effect]))[0]]
        return pd.Series(
            numbers, ["Median", "Q2.5", "Q97.5", "P(significant)"], name=f"effect = {effect:g}"
        )

    def given_t(self, t: float) -> "pd.Series[float]":
        """The exact posterior of the true effect in a study that gave this t, the null included."""
        t = arguments.finite("t", t)
        effects, masses, null = self.design.posterior(t)
        order = np.argsort(np.r_[effects, 0])
        below = np.cumsum(np.r_[masses, null][order])
        ends = np.r_[effects, 0][order][np.searchsorted(below, [0.025, 0.975])]
        numbers = [effects @ masses, *ends, null, masses[effects > 0].sum()]
        return pd.Series(
            numbers, ["Mean", "Q2.5", "Q97.5", "P(null)", "P(effect > 0)"], name=f"t = {t:g}"
        )

    def to_frame(self) -> pd.DataFrame:
        return self.shares.copy()

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The true effects of significant studies above the axis, and of the others below."""
        return study_plots.mirrored(self.studies, ax)

    def plot_joint(self, ax: "Axes | None" = None) -> "Figure":
        """The joint density of the true effect and t."""
        return study_plots.joint(self.design, self.studies, ax)

    def plot_given_effect(self, effect: float = 0.0, ax: "Axes | None" = None) -> "Figure":
        """The slice of the joint density at a true effect: the sampling distribution of t."""
        return study_plots.at_effect(
            self.design, self.studies, arguments.finite("effect", effect), ax
        )

    def plot_given_t(self, t: float, ax: "Axes | None" = None) -> "Figure":
        """The slice of the joint density at an observed t: the posterior of the effect."""
        return study_plots.at_t(self.design, self.studies, arguments.finite("t", t), ax)

    def _title(self) -> str:
        design = self.design
        return f"{len(self.studies):,} studies of n = {design.n}, significant if {design.rule}:"

    def _remarks(self) -> list[str]:
        rates = {
            "Given the truth: {} of null effects are significant.": self.false_alarm_rate,
            "Given the data: {} of significant results are null.": self.false_discovery_rate,
        }
        return [
            text.format(display.format_percentage(rate, 2))
            for text, rate in rates.items()
            if not np.isnan(rate)
        ]


def simulate_studies(
    n: int,
    prior: str = "normal(0, 1)",
    *,
    null_share: float = 0.5,
    studies: int = 1_000_000,
    alpha: float = 0.05,
    alternative: str = "greater",
    seed: int | None = None,
) -> Studies:
    """Give each of many studies a true effect, `n` normal observations and a one-sample t test.

    Parameters
    ----------
    prior, null_share
        The effect, in SDs of the observations, is 0 in this share of studies, or else from `prior`.
    alpha, alternative
        The test's level, and its side: `"greater"`, `"less"` or `"two-sided"`.
    """
    density = read_density(arguments.text("prior", prior))
    if density.name not in DISTRIBUTIONS:
        raise arguments.invalid("prior", 'a continuous distribution such as "normal(0, 1)"', prior)
    design = StudyDesign(
        arguments.whole("n", n, 2),
        JointPrior([density]),
        arguments.probability("null_share", null_share),
        arguments.fraction("alpha", alpha),
        arguments.choice("alternative", alternative, ("greater", "less", "two-sided")),
    )
    count, generator = (
        arguments.whole("studies", studies, 1, MAX_STUDIES),
        arguments.generator(seed),
    )
    is_null = generator.random(count) < design.null_share
    effects: Floats = np.where(is_null, 0, design.prior.sample((count,), generator)[:, 0])
    # The mean and the variance of normal observations are independent, and are all that t needs.
    variances = generator.chisquare(design.n - 1, count) / (design.n - 1)
    t = (effects * np.sqrt(design.n) + generator.standard_normal(count)) / np.sqrt(variances)
    return Studies(
        design, pd.DataFrame({"effect": effects, "t": t, "significant": design.rejects(t)})
    )
