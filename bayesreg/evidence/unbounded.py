"""Stan's transforms, between points without bounds and the values that they stand for."""

import numpy as np
from scipy.special import expit

from bayesreg.design.values import Floats
from bayesreg.model.coordinates import Bounds
from bayesreg.priors.joint import JointPrior


class Unbounded:
    """Rows are draws. Columns after those of the prior stay as they are."""

    def __init__(self, prior: JointPrior) -> None:
        self.bounded, self.bounds = np.flatnonzero(prior.bounded), Bounds.of_stan(prior)

    def points(self, values: Floats) -> Floats:
        points = values.copy()
        points[:, self.bounded] = self.bounds.unconstrain(values[:, self.bounded])
        return points

    def values(self, points: Floats) -> tuple[Floats, Floats]:
        """With their log-Jacobian."""
        values = points.copy()
        values[:, self.bounded], log_slopes = self.bounds.constrain(points[:, self.bounded])
        return values, log_slopes.sum(axis=1)

    def gradients(self, points: Floats, of_values: Floats) -> Floats:
        """Of the points' log density, from that of the values'."""
        gradients, own = of_values.copy(), points[:, self.bounded]
        gradients[:, self.bounded] *= np.sign(self.bounds.span) * np.exp(
            self.bounds.constrain(own)[1]
        )
        gradients[:, self.bounded] += 1 - self.bounds.bend * expit(own)
        return gradients
