"""Criteria, R², residuals and predictive checks of weighted, binomial and censored rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import assert_distribution, assert_mean, planted_fit, simulated

import bayesreg as br

pytestmark = pytest.mark.filterwarnings("ignore:p_waic is above")

NOISE = 0.05 * np.random.default_rng(0).normal(size=(3, 4, 500))
COEFFICIENTS = {"b_Intercept": 1 + NOISE[0], "b_x": 2 + NOISE[1]}
VALUES = COEFFICIENTS | {"sigma": 1 + NOISE[2]}
WEIGHTED = simulated(30).assign(w=np.resize([0, 1, 7, 2, 1], 30))
WEIGHTED.loc[[0, 5], ["x", "y"]] = [[1e4, 0.0], [0.0, 1e200]]
REPEATED = WEIGHTED.loc[WEIGHTED.index.repeat(WEIGHTED.w)].reset_index(drop=True)


def plant_pair(values=VALUES):
    return (
        planted_fit("y | weights(w) ~ x", WEIGHTED, "gaussian", values),
        planted_fit("y ~ x", REPEATED, "gaussian", values),
    )


def assert_same_mean(first, second):
    """Compare two independent samples, within four standard errors."""
    error = np.hypot(*(np.std(x, axis=0) / np.sqrt(len(x)) for x in (first, second)))
    assert np.all(abs(np.mean(first, axis=0) - np.mean(second, axis=0)) < 4 * error)


def get_observed_statistic(fit, stat):
    return fit.pp_check("stat", stat=stat).axes[0].lines[0].get_xdata()[0]


@pytest.mark.parametrize("criterion", [br.loo, br.waic])
def test_integer_weights_give_the_elpd_of_repeated_rows(criterion):
    actual, expected = map(criterion, plant_pair())
    assert_allclose(actual.estimates, expected.estimates)
    assert "by 66 log-likelihood" in repr(actual)
    assert not actual.pointwise.iloc[0, :3].any()


def test_integer_weights_give_the_comparison_of_repeated_rows():
    fits = list(zip(plant_pair(), plant_pair(VALUES | {"sigma": 0.6 + NOISE[2] / 5}), strict=True))
    assert_allclose(*map(br.loo_compare, fits))
    assert_allclose(*map(br.model_weights, fits))


def test_integer_weights_give_the_r_squared_of_repeated_rows():
    assert_allclose(*(fit.bayes_R2(summary=False) for fit in plant_pair()))
    draws = [fit.loo_R2(summary=False).R2.to_numpy() for fit in plant_pair()]
    assert_same_mean(*draws)
    assert_same_mean(*((x - x.mean()) ** 2 for x in draws))


def test_fractional_weights_give_weighted_variances():
    data = simulated(30).assign(w=np.linspace(0.1, 3, 30))
    fit = planted_fit("y | weights(w) ~ x", data, "gaussian", VALUES)
    expected = fit.posterior_epred()[0]
    explained, residual = (np.cov(x, aweights=data.w) for x in (expected, data.y - expected))
    assert fit.bayes_R2(summary=False).R2[0] == pytest.approx(explained / (explained + residual))


@pytest.mark.parametrize("kind", ["ecdf_overlay", "stat"])
def test_integer_weights_give_the_plot_of_repeated_rows(kind):
    panels = [fit.pp_check(kind).axes[0] for fit in plant_pair()]
    if kind == "stat":
        assert_allclose(*(panel.lines[0].get_xydata() for panel in panels))
        assert_allclose(*(np.ptp(panel.get_xlim()) for panel in panels), rtol=0.25)
    else:
        shares = panels[0].lines[0].get_ydata()
        assert np.isin(shares, np.r_[0, stats.ecdf(REPEATED.y).cdf.probabilities]).all()


def test_trials_give_the_r_squared_of_bernoulli_rows():
    data = pd.DataFrame(
        {"x": [-2.0, -1, 0, 1, 2], "n": [300, 40, 0, 5, 90], "y": [12, 9, 0, 5, 88]}
    )
    rows = data.loc[data.index.repeat(data.n)]
    rows = rows.assign(y=1 * (rows.groupby(level=0).cumcount() < rows.y))
    binomial = planted_fit("y | trials(n) ~ x", data, "binomial", COEFFICIENTS)
    bernoulli = planted_fit("y ~ x", rows, "bernoulli", COEFFICIENTS)
    assert_allclose(binomial.bayes_R2(summary=False), bernoulli.bayes_R2(summary=False))


def censor_response(kind, data):
    if kind == "interval":
        return data.assign(y=4 * np.floor(data.y / 4), y2=4 * np.floor(data.y / 4) + 4, c=kind)
    y = data.y.clip(upper=0) if kind == "right" else data.y.clip(lower=2)
    return data.assign(y=y, y2=y, c=np.where(y == data.y, "none", kind))


@pytest.mark.parametrize("kind", ["left", "right", "interval"])
def test_r_squared_uses_the_distribution_of_censored_values(kind):
    data = censor_response(kind, simulated(200))
    values = {"b_Intercept": 1.0, "b_x": 2.0, "sigma": np.ones((4, 250))}
    fit, mu = planted_fit("y | cens(c, y2) ~ x", data, "gaussian", values), 1 + 2 * data.x
    lower = np.where(data.c == "left", -np.inf, data.y)
    upper = np.where(data.c == "right", np.inf, data.y2)
    with np.errstate(all="ignore"):
        residuals = stats.truncnorm.ppf(
            np.random.default_rng(1).random((1000, 200)), lower - mu, upper - mu
        )
    residuals = np.where(data.c == "none", data.y - mu, residuals)
    expected = np.var(mu) / (np.var(mu) + residuals.var(axis=1))
    assert_same_mean(fit.bayes_R2(summary=False).R2, expected)
    completed = mu.to_numpy() + residuals
    weights = np.random.default_rng(2).dirichlet(np.ones(200), 1000)
    expected = [
        1 - np.cov(e, aweights=w) / np.cov(y, aweights=w)
        for e, y, w in zip(residuals, completed, weights, strict=True)
    ]
    assert_same_mean(fit.loo_R2(summary=False).R2, expected)
    actual = fit.residuals(method="posterior_epred", summary=False, seed=1)
    assert_same_mean(actual[:, :8].mean(axis=1), residuals[:, :8].mean(axis=1))
    sds = completed.std(axis=1, ddof=1)
    assert get_observed_statistic(fit, "sd") == pytest.approx(sds.mean(), abs=6 * stats.sem(sds))


def test_a_censored_count_is_imputed_within_its_interval_and_truncation():
    data = pd.DataFrame({"y": [2, 2, 30, 3], "c": ["left", "right", "right", "none"]})
    values = {"b_Intercept": np.full((4, 500), np.log(3))}
    fit = planted_fit("y | cens(c) + trunc(lb = 1) ~ 1", data, "poisson", values)
    residuals = fit.residuals(method="posterior_epred", summary=False, seed=1)
    imputed = (residuals + fit.posterior_epred()).round()
    for column, (lowest, highest) in zip(imputed.T, [(1, 2), (3, 99), (31, 99)], strict=False):
        assert column.min() == lowest
        values = np.arange(lowest, highest + 1)
        assert_mean(column, np.average(values, weights=stats.poisson.pmf(values, 3)))


def test_a_weighted_censored_row_keeps_the_variance_of_its_observations():
    data = pd.DataFrame({"y": [0.0, 0], "x": [-1.0, 1], "c": ["left", "right"], "w": 500})
    values = {"b_Intercept": 0.0, "b_x": 5.0, "sigma": np.full((4, 100), 1.0)}
    fit = planted_fit("y | cens(c) + weights(w) ~ x", data, "gaussian", values)
    assert_mean(25 / fit.bayes_R2(summary=False).R2.to_numpy() - 25, 1 - 1 / 50)


def test_loo_pit_is_uniform_for_censored_rows():
    data = censor_response("right", simulated(300))
    fit = planted_fit(
        "y | cens(c) ~ x",
        data,
        "gaussian",
        {"b_Intercept": 1, "b_x": 2, "sigma": np.ones((4, 500))},
    )
    distances = fit.pp_check("loo_pit").axes[0].lines[0].get_ydata()
    assert np.abs(distances).max() < stats.kstwo(300).ppf(0.999)


def test_a_censored_residual_is_a_truncated_normal():
    data = pd.DataFrame({"y": [9.0, 0.5], "c": [True, False]})
    fit = planted_fit(
        "y | cens(c) ~ 1", data, "gaussian", {"b_Intercept": 0 * NOISE[0], "sigma": 1}
    )
    residuals = fit.residuals(method="posterior_epred", summary=False, seed=1)
    assert_distribution(residuals[:, 0], stats.truncnorm(9, np.inf).ppf)
    assert_allclose(residuals[:, 1], 0.5)
