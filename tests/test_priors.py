import math

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats
from support import IRIS_FORMULA, assert_mean, draws_of, underlined

import bayesreg as br
from bayesreg.families import symbolic
from bayesreg.priors.curves import curve
from bayesreg.priors.density import Density, read_density
from bayesreg.priors.distributions import DISTRIBUTIONS
from bayesreg.priors.joint import JointPrior

X = 0.7
# The densities of Stan's function reference, written out.
DENSITIES = {
    "normal(1, 2)": math.exp(-(((X - 1) / 2) ** 2) / 2) / (2 * math.sqrt(2 * math.pi)),
    "std_normal()": math.exp(-(X**2) / 2) / math.sqrt(2 * math.pi),
    "student_t(3, 1, 2)": (1 + ((X - 1) / 2) ** 2 / 3) ** -2 / (math.pi * math.sqrt(3)),
    "cauchy(1, 2)": 1 / (2 * math.pi * (1 + ((X - 1) / 2) ** 2)),
    "double_exponential(1, 2)": math.exp(-abs(X - 1) / 2) / 4,
    "logistic(1, 2)": math.exp(-(X - 1) / 2) / (2 * (1 + math.exp(-(X - 1) / 2)) ** 2),
    "uniform(-1, 3)": 1 / 4,
    "exponential(2)": 2 * math.exp(-2 * X),
    "gamma(3, 2)": 2**3 / 2 * X**2 * math.exp(-2 * X),
    "inv_gamma(3, 2)": 2**3 / 2 * X**-4 * math.exp(-2 / X),
    "lognormal(1, 2)": math.exp(-(((math.log(X) - 1) / 2) ** 2) / 2)
    / (2 * X * math.sqrt(2 * math.pi)),
    "weibull(3, 2)": 3 / 2 * (X / 2) ** 2 * math.exp(-((X / 2) ** 3)),
    "beta(3, 2)": 12 * X**2 * (1 - X),
}


def test_every_distribution_has_a_written_out_density():
    assert {read_density(text).name for text in DENSITIES} == set(DISTRIBUTIONS)


@pytest.mark.parametrize("text", DENSITIES)
def test_both_counterparts_use_stans_parameterisation(text):
    density = read_density(text)
    in_scipy = JointPrior([density]).log_density(np.array([X]))[0]
    in_pymc = symbolic.distribution(
        DISTRIBUTIONS[density.name].pymc(*map(np.float64, density.arguments))
    )
    expected = pytest.approx(math.log(DENSITIES[text]), abs=1e-10)
    assert in_scipy == expected
    assert pm.logp(in_pymc, np.float64(X)).eval(mode="FAST_COMPILE") == expected


@pytest.mark.parametrize(("lower", "upper"), [(0, math.inf), (-1, 0.5), (12, 14), (-math.inf, -12)])
def test_truncated_priors_are_normalised_and_draw_from_that_density(lower, upper):
    prior = JointPrior([Density("normal", (0.0, 1.0), lower, upper)])

    def density(x):
        return np.exp(prior.log_density(np.array([x]))[0])

    assert integrate.quad(density, lower, upper)[0] == pytest.approx(1)
    mean = integrate.quad(lambda x: x * density(x), lower, upper)[0]
    assert_mean(prior.sample((4000,), np.random.default_rng(1)), mean)


def cells(table, *columns):
    return [tuple(row) for row in table[list(columns)].to_numpy()]


def test_the_iris_table(iris):
    table = br.get_prior(IRIS_FORMULA, iris)
    assert " ".join(table) == "prior class coef group resp dpar nlpar lb ub tag source"
    assert cells(table, "prior", "class", "coef", "lb", "source") == [
        ("", "b", "", "", "default"),
        ("", "b", "Speciessetosa", "", "default"),
        ("", "b", "Speciesversicolor", "", "default"),
        ("", "b", "Speciesvirginica", "", "default"),
        ("student_t(3, 0, 2.5)", "sigma", "", "0", "default"),
    ]
    assert repr(table).count("(flat)") == 4
    assert table._repr_html_().count("(vectorized)") == 3


def test_coefficients_inherit_what_they_do_not_set(data):
    prior = br.prior("normal(0, 1)", lb=0) + br.prior("cauchy(0, 1)", coef="x", ub="2 * pi")
    lines = repr(br.validate_prior(prior, "y ~ x + z", data)).splitlines()
    assert lines[2].split() == ["cauchy(0,", "1)", "b", "x", "0", "2", "*", "pi", "user"]
    assert lines[3].split() == ["normal(0,", "1)", "b", "z", "0", "(vectorized)"]


def test_a_narrow_prior_lends_its_bounds_to_its_own_parameters_only(data):
    prior = [
        br.set_prior("uniform(0, 50)", class_="sigma"),
        br.set_prior(["exponential(1)", "normal(0, 1)"], coef=["", "x"]),
    ]
    table = br.validate_prior(prior, "y ~ x + z", data)
    assert cells(table, "class", "coef", "lb", "ub") == [
        ("b", "", "0", ""),
        ("b", "x", "-Inf", ""),
        ("b", "z", "", ""),
        ("Intercept", "", "", ""),
        ("sigma", "", "0", "50"),
    ]
    assert br.validate_prior(table, "y ~ x + z", data).equals(table)


