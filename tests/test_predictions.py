"""Options of predictions, on prior-only fits so that nothing is compiled."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from support import assert_mean, draws_of, multilevel

import bayesreg as br

DATA = multilevel().rename(index="row {}".format)


def prior_fit(formula, family="gaussian", dpars=("",)):
    prior = br.set_prior("normal(0, 1)", dpar=list(dpars))
    return br.brm(formula, DATA, family, prior, sample_prior="only", seed=1)


@pytest.fixture(scope="module")
def fit():
    return prior_fit(
        br.bf("y ~ x + (x | p | g) + (1 | h)", "sigma ~ z + (1 | p | g)"), dpars=["", "sigma"]
    )


@pytest.fixture(scope="module")
def ordinal():
    return prior_fit("ordered(rank, labels = c('a', 'b', 'c', 'd')) ~ x", "cumulative")


@pytest.mark.parametrize(
    ("re_formula", "columns", "effects"),
    [
        (None, "x g h", {"r_g[g.2,Intercept]": 1, "r_g[g.2,x]": 3, "r_h[20,Intercept]": 1}),
        ("~ (1 | g)", "x g", {"r_g[g.2,Intercept]": 1}),
        ("~ (0 + x | g) + (1 | h)", "x g h", {"r_g[g.2,x]": 3, "r_h[20,Intercept]": 1}),
        (False, "x", {}),
        ("~0", "x", {}),
        (np.nan, "x", {}),
    ],
)
def test_re_formula_picks_effects_and_other_columns_may_be_absent(
    fit, re_formula, columns, effects
):
    new = pd.DataFrame({"x": [3], "g": "g 2", "h": 20.0})[columns.split()]
    expected = sum(
        draws_of(fit, name) * times
        for name, times in ({"b_Intercept": 1, "b_x": 3} | effects).items()
    )
    np.testing.assert_allclose(
        fit.posterior_epred(new, re_formula=re_formula)[:, 0], expected, atol=1e-9
    )


def test_a_distributional_parameter_on_both_scales(fit):
    new = {"z": 2, "g": "g 2"}
    linear = (
        draws_of(fit, "b_sigma_Intercept")
        + 2 * draws_of(fit, "b_sigma_z")
        + draws_of(fit, "r_g__sigma[g.2,Intercept]")
    )
    np.testing.assert_allclose(fit.posterior_linpred(new, dpar="sigma")[:, 0], linear, atol=1e-9)
    np.testing.assert_allclose(fit.posterior_epred(new, dpar="sigma")[:, 0], np.exp(linear))
    np.testing.assert_allclose(
        fit.posterior_linpred(new, dpar="sigma", transform=True)[:, 0], np.exp(linear)
    )


def new_effects(fit, labels, rule):
    options = {
        "allow_new_levels": True,
        "sample_new_levels": rule,
        "re_formula": "~ (1 | g)",
        "seed": 1,
    }
    return (
        fit.posterior_epred({"x": 0.0, "g": labels}, **options)
        - draws_of(fit, "b_Intercept")[:, None]
    )


@pytest.mark.parametrize("rule", ["uncertainty", "gaussian"])
def test_each_new_group_has_its_own_effect_in_every_block_of_rows(fit, rule):
    effects = new_effects(fit, ["one", "other", "g 2", *["filler"] * 500, "one"], rule)
    np.testing.assert_allclose(effects[:, 0], effects[:, -1], atol=1e-9)
    np.testing.assert_allclose(effects[:, 2], draws_of(fit, "r_g[g.2,Intercept]"), atol=1e-9)
    assert np.isclose(effects[:, 0], effects[:, 1]).mean() < 0.15


def test_where_new_effects_come_from(fit):
    fitted = fit.ranef(summary=False)["g"][..., 0]
    matches = {
        rule: np.isclose(new_effects(fit, ["new"], rule), fitted)
        for rule in ("uncertainty", "old_levels")
    }
    assert matches["old_levels"].all(axis=0).sum() == 1
    assert matches["uncertainty"].any(axis=1).all()
    assert_mean(matches["uncertainty"][:, 0], 0.1)
    options = {
        "allow_new_levels": True,
        "sample_new_levels": "gaussian",
        "re_formula": "~ (x | g)",
        "seed": 1,
    }
    at_0, at_1 = (
        fit.posterior_epred({"x": [0, 1]}, **options)
        - fit.posterior_epred({"x": [0, 1]}, re_formula=False)
    ).T
    intercept, slope = (
        at_0 / draws_of(fit, "sd_g__Intercept"),
        (at_1 - at_0) / draws_of(fit, "sd_g__x"),
    )
    assert_mean(slope**2, 1)
    assert_mean(
        intercept * slope * draws_of(fit, "cor_g__Intercept__x"), 1 / 4
    )  # LKJ(1) in 3 dimensions


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"newdata": {"x": 1, "g": "new", "h": 10}}, "not fitted to: 'new'.*allow_new_levels"),
        ({"newdata": {"x": 1, "h": 10}}, "no column 'g'.*re_formula"),
        ({"re_formula": "~ (z | g)"}, "no such group-level effects"),
        ({"re_formula": "~ x"}, "no group-level term"),
        ({"re_formula": True}, "re_formula must be"),
        ({"dpar": "nu"}, "'mu', 'sigma'"),
        ({"sample_new_levels": "normal"}, "sample_new_levels"),
        ({"re_form": None}, "Did you mean 're_formula'"),
    ],
)
def test_bad_options(fit, options, message):
    with pytest.raises(br.BayesregError, match=message):
        fit.posterior_epred(**options)


def test_summaries_by_row_are_those_of_the_draws_and_keep_the_index():
    fit = prior_fit("y ~ x + (1 | g)")
    drawn, means = fit.posterior_predict(seed=1), fit.posterior_epred()
    for found, draws in [
        (fit.fitted(), means),
        (fit.predict(seed=1), drawn),
        (fit.residuals(seed=1), DATA.y.to_numpy() - drawn),
        (fit.residuals(method="posterior_epred"), DATA.y.to_numpy() - means),
        (
            fit.residuals(type="pearson", seed=1),
            (DATA.y.to_numpy() - drawn) / drawn.std(axis=0, ddof=1),
        ),
    ]:
        assert_frame_equal(found, br.posterior_summary(draws).set_axis(DATA.index))
    interval = fit.predictive_interval(seed=1)
    np.testing.assert_allclose(interval[["5%", "95%"]], np.quantile(drawn, [0.05, 0.95], axis=0).T)
    assert np.array_equal(fit.fitted(summary=False), means)


def test_summaries_by_row_need_far_less_memory_than_the_draws():
    fit, new = prior_fit("y ~ x + (1 | g)"), pd.concat([DATA] * 60)
    fit.predict(DATA)
    tracemalloc.start()
    fit.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * 8 * fit.ndraws() * len(new)


def test_categories_get_probabilities_and_labels(ordinal):
    probabilities = ordinal.posterior_epred()
    assert ordinal.fitted().loc["row 3", ("P(Y = b)", "Estimate")] == pytest.approx(
        probabilities[:, 3, 1].mean()
    )
    shares = ordinal.predict(seed=1)
    assert list(shares) == [f"P(Y = {label})" for label in "abcd"]
    np.testing.assert_allclose(shares, probabilities.mean(axis=0), atol=0.035)
    assert list(ordinal.predicted_draws(ndraws=50)[".prediction"].cat.categories) == list("abcd")
    long = ordinal.epred_draws(draw_ids=[7]).set_index([".row", ".category"])
    assert long[".epred"][4, "b"] == pytest.approx(probabilities[6, 3, 1])
    with pytest.raises(br.ArgumentError, match="no residuals"):
        ordinal.residuals()


def test_long_draws_carry_the_data_and_the_counters(fit):
    new = pl.DataFrame({"x": [0.0, 1], "z": [1.0, 2], "note": ["p", "q"]})
    long = fit.epred_draws(new, re_formula=False, dpar="sigma", ndraws=5)
    assert " ".join(long) == "x z note .row .chain .iteration .draw .epred sigma"
    assert list(long.note) == ["p"] * 5 + ["q"] * 5
    options = {"re_formula": False, "draw_ids": long[".draw"][:5]}
    np.testing.assert_allclose(long[".epred"], fit.posterior_epred(new, **options).T.ravel())
    np.testing.assert_allclose(
        long.sigma, fit.posterior_epred(new, dpar="sigma", **options).T.ravel()
    )
    np.testing.assert_allclose(fit.linpred_draws(new, **options)[".linpred"], long[".epred"])


def test_spread_draws_joins_variables_on_draws_and_indices(fit, ordinal):
    long = fit.spread_draws("b_x", "r_g[g, term]", "r_g__sigma[g,]")
    assert " ".join(long) == ".chain .iteration .draw b_x g term r_g r_g__sigma"
    rows = long[(long.g == "g 2") & (long.term == "x")]
    assert len(long) == 4000 * 10 * 2
    for column, label in {
        "b_x": "b_x",
        "r_g": "r_g[g.2,x]",
        "r_g__sigma": "r_g__sigma[g.2,Intercept]",
    }.items():
        assert np.array_equal(rows[column], draws_of(fit, label))
    assert list(fit.spread_draws("r_g[g,]"))[-2:] == ["r_g.Intercept", "r_g.x"]
    thresholds = ordinal.spread_draws("b_Intercept[k]")
    assert np.array_equal(
        thresholds.b_Intercept[thresholds.k == 2], draws_of(ordinal, "b_Intercept[2]")
    )


def test_draws_that_leave_a_parameters_range_are_an_error():
    fit = prior_fit("rank ~ x", br.poisson("identity"))
    for predict in (fit.posterior_predict, fit.fitted, fit.log_lik):
        with pytest.raises(br.DataError, match=r"identity link.*'row 0'.*log link"):
            predict()


@pytest.mark.parametrize("family", ["gamma", "weibull", "beta", "inverse.gaussian"])
def test_default_priors_with_mass_near_zero_give_numbers(family):
    fit = prior_fit("I(w / 3) ~ x", br.brmsfamily(family, "logit" if family == "beta" else "log"))
    assert not np.isnan(fit.posterior_predict(seed=1)).any()
    assert not np.isnan(fit.log_lik()).any()
