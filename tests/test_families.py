"""Properties that every registered family has, and accuracy where densities tend to underflow."""

from itertools import product

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from support import assert_mean, planted_fit

import bayesreg as br
from bayesreg.families import special
from bayesreg.families.registry import FAMILIES

VALUES = {
    **{"sigma": 0.7, "nu": 6, "alpha": -3, "beta": 0.8, "quantile": 0.3, "kappa": 2.5, "ndt": 0.2},
    **{"shape": 2.2, "phi": 7, "zi": 0.2, "hu": 0.3, "zoi": 0.25, "coi": 0.6, "b_x": 1},
    **{"b_Intercept": 0.4, "b_Intercept[1]": -1, "b_Intercept[2]": 0.3, "b_Intercept[3]": 1},
    **{f"b_mu{k}_{coef}": k / 5 for k in (2, 3, 4) for coef in ("Intercept", "x")},
}
TRIALS = 9
# Compositions have several columns, and test_extended.py compares them with SciPy.
OF_ONE_COLUMN = [name for name, family in FAMILIES.items() if not family.is_composition]
WITH_TAILS = [name for name, family in FAMILIES.items() if family.log_tails]


def fit_of(name, *additions, link=None, **values):
    """Its predictor is 0.4 + x."""
    definition = FAMILIES[name]
    y = (
        [1, 2, 3, 4]
        if definition.support.is_discrete or definition.categories
        else [0.3, 0.4, 0.5, 0.6]
    )
    frame = pd.DataFrame({"y": [0, 1, 0, 1] if name == "bernoulli" else y, "x": [-1.0, 0, 0, 1]})
    frame = frame.assign(lb=-np.inf, ub=np.inf, c=0, y2=np.nan)
    after = [f"trials({TRIALS})"] * ("trials" in definition.additions) + list(additions)
    formula = "y" + " | " * bool(after) + " + ".join(after) + " ~ x"
    return planted_fit(formula, frame, br.brmsfamily(name, link), VALUES | values)


def log_density(fit, y, x=0.0, **columns):
    return fit.log_lik(pd.DataFrame({"y": np.atleast_1d(y), "x": x, **columns}), draw_ids=1)[0]