def test_an_edited_table_is_a_prior(data):
    table = br.default_prior("y ~ x + z", data)
    table.loc[table.coef == "x", ["prior", "lb"]] = "normal(0, 1/2)", 0
    table.loc[table["class"] == "sigma", "prior"] = ""
    found = br.validate_prior(table, "y ~ x + z", data)
    assert cells(found[found.source == "user"], "prior", "coef", "lb") == [
        ("normal(0, 1/2)", "x", "0"),
        ("", "", "0"),
    ]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("normal(0, -1)", "-1"),
        ("normal(0)", "normal(0)"),
        ("normal(0, 1, 2)", "normal(0, 1, 2)"),
        ("normal(sigma = 1, mu = 2)", "normal(sigma = 1, mu = 2)"),
        ("Normal(0, 1)", "Normal(0, 1)"),
        ("normal(0, s)", "s"),
        ("normal(0, 1/0)", "1/0"),
        ("normal(0, 1) + 1", "normal(0, 1) + 1"),
        ("uniform(2, 1)", "uniform(2, 1)"),
        ("normal(0; 1)", ";"),
    ],
)
def test_bad_priors_underline_the_place(text, place):
    with pytest.raises(br.PriorError) as error:
        br.set_prior(text)
    assert underlined(error) == place


def test_crossed_bounds_are_underlined():
    with pytest.raises(br.PriorError, match="lb must be below ub") as error:
        br.set_prior("normal(0, 1)", lb=2, ub=1)
    assert underlined(error) == "lb=2, ub=1"


@pytest.mark.usefixtures("no_sampling")
@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (br.set_prior("normal(0, 1)", coef="xx"), "Did you mean 'x'.*coefficients 'x', 'z'"),
        (br.set_prior("normal(0, 1)", class_="sd"), "classes 'b', 'Intercept', 'sigma'"),
        (br.set_prior("normal(0, 1)", coef="Intercept"), 'class_="Intercept"'),
        (br.set_prior("normal(0, 1)", dpar="sigma"), "matches no parameter"),
        (br.set_prior(["normal(0, 1)", "normal(0, 2)"]), "two priors are set on b.*'x', 'z'"),
        (br.set_prior("normal(0, 1)", class_="sigma", lb=-1), "sigma lies between 0 and Inf"),
        (br.set_prior("constant(0)", class_="sigma"), "sigma lies between 0 and Inf"),
        (br.set_prior("gamma(2, 1)", ub=0), "allows no value"),
        (br.set_prior("constant(-1)", lb=0), "allows no value"),
        (br.set_prior("normal(0, 1)", lb=100), "no probability within its bounds"),
    ],
)
def test_priors_that_do_not_fit_the_model(data, prior, message):
    with pytest.raises(br.PriorError, match=message):
        br.brm("y ~ x + z", data, prior=prior)


@pytest.mark.usefixtures("no_sampling")
def test_prior_only_draws_follow_the_priors_and_the_centring(data):
    prior = br.set_prior(["normal(10, 1)", "exponential(2)"], class_=["Intercept", "b"])
    fit = br.brm("y ~ x", data.assign(x=data.x + 4), prior=prior, sample_prior="only", seed=1)
    assert_mean(draws_of(fit, "Intercept"), 10)
    assert_mean(draws_of(fit, "b_x"), 0.5)
    assert_mean(draws_of(fit, "b_Intercept"), 10 - 0.5 * (data.x.mean() + 4))
    assert "from the prior" in repr(fit)
    with pytest.raises(br.PriorError, match="those of 'b_x' are flat"):
        br.brm("y ~ x", data, sample_prior="only")


def test_prior_draws_have_the_names_of_brms(fit, iris_fit, data):
    assert list(fit.prior_draws()) == ["Intercept", "b", "sigma"]
    assert "b_Speciessetosa" in iris_fit.prior_draws()
    assert_mean(fit.prior_draws("b_x") ** 2, 25)
    assert fit.prior_draws()["sigma"].min() > 0
    flat = br.brm("y ~ x", data, sample_prior="yes", seed=1)
    assert list(flat.prior_draws()) == ["Intercept", "sigma"]
    with pytest.raises(br.ArgumentError, match="flat"):
        flat.prior_draws("b_Intercept")
    with pytest.raises(br.ArgumentError, match="sample_prior=True"):
        flat.update(sample_prior="no").prior_draws()


@pytest.mark.parametrize("text", [*DENSITIES, "gamma(0.3, 2)", "weibull(1, 2)", "beta(1, 0.5)"])
def test_densities_tails_and_quantiles_are_those_of_scipy(text):
    density = read_density(text)
    name, keywords = DISTRIBUTIONS[density.name].scipy(*density.arguments)
    theirs, shares = getattr(stats, name)(**keywords), np.array([0, 1e-40, 1e-9, 0.02, 0.5, 0.8, 1])
    values = np.r_[theirs.ppf(shares), theirs.isf(shares)]
    for method, at in [("ppf", shares), ("isf", shares), ("cdf", values), ("sf", values)]:
        np.testing.assert_allclose(
            curve(name, method, at, **keywords), getattr(theirs, method)(at), 1e-9
        )
    values = values[np.isfinite(values)]
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(
            curve(name, "logpdf", values, **keywords), theirs.logpdf(values), 1e-9, 1e-12
        )
