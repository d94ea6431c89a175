"""The kinds of value that an expression can have, and the conversions between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.design.contrasts import Contrasts
from bayesreg.design.levels import format_level, match_levels
from bayesreg.design.names import collation_key
from bayesreg.design.times import Times, get_time_kind
from bayesreg.errors import listing

type Floats = NDArray[np.float64]

_TIMES_NEED_CONVERSION = (
    "got dates or times. Apply factor() to the column for levels, or as.numeric() for days "
    "(dates) or seconds (datetimes and durations)."
)


class Unsuitable(Exception):
    """A function cannot use a value. The evaluator reports it with its place in the text."""


class UnsuitableData(Unsuitable):
    """As `Unsuitable`, where the data are at fault rather than the text."""


@dataclass(frozen=True, eq=False)
class Logical:
    """1 for true, 0 for false and NaN for missing."""

    values: Floats


@dataclass(frozen=True, eq=False)
class Matrix:
    values: Floats  # rows x columns
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Factor:
    codes: NDArray[np.intp]  # -1 where missing
    levels: tuple[str, ...]
    ordered: bool = False
    coding: Callable[[tuple[str, ...]], Contrasts] | None = None
    """Set by `C()`. It waits for the levels that are left once incomplete rows are dropped."""
    is_text: bool = False
    """Nobody chose the order of these levels, so their positions mean nothing."""
    keeps_unused: bool = False
    """Set by `drop_unused_levels=False`."""
    separator: str = ""
    """What joins the components of each label, if the levels are combinations."""

    @property
    def used_levels(self) -> tuple[str, ...]:
        return tuple(self.levels[code] for code in np.unique(self.codes) if code >= 0)

    @property
    def model_levels(self) -> tuple[str, ...]:
        """The levels that get parameters. Text declares no levels, so it has no unused ones."""
        return self.levels if self.keeps_unused and not self.is_text else self.used_levels

    def restricted(self, levels: Sequence[str]) -> Factor:
        """The same labels under other levels. Labels that are not among them become missing."""
        codes = match_levels(self.levels, levels, self.separator)
        return replace(self, codes=np.array([*codes, -1])[self.codes], levels=tuple(levels))

    def recoded(self, levels: Sequence[str]) -> Factor:
        """As `restricted`, but a label that is not among the levels is an error."""
        result = self.restricted(levels)
        unseen = replace(self, codes=self.codes[result.codes < 0]).used_levels
        if unseen:
            raise UnsuitableData(
                f"has levels that the model was not fitted to: {listing(unseen)}. "
                f"It knows {listing(levels)}."
            )
        return result


# A 0-dimensional array is one number, and a tuple is what c() makes.
type Value = Floats | Logical | Matrix | Factor | Times | str | tuple[float | str, ...]


def factor_of_column(column: pd.Series[Any]) -> Factor:
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = tuple(map(_format_stored_level, column.cat.categories))
        return Factor(column.cat.codes.to_numpy(np.intp), labels, bool(column.cat.ordered))
    codes, values = pd.factorize(column, sort=True)
    labels = tuple(map(_format_stored_level, values))
    # Numbers that agree to 15 digits are one level, as in R.
    levels = list(dict.fromkeys(labels))
    if not (pd.api.types.is_numeric_dtype(column) or get_time_kind(column)):
        levels.sort(key=collation_key)
    return Factor(codes, labels).restricted(levels)


def _format_stored_level(value: object) -> str:
    """Text is unchanged, since a saved fit may have a level for each of its normal forms."""
    return str(value) if isinstance(value, str) else format_level(value)


def factor(value: Value) -> Factor:
    match value:
        case Factor():
            return value
        case Logical(values=values) if values.ndim:
            return Factor(np.nan_to_num(values, nan=-1).astype(np.intp), ("FALSE", "TRUE"))
        case Matrix(labels=(_,)):
            return factor(numbers(value))
        case np.ndarray(ndim=1):
            return factor_of_column(pd.Series(value))
        case Times():
            raise UnsuitableData(_TIMES_NEED_CONVERSION)
    raise Unsuitable("needs a column of the data.")


def numbers(value: Value) -> Floats:
    match value:
        case np.ndarray():
            return value
        case Logical(values=values):
            return values
        case Matrix(values=values, labels=(_,)):
            return values[:, 0]
        case Factor(levels=levels):
            raise UnsuitableData(f"needs numbers, but got the levels {listing(levels, 4)}.")
        case Times(kind="days"):
            return np.asarray(value.to_numbers())
        case Times():
            raise UnsuitableData(_TIMES_NEED_CONVERSION)
        case str():
            raise Unsuitable(f"needs numbers, but got the text {value!r}.")
    raise Unsuitable("needs one number for each row, not several.")


def constants(value: Value, argument: str) -> tuple[float | str, ...]:
    """What `c(...)` holds, or a single number or text."""
    if isinstance(value, tuple):
        return value
    if isinstance(value, str):
        return (value,)
    if isinstance(value, np.ndarray | Logical) and numbers(value).ndim == 0:
        return (bool(value.values) if isinstance(value, Logical) else float(value),)
    raise Unsuitable(f"needs constants for {argument}, not a column.")


def numeric_constants(value: Value, argument: str) -> list[float]:
    found = constants(value, argument)
    if any(isinstance(each, str) or np.isnan(each) for each in found):
        raise Unsuitable(f"needs numbers for {argument}.")
    return [float(each) for each in found]


def scalar(value: Value, argument: str) -> float:
    found = numeric_constants(value, argument)
    if len(found) != 1:
        raise Unsuitable(f"needs one number for {argument}.")
    return found[0]


def count(value: Value, argument: str, minimum: int = 1, maximum: int = 1000) -> int:
    number = scalar(value, argument)
    if not (minimum <= number <= maximum and number.is_integer()):
        raise Unsuitable(f"needs a whole number from {minimum} to {maximum} for {argument}.")
    return int(number)


def truth(value: Value | None, argument: str, default: bool = False) -> bool:
    return default if value is None else bool(scalar(value, argument))


def labels(value: Value, argument: str) -> list[str]:
    return [format_level(constant) for constant in constants(value, argument)]
