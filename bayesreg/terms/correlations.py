"""Correlation matrices under an LKJ prior, through their Cholesky factors.

A factor is a unit lower-triangular matrix with its rows scaled to length one. Under LKJ(eta) in K
dimensions the rows are independent, and each has the density |row|^-(2 eta + K - 1).
"""

from dataclasses import dataclass
from math import lgamma, log, pi
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats


def factor_of(entries: Any, identity: Any, exponent: Any, xp: Any) -> tuple[Any, Any]:
    """The factor from unconstrained entries below the diagonal, and their log density up to a constant.

    The sinh shortens their tails. With two coefficients it makes the correlation a tanh, as in Stan.
    """
    rows = xp.sinh(entries) + identity
    squares = (rows**2).sum(axis=-1)
    density = xp.log(xp.cosh(entries)).sum(axis=(-2, -1)) - (exponent * xp.log(squares)).sum(
        axis=-1
    )
    return rows / xp.sqrt(squares)[..., None], density


@dataclass(frozen=True)
class Correlations:
    mask: NDArray[np.bool_]
    """Below the diagonal, where two coefficients are correlated."""
    eta: float

    @property
    def exponent(self) -> Floats:
        partners = self.mask.sum(axis=0) + self.mask.sum(axis=1)
        return self.eta + partners / 2

    def factor(self, unconstrained: Floats) -> tuple[Floats, Floats]:
        entries = np.zeros((*unconstrained.shape[:-1], *self.mask.shape))
        entries[..., self.mask] = unconstrained
        return factor_of(entries, np.eye(len(self.mask)), self.exponent, np)

    def unconstrained(self, matrices: Floats) -> Floats:
        """The inverse of `factor`, from whole correlation matrices."""
        # The small share of the identity undoes a correlation's rounding to one.
        factor = np.linalg.cholesky(matrices + 1e-14 * np.eye(len(self.mask)))
        return np.arcsinh(factor / np.diagonal(factor, 0, -2, -1)[..., None])[..., self.mask]

    @property
    def marginal_shapes(self) -> Floats:
        """For each correlation r, the shape a for which (1 + r) / 2 is beta(a, a)."""
        return self.exponent[np.nonzero(self.mask)[0]] - 0.5

    @property
    def log_normaliser(self) -> float:
        """What `factor` leaves out of the entries' log density."""
        return sum(
            lgamma(c) - lgamma(c - d / 2) - d / 2 * log(pi)
            for c, d in zip(self.exponent, self.mask.sum(axis=1), strict=True)
        )

    def sample(self, shape: tuple[int, ...], generator: np.random.Generator) -> Floats:
        """Each row is a multivariate Student t, up to its scale."""
        freedom = 2 * self.exponent - self.mask.sum(axis=1)
        rows = generator.standard_normal((*shape, *self.mask.shape)) * self.mask
        rows += (
            np.eye(len(self.mask))
            * generator.chisquare(freedom, (*shape, len(freedom)))[..., None] ** 0.5
        )
        return rows / np.linalg.norm(rows, axis=-1, keepdims=True)

    def log_density(self, factor: Floats) -> Floats:
        """Of the factor, as Stan's lkj_corr_cholesky."""
        powers = 2 * self.exponent - self.mask.sum(axis=1) - 2
        return self.log_normaliser + np.log(np.diagonal(factor, 0, -2, -1)) @ powers

    def stan_log_jacobian(self, factor: Floats) -> Floats:
        """Of Stan's transform by partial correlations, which is part of `lp__`."""
        remaining = np.cumsum(factor[..., ::-1] ** 2, axis=-1)[..., ::-1]
        diagonal = np.log(np.diagonal(factor, 0, -2, -1)).sum(axis=-1)
        return 2 * diagonal + np.log(remaining[..., self.mask]).sum(axis=-1) / 2
