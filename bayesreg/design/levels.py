"""The label of a value, and which labels stand for the same value.

Levels are stored as text. Two labels are one level if they print the same number, Boolean, time or
duration, or are two Unicode normal forms of one text.
"""

import datetime
import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from unicodedata import normalize

import numpy as np
import pandas as pd

from bayesreg.formula.printing import number_text, value_text

_BOOLEANS = dict.fromkeys(("TRUE", "True", "true"), 1) | dict.fromkeys(
    ("FALSE", "False", "false"), 0
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?", re.ASCII)
_DECIMAL_EXPONENT = re.compile(r"-?\d(\.\d+)?E[-+]\d+", re.ASCII)  # str(Decimal("2e5"))
_FIXED_POINT = re.compile(r"-?(?:0|[1-9]\d*)\.(\d+)", re.ASCII)
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_DATETIME = re.compile(rf"\d{{4}}-\d\d-\d\d([ T]{_CLOCK}(Z|[-+]\d\d:\d\d)?)?", re.ASCII)
_DURATION = re.compile(rf"-?\d+ days?,? \+?{_CLOCK}|\d\d?:\d\d:\d\d(\.\d+)?", re.ASCII)

type Time = pd.Timestamp | pd.Timedelta
type _Key = tuple[Hashable, ...]


def format_level(value: object) -> str:
    """Return R's label for `value`, whichever type holds it."""
    match value:
        case str():
            return normalize("NFC", value)
        case float() | np.floating() if 1e15 <= abs(float(value)) < np.inf:
            # Long identifiers become floats as soon as one is missing, and must stay distinct.
            return f"{value:.0f}"
        case Decimal():
            is_integer = value.is_finite() and value == value.to_integral_value()
            return format_level(int(value) if is_integer else float(value))
        case datetime.datetime() | np.datetime64():
            return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
        case datetime.timedelta() | np.timedelta64():
            return str(pd.Timedelta(value))
        case pd.Interval():  # the result of pd.cut
            opening, closing = "[" if value.closed_left else "(", "]" if value.closed_right else ")"
            return f"{opening}{value_text(value.left)},{value_text(value.right)}{closing}"
    return value_text(value)


def parse_number(label: str) -> float | None:
    """Return the number or Boolean that prints as `label`. Codes such as "007" are no numbers."""
    if label in _BOOLEANS:
        return _BOOLEANS[label]
    if not _NUMBER.fullmatch(label) or abs(number := float(label)) >= 2**53:
        return None
    return number if label in (f"{number:.0f}", number_text(number)) else None


def parse_time(label: str) -> Time | None:
    """Return the ISO date or time, or the duration, that prints as `label`."""
    with suppress(ValueError, OverflowError):
        if _DATETIME.fullmatch(label):
            return pd.Timestamp(label)
        if _DURATION.fullmatch(label):
            return pd.Timedelta(re.sub(r"^(-\d+) days?, ", r"\1 days +", label))
    return None


def compute_level_key(label: str) -> Hashable:
    """Return a key that is equal for all labels of one value."""
    if _DECIMAL_EXPONENT.fullmatch(label) and abs(float(label)) < 2**53:
        return float(label)
    if (number := parse_number(label)) is None:
        time = parse_time(label)
        return normalize("NFC", label) if time is None else time
    # A float32 that was widened to float64, such as 0.100000001490116, equals its shortest decimal.
    if number % 1 and number_text(float(single := np.float32(number))) == label:
        return float(str(single))
    return number


def match_levels(labels: Sequence[str], levels: Sequence[str], separator: str = "") -> list[int]:
    """Return the index in `levels` of each of `labels`, or -1. An identical label has precedence.

    With a `separator`, the labels are combinations, and are compared component by component.
    """

    def split_label(label: str) -> list[str]:
        return label.split(separator) if separator else [label]

    def compute_key(label: str) -> _Key:
        return tuple(map(compute_level_key, split_label(label)))

    index_by_label = {level: index for index, level in enumerate(levels)}
    if all(label in index_by_label for label in labels):
        return [index_by_label[label] for label in labels]
    # Levels in `labels` are not read as fixed-point numbers, so "1.1" and "1.10" stay distinct.
    label_set, keys = set(labels), _compute_fixed_point_keys(list(map(split_label, levels)))
    index_by_key = {key: index for index, key in enumerate(keys) if levels[index] not in label_set}
    index_by_key |= {compute_key(level): index for level, index in reversed(index_by_label.items())}
    # A time without a zone is a wall-clock time in the zone of the other side.
    index_by_local_key = {_remove_zones(key): index for key, index in index_by_key.items()}

    def find_index(label: str) -> int:
        if label in index_by_label:
            return index_by_label[label]
        key = compute_key(label)
        fallback = index_by_key.get(_remove_zones(key), index_by_local_key.get(key, -1))
        return index_by_key.get(key, fallback)

    return list(map(find_index, labels))


def merge_levels(level_lists: Iterable[Sequence[str]]) -> list[str]:
    """Return the union of the lists, with the first label of each value."""
    merged: list[str] = []
    for levels in level_lists:
        indices = match_levels(levels, merged) if merged else [-1] * len(levels)
        merged += [level for level, index in zip(levels, indices, strict=True) if index < 0]
    return merged


def _remove_zones(key: _Key) -> _Key:
    return tuple(part.tz_localize(None) if isinstance(part, pd.Timestamp) else part for part in key)


def _compute_fixed_point_keys(levels: Sequence[Sequence[str]]) -> list[_Key]:
    """Return keys in which components with a fixed count of decimals, as in "1.50", are numbers."""

    def is_fixed_point(labels: Sequence[str]) -> bool:
        decimal_counts = {match and len(match[1]) for match in map(_FIXED_POINT.fullmatch, labels)}
        return len(decimal_counts) == 1 and None not in decimal_counts

    components = list(zip(*levels, strict=True)) if len(set(map(len, levels))) == 1 else []
    parsers = [float if is_fixed_point(labels) else compute_level_key for labels in components]
    keys = zip(*map(map, parsers, components, strict=True), strict=True)
    return list(keys) if float in parsers else []
