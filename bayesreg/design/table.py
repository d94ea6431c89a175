"""A model's data as a scope for expressions, with the memory of what was learned from it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.design.evaluation import Scope, evaluate, reported, variables_in
from bayesreg.design.frames import Source, is_text
from bayesreg.design.levels import parse_number
from bayesreg.design.text_checks import check_text, refuse_numbers
from bayesreg.design.times import Times, get_time_kind, read_times
from bayesreg.design.values import (
    Factor,
    Floats,
    Logical,
    Matrix,
    UnsuitableData,
    Value,
    factor_of_column,
    numbers,
)
from bayesreg.errors import DataError, DataWarning, counted, listing, warn
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse, name_text
from bayesreg.formula.syntax import Name, Node

type Learned = dict[str, Any]
"""Levels, scalings and bases by the expression that they belong to, as JSON values."""

type Variable = Floats | Logical | Matrix | Factor

KEEPS_UNUSED_LEVELS = "keeps unused levels"
"""The key in `Learned` that records `drop_unused_levels=False`."""


def set_unused_level_rule(learned: Learned, drop_unused_levels: bool) -> Learned:
    """Return `learned` under this rule. If the rule changes, lists of levels are learned again."""
    if drop_unused_levels != (KEEPS_UNUSED_LEVELS in learned):
        return learned
    retained = {
        key: value
        for key, value in learned.items()
        if key != KEEPS_UNUSED_LEVELS
        and not (isinstance(value, list) and all(isinstance(entry, str) for entry in value))
    }
    return retained if drop_unused_levels else retained | {KEEPS_UNUSED_LEVELS: True}


def columns_for(
    nodes: Iterable[Node], source: Source, variables: Collection[str] | None = None
) -> list[str]:
    """The columns that these expressions read, in order of appearance.

    A constant such as `pi` is a column if it is in `variables`, by default the names in `source`.
    """
    variables = source.names if variables is None else variables
    names = [name for node in nodes for name in variables_in(node, variables)]
    for name in names:
        if name.name not in source.names:
            raise name.error(source.absence(name.name))
    return list(dict.fromkeys(name.name for name in names))


def columns_in(expressions: Iterable[str], columns: Collection[str]) -> list[str]:
    """As `columns_for`, for a fitted model's expressions."""
    found = (name.name for text in expressions for name in variables_in(parse(text), columns))
    return list(dict.fromkeys(found))


