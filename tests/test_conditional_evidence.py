"""Marginal likelihoods are those of the responses, given the predictors that were measured."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp
from support import log_ratio, planted_fit, simulated

import bayesreg as br
from bayesreg.evidence.measurements import list_measurement_models
from bayesreg.results.observations import check_same_observations
from bayesreg.specification.building import specify

RESPONSE_PRIOR = br.set_prior(["constant(0)", "constant(0.7)"], ["Intercept", "sigma"])


def simulate_measurements(row_count=20):
    generator = np.random.default_rng(3)
    true_x, x_noise, y_noise, z = generator.normal(size=(4, row_count))
    errors = generator.uniform(0.2, 0.6, row_count)
    columns = {"x": true_x + errors * x_noise, "s": errors, "y": 0.6 * true_x + 0.7 * y_noise}
    return pd.DataFrame(columns | {"z": z + true_x})


DATA = simulate_measurements()


def integrate_conditional_likelihood(has_flat_priors):
    """Return log p(y | x) by quadrature over the slope, meanme and sdme."""
    slope_grid = np.linspace(-1.5, 2.5, 81)
    slope, mean, sd = np.ix_(slope_grid, np.linspace(-2.5, 2.5, 81), np.linspace(0.02, 4, 100))
    log_measured = 0 if has_flat_priors else stats.norm.logpdf(mean) + stats.norm.logpdf(sd, 0, 2)
    log_response = stats.norm.logpdf(slope) + np.log(slope_grid[1] - slope_grid[0])
    for x, error, y in DATA[["x", "s", "y"]].to_numpy():
        reliability = sd**2 / (sd**2 + error**2)
        log_measured = log_measured + stats.norm.logpdf(x, mean, np.hypot(sd, error))
        log_response = log_response + stats.norm.logpdf(
            y,
            slope * (mean + reliability * (x - mean)),
            np.sqrt(0.49 + slope**2 * reliability * error**2),
        )
    return logsumexp(log_measured + log_response) - logsumexp(log_measured)


def fit_with_measurement_error(unit=1, has_flat_priors=False):
    prior = RESPONSE_PRIOR + br.set_prior(f"normal(0, {1 / unit})")
    if not has_flat_priors:
        prior += br.set_prior([f"normal(0, {unit})", f"normal(0, {2 * unit})"], ["meanme", "sdme"])
    data = DATA.assign(x=DATA.x * unit, s=DATA.s * unit)
    return br.brm("y ~ me(x, s)", data, prior=prior, seed=1)


@pytest.mark.parametrize(("unit", "has_flat_priors"), [(1, False), (1000, False), (0.01, True)])
def test_the_marginal_likelihood_with_me_matches_quadrature_in_any_unit(unit, has_flat_priors):
    fit = fit_with_measurement_error(unit, has_flat_priors)
    expected, actual = integrate_conditional_likelihood(has_flat_priors), fit.bridge_sampler()
    assert abs(actual.logml - expected) < 4 * actual.error < 0.12
    log_null = stats.norm.logpdf(DATA.y, 0, 0.7).sum()
    savage_dickey, error = log_ratio(fit, "mexs = 0", class_="bsp")
    assert abs(savage_dickey - (log_null - expected)) < 4 * error < 0.4


@pytest.mark.slow
def test_correlated_and_grouped_measurements_agree_with_savage_dickey():
    data = DATA.assign(g=np.arange(20) // 2, w=np.repeat(DATA.z[:10].to_numpy(), 2), e=0.3)
    prior = br.set_prior("normal(0, 1)", ["Intercept", "sigma"])
    slopes = br.set_prior("normal(0, 0.5)", ["b"]) + br.set_prior(
        "normal(0, 2)", ["meanme", "sdme"]
    )
    formula = "y ~ me(x, s) + me(z, s) + me(w, e, gr = g)"
    fit = br.brm(formula, data, prior=prior + slopes, seed=1)
    names = [label[4:] for label in fit.variables() if label.startswith("bsp_")]
    expected, error = log_ratio(fit, " = ".join([*names, "0"]), class_="bsp")
    actual = br.bayes_factor(br.brm("y ~ 1", data, prior=prior, seed=1), fit)
    assert abs(actual.log_bf - expected) < 4 * np.hypot(error, actual.error) < 0.4


def plant_constant_fit(formula, data):
    variables = specify(formula, data)[0].variables
    labels = [label for variable in variables for label in variable.labels]
    return planted_fit(formula, data, None, dict.fromkeys(labels, 0.5))


def test_the_density_of_three_correlated_measurements_matches_scipy():
    fit = plant_constant_fit("y ~ me(x, s) + me(z, s) + me(I(x * z), 2 * s)", DATA)
    (measurements,) = list_measurement_models(fit)
    means, sds, partial = np.array([[0.1, -0.2, 0.5], [1, 1.5, 0.8], [0.6, -0.3, 0.4]])
    correlation = np.eye(3)
    last = partial[0] * partial[1] + partial[2] * np.sqrt(np.prod(1 - partial[:2] ** 2))
    correlation[np.tril_indices(3, -1)] = [*partial[:2], last]
    covariance = np.outer(sds, sds) * (correlation + np.tril(correlation, -1).T)
    expected = sum(
        stats.multivariate_normal(means, covariance + np.diag([1, 1, 4]) * s**2).logpdf(
            [x, z, x * z]
        )
        for x, z, s in DATA[["x", "z", "s"]].to_numpy()
    )
    values = np.r_[means, sds, (partial + 1) / 2][None]
    assert measurements.compute_log_likelihood(values) == pytest.approx([expected])


def test_rows_without_information_do_not_prevent_a_comparison_as_a_whole():
    is_kept = np.arange(20) % 4 > 0
    data = DATA.assign(w=1.0 * is_kept, gaps=DATA.y.where(is_kept), other=np.roll(is_kept, 1) * 1.0)
    reference = plant_constant_fit("y ~ 1", DATA[is_kept])
    for formula in ("y | weights(w) ~ x", "gaps | mi() ~ x"):
        fits = {"all": plant_constant_fit(formula, data), "kept": reference}
        assert check_same_observations(fits) is None
        with pytest.raises(br.ArgumentError, match="20 rows and to 15"):
            check_same_observations(fits, in_order=True)
    for formula, reason in [
        ("y | weights(other) ~ x", "their response"),
        (br.mvbf("gaps | mi() ~ mi(x)", "x | mi(s) ~ 1", rescor=False), "predictor in mi()"),
    ]:
        with pytest.raises(br.ArgumentError, match=reason):
            check_same_observations({"all": plant_constant_fit(formula, data), "kept": reference})


@pytest.mark.slow
@pytest.mark.parametrize("left", ["y | mi(s)", "y | se(s, sigma = TRUE)"])
def test_a_noisy_response_has_one_marginal_likelihood_in_both_forms(left):
    prior = br.set_prior(["normal(0, 2)", "constant(0.7)"], ["Intercept", "sigma"])
    actual = br.brm(f"{left} ~ 1", DATA, prior=prior, seed=1).bridge_sampler()
    expected = stats.multivariate_normal(cov=4 + np.diag(0.49 + DATA.s**2)).logpdf(DATA.y)
    assert abs(actual.logml - expected) < 4 * actual.error + 1e-6 < 0.1


def test_power_scaling_counts_the_measurements_as_likelihood():
    fit = fit_with_measurement_error().update(prior=br.set_prior("normal(1.5, 0.25)", "meanme"))
    assert fit.powerscale_sensitivity().diagnosis["meanme_mex"] == "potential prior-data conflict"


def test_power_scaling_skips_missing_responses():
    data = simulated().assign(y=lambda frame: frame.y.where(frame.index % 5 > 0))
    prior = br.set_prior("normal(-1, 0.3)", "Intercept")
    actual, expected = (
        br.brm(formula, rows, prior=prior, seed=1).powerscale_sensitivity(["b_Intercept", "sigma"])
        for formula, rows in [("y | mi() ~ 1", data), ("y ~ 1", data.dropna())]
    )
    columns = ["prior", "likelihood"]
    np.testing.assert_allclose(actual[columns], expected[columns], rtol=0.25)
