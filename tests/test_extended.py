"""Predictions and refusals of non-linear, smooth, multivariate and other models. Nothing is sampled."""

import pickle

import numpy as np
import pandas as pd
import pytest
from extended import CASES, DATA, DATA2, NEW, formula_of, planted, planted_at, priors_of
from scipy import stats
from support import assert_mean, planted_fit, run_python

import bayesreg as br
from bayesreg.model.rows import Rows
from bayesreg.model.structure import structure_of
from bayesreg.specification.building import specify
from bayesreg.store.changes import changes

MANY = {"draw_ids": [1] * 8000, "seed": 1}


def at(name):
    return planted(name)[0], CASES[name]["draw"]


@pytest.mark.parametrize("name", CASES)
def test_a_saved_fit_predicts_the_same_and_is_not_stale(name, tmp_path):
    fit = planted(name)[0]
    fit.save(tmp_path / "fit")
    for copy in (br.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(
            copy.posterior_predict(NEW, seed=1), fit.posterior_predict(NEW, seed=1)
        )
        model, table = specify(formula_of(name), DATA, None, priors_of(name), DATA2)
        assert not list(changes(copy, model, table.rows, fit.settings))


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("gr_cov", {"data2": {"A": DATA2["A"] * 2}}, "data2"),
        ("smooth_counts", {"knots": {"x": [0, 5]}}, "the knots"),
        (
            "horseshoe",
            {"prior": br.set_prior(br.horseshoe(3, par_ratio=0.5, scale_slab=3))},
            "the prior of",
        ),
        ("horseshoe", {"prior": None}, "the prior of"),
        ("mo", {"prior": br.set_prior("normal(0, 1)")}, "the prior of"),
        (
            "mv_student",
            {"formula": formula_of("mv_student") + br.set_rescor(False), "prior": None},
            "the formula",
        ),
    ],
)
def test_what_changes_the_model_makes_a_saved_fit_stale(name, change, reason):
    fit, given = (
        planted(name)[0],
        {"formula": formula_of(name), "prior": priors_of(name), "data2": DATA2},
    )
    model, table = specify(data=DATA, **given | change)
    assert reason in "; ".join(changes(fit, model, table.rows, fit.settings))


def test_a_smooth_keeps_its_basis_where_another_blas_would_turn_it(tmp_path, monkeypatch):
    fit = planted("smooth_surface")[0]
    fit.save(tmp_path / "fit")
    expected, eigh = fit.posterior_epred(NEW), np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda x: (lambda w, v: (w, -v))(*eigh(x)))
    saved, (model, table) = br.load(tmp_path / "fit"), specify(formula_of("smooth_surface"), DATA)
    np.testing.assert_array_equal(saved.posterior_epred(NEW), expected)
    assert not list(changes(saved, model, table.rows, fit.settings))


@pytest.mark.parametrize("name", [x for x in CASES if x not in ("mi", "mi_noise")])
def test_the_pymc_model_has_the_same_likelihood(name):
    from bayesreg.model.pymc_model import pymc_model

    fit, generator = planted(name)[0], np.random.default_rng(0)
    plain = pymc_model(fit.model, fit.table, observed=True)
    parts = [*plain.observed_RVs, *(x for x in plain.potentials if x.name == "likelihood")]
    wanted = plain.replace_rvs_by_values([plain[each.name] for each in fit.model.variables])
    function = plain.compile_fn(
        [plain.logp(parts), *wanted],
        inputs=plain.value_vars,
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )
    shapes = {name: np.shape(x) for name, x in plain.initial_point(random_seed=1).items()}
    density, *values = function(
        {name: generator.uniform(-0.5, 0.5, x) for name, x in shapes.items()}
    )
    draw = fit.model.labelled(
        {x.name: own for x, own in zip(fit.model.variables, values, strict=True)}
    )
    same = planted_at(draw, formula_of(name), priors_of(name))[0]
    assert same.log_lik()[0].sum() == pytest.approx(density, rel=1e-8)


def structure(formula, **options):
    model, table = specify(formula, DATA, **options)
    return structure_of(model, Rows.of(model, table))


