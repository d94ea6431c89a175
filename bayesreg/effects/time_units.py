"""Convert a temporal column that enters a model as a number to that number, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.times import SECONDS_PER_DAY, Times, read_times
from bayesreg.design.values import Floats, UnsuitableData


@dataclass(frozen=True)
class TimeUnit:
    """The unit of `as.numeric`: days for dates, and otherwise seconds."""

    kind: str
    zone: str | None
    is_whole_days: bool
    """The column enters only through `as.Date`, so its unit is the calendar day in `zone`."""

    def to_numbers(self, values: Any) -> Floats:
        reference = Times(np.empty(0), self.kind, self.zone)
        times = read_times(pd.Series(values), parse_text=True, reference=reference)
        if times is None:
            raise UnsuitableData(f"must hold {self.kind}s, as in the model's data.")
        if not self.is_whole_days:
            return times.to_numbers()
        local_times = _convert_seconds(times.seconds, self.zone).tz_localize(None)
        return (local_times.normalize() - pd.Timestamp(0)).days.to_numpy(float)

    def from_numbers(self, numbers: Floats) -> pd.Index[Any]:
        if self.kind == "duration":
            return pd.to_timedelta(numbers, unit="s")
        if self.is_whole_days:
            midnights = _convert_seconds(numbers.round() * SECONDS_PER_DAY, None)
            return midnights.tz_localize(self.zone, np.ones(len(numbers), bool), "shift_forward")
        return _convert_seconds(
            numbers * (SECONDS_PER_DAY if self.kind == "date" else 1), self.zone
        )


def _convert_seconds(seconds: Floats, zone: str | None) -> pd.DatetimeIndex:
    """Use microseconds, since nanoseconds cover only the years 1678 to 2261."""
    instants = pd.DatetimeIndex((seconds * 1e6).round().astype("datetime64[us]"))
    return instants.tz_localize("UTC").tz_convert(zone) if zone else instants
