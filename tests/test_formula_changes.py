"""No piece of a formula or of an update is silently dropped, kept or counted twice."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import multilevel, planted_fit, underlined

import bayesreg as br
from bayesreg.formula.sides import updated
from bayesreg.requests import data2_of, updated_formula
from bayesreg.specification.building import specify
from bayesreg.terms import Serial

pytestmark = pytest.mark.usefixtures("no_sampling")

DATA = multilevel(groups=4)
NONLINEAR = br.bf("y ~ a * exp(b * x)", "a + b ~ 1", nl=True)


@pytest.mark.parametrize(
    ("old", "change", "expected"),
    [
        (br.bf("y ~ 0 + g", cmc=False), br.bf(". ~ .", cmc=True), "y ~ 0 + g"),
        (br.bf("y ~ x", center=False), br.bf("y ~ x", center=True), "y ~ x"),
        (
            br.bf("y ~ x", center=False),
            br.bf(br.bf("y ~ x", center=True), "sigma ~ z"),
            br.bf("y ~ x", "sigma ~ z"),
        ),
        (br.bf("y ~ x", center=False), ". ~ . + z", br.bf("y ~ x + z", center=False)),
        (
            br.bf("y ~ 0 + g", center=False, cmc=False),
            br.bf(". ~ .", center=True),
            br.bf("y ~ 0 + g", cmc=False),
        ),
        (
            br.bf("y ~ 1", br.lf("sigma ~ g", center=False, cmc=False)),
            br.bf(". ~ .", br.lf("sigma ~ .", cmc=True)),
            br.bf("y ~ 1", br.lf("sigma ~ g", center=False)),
        ),
        (NONLINEAR, br.bf("y ~ x", nl=False), "y ~ x"),
        (NONLINEAR, "y ~ a * x", br.bf("y ~ a * x", "a ~ 1", nl=True)),
        (
            br.bf("y ~ 1", br.nlf("sigma ~ a * w", "a ~ 1")),
            br.bf(". ~ .", "sigma ~ . + z"),
            br.bf("y ~ 1", br.nlf("sigma ~ (a * w) + z", "a ~ 1")),
        ),
        (
            br.bf("y ~ 1", br.nlf("sigma ~ a * w", "a ~ 1")),
            br.bf(". ~ .", "sigma ~ z"),
            br.bf("y ~ 1", "sigma ~ z"),
        ),
    ],
)
def test_an_update_specifies_the_same_model_as_a_fresh_request(old, change, expected):
    model, _ = specify(updated_formula(specify(old, DATA)[0], change), DATA)
    assert model.terms == specify(expected, DATA)[0].terms


def test_an_update_drops_residual_correlations_that_a_new_family_excludes():
    formula = updated_formula(specify("mvbind(w, rank) ~ x", DATA)[0], None)
    assert specify(formula, DATA)[0].has_rescor
    assert not specify(formula, DATA, "lognormal")[0].has_rescor


def test_an_update_keeps_a_matrix_that_two_grouping_factors_share():
    formula, levels = (
        "y ~ (1 | gr(h, cov = A)) + (1 | gr(rank, cov = A))",
        [1, 2, 3, 4, 10, 20, 30, 40],
    )
    matrix = pd.DataFrame(np.diag(levels) + 0.5, levels, levels)
    model, _ = specify(formula, DATA, data2={"A": matrix})
    assert specify(formula, DATA, earlier_data2=data2_of(model))[0].terms == model.terms


@pytest.mark.parametrize(
    ("old", "change", "expected"),
    [
        ("x * z", ". - z:x", "x + z"),
        ("x + (x:z | g:h)", ". - (1 + z:x | h:g)", "x"),
        ("x + (1 | gr(g, by = h))", ". - (1 | gr(by = h, g))", "x"),
        ("x + (1 | g:h)", ". + (1 | h:g)", "x + (1 | g:h)"),
        ("x + offset(w)", ". - offset(w)", "x"),
        ("1", "0 + . + g", "0 + g"),
        ("0 + g", "1 + .", "g"),
    ],
)
def test_an_update_identifies_terms_by_their_meaning(old, change, expected):
    assert updated(f"y ~ {old}", f". ~ {change}") == f"y ~ {expected}"


@pytest.mark.parametrize("change", ["x:z", "w", "(1 | h)", "(x | g)"])
def test_an_update_cannot_remove_a_term_that_the_model_lacks(change):
    with pytest.raises(br.FormulaError, match="not in the model"):
        updated("y ~ x + z + x:w + (1 | g)", f". ~ . - {change}")


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x - offset(w)",
        "y ~ -offset(w) + x",
        "y ~ x + offset(w) - offset(w)",
        "y ~ x - (z + offset(w))",
        "y ~ (x - offset(w) | g)",
        br.bf("y ~ x", "sigma ~ z - offset(w)"),
    ],
)
def test_an_offset_after_a_minus_sign_is_an_error(formula):
    with pytest.raises(br.FormulaError, match=r"offset\(-a\)") as error:
        br.default_prior(formula, DATA)
    assert "offset(w)" in underlined(error)


def test_an_update_cannot_subtract_a_new_offset():
    with pytest.raises(br.FormulaError, match=r"offset\(-a\)"):
        updated("y ~ x", ". ~ . - offset(w)")


@pytest.mark.parametrize(
    "right", ["x - z", "x - s(z)", "x + z - x:z", "x - (1 | g)", "(x - z | g)"]
)
def test_a_removal_without_effect_warns(right):
    with pytest.warns(br.FormulaWarning, match="no effect"):
        br.default_prior(f"y ~ {right}", DATA)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("(x - typo | g)", "no column 'typo'"),
        ("(1 | g - h)", "not among the grouping factors"),
        ("(1 | p | gr(g, id = 'q'))", "id differs"),
        ("(1 | g:h) + (x | h:g)", "Intercept varies by g:h more than once"),
        ("(1 | g / h) + (1 | h:g)", "more than once"),
        ("(x:z | g) + (0 + z:x | g)", "x:z varies by g more than once"),
    ],
)
def test_faulty_group_level_terms_are_refused(right, message):
    with pytest.raises(br.FormulaError, match=message):
        br.default_prior(f"y ~ {right}", DATA)


def test_a_grouping_factor_has_one_identity_in_any_order():
    first, second = (specify(f"y ~ (1 | g:h) + (0 + x | {g})", DATA)[0] for g in ("g:h", "h:g"))
    assert first.terms == second.terms


def test_an_interaction_cannot_be_both_in_cs_and_outside_it():
    with pytest.raises(br.FormulaError, match="both in cs"):
        br.default_prior("rank ~ x:z + cs(z:x)", DATA, "sratio")


@pytest.mark.parametrize(
    ("term", "names", "center", "scale"),
    [
        ("scale(cbind(x, z))", ["scalecbindxzx", "scalecbindxzz"], None, None),  # as in brms 2.23
        ("scale(cbind(x, z), c(1, 2), c(3, 4))", None, [1, 2], [3, 4]),
        ("scale(cbind(x, z), scale = FALSE)", None, None, 1),
    ],
)
def test_scale_standardises_each_of_several_columns(term, names, center, scale):
    columns, matrix = DATA[["x", "z"]], br.model_matrix(f"~ 0 + {term}", DATA)
    expected = (columns - (center or columns.mean())) / (scale or columns.std())
    assert_allclose(matrix, expected)
    assert names in (None, list(matrix))
    model, table = specify(f"y ~ 0 + {term}", DATA)
    design = model.populations[0].design
    assert_allclose(design.matrix(model.table(table.rows[:2])), expected[:2])


@pytest.mark.parametrize(("kind", "code"), [("left", -1), ("none", 0), ("r", 1), ("interval", 2)])
def test_a_constant_kind_of_censoring_applies_to_every_row(kind, code):
    data = DATA.assign(x=DATA.x.where(DATA.index > 0))
    with pytest.warns(br.DataWarning, match="Dropped 1"):
        model, table = specify(f"y | cens('{kind}', y + 1) ~ x", data)
    assert_array_equal(model.observed(table)["cens"], np.full(len(DATA) - 1, code))


def test_an_unknown_kind_of_censoring_is_refused():
    with pytest.raises(br.DataError, match="Censoring is"):
        br.default_prior("y | cens('upper') ~ x", DATA)


@pytest.mark.filterwarnings("ignore::bayesreg.DataWarning")
@pytest.mark.parametrize(
    ("term", "is_refused"), [("ar()", True), ("ar(u)", True), ("ar(t)", False)]
)
def test_a_new_series_needs_the_dropped_rows_unless_its_times_show_them(
    term, is_refused, monkeypatch, tmp_path
):
    times = np.arange(20.0)
    data = {"y": np.where(times == 7, np.nan, np.sin(times)), "t": times, "u": times**1.5}
    values = {"b_Intercept": 0.0, "b_t": 0.0, "b_u": 0.0, "sigma": 1.0}
    planted_fit("y ~ t + u", data, None, values).save(tmp_path / "fit")
    fit, requests = br.load(tmp_path / "fit"), []
    monkeypatch.setattr("bayesreg.interface.obtain", lambda x: requests.append(x) or fit)
    with pytest.raises(br.ArgumentError, match="newdata") if is_refused else nullcontext():
        fit.update(f". ~ . + {term}")
    fit.update(f". ~ . + {term}", newdata=data)
    for request in requests:
        (series,) = request.model.of_kind(Serial)
        assert series.arrays(request.model.table(request.rows))["gaps"].sum() == 1
