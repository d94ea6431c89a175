"""Group effects u = L v, where v is standard normal under the prior, from a position z.

If a level's log likelihood were `pull @ u - u @ information @ u / 2`, then z would be standard normal
under the posterior, whatever the lower-triangular L. Each function gives v, u and log |dv/dz|.
"""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType

from bayesreg.loops.operations import Loops, Shapes
from bayesreg.loops.triangles import Factor, Sandwich, Solve
from bayesreg.model import group_loops


def of_one(sd: Any, information: Any, pull: Any, position: Any) -> tuple[Any, Any, Any]:
    """With one coefficient it is elementwise, and so uses vector instructions."""
    precision = 1 + sd**2 * information
    spread = 1 / pt.sqrt(precision)
    standard = (position + sd * pull * spread) * spread
    return standard, sd * standard, -pt.log(precision).sum() / 2


def of_several(factor: Any, information: Any, pull: Any, position: Any) -> tuple[Any, Any, Any]:
    """With a hand-written gradient, since PyTensor's Cholesky would call LAPACK for every level."""
    standard, effects, log_jacobian, *_ = _Standardised()(information, factor, pull, position)
    return standard, effects, log_jacobian


def of_many(
    scale: Any, information: Any, pull: Any, position: Any, identity: Any
) -> tuple[Any, Any, Any]:
    """For one long set, whose L is a matrix or only its diagonal."""
    if scale.ndim == 1:
        inner, pulled = scale[:, None] * information * scale, scale * pull
    else:
        inner, pulled = Sandwich()(scale, information)[0], (scale * pull[:, None]).sum(axis=0)
    root = Factor()(identity + inner)
    standard = Solve(transposed=True)(root, Solve()(root, pulled) + position)
    effects = scale * standard if scale.ndim == 1 else (scale * standard).sum(axis=1)
    return standard, effects, -pt.log((root * identity).sum(axis=1)).sum()


class _Standardised(Loops):
    @property
    def routine(self) -> Callable[..., None]:
        return group_loops.standardised

    def output_shapes(self, shapes: Shapes) -> Shapes:
        information, _, _, position = shapes
        return [position, position, (), information, information, position]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        assert not any(isinstance(each.type, DisconnectedType) for each in cotangents[:3])
        standard, _, _, scaled, roots, means = outputs
        back = _StandardisedBack()(scaled, *inputs[1:3], standard, roots, means, *cotangents[:3])
        return [*self.constant(inputs, 0), *back[:3]]


class _StandardisedBack(Loops):
    @property
    def routine(self) -> Callable[..., None]:
        return group_loops.standardised_back

    def output_shapes(self, shapes: Shapes) -> Shapes:
        _, factor, pull, *_ = shapes
        return [factor, pull, pull, factor, factor[:1]]
