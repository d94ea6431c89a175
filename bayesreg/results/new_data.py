"""Read the columns of new data that a prediction needs."""

from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np

from bayesreg.design.frames import Source, is_lazy
from bayesreg.design.table import Table, columns_for, columns_in
from bayesreg.errors import DataError
from bayesreg.formula.parser import parse
from bayesreg.results.group_effects import Kept
from bayesreg.specification.specification import Specification
from bayesreg.terms import Serial
from bayesreg.terms.base import Term


def read_new_data(
    newdata: object,
    model: Specification,
    data: Collection[str],
    terms: Sequence[Term],
    kept: Kept,
    allow_new: bool,
    training_columns: Collection[str] | None = None,
) -> Table:
    """For these names of the responses' `data`, these terms and these group effects.

    A name such as `pi` or `T` is a column if it is one of `training_columns`, and else the constant.
    """
    if is_lazy(newdata):
        raise DataError(
            "newdata is a lazy frame, but predictions correspond to rows by position, and a query "
            "does not fix their order. Collect it first."
        )
    source, needed, optional = Source(newdata), list[str](), list[str]()
    for response in (outcome.response for outcome in model.in_focus):
        may_lack = {"y2", *["y"] * response.is_imputed}.intersection(data)
        needed += response.expressions(set(data) - may_lack)
        optional += response.expressions(may_lack)
    needed += chain(*(term.expressions for term in terms))
    needed += chain(*(group.part_of[j].design.expressions for group, own in kept for j in own))
    needed += chain(*(group.own_expressions for group, _ in kept))
    optional += chain(*(term.optional for term in terms if not isinstance(term, Serial)))
    variables = source.names if training_columns is None else training_columns
    required = columns_for(map(parse, needed), source, variables)
    measured = [*required, *columns_for(map(parse, optional), source, variables)]
    # Without its response, a series is forecast from the start.
    forecast = columns_in(chain(*(x.optional for x in terms if isinstance(x, Serial))), variables)
    grouping = [column for group, _ in kept for column in group.columns]
    if absent := [column for column in grouping if column not in source.names and not allow_new]:
        raise DataError(
            f"{source.absence(absent[0])} To leave out group-level effects pass re_formula=False, "
            "or for a new group allow_new_levels=True."
        )
    labels = [column for term in terms for column in term.label_columns]
    if absent := [column for column in labels if column not in source.names]:
        raise DataError(source.absence(absent[0]))
    wanted = dict.fromkeys([*measured, *forecast, *grouping, *labels])
    present = [name for name in wanted if name in source.names]
    frame = source.select(present, labels={*grouping, *labels} - {*measured, *forecast})
    frame = frame.assign(**{name: np.nan for name in wanted if name not in present})
    may_lack = set(frame.columns) - {*required, *([] if allow_new else grouping)}
    return Table(frame, model.learned, training=False, optional=may_lack)
