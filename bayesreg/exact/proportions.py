"""A proportion under beta priors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg import arguments, display, figures
from bayesreg.errors import ArgumentError, counted, listing
from bayesreg.exact.decisions import decision, verdict
from bayesreg.exact.odds import label_of_log, ratio
from bayesreg.formula.printing import number_text
from bayesreg.priors.density import read_density

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Shapes = tuple[float, float]
type BetaPrior = str | Sequence[float]

_REJECTS_BELOW = 1 / 10
_ESTIMATES = ["Mean", "Mode", "CI.Lower", "CI.Upper", "HDI.Lower", "HDI.Upper"]
_SIGNS = {"greater": ">", "less": "<"}


@dataclass(frozen=True, eq=False, repr=False)
class Proportion(display.Result):
    successes: int
    trials: int
    priors: dict[str, Shapes]
    table: pd.DataFrame
    """A row for each prior."""
    binomial_test: pd.DataFrame
    """The exact test: one-sided against the threshold, and two-sided against the null."""
    threshold: float | None
    alternative: str
    null: float | None
    go_above: float
    prob: float

    @property
    def decision_changes(self) -> bool:
        """Whether the go/no-go decision differs between priors."""
        return "Decision" in self.table and self.table["Decision"].nunique() > 1

    def to_frame(self) -> pd.DataFrame:
        return self.table.copy()

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Prior and posterior in a panel for each prior, with the tested values."""
        from scipy.stats import beta

        figure, panels = figures.panels(len(self.priors), ax, "Leave out ax, or pass fewer priors.")
        handles, tested = {}, [x for x in (self.threshold, self.null) if x is not None]
        for panel, (name, (a, b)) in zip(panels, self.priors.items(), strict=True):
            prior, posterior = (
                beta(a, b),
                beta(a + self.successes, b + self.trials - self.successes),
            )
            shares = np.linspace(0, 1, 402)[1:-1]
            low, high = posterior.ppf([1e-5, 1 - 1e-5])
            grid = np.sort(np.r_[shares, low + (high - low) * shares])
            handles["Prior"] = figures.curve(panel, grid, prior.pdf(grid), figures.PRIOR)
            handles["Posterior"] = figures.curve(
                panel, grid, posterior.pdf(grid), figures.POSTERIOR
            )
            for value in tested:
                handles["Tested value"] = panel.axvline(value, **figures.MARK)
            # A density that is infinite at an end must not flatten the rest.
            peak = max(each.pdf(each.ppf(shares[20:-20])).max() for each in (prior, posterior))
            shown, reach = [low, high, *tested], 2 * (high - low)
            panel.set_xlim(max(min(shown) - reach, 0), min(max(shown) + reach, 1))
            panel.set(ylim=(0, 1.1 * min(peak, 3 * posterior.pdf(posterior.mean()))))
            figures.label(panel, "Rate", name)
        figures.finish(panels, ax, "Density", handles)
        return figure

    def _title(self) -> str:
        return f"A proportion: {self.successes:,} of {self.trials:,}"

    def _tables(self) -> list[pd.DataFrame]:
        tables = self.table[_ESTIMATES], self.table.drop(columns=_ESTIMATES), self.binomial_test
        return [display.significant(each) for each in tables if not each.empty]

    def _remarks(self) -> list[str]:
        remarks = [f"Intervals hold {display.percent(self.prob)}."]
        if self.threshold is not None:
            claim = f"rate {_SIGNS[self.alternative]} {number_text(self.threshold)}"
            remarks.append(verdict(claim, self.table["Decision"].to_dict(), self.go_above))
        if self.null is not None:
            rejecting = listing(self.table.index[self.table["Null.BF"] < _REJECTS_BELOW])
            remarks.append(
                f"Null.BF is above 1 where the data favour a rate of exactly {number_text(self.null)}. "
                "The rule of rejecting a null below 1/10 "
                + (f"is met under {rejecting}." if rejecting else "is not met.")
            )
        return remarks


