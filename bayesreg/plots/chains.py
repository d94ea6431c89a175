"""Plots of a fit's draws: their distributions, and how well the chains mixed."""

from collections.abc import Callable
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg import arguments, figures
from bayesreg.design.values import Floats
from bayesreg.display import percent
from bayesreg.errors import ArgumentError, counted
from bayesreg.record import Record, checked_fit
from bayesreg.results import convergence
from bayesreg.results.draws import Selection
from bayesreg.results.estimates import central, main_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ADVICE = "Pass variable=."
_MOST_PAIRS = 10
_LAGS = 20
_RANK_BINS = 20


def plot(fit: Record, variable: Selection = None, regex: bool = False) -> "Figure":
    """The density of each variable, beside its trace in each chain.

    By default it shows every parameter but the group effects.
    """
    labels = plotted_labels(fit, variable, regex)
    figures.check_room(len(labels), None, _ADVICE)
    across = 1 if len(labels) <= 10 else 2
    rows = ceil(len(labels) / across)
    figure = figures.new_figure(7.0 * across, 1.45 * rows + 0.6)
    grid = figure.add_gridspec(rows, 2 * across, width_ratios=[2, 3] * across)
    panels, handles = [], {}
    for j, label in enumerate(labels):
        left, right = (figure.add_subplot(grid[2 * j + side]) for side in (0, 1))
        _dens(left, fit.columns[label])
        handles = _trace(right, fit.columns[label])
        is_last = j >= len(labels) - across
        figures.label(left, "", label)
        figures.label(right, "Iteration" if is_last else "", label)
        left.set_yticks([])
        left.locator_params("x", nbins=4)
        panels += [left, right]
    figures.finish(panels, None, "", handles)
    return figure


def mcmc_plot(
    fit: Record,
    variable: Selection = None,
    type: str = "intervals",
    regex: bool = False,
    *,
    prob: float = 0.5,
    prob_outer: float = 0.9,
    ax: "Axes | None" = None,
) -> "Figure":
    """One kind of plot of each variable. By default it shows every parameter but the group effects.

    Parameters
    ----------
    type
        In one panel: `"intervals"`, `"areas"`, `"rhat"` or `"neff"`. With a panel for each variable:
        `"dens"`, `"dens_overlay"`, `"hist"`, `"trace"`, `"rank_overlay"` or `"acf"`.
    prob, prob_outer
        Of the inner and the outer central interval. `"areas"` shades the inner one.
    """
    labels = plotted_labels(fit, variable, regex)
    type = arguments.choice("type", type, ("intervals", "areas", "rhat", "neff", *_PANELS))
    inner, outer = arguments.fraction("prob", prob), arguments.fraction("prob_outer", prob_outer)
    if type in _PANELS:
        draw, x_label, y_label = _PANELS[type]
        figure, panels = figures.panels(len(labels), ax, _ADVICE)
        for panel, label in zip(panels, labels, strict=True):
            handles = draw(panel, fit.columns[label])
            figures.label(panel, x_label or label, label if x_label else "")
        figures.finish(panels, ax, y_label, handles)
        return figure
    if type == "areas":
        figures.check_room(len(labels), None, _ADVICE, figures.MAX_LABELS)
    figure, (panel,) = figures.tall_panels([len(labels)], ax, line=0.35 if type == "areas" else 0.2)
    if type == "intervals":
        handles = draw_intervals(panel, labels, fit.matrix(labels), inner, max(inner, outer))
    elif type == "areas":
        handles = _areas(panel, labels, fit.matrix(labels), inner)
    else:
        handles = _diagnostic(panel, fit, labels, type)
    x_labels = {"rhat": "R-hat", "neff": "Effective draws, as a share of all"}
    figures.label(panel, x_labels.get(type, "Value"), "")
    figures.finish([panel], ax, "", handles)
    return figure


