"""Pair each draw of a pooled fit with the data set that it was sampled from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.design.names import collation_key
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError
from bayesreg.record import Record


@dataclass(frozen=True, eq=False)
class DataSetDraws:
    """One data set, and those of the selected draws that were sampled from it."""

    fit: Record
    """It has the rows of this data set, and all draws, of which `options` selects its own."""
    options: Any
    """The prediction options, with `draw_ids` and a separate `seed`."""
    positions: NDArray[np.intp]
    """The indices of its draws among the selected draws."""


def find_data_set_indices(fit: Record, draws: NDArray[np.intp], subject: str) -> NDArray[np.intp]:
    """Return the index of the data set behind each of `draws`."""
    chain_counts = [data_set.chain_count for data_set in fit.get_data_sets(subject)]
    return np.repeat(range(len(chain_counts)), chain_counts)[draws // fit.settings.draws_per_chain]


def split_draws(
    fit: Record, draws: NDArray[np.intp], options: Any, subject: str
) -> dict[int, DataSetDraws]:
    """Split `draws`, which `options` selected, by data set index. Empty parts are omitted."""
    if fit.data_sets == 1:
        return {0: DataSetDraws(fit, options, np.arange(len(draws)))}
    indices, parts = find_data_set_indices(fit, draws, subject), {}
    seeds = np.random.default_rng(options.get("seed")).integers(2**31, size=fit.data_sets)
    for index in np.unique(indices).tolist():
        positions = np.flatnonzero(indices == index)
        selection = {"ndraws": None, "draw_ids": draws[positions] + 1, "seed": int(seeds[index])}
        single_fit = replace(fit, rows=fit.pooled_data[index].rows, data_sets=1, pooled_data=())
        parts[index] = DataSetDraws(single_fit, options | selection, positions)
    return parts


def join_draws(parts: Sequence[DataSetDraws], arrays: Sequence[Floats]) -> Floats:
    """Concatenate an array for each of `parts` along the draws, in the order of the selection."""
    if len(arrays) == 1:
        return arrays[0]
    return np.concatenate(arrays)[np.argsort(np.concatenate([part.positions for part in parts]))]


def join_blocks(
    parts: Sequence[DataSetDraws], blocks: Sequence[Iterator[tuple[slice, Floats]]]
) -> Iterator[tuple[slice, Floats]]:
    """Apply `join_draws` to each block of rows. All iterators must yield the same slices."""
    for block in zip(*blocks, strict=True):
        yield block[0][0], join_draws(parts, [values for _, values in block])


def stack_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate data sets. A category keeps the order of its levels unless the orders conflict."""
    if len(frames) == 1:
        return frames[0]
    stacked = pd.concat(frames, ignore_index=True)
    for name in stacked:
        dtypes = [frame[name].dtype for frame in frames]
        categorical = [dtype for dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)]
        if categorical:
            values = stacked[name].astype(object)
            levels = _merge_level_orders([list(dtype.categories) for dtype in categorical])
            if levels is not None:
                levels += sorted(set(values.dropna()) - set(levels), key=str)
                values = pd.Categorical(values, levels, any(dtype.ordered for dtype in categorical))
            stacked[name] = values
        elif {dtype.kind for dtype in dtypes} in ({"b", "i"}, {"b", "f"}, {"b", "i", "f"}):
            stacked[name] = stacked[name].to_numpy(float, na_value=np.nan)
    return stacked


def _merge_level_orders(orders: list[list[Any]]) -> list[Any] | None:
    """Return an order of all levels that agrees with each of `orders`, or None if there is none."""
    collated = sorted(set(chain(*orders)), key=lambda level: collation_key(str(level)))
    ranks = {level: rank for rank, level in enumerate(collated)}
    if all(order == sorted(order, key=ranks.__getitem__) for order in orders):
        return collated
    sorter: TopologicalSorter[Any] = TopologicalSorter(dict.fromkeys(collated, ()))
    for earlier, later in sorted(chain(*map(pairwise, orders)), key=str):
        sorter.add(later, earlier)
    try:
        return list(sorter.static_order())
    except CycleError:
        return None


def check_rows_aligned(fit: Record, subject: str) -> None:
    """Raise an error unless each position holds the same observation in all data sets.

    Disjoint indices count as aligned: they come from imputations that were stacked in one table.
    """
    first, *others = (data_set.rows.index for data_set in fit.get_data_sets(subject))
    for number, index in enumerate(others, start=2):
        if len(index) != len(first) or not (index.equals(first) or set(index).isdisjoint(first)):
            raise ArgumentError(
                f"{subject} needs the same observations in all pooled data sets, but the index of "
                f"data set {number} differs from that of the first. Pass newdata=, or use "
                "brm_multiple(combine=False) and apply it to each fit."
            )
