"""The Kalman filter of `terms.kalman` and its reverse-mode gradient, on flat arrays.

Matrices are `size` x `size`. A name such as `at` is the offset of one matrix in a stack. The state's
mean a and covariance P are stored before each event. With c = ar + ma, an observation computes

    w = P c      mean = c . a      F = c . w + var(u)      g = T w + var(u) e1
    next a = T a + g (residual - mean) / F                 next P = T P T' + var(u) e1 e1' - g g' / F

Loading a kernel imports this module, so it must not need PyTensor. It also runs as plain Python.
"""

from typing import Any

from numba.extending import register_jitable

from bayesreg.loops.arrays import routine

subroutine = register_jitable(error_model="numpy", no_cfunc_wrapper=True)

_FIRST_OBSERVATION = -2


@subroutine
def _fill_zeros(array: Any, start: int, count: int) -> None:
    for i in range(count):
        array[start + i] = 0.0


@subroutine
def _add_product(
    size: int, left: Any, left_view: Any, right: Any, right_view: Any, result: Any, at: int
) -> None:
    """result += left @ right. A view is a matrix's offset, row stride and column stride."""
    for i in range(size):
        for j in range(size):
            total = 0.0
            for k in range(size):
                total += (
                    left[left_view[0] + i * left_view[1] + k * left_view[2]]
                    * right[right_view[0] + k * right_view[1] + j * right_view[2]]
                )
            result[at + i * size + j] += total


@subroutine
def _add_transformed(
    size: int, powers: Any, power_at: int, covariances: Any, at: int, result_at: int, work: Any
) -> None:
    """Add A P A' to the matrix at `result_at` in `covariances`."""
    zero, one = size - size, size // size  # not literals, for which Numba would compile copies
    _fill_zeros(work, zero, size * size)
    _add_product(size, powers, (power_at, size, one), covariances, (at, size, one), work, zero)
    _add_product(
        size, work, (zero, size, one), powers, (power_at, one, size), covariances, result_at
    )


@subroutine
def _differentiate_transformed(
    size: int,
    powers: Any,
    power_at: int,
    covariances: Any,
    at: int,
    d_result: Any,
    d_powers: Any,
    work: Any,
) -> None:
    """For the symmetric gradient D of A P A', add 2 D A P to `d_powers`, and replace D by A' D A."""
    zero, one = size - size, size // size
    _fill_zeros(work, zero, size * size)
    _add_product(size, d_result, (zero, size, one), powers, (power_at, size, one), work, zero)
    _fill_zeros(d_result, zero, size * size)
    _add_product(size, powers, (power_at, one, size), work, (zero, size, one), d_result, zero)
    for i in range(size * size):
        work[i] *= 2.0
    _add_product(size, work, (zero, size, one), covariances, (at, size, one), d_powers, power_at)


@subroutine
def _project(size: int, ar: Any, ma: Any, covariances: Any, at: int, projected: Any) -> float:
    """Set `projected` to w = P c, and return ar . w, the first entry of T w."""
    first = 0.0
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += covariances[at + i * size + j] * (ar[j] + ma[j])
        projected[i] = total
        first += ar[i] * total
    return first


@routine
def run_filter(
    ar: Any,
    size: int,
    ma: Any,
    residuals: Any,
    noise_variances: Any,
    event_rows: Any,
    event_kinds: Any,
    _: Any,
    event_count: Any,
    power_count: Any,
    row_count: Any,
    means: Any,
    variances: Any,
    states: Any,
    covariances: Any,
    powers: Any,
    noises: Any,
    projected: Any,
    work: Any,
) -> None:
    cells, zero, one = size * size, size - size, size // size
    for row in range(row_count[0]):
        means[row], variances[row] = 0.0, noise_variances[row]
    _fill_zeros(powers, zero, power_count[0] * cells)
    _fill_zeros(noises, zero, cells)
    noises[0] = 1.0
    for i in range(size):
        powers[i] = ar[i]
        if i > 0:
            powers[i * size + i - 1] = 1.0
    for level in range(power_count[0] - 1):
        at = level * cells
        _add_product(size, powers, (at, size, one), powers, (at, size, one), powers, at + cells)
        for i in range(cells):
            noises[at + cells + i] = noises[at + i]
        _add_transformed(size, powers, at, noises, at, at + cells, work)

    for event in range(event_count[0]):
        row, kind, state_at, at = event_rows[event], event_kinds[event], event * size, event * cells
        noise, next_state_at, next_at = noise_variances[row], state_at + size, at + cells
        if kind >= 0:
            for i in range(size):
                total = 0.0
                for j in range(size):
                    total += powers[kind * cells + i * size + j] * states[state_at + j]
                    covariances[next_at + i * size + j] = (
                        noise * noises[kind * cells + i * size + j]
                    )
                states[next_state_at + i] = total
            _add_transformed(size, powers, kind * cells, covariances, at, next_at, work)
            continue
        if kind == _FIRST_OBSERVATION:
            _fill_zeros(states, state_at, size)
            _fill_zeros(covariances, at, cells)
        first_cross = _project(size, ar, ma, covariances, at, projected) + noise
        mean, variance, first_state = 0.0, noise, 0.0
        for i in range(size):
            mean += (ar[i] + ma[i]) * states[state_at + i]
            variance += (ar[i] + ma[i]) * projected[i]
            first_state += ar[i] * states[state_at + i]
        means[row], variances[row] = mean, variance
        if event + 1 == event_count[0]:
            break
        precision, corner = 1.0 / variance, noise
        scaled = (residuals[row] - mean) * precision
        states[next_state_at] = first_state + first_cross * scaled
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += covariances[at + i * size + j] * ar[j]
            corner += ar[i] * total
            if i + 1 < size:
                states[next_state_at + i + 1] = states[state_at + i] + projected[i] * scaled
                edge = total - first_cross * projected[i] * precision
                covariances[next_at + i + 1] = covariances[next_at + (i + 1) * size] = edge
                for j in range(size - 1):
                    covariances[next_at + (i + 1) * size + j + 1] = (
                        covariances[at + i * size + j] - projected[i] * projected[j] * precision
                    )
        covariances[next_at] = corner - first_cross * first_cross * precision


