"""Write the body of a function that computes a graph.

It finds its arrays through `addresses`: their shapes, a state, working memory, the inputs, and the
outputs. The state holds the size of the working memory, and whether the first call has filled in
what never changes. If the memory is too small, the function leaves the size it needs and returns 2.
"""

from itertools import count
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Constant
from pytensor.link.numba.dispatch.basic import numba_funcify_ensure_cache
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape
from pytensor.tensor.subtensor import Subtensor

from bayesreg.loops import scalars
from bayesreg.loops.operations import Loops
from bayesreg.loops.scalars import kind_of
from bayesreg.loops.schedule import (
    Dims,
    Schedule,
    changes_nothing,
    is_fusable,
    is_put,
    is_scalar,
    is_sum,
    is_take,
    operands,
)

_CHECK = "if used > state[0]: state[0] = used; return 2"


class Source:
    def __init__(
        self, position: Any, inputs: list[Any], outputs: list[Any], long: list[Any]
    ) -> None:
        """The first two outputs go to `value` and `gradient`. `long` inputs set the long loops."""
        self.names = dict(scalars.NAMES)
        self._schedule = schedule = Schedule(position, inputs, outputs)
        self._long = {schedule.same(schedule.dims[each][0]) for each in long}
        self._numbers, self._lines = count(), list[str]()
        self._values: dict[Any, str] = {position: "position"}
        """A scalar's value, or else a pointer to the elements."""
        self._head = [
            "shapes, state = pointer(addresses[0], 0, int64), pointer(addresses[1], 0, int64)",
            f"{schedule.dims[position][0]}, used, is_first = int64(size), 0, state[1] == 0",
        ]
        lengths = [length for each in inputs for length in schedule.dims[each]]
        self._head += [f"{length} = shapes[{j}]" for j, length in enumerate(lengths)]
        self._known = {"1", *lengths, *schedule.dims[position]}
        for j, each in enumerate(inputs, start=3):
            self._values[each] = self._name(f"pointer(addresses[{j}], 0, {each.dtype})", self._head)
        for stage in schedule.stages:
            for node in stage.statements:
                self._statement(node)
            for (is_constant, _), variables in stage.loops.items():
                self._loop(variables, is_constant)
        self._lines += [
            f"value[0], state[1] = {self._scalar(outputs[0])}, 1",
            f"arrays.copy({self._pointer(outputs[1])}, int64(size), gradient)",
        ]
        for j, each in enumerate(outputs[2:]):
            wanted = f"min(shapes[{len(lengths) + j}], {self._size(each)})"
            target = f"pointer(addresses[{3 + len(inputs) + j}], 0, float64)"
            self._lines.append(f"arrays.copy({self._pointer(each)}, {wanted}, {target})")

    @property
    def lines(self) -> list[str]:
        return [*self._head, _CHECK, *self._lines]

    def _name(self, expression: str, lines: list[str] | None = None) -> str:
        name = f"v{next(self._numbers)}"
        (self._lines if lines is None else lines).append(f"{name} = {expression}")
        return name

    def _function(self, function: Any) -> str:
        self.names[name := f"f{next(self._numbers)}"] = function
        return name

    def _size(self, variable: Any) -> str:
        return " * ".join(self._schedule.dims[variable]) or "1"

    def _memory(self, variable: Any) -> str:
        is_known = self._known >= set(self._schedule.dims[variable])
        lines = self._head if is_known else self._lines
        kind = "int64" if kind_of(variable) == "int64" else "float64"
        name = self._name(f"pointer(addresses[2], used, {kind})", lines)
        # Each array starts on a cache line.
        lines += [f"used += ({self._size(variable)} + 15) & -8", *[_CHECK] * (not is_known)]
        return name

    def _scalar(self, variable: Any) -> str:
        return (
            scalars.literal(variable) if isinstance(variable, Constant) else self._values[variable]
        )

    def _pointer(self, variable: Any) -> str:
        if not is_scalar(variable):
            return self._values[variable]
        name = self._memory(variable)
        self._lines.append(f"{name}[0] = {self._scalar(variable)}")
        return name

    def _keep(self, variable: Any, pointer: str) -> None:
        self._values[variable] = self._name(f"{pointer}[0]") if is_scalar(variable) else pointer

    def _statement(self, node: Any) -> None:
        result, first, dims = node.outputs[0], node.inputs[0], self._schedule.dims
        if isinstance(node.op, Elemwise):
            texts = [self._scalar(each) for each in node.inputs]
            self._values[result] = self._name(
                scalars.expression(node, texts, False, self._function)
            )
        elif changes_nothing(node):
            self._values[result] = self._scalar(first)
        elif isinstance(node.op, Shape):
            self._values[result] = name = (
                dims[first][0] if is_scalar(result) else self._memory(result)
            )
            if not is_scalar(result):
                self._lines += [f"{name}[{j}] = {length}" for j, length in enumerate(dims[first])]
        elif isinstance(node.op, Subtensor) and first.ndim == 1 and result.ndim == 0:
            place = _wrapped(self._scalar(node.inputs[1]), dims[first][0])
            self._values[result] = self._name(f"{self._pointer(first)}[{place}]")
        elif is_put(node):
            (start, terms, places), own = map(self._pointer, node.inputs), self._memory(result)
            length, number = self._size(first), self._size(node.inputs[1])
            self._lines.append(f"arrays.copy({start}, {length}, {own})")
            self._lines.append(f"arrays.add_at({places}, {terms}, {number}, {own}, {length})")
            self._keep(result, own)
        elif isinstance(node.op, Loops):
            (leading, *others), memory = (
                map(self._pointer, node.inputs),
                [*map(self._memory, node.outputs)],
            )
            arguments = ", ".join([leading, *dims[first], *others, *memory])
            self._lines.append(f"{self._function(node.op.routine)}({arguments})")
            for each, own in zip(node.outputs, memory, strict=True):
                self._keep(each, own)
        else:
            self._by_pytensor(node)

    def _by_pytensor(self, node: Any) -> None:
        """Any other operation runs as PyTensor would compile it."""
        arguments = []
        for each in node.inputs:
            if isinstance(each.type, ps.ScalarType):
                arguments.append(self._scalar(each))
                continue
            shape = "".join(f"{length}, " for length in self._schedule.dims[each])
            array = (
                f"carray({self._pointer(each)}, ({shape}))"
                if shape
                else f"np.array({self._scalar(each)})"
            )
            arguments.append(
                f"{array}.astype(np.{np.dtype(each.dtype).name.replace('bool', 'bool_')})"
            )
        function = self._function(numba_funcify_ensure_cache(node.op, node=node)[0])
        results = self._name(f"{function}({', '.join(arguments)})")
        for j, each in enumerate(node.outputs):
            array = self._name(f"np.asarray({results}{f'[{j}]' * (len(node.outputs) > 1)})")
            dims = enumerate(self._schedule.dims[each])
            self._lines += [
                f"{length} = {array}.shape[{axis}]" for axis, length in dims if length != "1"
            ]
            own = self._memory(each)
            self._lines.append(f"arrays.copy({array}.ravel(), {self._size(each)}, {own})")
            self._keep(each, own)

    def _loop(self, variables: list[Any], is_constant: bool) -> None:
        schedule, body, before, after = self._schedule, list[str](), list[str](), list[str]()
        dims = schedule.dims[schedule.body(variables[0])]
        is_long = not is_constant and not self._long.isdisjoint(map(schedule.same, dims))
        loop, axes = next(self._numbers), [f"i{next(self._numbers)}" for _ in dims]
        elements: dict[Any, str] = {}

        def element(variable: Any) -> str:
            if is_scalar(variable):
                return self._scalar(variable)
            if variable not in elements:
                elements[variable] = self._name(computed(variable), body)
            return elements[variable]

        def computed(variable: Any) -> str:
            node = variable.owner
            if variable in self._values or not is_fusable(variable):
                place = _place(schedule.dims[variable], axes)
                loaded = f"load({self._values[variable]}, {place}, {loop})"
                return loaded + " != 0" * (variable.dtype == "bool")
            if is_take(node):
                source, index = node.inputs
                place = _wrapped(element(index), self._size(source))
                return f"load({self._pointer(source)}, {place}, {loop})"
            texts = [element(each) if each in operands(node) else "0" for each in node.inputs]
            return scalars.expression(node, texts, is_long, self._function)

        memory, totals = {}, {}
        for each in variables:
            term = element(schedule.body(each))
            if is_scalar(each):
                totals[each] = total = self._name("0.0", before)
                body.append(f"{total} = accumulate({total}, {term})")
                if is_constant:
                    memory[each] = self._memory(each)
                    after.append(f"{memory[each]}[0] = {total}")
                continue
            memory[each] = own = self._memory(each)
            if is_sum(each.owner):
                left = [axis for j, axis in enumerate(axes) if j not in each.owner.op.axis]
                before.append(f"for j in range({self._size(each)}): {own}[j] = 0.0")
                body.append(f"{own}[{_place(schedule.dims[each], left)}] += {term}")
            else:
                body.append(f"store({own}, {_place(dims, axes)}, {term}, {loop})")
        body += [] if is_long else ["keep_scalar()"]
        for axis, length in reversed([*zip(axes, dims, strict=True)]):
            if length != "1":
                body = [f"for {axis} in range({length}):", *_indented(body)]
        lines = [*before, *body, *after]
        self._lines += ["if is_first:", *_indented(lines)] if is_constant else lines
        self._values |= totals
        for each, own in memory.items():
            self._keep(each, own)


def _place(dims: Dims, axes: list[str]) -> str:
    place = ""
    for length, axis in zip(dims, axes, strict=True):
        if length != "1":
            place = f"({place}) * {length} + {axis}" if place else axis
    return place


def _wrapped(index: str, length: str) -> str:
    return f"{index} + ({index} < 0) * {length}"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
