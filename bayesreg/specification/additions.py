"""What can follow the response and a bar: trials, weights, se, rate, cens, trunc and mi."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesreg.design import values as v
from bayesreg.design.evaluation import Scope, evaluate, reported
from bayesreg.design.table import Table
from bayesreg.design.values import Factor, Floats
from bayesreg.errors import suggestion
from bayesreg.families.registry import Family
from bayesreg.formula.calls import is_call
from bayesreg.formula.printing import deparse
from bayesreg.formula.syntax import Call, Chain, Name, Node

LEFT, OBSERVED, RIGHT, INTERVAL = -1, 0, 1, 2
_CENSORING = {"left": LEFT, "none": OBSERVED, "right": RIGHT, "interval": INTERVAL}

# For each function, our name for each of brms's arguments, in order.
_FUNCTIONS = {
    "trials": {"x": "trials"},
    "weights": {"x": "weights", "scale": "scale"},
    "se": {"x": "se", "sigma": "sigma"},
    "rate": {"denom": "rate"},
    "cens": {"x": "cens", "y2": "y2"},
    "trunc": {"lb": "lb", "ub": "ub"},
    "mi": {"sdy": "sdy"},
}
_RULES: dict[str, tuple[Callable[[Floats], NDArray[np.bool_]], str]] = {
    "trials": (
        lambda x: (x >= 0) & (x == np.floor(x)) & (x < 2**53),
        "Trials are whole numbers from 0.",
    ),
    "weights": (lambda x: (x >= 0) & (x < np.inf), "Weights are finite numbers from 0."),
    "se": (lambda x: (x >= 0) & (x < np.inf), "Standard errors are finite numbers from 0."),
    "rate": (lambda x: (x > 0) & (x < np.inf), "A rate's denominator is finite and above 0."),
    "cens": (
        lambda x: np.isin(x, list(_CENSORING.values())),
        'Censoring is "left", "none", "right" or "interval", or -1, 0, 1 or 2. True means right.',
    ),
    "lb": (lambda x: x < np.inf, "A lower bound is a number or -Inf."),
    "ub": (lambda x: x > -np.inf, "An upper bound is a number or Inf."),
}
NAMES = (*_RULES, "y2")
IMPUTED_SCALES = {(-np.inf, np.inf): "identity", (0, np.inf): "log", (0, 1): "logit"}
"""By support, the link under which an unknown response is free."""


@dataclass(frozen=True)
class Left:
    response: Node
    additions: dict[str, Node]
    scales_weights: bool = False
    keeps_sigma: bool = True
    is_imputed: bool = False
    noise: Node | None = None
    """The standard errors in `mi()`."""


def read_left(node: Node, family: Family | None) -> Left:
    """Without a family, every addition is allowed."""
    is_split = isinstance(node, Chain) and node.operators == ("|",)
    response, *after = node.children if is_split else (node,)
    if family and family.definition.is_composition:
        if not is_call(response, "cbind") or len(response.children) < 2:
            raise response.error(
                f"the {family.family} family needs a column for each category, as in cbind(a, b, c)."
            )
    elif isinstance(response, Call) and response.function in ("cbind", "mvbind", "Surv"):
        raise response.error(
            f"{response.function}() as a response is not supported here. For successes out of n write "
            "y | trials(n), for survival times time | cens(censored), and for several responses "
            "mvbind(a, b)."
        )
    is_sum = bool(after) and isinstance(after[0], Chain) and set(after[0].operators) <= {"+", "*"}
    given: dict[str, Node] = {}
    for call in after[0].children if is_sum else after:
        own = _arguments(call, family)
        own |= {"mi": call} if is_call(call, "mi", "resp_mi") else {}
        if given.keys() & own.keys():
            raise call.error("this addition is given twice.")
        given |= own
    if family and "trials" in family.definition.additions and "trials" not in given:
        raise node.error(
            f"the {family.family} family needs the number of trials, as in y | trials(n). "
            'For a response of 0 and 1, use family="bernoulli".'
        )
    scale, sigma = (_switch(given.pop(name, None)) for name in ("scale", "sigma"))
    imputed, noise = given.pop("mi", None), given.pop("sdy", None)
    if imputed and given.keys() & {"cens", "lb", "ub", "weights"}:
        raise imputed.error("mi() is not supported together with cens(), trunc() or weights().")
    return Left(response, given, scale, sigma or "se" not in given, bool(imputed), noise)


def _arguments(call: Node, family: Family | None) -> dict[str, Node]:
    name = call.bare_function.removeprefix("resp_") if isinstance(call, Call) else ""
    if not isinstance(call, Call) or name not in _FUNCTIONS:
        known = ", ".join(f"{each}()" for each in _FUNCTIONS)
        raise call.error(
            f"this addition is not supported.{suggestion(name, _FUNCTIONS)} There are {known}."
        )
    if family:
        definition = family.definition
        # brms truncates each component of a mixture, which is not the truncated mixture.
        tails = ("cens", "trunc")[: 1 if family.components else 2] if definition.log_tails else ()
        is_smooth = not (definition.is_discrete or definition.categories or definition.has_atoms)
        is_plain = (definition.support.lower, definition.support.upper) in IMPUTED_SCALES
        if name not in (
            "weights",
            *tails,
            *definition.additions,
            *["mi"] * (is_smooth and is_plain),
        ):
            raise call.error(f"{name}() is not supported for the {family.family} family.")
    ours = _FUNCTIONS[name]
    unnamed = (argument for argument in ours if argument not in call.keywords)
    keywords = [keyword or next(unnamed, "") for keyword in call.keywords]
    needed = keywords[:1] if name in ("trunc", "mi") else list(ours)[:1]
    if not (
        (keywords or name == "mi")
        and set(needed) <= set(keywords) <= set(ours)
        and len(set(keywords)) == len(keywords)
    ):
        raise call.error(f"{name}() takes the arguments ({', '.join(ours)}).")
    return {ours[keyword]: node for keyword, node in zip(keywords, call.arguments, strict=True)}


def _switch(node: Node | None) -> bool:
    if node is None:
        return False
    with reported(node, "this"):
        return v.truth(evaluate(node, Scope()), "a switch")


def values_of(nodes: Mapping[str, Node], table: Table) -> dict[str, Floats]:
    data = {}
    for name, node in nodes.items():
        if name == "cens" and isinstance(node, Name) and node.name in table.variables:
            data[name] = _censoring_codes(table.labels(node.name))  # in any of its spellings
        else:
            value = evaluate(node, table)
            if name == "cens" and isinstance(value, str):
                value = Factor(np.zeros(len(table.frame), np.intp), (value,))
            if name == "cens" and isinstance(value, Factor):
                value = _censoring_codes(value)
            with reported(node, deparse(node)):
                data[name] = table.in_each_row(v.numbers(value), node)
        if name in _RULES:
            holds, rule = _RULES[name]
            table.refuse(node, ~holds(data[name]), "is not allowed", rule)
    if "lb" in data and "ub" in data:
        table.refuse(nodes["ub"], data["lb"] >= data["ub"], "is not above lb")
    return data


def _censoring_codes(labels: Factor) -> Floats:
    """As in brms, the start of a word will do."""
    spellings = {
        word[:end]: code for word, code in _CENSORING.items() for end in range(1, len(word) + 1)
    }
    spellings |= {str(code): code for code in _CENSORING.values()} | {
        "true": RIGHT,
        "false": OBSERVED,
    }
    return np.array([*(spellings.get(label.lower(), np.nan) for label in labels.levels), np.nan])[
        labels.codes
    ]


def check_against_response(
    response: Node, nodes: Mapping[str, Node], data: Mapping[str, Floats], table: Table
) -> None:
    y = data["y"]
    outside = (y < data.get("lb", -np.inf)) | (y > data.get("ub", np.inf))
    table.refuse(response, outside, "is outside the bounds of trunc()")
    if "cens" in data:
        rule = "An interval runs from the response up to y2, as in y | cens(censored, y2)."
        unordered = (data["cens"] == INTERVAL) & ~(data.get("y2", np.nan) > y)
        table.refuse(nodes.get("y2", nodes["cens"]), unordered, "gives no interval", rule)
        top = np.minimum(data.get("trials", np.inf), data.get("ub", np.inf))
        impossible = np.isin(data["cens"], (RIGHT, INTERVAL)) & (y >= top)
        table.refuse(response, impossible, "is censored above the largest value that it can have")
