"""Read a hypothesis as comparisons that are joined by & or |."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.evaluation import Scope, evaluate_numbers, variables_in
from bayesreg.design.values import Floats, Value
from bayesreg.errors import HypothesisError
from bayesreg.evidence.linear_forms import linear_difference
from bayesreg.formula.parser import parse
from bayesreg.formula.syntax import Chain, Group, Name, Node

type Draws = Mapping[str, Floats]
"""By the names in the text."""

MAX_COMPARISONS = 1000
_SIGNS = {"<": -1, "<=": -1, ">": 1, ">=": 1, "=": 0, "==": 0}
_JOINTS = {"&": "&", "&&": "&", "|": "|", "||": "|"}


@dataclass(frozen=True)
class _Comparison:
    left: Node
    right: Node
    operator: str

    @property
    def sign(self) -> int:
        return _SIGNS[self.operator]

    def difference(self, draws: Draws) -> Floats:
        with np.errstate(invalid="ignore"):
            return _value(self.left, draws) - _value(self.right, draws)

    def margin(self, draws: Draws) -> Floats:
        difference = self.difference(draws)
        return self.sign * difference if self.sign else -np.abs(difference)

    def holds(self, draws: Draws) -> NDArray[np.bool_]:
        return self.margin(draws) >= 0 if "=" in self.operator else self.margin(draws) > 0

    def leaves(self) -> Iterator[_Comparison]:
        yield self


@dataclass(frozen=True)
class _Junction:
    parts: tuple[_Comparison | _Junction, ...]
    needs_all: bool

    def margin(self, draws: Draws) -> Floats:
        margins = np.array([part.margin(draws) for part in self.parts])
        return margins.min(axis=0) if self.needs_all else margins.max(axis=0)

    def holds(self, draws: Draws) -> NDArray[np.bool_]:
        each = np.array([part.holds(draws) for part in self.parts])
        return each.min(axis=0) if self.needs_all else each.max(axis=0)

    def leaves(self) -> Iterator[_Comparison]:
        return (leaf for part in self.parts for leaf in part.leaves())


@dataclass(frozen=True, eq=False)
class Claim:
    node: Node
    tree: _Comparison | _Junction
    names: tuple[str, ...]

    @cached_property
    def comparisons(self) -> list[_Comparison]:
        return list(self.tree.leaves())

    @property
    def is_point(self) -> bool:
        return self.comparisons[0].sign == 0

    @property
    def is_compound(self) -> bool:
        return len(self.comparisons) > 1

    @property
    def label(self) -> str:
        if isinstance(only := self.tree, _Junction):
            return " ".join(self.node.span.text.split())
        left, right = (_packed(side) for side in (only.left, only.right))
        operator = only.operator.replace("==", "=")
        return f"({left}){'' if right == '0' else f'-({right})'} {operator} 0"

    @cached_property
    def _interval(self) -> tuple[Node, Node, Node] | None:
        """The ends and the middle of `lower < x < upper`."""
        if len(self.comparisons) != 2 or self.is_point:
            return None
        first, second = self.comparisons
        ends = first.left, second.right
        is_constant = not any(True for end in ends for _ in variables_in(end, self.names))
        return (*ends, first.right) if is_constant and first.right is second.left else None

    @property
    def quantity_label(self) -> str:
        if self._interval:
            return _packed(self._interval[2])
        if self.is_compound:
            return "the largest difference" if self.is_point else "the margin by which it holds"
        return self.label.rsplit(maxsplit=2)[0]

    @property
    def tested_values(self) -> list[float]:
        """Of the quantity."""
        return [float(_value(end, {})) for end in self._interval[:2]] if self._interval else [0.0]

    def quantity(self, draws: Draws) -> Floats:
        """What a row of results summarises."""
        if isinstance(self.tree, _Comparison):
            return self.tree.difference(draws)
        if self._interval:
            return _value(self._interval[2], draws)
        return self.tree.margin(draws) * (-1 if self.is_point else 1)

    def holds(self, draws: Draws) -> NDArray[np.bool_]:
        return self.tree.holds(draws)

    @cached_property
    def linear(self) -> Floats | None:
        """Comparisons x (names, 1): the claim is that all these sums are 0, or all are above 0."""
        forms = [linear_difference(each.left, each.right, self.names) for each in self.comparisons]
        if not _is_conjunction(self.tree) or any(form is None for form in forms):
            return None
        return np.array(forms) * [[each.sign or 1] for each in self.comparisons]

    def gaps(self, draws: Draws) -> Floats:
        """Draws x comparisons: what a point claim says is zero, in linear form if there is one."""
        if self.linear is None:
            return np.column_stack([each.difference(draws) for each in self.comparisons])
        matrix = np.column_stack([draws[name] for name in self.names])
        return matrix @ self.linear[:, :-1].T + self.linear[:, -1]


def read_claim(text: str, names: Collection[str], absence: Callable[[str], str]) -> Claim:
    """`absence` words the error for a name that is not among `names`."""
    node = parse(text, HypothesisError, names)
    tree = _tree(node)
    if len(list(tree.leaves())) > MAX_COMPARISONS:
        raise node.error(
            f"a hypothesis can join up to {MAX_COMPARISONS:,} comparisons. "
            "For more, count the draws of as_draws_df() in which they hold."
        )
    for each in tree.leaves():
        own = [name for side in (each.left, each.right) for name in variables_in(side, names)]
        for name in own:
            if name.name not in names:
                raise name.error(absence(name.name))
        if not own:
            raise each.left.span.through(each.right.span).error(
                "this comparison names no parameter."
            )
    kinds = {each.sign == 0 for each in tree.leaves()}
    if True in kinds and (False in kinds or not _is_conjunction(tree)):
        raise node.error("an equality can only be joined to other equalities, and only by &.")
    return Claim(node, tree, tuple(dict.fromkeys(name.name for name in variables_in(node, names))))


def _tree(node: Node) -> _Comparison | _Junction:
    if isinstance(node, Group):
        return _tree(node.inner)
    if isinstance(node, Chain) and node.operators[0] in _JOINTS:
        return _Junction(tuple(map(_tree, node.operands)), _JOINTS[node.operators[0]] == "&")
    if not (isinstance(node, Chain) and set(node.operators) <= _SIGNS.keys()):
        raise node.error("a hypothesis compares two sides with one of <, >, <=, >= and =.")
    pairs = zip(pairwise(node.operands), node.operators, strict=True)
    parts = tuple(_Comparison(*sides, operator) for sides, operator in pairs)
    return _Junction(parts, True) if len(parts) > 1 else parts[0]


def _is_conjunction(tree: _Comparison | _Junction) -> bool:
    return isinstance(tree, _Comparison) or (
        tree.needs_all and all(map(_is_conjunction, tree.parts))
    )


def _packed(node: Node) -> str:
    return "".join(node.span.text.split())


def _value(node: Node, draws: Draws) -> Floats:
    return evaluate_numbers(node, _Draws(draws))


class _Draws(Scope):
    def __init__(self, draws: Draws) -> None:
        self.variables = self.draws = draws

    def read(self, node: Name, as_factor: bool) -> Value:
        return self.draws[node.name]
