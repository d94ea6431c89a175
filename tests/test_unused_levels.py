"""Levels that a category declares and no row has."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from support import assert_distribution, draws_of, simulated

import bayesreg as br
from bayesreg.specification.building import specify

DATA = simulated(12).assign(
    g=pd.Categorical(list("bc") * 6, list("abcd")),
    h=pd.Categorical(list("uvw") * 4, list("tuvw")),
    o=pd.Categorical(list("lmh") * 4, list("zlmhk"), ordered=True),
    k=range(1, 13),
)


@pytest.mark.parametrize(
    ("term", "labels"),  # from brms 2.23
    [
        ("g", ["gb", "gc", "gd"]),
        ("factor(g)", ["factorgc"]),
        ("as.factor(g)", ["as.factorgb", "as.factorgc", "as.factorgd"]),
        ("relevel(g, 'c')", ["relevelgca", "relevelgcb", "relevelgcd"]),
        ("factor(g, levels = c('c', 'b', 'q'))", [f"factorglevelsEQccbq{x}" for x in "bq"]),
        ("cut(k, c(0, 5, 20, 30))", ["cutkc052030520", "cutkc0520302030"]),
        ("interaction(g, h)", [f"interactiongh{g}.{h}" for h in "tuvw" for g in "abcd"][1:]),
    ],
)
def test_the_columns_are_those_of_brms(term, labels):
    assert list(br.model_matrix(f"y ~ {term}", DATA, drop_unused_levels=False))[1:] == labels


@pytest.mark.parametrize(
    ("term", "prefix", "count"),  # from brms 2.23
    [
        ("(1 | h)", "r_", 4),
        ("(1 | h:g)", "r_", 6),
        ("mo(o)", "simo", 4),
        ("s(k, by = g, k = 3)", "sds", 4),
    ],
)
def test_the_numbers_of_parameters_are_those_of_brms(term, prefix, count):
    model, _ = specify(f"y ~ {term}", DATA, drop_unused_levels=False)
    labels = [label for variable in model.variables for label in variable.labels]
    assert sum(label.startswith(prefix) for label in labels) == count


def test_text_and_a_polars_categorical_declare_no_levels():
    text = pl.Series(["a", "b", "c", "b"])
    for column in (text, text.cast(pl.Categorical)):
        matrix = br.model_matrix("~ g", {"g": column[1:]}, drop_unused_levels=False)
        assert list(matrix) == ["Intercept", "gc"]


@pytest.mark.parametrize("level", ["no", "yes"])
def test_a_bernoulli_response_keeps_an_unused_level(level):
    model, table = specify("y ~ 1", {"y": pd.Categorical([level] * 5, ["no", "yes"])}, "bernoulli")
    assert model.observed(table)["y"].tolist() == [level == "yes"] * 5


@pytest.mark.usefixtures("no_sampling")
def test_a_coefficient_without_rows_needs_a_proper_prior():
    data = DATA.assign(g=DATA.g.cat.remove_categories("a"))
    assert "gd" in br.default_prior("y ~ g", data, drop_unused_levels=False).coef.tolist()
    with pytest.raises(br.ModelError, match=r"'gd'.*proper prior"):
        br.brm("y ~ g", data, drop_unused_levels=False)


def test_an_unused_level_keeps_its_prior_through_updates_and_files(data, tmp_path):
    data["g"] = pd.Categorical(data.g, list("abcd"))
    options = {"prior": br.set_prior("normal(0, 5)"), "seed": 1, "file": tmp_path / "fit"}
    formula = "y ~ relevel(g, 'b')"
    dropped = br.brm(formula, data, **options)
    kept = br.brm(formula, data, drop_unused_levels=False, **options)
    assert_distribution(draws_of(kept, "b_relevelgbd"), stats.norm(0, 5).ppf)
    prediction = br.load(tmp_path / "fit").posterior_epred({"g": ["b", "d"]})
    assert np.allclose(np.diff(prediction)[:, 0], draws_of(kept, "b_relevelgbd"))
    for fit, expected in [
        (dropped.update(drop_unused_levels=False), kept),
        (kept.update(newdata=data), kept),
        (kept.update(drop_unused_levels=True), dropped),
    ]:
        assert fit.fixef().equals(expected.fixef())
