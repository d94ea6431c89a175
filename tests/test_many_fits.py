"""Executors, resuming, imputed data and design analysis."""

import multiprocessing
import os
import pickle
import signal
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from support import (
    assert_mean,
    draws_of,
    exact_flat_posterior,
    multilevel,
    planted_fit,
    row,
    simulated,
)

import bayesreg as br
from bayesreg.comparison import refits

FLAT = br.set_prior("", class_=["Intercept", "sigma"])


@pytest.fixture(scope="module")
def grouped():
    return br.brm("y ~ x + (1 | g)", multilevel(), seed=1)


@pytest.fixture(scope="module")
def serial(grouped):
    return grouped.kfold(K=6).pointwise


def assert_identical(one, other):
    assert_frame_equal(one, other, check_exact=True)


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_the_executor_never_changes_the_result(grouped, serial, kind):
    spawning = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(3) if kind == "threads" else ProcessPoolExecutor(2, spawning) as pool:
        assert_identical(grouped.kfold(K=6, executor=pool).pointwise, serial)


@pytest.mark.slow
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_dask_cluster_gives_the_same_also_if_a_worker_is_killed(
    grouped, serial, is_killed, tmp_path, monkeypatch
):
    from distributed import Client, LocalCluster

    from bayesreg.batches import journal

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options, local_directory=tmp_path) as cluster, Client(cluster) as client:
        workers, append, finished = client.run(os.getpid), journal._append, []

        def kill_after_two(*entry):
            append(*entry)
            finished.append(entry)
            if is_killed and len(finished) == 2:
                busy = [address for address, tasks in client.processing().items() if tasks]
                os.kill(workers[busy[0]], signal.SIGKILL)

        monkeypatch.setattr(journal, "_append", kill_after_two)
        assert_identical(
            grouped.kfold(K=6, executor=client, file=tmp_path / "cv").pointwise, serial
        )
        assert (client.run(os.getpid) == workers) != is_killed


def test_an_interrupted_run_resumes(grouped, serial, tmp_path, monkeypatch):
    sampled, calls = refits.sampled, []

    def counted(request):
        calls.append(request)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return sampled(request)

    monkeypatch.setattr(refits, "sampled", counted)
    with pytest.raises(KeyboardInterrupt):
        grouped.kfold(K=6, file=tmp_path / "cv")
    path = tmp_path / "cv.jsonl"
    path.write_bytes(path.read_bytes()[:-30])  # the third result was cut short
    assert_identical(grouped.kfold(K=6, file=path).pointwise, serial)
    assert_identical(grouped.kfold(K=6, file=path).pointwise, serial)
    assert len(calls) == 4 + 4
    grouped.update(newdata=grouped.data.assign(y=lambda d: d.y + (d.index == 0))).kfold(
        K=2, file=path
    )
    assert len(calls) == 10


def test_another_file_is_not_taken_for_a_journal(grouped, tmp_path):
    (tmp_path / "mine.jsonl").write_text('{"a": 1}\n')
    with pytest.raises(br.SavedFitError, match="left as it is"):
        grouped.kfold(file=tmp_path / "mine")
    assert (tmp_path / "mine.jsonl").read_text() == '{"a": 1}\n'


class LosesTheSecond(Executor):
    count = 0

    def submit(self, function, *arguments):
        future, self.count = Future(), self.count + 1
        if self.count == 2:
            future.set_exception(ConnectionError("lost"))
        else:
            future.set_result(function(*pickle.loads(pickle.dumps(arguments))))
        return future


def imputed(count=3):
    frames = [simulated(30) for _ in range(count)]
    for j, frame in enumerate(frames):
        frame.loc[:5, "x"] += j
    return frames


def test_pooled_draws_are_the_mixture_of_the_exact_posteriors():
    fit = br.brm_multiple("y ~ x", imputed(), prior=FLAT, seed=1)
    exact = [exact_flat_posterior(np.c_[np.ones(30), d.x], d.y.to_numpy()) for d in imputed()]
    for j, label in enumerate(["b_Intercept", "b_x"]):
        for draws, own in zip(draws_of(fit, label).reshape(3, -1), exact, strict=True):
            assert_mean(draws < own[j].ppf(0.2), 0.2)
    assert (fit.nchains(), fit.data_sets) == (12, 3)
    assert fit.rhat().max() < 1.01
    assert "pooled over 3 data sets" in " ".join(repr(fit).split())
    for call in (
        fit.loo,
        fit.log_lik,
        fit.bayes_R2,
        fit.kfold,
        fit.bridge_sampler,
        fit.update,
        fit.powerscale_sensitivity,
    ):
        with pytest.raises(br.ArgumentError, match="this one pools 3"):
            call()


