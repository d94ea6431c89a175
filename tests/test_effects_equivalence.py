"""Effects depend on what a model means: not on how its levels, weights and logarithms are written."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from random_fits import plant_random_fit
from support import simulated

import bayesreg as br
from bayesreg.specification.specification import UNLABELLED

pytestmark = pytest.mark.filterwarnings("ignore:.*ordered factor")
DATA = simulated().assign(
    h=lambda data: np.where(data.z > 0.4, "p", "q"),
    k=lambda data: data.g.map({"a": 4, "b": 6, "c": 8}),
    mass=lambda data: np.exp(2 * data.z),
    count=np.resize([3, 0, 1, 7, 2], 60),
)


def collect_results(fit, factor, number="x"):
    """Return the numbers of every kind of effect, and the labels of the factor's levels."""
    estimates = [
        fit.avg_predictions(by=factor),
        fit.avg_comparisons(factor),
        fit.avg_comparisons({factor: "sequential", number: "sd"}),
        fit.avg_comparisons({number: "iqr"}, by=factor),
        fit.avg_comparisons({number: "minmax"}),
        fit.emmeans(factor),
        fit.emmeans(factor).contrast("trt.vs.ctrl"),
        fit.emmeans("h", epred=True),
        fit.emmeans("h", weights="proportional"),
        fit.emmeans("h", weights="cells"),
    ]
    effects = fit.conditional_effects([factor, number], resolution=4)
    moderated = fit.conditional_effects(f"{factor}:{number}")[0]
    conditions = fit.make_conditions(factor)
    panels = fit.conditional_effects(number, conditions, resolution=2)[0]
    numbers = [result.draws for result in estimates]
    numbers += [table.estimate__ for table in (*effects.values(), moderated, panels)]
    labels = [estimates[index].names for index in (0, 1, 5, 6)]
    return numbers, [*labels, effects[0].effect1__.tolist(), conditions.cond__.tolist()]


def assert_same_results(actual, expected):
    for actual_numbers, expected_numbers in zip(actual[0], expected[0], strict=True):
        assert_allclose(actual_numbers, expected_numbers, 1e-8, 1e-10)
    assert actual[1] == expected[1]


@pytest.mark.parametrize(
    ("call", "name", "labels", "order"),
    [
        ("relevel(g, ref = 'c')", "g", {}, "cab"),
        ("factor(g, levels = c('b', 'c', 'a'))", "g", {}, "bca"),
        ("relevel(factor(k), ref = '6')", "k", {}, [6, 4, 8]),
        ("C(g, contr.treatment, base = 2)", "g", {}, "bac"),
        ("C(g, contr.SAS)", "g", {}, "cab"),
        ("factor(k, c(8, 4, 6), c('u', 't', 's'))", "k", {8: "u", 4: "t", 6: "s"}, "uts"),
        ("factor(g, labels = c('u', 't', 'u'))", "g", {"a": "u", "b": "t", "c": "u"}, "ut"),
        ("ordered(g, levels = c('c', 'b', 'a'))", "g", {}, "cba"),
    ],
)
def test_a_recoding_in_the_formula_equals_a_recoded_column(call, name, labels, order):
    values = DATA[name].map(labels) if labels else DATA[name]
    recoded = DATA.assign(**{name: pd.Categorical(values, list(order), call.startswith("ordered"))})
    assert_same_results(
        collect_results(plant_random_fit(f"y ~ {call} * x + h", DATA), name),
        collect_results(plant_random_fit(f"y ~ {name} * x + h", recoded), name),
    )


def test_a_comparison_has_the_reference_level_of_its_own_formula():
    fit = plant_random_fit(br.bf("y ~ h", "sigma ~ relevel(h, ref = 'q')"), DATA)
    coefficients = fit.fixef(summary=False)
    assert_allclose(fit.avg_comparisons("h").draws[:, 0], coefficients.hq)
    log_ratios = fit.avg_comparisons("h", dpar="sigma", comparison="lnratio").draws[:, 0]
    assert_allclose(log_ratios, coefficients.iloc[:, -1])