def test_names_numbers_and_sizes_do_not_reach_the_kernel():
    one = br.bf("y ~ a * exp(-b * x / 2)", "a + b ~ 1", nl=True)
    other = br.bf("y2 ~ top * exp(-rate * log(w) / 7.5)", "top ~ f", "rate ~ z", nl=True)
    assert structure(one) == structure(other)
    assert structure("y ~ s(x)") == structure("y2 ~ f + t2(z, w)")
    assert structure("y ~ gp(x, k = 5)") == structure("y ~ gp(z, w, k = 7, c = 2)")
    assert structure("mvbind(y, y2) ~ mo(m)") == structure("mvbind(z, w) ~ mo(t)")


def test_a_non_linear_parameter_is_predicted_on_its_own():
    fit, draw = at("nl_groups")
    expected = draw["b_b_Intercept"] + np.array([draw[f"r_g__b[{g},Intercept]"] for g in NEW.g])
    np.testing.assert_allclose(fit.posterior_epred(NEW[["g"]], nlpar="b")[0], expected)
    np.testing.assert_allclose(
        fit.fitted(NEW, nlpar="b", re_formula=False).Estimate, draw["b_b_Intercept"]
    )
    assert fit.coef()["g"]["b_Intercept", "Estimate"]["g01"] == pytest.approx(expected[0])
    with pytest.raises(br.ArgumentError, match="nlpar"):
        fit.posterior_epred(nlpar="c")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a^2 / 2 - -x", lambda x: 0.7**2 / 2 + x),
        ("1 / 2 * a^x", lambda x: 0.7**x / 2),
        ("Phi(a * x) + lgamma(a)", lambda x: stats.norm.cdf(0.7 * x) + np.log(1.2980553326475577)),
        ("step(x - a) * fmin(a * x, 2)", lambda x: (x >= 0.7) * np.minimum(0.7 * x, 2)),
        (
            "ifelse(a * x > 1, a, -a) - (x < a)",
            lambda x: np.where(0.7 * x > 1, 0.7, -0.7) - (x < 0.7),
        ),
        ("a * (x - mean(x))", lambda x: 0.7 * (x - DATA.x.mean())),
        ('a * (f == "b")', lambda x: 0.7 * (NEW.f == "b")),
    ],
)
def test_the_arithmetic_of_a_non_linear_formula(text, expected):
    fit = planted_at({"b_a_Intercept": 0.7, "sigma": 1}, br.bf(f"y ~ {text}", "a ~ 1", nl=True))[0]
    np.testing.assert_allclose(fit.posterior_epred(NEW)[0], expected(NEW.x.to_numpy()))


def test_conditional_smooths_are_the_prediction_less_all_other_terms():
    fit = planted("smooth_by")[0]
    found = fit.conditional_smooths(resolution=7)
    assert list(found) == ["mu: s(x,by=f,k=6)", 'mu: s(z,bs="cr",k=5)']
    of_x, of_z = found[0], found[1].iloc[3]
    fixed = fit.fixef().Estimate
    rest = fixed["Intercept"] + fixed["fb"] * (of_x.f == "b") + of_z.estimate__
    np.testing.assert_allclose(
        of_x.estimate__ + rest, fit.posterior_epred(of_x.assign(z=of_z.z))[0]
    )
    assert (
        len(planted("smooth_surface")[0].conditional_smooths("s(x, z, k = 12)", resolution=5)[0])
        == 25
    )
    assert len(planted("smooth_surface")[0].conditional_smooths().plot().axes) == 3


def test_an_exact_process_at_new_points_is_normal_given_the_fitted_ones():
    fit, draw = at("gp_exact")
    old, first = np.unique(DATA.coarse, return_index=True)
    values = (fit.posterior_epred()[0] - draw["b_Intercept"] - draw["b_z"] * DATA.z)[first]
    new = np.array([4.6, 4.9])

    def covariance(one, other):
        gaps = np.subtract.outer(one, other) / np.ptp(old) / draw["lscale_gpcoarse"]
        return draw["sdgp_gpcoarse"] ** 2 * (np.exp(-(gaps**2) / 2) + 1e-10 * (gaps == 0))

    weights = np.linalg.solve(covariance(old, old), covariance(old, new)).T
    spread = covariance(new, new) - weights @ covariance(old, new)
    drawn = (
        fit.posterior_epred({"coarse": new, "z": 0}, **MANY)
        - draw["b_Intercept"]
        - weights @ values
    )
    assert_mean(drawn[:, 1], 0)
    assert_mean(drawn[:, 0] * drawn[:, 1], spread[0, 1])


