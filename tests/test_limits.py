"""Text and requests that are too large, random, or meant to run as code."""

from random import Random

import numpy as np
import pytest
from campaigns import text

import bayesreg as br
from bayesreg.limits import check_memory

OVERSIZED = text.oversized_calls()


@pytest.mark.parametrize(("message", "call"), OVERSIZED.values(), ids=OVERSIZED)
def test_what_is_oversized_is_refused_with_advice(message, call, no_sampling):
    with pytest.raises(br.BayesregError, match=message):
        call()


def test_the_memory_limit_is_stated_and_can_be_changed(monkeypatch):
    with pytest.raises(br.ArgumentError, match=r"it would need about 80\.0 GB.* 32 GB\. Thin\."):
        check_memory(10**10, "it", "Thin.")
    monkeypatch.setenv("BAYESREG_MAX_GB", "0.1")
    check_memory(12_500_000, "it", "Thin.")
    with pytest.raises(br.ArgumentError, match=r"limit is 0\.1 GB.*BAYESREG_MAX_GB"):
        check_memory(np.int64(12_500_001), "it", "Thin.")
    monkeypatch.setenv("BAYESREG_MAX_GB", "lots")
    with pytest.raises(br.ArgumentError, match="must be a number of gigabytes"):
        check_memory(1, "it", "Thin.")


@pytest.mark.parametrize("numbers", [2**57, 2**70])
def test_memory_that_the_system_denies_is_refused_too(numbers, monkeypatch):
    monkeypatch.setenv("BAYESREG_MAX_GB", str(10**20))
    with pytest.raises(br.ArgumentError, match=r"cannot get\. Thin\."):
        check_memory(numbers, "it", "Thin.")


@pytest.mark.parametrize(
    "change", [{"control": {"adapt_delta": 10**400}}, {"init": {"sigma": 10**400}}]
)
def test_an_integer_beyond_floats_is_a_bad_argument(data, change):
    with pytest.raises(br.ArgumentError, match="must be"):
        br.brm("y ~ x", data, **change)


def test_random_text_raises_only_our_errors(tmp_path):
    counts = text.fuzz(tmp_path, Random(1), times=400)
    for kind in ("formulas", "priors", "hypotheses"):
        assert counts[f"{kind} accepted"] > 0
        assert counts[f"{kind} refused"] > 0


def test_typed_text_never_runs(fit, data, tmp_path):
    witness = tmp_path / "witness"
    for code in [*text.payloads(witness), f"__import__('pathlib').Path({str(witness)!r}).touch()"]:
        for use in (
            lambda code: br.brm(f"y ~ I({code})", data),
            lambda code: br.brm(br.bf("y ~ x", f"sigma ~ {code}"), data),
            lambda code: br.set_prior(f"normal(0, {code})"),
            lambda code: br.set_prior("normal(0, 1)", lb=code),
            lambda code: br.custom_family(code, code),
            lambda code: fit.hypothesis(f"x > {code}"),
            lambda code: fit.fitted(re_formula=f"~ ({code} | g)"),
        ):
            with pytest.raises(br.BayesregError):
                use(code)
    assert not witness.exists()
    exec(text.payloads(witness)[0])  # as code, it would have shown
    assert witness.exists()


@pytest.mark.filterwarnings("ignore")
def test_text_in_a_forged_fit_never_runs(tmp_path):
    counts = text.forge(tmp_path, Random(1), refits=False)
    assert counts["loaded and used; no code ran"] > 50


@pytest.mark.parametrize("term", ["I(g == c())", "relevel(g, c())", "bs(x, Boundary.knots = c())"])
def test_an_empty_list_of_constants_is_refused(data, term):
    with pytest.raises(br.FormulaError, match="at least one item"):
        br.model_matrix(f"y ~ {term}", data)


def test_too_many_draws_or_predictions_are_refused(fit, data, monkeypatch, no_sampling):
    monkeypatch.setenv("BAYESREG_MAX_GB", "0.01")
    with pytest.raises(br.ArgumentError, match=r"4,000 draws of 62 parameters.*thin"):
        br.brm("y ~ x + factor(z)", data, prior=br.set_prior("normal(0, 1)"))
    with pytest.raises(br.ArgumentError, match=r"4,000 draws for 600 rows.*ndraws="):
        fit.posterior_predict(data.sample(600, replace=True, random_state=1))


def test_a_group_named_like_a_constant_must_be_a_column(data):
    with pytest.raises(br.FormulaError, match="no column 'T'"):
        br.default_prior("y ~ (1 | T)", data)
