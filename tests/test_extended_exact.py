"""Posteriors and marginal likelihoods of smooths, latent values and more, against exact answers."""

import numpy as np
import pytest
from extended import CASES, DATA, DATA2, formula_of, priors_of
from scipy import stats
from scipy.special import logsumexp
from support import assert_distribution, assert_mean, draws_of, grid_quantile

import bayesreg as br
from bayesreg.model.guess import first_guesses
from bayesreg.model.layout import Layout
from bayesreg.model.reduction import reduced
from bayesreg.model.rows import Rows, triangles
from bayesreg.sampling.kernel import BoundKernel
from bayesreg.sampling.kernel_cache import kernel_for
from bayesreg.sampling.mode_search import search_modes
from bayesreg.sampling.progress import Progress
from bayesreg.sampling.starts import Start
from bayesreg.specification.building import specify

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
slow = pytest.mark.slow
KNOWN = br.set_prior(["normal(0, 2)", "constant(0.5)"], ["Intercept", "sigma"])
GRID = np.linspace(0.005, 12, 1200)
LEVELS = 1.0 * (DATA.g.to_numpy()[:, None] == DATA2["A"].index.to_numpy())
OTHERS = 1.0 * (DATA.h.to_numpy()[:, None] == DATA2["A"].index.to_numpy())


def of_smooth(fit):
    fixed, (penalised,) = fit.model.terms[-1].spline.columns(fit.table)
    return 9 * fixed @ fixed.T, penalised @ penalised.T


def of_process(fit):
    gaps = np.subtract.outer(*[DATA.coarse.to_numpy()] * 2) / np.ptp(DATA.coarse)
    return 0, np.exp(-((gaps / 0.3) ** 2) / 2)


LENGTH = br.set_prior("constant(0.3)", "lscale", "gpcoarse")
SLOPE = br.set_prior("normal(0, 3)")


@pytest.mark.parametrize(
    ("term", "label", "prior", "covariances", "most_together"),
    [
        ("s(x)", "sds_sx_1", SLOPE, of_smooth, 150),
        pytest.param("s(x)", "sds_sx_1", SLOPE, of_smooth, 0, marks=slow),
        ("gp(coarse)", "sdgp_gpcoarse", LENGTH, of_process, 150),
        pytest.param(
            "gp(coarse, k = 40, c = 2)", "sdgp_gpcoarse", LENGTH, of_process, 150, marks=slow
        ),
        pytest.param(
            "(1 | gr(g, cov = A))",
            "sd_g__Intercept",
            None,
            lambda fit: (0, LEVELS @ DATA2["A"].to_numpy() @ LEVELS.T),
            150,
            marks=slow,
        ),
        pytest.param(
            "(1 | mm(g, h))",
            "sd_mmgh__Intercept",
            None,
            lambda fit: (0, (LEVELS + OTHERS) @ (LEVELS + OTHERS).T / 4),
            150,
            marks=slow,
        ),
    ],
)
def test_one_unknown_scale(term, label, prior, covariances, most_together, monkeypatch):
    """With all else integrated out, the response is normal, and the scale is left to quadrature."""
    monkeypatch.setattr("bayesreg.model.structure._MOST_OF_A_BASIS", most_together)
    priors = [KNOWN, prior, br.set_prior("exponential(1)", label.partition("_")[0])]
    fit = br.brm(f"wave ~ {term}", DATA, prior=priors, data2=DATA2, seed=1)
    (fixed, varying), y = covariances(fit), DATA.wave.to_numpy()
    each = [4 + fixed + scale**2 * varying + 0.25 * np.eye(len(y)) for scale in GRID]
    solved = np.array([np.linalg.solve(own, y) for own in each])
    heights = -GRID - (solved @ y + np.linalg.slogdet(2 * np.pi * np.array(each))[1]) / 2
    assert_distribution(draws_of(fit, label), grid_quantile(GRID, heights))
    weights = np.exp(heights - logsumexp(heights))
    assert_mean(fit.posterior_epred()[:, 0], weights @ (y[0] - 0.25 * solved[:, 0]))
    assert_mean(draws_of(fit, "Intercept"), weights @ (4 * solved.sum(axis=1)))
    found = fit.bridge_sampler()
    assert (
        abs(found.logml - logsumexp(heights) - np.log(GRID[1] - GRID[0])) < 4 * found.error + 0.005
    )


def test_missing_responses_are_predicted_and_leave_the_marginal_likelihood_alone():
    fit = br.brm("zmiss | mi() ~ 1", DATA, prior=KNOWN, seed=1)
    seen = DATA.zmiss.dropna().to_numpy()
    variance = 1 / (1 / 4 + len(seen) / 0.25)
    predictive = stats.norm(variance * seen.sum() / 0.25, np.sqrt(variance + 0.25))
    assert_distribution(draws_of(fit, "Ymi[9]"), predictive.ppf)
    found, exact = fit.bridge_sampler(), stats.multivariate_normal(cov=4 + 0.25 * np.eye(len(seen)))
    assert abs(found.logml - exact.logpdf(seen)) < 4 * found.error + 0.005


