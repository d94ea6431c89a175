"""Every table lists every parameter, and no rounding misrepresents a number."""

import re

import numpy as np
import pandas as pd
import pytest
from extended import CASES, planted
from hypothesis import given
from hypothesis import strategies as st
from support import planted_fit, simulated

import bayesreg as br
from bayesreg import display

INTERVAL_COLUMNS = ["Estimate", "Est.Error", "CI.Lower", "CI.Upper"]
# The classes that brms's summary leaves out too.
UNLISTED_CLASSES = {"Intercept", "meanme", "sdme", "corme", "hs_global", "hs_slab"}
UNLISTED_CLASSES |= {"R2D2_R2", "R2D2_tau2"}


def read_row(text, label, cell_count):
    """Return the first `cell_count` cells after `label`, in text, Markdown, LaTeX or HTML."""
    cells = re.sub(r"</?[a-z][^<>]*>|[|&]", " ", text.partition(label)[2]).split()
    return cells[:cell_count]


def plant_slope(mean, sd):
    slopes = mean + sd * np.random.default_rng(0).normal(size=(4, 1000))
    values = {"b_Intercept": 1.0, "b_income": slopes, "sigma": 0.1}
    return planted_fit("y ~ income", simulated().rename(columns={"x": "income"}), None, values)


@pytest.mark.parametrize("name", CASES)
def test_every_table_lists_every_parameter(name):
    fit = planted(name)[0]
    labels = [key.label for key in fit.model.keys if key.class_ not in UNLISTED_CLASSES]
    expected = np.sort(fit.matrix(labels)[0])
    np.testing.assert_allclose(np.sort(br.tidy(fit).estimate), expected)
    rows = br.kable(fit, digits=10).splitlines()[2:]
    estimates = [float(row.split(" | ")[1]) for row in rows]
    np.testing.assert_allclose(np.sort(estimates), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([5.006, 0.073, 4.862, 5.149], "5.01 0.07 4.86 5.15"),
        ([0.997, 0.2, 0.6, 1.4], "1.00 0.20 0.60 1.40"),
        ([-0.0031, 0.2, -0.4, 0.4], "-0.0031 0.20 -0.40 0.40"),
        ([0.00123, 0.00021, 0.00082, 0.00164], "0.00123 0.00021 0.00082 0.00164"),
        ([12.3456, 0.0012, 12.3432, 12.348], "12.3456 0.0012 12.3432 12.3480"),
        ([3.21e-9, 1.1e-10, 2.99e-9, 3.43e-9], "3.21e-09 1.1e-10 2.99e-09 3.43e-09"),
        ([0.9, 0.05, 0.8, 0.9992], "0.90 0.05 0.80 0.999"),
        ([0.1, 0.0, 0.1, 0.1], "0.10 0.00 0.10 0.10"),
        ([np.nan, np.inf, -0.0, 1.0], "NA Inf 0.00 1.00"),
    ],
)
def test_an_estimate_has_two_decimals_unless_it_needs_more(values, expected):
    table = pd.DataFrame([[*values, 0.9996]], columns=[*INTERVAL_COLUMNS, "Rhat"])
    assert " ".join(display.rounded(table, 2).iloc[0]) == f"{expected} 1.00"
    assert read_row(br.kable(table.set_axis(["row"]), digits=2), "row", 5) == [
        *expected.split(),
        "1.00",
    ]


@given(st.floats(-1e4, 1e4), st.floats(-6, 2), st.integers(-20, 6), st.sampled_from([0, 2, None]))
def test_an_interval_stays_distinct_in_any_unit(mean, log_sd, unit_exponent, digits):
    sd = 10**log_sd
    values = np.array([mean, sd, mean - 2 * sd, mean + 2 * sd]) * 10.0**unit_exponent
    table = pd.DataFrame([values], ["row"], INTERVAL_COLUMNS)
    printed = np.array(read_row(br.kable(table, digits=digits), "row", 4), float)
    assert printed[2] < printed[0] < printed[3]
    assert np.array_equal(np.sign(printed), np.sign(values))
    np.testing.assert_allclose(printed, values, rtol=0, atol=2 * values[1])


@given(st.floats(1e-300, 1 - 1e-14), st.integers(0, 4))
def test_a_probability_never_prints_as_0_or_1(probability, digits):
    table = pd.DataFrame({"Post.Prob": [probability]}, ["row"])
    for text in (
        display.rounded(table, digits).iloc[0, 0],
        display.significant(table, digits + 1).iloc[0, 0],
        *read_row(br.kable(table), "row", 1),
        *read_row(br.kable(table, digits=digits), "row", 1),
    ):
        assert 0 < float(text) < 1
    assert 0 < float(display.format_percentage(probability, digits)[:-1]) < 100


def test_a_probability_of_0_996_prints_as_such():
    slopes = np.where(np.arange(4000) < 16, -1.0, 1.0).reshape(4, -1)
    fit = planted_fit("y ~ x", simulated(), None, {"b_Intercept": 0, "b_x": slopes, "sigma": 1})
    result = fit.hypothesis({"positive": "x > 0"})
    for text in (repr(result), result._repr_html_(), br.kable(result, digits=2)):
        assert read_row(text, "positive", 6)[5] == "0.996"
    belief = br.bayes_rule(prior=0.5, bayes_factor=249)
    assert read_row(br.kable(belief, digits=2), "Probability", 2) == ["0.50", "0.996"]


@pytest.mark.parametrize(("mean", "sd"), [(3e-5, 4e-6), (1234.5678, 0.001)])
def test_every_output_resolves_a_narrow_posterior(mean, sd, tmp_path):
    fit = plant_slope(mean, sd)
    page = fit.report(tmp_path / "page", digits=2).read_text(encoding="utf-8")
    outputs = [
        repr(fit).partition("Coefficients")[2],
        fit._repr_html_().partition("Coefficients")[2],
    ]
    outputs += [page.partition("<h2>Estimates")[2], br.kable(br.tidy(fit), digits=2)]
    outputs += [br.kable(fit, format) for format in ("markdown", "html", "latex")]
    outputs += [repr(fit.hypothesis({"income": "income > 0"}, alpha=0.025))]
    for text in outputs:
        printed = np.array(read_row(text, "income", 4), float)
        np.testing.assert_allclose(printed, fit.fixef().loc["income"], rtol=0, atol=sd / 8)
    slope = br.avg_slopes(fit)
    printed = np.array(repr(slope).splitlines()[2].split()[-3:], float)
    np.testing.assert_allclose(
        printed, slope.to_frame().iloc[0, -3:].astype(float), rtol=0, atol=sd / 8
    )


def test_a_constant_has_an_error_of_exactly_zero():
    assert read_row(repr(plant_slope(1, 1)), "\nsigma", 4) == ["0.10", "0.00", "0.10", "0.10"]


def test_each_coefficient_of_a_grouped_table_is_resolved_separately():
    columns = pd.MultiIndex.from_product([["a", "b"], ["Estimate", "Est.Error"]])
    table = pd.DataFrame([[1.23456, 0.5, 1.23456, 0.001]], ["row"], columns)
    assert read_row(br.kable(table, digits=2), "row", 4) == ["1.23", "0.50", "1.2346", "0.0010"]


def test_fixef_selects_an_interaction_in_any_order():
    values = {"b_Intercept": 0, "b_x:z": 2, "sigma": 1}
    assert planted_fit("y ~ x:z", simulated(), None, values).fixef(pars="z:x").iloc[0, 0] == 2
