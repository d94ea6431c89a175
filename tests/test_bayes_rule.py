import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesreg as br


@settings(derandomize=True, max_examples=50)
@given(st.floats(0.001, 0.999), st.floats(0.001, 1000))
def test_any_two_give_the_third(prior, factor):
    posterior = br.bayes_rule(prior=prior, bayes_factor=factor).posterior
    assert posterior == pytest.approx(factor * prior / (factor * prior + 1 - prior))
    assert br.bayes_rule(prior=prior, posterior=posterior).bayes_factor == pytest.approx(factor)
    assert br.bayes_rule(bayes_factor=factor, posterior=posterior).prior == pytest.approx(prior)


def test_certainty():
    assert br.bayes_rule(prior=1, bayes_factor=0.01).posterior == 1
    assert br.bayes_rule(prior=0.2, bayes_factor=np.inf).posterior == 1
    assert br.bayes_rule(prior=0.2, posterior=0).evidence == "extreme against"


def test_log_likelihoods_far_below_the_smallest_float():
    found = br.competing_hypotheses([-5000, -5001, -np.inf], log=True).posterior
    assert list(found) == pytest.approx([1 / (1 + np.exp(-1)), 1 / (1 + np.e), 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: br.bayes_rule(prior=1.2, bayes_factor=3), "prior must be a probability"),
        (lambda: br.bayes_rule(prior=0.5, posterior=-0.1), "posterior must be a probability"),
        (lambda: br.bayes_rule(prior=0.5, bayes_factor=-1), "at least 0"),
        (lambda: br.bayes_rule(prior=0.5), "exactly two"),
        (lambda: br.bayes_rule(prior=0, posterior=0.5), "no answer"),
        (lambda: br.bayes_rule(prior=0, bayes_factor=np.inf), "no answer"),
        (lambda: br.evidence_label(float("nan")), "at least 0"),
        (lambda: br.competing_hypotheses([0.1, 0.2], [0.5, 0.6]), "add up to 1"),
        (lambda: br.competing_hypotheses({"a": 1, "b": 2}, {"a": 0.5, "c": 0.5}), "must name"),
        (lambda: br.competing_hypotheses([-3, -4]), "log=True"),
        (lambda: br.competing_hypotheses([0, 1], [1, 0]), "impossible"),
        (lambda: br.diagnostic_test(0.01, 99, specificity=0.98), "divide it by 100"),
        (lambda: br.diagnostic_test(0.01, 0.99), "either false_alarm or specificity"),
        (lambda: br.proportion(21, 20), "more successes"),
        (lambda: br.proportion(2.5, 20), "whole number"),
        (lambda: br.proportion(2, 20, threshold=20), "between 0 and 1"),
        (lambda: br.proportion(2, 20, "normal(0, 1)"), "beta distribution"),
        (lambda: br.proportion(2, 20, (0, 1)), "above 0"),
        (lambda: br.simulate_studies(15, null_share=2), "probability"),
        (lambda: br.simulate_studies(15, studies=1e12), "from 1 to"),
        (lambda: br.simulate_studies(15, ""), "continuous distribution"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(br.ArgumentError, match=message):
        call()


@pytest.mark.parametrize(
    "result",
    [
        lambda: br.bayes_rule(prior=0.3, bayes_factor=5),
        lambda: br.competing_hypotheses({"<b>": 0.1, "b": 0.3}),
        lambda: br.diagnostic_test(0, 1, specificity=1),
        lambda: br.proportion(0, 5, {"<b>": "beta(0.5, 0.5)"}, threshold=0.1, null=0),
        lambda: br.simulate_studies(5, studies=10, null_share=1, seed=1),
    ],
)
def test_every_result_prints_plots_and_gives_a_frame(result):
    result = result()
    assert isinstance(result.to_frame(), pd.DataFrame)
    assert len(br.tidy(result)) == len(result.to_frame())
    assert str(result.to_frame().index[0]) in repr(result)
    assert "<b>" not in result._repr_html_()
    assert not hasattr(result, "plot") or result.plot().axes


def test_a_rate_below_a_threshold_and_piled_against_zero():
    found = br.proportion(0, 30, (1, 3), threshold=0.1, alternative="less", prob=0.9).table.iloc[0]
    before, after = 1 - 0.9**3, 1 - 0.9**33
    assert [found["Prior.Prob"], found["Post.Prob"]] == pytest.approx([before, after])
    assert found["Bayes.Factor"] == pytest.approx(after / (1 - after) / before * (1 - before))
    assert [found.Mode, found["HDI.Lower"], found["HDI.Upper"]] == pytest.approx(
        [0, 0, 1 - 0.1 ** (1 / 33)]
    )
    assert br.proportion(30, 30).table["HDI.Upper"].item() == 1


@pytest.mark.parametrize("alternative", ["greater", "less", "two-sided"])
@pytest.mark.parametrize(
    ("text", "prior"),
    [("cauchy(0.2, 0.7)", stats.cauchy(0.2, 0.7)), ("gamma(2, 5)", stats.gamma(2, scale=0.2))],
)
def test_studies_against_t_tests_of_raw_observations(alternative, text, prior):
    generator, count = np.random.default_rng(1), 100_000
    effects = prior.rvs(count, generator) * (generator.random(count) > 0.3)
    p = stats.ttest_1samp(
        generator.normal(effects, size=(6, count)), 0, alternative=alternative
    ).pvalue
    expected = [
        np.mean(((p < 0.1) == hit) & ((effects == 0) == null)) for hit in (1, 0) for null in (0, 1)
    ]
    shares = br.simulate_studies(
        6, text, null_share=0.3, alpha=0.1, alternative=alternative, seed=1
    ).shares
    np.testing.assert_allclose(shares.Exact, expected, atol=4 * 0.5 / count**0.5)
    np.testing.assert_allclose(shares.Share, shares.Exact, atol=4 * 0.5 / 1000)


@pytest.mark.parametrize("n", [2, 30, 200, 5000, 10**6])
@pytest.mark.parametrize("t", [-8, 0, 2])
def test_conditioning_on_t_at_any_sample_size(n, t):
    """Under a standard normal prior, t is sqrt(1 + n) times a central t."""
    studies = br.simulate_studies(n, studies=100, seed=1)
    real, null = stats.t.pdf(t, n - 1, scale=np.sqrt(1 + n)), stats.t.pdf(t, n - 1)
    assert studies.given_t(t)["P(null)"] == pytest.approx(null / (real + null), rel=1e-3, abs=0)
    assert studies.shares.Exact.iloc[0] == pytest.approx(
        stats.t.sf(studies.critical / np.sqrt(1 + n), n - 1) / 2, rel=1e-3
    )
    assert studies.plot_given_t(t).axes
    assert studies.plot_given_effect(0.5).axes
