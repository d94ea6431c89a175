"""Read the group-level terms of a formula, with `gr()` and `mm()`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from bayesreg.design import values as v
from bayesreg.design.options import option, stated
from bayesreg.formula.algebra import Expansion, expand
from bayesreg.formula.calls import is_call, named_arguments
from bayesreg.formula.sides import has_dot
from bayesreg.formula.syntax import Call, Chain, Literal, Name, Node

_OPTIONS = {
    "gr": ("by", "cor", "id", "cov", "dist"),
    "mm": ("weights", "scale", "cor", "id", "cov", "dist"),
}


@dataclass(frozen=True)
class Grouping:
    """What comes after the bar. Terms that share it are one group."""

    columns: tuple[Name, ...]
    by: Node | None = None
    cov: Name | None = None
    weights: tuple[Node, ...] | None = None
    """None unless it is `mm()`."""
    scales_weights: bool = True

    @property
    def identity(self) -> tuple[object, ...]:
        """It is equal for `g:h` and `h:g`."""
        columns = frozenset(self.columns) if self.weights is None else self.columns
        return columns, self.by, self.cov, self.weights, self.scales_weights

    @property
    def name(self) -> str:
        names = [column.name for column in self.columns]
        return ":".join(names) if self.weights is None else "".join(("mm", *names))


@dataclass(frozen=True)
class Bar:
    """One group-level term for one grouping factor."""

    node: Node
    varying: Expansion
    grouping: Grouping
    is_correlated: bool
    shared_id: str | None

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.grouping.columns

    @property
    def variables(self) -> list[Node]:
        return [*filter(None, [self.grouping.by]), *(self.grouping.weights or ())]


def read_bars(node: Chain) -> Iterator[Bar]:
    varying, *ids, after = node.operands
    if ids and not (node.operators == ("|", "|") and isinstance(ids[0], Name | Literal)):
        raise node.error("a group-level term is (x | g), (x || g) or (x | id | g).")
    if has_dot(node):
        raise node.error("'.' cannot be used in a group-level term.")
    factors, options = [after], {}
    if isinstance(after, Call) and after.function in _OPTIONS:
        factors, given = named_arguments(after, _OPTIONS[after.function])
        options = stated(given)
    if option(options, "dist", ["gaussian"], v.labels) != ["gaussian"]:
        raise options["dist"].error('only dist = "gaussian" is supported.')
    is_correlated = node.operators != ("||",) and option(options, "cor", True, v.truth)
    shared = options.get("id", ids[0] if ids else None)
    if ids and shared and shared.span.text.strip("'\"") != ids[0].span.text.strip("'\""):
        raise shared.error("this id differs from the one between the bars. Keep one.")
    effects, shared_id = expand(varying), shared.span.text.strip("'\"") if shared else None
    if not (effects.terms or effects.intercept):
        raise varying.error("nothing varies in this group-level term.")
    for grouping in _groupings(after, factors, options):
        yield Bar(node, effects, grouping, is_correlated, shared_id)


def _groupings(after: Node, factors: list[Node], options: dict[str, Node]) -> Iterator[Grouping]:
    if not isinstance(cov := options.get("cov"), Name | None):
        raise cov.error('cov is the name of a matrix in data2, as in data2={"A": matrix}.')
    if cov and "by" in options:
        raise after.error("by and cov together are not supported.")
    if is_call(after, "mm"):
        columns = tuple(each for each in factors if isinstance(each, Name))
        if len(columns) < max(len(factors), 2):
            raise after.error("mm() takes two or more columns, as in mm(g1, g2).")
        weights = options.get("weights")
        if weights and not (is_call(weights, "cbind") and len(weights.children) == len(columns)):
            raise weights.error("weights has a column for each member, as in cbind(w1, w2).")
        is_scaled = option(options, "scale", True, v.truth)
        yield Grouping(columns, None, cov, weights.children if weights else (), is_scaled)
        return
    expansion = expand(factors[0]) if len(factors) == 1 else Expansion(True, ())
    terms = expansion.terms
    if expansion.absent:
        raise expansion.absent[0].error("this is not among the grouping factors before it.")
    if not terms or not all(isinstance(each, Name) for each in chain(*terms)):
        raise after.error("a grouping factor is a column, or columns joined by :, / or +.")
    for term in terms:
        yield Grouping(tuple(x for x in term if isinstance(x, Name)), options.get("by"), cov)
