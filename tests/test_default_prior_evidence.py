"""A default prior that depends on the data or their unit gives no Bayes factor for its parameter."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp
from support import log_ratio, multilevel, row

import bayesreg as br
from bayesreg.evidence.shared_priors import check_defaults_shared
from bayesreg.results.default_priors import find_scale_dependent_defaults, format_prior_calls
from bayesreg.specification.building import specify

SLEEP_HOURS = np.array([1.2, 2.4, 1.3, 1.3, 0, 1, 1.8, 0.8, 4.6, 1.4])
SLOPES = br.set_prior("normal(0, 1)")
DATA = multilevel().assign(
    positive=lambda frame: np.exp(frame.y / 3), count=lambda frame: frame["rank"] * 2
)


def evaluate_prior_calls(message):
    calls = re.search(r"set_prior\(.*\)", message)[0]
    return eval(calls, {"set_prior": br.set_prior})


def build_model(formula, family=None, prior=None):
    return specify(formula, DATA, family, prior)[0]


@pytest.mark.parametrize(
    ("formula", "family", "expected"),
    [
        ("y ~ x + (x | g)", None, "Intercept sigma sd_g__Intercept sd_g__x"),
        ("y ~ s(x) + gp(z)", "student", "Intercept sigma sds_sx_1 sdgp_gpz lscale_gpz"),
        (br.bf("y ~ 1", "sigma ~ x"), None, "Intercept Intercept_sigma"),
        ("y ~ 1", "exgaussian", "Intercept sigma beta"),
        ("y ~ 1", br.mixture("gaussian", nmix=2), "Intercept_mu1 Intercept_mu2 sigma1 sigma2"),
        ("mvbind(y, z) ~ 1", None, "Intercept_y Intercept_z sigma_y sigma_z"),
        ("positive ~ 1", "shifted_lognormal", "Intercept sigma ndt"),
        ("positive ~ 1", "inverse.gaussian", "Intercept shape"),
        ("positive ~ 1", br.brmsfamily("gamma", "softplus"), "Intercept"),
        (br.bf("count ~ 1", "zi ~ x"), "zero_inflated_negbinomial", "Intercept"),
        ("ended ~ (1 + x + factor(h) | g)", "bernoulli", "sd_g__x"),
        ("ended ~ 1", br.brmsfamily("bernoulli", "log"), "Intercept"),
        ("rank ~ x + (1 | g)", "cumulative", ""),
        ("factor(h) ~ x", "categorical", ""),
    ],
)
def test_scale_dependent_defaults_are_found_and_replaced(formula, family, expected):
    defaults = find_scale_dependent_defaults(build_model(formula, family))
    assert {key.label for key in defaults} == set(expected.split())
    prior = evaluate_prior_calls(format_prior_calls(defaults.values())) if defaults else None
    assert not find_scale_dependent_defaults(build_model(formula, family, prior))


def test_a_prior_belongs_to_the_user_by_its_source():
    table = br.default_prior("y ~ (1 | g)", DATA)
    text = table.loc[table["class"] == "sd", "prior"].iloc[0]
    for prior, is_default in [
        (br.set_prior(text, "sd"), False),
        (table, True),
        (br.set_prior("", "sd", group="g", ub=9), True),
    ]:
        defaults = find_scale_dependent_defaults(build_model("y ~ (1 | g)", prior=prior))
        assert ("sd_g__Intercept" in [key.label for key in defaults]) == is_default


@pytest.mark.parametrize("unit", [60, 1 / 24])
def test_a_paired_test_needs_a_prior_and_then_ignores_the_unit(unit):
    data = {"y": SLEEP_HOURS * unit}
    fit = br.brm("y ~ 1", data, seed=1)
    result = fit.hypothesis(["Intercept = 0", f"Intercept > {unit}", f"0 < Intercept < {unit}"])
    table = result.hypothesis
    assert table[["Prior.Prob", "Bayes.Factor"]].isna().all(axis=None)
    assert set(table.Evidence) == {""}
    assert table[["Evid.Ratio", "Post.Prob"]].notna().all(axis=1).tolist() == [False, True, True]
    assert result.prior_samples.isna().all(axis=None)
    assert len(result.plot().axes[0].lines) == len(result.plot(ignore_prior=True).axes[0].lines)

    prior = br.set_prior(f"normal(0, {2 * unit})", ["Intercept", "sigma"])
    fit = br.brm("y ~ 1", data, prior=prior, control={"adapt_delta": 0.95}, seed=1)
    actual, error = log_ratio(fit, "Intercept = 0")
    sigmas = np.linspace(0.2, 10, 500)
    log_marginals = [
        logsumexp(
            [
                stats.multivariate_normal(cov=variance + sigma**2 * np.eye(10)).logpdf(SLEEP_HOURS)
                for sigma in sigmas
            ],
            b=stats.norm.pdf(sigmas, 0, 2),
        )
        for variance in (0, 4)
    ]
    assert abs(actual - (log_marginals[0] - log_marginals[1])) < 4 * error < 0.1


def test_the_note_sets_every_prior_that_is_missing(data):
    note = row(br.brm("y ~ x", data, seed=1), "Intercept = 1").Note
    fit = br.brm("y ~ x", data, prior=evaluate_prior_calls(note), seed=1)
    assert row(fit, "Intercept = 1")["Bayes.Factor"] > 0


def test_only_the_tested_parameters_count():
    fit = br.brm("y ~ x + (x | g)", DATA, prior=SLOPES, sample_prior=True, seed=1)
    for source, text, options in [
        (fit, "sigma > 1", {"class_": None}),
        (fit, "b_x / sigma > 2", {"class_": None}),
        (fit, "x = 0", {"class_": "sd", "group": "g"}),
        (fit, "x > 2", {"scope": "coef", "group": "g"}),
        (fit, "x > 0.1", {"scope": "ranef", "group": "g"}),
        (fit, "Intercept < x < 3", {}),
        (fit.as_draws_df(), "sigma > 1", {"class_": None}),
        (fit.as_draws_df().iloc[::2], "Intercept = 1", {"class_": None}),
        (dict(fit.as_draws_df()), "sigma = 1", {"class_": None}),
    ]:
        result = row(source, text, **options)
        assert np.isnan([result["Prior.Prob"], result["Bayes.Factor"]]).all(), text
        assert "default prior" in result.Note
    for text in ("x > 2", "Intercept + x > Intercept + 2"):
        assert row(fit, text)["Prior.Prob"] == pytest.approx(stats.norm.sf(2))
    assert row(fit, "Intercept__x > 0.4", class_="cor", group="g")["Prior.Prob"] == pytest.approx(
        0.3
    )


def test_the_sign_of_a_shrunken_coefficient_does_not_depend_on_the_prior_of_sigma():
    fit = br.brm("y ~ x + z", DATA, prior=br.set_prior("horseshoe(3)"), sample_prior="only", seed=1)
    assert row(fit, "x > z")["Prior.Prob"] == pytest.approx(0.5, abs=0.01)
    assert "default prior of 'sigma'" in row(fit, "x > 0.5").Note


def test_the_default_on_log_odds_gives_a_bayes_factor():
    fits = [br.brm("y ~ 1", {"y": np.arange(20) < 7}, "bernoulli", seed=k) for k in range(1, 10)]
    log_odds = np.linspace(-10, 10, 4001)
    likelihood = stats.binom.pmf(7, 20, stats.logistic.cdf(log_odds))
    marginal = np.trapezoid(likelihood * stats.t.pdf(log_odds, 3, 0, 2.5), log_odds)
    estimates, errors = np.transpose([log_ratio(fit, "Intercept = 0") for fit in fits])
    actual, error = estimates.mean(), np.linalg.norm(errors) / len(fits)
    assert abs(actual - np.log(stats.binom.pmf(7, 20, 0.5) / marginal)) < 4 * error < 0.1


@pytest.mark.parametrize(
    ("first", "second", "unshared"),
    [
        (("y ~ x",), ("y ~ 1",), []),
        (("y ~ x",), ("y ~ offset(z + 5)",), []),
        (("y ~ 1",), ("y ~ 1", "student"), []),
        (("count ~ 1", "poisson"), ("count ~ 1", "negbinomial"), []),
        (("y ~ (0 + x:z | g:h)",), ("y ~ x + (0 + z:x | h:g)",), []),
        (("y ~ (x | g)",), ("y ~ (x || g)",), []),
        (("ended ~ (1 | g)", "bernoulli"), ("ended ~ 0", "bernoulli"), []),
        (("mvbind(y, z) ~ x",), ("mvbind(z, y) ~ 1",), []),
        (("y ~ 1",), ("y ~ 0",), ["'Intercept'"]),
        (("y ~ (1 | g) + (1 | h)",), ("y ~ (1 | g)",), ["'sd_h__Intercept'"]),
        (("y ~ s(x)",), ("y ~ x",), ["'sds_sx_1'"]),
        (("y ~ 1",), (br.bf("y ~ 1", "sigma ~ x"),), ["'sigma'", "'Intercept_sigma'"]),
        (("y ~ 1",), ("y ~ 1", None, br.set_prior("normal(0, 1)", "sigma")), ["'sigma'"]),
        (("positive ~ 1",), ("positive ~ 1", "lognormal"), ["'Intercept', 'sigma'"] * 2),
    ],
)
def test_a_default_prior_must_be_shared_by_the_models(first, second, unshared):
    models = {"first": build_model(*first), "second": build_model(*second)}
    if not unshared:
        assert check_defaults_shared(models) is None
        return
    with pytest.raises(br.PriorError) as error:
        check_defaults_shared(models)
    assert re.findall("default prior of (.*) depends", str(error.value)) == unshared


def test_every_comparison_of_models_refuses_an_unshared_default():
    fits = [br.brm(formula, DATA, seed=1) for formula in ("y ~ 1 + (1 | g)", "y ~ 1")]
    for compare in (
        br.bayes_factor,
        br.post_prob,
        lambda *models: br.model_weights(*models, weights="bma"),
        lambda *models: br.bayes_factor(*map(br.bridge_sampler, models)),
    ):
        with pytest.raises(br.PriorError, match="sd_g__Intercept") as error:
            compare(*fits)
    refit = fits[0].update(prior=evaluate_prior_calls(str(error.value)))
    actual = br.bayes_factor(fits[1], refit)
    expected, error = log_ratio(refit, "sd_g__Intercept = 0", class_=None)
    assert abs(actual.log_bf - expected) < 4 * np.hypot(error, actual.error) < 0.3


def test_a_sensitivity_analysis_has_bayes_factors_only_under_stated_priors():
    fit = br.brm("y ~ 1", pd.DataFrame({"y": SLEEP_HOURS}), seed=1)
    priors = {"stated": br.set_prior("normal(0, 2)", "Intercept")}
    table = fit.prior_sensitivity(priors, "Intercept > 1").hypotheses
    assert list(table["Prior.Prob"]) == pytest.approx([np.nan, stats.norm.sf(0.5)], nan_ok=True)