class Table(Scope):
    """Expressions are evaluated over every row, as in R, and incomplete rows dropped afterwards."""

    def __init__(
        self,
        frame: pd.DataFrame,
        learned: Learned,
        *,
        training: bool,
        optional: Collection[str] = (),
        is_own: bool = False,
    ) -> None:
        """Columns in `optional` may have missing values. `is_own` says that these are a fit's rows."""
        self.is_own = is_own or training
        self.frame = frame
        self.variables = set(frame.columns)
        self.learned = dict(learned)
        self.training = training
        self.keeps_unused_levels = KEEPS_UNUSED_LEVELS in learned
        self._factors: dict[tuple[str, bool], Factor] = {}
        needed = [name for name in frame.columns if name not in optional]
        self._complete = _complete_rows(frame[needed], may_drop=training) if needed else None
        self.rows = frame if self._complete is None else frame[self._complete]

    @property
    def size(self) -> int:
        return len(self.rows)

    def read(self, node: Name, as_factor: bool) -> Value:
        column = self.frame[node.name]
        key = f"levels of {'factor ' * as_factor}{name_text(node.name)}"
        if not (as_factor or key in self.learned):
            if (times := self._read_times(node.name)) is not None:
                return times
            if column.dtype.kind in "bif":
                cells = column.to_numpy(float, na_value=np.nan)
                return Logical(cells) if column.dtype.kind == "b" else cells
            if not self.training:
                return _convert_labels(node.name, column)
        factor = self._checked_factor(node.name, as_factor)
        known = self.learned.setdefault(
            key, {"levels": [*factor.levels], "ordered": factor.ordered}
        )
        return replace(
            factor.recoded(known["levels"]),
            ordered=known["ordered"],
            is_text=self.training and is_text(column),
            keeps_unused=self.keeps_unused_levels and _is_categorical(column),
        )

    def _read_times(self, name: str) -> Times | None:
        """Read a temporal column in the unit and zone that it had in training."""
        column, key = self.frame[name], f"times of {name_text(name)}"
        if key not in self.learned:
            if self.training and (times := read_times(column)):
                self.learned[key] = {"kind": times.kind, "zone": times.zone}
                return times
            return None
        reference = Times(np.empty(0), **self.learned[key])
        if (times := read_times(column, parse_text=True, reference=reference)) is None:
            raise UnsuitableData(f"must hold {reference.kind}s, as in the model's data.")
        return times

    def labels(self, name: str) -> Factor:
        """A grouping column in each complete row. It may hold labels that training never saw."""
        factor = replace(
            self._checked_factor(name, declared=True),
            keeps_unused=self.keeps_unused_levels and _is_categorical(self.frame[name]),
        )
        return (
            factor
            if self._complete is None
            else replace(factor, codes=factor.codes[self._complete])
        )

    def _checked_factor(self, name: str, declared: bool) -> Factor:
        column = self.frame[name]
        declared |= _is_categorical(column)
        if (name, declared) not in self._factors:
            factor = self._factors[name, declared] = factor_of_column(column)
            if self.training and (is_text(column) or _is_categorical(column)):
                check_text(name, factor, declared)
        return self._factors[name, declared]

    def learn(self, node: Node, compute: Callable[[], Any]) -> Any:
        key = deparse(node)
        if key not in self.learned:
            self.learned[key] = compute()
        return self.learned[key]

    def variable(self, node: Node) -> Variable:
        """The value of `node` in each complete row. It is never missing or infinite."""
        value = evaluate(node, self)
        if isinstance(value, str | tuple) or not any(variables_in(node, self.variables)):
            raise node.error("this must depend on a column of the data.")
        if isinstance(value, Times):
            with reported(node, "the model"):
                value = numbers(value)
        if isinstance(value, Factor):
            value = replace(value, codes=self._kept(value.codes, node))
            self.refuse(node, value.codes < 0, "has no level")
            return value
        cells = self._kept(value.values if isinstance(value, Logical | Matrix) else value, node)
        finite = np.isfinite(cells).reshape(self.size, -1).all(axis=1)
        self.refuse(node, ~finite, "is infinite or undefined")
        return replace(value, values=cells) if isinstance(value, Logical | Matrix) else cells

    def numbers(self, node: Node, role: str) -> Floats:
        with reported(node, f"{role} {deparse(node)}"):
            return numbers(self.variable(node))

    def with_gaps(self, node: Node) -> Floats:
        """Numbers, or NaN where a column that they come from is missing."""
        with reported(node, deparse(node)):
            cells = self.in_each_row(numbers(evaluate(node, self)), node)
        columns = list({name.name for name in variables_in(node, self.variables)})
        is_missing = self.rows[columns].isna().any(axis=1).to_numpy()
        self.refuse(node, ~np.isfinite(cells) & ~is_missing, "is infinite or undefined")
        return cells

    def in_each_row(self, values: Floats, node: Node) -> Floats:
        """A column or a constant, unchecked."""
        return self._kept(values, node) if values.ndim else np.full(self.size, values)

    def refuse(self, node: Node, faulty: NDArray[np.bool_], fault: str, rule: str = "") -> None:
        """Raise an error that names the faulty rows by their index, if there are any."""
        if faulty.any():
            rows = f"{counted(int(faulty.sum()), 'row')} (index {listing(self.rows.index[faulty])})"
            raise node.error(f"{deparse(node)} {fault} in {rows}. {rule}".rstrip(), DataError)

    def _kept(self, cells: NDArray[Any], node: Node) -> NDArray[Any]:
        if np.shape(cells)[:1] != (len(self.frame),):
            raise node.error("this must have one value for each row of the data.")
        return cells if self._complete is None else cells[self._complete]


def _is_categorical(column: pd.Series[Any]) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _convert_labels(name: str, column: pd.Series[Any]) -> Floats | Logical:
    """Read a new column that the model has as numbers or Booleans, but that holds their labels."""
    if get_time_kind(column):
        raise UnsuitableData("holds dates or times, but the model has it as numbers.")
    factor = factor_of_column(column)
    factor = factor.restricted(factor.used_levels)
    values = list(map(parse_number, factor.levels))
    is_boolean = all(level.isalpha() for level in factor.levels)
    if None in values or not (is_boolean or _is_categorical(column)):
        refuse_numbers(name, factor)
        raise UnsuitableData("holds text or categories, but the model has it as numbers.")
    cells = np.array([*values, np.nan])[factor.codes]
    return Logical(cells) if is_boolean else cells


def _complete_rows(frame: pd.DataFrame, may_drop: bool) -> NDArray[np.bool_] | None:
    missing = frame.isna()
    incomplete = missing.any(axis=1).to_numpy()
    if not incomplete.any():
        return None
    counts = ", ".join(f"{name}: {count}" for name, count in missing.sum().items() if count)
    if not may_drop:
        rows = listing(frame.index[incomplete])
        raise DataError(f"the new data has missing values ({counts}) at index {rows}.")
    if incomplete.all():
        raise DataError(f"every row has a missing value ({counts}).")
    warn(
        f"Dropped {incomplete.sum():,} of {len(frame):,} rows for missing values ({counts}).",
        DataWarning,
    )
    return ~incomplete
