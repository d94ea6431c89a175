"""Simulated studies as histograms, under the exact curves."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg import display, figures
from bayesreg.design.values import Floats
from bayesreg.exact.study_design import StudyDesign

_BINS = 80
_BARS = {"color": figures.COLOURS[5], "alpha": 0.6, "fill": True, "linewidth": 0}
_NULL = figures.COLOURS[1]


def mirrored(studies: pd.DataFrame, ax: Any) -> Any:
    figure, (panel,) = figures.panels(1, ax)
    effects, significant = studies["effect"].to_numpy(), studies["significant"].to_numpy()
    edges, handles = _edges(effects[effects != 0]), {}
    sides = [("Significant", significant, 1), ("Not significant", ~significant, -1)]
    heights = [_density(effects[own & (effects != 0)], edges, len(effects)) for _, own, _ in sides]
    nulls = [(own & (effects == 0)).mean() for _, own, _ in sides]
    for j, (name, _, sign) in enumerate(sides):
        colour = (figures.COLOURS[0], "#999999")[j]
        handles[name] = panel.stairs(sign * heights[j], edges, color=colour, fill=True, alpha=0.7)
        if nulls[j]:
            length = sign * 1.2 * (np.max(heights) or 1) * nulls[j] / max(nulls)
            handles["Null effects"] = _spike(
                panel, length, f"{display.format_percentage(nulls[j], 1)} of studies"
            )
    panel.axhline(0, color="black", linewidth=0.8)
    panel.yaxis.set_major_formatter(lambda height, _: f"{abs(height):.3g}")
    panel.set_xlabel("True effect")
    figures.finish([panel], ax, "Density of real effects", handles)
    return figure


def joint(design: StudyDesign, studies: pd.DataFrame, ax: Any) -> Any:
    figure, (panel,) = figures.panels(1, ax)
    real, handles = studies[studies["effect"] != 0], {}
    across, up = _edges(real["effect"].to_numpy()), _edges(studies["t"].to_numpy())
    counts = np.histogram2d(real["effect"], real["t"], (across, up))[0]
    heights = counts.T / len(studies) / (across[1] - across[0]) / (up[1] - up[0])
    mesh = panel.pcolormesh(across, up, heights, cmap="Blues", rasterized=True)
    figure.colorbar(mesh, ax=panel, label="Density of real effects")
    if design.null_share:
        ends = design.statistic(np.array(0.0)).interval(0.95)
        handles["Null effects: 95% of their t"] = panel.plot(
            [0, 0], ends, color=_NULL, linewidth=3
        )[0]
    for cut in design.cuts:
        handles["Critical t"] = panel.axhline(cut, **figures.MARK)
    panel.set_xlabel("True effect")
    figures.finish([panel], ax, "Observed t", handles)
    return figure


def at_effect(design: StudyDesign, studies: pd.DataFrame, effect: float, ax: Any) -> Any:
    figure, (panel,) = figures.panels(1, ax)
    exact, handles = design.statistic(np.array(effect)), {}
    low, high = exact.ppf([0.001, 0.999])
    grid = np.linspace(low, high, 5 * _BINS + 1)
    effects, t = studies["effect"].to_numpy(), studies["t"].to_numpy()
    near = t[
        (np.abs(effects - effect) <= 0.1 / np.sqrt(design.n)) & ((effects != 0) | (effect == 0))
    ]
    if near.size:
        handles["Simulated"] = panel.stairs(
            _density(near, grid[::8], len(near)), grid[::8], **_BARS
        )
    name = f"{'Non-central t' if effect else 't'} with {design.n - 1} df"
    handles[name] = panel.plot(grid, design.density(grid, np.array(effect)), **figures.POSTERIOR)[0]
    for cut in design.cuts:
        handles["Critical t"] = panel.axvline(cut, **figures.MARK)
    panel.set(xlabel=f"Observed t, given a true effect of {effect:g}", ylim=(0, None))
    figures.finish([panel], ax, "Density", handles)
    return figure


def at_t(design: StudyDesign, studies: pd.DataFrame, t: float, ax: Any) -> Any:
    grid, masses, null = design.posterior(t)
    figure, (panel,) = figures.panels(1, ax)
    handles, highest = {}, 1.0
    if masses.any():
        below = np.cumsum(masses) - masses / 2
        low, high = np.interp([0.0005, 0.9995], below / masses.sum(), grid)
        edges = np.linspace(low, high, 2 * _BINS + 1)
        heights = np.diff(np.interp(edges, grid, below)) / np.diff(edges)
        near = studies["effect"].to_numpy()[np.abs(studies["t"].to_numpy() - t) <= 0.1]
        if near.size:
            bars = _density(near[near != 0], edges[::4], len(near))
            handles["Simulated"] = panel.stairs(bars, edges[::4], **_BARS)
        middles, highest = (edges[1:] + edges[:-1]) / 2, heights.max()
        handles["Posterior"] = panel.plot(middles, heights, **figures.POSTERIOR)[0]
    if null:
        handles["Null effects"] = _spike(panel, highest * 1.1, display.format_percentage(null, 1))
    panel.set(xlabel=f"True effect, given t = {t:g}", ylim=(0, 1.25 * highest))
    figures.finish([panel], ax, "Density of real effects", handles)
    return figure


def _edges(values: Floats) -> Floats:
    """Over nearly all of them, but not far into heavy tails."""
    if len(values) < 2:
        return np.linspace(-1, 1, _BINS + 1)
    first, low, high, last = np.quantile(values, [0.001, 0.1, 0.9, 0.999])
    return np.linspace(max(first, 2 * low - high), min(last, 2 * high - low), _BINS + 1)


def _density(values: Floats, edges: Floats, total: int) -> Floats:
    return np.histogram(values, edges)[0] / total / np.diff(edges)


def _spike(panel: Any, length: float, text: str) -> Any:
    """A point mass has no density, so its size is written beside it."""
    panel.annotate(text, (0, length), (-7, 0), textcoords="offset points", ha="right", va="center")
    return panel.plot([0, 0], [0, length], "-o", color=_NULL, markevery=[1])[0]
