"""Evaluate a syntax tree by walking it over a table of known functions."""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from bayesreg.design import operators
from bayesreg.design.bases import BASES
from bayesreg.design.factor_functions import BINNING, CONTRAST_FUNCTIONS, FACTOR_FUNCTIONS
from bayesreg.design.functions import FUNCTIONS, bind_columns
from bayesreg.design.values import (
    Factor,
    Floats,
    Logical,
    Unsuitable,
    UnsuitableData,
    Value,
    numbers,
)
from bayesreg.errors import DataError, suggestion
from bayesreg.formula.parser import COMPARISONS
from bayesreg.formula.syntax import Call, Chain, Group, Literal, Name, Node, Unary

MAX_CONSTANTS = 250_000
_TABLE = FUNCTIONS | FACTOR_FUNCTIONS | CONTRAST_FUNCTIONS | BINNING | BASES
# A column of the same name takes precedence, as a variable does in R.
_CONSTANTS: dict[str, Value] = {
    "pi": np.array(np.pi),
    "Inf": np.array(np.inf),
    "T": Logical(np.array(1.0)),
    "F": Logical(np.array(0.0)),
    **{name: name for name in CONTRAST_FUNCTIONS},
}
_SHORT_CONTRASTS = {name.removeprefix("contr."): name for name in CONTRAST_FUNCTIONS}


class Scope:
    """Where names get their values. This base has no variables, and serves for constants."""

    variables: Collection[str] = ()
    keeps_unused_levels = False

    def read(self, node: Name, as_factor: bool) -> Value:
        """The value of a name that is not a constant. `as_factor` says that levels are meant."""
        raise node.error(f"expected a number, but found the name {node.name!r}.")

    def learn(self, node: Node, compute: Callable[[], Any]) -> Any:
        raise node.error(
            "this function summarises a column of data, so it cannot be used here. "
            "For the smaller or larger of two values, use pmin() or pmax()."
        )


def variables_in(node: Node, columns: Collection[str]) -> Iterator[Name]:
    """The names under `node` that have to be columns."""
    if isinstance(node, Name) and (node.name in columns or node.name not in _CONSTANTS):
        yield node
    for child in node.children:
        if not _short_contrasts(node, child):
            yield from variables_in(child, columns)


def evaluate(node: Node, scope: Scope, as_factor: bool = False) -> Value:
    match node:
        case Literal(value=bool(value)):
            return Logical(np.array(float(value)))
        case Literal(value=value):
            return value if isinstance(value, str) else np.array(value)
        case Name(name=name) if name in _CONSTANTS and name not in scope.variables:
            return _CONSTANTS[name]
        case Name():
            with reported(node, f"column {node.name!r}"):
                return scope.read(node, as_factor)
        case Group(inner=inner):
            return evaluate(inner, scope, as_factor)
        case Unary(operator=operator, operand=operand):
            with reported(node, repr(operator)):
                return operators.prefix(operator, evaluate(operand, scope))
        case Chain(operators=(first, _, *_)) if first in COMPARISONS:
            raise node.error("comparisons cannot be chained here. Join them with &.")
        case Chain():
            result = evaluate(node.operands[0], scope)
            for operator, operand in node.steps:
                with reported(node, repr(operator)):
                    result = operators.infix(operator, result, evaluate(operand, scope))
            return result
    assert isinstance(node, Call)
    with reported(node, f"{node.function}()"):
        return _call(node, scope)


def evaluate_numbers(node: Node, scope: Scope) -> Floats:
    with reported(node, "this"):
        return np.asarray(numbers(evaluate(node, scope)))


@contextmanager
def reported(node: Node, subject: str) -> Iterator[None]:
    """Turn `Unsuitable` into an error that underlines `node`."""
    try:
        # Callers look for values that are not finite, and can then name the rows.
        with np.errstate(all="ignore"):
            yield
    except Unsuitable as problem:
        is_data = isinstance(problem, UnsuitableData)
        raise node.error(f"{subject} {problem}", DataError if is_data else None) from None


def _short_contrasts(parent: Node, child: Node) -> str | None:
    """R lets `C(x, sum)` stand for `C(x, contr.sum)`."""
    if not (isinstance(parent, Call) and parent.bare_function == "C"):
        return None
    is_choice = isinstance(child, Name) and child is not parent.arguments[0]
    return _SHORT_CONTRASTS.get(child.span.text) if is_choice else None


def _call(node: Call, scope: Scope) -> Value:
    name = node.bare_function
    if name not in _TABLE:
        advice = suggestion(name.rpartition(".")[2], _TABLE) or " Compute it as a column instead."
        raise node.error(f"there is no function {node.function!r}.{advice}")
    values: list[Any] = []
    constants = 0
    for j, argument in enumerate(node.arguments):
        as_factor = name in FACTOR_FUNCTIONS and (j == 0 or name == "interaction")
        values.append(_short_contrasts(node, argument) or evaluate(argument, scope, as_factor))
        constants += len(values[-1]) if isinstance(values[-1], tuple) else 0
        if constants > MAX_CONSTANTS:
            raise Unsuitable(f"takes up to {MAX_CONSTANTS:,} constants. Compute it as a column.")
    function = _TABLE[name]
    if "learn" in _parameters(function):
        values, keywords = [partial(scope.learn, node), *values], (None, *node.keywords)
    else:
        keywords = node.keywords
    if name == "cbind":
        return bind_columns(values, _label_columns(node, scope))
    result = _apply(function, keywords, values)
    if isinstance(result, Factor):
        result = replace(result, keeps_unused=scope.keeps_unused_levels)
    return np.asarray(result) if isinstance(result, np.generic) else result


def _label_columns(node: Call, scope: Scope) -> list[str]:
    """Return R's label for each argument of `cbind`: its keyword, its column name, or nothing."""
    return [
        keyword or (x.name if isinstance(x, Name) and x.name in scope.variables else "")
        for keyword, x in zip(node.keywords, node.arguments, strict=True)
    ]


@cache
def _parameters(function: Callable[..., Value]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def _apply(
    function: Callable[..., Value], keywords: tuple[str | None, ...], values: list[Any]
) -> Value:
    """Match arguments as R does: by name first, and then the rest by position."""
    parameters = _parameters(function).values()
    by_name = {key.replace(".", "_"): x for key, x in zip(keywords, values, strict=True) if key}
    by_position = [x for key, x in zip(keywords, values, strict=True) if not key]
    mismatched = len(by_name) + len(by_position) < len(values) or "learn" in by_name
    ordered = []
    for parameter in parameters:
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and by_position:
            named = parameter.name in by_name
            ordered.append(by_name.pop(parameter.name) if named else by_position.pop(0))
    try:
        inspect.Signature(list(parameters)).bind(*ordered, *by_position, **by_name)
    except TypeError:
        mismatched = True
    if mismatched:
        names = (
            "..." if p.kind is p.VAR_POSITIONAL else p.name.replace("_", ".")
            for p in parameters
            if p.name != "learn" and p.kind is not p.VAR_KEYWORD
        )
        raise Unsuitable(f"takes the arguments ({', '.join(names)}).")
    return function(*ordered, *by_position, **by_name)
