"""Normal approximations from points and the gradients of the log density at them.

They minimise the Fisher divergence. That is exact for a normal from barely more points than
dimensions, wherever the points lie, while a sample covariance would need the dimension squared.
"""

from dataclasses import dataclass

import numpy as np

from bayesreg.design.values import Floats


@dataclass(frozen=True)
class Normal:
    """Its leading dimensions have the covariance `root @ root.T`, and the rest are independent."""

    mean: Floats
    root: Floats
    scales: Floats

    @classmethod
    def fitted(cls, points: Floats, gradients: Floats, dense: int) -> Normal:
        """`dense` counts the leading dimensions."""
        mean, slope = points.mean(axis=0), gradients.mean(axis=0)
        spread = np.linalg.qr(points[:, :dense] - mean[:dense], mode="r").T
        steepness = np.linalg.qr((gradients[:, :dense] - slope[:dense]) @ spread, mode="r")
        _, sizes, axes = np.linalg.svd(steepness)
        # Where the density is locally flat, the points' own spread is all there is to go by.
        root = spread @ axes.T / np.sqrt(np.maximum(sizes, 1e-2 * len(points)))
        scales = np.sqrt(points[:, dense:].std(axis=0) / gradients[:, dense:].std(axis=0))
        step = np.r_[root @ (slope[:dense] @ root), scales**2 * slope[dense:]]
        return cls(mean + step, root, scales)

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1] + np.log(self.scales).sum())

    def standardised(self, points: Floats) -> Floats:
        offsets, dense = points - self.mean, len(self.root)
        offsets[:, :dense] = np.linalg.solve(self.root, offsets[:, :dense].T).T
        offsets[:, dense:] /= self.scales
        return offsets

    def at(self, standard: Floats) -> Floats:
        dense = len(self.root)
        offsets = np.hstack([standard[:, :dense] @ self.root.T, standard[:, dense:] * self.scales])
        return self.mean + offsets

    def gradients(self, of_points: Floats) -> Floats:
        """By the standardised points."""
        dense = len(self.root)
        return np.hstack([of_points[:, :dense] @ self.root, of_points[:, dense:] * self.scales])

    def towards(self, target: Normal, share: float) -> Normal:
        """Moved by a share of the way to a normal in its standardised space."""
        # The symmetric root does not rotate points, so a skew or a funnel stays where it is.
        axes, sizes, _ = np.linalg.svd(target.root)
        root = self.root @ (axes * sizes**share) @ axes.T
        return Normal(
            self.at(share * target.mean[None])[0], root, self.scales * target.scales**share
        )

    def log_density(self, standard: Floats) -> Floats:
        """At the points that these standardised ones stand for."""
        return -(standard**2 + np.log(2 * np.pi)).sum(axis=1) / 2 - self.log_volume
