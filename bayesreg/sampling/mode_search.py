"""A rough normal approximation of any model's posterior, by Newton's method on its kernel.

Group effects follow the parameters, so this is Laplace's approximation with them integrated out.
"""

from dataclasses import replace

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.model.approximation import Mode, weighty
from bayesreg.model.coordinates import Coordinates
from bayesreg.model.guess import inside
from bayesreg.model.layout import Inputs, Layout, prior_inputs
from bayesreg.priors.density import Density
from bayesreg.priors.joint import JointPrior
from bayesreg.sampling.conditioning import Conditioner
from bayesreg.sampling.kernel import BoundKernel, Kernel
from bayesreg.sampling.progress import Progress
from bayesreg.sampling.scaled_conditioning import recentred
from bayesreg.sampling.scouting import further_starts
from bayesreg.terms import PartialCorrelations, Shrinkage, Simplex
from bayesreg.terms.latent import Latent

_MAX_STEPS = 60
_FIRST_STEPS = 15
_SETTLED = 0.3  # SDs
_DIFFERENCE = 0.5  # SDs: wide enough to see past kinks
_FLATTEST = 0.01  # so a spread grows at most tenfold in a step
_LONGEST_LOG_STEP = 2.0


def search_modes(
    layout: Layout, kernel: Kernel, starts: list[Mode], progress: Progress
) -> list[Mode]:
    """As `find_modes`: where the user's priors could conflict with the data, it starts from both.

    If the likelihood itself could have several modes, it starts from several points instead.
    """
    model, search, start = layout.model, _Search(layout, kernel, progress), starts[0]
    others = [*starts[1:], *further_starts(layout, kernel, start)]
    if others or any(outcome.family.components for outcome in model.outcomes):
        return weighty([search.climb(each) for each in (start, *others)])
    prior = model.joint_prior
    stated = {row.key for row in model.priors}
    informed = np.array([not stated.isdisjoint(key.lineage) for key in model.prior_keys])
    informed &= ~(prior.flat | prior.fixed | prior.given)
    for term in model.terms:  # shares and shrinkage have no scale that the data could contradict
        if isinstance(term, Simplex | PartialCorrelations | Shrinkage):
            informed[model.positions(term.parameters)] = False
    informed[model.ordered] = False
    if not informed.any():
        return [search.climb(start)]

    def by_way_of(first: Floats, changed: dict[int, Density]) -> Mode:
        stand_in = JointPrior([changed.get(j, own) for j, own in enumerate(prior.densities)])
        changes = prior_inputs(stand_in, layout.structure.priors)
        return search.climb(search.climb(replace(start, mean=first), changes, _FIRST_STEPS))

    # First with those priors taken away, then with locations or scales held at the priors' medians.
    modes = [by_way_of(start.mean, dict.fromkeys(np.flatnonzero(informed).tolist(), Density()))]
    is_scale = layout.is_scale[: len(informed)]
    for held in filter(np.any, (informed & ~is_scale, informed & is_scale)):
        positions, medians = np.flatnonzero(held).tolist(), start.mean.copy()
        spread = np.linalg.norm(start.root, axis=1)
        medians[positions] = prior[held].quantile(np.full(len(positions), 0.5))
        if is_scale[held].any():
            gaps = np.minimum(medians - layout.space.lower, layout.space.upper - medians)
            spread[positions] = np.clip(gaps, 1e-8 * spread, spread)[positions]
        medians = inside(medians, spread, layout)
        narrow = {j: Density("normal", (medians[j], spread[j] / 10)) for j in positions}
        modes.append(by_way_of(medians, narrow))
    return weighty(modes)


class _Search:
    def __init__(self, layout: Layout, kernel: Kernel, progress: Progress) -> None:
        self.layout, self.kernel, self.progress = layout, kernel, progress
        self.conditioner = Conditioner(layout, kernel)
        # At their modes, latent values would explain all the noise. The mean over one SD to each side
        # is that over their approximate distribution, which makes this the EM algorithm for them.
        apart, generator = np.zeros(layout.size), np.random.default_rng(0)
        for each in (x for x in layout.scaled if isinstance(x.term, Latent)):
            apart[each.span] = generator.choice([-1, 1], each.size)
        self.probes = [apart, -apart] if apart.any() else [apart]
        self.effects = {f"{group.prefix}_effects": group.shape for group in layout.groups}

    def climb(self, mode: Mode, changes: Inputs | None = None, steps: int = _MAX_STEPS) -> Mode:
        effects, calm = [np.zeros(shape) for shape in self.effects.values()], 0
        for _ in range(steps):
            self.progress.show("Locating the posterior")
            # Stan's transforms throughout, so that the density has one mode from step to step.
            chart = Coordinates.around(
                mode.mean, mode.root, self.layout.space, np.ones(len(mode.mean), bool)
            )
            inputs = self.layout.inputs(chart) | (changes or {})
            conditioning = self.conditioner.condition(inputs, mode, effects)
            wanted = {name: levels * width for name, (levels, width) in self.effects.items()}
            wanted |= {"values": len(mode.mean)}
            bound = BoundKernel(self.kernel, inputs | conditioning, wanted)
            if (stepped := self._step(bound, chart)) is None:
                break
            mode, distance = replace(stepped[0], conditioning=conditioning), stepped[1]
            mode = recentred(mode, bound.outputs["values"]) if self.layout.scaled else mode
            effects = [
                bound.outputs[name].reshape(shape).copy() for name, shape in self.effects.items()
            ]
            calm = calm + 1 if distance < _SETTLED else 0
            if calm == 2:
                break
        return mode

    def _step(self, bound: BoundKernel, chart: Coordinates) -> tuple[Mode, float] | None:
        """The next mode, and how many SDs away it was. The kernel's outputs are left at that point."""

        def at(position: Floats) -> tuple[float, Floats]:
            each = [bound(np.concatenate([position, x[chart.size :]])) for x in self.probes]
            heights, slopes = zip(*each, strict=True)
            return sum(heights) / len(each), np.mean(slopes, axis=0)[: chart.size]

        def curvature_along(axis: Floats) -> Floats:
            for step in _DIFFERENCE * 0.25 ** np.arange(12):
                (one, up), (other, down) = at(step * axis), at(-step * axis)
                if np.isfinite(one + other) and abs(one + other - 2 * height) < 50:
                    return (down - up) / (2 * step)
            return axis / step**2

        height, slope = at(np.zeros(chart.size))
        if not np.isfinite(height):
            return None
        hessian = np.array([curvature_along(axis) for axis in np.eye(chart.size)])
        hessian = hessian.reshape(chart.size, chart.size)  # also when only group effects are free
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        whitening = axes / np.sqrt(np.maximum(np.abs(curvatures), _FLATTEST))
        step = whitening @ (slope @ whitening)
        step /= max(np.abs(chart.rotation @ step).max(initial=0) / _LONGEST_LOG_STEP, 1)
        for share in (*0.5 ** np.arange(30), 0):
            if (reached := at(share * step)[0]) >= height:
                break
        mean, log_slopes = chart.forward(share * step)
        root = chart.jacobian(share * step) @ whitening
        volume = np.linalg.slogdet(root[~self.layout.space.fixed])[1]
        return Mode(mean, root, reached - log_slopes + volume), share * float(
            np.linalg.norm(slope @ whitening)
        )
