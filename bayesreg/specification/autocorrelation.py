"""Read `ar()`, `ma()` and `arma()`."""

from collections.abc import Sequence
from itertools import chain

from bayesreg.design import values as v
from bayesreg.design.options import option, stated
from bayesreg.design.table import Table
from bayesreg.formula.algebra import expand
from bayesreg.formula.calls import matched_arguments
from bayesreg.formula.syntax import Call, Name, Node
from bayesreg.specification.outcome import Outcome
from bayesreg.terms import Serial
from bayesreg.terms.base import Target
from bayesreg.terms.time_steps import learn_schedule

_ORDERS = {"ar": ("p",), "ma": ("q",), "arma": ("p", "q")}
_MAX_LAG = 100


def _options(call: Call) -> dict[str, Node]:
    return stated(matched_arguments(call, ("time", "gr", *_ORDERS[call.bare_function], "cov")))


def _columns(node: Node | None, most: int) -> list[Name]:
    terms = expand(node).terms if node else ()
    columns = [each for each in chain(*terms) if isinstance(each, Name)]
    if node and not (len(terms) == 1 and len(terms[0]) == len(columns) <= most):
        raise node.error("time is a column, and gr a column or several joined by :.")
    return columns


def labels_of(call: Call) -> list[Name]:
    options = _options(call)
    return [*_columns(options.get("time"), 1), *_columns(options.get("gr"), _MAX_LAG)]


def make_serial(calls: Sequence[Call], target: Target, outcome: Outcome, table: Table) -> Serial:
    call, family, options = calls[-1], outcome.family, _options(calls[-1])
    orders = {x: option(options, x, 1, v.count, 0, _MAX_LAG) for x in _ORDERS[call.bare_function]}
    refusals = {
        "a formula takes one autocorrelation term. For both kinds, write arma().": len(calls) > 1,
        "autocorrelation is only supported in a linear formula for mu.": target.dpar != "mu",
        "autocorrelation is only supported for the gaussian and student families with the identity "
        "link.": family.family not in ("gaussian", "student") or family.link != "identity",
        "autocorrelation is not supported together with se(), cens(), trunc() or mi().": (
            outcome.response.additions.keys() - {"weights"} or outcome.response.is_imputed
        ),
        "cov = TRUE is not supported.": option(options, "cov", False, v.truth),
        "p and q cannot all be 0.": not any(orders.values()),
    }
    for message, applies in refusals.items():
        if applies:
            raise call.error(message)
    names = [each.name for each in labels_of(call)]
    time = names.pop(0) if "time" in options else ""
    p, q = orders.get("p", 0), orders.get("q", 0)
    table.learned |= learn_schedule(table, time, names)
    response = outcome.response
    links = {
        x.name: family.link_of(x.name) if x.name in outcome.formulas.parts else "identity"
        for x in family.definition.auxiliary
    }
    return Serial(
        target,
        outcome.suffix,
        response.expression,
        time,
        tuple(names),
        p,
        q,
        sigma_link=links["sigma"],
        nu_link=links.get("nu", ""),
        weights=response.additions.get("weights", ""),
    )
