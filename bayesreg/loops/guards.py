"""Gradients that stay right where an intermediate value is zero, infinite or NaN.

The chain rule multiplies partial derivatives. At the edge of a domain one is infinite or undefined
and another is exactly zero, as in sqrt(a * 0), 1 / (1 + (a / 0)^p) or the branch of a switch that is
not taken. The result does not depend on the parameter along that path, so the product must be 0, but
floating-point arithmetic gives NaN. So each factor that is not finite becomes 0, row by row.
"""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import count
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, rewrite_graph
from pytensor.graph.traversal import toposort

type Expression = Callable[[Mapping[str, Any], Any], Any]
"""An elementwise function of vectors by name, and of the array module."""


class FiniteGradient(TypeCastingOp):
    """The identity. Its gradient is 0 wherever the incoming one is not finite.

    Each use has its own `identifier`. Merged uses would add their gradients before the check.
    It is no `ViewOp`, because PyMC removes those before it differentiates.
    """

    __props__ = ("identifier",)
    _identifiers = count()

    def __init__(self) -> None:
        self.identifier = next(self._identifiers)

    def make_node(self, value: Any) -> Apply:
        return Apply(self, [value], [value.type()])

    def infer_shape(self, node: Apply, input_shapes: Any) -> Any:
        return input_shapes

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [_build_zero_if_not_finite(cotangents[0].type)(cotangents[0])]


class ZeroIfNotFinite(OpFromGraph):
    """Kernels inline it last. Rewrites would copy each later product and quotient into its switch."""


@cache
def _build_zero_if_not_finite(tensor_type: Any) -> ZeroIfNotFinite:
    value = tensor_type()
    result = rewrite_graph(pt.switch(pt.abs(value) < np.inf, value, 0.0), clone=False)
    return ZeroIfNotFinite([value], [result])


def guard_gradient(expression: Expression, operands: Mapping[str, Any]) -> Any:
    """Return `expression` of these tensors, with `FiniteGradient` on each intermediate value."""
    symbols = {name: operand.type() for name, operand in operands.items()}
    # The guards would hide forms such as log(inv_logit(x)) from later rewrites.
    output = rewrite_graph(expression(symbols, pt), include=("canonicalize", "stabilize"))
    rebuilt = {symbols[name]: operand for name, operand in operands.items()}

    def guard_variable(variable: Any) -> Any:
        if variable not in rebuilt:
            return variable
        is_float = variable.dtype.startswith("float")
        return FiniteGradient()(rebuilt[variable]) if is_float else rebuilt[variable]

    for node in toposort([output]):
        results = node.op(*map(guard_variable, node.inputs), return_list=True)
        rebuilt.update(zip(node.outputs, results, strict=True))
    return guard_variable(output)
