"""The values of the predictors at which a model's terms are defined."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.design.evaluation import evaluate
from bayesreg.design.frames import Source
from bayesreg.design.table import Learned, Table, columns_in
from bayesreg.design.times import get_time_kind
from bayesreg.design.values import Factor, Logical, Matrix, numbers
from bayesreg.effects.transformations import LOGARITHMS, list_varying_names
from bayesreg.errors import DataError
from bayesreg.formula.parser import parse
from bayesreg.formula.syntax import Call, Chain, Literal, Node
from bayesreg.terms import ApproximateProcess, Nonlinear, Smooth
from bayesreg.terms.base import Term
from bayesreg.terms.gaussian_process import process_inputs

# Defined for all real numbers, and without boundary knots.
_TOTAL_FUNCTIONS = {
    *("I", "scale", "poly", "abs", "sign", "exp", "expm1", "sin", "cos", "atan", "sinh", "cosh"),
    *("tanh", "asinh", "plogis", "inv_logit", "pnorm", "pmin", "pmax", "ifelse", "as.numeric"),
    *("floor", "ceiling", "round", "trunc", "as.Date"),
}


def is_total(node: Node, name: str, extra_functions: Iterable[str] = ()) -> bool:
    """Return whether `node` is defined at every real value of column `name`."""
    if name not in list_varying_names(node):
        return True
    if isinstance(node, Call) and node.bare_function not in {*_TOTAL_FUNCTIONS, *extra_functions}:
        return False
    for operator, operand in node.steps if isinstance(node, Chain) else ():
        if operator == "/" and name in list_varying_names(operand):
            return False
        if operator == "^" and not (isinstance(operand, Literal) and operand.value in range(100)):
            return False
    return all(is_total(child, name, extra_functions) for child in node.children)


class Domain:
    """Of the `terms` that a result depends on."""

    def __init__(self, terms: Sequence[Term], learned: Learned, rows: pd.DataFrame) -> None:
        self._terms, self._learned, self._columns = terms, learned, rows.columns
        # A non-linear formula can be finite where its columns are not, so they do not restrict it.
        linear_terms = (term for term in terms if not isinstance(term, Nonlinear))
        self._nodes = {text: parse(text) for term in linear_terms for text in term.expressions}
        numeric_columns = {
            name for name in rows if rows[name].dtype.kind in "if" or get_time_kind(rows[name])
        }
        self._partial_expressions = [
            text
            for text, node in self._nodes.items()
            if not all(
                is_total(node, name) for name in numeric_columns & {*list_varying_names(node)}
            )
        ]
        parts = (
            part
            for term in terms
            for design in term.designs
            for row in design.terms
            for part in row
        )
        self._levels = {part.expression: part.levels for part in parts if part.levels}

    def is_in_nonlinear_term(self, name: str) -> bool:
        """Return whether the domain of column `name` may depend on parameters, and is not known."""
        return self._is_in_term(name, Nonlinear)

    def restricts(self, name: str) -> bool:
        """Return whether `find_valid_rows` depends on column `name`."""
        is_partial = name in columns_in(self._partial_expressions, self._columns)
        return is_partial or self._is_in_term(name, ApproximateProcess)

    def allows_extrapolation(self, name: str, is_log_scale: bool) -> bool:
        """Return whether default values of column `name` may lie outside its observed range."""
        logarithms = LOGARITHMS * is_log_scale
        return not self._is_in_term(name, Nonlinear, Smooth, ApproximateProcess) and all(
            is_total(node, name, logarithms) for node in self._nodes.values()
        )

    def _is_in_term(self, name: str, *term_types: type[Term]) -> bool:
        terms = (term for term in self._terms if isinstance(term, term_types))
        return any(name in columns_in(term.expressions, self._columns) for term in terms)

    def find_valid_rows(self, frame: pd.DataFrame) -> NDArray[np.bool_]:
        """Return whether all terms are defined in each row. A missing value counts as valid."""
        is_valid = np.ones(len(frame), bool)
        for text in self._partial_expressions:
            if (table := self._read_columns(frame, [text])) is not None:
                is_missing = table.frame.isna().to_numpy().any(axis=1)
                is_valid &= self._find_defined_rows(text, table) | is_missing
        for term in self._terms:
            if not (isinstance(term, ApproximateProcess) and is_valid.any()):
                continue
            if (table := self._read_columns(frame[is_valid], term.expressions)) is not None:
                points, weights = process_inputs(term.covariates, term.by, term.level, table)
                is_outside = np.abs(points - term.centre) / term.unit > term.boundary
                is_valid[is_valid] = ~is_outside.any(axis=1) | (weights == 0)
        return is_valid

    def _read_columns(self, frame: pd.DataFrame, expressions: list[str]) -> Table | None:
        columns, source = columns_in(expressions, self._columns), Source(frame)
        if not set(columns) <= set(source.names):
            return None
        return Table(source.select(columns), self._learned, training=False, optional=columns)

    def _find_defined_rows(self, text: str, table: Table) -> NDArray[np.bool_]:
        try:
            value = evaluate(self._nodes[text], table)
        except DataError:
            # factor() of a computed number raises for all rows if one is an unknown level: bisect.
            if len(table.frame.drop_duplicates()) == 1:
                return np.zeros(table.size, bool)
            halves = table.frame.iloc[: table.size // 2], table.frame.iloc[table.size // 2 :]
            tables = (
                Table(half, self._learned, training=False, optional=table.variables)
                for half in halves
            )
            return np.concatenate([self._find_defined_rows(text, half) for half in tables])
        if isinstance(value, Factor):
            return value.restricted(self._levels.get(text, value.levels)).codes >= 0
        cells = value.values if isinstance(value, Logical | Matrix) else numbers(value)
        return np.isfinite(cells).reshape(table.size, -1).all(axis=1)
