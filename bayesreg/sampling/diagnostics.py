"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021), for many variables at once.

ArviZ has these too, but takes longer to import than a small model takes to fit.
Arrays are variables x chains x draws.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import numpy as np
import pandas as pd

from bayesreg.design.values import Floats

COLUMNS = ["rhat", "ess_bulk", "ess_tail"]
_CELLS_AT_ONCE = 500_000


def diagnose(draws: Mapping[str, Floats], cores: int = 1) -> pd.DataFrame:
    """A row for each variable. A constant, or too short a chain, gives NaN."""
    arrays = list(draws.values())
    step = max(_CELLS_AT_ONCE // arrays[0].size, 1)
    with ThreadPoolExecutor(cores) as pool:
        blocks = pool.map(lambda own: _diagnose(np.stack(own)), batched(arrays, step, strict=False))
        return pd.DataFrame(np.vstack(list(blocks)), list(draws), COLUMNS)


def effective_size(draws: Floats) -> Floats:
    """For the mean, from split chains."""
    halves = _split(draws)
    _, chains, length = halves.shape
    if length < 3:
        return np.full(len(draws), np.nan)
    spectrum = np.fft.rfft(halves - halves.mean(axis=2, keepdims=True), 2 * length)
    covariance = (
        np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1))[:, :length] / length
    )
    within = covariance[:, :1] * length / (length - 1)
    total = covariance[:, :1] + halves.mean(axis=2).var(axis=1, ddof=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = 1 - (within - covariance) / total
    correlation[:, 0] = 1
    # Geyer's rule: sum pairs of lags while they are positive, and keep them decreasing.
    lags = correlation[:, : max((length - 2) // 2, 1) * 2]
    pairs = lags[:, ::2] + lags[:, 1::2]
    last = np.argmax(np.column_stack([pairs[:, :-1] <= 0, np.ones(len(pairs), bool)]), axis=1)
    counted = np.minimum.accumulate(pairs, axis=1) * (np.arange(pairs.shape[1]) < last[:, None])
    each = np.arange(len(pairs))
    closing = lags[each, 2 * last]
    closing = np.where(pairs[each, last] >= 0, closing, np.maximum(closing, 0))
    time = np.maximum(2 * counted.sum(axis=1) - 1 + closing, 1 / np.log10(chains * length))
    return np.where(np.ptp(draws, axis=(1, 2)) > 0, chains * length / time, np.nan)


def standard_error(draws: Floats) -> float:
    """The Monte Carlo error of the mean of chains x draws."""
    if np.ptp(draws) == 0:
        return 0.0
    return float(draws.std(ddof=1) / np.sqrt(effective_size(draws[None])[0]))


def _diagnose(draws: Floats) -> Floats:
    result = np.full((len(draws), len(COLUMNS)), np.nan)
    usable = np.isfinite(draws).all(axis=(1, 2)) & (draws != draws[:, :1, :1]).any(axis=(1, 2))
    if draws.shape[2] < 4 or not usable.any():
        return result
    draws = draws[usable]
    low, median, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=(1, 2), keepdims=True)
    scores, folded = _normal_scores(_even(draws)), _normal_scores(_even(np.abs(draws - median)))
    tails = [effective_size((draws <= end).astype(float)) for end in (low, high)]
    result[usable] = np.column_stack(
        [np.fmax(_rhat(scores), _rhat(folded)), effective_size(scores), np.minimum(*tails)]
    )
    return result


def _even(draws: Floats) -> Floats:
    """Without the middle draw of chains that cannot be halved."""
    length = draws.shape[2]
    return np.delete(draws, length // 2, axis=2) if length % 2 else draws


def _split(draws: Floats) -> Floats:
    return _even(draws).reshape(len(draws), 2 * draws.shape[1], -1)


def _normal_scores(draws: Floats) -> Floats:
    from scipy.special import ndtri

    pooled = draws.reshape(len(draws), -1)
    size = pooled.shape[1]
    order = np.argsort(pooled, axis=1)
    ascending = np.take_along_axis(pooled, order, axis=1)
    # Tied draws share the mean of their ranks, which is half of first + last.
    rises, place = ascending[:, 1:] > ascending[:, :-1], np.arange(size)
    first = np.maximum.accumulate(np.pad(rises, [(0, 0), (1, 0)]) * place, axis=1)
    ends = np.where(np.pad(rises, [(0, 0), (0, 1)]), place, size - 1)
    last = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    table = ndtri((np.arange(2 * size - 1) / 2 + 1 - 3 / 8) / (size + 1 / 4))
    scores = np.empty_like(pooled)
    np.put_along_axis(scores, order, table[first + last], axis=1)
    return scores.reshape(draws.shape)


def _rhat(draws: Floats) -> Floats:
    halves = _split(draws)
    length = halves.shape[2]
    within = halves.var(axis=2, ddof=1).mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((length - 1) / length + halves.mean(axis=2).var(axis=1, ddof=1) / within)
