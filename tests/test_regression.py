"""Other families, distributional formulas and additions: their input, and real fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import assert_distribution, draws_of, grid_quantile, multilevel
from test_families import VALUES, fit_of

import bayesreg as br
from bayesreg.families.registry import FAMILIES


@pytest.mark.usefixtures("no_sampling")
@pytest.mark.parametrize(
    ("left", "family", "y", "message"),
    [
        (
            "y",
            "poisson",
            [1, 2.5, -1],
            r"2 rows \(index 1, 2\). The poisson family needs whole numbers from 0",
        ),
        ("y", "lognormal", [1, 0, 2], r"1 row \(index 1\).*above 0"),
        ("y", "beta", [0.5, 1, 0.2], "strictly between"),
        ("y", "zero_inflated_beta", [0, 1, 0.2], r"index 1\)"),
        ("y", "von_mises", [0, 1, 4], "-pi to pi"),
        ("y", "bernoulli", [0, 1, 2], r"index 2\).*0 and 1"),
        ("y", "bernoulli", ["a", "b", "c"], "needs two"),
        ("y", "cumulative", [0, 1, 2], "whole numbers from 1"),
        ("y", "cumulative", ["low", "mid", "high"], "has no order"),
        ("y", "gaussian", [True, False, True], "bernoulli"),
        ("y", "binomial", [0, 1, 1], r"trials\(n\)"),
        ("cbind(y, n - y)", "binomial", [0, 1, 1], r"trials\(n\)"),
        ("y | trials(n)", "binomial", [1, 3, 3], r"index 1\).*number of trials"),
        ("y | trials(n / 2)", "binomial", [0, 0, 0], "whole numbers"),
        ("y | trials(n)", "poisson", [0, 1, 1], "not supported for the poisson"),
        ("y | weights(-n)", "gaussian", [0, 1, 1], "Weights"),
        ("y | weights(n) + weights(n)", "gaussian", [0, 1, 1], "twice"),
        ("y | weight(n)", "gaussian", [0, 1, 1], "Did you mean 'weights'"),
        ("y | rate(n - 1)", "poisson", [0, 1, 1], r"index 0\).*above 0"),
        ("y | cens(n)", "gaussian", [0, 1, 1], r"index 2\). Censoring is"),
        ("y | cens(n - 1)", "gaussian", [0, 1, 1], "gives no interval"),
        ("y | trunc(lb = 0.5)", "gaussian", [0, 1, 1], r"outside the bounds.*index 0\)"),
        ("y | trunc(2, 1)", "gaussian", [0, 1, 1], "not above lb"),
        ("y | trunc()", "gaussian", [0, 1, 1], r"\(lb, ub\)"),
    ],
)
def test_a_response_that_breaks_a_rule_names_the_rows_and_the_rule(left, family, y, message):
    with pytest.raises(br.BayesregError, match=message):
        br.brm(f"{left} ~ 1", {"y": y, "n": [1, 2, 3]}, family)


@pytest.mark.usefixtures("no_sampling")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: br.bf("y ~ x", "sigm ~ x"), "Did you mean 'sigma'"),
        (lambda: br.bf("y ~ x", "sigma ~ x", sigma=1), "more than one"),
        (lambda: br.bf("y ~ x", sigma=-1), "between 0 and inf"),
        (lambda: br.bf("y ~ x", "log(sigma) ~ x"), "parameter on its left"),
        (lambda: br.bf("y | se(w) ~ x", "sigma ~ x"), "sigma = TRUE"),
        (lambda: br.bf("y ~ x", family=br.student(link_nu="log")), "link_nu must be"),
        (lambda: br.bf("rank ~ 0 + x", family="sratio"), "thresholds"),
        (lambda: br.bf("y ~ sigma_x", "sigma ~ x"), "both be named 'b_sigma_x'"),
    ],
)
def test_bad_distributional_formulas(make, message):
    with pytest.raises(br.BayesregError, match=message):
        br.brm(make(), multilevel().assign(sigma_x=lambda frame: frame.z))


def test_the_family_functions_have_the_links_of_r():
    assert (br.brmsfamily("gamma").link, br.Gamma().link, br.Beta().link) == (
        "log",
        "inverse",
        "logit",
    )
    with pytest.raises(br.ArgumentError, match="Keep one"):
        br.default_prior(br.bf("y ~ x", family="student"), multilevel(), "gaussian")


def test_all_formulas_share_one_set_of_rows(data):
    data.loc[1, "x"], data.loc[2, "z"] = np.nan, np.nan
    with pytest.warns(br.DataWarning, match="2 of 60 rows.*x: 1, z: 1"):
        assert len(br.model_matrix(br.bf("y ~ x", "sigma ~ z"), data)) == 58


def test_a_binary_response_models_its_second_level_and_the_summary_says_so(data):
    fit = br.brm(
        "answer ~ 1",
        data.assign(answer=np.where(data.x > 0, "yes", "no")),
        "bernoulli",
        sample_prior="only",
    )
    assert "the probability of 'yes' rather than 'no'" in repr(fit)
    np.testing.assert_allclose(
        np.exp(fit.log_lik({"answer": "yes"})), fit.posterior_epred({"unused": 1})
    )


@pytest.mark.usefixtures("no_sampling")
@pytest.mark.parametrize(
    ("formula", "family", "names"),
    [
        ("I(x > mean(x)) ~ x", "bernoulli", "'x'"),
        ("count ~ 0 + g", "poisson", "'gc'"),
        ("I(count + 1) | cens(g == 'c') ~ 0 + g", "weibull", "'gc'"),
        (br.bf("count ~ 1", "hu ~ 0 + g"), "hurdle_poisson", "'hu_gc'"),
    ],
)
def test_separation_under_flat_priors_names_the_columns_and_the_prior(data, formula, family, names):
    with pytest.raises(br.ModelError, match=f"separated by {names}:.*set_prior"):
        br.brm(formula, data.assign(count=np.resize([1, 0, 0, 0, 2, 0], 60)), family)


def test_separation_that_only_the_intercepts_prior_holds_is_a_warning(data):
    with pytest.warns(br.ConvergenceWarning) as caught:
        br.brm("I(x > 0.5) ~ x", data, "bernoulli", seed=1)
    assert "separated by 'x'" in str(caught[0].message)
    held = br.brm("I(x > 0.5) ~ x", data, "bernoulli", br.set_prior("normal(0, 2.5)"), seed=1)
    assert held.fixef().Estimate["x"] > 2


def test_a_logistic_slope_against_quadrature(data):
    data["hit"], data["x"] = data.y + 3 * data.z > 1, data.x * 1e6
    grid = np.linspace(-2e-6, 5e-6, 5000)
    exact = grid_quantile(
        grid, special.log_expit(np.outer(grid, data.x * (2 * data.hit - 1))).sum(axis=1)
    )
    assert_distribution(draws_of(br.brm("hit ~ 0 + x", data, "bernoulli", seed=1), "b_x"), exact)


def test_a_beta_prior_on_a_binomial_rate_is_conjugate():
    prior = br.set_prior("beta(2, 8)", class_="Intercept")
    fit = br.brm("y | trials(20) ~ 1", {"y": [7]}, br.binomial("identity"), prior, seed=1)
    assert_distribution(draws_of(fit, "b_Intercept"), stats.beta(9, 21).ppf)


def test_a_formula_for_sigma_gives_each_group_its_exact_variance(data):
    data["y"] = data.z * np.resize([0.01, 1, 100], 60)
    fit = br.brm(br.bf("y ~ 0", "sigma ~ 0 + g"), data, seed=1)
    for level, rows in data.groupby("g"):
        exact = stats.invgamma(len(rows) / 2, scale=(rows.y**2).sum() / 2)
        assert_distribution(np.exp(2 * draws_of(fit, f"b_sigma_g{level}")), exact.ppf)


@pytest.mark.parametrize(("scale", "is_near_data"), [(10, False), (100, True)])
def test_the_heavier_mode_is_found_where_priors_and_data_conflict(scale, is_near_data):
    y = 1000 + 5 * np.random.default_rng(0).normal(size=200)
    prior = br.set_prior([f"normal(0, {scale})", ""], class_=["Intercept", "sigma"])
    fit = br.brm("y | weights(1) ~ 1", {"y": y}, prior=prior, seed=1)
    grid = np.linspace(-100, 1100, 200_000)
    density = stats.norm(0, scale).logpdf(grid) - 199 / 2 * np.log(y.var() + (grid - y.mean()) ** 2)
    assert (grid_quantile(grid, density)(0.5) > 500) == is_near_data
    assert_distribution(draws_of(fit, "b_Intercept"), grid_quantile(grid, density))


@pytest.mark.slow
@pytest.mark.parametrize("name", [x for x in FAMILIES if not FAMILIES[x].is_composition])
def test_every_family_recovers_its_parameters_and_samples_the_density_of_log_lik(name):
    """Half the families that have tails are censored, and the others truncated."""
    definition, generator = FAMILIES[name], np.random.default_rng(1)
    # Counts get large enough to tell zi from shape. Under 1/mu^2 the density ends where the
    # predictor is 0, so there the predictor stays many posterior SDs above it.
    data = pd.DataFrame({"x": generator.uniform(0, 2, 600) + 2 * (definition.links[0] == "1/mu^2")})
    data["y"] = fit_of(name).posterior_predict(data, draw_ids=1, seed=1)[0]
    after = ["trials(9)"] * ("trials" in definition.additions)
    cut = data.y[data.y > definition.support.lower].quantile(0.7, interpolation="lower")
    cut = min(cut, 7) if after else cut
    if definition.log_tails and list(FAMILIES).index(name) % 2:
        data, after = data.assign(c=data.y > cut, y=data.y.clip(upper=cut)), [*after, "cens(c)"]
    elif definition.log_tails:
        data["ub"] = np.where(data.index % 4 == 0, cut, np.inf)
        data, after = data[data.y <= data.ub], [*after, "trunc(ub = ub)"]
    fit = br.brm(
        "y" + " | " * bool(after) + " + ".join(after) + " ~ x",
        data,
        name,
        seed=1,
        iter=1500,
        control={"adapt_delta": 0.9},
    )
    estimates = fit.posterior_summary()
    for label in set(VALUES) & set(estimates.index):
        assert abs(estimates.Estimate[label] - VALUES[label]) < 4 * estimates["Est.Error"][label], (
            label
        )
    draws, prior = fit.as_draws_df(), fit.model.joint_prior
    jacobian = (
        np.log(np.diff(draws.filter(regex=r"^Intercept\["))).sum(axis=1)
        if name == "cumulative"
        else 0
    )
    for j in np.flatnonzero(prior.bounded):
        x, lower, upper = draws[fit.model.parameters[j].label], prior.lower[j], prior.upper[j]
        jacobian += np.log((x - lower) * (1 if np.isinf(upper) else (upper - x) / (upper - lower)))
    np.testing.assert_allclose(
        draws.lp__, draws.lprior + fit.log_lik().sum(axis=1) + jacobian, rtol=1e-9
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [x for x in FAMILIES if FAMILIES[x].is_composition])
def test_a_composition_recovers_its_parameters_and_samples_the_density_of_log_lik(name):
    generator = np.random.default_rng(1)
    truth = {"b_mub_Intercept": 0.5, "b_mub_x": -0.7, "b_muc_Intercept": -0.3, "b_muc_x": 0.4}
    x = generator.uniform(0, 2, 600)
    odds = np.exp(np.column_stack([0 * x, 0.5 - 0.7 * x, -0.3 + 0.4 * x]))
    shares = odds / odds.sum(axis=1, keepdims=True)
    if name == "multinomial":
        y, left = generator.multinomial(9, shares), "cbind(a, b, c) | trials(9)"
    else:
        y, left = [generator.dirichlet(12 * each) for each in shares], "cbind(a, b, c)"
        truth["phi"] = 12
    fit = br.brm(f"{left} ~ x", pd.DataFrame(y, columns=[*"abc"]).assign(x=x), name, seed=1)
    estimates, draws = fit.posterior_summary(), fit.as_draws_df()
    for label, value in truth.items():
        assert abs(estimates.Estimate[label] - value) < 4 * estimates["Est.Error"][label], label
    jacobian = np.log(draws.phi) if "phi" in truth else 0
    np.testing.assert_allclose(
        draws.lp__, draws.lprior + fit.log_lik().sum(axis=1) + jacobian, rtol=1e-9
    )


def test_a_certain_success_under_cloglog_leaves_the_posterior_as_it_was():
    generator = np.random.default_rng(1)
    x = generator.normal(size=200)
    y = 1 * (x + generator.logistic(size=200) > 0)
    data = {"x": [*x, 2000], "y": [*y, 1]}
    fit = br.brm("y ~ 0 + x", data, br.bernoulli("cloglog"), br.set_prior("normal(0, 5)"), seed=1)
    grid = np.linspace(0.01, 2, 2000)
    density = stats.bernoulli.logpmf(y, -np.expm1(-np.exp(np.outer(grid, x)))).sum(axis=1)
    assert_distribution(draws_of(fit, "b_x"), grid_quantile(grid, density - grid**2 / 50))
