"""ArviZ and PyMC on a fit, and families from PyMC."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import (
    assert_distribution,
    assert_mean,
    draws_of,
    grid_quantile,
    planted_fit,
    run_python,
    simulated,
)
from workflow import recorded_fit

import bayesreg as br

EVERYTHING = dict.fromkeys(
    ["log_likelihood", "log_prior", "posterior_predictive", "prior_predictive"], True
)


def test_arviz_agrees_with_our_tables(fit):
    idata = fit.to_idata(**EVERYTHING)
    assert_allclose(az.summary(idata, ["b"], round_to="none")["mean"], fit.fixef().Estimate)
    assert az.loo(idata).elpd == pytest.approx(fit.loo().estimates.Estimate.iloc[0], abs=0.02)
    theirs = az.psense_summary(idata, var_names=["sigma"], round_to=6)
    assert theirs["prior"].item() == pytest.approx(
        fit.powerscale_sensitivity("sigma").prior.item(), abs=1e-3
    )
    assert_allclose(
        idata["posterior_predictive"]["y"].to_numpy().reshape(4000, -1),
        fit.posterior_predict(seed=1),
    )
    assert set(fit.idata.children) == {"posterior", "prior", "sample_stats", "observed_data"}


@pytest.mark.parametrize(
    "name",
    [
        "plot_trace",
        "plot_forest",
        "plot_energy",
        "plot_ppc_dist",
        "plot_loo_pit",
        "plot_prior_posterior",
    ],
)
def test_arviz_plots(fit, name):
    figure = (
        getattr(az, name)(fit.to_idata(**EVERYTHING), backend="matplotlib").viz["figure"].item()
    )
    assert any(panel.has_data() for panel in figure.axes)


def test_predicted_categories_are_coded_as_the_observed_ones():
    idata = recorded_fit("ordinal").to_idata(posterior_predictive=True)
    assert (
        np.unique(idata["posterior_predictive"]["y"]).tolist()
        == np.unique(idata["observed_data"]["y"]).tolist()
        == [0, 1, 2, 3]
    )


def test_a_pymc_model_can_be_extended_and_its_draws_tested():
    data = simulated()
    fit = br.brm(
        "y ~ 0 + x", data, prior=br.set_prior(["", "constant(1)"], class_=["b", "sigma"]), seed=1
    )
    with fit.to_pymc() as model:
        pm.Normal("earlier", model["b"][0], 0.1, observed=1.5)
        draws = pm.sample(
            chains=4, nuts_sampler="nutpie", random_seed=1, progressbar=False, quiet=True
        )
    precision = data.x @ data.x + 100
    exact = stats.norm((data.x @ data.y + 150) / precision, precision**-0.5)
    assert_distribution(br.fixef(draws, summary=False)["b[x]"].to_numpy(), exact.ppf)
    assert_mean(br.hypothesis(draws, "b[x] > 1").samples.H1, exact.mean() - 1)


def laplace():
    return br.custom_family(
        "laplace", pm.Laplace, {"mu": "mu", "scale": "b"}, ["identity", "log"], lb=[None, 0]
    )


def test_a_custom_family_against_quadrature_and_from_its_file(tmp_path):
    y = np.random.default_rng(0).laplace(2, 0.5, 40)
    fit = br.brm(
        "y ~ 1",
        {"y": y},
        laplace(),
        br.set_prior("", class_="Intercept"),
        seed=1,
        file=tmp_path / "fit",
    )
    grid = np.linspace(1, 3, 4000)  # a flat scale integrates out
    exact = grid_quantile(grid, -39 * np.log(np.abs(y - grid[:, None]).sum(axis=1)))
    assert_distribution(draws_of(fit, "b_Intercept"), exact)
    code = (
        "import sys, bayesreg as br; fit = br.load('fit'); print(fit);"
        "assert 'pymc' not in sys.modules;"
        "print(fit.loo().estimates.Estimate.iloc[0])"
    )
    printed = run_python(code, cwd=tmp_path).stdout
    assert "Family: laplace" in printed
    assert float(printed.splitlines()[-1]) == fit.loo().estimates.Estimate.iloc[0]


def test_a_custom_family_with_censoring_and_a_second_formula():
    data = simulated().assign(ended=lambda d: d.z > 0.5)
    values = {"b_Intercept": 1, "b_x": 2, "b_scale_Intercept": 0.1, "b_scale_z": 0.3}
    family = br.custom_family(
        "gumbel", "Gumbel", {"mu": "mu", "scale": "beta"}, ["identity", "log"]
    )
    fit = planted_fit(
        br.bf("y | cens(ended) ~ x", "scale ~ z"),
        data,
        family,
        {name: np.full((1, 2000), at) for name, at in values.items()},
    )
    exact = stats.gumbel_r(1 + 2 * data.x, np.exp(0.1 + 0.3 * data.z))
    assert_allclose(
        fit.log_lik()[0], np.where(data.ended, exact.logsf(data.y), exact.logpdf(data.y))
    )
    assert_allclose(fit.posterior_epred()[0], exact.mean())
    assert stats.kstest(exact.cdf(fit.posterior_predict(seed=1)).ravel(), "uniform").pvalue > 0.001


def test_a_custom_family_with_trials_samples_as_the_built_in_one():
    data = {"y": [3, 7, 4], "n": [10, 12, 9]}
    family = br.custom_family("mine", pm.Binomial, ["p"], "logit", trials="n")
    fit = br.brm("y | trials(n) ~ 1", data, family, br.set_prior("", class_="Intercept"), seed=1)
    assert_distribution(fit.posterior_epred()[:, 0] / 10, stats.beta(14, 17).ppf)
    assert fit.posterior_predict().max(axis=0).tolist() <= data["n"]


@pytest.mark.parametrize(
    ("distribution", "dpars", "exact"),
    [
        (pm.Weibull, {"mu": "beta", "k": "alpha"}, lambda mu: stats.weibull_min(0.7, scale=mu)),
        (pm.Beta, {"mu": "alpha", "k": "beta"}, lambda mu: stats.beta(mu, 0.7)),
        (pm.ChiSquared, ["nu"], stats.chi2),
    ],
)
def test_a_custom_family_whose_mu_is_no_mean(distribution, dpars, exact):
    data = simulated().assign(y=np.linspace(0.1, 0.9, 60))
    family = br.custom_family("mine", distribution, dpars, "log", lb=0)
    fit = planted_fit("y ~ x", data, family, {"b_Intercept": 1, "b_x": 0.5, "k": 0.7})
    assert_allclose(fit.log_lik()[0], exact(np.exp(1 + data.x / 2)).logpdf(data.y))
    assert_allclose(fit.posterior_epred()[0], exact(np.exp(1 + data.x / 2)).mean())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("gaussian", pm.Normal), "built-in"),
        (("a", "sample"), "not one of PyMC's own"),
        (("a", type("Normal", (pm.Normal,), {})), "holds no code"),
        (("a", pm.Laplace, ["mu", "b"]), "Rename it"),
        (("a", pm.Laplace, ["mu"]), "cannot be made from 'mu'"),
        (("a", pm.Normal, ["mu", "sgima"]), "Did you mean 'sigma'"),
        (("a", pm.Dirichlet, ["a"]), "multivariate"),
    ],
)
def test_bad_custom_families(arguments, message):
    with pytest.raises(br.ArgumentError, match=message):
        br.custom_family(*arguments)
