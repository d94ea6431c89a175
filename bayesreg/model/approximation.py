"""A rough normal approximation of a linear model's posterior, for coordinates and starting points.

It is expectation propagation: each prior is stood in for by the normal that moves its coefficient
as the prior itself does. That copes with bounds and heavy tails. Short of missing a mode,
its errors cost time only.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.model.rows import LeastSquares
from bayesreg.priors.joint import JointPrior

_MAX_ROUNDS = 40
_SETTLED = 0.2  # SDs
_DAMPING = 0.7
_NEGLIGIBLE_LOG_MASS = np.log(100)
_SEPARATE = 5.0  # SDs
_PROBABILITIES = 1 / (1 + np.exp(np.linspace(7, -7, 29)))[:, None]
_STEPS = np.linspace(-6, 6, 25)[:, None]


@dataclass(frozen=True)
class Mode:
    mean: Floats
    root: Floats
    """The covariance is `root @ root.T`."""
    log_mass: float
    conditioning: dict[str, Any] = field(default_factory=dict)
    """The kernel's inputs for sampling group effects near this mode."""


def find_modes(data: LeastSquares, prior: JointPrior) -> list[Mode]:
    """The modes that carry weight, heaviest first. The last parameter is sigma.

    When priors contradict the data there can be two: one near the least-squares fit, and one near
    the priors with a large sigma. Chains do not cross between them, so both are looked for.
    """
    problem = _Problem(data, prior)
    with np.errstate(all="ignore"):
        return weighty([problem.settle(start) for start in problem.starts()])


def weighty(modes: list[Mode]) -> list[Mode]:
    """The heaviest mode, and the next one that is separate and not negligible."""
    best, *others = sorted(modes, key=lambda mode: -mode.log_mass)
    for other in others:
        spread = np.linalg.norm(best.root, axis=1) + np.linalg.norm(other.root, axis=1)
        separate = (2 * np.abs(best.mean - other.mean) > _SEPARATE * spread).any()
        if separate and best.log_mass - other.log_mass < _NEGLIGIBLE_LOG_MASS:
            return [best, other]
    return [best]


