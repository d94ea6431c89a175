"""Further points to seek a mode from, where the likelihood can have several."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.model.approximation import Mode
from bayesreg.model.coordinates import Coordinates
from bayesreg.model.guess import inside
from bayesreg.model.layout import Layout
from bayesreg.sampling.kernel import BoundKernel, Kernel

_TRIED, _FEWEST_TRIED, _CELLS_TRIED = 1000, 100, 2_000_000
_ONE_IN, _MOST_STARTS = 5, 5
_LONG = 0.97  # the quantile of a length scale's prior


def further_starts(layout: Layout, kernel: Kernel, start: Mode) -> Iterator[Mode]:
    model, space = layout.model, layout.space
    lengths = model.positions(key for key in model.parameters if key.class_ == "lscale")
    if lengths.size:  # a wiggle can be signal or noise
        mean, root = start.mean.copy(), start.root.copy()
        mean[lengths] = np.fmax(
            space[lengths].quantile(np.full(len(lengths), _LONG)), mean[lengths]
        )
        root[lengths] *= (mean / np.where(start.mean, start.mean, 1))[lengths, None]
        yield replace(start, mean=mean, root=root)
    if any(target.nlpar for target in model.targets):
        yield from _best_of_many(layout, kernel, start)


def _best_of_many(layout: Layout, kernel: Kernel, start: Mode) -> Iterator[Mode]:
    """Non-linear parameters are drawn from their priors, or if those are flat from many magnitudes."""
    model, space, generator = layout.model, layout.space, np.random.default_rng(0)
    count = max(min(_TRIED, _CELLS_TRIED // layout.rows.size), _FEWEST_TRIED)
    points, spread = np.tile(start.mean, (count, 1)), np.linalg.norm(start.root, axis=1)
    for term in (term for term in model.populations if term.target.nlpar):
        own = model.positions(term.parameters)
        level = generator.choice([-1, 1, 1], (count, 1)) * 10 ** generator.uniform(
            -3, 4, (count, 1)
        )
        drawn = space[own].sample((count,), generator)
        points[:, own] = np.where(np.isnan(drawn), level * start.mean[own], drawn)
    points = inside(points, spread, layout)
    bound = BoundKernel(kernel, layout.inputs(Coordinates.plain(space)))

    def heights_at(points: Floats) -> Floats:
        positions = np.zeros((len(points), layout.size))
        positions[:, : (~space.fixed).sum()] = points[:, ~space.fixed]
        return bound.at_each(positions)[0]

    heights = heights_at(points)
    left = np.argsort(-heights)[: count // _ONE_IN]
    left = left[np.isfinite(heights[left])]
    for _ in range(_MOST_STARTS):
        if not left.size:
            return
        best, left = points[left[0]], left[1:]
        yield replace(start, mean=best)
        # A point with no valley between it and a better one would climb the same hill.
        between = [heights_at(best + share * (points[left] - best)) for share in (0.3, 0.6)]
        left = left[np.min(between, axis=0) < heights[left]]