def test_several_responses_are_drawn_together_or_alone():
    fit, draw = at("mv_student")
    drawn = fit.posterior_predict(NEW[:1], **MANY)[:, 0] - fit.posterior_epred(NEW[:1])[0, 0]
    # Kendall's tau of any elliptical distribution.
    tau = stats.kendalltau(drawn[:, 0], drawn[:, 2]).statistic
    assert tau == pytest.approx(2 / np.pi * np.arcsin(draw["rescor__y__y3"]), abs=0.03)
    assert stats.kstest(drawn[:, 2], stats.t(draw["nu"], 0, draw["sigma_y3"]).cdf).pvalue > 1e-3
    alone = stats.t(draw["nu"], draw["b_y3_Intercept"], draw["sigma_y3"]).logpdf(DATA.y3)
    np.testing.assert_allclose(fit.log_lik(resp="y3")[0], alone)
    scales = np.array([draw["sigma_y3"], draw["sigma_y"]])
    shape = np.outer(scales, scales) * np.where(np.eye(2), 1, draw["rescor__y__y3"])
    errors = fit.residuals(resp=["y3", "y"], method="posterior_epred", summary=False)[0]
    pair = stats.multivariate_t(shape=shape, df=draw["nu"]).logpdf(errors)
    np.testing.assert_allclose(fit.log_lik(resp=["y3", "y"])[0], pair)
    assert fit.posterior_epred({"z": [0]}, resp="y").shape == (2, 1)
    with pytest.raises(br.ArgumentError, match="resp="):
        fit.pp_check()


def test_a_forecast_has_the_mean_and_variance_of_its_process():
    draw = {"Intercept": 1.0, "sigma": 0.5, "ar[1]": 0.8}
    fit = planted_at(draw, "y ~ ar(t, g)")[0]
    new = pd.DataFrame({"y": [np.nan, 3.0, np.nan], "t": [3, 1, 2], "g": "new"})
    drawn = fit.posterior_predict(new, **MANY)[:, 0]
    assert_mean(drawn, 1 + 0.8**2 * 2)
    assert_mean((drawn - 1 - 0.8**2 * 2) ** 2, 0.25 * (1 + 0.8**2))
    np.testing.assert_allclose(fit.posterior_epred({"x": [0]}, incl_autocor=False), 1)


def test_a_predictor_that_is_missing_or_noisy_in_new_data_is_drawn():
    fit, draw = at("mi")
    new = {"zmiss": [np.nan], "xmiss": [0.5], "f": ["a"], "y2": [2.0]}
    drawn = fit.posterior_epred(new, resp="y", **MANY)[:, 0]
    imputed = (drawn - draw["b_y_Intercept"] - 0.5 * draw["bsp_y_mixmiss"]) / draw["bsp_y_mizmiss"]
    model = stats.norm(draw["b_zmiss_Intercept"] + 2 * draw["b_zmiss_y2"], draw["sigma_zmiss"])
    assert stats.kstest(imputed, model.cdf).pvalue > 1e-3
    fit, draw = at("me")
    drawn = fit.posterior_epred({"zobs": [0.0], "xobs": [0.0], "sdz": [0.5], "f": ["a"]}, **MANY)
    slopes = np.array([draw["bsp_mezobssdz"], draw["bsp_mexobssdz"]])
    means, sds = (np.array([draw[f"{x}_mezobs"], draw[f"{x}_mexobs"]]) for x in ("meanme", "sdme"))
    prior = np.outer(sds, sds) * np.where(np.eye(2), 1, draw["corme__mezobs__mexobs"])
    covariance = np.linalg.inv(np.linalg.inv(prior) + np.eye(2) / 0.25)
    mean = draw["b_Intercept"] + slopes @ covariance @ np.linalg.solve(prior, means)
    expected = stats.norm(mean, np.sqrt(slopes @ covariance @ slopes))
    assert stats.kstest(drawn[:, 0], expected.cdf).pvalue > 1e-3


