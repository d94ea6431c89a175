"""The normal approximation of scaled parameters given the others, which the kernel samples against.

These are the coefficients of smooths and processes, shrunken coefficients and latent values. Their
likelihood's curvature comes from differences of the kernel's gradient, so a term needs no code for it.
Its errors cost time only.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayesreg.design.values import Floats
from bayesreg.model import drift
from bayesreg.model.approximation import Mode
from bayesreg.model.layout import Inputs, Layout, PlacedScaled
from bayesreg.model.structure import scaling_of
from bayesreg.sampling.kernel import BoundKernel, Kernel
from bayesreg.terms.base import NormalPrior
from bayesreg.terms.latent import Latent

_MAX_STEPS = 20
_STEP = 1e-4  # of an SD
_SMALL_GAIN = 0.05

type Probe = Callable[[Floats], tuple[float, Floats]]
"""The log density without the priors of the scaled values, and its gradient, this far from a point."""


@dataclass(frozen=True)
class _Quadratic:
    """The log density near some values, without the priors of the scaled ones."""

    slope: Floats
    matrix: Floats
    """Minus the second derivatives by the movers and the coefficients."""
    across: Floats
    """The same by those and the latent values."""
    each: Floats
    """The same by each latent value, since they act on separate rows."""


class ScaledConditioner:
    def __init__(self, layout: Layout, kernel: Kernel, shears: bool) -> None:
        """Without `shears`, the sampled values of the other parameters are their true ones."""
        self.layout, self.kernel, space = layout, kernel, layout.space
        self.coefficients = [x for x in layout.scaled if not isinstance(x.term, Latent)]
        self.latent = [x for x in layout.scaled if isinstance(x.term, Latent)]
        is_mover = ~layout.is_scale & ~space.fixed
        follows = is_mover & ~space.bounded & bool(shears and self.coefficients)
        follows[layout.model.ordered] = False
        self.followers, movers = np.flatnonzero(follows), np.flatnonzero(is_mover & ~follows)
        self.own = np.concatenate([movers[:0], *(x.positions for x in self.coefficients)])
        self.shared = np.concatenate([self.followers, movers, self.own])
        self.separate = np.concatenate([movers[:0], *(x.positions for x in self.latent)])

    def condition(self, inputs: Inputs, mode: Mode) -> Inputs:
        """Inputs under which a position of zero gives their mode."""
        nudge, origin = np.zeros(len(mode.mean)), np.zeros(self.layout.size)
        wanted = dict.fromkeys(("values", "slopes"), len(nudge))
        bound = BoundKernel(self.kernel, inputs | {"nudge": nudge}, wanted)

        def probe(shift: Floats) -> tuple[float, Floats]:
            nudge[:] = shift
            return bound(origin)[0], bound.outputs["slopes"].copy()

        if not np.isfinite(probe(nudge)[0]):
            return {}
        start, model, priors = bound.outputs["values"].copy(), self.layout.model, {}
        steps = _STEP * np.linalg.norm(mode.root, axis=1)
        for each in self.layout.scaled:
            prior = each.term.prior_of_scaled(model.given(each.term, start, np, each.arrays))
            widest = np.abs(prior.scale if prior.factor is None else prior.factor).max()
            priors[each.prefix], steps[each.positions] = prior, _STEP * widest
        factors = [_factor(priors[each.prefix], each) for each in self.coefficients]
        if (found := self._climb(probe, start, priors, factors, steps)) is None:
            return {}
        return self._inputs(*found, factors, mode.mean)

    def _climb(
        self,
        probe: Probe,
        start: Floats,
        priors: dict[str, NormalPrior],
        factors: list[Floats],
        steps: Floats,
    ) -> tuple[_Quadratic, Floats] | None:
        """Newton's method. It gives the last quadratic, and the values that it belongs to."""
        own, separate, factor = self.own, self.separate, block_diag(np.empty((0, 0)), *factors)
        location, scale = np.zeros((2, len(start)))
        for each in self.latent:
            location[each.positions] = priors[each.prefix].location
            scale[each.positions] = priors[each.prefix].scale
        location, scale = location[separate], scale[separate]

        def standardised(shift: Floats) -> tuple[Floats, Floats]:
            values = start + shift
            together = solve_triangular(factor, values[own], lower=True, check_finite=False)
            return together, (values[separate] - location) / scale

        def joint(shift: Floats) -> float:
            return probe(shift)[0] - sum(float(x @ x) for x in standardised(shift)) / 2

        shift, found = np.zeros(len(start)), None
        for _ in range(_MAX_STEPS):
            if (near := self._quadratic(probe, shift, steps)) is None:
                break
            found, height, (together, alone) = (
                (near, start + shift),
                joint(shift),
                standardised(shift),
            )
            shear, slope, matrix = self._followed(near)
            slopes = factor.T @ slope - together, scale * near.slope[separate] - alone
            precision = np.eye(len(own)) + factor.T @ _last(matrix, len(own)) @ factor
            moves = np.linalg.solve(precision, slopes[0]), slopes[1] / (1 + scale**2 * near.each)
            if (gain := (slopes[0] @ moves[0] + slopes[1] @ moves[1]) / 2) < _SMALL_GAIN:
                break
            step = np.zeros(len(start))
            step[own], step[separate] = factor @ moves[0], scale * moves[1]
            step[self.followers] = shear @ step[own]
            shares = (x for x in 0.5 ** np.arange(30) if joint(shift + x * step) > height)
            shift = shift + (share := next(shares, 0.0)) * step
            # Where the step went as a quadratic would, another round would find the same.
            if not share or abs(joint(shift) - height - gain) < _SMALL_GAIN:
                break
        return found

    def _quadratic(self, probe: Probe, shift: Floats, steps: Floats) -> _Quadratic | None:
        slope = probe(shift)[1]

        def along(positions: Any) -> Floats:
            moved = shift.copy()
            moved[positions] += steps[positions]
            height, found = probe(moved)
            return slope - found if np.isfinite(height) else slope * np.nan

        rows = np.reshape(
            [along(j) / steps[j] for j in self.shared], (len(self.shared), len(slope))
        )
        each = np.concatenate(
            [[], *(along(x.positions)[x.positions] / steps[x.positions] for x in self.latent)]
        )
        if not (np.isfinite(rows).all() and np.isfinite(each).all()):
            return None
        matrix = _without_negative_curvature((rows[:, self.shared] + rows[:, self.shared].T) / 2)
        return _Quadratic(slope, matrix, rows[:, self.separate], np.maximum(each, 0))

    def _followed(self, near: _Quadratic) -> tuple[Floats, Floats, Floats]:
        """How the followers move with the coefficients, and the slope and curvature that are left."""
        count, first = len(self.followers), len(self.shared) - len(self.own)
        sizes = np.sqrt(np.diag(near.matrix)[:count])
        sizes = np.where(sizes > 0, sizes, 1)
        inverse = np.linalg.pinv(near.matrix[:count, :count] / sizes / sizes[:, None], 1e-10, True)
        shear = -(inverse / sizes / sizes[:, None]) @ near.matrix[:count, count:]
        matrix = near.matrix[count:, count:] + near.matrix[count:, :count] @ shear
        shear = shear[:, first - count :]
        slope = near.slope[self.own] + near.slope[self.followers] @ shear
        return shear, slope, _without_negative_curvature(matrix)

    def _inputs(
        self, near: _Quadratic, values: Floats, factors: list[Floats], sampled: Floats
    ) -> Inputs:
        """Each term is sampled given those before it, with those after it integrated out."""
        shear, slope, matrix = self._followed(near)
        offset = (values - sampled)[self.followers] - shear @ values[self.own]
        inputs: Inputs = {"followers": self.followers, "followers_offset": offset}

        def add(each: PlacedScaled, movers: Any, own: Inputs) -> None:
            own |= {"movers": movers, "pull": own["pull"] - values[movers] @ own["resistance"]}
            own["noise"] = drift.noise_at(self.layout.model, each.noise, values)
            inputs.update({f"{each.prefix}_{name}": x for name, x in own.items()})

        ends = np.cumsum([0, *(each.size for each in self.latent)])
        for each, part in zip(
            self.latent, map(slice, ends[:-1], ends[1:], strict=True), strict=True
        ):
            pull = near.slope[each.positions] + near.each[part] * values[each.positions]
            own = {"information": near.each[part], "resistance": -near.across[:, part]}
            add(each, self.shared, own | {"pull": pull})
        for each, factor in zip(self.coefficients[::-1], factors[::-1], strict=True):
            first, size = len(matrix) - each.size, each.size
            information, across = _last(matrix, size), matrix[:first, first:]
            inverse = np.linalg.inv(np.eye(size) + factor.T @ information @ factor)
            own = {"pull": slope[-size:] + information @ values[each.positions]}
            own |= {"information": information, "resistance": -across, "shear": shear[:, -size:]}
            if scaling_of(each.term) == "each":
                # What the data and the other coefficients' priors say about each.
                transfer = inverse * np.diag(factor) / (np.diag(factor) * np.diag(inverse))[:, None]
                own |= {"pull": transfer @ own["pull"], "resistance": -across @ transfer.T}
                own["information"] = np.maximum((transfer * information).sum(axis=1), 0)
            add(each, self.shared[len(self.followers) :][:first], own)
            # At their own mode, these would change the slope of those before them.
            standard = solve_triangular(
                factor, values[each.positions], lower=True, check_finite=False
            )
            move = factor @ inverse @ (factor.T @ slope[-size:] - standard)
            slope, shear = slope[:-size], shear[:, :-size]
            slope = slope - across[first - len(slope) :] @ move
            matrix = matrix[:first, :first] - across @ factor @ inverse @ factor.T @ across.T
            matrix = _without_negative_curvature(matrix)
        return inputs


def recentred(mode: Mode, values: Floats) -> Mode:
    """The same point and density, with followers whose mean is their true value."""
    if (followers := mode.conditioning.get("followers")) is None:
        return mode
    mean, offset = mode.mean.copy(), mode.conditioning["followers_offset"]
    mean[followers] = values[followers]
    moved = {"followers_offset": offset - (mean - mode.mean)[followers]}
    return replace(mode, mean=mean, conditioning=mode.conditioning | moved)


def _factor(prior: NormalPrior, placed: PlacedScaled) -> Floats:
    return np.diag(prior.scale + np.zeros(placed.size)) if prior.factor is None else prior.factor


def _last(matrix: Floats, size: int) -> Floats:
    return matrix[len(matrix) - size :, len(matrix) - size :]


def _without_negative_curvature(matrix: Floats) -> Floats:
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    sizes = np.where(sizes > 0, sizes, np.inf)
    curvatures, axes = np.linalg.eigh(np.clip(matrix / sizes / sizes[:, None], -1, 1))
    root = np.where(sizes < np.inf, sizes, 0)[:, None] * axes * np.sqrt(np.maximum(curvatures, 0))
    return root @ root.T
