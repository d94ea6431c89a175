"""Ways to draw observed data beside data that a model predicts, each in one panel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg import figures
from bayesreg.design.values import Floats
from bayesreg.display import percent
from bayesreg.results.estimates import central

type Handles = dict[str, Any]

OBSERVED = "Observed"
_DARK: figures.Style = {"color": "k", "linewidth": 1.8}
_LIGHT = figures.COLOURS[5]
_STEPS = 400
MOST_BARS = 40


@dataclass(frozen=True)
class Replicates:
    y: Floats
    completed: Floats
    """draws x rows of y with its censored values imputed, or 1 x rows."""
    drawn: Floats
    """draws x rows."""
    x: Floats
    is_censored: Any
    name: str
    """Of the draws, in the legend."""
    categories: tuple[str, ...]
    first_code: int
    statistic: Callable[[Floats], float]
    prob: float | None
    prob_outer: float
    support: tuple[float, float]
    window: tuple[float, float]
    """The range of values to show, which grouped panels share."""


def _overlay(
    panel: Any, data: Replicates, curve: Callable[[Floats], Any], y: Any = None
) -> Handles:
    from matplotlib.collections import LineCollection
    from matplotlib.lines import Line2D

    lines = [np.column_stack(curve(own)) for own in data.drawn]
    alpha = float(np.clip(20 / len(lines), 0.05, 0.7))
    panel.add_collection(LineCollection(lines, colors=_LIGHT, linewidths=0.7, alpha=alpha))
    (observed,) = panel.plot(*(curve(data.y) if y is None else y), **_DARK)
    panel.set_ylim(bottom=0)
    return {OBSERVED: observed, data.name: Line2D([], [], color=_LIGHT)}


def dens_overlay(panel: Any, data: Replicates) -> Handles:
    return _overlay(
        panel, data, lambda own: figures.kernel_estimate(own, data.window, data.support)
    )


def _stepped(grid: Floats, heights: Floats) -> tuple[Floats, Floats]:
    return grid.repeat(2)[1:], heights.repeat(2)[:-1]


def _shares_below(own: Floats, grid: Floats) -> Floats:
    return np.searchsorted(np.sort(own), grid, "right") / len(own)


def ecdf_overlay(panel: Any, data: Replicates) -> Handles:
    grid = np.linspace(*data.window, _STEPS)
    return _overlay(panel, data, lambda own: _stepped(grid, _shares_below(own, grid)))


def km_overlay(panel: Any, data: Replicates) -> Handles:
    """Kaplan and Meier's estimate allows for censoring, and the draws have none."""
    from scipy import stats

    grid = np.linspace(min(data.y.min(), 0), data.y.max(), _STEPS)
    survival = stats.ecdf(stats.CensoredData.right_censored(data.y, data.is_censored)).sf
    observed = _stepped(grid, survival.evaluate(grid))
    return _overlay(panel, data, lambda own: _stepped(grid, 1 - _shares_below(own, grid)), observed)


