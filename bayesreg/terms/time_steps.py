"""How many time steps lie between two rows of a series.

The schedule is learned from all rows of the training data, dropped ones included. It is saved in
`Table.learned`, so that new data and updates count the same steps.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.design.frames import is_text
from bayesreg.design.grouping import combined
from bayesreg.design.table import Learned, Table
from bayesreg.design.times import Times, read_times
from bayesreg.design.values import Factor, Floats, factor_of_column
from bayesreg.errors import DataError, listing
from bayesreg.formula.parser import parse

type Indices = NDArray[np.intp]
type Schedule = dict[str, Any]
"""`interval` if evenly spaced, or else the `visits` of all series or `visits_by_series`. Without a
time column, `skipped`: the pairs of a row's index and the number of dropped rows before it."""

_YEAR = re.compile(r"\d{4}")
_PERIOD = re.compile(r"\d{4}(Q[1-4]|-\d\d)|\d{4}-\d\d-\d\d/.*")
# As a fraction of the interval. It covers February, a 23-hour day and rounded decimals.
_INTERVAL_TOLERANCE = 0.125
_MIN_ON_GRID_FRACTION = 0.9
_MIN_ADJACENT_FRACTION = 0.25
_MIN_SPARSE_FRACTION, _MIN_RESUMPTION_COUNT = 0.1, 3
# As a fraction of the shortest time difference within a series.
_SAME_TIME_TOLERANCE = 0.01
_MAX_STEP_COUNT = 2.0**53


@dataclass(frozen=True)
class _TimeColumn:
    kind: str
    times: Floats
    """Of each row. Dates and durations are in seconds, and levels are counted from 0."""
    level_times: Floats = field(default_factory=lambda: np.empty(0))
    """Of the declared levels, used or not."""
    levels: tuple[str, ...] = ()
    """Only if they have an order but no values."""


@dataclass(frozen=True)
class Timeline:
    """The series and time of each row of a table."""

    series: Factor
    times: Floats
    order: Indices
    """The rows by series, and then by time."""
    schedule: Schedule

    @classmethod
    def from_table(cls, table: Table, time: str, groups: Sequence[str]) -> Timeline:
        schedule = table.learned.get(_get_key(time, groups), {})
        series = _combine_series([table.labels(name) for name in groups], table.size)
        times = np.arange(float(table.size))
        if time:
            column = _read_time_column(table.rows[time], schedule)
            if (kind := schedule.get("kind", column.kind)) != column.kind:
                raise DataError(f"the time {time} holds {column.kind}, but the model has {kind}.")
            times = column.times
        if (series.codes < 0).any() or not np.isfinite(times).all():
            columns = listing([*filter(None, [time]), *groups])
            raise DataError(f"autocorrelation needs {columns} in every row.")
        order = np.lexsort((times, series.codes))
        is_repeated = (np.diff(series.codes[order]) == 0) & (np.diff(times[order]) == 0)
        if is_repeated.any():
            raise DataError(
                f"the time {time} repeats within a series, at index "
                f"{listing(table.rows.index[order[1:][is_repeated]])}. Name the series with gr =."
            )
        if "skipped" in schedule and not (table.is_own and table.size == schedule["row_count"]):
            schedule = {}
        return cls(series, times, order, schedule)

    def count_steps(self) -> Floats:
        """Return the steps from each row of `order` to the next, or 1 where the series changes."""
        times, codes, schedule = (
            self.times[self.order],
            self.series.codes[self.order],
            self.schedule,
        )
        steps = np.ones(len(times) - 1)
        if "skipped" in schedule:
            steps += _expand_skipped(schedule)[self.order[1:]]
        elif "interval" in schedule:
            steps = np.clip(np.round(np.diff(times) / schedule["interval"]), 1, _MAX_STEP_COUNT)
        elif "visits" in schedule:
            steps = _count_visits(times, schedule["visits"], schedule["tolerance"])
        elif "visits_by_series" in schedule:
            visits = list(schedule["visits_by_series"].values())
            known = self.series.restricted([*schedule["visits_by_series"]]).codes[self.order]
            for rows in _split_by_series(codes):
                if (code := known[rows[0]]) >= 0:
                    steps[rows[:-1]] = _count_visits(
                        times[rows], visits[code], schedule["tolerance"]
                    )
        return np.where(np.diff(codes) == 0, steps, 1)


