"""A pooled fit treats its data sets alike, and pairs each one's rows with its own draws."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import simulated

import bayesreg as br
from bayesreg.batches.shared_model import specify_data_sets
from bayesreg.specification.building import specify

FRAMES = [
    simulated().assign(x=lambda data, k=k: (1 + k) * data.x + k * data.z + 3 * k) for k in range(3)
]


@pytest.fixture(scope="module")
def fits():
    return br.brm_multiple("y ~ x + g", FRAMES, combine=False, chains=2, seed=1)


@pytest.fixture(scope="module", params=["combined", "loaded"])
def pooled(request, fits, tmp_path_factory):
    fit = br.combine_models(fits, check_data=False)
    if request.param == "loaded":
        fit.save(path := tmp_path_factory.mktemp("pooled") / "fit")
        return br.load(path)
    return fit


@pytest.mark.parametrize(
    "compute_draws",
    [
        lambda fit: fit.posterior_epred(),
        lambda fit: fit.residuals(method="posterior_epred", summary=False),
        lambda fit: fit.avg_predictions(by="g").draws,
        lambda fit: fit.avg_comparisons("x", comparison="ratio").draws,
        lambda fit: fit.avg_slopes().draws,
        lambda fit: fit.emmeans("g").draws,
    ],
)
def test_each_data_set_goes_with_its_own_draws(fits, pooled, compute_draws):
    assert_allclose(compute_draws(pooled), np.concatenate(list(map(compute_draws, fits))), 1e-6)


def test_selected_draws_keep_their_order_and_their_rows(fits, pooled):
    draw_ids = np.array([4001, 3, 2002])
    expected = np.concatenate([fit.posterior_epred() for fit in fits])[draw_ids - 1]
    assert_allclose(pooled.posterior_epred(draw_ids=draw_ids), expected)
    assert_allclose(pooled.avg_predictions(draw_ids=draw_ids).draws[:, 0], expected.mean(axis=1))
    table = pooled.epred_draws(draw_ids=draw_ids)
    assert_allclose(table.x[:3], [FRAMES[index].x[0] for index in (2, 0, 1)])


def test_a_grid_covers_all_data_sets(pooled):
    effects, stacked = pooled.conditional_effects(resolution=2), pd.concat(FRAMES)
    assert_allclose(effects["x"].x, [stacked.x.min(), stacked.x.max()])
    assert_allclose(effects["g"].x, stacked.x.mean())
    assert len(effects.plot(points=True).axes) == 2


def test_another_order_gives_the_same_draws(fits):
    reordered = br.brm_multiple("y ~ x + g", FRAMES[::-1], combine=False, chains=2, seed=1)
    for fit, other in zip(fits, reordered[::-1], strict=True):
        assert_array_equal(fit.as_draws_df(), other.as_draws_df())


def test_a_fit_without_the_other_rows_refuses_what_needs_them(pooled):
    old = replace(pooled, pooled_data=())
    for call in (old.fitted, old.epred_draws, old.avg_predictions, lambda: old.emmeans("g")):
        with pytest.raises(br.ArgumentError, match="rows of all 3"):
            call()
    assert_allclose(
        old.avg_slopes(newdata=FRAMES[0]).draws, pooled.avg_slopes(newdata=FRAMES[0]).draws, 1e-6
    )


def test_data_sets_with_other_rows_have_averages_but_no_fitted_values():
    fits = br.brm_multiple("y ~ x + g", [FRAMES[0], FRAMES[1][5:]], combine=False, chains=2, seed=1)
    pooled = br.combine_models(fits, check_data=False)
    expected = np.concatenate([fit.posterior_epred().mean(axis=1) for fit in fits])
    assert_allclose(pooled.avg_predictions().draws[:, 0], expected)
    with pytest.raises(br.ArgumentError, match="same observations"):
        pooled.fitted()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("formula", "family", "changes", "name"),
    [
        ("y ~ g", None, {"g": {"c": "a"}}, "'gc'"),
        ("y ~ g", None, {"g": {"a": "b"}}, "'gb'"),
        ("y ~ x * g", None, {"g": {"c": "a"}}, "'gc'"),
        (br.bf("y ~ 1", "sigma ~ g"), None, {"g": {"c": "a"}}, "'sigma_gc'"),
        ("y ~ mo(k):g", None, {"g": {"c": "a"}}, "'mok:gc'"),
        ("y ~ mo(k)", None, {"k": {4: 3}}, "'mok'"),
        ("y ~ s(k, k = 3)", None, {"k": {2: 1, 3: 1, 4: 1}}, "'sk_1'"),
        ("k ~ cs(g)", "acat", {"g": {"c": "a"}}, "'gc"),
        ("y ~ k", None, {"k": {2: 1, 3: 1, 4: 1}}, "'k'"),
        ("y | weights(k - 1) ~ I(k > 3)", None, {"k": {4: 1}}, "'Ik>3TRUE'"),
    ],
)
def test_a_coefficient_that_one_data_set_cannot_identify(formula, family, changes, name, order):
    complete = simulated().assign(k=np.resize([1, 2, 3, 4], 60))
    with pytest.raises(br.ModelError, match=f"in data set {1 + (order > 0)}, .*{name}"):
        br.brm_multiple(formula, [complete, complete.replace(changes)][::order], family)


def test_a_proper_prior_stands_for_a_level_without_rows():
    frames = [FRAMES[0].replace("c", "a"), FRAMES[0]]
    fit = br.brm_multiple(
        "y ~ x + g", frames, prior=br.set_prior("normal(0, 1)"), combine=False, seed=1
    )[0]
    assert fit.fixef().loc["gc", "Est.Error"] == pytest.approx(1, abs=0.1)


def test_copies_of_one_data_set_learn_what_it_learns():
    formula = "y ~ scale(x) + poly(z, 2) + ns(x * z, df = 3) + g"
    (model, _), _ = specify_data_sets(formula, [FRAMES[0]] * 2, None, None)
    expected = specify(formula, FRAMES[0])[0]
    assert model.learned == expected.learned
    assert model.default_priors.rows == expected.default_priors.rows


def test_rows_of_weight_0_teach_the_shared_model_nothing():
    frame = FRAMES[0].assign(w=np.resize([0, 1, 2], 60), g=np.resize(list("cabcba"), 60))
    formula = "y | weights(w) ~ scale(x) + g"
    with pytest.warns(br.DataWarning, match="Dropped 20 rows of weight 0"):
        (model, rows), _ = specify_data_sets(formula, [frame] * 2, None, None)
    expected = specify(formula, frame[frame.w > 0])[0]
    assert (model.learned, model.size, len(rows)) == (expected.learned, expected.size, 40)


def test_the_shared_model_covers_all_data_sets_in_any_order():
    frames = [
        frame.assign(y=np.exp(frame.y) + index, k=np.resize(np.arange(3 + index), 60))
        for index, frame in enumerate(FRAMES)
    ]
    formula = "y ~ scale(x) + poly(x, 2):g + s(z, k = 4) + mo(k)"
    forward, backward = (
        [model for model, _ in specify_data_sets(formula, data, "shifted_lognormal", None)]
        for data in (frames, frames[::-1])
    )
    assert forward == backward[::-1]
    assert "simo_mok1[4]" in [key.label for key in forward[0].keys]
    for model, frame in zip(forward, frames, strict=True):
        (ndt,) = model.positions(key for key in model.parameters if key.class_ == "ndt")
        assert model.joint_prior.upper[ndt] == frame.y.min()


@pytest.mark.parametrize("formula", ["y ~ me(x, s)", "y ~ x + ar(t)", "y ~ x + ar()", "y ~ . - t"])
def test_terms_that_are_bound_to_rows_are_those_of_one_data_set(formula):
    frames = [frame.assign(s=frame.z.abs() + 0.1, t=range(60)) for frame in FRAMES]
    model, expected = (
        specify_data_sets(formula, frames, None, None)[1][0],
        specify(formula, frames[1])[0],
    )
    assert (model.parameters, model.learned, model.size) == (
        expected.parameters,
        expected.learned,
        60,
    )


def test_bad_data_sets_are_named():
    with pytest.raises(br.DataError, match=r"(?s)in data set 2, .*index 7"):
        br.brm_multiple(
            "y ~ log(x)",
            [
                FRAMES[0].assign(x=1.0 + FRAMES[0].index),
                FRAMES[0].assign(x=abs(7.0 - FRAMES[0].index)),
            ],
        )
    frames = [
        FRAMES[0].assign(g=pd.Categorical(FRAMES[0].g, list(order))) for order in ("abc", "cba")
    ]
    with pytest.raises(br.DataError, match="order the categories of 'g'"):
        br.brm_multiple("y ~ g", frames)
