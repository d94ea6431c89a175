"""Read a right-hand side into its kinds of term."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from bayesreg.design.matrix import is_named_intercept
from bayesreg.design.smooths import smooth_variables
from bayesreg.formula.algebra import Expansion, expand, is_bar
from bayesreg.formula.calls import is_call
from bayesreg.formula.printing import deparse
from bayesreg.formula.sides import has_dot
from bayesreg.formula.syntax import Call, Chain, Name, Node
from bayesreg.specification import autocorrelation, processes, products
from bayesreg.specification.bars import Bar, read_bars
from bayesreg.terms.nonlinear import Arithmetic

# The functions that are a whole term, and the kind of each.
_ALONE = {"offset": "offset", "s": "smooth", "t2": "smooth", "gp": "process", "cs": "specific"}
_ALONE |= dict.fromkeys(("ar", "ma", "arma"), "serial")
_UNSUPPORTED = ("te", "ti", "mm", "mmc", "gr", "re", "cosy", "unstr", "car", "sar", "fcor")
_NOTHING = Expansion(False, ())


@dataclass(frozen=True)
class Right:
    whole: Expansion
    population: Expansion
    bars: tuple[Bar, ...] = ()
    products: tuple[tuple[Node, ...], ...] = ()
    """The terms that hold mo(), me() or mi()."""
    calls: dict[str, list[Call]] = field(default_factory=dict)
    """By kind."""
    arithmetic: Arithmetic | None = None
    text: str = ""

    def of_kind(self, kind: str) -> list[Call]:
        return self.calls.get(kind, [])

    @property
    def offsets(self) -> list[Node]:
        return [call.arguments[0] for call in self.of_kind("offset")]

    @property
    def specific(self) -> Expansion:
        terms = (
            term for call in self.of_kind("specific") for term in expand(call.arguments[0]).terms
        )
        # An interaction keeps its first order of variables, so that a repetition is recognised.
        spellings = {frozenset(term): term for term in self.population.terms}
        distinct = dict.fromkeys(spellings.setdefault(frozenset(term), term) for term in terms)
        return Expansion(True, tuple(distinct))

    @property
    def expansions(self) -> list[Expansion]:
        """The whole right-hand side, and the formulas inside its bars and `cs()`."""
        specific = (expand(call.arguments[0]) for call in self.of_kind("specific"))
        return [self.whole, *(bar.varying for bar in self.bars), *specific]

    @property
    def variables(self) -> list[Node]:
        """All that is evaluated, apart from labels."""
        terms = chain(
            self.population.terms, self.specific.terms, *(bar.varying.terms for bar in self.bars)
        )
        return [
            *(node for node in chain(*terms) if not is_named_intercept(node)),
            *self.offsets,
            *chain(*map(products.variables_of, chain(*self.products))),
            *chain(*map(smooth_variables, self.of_kind("smooth"))),
            *chain(*map(processes.variables_of, self.of_kind("process"))),
            *chain(*(bar.variables for bar in self.bars)),
            *(self.arithmetic.columns if self.arithmetic else ()),
        ]

    @property
    def labels(self) -> list[Name]:
        """The columns that may hold anything."""
        return [
            *chain(*(bar.columns for bar in self.bars)),
            *chain(*map(products.labels_of, chain(*self.products))),
            *chain(*map(autocorrelation.labels_of, self.of_kind("serial"))),
        ]


def read_right(node: Node, dot: Sequence[str] = ()) -> Right:
    whole = expand(node, dot)
    plain: list[tuple[Node, ...]] = []
    special: list[tuple[Node, ...]] = []
    calls: dict[str, list[Call]] = {}
    bars: list[Bar] = []
    for term in whole.terms:
        alone = [each for each in term if is_bar(each) or is_call(each, *_ALONE)]
        if not alone:
            is_special = any(is_call(each, *products.FUNCTIONS) for each in term)
            (special if is_special else plain).append(term)
        elif len(term) > 1:
            raise alone[0].error("this cannot be part of an interaction.")
        elif isinstance(term[0], Chain):
            bars += read_bars(term[0])
        elif isinstance(call := term[0], Call):
            if call.bare_function in ("offset", "cs") and len(call.arguments) != 1:
                raise call.error(f"{call.function}() takes one argument.")
            calls.setdefault(_ALONE[call.bare_function], []).append(call)
    population = replace(whole, terms=tuple(plain))
    return _checked(Right(whole, population, tuple(bars), tuple(special), calls, text=whole.text))


def read_nonlinear(node: Node, parameters: Collection[str]) -> Right:
    arithmetic = Arithmetic(node, parameters)
    if not arithmetic.parameters:
        raise node.error(
            'this non-linear formula has no parameters. Each needs a formula, such as "a + b ~ 1".'
        )
    return _checked(Right(_NOTHING, _NOTHING, arithmetic=arithmetic, text=deparse(node)))


def _checked(right: Right) -> Right:
    for variable in right.variables:
        for each in variable.walk():
            if is_call(each, *_UNSUPPORTED, *_ALONE, *products.FUNCTIONS) or is_bar(variable):
                advice = " For a tensor product, use t2()." * is_call(each, "te", "ti")
                raise each.error(f"this kind of term is not supported here.{advice}")
        if has_dot(variable):
            raise variable.error(
                "'.' can only stand for the other columns as a term, as in y ~ . - x."
            )
    return right
