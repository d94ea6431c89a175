"""Plots show the right numbers, and keep names as text."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats
from support import simulated
from workflow import ODD, odd_fit, recorded_fit

import bayesreg as br

MCMC = [
    "intervals",
    "areas",
    "rhat",
    "neff",
    "dens",
    "dens_overlay",
    "hist",
    "trace",
    "rank_overlay",
    "acf",
]
CHECKS = [
    "dens_overlay",
    "ecdf_overlay",
    "stat",
    "scatter_avg",
    "error_scatter_avg",
    "intervals",
    "loo_pit",
]
ONE_PANEL = {
    **{kind: lambda fit, kind=kind, **o: fit.mcmc_plot("^sd_", kind, True, **o) for kind in MCMC},
    **{
        f"pp {kind}": lambda fit, kind=kind, **o: fit.pp_check(kind, **o)
        for kind in CHECKS
        if kind != "loo_pit"
    },
    "ranef": lambda fit, **o: fit.plot_ranef(**o),
    "prior": lambda fit, **o: fit.plot_prior_posterior("^sd_", True, **o),
    "effects": lambda fit, **o: fit.conditional_effects(f"`{ODD}`:`f {ODD}`").plot(
        points=True, **o
    ),
    "means": lambda fit, **o: fit.emmeans(f"f {ODD}").pairs().plot(**o),
}
SEVERAL = {
    "plot": br.plot,
    "pairs": br.pairs,
    "grouped": lambda fit: fit.pp_check("loo_pit", group=f"f {ODD}"),
    "conditions": lambda fit: fit.conditional_effects(ODD, fit.make_conditions(f"f {ODD}")).plot(
        rug=True
    ),
}


def texts(figure):
    return [each.get_text() for each in figure.findobj(Text)]


@pytest.mark.parametrize("name", ONE_PANEL | SEVERAL)
def test_names_stay_text(name):
    figure = (ONE_PANEL | SEVERAL)[name](odd_fit())
    figure.draw_without_rendering()
    named = [each for each in figure.findobj(Text) if "$" in each.get_text()]
    assert named
    assert not any(each.get_parse_math() for each in named)


@pytest.mark.parametrize("name", ONE_PANEL)
def test_one_panel_goes_into_the_users_axes(name):
    figure, (used, other) = plt.subplots(2)
    assert ONE_PANEL[name](odd_fit(), ax=used) is figure
    assert (used.has_data(), other.has_data(), plt.get_fignums()) == (True, False, [figure.number])


def test_intervals_are_the_quantiles_under_their_names():
    fit = recorded_fit("gaussian")
    panel = fit.mcmc_plot(prob_outer=0.8).axes[0]
    names = [label.get_text() for label in panel.get_yticklabels()]
    assert names == fit.variables()[: len(names)]
    assert_allclose(
        np.array(panel.collections[0].get_segments())[..., 0], fit.posterior_interval(names, 0.8)
    )


def test_the_caterpillar_sorts_levels_with_their_effects():
    fit = recorded_fit("poisson")
    panel = fit.plot_ranef().axes[0]
    expected = fit.ranef(robust=True)["g"]["Intercept", "Estimate"].sort_values(ascending=False)
    assert [label.get_text() for label in panel.get_yticklabels()] == expected.index.tolist()
    assert_allclose(panel.lines[0].get_xdata(), expected)


def test_fifty_names_do_not_overlap():
    data = simulated(200).assign(g=np.arange(200) % 50)
    fit = br.brm("y ~ factor(g)", data, seed=1)
    figure = fit.mcmc_plot()
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 51
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    with pytest.raises(br.ArgumentError, match="Pass variable="):
        fit.pairs()


def test_pairs_marks_the_divergent_draws():
    fit, diverged = recorded_fit("plain"), np.arange(600) % 97 == 5
    statistics = fit.draws.sample_stats | {"diverging": diverged.reshape(2, 300)}
    fit = replace(fit, draws=replace(fit.draws, sample_stats=statistics))
    marks = fit.pairs(["b_x", "sigma"]).axes[1].lines[1].get_xydata()
    assert_allclose(marks, fit.as_draws_df(["b_x", "sigma"])[diverged].iloc[:, :2])


def test_the_prior_curve_is_the_priors_density(fit):
    x, y = fit.plot_prior_posterior("b_x").axes[0].lines[0].get_data()
    assert_allclose(y, stats.norm(0, 5).pdf(x), 0.1)
    assert "b_x (flat prior)" in texts(recorded_fit("plain").plot_prior_posterior())


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("gaussian", "Density"),
        ("poisson", "Rows"),
        ("bernoulli", "Rows"),
        ("nominal", "Rows"),
        ("censored", "Share above"),
    ],
)
def test_the_default_check_suits_the_family(name, label):
    assert recorded_fit(name).pp_check().axes[0].get_ylabel() == label


def test_bars_count_the_data_and_the_draws_in_each_group():
    fit = recorded_fit("ordinal")
    drawn = fit.posterior_predict(ndraws=50, seed=1)
    for panel, (_, rows) in zip(
        fit.pp_check("bars_grouped", group="f", ndraws=50).axes, fit.data.groupby("f"), strict=True
    ):
        assert [bar.get_height() for bar in panel.patches] == [
            (rows["rank"] == k).sum() for k in range(1, 5)
        ]
        medians = [np.median((drawn[:, rows.index] == k).sum(axis=1)) for k in range(1, 5)]
        assert_allclose(panel.lines[0].get_ydata().astype(float), medians)


def test_a_statistic_and_the_prior_predictive(fit):
    assert fit.pp_check(stat="sd").axes[0].lines[0].get_xdata()[0] == pytest.approx(
        fit.data.y.std()
    )
    wide, narrow = (
        np.ptp(fit.pp_check(stat="mean", prior=prior).axes[0].get_xlim()) for prior in (True, False)
    )
    assert wide > 10 * narrow
    with pytest.raises(br.BayesregError, match="predicting from the prior"):
        recorded_fit("plain").pp_check(prior=True)


def test_loo_pit_tells_a_calibrated_count_model_from_an_overconfident_one():
    generator = np.random.default_rng(0)
    gaps = []
    for means in (np.full(1000, 2), generator.gamma(1, 2, 1000)):
        fit = br.brm("y ~ 1", {"y": generator.poisson(means)}, "poisson", seed=1)
        gaps.append(np.abs(fit.pp_check("loo_pit").axes[0].lines[0].get_ydata()).max())
    assert gaps[0] < stats.kstwo(1000).ppf(0.99) < gaps[1] / 2


def test_censored_rows_are_imputed_and_the_legend_says_so():
    figure = recorded_fit("censored").pp_check("dens_overlay")
    assert figure.legends[0].get_texts()[0].get_text() == "Observed, with censored values imputed"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"type": "bars"}, "counts or categories"),
        ({"type": "dens_overlay_grouped"}, "needs group="),
        ({"type": "dens_overlay", "stat": "sd"}, "takes no stat"),
        ({"stat": np.sort}, "one number"),
        ({"x": "f"}, "Pass it as group="),
        ({"group": "h"}, "pass newdata="),
        ({"type": "loo_pit", "ndraws": 5}, "all the draws"),
    ],
)
def test_bad_checks_leave_no_figure(options, message):
    with pytest.raises(br.ArgumentError, match=message):
        recorded_fit("gaussian").pp_check(**options)
    assert not plt.get_fignums()
