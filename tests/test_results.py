import inspect

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_mean, draws_of

import bayesreg as br


def test_every_function_of_a_fit_is_its_method():
    functions = {name: getattr(br, name) for name in br.__all__}
    for name, function in functions.items():
        if inspect.isfunction(function) and next(
            iter(inspect.signature(function).parameters), ""
        ) in (
            "fit",
            "x",
        ):
            assert getattr(br.Fit, name) is function


def test_variables_come_in_the_order_of_brms(fit):
    assert fit.variables() == [
        *(
            "b_Intercept",
            "b_x",
            "b_gb",
            "b_gc",
            "b_scalez",
            "b_x:gb",
            "b_x:gc",
            "sigma",
            "Intercept",
        ),
        *("prior_Intercept", "prior_b", "prior_sigma", "lprior", "lp__"),
    ]
    counters = fit.as_draws_df().iloc[[0, 999, 1000, 3999], -3:]
    assert counters.to_dict("list") == {
        ".chain": [1, 1, 2, 4],
        ".iteration": [1, 1000, 1, 1000],
        ".draw": [1, 1000, 1001, 4000],
    }
    assert (fit.nobs(), fit.ndraws(), fit.nchains()) == (60, 4000, 4)


def test_summaries_of_one_variable_agree_with_scipy(fit):
    x = draws_of(fit, "b_x")
    mad, quantiles = stats.median_abs_deviation(x) * 1.4826, stats.scoreatpercentile(x, [5, 95])
    plain = [stats.tmean(x), stats.tstd(x), *quantiles]
    assert list(fit.fixef(probs=[0.05, 0.95]).loc["x"]) == pytest.approx(plain)
    assert list(fit.fixef(robust=True, probs=[]).loc["x"]) == pytest.approx([np.median(x), mad])
    assert list(fit.summary(prob=0.9).fixed.loc["x"][:4]) == pytest.approx(plain)
    assert list(fit.tidy(prob=0.9).set_index("term").loc["x"][3:]) == pytest.approx(plain)
    interval = fit.posterior_interval("b_x", prob=0.9).loc["b_x"]
    assert dict(interval) == pytest.approx({"5%": quantiles[0], "95%": quantiles[1]})
    row = fit.summarise_draws("b_x").iloc[0]
    assert list(row[1:7]) == pytest.approx([plain[0], np.median(x), plain[1], mad, *quantiles])
    assert fit.vcov().loc["x", "gb"] == pytest.approx(np.cov(x, draws_of(fit, "b_gb"))[0, 1])
    assert fit.vcov(correlation=True, pars="x").to_numpy().tolist() == [[1]]


def test_diagnostics_agree_with_arviz_on_idata(fit):
    posterior = fit.idata["posterior"].to_dataset().sel(b_coef="x:gb")
    assert fit.rhat()["b_x:gb"] == pytest.approx(arviz.rhat(posterior)["b"].item())
    tail = arviz.ess(posterior, method="tail", prob=0.05)["b"].item()
    assert fit.neff_ratio()["b_x:gb"] == pytest.approx(tail / 4000)


def test_tables_have_the_labels_of_brms(fit):
    assert list(fit.fixef()) == ["Estimate", "Est.Error", "Q2.5", "Q97.5"]
    assert (
        " ".join(fit.summarise_draws())
        == "variable mean median sd mad q5 q95 rhat ess_bulk ess_tail"
    )
    assert (
        " ".join(fit.tidy()) == "effect component group term estimate std_error conf_low conf_high"
    )
    assert " ".join(br.tidy(fit.fixef())) == "term estimate std_error q2_5 q97_5"
    assert list(br.tidy(fit.hypothesis("x > 0")))[4:7] == ["conf_high", "evid_ratio", "post_prob"]


def test_the_text_summary_has_the_layout_of_brms(iris_fit):
    lines = repr(iris_fit).splitlines()
    assert lines[:9] == [
        " Family: gaussian",
        "  Links: mu = identity",
        "Formula: Sepal.Length ~ 0 + Species",
        "   Data: (Number of observations: 150)",
        "  Draws: 4 chains, each with iter = 2000; warmup = 1000; thin = 1;",
        "         total post-warmup draws = 4000",
        "",
        "Regression Coefficients:",
        "                  Estimate Est.Error l-95% CI u-95% CI Rhat Bulk_ESS Tail_ESS",
    ]
    assert lines[9].startswith("Speciessetosa         5.01      0.07     4.8")
    assert lines[13] == "Further Distributional Parameters:"
    assert "<lower=0> sigma ~ student_t(3, 0, 2.5)" in repr(iris_fit.summary(priors=True))


def test_names_stay_text_in_html_and_plots(data):
    fit = br.brm("y ~ `<b>x$`", data.rename(columns={"x": "<b>x$"}), seed=1)
    for result in (fit, fit.prior, fit.hypothesis({"<i>": "`<b>xUSD` > 0"})):
        assert "&lt;" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
        assert "<i>" not in result._repr_html_()
    figure = br.plot_posteriors({r"_$\nonsense$": fit})
    figure.canvas.draw()
    assert figure.legends[0].get_texts()[0].get_text() == r"_$\nonsense$"
    plt.close(figure)


