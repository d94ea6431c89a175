"""Every analysis step, as a function from a request to estimates with Monte Carlo errors.

Each yields a label and an `Estimate`, in the units of the reference data.
"""

import warnings
from typing import NamedTuple

import numpy as np

import bayesreg as br
from bayesreg.sampling.diagnostics import effective_size
from equivalence.pairs import DATA, NEW_DATA

STEPS = {}
EXACT = 1e-8


class Estimate(NamedTuple):
    value: np.ndarray
    error: np.ndarray


def register_step(name):
    return lambda step: STEPS.setdefault(name, step)


def estimate_moments(label, draws):
    """Yield the mean and the variance of each column of draws x columns."""
    draws = np.asarray(draws, float).reshape(len(draws), -1)
    for moment, values in {"mean": draws, "variance": (draws - draws.mean(axis=0)) ** 2}.items():
        sizes = effective_size(values.T.reshape(values.shape[1], 4, -1))
        errors = np.nan_to_num(values.std(axis=0) / np.sqrt(sizes))
        yield f"{moment} of {label}", Estimate(values.mean(axis=0), errors + EXACT)


def get_effective_draws(request):
    return br.neff_ratio(request.fit, "^b", regex=True).min() * br.ndraws(request.fit)


def restore_y(request, values):
    return (np.asarray(values) - request.y_origin) / request.y_scale


def get_log_jacobian(request, row_count=None):
    """Return what restores a log density of `row_count` rows to the unit of the reference."""
    return np.log(request.y_scale) * (len(DATA) if row_count is None else row_count)


def get_slope_hypothesis(request, relation):
    row = request.fit.hypothesis(f"{request.slope} {relation}", class_=None).hypothesis.iloc[0]
    probability = row["Post.Prob"]
    return row, row["MCSE"] / (probability * (1 - probability))


def list_observed_rows(request):
    """Return the positions of the fit's rows that are observations, in the reference's order."""
    data = request.data
    positions = np.flatnonzero(data.w > 0)
    return positions[np.argsort(data.row.to_numpy()[positions], kind="stable")]


@register_step("parameters")
def estimate_parameters(request):
    draws = request.fit.as_draws_df()
    slope = draws[request.slope] * request.x_scale / request.y_scale
    yield from estimate_moments("the slope", slope)
    for label in filter(None, [request.residual_sd, *draws.filter(regex="^sd_g")]):
        yield from estimate_moments("an SD", draws[label] / request.y_scale)


@register_step("tables")
def tabulate_slope(request):
    table = br.tidy(request.fit)
    scale, name = request.x_scale / request.y_scale, request.slope.partition("_")[2]
    row = table[table["term"] == name].iloc[0]
    error = row["std_error"] * scale / np.sqrt(get_effective_draws(request))
    yield "the slope", Estimate(row["estimate"] * scale, error)
    assert name in str(request.fit.summary())
    assert name in br.kable(request.fit)


@register_step("ranef")
def estimate_group_effects(request):
    effects = request.fit.ranef(summary=False)["g"]
    yield from estimate_moments("ranef", effects / request.y_scale)


@register_step("posterior_epred")
def predict_expected_values(request):
    draws = request.fit.posterior_epred(request.new_data, seed=request.seed, **request.options)
    yield from estimate_moments("expected values", restore_y(request, draws))


@register_step("posterior_predict")
def predict_observations(request):
    draws = request.fit.posterior_predict(
        request.new_data, allow_new_levels=True, seed=request.seed
    )
    yield from estimate_moments("new observations", restore_y(request, draws))


@register_step("new group")
def predict_new_group(request):
    new_data = request.convert_table(NEW_DATA.assign(g=99))
    draws = request.fit.posterior_predict(new_data, allow_new_levels=True, seed=request.seed)
    yield from estimate_moments("observations of a new group", restore_y(request, draws))


@register_step("log_lik")
def estimate_predictive_density(request):
    draws = request.fit.log_lik(request.new_data, allow_new_levels=True, seed=request.seed)
    densities = np.exp(draws + get_log_jacobian(request, 1))
    yield next(estimate_moments("the density of new rows", densities))


@register_step("residuals")
def estimate_residuals(request):
    draws = request.fit.residuals(method="posterior_epred", summary=False, **request.options)
    if draws.shape[1] == len(request.data):
        draws = draws[:, list_observed_rows(request)]
    yield next(estimate_moments("residuals", draws[:, :10] / request.y_scale))


@register_step("predictive check")
def read_observed_statistic(request):
    figure = request.fit.pp_check("stat", stat="sd")
    (line,) = figure.axes[0].lines
    yield "the observed SD", Estimate(line.get_xdata()[0] / request.y_scale, EXACT)


