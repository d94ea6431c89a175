"""The compiled density against the plain PyMC model, and its gradient against finite differences."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from scipy import stats
from support import draws_of, multilevel

import bayesreg as br
from bayesreg.model.coordinates import Coordinates
from bayesreg.model.guess import first_guesses
from bayesreg.model.layout import Layout
from bayesreg.model.reduction import reduced
from bayesreg.model.rows import Rows, triangles
from bayesreg.sampling.kernel import BoundKernel
from bayesreg.sampling.kernel_cache import kernel_for
from bayesreg.sampling.mode_search import search_modes
from bayesreg.sampling.progress import Progress

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")

BOUNDED = [
    br.set_prior("normal(0, 2)"),
    br.set_prior("student_t(4, 1, 2)", coef="x", lb=0),
    br.set_prior("normal(0, 1)", coef="z", lb=-1, ub=2),
    br.set_prior("constant(0.3)", coef="I1Mw"),
]
MODELS = [
    pytest.param(("y ~ x + z + I(1 - w) + offset(w)", "gaussian", BOUNDED), id="least squares"),
    pytest.param(
        ("y ~ x + (x + z | g) + (0 + w | g)", "gaussian", br.set_prior("lkj(2)", "cor")),
        id="correlated",
    ),
    pytest.param(
        (
            br.bf(
                "y | weights(w) + cens(ended) + trunc(ub = 20) ~ x + (1 | p | g) + (1 | h)",
                "sigma ~ (1 | p | g)",
            ),
            "student",
            None,
        ),
        id="distributional",
        marks=pytest.mark.slow,
    ),
    pytest.param(("y ~ x + (1 | g) + (1 | h)", "gaussian", None), id="crossed"),
    pytest.param(("rank ~ 0 + ended + (1 | h)", "poisson", None), id="merged"),
    pytest.param(("rank ~ x + (1 | g)", "cumulative", None), id="ordinal", marks=pytest.mark.slow),
]


@pytest.fixture(scope="module", params=MODELS)
def fit(request):
    formula, family, prior = request.param
    return br.brm(formula, multilevel(), family, prior, seed=1, iter=400, chains=2)


def plain_point(fit, plain, draw):
    """The values of the plain model's random variables at one of the fit's draws."""
    model, reported = (
        fit.model,
        {name: array[0, draw] for name, array in fit.draws.posterior.items()},
    )
    point = {each.name: reported[each.name] for each in plain.free_RVs if each.name in reported}
    if "b_part1" in plain.named_vars:
        slopes = reported["b"][1:]
        parts = [each.name for each in plain.free_RVs if each.name.startswith("b_part")]
        point |= dict(zip(parts, slopes[:, None] if len(parts) > 1 else [slopes], strict=False))
    for group in model.groups:
        factor = np.linalg.cholesky(group.correlation_matrices(reported))
        standard = np.linalg.solve(
            reported[group.variable("sd")][:, None] * factor, reported[group.variable("r")]
        )
        point[group.variable("z")] = standard
        if size := int(group.correlated[:, 0].sum()):
            point[f"{group.variable('L')}_0"] = factor[: size + 1, : size + 1]
    return point


def transformed(plain, variable, value):
    if transform := plain.rvs_to_transforms[variable]:
        value = transform.forward(pt.as_tensor(value), *variable.owner.inputs).eval(
            mode="FAST_COMPILE"
        )
    return plain.rvs_to_values[variable].name, value


def test_lp_is_the_density_of_the_plain_pymc_model_on_stans_unconstrained_scale(fit):
    plain = fit.to_pymc()
    density = plain.compile_logp(jacobian=False, mode="FAST_COMPILE")
    for draw in (0, 50, 199):
        point = plain_point(fit, plain, draw)
        positive = [x for name, x in point.items() if name.startswith(("sd_", "sigma"))]
        jacobian = sum(np.log(x).sum() for x in positive)
        if "nu" in point:
            jacobian += np.log(point["nu"] - 1)
        if "b_part2" in point:
            jacobian += np.log(
                point["b_part1"] * (point["b_part2"] + 1) * (2 - point["b_part2"]) / 3
            ).sum()
        if fit.family.family == "cumulative":
            jacobian += np.log(np.diff(point["Intercept"])).sum()
        for factor in (x for name, x in point.items() if name.startswith("L_")):
            for i, j in zip(*np.tril_indices(len(factor), -1), strict=True):
                remaining = 1 - (factor[i, :j] ** 2).sum()
                jacobian += np.log1p(-(factor[i, j] ** 2) / remaining) + np.log(remaining) / 2
        expected = (
            density(dict(transformed(plain, each, point[each.name]) for each in plain.free_RVs))
            + jacobian
        )
        assert draws_of(fit, "lp__")[draw] == pytest.approx(expected, rel=1e-9)


@pytest.fixture
def bound(fit):
    rows = Rows.of(fit.model, fit.table)
    squares = triangles(fit.model, rows)
    layout = Layout(fit.model, reduced(fit.model, rows, squares))
    kernel = kernel_for(layout.structure, Progress(False))
    mode = search_modes(layout, kernel, first_guesses(layout, rows, squares), Progress(False))[0]
    coordinates = Coordinates.around(mode.mean, mode.root, layout.space, layout.is_scale)
    return layout, coordinates, kernel, layout.inputs(coordinates) | mode.conditioning


def test_the_gradient_the_inverse_and_the_jacobian_agree_with_finite_differences(bound):
    layout, coordinates, kernel, inputs = bound
    sizes = {f"{group.prefix}_effects": np.prod(group.shape) for group in layout.groups}
    density = BoundKernel(
        kernel, inputs, sizes | {f"{group.prefix}_log_jacobian": 1 for group in layout.groups}
    )

    def mapped(position):
        """The parameters and standardised effects, and the log-Jacobian that is claimed for them."""
        density(position)
        values, log_jacobian = coordinates.forward(position[: coordinates.size])
        parts = [values[~layout.space.fixed]]
        for group in layout.groups:
            factor = values[group.sds, None] * layout.factor(group, values)[0]
            effects = density.outputs[f"{group.prefix}_effects"].reshape(group.shape)
            parts.append(np.linalg.solve(factor, effects.T).ravel())
            log_jacobian += density.outputs[f"{group.prefix}_log_jacobian"][0]
        return np.concatenate(parts), log_jacobian

    steps, constants = 1e-5 * np.eye(layout.size), []
    for position in np.random.default_rng(0).normal(size=(3, layout.size)):
        slopes = [density(position + h)[0] - density(position - h)[0] for h in steps]
        np.testing.assert_allclose(density(position)[1], np.array(slopes) / 2e-5, atol=1e-5)
        own = position[: coordinates.size]
        np.testing.assert_allclose(
            coordinates.inverse(coordinates.forward(own)[0], layout.space), own, atol=1e-9
        )
        moves = [mapped(position + h)[0] - mapped(position - h)[0] for h in steps]
        constants.append(np.linalg.slogdet(moves)[1] - mapped(position)[1])
    assert np.ptp(constants) < 1e-5
    assert density(np.full(layout.size, 1e200))[0] == -np.inf


@pytest.mark.parametrize(("size", "eta"), [(2, 1), (4, 2.5)])
def test_each_correlation_has_the_beta_prior_of_lkj(size, eta):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8, size))).add_prefix("x")
    formula = f"x0 ~ 1 + ({' + '.join(frame.columns[1:])} | g)"
    prior = br.set_prior(f"lkj({eta})", class_="cor")
    fit = br.brm(formula, frame.assign(g=[1, 2] * 4), prior=prior, sample_prior="only", seed=1)
    shape = eta - 1 + size / 2
    for draws in fit.as_draws_df("^cor_", regex=True).iloc[:, :-3].to_numpy().T:
        assert stats.kstest(draws, stats.beta(shape, shape, -1, 2).cdf).pvalue > 1e-3