def test_a_level_is_found_by_its_value_or_its_label():
    fit = plant_random_fit("y ~ factor(k, labels = c('u', 't', 's'))", DATA)
    for values in ([8, 4], ["s", "u"]):
        assert fit.emmeans("k", at={"k": values}).names == ["s", "u"]


@pytest.mark.parametrize(
    ("left", "family"),
    [("y | weights(count)", "gaussian"), ("successes | trials(count)", "binomial")],
)
def test_weights_and_trials_equal_repeated_rows(left, family):
    data = DATA.assign(successes=DATA["count"] // 2, x=DATA.x.where(DATA["count"] > 0, 1e300))
    weighted = plant_random_fit(f"{left} ~ 0 + g * x + h", data, family)
    repeated = plant_random_fit(
        "y ~ 0 + g * x + h",
        data.loc[data.index.repeat(data["count"])].assign(
            y=lambda rows: rows.y > 0 if family == "binomial" else rows.y
        ),
        "bernoulli" if family == "binomial" else family,
    )
    assert_same_results(collect_results(weighted, "g"), collect_results(repeated, "g"))
    assert_allclose(weighted.avg_slopes().draws, repeated.avg_slopes().draws, 1e-6, 1e-9)
    assert_allclose(weighted.avg_predictions(newdata=data).draws, repeated.avg_predictions().draws)


def test_each_response_is_averaged_with_its_own_weights():
    fit = plant_random_fit(br.mvbf("y | weights(count) ~ x", "z ~ x", rescor=False), DATA)
    means = fit.posterior_epred()
    expected = np.c_[np.average(means[..., 0], 1, DATA["count"]), means[..., 1].mean(axis=1)]
    assert_allclose(fit.avg_predictions().draws, expected)
    assert fit.avg_predictions().names == ["group y", "group z"]


def test_weights_that_add_up_to_one_give_an_sd():
    fit = plant_random_fit("y | weights(share) ~ x", DATA.assign(share=1 / 60))
    expected = DATA.x.mean() + DATA.x.std() * np.array([-1, 0, 1])
    assert_allclose(fit.make_conditions("x").x, expected)


@pytest.mark.parametrize(
    ("call", "function"),
    [
        ("log({})", np.log),
        ("log10({} / 100)", lambda mass: np.log10(mass / 100)),
        ("log1p({})", np.log1p),
        ("log(2 * {} + 1)", lambda mass: np.log(2 * mass + 1)),
    ],
)
@pytest.mark.parametrize(
    "term", ["g * {}", "g + poly({}, 2)", "g + s({}, k = 4)", "g + offset({}) + (0 + {} | k)"]
)
def test_a_logarithm_in_the_formula_equals_a_logged_column(call, function, term):
    formula = f"count ~ h + {term}"
    inside = plant_random_fit(formula.replace("{}", call.format("mass")), DATA, "poisson")
    before = plant_random_fit(
        formula.replace("{}", "mass"), DATA.assign(mass=function(DATA.mass)), "poisson"
    )
    assert_same_results(collect_results(inside, "g", "mass"), collect_results(before, "g", "mass"))
    assert_allclose(
        function(inside.make_conditions("mass").mass), before.make_conditions("mass").mass
    )


def test_a_logarithm_gets_a_log_axis_and_other_uses_a_linear_grid():
    effects = plant_random_fit("y ~ log(mass)", DATA).conditional_effects(resolution=5)
    assert_allclose(effects[0].mass, np.geomspace(DATA.mass.min(), DATA.mass.max(), 5))
    assert effects.plot().axes[0].get_xscale() == "log"
    table = plant_random_fit("y ~ mass + log(mass)", DATA).conditional_effects(resolution=5)[0]
    assert_allclose(table.mass, np.linspace(DATA.mass.min(), DATA.mass.max(), 5))


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * sqrt(mass)",
        "y ~ x * I(1 / mass)",
        "y ~ x * (mass + log(mass))",
        "y ~ x * bs(mass, df = 4)",
        "y ~ x + s(mass, k = 4)",
        br.bf("y ~ a * x + mass^b", "a + b ~ 1", nl=True),
    ],
)
def test_default_moderator_values_stay_in_the_domain(formula):
    assert DATA.mass.mean() < DATA.mass.std()
    table = plant_random_fit(formula, DATA).conditional_effects("x:mass", resolution=3)[0]
    expected = [DATA.mass.min(), DATA.mass.mean(), DATA.mass.mean() + DATA.mass.std()]
    assert_allclose(table.mass.unique(), expected)
    assert np.isfinite(table.estimate__).all()


