"""Starting values that are valid are never refused."""

import numpy as np
import pytest
from scipy import stats
from support import assert_distribution, draws_of, grid_quantile

import bayesreg as br
from bayesreg.model.layout import Layout
from bayesreg.model.rows import Rows
from bayesreg.sampling.settings import Settings
from bayesreg.sampling.starts import given_values
from bayesreg.specification.building import specify


@pytest.mark.parametrize("init", [0, [{"Intercept": 0.0}] * 4])
def test_a_start_with_a_gradient_of_zero_is_accepted(init):
    fit = br.brm("y ~ 1", {"y": [0, 1] * 20}, "bernoulli", init=init, seed=1)
    grid = np.linspace(-3, 3, 2000)
    log_density = stats.t(3, 0, 2.5).logpdf(grid) + 20 * stats.logistic.logpdf(grid)
    assert_distribution(draws_of(fit, "b_Intercept"), grid_quantile(grid, log_density))


def test_some_thresholds_can_be_given_in_any_order():
    model, table = specify("y ~ 1", {"y": [1, 2, 3, 4, 5, 6]}, "cumulative")
    layout = Layout(model, Rows.of(model, table))

    def read_thresholds(init):
        settings = Settings("no", 1, 2, 1, 1, 1, (init,), 0.8, 10, "pymc")
        return layout.accumulated(given_values(layout, settings, 0))[:5]

    thresholds = read_thresholds({"Intercept[4]": (1.0,), "Intercept[2]": (0.0,)})
    np.testing.assert_allclose(thresholds, [-1, 0, 0.5, 1, 2])
    with pytest.raises(br.ArgumentError, match="in order"):
        read_thresholds({"Intercept[4]": (-1.0,), "Intercept[2]": (0.0,)})
