"""The Kalman filter for ARMA residuals with gaps (Jones 1980, Technometrics 22).

The state s holds the last max(p, q) errors. With the companion matrix T of `ar`, and an innovation u:

    residual = (ar + ma) . s + u        next s = T s + (u, 0, ..., 0)

A gap of k steps is split by the binary digits of k, so it costs log(k). 2^j steps multiply s by
T_j = T^(2^j) and add the covariance var(u) Q_j, where Q_(j+1) = T_j Q_j T_j' + Q_j. The innovations
in a gap have the variance of the row that ends it. `loops.kalman_loops` has the kernel's version.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.terms.base import Arrays

OBSERVATION, FIRST_OBSERVATION = -1, -2
"""Kinds of event. A kind j from 0 skips 2^j steps."""

_MAX_BLOCK_CELLS = 5_000_000


def list_events(
    order: NDArray[np.intp],
    previous: NDArray[np.intp],
    gaps: NDArray[np.int64],
    is_conditioning: NDArray[np.bool_],
    lag_counts: Mapping[str, int],
) -> Arrays:
    """Return the filter's events for the rows `order[is_conditioning]`, and its array sizes."""
    rows, powers = order[is_conditioning], np.arange(int(gaps.max()).bit_length())
    digits = np.column_stack([gaps[rows, None] >> powers & 1, np.ones(len(rows), int)])
    indices, kinds = np.nonzero(digits)
    observations = np.where(previous[rows[indices]] < 0, FIRST_OBSERVATION, OBSERVATION)
    return {
        "event_rows": rows[indices],
        "event_kinds": np.where(kinds == len(powers), observations, kinds),
        "powers": powers,
        "padding": np.zeros(max(lag_counts.values())),
        **{f"{name}_lags": np.arange(count) for name, count in lag_counts.items()},
    }


def predict_residuals(
    coefficients: Mapping[str, Floats],
    residuals: Floats,
    variances: Floats,
    arrays: Mapping[str, Any],
) -> tuple[Floats, Floats]:
    """Return the mean and variance of each residual given the earlier ones, as draws x rows.

    A NaN residual is simulated from `arrays["shocks"]`, which have the innovations' `variances`.
    """
    size = len(arrays["padding"])
    ar, ma = padded = np.zeros((2, len(residuals), size))
    for target, name in zip(padded, ("ar", "ma"), strict=True):
        if name in coefficients:
            target[:, arrays[f"{name}_lags"]] = coefficients[name]
    shocks = np.broadcast_to(arrays.get("shocks", 0.0), residuals.shape)
    results = np.empty((2, *residuals.shape))
    block_size = max(_MAX_BLOCK_CELLS // (size**2 * len(arrays["powers"])), 1)
    with np.errstate(all="ignore"):  # an explosive series overflows in a long gap
        for start in range(0, len(residuals), block_size):
            block = slice(start, start + block_size)
            transposed = [x[block].T.copy() for x in (ar, ma, residuals, variances, shocks)]
            results[:, block] = _filter_block(arrays, *transposed).swapaxes(1, 2)
    return results[0], results[1]


def _filter_block(
    arrays: Mapping[str, Any],
    ar: Floats,
    ma: Floats,
    residuals: Floats,
    variances: Floats,
    shocks: Floats,
) -> Floats:
    """Draws are the last axis of all arrays."""
    size, loadings = len(ar), ar + ma
    transition, noise = np.zeros((2, size, *ar.shape))
    transition[0], transition[np.arange(1, size), np.arange(size - 1)], noise[0, 0] = ar, 1, 1
    jumps = [(transition, noise)]
    for _ in arrays["powers"][1:]:
        power, covariance = jumps[-1]
        squared = np.einsum("ijd,jkd->ikd", power, power)
        jumps.append((squared, _transform_covariance(power, covariance) + covariance))

    def advance_state(state: Floats) -> Floats:
        return np.concatenate(
            [(ar * state).sum(axis=-2, keepdims=True), state[..., :-1, :]], axis=-2
        )

    results, conditioning_rows = np.empty((2, *residuals.shape)), set(arrays["event_rows"].tolist())
    initial = filtered = np.zeros_like(ar), np.zeros_like(noise)
    for row in arrays["order"].tolist():
        state, covariance = filtered if arrays["previous"][row] >= 0 else initial
        gap = int(arrays["gaps"][row])
        for power, added in (jumps[j] for j in range(gap.bit_length()) if gap >> j & 1):
            state = (power * state).sum(axis=1)
            covariance = _transform_covariance(power, covariance) + variances[row] * added
        projected = (covariance * loadings).sum(axis=1)
        mean = results[0, row] = (loadings * state).sum(axis=0)
        variance = results[1, row] = (loadings * projected).sum(axis=0) + variances[row]
        if row in conditioning_rows:
            innovation = residuals[row] - mean
            if np.isnan(arrays["y"][row]):
                innovation = shocks[row] * np.sqrt(variance / variances[row])
            cross = advance_state(projected)
            cross[0] += variances[row]
            covariance = advance_state(advance_state(covariance).swapaxes(0, 1))
            covariance[0, 0] += variances[row]
            gain = cross / variance
            filtered = advance_state(state) + gain * innovation, covariance - gain[:, None] * cross
    return results


def _transform_covariance(matrix: Floats, covariance: Floats) -> Floats:
    return np.einsum("ijd,kjd->ikd", np.einsum("ijd,jkd->ikd", matrix, covariance), matrix)
