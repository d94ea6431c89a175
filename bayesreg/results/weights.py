"""How much each row counts, given `weights()` and missing responses."""

from collections.abc import Mapping

import numpy as np

from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.specification.specification import Specification


def get_row_weights(data: Mapping[str, Floats]) -> Floats:
    """Return the weight of each row in one response's `data`. It is 0 where `y` is missing."""
    return np.where(np.isnan(data["y"]), 0.0, data.get("weights", 1.0))


def has_frequency_weights(model: Specification, table: Table) -> bool:
    """Return whether all responses share integer weights, which stand for repeated rows.

    Under `me()`, `mi()` or autocorrelation, a weighted row is not the same as repeated rows.
    """
    if model.is_bound_to_rows or any("weights" not in x.response.additions for x in model.outcomes):
        return False
    weights = np.array([get_row_weights(outcome.observed(table)) for outcome in model.outcomes])
    return bool((weights == weights[0].round()).all())


def count_observations(model: Specification, table: Table) -> Floats:
    """Return the number of observations in each row. Cross-validation leaves out one at a time.

    It is the frequency weight if there is one. Otherwise it is 1, or 0 if every response in focus
    is missing or has weight 0.
    """
    if not any("weights" in x.response.additions or x.response.is_imputed for x in model.in_focus):
        return np.ones(table.size)
    weights = np.array([get_row_weights(x.observed(table)) for x in model.in_focus], float).max(
        axis=0
    )
    return weights if has_frequency_weights(model, table) else np.where(weights > 0, 1.0, 0.0)