def test_the_components_of_a_mixture():
    fit, draw = at("mixture_plain")
    first = stats.norm(draw["b_mu1_Intercept"], draw["sigma1"])
    second = stats.t(draw["nu2"], draw["b_mu2_Intercept"], draw["sigma2"])
    each = np.column_stack(
        [draw["theta1"] * first.pdf(DATA.two), draw["theta2"] * second.pdf(DATA.two)]
    )
    np.testing.assert_allclose(
        fit.pp_mixture(summary=False)[0], each / each.sum(axis=1)[:, None], 1e-6
    )
    assert fit.pp_mixture().columns[0] == ("P(K = 1 | Y)", "Estimate")
    drawn = fit.posterior_predict(NEW[:1], **MANY)[:, 0]
    cdf = lambda y: draw["theta1"] * first.cdf(y) + draw["theta2"] * second.cdf(y)  # noqa: E731
    assert stats.kstest(drawn, cdf).pvalue > 1e-3
    fit, draw = at("mixture")
    expected = stats.logistic.cdf(draw["b_theta1_Intercept"] + draw["b_theta1_z"] * NEW.z)
    np.testing.assert_allclose(fit.posterior_epred(NEW, dpar="theta1")[0], expected, 1e-6)


def test_a_censored_mixture_has_the_weighted_tails():
    draw = {
        "Intercept_mu1": 0,
        "Intercept_mu2": 4,
        "sigma1": 1,
        "sigma2": 2,
        "theta1": 0.3,
        "theta2": 0.7,
    }
    formula = br.bf("two | cens(z > 0) ~ 1", family=br.mixture("gaussian", nmix=2))
    parts = stats.norm([0, 4], [1, 2])
    y = DATA.two.to_numpy()[:, None]
    each = np.where(DATA.z.to_numpy()[:, None] > 0, parts.sf(y), parts.pdf(y)) * [0.3, 0.7]
    fit = planted_at(draw, formula)[0]
    np.testing.assert_allclose(fit.log_lik()[0], np.log(each.sum(axis=1)))
    np.testing.assert_allclose(
        fit.pp_mixture(summary=False)[0, :, 0], each[:, 0] / each.sum(axis=1)
    )


def test_compositions_are_drawn_from_their_distributions():
    fit, draw = at("dirichlet")
    shapes, drawn = (
        fit.posterior_epred(NEW[:1])[0, 0] * draw["phi"],
        fit.posterior_predict(NEW[:1], **MANY),
    )
    assert stats.kstest(drawn[:, 0, 2], stats.beta(shapes[2], shapes[:2].sum()).cdf).pvalue > 1e-3
    fit = planted("multinomial")[0]
    share, drawn = fit.posterior_epred(NEW[:1])[0, 0, 1] / 9, fit.posterior_predict(NEW[:1], **MANY)
    assert (drawn.sum(axis=-1) == 9).all()
    assert_mean(drawn[:, 0, 1] <= 2, stats.binom.cdf(2, 9, share))


def test_another_reference_category_gives_the_same_composition():
    fit, draw = at("multinomial")
    turned = {
        f"{x}_mun{k}{y}": draw.get(f"{x}_mun{k}{y}", 0) - draw[f"{x}_mun2{y}"]
        for x, y in [("Intercept", ""), ("b", "_z")]
        for k in (1, 3)
    }
    formula = br.bf(CASES["multinomial"]["formulas"][0]["main"], family=br.multinomial(refcat="n2"))
    other = planted_at(turned, formula)[0]
    np.testing.assert_allclose(other.log_lik(), fit.log_lik())
    np.testing.assert_allclose(other.posterior_epred(), fit.posterior_epred())


def test_the_strata_of_a_group_are_reported_as_one():
    fit, draw = at("gr_by")
    assert fit.ngrps() == {"g": 12}
    np.testing.assert_allclose(
        fit.ranef()["g"]["z", "Estimate"], [draw[f"r_g[{g},z]"] for g in sorted(set(DATA.g))]
    )
    new = {"z": [0.0], "g": ["new"], "f": ["b"]}
    drawn = fit.posterior_epred(new, allow_new_levels=True, sample_new_levels="gaussian", **MANY)
    assert_mean((drawn[:, 0] - draw["b_Intercept"]) ** 2, draw["sd_g__Intercept:fb"] ** 2)
    with pytest.raises(br.DataError, match="within fb"):
        fit.posterior_epred(new | {"g": ["g01"]})


