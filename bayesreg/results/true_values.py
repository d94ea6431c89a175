"""The true values of `me()` predictors in new rows, and rows whose true values are set."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.results.quadrature import compute_cholesky, multiply_vector
from bayesreg.terms import Measured
from bayesreg.terms.base import Arrays, Given, normal_log_density
from bayesreg.terms.partial_correlations import combined, triangle


@dataclass(frozen=True)
class Counterfactual:
    """New data in which `me()` and `mi()` predictors are set or shifted, not measured."""

    frame: object
    assigned: Collection[str] | None = None
    """The columns of `frame` that hold true values. None stands for all."""
    baseline: object = None
    """Measured rows, by default the fit's. Any predictor that is not assigned has its true value
    in `baseline`, plus its column in `frame` minus its column in `baseline`."""


def factor_covariance(covariance: Floats) -> Floats:
    """Return a Cholesky factor with a positive diagonal, even if `covariance` is singular."""
    return compute_cholesky(covariance, 1e-14 * np.einsum("ii...->i...", covariance) + 1e-300)


@dataclass(frozen=True)
class MeasuredSet:
    """The `me()` terms with the same `gr`, in the model's order. They are jointly normal."""

    terms: Sequence[Measured]
    inputs: Sequence[Given]
    arrays: Sequence[Arrays]

    @property
    def slots(self) -> list[str]:
        return [term.slots[0] for term in self.terms]

    @property
    def unit_indices(self) -> Any:
        """For each row, the index of its true value: of the row itself, or of its level of `gr`."""
        return self.arrays[0]["place"]

    def compute_posterior(self, units: Any) -> tuple[Floats, Floats, Floats]:
        """Return the mean and covariance given the measurements, and the measurements' log density.

        Each ends in draws x `units`. A measurement x of variable j with the error s updates the
        mean by V[:, j] (x - mean[j]) / (V[j, j] + s^2), as in a Kalman filter.
        """
        inputs, size = self.inputs[-1], len(self.terms)
        factor, sds = triangle(inputs, "partial", size), inputs.values["sdme"].T[..., None]
        covariance = np.array(
            [
                [sds[i] * sds[j] * combined(factor[i], factor[j]) for j in range(size)]
                for i in range(size)
            ]
        )
        mean, log_density = inputs.values["meanme"].T[..., None], np.zeros(1)
        for j, arrays in enumerate(self.arrays):
            residual, noise = arrays["observed"][units] - mean[j], arrays["error"][units] ** 2
            column, variance = covariance[j], covariance[j, j] + noise
            log_density = log_density + normal_log_density(residual, np.sqrt(variance), np)
            mean = mean + column * residual / variance
            covariance = covariance - column[:, None] * column / variance
            covariance[j] = covariance[:, j] = column * noise / variance  # without cancellation
        return mean, covariance, log_density

    def draw_values(self) -> dict[str, Floats]:
        """Return draws x new rows for each slot. A fitted level of `gr` has its fitted value."""
        fitted_indices = self.arrays[0]["fitted_index"]
        mean, covariance, _ = self.compute_posterior(slice(None))
        noise = self.inputs[0].generator.standard_normal(mean.shape)
        drawn = mean + multiply_vector(factor_covariance(covariance), noise)
        fitted = np.array([inputs.values["own"][:, fitted_indices] for inputs in self.inputs])
        values = np.where(fitted_indices < 0, drawn, fitted)[..., self.unit_indices]
        return dict(zip(self.slots, values, strict=True))
