"""Predictions and likelihoods with a row's latent variables drawn or integrated out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import assert_distribution, assert_mean, grid_quantile, planted_fit

import bayesreg as br
from bayesreg.results.true_values import Counterfactual

ROW_COUNT = 6
DATA = pd.DataFrame(
    {
        "y": [0.3, 0.9, 0.05, 0.6, 0.45, 0.75],
        "x": [0.2, 0.95, 0.4, 0.1, 0.7, 0.55],
        "z": [-1.0, 0.5, 2.0, 0.0, 1.5, -0.5],
        "s": [0.001, 0.05, 0.3, 1.0, 0.1, 0.02],
        "n": [0, 3, 250, 1, 0, 12],
        "row": range(1, ROW_COUNT + 1),
        "g": [*"aabbcd"],
    }
)
DRAWS = np.ones((4, 1000))


def fill_rows(name, value, labels=DATA.row):
    return {name.format(label): value for label in labels}


def compute_log_lik(fit):
    """Return the pointwise values of cross-validation, at the first draw."""
    return br.to_idata(fit, log_likelihood=True)["log_likelihood"]["y"].to_numpy()[0, 0]


def integrate_on_grid(log_density, lower, upper):
    grid = np.linspace(lower, upper, 200_001)[1:-1]
    return special.logsumexp(log_density(grid[:, None]), axis=0) + np.log(grid[1] - grid[0])


def plant_measured_fit(formula, family="gaussian", data=DATA, **values):
    values |= {"b_Intercept": 0.1, "meanme_mex": 0.3, "sdme_mex": 0.4}
    return planted_fit(formula, data, family, fill_rows("Xme_mex[{}]", 0.5) | values)


def compute_true_moments(x, error):
    reliability = 0.16 / (0.16 + error**2)
    return 0.3 + reliability * (x - 0.3), error * np.sqrt(reliability)


# For each family: its parameters on the scale of the draws, and its density. Its mean is 0.4.
FAMILIES = {
    "gaussian": ({"b_{}Intercept": 0.4, "sigma{}": 0.2}, stats.norm(0.4, 0.2)),
    "student": ({"b_{}Intercept": 0.4, "sigma{}": 0.01, "nu{}": 2.5}, stats.t(2.5, 0.4, 0.01)),
    "lognormal": ({"b_{}Intercept": -1.0, "sigma{}": 0.6}, stats.lognorm(0.6, 0, np.exp(-1))),
    "gamma": ({"b_{}Intercept": np.log(0.4), "shape{}": 2.0}, stats.gamma(2, 0, 0.2)),
    "beta": ({"b_{}Intercept": special.logit(0.4), "phi{}": 5.0}, stats.beta(2, 3)),
    "asym_laplace": (
        {"b_{}Intercept": 0.4, "sigma{}": 0.1, "quantile{}": 0.5},
        stats.laplace(0.4, 0.2),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_measured_response_has_the_convolved_density(family):
    parameters, distribution = FAMILIES[family]
    values = {name.format(""): value for name, value in parameters.items()}
    fit = plant_latent_response("y | mi(s) ~ 1", family, values, "Yl[{}]")
    expected = integrate_on_grid(
        lambda true: distribution.logpdf(true) + stats.norm.logpdf(DATA.y, true, DATA.s), -6, 6
    )
    for actual in (fit.log_lik()[0], fit.log_lik(DATA)[0], compute_log_lik(fit)):
        assert_allclose(actual, expected, atol=2e-3 if family == "asym_laplace" else 1e-4)


def plant_latent_response(formula, family, values, label, data=DATA):
    """Plant 0.5 for every latent response, also on its unconstrained scale."""
    fit = planted_fit(formula, data, family, fill_rows(label, 0.5) | values)
    if keys := fit.model.unlabelled:
        scales = {"log": np.log(0.5), "logit": 0.0, "partial": 0.8}  # a correlation of 0.6
        free = [scales[key.class_.split("_")[0]] for key in keys]
        shape = fit.settings.chains, fit.settings.draws_per_chain, len(keys)
        fit.draws.posterior["unlabelled"] = np.broadcast_to(free, shape)
    return fit


def test_each_component_of_a_measured_mixture_is_found():
    values = {"b_mu1_Intercept": 0.0, "b_mu2_Intercept": 1.0, "sigma1": 0.002, "sigma2": 0.001}
    family = br.mixture("gaussian", nmix=2)
    formula = br.bf("y | mi(s) ~ 1", "theta1 ~ 1")
    values |= {"b_theta1_Intercept": 0.0, "theta2": 0.0}
    fit = plant_latent_response(formula, family, values, "Yl[{}]")
    parts = [stats.norm.logpdf(DATA.y, m, np.hypot(DATA.s, s)) for m, s in [(0, 0.002), (1, 0.001)]]
    assert_allclose(fit.log_lik()[0], np.logaddexp(*parts) - np.log(2), 1e-7, 1e-6)
    assert_allclose(fit.pp_mixture(summary=False)[0], special.softmax(parts, axis=0).T, atol=1e-6)


def test_a_measured_response_is_predicted_with_its_error():
    values = {"b_Intercept": 0.4 * DRAWS, "sigma": 0.2}
    fit = plant_latent_response("y | mi(s) ~ 1", "gaussian", values, "Yl[{}]")
    expected = stats.norm(0.4, np.hypot(0.2, 0.3))
    assert_distribution(fit.posterior_predict(seed=1)[:, 2], expected.ppf)
    assert_distribution(fit.posterior_predict({"s": [0.3]}, seed=1)[:, 0], expected.ppf)
    assert_distribution(0.05 - fit.residuals(summary=False, seed=1)[:, 2], expected.ppf)
    assert_distribution(fit.posterior_predict({"s": [0.0]}, seed=1)[:, 0], stats.norm(0.4, 0.2).ppf)


def test_correlated_responses_with_errors_and_missing_values():
    data = DATA.assign(y=DATA.y.mask(DATA.row <= 2), x=DATA.x.mask(DATA.row.isin([1, 3])))
    values = {"b_y_Intercept": 0.4, "b_x_Intercept": 0.2, "sigma_y": 0.3, "sigma_x": 0.5}
    values |= fill_rows("Ymi_x[{}]", 0.5) | {"rescor__y__x": 0.6}
    formula = br.mvbf("y | mi(s) ~ 1", "x | mi() ~ 1", rescor=True)
    fit = plant_latent_response(formula, "gaussian", values, "Yl_y[{}]", data)
    expected = [0.0]
    for row in data[1:].itertuples():
        residuals = np.array([row.y - 0.4, row.x - 0.2])
        covariance, used = np.array([[0.09 + row.s**2, 0.09], [0.09, 0.25]]), ~np.isnan(residuals)
        normal = stats.multivariate_normal(cov=covariance[np.ix_(used, used)])
        expected.append(normal.logpdf(residuals[used]))
    assert_allclose(compute_log_lik(fit), expected, atol=1e-8)
    assert np.isnan(fit.log_lik()[0]).tolist() == [True] * 3 + [False] * 3


def test_a_measured_predictor_is_integrated_given_its_measurement():
    mean, sd = compute_true_moments(DATA.x, DATA.s)
    fit = plant_measured_fit("y ~ me(x, s)", bsp_mexs=2.0, sigma=0.05)
    expected = stats.norm.logpdf(DATA.y, 0.1 + 2 * mean, np.hypot(0.05, 2 * sd))
    assert_allclose(compute_log_lik(fit), expected, atol=1e-8)
    fit = plant_measured_fit("n ~ me(x, s)", "poisson", bsp_mexs=5.0)
    expected = integrate_on_grid(
        lambda true: (
            stats.norm.logpdf(true, mean, sd) + stats.poisson.logpmf(DATA.n, np.exp(0.1 + 5 * true))
        ),
        -3,
        3,
    )
    assert_allclose(compute_log_lik(fit), expected, atol=1e-4)


def test_an_imputed_predictor_is_integrated_with_its_own_model():
    data = DATA.assign(x=DATA.x.mask(DATA.row == 2))
    values = {"b_y_Intercept": 0.1, "bsp_y_mix": 2.0, "sigma_y": 0.05 * np.ones((1, 30))}
    values |= {"b_x_Intercept": 0.3, "sigma_x": 0.4}
    formula = br.mvbf("y ~ mi(x)", "x | mi(s) ~ 1", rescor=False)
    fit = plant_latent_response(formula, "gaussian", values, "Yl_x[{}]", data)
    mean, sd = compute_true_moments(data.x.fillna(0), data.s.mask(data.x.isna(), 1e9))
    conditional = stats.norm.logpdf(data.y, 0.1 + 2 * mean, np.hypot(0.05, 2 * sd))
    marginal = np.nan_to_num(stats.norm.logpdf(data.x, 0.3, np.hypot(0.4, data.s)))
    for resp, expected in [("y", conditional), ("x", marginal), (None, conditional + marginal)]:
        assert_allclose(fit.loo(resp=resp).pointwise.elpd_loo, expected, atol=1e-7)


def test_only_levels_with_one_row_are_integrated():
    values = {"b_Intercept": 0.2, "sd_g__Intercept": 0.7, "sd_g__z": 0.3, "sigma": 0.1}
    values |= fill_rows("r_g[{},Intercept]", 0.25, "abcd") | fill_rows("r_g[{},z]", 0.1, "abcd")
    fit = planted_fit("y ~ (z | g)", DATA, "gaussian", values | {"cor_g__Intercept__z": 0.5})
    variance = 0.01 + 0.49 + 0.09 * DATA.z**2 + 0.21 * DATA.z
    conditional = stats.norm.logpdf(DATA.y, 0.45 + 0.1 * DATA.z, 0.1)
    expected = np.where(DATA.g < "c", conditional, stats.norm.logpdf(DATA.y, 0.2, variance**0.5))
    assert_allclose(compute_log_lik(fit), expected, atol=1e-8)
    assert_allclose(fit.log_lik()[0], conditional)


@pytest.mark.parametrize("sd", [0.01, 0.5, 3.0])
def test_observation_level_effects_of_counts(sd):
    values = {"b_Intercept": 1.0, "sd_row__Intercept": sd} | fill_rows("r_row[{},Intercept]", 0.0)
    fit = planted_fit("n ~ (1 | row)", DATA, "poisson", values)
    expected = integrate_on_grid(
        lambda u: stats.norm.logpdf(u, 0, sd) + stats.poisson.logpmf(DATA.n, np.exp(1 + u)), -25, 8
    )
    assert_allclose(compute_log_lik(fit), expected, atol=1e-4)


def test_an_ordinal_row_effect_widens_the_latent_normal():
    data = DATA.assign(rank=[1, 2, 3, 3, 1, 2])
    values = {"b_Intercept[1]": -0.5, "b_Intercept[2]": 1.0, "sd_row__Intercept": DRAWS[:1] * 2}
    values |= fill_rows("r_row[{},Intercept]", 0.3)
    fit = planted_fit("rank ~ (1 | row)", data, br.cumulative("probit"), values)
    probabilities = np.diff(stats.norm.cdf([-np.inf, -0.5, 1, np.inf], 0, 5**0.5))
    assert_allclose(compute_log_lik(fit), np.log(probabilities[data["rank"] - 1]), atol=1e-4)
    with pytest.warns(br.CriterionWarning, match="ordinal"):
        assert abs(fit.loo_R2().iloc[0, 0]) < 0.05


def test_a_row_effect_is_integrated_through_a_nonlinear_formula():
    values = {"b_a_Intercept": 0.2, "sd_row__a_Intercept": 0.5, "sigma": 0.1}
    values |= fill_rows("r_row__a[{},Intercept]", 0.1)
    formula = br.bf("y ~ x * exp(a)", "a ~ (1 | row)", nl=True)
    expected = integrate_on_grid(
        lambda a: (
            stats.norm.logpdf(a, 0.2, 0.5)
            + stats.norm.logpdf(DATA.y, DATA.x.to_numpy() * np.exp(a), 0.1)
        ),
        -6,
        6,
    )
    assert_allclose(
        compute_log_lik(planted_fit(formula, DATA, "gaussian", values)), expected, atol=1e-4
    )


@pytest.mark.slow
def test_loo_of_related_levels_with_one_row_each():
    related = 0.7 ** abs(np.subtract.outer(*[np.arange(ROW_COUNT)] * 2))
    prior = br.set_prior("constant(1)", class_="sd")
    data2 = {"A": pd.DataFrame(related, DATA.row, DATA.row)}
    fit = br.brm("y | se(0.3) ~ 0 + (1 | gr(row, cov = A))", DATA, prior=prior, data2=data2, seed=1)
    precision = np.linalg.inv(related + 0.09 * np.eye(ROW_COUNT))
    variances, table = 1 / np.diag(precision), fit.loo().pointwise
    expected = stats.norm.logpdf(precision @ DATA.y * variances, 0, variances**0.5)
    assert (abs(table.elpd_loo - expected) < 4.5 * table.mcse_elpd_loo).all()


def test_row_effects_on_two_parameters():
    values = {"b_Intercept": np.full((1, 200), 0.2), "b_sigma_Intercept": -1.0}
    values |= {"sd_row__Intercept": 0.3, "sd_row__sigma_Intercept": 0.5}
    values |= fill_rows("r_row[{},Intercept]", 0.0) | fill_rows("r_row__sigma[{},Intercept]", 0.0)
    fit = planted_fit(br.bf("y ~ (1 | row)", "sigma ~ (1 | row)"), DATA, "gaussian", values)
    expected, _ = integrate.quad_vec(
        lambda u: (
            stats.norm.pdf(u, -1, 0.5) * stats.norm.pdf(DATA.y, 0.2, np.hypot(0.3, np.exp(u)))
        ),
        -6,
        4,
    )
    assert_allclose(fit.loo().pointwise.elpd_loo, np.log(expected), atol=0.003)


def test_a_new_true_value_is_drawn_given_its_measurement():
    fit = plant_measured_fit("y ~ me(x, s)", bsp_mexs=DRAWS, sigma=1.0)
    new = pd.DataFrame({"x": [2.0], "s": [0.5]})
    drawn = fit.posterior_epred(new, seed=1)[:, 0] - 0.1
    assert_distribution(drawn, stats.norm(*compute_true_moments(2, 0.5)).ppf)
    assert_allclose(fit.posterior_epred(Counterfactual(new)), 2.1)
    shifted = Counterfactual(DATA.assign(x=DATA.x + 1), assigned=())
    assert_allclose(fit.posterior_epred(shifted), 1.6)


def test_correlated_true_values_are_drawn_jointly():
    values = {"b_Intercept": 0.0, "bsp_mexs": DRAWS, "bsp_mezs": -2.0, "sigma": 1.0}
    values |= {"meanme_mex": 0.3, "sdme_mex": 0.4, "meanme_mez": 1.0, "sdme_mez": 2.0}
    values |= fill_rows("Xme_mez[{}]", 0.5) | {"corme__mex__mez": 0.6}
    fit = plant_latent_response("y ~ me(x, s) + me(z, s)", "gaussian", values, "Xme_mex[{}]")
    prior_precision = np.linalg.inv([[0.16, 0.48], [0.48, 4.0]])
    covariance, slopes = np.linalg.inv(prior_precision + np.eye(2)), np.array([1, -2])
    mean = covariance @ (prior_precision @ [0.3, 1.0] + [-2.0, 5.0])
    drawn = fit.posterior_epred({"x": [-2.0], "z": [5.0], "s": [1.0]}, seed=1)[:, 0]
    assert_distribution(drawn, stats.norm(slopes @ mean, (slopes @ covariance @ slopes) ** 0.5).ppf)


def test_a_fitted_level_of_gr_keeps_its_true_value():
    values = fill_rows("Xme_mex[{}]", 0.9, "abcd") | {"bsp_mexsgrEQg": DRAWS, "sigma": 1.0}
    fit = plant_measured_fit("y ~ me(x, s, gr = g)", data=DATA.assign(x=1.0, s=0.5), **values)
    drawn = fit.posterior_epred({"x": [1.0, 2, 2], "s": [0.5] * 3, "g": [*"bee"]}, seed=1) - 0.1
    assert_allclose(drawn[:, 0], 0.9)
    assert_allclose(drawn[:, 1], drawn[:, 2])
    assert_distribution(drawn[:, 1], stats.norm(*compute_true_moments(2, 0.5)).ppf)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_new_imputed_predictor_is_drawn_given_its_measurement_and_model(family):
    parameters, distribution = FAMILIES[family]
    values = {k.format("x_" if k.startswith("b_") else "_x"): v for k, v in parameters.items()}
    values |= {"b_y_Intercept": 0.0, "bsp_y_mix": DRAWS, "sigma_y": 1.0}
    formula = br.mvbf("y ~ mi(x)", br.bf("x | mi(s) ~ 1", family=family), rescor=False)
    fit = plant_latent_response(formula, "gaussian", values, "Yl_x[{}]")
    drawn = fit.posterior_epred({"x": [0.9, np.nan], "s": [0.15, np.nan]}, resp="y", seed=1)
    grid = np.linspace(-1, 2, 30_001)
    log_density = distribution.logpdf(grid) + stats.norm.logpdf(0.9, grid, 0.15)
    assert_distribution(drawn[:, 0], grid_quantile(grid, log_density))
    assert_mean(drawn[:, 1] < distribution.ppf(0.3), 0.3)
