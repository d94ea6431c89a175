"""Cross-validation against exact answers, comparisons, and criteria in a fit's file."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats
from sklearn.model_selection import KFold, ShuffleSplit
from support import multilevel, planted_fit, run_python, simulated
from workflow import recorded_fit

import bayesreg as br

FLAT = br.set_prior("", class_=["Intercept", "sigma"])


@pytest.fixture(scope="module")
def flat():
    return br.brm("y ~ x", simulated(30), prior=FLAT, seed=1)


@pytest.fixture(scope="module")
def outlying():
    data = simulated(20).set_axis(range(100, 120))
    data.loc[105, ["x", "y"]] = 5, 5.5
    return br.brm("y ~ x", data, prior=FLAT, iter=20_000, seed=1)


def exact_predictive(data, held):
    """Under flat priors, held-out rows follow a multivariate t."""
    matrix = np.column_stack([np.ones(len(data)), data.x])
    inverse, y = np.linalg.pinv(matrix[~held]), data.y[~held]
    freedom = len(y) - 3
    variance = ((y - matrix[~held] @ inverse @ y) ** 2).sum() / freedom
    weights = matrix[held] @ inverse
    return stats.multivariate_t(
        weights @ y, variance * (np.eye(held.sum()) + weights @ weights.T), freedom
    )


def exact_loo(data):
    return np.array([exact_predictive(data, data.index == j).logpdf(data.y[j]) for j in data.index])


def test_loo_is_within_its_monte_carlo_error_of_the_exact_value(flat):
    found = flat.loo().pointwise
    assert (abs(found.elpd_loo - exact_loo(flat.data)) < 4 * found.mcse_elpd_loo).all()


def test_an_influential_row_is_named_and_reloo_mends_it(outlying):
    with pytest.warns(br.CriterionWarning, match=r"1 row \(index 105\).*reloo=True"):
        rough = outlying.loo()
    exact, mended = exact_loo(outlying.data)[5], br.reloo(rough)
    row = mended.pointwise.loc[105]
    assert (
        abs(row.elpd_loo - exact)
        < 4 * row.mcse_elpd_loo
        < abs(rough.pointwise.elpd_loo[105] - exact)
    )
    assert row.influence_pareto_k > 0.7
    assert "after 1 exact refit" in repr(mended)
    assert_frame_equal(mended.pointwise.drop(105), rough.pointwise.drop(105))
    assert_frame_equal(mended.pointwise, outlying.loo(reloo=True).pointwise)
    assert rough.pareto_k_table().Count.sum() == 20
    assert [text.get_text() for text in rough.plot().axes[0].texts] == ["105"]


def test_kfold_against_exact_predictions_alone_and_jointly(flat):
    data, alone = flat.data, flat.kfold(K=3, iter=20_000)
    joint, folds = flat.kfold(K=3, joint=True, iter=20_000), alone.diagnostics.fold
    assert folds.value_counts().tolist() == [10] * 3
    for position, fold in joint.diagnostics.fold.items():
        exact, y = exact_predictive(data, (folds == fold).to_numpy()), data.y[folds == fold]
        each = stats.t(exact.df, exact.loc, np.diag(exact.shape) ** 0.5).logpdf(y)
        assert_allclose(alone.pointwise.elpd_kfold[y.index], each, atol=0.04)
        assert joint.pointwise.elpd_kfold[position] == pytest.approx(exact.logpdf(y), abs=0.06)
    in_sample = special.logsumexp(flat.log_lik(), axis=0) - np.log(4000)
    assert_allclose(alone.pointwise.p_kfold, in_sample - alone.pointwise.elpd_kfold, atol=1e-12)


def test_a_group_that_is_left_out_is_predicted_as_a_new_one():
    data = multilevel(6, 3)
    prior = br.set_prior(["", "constant(1.5)", "constant(2)"], class_=["Intercept", "sd", "sigma"])
    fit = br.brm("y ~ 1 + (1 | g)", data, prior=prior, iter=20_000, seed=1)
    y = data.y.to_numpy().reshape(6, 3)
    others = (y.sum() - y.sum(axis=1)) / 15
    covariance = 4 * np.eye(3) + 2.25 + (2.25 + 4 / 3) / 5
    exact = stats.multivariate_normal(cov=covariance).logpdf(y - others[:, None])
    assert_allclose(fit.kfold(group="g", joint="group").pointwise.elpd_kfold, exact, atol=0.08)
    each = stats.norm(others[:, None], covariance[0, 0] ** 0.5).logpdf(y).ravel()
    assert_allclose(fit.kfold(group="g").pointwise.elpd_kfold, each, atol=0.04)


def test_a_fold_for_each_row_is_exact_leave_one_out(flat):
    assert_allclose(flat.kfold(folds="loo").pointwise.elpd_kfold, exact_loo(flat.data), atol=0.1)


def test_weights_from_marginal_likelihoods_and_from_folds(fit):
    fits = [fit, fit.update(". ~ x")]
    expected = special.softmax([each.bridge_sampler().logml for each in fits])
    assert_allclose(br.model_weights(fits, weights="bma"), expected)
    fits = [each.add_criterion("kfold", K=2) for each in fits]
    expected = special.softmax([x.criteria["kfold"].pointwise.elpd_kfold.sum() for x in fits])
    assert_allclose(br.model_weights(fits, weights="kfold"), expected)


def test_kinds_of_folds(flat):
    def folds(**options):
        return flat.kfold(**options).diagnostics.fold

    labels = simulated(40).g[::-1]  # matched by its index
    assert (pd.crosstab(folds(K=5, folds="stratified", group=labels), labels) == 2).all(axis=None)
    pairs = np.arange(30) // 2
    assert (folds(K=3, folds="grouped", group=pairs).groupby(pairs).nunique() == 1).all()
    assert folds(folds=KFold(3)).tolist() == folds(folds=np.repeat([7, 8, 9], 10)).tolist()
    assert folds(K=2).equals(folds(K=2))
    assert not folds(K=2).equals(folds(K=2, seed=1))


@pytest.mark.usefixtures("no_sampling")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"K": 100}, "cannot be split"),
        ({"folds": "grouped"}, "needs group="),
        ({"folds": [1, 2]}, "a label for each of the fit's 36 rows"),
        ({"folds": [1] * 36}, "no rows are left"),
        ({"folds": ShuffleSplit(3, random_state=0)}, "each row once"),
        ({"group": "g"}, "pass the column itself"),
        ({"K": 3, "group": "x"}, "K is 3, but"),
        ({"folds": "loo", "joint": True}, "single rows"),
        ({"joint": "group"}, "needs group="),
        ({"iters": 100}, "Did you mean 'iter'"),
    ],
)
def test_bad_folds(options, message):
    with pytest.raises(br.ArgumentError, match=message):
        recorded_fit("plain").kfold(**options)


def test_trouble_in_a_refit_is_reported(flat):
    with pytest.warns(br.CriterionWarning, match="2 of 2 refits had problems"):
        flat.kfold(K=2, iter=60)
    data = simulated(30).assign(g=["rare"] + ["common"] * 29)
    fit = br.brm("y ~ 0 + g", data, seed=1)
    with pytest.warns(br.CriterionWarning, match=r"1 of 3 fits failed.*grare"):
        found = fit.kfold(K=3)
    folds = found.diagnostics.fold
    assert found.pointwise.elpd_kfold.isna().equals(folds == folds[0])
    assert found.estimates.Estimate.isna().all()
    with pytest.warns(br.CriterionWarning, match="failed"):
        assert fit.add_criterion("kfold", K=3).criteria == {}


def test_several_fits_give_a_comparison_and_share_their_folds(flat):
    fits = {"line": flat, "level": br.brm("y ~ 1", flat.data, seed=2)}
    for found in (br.loo(fits), br.kfold(*fits.values(), K=3, model_names=list(fits))):
        assert_frame_equal(found.diffs, br.loo_compare(found.loos))
        assert found.diffs.index.tolist() == ["line", "level"]
    with pytest.warns(br.CriterionWarning, match="folds differ"):
        br.loo_compare(flat.kfold(K=2), fits["level"].kfold(K=3))
    with pytest.raises(br.ArgumentError, match="one criterion"):
        br.loo_compare(flat.loo(), flat.kfold(K=2))


@pytest.mark.parametrize("compare", [br.loo, br.waic, br.kfold, br.loo_compare, br.model_weights])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d[1:], "30 rows and to 29"),
        (lambda d: d.assign(y=2 * d.y), "differ in their response"),
        (lambda d: d[::-1], "different orders"),
    ],
)
def test_fits_of_different_observations_are_not_compared(flat, compare, change, message):
    with pytest.raises(br.ArgumentError, match=message):
        compare(flat, flat.update(newdata=change(flat.data)))


def test_a_row_of_weight_zero_adds_nothing():
    data = simulated(30).assign(w=[0] + [1] * 29)
    found = br.brm("y | weights(w) ~ x", data, seed=1).loo()
    assert_allclose(found.pointwise.iloc[0, :4], 0, atol=1e-12)


def test_what_has_no_criteria():
    prior_only = br.brm("y ~ 1", simulated(), sample_prior="only")
    for call, message in [
        (prior_only.loo, "needs posterior draws"),
        (recorded_fit("nominal").bayes_R2, "not defined"),
        (lambda: recorded_fit("plain").loo(moment_match=True), "reloo=True"),
    ]:
        with pytest.raises(br.ArgumentError, match=message):
            call()


def test_bayes_R2_over_many_blocks_of_a_response_far_from_zero():
    data = simulated(500).assign(y=lambda d: d.y + 1e8)
    fit = br.brm("y ~ x", data, seed=1)
    expected = fit.posterior_epred()
    explained, residual = expected.var(axis=1), (data.y.to_numpy() - expected).var(axis=1)
    assert_allclose(fit.bayes_R2(summary=False).R2, explained / (explained + residual), 1e-9)


def test_loo_holds_only_a_block_of_the_log_likelihood():
    noise = 0.02 * np.random.default_rng(0).normal(size=(3, 4, 500))
    values = dict(
        zip(
            ["b_Intercept", "b_x", "sigma"], noise + np.array([1, 2, 1])[:, None, None], strict=True
        )
    )
    planted_fit("y ~ x", simulated(), "gaussian", values).loo()
    fit = planted_fit("y ~ x", simulated(3000), "gaussian", values)
    tracemalloc.start()
    fit.loo()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 2000 * 8 / 2


@pytest.fixture
def saved(tmp_path):
    return br.brm(
        "y ~ x", simulated(), prior=br.set_prior("normal(0, 5)"), seed=1, file=tmp_path / "fit"
    )


def test_criteria_are_kept_in_the_file_by_their_options(saved, tmp_path, monkeypatch):
    names = ["loo", "waic", "kfold", "bayes_R2", "loo_R2", "marglik"]
    with warnings.catch_warnings(action="ignore", category=br.CriterionWarning):
        added = saved.add_criterion(names, K=2)
    saved.add_criterion("kfold", K=3)  # through the older object, which must not drop the others
    assert saved.criteria == {}
    before = (tmp_path / "fit.nc").stat().st_mtime_ns
    again = br.brm(
        "y ~ x", simulated().set_axis(range(1, 61)), prior=saved.prior, file=tmp_path / "fit"
    )
    assert set(again.criteria) == set(names)
    for name in (
        "comparison.recipes.left_out",
        "comparison.refits.sampled",
        "evidence.bridge.log_marginal_likelihood",
    ):
        monkeypatch.setattr(f"bayesreg.{name}", lambda *_: pytest.fail("it was computed again"))
    assert_frame_equal(
        again.loo().pointwise, added.criteria["loo"].pointwise.set_axis(range(1, 61))
    )
    assert_frame_equal(again.kfold(K=2).estimates, added.criteria["kfold"].estimates)
    assert_frame_equal(again.loo_R2(), added.loo_R2())
    assert again.criteria["kfold"].diagnostics.fold.max() == 3
    assert again.bridge_sampler().logml == added.criteria["marglik"].logml
    again.add_criterion("loo")
    assert (tmp_path / "fit.nc").stat().st_mtime_ns == before
    for call in (lambda: again.kfold(K=4), lambda: again.add_criterion("loo", overwrite=True)):
        with pytest.raises(pytest.fail.Exception, match="computed again"):
            call()


def test_kept_criteria_are_compared_without_loading_a_sampler(saved, tmp_path):
    saved.add_criterion("loo")
    code = (
        "import sys, bayesreg as br; fit = br.load('fit'); print(fit.loo(), br.loo_compare(fit, fit));"
        "assert not {'pytensor', 'scipy.stats', 'matplotlib', 'sklearn'} & set(sys.modules)"
    )
    assert "elpd_diff" in run_python(code, cwd=tmp_path).stdout


def test_a_refit_drops_the_criteria_and_the_old_fit_cannot_overwrite_it(saved, tmp_path):
    saved.add_criterion("loo")
    newer = br.brm("y ~ x + z", simulated(), seed=1, file=tmp_path / "fit", silent=2)
    with pytest.warns(br.CacheWarning, match="now holds another fit"):
        assert "bayes_R2" in saved.add_criterion("bayes_R2").criteria
    assert br.load(tmp_path / "fit").criteria == newer.criteria == saved.update().criteria == {}
    assert "b_z" in br.load(tmp_path / "fit").variables()


def test_a_kept_criterion_warns_each_time(outlying, tmp_path):
    with pytest.warns(br.CriterionWarning):
        outlying.add_criterion("loo", file=tmp_path / "other")
    with pytest.warns(br.CriterionWarning, match="index 105"):
        br.load(tmp_path / "other").loo()


def test_naming_the_file_merges_too_and_spares_another_fit(saved, tmp_path):
    for options in ({"K": 2}, {"K": 3}, {"K": 2}):
        saved.add_criterion("kfold", **options)
    saved.add_criterion("bayes_R2", file=tmp_path / "fit")
    with pytest.warns(br.CacheWarning, match="another fit"):
        saved.update(seed=2).add_criterion("loo", file=tmp_path / "fit")
    criteria = br.load(tmp_path / "fit").criteria
    assert (set(criteria), criteria["kfold"].diagnostics.fold.max()) == ({"kfold", "bayes_R2"}, 2)


def test_a_plain_loo_does_not_displace_a_mended_one(outlying):
    with pytest.warns(br.CriterionWarning):
        fit = outlying.add_criterion("loo", reloo=True).add_criterion("loo")
    assert not fit.criteria["loo"].problems


def test_sorted_outcomes_do_not_hide_that_the_rows_differ():
    data = simulated().assign(y=np.arange(60) // 30)
    fit = br.brm("y ~ x", data, "bernoulli", seed=1)
    with pytest.raises(br.ArgumentError, match="different orders"):
        br.loo(fit, fit.update(newdata=data.sort_values(["y", "x"], ignore_index=True)))
    with pytest.raises(br.ArgumentError, match="kept different rows"):
        br.loo(fit.update(newdata=data.drop(1)), fit.update("y ~ z", data.drop(2)))


def test_a_level_that_a_refit_never_sees_is_named():
    with pytest.warns(br.CriterionWarning, match="No row of g 'a' was left"):
        br.brm("y ~ g", simulated(), prior=br.set_prior("normal(0, 5)"), seed=1).kfold(group="g")