def test_a_covariance_matrix_is_matched_by_its_labels():
    def factor(matrix):
        return (
            specify("y ~ (1 | gr(g, cov = A))", DATA[:60], data2={"A": matrix})[0]
            .groups[0]
            .covariance
        )

    shuffled = DATA2["A"].sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    np.testing.assert_array_equal(factor(shuffled).matrix, DATA2["A"].iloc[:10, :10])


def test_the_priors_of_correlations_shares_and_shrunken_coefficients():
    def prior(formula, priors):
        return br.brm(formula, DATA, prior=priors, sample_prior="only", seed=1).as_draws_df()

    drawn = prior("mvbind(y, y2, y3, z) ~ 1", br.set_prior("lkj(2)", "rescor"))
    for label in ("rescor__y__y2", "rescor__y3__z"):
        assert stats.kstest(drawn[label], stats.beta(3, 3, -1, 2).cdf).pvalue > 1e-3
    priors = br.set_prior(br.R2D2(0.4, 3, autoscale=False)) + br.set_prior(
        "dirichlet(c(2, 1, 3))", "simo", "mom1"
    )
    drawn = prior("y ~ x + z + mo(m)", priors)
    assert stats.kstest(drawn["simo_mom1[3]"], stats.beta(3, 3).cdf).pvalue > 1e-3
    assert stats.kstest(drawn["R2D2_R2"], stats.beta(1.2, 1.8).cdf).pvalue > 1e-3
    assert (
        stats.kstest(drawn["sdb_z"] ** 2 / drawn["R2D2_tau2"], stats.beta(0.5, 1).cdf).pvalue > 1e-3
    )
    assert stats.kstest(drawn["bsp_mom"] / drawn["sdbsp_mom"], "norm").pvalue > 1e-3


