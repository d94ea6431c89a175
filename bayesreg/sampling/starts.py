"""Where each chain starts."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, counted, listing
from bayesreg.model.approximation import Mode
from bayesreg.model.coordinates import Bounds, Coordinates
from bayesreg.model.layout import Inputs, Layout
from bayesreg.sampling.group_conditioning import faint_sds, tempered
from bayesreg.sampling.kernel import BoundKernel, Kernel
from bayesreg.sampling.settings import Settings

_WALL = 3.0
_RETRY_FRACTION = 0.01

type Shape = Literal["near normal", "walled", "other"]


@dataclass(frozen=True, eq=False)
class Start:
    layout: Layout
    mode: Mode
    given: Floats
    """The user's starting values in the layout's space, and NaN for the other parameters."""

    @cached_property
    def coordinates(self) -> Coordinates:
        return self._around(self.layout.is_scale & ~faint_sds(self.layout, self.mode))

    @cached_property
    def inputs(self) -> Inputs:
        return self.layout.inputs(self.coordinates) | tempered(self.layout, self.mode.conditioning)

    def shape(self, compiled: Kernel, rows: int) -> Shape:
        """From how far the density falls three SDs along each axis, as a share of a normal's fall."""
        kernel = BoundKernel(compiled, self.inputs)
        origin, size = np.zeros(self.layout.size), self.coordinates.size
        axes = (np.eye(1, len(origin), j)[0] for j in range(size))
        heights = [kernel(side * axis)[0] for axis in axes for side in (-3, 3)]
        with np.errstate(invalid="ignore"):
            falls = (kernel(origin)[0] - np.array(heights)) / 4.5
        widths = np.linalg.norm(self._around(np.ones_like(self.layout.is_scale)).rotation, axis=1)
        if not (falls < _WALL).all():
            return "walled"
        # The user's starting values may be far out, where nothing is normal.
        is_well_known = rows >= 20 * size and (widths < 0.33).all() and np.isnan(self.given).all()
        return "near normal" if is_well_known else "other"

    def _around(self, is_logged: NDArray[np.bool_]) -> Coordinates:
        return Coordinates.around(self.mode.mean, self.mode.root, self.layout.space, is_logged)

    def position(self, generator: np.random.Generator, attempt: int = 0) -> Floats:
        """Within two approximate posterior SDs, so that R-hat compares chains that began apart.

        Each further attempt stays closer, since the last one had no finite density. nutpie also
        rejects a point where an entry of the gradient is exactly 0, as `init=0` gives for balanced
        data. So further attempts move from the user's values towards the random ones.
        """
        position = generator.uniform(-2, 2, self.layout.size) * 0.9**attempt
        # nutpie's first mass matrix comes from the gradient, which an effect near zero would spoil.
        effects = position[self.coordinates.size :]
        effects[:] = np.sign(effects) * 0.9**attempt * 0.8 + effects / 5
        if not np.isnan(self.given).all():
            own = position[: self.coordinates.size]
            values = np.where(np.isnan(self.given), self.coordinates.forward(own)[0], self.given)
            requested = self.coordinates.inverse(values, self.layout.space)
            own[:] = requested + min(_RETRY_FRACTION * attempt**2, 1) * (own - requested)
        return position


def chain_starts(layout: Layout, modes: list[Mode], given: list[Floats]) -> list[Start]:
    """Chains take the modes in turn."""
    shared = [Start(layout, mode, given[0]) for mode in modes]
    is_same = all(np.array_equal(given[0], values, equal_nan=True) for values in given)
    return [
        start if is_same else replace(start, given=values)
        for start, values in zip(cycle(shared), given)
    ]


def given_values(layout: Layout, settings: Settings, chain: int) -> Floats:
    model, space = layout.model, layout.space
    values = np.full(len(space.flat), 0.0 if settings.init == "0" else np.nan)
    if settings.init == "0":  # on the unconstrained scale, as in Stan: sigma starts at 1
        values[space.bounded] = Bounds.of_stan(space).constrain(0.0)[0]
    if isinstance(settings.init, str):
        return values
    positions: dict[str, list[int]] = {}
    hidden = set(model.unlabelled)
    for j, key in enumerate(model.parameters):
        if key in hidden or model.joint_prior.given[j]:
            continue
        for name in {key._replace(coef="").label, key.label}:
            positions.setdefault(name, []).append(j)
    for name, numbers in settings.init[chain].items():
        if name not in positions:
            raise ArgumentError(f"init names {name!r}, but can name {listing(sorted(positions))}.")
        where = positions[name]
        if len(numbers) not in (1, len(where)):
            raise ArgumentError(f"init needs {counted(len(where), 'value')} for {name!r}.")
        if not np.isfinite(numbers).all():
            raise ArgumentError(f"init for {name!r} must be finite, not {numbers}.")
        values[where] = numbers
    for run in model.sequences:
        values[run] = _complete_sequence(values[run])
    values = layout.differenced(values)
    for name in settings.init[chain]:
        if not ((space.lower < values) & (values < space.upper))[positions[name]].all():
            raise ArgumentError(f"init for {name!r} must be inside the bounds and in order.")
    return values


def _complete_sequence(values: Floats) -> Floats:
    """Fill the NaNs of an increasing sequence: evenly between values, and in steps of 1 outside."""
    indices, known = np.arange(len(values)), np.flatnonzero(~np.isnan(values))
    if not known.size:
        return values
    return np.interp(indices, known, values[known]) + (indices - indices.clip(known[0], known[-1]))
