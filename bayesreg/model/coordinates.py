"""The map between the sampler's position and the model's parameters.

The position is scaled and rotated so that the posterior is near a standard normal. That changes
how fast the sampler moves, and never which posterior it samples.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.priors.joint import JointPrior

# A posterior that is piled against a bound has about this SD on the log scale.
_WIDEST_UNCONSTRAINED_SD = 1.2


_EXP, _SOFTPLUS, _LOGISTIC = 0.0, 1.0, 2.0


@dataclass(frozen=True)
class Bounds:
    """`anchor + span * f(u)`, where the slope of f is `exp(u) / (1 + exp(u)) ** bend`.

    That makes f the exponential or the softplus for one bound, and the logistic for two.
    """

    anchor: Any
    span: Any
    bend: Any

    @classmethod
    def of_stan(cls, prior: JointPrior) -> Bounds:
        lower, upper = prior.lower[prior.bounded], prior.upper[prior.bounded]
        has_lower, two_sided = np.isfinite(lower), np.isfinite(upper - lower)
        span = np.where(two_sided, upper - lower, np.where(has_lower, 1.0, -1.0))
        return cls(np.where(has_lower, lower, upper), span, np.where(two_sided, _LOGISTIC, _EXP))

    def constrain(self, unconstrained: Any, xp: Any = np) -> tuple[Any, Any]:
        """The bounded values, and the log of each one's slope. `xp` is NumPy or PyTensor."""
        softplus = xp.logaddexp(0, unconstrained)
        curved = xp.exp(unconstrained - xp.sign(self.bend) * softplus)
        share = xp.where(xp.abs(self.bend - _SOFTPLUS) < 0.5, softplus, curved)
        log_slope = xp.log(xp.abs(self.span)) + unconstrained - self.bend * softplus
        return self.anchor + self.span * share, log_slope

    def unconstrain(self, bounded: Floats) -> Floats:
        # Rounding can put a value on its bound.
        share = np.maximum((bounded - self.anchor) / self.span, np.finfo(float).tiny)
        inverses = (
            np.log(share),
            share + np.log(-np.expm1(-share)),
            np.log(share) - np.log1p(-np.minimum(share, np.nextafter(1, 0))),
        )
        return np.choose(self.bend.astype(int), inverses)


def axes(chosen: NDArray[np.bool_]) -> Floats:
    """The chosen columns of an identity matrix."""
    return 1.0 * (np.arange(len(chosen))[:, None] == np.flatnonzero(chosen))


def stan_log_jacobian(values: Floats, prior: JointPrior) -> Floats:
    """The part of brms's `lp__` that comes from sampling bounded parameters without bounds."""
    bounds = Bounds.of_stan(prior)
    return bounds.constrain(bounds.unconstrain(values[..., prior.bounded]))[1].sum(axis=-1)


@dataclass(frozen=True)
class Coordinates:
    """bounded = constrain(shift + rotation @ z); values = location + shear @ bounded + basis @ z.

    Free parameters follow the bounded ones on their own scale, so a ridge between the two stays
    straight. A constant is an entry of `location` that nothing moves.
    """

    anchor: Any
    span: Any
    bend: Any
    shift: Any
    rotation: Any  # bounded x position
    location: Any
    shear: Any  # parameters x bounded
    basis: Any  # parameters x position

    NDIM: ClassVar[dict[str, int]] = {
        **dict.fromkeys(("anchor", "span", "bend", "shift", "location"), 1),
        **dict.fromkeys(("rotation", "shear", "basis"), 2),
    }

    @classmethod
    def around(
        cls, mean: Floats, root: Floats, prior: JointPrior, is_scale: NDArray[np.bool_]
    ) -> Coordinates:
        """Coordinates that standardise a normal with this mean and covariance `root @ root.T`."""
        bounded = np.flatnonzero(prior.bounded)
        free = np.flatnonzero(~prior.bounded & ~prior.fixed)
        count = len(bounded)
        # Lower triangular with the bounded first, which gives the free ones given those.
        factor = np.linalg.qr(root[np.r_[bounded, free]].T, mode="r").T
        spread = np.linalg.norm(factor[:count], axis=1)
        bounds, shift, widths = _near_normal(
            Bounds.of_stan(prior), mean[bounded], spread, is_scale[bounded]
        )
        standardised = factor[:count] / spread[:, None]
        rotation = standardised * widths[:, None]
        shear, basis = np.zeros((len(mean), count)), np.zeros((len(mean), len(factor)))
        shear[bounded] = np.eye(count)
        shear[free] = (
            np.linalg.solve(standardised[:, :count].T, factor[count:, :count].T).T / spread
        )
        basis[free, count:] = factor[count:, count:]
        location = mean - shear @ mean[bounded]
        return cls(
            **vars(bounds),
            shift=shift,
            rotation=rotation,
            location=location,
            shear=shear,
            basis=basis,
        )

    @classmethod
    def plain(cls, prior: JointPrior) -> Coordinates:
        """The position is the parameters that are not constants, as they are."""
        none, basis = np.empty(0), axes(~prior.fixed)
        rotation, shear = np.empty((0, basis.shape[1])), np.empty((len(basis), 0))
        return cls(none, none, none, none, rotation, prior.constants.astype(float), shear, basis)

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.anchor, self.span, self.bend)

    def forward(self, position: Any, xp: Any = np) -> tuple[Any, Any]:
        """The parameters, and the log-Jacobian up to the constant of the linear maps."""
        bounded, log_slope = self.bounds.constrain(self.shift + position @ self.rotation.T, xp)
        values = self.location + bounded @ self.shear.T + position @ self.basis.T
        return values, log_slope.sum(axis=-1)

    def jacobian(self, position: Floats) -> Floats:
        log_slope = self.bounds.constrain(self.shift + self.rotation @ position)[1]
        return self.shear * np.sign(self.span) * np.exp(log_slope) @ self.rotation + self.basis

    def inverse(self, values: Floats, prior: JointPrior) -> Floats:
        free = ~prior.bounded & ~prior.fixed
        bounded = values[prior.bounded]
        linear = np.r_[
            self.bounds.unconstrain(bounded) - self.shift,
            (values - self.location - self.shear @ bounded)[free],
        ]
        return np.linalg.solve(np.vstack([self.rotation, self.basis[free]]), linear)


def _near_normal(
    bounds: Bounds, mean: Floats, spread: Floats, is_scale: NDArray[np.bool_]
) -> tuple[Bounds, Floats, Floats]:
    """The transforms that suit these parameters, with their means and SDs on the other side.

    The exponential suits long tails. It would bend the normal tail of a coefficient into a wall, and
    a ridge between two into a curve, so these get a softplus that is straight where their mass is.
    """
    distance = np.abs(mean - bounds.anchor)
    soft = (bounds.bend == _EXP) & ~is_scale & (spread < 1.5 * distance)
    span = np.where(soft, bounds.span * spread * np.minimum(spread / distance, 1), bounds.span)
    bounds = Bounds(bounds.anchor, span, np.where(soft, _SOFTPLUS, bounds.bend))
    shift = bounds.unconstrain(mean)
    widths = spread / np.exp(bounds.constrain(shift)[1])
    return bounds, shift, np.where(soft, widths, np.minimum(widths, _WIDEST_UNCONSTRAINED_SD))
