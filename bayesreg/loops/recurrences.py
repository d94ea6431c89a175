"""The loops of `triangles` and `filters`. Inner ones run along rows, to use vector instructions.

Loading a kernel imports the module of each loop that it calls, so this one must not need PyTensor.
"""

from math import sqrt
from typing import Any

from numba import float64

from bayesreg.loops.arrays import routine
from bayesreg.loops.intrinsics import accumulate, pointer


@routine
def factorise(matrix: Any, size: int, _: int, factor: Any) -> None:
    for a in range(size):
        row = pointer(factor, a * size, float64)
        for b in range(a + 1):
            other, total = pointer(factor, b * size, float64), 0.0
            for c in range(b):
                total = accumulate(total, row[c] * other[c])
            total = matrix[a * size + b] - total
            row[b] = sqrt(total) if a == b else total / other[b]
        for b in range(a + 1, size):
            row[b] = 0.0


@routine
def factorise_back(factor: Any, size: int, _: int, d_factor: Any, d_matrix: Any) -> None:
    """The same steps in reverse. Only the lower triangle was read, so only that has a derivative."""
    for a in range(size):
        for b in range(size):
            d_matrix[a * size + b] = d_factor[a * size + b] if b <= a else 0.0
    for a in range(size - 1, -1, -1):
        row, d_row = pointer(factor, a * size, float64), pointer(d_matrix, a * size, float64)
        for b in range(a, -1, -1):
            other, d_other = (
                pointer(factor, b * size, float64),
                pointer(d_matrix, b * size, float64),
            )
            d_entry = d_row[b] / other[b] / (2.0 if a == b else 1.0)
            if a != b:
                d_other[b] -= d_entry * row[b]
            for c in range(b):
                d_row[c] -= d_entry * other[c]
            for c in range(b):
                d_other[c] -= d_entry * row[c]
            d_row[b] = d_entry


@routine
def solve(factor: Any, size: int, _: int, vector: Any, result: Any) -> None:
    for a in range(size):
        row, total = pointer(factor, a * size, float64), 0.0
        for b in range(a):
            total = accumulate(total, row[b] * result[b])
        result[a] = (vector[a] - total) / row[a]


@routine
def solve_transposed(factor: Any, size: int, _: int, vector: Any, result: Any) -> None:
    for a in range(size):
        result[a] = vector[a]
    for a in range(size - 1, -1, -1):
        row = pointer(factor, a * size, float64)
        result[a] = own = result[a] / row[a]
        for b in range(a):
            result[b] -= row[b] * own


@routine
def sandwich(factor: Any, size: int, _: int, middle: Any, result: Any, half: Any) -> None:
    for j in range(size * size):
        result[j] = half[j] = 0.0
    for a in range(size):
        own = pointer(half, a * size, float64)
        for c in range(size):
            weight, row = middle[a * size + c], pointer(factor, c * size, float64)
            for b in range(c + 1):
                own[b] += weight * row[b]
        for c in range(a + 1):
            weight, row = factor[a * size + c], pointer(result, c * size, float64)
            for b in range(c + 1):
                row[b] += weight * own[b]


@routine
def sandwich_back(half: Any, size: int, _: int, d_result: Any, d_factor: Any, both: Any) -> None:
    for a in range(size):
        for b in range(size):
            both[a * size + b] = d_result[max(a, b) * size + min(a, b)] * (1.0 + (a == b))
            d_factor[a * size + b] = 0.0
    for a in range(size):
        own = pointer(d_factor, a * size, float64)
        for c in range(size):
            weight, row = half[a * size + c], pointer(both, c * size, float64)
            for b in range(a + 1):
                own[b] += weight * row[b]


@routine
def errors(
    weights: Any, lags: int, size: Any, residuals: Any, order: Any, previous: Any, errors: Any
) -> None:
    for step in range(size[0]):
        row = order[step]
        error, earlier = residuals[row], previous[row]
        for lag in range(lags):
            if earlier >= 0:
                error -= weights[lag] * errors[earlier]
                earlier = previous[earlier]
        errors[row] = error


@routine
def errors_back(
    weights: Any,
    lags: int,
    size: Any,
    errors: Any,
    order: Any,
    previous: Any,
    d_errors: Any,
    d_weights: Any,
    d_residuals: Any,
) -> None:
    for lag in range(lags):
        d_weights[lag] = 0.0
    for row in range(size[0]):
        d_residuals[row] = d_errors[row]
    for step in range(size[0] - 1, -1, -1):
        row = order[step]
        earlier = previous[row]
        for lag in range(lags):
            if earlier >= 0:
                d_residuals[earlier] -= weights[lag] * d_residuals[row]
                d_weights[lag] -= errors[earlier] * d_residuals[row]
                earlier = previous[earlier]