def test_hypotheses_know_the_priors_of_derived_parameters():
    found = planted("mv_student")[0].hypothesis("y__y2 > 0.3", class_="rescor").hypothesis.iloc[0]
    assert found["Prior.Prob"] == pytest.approx(stats.beta(2.5, 2.5, -1, 2).sf(0.3), rel=0.02)
    found = planted("mo")[0].hypothesis("mom1[1] > mom1[2]", class_="simo").hypothesis.iloc[0]
    assert found["Prior.Prob"] == pytest.approx(stats.beta(2, 1).sf(0.5), rel=0.02)
    assert "peak at zero" in planted("horseshoe")[0].hypothesis("x = 0").hypothesis.Note[0]
    with pytest.raises(br.HypothesisError, match='class "bsp"'):
        planted("mo")[0].hypothesis("mom > 0")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (br.bf("y ~ a * x", "a ~ 1"), {}, "nl=True"),
        (br.bf("y ~ a * x", "a + b ~ 1", nl=True), {}, "in no non-linear formula"),
        (br.bf("y ~ a * k", "a ~ 1", nl=True), {}, "no column 'k'"),
        (br.bf("y ~ a * f", "a ~ 1", nl=True), {}, "is a factor"),
        (br.bf("y ~ a + (1 | g)", "a ~ 1", nl=True), {}, "belong in the formulas"),
        (br.bf("y ~ scale(a)", "a ~ 1", nl=True), {}, "of a parameter is not supported"),
        (br.bf("y ~ a", br.nlf("a ~ b"), br.nlf("b ~ a"), nl=True), {}, "depend on each other"),
        ("y ~ x + s(x)", {}, "collinear"),
        ("y ~ s(x):f", {}, "interaction"),
        ("y ~ s(x)", {"knots": {"z": [0, 1]}}, "no smooth"),
        ("y ~ mo(f)", {}, "ordered category"),
        ("y ~ (mo(m) | g)", {}, "not supported"),
        ("y ~ I(mo(m)^2)", {}, "not supported"),
        ("y ~ gp(x, cov = 'matern32')", {}, "exp_quad"),
        ("y ~ gp(x)", {"prior": br.set_prior("normal(0, 1)", "lscale")}, "no effect"),
        ("two | trunc(lb = -5) ~ 1", {"family": br.mixture("gaussian", nmix=2)}, "not supported"),
        ("y ~ gp(x, c = 2)", {}, "needs k"),
        ("y ~ ar(t)", {}, "repeats"),
        ("y ~ ar(g)", {}, "order is not known"),
        ("y ~ ar(cov = TRUE)", {}, "cov = TRUE"),
        ("y ~ ar() + ma()", {}, "arma"),
        ("count ~ ar()", {"family": "poisson"}, "gaussian and student"),
        ("y ~ mi(zmiss)", {}, "a model of its own"),
        ("count | mi() ~ 1", {"family": "poisson"}, "not supported"),
        ("y ~ me(z, z)", {}, "Standard errors"),
        ("y ~ cs(x)", {}, "ordinal"),
        ("rank ~ x + cs(x)", {"family": "acat"}, "both"),
        ("cbind(n1, n2) | trials(size) ~ 1", {"family": "multinomial"}, "add up"),
        ("y ~ x", {"prior": br.set_prior("horseshoe()", coef="x")}, "whole of class"),
        (
            "y ~ x + z",
            {"prior": br.set_prior(["R2D2()", "normal(0, 1)"], coef=["", "x"])},
            "covers all",
        ),
        ("y ~ (1 | g)", {"prior": br.set_prior("horseshoe()", "sd")}, "whole of class"),
        (
            "y ~ mo(m)",
            {"prior": br.set_prior("dirichlet(c(1, 2))", "simo", "mom1")},
            "3 concentrations",
        ),
        (br.mvbf("y ~ 1", br.bf("count ~ 1", family="poisson"), rescor=True), {}, "all gaussian"),
        (br.mvbf("y | weights(w) ~ 1", "z ~ 1"), {}, "rescor=False"),
        (br.mvbf("y ~ 1", "y ~ x"), {}, "same label"),
        (br.bf("y ~ 1", "theta1 ~ x"), {"family": br.mixture("gaussian", nmix=3)}, "all but one"),
        ("y ~ 0 + x", {"family": br.mixture("gaussian", nmix=2)}, 'order="none"'),
        ("y ~ (1 | gr(g, by = m))", {}, "one value of by"),
        ("y ~ (1 | gr(g, cov = B))", {}, "data2"),
        ("y ~ (1 | gr(g, cov = A))", {"data2": {"A": DATA2["A"] * 0 + 1}}, "positive definite"),
        (
            "y ~ (1 | gr(g, cov = A))",
            {"data2": {"A": DATA2["A"].iloc[1:, 1:]}},
            "lacks the levels 'g01'",
        ),
        ("y ~ (1 | mm(g, h, weights = cbind(z, w)))", {}, "Weights"),
        ("y ~ s(x)", {"backend": "bambi"}, "does not support smooths"),
        ("y ~ me(z, sdz)", {"sample_prior": "only"}, "not supported"),
    ],
)
def test_what_is_not_supported_is_refused_before_compiling(formula, options, message, no_sampling):
    with pytest.raises(br.BayesregError, match=message):
        br.brm(formula, DATA, **options)


def test_new_values_beyond_what_a_term_was_fitted_to_are_refused():
    with pytest.raises(br.DataError, match="from 0 to 3"):
        planted("mo")[0].posterior_epred(NEW.assign(m=4))
    with pytest.raises(br.DataError, match="larger c"):
        planted("gp_by")[0].posterior_epred(NEW.assign(x=10))


def test_a_slope_counts_only_the_rows_in_which_its_predictor_is_known():
    fit, draw = at("mi")
    for average in (fit.avg_slopes, fit.avg_comparisons):
        found = average("xmiss", resp="y").as_draws_df().iloc[0, 0]
        assert found == pytest.approx(draw["bsp_y_mixmiss"])


def test_a_comparison_under_an_exact_process_is_between_points_that_covary():
    fit, draw = at("gp_exact")
    found = fit.avg_comparisons({"coarse": [-50, 50]}, draw_ids=[1] * 4000).as_draws_df()
    assert_mean(found.iloc[:, 0].to_numpy() ** 2, 2 * draw["sdgp_gpcoarse"] ** 2)


