"""A date or a duration that enters as a number has the effects of that number."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from random_fits import plant_random_fit
from support import simulated

import bayesreg as br

OFFSETS = pd.to_timedelta(np.resize([0, 1, 3, 4, 9, 17, 30, 41, 58, 80, 81], 60), "D")
STAMPS = pd.Series(pd.Timestamp("2024-03-01") + OFFSETS)
DAYS = (STAMPS - pd.Timestamp(0)).dt.days.astype(float)
DATA = simulated().assign(day=STAMPS.dt.date)
COLUMNS = {
    "date": (STAMPS.dt.date, DAYS),
    "datetime": (STAMPS, 86_400 * DAYS),
    "zoned": (STAMPS.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"), 86_400 * DAYS),
    "duration": (pd.Series((OFFSETS + pd.Timedelta("1D")) / 1e6), 0.0864 * (OFFSETS.days + 1)),
}


def collect_estimates(fit):
    estimates = [
        fit.emmeans("g"),
        fit.avg_slopes("day", by="g"),
        *(fit.avg_comparisons({"day": change}) for change in (1, "sd", "iqr", "minmax")),
    ]
    tables = fit.conditional_effects(["day", "g", "x:day"], resolution=5).values()
    return [*(result.draws for result in estimates), *(table.estimate__ for table in tables)]


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        ("date", "y ~ as.numeric(day) * g + x"),
        ("date", "y ~ I(day - min(day)) * x + g"),
        ("date", "y ~ log(as.numeric(day - min(day)) + 1) + g + x"),
        ("date", "y ~ s(as.numeric(day), k = 5) + g + x"),
        ("date", br.bf("y ~ scale(day) + g + x", "sigma ~ scale(day)")),
        ("datetime", "y ~ scale(day) * g + x"),
        ("zoned", "y ~ poly(as.numeric(day), 2) + g + x"),
        ("duration", "y ~ log(as.numeric(day)) + g + x"),
    ],
)
def test_effects_equal_those_of_the_converted_column(kind, formula):
    actual, expected = (
        collect_estimates(plant_random_fit(formula, DATA.assign(day=column)))
        for column in COLUMNS[kind]
    )
    for actual_values, expected_values in zip(actual, expected, strict=True):
        assert_allclose(actual_values, expected_values, 1e-5, 1e-6 * np.abs(expected_values).max())


def test_dates_are_given_and_shown_as_dates():
    fit = plant_random_fit("y ~ I(day - min(day)) + g + (1 | day)", DATA)
    intercept, slope = fit.fixef(summary=False).to_numpy().T[:2]
    means = fit.emmeans("day", at={"day": ["2024-03-03", pd.Timestamp("2024-06-09")], "g": "a"})
    assert means.names == ["day2024-03-03", "day2024-06-09"]
    assert_allclose(means.draws, intercept[:, None] + slope[:, None] * [2, 100])
    effects = fit.conditional_effects("day", resolution=3)
    assert effects[0].day.tolist() == list(pd.date_range(STAMPS.min(), STAMPS.max(), 3))
    curve = effects.plot(points=True, rug=True).axes[0].lines[0]
    assert curve.get_xdata()[0] == STAMPS.min()
    with pytest.raises(br.ArgumentError, match="day in at must hold dates"):
        fit.emmeans("g", at={"day": 5})


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_as_date_counts_calendar_days(zone):
    times = (STAMPS + pd.Timedelta("23h")).dt.tz_localize(zone)
    actual = plant_random_fit("y ~ poly(as.numeric(as.Date(day)), 2)", DATA.assign(day=times))
    expected = plant_random_fit("y ~ poly(day, 2)", DATA.assign(day=DAYS))
    assert_allclose(actual.avg_comparisons().draws, expected.avg_comparisons().draws, 1e-7)
    assert_allclose(
        actual.conditional_effects()[0].estimate__,
        expected.conditional_effects(resolution=82)[0].estimate__,
    )
    with pytest.raises(br.ArgumentError, match="avg_comparisons"):
        actual.avg_slopes()


def test_a_date_within_factor_has_levels():
    fit = plant_random_fit("y ~ factor(day)", DATA.assign(day=STAMPS))
    assert len(fit.emmeans("day").names) == STAMPS.nunique()


def test_slopes_are_accurate_for_seconds_far_from_1970():
    seconds = 50 * DATA.x.round(3)
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds, "s")
    fit = plant_random_fit("y ~ scale(time)", DATA.assign(time=times))
    expected = fit.fixef(summary=False)[["scaletime"]] / seconds.std()
    assert_allclose(fit.avg_slopes().draws, expected, 1e-5)
