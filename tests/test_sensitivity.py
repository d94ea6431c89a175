from dataclasses import replace

import arviz_stats
import numpy as np
import pytest
import quadrature
import xarray
from scipy import stats
from support import assert_mean, draws_of

import bayesreg as br

CLAIM = "Speciesvirginica - Speciessetosa > 1.3"
PRIORS = {"tight/narrow": br.set_prior("normal(5.8, 0.2)"), "wide": br.set_prior("normal(0, 50)")}


@pytest.fixture(scope="module")
def sensitivity(iris_fit):
    return iris_fit.prior_sensitivity(PRIORS, [CLAIM, "Speciessetosa > 4"])


def test_a_class_prior_replaces_those_on_its_coefficients(sensitivity):
    exact = quadrature.models()["iris"]
    exact.b = 5.8, 0.2
    assert_mean(
        sensitivity.fits["tight/narrow"].hypothesis(CLAIM).samples.H1 > 0,
        exact.probability_above(1.3),
    )
    rows = sensitivity.estimates.set_index(["Variable", "Prior"])
    assert rows.Estimate["sigma", "wide"] == pytest.approx(
        draws_of(sensitivity.fits["wide"], "sigma").mean()
    )


def test_a_table_of_priors_covers_every_parameter(iris_fit, iris):
    result = iris_fit.prior_sensitivity({"defaults": br.default_prior(iris_fit.formula, iris)})
    assert result.priors.to_numpy().tolist() == [["normal(5.8433333, 0.8280661)", "flat"]] * 3


def test_it_says_whether_each_decision_changes(sensitivity, iris_fit):
    table, text = sensitivity.to_frame(), " ".join(repr(sensitivity).split())
    assert list(table.Prior) == ["original", "tight/narrow", "wide"] * 2
    assert list(table.Decision) == ["go", "no-go", "go", "go", "go", "go"]
    assert sensitivity.decision_changes
    assert (
        "changes with the prior: go under 'original', 'wide', and no-go under 'tight/narrow'"
        in text
    )
    assert "is go under every prior" in text
    assert not iris_fit.prior_sensitivity(PRIORS, CLAIM, go_above=0.5).decision_changes


def test_a_decision_within_monte_carlo_error_is_flagged(iris_fit):
    rule = iris_fit.hypothesis(CLAIM).hypothesis["Post.Prob"][0] - 1e-4
    assert "another seed" in " ".join(
        repr(iris_fit.prior_sensitivity(PRIORS, CLAIM, go_above=rule)).split()
    )


def test_the_plot_has_a_panel_for_each_estimate_and_hypothesis(sensitivity):
    panels = sensitivity.plot().axes
    assert len(panels) == 6
    assert list(panels[0].lines[0].get_xdata()) == list(sensitivity.estimates.Estimate[:3])
    assert list(panels[4].lines[2].get_xdata()) == [sensitivity.hypotheses["Post.Prob"][1]]


def test_refits_are_kept_and_reused(iris_fit, tmp_path, request):
    first = iris_fit.prior_sensitivity(PRIORS, file=tmp_path / "iris")
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "iris-tight%2Fnarrow.nc",
        "iris-wide.nc",
    ]
    request.getfixturevalue("no_sampling")
    assert (
        iris_fit.prior_sensitivity(PRIORS, file=tmp_path / "iris")
        .to_frame()
        .equals(first.estimates)
    )


def test_mistakes_show_before_any_refit(iris_fit, no_sampling):
    for priors, options, message in [
        (PRIORS | {"typo": br.set_prior("normal(0, 1)", coef="x")}, {}, "matches no parameter"),
        (PRIORS, {"hypothesis": "x > 0"}, "no parameter 'x'"),
        (list(PRIORS.values()), {}, "a dict"),
        ({"original": PRIORS["wide"]}, {}, "another name"),
        ({"none": None}, {}, "sets no prior"),
        (PRIORS, {"newdata": iris_fit.data}, "only the priors"),
    ]:
        with pytest.raises(br.BayesregError, match=message):
            iris_fit.prior_sensitivity(priors, **options)


