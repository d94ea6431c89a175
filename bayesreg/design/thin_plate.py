"""Thin plate regression splines (Wood 2003, Journal of the Royal Statistical Society B 65)."""

from functools import cached_property
from itertools import product
from math import comb

import numpy as np
from msgspec import Struct

from bayesreg.design.penalties import Penalised, Rows, as_rows, complement, with_fixed_signs
from bayesreg.design.values import Floats, UnsuitableData

MAX_KNOTS = 2000
# A stratified sample of this size is closer to the whole than a random one of MAX_KNOTS.
_SAMPLED_KNOTS = 512
_CELLS_IN_CACHE = 2**15


class ThinPlate(Struct, frozen=True, dict=True, tag="tp"):
    """Combinations of radial functions around the knots, and then the unpenalised polynomials."""

    order: int
    centre: tuple[float, ...]
    knots: Rows  # knots x covariates, less the centre
    weights: Rows  # knots x combinations

    @cached_property
    def _arrays(self) -> tuple[Floats, Floats]:
        return np.array(self.knots), np.array(self.weights)

    def at(self, points: Floats) -> Floats:
        knots, weights = self._arrays
        points = points - self.centre
        step = max(_CELLS_IN_CACHE // len(knots), 1)
        combined = np.empty((len(points), weights.shape[1]))
        for start in range(0, len(points), step):
            rows = slice(start, start + step)
            combined[rows] = _radial(points[rows], knots, self.order) @ weights
        return np.hstack([combined, _polynomials(points, self.order)])


def default_order(dimensions: int) -> int:
    """The lowest order of derivative whose penalty gives a surface without kinks."""
    return (dimensions + 3) // 2


def polynomial_count(dimensions: int, order: int) -> int:
    return comb(order + dimensions - 1, dimensions)


def default_size(dimensions: int, order: int) -> int:
    return polynomial_count(dimensions, order) + {1: 8, 2: 27}.get(dimensions, 100)


def learn_thin_plate(
    points: Floats, size: int, order: int, given: Floats | None
) -> tuple[ThinPlate, Penalised]:
    centre = points.mean(axis=0)
    knots = _distinct((points if given is None else given) - centre)
    if len(knots) < size:
        kind = "values" if given is None else "knots"
        raise UnsuitableData(f"has {len(knots)} distinct {kind}, too few for k = {size}. Lower k.")
    if given is None and len(knots) > MAX_KNOTS:
        knots = _stratified(knots, min(max(_SAMPLED_KNOTS, 8 * size), MAX_KNOTS))
    radial, polynomials = _radial(knots, knots, order), _polynomials(knots, order)
    free = polynomials.shape[1]
    lengths = np.linalg.norm(polynomials, axis=0)
    if not (np.isfinite(radial).all() and np.isfinite(lengths).all()):
        raise UnsuitableData("has knots too far from the data.")
    if not lengths.all() or np.linalg.matrix_rank(polynomials / lengths) < free:
        raise UnsuitableData("has covariates that are constant or collinear.")
    leading = np.eye(size) if len(knots) == size else _leading_eigenvectors(radial, size)
    overlaps = leading.T @ polynomials / lengths
    # Evenly spaced knots make some of these zero, and rounding must not choose the reflections.
    overlaps[np.abs(overlaps) < 1e-9] = 0
    # The radial functions' coefficients must be orthogonal to the polynomials. The scale of the
    # penalty depends on the basis for that, and reflecting from the last row gives mgcv's.
    weights = leading @ complement(overlaps[::-1])[::-1, ::-1]
    basis = ThinPlate(order, tuple(centre.tolist()), as_rows(knots), as_rows(weights))
    columns = basis.at(points)
    penalty = np.zeros((size, size))
    penalty[:-free, :-free] = weights.T @ radial @ weights
    scales = 1 / np.sqrt(np.mean(columns**2, axis=0))
    return basis, Penalised(
        columns * scales,
        penalty * np.outer(scales, scales),
        np.eye(size)[:, -free:],
        np.eye(free),
        np.diag(scales),
    )


def _distinct(points: Floats) -> Floats:
    ordered = points[np.lexsort(points.T[::-1])]
    return ordered[np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))]


def _stratified(points: Floats, count: int) -> Floats:
    """One from each of `count` boxes with equally many, since the basis follows their density."""
    if count == 1:
        return points[None, np.argmin(((points - points.mean(axis=0)) ** 2).sum(axis=1))]
    widest = np.argmax([np.ptp(column) for column in points.T])
    ordered = points[np.argsort(points[:, widest], kind="stable")]
    half = count // 2
    cut = len(points) * half // count
    return np.vstack([_stratified(ordered[:cut], half), _stratified(ordered[cut:], count - half)])


def _radial(points: Floats, knots: Floats, order: int) -> Floats:
    """The Green's function of the penalty, up to a positive factor that the scaling removes."""
    dimensions = knots.shape[1]
    squares = np.full(
        (len(points), len(knots)), 0 if dimensions % 2 else np.finfo(float).tiny, float
    )
    values = np.empty_like(squares)
    for x, at in zip(points.T, np.ascontiguousarray(knots.T), strict=True):
        squares += np.square(np.subtract(x[:, None], at, out=values), out=values)
    (np.sqrt if dimensions % 2 else np.log)(squares, out=values)
    powers = (2 * order - dimensions) // 2
    for _ in range(powers):
        values *= squares
    return values if powers % 2 else np.negative(values, out=values)


def _polynomials(points: Floats, order: int) -> Floats:
    """The monomials of degree below `order`. The first covariate's power varies fastest."""
    columns = [(0, np.ones(len(points)))]
    for x in points.T:
        columns = [
            (degree + power, column * x**power)
            for power, (degree, column) in product(range(order), columns)
            if degree + power < order
        ]
    return np.column_stack([column for _, column in columns])


def _leading_eigenvectors(matrix: Floats, count: int) -> Floats:
    """Those whose eigenvalues are largest in size, from the most positive to the most negative."""
    if len(matrix) <= max(300, 6 * count):
        values, vectors = np.linalg.eigh(matrix)
    else:
        from scipy.sparse.linalg import eigsh

        start = np.sin(np.arange(1.0, len(matrix) + 1) ** 2)
        values, vectors = eigsh(matrix / np.abs(matrix).max(), count, v0=start)
    largest = np.argsort(-np.abs(values))[:count]
    return with_fixed_signs(vectors[:, largest[np.argsort(-values[largest])]])
