"""A fit's density where some sums of its parameters are zero."""

from copy import copy

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.evidence.ingredients import Ingredients
from bayesreg.evidence.joint_density import JointDensity
from bayesreg.evidence.linear_prior import onto_bounds, pivots_of
from bayesreg.evidence.unbounded import Unbounded


class Plane:
    """One value for each sum, its pivot, follows from the rest.

    Its points are those of the density without the pivots. Its integral over them is the joint density
    of the data and the sums.
    """

    def __init__(
        self, density: JointDensity, slopes: Floats, offsets: Floats, log_stretch: float
    ) -> None:
        self.density = density
        # A pivot with a bound would cut a piece off the plane, so the others come first.
        self.pivots = pivots_of(slopes * density.spreads * np.where(density.prior.bounded, 1e-3, 1))
        self.rest = np.setdiff1d(np.arange(density.count), self.pivots)
        self._others = np.delete(np.arange(density.layout.size), self.pivots)
        self._chart, own = Unbounded(density.prior[self.rest]), slopes[:, self.pivots]
        solved = -np.linalg.solve(own, np.column_stack([slopes[:, self.rest], offsets]))
        self._slopes, self._offsets = solved[:, :-1], solved[:, -1]
        self._log_stretch = log_stretch - np.linalg.slogdet(own)[1]

    @classmethod
    def of(cls, density: JointDensity, forms: Floats, ingredients: Ingredients) -> Plane | None:
        """Where `forms @ (names, 1)` are zero, if that is a plane in the sampled values."""
        if not ingredients.is_plain:
            return None
        layout, log_stretch = density.layout, 0.0
        own, of_cells = np.hsplit(forms[:, :-1] @ ingredients.weights, [len(ingredients.positions)])
        slopes, offsets = np.zeros((len(forms), len(density.is_free))), forms[:, -1].copy()
        slopes[:, ingredients.positions] = own
        for run in layout.model.sequences:  # a step moves all that come after it
            slopes[:, run] = slopes[:, run[::-1]].cumsum(axis=1)[:, ::-1]
        offsets += slopes @ layout.space.constants
        for row, column in np.argwhere(of_cells):
            group, class_, place = ingredients.cells[column]
            is_alone = not slopes[row].any() and np.count_nonzero(of_cells[row]) == 1
            correlation = -offsets[row] / of_cells[row, column]
            if not (is_alone and class_ == "cor" and abs(correlation) < 1):
                return None
            # Only the first correlation of a block is the tanh of a single value.
            if group.correlated[np.nonzero(group.correlated)[0][place]].sum() > 1:
                return None
            entries = next(each.entries for each in layout.groups if each.term is group)
            slopes[row, entries.start + place], offsets[row] = 1, -np.arctanh(correlation)
            log_stretch -= np.log(abs(of_cells[row, column]) * (1 - correlation**2))
        return cls(density, slopes[:, density.is_free], offsets, log_stretch)

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """The log density and its gradient."""
        positions, log_jacobian = self._positions(points)
        heights, gradients = self.density(positions)
        gradients[:, self.rest] += gradients[:, self.pivots] @ self._slopes
        along = self._chart.gradients(points, gradients[:, self._others])
        return heights + log_jacobian + self._log_stretch, along

    def sums(self, points: Floats) -> Floats:
        """At the density's own points: numbers that are zero on the plane."""
        values = self.density.chart.values(points)[0]
        return values[:, self.pivots] - values[:, self.rest] @ self._slopes.T - self._offsets

    def conditioned_at(self, point: Floats) -> Plane:
        other, values = copy(self), self._positions(point[None])[0][0, : self.density.count]
        other.density = self.density.conditioned_at(values)
        return other

    def _positions(self, points: Floats) -> tuple[Floats, Floats]:
        positions = np.empty((len(points), self.density.layout.size))
        positions[:, self._others], log_jacobian = self._chart.values(points)
        solved = positions[:, self.rest] @ self._slopes.T + self._offsets
        positions[:, self.pivots] = onto_bounds(solved, self.density.prior[self.pivots])
        return positions, log_jacobian
