"""What a model learns from weighted rows is what it learns from repeated ones."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from support import simulated

import bayesreg as br
from bayesreg.model.rows import Rows
from bayesreg.specification.building import specify

DATA = simulated(40).assign(w=np.resize([1, 3, 2, 7], 40), s=0.5)


def add_zero_weight_row(**values):
    return pd.concat([DATA.iloc[:1].assign(w=0, **values), DATA], ignore_index=True)


@pytest.mark.parametrize(
    "formula",
    [
        "y | weights(w) ~ x + g + offset(z)",
        "y | weights(w, scale = TRUE) + se(s) ~ scale(x) + (x | g)",
        br.bf("y | weights(w) ~ 1", "sigma ~ x"),
        br.bf("y | weights(w) ~ a * exp(b * x)", "a + b ~ 1", nl=True),
    ],
)
def test_extreme_values_in_a_row_of_weight_zero_change_nothing(formula):
    model, table = specify(formula, add_zero_weight_row(y=1e200, x=-1e200, z=1e200, s=1e200))
    assert model == specify(formula, DATA)[0]
    assert table.size == len(DATA) + 1
    rows = Rows.of(model, table)
    assert all(
        np.abs(x).max() < 1e3 for arrays in rows.arrays + rows.observed for x in arrays.values()
    )


@pytest.mark.parametrize("term", ["poly(x, 2)", "s(x, k = 5)", "ns(x, 3)"])
def test_a_basis_ignores_a_row_of_weight_zero(term):
    formula = f"y | weights(w) ~ {term}"
    assert specify(formula, add_zero_weight_row(x=50))[0] == specify(formula, DATA)[0]


@pytest.mark.parametrize(
    ("terms", "values"),
    [
        ("g", {"g": "new"}),
        ("(g | w)", {"g": "new"}),
        ("x", {"x": np.inf}),
        ("me(x, s)", {}),
        ("gp(x)", {"x": 1e200}),
    ],
)
def test_a_row_of_weight_zero_that_cannot_be_predicted_is_dropped(terms, values):
    formula = f"y | weights(w) ~ {terms}"
    with pytest.warns(br.DataWarning, match="Dropped 1 row of weight 0"):
        model, table = specify(formula, add_zero_weight_row(**values))
    expected = replace(specify(formula, DATA)[0], has_dropped_rows=True)
    assert (model, table.size) == (expected, len(DATA))


def test_a_group_with_only_rows_of_weight_zero_keeps_its_level():
    model, table = specify("y | weights(w) ~ (scale(x) | g)", add_zero_weight_row(g="new", x=99))
    assert model.groups[0].levels == ("a", "b", "c", "new")
    assert model.groups[0].arrays(table)["Z"][1:, 1].std(ddof=1) == pytest.approx(1)


def test_integer_weights_centre_and_shrink_as_repeated_rows_do():
    prior = br.set_prior(br.horseshoe(par_ratio=0.2))
    weighted = specify("y | weights(w) ~ x + g", DATA, prior=prior)[0]
    repeated = specify("y ~ x + g", DATA.loc[DATA.index.repeat(DATA.w)], prior=prior)[0]
    np.testing.assert_allclose(weighted.populations[0].means, repeated.populations[0].means)
    assert weighted.terms[-1] == repeated.terms[-1]


@pytest.mark.parametrize(
    ("formula", "data", "error", "message"),
    [
        ("y | weights(w) ~ x", DATA.assign(w=0), br.ModelError, "but 0 rows"),
        ("y | weights(w) ~ x + s", add_zero_weight_row(s=2), br.ModelError, "'s' is constant"),
        ("s | weights(w) ~ x", add_zero_weight_row(s=2), br.ModelError, "keeps sigma from zero"),
    ],
)
def test_a_row_of_weight_zero_does_not_make_a_posterior_proper(formula, data, error, message):
    with pytest.raises(error, match=message):
        br.brm(formula, data)