@routine
def differentiate_filter(
    ar: Any,
    size: int,
    ma: Any,
    residuals: Any,
    noise_variances: Any,
    event_rows: Any,
    event_kinds: Any,
    _: Any,
    event_count: Any,
    power_count: Any,
    row_count: Any,
    means: Any,
    variances: Any,
    states: Any,
    covariances: Any,
    powers: Any,
    noises: Any,
    d_means: Any,
    d_variances: Any,
    d_ar: Any,
    d_ma: Any,
    d_residuals: Any,
    d_noise_variances: Any,
    d_powers: Any,
    d_noises: Any,
    d_state: Any,
    d_cross: Any,
    d_projected: Any,
    projected: Any,
    d_covariance: Any,
    work: Any,
) -> None:
    """`d_state` and the symmetric `d_covariance` are the gradients of the state after an event."""
    cells, zero, one = size * size, size - size, size // size
    for row in range(row_count[0]):
        d_residuals[row], d_noise_variances[row] = 0.0, d_variances[row]
    for i in range(size):
        d_ar[i] = d_ma[i] = d_state[i] = 0.0
    _fill_zeros(d_covariance, zero, cells)
    _fill_zeros(d_powers, zero, power_count[0] * cells)
    _fill_zeros(d_noises, zero, power_count[0] * cells)
    for event in range(event_count[0] - 1, -1, -1):
        row, kind, state_at, at = event_rows[event], event_kinds[event], event * size, event * cells
        noise = noise_variances[row]
        if kind >= 0:
            power_at = kind * cells
            for j in range(size):
                d_cross[j] = 0.0
                for i in range(size):
                    cell = i * size + j
                    d_cross[j] += powers[power_at + cell] * d_state[i]
                    d_powers[power_at + cell] += d_state[i] * states[state_at + j]
                    d_noises[power_at + cell] += noise * d_covariance[cell]
                    d_noise_variances[row] += noises[power_at + cell] * d_covariance[cell]
            for j in range(size):
                d_state[j] = d_cross[j]
            _differentiate_transformed(
                size, powers, power_at, covariances, at, d_covariance, d_powers, work
            )
            continue
        first_cross = _project(size, ar, ma, covariances, at, projected) + noise
        precision = 1.0 / variances[row]
        scaled = (residuals[row] - means[row]) * precision
        d_innovation, d_variance = 0.0, 0.0
        for i in range(size):
            total = d_covariance[i * size] * first_cross
            for j in range(1, size):
                total += d_covariance[i * size + j] * projected[j - 1]
            gain = (projected[i - 1] if i > 0 else first_cross) * precision
            d_cross[i] = d_state[i] * scaled - 2.0 * total * precision
            d_innovation += d_state[i] * gain
            d_variance += gain * (total * precision - d_state[i] * scaled)
        d_residuals[row] = d_innovation
        d_noise_variances[row] += d_variance + d_cross[0] + d_covariance[0]
        d_variance += d_variances[row]
        d_mean, d_first, d_corner = d_means[row] - d_innovation, d_state[0], d_covariance[0]
        for i in range(size):
            loading, has_next = ar[i] + ma[i], i + 1 < size
            d_projected[i] = d_variance * loading + ar[i] * d_cross[0]
            d_projected[i] += d_cross[i + 1] if has_next else 0.0
            d_state[i] = d_mean * loading + ar[i] * d_first + (d_state[i + 1] if has_next else 0.0)
            work[i] = d_covariance[i + 1] if has_next else 0.0
        for i in range(size):
            d_loading = d_mean * states[state_at + i] + d_variance * projected[i]
            d_first_row = d_first * states[state_at + i] + d_cross[0] * projected[i]
            for j in range(size):
                covariance = covariances[at + i * size + j]
                d_loading += covariance * d_projected[j]
                d_first_row += 2.0 * covariance * (d_corner * ar[j] + work[j])
                shifted = d_covariance[(i + 1) * size + j + 1] if max(i, j) + 1 < size else 0.0
                d_covariance[i * size + j] = (
                    shifted
                    + ar[i] * (d_corner * ar[j] + work[j])
                    + work[i] * ar[j]
                    + (d_projected[i] * (ar[j] + ma[j]) + d_projected[j] * (ar[i] + ma[i])) / 2.0
                )
            d_ar[i] += d_loading + d_first_row
            d_ma[i] += d_loading
        if kind == _FIRST_OBSERVATION:
            _fill_zeros(d_state, zero, size)
            _fill_zeros(d_covariance, zero, cells)

    for level in range(power_count[0] - 2, -1, -1):
        at, next_at = level * cells, (level + 1) * cells
        _add_product(size, d_powers, (next_at, size, one), powers, (at, one, size), d_powers, at)
        _add_product(size, powers, (at, one, size), d_powers, (next_at, size, one), d_powers, at)
        for i in range(cells):
            d_covariance[i] = d_noises[next_at + i]
        _differentiate_transformed(size, powers, at, noises, at, d_covariance, d_powers, work)
        for i in range(cells):
            d_noises[at + i] += d_noises[next_at + i] + d_covariance[i]
    for i in range(size):
        d_ar[i] += d_powers[i]
