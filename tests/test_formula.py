"""The grammar."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import simulated, underlined

import bayesreg as br
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.sides import updated


@pytest.mark.parametrize(
    ("formula", "place"),
    [
        ("y ~ x z", "z"),
        ("y ~ x) + z", ")"),
        ("y ~ x + 1 | g", "x + 1 | g"),
        ("y ~ (x + z", "("),
        ("y ~ x, z", ","),
        ("y ~ x +* z", "*"),
        ("y ~ 2x", "x"),
        ("y ~ x + 2", "2"),
        ("y ~ x * 1", "x * 1"),
        ("y ~ 'x'", "'x'"),
        ("y ~ x > 0", "x > 0"),
        ("y ~ (x + z)^0.5", "0.5"),
        ("y ~ `x", "`"),
        ("y ~ d$x", "$"),
        ("y ~ x \u2212 z", "\u2212"),
        ("y ~ x; z", ";"),
        ("y ~ x # z", "#"),
        ("y = x", "y = x"),
        ("y ~ x ~ z", "y ~ x ~ z"),
        ("y ~ __import__('os')", "__import__('os')"),
    ],
)
def test_syntax_errors_underline_the_place(data, formula, place):
    with pytest.raises(br.FormulaError) as error:
        br.model_matrix(formula, data)
    assert underlined(error) == place


@pytest.mark.parametrize("formula", ["y ~ te(x, z)", "y ~ cosy(x)", "cbind(y, z) ~ x"])
def test_other_brms_terms_are_refused_by_name(data, formula):
    with pytest.raises(br.FormulaError, match="not supported"):
        br.default_prior(formula, data)


def test_a_power_of_one_variable_warns_that_it_is_no_square(data):
    with pytest.warns(br.FormulaWarning, match=r"I\(x\^2\)"):
        assert list(br.model_matrix("y ~ x^2", data)) == ["Intercept", "x"]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("(" * 5000 + "x" + ")" * 5000, "nested"),
        ("-" * 5000 + "x", "nested"),
        ("I(x" + "^x" * 5000 + ")", "nested"),
        ("(" * 40 + "x" + ":x*x+x<x&x)" * 40, "nested"),
        ("x + " * 100_000 + "x", "characters"),
        ("*".join(f"x{j}" for j in range(40)), "terms"),
    ],
    ids=lambda text: text[:12],
)
def test_oversized_formulas_are_refused(data, right, message):
    with pytest.raises(br.FormulaError, match=message):
        br.model_matrix(f"y ~ {right}", data)


def test_a_long_sum_is_not_deep():
    names = [f"x{j}" for j in range(3000)]
    frame = dict.fromkeys(["y", *names], (1.0, 2.0))
    assert list(br.model_matrix("y ~ 0 + " + " + ".join(names), frame)) == names


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        (("log(y)", "x + z + x:z"), ". ~ . - z + g", "log(y) ~ x + g + x:z"),
        (("y", "0 + g"), "~ . + x", "y ~ 0 + g + x"),
        (("y", "g"), "log(.) ~ . * x", "log(y) ~ g + x + g:x"),
        (("y - z", "g"), "I(2 * .) ~ . - g", "I(2 * (y - z)) ~ 1"),
        (("y", "g"), "z ~ x*g", "z ~ x*g"),
        (("y", "0 + `a b`"), ". ~ . + 1", "y ~ `a b`"),
    ],
)
def test_update_fills_in_the_dots(old, change, new):
    assert updated(" ~ ".join(old), change) == new


def test_update_cannot_remove_what_is_not_there():
    with pytest.raises(br.FormulaError, match="removes zz"):
        updated("y ~ x + z", ". ~ . - zz")


ATOMS = st.sampled_from(
    ["x", "z", "g", "0", "1", "2", "1e-3", "'a'", "TRUE", "`a b`", ".", "contr.sum", "c(1, 2, 4)"]
)
OPERATORS = st.sampled_from(["+", "-", "*", "/", "^", ":", "%in%", "%%", "<", "==", "&", "|", "="])
FUNCTIONS = st.sampled_from(sorted(br.design.evaluation._TABLE))
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, OPERATORS, inner),
        st.builds("{}({})".format, st.sampled_from(["", "-", "!"]), inner),
        st.builds("{}({})".format, FUNCTIONS, st.lists(inner, max_size=3).map(", ".join)),
    ),
    max_leaves=8,
)


@given(EXPRESSIONS)
def test_printing_and_parsing_are_inverses(text):
    assert parse(deparse(parse(text))) == parse(text)


@pytest.mark.filterwarnings("ignore::bayesreg.BayesregWarning")
@given(EXPRESSIONS | EXPRESSIONS.map("I({})".format) | st.text(max_size=20))
def test_any_text_gives_a_finite_matrix_or_our_own_error(text):
    with contextlib.suppress(br.BayesregError):
        assert br.model_matrix(f"y ~ {text}", simulated(12)).abs().lt(float("inf")).all(axis=None)
