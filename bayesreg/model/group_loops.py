"""Loops over the levels of a group with several coefficients. Arrays are flat, level after level."""

from math import log, sqrt
from typing import Any

from numba import float64, njit

from bayesreg.loops.arrays import routine
from bayesreg.loops.intrinsics import keep_compact, pointer

_inlined = njit(
    forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)


@_inlined
def _solve(root: Any, x: Any, size: int) -> None:
    for a in range(size):
        for b in range(a):
            x[a] -= root[a * size + b] * x[b]
        x[a] /= root[a * size + a]


@_inlined
def _solve_transposed(root: Any, x: Any, size: int) -> None:
    for a in range(size - 1, -1, -1):
        for b in range(a + 1, size):
            x[a] -= root[b * size + a] * x[b]
        x[a] /= root[a * size + a]


@routine
def standardised(
    information: Any,
    levels: int,
    size: int,
    _: int,
    factor: Any,
    pull: Any,
    position: Any,
    standard: Any,
    effects: Any,
    log_jacobian: Any,
    scaled: Any,
    roots: Any,
    means: Any,
) -> None:
    """For each level, also keeps H L, root = chol(I + L' H L) and solve(root, L' pull)."""
    keep_compact()
    log_jacobian[0] = 0.0
    for j in range(levels):
        first, corner = j * size, j * size * size
        root, mean, v = (
            pointer(roots, corner, float64),
            pointer(means, first, float64),
            pointer(standard, first, float64),
        )
        for a in range(size):
            total = 0.0
            for b in range(size):
                total += factor[b * size + a] * pull[first + b]
                entry = 0.0
                for c in range(b, size):
                    entry += information[corner + a * size + c] * factor[c * size + b]
                scaled[corner + a * size + b] = entry
            mean[a] = total
        determinant = 1.0
        for a in range(size):
            for b in range(a + 1):
                total = 1.0 if a == b else 0.0
                for c in range(a, size):
                    total += factor[c * size + a] * scaled[corner + c * size + b]
                for c in range(b):
                    total -= root[a * size + c] * root[b * size + c]
                root[a * size + b] = sqrt(total) if a == b else total / root[b * size + b]
            determinant *= root[a * size + a]
        log_jacobian[0] -= log(determinant)
        _solve(root, mean, size)
        for a in range(size):
            v[a] = mean[a] + position[first + a]
        _solve_transposed(root, v, size)
        for a in range(size):
            total = 0.0
            for b in range(a + 1):
                total += factor[a * size + b] * v[b]
            effects[first + a] = total


@routine
def standardised_back(
    scaled: Any,
    levels: int,
    size: int,
    _: int,
    factor: Any,
    pull: Any,
    standard: Any,
    roots: Any,
    means: Any,
    d_standard: Any,
    d_effects: Any,
    d_log: Any,
    d_factor: Any,
    d_pull: Any,
    d_position: Any,
    d_root: Any,
    d_mean: Any,
) -> None:
    """The steps of `standardised` in reverse. A leading d marks the density's derivative."""
    keep_compact()
    for a in range(size * size):
        d_factor[a] = 0.0
    for j in range(levels):
        first, corner = j * size, j * size * size
        root, d_z = pointer(roots, corner, float64), pointer(d_position, first, float64)
        for a in range(size):
            total = d_standard[first + a]
            for b in range(a, size):
                total += factor[b * size + a] * d_effects[first + b]
            d_z[a] = total
        _solve(root, d_z, size)
        for a in range(size):
            d_mean[a] = d_z[a]
        _solve_transposed(root, d_mean, size)
        for a in range(size):
            total = 0.0
            for b in range(a + 1):
                total += factor[a * size + b] * d_mean[b]
                d_factor[a * size + b] += (
                    d_effects[first + a] * standard[first + b] + pull[first + a] * d_mean[b]
                )
                d_root[a * size + b] = -standard[first + a] * d_z[b] - d_mean[a] * means[first + b]
            d_pull[first + a] = total
            d_root[a * size + a] -= d_log[0] / root[a * size + a]
        # Back through the Cholesky factorisation, entry by entry, and on to L' H L.
        for a in range(size - 1, -1, -1):
            for b in range(a, -1, -1):
                d_entry = d_root[a * size + b] / root[b * size + b]
                if a == b:
                    d_entry /= 2
                else:
                    d_root[b * size + b] -= d_entry * root[a * size + b]
                for c in range(b):
                    d_root[a * size + c] -= d_entry * root[b * size + c]
                    d_root[b * size + c] -= d_entry * root[a * size + c]
                for c in range(size):
                    d_factor[c * size + a] += d_entry * scaled[corner + c * size + b]
                    d_factor[c * size + b] += d_entry * scaled[corner + c * size + a]
