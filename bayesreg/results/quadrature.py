"""Integrate a density over a few variables, for many draws and rows at once.

Each cell (a draw and a row) has its own integrand. Newton's method finds its mode and curvature,
which give the exact integral of a normal density. Otherwise they place the nodes of an adaptive
trapezoidal rule in one dimension, and of a quasi-Monte Carlo rule in several.

The variables run along the leading axes of all arrays, followed by draws and rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, count
from math import log, pi

import numpy as np
from numpy.typing import ArrayLike

from bayesreg.design.values import Floats

type LogDensity = Callable[[Floats], Floats]

_DIFFERENCE_STEP = 0.5  # in SDs of the current approximation
_MIN_PRECISION = 1 / 16  # so an SD grows by a factor of at most 4 in one iteration
_MAX_ITERATIONS, _MAX_BACKTRACKS, _MAX_REFINEMENTS = 25, 10, 5
_NODE_SPACING = 0.75
_LINEAR_RANGE = 3.0  # in SDs; beyond it the node spacing grows exponentially
_MAX_ABSCISSA = 45.0
_SOBOL_POINT_COUNT = 128
_LOGISTIC_SCALE = 0.65


@dataclass(frozen=True)
class Integral:
    log_value: Floats
    sample: Floats
    """One draw from the normalised integrand. Without a generator it is the mode."""


class IntegralSum:
    """A running sum of positive terms, and a point drawn in proportion to the terms."""

    def __init__(self, first: Integral, generator: np.random.Generator | None) -> None:
        self.total, self._generator = first, generator

    def add_term(self, term: Integral) -> None:
        log_value, sample = np.logaddexp(self.total.log_value, term.log_value), self.total.sample
        if self._generator is not None:
            threshold = log_value - self._generator.standard_exponential(log_value.shape)
            sample = np.where(term.log_value > threshold, term.sample, sample)
        self.total = Integral(log_value, sample)


@dataclass(frozen=True)
class _Laplace:
    """A normal approximation with the mean `mode` and the covariance `root @ root.T`."""

    log_density: LogDensity
    mode: Floats
    peak: Floats
    root: Floats
    log_volume: Floats
    """The log determinant of `root`."""

    def locate_point(self, standard: ArrayLike) -> Floats:
        return self.mode + multiply_vector(self.root, np.asarray(standard))

    def evaluate_offset(self, standard: ArrayLike) -> Floats:
        """Return the log density at the standardised point, minus `peak`."""
        return self.log_density(self.locate_point(standard)) - self.peak


def multiply_vector(matrix: Floats, vector: Floats) -> Floats:
    return np.einsum("ij...,j...->i...", matrix, vector)


def compute_cholesky(matrix: Floats, min_pivot: float | Floats) -> Floats:
    """Return the lower Cholesky factor, with each squared pivot raised to `min_pivot`."""
    factor, floors = np.zeros(matrix.shape), np.broadcast_to(min_pivot, matrix.shape[1:])
    for j in range(len(matrix)):
        column = matrix[j:, j] - multiply_vector(factor[j:, :j], factor[j, :j])
        factor[j, j] = np.sqrt(np.maximum(column[0], floors[j]))
        factor[j + 1 :, j] = np.where(column[0] < floors[j], 0, column[1:] / factor[j, j])
    return factor


def solve_lower(factor: Floats, vector: Floats) -> Floats:
    solution = np.zeros(np.broadcast_shapes(vector.shape, factor.shape[1:]))
    for j in range(len(factor)):
        solution[j] = (vector[j] - (factor[j, :j] * solution[:j]).sum(axis=0)) / factor[j, j]
    return solution


def integrate_density(
    log_density: LogDensity,
    starts: Sequence[Floats],
    scales: Floats,
    generator: np.random.Generator | None = None,
) -> Integral:
    """Integrate `exp(log_density)` over all real values of the variables. NaN counts as density 0.

    The search begins at the best of `starts`, with `scales` as a guess of the SDs.
    """

    def evaluate_safely(point: Floats) -> Floats:
        values = log_density(point)
        return np.where(values < np.inf, values, -np.inf)

    with np.errstate(all="ignore"):
        laplace = _fit_laplace(evaluate_safely, starts, scales)
        size, shape = len(laplace.mode), laplace.mode.shape
        probes = [factor * np.linspace(1, 2, size) / size**0.5 for factor in (-3, 2)]
        if all(np.abs(laplace.evaluate_offset(x) + x @ x / 2).max() < 1e-6 for x in probes):
            noise = np.zeros(size) if generator is None else generator.standard_normal(shape)
            relative = Integral(np.array(size * log(2 * pi) / 2), laplace.locate_point(noise))
        else:
            relative = (_apply_trapezoid if size == 1 else _apply_sobol)(laplace, generator)
        log_value = relative.log_value + laplace.peak + laplace.log_volume
        return Integral(np.where(np.isnan(log_value), -np.inf, log_value), relative.sample)


def _fit_laplace(log_density: LogDensity, starts: Sequence[Floats], scales: Floats) -> _Laplace:
    mode, peak = starts[0], log_density(starts[0])
    for start in starts[1:]:
        value = log_density(start)
        mode, peak = np.where(value > peak, start, mode), np.maximum(value, peak)
    scales = np.broadcast_to(scales, mode.shape)
    root = np.einsum("ij,j...->ij...", np.eye(len(mode)), scales)
    laplace = _Laplace(log_density, mode, peak, root, np.log(scales).sum(axis=0))
    for _ in range(_MAX_ITERATIONS):
        previous, laplace = laplace, _take_newton_step(laplace)
        change = np.fmax(
            20 * (laplace.peak - previous.peak), np.abs(laplace.log_volume - previous.log_volume)
        )
        if not (change[np.isfinite(laplace.peak)] > 1).any():
            break
    return laplace


def _take_newton_step(laplace: _Laplace) -> _Laplace:
    gradient, precision = _estimate_derivatives(laplace)
    factor = compute_cholesky(precision, _MIN_PRECISION)
    root = np.stack([solve_lower(factor, row) for row in laplace.root])
    standard_step = solve_lower(factor, gradient)
    step, length = multiply_vector(root, standard_step), np.abs(standard_step).max(axis=0)
    mode, peak = laplace.mode, laplace.peak
    for _ in range(_MAX_BACKTRACKS):
        value = laplace.log_density(mode + step)
        # The tolerance admits a last step whose gain is below the rounding error.
        is_accepted = value > peak - 1e-9
        mode, peak = np.where(is_accepted, mode + step, mode), np.where(is_accepted, value, peak)
        step, length = (np.where(is_accepted, 0, x / 4) for x in (step, length))
        if not (length > 0.1).any():
            break
    log_volume = laplace.log_volume - np.log(np.einsum("ii...->i...", factor)).sum(axis=0)
    return _Laplace(laplace.log_density, mode, peak, root, log_volume)


def _estimate_derivatives(laplace: _Laplace) -> tuple[Floats, Floats]:
    """Return the gradient and the negative Hessian in standardised coordinates."""
    size = len(laplace.mode)
    steps = _DIFFERENCE_STEP * np.eye(size)
    above, below = (np.array([laplace.evaluate_offset(x) for x in s * steps]) for s in (1, -1))
    precision = np.einsum("ij,j...->ij...", np.eye(size), -(above + below))
    for i, j in combinations(range(size), 2):
        mixed = laplace.evaluate_offset(steps[i] + steps[j])
        precision[i, j] = precision[j, i] = above[i] + above[j] - mixed
    # Where the stencil leaves the support or spans a steep wall, only shrink it.
    is_usable = (np.abs(precision) < 1e12).all(axis=(0, 1))
    shrinkage = np.einsum("ij,...->ij...", 16 * np.eye(size), np.ones(is_usable.shape))
    gradient = np.where(is_usable, (above - below) / (2 * _DIFFERENCE_STEP), 0)
    return gradient, np.where(is_usable, precision / _DIFFERENCE_STEP**2, shrinkage)


def _apply_trapezoid(laplace: _Laplace, generator: np.random.Generator | None) -> Integral:
    """Sum over u, for the standardised point a sinh(u / a), and halve the spacing until it agrees.

    A random shift of each cell's grid makes the node that is drawn continuously distributed.
    """
    spacing, shape = _NODE_SPACING, laplace.peak.shape
    shift = 0.0 if generator is None else generator.uniform(-spacing / 2, spacing / 2, shape)

    def evaluate_node(abscissa: float) -> Integral:
        angle = np.asarray(abscissa + shift) / _LINEAR_RANGE
        point = laplace.locate_point(_LINEAR_RANGE * np.sinh(angle)[None])
        return Integral(laplace.log_density(point) - laplace.peak + np.log(np.cosh(angle)), point)

    nodes = IntegralSum(evaluate_node(0), generator)
    log_coarse, ends = nodes.total.log_value, []
    for direction in (-1, 1):
        for index in count(1):
            nodes.add_term(node := evaluate_node(direction * index * spacing))
            if index % 2 == 0:
                log_coarse = np.logaddexp(log_coarse, node.log_value)
            is_negligible = not (node.log_value > nodes.total.log_value - 15).any()
            if is_negligible or index * spacing > _MAX_ABSCISSA:
                ends.append(direction * index * spacing)
                break
    for _ in range(_MAX_REFINEMENTS):
        # This is the error at twice the spacing. For a smooth integrand, ours is about its square.
        error = np.nan_to_num(np.abs(log_coarse + log(2) - nodes.total.log_value))
        if error.mean(axis=0).max() < 3e-3 and error.max() < 0.05:
            break
        log_coarse, spacing = nodes.total.log_value, spacing / 2
        for abscissa in np.arange(ends[0] + spacing, ends[1], 2 * spacing):
            nodes.add_term(evaluate_node(abscissa))
    return Integral(nodes.total.log_value + log(spacing), nodes.total.sample)


def _apply_sobol(laplace: _Laplace, generator: np.random.Generator | None) -> Integral:
    """Sample by importance at Sobol points of a logistic proposal, whose tails are exponential.

    The sum is divided by that for the normal approximation, so their common error cancels.
    """
    from scipy.stats import qmc

    size, shape = len(laplace.mode), laplace.mode.shape
    # Each draw has its own random shift, so the errors average out over the draws.
    shift = (generator or np.random.default_rng(0)).random(shape if generator else (*shape[:2], 1))
    nodes, normal_sum = (
        IntegralSum(Integral(np.full(shape[1:], -np.inf), laplace.mode), generator),
        0,
    )
    for sobol_point in qmc.Sobol(size, rng=0).random(_SOBOL_POINT_COUNT):
        uniform = (sobol_point[:, None, None] + shift) % 1
        standard = _LOGISTIC_SCALE * np.log(uniform / (1 - uniform))
        log_weight, point = (
            -np.log(uniform * (1 - uniform)).sum(axis=0),
            laplace.locate_point(standard),
        )
        nodes.add_term(Integral(laplace.log_density(point) - laplace.peak + log_weight, point))
        normal_sum += np.exp(log_weight - (standard**2 + log(2 * pi)).sum(axis=0) / 2)
    return Integral(nodes.total.log_value - np.log(normal_sum), nodes.total.sample)
