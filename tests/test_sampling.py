"""Real fits against exact answers, judged in Monte Carlo standard errors."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats
from support import (
    RECORDED,
    assert_distribution,
    assert_mean,
    draws_of,
    exact_flat_posterior,
    grid_quantile,
    simulated,
)

import bayesreg as br
from bayesreg.sampling.diagnostics import diagnose

FLAT = br.set_prior("", class_="sigma")
BACKENDS = pytest.mark.parametrize("backend", ["pymc", "bambi"])
HARD = {
    "scales": ("x + z", lambda d: d.assign(x=d.x * 1e12, z=d.z * 1e-12)),
    "tiny response": ("x", lambda d: d.assign(y=d.y * 1e-12)),
    "huge response": ("x", lambda d: d.assign(y=d.y * 1e12)),
    "far response": ("x", lambda d: d.assign(y=d.y + 1e9)),
    "nearly collinear": ("x + z", lambda d: d.assign(z=d.x + 1e-7 * d.z)),
    "cubic in years": ("x + I(x^2) + I(x^3)", lambda d: d.assign(x=2000 + 10 * d.x)),
    "many rows": ("x + z + g", lambda d: simulated(200_000)),
}


@pytest.mark.parametrize(("right", "change"), HARD.values(), ids=HARD)
def test_badly_conditioned_data_give_the_exact_posterior(data, right, change):
    formula, frame = f"y ~ 0 + Intercept + {right}", change(data)
    fit = br.brm(formula, frame, prior=FLAT, seed=1)
    matrix = br.model_matrix(formula, frame)
    exact = exact_flat_posterior(matrix.to_numpy(), frame.y.to_numpy())
    for name, posterior in zip(matrix, exact, strict=True):
        assert_distribution(draws_of(fit, f"b_{name}"), posterior.ppf)
    assert fit.neff_ratio("^b_", regex=True).min() > 0.4


def mean_posterior(y, grid, log_prior):
    """Of the mean of a normal sample, with a flat prior on sigma integrated out."""
    squares = ((y - y.mean()) ** 2).sum() + len(y) * (grid - y.mean()) ** 2
    return grid_quantile(grid, log_prior(grid) - (len(y) - 1) / 2 * np.log(squares))


@BACKENDS
@pytest.mark.parametrize(
    ("prior", "grid", "log_prior"),
    [
        (br.set_prior("normal(0, 0.3)"), (-2, 3), stats.norm(0, 0.3).logpdf),
        (br.set_prior("", lb=1.4), (1.4, 4), np.zeros_like),
        (br.set_prior("student_t(3, 0, 1)", ub=1), (-2, 1), stats.t(3).logpdf),
    ],
    ids=["normal", "lb", "ub"],
)
def test_priors_and_bounds_against_quadrature(data, backend, prior, grid, log_prior):
    options = {"backend": backend, "seed": 1, "control": {"adapt_delta": 0.95}}
    fit = br.brm("y ~ 0 + Intercept", data, prior=prior + FLAT, **options)
    exact = mean_posterior(data.y.to_numpy(), np.linspace(*grid, 20_000), log_prior)
    assert_distribution(draws_of(fit, "b_Intercept"), exact)


def test_when_prior_and_data_conflict_the_heavier_mode_is_found():
    y = 1000 + 5 * np.random.default_rng(0).normal(size=200)
    for scale in (10, 100):
        prior = br.set_prior(f"normal(0, {scale})") + FLAT
        fit = br.brm("y ~ 0 + Intercept", {"y": y}, prior=prior, seed=1)
        exact = mean_posterior(y, np.linspace(-100, 1100, 200_000), stats.norm(0, scale).logpdf)
        assert_distribution(draws_of(fit, "b_Intercept"), exact)


def test_two_modes_of_like_weight_do_not_pass_as_converged():
    y, scale = 1000 + 5 * np.random.default_rng(0).normal(size=200), 21.85
    exact = mean_posterior(y, np.linspace(-100, 1100, 200_000), stats.norm(0, scale).logpdf)
    assert exact(0.2) < 500 < exact(0.8)
    with pytest.warns(br.ConvergenceWarning) as caught:
        br.brm(
            "y ~ 0 + Intercept", {"y": y}, prior=br.set_prior(f"normal(0, {scale})") + FLAT, seed=1
        )
    assert any("contradict the data" in str(warning.message) for warning in caught)


@BACKENDS
def test_the_intercept_prior_applies_at_the_predictors_means(data, backend):
    data["x"] += 10
    prior = br.set_prior(
        ["normal(3, 0.1)", "constant(2)", "constant(1.5)"], class_=["Intercept", "b", "sigma"]
    )
    fit = br.brm("y ~ x", data, prior=prior, seed=1, backend=backend)
    precision = 1 / 0.1**2 + len(data) / 1.5**2
    centred = (3 / 0.1**2 + data.y.sum() / 1.5**2) / precision
    exact = stats.norm(centred - 2 * data.x.mean(), precision**-0.5)
    assert_distribution(draws_of(fit, "b_Intercept"), exact.ppf)
    assert set(draws_of(fit, "b_x")) == {2}
    assert np.isnan(fit.rhat()["sigma"])


def test_exactly_collinear_columns_fit_under_proper_priors(data):
    prior = br.set_prior("normal(0, 5)") + br.set_prior("constant(1)", class_="sigma")
    fit = br.brm("y ~ 0 + x + I(x + 0)", data, prior=prior, seed=1)
    assert_mean((draws_of(fit, "b_x") - draws_of(fit, "b_IxP0")) ** 2, 50)


@BACKENDS
def test_lprior_and_lp_are_those_of_stan(data, backend):
    prior = [
        br.set_prior("normal(1, 2)", coef="x", lb=0, tag="slope"),
        br.set_prior("normal(0, 1)", coef="z", lb=-1, ub=3),
        br.set_prior("", class_="Intercept"),
    ]
    options = {"backend": backend, "seed": 1, "control": {"adapt_delta": 0.95}}
    draws = br.brm("y ~ x + z", data, prior=prior, **options).as_draws_df().head(50)
    slope = stats.truncnorm(-0.5, np.inf, 1, 2).logpdf(draws.b_x)
    sigma = stats.t(3, 0, 2.5).logpdf(draws.sigma) + np.log(2)
    lprior = slope + stats.truncnorm(-1, 3).logpdf(draws.b_z) + sigma
    means = draws[["b_Intercept", "b_x", "b_z"]].to_numpy() @ [np.ones(60), data.x, data.z]
    likelihood = stats.norm(means, draws[["sigma"]]).logpdf(data.y).sum(axis=1)
    jacobian = np.log(draws.b_x * draws.sigma * (draws.b_z + 1) * (3 - draws.b_z) / 4)
    np.testing.assert_allclose(draws.lprior_slope, slope)
    np.testing.assert_allclose(draws.lprior, lprior)
    np.testing.assert_allclose(draws.lp__, lprior + likelihood + jacobian)


@BACKENDS
def test_the_seed_sets_the_draws_whatever_cores_is(data, backend):
    one, other = (br.brm("y ~ x", data, seed=7, cores=cores, backend=backend) for cores in (1, 3))
    assert_frame_equal(one.as_draws_df(), other.as_draws_df(), check_exact=True)


def test_an_unseeded_fit_stores_the_seed_that_repeats_it(data):
    options = {"prior": br.set_prior("normal(0, 5)"), "iter": 6000}
    one, other = (br.brm("y ~ x", data, **options) for _ in range(2))
    assert not np.array_equal(draws_of(one, "b_x"), draws_of(other, "b_x"))
    again = br.brm("y ~ x", data, seed=one.seed, **options)
    assert np.array_equal(draws_of(one, "b_x"), draws_of(again, "b_x"))
    assert len(np.unique(draws_of(one, "b_x").reshape(4, -1)[:, 0])) == 4


def test_thinning_keeps_every_nth_draw(data):
    whole, thinned = (br.brm("y ~ x", data, seed=1, chains=3, thin=thin) for thin in (1, 3))
    assert thinned.ndraws() == 3 * 334
    assert np.array_equal(
        draws_of(whole, "b_x").reshape(3, -1)[:, ::3].ravel(), draws_of(thinned, "b_x")
    )


@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
def test_each_chain_starts_where_it_is_told(data):
    options = {"iter": 2, "chains": 2, "seed": 1, "control": {"max_treedepth": 1}}
    init = [{"b": [-300, 0], "sigma": 300}, {"b_x": 300, "sigma": 300}]
    first = draws_of(br.brm("y ~ x + z", data, init=init, **options), "b_x")
    assert first[0] < -100 < 100 < first[1]


def test_a_start_at_zero_reaches_a_posterior_that_is_far_away():
    data = simulated(120).assign(y=lambda d: 1e4 + 1e3 * d.y)
    assert_mean(
        draws_of(br.brm("y ~ x", data, init=0, seed=1), "b_x"), np.polyfit(data.x, data.y, 1)[0]
    )


def test_a_start_at_zero_reaches_the_posterior(data):
    fit = br.brm("y ~ 0 + x", data, prior=FLAT, init=0, seed=1)
    (exact,) = exact_flat_posterior(data[["x"]].to_numpy(), data.y.to_numpy())
    assert_distribution(draws_of(fit, "b_x"), exact.ppf)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (1, {"control": {"adapt_delta": 0.3}}, "divergent.*adapt_delta"),
        (60, {"control": {"max_treedepth": 1}}, 'tree depth.*"max_treedepth": 3'),
        (60, {"iter": 60}, "effective sample size.*iter=120"),
        (60, {"iter": 20}, "R-hat.*iter=40"),
    ],
)
def test_trouble_gets_a_warning_with_advice_that_the_summary_repeats(data, rows, options, message):
    with pytest.warns(br.ConvergenceWarning) as caught:
        fit = br.brm("y ~ 1", data.head(rows), seed=1, **options)
    assert [str(warning.message) for warning in caught] == fit.summary().warnings
    assert pd.Series(fit.summary().warnings).str.contains(message).any()
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", RECORDED["diagnostics"])
def test_diagnostics_equal_those_of_the_posterior_package(name):
    case = RECORDED["diagnostics"][name]
    found = diagnose({name: np.array(case["draws"], float)}).loc[name]
    assert dict(found) == pytest.approx({key: case[key] for key in found.index}, rel=1e-9)


@pytest.mark.usefixtures("no_sampling")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chains": 0}, "chains must be a whole number of at least 1, not 0"),
        ({"iter": 500, "warmup": 500}, "iter includes warmup"),
        ({"seed": -1}, "seed"),
        ({"cores": 1.5}, "cores"),
        ({"control": {"adapt_delta": 1}}, "adapt_delta must be a number between"),
        ({"control": {"stepsize": 1}}, "control"),
        ({"adapt_delta": 0.9}, "belongs in control"),
        ({"sample_prior": "maybe"}, "sample_prior"),
        ({"family": "gausian"}, "Did you mean 'gaussian'"),
        ({"prior": "normal(0, 1)"}, "set_prior"),
        ({"priors": []}, "Did you mean 'prior'"),
        ({"save_pars": None}, "Delete it"),
        ({"backend": "cmdstanr"}, "Delete it"),
        ({"file_refit": "sometimes"}, "file_refit"),
        ({"init": {"b_w": 1}}, "can name"),
        ({"init": {"sigma": -1}}, "inside the bounds"),
        ({"init": [{}]}, "list of 4"),
        ({"init": [{"sigma": j + 1} for j in range(4)], "backend": "bambi"}, "its own init"),
    ],
)
def test_bad_arguments_are_refused_before_compiling(data, options, message):
    with pytest.raises(br.ArgumentError, match=message):
        br.brm("y ~ x", data, **options)


def test_the_callers_frame_and_the_fit_cannot_change_each_other(data):
    fit = br.brm("y ~ x + g", data, seed=1)
    assert_frame_equal(data, simulated())
    data.loc[0, "x"] = 99.0
    copy = fit.data
    copy.loc[1, "x"] = 99.0
    fit.idata["posterior"]["b"].values[:] = 0
    assert fit.data.x.max() < 99
    assert fit.fixef().Estimate.abs().min() > 0
    with pytest.raises(AttributeError):
        fit.draws = None


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*divergent:bayesreg.ConvergenceWarning")
def test_every_prior_distribution_in_one_kernel_against_quadrature():
    priors = {
        "cauchy(0, 0.5)": stats.cauchy(0, 0.5),
        "double_exponential(0, 0.5)": stats.laplace(0, 0.5),
        "logistic(0, 0.5)": stats.logistic(0, 0.5),
        "uniform(-1, 1.2)": stats.uniform(-1, 2.2),
        "exponential(2)": stats.expon(scale=0.5),
        "gamma(3, 2)": stats.gamma(3, scale=0.5),
        "inv_gamma(3, 2)": stats.invgamma(3, scale=2),
        "lognormal(0, 0.5)": stats.lognorm(0.5),
        "weibull(3, 2)": stats.weibull_min(3, scale=2),
        "beta(3, 2)": stats.beta(3, 2),
    }
    names = [f"g{letter}" for letter in "abcdefghij"]
    prior = br.set_prior(list(priors), coef=names) + br.set_prior("constant(1)", class_="sigma")
    fit = br.brm("y ~ 0 + g", {"y": [1.0] * 10, "g": list("abcdefghij")}, prior=prior, seed=1)
    grid = np.linspace(-8, 10, 100_000)
    for name, distribution in zip(names, priors.values(), strict=True):
        exact = grid_quantile(grid, distribution.logpdf(grid) + stats.norm.logpdf(1, grid))
        assert_distribution(draws_of(fit, f"b_{name}"), exact)
