"""An interaction has one identity, in whatever order its variables are written."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from random_fits import plant_random_fit
from support import multilevel

import bayesreg as br
from bayesreg.specification.building import specify

DATA = multilevel().assign(f=np.resize(["a", "b:x", "c"], 80), **{"u:v": lambda data: data.w})


@pytest.mark.parametrize(
    ("formula", "population_name", "group_name"),
    [
        ("y ~ x * z + (0 + z:x | g)", "x:z", "z:x"),
        ("y ~ x * f + (f * x || g)", "x:fb:x", "fb:x:x"),
        ("y ~ x * `u:v` + (0 + `u:v`:x | g)", "x:u:v", "u:v:x"),
        (br.bf("y ~ 1", "sigma ~ x * z + (0 + z:x | g)"), "sigma_x:z", "sigma_z:x"),
    ],
)
def test_coef_adds_the_population_and_group_effects(formula, population_name, group_name):
    fit = plant_random_fit(formula, DATA)
    expected = fit.fixef().Estimate[population_name] + fit.ranef()["g"][group_name].Estimate
    assert_allclose(fit.coef()["g"][population_name].Estimate, expected)
    assert group_name not in fit.coef()["g"]


def test_a_column_name_with_a_colon_is_not_an_interaction():
    fit = plant_random_fit("y ~ `x:z` + (0 + z:x | g)", DATA.assign(**{"x:z": DATA.w}))
    assert_frame_equal(fit.coef()["g"]["z:x"], fit.ranef()["g"]["z:x"])


def test_results_accept_either_order():
    fit = plant_random_fit("y ~ x * z + (x:z | g:h)", DATA)
    assert_array_equal(
        fit.posterior_epred(re_formula="~ (0 + z:x | h:g)"),
        fit.posterior_epred(re_formula="~ (0 + x:z | g:h)"),
    )
    assert_frame_equal(fit.ranef(pars="z:x", groups="h:g")["g:h"], fit.ranef(pars="x:z")["g:h"])
    effects = fit.conditional_effects(resolution=3)
    assert_frame_equal(effects["z:x"], effects["x:z"])


def test_conditional_effects_find_a_column_name_with_a_colon():
    table = plant_random_fit("y ~ x * `u:v`", DATA).conditional_effects("u:v:x", resolution=4)[0]
    assert (table["u:v"].nunique(), table.x.nunique()) == (4, 3)


@pytest.mark.parametrize(
    ("formula", "family", "cells", "expected"),
    [
        ("y ~ x * f", None, {"coef": "fb:x:x"}, "b_x:fb:x"),
        ("y ~ mo(rank) * x", None, {"coef": "x:morank"}, "b_morank:x"),
        ("y ~ mo(rank) * x", None, {"class_": "simo", "coef": "x:morank1"}, "simo_morank:x1"),
        (
            "y ~ mo(rank):mo(dose)",
            None,
            {"class_": "simo", "coef": "modose:morank1"},
            "simo_morank:modose2",
        ),
        ("rank ~ cs(x * z)", "acat", {"coef": "z:x"}, "b_x:z"),
        ("y ~ (x:z | g:h)", None, {"class_": "sd", "group": "h:g"}, "sd_g:h"),
        ("y ~ (x:z | g:h)", None, {"class_": "sd", "group": "h:g", "coef": "z:x"}, "sd_g:h__x:z"),
    ],
)
def test_priors_accept_either_order(formula, family, cells, expected):
    prior = br.set_prior("dirichlet(2)" if "simo" in expected else "normal(0, 7)", **cells)
    model, _ = specify(formula, DATA.assign(dose=DATA.index % 3), family, prior)
    assert [row.key.label for row in model.priors] == [expected]


def test_both_orders_of_one_prior_are_a_duplicate():
    with pytest.raises(br.PriorError, match="two priors"):
        specify("y ~ x * z", DATA, None, br.set_prior("normal(0, 1)", coef=["x:z", "z:x"]))
