"""Ways to describe a posterior beyond its mean and quantiles."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.design.values import Floats
from bayesreg.display import Frame
from bayesreg.errors import ArgumentError, listing
from bayesreg.record import Record
from bayesreg.results.draws import Selection
from bayesreg.results.estimates import draws_of, main_labels


def hdi(
    x: object, variable: Selection = None, prob: float = 0.95, regex: bool = False
) -> pd.DataFrame:
    """The shortest interval that holds `prob` of each variable's draws.

    `x` is a fit, or any array or frame of draws. For a fit, the default is every parameter but the
    group effects.
    """
    import arviz_stats

    draws = _chosen(x, variable, regex)
    ends = arviz_stats.hdi(draws.to_numpy().T, arguments.fraction("prob", prob))
    return Frame(ends, draws.columns, ["HDI.Lower", "HDI.Upper"])


def posterior_mode(
    x: object, variable: Selection = None, regex: bool = False
) -> "pd.Series[float]":
    """Where each variable's own density is highest. It is far less precise than a mean or a median."""
    draws = _chosen(x, variable, regex)
    return pd.Series([_mode(own) for own in draws.to_numpy().T], draws.columns, name="Mode")


def p_direction(
    x: object, variable: Selection = None, null: float = 0.0, regex: bool = False
) -> "pd.Series[float]":
    """The probability of direction: the larger of the shares of draws above and below `null`."""
    draws, null = _chosen(x, variable, regex), arguments.finite("null", null)
    return np.maximum((draws > null).mean(), (draws < null).mean()).rename("P.Direction")


def rope(
    x: object, range: Sequence[float], variable: Selection = None, regex: bool = False
) -> "pd.Series[float]":
    """The share of all draws inside a region of practical equivalence, such as `(-0.1, 0.1)`."""
    ends = (
        [arguments.finite("each end of the ROPE", end) for end in range]
        if isinstance(range, Iterable)
        else []
    )
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise arguments.invalid("the ROPE", "a lower and then an upper end", range)
    draws = _chosen(x, variable, regex)
    return ((draws >= ends[0]) & (draws <= ends[1])).mean().rename("ROPE")


def describe_posterior(
    x: object,
    variable: Selection = None,
    prob: float = 0.95,
    rope_range: Sequence[float] | None = None,
    regex: bool = False,
) -> pd.DataFrame:
    """Mean, median, `posterior_mode`, `hdi`, `p_direction` and, with a range, `rope` in one table."""
    draws = _chosen(x, variable, regex)
    parts = [draws.mean().rename("Mean"), draws.median().rename("Median"), posterior_mode(draws)]
    parts += [hdi(draws, prob=prob), p_direction(draws)]
    parts += [] if rope_range is None else [rope(draws, rope_range)]
    return Frame(pd.concat(parts, axis=1))


def _chosen(x: object, variable: Selection, regex: bool) -> pd.DataFrame:
    if isinstance(x, Record):
        variable, regex = main_labels(x, variable, regex), False
    draws, labels = draws_of(x, variable, regex)
    if (undefined := ~np.isfinite(draws).all(axis=0)).any():
        raise ArgumentError(
            f"the draws of {listing(pd.Index(labels)[undefined])} are not all finite."
        )
    return pd.DataFrame(draws, columns=labels)


def _mode(draws: Floats) -> float:
    import arviz_stats

    values, counts = np.unique(draws, return_counts=True)
    is_whole = (values == np.round(values)).all()
    if counts.max() > len(draws) / (10 if is_whole else 4):
        return float(values[counts.argmax()])
    # Long tails would stretch the grid, and a mode needs more smoothing than a picture does.
    low, high = np.quantile(draws, [0.25, 0.75])
    bulk = draws[(draws >= low - 4 * (high - low)) & (draws <= high + 4 * (high - low))]
    grid, heights, _ = arviz_stats.kde(
        bulk, bw=0.7 * min(bulk.std(), (high - low) / 1.349) * len(bulk) ** (-1 / 7)
    )
    peak = grid[heights.argmax()]
    return float(np.round(peak) if is_whole else peak)
