"""R's numeric functions. A function that takes `learn` keeps what it found in the training data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design import values as v
from bayesreg.design.levels import merge_levels
from bayesreg.design.names import collation_key
from bayesreg.design.times import SECONDS_PER_DAY, Times, read_times
from bayesreg.design.values import Factor, Floats, Logical, Matrix, Unsuitable, Value

type Learn = Callable[[Callable[[], Any]], Any]
"""Computes something from the training data, and recalls it for any other data."""


def observed(x: Floats) -> Floats:
    """The values to learn from: all but the missing ones."""
    x = x[~np.isnan(x)]
    if not (x.size and np.isfinite(x).all()):
        raise v.UnsuitableData("cannot learn from values that are infinite or all undefined.")
    return x


def round_like_r(x: Floats, digits: int = 0) -> Floats:
    """The nearer of the two neighbouring decimals as doubles, and the even one in a tie."""
    if digits > 15:
        return x
    power, size = 10.0**digits, np.abs(x)
    steps = np.floor(size * power)
    down, up = steps / power, np.ceil(size * power) / power
    below, above = size - down, up - size
    return np.sign(x) * np.where((below < above) | ((below == above) & (steps % 2 == 0)), down, up)


def _elementwise(function: Callable[[Floats], Floats]) -> Callable[..., Value]:
    return lambda x: function(v.numbers(x))


def _special(name: str) -> Callable[[Floats], Floats]:
    def function(x: Floats) -> Floats:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return function


def _summary(function: Callable[[Floats], Any]) -> Callable[..., Value]:
    # Missing values are always left out, so na.rm has nothing to add.
    def summary(learn: Learn, x: Value, *, na_rm: Value | None = None) -> Value:
        return np.array(learn(lambda: float(function(observed(v.numbers(x))))))

    return summary


def _extreme(function: Callable[[Floats], Any]) -> Callable[..., Value]:
    def extreme(learn: Learn, x: Value, *more: Value, na_rm: Value | None = None) -> Value:
        if isinstance(x, Times) and not more:
            return replace(x, seconds=v.numbers(_summary(function)(learn, x.seconds)))
        joined = np.concatenate([np.ravel(v.numbers(each)) for each in (x, *more)])
        return _summary(function)(learn, joined)

    return extreme


def _parallel(function: np.ufunc) -> Callable[..., Value]:
    return lambda x, *more: reduce(function, map(v.numbers, more), v.numbers(x))


def _quantile(learn: Learn, x: Value, probs: Value, *, na_rm: Value | None = None) -> Value:
    shares = v.numeric_constants(probs, "probs")
    if not shares or not all(0 <= share <= 1 for share in shares):
        raise Unsuitable("needs probs from 0 to 1.")
    found = learn(lambda: np.quantile(observed(v.numbers(x)), shares).tolist())
    return tuple(found) if len(found) > 1 else np.array(found[0])


def _variance(x: Floats) -> float:
    if x.size < 2:
        raise v.UnsuitableData("needs at least two values.")
    return float(x.var(ddof=1))


def _log(x: Value, base: Value | None = None) -> Value:
    return np.log(v.numbers(x)) / (1.0 if base is None else np.log(v.numbers(base)))


def _round(x: Value, digits: Value | None = None) -> Value:
    return round_like_r(v.numbers(x), 0 if digits is None else v.count(digits, "digits", -20, 20))


def _inv_logit(x: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -x))


def _logit(p: Floats) -> Floats:
    return np.log(p) - np.log1p(-p)


def _ifelse(test: Value, yes: Value, no: Value) -> Value:
    condition = v.numbers(test)

    def chosen(if_true: Any, if_false: Any) -> Floats:
        return np.where(np.isnan(condition), np.nan, np.where(condition, if_true, if_false))

    if isinstance(yes, str | Factor) and isinstance(no, str | Factor) and condition.ndim:
        sides = [Factor(np.zeros(1, np.intp), (s,)) if isinstance(s, str) else s for s in (yes, no)]
        levels = sorted(merge_levels(side.levels for side in sides), key=collation_key)
        codes = chosen(*(side.restricted(levels).codes for side in sides))
        return Factor(np.nan_to_num(codes, nan=-1).astype(np.intp), tuple(levels))
    result = chosen(v.numbers(yes), v.numbers(no))
    return Logical(result) if isinstance(yes, Logical) and isinstance(no, Logical) else result


def _convert_to_date(x: Value) -> Value:
    """R's `as.Date` of a datetime, which takes the day in its own zone, or of an ISO date."""
    times = read_times(pd.Series([x]), parse_text=True) if isinstance(x, str) else x
    if not isinstance(times, Times) or times.kind not in ("date", "datetime"):
        raise Unsuitable('needs a column of dates or datetimes, or text such as "2024-01-31".')
    seconds = times.seconds
    if times.zone:
        local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(times.zone).tz_localize(None)
        seconds = (local.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    seconds = np.floor(seconds / SECONDS_PER_DAY) * SECONDS_PER_DAY
    return Times(seconds.reshape(()) if isinstance(x, str) else seconds, "date")


def _as_numeric(x: Value) -> Value:
    if isinstance(x, Times):
        return np.asarray(x.to_numbers())
    if isinstance(x, Factor) and not x.is_text:
        return np.where(x.codes < 0, np.nan, x.codes + 1.0)
    return v.numbers(x)


def _scale(
    learn: Learn, x: Value, center: Value | None = None, scale: Value | None = None
) -> Value:
    x = _as_numeric(x) if isinstance(x, Times) else x
    is_matrix = isinstance(x, Matrix) and len(x.labels) > 1
    columns = x.values if isinstance(x, Matrix) else v.numbers(x)[..., None]

    def resolve_option(option: Value | None, name: str, default: Floats, neutral: float) -> Floats:
        if option is None or isinstance(option, Logical):
            return default if v.truth(option, name, True) else np.full_like(default, neutral)
        if len(constants := v.numeric_constants(option, name)) != len(default):
            raise Unsuitable(f"needs one number for {name} for each column.")
        return np.array(constants)

    def compute_location_and_spread() -> list[Any]:
        samples = [observed(np.asarray(column)) for column in columns.T]
        locations = resolve_option(center, "center", np.array([*map(np.mean, samples)]), 0.0)
        # Around the centre that is used, which need not be the mean.
        deviations = [
            np.sqrt(((sample - location) ** 2).sum() / (sample.size - 1)) if np.ptp(sample) else 0.0
            for sample, location in zip(samples, locations, strict=True)
        ]
        moments = np.array([locations, resolve_option(scale, "scale", np.array(deviations), 1.0)])
        return (moments if is_matrix else moments[:, 0]).tolist()

    location, spread = learn(compute_location_and_spread)
    if not np.all(spread):
        raise v.UnsuitableData("cannot scale a constant.")
    scaled = (columns - location) / spread
    return Matrix(scaled, x.labels) if is_matrix and isinstance(x, Matrix) else scaled[..., 0]


def _combine(*items: Value) -> Value:
    if not items:
        raise Unsuitable("needs at least one item.")
    return tuple(each for item in items for each in v.constants(item, "its items"))


def bind_columns(arguments: Sequence[Value], labels: Sequence[str]) -> Value:
    """R's `cbind` of data columns, or of constants. Without any `labels`, columns are numbered."""
    columns = [
        np.array(v.numeric_constants(x, "its columns"))
        if isinstance(x, tuple)
        else np.atleast_1d(v.numbers(x))
        for x in arguments
    ]
    if len({len(column) for column in columns}) != 1:
        raise Unsuitable("needs columns of one length.")
    if any(labels) and len(set(labels)) < len(labels):
        raise Unsuitable("needs a different name for each column, as in cbind(a = x, b = log(x)).")
    numbering = (str(index + 1) for index in range(len(columns)))
    return Matrix(np.column_stack(columns), tuple(labels if any(labels) else numbering))


_ELEMENTWISE: dict[str, Callable[[Floats], Floats]] = {
    **{
        name: getattr(np, name)
        for name in (
            *("exp", "expm1", "log2", "log10", "log1p", "sqrt", "abs", "sign", "floor", "trunc"),
            *("sin", "cos", "tan", "asin", "acos", "atan"),
            *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        )
    },
    "ceiling": np.ceil,
    "plogis": _inv_logit,
    "inv_logit": _inv_logit,
    "qlogis": _logit,
    "logit": _logit,
    "pnorm": _special("ndtr"),
    "qnorm": _special("ndtri"),
}

FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _elementwise(function) for name, function in _ELEMENTWISE.items()},
    "I": lambda x: x,
    "log": _log,
    "round": _round,
    "atan2": lambda y, x: np.arctan2(v.numbers(y), v.numbers(x)),
    "pmin": _parallel(np.minimum),
    "pmax": _parallel(np.maximum),
    "ifelse": _ifelse,
    "as.numeric": _as_numeric,
    "as.Date": _convert_to_date,
    "as.integer": lambda x: np.trunc(v.numbers(_as_numeric(x))),
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "quantile": _quantile,
    "as.logical": lambda x: Logical(np.abs(np.sign(v.numbers(x)))),
    "sum": _summary(np.sum),
    "var": _summary(_variance),
    "sd": _summary(lambda x: _variance(x) ** 0.5),
    "min": _extreme(np.min),
    "max": _extreme(np.max),
    "scale": _scale,
    "c": _combine,
    "cbind": bind_columns,
}