def test_power_scaling_is_that_of_arviz(fit):
    dims = "chain", "draw"
    groups = {
        "posterior": {"x": (dims, fit.columns["b_x"]), "sigma": (dims, fit.columns["sigma"])},
        "log_prior": {"all": (dims, fit.columns["lprior"])},
        "log_likelihood": {"y": ((*dims, "row"), fit.log_lik().reshape(4, 1000, -1))},
    }
    tree = xarray.DataTree.from_dict({name: xarray.Dataset(x) for name, x in groups.items()})
    expected = arviz_stats.psense_summary(tree, round_to=12)[["prior", "likelihood"]]
    found = fit.powerscale_sensitivity(["b_x", "sigma"])
    np.testing.assert_allclose(found[["prior", "likelihood"]], expected, 1e-5)
    assert list(found.diagnosis) == ["-", "-"]


def test_power_scaling_finds_the_prior_that_conflicts(data):
    prior = [
        br.set_prior("normal(0, 0.2)", coef="x", tag="x"),
        br.set_prior("normal(0, 9)", coef="z", tag="z"),
    ]
    fit = br.brm("y ~ x + z", data, prior=prior, seed=1)
    assert fit.powerscale_sensitivity().diagnosis["b_x"] == "potential prior-data conflict"
    assert set(fit.powerscale_sensitivity(prior_selection="z").diagnosis) == {"-"}


def test_descriptions_of_known_distributions():
    shares = (np.arange(20_000) + 0.5) / 20_000
    draws = {
        "normal": stats.norm.ppf(shares, 1, 2),
        "gamma": stats.gamma.ppf(shares, 5),
        "edge": stats.expon.ppf(shares),
    }
    table = br.describe_posterior(draws, prob=0.9, rope_range=(-0.5, 0.5))
    np.testing.assert_allclose(table.Mode, [1, 4, 0], atol=0.08)
    ends = table[["HDI.Lower", "HDI.Upper"]]
    np.testing.assert_allclose(
        ends.iloc[[0, 2]], [stats.norm.interval(0.9, 1, 2), (0, np.log(10))], atol=0.005
    )
    assert np.diff(stats.gamma.pdf(ends.loc["gamma"], 5)) == pytest.approx(0, abs=1e-3)
    np.testing.assert_allclose(table["P.Direction"], [stats.norm.cdf(0.5), 1, 1], atol=1e-4)
    assert table.ROPE["normal"] == pytest.approx(
        np.diff(stats.norm.cdf([-0.5, 0.5], 1, 2))[0], abs=1e-4
    )
    assert br.p_direction(draws, "normal", null=3).item() == pytest.approx(
        stats.norm.cdf(1), abs=1e-4
    )
    assert br.posterior_mode(stats.cauchy.ppf(shares, 3)).item() == pytest.approx(3, abs=0.05)
    assert br.posterior_mode(stats.poisson.ppf(shares, 20.5)).item() == 20
    wide = np.random.default_rng(1).normal(5e4, 1e4, (4000, 8)).round()
    np.testing.assert_allclose(br.posterior_mode(wide), 5e4, atol=3000)


def test_descriptions_of_a_fit_and_bad_input(iris_fit):
    assert list(iris_fit.hdi().index) == [
        *(f"b_{name}" for name in iris_fit.fixef().index),
        "sigma",
    ]
    assert list(iris_fit.rope((4.9, 5.1), "setosa", regex=True).index) == [
        "b_Speciessetosa",
        "prior_b_Speciessetosa",
    ]
    for call, message in [
        (lambda: iris_fit.rope((1, -1)), "lower and then an upper"),
        (lambda: iris_fit.rope(0.1), "lower and then an upper"),
        (lambda: iris_fit.hdi(prob=95), "between 0 and 1"),
        (lambda: br.p_direction({"a": [1, np.nan]}), "not all finite"),
    ]:
        with pytest.raises(br.ArgumentError, match=message):
            call()


def test_a_high_pareto_k_in_power_scaling_is_a_convergence_warning(iris_fit):
    log_prior = stats.pareto.rvs(0.5, size=(4, 1000), random_state=1)
    log_prior = 300 * np.log(log_prior)
    draws = replace(
        iris_fit.draws, sample_stats=iris_fit.draws.sample_stats | {"lprior": log_prior}
    )
    with pytest.warns(br.ConvergenceWarning, match="prior sensitivities are unreliable"):
        replace(iris_fit, draws=draws).powerscale_sensitivity()
