"""Under `mi(sdy)`, the sampler reaches the values of sigma near 0 that the data allow."""

import numpy as np
import pytest
from scipy import special, stats
from support import assert_distribution, assert_mean, draws_of, grid_quantile

import bayesreg as br

pytestmark = pytest.mark.slow

ERRORS = np.linspace(1, 2, 30)
GROUPS = np.arange(len(ERRORS)) % 6
GRID = np.linspace(0, 4, 2001)[1:]


@pytest.mark.parametrize("group_sd", [0, 2])
def test_sigma_the_latent_values_and_the_evidence_are_exact(group_sd):
    generator = np.random.default_rng(1)
    y = generator.normal(0, np.hypot(0.5, ERRORS)) + generator.normal(0, group_sd, 6)[GROUPS]
    prior = br.set_prior("normal(0, 3)", "Intercept") + br.set_prior("normal(0, 1)", "sigma")
    formula = "y | mi(s) ~ 1"
    if group_sd:
        formula, prior = f"{formula} + (1 | g)", prior + br.set_prior(f"constant({group_sd})", "sd")
    fit = br.brm(formula, {"y": y, "s": ERRORS, "g": GROUPS}, prior=prior, seed=1)

    shared = 9 + group_sd**2 * (GROUPS[:, None] == GROUPS)
    latent_covariances = shared + GRID[:, None, None] ** 2 * np.eye(len(y))
    covariances = latent_covariances + np.diag(ERRORS**2)
    log_density = stats.halfnorm.logpdf(GRID)
    log_density += [stats.multivariate_normal(cov=x).logpdf(y) for x in covariances]
    quantile, sigma = grid_quantile(GRID, log_density), draws_of(fit, "sigma")
    assert_distribution(sigma, quantile)
    assert_mean(1.0 * (sigma < quantile(0.02)), 0.02)
    latent_means = (latent_covariances[:, 0] * np.linalg.solve(covariances, y)).sum(axis=1)
    assert_mean(draws_of(fit, "Yl[1]"), special.softmax(log_density) @ latent_means)
    evidence = fit.bridge_sampler()
    expected = special.logsumexp(log_density) + np.log(GRID[0])
    assert abs(evidence.logml - expected) < 4 * evidence.error + 0.005
