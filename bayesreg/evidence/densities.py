"""Estimate a density at one point from draws alone."""

from dataclasses import dataclass

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.sampling.diagnostics import effective_size, standard_error

type Support = tuple[float, float]

_REACH = 6.0  # bandwidths
_GRID = 400
_FEWEST_NEAR = 10
_HALVINGS = 6
_NEAREST = 1600


@dataclass(frozen=True)
class AtZero:
    log_density: float
    error: float
    """The Monte Carlo standard error of that."""
    support: Support = (-np.inf, np.inf)


def local_density(by_chain: Floats, support: Support) -> AtZero | None:
    """A local likelihood estimate (Loader 1996), if enough draws are near: a parabola in the log.

    Unlike a kernel estimate it respects the bounds of the support, and is exact in the limit for a
    normal. For other shapes, the bandwidth is the widest that no narrower one contradicts.
    """
    bandwidth, estimates = _bandwidth(by_chain.ravel()), list[AtZero]()
    while len(estimates) < _HALVINGS and (found := _parabola(by_chain, support, bandwidth)):
        estimates.append(found)
        bandwidth /= 2
    for j, found in enumerate(estimates):
        gaps = [abs(other.log_density - found.log_density) for other in estimates[j + 1 :]]
        if all(
            gap < 2.5 * other.error for gap, other in zip(gaps, estimates[j + 1 :], strict=True)
        ):
            width = min(support[1], bandwidth) - max(support[0], -bandwidth)
            expected = by_chain.size * width * np.exp(found.log_density)
            if (np.abs(by_chain) < bandwidth).sum() < expected / 2 - 2 * np.sqrt(expected):
                return None  # a hole in the draws, which every bandwidth smooths over
            # The last estimate has none to check it, so it is as uncertain as the step that led to it.
            bias = gaps[0] if gaps else abs(found.log_density - estimates[j - 1].log_density)
            return AtZero(found.log_density, np.hypot(found.error, bias), support)
    return None


def _parabola(by_chain: Floats, support: Support, bandwidth: float) -> AtZero | None:
    draws, (lower, upper) = by_chain.ravel(), support
    near = np.abs(draws) < bandwidth
    beyond = min((draws < 0).sum(), (draws > 0).sum(), near.sum())
    if max(beyond, (np.abs(draws) < bandwidth / 2).sum()) < _FEWEST_NEAR:
        return None
    scaled = np.clip(draws / bandwidth, -2 * _REACH, 2 * _REACH)
    each = np.vander(scaled, 3, increasing=True) * np.exp(-(scaled**2) / 2)[:, None]
    observed = each.mean(axis=0)
    edges = np.linspace(max(lower / bandwidth, -_REACH), min(upper / bandwidth, _REACH), _GRID + 1)
    grid = (edges[1:] + edges[:-1]) / 2
    powers, window = np.vander(grid, 3, increasing=True), np.exp(-(grid**2) / 2) * np.diff(edges)
    parabola = np.array([np.log(observed[0] / window.sum()), 0, 0])
    for _ in range(100):
        mass = window * np.exp(powers @ parabola)
        response = np.linalg.pinv(powers.T * mass @ powers)
        step = response @ (observed - mass @ powers)
        parabola += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-8:
            break
    error = standard_error((each @ response[0]).reshape(by_chain.shape))
    return AtZero(parabola[0] - np.log(bandwidth), error, support)


def _bandwidth(draws: Floats) -> float:
    """Set by the draws' spread, and narrower where they crowd around zero."""
    lower, upper = np.quantile(draws, [0.25, 0.75])
    spread = min(draws.std(), (upper - lower) / 1.349)
    return float(min(1.2 * spread * len(draws) ** (-1 / 9), np.quantile(np.abs(draws), 0.3)))


def window_density(draws: Floats, support: Support) -> AtZero | None:
    """From the nearest of very many independent draws, if two narrow windows agree.

    They differ by a sixth where the density is infinite as a logarithm is, as for a product at zero.
    """
    counts, (lower, upper) = np.array([1, _NEAREST, 4 * _NEAREST, 16 * _NEAREST]), support
    nearest, *reach = np.partition(np.abs(draws), counts - 1)[counts - 1]
    with np.errstate(all="ignore"):
        widths = np.minimum(reach, upper) - np.maximum(np.negative(reach), lower)
        narrow, wide, widest = counts[1:] / len(draws) / widths
    if not (abs(narrow / wide - 1) < 0.08 and nearest < reach[0] / 100):
        return None
    density, count = (widest, counts[3]) if abs(widest / wide - 1) < 0.025 else (wide, counts[2])
    return AtZero(np.log(density), count**-0.5, support)


def tail_bound_at_zero(by_chain: Floats) -> float:
    """An upper bound, if the density keeps falling from the draws out to zero.

    The stretch from zero to a draw holds about the share of draws that are nearer, and is nowhere
    lower than at zero. Chains visit a tail in runs, so the share is as uncertain as in fewer draws.
    """
    distances = np.sort(np.abs(by_chain), axis=None)[: min(10 * _FEWEST_NEAR, by_chain.size // 4)]
    is_near = (np.abs(by_chain) <= distances[-1]).astype(float)
    size = np.fmin(effective_size(is_near[None])[0], by_chain.size) / 2
    counts = np.arange(1, len(distances) + 1) * size / by_chain.size
    with np.errstate(divide="ignore"):
        return float(((counts + 3 * np.sqrt(counts) + 4) / size / distances).min())
