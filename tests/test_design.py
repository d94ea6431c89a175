"""Model matrices and default priors against those recorded from brms."""

import numpy as np
import pandas as pd
import pytest
from support import RECORDED, recorded_frame, underlined

import bayesreg as br
from bayesreg.design.functions import round_like_r
from bayesreg.formula.printing import number_text
from bayesreg.specification.building import specify

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.BayesregWarning")


def recorded(having="sums"):
    cases = [case for case in RECORDED["designs"] if having in case]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["formula"])


def weighted_sums(matrix):
    return np.sqrt(np.arange(1, len(matrix) + 1)) @ np.asarray(matrix)


@recorded()
def test_columns_and_default_priors_are_those_of_brms(case):
    matrix = br.model_matrix(case["formula"], recorded_frame())
    assert list(matrix.columns) == case["columns"]
    np.testing.assert_allclose(weighted_sums(matrix), case["sums"], rtol=1e-10, atol=1e-10)
    priors = br.default_prior(case["formula"], recorded_frame())["prior"]
    assert list(priors[priors != ""]) == case["priors"]


@recorded("new_sums")
def test_new_data_use_what_was_learned_even_beyond_its_range(case):
    model, _ = specify(case["formula"], recorded_frame())
    matrix = model.terms[0].design.matrix(model.table(recorded_frame("newdata")))
    np.testing.assert_allclose(weighted_sums(matrix), case["new_sums"], rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(
    ("named", "sized"),
    [
        ("C(f, contr.sum)", "C(factor(f), contr.sum(3))"),
        ("C(f, sum)", "C(factor(f), contr.sum(3))"),
        ("C(o, contr.helmert)", "C(o, contr.helmert(5))"),
        ("C(f, 'contr.poly')", "C(factor(f), contr.poly(3))"),
        ("C(o, contr.treatment, base = 2)", "C(o, contr.treatment(5, base = 2))"),
    ],
)
def test_named_contrasts_equal_the_matrices_that_brms_needs(named, sized):
    expected = next(case for case in RECORDED["designs"] if case["formula"] == f"y ~ {sized}")
    found = weighted_sums(br.model_matrix(f"y ~ {named}", recorded_frame()))
    np.testing.assert_allclose(found, expected["sums"], atol=1e-10)


def test_text_levels_sort_as_in_r():
    frame = pd.DataFrame({"g": RECORDED["sorted"][::-1], "y": 0.0})
    model, _ = specify("y ~ as.numeric(factor(g))", frame)
    assert model.learned["factor(g)"] == RECORDED["sorted"]


def test_numbers_print_as_in_r():
    assert list(map(number_text, RECORDED["numbers"]["values"])) == RECORDED["numbers"]["texts"]


def test_halves_round_as_in_r():
    values = np.array(RECORDED["rounding"]["values"], float)
    assert list(round_like_r(values, 1)) == RECORDED["rounding"]["rounded"]


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("log(y) ~ .", ["Intercept", "x", "z", "gb", "gc"]),
        ("I(y / x) ~ . - g", ["Intercept", "z"]),
        ("y ~ (. - g)^2", ["Intercept", "x", "z", "x:z"]),
        ("~ I((x > 0) == True)", ["Intercept", "Ix>0EQEQTRUETRUE"]),
        ("y ~ poly(x, 2, raw = T)", ["Intercept", "polyx2rawEQT1", "polyx2rawEQT2"]),
    ],
)
def test_dots_and_logicals(data, formula, columns):
    assert list(br.model_matrix(formula, data)) == columns


def test_names_that_collide_name_both_terms(data):
    with pytest.raises(br.FormulaError, match=r"log\(x\).*logx.*both be named 'logx'"):
        br.model_matrix("y ~ log(x) + logx", data.assign(x=data.x.abs(), logx=data.z))


@pytest.mark.parametrize(
    ("formula", "place", "message"),
    [
        ("y ~ gg", "gg", "no column 'gg'. Did you mean 'g'"),
        ("y ~ x - zz", "zz", "no column 'zz'"),
        ("y ~ np.log(x)", "np.log(x)", "Did you mean 'log'"),
        ("y ~ log(x, bass = 2)", "log(x, bass = 2)", r"takes the arguments \(x, base\)"),
        ("y ~ log(g)", "log(g)", "needs numbers"),
        ("y ~ as.numeric(g)", "as.numeric(g)", "needs numbers"),
        ("g ~ x", "g", "response g needs numbers"),
        ("y ~ I(g == 'd')", "g == 'd'", "one of the levels"),
        ("y ~ I(g > 'a')", "g > 'a'", "ordered factor"),
        ("y ~ I(0 < x < 1)", "0 < x < 1", "chained"),
        ("y ~ I(2)", "I(2)", "depend on a column"),
        ("y ~ mean(x)", "mean(x)", "each row"),
        ("y ~ relevel(g, 'd')", "relevel(g, 'd')", "no level 'd'"),
        ("y ~ relevel(g, 6)", "relevel(g, 6)", 'ref = "6"'),
        ("y ~ factor(g, levels = c('a', 'b'))", "factor(g, levels = c('a', 'b'))", "must list all"),
        ("y ~ C(g, c(1, 2))", "C(g, c(1, 2))", "one code for each"),
        ("y ~ C(g, c(1, 1, 1))", "C(g, c(1, 1, 1))", "not constant"),
        ("y ~ poly(x, 60)", "poly(x, 60)", "more distinct values"),
        ("y ~ poly(x, z)", "poly(x, z)", "not a column"),
        ("y ~ bs(x, df = 2)", "bs(x, df = 2)", "from 3"),
        ("y ~ scale(0 * x)", "scale(0 * x)", "constant"),
        ("y ~ Intercept + x", "Intercept", "reserved"),
        ("y ~ log(.)", "log(.)", "only stand for"),
        ("y ~ factor(x):factor(z):g", "factor(x)", "limit is 10,000"),
    ],
)
def test_errors_underline_their_cause(data, formula, place, message):
    with pytest.raises(br.BayesregError, match=message) as error:
        br.default_prior(formula, data)
    assert underlined(error) == place
