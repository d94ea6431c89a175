"""Models in Bambi's terms: the same density, the same predictions and the same posterior."""

import warnings

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from pymc.model.transform.conditioning import remove_value_transforms
from support import multilevel, planted_fit, row, simulated

import bayesreg as br
from bayesreg.sampling.bambi_families import COUNTERPARTS
from bayesreg.sampling.bambi_model import Translation, variable_of
from bayesreg.specification.building import specify

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def data_set():
    data, generator = multilevel(), np.random.default_rng(1)
    counts = generator.poisson(
        np.exp(0.8 + 0.4 * data.x + data.y / 10) * generator.gamma(3, 1 / 3, 80)
    )
    positive = generator.gamma(3, np.exp(data.x / 3) / 3)
    return data.assign(
        f=np.resize(["b", "a, /", "c"], 80),
        count=counts * (generator.random(80) > 0.2),
        size=counts + 3,
        weight=data.y,
        status=data.z,
        pos=positive,
        pos0=positive * (counts > 0),
        share=positive / (1 + positive),
        angle=np.sin(data.y),
        yes=np.where(data.y + generator.logistic(size=80) > 1, "yes", "no"),
        rank=pd.qcut(data.y + 3 * data.z, 4, labels=False) + 1,
        kind=np.resize(["u", "v", "w", "w"], 80),
        side=np.resize([0, 1, -1, 0], 80),
    )


DATA = data_set()
RESPONSES = {
    **dict.fromkeys(["gaussian", "student"], "y"),
    **dict.fromkeys(["lognormal", "gamma", "exponential", "weibull", "inverse.gaussian"], "pos"),
    **dict.fromkeys(["hurdle_gamma", "hurdle_lognormal"], "pos0"),
    **dict.fromkeys(["cumulative", "sratio"], "rank"),
    **dict.fromkeys(
        ("binomial", "beta_binomial", "zero_inflated_binomial"), "count | trials(size)"
    ),
    **{"von_mises": "angle", "beta": "share", "bernoulli": "yes", "categorical": "kind"},
}
ADDITIONS = {"weights": "weights(w)", "cens": "cens(side)", "trunc": "trunc(lb = {}, ub = {})"}


def family_cases():
    for name, counterpart in COUNTERPARTS.items():
        y, family = RESPONSES.get(name, "count"), br.brmsfamily(name)
        family = br.von_mises("identity") if name == "von_mises" else family
        yield (f"{y} ~ x + f",), family
        for addition in counterpart.takes:
            bounds = {"y": (-9, 9), "share": (0.01, 0.95), "pos": (0.01, 9)}.get(y, (0, 30))
            yield (f"{y} | {ADDITIONS[addition].format(*bounds)} ~ x",), family
        if others := [x.name for x in family.definition.auxiliary if x.links and x.name != "disc"]:
            yield (f"{y} ~ x", *(f"{other} ~ z + (1 | h)" for other in others)), family


CASES = [
    *family_cases(),
    (("y ~ 0 + f + f:x + poly(z, 2) + offset(w) + offset(log(w))",), br.gaussian()),
    (("log(pos) ~ 0 + Intercept + ended * x",), br.gaussian()),
    (("y ~ factor(h) + (x + f || g) + (1 | g:h)",), br.gaussian()),
    (("yes ~ x + (1 | g)",), br.bernoulli("cauchit")),
    (("rank ~ x + (1 | g)",), br.cumulative("probit")),
    (("kind ~ x + (x || g)",), br.categorical(refcat="v")),
    (("count ~ x",), br.poisson("softplus")),
    (("weight | weights(w / 2) ~ x",), br.gaussian()),
    (("y | cens(side) ~ status",), br.gaussian()),
]


def case_id(value):
    return "; ".join(value) if isinstance(value, tuple) else value.family


def invented_fit(formulas, family):
    model, _ = specify(br.bf(*formulas), DATA, family)
    generator, values = np.random.default_rng(0), {}
    for variable in model.variables:
        for j, label in enumerate(variable.labels):
            values[label] = generator.uniform(0.02, 0.08) + {"b": 0, "r": 0, "nu": 3}.get(
                variable.class_, 0.4
            )
            values[label] += 0.7 * ("Intercept" in label and variable.class_ == "b") * (j + 1)
    return planted_fit(br.bf(*formulas), DATA, family, values)


