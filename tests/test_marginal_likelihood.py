import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from support import multilevel, planted_fit

import bayesreg as br
from bayesreg.model.prior_sampling import log_mass_in_order
from bayesreg.results.observations import check_same_observations
from bayesreg.specification.building import specify

PROPER = br.set_prior("normal(0, 2)")


def assert_logml(fit, exact):
    found = fit.bridge_sampler()
    assert found.converged
    assert abs(found.logml - exact) < 4 * found.error < 0.1


@pytest.mark.parametrize(("lb", "ub"), [(None, None), (0, None), (None, -0.2), (-0.1, 0.3)])
def test_bounded_priors_keep_their_constants(data, lb, ub):
    prior = br.set_prior("normal(1, 2)", lb=lb, ub=ub) + br.set_prior("constant(1)", "sigma")
    lower, upper = -20 if lb is None else lb, 20 if ub is None else ub
    grid = np.linspace(max(lower, -2), min(upper, 2), 4001)
    logs = stats.norm.logpdf(data.z.to_numpy()[:, None], grid).sum(axis=0)
    logs += stats.truncnorm.logpdf(grid, (lower - 1) / 2, (upper - 1) / 2, 1, 2)
    exact = np.log(integrate.simpson(np.exp(logs), x=grid))
    assert_logml(br.brm("z ~ 0 + Intercept", data, prior=prior, seed=1), exact)