def test_category_specific_effects_give_a_predictor_for_each_threshold():
    fit, draw = at("cs")
    expected = draw["b_x"] * NEW.x + draw["bcs_z[2]"] * NEW.z + draw["bcs_fb[2]"] * (NEW.f == "b")
    np.testing.assert_allclose(fit.posterior_linpred(NEW)[0, :, 1], expected)


def test_thresholds_that_cross_give_no_probabilities():
    draw = {f"Intercept[{k}]": k - 2 for k in (1, 2, 3)} | {
        "bcs_z[1]": 0,
        "bcs_z[2]": 0.2,
        "bcs_z[3]": 0,
    }
    fit = planted_at(draw, br.bf("rank ~ cs(z)", family="cumulative"))[0]
    below = stats.logistic.cdf([-np.inf, -1, -0.2, 1, np.inf])
    np.testing.assert_allclose(fit.posterior_epred({"z": [1]})[0, 0], np.diff(below))
    with pytest.raises(br.DataError, match="cross"):
        fit.posterior_epred({"z": [8]})


def test_a_weight_without_a_formula_has_no_other_scale():
    fit, draw = at("mixture_plain")
    np.testing.assert_allclose(fit.posterior_linpred(dpar="theta1"), draw["theta1"])


def test_shrinkage_of_a_non_linear_parameter_is_in_units_of_sigma():
    priors = br.set_prior("R2D2()", nlpar="a") + br.set_prior("constant(3)", "sigma")
    drawn = br.brm(
        br.bf("y ~ a", "a ~ 0 + x + z", nl=True), DATA, prior=priors, sample_prior="only"
    ).as_draws_df()
    np.testing.assert_allclose(drawn.R2D2_tau2_a, 9 * drawn.R2D2_R2_a / (1 - drawn.R2D2_R2_a))


def test_dates_order_a_series_unless_their_text_would_mislead():
    draw = {"Intercept": 1.0, "sigma": 0.5, "ar[1]": 0.8}
    fit = planted_at(draw, "y ~ ar(t, g)")[0]
    dated = DATA.assign(t=pd.Timestamp("2020-01-07") + pd.to_timedelta(DATA.t, "D"))
    values = {"b_Intercept": 1.0, "sigma": 0.5, "ar[1]": 0.8}
    dated_fit = planted_fit("y ~ ar(t, g)", dated, "gaussian", values)
    np.testing.assert_allclose(dated_fit.posterior_epred(), fit.posterior_epred())
    with pytest.raises(br.DataError, match="holds dates, but the model has numbers"):
        fit.posterior_epred(dated)
    with pytest.raises(br.DataError, match="order is not known"):
        fit.posterior_epred(NEW.assign(t=[f"2020-01-{day + 7}" for day in NEW.t]))


def test_an_update_keeps_what_it_does_not_change(monkeypatch):
    monkeypatch.setattr(
        "bayesreg.interface.obtain", lambda request: models.append(request.model) or fit
    )
    models, fit = [], planted("mv_groups")[0]
    fit.update(br.mvbf("count ~ x", "y ~ z"))
    assert [each.family.family for each in models[-1].outcomes] == ["poisson", "gaussian"]
    with pytest.raises(br.ArgumentError, match="name that of x"):
        fit.update(br.mvbf("x ~ 1", "y ~ z"))
    planted("mi_noise")[0].update(br.mvbf("y2 ~ 1", "zobs ~ 1"))
    assert not models[-1].has_rescor
    planted_at({}, br.bf("y ~ x", br.lf("sigma ~ z", center=False)))[0].update(
        br.bf(". ~ .", "sigma ~ . + x")
    )
    assert models[-1].populations[1].intercept_prior is None
    planted("nl_groups")[0].update(". ~ . + 1")
    assert models[-1].lines[0] == "decay ~ (a * exp(-b * x)) + 1"


@pytest.mark.slow
def test_a_kernel_of_our_own_loops_loads_without_pytensor():
    code = """
import sys, bayesreg as br
br.brm("Sepal.Length ~ s(Petal.Width) + ma()", br.datasets.iris(), iter=20, chains=1, seed=1)
print("pytensor" in sys.modules)
"""
    assert run_python(code).stdout == "False\n"  # compiling has a process of its own
