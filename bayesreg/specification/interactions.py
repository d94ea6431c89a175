"""The components of each coefficient's name, which identify an interaction in any order."""

from collections.abc import Iterator, Sequence
from itertools import product

from bayesreg.design.matrix import INTERCEPT, Design
from bayesreg.design.names import brms_name
from bayesreg.formula.calls import is_call
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.sides import split
from bayesreg.priors.aliases import KeyComponents, find_spellings
from bayesreg.priors.keys import Key
from bayesreg.specification.outcome import Outcome
from bayesreg.specification.predictors import read_right
from bayesreg.specification.products import FUNCTIONS
from bayesreg.terms import Group, Population, Special, Specific
from bayesreg.terms.base import Term

type ColumnIdentity = frozenset[tuple[str, str]]
"""The expression and the contrast label of each variable in a column of a design matrix."""


def _list_column_parts(design: Design) -> Iterator[list[tuple[str, str]]]:
    """Yield the (expression, label) pairs of each column. The first variable varies fastest."""
    for term in design.terms:
        pairs = [[(part.expression, label) for label in part.coding.labels] for part in term]
        yield from (list(reversed(column)) for column in product(*reversed(pairs)))


def identify_columns(design: Design) -> list[ColumnIdentity]:
    return [frozenset(parts) for parts in _list_column_parts(design)]


def _list_name_components(design: Design) -> list[tuple[str, ...]]:
    names = {text: deparse(parse(text), quote=False) for text in design.expressions}
    return [
        tuple(brms_name(names[expression] + label) for expression, label in parts)
        for parts in _list_column_parts(design)
    ]


def collect_key_components(
    terms: Sequence[Term], outcomes: Sequence[Outcome]
) -> dict[Key, KeyComponents]:
    """Return the components of the keys of all coefficients, group SDs and their prior rows."""
    components_by_key: dict[Key, KeyComponents] = {}
    for term in terms:
        match term:
            case Population():
                pairs = zip(term.coefficients, _list_name_components(term.design), strict=True)
                components_by_key |= {
                    key: KeyComponents(components or (INTERCEPT,)) for key, components in pairs
                }
            case Specific():
                columns = _list_name_components(term.design)
                for index, key in enumerate(term.parameters):
                    components = KeyComponents(columns[index // term.count])
                    components_by_key[term.prior_keys[index]] = components
                    components_by_key[key] = components._replace(suffix=f"[{key.index_in_label}]")
            case Special():
                outcome = next(outcome for outcome in outcomes if outcome.has(term.target.slot))
                components_by_key |= _collect_product_components(term, outcome)
            case Group():
                components_by_key |= _collect_group_components(term)
    return components_by_key


def _collect_product_components(term: Special, outcome: Outcome) -> dict[Key, KeyComponents]:
    """The term stores its ordinary variables. Its calls of mo(), me() and mi() are in the formula."""
    formula = outcome.expanded.parts.get(term.target.name)
    right = read_right(parse(formula) if formula else split(outcome.expanded.main)[1])
    ordinary_components = _list_name_components(term.design)[term.column]
    for nodes in right.products:
        names = {x: brms_name(deparse(x, quote=False)) for x in nodes if is_call(x, *FUNCTIONS)}
        components = KeyComponents((*names.values(), *ordinary_components))
        if term.name in find_spellings(components.coefficient, term.name):
            monotonic = [name for call, name in names.items() if is_call(call, "mo")]
            return dict.fromkeys((*term.parameters, *term.prior_keys), components) | {
                term.target.key("simo", f"{term.name}{rank}"): components._replace(
                    monotonic=(name, *monotonic)
                )
                for rank, name in enumerate(monotonic, start=1)
            }
    return {}


def list_group_components(group: Group) -> tuple[str, ...]:
    return (group.name,) if group.membership else group.columns


def _collect_group_components(group: Group) -> dict[Key, KeyComponents]:
    group_components = list_group_components(group)
    group_row = KeyComponents(("",), group_components)
    components_by_key = {Key("cor", group=group.name): group_row}
    columns = [column for design in group.designs for column in _list_name_components(design)]
    for prior_key, key, column in zip(group.prior_keys, group.parameters, columns, strict=True):
        components = KeyComponents(column or (INTERCEPT,), group_components)
        components_by_key[prior_key._replace(coef="")] = group_row
        components_by_key[prior_key] = components
        if group.stratum:
            components_by_key[key] = components._replace(suffix=f":{group.stratum.label}")
    return components_by_key
