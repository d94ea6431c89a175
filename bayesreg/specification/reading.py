"""The parts of a model's formulas, and one set of rows and columns for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import replace

from bayesreg.design.evaluation import variables_in
from bayesreg.design.frames import Source
from bayesreg.design.matrix import is_named_intercept
from bayesreg.design.table import Learned, Table, columns_for
from bayesreg.errors import FormulaError, FormulaWarning, warn
from bayesreg.families.registry import Family
from bayesreg.formula import sides
from bayesreg.formula.algebra import Expansion
from bayesreg.formula.model_formula import Formulas
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.syntax import Name, Node
from bayesreg.specification.additions import Left, read_left
from bayesreg.specification.predictors import Right, read_nonlinear, read_right


@dataclass(frozen=True)
class Reading:
    """Of one response."""

    left: Left | None
    rights: dict[str, Right]
    expanded: Formulas

    @property
    def optional(self) -> list[Node]:
        """What is rightly missing: the upper end where there is no interval, and what mi() fills in."""
        if self.left is None:
            return []
        imputed = [self.left.response, self.left.noise] if self.left.is_imputed else []
        return [node for node in (self.left.additions.get("y2"), *imputed) if node]

    @property
    def nodes(self) -> list[Node]:
        left = [self.left.response, *self.left.additions.values()] if self.left else []
        rights = [self.rights["mu"], *self.rights.values()]
        return [*left, *self.optional, *chain(*(right.variables for right in rights))]

    @property
    def required(self) -> list[Node]:
        return [node for node in self.nodes if not any(node is each for each in self.optional)]


def read_formulas(
    responses: Sequence[tuple[Formulas, Family | None]], data: object, learned: Learned
) -> tuple[list[Reading], Table]:
    source = Source(data)
    readings = [_read(formulas, family, source) for formulas, family in responses]
    rights = [right for each in readings for right in (each.rights["mu"], *each.rights.values())]
    names = [name for right in rights for name in right.labels]
    for name in names:  # columns_for would take T or pi for a constant
        if name.name not in source.names:
            raise name.error(source.absence(name.name))
    labels = columns_for(names, source)
    measured = columns_for(chain(*(each.nodes for each in readings)), source)
    required = columns_for(chain(*(each.required for each in readings)), source)
    frame = source.select(
        [*dict.fromkeys([*measured, *labels])], labels=set(labels) - set(measured)
    )
    return readings, Table(
        frame, learned, training=True, optional=set(measured) - {*required, *labels}
    )


def _read(formulas: Formulas, family: Family | None, source: Source) -> Reading:
    left_node, main = sides.split(formulas.main)
    left = None if left_node is None else read_left(left_node, family)
    nodes = {name: parse(text) for name, text in formulas.parts.items()} | {"mu": main}
    taken = {name.name for name in variables_in(left_node, source.names)} if left_node else set()
    dot = []
    if any(map(sides.has_dot, nodes.values())):
        names = [x.name for node in nodes.values() for x in node.walk() if isinstance(x, Name)]
        dot = [name for name in source.names.respell([*names, *taken]) if name not in taken]
    own = {"mu", *(each.name for each in family.definition.auxiliary)} if family else {"mu"}
    nlpars = formulas.parts.keys() - own
    for each in () if formulas.nonlinear else main.walk():
        if isinstance(each, Name) and each.name in nlpars and each.name not in source.names:
            raise each.error(f"{each.name} has a formula of its own, so this one needs nl=True.")
    rights = {
        name: read_nonlinear(node, nlpars) if name in formulas.nonlinear else read_right(node, dot)
        for name, node in nodes.items()
    }
    for right in rights.values():
        for expansion in right.expansions:
            _check_removals(expansion, source, taken)
        if "Intercept" in source.names and any(map(is_named_intercept, chain(*right.whole.terms))):
            _check_intercept_column(source)
    texts = {name: right.text for name, right in rights.items()}
    whole = f"{deparse(left_node) if left_node else ''} ~ {texts.pop('mu')}"
    return Reading(left, rights, replace(formulas, main=whole, parts=texts))


def _check_removals(expansion: Expansion, source: Source, response_columns: set[str]) -> None:
    """Report what follows a minus sign but removes nothing. `y ~ . - y` is harmless."""
    columns_for(expansion.removed, source)
    for node in expansion.absent:
        if not (isinstance(node, Name) and node.name in response_columns):
            warn(
                f"In a formula, - {deparse(node)} removes that term, but the terms before it do not "
                "include it, so it has no effect. For a difference, write I(a - b).",
                FormulaWarning,
            )


def _check_intercept_column(source: Source) -> None:
    if not source.select(["Intercept"])["Intercept"].eq(1).all():
        raise FormulaError(
            "the name Intercept is reserved for a column of ones, but the data has another "
            "column of that name. Rename it."
        )
