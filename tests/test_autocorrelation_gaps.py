"""Autocorrelation across missing time steps, against the exact multivariate normal."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from support import assert_distribution, draws_of, grid_quantile, planted_fit

import bayesreg as br
from bayesreg.model.coordinates import Coordinates
from bayesreg.model.layout import Layout
from bayesreg.model.pymc_model import pymc_model as build_pymc_model
from bayesreg.model.rows import Rows
from bayesreg.sampling.kernel import BoundKernel
from bayesreg.sampling.kernel_cache import kernel_for
from bayesreg.sampling.progress import Progress
from bayesreg.specification.building import specify
from bayesreg.store.changes import changes
from bayesreg.terms import Serial

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")

STEPS = np.array([0, 1, 2, 4, 5, 6, 7, 10, 11, 13, 14, 15, 22, 23, 24])
RESPONSE = np.random.default_rng(0).normal(size=len(STEPS))
AR1 = {"b_Intercept": 0.0, "sigma": 0.5, "ar[1]": 0.8}


def compute_covariance(steps, ar=(), ma=(), sigma=1.0):
    """Of an ARMA series that starts from zero errors, at `steps`."""
    impulses = np.eye(steps.max() + 1)
    factor = signal.lfilter(np.r_[1, ma], np.r_[1, -np.array(ar)], impulses, axis=0)[steps] * sigma
    return factor @ factor.T


def compute_conditionals(y, covariance):
    """The mean and SD of each entry given the earlier ones."""
    factor = np.linalg.cholesky(covariance)
    return y - np.diag(factor) * np.linalg.solve(factor, y), np.diag(factor)


def compute_ar1_log_lik(steps, y=RESPONSE):
    steps = np.asarray(steps)
    y = y[: len(steps)]
    return stats.norm(*compute_conditionals(y, compute_covariance(steps, [0.8], (), 0.5))).logpdf(y)


def name_coefficients(ar, ma):
    return {f"{name}[{j}]": x for name, xs in (("ar", ar), ("ma", ma)) for j, x in enumerate(xs, 1)}


def plant_ar1(data, formula="y ~ ar(t)"):
    return planted_fit(formula, data, "gaussian", AR1)


@pytest.mark.parametrize(
    ("ar", "ma"),
    [
        ([0.8], []),
        ([], [0.6, -0.3]),
        ([0.5, 0.2, -0.3], [0.4]),
        ([1.0], [0.3, 0.2]),
        ([0.5], [1.5]),
    ],
)
def test_log_lik_is_the_exact_conditional_density(ar, ma):
    order = np.random.default_rng(1).permutation(len(STEPS))
    data = pd.DataFrame({"y": RESPONSE, "t": STEPS}).iloc[order]
    values = {"b_Intercept": 0.3, "sigma": 0.5} | name_coefficients(ar, ma)
    fit = planted_fit(f"y ~ arma(t, p = {len(ar)}, q = {len(ma)})", data, "gaussian", values)
    means, sds = compute_conditionals(RESPONSE - 0.3, compute_covariance(STEPS, ar, ma, 0.5))
    np.testing.assert_allclose(fit.posterior_epred()[0], means[order] + 0.3)
    np.testing.assert_allclose(
        fit.log_lik()[0], stats.norm(means + 0.3, sds).logpdf(RESPONSE)[order]
    )
    np.testing.assert_allclose(fit.posterior_epred(dpar="sigma"), 0.5)


@pytest.mark.parametrize("link", ["log", "identity", "softplus", "squareplus"])
def test_student_residuals_with_a_formula_for_sigma_have_the_conditional_moments(link):
    data = {"y": RESPONSE, "t": STEPS, "x": np.linspace(0, 1, len(STEPS)), "g": 0}
    values = {"b_Intercept": 0.0, "b_sigma_Intercept": 0.4, "b_sigma_x": 0.7, "nu": 5.0}
    fit = planted_fit(
        br.bf("y ~ arma(t, g)", "sigma ~ x"),
        data,
        br.brmsfamily("student", link_sigma=link),
        values | name_coefficients([0.6], [0.3]),
    )
    sigma = fit.posterior_epred(dpar="sigma")[0][np.searchsorted(STEPS, np.arange(25))]
    means, scales = compute_conditionals(RESPONSE, compute_covariance(STEPS, [0.6], [0.3], sigma))
    np.testing.assert_allclose(fit.posterior_epred()[0], means)
    # The variance of each row's predictive density, by quadrature in new data with one last row.
    grid = means[7] + np.sinh(np.linspace(-7, 7, 201))
    new_data = pd.concat(pd.DataFrame(data)[:8].assign(g=g) for g in range(len(grid)))
    new_data.loc[7, "y"] = grid
    density = np.exp(fit.log_lik(new_data)[0, 7::8]) * np.cosh(np.linspace(-7, 7, 201)) * 0.07
    assert density @ (grid - means[7]) ** 2 == pytest.approx(5 / 3 * scales[7] ** 2, rel=1e-6)
    np.testing.assert_allclose(fit.log_lik()[0, :3], stats.t(5, means, scales).logpdf(RESPONSE)[:3])


@pytest.mark.parametrize(("nu", "limit"), [(2, 0.02), (3, 0.005), (5, 0.005), (10, 0.005)])
def test_a_student_residual_after_a_gap_has_nearly_the_density_of_the_convolution(nu, limit):
    values = AR1 | {"sigma": 1.0, "nu": nu}
    fit = planted_fit("y ~ ar(t, g)", {"y": RESPONSE, "t": STEPS, "g": 0}, "student", values)
    points, grid = np.linspace(-100, 100, 801), np.linspace(-300, 300, 3001)
    exact = stats.t(nu).pdf(points[:, None] - 0.8 * grid) @ stats.t(nu).pdf(grid) * 0.2
    new_data = {"y": np.r_[0 * points, points], "t": np.repeat([0, 2], 801), "g": [*range(801)] * 2}
    kl_divergence = 0.25 * exact @ (np.log(exact) - fit.log_lik(new_data)[0, 801:])
    assert abs(kl_divergence) < limit


@pytest.mark.parametrize("term", ["ar(t)", "ar()"])
@pytest.mark.parametrize("column", ["y", "x", "w"])
def test_a_dropped_row_or_one_of_weight_zero_is_a_step(term, column, tmp_path):
    # The schedule is uneven, so only the rows themselves reveal the steps. The first is missing too.
    data = pd.DataFrame({"y": 1e200, "t": np.arange(26) ** 2, "x": 0.0, "w": 1.0})
    data.loc[STEPS + 1, "y"] = RESPONSE
    data.loc[data.y == 1e200, column] = 0 if column == "w" else np.nan
    formula = f"y | weights(w) ~ offset(x) + {term}"
    plant_ar1(data, formula).save(tmp_path / "fit")
    fit = br.load(tmp_path / "fit")
    is_counted = fit.rows.w.to_numpy() > 0
    np.testing.assert_allclose(fit.log_lik()[0, is_counted], compute_ar1_log_lik(STEPS))
    updated, table = specify(formula, fit.rows, learned=fit.model.learned)
    assert not list(changes(fit, updated, table.rows, fit.settings))


LOCAL_DAYS = pd.date_range("2023-03-20", periods=25, tz="Europe/Berlin")
EVEN_TIMES = {
    "decimals": np.round(2020 + np.arange(25) / 12, 3),
    "float32": (1000 + 0.1 * np.arange(25)).astype("float32"),
    "tiny": 1e-9 * np.arange(25),
    "nanoseconds": 1_700_000_000 * 10**9 + 10**9 * np.arange(25),
    "dates": pd.date_range("2023-01-01", periods=25, freq="7D").date,
    "text": pd.date_range("2023-01-01", periods=25).strftime("%Y-%m-%d"),
    "months": pd.date_range("2023-01-01", periods=25, freq="MS"),
    "month ends": pd.date_range("2023-01-01", periods=25, freq="ME", tz="Asia/Tokyo"),
    "years": pd.date_range("1990-01-01", periods=25, freq="YS"),
    "monthly periods": pd.period_range("2023-01", periods=25, freq="M"),
    "quarters": pd.period_range("2023-01", periods=25, freq="Q"),
    "local days": LOCAL_DAYS,
    "local hours": pd.date_range("2023-10-28 20:00", periods=25, freq="h", tz="Europe/Berlin"),
    "durations": pd.to_timedelta(12 * np.arange(-3, 22), "h"),
    "milliseconds": pd.to_timedelta(np.arange(25), "ms"),
    "levels": pd.Categorical([f"v{j}" for j in range(25)], [f"v{j}" for j in range(30)], True),
}


@pytest.mark.parametrize("name", EVEN_TIMES)
def test_a_hole_in_an_evenly_spaced_series_is_a_step_also_in_new_data(name):
    data = pd.DataFrame({"y": RESPONSE, "t": EVEN_TIMES[name][STEPS]})
    fit = plant_ar1(data)
    np.testing.assert_allclose(fit.log_lik()[0], compute_ar1_log_lik(STEPS))
    subset = [0, 2, 3, 5, 12]
    expected = compute_ar1_log_lik(STEPS[subset], RESPONSE[subset])
    np.testing.assert_allclose(fit.log_lik(data.iloc[subset])[0], expected)


@pytest.mark.parametrize(
    "times",
    [
        [0, 1, 2, 4, 8, 16],
        [0, 1, 3, 6, 12],
        [0, 0.5, 1, 2, 4, 8],
        [0, 7, 14, 30, 90],
        [0, 7, 14, 21, 28, 56, 84],
        [0.3, 1.7, 2.1, 5.5],
    ],
)
def test_an_uneven_schedule_has_one_step_for_each_visit(times):
    data = pd.DataFrame({"y": RESPONSE[: len(times)], "t": times})
    fit = plant_ar1(data)
    np.testing.assert_allclose(fit.log_lik()[0], compute_ar1_log_lik(range(len(times))))
    expected = compute_ar1_log_lik([0, 3], RESPONSE[[0, 3]])
    np.testing.assert_allclose(fit.log_lik(data.iloc[[0, 3]])[0], expected)


def test_holes_count_when_a_longer_interval_is_the_most_common():
    times = np.cumsum([0, 2, 1, 2, 3, 1, 2, 2, 4, 1, 2])
    response = np.resize(RESPONSE, len(times))
    fit = plant_ar1(pd.DataFrame({"y": response, "t": times}))
    np.testing.assert_allclose(fit.log_lik()[0], compute_ar1_log_lik(times, response))


def test_a_visit_of_other_series_is_a_step_but_not_before_the_first_row():
    times = {"a": [0, 0.3, 1, 5, 12], "b": [0, 0.1 * 3, 12], "c": [1, 5]}
    data = pd.concat(
        pd.DataFrame({"y": RESPONSE[: len(t)], "t": t, "g": g}) for g, t in times.items()
    )
    expected = np.concatenate([compute_ar1_log_lik(x) for x in (range(5), [0, 1, 4], [0, 1])])
    np.testing.assert_allclose(plant_ar1(data, "y ~ ar(t, g)").log_lik()[0], expected)


@pytest.mark.parametrize("is_even", [False, True])
def test_series_with_times_of_their_own_do_not_count_those_of_others(is_even):
    generator = np.random.default_rng(2)
    intervals = np.ones((6, 8)) if is_even else generator.exponential(size=(6, 8))
    times = generator.uniform(size=(6, 1)) + intervals.cumsum(axis=1)
    steps = np.array([0, 1, 2, 4, 5, 6, 7])
    y = np.insert(RESPONSE[:7], 3, np.nan)
    data = pd.DataFrame({"y": np.tile(y, 6), "t": times.ravel(), "g": np.repeat(range(6), 8)})
    fit = plant_ar1(data.dropna() if is_even else data, "y ~ ar(t, g)")
    np.testing.assert_allclose(fit.log_lik()[0], np.tile(compute_ar1_log_lik(steps), 6))


@pytest.mark.parametrize("future", [[27], [25, 26, 27]])
def test_a_forecast_counts_the_steps_to_its_time(future):
    fit = plant_ar1({"y": RESPONSE, "t": STEPS})
    new_data = {"y": [2.0] + [np.nan] * len(future), "t": [24, *future]}
    draws = fit.posterior_predict(new_data, draw_ids=[1] * 8000, seed=1)[:, -1]
    expected = stats.norm(2 * 0.8**3, 0.5 * np.sqrt(1 + 0.8**2 + 0.8**4))
    assert_distribution(draws, expected.ppf)


def test_a_missing_response_in_new_data_is_integrated_out():
    values = {"b_Intercept": 0.0, "sigma": 0.5} | name_coefficients([0.5, 0.3], [0.4])
    fit = planted_fit("y ~ arma(t, p = 2)", {"y": RESPONSE, "t": STEPS}, "gaussian", values)
    new_data = pd.DataFrame({"y": np.nan, "t": np.arange(25)})
    new_data.loc[STEPS, "y"] = RESPONSE
    np.testing.assert_allclose(fit.posterior_epred(new_data)[:, STEPS], fit.posterior_epred())


def test_after_an_enormous_hole_a_row_has_the_stationary_distribution():
    fit = plant_ar1({"y": RESPONSE, "t": [*range(14), 10**15]})
    assert fit.log_lik()[0, -1] == pytest.approx(stats.norm(0, 0.5 / 0.6).logpdf(RESPONSE[-1]))


def test_a_fit_without_a_schedule_keeps_one_step_for_each_row_and_is_stale():
    fit = plant_ar1({"y": RESPONSE, "t": STEPS})
    terms = [
        msgspec.structs.replace(term, sigma_link="") if isinstance(term, Serial) else term
        for term in fit.model.terms
    ]
    model = msgspec.structs.replace(fit.model, terms=tuple(terms), learned={})
    old_fit = br.Fit(model, fit.settings, fit.rows, fit.draws, fit.diagnostics, [], {})
    np.testing.assert_allclose(old_fit.log_lik()[0], compute_ar1_log_lik(range(len(STEPS))))
    assert terms[-1].closed_gaps(old_fit.table)
    assert list(changes(old_fit, fit.model, fit.rows, fit.settings))


def test_residual_correlations_with_gaps_are_refused():
    with pytest.raises(br.ModelError, match="rescor=False"):
        br.brm("mvbind(y, z) ~ ar(t)", {"y": RESPONSE, "z": RESPONSE[::-1], "t": STEPS})


@pytest.mark.slow
def test_the_kernel_and_pymc_have_the_exact_density_and_gradient():
    steps = np.r_[STEPS, 60, 61]
    data = pd.DataFrame({"t": np.tile(steps, 2), "g": np.repeat([0, 1], len(steps))})
    data["y"] = np.random.default_rng(3).normal(size=len(data))
    formula = br.bf("y ~ 0 + offset(0 * t) + arma(t, g, p = 3, q = 2)", "sigma ~ 0 + factor(g)")
    model, table = specify(formula, data)
    layout = Layout(model, Rows.of(model, table))
    with Progress(False) as progress:
        kernel = kernel_for(layout.structure, progress)
    evaluate = BoundKernel(kernel, layout.inputs(Coordinates.plain(layout.space)))

    def compute_exact(position):
        covariance = compute_covariance(steps, position[2:5], position[5:])
        return sum(
            stats.multivariate_normal(cov=covariance * np.exp(2 * position[g])).logpdf(rows.y)
            for g, rows in data.groupby("g")
        )

    position = np.array([0.2, -0.3, 0.6, 0.5, -0.2, 0.4, -0.3])
    shifts = 1e-6 * np.eye(len(position))
    expected = [(compute_exact(position + x) - compute_exact(position - x)) / 2e-6 for x in shifts]
    log_density, gradient = evaluate(position)
    assert log_density == pytest.approx(compute_exact(position))
    np.testing.assert_allclose(gradient, expected, rtol=1e-5)

    pymc_model = build_pymc_model(model, table, observed=True)
    point = {"b_sigma": position[:2], "ar": position[2:5], "ma": position[5:]}
    assert pymc_model.compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(log_density)
    np.testing.assert_allclose(pymc_model.compile_dlogp(mode="FAST_COMPILE")(point), gradient)


@pytest.mark.slow
def test_the_posterior_with_half_the_responses_missing_is_exact():
    generator = np.random.default_rng(4)
    y = signal.lfilter([1], [1, -0.6], generator.normal(size=400))
    steps = np.flatnonzero(generator.random(400) < 0.5)
    data = pd.DataFrame({"y": pd.Series(y[steps], steps), "t": pd.Series(np.arange(400))})
    priors = br.set_prior("constant(0)", class_="Intercept")
    fit = br.brm("y ~ ar(t)", data, prior=priors, seed=1)
    ar, sigma = np.linspace(0.2, 0.9, 300), np.linspace(0.6, 1.5, 300)
    decay = np.column_stack([np.zeros(300), ar[:, None] ** np.diff(steps)])
    inflation = (1 - decay**2) / (1 - ar[:, None] ** 2)
    inflation[:, 0] = 1
    squares = ((y[steps] - decay * np.roll(y[steps], 1)) ** 2 / inflation).sum(axis=1)
    log_density = -(squares[:, None] / sigma**2 + np.log(inflation).sum(axis=1)[:, None]) / 2
    log_density += stats.t(3, 0, 2.5).logpdf(sigma) - len(steps) * np.log(sigma)
    for label, grid, axis in (("ar[1]", ar, 1), ("sigma", sigma, 0)):
        marginal = np.logaddexp.reduce(log_density, axis)
        assert_distribution(draws_of(fit, label), grid_quantile(grid, marginal))
