"""Values and gradients of non-linear formulas at the edges of their operators' domains."""

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats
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
from bayesreg.terms.base import Given
from bayesreg.terms.nonlinear import _FUNCTIONS, Nonlinear

DATA = pd.DataFrame({"x": [0.0, 0.5, 1.0], "y": [0.1, 0.4, 0.2]})
POSITION = np.array([0.7, 0.6])
# Each formula, with its limit where x is 0 and a Python expression for x > 0.
EDGES = {
    "a * x^b": ("0", "a * x**b"),
    "pow(x / a, b)": ("0", "(x / a)**b"),
    "1 / (1 + (a / x)^b)": ("0", "x**b / (x**b + a**b)"),
    "a * exp(b * log(x))": ("0", "a * x**b"),
    "a / (1 + exp(b * (log(x) - log(a))))": ("a", "a / (1 + (x / a)**b)"),
    "exp(a - b * log(x)) / (1 + exp(a - b * log(x)))": ("1", "1 / (1 + x**b / np.exp(a))"),
    "sqrt(a * x) + b": ("b", "np.sqrt(a * x) + b"),
    "a + (a - a * exp(-b * x))^0.5": ("a", "a + (a - a * np.exp(-b * x))**0.5"),
    "(x - a - b)^3 + (x - 2)^-2 * a": ("(-a - b)**3 + a / 4", "(x - a - b)**3 + a / (x - 2)**2"),
    "ifelse(x > 0, a * log(b * x), b)": ("b", "a * np.log(b * x)"),
    "ifelse(x > a, sqrt(x - a), b)": ("b", "np.sqrt(x - a) if x > a else b"),
    "ifelse(x > 0.2, a * log(x - 0.2), b)": ("b", "a * np.log(x - 0.2)"),
    "fmax(x - a, 0)^b": ("0", "max(x - a, 0)**b"),
    "fmax(a * log(x), -b) + fmin(a / x, b)": ("0", "max(a * np.log(x), -b) + min(a / x, b)"),
    "pmax(a * log(x), -b) + pmin(a / x, 1)": ("1 - b", "max(a * np.log(x), -b) + min(a / x, 1)"),
    "fmax(log(x - a), -b)": ("-b", "max(np.log(x - a), -b) if x > a else -b"),
    "abs(a * x)^b": ("0", "(a * x)**b"),
    "inv_logit(a + b * log(x))": ("0", "special.expit(a + b * np.log(x))"),
    "Phi(a - b * log(x))": ("1", "special.ndtr(a - b * np.log(x))"),
    "inv_cloglog(a - b * log(x))": ("1", "1 - np.exp(-np.exp(a) / x**b)"),
    "a * inv_cloglog(2000 * b)": ("a", "a"),
    "log(1 + exp(2000 * (a - x))) / 2000 + b": ("a + b", "max(a - x, 0) + b"),
    "tanh(a / x) + atan(b / x)": ("1 + np.pi / 2", "np.tanh(a / x) + np.arctan(b / x)"),
    "asin(exp(-a * x)) + acos(exp(-b * x))": (
        "np.pi / 2",
        "np.arcsin(np.exp(-a * x)) + np.arccos(np.exp(-b * x))",
    ),
    "inv_logit(logit(a * x) + b)": ("0", "special.expit(special.logit(a * x) + b)"),
    "exp(-lgamma(a * x)) + lgamma(-b)": (
        "special.gammaln(-b)",
        "special.rgamma(a * x) + special.gammaln(-b)",
    ),
}


def compute_expected(formula, position):
    limit, regular = EDGES[formula]
    names = {"np": np, "special": special, "a": position[0], "b": position[1]}
    return np.array([eval(regular if x else limit, names | {"x": x}) for x in DATA.x], float)


def differentiate(function):
    shifts = 1e-6 * np.eye(len(POSITION))
    return np.array([(function(POSITION + x) - function(POSITION - x)) / 2e-6 for x in shifts])


def build_formula(formula):
    return br.bf(f"y ~ {formula}", "a + b ~ 1", nl=True, sigma=1)


def plant_fit(formula, position=POSITION):
    values = dict(zip(["b_a_Intercept", "b_b_Intercept"], position, strict=True))
    return planted_fit(build_formula(formula), DATA, "gaussian", values)