def learn_schedule(
    table: Table, time: str, groups: Sequence[str], is_kept: NDArray[np.bool_] | bool = True
) -> Learned:
    """Return the entry of `Table.learned` that holds the schedule of the training data.

    `is_kept` is False for any further rows of `table.frame` that the fit drops.
    """
    key, frame = _get_key(time, groups), table.frame
    series = _combine_series([factor_of_column(frame[name]) for name in groups], len(frame))
    if not time:
        rows = table.in_each_row(np.arange(float(len(frame))), parse("row")).astype(np.intp)
        rows = rows[np.broadcast_to(is_kept, len(frame))[rows]]
        return {key: _learn_skipped_rows(series, rows, table.learned.get(key, {}))}
    if key in table.learned:
        return {key: table.learned[key]}
    column = _read_time_column(frame[time], {})
    levels = {"levels": [*column.levels]} if column.levels else {}
    return {key: _learn_times(series, column) | levels | {"kind": column.kind}}


def _get_key(time: str, groups: Sequence[str]) -> str:
    return f"time steps of {time!r} in {[*groups]!r}"


def _combine_series(factors: Sequence[Factor], row_count: int) -> Factor:
    return combined(factors) if factors else Factor(np.zeros(row_count, np.intp), ("",))


def _split_by_series(sorted_codes: Indices) -> list[Indices]:
    return np.split(np.arange(len(sorted_codes)), np.flatnonzero(np.diff(sorted_codes)) + 1)


def _read_time_column(column: pd.Series[Any], schedule: Schedule) -> _TimeColumn:
    if "levels" not in schedule:
        if column.dtype.kind in "bif":
            return _TimeColumn("numbers", column.to_numpy(float, na_value=np.nan))
        if instants := read_times(column):
            return _TimeColumn(_describe_kind(instants), instants.seconds)
    factor = factor_of_column(column)
    parsed = None if "levels" in schedule else _parse_labels(factor.levels, is_text(column))
    if parsed and (is_text(column) or (np.diff(parsed.times) > 0).all()):
        return _TimeColumn(parsed.kind, np.append(parsed.times, np.nan)[factor.codes], parsed.times)
    recoded = factor.restricted(schedule.get("levels", ()))
    if "levels" in schedule and (recoded.codes < 0).sum() == (factor.codes < 0).sum():
        factor = recoded
    elif is_text(column):
        raise DataError(
            f"the time {column.name} is text ({listing(factor.levels, 3)}), so its order is not "
            "known. Make it a number, a date, a duration or a category with its levels in order."
        )
    times = np.where(factor.codes < 0, np.nan, factor.codes)
    return _TimeColumn("levels", times, np.arange(float(len(factor.levels))), factor.levels)


def _parse_labels(labels: Sequence[str], is_plain_text: bool) -> _TimeColumn | None:
    """Read dates, periods, durations, years, or a category's numeric levels."""
    with suppress(ValueError):
        if all(map(_PERIOD.fullmatch, labels)):
            labels = [str(pd.Period(label).start_time) for label in labels]
        if instants := read_times(pd.Series(labels, dtype=object), parse_text=True):
            return _TimeColumn(_describe_kind(instants), instants.seconds)
        if not is_plain_text or all(map(_YEAR.fullmatch, labels)):
            return _TimeColumn("numbers", np.array(labels, float))
    return None


def _describe_kind(instants: Times) -> str:
    return "durations" if instants.kind == "duration" else "dates"


def _learn_skipped_rows(series: Factor, kept_rows: Indices, earlier: Schedule) -> Schedule:
    """`earlier` is the schedule of a fit whose rows these are, as in an update."""
    codes = pd.Series(series.codes).where(series.codes >= 0)
    # A row without a label belongs to the series that surrounds it.
    codes = codes.fillna(codes.ffill().where(codes.ffill() == codes.bfill()))
    steps = pd.Series(np.ones(len(codes)))
    if earlier.get("row_count") == len(codes):
        steps += _expand_skipped(earlier)
    positions = steps.groupby(codes).cumsum().iloc[kept_rows]
    skipped = positions.groupby(codes.iloc[kept_rows]).diff().fillna(1).to_numpy(int) - 1
    pairs = [[int(row), int(skipped[row])] for row in np.flatnonzero(skipped)]
    return {"skipped": pairs, "row_count": len(kept_rows)}


def _expand_skipped(schedule: Schedule) -> Floats:
    skipped = np.zeros(schedule["row_count"])
    rows, counts = np.array(schedule["skipped"], np.intp).reshape(-1, 2).T
    skipped[rows] = counts
    return skipped


