"""What the functions around a column in a formula imply for its scale and its levels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesreg.design.evaluation import evaluate, evaluate_numbers
from bayesreg.design.factor_functions import FACTOR_FUNCTIONS
from bayesreg.design.frames import Source
from bayesreg.design.table import Learned, Table
from bayesreg.design.values import Factor, Floats, factor
from bayesreg.formula.calls import is_call
from bayesreg.formula.syntax import Call, Chain, Group, Name, Node, Unary

LOGARITHMS = ("log", "log2", "log10", "log1p")
# Within a logarithm these are constants, since they are learned from the training data.
_SUMMARIES = ("mean", "median", "quantile", "sum", "var", "sd", "min", "max")


@dataclass(frozen=True)
class LinearScale:
    def forward(self, values: ArrayLike) -> Floats:
        return np.asarray(values, float)

    def inverse(self, values: ArrayLike) -> Floats:
        return np.asarray(values, float)


@dataclass(frozen=True)
class LogScale:
    """`log(sign * (x - origin)) * sign`, which increases with x."""

    origin: float
    sign: float

    def forward(self, values: ArrayLike) -> Floats:
        return self.sign * np.log(self.sign * (np.asarray(values, float) - self.origin))

    def inverse(self, values: ArrayLike) -> Floats:
        return self.origin + self.sign * np.exp(self.sign * np.asarray(values, float))


type Scale = LinearScale | LogScale


def list_varying_names(node: Node, *skipped_functions: str) -> Iterator[str]:
    """Yield the names under `node`, except within `skipped_functions` or a summary such as `mean`."""
    if isinstance(node, Name):
        yield node.name
    elif not is_call(node, *_SUMMARIES, *skipped_functions):
        for child in node.children:
            yield from list_varying_names(child, *skipped_functions)


def find_scale(
    name: str,
    nodes: Sequence[Node],
    rows: pd.DataFrame,
    learned: Learned,
    numbers: Floats,
    from_numbers: Callable[[Any], Any],
) -> Scale:
    """Return a `LogScale` if column `name` enters `nodes` only as `log(a * name + b)`.

    `numbers` are its values, and `from_numbers` converts numbers to its type.
    """
    calls = [call for node in nodes for call in _find_enclosing_logarithms(node, name, rows)]
    if not calls or None in calls:
        return LinearScale()
    # The argument is affine, so its values at 0 and 1 are b and a + b.
    probe = rows.iloc[[0, 0]].assign(**{name: from_numbers([0.0, 1.0])})
    table, scales = Table(probe, learned, training=False, optional=probe.columns), []
    for call in filter(None, calls):
        intercept, at_one = evaluate_numbers(_get_operand(call), table) + is_call(call, "log1p")
        if at_one == intercept:
            return LinearScale()
        slope = at_one - intercept
        scales.append(LogScale(float(-intercept / slope), float(np.sign(slope))))
    parameters = np.array([(scale.origin, scale.sign) for scale in scales])
    with np.errstate(all="ignore"):  # ifelse() can guard a logarithm of values outside its domain
        is_defined = np.isfinite(scales[0].forward(numbers)).all()
    return (
        scales[0]
        if is_defined and np.allclose(parameters, parameters[0], 1e-9, 0)
        else LinearScale()
    )


def _find_enclosing_logarithms(node: Node, name: str, rows: pd.DataFrame) -> Iterator[Call | None]:
    """Yield, for each use of `name`, the logarithm of an affine function of it, or None."""
    columns = {column for column in list_varying_names(node) if column in rows}
    if name not in columns:
        return
    is_logarithm = is_call(node, *LOGARITHMS) and columns == {name}
    if is_logarithm and isinstance(node, Call) and _compute_degree(_get_operand(node), name) == 1:
        yield node
    elif isinstance(node, Name):
        yield None
    else:
        for child in node.children:
            yield from _find_enclosing_logarithms(child, name, rows)


def _get_operand(call: Call) -> Node:
    """Return the argument `x` of a logarithm, which may follow `base =`."""
    return call.arguments[call.keywords.index("x" if "x" in call.keywords else None)]


def _compute_degree(node: Node, name: str) -> float:
    """Return the degree of `node` as a polynomial in `name` under +, -, * and /, or infinity."""
    if name not in list_varying_names(node):
        return 0
    degrees = [_compute_degree(child, name) for child in node.children]
    match node:
        case Name():
            return 1
        case (
            Group() | Unary(operator="+" | "-") | Call(bare_function="I" | "as.numeric" | "as.Date")
        ):
            return degrees[0]
        case Chain(operators=operators) if set(operators) <= {"+", "-"}:
            return max(degrees)
        case Chain(operators=operators) if all(
            operator == "*" or (operator == "/" and not degree)
            for operator, degree in zip(operators, degrees[1:], strict=True)
        ):
            return sum(degrees)
    return np.inf


def is_recoding(node: Node, name: str) -> bool:
    """Return whether `node` is column `name` within any calls such as `relevel()` or `factor()`."""
    if isinstance(node, Group):
        return is_recoding(node.inner, name)
    if not isinstance(node, Call):
        return isinstance(node, Name) and node.name == name
    is_factor_call = node.bare_function in FACTOR_FUNCTIONS.keys() - {"interaction"}
    return is_factor_call and any(is_recoding(argument, name) for argument in node.arguments)


@dataclass(frozen=True, eq=False)
class Recoding:
    """An expression for which `is_recoding` holds."""

    node: Node
    learned: Learned

    def apply(self, column: pd.Series[Any]) -> Factor:
        """Return the expression's value, with the base level of treatment contrasts first."""
        frame = Source(column.to_frame()).select([str(column.name)])
        table = Table(frame, self.learned, training=False, optional=frame.columns)
        result = factor(evaluate(self.node, table, as_factor=True))
        if result.coding is None:
            return result
        levels = result.levels
        codes = result.coding(levels).columns(np.arange(len(levels)), levels)
        base_indices = np.flatnonzero(~codes.any(axis=1))
        if len(base_indices) != 1 or not np.isin(codes, (0, 1)).all():
            return result
        return result.restricted(list(dict.fromkeys([levels[base_indices[0]], *levels])))
