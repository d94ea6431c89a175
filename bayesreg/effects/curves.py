"""Draw conditional effects."""

from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg import figures
from bayesreg.design.values import Floats
from bayesreg.effects.transformations import LogScale
from bayesreg.effects.variable import Variable
from bayesreg.effects.variables import Variables
from bayesreg.errors import ArgumentError

_DODGE = 0.6  # of the gap between levels


@dataclass(frozen=True)
class Curves:
    """One effect."""

    table: pd.DataFrame
    variables: list[Variable]
    everything: Variables
    y_label: str
    observed: Floats | None
    """The response in each row of the data, if it is on the same scale."""
    draws: Floats | None
    """For spaghetti."""
    is_surface: bool = False


def draw_effects(effects: list[Curves], points: bool, rug: bool, ax: Any) -> Any:
    if points and effects[0].observed is None:
        raise ArgumentError("points=True needs predictions on the scale of the response.")
    cases = [(own, rows) for own in effects for _, rows in own.table.groupby("cond__", sort=False)]
    figure, panels = figures.panels(len(cases), ax, "Pass fewer effects or conditions.", roomy=True)
    has_legend = False
    for number, (panel, (own, rows)) in enumerate(zip(panels, cases, strict=True)):
        has_siblings = len(rows) < len(own.table)
        if has_siblings and number and cases[number - 1][0] is own:
            panel.sharey(panels[number - 1])
        handles = (
            _draw_surface(panel, own, rows)
            if own.is_surface
            else _draw(panel, own, rows, points, rug)
        )
        figures.label(panel, own.variables[0].name, rows["cond__"].iloc[0] if has_siblings else "")
        if 1 < len(handles) <= figures.MAX_LEGEND:
            title = own.variables[1].name if len(own.variables) > 1 else "Category"
            style = {
                "fontsize": "small",
                "title_fontsize": "small",
                "ncols": 1 + (len(handles) > 10),
            }
            beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "borderaxespad": 0}
            figures.legend(panel, handles, title=fill(title, 18), **style, **beside)
            has_legend = True
    if ax is None:
        most = max(x.table["effect1__"].nunique() * x.variables[0].is_factor for x in effects)
        for_levels = most / 22 if most <= figures.MAX_LABELS else 1
        figure.set_figwidth(max(1.25 if has_legend else 1, for_levels) * figure.get_figwidth())
    labels = [x.variables[1].name if x.is_surface else x.y_label for x, _ in cases]
    is_shared = len(set(labels)) == 1
    for panel, text in zip(panels, labels, strict=True) if not is_shared else ():
        panel.set_ylabel(fill(text, 28), parse_math=False)
    figures.finish(panels, ax, labels[0] if is_shared else "", {})
    return figure


def _draw_surface(panel: Any, own: Curves, rows: pd.DataFrame) -> dict[str, Any]:
    from matplotlib.ticker import MaxNLocator

    first, second = (each.name for each in own.variables)
    heights = rows.pivot(index=second, columns=first, values="estimate__")
    if min(heights.shape) < 2:
        raise ArgumentError("a surface needs two values of each covariate. Pass surface=False.")
    top = own.table["estimate__"].abs().max() or 1
    levels = MaxNLocator(16, symmetric=True).tick_values(-top, top)
    drawn = panel.contourf(
        *map(_convert_for_axis, own.variables, (heights.columns, heights.index), strict=True),
        heights,
        levels,
        cmap="RdBu_r",
    )
    bar = panel.figure.colorbar(drawn, ax=panel)
    bar.set_label(fill(own.y_label, 28), parse_math=False)
    observed = (_convert_for_axis(variable, variable.column) for variable in own.variables)
    panel.plot(*observed, ".", color="k", markersize=2, alpha=0.4)
    for axis, variable in zip((panel.xaxis, panel.yaxis), own.variables, strict=True):
        _format_axis(axis, variable, rows)
    return {}


def _has_date_axis(variable: Variable) -> bool:
    return variable.time_unit is not None and variable.time_unit.kind != "duration"


