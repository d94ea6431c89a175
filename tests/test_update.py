import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import bayesreg as br


def stated(fit):
    return {
        (row["class"], row.coef): row.prior for _, row in fit.prior_summary(all=False).iterrows()
    }


def test_an_update_equals_the_same_model_fitted_directly(data):
    options = {"prior": br.set_prior("normal(0, 5)"), "seed": 3, "chains": 2, "iter": 3000}
    options["control"] = {"adapt_delta": 0.9}
    updated = br.brm("y ~ x", data, **options).update(". ~ . + g", data)
    assert updated.formula == "y ~ x + g"
    assert_frame_equal(updated.as_draws_df(), br.brm("y ~ x + g", data, **options).as_draws_df())


def test_default_priors_follow_new_data_and_the_users_stay(fit, data):
    data["y"] = np.arange(60.0)
    assert stated(fit.update(newdata=data)) == {
        ("b", ""): "normal(0, 5)",
        ("Intercept", ""): "student_t(3, 29.5, 22.2)",
        ("sigma", ""): "student_t(3, 0, 22.2)",
    }


def test_new_priors_merge_over_earlier_ones(fit, capsys):
    first = fit.update(prior=br.set_prior("normal(0, 1)", coef="scalez"))
    assert stated(first)["b", ""] == "normal(0, 5)"
    second = first.update(prior=br.set_prior("normal(0, 9)"))
    assert (stated(second)["b", ""], stated(second)["b", "scalez"]) == (
        "normal(0, 9)",
        "normal(0, 1)",
    )
    assert ("b", "scalez") not in stated(second.update(". ~ . - scale(z)"))
    assert "b_scalez" in capsys.readouterr().err


def test_a_table_replaces_the_earlier_priors_in_all_its_rows(fit, data):
    defaults = br.default_prior(fit.formula, data)
    assert fit.update(prior=defaults).prior.equals(defaults)


def test_a_new_predictor_needs_the_data_again(data):
    with pytest.raises(br.FormulaError, match="newdata"):
        br.brm("y ~ x", data, seed=1).update(". ~ . + z")


def test_a_dot_keeps_its_meaning_with_wider_data(data):
    assert br.brm("y ~ .", data[["y", "x"]], seed=1).update(newdata=data).formula == "y ~ x"


def test_scalings_learned_from_dropped_rows_carry_over(data):
    data.loc[data.x > 1, "y"] = np.nan
    with pytest.warns(br.DataWarning):
        fit = br.brm("y ~ scale(x)", data, seed=1)
    assert_frame_equal(fit.update().fixef(), fit.fixef())


def test_the_file_is_not_inherited_but_an_update_can_have_its_own(data, tmp_path, request):
    fit = br.brm("y ~ x + z", data, seed=1, file=tmp_path / "full")
    smaller = fit.update(". ~ . - z", iter=3000, file=tmp_path / "smaller")
    assert (smaller.ndraws(), br.load(tmp_path / "full").ndraws()) == (6000, 4000)
    request.getfixturevalue("no_sampling")
    again = br.load(tmp_path / "full").update(". ~ . - z", iter=3000, file=tmp_path / "smaller")
    assert_frame_equal(again.fixef(), smaller.fixef())
