"""Take the columns that a model needs out of any data frame, in a few plain types."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from bayesreg.design.columns import Column, convert_series, normalize_column
from bayesreg.design.times import get_time_kind
from bayesreg.errors import DataError, listing, suggestion


def normalize_name(name: str) -> str:
    """Return a column name without surrounding spaces, in Unicode's composed form."""
    return normalize("NFC", name.strip())


class Header(list[str]):
    """A table's column names. A name is found in any normal form, with or without outer spaces."""

    def __init__(self, names: Iterable[object]) -> None:
        self._spellings = [normalize("NFC", str(name)) for name in names]
        self._indices: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(self._spellings):
            self._indices[name.strip()].append(index)
        super().__init__(
            name.strip() if name.strip() and len(self._indices[name.strip()]) == 1 else name
            for name in self._spellings
        )

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and normalize_name(name) in self._indices

    def find_index(self, name: str) -> int:
        """Among names that differ only in their spaces, the identical one has precedence."""
        indices = self._indices[normalize_name(name)]
        identical = [index for index in indices if self._spellings[index] == normalize("NFC", name)]
        index, *duplicates = identical or indices
        if duplicates:
            raise DataError(
                f"the data has more than one column named {name!r}, ignoring surrounding spaces and "
                f"Unicode normal forms ({listing(self._spellings[j] for j in indices)}). Rename them."
            )
        return index

    def respell(self, names: Iterable[str]) -> list[str]:
        """Return the header, with the columns that `names` refer to spelled as in `names`."""
        spelling_by_index = {self.find_index(name): name for name in names if name in self}
        return [spelling_by_index.get(index, name) for index, name in enumerate(self)]


class Source:
    """The caller's data, which is only ever read: pandas, a dict, or whatever narwhals knows."""

    def __init__(self, data: object) -> None:
        if isinstance(data, Mapping):
            data = _build_frame(data)
        self._data: Any = data if isinstance(data, pd.DataFrame) else _through_narwhals(data)
        self.names = Header(self._data.columns)
        if len(self._data) == 0:
            raise DataError("the data has no rows.")

    def select(self, names: Sequence[str], labels: Collection[str] = ()) -> pd.DataFrame:
        """A copy of these columns under these names, in the plain types of `design.columns`.

        Those in `labels` only name groups, so they may hold anything.
        """
        is_pandas = isinstance(self._data, pd.DataFrame)
        index = self._data.index if is_pandas else pd.RangeIndex(len(self._data))
        plain = {}
        for name in names:
            try:
                column = self._read_column(self.names.find_index(name))
                plain[name] = normalize_column(column, name, name in labels).array
            except OverflowError:
                raise DataError(f"column {name!r} holds numbers too large to represent.") from None
            except UnicodeError:
                raise DataError(
                    f"column {name!r} holds undecoded bytes: was encoding= right on reading?"
                ) from None
        return pd.DataFrame(plain, index=index, copy=True)

    def whole(self, names: Iterable[str] = ()) -> pd.DataFrame:
        """All columns in pandas, with their levels. Those that `names` refer to are spelled so."""
        frame = self._data
        if not isinstance(frame, pd.DataFrame):
            frame = pd.DataFrame({name: convert_series(frame[name]) for name in frame.columns})
        renamed = {frame.columns[self.names.find_index(x)]: x for x in names if x in self.names}
        return frame.rename(columns=renamed)

    def _read_column(self, index: int) -> Column:
        if isinstance(self._data, pd.DataFrame):
            return self._data.iloc[:, index]
        return convert_series(self._data[:, index])

    def absence(self, name: str) -> str:
        """Why a formula's variable is not a column, as far as that can be guessed."""
        message = f"the data has no column {name!r}."
        if isinstance(self._data, pd.DataFrame) and name in self._data.index.names:
            return f"{message} It is in the index: use data.reset_index()."
        if any(mark in each and name in each for each in self.names for mark in ";\t"):
            return f"{message} Its columns are {listing(self.names)}: was sep= right on reading?"
        if any(each.startswith("Unnamed: ") for each in self.names[1:]):
            message += " Some have no name: if a title precedes the header, read with skiprows=."
        return message + (suggestion(name, self.names) or f" It has {listing(self.names)}.")


def is_text(column: Column) -> bool:
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return not (is_categorical or column.dtype.kind in "bif" or get_time_kind(column))


def is_lazy(data: object) -> bool:
    """Whether `data` is a query, whose rows may come in another order each time that it runs."""
    if isinstance(data, pd.DataFrame | Mapping):
        return False
    import narwhals.stable.v2 as nw

    return isinstance(nw.from_native(data, pass_through=True), nw.LazyFrame)


def convert_vector(values: object) -> object:
    """Convert a column of a dict, such as a polars or Arrow one, so that pandas keeps its type."""
    if isinstance(values, np.ndarray) and values.dtype == "datetime64[D]":
        return values.astype(object)
    if isinstance(values, list) and pd.api.types.infer_dtype(values) == "integer":
        return pd.array(values) if None in values else values  # floats would merge long integers
    library = type(values).__module__.partition(".")[0]
    if library not in ("polars", "pyarrow") or not hasattr(values, "to_pandas"):
        return values
    import narwhals.stable.v2 as nw

    if library == "pyarrow":
        import pyarrow as pa

        values = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    series = nw.from_native(values, series_only=True, pass_through=True)
    return convert_series(series).array if isinstance(series, nw.Series) else values


def _build_frame(columns: Mapping[Any, Any]) -> pd.DataFrame:
    try:
        if all(map(pd.api.types.is_scalar, columns.values())):
            return pd.DataFrame([columns])
        return pd.DataFrame({name: convert_vector(values) for name, values in columns.items()})
    except (TypeError, ValueError) as error:
        raise DataError(f"the dict of columns is not a table: {error}.") from None


def _through_narwhals(data: object) -> Any:
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            "data must be a pandas, polars or Arrow data frame, or a dict of columns, "
            f"not a {type(data).__name__}."
        )
    return frame
