"""R's operators on values."""

import numpy as np
import pandas as pd

from bayesreg.design import values as v
from bayesreg.design.levels import match_levels, merge_levels
from bayesreg.design.times import Times, read_times
from bayesreg.design.values import Factor, Floats, Logical, Unsuitable, Value
from bayesreg.errors import listing

_ARITHMETIC = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_LOGICAL = {
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
_INSTEAD = {"=": "Use == to compare.", "&&": "Use &.", "||": "Use |."}
_MAX_RANGE = 100_000


def prefix(operator: str, operand: Value) -> Value:
    if operator == "!":
        return infix("==", operand, np.array(0.0))
    return infix(operator, np.array(0.0), operand)


def infix(operator: str, left: Value, right: Value) -> Value:
    if isinstance(left, Times) or isinstance(right, Times):
        return _apply_to_times(operator, left, right)
    if operator in _ARITHMETIC:
        return np.asarray(_ARITHMETIC[operator](v.numbers(left), v.numbers(right)))
    if operator in _LOGICAL:
        if isinstance(left, Factor) or isinstance(right, Factor):
            left, right = _level_positions(operator, left, right)
        one, other = v.numbers(left), v.numbers(right)
        return _logical(_LOGICAL[operator](one, other), np.isnan(one) | np.isnan(other))
    if operator == "%in%":
        if isinstance(left, Factor):
            return _logical(left.restricted(v.labels(right, "its right side")).codes >= 0, False)
        members = v.numeric_constants(right, "its right side")
        return _logical(np.isin(v.numbers(left), members), np.isnan(v.numbers(left)))
    if operator == ":":
        first, last = (v.count(end, "each end", -_MAX_RANGE, _MAX_RANGE) for end in (left, right))
        step = 1 if last >= first else -1
        return tuple(map(float, range(first, last + step, step)))
    raise Unsuitable(f"cannot be used here. {_INSTEAD.get(operator, '')}".rstrip())


def _apply_to_times(operator: str, left: Value, right: Value) -> Value:
    """Compare or subtract times. The other operand is a time too, or ISO text."""
    reference = next(side for side in (left, right) if isinstance(side, Times))

    def convert_to_seconds(side: Value) -> Floats:
        if isinstance(side, Times):
            if (side.kind == reference.kind) and bool(side.zone) == bool(reference.zone):
                return side.seconds
        elif isinstance(side, str) or (isinstance(side, tuple) and operator == "%in%"):
            text = pd.Series(v.labels(side, "the time"))
            if times := read_times(text, parse_text=True, reference=reference):
                return times.seconds if isinstance(side, tuple) else times.seconds.reshape(())
        raise Unsuitable(
            "needs two dates, two datetimes (both zoned or neither) or two durations. One may be "
            'text such as "2024-01-31". For arithmetic, apply as.numeric() first.'
        )

    first, second = convert_to_seconds(left), convert_to_seconds(right)
    if operator == "-":
        kind = "days" if reference.kind in ("date", "days") else "duration"
        return Times(np.asarray(first - second), kind)
    if operator == "%in%":
        return _logical(np.isin(first, second), np.isnan(first))
    if operator not in ("<", ">", "<=", ">=", "==", "!="):
        raise Unsuitable("does not apply to dates or times. Apply as.numeric() first.")
    return infix(operator, first, second)


def _logical(holds: object, missing: object) -> Logical:
    return Logical(np.where(np.asarray(missing), np.nan, np.asarray(holds, float)))


def _is_column(value: Value) -> bool:
    return isinstance(value, np.ndarray | Logical) and v.numbers(value).ndim == 1


def _level_positions(operator: str, left: Value, right: Value) -> tuple[Floats, Floats]:
    left, right = (v.factor(side) if _is_column(side) else side for side in (left, right))
    factors = [side for side in (left, right) if isinstance(side, Factor)]
    if operator not in ("==", "!=") and not all(factor.ordered for factor in factors):
        raise Unsuitable("needs numbers or an ordered factor.")
    levels = merge_levels(factor.levels for factor in factors)
    if operator not in ("==", "!=") and any(
        match_levels(factor.levels, levels) != list(range(len(levels))) for factor in factors
    ):
        raise Unsuitable("needs ordered factors with the same levels in the same order.")

    def positions(side: Value) -> Floats:
        if isinstance(side, Factor):
            return np.where(side.codes < 0, np.nan, side.restricted(levels).codes)
        label, *more = v.labels(side, "the level")
        (code,) = match_levels([label], levels)
        if more or code < 0:
            raise Unsuitable(f"must compare with one of the levels {listing(levels)}.")
        return np.array(float(code))

    return positions(left), positions(right)