@slow
def test_a_slope_under_measurement_error():
    fixed = br.set_prior(
        ["constant(1)", "constant(1.2)", "constant(0)", "constant(1)"],
        ["Intercept", "sigma", "meanme", "sdme"],
    )
    fit = br.brm("y ~ me(zobs, sdz)", DATA, prior=[fixed, SLOPE], seed=1)
    slopes, variance = np.linspace(-1, 2.5, 700)[:, None], 1 + DATA.sdz.to_numpy() ** 2
    mean = 1 + slopes * DATA.zobs.to_numpy() / variance
    given = (
        stats.norm(mean, np.sqrt(1.2**2 + slopes**2 * (1 - 1 / variance)))
        .logpdf(DATA.y)
        .sum(axis=1)
    )
    heights = given + stats.norm(0, 3).logpdf(slopes[:, 0])  # conditional on the measurements
    assert_distribution(draws_of(fit, "bsp_mezobssdz"), grid_quantile(slopes[:, 0], heights))
    found = fit.bridge_sampler()
    assert abs(found.logml - logsumexp(heights) - np.log(3.5 / 699)) < 4 * found.error + 0.005


def test_a_non_linear_rate_is_found_without_a_prior():
    formula = br.bf("decay ~ 3 * exp(-rate * x * 1000)", "rate ~ 1", nl=True, sigma=0.3)
    rates = np.linspace(3e-4, 1e-3, 2000)
    heights = (
        stats.norm(3 * np.exp(-np.outer(rates, DATA.x) * 1000), 0.3).logpdf(DATA.decay).sum(axis=1)
    )
    assert_distribution(
        draws_of(br.brm(formula, DATA, seed=1), "b_rate_Intercept"), grid_quantile(rates, heights)
    )


@slow
@pytest.mark.filterwarnings("error::bayesreg.ConvergenceWarning")
def test_latent_values_do_not_take_the_place_of_the_noise():
    generator = np.random.default_rng(1)
    true = generator.normal(size=200)
    data = {"x": generator.normal(true, 0.5), "y": generator.normal(true)}
    fit = br.brm("y ~ me(x, 0.5)", data, seed=1, iter=3000)
    assert fit.posterior_interval("sigma", 0.99).iloc[0].between(0.7, 1.3).all()


@slow
def test_a_non_linear_model_with_two_modes_says_so():
    formula = br.bf("decay ~ a^2 * exp(-0.6 * x)", "a ~ 1", nl=True)
    for prior in (None, br.set_prior("normal(0, 3)", nlpar="a")):
        with pytest.warns(br.ConvergenceWarning, match="two separate modes"):
            br.brm(formula, DATA, prior=prior, seed=1)


def test_the_residual_correlation_of_two_responses():
    fixed = br.set_prior(
        ["constant(0)", "constant(1)"] * 2, ["Intercept", "sigma"] * 2, resp=["z", "z", "y3", "y3"]
    )
    fit, grid = br.brm("mvbind(z, y3) ~ 1", DATA, prior=fixed, seed=1), np.linspace(-0.9, 0.9, 901)
    heights = np.array(
        [
            stats.multivariate_normal(cov=[[1, r], [r, 1]]).logpdf(DATA[["z", "y3"]]).sum()
            for r in grid
        ]
    )
    assert_distribution(draws_of(fit, "rescor__z__y3"), grid_quantile(grid, heights))
    found = fit.bridge_sampler()
    assert abs(found.logml - logsumexp(heights) - np.log(0.002 / 2)) < 4 * found.error + 0.005
    assert fit.update(iter=200, silent=2).model.has_rescor
    assert list(fit.bayes_R2().index) == ["R2z", "R2y3"]


@slow
@pytest.mark.parametrize("name", CASES)
def test_the_gradient_agrees_with_finite_differences(name):
    model, table = specify(formula_of(name), DATA, None, priors_of(name), DATA2)
    rows, progress = Rows.of(model, table), Progress(False)
    squares = triangles(model, rows)
    layout = Layout(model, reduced(model, rows, squares))
    kernel = kernel_for(layout.structure, progress)
    mode = search_modes(layout, kernel, first_guesses(layout, rows, squares), progress)[0]
    density = BoundKernel(kernel, Start(layout, mode, mode.mean).inputs)
    position = np.random.default_rng(0).uniform(-1, 1, layout.size)
    slopes = [
        density(position + h)[0] - density(position - h)[0] for h in 1e-4 * np.eye(layout.size)
    ]
    np.testing.assert_allclose(density(position)[1], np.array(slopes) / 2e-4, 1e-4, 1e-4)


@pytest.mark.filterwarnings("ignore::bayesreg.CriterionWarning")
def test_reloo_stays_with_the_response_of_its_result():
    fit = br.brm("mvbind(y, y2) ~ z", DATA, seed=1)
    plain = fit.loo(resp="y2")
    exact = br.reloo(fit, plain, k_threshold=np.sort(plain.kept.table.pareto_k)[-3])
    np.testing.assert_allclose(exact.pointwise.elpd_loo, plain.pointwise.elpd_loo, atol=0.2)
