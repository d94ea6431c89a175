"""Convert a column of any table library and dtype to one of a few plain types.

Those are float64, int64, Boolean, text, categorical with text categories, datetime64, timedelta64,
and `datetime.date` objects.
"""

import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.design.levels import compute_level_key, format_level
from bayesreg.design.names import collation_key
from bayesreg.design.times import convert_datetimes
from bayesreg.errors import DataError, DataWarning, warn

type Column = pd.Series[Any]

_NUMERIC = ("floating", "mixed-integer-float", "integer-na", "decimal", "empty")
_MIXED = ("mixed", "mixed-integer")
_TEXT = ("string", "time", "period", *_MIXED)


def convert_series(series: Any) -> Column:
    """Convert a narwhals series to pandas, keeping its values and the order of its levels."""
    import narwhals.stable.v2 as nw

    if series.dtype.is_integer() and (series.null_count() or series.dtype == nw.Int128):
        # to_pandas would make them floats, and so merge long identifiers.
        return pd.Series(series.to_list(), dtype=object)
    if series.implementation.is_pyarrow():
        return _convert_arrow(series.to_native(), series.name)
    column = series.to_pandas()
    if series.dtype == nw.Date:
        return column.dt.date
    if series.dtype == nw.Enum:
        # An Enum is how polars fixes the order of levels. It does not say that they are ranks.
        return column.cat.as_unordered()
    if series.dtype == nw.Categorical and series.implementation.is_polars():
        # Its categories are shared with unrelated columns, in order of first appearance.
        return column.cat.set_categories(sorted(column.dropna().unique(), key=collation_key))
    return column


def _convert_arrow(array: Any, name: str) -> Column:
    import pyarrow as pa

    if not pa.types.is_dictionary(array.type):
        return array.to_pandas()
    # Each chunk has a dictionary of its own, which may hold nulls and duplicates.
    dictionaries = [pd.Index(chunk.dictionary.to_pandas()) for chunk in array.chunks]
    longest = max((entries.dropna().unique() for entries in dictionaries), key=len)
    categories = longest.append(dictionaries).dropna().unique()
    mappings = [categories.get_indexer(entries) for entries in dictionaries]
    if array.type.ordered and (
        len(categories) > len(longest)
        or any((np.diff(pd.unique(mapping[mapping >= 0])) < 0).any() for mapping in mappings)
    ):
        raise DataError(
            f"the chunks of the ordered dictionary column {name!r} do not define one order of its "
            "levels. Give all chunks the same dictionary."
        )
    codes = [
        np.append(mapping, -1)[chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()]
        for chunk, mapping in zip(array.chunks, mappings, strict=True)
    ]
    return pd.Series(
        pd.Categorical.from_codes(np.concatenate(codes), categories, array.type.ordered)
    )


