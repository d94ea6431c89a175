"""What all plots share: panels, styles and legends. Matplotlib is imported on first use.

Every text that may hold a user's name is set here, with mathematics switched off.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from math import ceil
from textwrap import fill
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.errors import ArgumentError

type Style = dict[str, Any]
type Array = NDArray[Any]

MAX_PANELS = 60
MAX_LEGEND = 20
MAX_LABELS = 100
# Okabe and Ito's palette, which colour-blind readers can tell apart. Dashes serve in grey print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P")
GREY = "#666666"
_DASHES = ("-", "--", "-.", ":")
PRIOR: Style = {"color": GREY, "linestyle": "--"}
POSTERIOR: Style = {"color": COLOURS[0], "linestyle": "-"}
MARK: Style = {"color": "#000000", "linestyle": ":", "linewidth": 1.2}
_PANEL, _ROOMY, _SINGLE = (3.2, 2.5), (3.8, 3.0), (5.0, 3.2)  # inches
_LINE = 0.2  # inches for each label of a tall panel
_PRIOR_REACH = 1.5  # widths of the posterior, on each side
_MANY_POINTS = 2000


def styles(count: int = 0) -> Iterator[Style]:
    """Too many series for a legend all look the same."""
    if count > MAX_LEGEND:
        return cycle([POSTERIOR | {"linewidth": 0.7}])
    return ({"color": c, "linestyle": d} for c, d in zip(cycle(COLOURS), cycle(_DASHES)))


def new_figure(width: float, height: float) -> Any:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def check_room(count: int, ax: Any, advice: str, most: int = MAX_PANELS) -> None:
    if not (ax is None or hasattr(ax, "get_xaxis_transform")):
        raise ArgumentError(f"ax must be one of Matplotlib's Axes, not a {type(ax).__name__}.")
    limit = most if ax is None else 1
    if not 1 <= count <= limit:
        raise ArgumentError(f"there is room for {limit}, not {count} panels. {advice}".strip())


def panels(count: int, ax: Any, advice: str = "", roomy: bool = False) -> tuple[Any, list[Any]]:
    """A new figure with that many panels, or the user's `ax` as the only one."""
    check_room(count, ax, advice)
    if ax is not None:
        return ax.figure, [ax]
    columns = min(count, 2 if count == 4 else 3 if count <= 9 else 4)
    width, height = _SINGLE if count == 1 else _ROOMY if roomy else _PANEL
    rows = ceil(count / columns)
    figure = new_figure(width * columns + 0.4, height * rows + 0.4)
    return figure, [figure.add_subplot(rows, columns, j + 1) for j in range(count)]


def tall_panels(
    lengths: Sequence[int], ax: Any, advice: str = "", line: float = _LINE
) -> tuple[Any, list[Any]]:
    """As `panels`, for panels that list this many things each, one below the other."""
    figure, found = panels(len(lengths), ax, advice)
    if ax is None:
        rows, columns = found[0].get_gridspec().get_geometry()
        longest = max(each if each <= MAX_LABELS else 15 for each in lengths)
        figure.set_size_inches(max(6.4, 3.8 * columns), rows * (1.1 + line * max(longest, 5)))
    return figure, found


def finish(panels: list[Any], ax: Any, y_label: str, handles: Mapping[str, Any]) -> None:
    """Label the vertical axis once, and add a legend above the figure."""
    figure = panels[0].figure
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    if len(panels) == 1:
        panels[0].set_ylabel(fill(y_label, 45), parse_math=False)
    elif y_label:
        figure.supylabel(y_label, fontsize="medium", parse_math=False)
    if handles:
        widest = max(map(len, handles)) + 8
        columns = max(min(len(handles), int(13 * _inches(figure) / widest)), 1)
        place = {} if ax else {"loc": "outside upper center", "ncols": columns}
        legend(ax or figure, handles, **place)


def legend(owner: Any, handles: Mapping[str, Any], **options: Any) -> None:
    made = owner.legend(list(handles.values()), [" "] * len(handles), frameon=False, **options)
    # Set afterwards, since Matplotlib drops a label that starts with an underscore.
    for text, name in zip(made.get_texts(), handles, strict=True):
        text.set(text=name, parse_math=False)
    made.get_title().set_parse_math(False)


def _inches(owner: Any) -> float:
    return owner.bbox.width / owner.figure.dpi


def label(panel: Any, x_label: str, title: str) -> None:
    """Wrapped to the panel's width."""
    width = max(int(15 * _inches(panel)), 16)
    panel.set_xlabel(wrapped(x_label, width), parse_math=False)
    panel.set_title(wrapped(title, width), parse_math=False, fontsize="medium")


def wrapped(text: str, width: int) -> str:
    """A long name breaks between its parts."""
    is_one_word = len(text) > width and " " not in text
    parts = fill(re.sub(r"(?<=:)|(?<=__)", " ", text), width).replace(" ", "")
    return parts if is_one_word else fill(text, width)


