"""Intervals cover what they claim to, on data that are simulated from the model and its priors.

Each simulation returns the data and, by quantity, its true value and its draws from a fit. The
share of draws below the truth is then uniform over simulations (Talts et al. 2018).
"""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import bayesreg as br

SIMULATION_COUNT = 200
MIN_P_VALUE = 1e-4  # for each of about 40 tests


def create_priors(**distributions):
    return [br.set_prior(text, class_=name) for name, text in distributions.items()]


def fit_model(generator, formula, data, prior, family="gaussian"):
    seed = int(generator.integers(2**31))
    return br.brm(formula, data, family, prior, chains=2, iter=600, seed=seed, silent=2)


def simulate_few_groups(generator):
    intercept, slope = generator.normal(size=2)
    sd, sigma = generator.gamma(4, [0.5, 0.1])
    g, x = np.arange(40) % 4, generator.normal(size=40)
    x -= x.mean()
    effects = generator.normal(0, sd, 5)
    data = {"g": g, "x": x, "y": generator.normal(intercept + slope * x + effects[g], sigma)}
    prior = create_priors(
        Intercept="normal(0, 1)", b="normal(0, 1)", sd="gamma(4, 2)", sigma="gamma(4, 10)"
    )
    fit = fit_model(generator, "y ~ x + (1 | g)", data, prior)
    new_data, means = {"g": [0, 4], "x": [1.0, 1.0]}, intercept + slope + effects[[0, 4]]
    options = {"allow_new_levels": True, "seed": fit.seed}
    expected = fit.posterior_epred(new_data, **options)
    predicted = fit.posterior_predict(new_data, **options)
    return {
        "slope": (slope, fit.avg_slopes("x").draws),
        "SD": (sd, fit.as_draws_df()["sd_g__Intercept"]),
        "mean of a fitted group": (means[0], expected[:, 0]),
        "mean of a new group": (means[1], expected[:, 1]),
        "observation of a new group": (generator.normal(means[1], sigma), predicted[:, 1]),
    }


def simulate_measurement_error(generator):
    intercept, slope, mean = generator.normal(0, [1, 2, 1])
    sd, sigma = generator.gamma(10, [0.1, 0.05])
    true_x = generator.normal(mean, sd, 31)
    data = pd.DataFrame(
        {"x": generator.normal(true_x), "y": generator.normal(intercept + slope * true_x, sigma)}
    ).assign(s=1.0)
    prior = create_priors(
        Intercept="normal(0, 1)",
        b="normal(0, 2)",
        meanme="normal(0, 1)",
        sdme="gamma(10, 10)",
        sigma="gamma(10, 20)",
    )
    fit = fit_model(generator, "y ~ me(x, s)", data[:30], prior)
    return {
        "slope": (slope, fit.avg_slopes("x").draws),
        "mean of a new row": (
            intercept + slope * true_x[30],
            fit.posterior_epred(data[30:], seed=fit.seed),
        ),
        "new observation": (data.y[30], fit.posterior_predict(data[30:], seed=fit.seed)),
    }


def simulate_series_with_gaps(generator):
    intercept, ar, sigma = generator.normal(), generator.normal(0.6, 0.1), generator.gamma(4, 0.25)
    y = intercept + signal.lfilter([1], [1, -ar], generator.normal(0, sigma, 83))
    series = pd.DataFrame({"t": np.arange(83), "y": y})
    data = series[:80][(generator.random(80) < 0.6) | series.t[:80].isin([0, 1, 79])]
    prior = create_priors(Intercept="normal(0, 1)", ar="normal(0.6, 0.1)", sigma="gamma(4, 4)")
    fit = fit_model(generator, "y ~ ar(t)", data, prior)
    new_data = pd.concat([data, series[82:].assign(y=np.nan)])
    draws = fit.as_draws_df()
    return {
        "ar": (ar, draws["ar[1]"]),
        "sigma": (sigma, draws["sigma"]),
        "forecast over three steps": (y[82], fit.posterior_predict(new_data, seed=fit.seed)[:, -1]),
    }


def simulate_censoring(generator):
    intercept, slope, sigma = generator.normal(), generator.normal(), generator.gamma(4, 0.25)
    x = stats.zscore(generator.normal(size=40))
    y = generator.normal(intercept + slope * x, sigma)
    limit = generator.normal(0.5, 1, 40)
    data = {"x": x, "y": np.minimum(y, limit), "censored": y > limit}
    prior = create_priors(Intercept="normal(0, 1)", b="normal(0, 1)", sigma="gamma(4, 4)")
    fit = fit_model(generator, "y | cens(censored) ~ x", data, prior)
    return {
        "average response": (intercept, fit.avg_predictions().draws),
        "new observation": (
            generator.normal(intercept + slope, sigma),
            fit.posterior_predict({"x": [1.0]}, seed=fit.seed),
        ),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "simulate",
    [
        simulate_few_groups,
        simulate_measurement_error,
        simulate_series_with_gaps,
        simulate_censoring,
    ],
)
def test_intervals_cover_the_truth(simulate):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", br.ConvergenceWarning)  # the chains are short
        simulations = [simulate(np.random.default_rng(seed)) for seed in range(SIMULATION_COUNT)]
    for name in simulations[0]:
        ranks = np.array(
            [np.mean(draws < truth) for truth, draws in (x[name] for x in simulations)]
        )
        assert stats.kstest(ranks, "uniform").pvalue > MIN_P_VALUE, name
        for level in (0.5, 0.9):
            covered_count = int((np.abs(ranks - 0.5) < level / 2).sum())
            p_value = stats.binomtest(covered_count, SIMULATION_COUNT, level).pvalue
            assert p_value > MIN_P_VALUE, f"{name}: {covered_count} in the {level:.0%} intervals"
