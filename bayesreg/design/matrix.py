"""The design matrix: which columns R makes of each term, and their values for any data."""

from collections.abc import Iterator
from functools import cache
from itertools import chain, product
from math import prod

import numpy as np
from msgspec import Struct

from bayesreg.design import contrasts
from bayesreg.design import values as v
from bayesreg.design.contrasts import Contrasts
from bayesreg.design.evaluation import reported
from bayesreg.design.factor_functions import MAX_DENSE_CONTRASTS
from bayesreg.design.names import brms_name
from bayesreg.design.table import Table
from bayesreg.design.values import Factor, Floats, Logical, Matrix
from bayesreg.errors import BayesregError, DataError, DataWarning, FormulaError, listing, warn
from bayesreg.formula.algebra import Expansion
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.syntax import Name, Node
from bayesreg.limits import check_memory

MAX_COLUMNS = 10_000
INTERCEPT = "Intercept"
_MANY_LEVELS = "A factor with many levels fits better as a group, as in (1 | g)."


class Part(Struct, frozen=True, omit_defaults=True):
    """One variable, as it is coded within one term. A numeric one has no levels."""

    expression: str
    levels: tuple[str, ...] = ()
    coding: Contrasts = Contrasts(("",))


class Design(Struct, frozen=True):
    terms: tuple[tuple[Part, ...], ...]
    """The constant column is the term without parts."""
    names: tuple[str, ...]

    @property
    def expressions(self) -> list[str]:
        return list(dict.fromkeys(part.expression for term in self.terms for part in term))

    def without_constant(self) -> Design:
        return Design(self.terms[1:], self.names[1:])

    def matrix(self, table: Table) -> Floats:
        check_memory(
            3 * table.size * len(self.names),  # a term is copied twice on its way in
            f"a design matrix of {table.size:,} rows and {len(self.names):,} columns",
            f"Use fewer rows at a time or fewer terms. {_MANY_LEVELS}",
        )
        nodes = {expression: parse(expression) for expression in self.expressions}
        values = {expression: table.variable(node) for expression, node in nodes.items()}
        matrix = np.empty((table.size, len(self.names)))
        start = 0
        for term in self.terms:
            block = np.ones((table.size, 1))
            for part in term:
                with reported(nodes[part.expression], part.expression):
                    columns = _columns(part, values[part.expression])
                    # The first variable's columns vary fastest.
                    block = (columns[:, :, None] * block[:, None, :]).reshape(table.size, -1)
            matrix[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        if overflowed := [*np.compress(~np.isfinite(matrix).all(axis=0), self.names)]:
            raise DataError(f"the products in {listing(overflowed)} are too large to represent.")
        return matrix


def is_named_intercept(node: Node) -> bool:
    """The `Intercept` of `0 + Intercept`: a constant that is an ordinary coefficient."""
    return isinstance(node, Name) and node.name == INTERCEPT


def learn_design(expansion: Expansion, table: Table, cmc: bool = True) -> Design:
    """Without `cmc`, cell mean coding, factors have contrasts even if there is no constant."""
    terms = [tuple(n for n in term if not is_named_intercept(n)) for term in expansion.terms]
    named = [node for term in expansion.terms for node in term if is_named_intercept(node)]
    if named and (expansion.intercept or len(named) > 1 or () not in terms):
        raise named[-1].error(
            "the name Intercept is reserved for formulas such as y ~ 0 + Intercept + x, "
            "where it stands alone and after the 0."
        )
    is_stand_in = not (cmc or expansion.intercept or named)
    if expansion.intercept or is_stand_in:
        terms.insert(0, ())
    values = dict(_variables(terms, table))
    factors = {node for node, value in values.items() if isinstance(value, Factor | Logical)}

    @cache
    def part(node: Node, in_full: bool) -> Part:
        value = values[node]
        if isinstance(value, Factor | Logical):
            return _factor_part(node, value, in_full)
        if isinstance(value, Matrix) and len(value.labels) > 1:
            return Part(deparse(node), coding=Contrasts(value.labels))
        return Part(deparse(node))

    coded = [
        tuple(part(node, node in in_full) for node in term)
        for term, in_full in zip(terms, _coded_in_full(terms, factors), strict=True)
    ]
    design = Design(tuple(coded), _names(terms, coded))
    return design.without_constant() if is_stand_in else design


def _variables(terms: list[tuple[Node, ...]], table: Table) -> Iterator[tuple[Node, v.Value]]:
    """Each with its value. Too many bases are refused before they are all computed."""
    columns = 0
    for node in dict.fromkeys(chain(*terms)):
        value = table.variable(node)
        columns += len(value.labels) - 1 if isinstance(value, Matrix) else 0
        if columns > MAX_COLUMNS:
            raise _too_wide(node)
        yield node, value


def _too_wide(node: Node) -> BayesregError:
    return node.error(
        f"with this term, the formula makes too many columns. The limit is {MAX_COLUMNS:,}. "
        f"Drop terms or interactions. {_MANY_LEVELS}"
    )


def _coded_in_full(terms: list[tuple[Node, ...]], factors: set[Node]) -> Iterator[set[Node]]:
    """For each term, the factors that keep all their columns.

    A factor loses a column to contrasts when the rest of its term is within an earlier term.
    If there is no constant, the first factor keeps all its columns and supplies one.
    """
    needs_constant = () not in terms
    terms_with: dict[Node, set[int]] = {}
    for position, term in enumerate(terms):
        in_full = set()
        for node in (node for node in term if node in factors):
            rest = [terms_with.get(other, set()) for other in term if other is not node]
            if needs_constant or (rest and not set.intersection(*rest)):
                in_full.add(node)
            needs_constant = False
        for node in term:
            terms_with.setdefault(node, set()).add(position)
        yield in_full


def _factor_part(node: Node, value: Factor | Logical, in_full: bool) -> Part:
    factor, text = v.factor(value), deparse(node)
    levels = factor.levels if isinstance(value, Logical) else factor.model_levels
    if len(levels) < 2:
        raise node.error(
            f"{text} has only the level {listing(levels)} in the rows that are used. "
            "A factor needs two or more.",
            DataError,
        )
    if in_full:
        return Part(text, levels, Contrasts(levels))
    if factor.ordered and len(levels) > MAX_DENSE_CONTRASTS:
        raise node.error(f"{text} has more than {MAX_DENSE_CONTRASTS} ordered levels.", DataError)
    if factor.ordered and factor.coding is None:
        warn(
            f"{text} is an ordered factor, so it gets polynomial contrasts (.L, .Q, ...) as in R. "
            f"To compare each level with the first, write C({text}, contr.treatment) "
            "or use .cat.as_unordered().",
            DataWarning,
        )
    default = contrasts.polynomial if factor.ordered else contrasts.treatment
    with reported(node, text):
        return Part(text, levels, (factor.coding or default)(levels))


def _names(terms: list[tuple[Node, ...]], coded: list[tuple[Part, ...]]) -> tuple[str, ...]:
    widths = [prod(len(part.coding.labels) for part in parts) for parts in coded]
    if sum(widths) > MAX_COLUMNS:
        raise _too_wide(terms[max(range(len(terms)), key=lambda j: (widths[j], j))][0])
    r_names: dict[str, str] = {}
    for nodes, parts in zip(terms, coded, strict=True):
        labelled = [
            [deparse(node, quote=False) + label for label in part.coding.labels]
            for node, part in zip(nodes, parts, strict=True)
        ]
        term = ":".join(part.expression for part in parts) or INTERCEPT
        for pieces in product(*reversed(labelled)):
            r_name = ":".join(reversed(pieces)) or INTERCEPT
            name, origin = brms_name(r_name), f"{r_name!r} of the term {term}"
            if name in r_names:
                raise FormulaError(
                    f"{r_names[name]} and {origin} would both be named {name!r}. "
                    "Rename a column or a level."
                )
            if not name:
                raise FormulaError(f"{origin} leaves no characters for a name. Rename it.")
            r_names[name] = origin
    return tuple(r_names)


def _columns(part: Part, value: v.Value) -> Floats:
    if part.levels:
        return part.coding.columns(v.factor(value).recoded(part.levels).codes, part.levels)
    return value.values if isinstance(value, Matrix) else v.numbers(value)[:, None]