def outcomes(name):
    """Points with their weights, which turn a sum over densities into an integral."""
    definition = FAMILIES[name]
    support = definition.support
    if definition.categories in ("ordinal", "nominal"):
        return np.arange(1.0, 5), np.ones(4)
    if support.is_discrete:
        points = np.arange(
            (TRIALS if "trials" in definition.additions else min(support.upper, 400)) + 1.0
        )
        return points, np.ones(len(points))
    # Gauss-Legendre on panels that shrink towards each place where a density can have a kink or an end.
    anchors = [-np.pi, 0, 0.2, 0.4, 0.5, 0.7, 1, np.pi]
    steps = np.geomspace(1e-12, 1e5, 150)
    edges = np.unique(
        np.add.outer(anchors, [0, *steps, *-steps]).clip(support.lower, support.upper)
    )
    nodes, weights = np.polynomial.legendre.leggauss(6)
    half = np.diff(edges)[:, None] / 2
    points, weights = (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()
    is_inside = (points > support.lower) & (points < support.upper)
    ends = [(support.lower, support.includes_lower), (support.upper, support.includes_upper)]
    atoms = [end for end, has_mass in ends if has_mass and name != "von_mises"]
    return np.r_[points[is_inside], atoms], np.r_[weights[is_inside], np.ones(len(atoms))]


def distribution(name):
    points, weights = outcomes(name)
    return points, weights * np.exp(log_density(fit_of(name), points))


def draws_from(fit, **columns):
    return fit.posterior_predict({"x": 0.0, **columns}, draw_ids=[1] * 20_000, seed=1)[:, 0]


def assert_draws_follow(draws, points, masses):
    order = np.argsort(points)
    below = masses[order].cumsum()
    for at in np.unique(np.searchsorted(below, [0.02, 0.2, 0.5, 0.8, 0.98])):
        # The nodes around a point of a continuous distribution bracket its probability.
        share, error = np.mean(draws <= points[order][at]), 4 * np.sqrt(0.25 / len(draws))
        lowest = below[at] if points[order][at] == round(points[order][at]) else below[at - 1]
        assert lowest - error <= share <= below[at] + error


@pytest.mark.parametrize("name", OF_ONE_COLUMN)
def test_it_integrates_to_one_and_has_its_mean_and_its_draws(name):
    fit, (points, masses) = fit_of(name), distribution(name)
    assert masses.sum() == pytest.approx(1, abs=1e-8)
    expected = fit.posterior_epred({"x": 0.0})[0, 0]
    if name == "von_mises":
        assert expected == pytest.approx(np.angle(masses @ np.exp(1j * points)))
    else:
        assert expected == pytest.approx(masses if expected.ndim else masses @ points, rel=1e-8)
    assert_draws_follow(draws_from(fit), points, masses)


@pytest.mark.parametrize("name", WITH_TAILS)
def test_censoring_gives_the_probability_of_the_interval(name):
    fit, (points, masses) = fit_of(name, "cens(c, y2)"), distribution(name)
    low, high = (1, 3) if FAMILIES[name].support.is_discrete else (0.5, 0.7)
    found = np.exp(log_density(fit, [low] * 3, c=["left", "right", "interval"], y2=high))
    inside = [points <= low, points > low, (points > low) & (points <= high)]
    np.testing.assert_allclose(found, [masses[each].sum() for each in inside], rtol=1e-8)


@pytest.mark.parametrize("name", WITH_TAILS)
@pytest.mark.parametrize(
    "ends", [(True, False), (False, True), (True, True)], ids=["lb", "ub", "both"]
)
def test_truncation_renormalises_the_density_the_mean_and_the_draws(name, ends):
    fit, (points, masses) = fit_of(name, "trunc(lb, ub)"), distribution(name)
    low, y, high = (1, 2, 4) if FAMILIES[name].support.is_discrete else (0.5, 0.6, 0.7)
    bounds = {"lb": low if ends[0] else -np.inf, "ub": high if ends[1] else np.inf}
    masses = masses * ((points >= bounds["lb"]) & (points <= bounds["ub"]))
    expected = log_density(fit_of(name), y) - np.log(masses.sum())
    np.testing.assert_allclose(log_density(fit, y, **bounds), expected, rtol=1e-8, atol=1e-9)
    assert_draws_follow(draws_from(fit, **bounds), points, masses / masses.sum())
    if FAMILIES[name].truncated_mean:
        mean = fit.posterior_epred({"x": 0.0, **bounds})[0, 0]
        assert mean == pytest.approx(masses @ points / masses.sum(), rel=1e-8)
    else:
        with pytest.raises(br.ArgumentError, match="posterior_predict"):
            fit.posterior_epred({"x": 0.0, **bounds})


def test_a_censored_value_stays_within_the_truncation():
    fit, normal = fit_of("gaussian", "trunc(lb, ub)", "cens(c)"), stats.truncnorm(-2, 1, 0.4, 0.7)
    found = log_density(fit, [0.5, 0.5], c=[-1, 1], lb=-1.0, ub=1.1)
    np.testing.assert_allclose(found, [normal.logcdf(0.5), normal.logsf(0.5)])


def test_draws_from_a_truncation_far_in_the_tail():
    assert_mean(
        draws_from(fit_of("gaussian", "trunc(lb)"), lb=28.4),
        stats.truncnorm(40, np.inf, 0.4, 0.7).mean(),
    )
    counts, masses = np.arange(30, 60), stats.poisson.pmf(np.arange(30, 60), np.exp(0.4))
    assert_mean(draws_from(fit_of("poisson", "trunc(lb)"), lb=30), counts @ masses / masses.sum())


UNBOUNDED_LINKS = {
    "log",
    "logit",
    "probit",
    "cloglog",
    "cauchit",
    "softit",
    "softplus",
    "squareplus",
}


@pytest.mark.parametrize("name", OF_ONE_COLUMN)
def test_extreme_predictors_give_a_finite_log_density_and_finite_tails(name):
    definition = FAMILIES[name]
    is_probability = definition.links[0] == "logit"
    for link in {definition.links[0]} - {"1/mu^2"} | UNBOUNDED_LINKS & set(definition.links) - (
        {"log"} if is_probability else set()
    ):
        fit = fit_of(name, *["cens(c, y2)"] * bool(definition.log_tails), link=link)
        y = fit.data.y.to_numpy()
        # A beta's tails need its shapes as floats, and these links take one below the smallest.
        has_tails = definition.log_tails and not ("beta" in name and link in ("probit", "cloglog"))
        for x, c in product(
            (-60.0, 60.0), ["none", "left", "right", "interval"][: 4 if has_tails else 1]
        ):
            found = log_density(
                fit, y, x, c=c, y2=y + (1 if definition.support.is_discrete else 0.1)
            )
            assert np.isfinite(found).all(), (link, x, c, found)


def normal_tail(z):
    return mp.erfc(z / mp.sqrt(2)) / 2


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def wald_tail(mu, shape):
    """Above 1."""
    root = mp.sqrt(shape)
    return normal_tail(root * (1 / mu - 1)) - mp.exp(2 * shape / mu) * normal_tail(
        root * (1 / mu + 1)
    )


def t_tail(nu, t):
    return mp.betainc(nu / 2, 0.5, 0, nu / (nu + t**2), regularized=True) / 2


@pytest.mark.parametrize(
    ("name", "link", "y", "predictor", "censored", "exact"),
    [
        ("bernoulli", "probit", 0, 40, 0, lambda: normal_tail(40)),
        ("bernoulli", "logit", 1, -800, 0, lambda: logistic(-800)),
        ("bernoulli", "cloglog", 1, -800, 0, lambda: -mp.expm1(-mp.exp(-800))),
        ("bernoulli", "cauchit", 1, -1e12, 0, lambda: mp.atan(mp.mpf(10) ** -12) / mp.pi),
        ("cumulative", "logit", 2, -40, 0, lambda: logistic(mp.mpf("40.3")) - logistic(39)),
        ("cumulative", "probit", 3, 40, 0, lambda: normal_tail(39) - normal_tail(mp.mpf("39.7"))),
        ("gaussian", None, 70, 0, 1, lambda: normal_tail(100)),
        ("student", None, 7e5, 0, 1, lambda: t_tail(mp.mpf(6), mp.mpf(1e6))),
        ("gamma", None, 600, 0, 1, lambda: mp.gammainc(2.2, 1320, regularized=True)),
        (
            "gamma",
            None,
            1,
            500,
            -1,
            lambda: mp.gammainc(2.2, 0, 2.2 * mp.exp(-500), regularized=True),
        ),
        ("weibull", None, 40, 0, 1, lambda: mp.exp(-((40 * mp.gamma(1 + 1 / mp.mpf(2.2))) ** 2.2))),
        ("poisson", None, 300, 0, 1, lambda: mp.gammainc(301, 0, 1, regularized=True)),
        ("poisson", None, 3, 8, -1, lambda: mp.gammainc(4, mp.exp(8), regularized=True)),
        (
            "negbinomial",
            None,
            5000,
            0,
            1,
            lambda: mp.betainc(5001, 2.2, 0, 1 / mp.mpf(3.2), regularized=True),
        ),
        (
            "beta",
            None,
            0.95,
            40,
            -1,
            lambda: mp.betainc(7 * logistic(40), 7 * logistic(-40), 0, 0.95, regularized=True),
        ),
        ("beta", "probit", 0.5, -50, 0, lambda: 7 * normal_tail(50) / 2**5),
        ("inverse.gaussian", "log", 1, -4.5, 1, lambda: wald_tail(mp.exp(-4.5), mp.mpf(2.2))),
        ("inverse.gaussian", "log", 1, -30, 1, lambda: wald_tail(mp.exp(-30), mp.mpf(2.2))),
        ("hurdle_poisson", None, 2, -60, 0, lambda: 0.7 * mp.exp(-120) / 2 / mp.expm1(mp.exp(-60))),
    ],
)
def test_far_tails_against_mpmath(name, link, y, predictor, censored, exact):
    fit = fit_of(name, *["cens(c)"] * bool(censored), link=link, b_Intercept=0)
    with mp.workdps(60):
        assert log_density(fit, y, predictor, c=censored)[0] == pytest.approx(
            float(mp.log(exact())), rel=1e-10
        )


def test_a_huge_shape_gives_the_limit_rather_than_rounding_noise():
    counts = [0, 3, 9]
    for name, limit, values in [
        ("negbinomial", "poisson", {"shape": 1e15}),
        ("beta_binomial", "binomial", {"phi": 1e15}),
    ]:
        np.testing.assert_allclose(
            log_density(fit_of(name, **values), counts), log_density(fit_of(limit), counts)
        )


def test_special_functions_against_mpmath():
    with mp.workdps(40):
        for x in (-200, -30.1, -29.9, -1, 0.5, 9):
            assert special.log_ndtr(x) == pytest.approx(float(mp.log(normal_tail(-x))), rel=1e-12)
        for x in (0, 0.3, 29.9, 30.1, 1e5):
            assert special.log_i0e(x) == pytest.approx(
                float(mp.log(mp.besseli(0, x)) - x), abs=1e-13
            )
    for z, alpha in [(-0.001, 0.1), (0, 3), (-6, 10), (0.01, 50), (-30, -2), (3, -1)]:
        peak = stats.skewnorm.logpdf(z, alpha)
        width = 40 / (1 + max(-z, 0) * (1 + max(alpha, 0) ** 2) + max(alpha, 0))
        mass = integrate.quad(
            lambda t, a=alpha, top=peak: np.exp(stats.skewnorm.logpdf(t, a) - top),
            z - width,
            z,
            epsrel=1e-12,
            epsabs=0,
        )[0]
        assert special.log_skew_cdf(z, alpha) == pytest.approx(
            peak + np.log(mass), rel=1e-9, abs=1e-11
        )
