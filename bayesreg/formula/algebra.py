"""R's algebra of model terms: expand a right-hand side into main effects and interactions."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from bayesreg.errors import FormulaWarning, warn
from bayesreg.formula.calls import is_call
from bayesreg.formula.printing import deparse
from bayesreg.formula.syntax import Call, Chain, Group, Literal, Name, Node, Unary

MAX_TERMS = 10_000
_MAX_STEPS = 20 * MAX_TERMS

# A term is a set of variables, each known by the order of its first appearance.
type _Term = frozenset[int]
type _Terms = dict[_Term, None]


@dataclass(frozen=True)
class Expansion:
    """A right-hand side as R's `terms()` sees it. Each term lists its variables in brms's order."""

    intercept: bool
    terms: tuple[tuple[Node, ...], ...]
    removed: tuple[Node, ...] = ()
    """Variables that the text names, but that are left in no term."""
    absent: tuple[Node, ...] = ()
    """The operands of a minus sign that removed nothing."""

    @property
    def text(self) -> str:
        """The expansion as a right-hand side."""
        terms = [":".join(map(_variable_text, term)) for term in self.terms]
        return " + ".join((terms or ["1"]) if self.intercept else ["0", *terms])


def expand(right: Node, dot: Sequence[str] | Expansion = ()) -> Expansion:
    """Expand `right`, where "." stands for the columns in `dot`, or for the formula being updated."""
    expander = _Expander(dot)
    terms = sorted(expander.terms(right), key=len)
    # brms ranks the variables by their place among the sorted terms, so b:a + a names a:b.
    used = dict.fromkeys(index for term in terms for index in sorted(term))
    rank = {index: place for place, index in enumerate(used)}
    return Expansion(
        expander.intercept,
        tuple(
            tuple(expander.nodes[i] for i in sorted(term, key=rank.__getitem__)) for term in terms
        ),
        tuple(node for index, node in enumerate(expander.nodes) if index not in used),
        tuple(expander.absent),
    )


def is_bar(node: Node) -> bool:
    return isinstance(node, Chain) and node.operators[0] in ("|", "||")


def _variable_text(node: Node) -> str:
    return f"({deparse(node)})" if isinstance(node, Chain | Unary) else deparse(node)


def _identify_variable(node: Node) -> Hashable:
    """Return a key that is equal for `(x:z | g:h)` and `(1 + z:x | h:g)`, and otherwise the text."""
    if not (isinstance(node, Chain) and is_bar(node)):
        return deparse(node)
    effects, *ids, grouping = node.operands
    return node.operators, _identify_terms(effects), *map(deparse, ids), _identify_factors(grouping)


def _identify_factors(node: Node) -> Hashable:
    if not (isinstance(node, Call) and node.function == "gr"):
        return _identify_terms(node), frozenset()
    pairs = list(zip(node.keywords, node.arguments, strict=True))
    options = frozenset((keyword, deparse(value)) for keyword, value in pairs if keyword)
    return *(_identify_terms(value) for keyword, value in pairs if not keyword), options


def _identify_terms(node: Node) -> Hashable:
    if any(is_bar(child) or child == Name(node.span, ".") for child in node.walk()):
        return deparse(node)  # `read_bars` refuses these
    expansion = expand(node)
    return expansion.intercept, frozenset(map(frozenset, expansion.terms))


class _Expander:
    def __init__(self, dot: Sequence[str] | Expansion) -> None:
        self.dot = dot
        self.intercept = dot.intercept if isinstance(dot, Expansion) else True
        self.nodes: list[Node] = []
        self.absent: list[Node] = []
        self.index_of: dict[Hashable, int] = {}
        self.dot_terms: _Terms = {}
        self.steps = 0

    def expand_dot(self, node: Node) -> Iterator[_Term]:
        if isinstance(self.dot, Expansion):
            return (frozenset[int]().union(*map(self.variable, term)) for term in self.dot.terms)
        return (self.variable(Name(node.span, name)) for name in self.dot)

    def check_removal(self, operand: Node, present: _Terms, subtracted: _Terms) -> None:
        """Record an `operand` that removes nothing. Only an update can remove an offset."""
        for term in subtracted:
            is_removal = isinstance(self.dot, Expansion) and term in present
            for offset in (self.nodes[index] for index in term if not is_removal):
                if is_call(offset, "offset"):
                    raise operand.error(
                        "a minus sign removes a term and does not negate it, so this offset would "
                        "be lost. To subtract a, write + offset(-a)."
                    )
        if subtracted and present.keys().isdisjoint(subtracted):
            self.absent.append(operand)

    def variable(self, node: Node) -> _Term:
        index = self.index_of.setdefault(_identify_variable(node), len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
        return frozenset([index])

    def terms(self, node: Node, adding: bool = True) -> _Terms:
        """The terms of `node`. Under a minus sign, `adding` is false and 0 and 1 swap roles."""
        match node:
            case Literal(value=0 | 1 as value):
                self.intercept = bool(value) == adding
                return {}
            case Literal():
                raise node.error(
                    "only the numbers 0 and 1 can be terms. Put arithmetic inside I(), "
                    "and a column name in back-ticks rather than quotes."
                )
            case Name(name="."):
                self.dot_terms = self.dot_terms or _limited(node, self.expand_dot(node))
                return dict(self.dot_terms)
            case Group(inner=inner):
                return {self.variable(inner): None} if is_bar(inner) else self.terms(inner, adding)
            case Unary(operator="+", operand=operand):
                return self.terms(operand, adding)
            case Unary(operator="-", operand=operand):
                self.check_removal(operand, {}, self.terms(operand, not adding))
                return {}
            case Chain(operators=("^",)):
                return self.power(node, adding)
            case Chain(operators=("+" | "-" | "*" | "/" | ":" | "%in%", *_)):
                terms = self.terms(node.operands[0], adding)
                for operator, operand in node.steps:
                    right = self.terms(operand, adding != (operator == "-"))
                    if operator == "-":
                        self.check_removal(operand, terms, right)
                    terms = self.combine(node, operator, terms, right)
                return terms
            case Chain() if is_bar(node):
                raise node.error("a group-level term needs parentheses, as in x + (1 | g).")
            case Name() | Call():
                return {self.variable(node): None}
        raise node.error("this is not a term. Put comparisons and arithmetic inside I().")

    def power(self, node: Chain, adding: bool) -> _Terms:
        base, exponent = node.operands
        order = exponent.value if isinstance(exponent, Literal) else None
        if not (isinstance(order, float) and order.is_integer() and order >= 1):
            raise exponent.error(
                "the power of a term must be a whole number. For arithmetic, use I()."
            )
        terms = factors = self.terms(base, adding)
        if len(factors) == 1:
            warn(
                f"In a formula, {deparse(node)} is the same as {deparse(base)}. "
                f"For a power, write I({deparse(node)}).",
                FormulaWarning,
            )
        for _ in range(min(int(order), len(factors)) - 1):
            terms = self.combine(node, ":", factors, terms)
        return terms

    def combine(self, node: Node, operator: str, left: _Terms, right: _Terms) -> _Terms:
        """Counts the work, since a large expansion can be repeated without ever growing."""
        self.steps += len(right) + (0 if operator in ("+", "-") else len(left))
        if self.steps > _MAX_STEPS:
            raise node.error(
                f"expanding this goes through more than {_MAX_STEPS:,} terms. Write each part once."
            )
        return _combine(node, operator, left, right)


def _combine(node: Node, operator: str, left: _Terms, right: _Terms) -> _Terms:
    """Apply one operator. `left` may be changed in place, which keeps long sums linear."""
    if operator == "+":
        left.update(right)
        return left if len(left) <= MAX_TERMS else _limited(node, left)
    if operator == "-":
        for term in right:
            left.pop(term, None)
        return left
    if not left or not right:
        raise node.error(f"{operator!r} needs a variable on both sides. For arithmetic, use I().")
    if operator == ":":
        return _limited(node, (one | other for one in left for other in right))
    if operator == "*":
        return _limited(node, [*left, *right, *_combine(node, ":", left, right)])
    if operator == "/":
        outer = frozenset[int]().union(*left)
        return _limited(node, [*left, *(outer | term for term in right)])
    if operator == "%in%":
        outer = frozenset[int]().union(*right)
        return _limited(node, (outer | term for term in left))
    raise node.error(f"{operator!r} is arithmetic, so it belongs inside I().")


def _limited(node: Node, candidates: Iterable[_Term]) -> _Terms:
    terms: _Terms = {}
    for tried, term in enumerate(candidates):
        terms[term] = None
        if len(terms) > MAX_TERMS or tried > 50 * MAX_TERMS:
            raise node.error(
                f"this expands to more than {MAX_TERMS:,} terms. Keep to lower interactions."
            )
    return terms
