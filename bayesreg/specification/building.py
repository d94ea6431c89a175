"""Build a specification from what the user passed, or say what is wrong with it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from unicodedata import normalize

import numpy as np
from msgspec.structs import replace

from bayesreg import arguments
from bayesreg.design.evaluation import evaluate
from bayesreg.design.grouping import refuse_repeats
from bayesreg.design.table import Learned, Table, set_unused_level_rule
from bayesreg.errors import ArgumentError, FormulaError, counted
from bayesreg.families.registry import Family, as_family
from bayesreg.formula.model_formula import Formula, Multivariate, as_multivariate
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.priors.resolution import users_priors
from bayesreg.priors.statements import Prior, stated
from bayesreg.specification import additions
from bayesreg.specification.groups import make_groups
from bayesreg.specification.outcome import Outcome
from bayesreg.specification.products import Products
from bayesreg.specification.reading import read_formulas
from bayesreg.specification.response import learn_response
from bayesreg.specification.specification import Specification
from bayesreg.specification.terms import TermMaker
from bayesreg.specification.weights import WeightedRows, count_weighted_rows
from bayesreg.terms import AnyTerm, PartialCorrelations, Scalar, Smooth

type Knots = dict[str, tuple[float, ...]]


def specify(
    formula: object,
    data: object,
    family: object = None,
    prior: object = None,
    data2: object = None,
    knots: object = None,
    *,
    drop_unused_levels: bool | None = None,
    learned: Learned | None = None,
    earlier_data2: Mapping[str, object] | None = None,
    earlier_priors: Sequence[Prior] = (),
    earlier_knots: Knots | None = None,
) -> tuple[Specification, Table]:
    """The model and its training data.

    An update passes on what was `learned` from the same data, and its matrices, priors and knots.
    `drop_unused_levels=None` keeps the rule that `learned` records, which by default is to drop.
    """
    learned = learned or {}
    if drop_unused_levels is not None:
        is_dropping = arguments.flag("drop_unused_levels", drop_unused_levels)
        learned = set_unused_level_rule(learned, is_dropping)
    matrices = {**_mapping("data2", earlier_data2), **_mapping("data2", data2)}
    whole, priors, places = as_multivariate(formula), stated(prior), _checked_knots(knots)
    named, places = set(places), (earlier_knots or {}) | places
    pairs = list(
        zip((x.formulas for x in whole.responses), families_of(whole, family), strict=True)
    )
    readings, table = read_formulas(pairs, data, learned)
    weighted_rows = WeightedRows(readings, table)
    table = weighted_rows.positive_rows
    outcomes: list[Outcome] = []
    makers, products, numbers = [], Products(table, outcomes), count(1)
    for number, ((formulas, own), read) in enumerate(zip(pairs, readings, strict=True), start=1):
        if (left := read.left) is None:
            raise FormulaError(
                f"the formula {formulas.main!r} needs a response on the left of its '~'."
            )
        response = learn_response(left, own, table)
        y = response.data(table, own, ["y", *additions.NAMES])["y"]
        name = re.sub(r"[\W_]", "", deparse(left.response, quote=False))
        names = (name, f"_y{number}") if len(pairs) > 1 else ("", "")
        lowest = float(np.fmin.reduce(y))
        outcomes.append(Outcome(formulas, read.expanded, own, response, lowest, *names))
        makers.append(
            TermMaker(outcomes[-1], left, read.rights, y, table, products, places, numbers)
        )
    refuse_repeats(
        [each.resp for each in outcomes], "once symbols are removed, different responses"
    )
    terms = [term for maker in makers for term in maker.terms()]
    uses = [use for maker in makers for use in maker.uses()]
    groups = weighted_rows.build_groups(lambda rows: make_groups(uses, rows, matrices))
    terms += [*groups, *products.shared_terms()]
    if _has_rescor(whole, outcomes):
        terms = list(_with_rescor(terms, outcomes))
    for term in terms:  # whatever a function learns from the data, it must learn now
        in_designs = {text for design in term.designs for text in design.expressions}
        for text in (x for x in (*term.expressions, *term.optional) if x not in in_designs):
            evaluate(parse(text), table)
    smoothed = {x for term in terms if isinstance(term, Smooth) for x in term.spline.covariates}
    if unused := sorted(named - smoothed):
        raise ArgumentError(f"knots names {unused[0]!r}, which is the covariate of no smooth.")
    places = {name: at for name, at in places.items() if name in smoothed}
    row_count = count_weighted_rows(outcomes, table)
    model = Specification(tuple(outcomes), tuple(terms), table.learned, (), row_count, places)
    priors, earlier_priors = model.resolve_aliases(priors), model.resolve_aliases(earlier_priors)
    users = users_priors(priors, model.default_priors)
    open_keys = model.default_priors.listed.keys() - {row.key for row in priors}
    model = model.with_priors((*(x for x in earlier_priors if x.key in open_keys), *users))
    model, table = weighted_rows.restore_rows(model)
    return replace(model, has_dropped_rows=table.size < len(weighted_rows.all_rows.frame)), table


def families_of(formula: Multivariate, family: object) -> list[Family]:
    """`family` serves every response that names none, or is a list with one for each."""
    count = len(formula.responses)
    if not isinstance(family, list | tuple):
        return [
            family_of(each, None if count > 1 and each.family else family)
            for each in formula.responses
        ]
    if len(family) != count:
        raise ArgumentError(
            f"family lists {len(family)}, but there are {counted(count, 'response')}."
        )
    return list(map(family_of, formula.responses, family, strict=True))


def family_of(formula: object, family: object, default: object = "gaussian") -> Family:
    named = (family, formula.family if isinstance(formula, Formula) else None)
    families = {as_family(each) for each in named if each is not None} or {as_family(default)}
    if len(families) > 1:
        raise ArgumentError("bf() names one family and the family argument another. Keep one.")
    return families.pop()


def _has_rescor(formula: Multivariate, outcomes: list[Outcome]) -> bool:
    is_possible = {each.family.family for each in outcomes} in ({"gaussian"}, {"student"})
    if len(outcomes) == 1 or not (is_possible if formula.rescor is None else formula.rescor):
        return False
    if not is_possible:
        raise FormulaError("rescor=True needs responses that are all gaussian or all student.")
    for each in outcomes:
        if each.response.additions.keys() - {"se"} or "nu" in {
            *each.formulas.parts,
            *each.formulas.fixed,
        }:
            raise FormulaError(
                "residual correlations are not supported together with weights(), cens(), trunc(), "
                "or a formula or value for nu. Pass rescor=False to mvbf()."
            )
    return True


def _with_rescor(terms: list[AnyTerm], outcomes: list[Outcome]) -> Iterator[AnyTerm]:
    """A multivariate t has one nu."""
    own = [term for term in terms if isinstance(term, Scalar) and term.dpar == "nu"]
    yield from (term for term in terms if term not in own)
    yield from (replace(x, resp="", suffixes=tuple(y.suffix for y in outcomes)) for x in own[:1])
    yield PartialCorrelations("rescor", tuple(each.resp for each in outcomes), "rescor")


def _mapping(name: str, given: object) -> Mapping[str, object]:
    if not isinstance(given, Mapping | None):
        raise arguments.invalid(name, "a dict by name", given)
    return {normalize("NFC", str(key)): value for key, value in (given or {}).items()}


def _checked_knots(knots: object) -> Knots:
    return {
        str(name): tuple(arguments.finite("each knot", x) for x in np.ravel(np.array(own, object)))
        for name, own in _mapping("knots", knots).items()
    }
