"""The family's symbolic functions on arrays of draws x rows.

This walks the graph that the sampler uses with NumPy calls: as fast as compiled code for arrays of
this size, and with nothing to compile.
"""

from collections.abc import Callable, Mapping
from functools import cache, reduce
from importlib import import_module
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph import Constant
from pytensor.graph.traversal import graph_inputs
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import Elemwise

from bayesreg.design.values import Floats
from bayesreg.families import symbolic
from bayesreg.families.links import LINKS
from bayesreg.families.pytensor_settings import use_default_pytensor_settings
from bayesreg.families.symbolic import Special
from bayesreg.model import likelihood
from bayesreg.model.structure import Observation

type Arrays = Mapping[str, Floats]

# PyTensor would loop over these in Python.
_UFUNCS: dict[type, Callable[..., Any]] = {
    ps.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    ps.Log1mexp: lambda x: np.where(x < -0.7, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    ps.Clip: np.clip,
    ps.Add: lambda *terms: reduce(np.add, terms),
    ps.Mul: lambda *factors: reduce(np.multiply, factors),
}


def _linked(observation: Observation, totals: Any, data: Any) -> dict[str, Any]:
    return {slot: each.value for slot, each in likelihood.linked(observation, totals).items()}


_QUANTITIES: dict[str, Callable[..., Any]] = {
    "mean": likelihood.mean,
    "truncated_mean": likelihood.truncated_mean,
    "log_probability": likelihood.log_probability,
    "values": likelihood.values,
    "memberships": likelihood.memberships,
    "linked": _linked,
}


def compute(quantity: str, observation: Observation, totals: Arrays, data: Arrays) -> Any:
    """`totals` are draws x rows, or draws x 1, and `data` has a number for each row."""
    graph = _graph(quantity, observation, tuple(totals), tuple(data))
    known: dict[Any, Any] = {}
    if observation.family.custom:  # some of PyMC's graphs take their shape from one parameter
        totals = dict(zip(totals, np.broadcast_arrays(*totals.values()), strict=True))
    with np.errstate(all="ignore"):  # both branches of a switch are computed
        if isinstance(graph, dict):
            return {name: _value(each, {**totals, **data}, known) for name, each in graph.items()}
        return _value(graph, {**totals, **data}, known)


def inverse_link(link: str, totals: Floats) -> Floats:
    with use_default_pytensor_settings():
        graph = LINKS[link].inverse(symbolic, pt.vector("totals")).value
    with np.errstate(all="ignore"):
        return _value(graph, {"totals": np.ravel(totals)}, {}).reshape(np.shape(totals))


def _value(variable: Any, inputs: Arrays, known: dict[Any, Any]) -> Any:
    if (node := variable.owner) is None:
        return variable.data if isinstance(variable, Constant) else inputs[variable.name]
    if isinstance(node.op, CheckAndRaise | ViewOp):  # a bad parameter gives NaN instead
        return _value(node.inputs[0], inputs, known)
    if variable not in known:
        results = _apply(node, [_value(each, inputs, known) for each in node.inputs])
        known.update(zip(node.outputs, results, strict=True))
    return known[variable]


def inputs_of_mean(observation: Observation, slots: tuple[str, ...]) -> set[str]:
    """The slots and the rows' constants that the mean depends on."""
    return {
        each.name
        for each in graph_inputs([_graph("mean", observation, slots, observation.constants)])
    }


@cache
@use_default_pytensor_settings()
def _graph(
    quantity: str, observation: Observation, slots: tuple[str, ...], data: tuple[str, ...]
) -> Any:
    totals = {slot: pt.matrix(slot) for slot in slots}
    return _QUANTITIES[quantity](observation, totals, {name: pt.vector(name) for name in data})


def _apply(node: Any, inputs: list[Any]) -> list[Any]:
    if isinstance(node.op, Elemwise):
        dtype = node.outputs[0].dtype
        # As PyTensor would, or NumPy takes the logarithm of an int8 constant in half precision.
        widened = [
            np.asarray(x, dtype) if dtype == "float64" and np.ndim(x) and x.dtype != bool else x
            for x in inputs
        ]
        return [np.asarray(_ufunc(node.op.scalar_op)(*widened), dtype)]
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, cells)
    return [cell[0] for cell in cells]


@cache
def _ufunc(operation: Any) -> Callable[..., Any]:
    if isinstance(operation, Special):
        return operation.vectorised
    if isinstance(operation, ps.Cast):
        return np.asarray
    if type(operation) in _UFUNCS:
        return _UFUNCS[type(operation)]
    if not getattr(operation, "nfunc_spec", None):  # in a custom family
        return np.vectorize(operation.impl, [float])
    module, _, name = operation.nfunc_spec[0].rpartition(".")
    return getattr(import_module(module or "numpy"), name)
