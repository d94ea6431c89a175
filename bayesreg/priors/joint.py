"""The independent priors of many parameters, as arrays. Parameters run along the last axis."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.errors import PriorError
from bayesreg.priors.density import CONSTANT, FLAT, GIVEN, Density
from bayesreg.priors.distributions import DISTRIBUTIONS


class JointPrior:
    def __init__(self, densities: Sequence[Density]) -> None:
        self.densities = list(densities)
        names = np.array([density.name for density in densities], str)
        self.lower = np.array([density.lower for density in densities])
        self.upper = np.array([density.upper for density in densities])
        self.bounded = np.isfinite(self.lower) | np.isfinite(self.upper)
        self.flat = names == FLAT
        self.fixed = names == CONSTANT
        self.given = names == GIVEN
        self.constants = np.array([d.arguments[0] if d.name == CONSTANT else 0 for d in densities])
        self.positions = {name: np.flatnonzero(names == name) for name in DISTRIBUTIONS}
        self.names = [name for name, positions in self.positions.items() if positions.size]

    def __getitem__(self, chosen: slice | NDArray[Any]) -> JointPrior:
        return JointPrior([self.densities[j] for j in np.arange(len(self.densities))[chosen]])

    def arguments(self, name: str) -> Floats:
        """Stan's arguments x the parameters that have this distribution."""
        rows = [self.densities[j].arguments for j in self.positions[name]]
        return np.array(rows, float).reshape(-1, len(DISTRIBUTIONS[name].arguments)).T

    def log_density(self, values: Floats) -> Floats:
        """Of each value, normalised within the bounds. Flat, constant and given priors give zero."""
        inside = (values >= self.lower) & (values <= self.upper)
        return np.where(inside, self._scipy("logpdf", values, 0.0) - self.log_mass, -np.inf)

    @cached_property
    def log_mass(self) -> Floats:
        """Of the part of each distribution that lies within the bounds."""
        _, start, end = self._tail_probabilities
        return np.log(np.abs(end - start))

    def probability(self, lower: Floats, upper: Floats) -> Floats:
        """Of each parameter's lying between the two, accurate in both tails."""
        lower, upper = (np.clip(end, self.lower, self.upper) for end in (lower, upper))
        _, start, end = self._tails(lower, np.maximum(lower, upper))
        return np.abs(end - start) / np.exp(self.log_mass)

    def quantile(self, probability: Floats) -> Floats:
        """NaN where the prior is flat."""
        from_above, start, end = self._tail_probabilities
        tail = start + probability * (end - start)
        values = self._scipy("ppf", tail, np.nan)
        if from_above.any():
            values = np.where(from_above, self._scipy("isf", tail, np.nan), values)
        return np.where(self.fixed, self.constants, np.clip(values, self.lower, self.upper))

    def sample(self, shape: tuple[int, ...], generator: np.random.Generator) -> Floats:
        values, is_left = generator.random((*shape, len(self.densities))), np.ones_like(self.flat)
        for name in self.names:
            own, draw = self.positions[name], DISTRIBUTIONS[name].draw
            if draw and (self.log_mass[own] == 0).all():
                values[..., own] = draw(generator, *self.arguments(name), (*shape, len(own)))
                is_left[own] = False
        values[..., is_left] = self[is_left].quantile(values[..., is_left])
        # gamma(0.01, 0.01) gives draws that underflow, but no parameter may lie on its bound.
        return np.where((values < 1e-100) & (self.lower == 0), 1e-100, values)

    @cached_property
    def _tail_probabilities(self) -> tuple[NDArray[np.bool_], Floats, Floats]:
        from_above, start, end = self._tails(self.lower, self.upper)
        for j in np.flatnonzero(start == end):
            raise PriorError(f"the prior {self.densities[j]} has no probability within its bounds.")
        return from_above, start, end

    def _tails(self, lower: Floats, upper: Floats) -> tuple[NDArray[np.bool_], Floats, Floats]:
        """At both ends, counted from whichever tail keeps their difference accurate."""
        below = self._scipy("cdf", lower, 0.0), self._scipy("cdf", upper, 1.0)
        above = self._scipy("sf", lower, 1.0), self._scipy("sf", upper, 0.0)
        from_above = below[0] > 0.5
        start, end = np.where(from_above, above, below)
        return from_above, start, end

    def _scipy(self, method: str, at: Floats, elsewhere: float) -> Floats:
        from bayesreg.priors.curves import curve

        result = np.full(at.shape, elsewhere)
        for name, arguments in self._scipy_arguments.items():
            counterpart, keywords = DISTRIBUTIONS[name].scipy(*arguments)
            own = self.positions[name]
            result[..., own] = curve(counterpart, method, at[..., own], **keywords)
        return result

    @cached_property
    def _scipy_arguments(self) -> dict[str, Floats]:
        return {name: self.arguments(name) for name in self.names}
