"""PyTensor operations that are hand-written loops, and the rewrites that prepare a graph."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op, node_rewriter, rewrite_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import _matmul

from bayesreg.loops import arrays
from bayesreg.loops.guards import FiniteGradient, ZeroIfNotFinite

type Shapes = Sequence[tuple[Any, ...]]


class Loops(Op):
    """It only runs inside a kernel, where `routine` is called on flat arrays.

    That gets the first input and its dimensions, then the other inputs, and then the outputs.
    """

    __props__: tuple[str, ...] = ()

    @property
    @abstractmethod
    def routine(self) -> Callable[..., None]: ...

    @abstractmethod
    def output_shapes(self, shapes: Shapes) -> Shapes: ...

    def make_node(self, *inputs: Any) -> Apply:
        shapes = self.output_shapes([(None,) * each.ndim for each in inputs])
        return Apply(self, list(inputs), [pt.tensor(shape=shape) for shape in shapes])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        raise TypeError(f"{self} only runs inside a compiled kernel.")

    def constant(self, inputs: list[Any], *positions: int) -> list[Any]:
        return [grad_not_implemented(self, j, inputs[j]) for j in positions]


class DataProduct(Loops):
    """`matrix @ vector`, or `matrix.T @ vector`, of an input. Long rows are fastest."""

    __props__ = ("transposed",)

    def __init__(self, transposed: bool) -> None:
        self.transposed = transposed

    @property
    def routine(self) -> Callable[..., None]:
        return arrays.transposed_product if self.transposed else arrays.product

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return [(shapes[0][int(self.transposed)],)]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [
            *self.constant(inputs, 0),
            DataProduct(not self.transposed)(inputs[0], cotangents[0]),
        ]


@node_rewriter([DimShuffle])
def _use_data_product(graph: Any, node: Apply) -> list[Any] | None:
    product = node.inputs[0].owner
    if product is None or product.op != _matmul or node.outputs[0].ndim != 1:
        return None
    matrix, column = product.inputs
    transposed = False
    while matrix.owner and isinstance(matrix.owner.op, DimShuffle) and matrix.owner.op.is_transpose:
        matrix, transposed = matrix.owner.inputs[0], not transposed
    if matrix.owner or column.type.shape != (None, 1):
        return None
    return [DataProduct(transposed)(matrix, column[:, 0])]


def with_data_products(graph: Any) -> Any:
    return rewrite_graph(graph, include=(), custom_rewrite=in2out(_use_data_product))


@node_rewriter([OpFromGraph, FiniteGradient])
def _inline(graph: Any, node: Apply) -> list[Any] | None:
    if isinstance(node.op, ZeroIfNotFinite):
        return None
    return node.inputs if isinstance(node.op, FiniteGradient) else inline_ofg_node(node)


@node_rewriter([ZeroIfNotFinite])
def _inline_guard(graph: Any, node: Apply) -> list[Any]:
    return inline_ofg_node(node)


def simplified(outputs: list[Any]) -> list[Any]:
    """PyTensor's algebra, without its fusion, shape checks or BLAS."""
    results = rewrite_graph(
        rewrite_graph(outputs, include=(), custom_rewrite=in2out(_inline, ignore_newtrees=False)),
        include=("canonicalize", "stabilize", "specialize", "local_remove_check_parameter"),
        # The last would compute the square of x^p as a second power.
        exclude=("local_fill_to_alloc", "local_second_to_alloc", "local_mul_pow_to_pow_add"),
    )
    return rewrite_graph(results, include=(), custom_rewrite=in2out(_inline_guard))
