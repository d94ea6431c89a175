import numpy as np
import pandas as pd
import polars
import pytest
from arviz_stats.base import array_stats
from pandas.testing import assert_frame_equal
from scipy import integrate, stats
from support import draws_of, row, underlined

import bayesreg as br

DIFFERENCE = "Speciesvirginica - Speciessetosa"


def test_columns_labels_and_intervals_follow_brms(fit):
    table = fit.hypothesis(
        ["x > 0", "0 < x", "x = 1 + gb", "x >= 1e-3", "x<=2"], alpha=0.1
    ).hypothesis
    assert " ".join(table.columns[:8]) == (
        "Hypothesis Estimate Est.Error CI.Lower CI.Upper Evid.Ratio Post.Prob Star"
    )
    labels = ["(x) > 0", "(0)-(x) < 0", "(x)-(1+gb) = 0", "(x)-(1e-3) >= 0", "(x)-(2) <= 0"]
    assert list(table.Hypothesis) == labels
    x, gb = draws_of(fit, "b_x"), draws_of(fit, "b_gb")
    assert list(table.iloc[0, 3:5]) == pytest.approx(np.quantile(x, [0.1, 0.9]))
    assert list(table.iloc[2, 3:5]) == pytest.approx(np.quantile(x - 1 - gb, [0.05, 0.95]))
    assert row(fit, {"steep": "x > 2"}).Hypothesis == "steep"
    assert row(fit, "x > 0", robust=True).Estimate == np.median(x)


def test_a_parameter_name_is_one_token(fit, data):
    product = draws_of(fit, "b_x:gb")
    np.testing.assert_allclose(fit.hypothesis("-x:gb^2 < 0").samples.H1, -(product**2))
    np.testing.assert_allclose(fit.hypothesis("`b_x:gb` < 0", class_=None).samples.H1, product)
    odd = br.brm("y ~ x + I(x > 0) + splines::ns(z, 1) + I(g %in% c('a'))", data, seed=1)
    for name in odd.fixef().index:
        np.testing.assert_allclose(
            odd.hypothesis(f"2*{name}>x").samples.H1,
            2 * draws_of(odd, f"b_{name}") - draws_of(odd, "b_x"),
        )


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("xx > 0", "xx", "no parameter 'xx'"),
        ("sigma > 1", "sigma", "class_=None"),
        ("x + 1", "x + 1", "compares two sides"),
        ("x != 0", "x != 0", "compares two sides"),
        ("1 > 0", "1 > 0", "names no parameter"),
        ("max(x, gb) > 0", "max(x, gb)", "pmax"),
        ("log(gb) > 0", "log(gb) > 0", "undefined in"),
        ("x > 0 & 1 < 2", "1 < 2", "names no parameter"),
        ("x > 0 & gb", "gb", "compares two sides"),
        ("x = 0 & gb > 0", "x = 0 & gb > 0", "other equalities"),
        ("x = 0 | gb = 0", "x = 0 | gb = 0", "only by &"),
        ("x > 0 gb", "gb", "operator"),
    ],
)
def test_errors_underline_the_place(fit, text, place, message):
    with pytest.raises(br.HypothesisError, match=message) as error:
        fit.hypothesis(text)
    assert underlined(error) == place


def test_all_draws_on_one_side_give_infinity_and_a_bound(fit):
    found = row(fit, "x > 0")
    assert found["Evid.Ratio"] == np.inf
    assert "odds are above" in found.Note
    assert row(fit, "x < 0")["Evid.Ratio"] == 0


def test_the_added_columns_follow_those_of_brms(fit):
    table = fit.hypothesis("x > 0").hypothesis
    assert list(table.columns[8:]) == ["Prior.Prob", "Bayes.Factor", "Evidence", "MCSE", "Note"]


def test_the_error_of_the_probability_is_that_of_arviz(iris_fit):
    result = iris_fit.hypothesis(f"{DIFFERENCE} > 1.5")
    holds = (result.samples.H1.to_numpy() > 0).reshape(4, -1).astype(float)
    assert result.hypothesis.MCSE[0] == pytest.approx(array_stats.mcse(holds), rel=0.01)


def test_the_bayes_factor_of_the_opposite_is_the_reciprocal(iris_fit):
    one, other = (row(iris_fit, f"{DIFFERENCE} {sign} 1.5") for sign in "><")
    assert one["Bayes.Factor"] * other["Bayes.Factor"] == pytest.approx(1)
    assert (one.Evidence, other.Evidence) == ("strong for", "strong against")


