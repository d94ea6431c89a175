"""Specify one model for several data sets, and check that each of them identifies it."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from math import prod
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from bayesreg.batches.pooling import hash_rows
from bayesreg.design.evaluation import evaluate
from bayesreg.design.frames import Source, is_lazy
from bayesreg.design.table import Learned, Table, columns_in
from bayesreg.errors import BayesregError, DataError, ModelError, listing
from bayesreg.formula.model_formula import as_multivariate
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.sides import has_dot
from bayesreg.formula.syntax import Call, Node
from bayesreg.model.propriety import check_posterior_proper
from bayesreg.model.rows import Rows, triangles
from bayesreg.model.separation import separations
from bayesreg.results.data_sets import stack_frames
from bayesreg.specification.building import families_of, specify
from bayesreg.specification.reading import read_formulas
from bayesreg.specification.specification import Specification
from bayesreg.specification.weights import WeightedRows, count_weighted_rows
from bayesreg.terms import Population, Smooth, Special, Specific

type Specify = Callable[[object, Learned], Specification]

# What these learn grows with the number of rows, so it is averaged over the data sets.
_SIZE_DEPENDENT_FUNCTIONS = ("sum", "poly")
_SCHEDULE_PREFIX = "time steps"


@contextmanager
def attribute_errors(index: int) -> Iterator[None]:
    """Name data set `index` in any error."""
    try:
        yield
    except BayesregError as error:
        raise type(error)(f"in data set {index + 1}, {error}") from None


def specify_data_sets(
    formula: object, data: Sequence[object], family: object, prior: object, **options: Any
) -> list[tuple[Specification, pd.DataFrame]]:
    """Return the model and the rows of each data set. `options` are those of `specify`.

    Levels, scalings, bases and default priors are learned from all data sets, stacked in an order that
    depends only on their contents. Each keeps its own `min_Y` and row-bound terms.
    """
    multivariate = as_multivariate(formula)
    formulas = [response.formulas for response in multivariate.responses]
    data = [Source(frame).whole() if is_lazy(frame) else frame for frame in data]
    responses = list(zip(formulas, families_of(multivariate, family), strict=True))
    tables: list[Table] = []
    weighted_rows = []
    for index, frame in enumerate(data):
        with attribute_errors(index):
            readings, table = read_formulas(responses, frame, {})
            if tables and set(table.frame) != set(tables[0].frame):
                raise DataError(f"the formula uses other columns: {listing(table.frame)}.")
            weighted_rows.append(WeightedRows(readings, table))
        tables.append(table)
    order = sorted(range(len(tables)), key=lambda index: hash_rows(tables[index].frame))
    frames = [tables[index].frame for index in order]
    stacked = stack_frames(frames)
    if any(has_dot(parse(text)) for part in formulas for text in (part.main, *part.parts.values())):
        # A dot expands in the order of the header, and a column that it excludes must exist.
        stacked = stacked.reindex(
            columns=[*dict.fromkeys([*Source(data[order[0]]).names, *stacked])]
        )

    def specify_model(frame: object, learned: Learned) -> Specification:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Dropped" if frame is stacked and not learned else "")
            return specify(formula, frame, family, prior, learned=learned, **options)[0]

    model = _specify_stacked(specify_model, stacked, data)
    _check_level_orders(model, frames, stacked)
    nodes = (node for reading in readings for root in reading.nodes for node in root.walk())
    positive_frames = [weighted_rows[index].positive_rows.frame for index in order]
    if constants := _learn_constants(model, nodes, positive_frames):
        model = specify_model(stacked, constants)
    results = []
    for index, rows in enumerate(weighted_rows):
        with attribute_errors(index):
            results.append(_adapt_model(model, specify_model, data[index], rows))
            if results[-1][0].parameters != results[0][0].parameters:
                raise DataError(
                    "me() or mi() has unknowns in other rows than in the first data set."
                )
    return results


def _specify_stacked(
    specify_model: Specify, stacked: pd.DataFrame, data: Sequence[object]
) -> Specification:
    """If the stack is invalid, raise the error of the data set at fault, which has its row index."""
    try:
        return specify_model(stacked, {})
    except DataError as stacked_error:
        for index, frame in enumerate(data):
            with attribute_errors(index):
                try:
                    specify_model(frame, {})
                except DataError as error:
                    # Errors with the same start are about the same expression and rule.
                    if re.split(r"\d", str(error))[0] == re.split(r"\d", str(stacked_error))[0]:
                        raise
        raise DataError(f"in the stacked data sets, {stacked_error}") from None


def _check_level_orders(
    model: Specification, frames: list[pd.DataFrame], stacked: pd.DataFrame
) -> None:
    expressions = [text for term in model.terms for text in term.expressions]
    expressions += [outcome.response.expression for outcome in model.outcomes]
    for name in columns_in(expressions, stacked.columns):
        if stacked[name].dtype != "category" and any(
            rows[name].dtype == "category" for rows in frames
        ):
            raise DataError(
                f"the data sets order the categories of {name!r} differently, so its reference level "
                "is ambiguous. Give the column the same categories in each."
            )


def _learn_constants(
    model: Specification, nodes: Iterator[Node], frames: list[pd.DataFrame]
) -> Learned:
    """Return the learned values that stacking would distort, as one data set would learn them."""
    calls = {deparse(node): node for node in nodes if isinstance(node, Call)}
    constants: Learned = {}
    for key in (key for key in model.learned if key in calls):  # inner calls are learned first
        columns = columns_in([key], frames[0].columns)
        is_identical = len({hash_rows(frame[columns]) for frame in frames}) == 1
        if not is_identical and calls[key].bare_function not in _SIZE_DEPENDENT_FUNCTIONS:
            continue
        others = {name: value for name, value in (model.learned | constants).items() if name != key}
        values = []
        for frame in frames[:1] if is_identical else frames:
            table = Table(frame, others, training=False, optional=frame.columns)
            evaluate(calls[key], table)
            values.append(table.learned[key])
        constants[key] = values[0] if is_identical else _average_constants(values)
    return constants


def _average_constants(values: list[Any]) -> Any:
    if isinstance(values[0], dict):
        return {name: _average_constants([value[name] for value in values]) for name in values[0]}
    return np.mean(values, axis=0).tolist()


def _adapt_model(
    model: Specification, specify_model: Specify, data: object, rows: WeightedRows
) -> tuple[Specification, pd.DataFrame]:
    """Return `model` with the size, `min_Y` and row-bound terms of one data set, and its rows."""
    terms, learned = model.terms, model.learned
    if model.is_bound_to_rows:
        shared = {
            key: value for key, value in learned.items() if not key.startswith(_SCHEDULE_PREFIX)
        }
        single = specify_model(data, shared)
        bound_terms = (term for term in single.terms if term.is_bound_to_rows)
        terms = tuple(next(bound_terms) if term.is_bound_to_rows else term for term in terms)
        learned = single.learned
    table = model.table(rows.positive_rows.rows)
    outcomes = tuple(
        msgspec.structs.replace(outcome, min_y=float(np.fmin.reduce(outcome.observed(table)["y"])))
        for outcome in model.outcomes
    )
    row_count = count_weighted_rows(outcomes, table)
    adapted = msgspec.structs.replace(
        model, outcomes=outcomes, terms=terms, learned=learned, size=row_count
    )
    adapted, table = rows.restore_rows(adapted.with_priors(model.priors))
    return adapted, table.rows


def check_identified(model: Specification, frame: pd.DataFrame) -> None:
    """Raise an error if these rows leave a coefficient with a flat prior undetermined.

    Columns are centred at the means of all data sets. A level without rows is then a non-zero
    constant, which only the intercept's prior would bound. So the checks centre at these rows' means.
    """
    rows = Rows.of(model, model.table(frame))
    terms, arrays = list(model.terms), list(rows.arrays)
    centred_slots = {
        term.slots
        for term in model.populations
        if term.intercept_prior is not None or any(term.means)
    }
    for index, term in enumerate(model.terms):
        if not isinstance(term, Population | Smooth | Special | Specific):
            continue
        observed = rows.observed[model.outcomes.index(model.outcome_of(term.target.slot))]
        weights = observed.get("weights", np.ones(rows.size)) * (observed.get("trials", 1) > 0)
        if isinstance(term, Special | Specific):
            _check_columns_vary(model, term, arrays[index], weights > 0)
        elif term.slots not in centred_slots:
            continue
        elif isinstance(term, Smooth):
            columns = arrays[index]["X"] - arrays[index]["X"][weights.argmax()]  # 0 if constant
            arrays[index] = arrays[index] | {"X": columns - np.average(columns, 0, weights)}
        else:
            columns = arrays[index]["X"] + term.means  # a column of zeros is restored exactly
            means = np.average(columns, 0, weights)
            means[: term.intercept_prior is not None] = 0
            arrays[index] = arrays[index] | {"X": columns - means}
            terms[index] = msgspec.structs.replace(term, means=tuple(means))
    centred_model = msgspec.structs.replace(model, terms=tuple(terms))
    centred_rows = replace(rows, arrays=arrays)
    check_posterior_proper(centred_model, centred_rows, triangles(centred_model, centred_rows))
    list(separations(centred_model, centred_rows))  # it raises where the posterior is undefined


def _check_columns_vary(
    model: Specification, term: Special | Specific, arrays: dict[str, Any], has_weight: Any
) -> None:
    if isinstance(term, Specific):
        from scipy.linalg import null_space

        centred = arrays["X"][has_weight] - arrays["X"][has_weight][0]
        null_vectors = null_space(centred.T @ centred, 1e-13)
        is_undetermined = np.repeat(np.abs(null_vectors).sum(axis=1) > 1e-6, term.count)
    else:
        steps = [array[has_weight] for name, array in arrays.items() if name != "column"]
        products = prod((x.sum(axis=1) for x in steps), start=arrays["column"][has_weight])
        is_constant = not (products.any() if term.latent else np.ptp(products))
        # The coefficient of mo() spans its first to its last level, so it needs rows at both.
        is_undetermined = np.array([is_constant or not all(np.ptp(x, 0).all() for x in steps)])
    is_flat = model.joint_prior.flat[model.positions(term.parameters)]
    if names := [key.effect for key in compress(term.parameters, is_undetermined & is_flat)]:
        raise ModelError(
            f"the columns of {listing(names)} are constant or collinear, or lack the first or last "
            "level of mo(), so only a prior can determine them. Drop a term, or set a proper prior, "
            "such as "
            f'set_prior("normal(0, 1)", {term.target.key("b").arguments}) on a suitable scale.'
        )