def test_a_small_moderator_value_is_not_labelled_0():
    fit = plant_random_fit("y ~ x * log(mass)", DATA)
    table = fit.conditional_effects("x:mass", int_conditions={"mass": [0.003, 1]}, resolution=2)[0]
    assert table.effect2__.cat.categories.tolist() == ["0.003", "1"]


def test_a_grid_keeps_the_part_that_is_in_a_joint_domain():
    data = DATA.assign(upper=DATA.x + DATA.mass)
    table = plant_random_fit("y ~ log(upper - x)", data).conditional_effects("upper")[0]
    grid = np.linspace(data.upper.min(), data.upper.max(), 100)
    assert_allclose(table.upper, grid[grid > data.x.mean()])


def test_a_mean_outside_the_domain_is_replaced_and_reported():
    fit = plant_random_fit("y ~ g + sqrt(x^2 - 1)", DATA.assign(x=DATA.x + np.sign(DATA.x)))
    assert any("x is held at" in note for note in fit.emmeans("g").notes)
    assert (fit.conditional_effects("x")[0].x.abs() >= 1).all()


def test_each_level_stays_within_the_boundary_of_its_process():
    data = DATA.assign(x=np.where(DATA.h == "p", 0.1, 1) * DATA.x)
    fit = plant_random_fit("y ~ gp(x, by = h, k = 4)", data)
    weights = {UNLABELLED: np.ones((2, 50, len(fit.model.unlabelled)))}
    fit = replace(fit, draws=replace(fit.draws, posterior=fit.draws.posterior | weights))
    spans = fit.conditional_effects("x:h")[0].groupby("h").x.agg(np.ptp)
    assert spans.q == pytest.approx(np.ptp(data.x))
    assert np.ptp(data.x[data.h == "p"]) < spans.p < spans.q / 2


@pytest.mark.parametrize(
    ("term", "derivative"),
    [
        ("qlogis(p)", lambda p: 1 / (p * (1 - p))),
        ("log(1 - p)", lambda p: -1 / (1 - p)),
        ("I((p - min(p))^1.5)", lambda p: 1.5 * np.sqrt(p - p.min())),
    ],
)
def test_slopes_near_the_edge_of_a_domain(term, derivative):
    data = DATA.assign(p=np.r_[1e-7, np.linspace(0.1, 0.9, 58), 1 - 1e-7])
    fit = plant_random_fit(f"y ~ {term}", data)
    expected = fit.fixef(summary=False).iloc[:, 1] * derivative(data.p).mean()
    assert_allclose(fit.avg_slopes("p").draws[:, 0], expected, 1e-4)


def test_the_slope_of_a_power_at_zero():
    data, formula = DATA.assign(dose=DATA["count"]), br.bf("y ~ dose^b", "b ~ 1", nl=True)
    fit = plant_random_fit(formula, data, overrides={"b_b_Intercept": 2.5})
    assert_allclose(fit.avg_slopes("dose").draws, (2.5 * data.dose**1.5).mean(), 1e-5)
    with pytest.raises(br.ArgumentError, match="no slope by dose"):
        plant_random_fit(formula, data, overrides={"b_b_Intercept": 0.5}).avg_slopes("dose")


def test_comparisons_near_the_edge_of_a_domain():
    fit = plant_random_fit("y ~ sqrt(mass)", DATA)
    ends = DATA.mass.mean() + DATA.mass.std() * np.array([-0.5, 0.5])
    expected = fit.fixef(summary=False).iloc[:, 1] * np.diff(np.sqrt(ends.clip(DATA.mass.min())))
    assert_allclose(fit.avg_comparisons({"mass": "sd"}).draws[:, 0], expected)
    with pytest.raises(br.DataError, match="Choose a smaller step"):
        fit.avg_comparisons({"mass": -1})
