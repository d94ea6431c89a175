"""Recognise sums of multiples of parameters, for which priors and densities can be exact."""

from collections.abc import Callable, Sequence

import numpy as np

from bayesreg.design.evaluation import Scope, evaluate_numbers, variables_in
from bayesreg.design.values import Floats
from bayesreg.formula.syntax import Call, Chain, Group, Name, Node, Unary


def _logit(p: Floats) -> Floats:
    return np.log(p) - np.log1p(-p)


# Of the increasing functions that are defined everywhere.
_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "exp": np.log,
    "plogis": _logit,
    "inv_logit": _logit,
}


def linear_difference(left: Node, right: Node, names: Sequence[str]) -> Floats | None:
    """A slope for each name and then a constant, for a sum with the sign of left minus right."""
    with np.errstate(all="ignore"):
        one, other = _linear(left, names), _linear(right, names)
        if one is None and other is not None:
            one, other = _unwrapped(left, other, names)
        elif other is None and one is not None:
            other, one = _unwrapped(right, one, names)
        if one is None or other is None or not np.isfinite(one - other).all():
            return None
        return one - other


def _unwrapped(node: Node, other: Floats, names: Sequence[str]) -> tuple[Floats | None, Floats]:
    """`exp(sum)` against a constant is the sum against its logarithm."""
    while isinstance(node, Group):
        node = node.inner
    if isinstance(node, Call) and node.keywords == (None,) and node.bare_function in _INVERSES:
        inverted = np.r_[other[:-1], _INVERSES[node.bare_function](other[-1:])]
        return None if other[:-1].any() else _linear(node.arguments[0], names), inverted
    return None, other


def _linear(node: Node, names: Sequence[str]) -> Floats | None:
    if next(variables_in(node, names), None) is None:
        value = evaluate_numbers(node, Scope())
        return None if value.ndim else np.append(np.zeros(len(names)), value)
    match node:
        case Name(name=name):
            return np.array([*(float(each == name) for each in names), 0.0])
        case Group(inner=inner) | Unary(operator="+", operand=inner):
            return _linear(inner, names)
        case Unary(operator="-", operand=inner):
            return None if (form := _linear(inner, names)) is None else -form
        case Chain():
            total = _linear(node.operands[0], names)
            for operator, operand in node.steps:
                if total is None or (form := _linear(operand, names)) is None:
                    return None
                total = _combined(operator, total, form)
            return total
    return None


def _combined(operator: str, left: Floats, right: Floats) -> Floats | None:
    if operator in ("+", "-"):
        return left + right if operator == "+" else left - right
    if operator in ("*", "/") and not right[:-1].any():
        return left * right[-1] if operator == "*" else left / right[-1]
    return left[-1] * right if operator == "*" and not left[:-1].any() else None
