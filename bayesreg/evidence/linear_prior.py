"""The prior of sums of independent parameters.

Given the others, the widest ones have a known distribution, and that is averaged. It is exact for one
parameter and for any number of normal ones, and needs no smoothing otherwise.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.evidence.weight import PriorOdds
from bayesreg.priors.density import Density
from bayesreg.priors.joint import JointPrior

_DRAWS = 4096, 262_144
_LARGEST_ERROR = 0.1


class NoRatio(Exception):
    """Carries the reason, which goes into the hypothesis's note."""


def pivots_of(slopes: Floats) -> NDArray[np.intp]:
    """For each sum, the column that moves it most once the sums before it are held."""
    rest, pivots = slopes.copy(), []
    for row, original in zip(rest, slopes, strict=True):
        if not np.abs(row).max(initial=0) > 1e-12 * np.abs(original).max(initial=0):
            raise NoRatio(
                "a comparison depends on no free parameter, or follows from the others or "
                "contradicts them."
            )
        pivots.append(np.argmax(np.abs(row)))
        rest -= np.outer(rest[:, pivots[-1]], row / row[pivots[-1]])
    return np.array(pivots)


class LinearPrior:
    """Of `slopes @ parameters + offsets`."""

    def __init__(self, prior: JointPrior, slopes: Floats, offsets: Floats, seed: int) -> None:
        self.seed, self.offsets = seed, offsets + slopes @ prior.constants
        is_normal = np.isin(np.arange(len(prior.flat)), prior.positions["normal"]) & ~prior.bounded
        means, scales = prior[is_normal].arguments("normal")
        self.offsets += slopes[:, is_normal] @ means
        merged = np.linalg.qr((slopes[:, is_normal] * scales).T, mode="r").T
        is_other = ~is_normal & ~prior.fixed & slopes.any(axis=0)
        standard = [Density("normal", (0.0, 1.0))] * merged.shape[1]
        self.prior = JointPrior([*standard, *prior[is_other].densities])
        self.slopes = np.hstack([merged, slopes[:, is_other]])
        low, high = self.prior.quantile(np.array([[0.1], [0.9]]) + np.zeros(len(self.prior.flat)))
        self.pivots = pivots_of(self.slopes * (high - low))

    @property
    def support(self) -> Floats:
        """Of the first sum."""
        used = self.slopes[0] != 0
        ends = self.slopes[0, used] * [self.prior.lower[used], self.prior.upper[used]]
        return np.sort(ends, axis=0).sum(axis=1) + self.offsets[0]

    def probabilities(self, lower: float, upper: float) -> PriorOdds:
        """Of the only sum's lying between the two, and outside them."""
        own, slope = self.prior[self.pivots], self.slopes[0, self.pivots]

        def inside_and_outside(rest: Floats) -> Floats:
            low, high = np.sort(
                [(lower - rest) / slope, (max(lower, upper) - rest) / slope], axis=0
            )
            far = np.full(rest.shape, np.inf)
            below, inside, above = own.probability(
                np.array([-far, low, high]), np.array([low, high, far])
            )
            return np.hstack([inside, below + above])

        (inside, outside), error = self._average(inside_and_outside)
        return PriorOdds(inside, outside, error)

    def log_density_at_zero(self) -> float:
        own, slopes = self.prior[self.pivots], self.slopes[:, self.pivots]

        def log_densities(rest: Floats) -> Floats:
            return own.log_density(onto_bounds(np.linalg.solve(slopes, -rest.T).T, own)).sum(axis=1)

        if len(self.pivots) == len(self.prior.flat):
            height = log_densities(self.offsets[None])[0]
        else:
            with np.errstate(divide="ignore"):
                height = np.log(
                    self._average(lambda rest: np.exp(log_densities(rest))[:, None])[0][0]
                )
        return float(height - np.linalg.slogdet(slopes)[1])

    def _average(self, function: Callable[[Floats], Floats]) -> tuple[Floats, float]:
        """Over a Latin hypercube of the other parameters in mirrored pairs, with its relative error."""
        others = np.setdiff1d(np.arange(len(self.prior.flat)), self.pivots)
        if not others.size:
            return function(self.offsets[None])[0], 0.0
        generator = np.random.default_rng(self.seed)
        for count in _DRAWS:
            rest = np.tile(self.offsets, (count, 1))
            for j in others:
                shares = (generator.permutation(count // 2) + 0.5) / count
                shares = np.where(generator.random(len(shares)) < 0.5, shares, 1 - shares)
                rest += (
                    self.prior[j : j + 1].quantile(np.r_[shares, 1 - shares][:, None])
                    * self.slopes[:, j]
                )
            values = function(rest)
            mean = values.mean(axis=0)
            with np.errstate(invalid="ignore"):
                error = np.nan_to_num(values.std(axis=0) / mean).max() / np.sqrt(count)
            # That is the error of independent draws. With one parameter this is a far finer quadrature.
            if mean.all() and error < (0.03 if others.size == 1 else 0.005):
                break
        if error > _LARGEST_ERROR:
            raise NoRatio("the tested value is too far in the prior's tail to be weighed.")
        return mean, error


def onto_bounds(values: Floats, prior: JointPrior) -> Floats:
    """A tested value on a bound must not fall outside it by rounding."""
    clipped = np.clip(values, prior.lower, prior.upper)
    return np.where(np.abs(values - clipped) <= 1e-13 * np.abs(clipped), clipped, values)