def test_posterior_summary_takes_arrays_and_frames(fit):
    assert br.posterior_summary([1, 2, 3], probs=[0.5]).to_numpy().tolist() == [[2, 1, 2]]
    assert br.posterior_summary(fit.as_draws_df()).equals(fit.posterior_summary())
    cube = np.arange(24.0).reshape(2, 3, 4)
    assert br.posterior_summary(cube).loc[(2, 1), "Estimate"] == cube[:, 2, 1].mean()


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda fit: fit.as_draws_df("b_xx"), "Did you mean 'b_x'"),
        (lambda fit: fit.as_draws_df("(", regex=True), "regular expression"),
        (lambda fit: fit.fixef(probs=[2.5, 97.5]), "probs"),
        (lambda fit: fit.summary(prob=95), "prob"),
        (lambda fit: br.fixef("fit"), "result of brm"),
        (lambda fit: br.posterior_summary(["a"]), "numeric draws"),
        (lambda fit: fit.posterior_epred(draw_ids=[0]), "from 1 to 4000"),
        (lambda fit: fit.posterior_epred(ndraws=4001), "from 1 to 4000"),
        (lambda fit: fit.posterior_epred(ndraws=1, draw_ids=1), "not both"),
    ],
)
def test_bad_arguments(fit, use, message):
    with pytest.raises(br.ArgumentError, match=message):
        use(fit)


def test_predictions_equal_the_formula_written_out(fit, data):
    new = pd.DataFrame({"x": [0.5, -9], "z": [3, 1], "g": ["c", "c"], "y": [1.0, 40]})
    draws = {name: column.to_numpy()[:, None] for name, column in fit.as_draws_df().items()}
    scaled = (new.z.to_numpy() - data.z.mean()) / data.z.std()
    slope = draws["b_x"] + draws["b_x:gc"]
    mean = (
        draws["b_Intercept"] + draws["b_gc"] + slope * new.x.to_numpy() + draws["b_scalez"] * scaled
    )
    np.testing.assert_allclose(fit.posterior_epred(new.drop(columns="y")), mean, atol=1e-10)
    np.testing.assert_allclose(fit.posterior_epred(new, draw_ids=[4000, 1]), mean[[-1, 0]])
    np.testing.assert_allclose(fit.log_lik(new), stats.norm(mean, draws["sigma"]).logpdf(new.y))
    noise = (fit.posterior_predict(new, seed=1) - mean) / draws["sigma"]
    assert_mean(noise[:, 0] ** 2, 1)
    assert_mean(noise[:, 0] * noise[:, 1], 0)


def test_predictions_repeat_only_with_a_seed_and_blocks_do_not(fit):
    assert np.array_equal(fit.posterior_predict(seed=1), fit.posterior_predict(seed=1))
    assert not np.array_equal(fit.posterior_predict(), fit.posterior_predict())
    repeated = fit.posterior_predict(draw_ids=[1] * 10_000, seed=1)
    assert len(np.unique(repeated)) == repeated.size


def test_a_mean_in_a_term_is_that_of_the_training_data(data):
    fit = br.brm(
        "y ~ I(x - mean(x)) + factor(k)", data.assign(k=np.resize([1, 100_000], 60)), seed=1
    )
    one_row = data.tail(1).assign(k=1e5)
    np.testing.assert_allclose(fit.posterior_epred(one_row)[:, 0], fit.posterior_epred()[:, -1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": "d"}, "not fitted to: 'd'"),
        ({"x": np.nan}, r"missing values \(x: 2\)"),
        ({"x": "high"}, "model has it as numbers"),
        ({"x": "1,5"}, "numbers as text"),
    ],
)
def test_unusable_new_data(fit, data, change, message):
    with pytest.raises(br.DataError, match=message):
        fit.posterior_epred(data.head(2).assign(**change))


def test_to_pymc_can_be_extended_and_sampled(fit):
    import pymc as pm

    with fit.to_pymc() as model:
        pm.Deterministic("double", 2 * model["b"][1])
        posterior = pm.sample(chains=4, random_seed=1, progressbar=False, quiet=True)["posterior"]
    assert list(posterior["b_coef"].values) == list(fit.fixef().index)
    assert_mean(posterior["double"].values.ravel() - 2 * draws_of(fit, "b_x"), 0)


def test_the_plot_has_a_panel_per_coefficient_and_a_density_per_fit(fit, data):
    other = br.brm("y ~ x", data, seed=1)
    figure = br.plot_posteriors([other, fit], ["b_x", "b_gb"], model_names=["small", "full"])
    assert [(panel.get_xlabel(), len(panel.lines)) for panel in figure.axes] == [
        ("b_x", 2),
        ("b_gb", 1),
    ]
    grid, density = figure.axes[0].lines[0].get_data()
    assert np.trapezoid(grid * density, grid) == pytest.approx(
        draws_of(other, "b_x").mean(), rel=0.02
    )
    assert br.plot_posteriors(fit, "sigma", ax=figure.axes[1]) is figure
    plt.close(figure)
