"""`hypothesis` reads every form of a fit's draws as it reads the fit."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from support import draws_of, multilevel, planted_fit, row

import bayesreg as br
from bayesreg.specification.building import specify

DATA = multilevel(groups=4).assign(x=lambda frame: frame.x + 10, y1=lambda frame: frame.z**2)
DISTRIBUTIONAL = br.bf("y ~ x * z + (z:x | g) + (1 | h)", "sigma ~ x + (1 | g)"), None
MULTIVARIATE = "mvbind(y, y1) ~ x + (1 | g)", None
CUMULATIVE, ADJACENT = (("rank ~ x + (x | g)", family) for family in ("cumulative", "acat"))


def plant_random_fit(formula, family):
    generator = np.random.default_rng(1)
    labels = [label for x in specify(formula, DATA, family)[0].variables for label in x.labels]
    values = {label: generator.uniform(0, 1, (2, 50)) for label in labels}
    return planted_fit(formula, DATA, family, values)


def summarise_posterior(source, text, options):
    table = br.hypothesis(source, text, **options).hypothesis
    return table.drop(columns=["Prior.Prob", "Bayes.Factor", "Evidence", "Note"])


@pytest.mark.parametrize(
    ("model", "text", "options", "needs_metadata"),
    [
        (DISTRIBUTIONAL, "Intercept > 0.5", {}, False),
        (DISTRIBUTIONAL, "sigma_Intercept > x:z", {}, False),
        (DISTRIBUTIONAL, "z:x > 0.5", {}, True),
        (DISTRIBUTIONAL, "Intercept > 10 * b_Intercept", {"class_": None}, False),
        (DISTRIBUTIONAL, "Intercept > sigma_Intercept", {"class_": "sd", "group": "g"}, False),
        (DISTRIBUTIONAL, "g__Intercept > h__Intercept", {"class_": "sd"}, False),
        (DISTRIBUTIONAL, "Intercept__z:x > 0.5", {"class_": "cor", "group": "g"}, False),
        (DISTRIBUTIONAL, "Intercept > sigma_Intercept", {"scope": "ranef", "group": "g"}, False),
        (DISTRIBUTIONAL, "x:z + x > sigma_Intercept", {"scope": "coef", "group": "g"}, False),
        (DISTRIBUTIONAL, "Intercept > 1", {"scope": "coef", "group": "h"}, False),
        (MULTIVARIATE, "y_Intercept > y1_Intercept", {}, False),
        (MULTIVARIATE, "sigma_y1 > sigma_y", {"class_": None}, False),
        (MULTIVARIATE, "y__y1 > 0.5", {"class_": "rescor"}, False),
        (MULTIVARIATE, "y1_Intercept > 1", {"scope": "coef", "group": "g"}, False),
        (CUMULATIVE, "Intercept[1] > 0.5", {}, False),
        (CUMULATIVE, "Intercept[2] > 0", {"scope": "coef", "group": "g"}, True),
        (ADJACENT, "Intercept[2] > 0", {"scope": "coef", "group": "g"}, True),
    ],
)
def test_a_table_gives_the_result_of_its_fit(model, text, options, needs_metadata):
    fit = plant_random_fit(*model)
    expected, frame = summarise_posterior(fit, text, options), fit.as_draws_df()
    for source in (frame, fit.idata, fit.idata.posterior):
        assert_frame_equal(summarise_posterior(source, text, options), expected)
    if needs_metadata:
        with pytest.raises(br.HypothesisError, match="there is no"):
            summarise_posterior(frame.to_dict("list"), text, options)
    else:
        actual = summarise_posterior(frame.to_dict("list"), text, options)
        assert_frame_equal(actual.loc[:, "Hypothesis":], expected.loc[:, "Hypothesis":])


def test_the_centred_intercept_never_stands_in_for_the_reported_one():
    fit = plant_random_fit(*DISTRIBUTIONAL)
    posterior = fit.idata.posterior.to_dataset().drop_attrs()
    assert row(posterior, "Intercept > 0").Estimate == draws_of(fit, "b_Intercept").mean()
    with pytest.raises(br.HypothesisError, match="class_=None"):
        br.hypothesis(fit.as_draws_df().drop(columns="b_Intercept"), "Intercept > 0")


def test_a_pymc_trace_has_the_names_of_the_fit():
    import pymc as pm

    fit = plant_random_fit("y ~ x + (1 | g)", None)
    with fit.to_pymc():
        trace = pm.sample_prior_predictive(20, var_names=["sd_1", "r_1"], random_seed=1)
    trace["posterior"] = trace["prior"]
    actual = row(trace, "Intercept > 1", class_="sd", group="g").Estimate
    assert actual == pytest.approx(trace["prior"]["sd_1"].mean().item() - 1)


@pytest.mark.parametrize(
    ("text", "reordered", "options"),
    [
        ("x:z > 0.5", "z:x > 0.5", {}),
        ("b_x:z > 0.5", "b_z:x > 0.5", {"class_": None}),
        ("z:x > 0.5", "x:z > 0.5", {"class_": "sd", "group": "g"}),
        ("x:z > 1", "z:x > 1", {"scope": "coef", "group": "g"}),
        ("z:x > 0.5", "x:z > 0.5", {"scope": "ranef", "group": "g"}),
    ],
)
def test_an_interaction_is_found_in_any_order(text, reordered, options):
    fit = plant_random_fit(*DISTRIBUTIONAL)
    samples = fit.hypothesis([text, reordered], **options).samples.to_numpy()
    np.testing.assert_array_equal(*np.hsplit(samples, 2))
