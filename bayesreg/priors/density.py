"""The prior of one parameter, read from its text."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bayesreg.design.evaluation import Scope, evaluate, evaluate_numbers, reported
from bayesreg.design.values import Value, numeric_constants
from bayesreg.errors import PriorError, counted, suggestion
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import number_text
from bayesreg.formula.syntax import Call, Name, Node
from bayesreg.priors import shrinkage
from bayesreg.priors.distributions import DISTRIBUTIONS

FLAT = ""
CONSTANT = "constant"
LKJ = "lkj"
DIRICHLET = "dirichlet"
GIVEN = "given"
"""Normal, with a mean and scale that follow from other parameters."""
_ANY_MINIMUM = 1e100  # for min_Y, before there are data
_ARGUMENTS = {name: row.arguments for name, row in DISTRIBUTIONS.items()} | {
    "std_normal": (),
    CONSTANT: ("value",),
    LKJ: ("eta",),
}


@dataclass(frozen=True)
class Density:
    """A distribution truncated to bounds. Equal priors compare equal however they were typed."""

    name: str = FLAT
    arguments: tuple[float, ...] = ()
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def is_proper(self) -> bool:
        return self.name != FLAT or math.isfinite(self.upper - self.lower)

    def __str__(self) -> str:
        call = f"{self.name}({', '.join(map(number_text, self.arguments))})"
        bounds = {"lb": self.lower, "ub": self.upper}
        stated = [f"{name}={number_text(at)}" for name, at in bounds.items() if math.isfinite(at)]
        return ", ".join([call if self.name else "flat", *stated])


@lru_cache(maxsize=1024)
def read_density(text: str, min_y: float = _ANY_MINIMUM) -> Density:
    """The distribution that `text` names, bounded by its own support."""
    if not text.strip():
        return Density()
    node = parse(text, PriorError)
    if not isinstance(node, Call):
        raise node.error('a prior is a distribution such as "normal(0, 1)", or "" for flat.')
    name = node.function.replace("lkj_corr_cholesky", LKJ).replace("lkj_corr", LKJ)
    if name == DIRICHLET:
        return Density(name, _concentrations(node))
    if name in shrinkage.DEFAULTS:
        return Density(name, shrinkage.read_arguments(node))
    if name not in _ARGUMENTS:
        known = [*_ARGUMENTS, DIRICHLET, *shrinkage.DEFAULTS]
        advice = suggestion(name, known) or f" The priors are {', '.join(known)}."
        raise node.error(f"there is no prior distribution {name!r}.{advice}")
    expected = _ARGUMENTS[name]
    if len(node.arguments) != len(expected) or any(node.keywords):
        usage = f"{name}({', '.join(expected)})"
        raise node.error(f"{usage} takes {counted(len(expected), 'argument')}, without names.")
    arguments = tuple(_number(argument, min_y) for argument in node.arguments)
    positive = DISTRIBUTIONS[name].positive if name in DISTRIBUTIONS else ("eta",)
    for argument, value, place in zip(expected, arguments, node.arguments, strict=True):
        if not math.isfinite(value) or (argument in positive and value <= 0):
            rule = "positive and finite" if argument in positive else "finite"
            raise place.error(f"{argument} of {name} must be {rule}, not {number_text(value)}.")
    if name in (CONSTANT, LKJ):
        return Density(name, arguments)
    if name == "std_normal":
        name, arguments = "normal", (0.0, 1.0)
    lower, upper = DISTRIBUTIONS[name].support(*arguments)
    if lower >= upper:
        raise node.error(f"the lower end of {name} must be below its upper end.")
    return Density(name, arguments, lower, upper)


@lru_cache(maxsize=1024)
def read_bound(text: str, min_y: float = _ANY_MINIMUM) -> float:
    return _number(parse(text, PriorError), min_y)


def _concentrations(node: Call) -> tuple[float, ...]:
    with reported(node, "dirichlet()"):
        found = [numeric_constants(evaluate(x, Scope()), "its argument") for x in node.arguments]
    if any(node.keywords) or not found or not all(0 < x < math.inf for own in found for x in own):
        raise node.error("dirichlet() takes positive concentrations, as in dirichlet(c(2, 1, 1)).")
    return tuple(x for own in found for x in own)


class _Constants(Scope):
    def __init__(self, min_y: float) -> None:
        self.min_y = min_y

    def read(self, node: Name, as_factor: bool) -> Value:
        return np.array(self.min_y) if node.name == "min_Y" else super().read(node, as_factor)


def _number(node: Node, min_y: float) -> float:
    value = evaluate_numbers(node, _Constants(min_y))
    if value.ndim or math.isnan(value):
        raise node.error("this is not a number.")
    return float(value)
