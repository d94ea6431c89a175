"""A fit's log density with all its constants, and its draws in the coordinates of that density."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.evidence.unbounded import Unbounded
from bayesreg.model.approximation import Mode
from bayesreg.model.coordinates import Coordinates
from bayesreg.model.layout import Inputs, Layout, Placed, PlacedGroup, PlacedScaled
from bayesreg.model.prior_sampling import log_mass_in_order
from bayesreg.model.reduction import reduced
from bayesreg.model.rows import Rows, triangles
from bayesreg.record import Record
from bayesreg.results.draws import ndraws
from bayesreg.sampling.conditioning import Conditioner
from bayesreg.sampling.group_conditioning import tempered
from bayesreg.sampling.kernel import BoundKernel
from bayesreg.sampling.kernel_cache import kernel_for
from bayesreg.sampling.progress import Progress
from bayesreg.sampling.threads import one_blas_thread

_CELLS_AT_ONCE = 1_000_000
_FEWEST_DRAWS = 1000
_FEW_ROWS = 500


@dataclass(frozen=True)
class Sample:
    """Draws of a fit, with the log density and its gradient at each."""

    points: Floats
    """The unbounded values, and then the effects."""
    heights: Floats
    gradients: Floats

    @property
    def usable(self) -> NDArray[np.bool_]:
        """Rounding in the saved values can, rarely, leave a draw without a density."""
        return np.isfinite(self.heights)


class JointDensity:
    """Of the data, the `values` that are sampled, and standardised group effects.

    The values are the layout's space without its constants. The effects are relative to their
    approximate distribution given the values, so they are nearly independent standard normals.
    """

    def __init__(self, fit: Record, progress: Progress) -> None:
        self.fit, self.progress, model = fit, progress, fit.model
        rows = Rows.of(model, fit.table)
        self.layout = Layout(model, reduced(model, rows, triangles(model, rows)))
        self.is_free = ~self.layout.space.fixed
        self.prior = self.layout.space[self.is_free]
        self.count, self.chart = int(self.is_free.sum()), Unbounded(self.prior)
        self._kernel = kernel_for(self.layout.structure, progress)
        self._inputs = self.layout.inputs(Coordinates.plain(self.layout.space))
        values = self._in_space(np.arange(ndraws(fit)))
        self._centre, self.spreads = np.median(values, axis=0), values.std(axis=0)[self.is_free]
        if self.layout.placed:
            effects = [
                self._effects(group, slice(None)).mean(axis=0) for group in self.layout.groups
            ]
            self._inputs |= self._conditioning(self._inputs, self._centre, effects)
        self._halves: dict[int, list[Sample]] = {}
        self._bound = BoundKernel(self._kernel, self._inputs)
        self._constant = sum(model.correlations(group).log_normaliser for group in model.groups)
        self._constant -= model.joint_prior.log_mass.sum()
        runs = (model.joint_prior[run] for run in model.sequences)
        self._constant -= sum(log_mass_in_order(prior) for prior in runs if not prior.flat.any())

    def __call__(self, positions: Floats) -> tuple[Floats, Floats]:
        """For each row of values and then effects, the log density and its gradient."""
        densities, gradients = np.empty(len(positions)), np.empty(positions.shape)
        for block in self._blocks(len(positions)):
            densities[block], gradients[block], _ = self._bound.at_each(positions[block])
        # The kernel relies on its coordinates to keep within the bounds.
        values = positions[:, : self.count]
        inside = ((values >= self.prior.lower) & (values <= self.prior.upper)).all(axis=1)
        return np.where(inside, densities + self._constant, -np.inf), gradients

    def unbounded(self, points: Floats) -> tuple[Floats, Floats]:
        """The same for points of `chart`."""
        positions, log_jacobian = self.chart.values(points)
        heights, gradients = self(positions)
        return heights + log_jacobian, self.chart.gradients(points, gradients)

    def conditioned_at(self, values: Floats) -> JointDensity:
        """With the effects standardised for values that are far from the posterior's."""
        centre, other = self._centre.copy(), copy(self)
        centre[self.is_free] = values
        for group in self.layout.groups:  # the approximation divides by SDs
            centre[group.sds] = np.maximum(centre[group.sds], 1e-6 * self._centre[group.sds])
        plain = self.layout.inputs(Coordinates.plain(self.layout.space))
        effects = [np.zeros(group.shape) for group in self.layout.groups]
        other._bound = BoundKernel(self._kernel, plain | self._conditioning(plain, centre, effects))
        return other

    def stages(self) -> Iterator[list[Sample]]:
        """The first and second halves of all chains. Where draws are costly, a quarter comes first.

        What is fitted to one half is used on the other, since on its own it would be biased.
        """
        numbers = np.arange(ndraws(self.fit)).reshape(self.fit.settings.chains, -1)
        stride = min(ndraws(self.fit) // max(_FEWEST_DRAWS, 10 * self.count), 4)
        is_costly = self.layout.placed or self.layout.rows.size > _FEW_ROWS
        is_long = stride > 1 and numbers.shape[1] >= 50 * stride
        for step in [stride, 1] if is_costly and is_long else [1]:
            if step not in self._halves:
                length = numbers[:, ::step].shape[1] // 2
                halves = numbers[:, ::step][:, :length], numbers[:, ::step][:, -length:]
                self._halves[step] = [self._sample(half.ravel()) for half in halves]
            yield self._halves[step]

    def by_chain(self, halves: list[Floats]) -> Floats:
        """chains x draws, from a number for each draw of the two halves."""
        return np.hstack([half.reshape(self.fit.settings.chains, -1) for half in halves])

    def _sample(self, chosen: NDArray[np.intp]) -> Sample:
        positions = np.zeros((len(chosen), self.layout.size))
        positions[:, : self.count] = self._in_space(chosen)[:, self.is_free]
        for block in self._blocks(len(chosen)):
            self._standardise(positions[block], chosen[block])
        points = self.chart.points(positions)
        return Sample(points, *self.unbounded(points))

    def _blocks(self, count: int) -> Iterator[slice]:
        step = min(max(_CELLS_AT_ONCE // self.layout.size, 1), 500)
        for start in range(0, count, step):
            self.progress.show("Weighing the evidence")
            yield slice(start, start + step)

    def _in_space(self, chosen: NDArray[np.intp]) -> Floats:
        fit, model = self.fit, self.fit.model
        values = np.zeros((len(chosen), len(model.parameters)))
        own = ~model.joint_prior.given
        values[:, own] = fit.values(list(compress(model.parameters, own)), chosen)
        parts = [self.layout.differenced(values)]
        for term in (group.term for group in self.layout.groups):
            reported = fit.hyperparameters(term, chosen)
            parts.append(
                model.correlations(term).unconstrained(term.correlation_matrices(reported))
            )
        return np.hstack(parts)

    def _standardise(self, positions: Floats, chosen: NDArray[np.intp]) -> None:
        """Invert the kernel's map, which is affine for each level once coarser groups are known."""
        for group in self.layout.placed:
            name, (levels, width) = f"{group.prefix}_effects", group.shape
            bound = BoundKernel(self._kernel, self._inputs, {name: levels * width})
            images = []
            for corner in np.eye(width + 1, width, -1):
                positions[:, group.span] = np.tile(corner, levels)
                images.append(bound.at_each(positions)[2][name].reshape(-1, levels, width, 1))
            origin, axes = images[0], np.concatenate(images[1:], axis=-1) - images[0]
            effects = self._effects(group, chosen)[..., None]
            standardised = np.linalg.solve(axes, effects - origin)
            positions[:, group.span] = standardised.reshape(len(chosen), -1)

    def _effects(self, placed: Placed, chosen: Any) -> Floats:
        """As the kernel has them: draws x sets x the effects in each."""
        if isinstance(placed, PlacedScaled):
            return self.fit.values(placed.term.scaled, chosen).reshape(-1, *placed.shape)
        assert isinstance(placed, PlacedGroup)
        effects = self.fit.pooled(placed.term.variable("r"))[chosen].swapaxes(1, 2)
        return effects if placed.mixing is None else np.linalg.inv(placed.mixing) @ effects

    def _conditioning(self, plain: Inputs, centre: Floats, effects: list[Floats]) -> Inputs:
        inputs = plain | {"location": self.layout.accumulated(centre)}
        conditioner = Conditioner(self.layout, self._kernel, shears=False)
        mode = Mode(centre, np.zeros((len(centre), 1)), 0.0)
        mode.root[self.is_free, 0] = self.spreads
        # Where there are both, each kind of effect is conditioned with the other in place.
        for _ in range(bool(self.layout.scaled) + bool(self.layout.groups)):
            mode = replace(mode, conditioning=conditioner.condition(inputs, mode, effects))
        return tempered(self.layout, mode.conditioning)


@contextmanager
def joint_density(fit: Record, shows_progress: bool) -> Iterator[JointDensity]:
    """Far from the draws things overflow, and the density is then zero."""
    with Progress(shows_progress) as progress, one_blas_thread(), np.errstate(all="ignore"):
        yield JointDensity(fit, progress)
