"""A new group's effects come from the fitted distribution of groups, on every path."""

import numpy as np
import pandas as pd
import pytest
from random_fits import plant_random_fit
from scipy import stats
from support import multilevel

import bayesreg as br

DATA = multilevel(4).assign(
    other=lambda data: np.roll(data.g, 8), k=lambda data: (data.g > "g 1") + 1
)
DRAW_COUNT = 4000


def plant_group_fit(formula, **sds):
    overrides = {"b_Intercept": 0.0} | sds
    return plant_random_fit(formula, DATA, overrides=overrides, draw_count=DRAW_COUNT // 2)


def assert_normal(draws, sd):
    assert stats.kstest(np.ravel(draws), stats.norm(0, sd).cdf).pvalue > 1e-3


@pytest.mark.parametrize("newdata", [{"g": ["new"]}, {"g": [None]}, {"x": [0]}])
def test_predictions_of_a_new_or_missing_level(newdata):
    fit, options = (
        plant_group_fit("y ~ (1 | g)", sd_g__Intercept=2),
        {"allow_new_levels": True, "seed": 1},
    )
    assert_normal(fit.posterior_epred(newdata, **options), 2)
    assert_normal(fit.epred_draws(newdata, **options)[".epred"], 2)
    assert_normal(fit.avg_predictions(newdata=newdata, **options).draws, 2)


def test_conditional_effects_of_a_new_group_within_its_stratum():
    sds = {"sd_g__Intercept:k1": 1, "sd_g__Intercept:k2": 5}
    fit = plant_group_fit("y ~ (1 | gr(g, by = k))", **sds)
    table = fit.conditional_effects("k", re_formula=None, robust=False)[0]
    assert table.k.tolist() == [1, 2]
    assert table.se__.tolist() == pytest.approx([1, 5], rel=4 / np.sqrt(2 * DRAW_COUNT))
    with pytest.raises(br.DataError, match="k has a new value"):
        fit.posterior_epred({"g": ["new"], "k": [3]}, allow_new_levels=True)


@pytest.mark.parametrize(
    ("members", "sd"), [(["u", "v"], 2**0.5), (["u", "u"], 2), ([None, None], 2**0.5)]
)
def test_new_members(members, sd):
    fit = plant_group_fit("y ~ (1 | mm(g, other))", sd_mmgother__Intercept=2)
    newdata = pd.DataFrame([members], columns=["g", "other"])
    assert_normal(fit.posterior_epred(newdata, allow_new_levels=True, seed=1), sd)


def test_new_effects_keep_their_correlation():
    fit = plant_group_fit("y ~ (x | g)", sd_g__Intercept=2, sd_g__x=1, cor_g__Intercept__x=-0.8)
    draws = fit.posterior_epred({"g": "new", "x": [1, -1]}, allow_new_levels=True, seed=1)
    assert_normal(draws[:, 0], np.sqrt(5 - 3.2))
    assert_normal(draws[:, 1], np.sqrt(5 + 3.2))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
def test_intervals_for_a_new_group_have_their_coverage():
    """With the true SD drawn from its prior, a 95% interval covers 95% exactly."""
    generator, groups, coverages = np.random.default_rng(1), np.repeat(np.arange(4), 20), []
    prior = br.set_prior(
        ["normal(0, 1)", "normal(0, 2)", "normal(0, 0.5)"], class_=["Intercept", "sd", "sigma"]
    )
    for seed in range(30):
        mean, sd, sigma = generator.normal(0, [1, 2, 0.5])
        y = mean + sd * generator.normal(size=4)[groups] + sigma * generator.normal(size=80)
        fit = br.brm("y ~ (1 | g)", {"y": y, "g": groups}, prior=prior, chains=2, seed=seed)
        interval = fit.predict({"g": [99]}, allow_new_levels=True, seed=seed).iloc[0, 2:]
        coverages.append(np.diff(stats.norm.cdf(interval, mean, np.hypot(sd, sigma)))[0])
    assert np.mean(coverages) == pytest.approx(0.95, abs=4 * stats.sem(coverages))
    assert stats.sem(coverages) < 0.025
