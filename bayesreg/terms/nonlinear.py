"""A parameter that is arithmetic on other parameters and on columns."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from math import log, pi, sqrt
from operator import add, ge, gt, le, lt, mul, pow, sub, truediv
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design import values as v
from bayesreg.design.evaluation import evaluate, reported
from bayesreg.design.table import Table
from bayesreg.design.values import Factor, Floats
from bayesreg.errors import counted, suggestion
from bayesreg.formula.algebra import is_bar
from bayesreg.formula.parser import COMPARISONS, parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.syntax import Call, Chain, Group, Literal, Name, Node, Unary
from bayesreg.terms.base import Arrays, Given, Target, Term, alone_and_in_pairs


def special_functions(xp: Any) -> Any:
    if xp is not np:
        return xp
    import scipy.special

    return scipy.special


def _same(name: str) -> Callable[..., Any]:
    return lambda xp, x: getattr(xp, name)(x)


def _softplus(xp: Any, x: Any) -> Any:
    return np.logaddexp(0, x) if xp is np else xp.softplus(x)


def _log_gamma(xp: Any, x: Any) -> Any:
    """log|gamma(x)|. The kernel's function needs x >= 0, so negative x are reflected."""
    if xp is np:
        return special_functions(xp).gammaln(x)
    positive = xp.gammaln(xp.where(x < 0, 1 - x, x))
    return xp.where(
        x < 0, log(pi) - xp.log(xp.abs(xp.sin(pi * (x - xp.floor(x))))) - positive, positive
    )


_TRIAL_COUNT = 32
_LARGE_EXPONENT = 700
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": add, "-": sub, "*": mul, "/": truediv, "^": pow},
    **{"<": lt, ">": gt, "<=": le, ">=": ge},
}
# Under the names of Stan, which brms uses here, and under R's.
_SPELLINGS: dict[str, Callable[..., Any]] = {
    **{
        name: _same(name)
        for name in ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "sinh", "cosh")
    },
    **{name: _same(f"arc{name[1:]}") for name in ("asin", "acos", "atan", "asinh", "atanh")},
    "tanh": _same("tanh"),
    "abs fabs": _same("abs"),
    "I": lambda xp, x: x,
    "log2": lambda xp, x: xp.log(x) / log(2),
    "log10": lambda xp, x: xp.log(x) / log(10),
    "log1m": lambda xp, x: xp.log1p(-x),
    "log1p_exp softplus": _softplus,
    "square": lambda xp, x: x * x,
    "inv": lambda xp, x: 1 / x,
    "pow": lambda xp, x, y: x**y,
    "inv_logit plogis": lambda xp, x: special_functions(xp).expit(x),
    "logit qlogis": lambda xp, x: xp.log(x) - xp.log1p(-x),
    "inv_cloglog": lambda xp, x: -xp.expm1(-xp.exp(x)),
    "Phi pnorm": lambda xp, x: special_functions(xp).erfc(-x / sqrt(2)) / 2,
    "erf": lambda xp, x: special_functions(xp).erf(x),
    "lgamma": _log_gamma,
    "step": lambda xp, x: 1.0 * (x >= 0),
    # Stan's ignore a NaN, and R's return it.
    "fmin": lambda xp, x, y: xp.where((x <= y) | xp.isnan(y), x, y),
    "fmax": lambda xp, x, y: xp.where((x >= y) | xp.isnan(y), x, y),
    "pmin": lambda xp, x, y: xp.where((x <= y) | xp.isnan(x), x, y),
    "pmax": lambda xp, x, y: xp.where((x >= y) | xp.isnan(x), x, y),
    "ifelse": lambda xp, test, yes, no: xp.where(test, yes, no),
}
_FUNCTIONS = {name: function for names, function in _SPELLINGS.items() for name in names.split()}
_ONLY_HERE = {"fabs", "log1m", "log1p_exp", "softplus", "square", "inv", "pow", "inv_cloglog"}
_ONLY_HERE |= {"Phi", "erf", "lgamma", "step", "fmin", "fmax"}


