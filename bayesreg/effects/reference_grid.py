"""The combinations of predictors that marginal means average over, and their weights."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.values import Floats
from bayesreg.effects.variables import Variables
from bayesreg.errors import ArgumentError, listing
from bayesreg.formula.printing import name_text
from bayesreg.record import Record
from bayesreg.results.group_effects import kept_effects
from bayesreg.results.predictor import Options


def predictors_of(
    fit: Record, variables: Variables, slots: list[str], options: Options
) -> list[str]:
    """Offsets are left out, so they stay at their typical values."""
    needed = fit.model.behind(slots)
    texts = [name_text(x) for slot, own in variables.effects if slot in needed for x in own]
    groups = kept_effects(fit, options.get("re_formula"), slots)
    texts += [x for group, own in groups for j in own for x in group.part_of[j].design.expressions]
    texts += [group.stratum.expression for group, _ in groups if group.stratum]
    return list(
        dict.fromkeys([*variables.columns_in(texts), *chain(*(x.columns for x, _ in groups))])
    )


def grid_values(variables: Variables, name: str) -> list[Any]:
    variable = variables[name]
    return variable.levels if is_discrete(variables, name) else [variable.typical]


def is_discrete(variables: Variables, name: str) -> bool:
    variable = variables[name]
    return variable.is_factor or name in variables.groups or variable.column.nunique() == 2


def list_counted_factors(
    kind: str, variables: Variables, grid: pd.DataFrame, shown: list[str]
) -> list[str]:
    """Return the factors whose combinations are counted under `weights=kind`."""
    return [name for name in _factors(grid, variables) if kind == "cells" or name not in shown]


def count_combinations(
    kind: str, variables: Variables, grid: pd.DataFrame, cell: Any, counted: list[str]
) -> Floats:
    """Return, for each row of `grid`, the total weight of the data at its levels of `counted`."""
    if not counted:
        return np.ones(len(grid))
    data_levels = pd.MultiIndex.from_frame(variables.get_levels_table(counted))
    grid_levels = pd.MultiIndex.from_frame(grid[counted])
    combinations = grid_levels.unique()
    indices = combinations.get_indexer(data_levels)
    totals = np.bincount(indices[indices >= 0], variables.weights[indices >= 0], len(combinations))
    counts = totals[combinations.get_indexer(grid_levels)]
    if not np.bincount(cell, counts).all():
        raise ArgumentError(f"weights={kind!r} needs data in each cell of {listing(counted)}.")
    return counts


def possible(
    grid: pd.DataFrame, variables: Variables, shown: list[str]
) -> tuple[pd.DataFrame, Floats]:
    """Without the combinations that nesting rules out. Nested levels share their parent's weight."""
    factors = _factors(grid, variables)
    is_possible, shares = np.ones(len(grid), bool), np.ones(len(grid))
    for inner in factors:
        nesting = {
            x: found for x in factors if x != inner and (found := variables.parents(inner, x))
        }
        for outer, parents in nesting.items():
            is_possible &= (grid[inner].map(parents) == grid[outer]).to_numpy(bool)
        if nesting and inner not in shown:
            nearest = max(nesting, key=lambda name: len(variables[name].levels))
            parent = grid[inner].map(nesting[nearest])
            shares /= grid[inner].groupby(parent).transform("nunique").to_numpy(float)
    if not is_possible.any():
        raise ArgumentError("the factors are nested, and the values in at= never occur together.")
    return grid[is_possible].reset_index(drop=True), shares[is_possible]


def unobserved(grid: pd.DataFrame, variables: Variables) -> Iterator[str]:
    for _, names in variables.effects:
        factors = [name for name in names if name in grid and variables[name].is_factor]
        seen = len(factors) > 1 and pd.MultiIndex.from_frame(variables.get_levels_table(factors))
        if seen is not False and not pd.MultiIndex.from_frame(grid[factors]).isin(seen).all():
            yield f"Some cells of {' and '.join(factors)} have no data, and rest on priors."


def _factors(grid: pd.DataFrame, variables: Variables) -> list[str]:
    """The columns that take only levels of the data."""
    discrete = (name for name in grid if len(grid_values(variables, name)) > 1)
    return [name for name in discrete if grid[name].isin(variables[name].levels).all()]
