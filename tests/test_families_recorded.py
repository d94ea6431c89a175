"""Every family, link and addition against what brms gives at fixed parameter values."""

import json
import re

import extended
import numpy as np
import pandas as pd
import pytest
from support import ROOT, planted_fit

import bayesreg as br
from bayesreg.families.registry import FAMILIES

RECORDED = json.loads((ROOT / "tests/recorded/families.json").read_text())
DATA = pd.DataFrame(RECORDED["data"])
CASES = RECORDED["cases"]
each_case = pytest.mark.parametrize(
    "case",
    CASES,
    ids=lambda case: " ".join([case["family"], case["link"], case["formula"], *case["parts"]]),
)


def model_of(case):
    formula = br.bf(case["formula"], *case["parts"], **dict(case["options"]))
    return formula, DATA, br.brmsfamily(case["family"], case["link"], refcat=case.get("refcat"))


def shortened(rows):
    """An offset's mean has 15 digits, of which the last depends on the order of summing."""
    return sorted(re.sub(r"(\.\d{12})\d+", r"\1", row) for row in rows)


def assert_equal(found, expected):
    np.testing.assert_allclose(found, np.array(expected, float), rtol=1e-8, atol=1e-10)


def test_every_family_and_link_that_brms_has_is_recorded():
    registered = {(name, link) for name, family in FAMILIES.items() for link in family.links}
    recorded = {(case["family"], case["link"]) for case in CASES}
    recorded |= {(name, "logit") for name in ("multinomial", "dirichlet") if name in extended.CASES}
    assert recorded == registered - {
        ("sratio", "softit"),
        ("cratio", "softit"),
    }


@each_case
def test_default_priors(case):
    table = br.default_prior(*model_of(case))[
        ["prior", "class", "coef", "group", "dpar", "lb", "ub"]
    ]
    assert shortened(map("|".join, table.to_numpy())) == shortened(case["priors"])


@each_case
def test_log_lik_and_predictions(case):
    fit = planted_fit(*model_of(case), case["values"])
    assert_equal(fit.posterior_linpred()[0], case["linpred"])
    if "log_lik" in case:
        assert_equal(fit.log_lik()[0], case["log_lik"])
    if "epred" in case:
        assert_equal(fit.posterior_epred()[0], case["epred"])
    if "coef" in case:
        assert_equal(fit.posterior_linpred(re_formula=False)[0], case["without_groups"])
        for group, table in fit.coef().items():
            estimates = table.xs("Estimate", axis=1, level=1)
            assert list(estimates) == list(case["coef"][group])
            assert_equal(estimates.to_numpy().T, list(case["coef"][group].values()))