@pytest.mark.parametrize("formula", ["(x | g)", "(x + z | g)"])
def test_group_effects_and_lkj_keep_their_constants(formula):
    """Given the correlations, the response is one multivariate normal."""
    data = multilevel(groups=5, each=4).assign(y=lambda frame: frame.y - 2 * frame.x)
    prior = br.set_prior(["constant(1.5)", "constant(1)", "lkj(2)"], class_=["sd", "sigma", "cor"])
    fit = br.brm(f"y ~ 0 + {formula}", data, prior=prior, seed=1)
    columns = np.c_[np.ones(20), data[["x", "z"]]][:, : 3 if "z" in formula else 2]
    size, same = columns.shape[1], data.g.to_numpy()[:, None] == data.g.to_numpy()
    nodes = np.linspace(-1, 1, 61)[1::2]
    grid = (
        np.array(np.meshgrid(*[nodes] * (size * (size - 1) // 2)))
        .reshape(-1, len(nodes) ** (size * (size - 1) // 2))
        .T
    )
    matrices = np.zeros((len(grid), size, size))
    matrices[:, *np.tril_indices(size, -1)] = grid
    matrices += matrices.swapaxes(1, 2) + np.eye(size)
    matrices = matrices[np.linalg.eigvalsh(matrices)[:, 0] > 0]
    covariances, y = np.eye(20) + 2.25 * same * (columns @ matrices @ columns.T), data.y.to_numpy()
    logs = (
        -(np.linalg.slogdet(2 * np.pi * covariances)[1] + np.linalg.solve(covariances, y) @ y) / 2
    )
    weights = np.linalg.det(matrices)
    assert_logml(fit, special.logsumexp(logs, b=weights / weights.sum()))


@pytest.mark.slow
@pytest.mark.parametrize("centres", [(0, 0), (1, -0.5)])
def test_ordered_thresholds_keep_their_constants(centres):
    counts = np.array([5, 9, 6])
    prior = [
        br.set_prior(f"normal({at}, 1)", "Intercept", coef=str(k))
        for k, at in enumerate(centres, 1)
    ]
    fit = br.brm("y ~ 1", {"y": np.repeat([1, 2, 3], counts)}, "cumulative", prior, seed=1)

    def joint(high, low):
        shares = np.diff([0, special.expit(low), special.expit(high), 1])
        return np.prod(shares**counts) * np.prod(stats.norm.pdf([low, high], centres))

    mass = integrate.dblquad(joint, -6, 6, lambda low: low, 6, epsabs=0, epsrel=1e-5)[0]
    assert_logml(fit, np.log(mass) - stats.norm.logcdf(np.diff(centres)[0] / 2**0.5))


def test_the_share_of_different_priors_that_is_in_order():
    centres = [0.5, -1, 2, 1]
    prior = [
        br.set_prior(f"normal({at}, 1)", "Intercept", coef=str(k))
        for k, at in enumerate(centres, 1)
    ]
    model = specify("y ~ 1", {"y": [1, 2, 3, 4, 5]}, "cumulative", prior)[0]
    steps = np.diff(np.eye(4), axis=0)
    exact = stats.multivariate_normal(-steps @ centres, steps @ steps.T, seed=1).logcdf(np.zeros(3))
    assert log_mass_in_order(model.joint_prior[model.ordered]) == pytest.approx(exact, abs=0.002)


def test_a_saved_fit_of_either_backend_gives_the_same_answer(iris_fit, tmp_path):
    iris_fit.save(tmp_path / "fit")
    assert br.load(tmp_path / "fit").bridge_sampler().logml == iris_fit.bridge_sampler().logml
    assert iris_fit.bridge_sampler(seed=5).logml != iris_fit.bridge_sampler().logml
    assert_logml(iris_fit.update(backend="bambi"), -123.795)


@pytest.fixture(scope="module")
def pair():
    data = multilevel()
    return [br.brm(formula, data, prior=PROPER, seed=1) for formula in ("y ~ x", "y ~ x + z")]


def test_bayes_factors_and_model_probabilities_follow_from_the_marginal_likelihoods(pair):
    small, large = (fit.bridge_sampler() for fit in pair)
    factor = br.bayes_factor(*pair)
    assert factor.log_bf == small.logml - large.logml == br.bayes_factor(small, pair[1]).log_bf
    assert factor.bf == pytest.approx(np.exp(factor.log_bf))
    assert factor.error == pytest.approx(np.hypot(small.error, large.error))
    assert br.tidy(factor).bf[0] == factor.bf
    equal = br.post_prob(small, large, model_names=["small", "large"])
    assert equal.to_dict() == pytest.approx(
        {"small": factor.bf / (1 + factor.bf), "large": 1 / (1 + factor.bf)}
    )
    tilted = br.post_prob(
        {"small": pair[0], "large": pair[1]}, prior_prob={"large": 0.8, "small": 0.2}
    )
    assert tilted["small"] / tilted["large"] == pytest.approx(factor.bf / 4)


def test_what_has_no_marginal_likelihood_is_refused_with_the_reason(pair, data):
    flat = br.brm("y ~ x", multilevel(), seed=1)
    with pytest.raises(br.PriorError, match="'b_x' is flat"):
        flat.bridge_sampler()
    with pytest.raises(br.PriorError, match="of fit 2 needs proper priors"):
        br.bayes_factor(pair[0], flat)
    for call, message in [
        (lambda: pair[0].update(sample_prior="only").bridge_sampler(), "posterior draws"),
        (lambda: br.bayes_factor(pair[0], pair[0].update(newdata=data)), "80 rows and to 60"),
        (lambda: br.post_prob(pair[0]), "at least two"),
        (lambda: br.post_prob(*pair, prior_prob=[0.5, 0.6]), "add up to 1"),
        (lambda: br.bayes_factor(pair[0], 3), "a result of brm"),
    ]:
        with pytest.raises(br.ArgumentError, match=message):
            call()


def test_draws_that_miss_the_posterior_are_reported(pair):
    with pytest.warns(br.ConvergenceWarning):
        short = pair[0].update(iter=1030, warmup=1000)
    with pytest.warns(br.ConvergenceWarning, match="may mislead bridge sampling"):
        assert not short.bridge_sampler().converged
    # Draws of other data stand in for chains that never found the posterior.
    other = pair[0].update(newdata=pair[0].data.assign(y=lambda frame: frame.y * 3 + 9))
    lost = br.Fit(
        **{name: getattr(pair[0], name) for name in br.Fit.__dataclass_fields__}
        | {"draws": other.draws}
    )
    with pytest.warns(br.ConvergenceWarning, match="has not converged"):
        found = br.bayes_factor(lost, pair[1])
    assert not found.converged
    assert "has not converged" in " ".join(repr(found).split())


FRAME = pd.DataFrame(
    {
        "n": [1, 0, 3, 2],
        "x": [1.0, 2, 3, 4],
        "a": [0, 1, 1, 0],
        "b": [1, 1, 0, 0],
        "word": ["yes", "no", "no", "yes"],
    }
)


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        (("x ~ 1", "gaussian"), ("x ~ n", "lognormal"), ""),
        (("n ~ 1", "poisson"), ("n | trials(5) ~ x", "binomial"), ""),
        (("a ~ 1", "bernoulli"), ("word ~ 1", "bernoulli"), ""),
        (("x ~ n", "gaussian"), ("x ~ n", "student", FRAME[::-1]), ""),
        (("a ~ 1", "bernoulli"), ("b ~ 1", "bernoulli"), "their response"),
        (("x ~ 1", "gaussian"), ("log(x) ~ 1", "gaussian"), "lognormal family"),
        (
            ("x ~ n", "gaussian"),
            ("x ~ n", "gaussian", FRAME.assign(x=[4.0, 3, 2, 1])),
            "their response",
        ),
        (("x ~ 1", "gaussian"), ("x | cens(a) ~ 1", "gaussian"), "censoring"),
        (("x ~ 1", "gaussian"), ("x | weights(n) ~ 1", "gaussian"), "weights"),
        (("n | trials(5) ~ 1", "binomial"), ("n | trials(9) ~ 1", "binomial"), "trials"),
        (("n ~ 1", "poisson"), ("n ~ 1", "gaussian"), "densities"),
        (("n ~ 1", "hurdle_gamma"), ("n ~ 1", "gaussian"), "densities"),
    ],
)
def test_only_fits_of_the_same_observations_are_compared(one, other, reason):
    def planted(formula, family, frame=FRAME):
        labels = [key.label for key in specify(formula, frame, family)[0].keys]
        return planted_fit(formula, frame, family, dict.fromkeys(labels, 0.5))

    fits = {"one": planted(*one), "other": planted(*other)}
    if reason:
        with pytest.raises(br.ArgumentError, match=reason):
            check_same_observations(fits)
    else:
        assert check_same_observations(fits) is None
