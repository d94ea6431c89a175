"""Lower-triangular matrices and their gradients as loops, since a kernel cannot call LAPACK."""

from collections.abc import Callable
from typing import Any

from pytensor.graph import Apply, node_rewriter, rewrite_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor.blockwise import Blockwise

from bayesreg.loops import recurrences
from bayesreg.loops.operations import Loops, Shapes


class Solve(Loops):
    """`inv(factor) @ vector`, or `inv(factor.T) @ vector`."""

    __props__ = ("transposed",)

    def __init__(self, transposed: bool = False) -> None:
        self.transposed = transposed

    @property
    def routine(self) -> Callable[..., None]:
        return recurrences.solve_transposed if self.transposed else recurrences.solve

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return shapes[1:]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        d_vector = Solve(not self.transposed)(inputs[0], cotangents[0])
        left, right = (outputs[0], d_vector) if self.transposed else (d_vector, outputs[0])
        return [-left[:, None] * right, d_vector]


class Sandwich(Loops):
    """The lower triangle of `factor.T @ middle @ factor` for a constant middle, and a by-product."""

    @property
    def routine(self) -> Callable[..., None]:
        return recurrences.sandwich

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return [shapes[0], shapes[0]]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [_SandwichBack()(outputs[1], cotangents[0])[0], *self.constant(inputs, 1)]


class _SandwichBack(Loops):
    @property
    def routine(self) -> Callable[..., None]:
        return recurrences.sandwich_back

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return [shapes[0], shapes[0]]


class Factor(Loops):
    """Cholesky's, from the lower triangle."""

    @property
    def routine(self) -> Callable[..., None]:
        return recurrences.factorise

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return shapes[:1]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [_FactorBack()(outputs[0], cotangents[0])]


class _FactorBack(Loops):
    @property
    def routine(self) -> Callable[..., None]:
        return recurrences.factorise_back

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return shapes[:1]


@node_rewriter([Blockwise])
def _use_loops(graph: Any, node: Apply) -> list[Any] | None:
    return [Factor()(*node.inputs)] if type(node.op.core_op).__name__ == "Cholesky" else None


def with_cholesky_loops(graph: Any) -> Any:
    return rewrite_graph(graph, include=(), custom_rewrite=in2out(_use_loops))