def evaluate_graph(formula):
    """The value of each row, and its gradient in a and b."""
    model, table = specify(build_formula(formula), DATA)
    (term,) = model.of_kind(Nonlinear)
    totals = {
        target.slot: pt.dvector() for target in sorted(model.targets[1:], key=lambda x: x.name)
    }
    arrays = {name: pt.as_tensor(array) for name, array in term.arrays(table).items()}
    result = term.contribution(Given({}, arrays, term.form, pt, [totals[x] for x in term.needs]))
    inputs = list(totals.values())
    gradients = pytensor.grad(result.sum(), inputs, disconnected_inputs="ignore")
    function = pytensor.function(inputs, [result, *gradients], pytensor.compile.Mode("py", None))
    with np.errstate(all="ignore"):
        value, *gradient = function(*np.tile(POSITION[:, None], len(DATA)))
    return value, np.array(gradient)


@pytest.mark.parametrize("formula", EDGES)
def test_values_and_gradients_at_an_edge_are_the_limits(formula):
    value, gradient = evaluate_graph(formula)
    expected = compute_expected(formula, POSITION)
    np.testing.assert_allclose(value, expected, atol=1e-12)
    np.testing.assert_allclose(plant_fit(formula).posterior_epred()[0], expected, atol=1e-12)
    expected_gradient = differentiate(lambda position: compute_expected(formula, position))
    np.testing.assert_allclose(gradient, expected_gradient, atol=1e-7)


@pytest.mark.parametrize("name", _FUNCTIONS)
def test_the_gradient_of_each_function_matches_its_predictions(name):
    arguments = ["a * x", "b", "a"][: _FUNCTIONS[name].__code__.co_argcount - 1]
    formula = f"b * atan({name}({', '.join(arguments)}))"
    value, gradient = evaluate_graph(formula)
    np.testing.assert_allclose(value, plant_fit(formula).posterior_epred()[0], atol=1e-12)
    expected = differentiate(lambda position: plant_fit(formula, position).posterior_epred()[0])
    np.testing.assert_allclose(gradient, expected, atol=1e-7)


@pytest.mark.parametrize("formula", ["a + b * log(x)", "a * exp(b * sqrt(x - 0.2))"])
def test_a_row_without_a_finite_result_is_refused(formula):
    with pytest.raises(br.DataError, match=r"infinite or undefined in 1 row \(index 0\)"):
        br.brm(build_formula(formula), DATA)


@pytest.mark.slow
def test_the_kernel_has_the_gradient_at_every_edge():
    formula = " + ".join(f"({edge})" for edge in EDGES)
    model, table = specify(build_formula(formula), DATA)
    layout = Layout(model, Rows.of(model, table))
    with Progress(False) as progress:
        kernel = kernel_for(layout.structure, progress)

    def compute_log_density(position):
        mean = sum(compute_expected(edge, position) for edge in EDGES)
        return stats.norm(mean).logpdf(DATA.y).sum()

    log_density, gradient = BoundKernel(kernel, layout.inputs(Coordinates.plain(layout.space)))(
        POSITION
    )
    assert log_density == pytest.approx(compute_log_density(POSITION))
    np.testing.assert_allclose(gradient, differentiate(compute_log_density), rtol=1e-6)


def test_the_pymc_model_has_the_gradient_at_a_zero_base():
    formula = "1 / (1 + (a / x)^b)"
    pymc_model = build_pymc_model(*specify(build_formula(formula), DATA), observed=True)
    point = {x.name: POSITION[[j]] for j, x in enumerate(pymc_model.value_vars)}
    with np.errstate(all="ignore"):
        gradient = pymc_model.compile_dlogp(mode="FAST_COMPILE")(point)
    expected = differentiate(
        lambda x: stats.norm(compute_expected(formula, x)).logpdf(DATA.y).sum()
    )
    np.testing.assert_allclose(gradient, expected, rtol=1e-6)


@pytest.mark.slow
def test_a_dose_of_zero_does_not_truncate_the_posterior_of_an_exponent():
    dose = np.tile([0, 0.5, 1, 2, 4, 8], 3)
    y = (dose / 2) ** 0.9 + np.random.default_rng(0).normal(size=len(dose))
    priors = [br.set_prior("constant(2)", nlpar="a"), br.set_prior("normal(1, 1)", nlpar="b", lb=0)]
    fit = br.brm(build_formula("(x / a)^b"), {"y": y, "x": dose}, prior=priors, seed=1)
    grid = np.linspace(0.001, 2, 2000)
    log_density = (
        stats.norm((dose / 2) ** grid[:, None]).logpdf(y).sum(axis=1) - (grid - 1) ** 2 / 2
    )
    assert_distribution(draws_of(fit, "b_b_Intercept"), grid_quantile(grid, log_density))