class _Problem:
    def __init__(self, data: LeastSquares, prior: JointPrior) -> None:
        self.prior, self.size = prior, data.size
        self.sampled = np.flatnonzero(~prior.fixed[:-1])
        self.matrix = data.matrix[:, self.sampled]
        self.target = data.response - data.matrix @ prior.constants[:-1]
        self.coefficients = _Tilting(prior[self.sampled])
        self.sigma = None if prior.fixed[-1] else _Tilting(prior[-1:])

    def starts(self) -> list[tuple[Floats, Floats]]:
        """Stand-in normals, as precisions and means: first far too weak, then the priors' own."""
        proper = ~self.coefficients.prior.flat
        low, median, high = np.nan_to_num(self.coefficients.quantiles[[11, 14, 17]])
        precision = np.where(proper, (2 / (high - low)) ** 2, 0)
        from_data = (self.matrix**2).sum(axis=0) / (self.target @ self.target or 1)
        weak = 1e-6 * np.minimum(precision, np.where(from_data > 0, from_data, np.inf))
        return [(weak, median), *[(precision, median)] * bool(proper.any())]

    def settle(self, start: tuple[Floats, Floats]) -> Mode:
        precision, centre = start
        sigma = np.sqrt(self.squares(centre) / self.size) or 1.0
        for _ in range(_MAX_ROUNDS):
            previous = sigma
            sigma, sigma_spread = self.next_sigma(sigma, precision, centre)
            mean, root = self.solve(sigma, precision, centre)
            variance = (root**2).sum(axis=1)
            # What the data and the other priors say about each coefficient.
            rest = np.maximum(1 / variance - precision, 1e-8 / variance)
            pull = precision * (mean - centre)
            tilted, spread = self.coefficients.moments(
                lambda x, m=mean, p=rest, g=pull: (x - m) * (g - p * (x - m) / 2),  # type: ignore[misc]
                np.vstack(
                    [mean + variance**0.5 * _STEPS, mean + pull / rest + rest**-0.5 * _STEPS]
                ),
                variance**0.5,
            )
            moved = np.abs([*(tilted - mean) / spread, *np.log(spread / variance**0.5)])
            if (moved < _SETTLED).all() and abs(sigma - previous) <= _SETTLED * sigma_spread:
                break
            wanted = np.maximum(spread**-2 - rest, 1e-6 * rest)
            slope = (tilted - mean) * (rest + wanted) - pull
            exact = self.coefficients.is_unrestricted
            precision = np.where(exact, 0, precision + _DAMPING * (wanted - precision))
            centre = np.where(
                exact, 0, mean + (_DAMPING * slope - (1 - _DAMPING) * pull) / precision
            )
        # Bounded coefficients must end inside their bounds, and the others follow along the ridge.
        bounded = self.coefficients.prior.bounded
        gaps = ((tilted - mean) / variance**0.5)[bounded]
        mean = mean + root @ np.linalg.lstsq((root / variance[:, None] ** 0.5)[bounded], gaps)[0]
        return self.mode(np.where(bounded, tilted, mean), root, sigma, sigma_spread)

    def solve(self, sigma: float, precision: Floats, centre: Floats) -> tuple[Floats, Floats]:
        """The posterior of the coefficients under the stand-ins, without squaring the matrix."""
        weight, count = np.sqrt(precision), len(precision)
        rows = np.column_stack([self.matrix, self.target]) / sigma
        stacked = np.vstack([rows, np.column_stack([np.diag(weight), weight * centre])])
        triangle = np.linalg.qr(stacked, mode="r")
        root = np.linalg.inv(triangle[:count, :count])
        return root @ triangle[:count, count], root

    def squares(self, coefficients: Floats) -> float:
        return float(((self.target - self.matrix @ coefficients) ** 2).sum())

    def next_sigma(self, sigma: float, precision: Floats, centre: Floats) -> tuple[float, float]:
        """Its mean and SD, given the residuals and the degrees of freedom that they have left."""
        if self.sigma is None:
            return self.prior.constants[-1], 0.0
        coefficients, root = self.solve(sigma, precision, centre)
        freedom = max(self.size - (1 - precision * (root**2).sum(axis=1)).sum(), 0)
        squares = self.squares(coefficients)
        guess = np.sqrt(squares / max(freedom, 1)) or sigma
        mean, spread = self.sigma.moments(
            lambda x: -freedom * np.log(x) - squares / (2 * x**2),
            guess * np.exp(np.vstack([_STEPS / 2, _STEPS / np.sqrt(2 * freedom + 4)])),
            np.array([guess]),
        )
        return float(mean[0]), float(spread[0])

    def mode(self, coefficients: Floats, root: Floats, sigma: float, sigma_spread: float) -> Mode:
        mean = self.prior.constants.astype(float)
        mean[self.sampled], mean[-1] = coefficients, sigma
        full = np.zeros((len(mean), len(mean)))
        full[np.ix_(self.sampled, self.sampled)], full[-1, -1] = root, sigma_spread
        log_mass = (
            self.prior.log_density(mean).sum()
            - self.size * np.log(sigma)
            - self.squares(coefficients) / (2 * sigma**2)
            + np.log(np.abs(np.diag(full)[~self.prior.fixed])).sum()
        )
        return Mode(mean, full, float(np.nan_to_num(log_mass, nan=-np.inf)))


class _Tilting:
    """The mean and SD of each prior times a likelihood, on a grid that zooms in on their mass."""

    def __init__(self, prior: JointPrior) -> None:
        self.prior = prior
        quantiles = prior.quantile(_PROBABILITIES + np.zeros(len(prior.flat)))
        self.quantiles = np.clip(quantiles, -1e100, 1e100)  # so that their squares are finite
        self.is_unrestricted = prior.flat & ~prior.bounded

    def moments(
        self, log_likelihood: Callable[[Floats], Floats], guesses: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        lower, upper = self.prior.lower, self.prior.upper
        inside = np.clip(guesses[len(guesses) // 4], lower, upper) + scale * _STEPS
        quantiles = np.where(np.isfinite(self.quantiles), self.quantiles, inside[0])
        edges = np.clip(np.vstack([guesses, inside, quantiles]), lower, upper)
        for _ in range(3):
            edges.sort(axis=0)
            points, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges, axis=0)
            log_weight = log_likelihood(points) + self.prior.log_density(points) + np.log(widths)
            log_weight = np.nan_to_num(log_weight, nan=-np.inf)
            weight = np.exp(log_weight - log_weight.max(axis=0))
            # Cells next to a heavy one count too, since a wide cell can hide a peak.
            heavy = np.pad(weight > 1e-4, [(2, 2), (0, 0)])
            near = heavy[:-3] | heavy[1:-2] | heavy[2:-1] | heavy[3:]
            first = np.where(near, edges, np.inf).min(axis=0)
            last = np.where(near, edges, -np.inf).max(axis=0)
            edges = np.vstack([edges, np.linspace(first, last, 50)])
        weight /= weight.sum(axis=0)
        mean = (weight * points).sum(axis=0)
        return mean, np.sqrt((weight * ((points - mean) ** 2 + widths**2 / 12)).sum(axis=0))
