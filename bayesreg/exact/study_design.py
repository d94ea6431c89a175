"""The exact distributions behind a one-sample t test of an effect that has a prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError
from bayesreg.priors.joint import JointPrior

_SHARES = 1 / (1 + np.exp(np.linspace(25, -25, 2001)))


@dataclass(frozen=True, eq=False)
class StudyDesign:
    n: int
    prior: JointPrior
    """Of the effects that are not null."""
    null_share: float
    alpha: float
    alternative: str

    @cached_property
    def critical(self) -> float:
        """The t beyond which a study is significant. For a two-sided test, the upper one."""
        from scipy.stats import t

        size = float(t.isf(self.alpha / (2 if self.alternative == "two-sided" else 1), self.n - 1))
        return -size if self.alternative == "less" else size

    @property
    def rule(self) -> str:
        side = {"greater": "t >", "less": "t <", "two-sided": "|t| >"}[self.alternative]
        return f"{side} {self.critical:.4g}"

    @property
    def cuts(self) -> list[float]:
        return (
            [-self.critical, self.critical] if self.alternative == "two-sided" else [self.critical]
        )

    def rejects(self, t: Floats) -> NDArray[np.bool_]:
        if self.alternative == "less":
            return t < self.critical
        return (np.abs(t) if self.alternative == "two-sided" else t) > self.critical

    def statistic(self, effects: Floats) -> Any:
        """The distribution of t."""
        from scipy.stats import nct

        return nct(self.n - 1, effects * np.sqrt(self.n))

    def density(self, t: Floats, effects: Floats) -> Floats:
        """Of t, by quadrature over the sample's SD. SciPy's overflows from about 200 observations."""
        from scipy.stats import chi, norm

        t, shift = (each[..., None] for each in np.broadcast_arrays(t, effects * np.sqrt(self.n)))
        freedom, curvature = self.n - 1, self.n - 1 + t**2
        with np.errstate(all="ignore"):
            # The integrand is log-concave, and no wider than a normal of this curvature.
            peak = (t * shift + np.hypot(t * shift, 2 * np.sqrt(freedom * curvature))) / (
                2 * curvature
            )
            low, high = np.maximum(peak - 9 / curvature**0.5, 0), peak + 9 / curvature**0.5
            nodes, weights = np.polynomial.legendre.leggauss(64)
            sd = low + (high - low) * (nodes + 1) / 2
            terms = sd * chi.pdf(sd, freedom, scale=freedom**-0.5) * norm.pdf(t * sd - shift)
            return np.nan_to_num((terms * (high - low) / 2) @ weights)

    def power(self, effects: Floats) -> Floats:
        # Further out nothing changes, and SciPy's series takes ever longer.
        reach = 10 * (abs(self.critical) + 4) / np.sqrt(self.n)
        signs = {"greater": [1], "less": [-1], "two-sided": [1, -1]}[self.alternative]
        cut = self.critical * signs[0]
        return self.statistic(np.outer(signs, np.clip(effects, -reach, reach))).sf(cut).sum(axis=0)

    def average_power(self) -> float:
        effects, masses = self._cells(self.cuts)
        return float(self.power(effects) @ masses)

    def posterior(self, t: float) -> tuple[Floats, Floats, float]:
        """Effects on a fine grid, the probability around each, and that of the null."""
        effects, masses = self._cells([t])
        joint = (1 - self.null_share) * masses * self.density(np.array(t), effects)
        null = self.null_share * self.density(np.array(t), np.zeros(1))[0]
        if not (total := joint.sum() + null) > 0:
            raise ArgumentError(f"a t of {t:g} is too improbable under this prior to condition on.")
        return effects, joint / total, null / total

    def _reach(self, t: float) -> float:
        """Ten SDs of the likelihood of the non-centrality."""
        return float(10 * np.sqrt(1 + t**2 / (2 * (self.n - 1))))

    def _cells(self, statistics: list[float]) -> tuple[Floats, Floats]:
        """Middles and prior masses of cells that resolve both the prior and these likelihoods."""
        around = [
            (t + self._reach(t) * np.linspace(-1, 1, 4001)) / np.sqrt(self.n) for t in statistics
        ]
        edges = np.unique(
            np.concatenate([[0], self.prior.quantile(_SHARES[:, None])[:, 0], *around])
        )
        masses = self.prior.probability(edges[:-1, None], edges[1:, None])[:, 0]
        return (edges[:-1] + edges[1:]) / 2, masses