def _convert_for_axis(variable: Variable, values: Any) -> NDArray[Any]:
    """Return wall-clock times for dates and datetimes, seconds for durations, and else numbers."""
    if _has_date_axis(variable):
        return pd.DatetimeIndex(values).tz_localize(None).to_numpy()
    return variable.to_numbers(values)


def _format_axis(axis: Any, variable: Variable, rows: pd.DataFrame) -> None:
    from matplotlib.dates import ConciseDateFormatter

    if _has_date_axis(variable):
        axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
    elif (
        variable.scale == LogScale(0.0, 1.0)
        and (variable.to_numbers(rows[variable.name]) > 0).all()
    ):
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})


def _draw(panel: Any, own: Curves, rows: pd.DataFrame, points: bool, rug: bool) -> dict[str, Any]:
    first = own.variables[0]
    series = list(rows.groupby("effect2__", observed=True)) if "effect2__" in rows else [("", rows)]
    levels = list(dict.fromkeys(rows[first.name])) if first.is_factor else []
    matching, handles = _matching(own, rows.iloc[0]), {}
    column = first.merged_column
    x_data = pd.Index(levels).get_indexer(column) if levels else _convert_for_axis(first, column)
    matching &= x_data >= 0 if levels else True
    is_split = len(own.variables) > 1 and own.variables[1].is_factor
    for j, ((name, part), style) in enumerate(
        zip(series, figures.styles(len(series)), strict=False)
    ):
        low, middle, high = (
            part[column].to_numpy() for column in ("lower__", "estimate__", "upper__")
        )
        colour, shift = style["color"], _DODGE * ((j + 0.5) / len(series) - 0.5) * bool(levels)
        if levels:
            x = np.arange(len(levels)) + shift
            panel.vlines(x, low, high, colour, linewidth=2)
            marker = figures.MARKERS[j % len(figures.MARKERS)]
            handles[str(name)] = panel.plot(x, middle, marker, color=colour, markeredgecolor="k")[0]
        else:
            x = _convert_for_axis(first, part[first.name])
            if own.draws is None:
                panel.fill_between(
                    x, low, high, color=colour, alpha=min(0.18, 0.8 / len(series)), linewidth=0
                )
            else:
                panel.plot(x, own.draws[:, part.index].T, color=colour, alpha=0.15, linewidth=0.5)
            handles[str(name)] = panel.plot(x, middle, **style)[0]
        if points and own.observed is not None and (is_split or j == 0):
            chosen = matching.copy()
            if is_split:
                second = own.variables[1]
                chosen &= (second.merged_column == part[second.name].iloc[0]).to_numpy(bool)
            spread = 0.25 * _DODGE / len(series) * bool(levels)
            jitter = spread * np.random.default_rng(j).uniform(-1, 1, chosen.sum())
            x = x_data[chosen] + shift * is_split + jitter if levels else x_data[chosen]
            figures.points(panel, x, own.observed[chosen], colour if is_split else figures.GREY)
    _format_axis(panel.xaxis, first, rows)
    if levels:
        figures.tick_labels(panel.xaxis, rows["effect1__"].unique().tolist())
        panel.set_xlim(-0.5, len(levels) - 0.5)
    elif rug:
        x = np.unique(x_data[matching])
        panel.plot(
            x,
            np.full(len(x), 0.015),
            "|",
            color="k",
            alpha=0.4,
            transform=panel.get_xaxis_transform(),
        )
    return handles


def _matching(own: Curves, held: pd.Series[Any]) -> NDArray[np.bool_]:
    """The rows of the data at the levels at which the other factors are held."""
    everything, matching = own.everything, np.ones(len(own.variables[0].column), bool)
    for name in {*everything.predictors, *everything.groups} - {x.name for x in own.variables}:
        if everything[name].is_factor and not pd.isna(held.get(name)):
            matching &= (everything[name].merged_column == held[name]).to_numpy(bool)
    return matching
