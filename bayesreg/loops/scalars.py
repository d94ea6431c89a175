"""PyTensor's scalar operations as Python expressions."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pytensor.scalar as ps
from pytensor.link.numba.dispatch.basic import numba_funcify_ensure_cache

from bayesreg.loops import arrays, intrinsics, vector_math

_JOINED = {"Add": "+", "Mul": "*", "Sub": "-", "TrueDiv": "/", "Pow": "**", "AND": "&", "OR": "|"}
_JOINED |= {"LT": "<", "GT": ">", "LE": "<=", "GE": ">=", "EQ": "==", "NEQ": "!="}
_CHEAP = {
    "Second": "{1}",
    "Cast": "{0}",
    "Identity": "{0}",
    "Neg": "-{0}",
    "Sqr": "{0} * {0}",
    "Reciprocal": "1.0 / {0}",
    "Abs": "abs({0})",
    "Sqrt": "math.sqrt({0})",
    "IsInf": "abs({0}) == inf",
    "IsNan": "{0} != {0}",
    "Sign": "select({0} > 0, 1.0, select({0} < 0, -1.0, {0}))",
    "Switch": "select({0}, {1}, {2})",
    "Maximum": "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "Minimum": "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
    "Clip": "select({0} < {1}, {1}, select({0} > {2}, {2}, {0}))",
}
# `m` is the module with the elementary functions. The compiler computes a repeated exp only once.
_COSTLY = {
    "Exp": "{m}.exp({0})",
    "Expm1": "{m}.expm1({0})",
    "Log": "{m}.log({0})",
    "Log1p": "{m}.log1p({0})",
    "Softplus": "select({0} > 0, {0}, 0.0) + {m}.log1p({m}.exp(-abs({0})))",
    "Sigmoid": "select({0} > 0, 1.0, {m}.exp(-abs({0}))) / (1.0 + {m}.exp(-abs({0})))",
    "Log1mexp": "select({0} < -0.7, {m}.log1p(-{m}.exp({0})), {m}.log(-{m}.expm1({0})))",
    "Sinh": "math.sinh({0})",
    "Cosh": "math.cosh({0})",
    "GammaLn": "vector_math.gammaln({0})",
    "Psi": "vector_math.digamma({0})",
}

NAMES: dict[str, Any] = {
    **{name: getattr(numba, name) for name in ("carray", "float64", "int64", "boolean")},
    **{
        name: getattr(intrinsics, name)
        for name in ("select", "accumulate", "call", "keep_scalar", "load", "store", "pointer")
    },
    **{"arrays": arrays, "vector_math": vector_math, "math": math, "np": np},
    **{"inf": math.inf, "nan": math.nan},
}
"""What the expressions, and the loops around them, may use."""


def kind_of(variable: Any) -> str:
    """Numba's type for it. Narrower ones only come from PyTensor's constants."""
    return {"b": "boolean", "f": "float64"}.get(np.dtype(variable.dtype).kind, "int64")


def literal(constant: Any) -> str:
    return f"({constant.data.item()!r})"


def is_costly(node: Any) -> bool:
    name = type(getattr(node.op, "scalar_op", ps.identity)).__name__
    return name == "Pow" or name not in _JOINED | _CHEAP


def expression(node: Any, operands: list[str], is_long: bool, named: Callable[[Any], str]) -> str:
    """Of an elementwise node. `named` gives a name to a function that PyTensor provides."""
    operation, kind = node.op.scalar_op, kind_of(node.outputs[0])
    name = type(operation).__name__
    wanted = ["boolean", kind, kind] if name == "Switch" else [kind] * len(operands)
    if kind != "boolean":
        operands = [
            text if kind_of(each) == own else f"{own}({text})"
            for text, each, own in zip(operands, node.inputs, wanted, strict=True)
        ]
    if name in _JOINED:
        return f" {_JOINED[name]} ".join(operands)
    if template := _CHEAP.get(name) or _COSTLY.get(name):
        # The C library is as fast for a few numbers, and leaves less to compile.
        return template.format(*operands, m="vector_math" if is_long else "math")
    scalar = operation.make_node(*(ps.get_scalar_type(each.dtype)() for each in node.inputs))
    return f"{named(numba_funcify_ensure_cache(operation, node=scalar)[0])}({', '.join(operands)})"