def test_a_flat_prior_gives_odds_but_no_bayes_factor(data):
    flat = br.brm("y ~ x + z", data, prior=br.set_prior("normal(0, 1)", coef="x"), seed=1)
    found = row(flat, "z > 0")
    assert found["Evid.Ratio"] > 0
    assert np.isnan([found["Prior.Prob"], found["Bayes.Factor"]]).all()
    assert found.Evidence == ""
    assert "flat" in found.Note
    assert "'b_z'" in found.Note
    assert row(flat, "x > 2")["Prior.Prob"] == pytest.approx(stats.norm.sf(2))
    assert flat.hypothesis("z > 0").prior_samples.H1.isna().all()


def test_a_label_says_no_more_than_the_draws_show(fit):
    """With prior odds of 400, draws that show odds above 1,000 or so are little evidence."""
    assert row(fit, "x > 0").Evidence == "extreme for"
    assert row(fit, "x > -12.5").Evidence == "at least moderate for"
    assert row(fit, "x > -25").Evidence == ""


def test_what_the_prior_settles_has_no_bayes_factor(iris_fit):
    for text, probability, reason in [("sigma > 0", 1, "certain"), ("sigma < -1", 0, "excludes")]:
        result = row(iris_fit, text, class_=None)
        assert result["Prior.Prob"] == probability
        assert np.isnan(result["Bayes.Factor"])
        assert reason in result.Note


def _sum_of_t_and_normal_above(value):
    return integrate.quad(
        lambda x: stats.t.pdf(x, 3) * stats.norm.sf(value - x, 1, 2), -np.inf, np.inf
    )[0]


@pytest.mark.parametrize(
    ("text", "exact", "tolerance"),
    [
        ("x > 14", stats.norm.sf(14, 1, 2), 1e-9),
        ("(x - gb) / 2 < -3 * 1.5", stats.norm.cdf(-9, 0, 8**0.5), 1e-9),
        ("exp(x) > 3", stats.norm.sf(np.log(3), 1, 2), 1e-9),
        ("0.8 > plogis(x)", stats.norm.cdf(np.log(4), 1, 2), 1e-9),
        ("-0.1 < z < 0.1", 2 * stats.t.cdf(0.1, 3) - 1, 1e-9),
        ("z > -0.1 & 0.2 > 2 * z", 2 * stats.t.cdf(0.1, 3) - 1, 1e-9),
        ("sigma > 2", 2 * stats.t.sf(2, 3, scale=4), 1e-9),
        ("x + z > 1", 0.5, 1e-9),
        ("x + z > 6", _sum_of_t_and_normal_above(6), 0.01),
        ("x < gb < gc", 1 / 6, 0.02),
        ("x > 1 & z > 0", 1 / 4, 0.02),
        ("x > 1 | (z > 0 & gb > 1)", 5 / 8, 0.02),
        ("abs(x - 1) < 2", 2 * stats.norm.cdf(1) - 1, 0.02),
        ("x * z > 0", 1 / 2, 0.02),
    ],
)
def test_prior_probabilities_against_scipy(data, text, exact, tolerance):
    prior = br.set_prior(["normal(1, 2)", "student_t(3, 0, 4)"], ["b", "sigma"])
    fit = br.brm(
        "y ~ x + z + g", data, prior=prior + br.set_prior("student_t(3, 0, 1)", coef="z"), seed=1
    )
    found = row(fit, text, class_=None if "sigma" in text else "b")
    assert found["Prior.Prob"] == pytest.approx(exact, rel=tolerance)


def test_intervals_orders_and_conjunctions_count_the_draws(fit):
    x, gb, gc = (draws_of(fit, f"b_{name}") for name in ("x", "gb", "gc"))
    cases = {
        "-0.1 < gb < 0.1": (abs(gb) < 0.1, gb),
        "gb < gc < x": ((gb < gc) & (gc < x), np.minimum(gc - gb, x - gc)),
        "gb > 0 & gc <= 0": ((gb > 0) & (gc <= 0), np.minimum(gb, -gc)),
        "gb > 0.1 | gb < -0.1": (abs(gb) > 0.1, abs(gb) - 0.1),
    }
    result = fit.hypothesis(list(cases))
    assert list(result.hypothesis.Hypothesis) == list(cases)
    assert list(result.hypothesis["Post.Prob"]) == [holds.mean() for holds, _ in cases.values()]
    np.testing.assert_allclose(result.samples.T, [own for _, own in cases.values()], atol=1e-12)
    assert "Estimate is gb." in repr(result)


