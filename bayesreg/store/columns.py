"""A data frame as plain numeric arrays and a description, so that no name or label meets HDF5."""

import datetime
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import NDArray

from bayesreg.design.times import get_time_kind


class Column(Struct, frozen=True, omit_defaults=True):
    name: str | None
    dtype: str
    labels: list[str] | None = None
    """If given, the array holds positions in this list, and -1 for a missing value."""
    ordered: bool = False


class Layout(Struct, frozen=True):
    index: list[Column]
    columns: list[Column]


def flattened(frame: pd.DataFrame) -> tuple[Layout, list[NDArray[Any]]]:
    """The arrays are those of the index levels, then those of the columns."""
    levels = [frame.index.get_level_values(j) for j in range(frame.index.nlevels)]
    described, arrays = zip(*map(_flat, [*levels, *(frame[name] for name in frame)]), strict=True)
    return Layout(list(described[: len(levels)]), list(described[len(levels) :])), list(arrays)


def restored(layout: Layout, arrays: list[NDArray[Any]]) -> pd.DataFrame:
    parts = list(map(_restored, [*layout.index, *layout.columns], arrays, strict=True))
    levels, columns = parts[: len(layout.index)], parts[len(layout.index) :]
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    return pd.DataFrame({column.name: column.array for column in columns}, index=index)


def _flat(values: Any) -> tuple[Column, NDArray[Any]]:
    name, dtype = None if values.name is None else str(values.name), str(values.dtype)
    if dtype == "category" and pd.api.types.is_string_dtype(values.array.categories):
        return Column(
            name, dtype, list(values.array.categories), values.array.ordered
        ), values.array.codes
    if (
        dtype in ("category", "object")
        and (plain := pd.Index(list(values), name=name)).dtype.kind in "biuf"
    ):
        values, dtype = plain, str(plain.dtype)  # an index of numbers stays one of numbers
    if values.dtype.kind in "biuf" and not values.hasnans:
        array = values.to_numpy()
        return Column(name, dtype), array.astype(np.int8) if array.dtype == bool else array
    codes, distinct = pd.factorize(values)
    if get_time_kind(values) == "date" and all(type(x) is datetime.date for x in distinct):
        dtype = "date"
    return Column(name, dtype, list(map(str, distinct))), codes


def _restored(column: Column, array: NDArray[Any]) -> pd.Index:
    if column.labels is None:
        return pd.Index(array, name=column.name).astype(column.dtype)
    if column.dtype == "category" and len(set(column.labels)) == len(column.labels):
        return pd.Index(
            pd.Categorical.from_codes(array, column.labels, column.ordered), name=column.name
        )
    text = pd.Index(np.array([*column.labels, None], object)[array], name=column.name)
    with suppress(TypeError, ValueError):  # an index of other objects comes back as their text
        if column.dtype == "date":
            dates = np.array([*map(datetime.date.fromisoformat, column.labels), None], object)
            return pd.Index(dates[array], name=column.name)
        return text.astype(column.dtype)
    return text
