"""What the result of a diagnostic test says about the person tested."""

from dataclasses import dataclass
from math import ceil, log10

import pandas as pd

from bayesreg import arguments, display
from bayesreg.errors import ArgumentError
from bayesreg.exact.odds import ratio


@dataclass(frozen=True, repr=False)
class DiagnosticTest(display.Result):
    prevalence: float
    sensitivity: float
    false_alarm: float
    population: int

    @property
    def counts(self) -> pd.DataFrame:
        """The people expected in each cell of the two-by-two table, with totals."""
        ill, well = self.population * self.prevalence, self.population * (1 - self.prevalence)
        table = pd.DataFrame(
            {
                "Positive": [ill * self.sensitivity, well * self.false_alarm],
                "Negative": [ill * (1 - self.sensitivity), well * (1 - self.false_alarm)],
            },
            pd.Index(["Ill", "Well"], name="Truth"),
        )
        table.loc["Total"] = table.sum()
        return table.assign(Total=table.sum(axis=1))

    @property
    def ill_if_positive(self) -> float:
        return ratio(*self.counts["Positive"][["Ill", "Total"]])

    @property
    def ill_if_negative(self) -> float:
        return ratio(*self.counts["Negative"][["Ill", "Total"]])

    def to_frame(self) -> pd.DataFrame:
        """For each result of the test, the probability of being ill before and after it."""
        columns = {
            "Prior": self.prevalence,
            "Bayes.Factor": [
                ratio(self.sensitivity, self.false_alarm),
                ratio(1 - self.sensitivity, 1 - self.false_alarm),
            ],
            "Posterior": [self.ill_if_positive, self.ill_if_negative],
        }
        return pd.DataFrame(columns, pd.Index(["Positive", "Negative"], name="Result"))

    def _title(self) -> str:
        return f"A diagnostic test of {self.population:,} people:"

    def _tables(self) -> list[pd.DataFrame]:
        counts = self.counts.map(lambda x: f"{x:,.0f}" if x >= 100 else display.number(x, 3))
        return [counts, display.significant(self.to_frame(), 5)]

    def _remarks(self) -> list[str]:
        return [
            f"P(ill | positive) is {display.number(self.ill_if_positive, 5)}, which is "
            f"{display.number(ratio(self.ill_if_positive, self.prevalence), 3)} times the prevalence. "
            f"P(positive | ill) is {display.number(self.sensitivity)}."
        ]


def diagnostic_test(
    prevalence: float,
    sensitivity: float,
    *,
    false_alarm: float | None = None,
    specificity: float | None = None,
    population: int | None = None,
) -> DiagnosticTest:
    """The probability of an illness after a positive or a negative test.

    Parameters
    ----------
    prevalence, sensitivity
        P(ill) and P(positive | ill).
    false_alarm, specificity
        P(positive | well) or its complement. Pass one of them.
    population
        How many people the table counts. By default, a power of ten with at least 100 who are ill.
    """
    if (false_alarm is None) == (specificity is None):
        raise ArgumentError("pass either false_alarm or specificity, which is 1 - false_alarm.")
    prevalence = arguments.probability("prevalence", prevalence)
    if population is None:
        population = 10 ** min(max(ceil(2 - log10(prevalence or 1) - 1e-9), 3), 18)
    return DiagnosticTest(
        prevalence,
        arguments.probability("sensitivity", sensitivity),
        arguments.probability("false_alarm", false_alarm)
        if specificity is None
        else 1 - arguments.probability("specificity", specificity),
        arguments.whole("population", population, 1),
    )
