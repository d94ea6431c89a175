"""Refits against exact predictive densities: of outliers, weighted rows and latent variables."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats

import bayesreg as br

pytestmark = pytest.mark.slow

COUNTS = pd.DataFrame({"y": [4, 150, 6, 2, 5, 7, 3, 90, 5, 4, 6, 8], "w": 1})
FOLDS = np.arange(12) // 6
SLOPE = br.set_prior("normal(0, 2)")


def fit_counts(data, prior="gamma(3, 0.5)"):
    prior = br.set_prior(prior, lb=0)
    return br.brm(
        "y | weights(w) ~ 0 + Intercept", data, br.poisson("identity"), prior=prior, seed=1
    )


def compute_count_density(y, total, size, shape=3, rate=0.5):
    """Return the log probability of `y` after `size` counts that add up to `total`."""
    return stats.nbinom.logpmf(y, shape + total, (rate + size) / (rate + size + 1))


def assert_within_error(result, expected):
    table = result.pointwise
    actual, errors = table[f"elpd_{result.criterion}"], table[f"mcse_elpd_{result.criterion}"]
    assert (errors <= 0.3 * result.observation_counts).all()
    assert (abs(actual - expected) <= 4.5 * errors + 1e-9).all(), (actual - expected) / errors


@pytest.mark.parametrize(("prior", "shape", "rate"), [("gamma(3, 0.5)", 3, 0.5), ("", 1, 0)])
def test_reloo_of_outliers(prior, shape, rate):
    expected = compute_count_density(COUNTS.y, COUNTS.y.sum() - COUNTS.y, 11, shape, rate)
    assert_within_error(fit_counts(COUNTS, prior).loo(reloo=True), expected)


def test_kfold_predicts_each_outlier_separately_on_any_executor():
    fit, totals = fit_counts(COUNTS), COUNTS.y.groupby(FOLDS).sum().to_numpy()
    result = fit.kfold(folds=FOLDS)
    assert_within_error(result, compute_count_density(COUNTS.y, totals[1 - FOLDS], 6))
    with ThreadPoolExecutor(2) as executor:
        parallel = fit.kfold(folds=FOLDS, executor=executor)
    assert_frame_equal(parallel.pointwise, result.pointwise, check_exact=True)


def test_kfold_predicts_a_fold_with_an_outlier_jointly():
    def compute_log_marginal(y):
        log_gamma = special.gammaln(3 + y.sum()) - special.gammaln(y + 1).sum()
        return log_gamma - (3 + y.sum()) * np.log(0.5 + len(y))

    expected = [
        compute_log_marginal(COUNTS.y) - compute_log_marginal(COUNTS.y[fold != FOLDS])
        for fold in (0, 1)
    ]
    assert_within_error(fit_counts(COUNTS).kfold(folds=FOLDS, joint=True), expected)


def test_refits_leave_out_one_observation_of_a_weighted_row():
    data = pd.DataFrame({"y": [4, 6, 200, 9000], "w": [9, 5, 2, 0]})
    expected = data.w * compute_count_density(data.y, data.y @ data.w - data.y, 15)
    fit = fit_counts(data)
    for result in (fit.loo(reloo=True), fit.kfold(folds="loo")):
        assert_within_error(result, np.nan_to_num(expected))


def test_random_folds_split_the_observations_of_a_weighted_row():
    data = pd.DataFrame({"y": [4, 6, 2, 9000], "w": [9, 5, 6, 0]})
    repeated = data.loc[data.index.repeat(data.w)].assign(w=1).reset_index(drop=True)
    folds = fit_counts(repeated).kfold(K=3).diagnostics.fold
    totals, sizes = (repeated.y.groupby(folds).transform(name) for name in ("sum", "size"))
    expected = compute_count_density(repeated.y, repeated.y.sum() - totals, 20 - sizes)
    sums = np.bincount(data.index.repeat(data.w), expected, 4)
    assert_within_error(fit_counts(data).kfold(K=3), sums)


def compute_normal_density(y, covariance, folds):
    """Return the log density of each zero-mean `y`, given those in the other folds."""
    densities = []
    for row, fold in enumerate(folds):
        training = folds != fold
        weights = np.linalg.solve(covariance[np.ix_(training, training)], covariance[training, row])
        variance = covariance[row, row] - weights @ covariance[training, row]
        densities.append(stats.norm.logpdf(y[row], weights @ y[training], variance**0.5))
    return np.array(densities)


NORMAL = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["y", "x"])
NORMAL = NORMAL.assign(y=NORMAL.y + 40 * (NORMAL.index == 1), s=np.linspace(0.2, 1, 12))
NORMAL = NORMAL.assign(g=[0, 0, 1, 1, 2, 3, 0, 1, 2, 4, 4, 5])
KNOWN_SIGMA = br.set_prior("constant(1)", class_="sigma")


def test_kfold_of_an_outlier_with_group_effects():
    prior = [SLOPE, KNOWN_SIGMA, br.set_prior("constant(1.5)", class_="sd")]
    fit = br.brm("y ~ 0 + Intercept + (1 | g)", NORMAL, prior=prior, seed=1)
    covariance = 4 + np.eye(12) + 2.25 * np.equal.outer(*[NORMAL.g.to_numpy()] * 2)
    assert_within_error(
        fit.kfold(folds=FOLDS), compute_normal_density(NORMAL.y.to_numpy(), covariance, FOLDS)
    )


def test_kfold_of_a_measured_response_with_an_outlier_and_a_gap():
    data = NORMAL.assign(y=NORMAL.y.mask(NORMAL.index == 11))
    fit = br.brm("y | mi(s) ~ 0 + Intercept", data, prior=[SLOPE, KNOWN_SIGMA], seed=1)
    covariance = 4 + np.diag(1 + data.s[:11] ** 2)
    expected = compute_normal_density(data.y[:11].to_numpy(), covariance, FOLDS[:11])
    assert_within_error(fit.kfold(folds=FOLDS), [*expected, 0])


def test_kfold_of_an_outlier_is_conditional_on_its_measured_predictor():
    constants = {"meanme": "constant(0)", "sdme": "constant(1)"}
    prior = [br.set_prior(text, class_=name) for name, text in constants.items()]
    prior += [SLOPE, KNOWN_SIGMA, br.set_prior("constant(2)", coef="mexs")]
    fit = br.brm("y ~ 0 + Intercept + me(x, s)", NORMAL, prior=prior, seed=1)
    reliability = 1 / (1 + NORMAL.s**2)
    residuals = (NORMAL.y - 2 * reliability * NORMAL.x).to_numpy()
    covariance = 4 + np.diag(1 + 4 * reliability * NORMAL.s**2)
    assert_within_error(
        fit.kfold(folds=FOLDS), compute_normal_density(residuals, covariance, FOLDS)
    )


def test_kfold_of_an_outlier_in_one_of_two_responses():
    prior = [br.set_prior("normal(0, 2)", resp=name) for name in "yx"]
    prior += [br.set_prior("constant(1)", class_="sigma", resp=name) for name in "yx"]
    formula = br.mvbf("y ~ 0 + Intercept", "x ~ 0 + Intercept", rescor=False)
    result = br.brm(formula, NORMAL, prior=prior, seed=1).kfold(folds=FOLDS, resp="y")
    assert_within_error(result, compute_normal_density(NORMAL.y.to_numpy(), 4 + np.eye(12), FOLDS))


def test_too_few_draws_for_a_marginal_likelihood_give_no_stated_error():
    with pytest.warns(br.CriterionWarning, match="refits had problems"):
        result = fit_counts(COUNTS).kfold(folds=FOLDS, iter=40)
    assert_allclose(result.pointwise.mcse_elpd_kfold[1], np.inf)