def test_the_same_call_gives_the_same_answer(fit):
    claims = ["gb = gc", "gb * x = 0.3", "gb < gc < x"]
    one, other = (fit.hypothesis(claims) for _ in range(2))
    assert_frame_equal(one.hypothesis, other.hypothesis, check_exact=True)
    assert_frame_equal(one.prior_samples, other.prior_samples, check_exact=True)
    assert not one.prior_samples.equals(fit.hypothesis(claims, seed=2).prior_samples)


def test_a_table_of_a_fits_draws_gives_the_fits_answer(iris_fit):
    text = f"{DIFFERENCE} > 1.5"
    own, of_table = (
        row(iris_fit, text),
        row(iris_fit.as_draws_df().sample(frac=1, random_state=1), text),
    )
    assert list(of_table[1:7]) == pytest.approx(list(own[1:7]))
    assert of_table["Prior.Prob"] == pytest.approx(0.1001, abs=0.02)
    assert pytest.approx(own.MCSE) == row(iris_fit.as_draws_df(), text).MCSE
    assert row(iris_fit.as_draws_df(), f"{DIFFERENCE} = 1.5")["Evid.Ratio"] == pytest.approx(
        20.47, rel=0.2
    )


def test_prior_odds_from_few_draws_are_marked():
    posterior, prior = np.random.default_rng(1).normal([[2], [0]], size=(2, 4000))
    assert "have an error of 1" in row({"x": posterior, "prior_x": prior}, "x > 2.2").Note


def test_predictions_are_a_table_of_draws(fit, data):
    means = fit.posterior_epred(data.head(2))
    share = (means[:, 0] > means[:, 1] + 0.6).mean()
    for table, text in [
        (means, "V1 > V2 + 0.6"),
        ({"first": means[:, 0], "second row": means[:, 1]}, "first > `second row` + 0.6"),
        (polars.DataFrame({"a": means[:, 0], "b": means[:, 1]}), "a > b + 0.6"),
        (pd.DataFrame(means, columns=[0.6, 1]), "`0.6` > `1.0` + 0.6"),
    ]:
        found = row(table, text)
        assert found["Post.Prob"] == share
        assert "no prior draws" in found.Note


def test_tables_that_would_be_misread_are_refused(fit, data):
    for table, options, message in [
        (fit.epred_draws(data.head(2)), {}, "long form"),
        (np.zeros((10, 2, 2)), {}, "two dimensions"),
        (pd.DataFrame([[1, 2]], columns=["V1", "V1"]), {}, "repeat"),
        ("V1", {}, "numeric draws"),
        (np.ones(5), {"group": "g"}, "group goes with"),
        (np.ones(5), {"group": "g", "scope": "coef"}, "no effects of the group"),
        (np.ones(5), {"class_": "sd"}, "no column starts with 'sd_'"),
    ]:
        with pytest.raises(br.ArgumentError, match=message):
            br.hypothesis(table, "V1 > 0", **options)
    with pytest.raises(br.HypothesisError, match="undefined in 1 draw"):
        br.hypothesis({"a": [1, 2, None], "b": [1, 1, 1]}, "b > 0 | a > 0")


def test_the_plot_shows_prior_posterior_and_tested_values(iris_fit):
    result = iris_fit.hypothesis({"$a$": f"{DIFFERENCE} = 1.5", "b": f"1.4 < {DIFFERENCE} < 1.6"})
    point, interval = result.plot().axes
    prior, posterior, mark = point.lines
    assert np.interp(0, *prior.get_data()) == pytest.approx(
        stats.norm.pdf(1.5, 0, 1.1711), rel=0.05
    )
    assert np.interp(0, *posterior.get_data()) == pytest.approx(20.47 * 0.15, rel=0.1)
    assert [line.get_xdata()[0] for line in (mark, *interval.lines[2:])] == [0, 1.4, 1.6]
    assert (point.get_title(), point.title.get_parse_math()) == ("$a$", False)
    assert len(result.plot(ignore_prior=True).axes[0].lines) == 2
