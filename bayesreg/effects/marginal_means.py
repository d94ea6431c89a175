"""Estimated marginal means (Searle et al. 1980)."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Unpack

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.effects.contrasts import MarginalMeans, name_of
from bayesreg.effects.reference_grid import (
    count_combinations,
    grid_values,
    is_discrete,
    list_counted_factors,
    possible,
    predictors_of,
    unobserved,
)
from bayesreg.effects.summaries import averaged, by_category, select_draws
from bayesreg.effects.variable import format_value
from bayesreg.effects.variables import Variables, check_groups_count, crossed, per_trial
from bayesreg.errors import ArgumentError, DataWarning, warn
from bayesreg.families.mixtures import THETA
from bayesreg.formula.algebra import expand, is_bar
from bayesreg.formula.sides import split
from bayesreg.formula.syntax import Name, Node
from bayesreg.record import Record
from bayesreg.results import quantities
from bayesreg.results.data_sets import DataSetDraws, join_draws, split_draws
from bayesreg.results.draws import counters
from bayesreg.results.predictor import Options, repeatable, slots_of
from bayesreg.results.true_values import Counterfactual
from bayesreg.terms import Specific


def emmeans(
    fit: Record,
    specs: str | Sequence[str],
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    type: str = "link",
    epred: bool = False,
    dpar: str | None = None,
    weights: str = "equal",
    level: float = 0.95,
    **options: Unpack[Options],
) -> MarginalMeans:
    """Predictions for each level of some predictors, averaged over the levels of the other factors.

    Numbers are held at their means, unless they have only two values. The mean of a number that enters
    by its logarithm is geometric. Rows count by their `weights()` and `trials()`. `.pairs()` and
    `.contrast()` compare the results.

    Parameters
    ----------
    specs, by
        `"~ a"`, `"~ a * b"` or names. In `"~ a | b"`, or with `by`, contrasts stay within each `b`.
    at
        By name, the values to use for a predictor.
    type, epred
        By default the means are of the linear predictor of mu or `dpar`. `type="response"` undoes
        the link after averaging. `epred=True` averages the expected response itself, for one trial.
    weights
        How the other factors' combinations count: `"equal"`, `"proportional"` to how often each
        occurs, or by how often it occurs in each of the `"cells"`.
    options
        Those of `posterior_epred`, but `re_formula` is False by default.
    """
    fit = quantities.focused(fit, options)
    prob = arguments.fraction("level", level)
    is_epred = arguments.flag("epred", epred)
    options = repeatable(fit, {"re_formula": False, "incl_autocor": False, **options})
    is_undone = arguments.choice("type", type, ("link", "response")) == "response" and not is_epred
    dpar, slot = quantities.chosen_parameter(fit, dpar, options) or (
        None,
        f"mu{fit.model.outcome.suffix}",
    )
    variables = Variables(fit, slot if dpar else None)
    if is_undone and slot.startswith("mu") and quantities.has_categories(fit):
        raise ArgumentError("for the probability of each category, pass epred=True.")
    chosen = {name: list(dict.fromkeys(x)) for name, x in variables.given(at, "at").items()}
    slots = [slot] if dpar else list(quantities.means_of(fit).values())
    slots = slots_of(fit.model, fit.model.outcome) if is_epred and not dpar else slots
    slots += [x.slots[0] for x in fit.model.of_kind(Specific) if x.target.slot in slots]
    used = predictors_of(fit, variables, slots, options)
    primary, strata = _specs(specs, by)
    check_groups_count(fit, variables, [*primary, *strata, *chosen], options["re_formula"])
    primary, strata = (
        [variables.named(name, "specs", used).name for name in names] for names in (primary, strata)
    )
    shown = [*primary, *strata]
    values = {name: grid_values(variables, name) for name in used} | chosen
    others = {name: x for name, x in values.items() if name not in shown}
    outer = {name: values[name] for name in reversed(shown)}
    grid, shares = possible(crossed(outer | others), variables, shown)
    is_first = ~grid[shown].duplicated().to_numpy() if shown else np.arange(len(grid)) == 0
    cells, cell = grid.loc[is_first, shown].reset_index(drop=True), is_first.cumsum() - 1
    weighting = arguments.choice("weights", weights, ("equal", "proportional", "cells"))
    counted = list_counted_factors(weighting, variables, grid, shown)
    held = [name for name in others if name not in chosen and not is_discrete(variables, name)]
    free_grid, draws = grid.drop(columns=held), select_draws(fit, options)
    # In a pooled fit, each data set has its own means and frequencies.
    depends_on_rows = weighting != "equal" or any(
        not (variable.is_factor or name in free_grid or name in variables.responses)
        for name, variable in variables.items()
    )
    parts = (
        list(split_draws(fit, draws, options, "emmeans()").values())
        if depends_on_rows
        else [DataSetDraws(fit, options, np.arange(len(draws)))]
    )
    part_means, domain_notes = [], []
    for part in parts:
        part_variables = (
            variables if part.fit is fit else Variables(part.fit, slot if dpar else None)
        )
        filled = part_variables.fill_within_domain(free_grid)
        domain_notes += [
            f"{name} is held at {format_value(filled[name].iloc[0])}, since a term is undefined "
            "at its mean."
            for name in held
            if filled[name].iloc[0] != part_variables[name].typical
        ]
        model = per_trial(part.fit, variables, chosen)[0]
        quantity = (
            quantities.expectation(model, Counterfactual(filled), dpar, part.options)
            if is_epred
            else quantities.parameter(model, Counterfactual(filled), dpar, False, part.options)
        )
        if weighting != "equal":
            shares = count_combinations(weighting, part_variables, grid, cell, counted)
        part_means.append(averaged(quantity, cell, shares))
    linear = join_draws(parts, part_means)
    cells = by_category(cells, quantity.third_axis, "category")
    link = next((fit.model.link_of(x) for x in fit.model.targets if x.slot == slot), "identity")
    is_linked = link != "identity" and not is_epred
    if is_undone and fit.model.family.components and (not dpar or dpar.startswith(THETA)):
        raise ArgumentError("for the mean or the weights of a mixture, pass epred=True.")
    means = linear
    if is_undone and is_linked:
        from bayesreg.model.numerical import inverse_link

        means = inverse_link(link, linear)

    def labels(frame: pd.DataFrame, joint: str) -> list[str]:
        texts = [map(variables[x].label if x in shown else "P({})".format, frame[x]) for x in frame]
        return [joint.join(row) for row in zip(*texts, strict=True)] or [""] * len(frame)

    own = [label or "overall" for label in labels(cells[primary], " ")]
    by_columns = [name for name in cells if name not in primary]
    by_labels = labels(cells[by_columns], ", ")
    notes = list(dict.fromkeys(unobserved(grid, variables)))
    for note in notes:
        warn(note, DataWarning)
    notes += dict.fromkeys(domain_notes)
    if averaged_over := [name for name, x in others.items() if len(x) > 1]:
        notes.append(f"Averaged over {', '.join(averaged_over)}, with weights={weights!r}.")
    if is_linked:
        notes.append(f"{'Back-transformed from' if is_undone else 'On'} the {link} scale.")
    if fit.model.family.definition.models_log and dpar in (None, "mu") and not is_epred:
        notes.append("These describe the log of the response. For its mean, pass epred=True.")
    return MarginalMeans(
        "Estimated marginal means:",
        cells.assign(**{name: variables[name].relabel(cells[name]) for name in shown}),
        list(map(name_of, own, by_labels, strict=True)),
        means,
        counters(fit, draws),
        "response" if is_undone and is_linked else "emmean",
        prob,
        True,
        notes,
        linear,
        own,
        by_columns,
        by_labels,
        link if is_undone and is_linked else "",
    )


def _specs(specs: object, by: object) -> tuple[list[str], list[str]]:
    def names(node: Node) -> list[str]:
        found = list(chain(*expand(node).terms))
        for each in found:
            if not isinstance(each, Name):
                raise each.error(
                    "specs name columns of the data, without functions.", ArgumentError
                )
        return list(dict.fromkeys(each.name for each in found if isinstance(each, Name)))

    primary = arguments.texts("specs", specs)
    strata = [] if by is None else arguments.texts("by", by)
    if isinstance(specs, str) and "~" in specs:
        left, right = split(specs)
        if left is not None:
            raise left.error(
                "leave the left side empty, and call .pairs() on the result.", ArgumentError
            )
        first, *rest = right.children if is_bar(right) else (right,)
        primary, strata = names(first), [*chain(*map(names, rest)), *strata]
    strata = list(dict.fromkeys(strata))
    return [name for name in dict.fromkeys(primary) if name not in strata], strata
