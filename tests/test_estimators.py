"""The scikit-learn estimators."""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import multilevel, run_python, simulated

import bayesreg as br

SHORT = {"chains": 1, "iter": 300, "random_state": 0}


@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
@parametrize_with_checks([br.BayesianRegressor(**SHORT), br.BayesianClassifier(**SHORT)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_regressor_agrees_with_least_squares_and_its_intervals_cover():
    train, test = simulated(400), simulated(2000, seed=1)
    X, new = train[["x", "z"]] * [1e-4, 1e4], test[["x", "z"]] * [1e-4, 1e4]
    model = br.BayesianRegressor(random_state=0).fit(X, train.y)
    mean, sd = model.predict(new, return_std=True)
    assert_allclose(mean, LinearRegression(tol=1e-12).fit(X, train.y).predict(new), atol=0.02)
    assert sd.mean() == pytest.approx((train.y - model.predict(X)).std(), rel=0.02)
    low, high = model.predict_interval(new, 0.8).T
    assert_allclose(high - low, 2 * stats.norm.ppf(0.9) * sd, rtol=0.08)
    assert test.y.between(low, high).mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("classes", [["no", "yes"], ["z", "a b", "10"]])
def test_the_classifier_agrees_with_logistic_regression(classes):
    data = simulated(600)
    y = np.array(classes)[pd.qcut(data.x + 2 * data.z, len(classes), labels=False)]
    model = br.BayesianClassifier(random_state=0).fit(data[["x"]], y)
    expected = LogisticRegression(C=1e6).fit(data[["x"]], y).predict_proba(data[["x"]])
    assert_allclose(model.predict_proba(data[["x"]]), expected, atol=0.015)
    low, high = np.moveaxis(model.predict_interval(data[["x"]]), -1, 0)
    assert ((low < expected) & (expected < high)).all()


def test_classes_keep_their_labels_and_their_declared_order():
    data, ranks = simulated(300), ["low", "medium", "high"]
    X, y = data[["x"]], pd.qcut(data.y, 3, labels=ranks)
    model = br.BayesianClassifier(family="cumulative", random_state=0).fit(X, y)
    assert model.predict(pd.DataFrame({"x": [-2, 0, 2]})).tolist() == ranks
    model = br.BayesianClassifier(family=br.categorical(refcat="medium"), random_state=0).fit(X, y)
    assert model.fit_.fixef().Estimate["muhigh_x"] > 0 > model.fit_.fixef().Estimate["mulow_x"]
    with (
        pytest.warns(br.DataWarning),
        pytest.raises(br.DataError, match="only in rows with missing"),
    ):
        br.BayesianClassifier("~ x", random_state=0).fit(X.mask(y == "low"), y)


def test_a_target_without_noise():
    X = simulated()[["x", "z"]]
    assert_allclose(
        br.BayesianRegressor(random_state=0).fit(X, X.x - X.z).predict(X), X.x - X.z, atol=1e-5
    )


def test_a_formula_with_groups_that_training_never_saw():
    data = multilevel()
    model = br.BayesianRegressor("~ x + (1 | g)", random_state=0)
    X = data[["x", "g"]]
    within, between = (
        cross_val_score(model, X, data.y, groups=groups, cv=GroupKFold(4)).mean()
        for groups in (np.arange(80) % 8, data.g)
    )
    assert within > between > 0
    with pytest.raises(br.FormulaError, match="stands for y"):
        model.set_params(formula="x ~ g").fit(X, data.y)


def test_stated_priors_stay_and_the_rest_are_scaled():
    data = simulated()
    model = br.BayesianRegressor(
        "out ~ x + z", prior=br.set_prior("normal(7, 1)", coef="x"), random_state=0
    )
    table = model.fit(data[["x", "z"]], data.y).fit_.prior.set_index("coef").prior
    assert table["x"] == "normal(7, 1)"
    assert table["z"] == f"normal(0, {2.5 * data.y.std() / data.z.std():.6g})"


@pytest.mark.slow
def test_a_parallel_search_over_a_pipeline_compiles_once(tmp_path):
    code = """
import numpy as np, bayesreg as br
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
X = np.random.default_rng(0).normal(size=(60, 4))
pipeline = make_pipeline(StandardScaler(), br.BayesianRegressor(random_state=0))
grid = {"bayesianregressor__prior_scale": [0.01, 2.5]}
search = GridSearchCV(pipeline, grid, n_jobs=2, error_score="raise")
print(search.fit(X[:, :3], X.sum(axis=1)).best_params_)
"""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nif 'bayesreg.sampling.compiler' in sys.orig_argv:\n"
        f"    open({str(tmp_path / 'log')!r}, 'a').write('x')"
    )
    environment = os.environ | {
        "BAYESREG_CACHE_DIR": str(tmp_path / "cache"),
        "PYTHONPATH": str(tmp_path),
    }
    assert "2.5" in run_python(code, env=environment).stdout
    assert (tmp_path / "log").read_text() == "x"


def test_n_jobs_does_not_change_the_scores():
    data = simulated()
    pipeline = make_pipeline(StandardScaler(), br.BayesianClassifier(random_state=0))
    grid = {"bayesianclassifier__prior_scale": [0.1, 2.5]}
    scores = [
        GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2, n_jobs=jobs)
        .fit(data[["x", "z"]], data.y > 1)
        .cv_results_["mean_test_score"]
        for jobs in (1, 2)
    ]
    assert_allclose(*scores, rtol=1e-10)
    assert scores[0][1] > scores[0][0]
