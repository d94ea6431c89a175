"""A model learns nothing from a row of weight 0. The fit keeps such rows if it can predict them."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import copy

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from bayesreg.design.evaluation import evaluate, reported
from bayesreg.design.table import Learned, Table
from bayesreg.design.values import numbers
from bayesreg.errors import BayesregError, DataWarning, counted, warn
from bayesreg.formula.printing import deparse
from bayesreg.specification.outcome import Outcome
from bayesreg.specification.reading import Reading
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group, Serial
from bayesreg.terms.time_steps import learn_schedule


class WeightedRows:
    """The training data as `all_rows`, and without the rows of weight 0 as `positive_rows`."""

    def __init__(self, readings: Sequence[Reading], table: Table) -> None:
        self.all_rows = self.positive_rows = table
        nodes = [x.left.additions.get("weights") if x.left else None for x in readings]
        is_zero = np.full(len(table.frame), all(nodes))
        for node in filter(None, nodes):
            with reported(node, deparse(node)):
                has_zero = np.broadcast_to(numbers(evaluate(node, table)) == 0, len(table.frame))
            # If all weights are 0, the posterior is the prior, and all rows define the model.
            is_zero &= has_zero & ~table.in_each_row(has_zero, node).all()
        self._is_positive: NDArray[np.bool_] = ~is_zero
        if is_zero.any():
            optional = table.rows.columns[table.rows.isna().any()]
            # Incomplete rows have been reported already.
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                self.positive_rows = Table(
                    table.frame[~is_zero], table.learned, training=True, optional=set(optional)
                )

    def build_groups(self, make_groups: Callable[[Table], Iterable[Group]]) -> list[Group]:
        """Keep the levels that have only rows of weight 0. Their effects follow the prior."""
        groups = list(make_groups(self.positive_rows))
        if self.positive_rows is not self.all_rows:
            table = copy(self.all_rows)
            table.learned = dict(self.positive_rows.learned)
            with suppress(BayesregError):
                extended = list(make_groups(table))
                if [x.parameters for x in extended] == [x.parameters for x in groups]:
                    return extended
        return groups

    def restore_rows(self, model: Specification) -> tuple[Specification, Table]:
        """Return `model`, which was built from `positive_rows`, and the table of its fit."""
        if self.positive_rows is self.all_rows:
            return model, self.all_rows
        table = model.table(self.all_rows.rows)
        if obstacle := _find_prediction_obstacle(model, table):
            dropped = counted(table.size - self.positive_rows.size, "row")
            warn(
                f"Dropped {dropped} of weight 0, which cannot be predicted: {obstacle}", DataWarning
            )
        schedules: Learned = {}
        for term in model.of_kind(Serial):  # a row of weight 0 is still a time step
            is_kept = self._is_positive if obstacle else True
            schedules |= learn_schedule(self.all_rows, term.time, term.groups, is_kept)
        model = replace(model, learned=model.learned | schedules)
        return model, model.table((self.positive_rows if obstacle else self.all_rows).rows)


def count_weighted_rows(outcomes: Sequence[Outcome], table: Table) -> int:
    """Return the rounded sum of the weights, averaged over the responses."""
    weights = (x.response.data(table, x.family, ["weights"]).get("weights", 1) for x in outcomes)
    return max(round(np.mean([np.mean(x) for x in weights]) * table.size), 1)


def _find_prediction_obstacle(model: Specification, table: Table) -> str:
    """Return why `model` cannot be evaluated on all rows of `table`, or an empty string."""
    if latent := [term.feature for term in model.terms if term.is_bound_to_rows and term.scaled]:
        return f"{latent[0]} has an unknown in each row."
    try:
        with np.errstate(over="raise", invalid="ignore"):
            for outcome in model.outcomes:
                outcome.observed(table)
            for term in model.terms:
                term.arrays(table)
    except (BayesregError, FloatingPointError) as error:
        return str(error).splitlines()[0]
    return ""