def bars(panel: Any, data: Replicates) -> Handles:
    """Counts beyond the last bar are added to it."""
    low, high = data.first_code, data.first_code + len(data.categories) - 1
    names = list(data.categories)
    if not names:
        low, high = int(data.window[0]), int(data.window[1])
        names = [str(value) for value in range(low, high + 1)]
        names[0] = "≤" * bool(data.drawn.min() < low) + names[0]
        names[-1] = "≥" * bool(data.drawn.max() > high) + names[-1]

    def counts(own: Floats) -> Any:
        return np.bincount((own.clip(low, high) - low).astype(np.intp), minlength=len(names))

    prob, places = data.prob or 0.9, np.arange(len(names))
    middle, lower, upper = np.quantile(list(map(counts, data.drawn)), [0.5, *central(prob)], axis=0)
    observed = panel.bar(places, counts(data.y), color="#BBBBBB")
    drawn = panel.errorbar(
        places, middle, [middle - lower, upper - middle], fmt="o", color=figures.COLOURS[0], ms=4
    )
    step = 1 if data.categories else -(-len(names) // 10)
    labelled = places[(len(names) - 1) % step :: step] if "≥" in names[-1] else places[::step]
    figures.tick_labels(panel.xaxis, [names[j] for j in labelled], labelled)
    return {OBSERVED: observed, f"{data.name}: median, {percent(prob)} interval": drawn}


def stat(panel: Any, data: Replicates) -> Handles:
    with np.errstate(all="ignore"):
        values = np.array([data.statistic(x) for x in data.drawn])
        observed = np.mean([data.statistic(y) for y in data.completed])
    finite = values[np.isfinite(values)]
    low, high = figures.bulk(finite) if finite.size else (0, 0)
    distinct, bins = np.unique(finite[(finite >= low) & (finite <= high)]), None
    gaps = np.diff(distinct)
    if (gaps := gaps[gaps > 1e-9 * (high - low)]).size:
        # Each bin holds equally many of the values that a discrete statistic can take.
        width = gaps.min() * np.ceil((high - low) / 30 / gaps.min())
        bins = np.arange(distinct[0] - gaps.min() / 2, high + width, width)
    *_, drawn = panel.hist(finite, bins, color=_LIGHT)
    return {OBSERVED: panel.axvline(observed, **_DARK), data.name: drawn}


def scatter_avg(panel: Any, data: Replicates) -> Handles:
    figures.points(panel, data.drawn.mean(axis=0), data.y, figures.COLOURS[0])
    return {"Equal": panel.axline([data.y.mean()] * 2, slope=1, **figures.MARK)}


def error_scatter_avg(panel: Any, data: Replicates) -> Handles:
    """Against the prediction or x. Against the response, even a true model shows a slope."""
    mean = data.drawn.mean(axis=0)
    figures.points(
        panel, mean if np.isnan(data.x).all() else data.x, data.y - mean, figures.COLOURS[0]
    )
    return {"No error": panel.axhline(0, **figures.MARK)}


def intervals(panel: Any, data: Replicates) -> Handles:
    inner = data.prob or 0.5
    outer = max(inner, data.prob_outer)
    ends = np.quantile(data.drawn, [*central(outer), *central(inner)], axis=0)
    x = np.argsort(np.argsort(data.drawn.mean(axis=0))) + 1.0 if np.isnan(data.x).all() else data.x
    size, is_many = float(np.clip(100 / len(x), 0.4, 1.5)), len(x) > 2000
    wide = panel.vlines(x, *ends[:2], _LIGHT, linewidth=size, alpha=0.6, rasterized=is_many)
    narrow = panel.vlines(x, *ends[2:], figures.COLOURS[0], linewidth=2 * size, rasterized=is_many)
    (observed,) = panel.plot(x, data.y, "k.", markersize=3.5 * size, rasterized=is_many)
    return {
        OBSERVED: observed,
        f"{data.name}: {percent(inner)}": narrow,
        f"{data.name}: {percent(outer)}": wide,
    }


def pit(panel: Any, values: Floats, prob: float, generator: np.random.Generator) -> Handles:
    """How far the ECDF is from uniform, in a band that holds all of it with probability `prob`."""
    from scipy import stats

    size, steps = len(values), min(len(values), 100)
    grid = np.linspace(0, 1, steps + 1)
    simulated = generator.multinomial(size, np.full(steps, 1 / steps), 1000).cumsum(axis=1)[:, :-1]
    counts = stats.binom(size, grid[1:-1])
    tails = np.minimum(counts.cdf(simulated), counts.sf(simulated - 1)).min(axis=1, initial=1)
    level = np.quantile(tails, 1 - prob)
    low, high = (
        np.pad(ends / size - grid[1:-1], 1) for ends in (counts.ppf(level), counts.isf(level))
    )
    band = panel.fill_between(grid, low, high, color=_LIGHT, alpha=0.4, linewidth=0)
    (observed,) = panel.plot(grid, _shares_below(values, grid) - grid, **_DARK)
    return {OBSERVED: observed, f"{percent(prob)} band for a calibrated model": band}