class Arithmetic:
    """A right-hand side, split into its columns and a form that names neither them nor parameters.

    Whatever holds no parameter is a column, so all that works in a linear formula works in it.
    """

    def __init__(self, node: Node, known: Collection[str]) -> None:
        self._known = known
        self.columns: list[Node] = []
        self.parameters: list[str] = []
        self.form = self._form(node)

    def _is_column(self, node: Node) -> bool:
        return not any(
            (isinstance(each, Name) and each.name in self._known)
            or (isinstance(each, Chain) and is_bar(each) and isinstance(each.operands[0], Literal))
            or (isinstance(each, Call) and each.bare_function in _ONLY_HERE)
            for each in node.walk()
        )

    def _form(self, node: Node) -> str:
        if self._is_column(node):
            return f"x{_place(self.columns, node)}"
        match node:
            case Name(name=name):
                return f"p{_place(self.parameters, name)}"
            case Group(inner=inner):
                return f"({self._form(inner)})"
            case Unary(operator="+" | "-" as operator, operand=operand):
                return operator + self._form(operand)
            case Chain(operators=("^",), operands=(base, Literal(value=2.0))):
                return f"square({self._form(base)})"
            case Chain(operators=operators) if set(operators) <= _OPERATORS.keys() and (
                len(operators) == 1 or operators[0] not in COMPARISONS
            ):
                first = self._form(node.operands[0])
                return first + "".join(f" {each} {self._form(x)}" for each, x in node.steps)
            case Call(bare_function=name) if name in _FUNCTIONS:
                count = _FUNCTIONS[name].__code__.co_argcount - 1
                if any(node.keywords) or len(node.arguments) != count:
                    raise node.error(
                        f"{name}() takes {counted(count, 'argument')} here, without names."
                    )
                return f"{name}({', '.join(map(self._form, node.arguments))})"
            case Call(bare_function=name):
                raise node.error(
                    f"{name}() of a parameter is not supported.{suggestion(name, _FUNCTIONS)} "
                    f"There are {', '.join(_FUNCTIONS)}."
                )
        raise node.error(
            "a non-linear formula is arithmetic. Group-level and other terms belong in the formulas "
            "of its parameters."
        )


def _place(items: list[Any], item: Any) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)


class Nonlinear(Term, frozen=True):
    target: Target
    arithmetic: str
    parameter_slots: tuple[str, ...]
    columns: tuple[str, ...]

    feature = "non-linear formulas"

    @property
    def slots(self) -> tuple[str, ...]:
        return (self.target.slot,)

    @property
    def needs(self) -> tuple[str, ...]:
        return self.parameter_slots

    @property
    def form(self) -> str:
        return self.arithmetic

    @property
    def uses(self) -> dict[str, Any]:
        return {}

    @property
    def expressions(self) -> list[str]:
        return list(self.columns)

    @property
    def effects_of(self) -> list[list[str]]:
        names = (
            deparse(x) for text in self.columns for x in parse(text).walk() if isinstance(x, Name)
        )
        return alone_and_in_pairs(list(dict.fromkeys(names)))

    def arrays(self, table: Table) -> Arrays:
        """The offset is zero. The search for a mode shifts the result by it."""
        nodes = {f"x{j}": parse(text) for j, text in enumerate(self.columns)}
        columns = {name: _column(node, table) for name, node in nodes.items()}
        is_undefined = self._find_undefined_rows(columns, table.size)
        for name, node in nodes.items():
            table.refuse(
                node,
                is_undefined & ~np.isfinite(columns[name]),
                "is infinite or undefined",
                f"So is the formula of {self.target.name} there.",
            )
        return columns | {"offset": np.zeros(table.size)}

    def _find_undefined_rows(self, columns: Arrays, row_count: int) -> NDArray[np.bool_]:
        """Return where a column is not finite, and no trial parameters give a finite result.

        A non-linear parameter may be infinite, because the formula that reads it can saturate.
        """
        is_undefined = np.zeros(row_count, bool)
        for column in columns.values():
            is_undefined |= ~np.isfinite(column)
        generator = np.random.default_rng(0)
        for trial in range(_TRIAL_COUNT):
            if not (rows := np.flatnonzero(is_undefined)).size:
                break
            values = generator.uniform(-2 * (trial % 2), 2, (len(self.parameter_slots), 1))
            operands = {name: column[rows] for name, column in columns.items()}
            result = _evaluate_array(self.form, _name_parameters(values) | operands)
            is_undefined[rows] = np.isnan(result) if self.target.nlpar else ~np.isfinite(result)
        return is_undefined

    @staticmethod
    def contribution(p: Given) -> Any:
        operands = _name_parameters(p.needed) | dict(p.arrays)
        offset = operands.pop("offset")
        if p.xp is np:
            return _evaluate_array(p.form, operands) + offset
        from bayesreg.loops.guards import guard_gradient

        return guard_gradient(partial(_evaluate_node, parse(p.form)), operands) + offset