def proportion(
    successes: int,
    trials: int,
    prior: BetaPrior | Sequence[BetaPrior] | Mapping[str, BetaPrior] = "beta(1, 1)",
    *,
    threshold: float | None = None,
    alternative: str = "greater",
    go_above: float = 0.95,
    null: float | None = None,
    prob: float = 0.95,
) -> Proportion:
    """The exact posterior of a rate under one or several beta priors, beside the binomial test.

    Parameters
    ----------
    prior
        `"beta(2, 8)"` or `(2, 8)`, a list of those, or a dict of them by name.
    threshold, alternative
        Test whether the rate is `"greater"` or `"less"` than this.
    go_above
        The decision is to go if that has a posterior probability above this.
    null
        Give the Bayes factor for exactly this rate against the prior.
    prob
        What the intervals hold.
    """
    from scipy.stats import binomtest

    trials, successes = (
        arguments.whole("trials", trials, 1),
        arguments.whole("successes", successes, 0),
    )
    if successes > trials:
        raise ArgumentError(
            f"there are more successes, {successes:,}, than the {counted(trials, 'trial')}."
        )
    priors, prob = _named_priors(prior), arguments.fraction("prob", prob)
    alternative = arguments.choice("alternative", alternative, _SIGNS)
    go_above = arguments.fraction("go_above", go_above)
    threshold = None if threshold is None else arguments.fraction("threshold", threshold)
    null = None if null is None else arguments.probability("null", null)
    rows = []
    for a, b in priors.values():
        after = a + successes, b + trials - successes
        row = dict(zip(_ESTIMATES, _estimates(after, prob), strict=True))
        if threshold is not None:
            row |= _against_threshold((a, b), after, threshold, alternative, go_above)
        if null is not None:
            row |= _against_null((a, b), successes, trials, null)
        rows.append(row)
    tests = {}
    for value, sides in [(threshold, alternative), (null, "two-sided")]:
        if value is not None:
            test = binomtest(successes, trials, value, sides)
            name = f"Binomial test of rate {_SIGNS.get(sides, '!=')} {number_text(value)}"
            tests[name] = test.statistic, *test.proportion_ci(prob), test.pvalue
    return Proportion(
        successes,
        trials,
        priors,
        pd.DataFrame(rows, pd.Index(priors, name="Prior")),
        pd.DataFrame(tests, ["Estimate", "CI.Lower", "CI.Upper", "p.value"]).T,
        threshold,
        alternative,
        null,
        go_above,
        prob,
    )


def _named_priors(prior: Any) -> dict[str, Shapes]:
    if isinstance(prior, Mapping) and prior:
        return {str(name): _shapes(each) for name, each in prior.items()}
    is_list = isinstance(prior, list | tuple) and prior and not isinstance(prior[0], Real)
    shapes = map(_shapes, prior if is_list else [prior])
    return {f"beta({number_text(a)}, {number_text(b)})": (a, b) for a, b in shapes}


def _shapes(prior: object) -> Shapes:
    values: list[object] = []
    if isinstance(prior, str):
        density = read_density(prior)
        values = list(density.arguments) if density.name == "beta" else []
    elif isinstance(prior, Iterable):
        values = list(prior)
    if len(values) != 2:
        raise arguments.invalid("prior", 'a beta distribution, as "beta(2, 8)" or (2, 8)', prior)
    a, b = (arguments.positive("each shape of a beta prior", each) for each in values)
    return a, b


def _estimates(shapes: Shapes, prob: float) -> tuple[Any, ...]:
    from scipy.optimize import brentq
    from scipy.stats import beta

    (a, b), posterior = shapes, beta(*shapes)

    def tilt(below: float) -> float:
        return float(np.diff(posterior.pdf(posterior.ppf([below, min(below + prob, 1)])))[0])

    # One trial puts a shape above 1, so there is one peak. The shortest interval has level ends.
    below = 0 if a <= 1 or tilt(0) <= 0 else 1 - prob
    if a > 1 and b > 1 and tilt(0) > 0 > tilt(1 - prob):
        below = brentq(tilt, 0, 1 - prob)
    mode = 0.0 if a <= 1 else 1.0 if b <= 1 else (a - 1) / (a + b - 2)
    return (
        posterior.mean(),
        mode,
        *posterior.interval(prob),
        *posterior.ppf([below, min(below + prob, 1)]),
    )


def _against_threshold(
    before: Shapes, after: Shapes, threshold: float, alternative: str, go_above: float
) -> dict[str, object]:
    from scipy.stats import beta

    step = 1 if alternative == "greater" else -1
    prior, posterior = (
        (beta.sf(threshold, *shapes), beta.cdf(threshold, *shapes))[::step]
        for shapes in (before, after)
    )
    factor = ratio(ratio(*posterior), ratio(*prior))
    with np.errstate(divide="ignore"):
        evidence = label_of_log(np.log(factor))
    return {
        "Prior.Prob": prior[0],
        "Post.Prob": posterior[0],
        "Bayes.Factor": factor,
        "Evidence": evidence,
        "Decision": decision(posterior[0], go_above),
    }


def _against_null(prior: Shapes, successes: int, trials: int, null: float) -> dict[str, object]:
    from scipy.stats import betabinom, binom

    log_bf = binom.logpmf(successes, trials, null) - betabinom.logpmf(successes, trials, *prior)
    with np.errstate(over="ignore"):
        return {"Null.BF": np.exp(log_bf), "Null.Evidence": label_of_log(log_bf)}
