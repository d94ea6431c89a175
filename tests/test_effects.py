"""Effects against the coefficients that they follow from, and their input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special
from support import multilevel, row, simulated
from workflow import recorded_fit

import bayesreg as br


def b(fit):
    return fit.fixef(summary=False)


def test_a_number_that_is_a_factor_in_the_formula_varies_over_its_levels():
    fit = recorded_fit("coded")
    table, draws = fit.conditional_effects("k", robust=False)[0], b(fit)
    assert table.k.tolist() == [4, 6, 8]
    assert_allclose(
        table.estimate__, draws.Intercept.mean() + np.r_[0, draws[["factork6", "factork8"]].mean()]
    )


def test_labelled_conditions():
    fit = recorded_fit("poisson")
    found = fit.conditional_effects(
        "x:z",
        fit.make_conditions("f"),
        {"z": {"high": 2, "low": 1}, "x": lambda x: x.quantile([0, 1])},
    )
    table = found["x:z"]
    assert table.cond__.unique().tolist() == ["f = a", "f = b", "f = c"]
    assert table.groupby("effect2__", observed=True).z.first().to_dict() == {"low": 1, "high": 2}
    assert table.x.unique().tolist() == [fit.data.x.min(), fit.data.x.max()]
    assert [panel.get_title() for panel in found.plot().axes] == ["f = a", "f = b", "f = c"]


def test_predictions_with_noise_or_new_groups_are_wider_and_repeatable():
    fit = recorded_fit("poisson")
    plain = fit.conditional_effects("f")[0]
    for options in (
        {"method": "posterior_predict"},
        {"re_formula": None, "sample_new_levels": "gaussian"},
    ):
        wider = fit.conditional_effects("f", **options)[0]
        assert (wider.se__ > plain.se__).all()
        assert_frame_equal(wider, fit.conditional_effects("f", **options)[0])


def test_spaghetti_draws_each_category_of_each_chosen_draw():
    fit = recorded_fit("nominal")
    found = fit.conditional_effects(spaghetti=True, draw_ids=[3], resolution=4)
    lines = [line.get_ydata() for line in found.plot().axes[0].lines[::2]]
    assert_allclose(np.transpose(lines), fit.posterior_epred(found[0][:4], draw_ids=[3])[0])


def test_marginal_means_go_into_hypotheses_and_descriptions():
    fit = recorded_fit("distributional")
    means, draws = fit.emmeans("~ f | h"), b(fit)
    expected = draws["fb:hq"]
    pairs = means.pairs()
    assert pairs.names[:4] == ["a - b | p", "a - c | p", "b - c | p", "a - b | q"]
    found = row(pairs, "`a - b | p` > `a - b | q`")
    assert (found.Estimate, found["Post.Prob"]) == pytest.approx(
        (expected.mean(), (expected > 0).mean())
    )
    assert_allclose(
        fit.emmeans("h").hypothesis("q > p").samples.H1,
        draws.hq + draws[["fb:hq", "fc:hq"]].sum(axis=1) / 3,
    )
    assert br.hdi(means).index.tolist() == means.names
    custom = means.contrast({"b and c against a": [-1, 0.5, 0.5]})
    assert_allclose(custom.draws[:, 0], (draws.fb + draws.fc) / 2)
    assert list(br.tidy(custom)) == ["contrast", "h", "estimate", "lower_hpd", "upper_hpd"]


def test_marginal_means_of_categories_trials_and_groups():
    means = recorded_fit("ordinal").emmeans("~ f", epred=True).to_frame()
    assert means.category.tolist() == list("111222333444")
    assert_allclose(means.groupby("f").emmean.sum(), 1, atol=0.01)
    binomial = recorded_fit("binomial")
    assert_allclose(
        binomial.emmeans("h", epred=True).draws, special.expit(binomial.emmeans("h").draws)
    )
    fit = recorded_fit("poisson")
    effects = fit.ranef(summary=False)["g"][..., 0]
    assert_allclose(fit.emmeans("g", re_formula=None).draws, fit.emmeans("~ 1").draws + effects)


def test_a_slope_against_its_derivative():
    fit = recorded_fit("bernoulli")
    p = fit.posterior_epred()
    assert_allclose(
        fit.avg_slopes("x").draws[:, 0], b(fit).x * (p * (1 - p)).mean(axis=1), 1e-6, 1e-10
    )
    assert fit.avg_slopes().names == ["f: b - a", "f: c - a", "h", "x"]
    assert row(fit.avg_slopes(), "x > 0")["Post.Prob"] == (b(fit).x > 0).mean()


def test_averages_by_a_column_that_the_model_does_not_use():
    fit = recorded_fit("plain")
    data = fit.data.assign(half=np.arange(36) < 18)
    expected = fit.posterior_epred().reshape(-1, 2, 18).mean(axis=2)[:, ::-1]
    assert_allclose(fit.avg_predictions("half", data).draws, expected)


@pytest.mark.parametrize(
    ("name", "call", "options", "message"),
    [
        ("gaussian", "conditional_effects", {"effects": "xx"}, "Did you mean 'x'"),
        ("gaussian", "conditional_effects", {"effects": "x:f:z"}, "one or two variables"),
        ("gaussian", "conditional_effects", {"conditions": {"F": "a"}}, "Did you mean 'f'"),
        ("gaussian", "conditional_effects", {"conditions": {"z": np.nan}}, "a finite number"),
        (
            "gaussian",
            "conditional_effects",
            {"effects": "x", "int_conditions": {"z": 1}},
            "belongs in conditions",
        ),
        ("gaussian", "conditional_effects", {"categorical": True}, "ordinal and categorical"),
        ("gaussian", "conditional_effects", {"surface": True}, "not supported"),
        ("gaussian", "conditional_effects", {"resolution": 10**6}, "limit is 100,000"),
        (
            "poisson",
            "conditional_effects",
            {"conditions": {"g": "e"}, "re_formula": None},
            "not fitted to: 'e'",
        ),
        ("poisson", "conditional_effects", {"effects": "x:g"}, "needs re_formula=None"),
        ("poisson", "conditional_effects", {"conditions": {"g": "a"}}, "needs re_formula=None"),
        ("poisson", "emmeans", {"specs": "g"}, "needs re_formula=None"),
        ("poisson", "emmeans", {"specs": "pairwise ~ f"}, r"call \.pairs\(\)"),
        ("poisson", "emmeans", {"specs": "f", "at": {"f": ["d"]}}, "not fitted to"),
        ("ordinal", "emmeans", {"specs": "f", "type": "response"}, "epred=True"),
        ("gaussian", "avg_comparisons", {"variables": {"x": "sds"}}, "Did you mean 'sd'"),
        ("gaussian", "avg_comparisons", {"comparison": "lnor"}, "probabilities"),
        ("gaussian", "avg_slopes", {"by": "h"}, "pass newdata="),
    ],
)
def test_bad_requests(name, call, options, message):
    with pytest.raises(br.ArgumentError, match=message):
        getattr(recorded_fit(name), call)(**options)


def test_ordinal_means_come_with_a_warning():
    with pytest.warns(br.DataWarning, match="categorical=True"):
        found = recorded_fit("ordinal").conditional_effects("f")
    assert isinstance(found.to_frame(), pd.DataFrame)
    assert found[0].estimate__.between(1, 4).all()


@pytest.fixture(scope="module")
def nested():
    data = multilevel(6, 8).assign(
        a=lambda d: np.where(d.g < "g 2", "A", "B"), part=np.arange(48) // 4
    )
    prior = br.set_prior("normal(0, 5)")
    return br.brm(
        "y ~ a + (1 | g / part)", data, prior=prior, control={"adapt_delta": 0.95}, seed=1
    )


def test_marginal_means_leave_out_what_nesting_rules_out(nested):
    fitted, is_first = nested.posterior_epred(), (nested.data.a == "A").to_numpy()
    expected = np.column_stack(
        [fitted[:, is_first].mean(axis=1), fitted[:, ~is_first].mean(axis=1)]
    )
    assert_allclose(nested.emmeans("a", re_formula=None).draws, expected)
    assert_allclose(nested.emmeans("~ 1", re_formula=None).draws[:, 0], expected.mean(axis=1))
    pairs = nested.emmeans("~ g | a", re_formula=None).pairs()
    assert pairs.names[:2] == ["g 0 - g 1 | A", "g 2 - g 3 | B"]


def test_a_nested_group_implies_its_parent(nested):
    table = nested.conditional_effects("part", re_formula=None, robust=False)[0]
    expected = nested.fitted(nested.data.assign(a="A")[::4]).Estimate
    assert_allclose(table.estimate__, expected)


def test_an_empty_cell_is_announced():
    data = simulated().assign(h=lambda d: np.where((d.z > 0) & (d.g != "a"), "p", "q"))
    fit = br.brm("y ~ g * h", data, prior=br.set_prior("normal(0, 5)"), seed=1)
    with pytest.warns(br.DataWarning, match="rest on priors"):
        fit.emmeans("g")


def test_slopes_where_a_predictor_bends_or_jumps():
    data = simulated(500).assign(x=lambda d: np.exp(3 * d.x), z=lambda d: d.z.round())
    fit = br.brm("y ~ log(x) + I(z > 0)", data, seed=1)
    expected = np.outer(b(fit).logx, (1 / data.x).groupby(data.g).mean())
    assert_allclose(fit.avg_slopes("x", "g", data).draws, expected, 1e-5)
    for other in (fit, fit.update("y ~ floor(z)"), fit.update("y ~ sqrt(z - min(z))")):
        with pytest.raises(br.ArgumentError, match="no slope by z"):
            other.avg_slopes("z")


def test_conditions_on_the_effect_itself_make_no_panels():
    found = recorded_fit("gaussian").conditional_effects(["f", "x"], {"f": ["a", "b"]})
    assert [table.cond__.unique().tolist() for table in found.values()] == [
        ["1"],
        ["f = a", "f = b"],
    ]


def test_tables_keep_the_grid_apart_and_name_the_scale():
    means = recorded_fit("bernoulli").emmeans("x", at={"x": [2020.5, 2020.75]})
    assert "2020.75" in repr(means)
    assert all(text in br.kable(means, digits=0) for text in ("2020.75", "On the logit scale"))
    average = (
        recorded_fit("bernoulli").emmeans("f", type="response").contrast({"ab": [0.5, 0.5, 0]})
    )
    assert (average.estimate, average.notes[-1]) == ("estimate", "On the logit scale.")
