"""The posterior odds of a hypothesis that holds in a share of the draws, and its Bayes factor."""

import numpy as np
from numpy.typing import NDArray

from bayesreg import display
from bayesreg.design.values import Floats
from bayesreg.evidence.linear_prior import NoRatio
from bayesreg.evidence.weight import PriorOdds, Weight, at_least
from bayesreg.exact.odds import label_of_log, ratio
from bayesreg.sampling.diagnostics import effective_size, standard_error

_FEW = 20


def directional(holds: NDArray[np.bool_], quantity: Floats, prior: PriorOdds | NoRatio) -> Weight:
    """Both arrays are chains x draws."""
    count, notes = int(holds.sum()), []
    odds, before, prior_odds = ratio(count, holds.size - count), np.nan, np.nan
    if isinstance(prior, NoRatio):
        notes.append(f"No Bayes factor: {prior}")
    elif not (prior.holds and prior.fails):
        before = prior.holds
        notes.append(
            f"No Bayes factor: the prior {'makes it certain' if before else 'excludes it'}."
        )
    else:
        before, prior_odds = prior.holds, ratio(prior.holds, prior.fails)
        if prior.error > 0.05:
            notes.append(
                f"The prior odds, and so the Bayes factor, have an error of {prior.error:.0%}."
            )
    factor = odds / prior_odds
    if rarer := min(count, holds.size - count):
        if rarer < _FEW:
            notes.insert(0, f"Fewer than {_FEW} draws are on one side, so the odds are rough.")
        evidence, error = label_of_log(np.log(factor)), standard_error(holds.astype(float))
        return Weight(odds, count / holds.size, before, factor, evidence, error, " ".join(notes))
    evidence = ""
    if np.ptp(quantity) > 0 and before not in (0, 1):
        bound, direction = _odds_bound(quantity), 1 if count else -1
        side, over = ("above", "") if count else ("below", "1/")
        shown = f"the odds are {side} {over}{bound:.0f}"
        if np.isfinite(least := bound**direction / prior_odds):
            shown += f", and the Bayes factor {side} {display.number(float(f'{least:.2g}'))}"
            evidence = at_least(np.log(least), direction)
        notes.insert(0, f"All {holds.size} draws are on one side. They show only that {shown}.")
    return Weight(odds, count / holds.size, before, factor, evidence, np.nan, " ".join(notes))


def _odds_bound(quantity: Floats) -> float:
    """With no event in n independent draws, its probability is below 3 / n at 95% confidence."""
    low, high = np.quantile(quantity, [0.05, 0.95])
    sizes = effective_size(np.array([quantity <= low, quantity <= high], float))
    return max(float(f"{np.fmin.reduce([quantity.size, *sizes]) / 3:.2g}"), 1)