@pytest.mark.parametrize(("formulas", "family"), CASES, ids=case_id)
def test_bambis_likelihood_is_ours(formulas, family):
    fit = invented_fit(formulas, family)
    translation = Translation(fit.model, fit.table, keeps_names=False)
    translation.peer.build()
    built, values = translation.peer.backend.model, fit.values(fit.model.parameters, [0])[0]
    point = {variable_of(j): value for j, value in enumerate(values)} | {
        "threshold": values[fit.model.ordered]
    }
    for piece in translation.pieces:
        if piece.group is not None:
            own = piece.positions - fit.model.positions(piece.group.parameters)[0]
            effects = fit.pooled(piece.group.variable("r"))[0, own][
                ..., translation.levels_of(piece)
            ]
            point[f"{translation.name_of(piece)}_offset"] = effects.T / values[piece.positions]
    built.rvs_to_initial_values = dict.fromkeys(built.free_RVs)
    plain = remove_value_transforms(built)
    (density,) = plain.logp(plain.observed_RVs, sum=False)
    found = density.eval(
        {x: point[x.name] for x in plain.value_vars}, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    assert_allclose(found, fit.log_lik()[0], 1e-7, 1e-9)


@pytest.mark.parametrize(("formulas", "family"), CASES, ids=case_id)
def test_bambi_predicts_new_rows_as_we_do(formulas, family):
    fit, new = invented_fit(formulas, family), DATA[5:30:6]
    if family.family == "von_mises" and len(formulas) > 1:
        with pytest.raises(br.ArgumentError, match="kappa"):
            fit.to_bambi()
        return
    model, draws = fit.to_bambi()
    predicted = model.predict(draws, data=new, inplace=False)["posterior"]
    counterpart = COUNTERPARTS[family.family]
    for term in fit.model.populations:
        name = counterpart.parameter(term.target.slot)
        if family.definition.has_categories:
            expected = fit.posterior_epred(new)[..., np.argsort(fit.model.response.codes)]
        else:
            expected = fit.posterior_epred(new, dpar=term.target.dpar)
        assert_allclose(predicted[name][0], 1 - expected if name == "psi" else expected, 1e-9)


SAMPLED = [
    ("y ~ x + f", "student"),
    ("yes ~ x + (1 | g)", "bernoulli"),
    ("y ~ x + (x || g)", "gaussian"),
    ("count ~ x", "zero_inflated_negbinomial"),
    ("rank ~ x + f", "cumulative"),
    ("kind ~ x + (1 | h)", "categorical"),
    ("pos | cens(side) ~ x", "weibull"),
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
@pytest.mark.parametrize(("formula", "family"), SAMPLED)
def test_both_backends_give_the_same_posterior(formula, family):
    table = br.default_prior(formula, DATA, family)
    table.loc[(table["class"] == "b") & (table.coef == ""), "prior"] = "normal(0, 1)"
    fits = [
        br.brm(formula, DATA, family, table, backend=name, iter=6000, seed=1)
        for name in ("pymc", "bambi")
    ]
    assert fits[0].variables() == fits[1].variables()
    for label, ours in fits[0].columns.items():
        below = [(fit.columns[label] <= np.median(ours)).astype(float) for fit in fits]
        if np.ptp(ours):
            error = np.hypot(*(array_stats.mcse(x) for x in below))
            assert abs(below[0].mean() - below[1].mean()) < 4.5 * error, label


@pytest.mark.parametrize(
    ("formula", "family", "name"),
    [
        ("y ~ x * f", "gaussian", "x"),
        ("yes ~ x + f", "bernoulli", "x"),
        ("y ~ x + f + (x | g)", "gaussian", "x"),
    ],
)
def test_interpret_gives_our_slopes_and_comparisons(formula, family, name):
    fit = br.brm(formula, DATA, family, seed=1, iter=2000, control={"adapt_delta": 0.95})
    with warnings.catch_warnings(record=True, action="always") as caught:
        model, draws = fit.to_bambi()
    assert any("no correlations" in str(x.message) for x in caught) == ("|" in formula)
    slopes = bambi.interpret.slopes(model, draws, name, average_by="all").summary
    assert slopes["estimate"].item() == pytest.approx(
        fit.avg_slopes(name, newdata=DATA.assign(x=DATA.x.mean())).draws.mean(), rel=1e-3
    )
    compared = bambi.interpret.comparisons(
        model, draws, {"f": ["a, /", "b"]}, average_by="all"
    ).summary
    assert compared["estimate"].item() == pytest.approx(fit.avg_comparisons("f").draws[:, 0].mean())
    assert len(bambi.interpret.predictions(model, draws, ["x", "f"]).summary) > 3
    assert model.predict(draws, "response", inplace=False)["posterior_predictive"][
        formula.split()[0]
    ].shape == (4, 1000, 80)
    assert_allclose(br.fixef(draws), fit.fixef())
    assert br.fixef(draws).index[2:4].tolist() == ["f[b]", "f[c]"]


@pytest.mark.usefixtures("no_sampling")
@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x + (x | g)", "gaussian", "correlations of the effects of g"),
        ("y ~ x", "skew_normal", "skew_normal family"),
        ("y | se(w) ~ x", "gaussian", r"se\(\)"),
        ("pos | weights(w) ~ x", "gamma", r"weights\(\) for the gamma"),
        ("count | cens(ended) ~ x", "poisson", r"cens\(\) for the poisson"),
        ("y | weights(w) + cens(ended) ~ x", "gaussian", "together"),
        (br.bf("rank ~ x", "disc ~ 0 + z"), "cumulative", "disc"),
        (br.bf("y ~ x", "sigma ~ z", center=False), "gaussian", "centred intercept"),
    ],
)
def test_what_bambi_cannot_express_is_refused_by_name(formula, family, message):
    with pytest.raises(br.ArgumentError, match=f"Bambi cannot express .*{message}"):
        br.brm(formula, DATA, family, backend="bambi")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Normal", {"sigma": 2}),
        ("HalfStudentT", {"nu": 4, "sigma": 2}),
        ("HalfCauchy", {"beta": 3}),
        ("Laplace", {"mu": 1, "b": 2}),
        ("Gamma", {"alpha": 2, "beta": 3}),
        ("InverseGamma", {"alpha": 2}),
        ("TruncatedNormal", {"mu": 1, "lower": 0.1, "upper": 2}),
    ],
)
def test_a_bambi_prior_has_pymcs_density(name, arguments):
    model, _ = specify("y ~ x", simulated(), prior=br.set_prior(bambi.Prior(name, **arguments)))
    expected = pm.logp(getattr(pm, name).dist(**arguments), 0.7).eval(mode="FAST_COMPILE")
    assert model.joint_prior.log_density(np.full(3, 0.7))[1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (bambi.Prior("Normal", tau=2), "and no others"),
        (bambi.Prior("Normal", mu=np.zeros(2)), "one number"),
        (bambi.Prior("Normal", sigma=bambi.Prior("HalfNormal")), 'class_="sd"'),
        (bambi.Prior("Horseshoe"), "no prior like"),
    ],
)
def test_a_bambi_prior_without_a_counterpart(prior, message):
    with pytest.raises(br.PriorError, match=message):
        br.set_prior(prior)


def test_draws_from_plain_bambi_need_no_refit():
    draws = bambi.Model("y ~ x + f + (1 | h)", DATA.replace("a, /", "a")).fit(
        inference_method="nutpie", random_seed=1, progressbar=False
    )
    posterior = draws["posterior"]
    assert sorted(br.fixef(draws).index) == ["Intercept", "f[b]", "f[c]", "x"]
    expected = (posterior["f"].sel(f_dim="c") > posterior["x"] - 2).mean().item()
    assert row(draws, "f[c] > x - 2")["Post.Prob"] == expected
    assert br.posterior_summary(draws, "1|h_sigma").Estimate.item() == pytest.approx(
        posterior["1|h_sigma"].mean().item()
    )
