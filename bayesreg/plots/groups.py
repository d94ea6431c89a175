"""Caterpillar plots of group effects."""

from typing import TYPE_CHECKING

import numpy as np

from bayesreg import arguments, figures
from bayesreg.plots.chains import draw_intervals
from bayesreg.record import Record
from bayesreg.results.draws import Selection, selected
from bayesreg.results.groups import deviations, groups_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_ranef(
    fit: Record,
    groups: Selection = None,
    pars: Selection = None,
    *,
    prob: float = 0.5,
    prob_outer: float = 0.95,
    sort: bool = True,
    ax: "Axes | None" = None,
) -> "Figure":
    """Each level's effect with its intervals, in a panel for each grouping factor and coefficient.

    `groups` and `pars` pick by name. Levels are sorted by the median of their first coefficient, and
    are labelled if there are at most 100.
    """
    inner, outer = arguments.fraction("prob", prob), arguments.fraction("prob_outer", prob_outer)
    chosen, cases = groups_of(fit, groups), []
    names = selected((name for group in chosen for name in group.effects), pars)
    for group in chosen:
        own = {name: x for name, x in deviations(fit, group).items() if name in names}
        order = np.arange(len(group.levels))
        if arguments.flag("sort", sort) and own:
            order = np.argsort(-np.median(next(iter(own.values())), axis=0))
        cases += [(group, name, draws, order) for name, draws in own.items()]
    lengths = [len(order) for *_, order in cases]
    figure, panels = figures.tall_panels(lengths, ax, "Pass groups= and pars=.", line=0.17)
    for panel, (group, name, draws, order) in zip(panels, cases, strict=True):
        levels = [group.levels[j] for j in order]
        handles = draw_intervals(panel, levels, draws[:, order], inner, max(inner, outer))
        figures.label(panel, name, f"{group.name} ({len(levels):,} levels)")
    figures.finish(panels, ax, "", handles)
    return figure