def test_a_point_hypothesis_uses_the_pooled_draws_and_not_the_first_data_set():
    prior = br.set_prior("normal(0, 2)")
    fits = br.brm_multiple("y ~ x", imputed(), prior=prior, combine=False, seed=1)
    each = [row(fit, "x = 1.3")["Evid.Ratio"] for fit in fits]
    pooled = row(br.combine_models(fits, check_data=False), "x = 1.3")["Evid.Ratio"]
    assert pooled == pytest.approx(np.mean(each), rel=0.1)
    assert pooled != pytest.approx(each[0], rel=0.3)


def test_a_failed_fit_loses_no_other_and_only_it_is_run_again(tmp_path):
    options = {"formula": "y ~ x", "data": imputed(), "seed": 1, "file": tmp_path / "imputed"}
    with pytest.raises(br.SamplingError, match=r"1 of 3 fits failed \('2'\).*lost") as caught:
        br.brm_multiple(**options, executor=LosesTheSecond())
    assert len(caught.value.fits) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["imputed-1.nc", "imputed-3.nc"]
    resumed = br.brm_multiple(**options, executor=(executor := LosesTheSecond()))
    assert executor.count == 1
    assert_identical(
        resumed.as_draws_df(), br.brm_multiple(**options | {"file": None}).as_draws_df()
    )
    resumed.save(tmp_path / "pooled")
    assert br.load(tmp_path / "pooled").data_sets == 3


def test_prior_sensitivity_reports_a_failed_refit(fit):
    priors = {name: br.set_prior(f"normal(0, {name})") for name in "123"}
    with pytest.warns(br.ConvergenceWarning, match="1 of 3 fits failed"):
        assert list(fit.prior_sensitivity(priors, executor=LosesTheSecond()).fits) == [
            "original",
            "1",
            "3",
        ]


@pytest.mark.parametrize("family", ["gaussian", "cumulative"])
def test_combined_fits_predict_as_their_parts_do(family):
    frames = [
        frame.assign(y=pd.qcut(frame.y + 3 * frame.z, 3, labels=False) + 1) for frame in imputed(2)
    ]
    fits = [br.brm("y ~ x", frame, family, seed=j) for j, frame in enumerate(frames)]
    new = {"x": [-1, 2]}
    combined = br.combine_models(*fits, check_data=False)
    assert_allclose(
        combined.posterior_epred(new),
        np.concatenate([x.posterior_epred(new) for x in fits]),
        atol=1e-12,
    )


def test_more_chains_for_one_data_set_and_what_cannot_be_combined(fit):
    combined = br.combine_models(fit, fit.update(seed=2))
    assert (combined.ndraws(), combined.data_sets) == (8000, 1)
    assert combined.diagnostics.ess_bulk["sigma"] > 1.5 * fit.diagnostics.ess_bulk["sigma"]
    other_data = fit.update(newdata=simulated(seed=1))
    for other, options, message in [
        (fit.update(chains=2), {}, "repeats the draws"),
        (fit.update(". ~ x"), {}, "formulas"),
        (fit.update(prior=br.set_prior("normal(0, 1)")), {}, "priors"),
        (fit.update(iter=1500), {}, "length"),
        (fit.update(newdata=simulated().assign(y=lambda d: -d.y)), {}, "check_data=False"),
        (other_data, {"check_data": False}, r"scale\(\)"),
    ]:
        with pytest.raises(br.ArgumentError, match=message):
            br.combine_models(fit, other, **options)


def planned(effect):
    data = {"y": np.zeros(40), "arm": [0, 1] * 20}
    prior = br.set_prior(
        [effect, "normal(0, 1)", "constant(1)"], class_=["b", "Intercept", "sigma"]
    )
    return br.brm("y ~ arm", data, prior=prior, sample_prior="only", seed=1)


@pytest.mark.slow
def test_a_design_with_integer_weights_equals_the_repeated_rows():
    prior = br.set_prior(
        ["constant(0.5)", "normal(0, 1)", "constant(1)"], class_=["b", "Intercept", "sigma"]
    )
    data = pd.DataFrame({"y": 0.0, "arm": [0, 1], "w": 20})
    options = {"prior": br.set_prior("constant(1)", class_="sigma"), "nsim": 3, "chains": 2}
    weighted, repeated = (
        br.brm("y | weights(w) ~ arm", rows, prior=prior, sample_prior="only", seed=1)
        for rows in (data, data.loc[data.index.repeat(20)].assign(w=1))
    )
    pd.testing.assert_frame_equal(
        weighted.design_analysis("arm > 0", **options).studies,
        repeated.design_analysis("arm > 0", **options).studies,
    )
    with pytest.raises(br.ArgumentError, match="whole numbers"):
        weighted.design_analysis("arm > 0", data.assign(w=0.5), **options)


