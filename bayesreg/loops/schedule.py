"""Decide which values of a graph are kept in memory, and which share a loop."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import pytensor.scalar as ps
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import Shape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor

from bayesreg.loops.operations import Loops
from bayesreg.loops.scalars import is_costly

type Dims = tuple[str, ...]
"""The names of a variable's lengths in the source, with "1" where it broadcasts."""


def is_scalar(variable: Any) -> bool:
    return all(length == 1 for length in getattr(variable.type, "shape", ()))


def is_sum(node: Any) -> bool:
    return (
        isinstance(node.op, CAReduce)
        and node.op.scalar_op == ps.add
        and not is_scalar(node.inputs[0])
    )


def is_take(node: Any) -> bool:
    return (
        isinstance(node.op, AdvancedSubtensor) and node.inputs[0].ndim == 1 == len(node.inputs) - 1
    )


def is_put(node: Any) -> bool:
    if not isinstance(node.op, AdvancedIncSubtensor | IncSubtensor) or len(node.inputs) != 3:
        return False
    target, terms, places = node.inputs
    is_indexed = not isinstance(node.op.idx_list[0], slice) and not node.op.set_instead_of_inc
    return is_indexed and target.ndim == 1 and terms.type.shape == getattr(places.type, "shape", ())


def is_view(node: Any) -> bool:
    return isinstance(node.op, DimShuffle) and list(node.op.shuffle) == sorted(node.op.shuffle)


def changes_nothing(node: Any) -> bool:
    """Whether its result is its input, but for the type."""
    is_of_one = isinstance(node.op, CAReduce) and is_scalar(node.inputs[0])
    return is_of_one or is_view(node) or isinstance(node.op, ScalarFromTensor)


def is_fusable(variable: Any) -> bool:
    """Whether each element can be computed on its own, inside any loop of that shape."""
    node = variable.owner
    return (
        bool(node) and not is_scalar(variable) and (isinstance(node.op, Elemwise) or is_take(node))
    )


def operands(node: Any) -> list[Any]:
    """The inputs whose values it needs, and not just their shapes."""
    if isinstance(node.op, Shape):
        return []
    return node.inputs[1:] if getattr(node.op, "scalar_op", None) == ps.second else node.inputs


@dataclass
class Stage:
    """Statements, and then loops that need nothing of each other's."""

    statements: list[Any] = field(default_factory=list)
    loops: dict[tuple[bool, Dims], list[Any]] = field(default_factory=lambda: defaultdict(list))
    """The variables that each computes. One whose key starts with True runs only once."""


class Schedule:
    def __init__(self, position: Any, inputs: list[Any], outputs: list[Any]) -> None:
        """Only `position` changes from call to call."""
        self._numbers, self._equal = count(), dict[str, str]()
        self.dims: dict[Any, Dims] = {each: self._new_dims(each) for each in [position, *inputs]}
        self._level: dict[Any, int] = defaultdict(int)
        self._varies, self._costly, self.kept = {position}, set[Any](), set(outputs)
        nodes = list(toposort(outputs))
        for node in nodes:
            self._place(node)
        stages: dict[int, Stage] = defaultdict(Stage)
        for node in nodes:
            result = node.outputs[0]
            if not (is_sum(node) or is_fusable(result)):
                stages[self._level[result]].statements.append(node)
            elif is_sum(node) or result in self.kept:
                key = (
                    result not in self._varies,
                    tuple(map(self.same, self.dims[self.body(result)])),
                )
                stages[self._level[result]].loops[key].append(result)
        self.stages = [stages[level] for level in sorted(stages)]

    @staticmethod
    def body(variable: Any) -> Any:
        """What a loop computes for it in each round."""
        return variable.owner.inputs[0] if is_sum(variable.owner) else variable

    def same(self, length: str) -> str:
        """One name for all lengths that are known to be equal."""
        while length in self._equal:
            length = self._equal[length]
        return length

    def _new_dims(self, variable: Any) -> Dims:
        shape = getattr(variable.type, "shape", ())
        return tuple("1" if length == 1 else f"n{next(self._numbers)}" for length in shape)

    def _place(self, node: Any) -> None:
        result, needed = node.outputs[0], operands(node)
        for each in node.inputs:
            self.dims.setdefault(each, self._new_dims(each))  # a constant
        self.dims |= zip(node.outputs, self._output_dims(node), strict=True)
        varies, level = not self._varies.isdisjoint(needed), 0
        for each in node.inputs:
            is_inline = is_fusable(each) and self._is_aligned(node, each)
            # Whatever is costly and never changes is computed once, on the first call.
            is_hoisted = varies and each not in self._varies and each in self._costly
            if each in needed and (is_hoisted or not is_inline):
                self.kept.add(each)
                is_inline = False
            is_looped = each.owner and (is_sum(each.owner) or is_fusable(each))
            level = max(level, self._level[each] + bool(is_looped and not is_inline))
        self._level |= dict.fromkeys(node.outputs, level)
        if varies:
            self._varies.update(node.outputs)
        elif is_fusable(result) and (is_costly(node) or not self._costly.isdisjoint(needed)):
            self._costly.add(result)

    @staticmethod
    def _is_aligned(node: Any, operand: Any) -> bool:
        if is_take(node):
            return operand is not node.inputs[0]
        same_shape = (
            isinstance(node.op, Elemwise) and operand.broadcastable == node.outputs[0].broadcastable
        )
        return is_sum(node) or same_shape

    def _output_dims(self, node: Any) -> list[Dims]:
        dims = [self.dims[each] for each in node.inputs]
        if isinstance(node.op, Elemwise):
            return [tuple(map(self._unified, zip(*dims, strict=True)))]
        if is_sum(node):
            axes = range(len(dims[0])) if node.op.axis is None else node.op.axis
            return [tuple(length for j, length in enumerate(dims[0]) if j not in axes)]
        if is_view(node):
            return [tuple("1" if j == "x" else dims[0][j] for j in node.op.new_order)]
        if isinstance(node.op, Loops):
            return list(node.op.output_shapes(dims))
        if is_take(node) or is_put(node):
            return [dims[is_take(node)]]
        return [self._new_dims(each) for each in node.outputs]

    def _unified(self, lengths: Dims) -> str:
        first, *others = [length for length in lengths if length != "1"] or ["1"]
        for other in others:
            if self.same(other) != self.same(first):
                self._equal[self.same(other)] = self.same(first)
        return first