def normalize_column(column: Column, name: str, is_label: bool) -> Column:
    """Return `column` in a plain type. With `is_label` it only names groups, and any value will do."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind not in "biuf":
        column = _convert_arrow(column.array.__arrow_array__(), name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _normalize_categorical(column)
    if column.dtype == "period[D]":
        column = column.dt.to_timestamp().dt.date
    if column.dtype == object and column.hasnans:  # NaT and NA would hide the type of the others
        column = column.where(column.notna(), None)
    kind = _infer_kind(column)
    if kind == "boolean":
        return column.astype("boolean" if column.hasnans else bool)
    if kind == "integer" and -(2**63) <= column.min() <= column.max() < 2**63:
        # A direct cast of Arrow's integers with nulls goes through float64.
        integers = column.to_numpy(np.int64, na_value=0)
        mask = column.isna().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(integers, mask) if mask.any() else integers)
    if kind in _NUMERIC or (kind == "integer" and not is_label):
        return _convert_floats(column, name, is_label, is_exact=kind in ("integer", "decimal"))
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(column)
    if kind in ("date", "datetime", "datetime64"):
        return _normalize_datetimes(column, name)
    if kind not in _TEXT and not is_label:
        raise DataError(
            f"column {name!r} holds {kind} values. Make them numbers, text or categories."
        )
    if kind in _MIXED and not is_label and not column.map(pd.api.types.is_scalar).all():
        raise DataError(
            f"column {name!r} holds lists or other objects. Each cell must be one value."
        )
    text = column if kind == "string" else column.astype(object).map(format_level, "ignore")
    codes, distinct = pd.factorize(text)
    labels = _format_levels(distinct, is_text=kind == "string")
    return pd.Series(np.array([*labels, None], object)[codes])


def _infer_kind(column: Column) -> str:
    kind = pd.api.types.infer_dtype(column) if column.count() else "empty"
    if kind in _MIXED:
        types = set(map(type, column.dropna()))
        if all(issubclass(cell_type, datetime.date | np.datetime64) for cell_type in types):
            return "datetime"
        if all(issubclass(cell_type, datetime.timedelta | np.timedelta64) for cell_type in types):
            return "timedelta"
        if all(issubclass(cell_type, Real | Decimal | np.bool_) for cell_type in types):
            return "mixed-integer-float"
    return kind


def _format_levels(values: pd.Index, is_text: bool) -> list[str]:
    """Return a label for each of `values`. Equal values of different types get the same one."""
    labels = list(map(format_level, values.tolist()))
    "".join(labels).encode()  # text that cannot be encoded cannot be saved
    if is_text:
        return labels
    label_by_key: dict[object, str] = {}
    return [label_by_key.setdefault(compute_level_key(label), label) for label in labels]


def _normalize_categorical(column: Column) -> Column:
    categories = column.cat.categories
    if categories.dtype.kind == "f":
        categories = pd.Index(widen_floats(categories.to_numpy(), is_discrete=True))
    labels = _format_levels(categories, is_text=categories.inferred_type not in _MIXED)
    mapping, levels = pd.factorize(pd.Index(labels))
    codes = np.append(mapping, -1)[column.cat.codes.to_numpy()]
    return pd.Series(pd.Categorical.from_codes(codes, levels, column.cat.ordered))


def _normalize_datetimes(column: Column, name: str) -> Column:
    if column.dtype == object:
        if set(map(type, column.dropna())) == {datetime.date}:
            return column
        if (index := convert_datetimes(column)) is None:
            raise DataError(f"column {name!r} holds times with and without a time zone.")
        column = pd.Series(index)
    try:
        pd.api.types.pandas_dtype(str(column.dtype))
    except TypeError:  # a zone without a name cannot be saved
        return column.dt.tz_convert("UTC")
    return column


def widen_floats(values: NDArray[Any], is_discrete: bool = False) -> NDArray[np.float64]:
    """Convert to float64, so that the float32 nearest to 0.1 becomes the float64 nearest to 0.1.

    Continuous values, which are distinct and use all the digits of their dtype, are widened exactly.
    """
    widened = values.astype(float)
    if values.dtype.itemsize >= 8:
        return widened
    with np.errstate(all="ignore"):
        exponent = np.floor(np.log10(np.abs(widened)))
        scale = 10.0 ** np.maximum(np.finfo(values.dtype).precision - 1 - exponent, 0)
        decimals = np.round(widened * scale) / scale
        is_decimal = decimals.astype(values.dtype) == values
    is_discrete = is_discrete or (is_decimal | ~np.isfinite(decimals)).all()
    if is_discrete or 2 * len(pd.unique(values)) <= len(values):
        return np.where(is_decimal, decimals, widened)
    return widened


def _convert_floats(column: Column, name: str, is_label: bool, is_exact: bool) -> Column:
    """From 2^53 on, neighbouring integers are one float, which would merge their levels."""
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
    is_narrow = isinstance(dtype, np.dtype) and dtype.kind == "f"
    values = column.to_numpy(dtype if is_narrow else float, na_value=np.nan)
    floats = pd.Series(widen_floats(values, is_discrete=is_label))
    if not floats.abs().between(2**53, np.inf, inclusive="left").any():
        return floats
    if is_exact and floats.nunique() < column.nunique():
        raise DataError(
            f"column {name!r} has numbers that differ only after 16 digits. If they are "
            "identifiers, make it a category. If not, subtract a constant."
        )
    if is_label and not is_exact:
        warn(
            f"The groups in column {name!r} are floats of 16 or more digits, so different ones may "
            "have been rounded to one. Read the column as text, with dtype=str.",
            DataWarning,
        )
    return floats