def assert_share(found, outcome, expected):
    share, _, count = found.to_frame().droplevel(0).loc[outcome]
    assert stats.binomtest(round(share * count), int(count), expected).pvalue > 0.001


def test_power_is_that_of_the_z_test_under_a_flat_prior():
    found = planned("constant(0.5)").design_analysis(
        "arm > 0", prior=br.set_prior("constant(1)", class_="sigma"), nsim=200, chains=2
    )
    assert_share(
        found, "Accepted, if it holds", stats.norm.sf(stats.norm.ppf(0.95) - 0.5 / 0.1**0.5)
    )
    assert found.studies.Holds.all()


def test_under_the_design_prior_decisions_are_as_often_wrong_as_their_posteriors_say(tmp_path):
    fit, options = planned("normal(0, 0.5)"), {"go_above": 0.7, "chains": 2, "file": tmp_path / "d"}
    found = fit.design_analysis("arm > 0", nsim=200, **options)
    # The posterior mean is normal before the study, and the posterior SD is known.
    posterior_sd = (1 / 0.25 + 1 / 0.1) ** -0.5
    threshold = stats.norm.ppf(0.7) * posterior_sd
    assert_share(found, "Accepted", stats.norm(0, (0.25 - posterior_sd**2) ** 0.5).sf(threshold))
    assert_share(
        found, "Wrong, if accepted", 1 - found.studies.query("Accepted")["Post.Prob"].mean()
    )
    fewer = fit.design_analysis(
        "arm > 0", nsim=20, executor=(executor := LosesTheSecond()), **options
    )
    assert executor.count == 0
    assert_identical(fewer.studies, found.studies[:20])


def test_a_planned_study_may_have_new_groups_and_labelled_outcomes():
    data = multilevel().assign(y=lambda d: np.where(d.y > 1, "yes", "no"))
    prior = br.set_prior(
        ["constant(2)", "normal(0, 0.3)", "normal(0, 0.3)"], class_=["b", "Intercept", "sd"]
    )
    fit = br.brm("y ~ x + (1 | g)", data, "bernoulli", prior, sample_prior="only", seed=1)
    design = {"x": np.tile([-1, 1], 300), "g": np.arange(600) // 30}
    found = fit.design_analysis("x > 0", design, br.set_prior("normal(0, 3)"), nsim=3)
    assert_allclose(found.studies.Estimate, 2, atol=0.5)


def test_a_planned_study_keeps_the_pilots_levels_and_scalings():
    arms = ["placebo", "drug", "high"]
    data = simulated(300).assign(arm=pd.Categorical(arms * 100, arms))
    pilot = br.brm("y ~ arm + scale(x)", data.assign(y=data.y + np.tile([0, 3, 1.5], 100)), seed=1)
    plan = {"arm": arms * 1000, "x": np.linspace(-0.6, 0.6, 3000)}
    found = pilot.design_analysis({"arm": "armhigh > 0", "x": "scalex > 0"}, plan, nsim=3).studies
    assert found.Hypothesis.tolist() == ["arm", "x"] * 3
    assert_allclose(found.Estimate, found.Truth, atol=0.25)
    with pytest.raises(br.ArgumentError, match="every level"):
        pilot.design_analysis("armhigh > 0", {"arm": arms[1:] * 5, "x": range(10)})
    with pytest.raises(br.ArgumentError, match="know the answer"):
        planned("constant(0.1)").design_analysis("arm > 0")


def test_a_category_that_a_study_lacks_keeps_its_threshold():
    values = {"b_x": 0, "b_Intercept[1]": -9, "b_Intercept[2]": 1}
    data = simulated().assign(y=pd.Categorical(["c", "a", "b"] * 20, ["c", "a", "b"], ordered=True))
    world = planted_fit("y ~ x", data, "cumulative", values)
    found = world.design_analysis(
        "Intercept[1] < 0", nsim=2, chains=4, iter=2000, control={"adapt_delta": 0.95}
    )
    assert (found.studies.Estimate < -3).all()


def test_each_study_draws_its_own_group_effects(grouped):
    same, other = (
        grouped.design_analysis("Intercept > 0", grouped.data.assign(g=labels), nsim=3).studies
        for labels in (grouped.data.g, "new " + grouped.data.g)
    )
    assert_identical(same, other)