def pairs(fit: Record, variable: Selection = None, regex: bool = False) -> "Figure":
    """The draws of each pair of variables, with any divergent transitions marked."""
    labels = plotted_labels(fit, variable, regex)
    if not 2 <= (size := len(labels)) <= _MOST_PAIRS:
        raise ArgumentError(f"pairs() takes 2 to {_MOST_PAIRS} variables, not {size}. {_ADVICE}")
    draws = fit.matrix(labels)
    diverged = draws[fit.draws.sample_stats.get("diverging", np.zeros(len(draws), bool)).ravel()]
    side = max(1.6 * size, 4.0) + 0.6
    figure, handles = figures.new_figure(side, side), {}
    panels: list[Any] = []
    grid = figure.add_gridspec(size, size)
    for row, column in zip(*np.tril_indices(size), strict=True):
        # The diagonal's panel comes before those below it.
        above = None if row == column else panels[column * (column + 3) // 2]
        panels.append(panel := figure.add_subplot(grid[row, column], sharex=above))
        if row == column:
            _hist(panel, draws[:, row])
        else:
            figures.points(panel, draws[:, column], draws[:, row], figures.COLOURS[0])
        if row != column and len(diverged):
            style = {"color": figures.COLOURS[1], "markersize": 5}
            name = counted(len(diverged), "divergent transition")
            handles[name] = panel.plot(diverged[:, column], diverged[:, row], "x", **style)[0]
        panel.locator_params(nbins=3)
        is_named = column == 0 and row > 0
        panel.tick_params(labelbottom=row == size - 1, labelleft=is_named, left=row != column)
        text = {"parse_math": False, "fontsize": "small"}
        panel.set_xlabel(figures.wrapped(labels[column], 24) if row == size - 1 else "", **text)
        panel.set_ylabel(figures.wrapped(labels[row], 24) if is_named else "", **text)
    figures.finish(panels, None, "", handles)
    return figure


def plotted_labels(fit: Record, variable: Selection, regex: bool) -> list[str]:
    """Constants are left out unless they are asked for."""
    labels = main_labels(checked_fit(fit), variable, regex)
    return [x for x in labels if variable is not None or np.ptp(fit.columns[x])] or labels


def draw_intervals(
    panel: Any, names: list[str], draws: Floats, inner: float, outer: float
) -> dict[str, Any]:
    middle, *ends = np.quantile(draws, [0.5, *central(outer), *central(inner)], axis=0)
    drawn = figures.intervals(panel, names, middle, [(ends[0], ends[1]), (ends[2], ends[3])])
    labels = f"{percent(outer)} interval", f"{percent(inner)} interval", "Median"
    return dict(zip(labels[::-1], drawn[::-1], strict=True))


def _areas(panel: Any, labels: list[str], draws: Floats, prob: float) -> dict[str, Any]:
    handles = {}
    for place, own in enumerate(draws.T):
        grid, heights = figures.kernel_estimate(own, figures.bulk(own))
        heights = 0.85 * heights / heights.max()
        middle, low, high = np.quantile(own, [0.5, *central(prob)])
        base, inside = place + 0.3, np.linspace(low, high, 50)
        panel.fill_between(grid, base, base - heights, fc="none", ec=figures.COLOURS[0])
        top = base - np.interp(middle, grid, heights)
        handles["Median"] = panel.plot([middle] * 2, [base, top], "k", linewidth=1)[0]
        handles[f"{percent(prob)} interval"] = panel.fill_between(
            inside, base, base - np.interp(inside, grid, heights), fc=figures.COLOURS[5]
        )
    figures.listed(panel, labels)
    return handles


def _diagnostic(panel: Any, fit: Record, labels: list[str], kind: str) -> dict[str, Any]:
    if kind == "rhat":
        values, origin, limit = convergence.rhat(fit, labels), 1.0, convergence.MAX_RHAT
    else:
        values, origin = convergence.neff_ratio(fit, labels), 0.0
        limit = convergence.MIN_ESS_PER_CHAIN / fit.settings.draws_per_chain
    mark = panel.axvline(limit, **figures.MARK)
    figures.intervals(panel, labels, values.to_numpy(), [(values * 0 + origin, values)])
    return {"Highest acceptable" if kind == "rhat" else "Lowest acceptable": mark}


def _by_chain(draws: Floats, draw: Callable[[Floats, figures.Style], Any]) -> dict[str, Any]:
    chains = enumerate(zip(draws, figures.styles(len(draws)), strict=False), 1)
    handles = {f"Chain {number}": draw(own, style) for number, (own, style) in chains}
    return handles if 1 < len(handles) <= figures.MAX_LEGEND else {}


def _dens(panel: Any, draws: Floats) -> dict[str, Any]:
    figures.density(panel, draws.ravel(), figures.POSTERIOR)
    panel.set_ylim(bottom=0)
    return {}


def _dens_overlay(panel: Any, draws: Floats) -> dict[str, Any]:
    window = figures.bulk(draws)
    return _by_chain(
        draws, lambda x, style: panel.plot(*figures.kernel_estimate(x, window), **style)[0]
    )


def _hist(panel: Any, draws: Floats) -> dict[str, Any]:
    panel.hist(
        draws.ravel(), 30, color=figures.COLOURS[5], ec=figures.COLOURS[0], histtype="stepfilled"
    )
    return {}


def _trace(panel: Any, draws: Floats) -> dict[str, Any]:
    from matplotlib.lines import Line2D

    def draw(own: Floats, style: figures.Style) -> Any:
        panel.plot(np.arange(len(own)) + 1, own, color=style["color"], linewidth=0.4, alpha=0.7)
        return Line2D([], [], color=style["color"])

    panel.margins(x=0)
    return _by_chain(draws, draw)


def _ranks(panel: Any, draws: Floats) -> dict[str, Any]:
    from arviz_stats.base import array_stats

    ranks = array_stats.compute_ranks(draws.ravel()).reshape(draws.shape)
    edges = np.linspace(0.5, draws.size + 0.5, _RANK_BINS + 1)
    handles = _by_chain(
        ranks,
        lambda x, style: panel.stairs(np.histogram(x, edges)[0], edges, baseline=None, **style),
    )
    even = panel.axhline(draws.shape[1] / _RANK_BINS, **figures.MARK)
    panel.set_ylim(0, 1.1 * panel.get_ylim()[1])
    return handles | {"Even mixing": even}


def _acf(panel: Any, draws: Floats) -> dict[str, Any]:
    from arviz_stats.base import array_stats

    panel.axhline(0, color=figures.GREY, linewidth=0.6)
    panel.locator_params("x", integer=True)
    return _by_chain(
        array_stats.autocorr(draws)[:, : _LAGS + 1], lambda x, style: panel.plot(x, **style)[0]
    )


_PANELS: dict[str, tuple[Callable[[Any, Floats], dict[str, Any]], str, str]] = {
    "dens": (_dens, "", "Density"),
    "dens_overlay": (_dens_overlay, "", "Density"),
    "hist": (_hist, "", "Draws"),
    "trace": (_trace, "Iteration", "Value"),
    "rank_overlay": (_ranks, "Rank among all draws", "Draws"),
    "acf": (_acf, "Lag", "Autocorrelation"),
}