@register_step("conditional_effects")
def estimate_conditional_effects(request):
    effects = request.fit.conditional_effects(["x", "f", "f:x"])
    for name in ("x", "f", "f:x"):
        table = effects[name].iloc[:: 9 if name == "x" else 1]
        error = 1.3 * table["se__"] / request.y_scale / np.sqrt(get_effective_draws(request))
        yield name, Estimate(restore_y(request, table["estimate__"]), error.to_numpy())
    grid = request.restore_x(effects["x"]["x"].to_numpy(float))
    yield "the grid", Estimate(grid, 1e-6)


@register_step("emmeans")
def estimate_marginal_means(request):
    means = request.fit.emmeans("f")
    yield from estimate_moments("means", restore_y(request, means.draws))
    yield from estimate_moments("pairs", means.pairs().draws / request.y_scale)
    at = {"x": [request.convert_x(0.0), request.convert_x(1.0)]}
    means = request.fit.emmeans("x", at=at, weights="proportional")
    yield from estimate_moments("proportional means", restore_y(request, means.draws))


@register_step("avg_predictions")
def estimate_average_predictions(request):
    for by in (None, "f"):
        result = request.fit.avg_predictions(by=by, **request.options)
        yield from estimate_moments(f"averages by {by}", restore_y(request, result.draws))


@register_step("avg_comparisons")
def estimate_average_comparisons(request):
    changes = {"f": "reference", "x": [request.convert_x(0.0), request.convert_x(1.0)]}
    for name, change in changes.items():
        result = request.fit.avg_comparisons({name: change})
        yield from estimate_moments(f"comparisons of {name}", result.draws / request.y_scale)


@register_step("avg_slopes")
def estimate_average_slopes(request):
    draws = request.fit.avg_slopes("x").draws
    yield from estimate_moments("slopes", draws * request.x_scale / request.y_scale)


@register_step("bayes_R2")
def estimate_bayes_r2(request):
    draws = request.fit.bayes_R2(summary=False, **request.options)
    yield from estimate_moments("bayes_R2", draws)


@register_step("loo_R2")
def estimate_loo_r2(request):
    row = request.fit.loo_R2(seed=request.seed).iloc[0]
    # The bootstrap's noise, and that of the leave-one-out means.
    yield "loo_R2", Estimate(row["Estimate"], row["Est.Error"] / 30)


def estimate_elpd(request, result):
    """The variance of a sum of log densities is about twice the effective parameter count."""
    elpd, parameter_count = result.estimates["Estimate"].iloc[:2]
    error = np.sqrt(2 * parameter_count / get_effective_draws(request))
    yield "elpd", Estimate(elpd + get_log_jacobian(request), error)
    yield "its standard error", Estimate(result.estimates["SE"].iloc[0], error / 2)


@register_step("loo")
def estimate_loo(request):
    return estimate_elpd(request, request.fit.loo())


@register_step("waic")
def estimate_waic(request):
    with warnings.catch_warnings():  # that some p_waic is above 0.4, on both sides alike
        warnings.filterwarnings("ignore", "p_waic is above", br.CriterionWarning)
        return estimate_elpd(request, request.fit.waic())


@register_step("kfold")
def estimate_kfold(request):
    folds = request.data.row.to_numpy() % 3
    return estimate_elpd(request, request.fit.kfold(folds=folds, silent=2))


@register_step("directional hypothesis")
def estimate_directional_evidence(request):
    row, error = get_slope_hypothesis(request, f"> {0.3 * request.y_scale / request.x_scale}")
    yield "log Bayes factor", Estimate(np.log(row["Bayes.Factor"]), error)
    yield "prior probability", Estimate(row["Prior.Prob"], EXACT)


@register_step("point hypothesis")
def estimate_point_evidence(request):
    row, error = get_slope_hypothesis(request, "= 0")
    yield "log Bayes factor", Estimate(np.log(row["Bayes.Factor"]), error)


@register_step("bridge_sampler")
def estimate_marginal_likelihood(request):
    result = request.fit.bridge_sampler(silent=True)
    yield "logml", Estimate(result.logml + get_log_jacobian(request), result.error)


@register_step("bayes_factor")
def estimate_bayes_factor(request):
    simpler = request.fit.update(f". ~ . - {request.tested_term}", silent=2)
    result = br.bayes_factor(request.fit, simpler)
    yield "log Bayes factor", Estimate(result.log_bf, result.error)


@register_step("powerscale_sensitivity")
def estimate_sensitivity(request):
    row = request.fit.powerscale_sensitivity(request.slope).iloc[0]
    error = 0.5 / np.sqrt(get_effective_draws(request))
    yield "sensitivities", Estimate(row[["prior", "likelihood"]].to_numpy(float), error)
