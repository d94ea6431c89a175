"""Criteria, conditional effects, marginal means and averages against R's, on the same draws."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from workflow import RECORDED, case_id, recorded_fit

import bayesreg as br

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayesreg.CriterionWarning", "ignore::bayesreg.DataWarning"
)
FITS = pytest.mark.parametrize("name", RECORDED["fits"])
LOGGED_COLUMNS = {"distributional": ["z"], "poisson": ["expo"]}
# brms's R2 ignores weights() and cens(), and is of counts under trials().
WITH_R2 = pytest.mark.parametrize(
    "name", sorted(RECORDED["fits"].keys() - {"nominal", "binomial", "censored", "three_way"})
)


def options_of(case):
    return dict(case["options"] or {})


def remove_row_weights(name):
    """R ignores weights() and trials() in its grids, which is right where they are constant."""
    fit = recorded_fit(name)
    if name == "three_way":
        return replace(fit, rows=fit.rows.assign(z=fit.rows.z.mean()))
    return replace(fit, rows=fit.rows.assign(size=100)) if name == "binomial" else fit


def compute_arithmetic_means(name):
    """R holds a number at its arithmetic mean even if it enters by its logarithm."""
    return {
        column: [recorded_fit(name).rows[column].mean()] for column in LOGGED_COLUMNS.get(name, ())
    }


@FITS
def test_loo_and_waic(name):
    fit, case = recorded_fit(name), RECORDED["fits"][name]
    found = fit.loo()
    assert list(found.pointwise) == list(case["loo_pointwise"])
    assert_allclose(found.diagnostics, pd.DataFrame(case["diagnostics"]), 1e-6, 1e-8)
    assert_allclose(found.pointwise, pd.DataFrame(case["loo_pointwise"]), 1e-6, 1e-8)
    assert_allclose(found.estimates, case["loo"], 0, 1e-6)
    assert_allclose(fit.waic().estimates, case["waic"], 0, 1e-6)


@WITH_R2
def test_bayes_R2(name):
    assert_allclose(
        recorded_fit(name).bayes_R2().iloc[0], RECORDED["fits"][name]["bayes_R2"], 0, 1e-8
    )


@WITH_R2
def test_loo_R2_within_the_error_of_two_bootstraps(name):
    mean, sd, *_ = RECORDED["fits"][name]["loo_R2"]
    found = recorded_fit(name).loo_R2().iloc[0]
    assert found.Estimate == pytest.approx(mean, abs=4 * sd * (2 / 600) ** 0.5 + 1e-3)
    assert found["Est.Error"] == pytest.approx(sd, rel=0.25, abs=0.01)


def three_fits():
    return {name: recorded_fit(name) for name in ("gaussian", "plain", "distributional")}


def test_loo_compare():
    expected = pd.DataFrame(RECORDED["compared"]["table"]).set_index("model")
    pd.testing.assert_frame_equal(br.loo_compare(three_fits()), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "error"), [("loo", 1e-8), ("waic", 1e-8), ("stacking", 1e-3), ("pseudobma", 0.07)]
)
def test_model_weights(kind, error):
    found = br.model_weights(three_fits(), weights=kind)
    assert_allclose(found, RECORDED["compared"]["weights"][kind], 0, error)


@pytest.mark.parametrize("case", RECORDED["effects"], ids=case_id)
def test_conditional_effects(case):
    fit, options = remove_row_weights(case["fit"]), options_of(case)
    if case["fit"] == "distributional":
        options["int_conditions"] = {"z": lambda z: np.linspace(z.min(), z.max(), 3)}
    if "conditions" in options:
        options["conditions"] = pd.DataFrame(options["conditions"]).assign(
            cond__=lambda d: d.index + 1
        )
    options.setdefault("conditions", compute_arithmetic_means(case["fit"]) or None)
    found = fit.conditional_effects(resolution=3, **options)
    assert list(found) == list(case["tables"])
    for effect, expected in case["tables"].items():
        ours, theirs = found[effect], pd.DataFrame(expected)
        assert len(ours) == len(theirs)
        # brms also carries the terms' own columns, such as log(z), and has no values for unused ones.
        for column in theirs.dropna(axis=1).columns.intersection([*fit.data, *ours]):
            if theirs[column].dtype.kind in "if":
                assert_allclose(
                    ours[column].astype(float), theirs[column], 1e-8, 1e-9, err_msg=column
                )
            else:
                assert (
                    ours[column].astype(str).str.lower().tolist()
                    == theirs[column].astype(str).str.lower().tolist()
                )


@pytest.mark.parametrize("case", [x for x in RECORDED["effects"] if not x["options"]], ids=case_id)
def test_the_points_of_conditional_effects(case):
    figure = recorded_fit(case["fit"]).conditional_effects(resolution=3).plot(points=True)
    counts = [
        sum(len(x.get_xdata()) for x in panel.lines if x.get_alpha() == 0.5)
        for panel in figure.axes
    ]
    assert counts == list(case["points"].values())


@pytest.mark.parametrize("case", RECORDED["means"], ids=case_id)
def test_marginal_means_and_their_contrasts(case):
    options = options_of(case)
    options["at"] = compute_arithmetic_means(case["fit"]) | options.get("at", {})
    means = remove_row_weights(case["fit"]).emmeans(case["specs"], **options)
    results = {
        "means": means,
        "pairs": means.pairs(),
        "controls": means.contrast("trt.vs.ctrl"),
        "consecutive": means.contrast("consec"),
        "deviations": means.contrast(),
    }
    for name, result in results.items():
        ours, theirs = result.to_frame(), pd.DataFrame(case[name])
        assert ours.iloc[:, :-3].to_dict("list") == theirs.iloc[:, :-3].to_dict("list")
        assert_allclose(ours.iloc[:, -3], theirs.iloc[:, -3], 1e-8, 1e-9)
        if name == "means" or "level" not in options_of(case):  # R's contrasts go back to 95%
            # Rounded draws can give several shortest intervals.
            widths = [table.iloc[:, -1] - table.iloc[:, -2] for table in (ours, theirs)]
            assert_allclose(*widths, 1e-7)


@pytest.mark.parametrize("case", RECORDED["averages"], ids=case_id)
def test_average_predictions_comparisons_and_slopes(case):
    ours = getattr(recorded_fit(case["fit"]), case["call"])(**options_of(case)).to_frame()
    theirs, numbers = pd.DataFrame(case["table"]), ["estimate", "conf.low", "conf.high"]
    if case["fit"] == "binomial":  # R's averages are per row, and ours per trial
        theirs[numbers] /= recorded_fit("binomial").rows["size"].mean()
    keys = [name for name in ours if name not in (*numbers, "contrast")]
    ours, theirs = (table.sort_values([*keys, "estimate"]) for table in (ours, theirs))
    assert np.array_equal(ours[keys], theirs[keys])
    assert_allclose(ours[numbers], theirs[numbers], 1e-6, 1e-8)
