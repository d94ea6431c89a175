"""Draws in long form, as R's tidybayes gives them."""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg import arguments
from bayesreg.design.frames import Source
from bayesreg.errors import ArgumentError, counted
from bayesreg.record import Record
from bayesreg.results import draws, quantities
from bayesreg.results.data_sets import find_data_set_indices, stack_frames
from bayesreg.results.draws import as_draws_df, counters, selected
from bayesreg.results.predictor import Options, chosen_draws
from bayesreg.results.quantities import Quantity

type Dpars = bool | str | Sequence[str]

_INDEXED = re.compile(r"(.+)\[([^\[\]]*)\]\s*", re.DOTALL)


def epred_draws(
    fit: Record,
    newdata: object = None,
    *,
    value: str = ".epred",
    dpar: Dpars = False,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """`posterior_epred` with a row for each data row and draw, and for each category if there are any.

    The data's columns are followed by `.row`, `.chain`, `.iteration`, `.draw` and `value`. `dpar` adds
    a column for the distributional parameters that it names, or with True for all.
    """
    return _long(
        fit,
        newdata,
        value,
        lambda o: quantities.expectation(fit, newdata, None, o),
        dpar,
        True,
        options,
    )


def linpred_draws(
    fit: Record,
    newdata: object = None,
    *,
    value: str = ".linpred",
    transform: bool = False,
    dpar: Dpars = False,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """`posterior_linpred` in the form of `epred_draws`."""
    transform = arguments.flag("transform", transform)
    return _long(
        fit,
        newdata,
        value,
        lambda o: quantities.parameter(fit, newdata, None, transform, o),
        dpar,
        transform,
        options,
    )


def predicted_draws(
    fit: Record, newdata: object = None, *, value: str = ".prediction", **options: Unpack[Options]
) -> pd.DataFrame:
    """`posterior_predict` in the form of `epred_draws`, with categories as their labels."""
    table = _long(
        fit, newdata, value, lambda o: quantities.observation(fit, newdata, o), False, True, options
    )
    if quantities.is_drawn_as_category(fit := quantities.focused(fit, options)):
        is_ordered = fit.model.family.definition.categories == "ordinal"
        table[value] = pd.Categorical.from_codes(
            table[value].astype(int) - 1, fit.model.response.categories, is_ordered
        )
    return table


def _long(
    fit: Record,
    newdata: object,
    value: str,
    main: Callable[[Options], Quantity],
    dpar: Dpars,
    transform: bool,
    options: Options,
) -> pd.DataFrame:
    if isinstance(dpar, bool):
        names = list(quantities.dpars(quantities.focused(fit, options))) if dpar else []
    else:
        names = arguments.texts("dpar", dpar)
    if options.get("seed") is None:  # every column must see the same draws and new groups
        options = options | {"seed": int(arguments.generator(None).integers(2**62))}
    quantity = main(options)
    chosen, size = quantity.predictor.chosen, quantity.predictor.table.size
    row, draw, third = np.indices((size, len(chosen), len(quantity.third_axis) or 1)).reshape(3, -1)
    columns: dict[str, Any] = {".row": row + 1, **counters(fit, chosen[draw])}
    if quantity.third_axis:
        columns[".category"] = pd.Categorical.from_codes(third, quantity.third_axis)
    if arguments.text("value", value) in columns:
        raise ArgumentError(f"value cannot be {value!r}, which is a counter.")
    columns[value] = np.moveaxis(quantity.array(), 0, 1).ravel()
    for name in names:
        columns[name] = quantities.parameter(fit, newdata, name, transform, options).array()[
            draw, row
        ]
    if newdata is not None:
        data = Source(newdata).whole()
    else:  # each draw goes with the rows of its own data set
        subject = "a prediction of the fitted rows"
        data = stack_frames([data_set.rows for data_set in fit.get_data_sets(subject)])
        row = row + size * find_data_set_indices(fit, chosen, subject)[draw]
    if clashes := columns.keys() & set(data.columns):
        raise ArgumentError(f"the data already has a column {min(clashes)!r}. Rename it.")
    return data.iloc[row].reset_index(drop=True).assign(**columns)


def spread_draws(
    fit: Record,
    *specs: str,
    regex: bool = False,
    ndraws: int | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """A row for each draw and each value of the indices, with a column for each variable.

    A spec is a variable, or an indexed one with a column name for each index, as in
    `"r_Subject[Subject, term]"`. Specs are joined on the draw and on the index names that they share.
    An index left blank, as in `"r_Subject[Subject,]"`, is spread over columns. `ndraws` keeps that many
    draws at random.
    """
    total = draws.ndraws(fit)
    chosen = chosen_draws(total, {"ndraws": ndraws}, arguments.generator(seed))
    return reduce(
        pd.merge, [_spread(fit, spec, regex, chosen) for spec in arguments.texts("specs", specs)]
    )


def _spread(fit: Record, spec: str, regex: bool, chosen: NDArray[np.intp]) -> pd.DataFrame:
    ids = pd.DataFrame(counters(fit, chosen))
    if spec in fit.columns or not (match := _INDEXED.fullmatch(spec)):
        return ids.merge(as_draws_df(fit, spec, regex))
    families, indices = _indexed(fit), [name.strip() for name in match[2].split(",")]
    parts = []
    for name in selected(families, match[1].strip(), regex):
        cells = families[name]
        named = [index for index in indices if index]
        if cells.index.nlevels != len(indices) or len(set(named)) < len(named):
            raise ArgumentError(
                f"{name} needs {counted(cells.index.nlevels, 'different name')} in its brackets."
            )
        drawn = pd.DataFrame(
            fit.matrix(list(cells))[chosen], pd.MultiIndex.from_frame(ids), cells.index
        )
        drawn.columns.names = [index or None for index in indices]
        long = drawn.stack(named, future_stack=True) if any(indices) else drawn
        long = long.to_frame() if isinstance(long, pd.Series) else long
        wide = (
            [name]
            if long.shape[1] == 1
            else [".".join([name, *map(str, np.ravel(c))]) for c in long.columns]
        )
        parts.append(long.set_axis(wide, axis=1).reset_index())
    return reduce(pd.merge, parts)


def _indexed(fit: Record) -> dict[str, pd.Series[str]]:
    """The labels of each indexed variable, by the values of its indices."""
    found: dict[str, dict[tuple[object, ...], str]] = {}
    for key in (key for variable in fit.model.variables for key in variable.keys):
        if index := key.index_in_label:
            found.setdefault(key.label.removesuffix(f"[{index}]"), {})[int(index),] = key.label
    for group in fit.model.groups:
        labels, column = iter(group.variables[-1].labels), fit.rows[group.columns[0]]
        # Numbers stay numbers, so that the result can be joined to the data.
        is_numeric = len(group.columns) == 1 and column.dtype.kind in "if"
        levels = pd.to_numeric(list(group.levels)) if is_numeric else group.levels
        for key in group.prior_keys:
            found.setdefault(group.effects_label(key), {}).update(
                {(level, key.coef): next(labels) for level in levels}
            )
    return {name: pd.Series(cells) for name, cells in found.items()}