def _learn_times(series: Factor, column: _TimeColumn) -> Schedule:
    is_known = (series.codes >= 0) & np.isfinite(column.times)
    pairs = pd.DataFrame({"code": series.codes, "time": column.times})[is_known].drop_duplicates()
    pairs = pairs.sort_values(["code", "time"])
    codes, times = pairs["code"].to_numpy(), pairs["time"].to_numpy()
    continues = np.diff(codes) == 0
    if not continues.any():
        return {}
    differences = np.diff(times)[continues]
    tolerance = _SAME_TIME_TOLERANCE * float(differences.min())
    visits = _merge_times(times, tolerance)
    if column.levels or _has_shared_visits(codes, np.searchsorted(visits, times, "right")):
        visits = _merge_times(np.append(times, column.level_times), tolerance)
        differences, schedule = np.diff(visits), {"visits": visits.tolist()}
    else:
        by_series = {series.levels[codes[x[0]]]: times[x].tolist() for x in _split_by_series(codes)}
        schedule = {"visits_by_series": by_series}
    interval = _find_interval(differences) or _find_sparse_interval(differences)
    return {"interval": interval} if interval else schedule | {"tolerance": tolerance}


def _merge_times(times: Floats, tolerance: float) -> Floats:
    distinct = np.unique(times)
    return distinct[np.diff(distinct, prepend=-np.inf) > tolerance]


def _has_shared_visits(codes: Indices, visit_indices: Indices) -> bool:
    """Whether the series follow one schedule, rather than each having times of its own."""
    row_count, visit_count = len(codes), len(np.unique(visit_indices))
    longest = int(np.bincount(codes).max())
    is_adjacent = np.diff(visit_indices)[np.diff(codes) == 0] == 1
    return visit_count == longest or bool(
        row_count - visit_count > (row_count - longest) / 2
        and is_adjacent.mean() >= _MIN_ADJACENT_FRACTION
    )


def _find_interval(differences: Floats) -> float | None:
    """Return the interval of evenly spaced times that may have holes, or None if they are uneven."""
    shortest = np.quantile(differences, _MIN_ADJACENT_FRACTION, method="lower")
    is_single = np.abs(differences / shortest - 1) <= 2 * _INTERVAL_TOLERANCE
    interval = differences[is_single].mean()
    multiples = np.round(differences / interval)
    # The standard error of `interval` accumulates over a long hole.
    relative_error = differences[is_single].std() / interval / np.sqrt(is_single.sum())
    is_on_grid = (multiples > 0) & (
        np.abs(differences / interval - multiples)
        <= _INTERVAL_TOLERANCE + 2 * (multiples - 1) * relative_error
    )
    other_counts = np.unique(multiples[~is_single], return_counts=True)[1]
    # After a hole the interval resumes. A schedule such as 0, 1, 2, 4, 8 only widens.
    resumes = (is_single[1:] & ~is_single[:-1]).any()
    # Several final long intervals, as in 0, 1, 2, 3, 4, 8, 12, are more likely planned than one.
    min_fraction = 2 / 3 if other_counts.sum() == 1 else 0.8
    is_usual = (
        is_single.sum() > other_counts.max(initial=0)
        if resumes
        else is_single.mean() >= min_fraction
    )
    return float(interval) if is_usual and is_on_grid.mean() >= _MIN_ON_GRID_FRACTION else None


def _find_sparse_interval(differences: Floats) -> float | None:
    """Return the shortest difference if all are exact multiples of it, and it keeps recurring.

    When most rows are absent, chance can make a longer difference the most common one.
    """
    multiples = differences / differences.min()
    is_single = multiples.round() == 1
    is_even = (
        np.allclose(multiples, multiples.round(), rtol=1e-6, atol=0)
        and is_single.mean() >= _MIN_SPARSE_FRACTION
        and (is_single[1:] & ~is_single[:-1]).sum() >= _MIN_RESUMPTION_COUNT
    )
    return float(differences.min()) if is_even else None


def _count_visits(times: Floats, visits: Sequence[float], tolerance: float) -> Floats:
    """Return 1 plus the visits between consecutive `times`, or 1 if neither time is a visit."""
    before = np.searchsorted(visits, times - tolerance)
    through = np.searchsorted(visits, times + tolerance, "right")
    is_visit = through > before
    return 1.0 + np.maximum(before[1:] - through[:-1], 0) * (is_visit[1:] | is_visit[:-1])