def _name_parameters(totals: Iterable[Any]) -> dict[str, Any]:
    return {f"p{j}": total for j, total in enumerate(totals)}


def _evaluate_node(node: Node, operands: Mapping[str, Any], xp: Any) -> Any:
    """log(u + exp(z)) and n / (u + n) are computed in forms that do not overflow."""

    def evaluate_child(child: Node) -> Any:
        return _evaluate_node(child, operands, xp)

    match node:
        case Name(name=name):
            return operands[name]
        case Unary(operator="-"):
            return -evaluate_child(node.operand)
        case Call(
            function="log",
            arguments=(
                Chain(
                    operators=("+",),
                    operands=(addend, Call(function="exp", arguments=(exponent,)))
                    | (Call(function="exp", arguments=(exponent,)), addend),
                ),
            ),
        ):
            u, z = evaluate_child(addend), evaluate_child(exponent)
            return xp.where(
                z > _LARGE_EXPONENT, z + xp.log1p(u * xp.exp(-z)), xp.log(u + xp.exp(z))
            )
        case Call(function="log1p", arguments=(Call(function="exp", arguments=(exponent,)),)):
            return _softplus(xp, evaluate_child(exponent))
        case Chain(
            operators=("/",) | (*_, "*", "/"),
            operands=(*factors, numerator, Group(inner=Chain(operators=("+",), operands=(a, b)))),
        ) if numerator in (a, b) and not isinstance(numerator, Name):
            n, u = evaluate_child(numerator), evaluate_child(b if numerator == a else a)
            is_large = xp.abs(n) > xp.abs(u)
            ratio = xp.where(is_large, 1.0, n) / xp.where(is_large, 1 + u / n, u + n)
            return _apply_operators(node.operators[:-1], [*map(evaluate_child, factors), ratio])
        case Chain():
            result = _apply_operators(node.operators, list(map(evaluate_child, node.operands)))
            return 1.0 * result if node.operators[0] in COMPARISONS else result
        case Call():
            return _FUNCTIONS[node.function](xp, *map(evaluate_child, node.arguments))
    return evaluate_child(node.children[0])


def _apply_operators(operators: Sequence[str], values: Sequence[Any]) -> Any:
    result = values[0]
    for operator, operand in zip(operators, values[1:], strict=True):
        result = _OPERATORS[operator](result, operand)
    return result


def _evaluate_array(form: str, operands: Mapping[str, Floats]) -> Floats:
    with np.errstate(all="ignore"):
        return _evaluate_node(parse(form), operands, np)


def _column(node: Node, table: Table) -> Floats:
    """It may be infinite or NaN, as log(dose) is at a dose of 0."""
    with reported(node, deparse(node)):
        value = evaluate(node, table)
        if isinstance(value, Factor):
            raise v.UnsuitableData(
                "is a factor, which has no arithmetic. Put it in the formula of a parameter, or "
                f'compare it with a level, as in ({deparse(node)} == "{value.levels[-1]}").'
            )
        return np.array(table.in_each_row(v.numbers(value), node))
