"""Dates, datetimes and durations as values of an expression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.design.levels import parse_time

SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Times:
    seconds: NDArray[np.float64]
    """Since 1970 in UTC, or the length of a duration. NaN where missing."""
    kind: str
    """"date", "datetime", "duration", or "days" for a difference of dates."""
    zone: str | None = None

    def to_numbers(self) -> NDArray[np.float64]:
        """Return R's `as.numeric`: days for dates and their differences, and otherwise seconds."""
        return self.seconds / SECONDS_PER_DAY if self.kind in ("date", "days") else self.seconds


def get_time_kind(column: pd.Series[Any]) -> str | None:
    """Return "date", "datetime" or "duration" for a column that `Source` has read, or None."""
    if column.dtype == object:
        return "date" if pd.api.types.infer_dtype(column) == "date" else None
    return {"M": "datetime", "m": "duration"}.get(column.dtype.kind)


def read_times(
    column: pd.Series[Any], parse_text: bool = False, reference: Times | None = None
) -> Times | None:
    """Return the values of a temporal `column`, or None. `parse_text` also accepts their labels.

    The result takes the kind and zone of `reference`. Where only one of the two has a zone, their
    wall-clock times are compared.
    """
    if (kind := get_time_kind(column)) is None and not parse_text:
        return None
    if (index := _build_index(column, kind)) is None:
        return None
    is_duration = isinstance(index, pd.TimedeltaIndex)
    if reference is not None and is_duration != (reference.kind in ("duration", "days")):
        return None
    kind = reference.kind if reference else kind or ("duration" if is_duration else "datetime")
    if is_duration:
        return Times(index.to_numpy() / np.timedelta64(1, "s"), kind)
    zone = reference.zone if reference else index.tz and str(index.tz)
    if zone is None:
        index = index.tz_localize(None)
    else:
        index = (index if index.tz else index.tz_localize(zone, "NaT", "NaT")).tz_convert(None)
    seconds = (index.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return Times(seconds, kind, zone)


def convert_datetimes(values: Any) -> pd.DatetimeIndex | None:
    """Convert dates and datetimes to one dtype, or return None if only some have a zone."""
    zones = {getattr(value, "tzinfo", None) for value in values if not pd.isna(value)}
    if len(zones) > 1 and None in zones:
        return None
    return pd.DatetimeIndex(pd.to_datetime(pd.Index(values, dtype=object), utc=len(zones) > 1))


def _build_index(column: pd.Series[Any], kind: str | None) -> Any:
    if kind in ("datetime", "duration"):
        return pd.Index(column)
    codes, distinct = pd.factorize(column)
    times = list(distinct) if kind else [parse_time(str(label)) for label in distinct]
    if None in times or len({isinstance(time, pd.Timedelta) for time in times}) != 1:
        return None
    index = pd.Index(times) if isinstance(times[0], pd.Timedelta) else convert_datetimes(times)
    return None if index is None else index.take(codes, allow_fill=True, fill_value=pd.NaT)
