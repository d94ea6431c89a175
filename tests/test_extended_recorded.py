"""Non-linear, smooth, multivariate and other models against what brms answers for them."""

import re

import numpy as np
import pytest
from arviz_stats.base import array_stats
from extended import CASES, DATA, DATA2, NEW, fitted, formula_of, planted

import bayesreg as br
from bayesreg.sampling.run import _log_priors

# Their coefficients belong to a basis that is only defined up to rotation. test_splines.py has it.
AT_A_DRAW = [name for name in CASES if not name.startswith("smooth")]
RANDOM_IN_NEW_ROWS = ("me", "mi_noise")
# What brms reports only by the way that it writes its Stan code.
ARTEFACTS = re.compile(r"Cor_|Xme\d|nu_y|lp__|lprior")


def rounded(text):
    return re.sub(r"\d+\.\d+", lambda found: f"{float(found[0]):.5g}", text)


@pytest.mark.parametrize("name", CASES)
def test_default_priors(name):
    table = br.default_prior(formula_of(name), DATA, data2=DATA2).iloc[:, :9]
    # brms lists a prior for the weight that it fixes at zero.
    expected = [row for row in CASES[name]["default_prior"] if row[1] != "theta2"]
    assert sorted([*map(rounded, row)] for row in table.to_numpy()) == sorted(
        [*map(rounded, row)] for row in expected
    )


@pytest.mark.filterwarnings("ignore:The categories are treated")
@pytest.mark.parametrize("name", CASES)
def test_names_of_variables_summary_rows_and_effects(name):
    fit, case = planted(name)[0], CASES[name]
    names = [
        sorted(x for x in own if not ARTEFACTS.match(x)) for own in (fit.variables(), case["draw"])
    ]
    assert names[0] == names[1]
    summary = fit.summary()
    for section, rows in case["summary"].items():
        found = summary.random[section] if section in summary.random else getattr(summary, section)
        assert list(found.index) == [row for row in rows if not ARTEFACTS.match(row)]
    if case["effects"]:
        categorical = case["formulas"][0]["main"].startswith("cbind")
        effects = fit.conditional_effects(resolution=2, categorical=categorical)
        assert sorted(effects) == sorted(case["effects"])


@pytest.mark.parametrize("name", AT_A_DRAW)
def test_variables_likelihood_and_predictions_at_one_draw(name):
    (fit, state), case = planted(name), CASES[name]
    # The exact process has another jitter, and an approximate one keeps its weights from underflow.
    tolerance = {"rtol": 1e-6, "atol": 2e-4 if name == "gp_exact" else 1e-6}
    labels = [label for label in case["draw"] if not ARTEFACTS.match(label)]
    np.testing.assert_allclose(
        fit.matrix(labels)[0], [case["draw"][x] for x in labels], **tolerance
    )
    if name != "mi_noise":  # brms leaves the errors of mi(sdy) out of log_lik
        np.testing.assert_allclose(fit.log_lik()[0], np.array(case["log_lik"], float), **tolerance)
    np.testing.assert_allclose(fit.posterior_epred()[0].ravel("F")[::5], case["epred"], **tolerance)
    if name not in RANDOM_IN_NEW_ROWS:
        np.testing.assert_allclose(
            fit.posterior_epred(NEW)[0].ravel("F"), case["new_epred"], **tolerance
        )
    # Under gr(by = ), brms doubles the half-t densities of only one stratum's two SDs.
    expected = case["draw"]["lprior"] + np.log(4) * (name == "gr_by")
    assert _log_priors(fit.model, state)["lprior"][0, 0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
@pytest.mark.parametrize("name", CASES)
def test_the_posterior(name):
    fit = fitted(name, seed=1, iter=3000, warmup=1000, control={"adapt_delta": 0.9})
    expected = fit.posterior_epred().reshape(fit.ndraws(), -1, order="F")
    draws = fit.columns | {"first": expected[:, 0], "last": expected[:, -1]}
    for label, recorded in CASES[name]["quantiles"].items():
        if ARTEFACTS.match(label):
            continue
        for share, at, their_size in zip((0.1, 0.5, 0.9), recorded[:3], recorded[3:], strict=True):
            below = 1.0 * (draws[label].reshape(4, -1) <= at)
            size = array_stats.ess(below, method="mean")
            error = np.sqrt(share * (1 - share) * (1 / min(size, below.size) + 1 / their_size))
            assert abs(below.mean() - share) < 4.5 * error, label
            assert size > 400, label