def tick_labels(axis: Any, names: Sequence[str], at: Any = None) -> None:
    """A name at each of 0, 1 and so on. Where there are too many to read, there are none."""
    if len(names) > MAX_LABELS:
        axis.set_ticks([])
        return
    style: Style = {"fontsize": "small"} if len(names) > 12 else {}
    room = 14 * _inches(axis.axes)
    if axis.axis_name == "x" and len(names) * (max(map(len, names)) + 1) > room:
        style |= {"rotation": 90} if len(names) > 12 else {"rotation": 35, "ha": "right"}
    texts = [name if len(name) <= 50 else f"{name[:24]}…{name[-25:]}" for name in names]
    axis.set_ticks(range(len(names)) if at is None else at, texts, parse_math=False, **style)


def intervals(
    panel: Any, names: Sequence[str], middle: Array, ends: Sequence[tuple[Array, Array]]
) -> list[Any]:
    """A point for each name from the top down, on intervals from the widest to the narrowest."""
    places, size = np.arange(len(names)), 1.0 if len(names) <= MAX_LABELS else 0.3
    lines = [
        panel.hlines(places, *own, COLOURS[0], linewidth=size * width)
        for own, width in zip(ends, (1.2, 3.5), strict=False)
    ]
    (point,) = panel.plot(middle, places, "o", color="k", markersize=4 * size)
    listed(panel, names)
    return [*lines, point]


def listed(panel: Any, names: Sequence[str]) -> None:
    """Names from the top down, and a line at zero if it is in view."""
    tick_labels(panel.yaxis, names)
    margin = max(0.7, 0.02 * len(names))
    panel.set_ylim(len(names) - 1 + margin, -margin)
    if np.prod(np.sign(panel.get_xlim())) < 0:
        panel.axvline(0, color=GREY, linewidth=0.6, zorder=0)


def points(panel: Any, x: Array, y: Array, colour: str) -> Any:
    """Fainter where there are many."""
    is_many = len(x) > _MANY_POINTS
    style = {
        "markersize": 1.5 if is_many else 3.5,
        "alpha": 0.25 if is_many else 0.5,
        "zorder": 1.5,
    }
    return panel.plot(x, y, "o", color=colour, markeredgewidth=0, rasterized=is_many, **style)[0]


def curve(panel: Any, grid: Array, heights: Array, style: Style) -> Any:
    panel.fill_between(grid, heights, color=style["color"], alpha=0.15, linewidth=0)
    return panel.plot(grid, heights, **style)[0]


def bulk(draws: Array) -> tuple[float, float]:
    """The range of the draws, short of tails so long that they would leave only a spike."""
    first, low, high, last = np.quantile(draws, [0.0005, 0.1, 0.9, 0.9995])
    spread = 2 * (high - low) or np.inf
    return max(first, low - spread), min(last, high + spread)


def kernel_estimate(
    draws: Array, window: tuple[float, float], support: tuple[float, float] | None = None
) -> tuple[Array, Array]:
    """The density within the window, which is flat if too few draws lie there to show a shape.

    It ends at the last draws, or if their `support` is known, tapers off within that.
    """
    from arviz_stats import kde

    inside = draws[(draws >= window[0]) & (draws <= window[1])]
    if len(inside) < min(50, len(draws) // 2 + 1) or np.ptp(inside) == 0:
        level = len(inside) / len(draws) / (np.ptp(window) or 1)
        return np.array(window), np.full(2, level)
    rule = "silverman" if np.ptp(np.quantile(inside, [0.25, 0.75])) else "scott"
    reach = 3 * inside.std() * len(inside) ** -0.2 * np.array([-1, 1])
    ends = support and np.clip(np.quantile(inside, [0, 1]) + reach, *support).tolist()
    with np.errstate(all="ignore"):
        grid, densities, _ = kde(inside, bw=rule, custom_lims=ends)
    return grid, densities * len(inside) / len(draws)


def density(
    panel: Any, draws: Array, style: Style, window: tuple[float, float] | None = None
) -> Any:
    """A kernel estimate, or a line if the draws are constant."""
    if np.ptp(draws) == 0:
        return panel.axvline(draws[0], **style)
    return curve(panel, *kernel_estimate(draws, window or bulk(draws)), style)


def prior_and_posterior(
    panel: Any, prior: Array, posterior: Array, marks: Sequence[float] = ()
) -> dict[str, Any]:
    """Over the posterior and the marks, and as much of the prior as keeps those legible."""
    ends, prior = [*bulk(posterior), *marks], prior[np.isfinite(prior)]
    reach = _PRIOR_REACH * np.ptp(ends)
    if prior.size:
        ends += [*np.clip(np.quantile(prior, [0.002, 0.998]), min(ends) - reach, max(ends) + reach)]
    handles = {
        name: density(panel, draws, style, (min(ends), max(ends)))
        for name, draws, style in [("Prior", prior, PRIOR), ("Posterior", posterior, POSTERIOR)]
        if draws.size
    }
    panel.set_ylim(bottom=0)
    return handles
