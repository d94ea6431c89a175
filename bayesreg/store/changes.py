"""What differs between a saved fit and the one that is asked for."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.design.columns import widen_floats
from bayesreg.design.levels import match_levels
from bayesreg.design.table import Table
from bayesreg.design.values import Factor, Floats, Logical, Matrix, factor_of_column
from bayesreg.errors import listing
from bayesreg.formula.parser import parse
from bayesreg.priors.density import Density
from bayesreg.record import Record
from bayesreg.sampling.settings import Settings
from bayesreg.specification.specification import Specification
from bayesreg.terms import Population, Shrinkage, Smooth
from bayesreg.terms.population import total_offset

# Learned values differ in their last bits between one BLAS or processor and another, and between
# two conversions of a float32.
_RELATIVE_TOLERANCE = 1e-6
# Default priors are rounded to six decimals, so those bits can change the sixth.
_DEFAULT_PRIOR_TOLERANCE = 2e-6


def changes(
    saved: Record, model: Specification, rows: pd.DataFrame, settings: Settings
) -> Iterator[str]:
    """Everything that affects the draws, in words."""
    old = saved.model
    families, new_families = ([each.family for each in own.outcomes] for own in (old, model))
    if families != new_families:
        yield f"the family (was {', '.join(map(repr, families))})"
    if old.design != model.design:
        yield f"the formula (was {', '.join(old.lines)})"
    elif old.knots != model.knots:
        yield "the knots"
    elif not _same_covariances(old, model):
        yield "data2"
    elif changed := _list_changed_columns(saved.rows, rows):
        yield f"the data ({listing(changed)})"
    elif families == new_families and not _same_columns(saved, model, rows):
        yield "the data (its levels, or the dropped rows that a term learns from)"
    if saved.data_sets > 1:
        yield "the data (it was pooled over several data sets)"
    if changed := changed_priors(old, model):
        yield f"the prior of {listing(changed)}"
    for name, value in msgspec.structs.asdict(settings).items():
        if (earlier := getattr(saved.settings, name)) != value:
            yield name if name == "init" else f"{name} (from {earlier!r} to {value!r})"


def changed_priors(old: Specification, new: Specification) -> list[str]:
    old_priors, new_priors = _priors(old), _priors(new)
    labels = [label for label, prior in new_priors.items() if old_priors.get(label, prior) != prior]
    if not labels:
        return []
    old_defaults, new_defaults = _get_default_densities(old), _get_default_densities(new)
    return [
        label
        for label in labels
        if not _is_same_default(old_defaults.get(label), new_defaults.get(label))
    ]


def _get_default_densities(model: Specification) -> dict[str, Density]:
    """Return the density of each parameter that no prior of the user's applies to, by label."""
    user_keys = {prior.key for prior in model.priors}
    parameters = zip(model.parameters, model.prior_keys, model.joint_prior.densities, strict=True)
    return {
        key.label: density
        for key, prior_key, density in parameters
        if user_keys.isdisjoint(prior_key.lineage)
    }


def _is_same_default(old: Density | None, new: Density | None) -> bool:
    if old is None or new is None or old.name != new.name:
        return False
    old_values, new_values = ([*x.arguments, x.lower, x.upper] for x in (old, new))
    return np.allclose(old_values, new_values, _RELATIVE_TOLERANCE, _DEFAULT_PRIOR_TOLERANCE)


def _list_changed_columns(old_rows: pd.DataFrame, new_rows: pd.DataFrame) -> list[str]:
    """One formula can read different columns, since a column named `pi` replaces the constant."""
    return [
        name
        for name in dict.fromkeys([*new_rows, *old_rows])
        if not (
            name in old_rows and name in new_rows and _same_meaning(old_rows[name], new_rows[name])
        )
    ]


def same_data(one: Record, other: Record) -> bool:
    return list(one.rows) == list(other.rows) and all(
        _same_meaning(one.rows[name], other.rows[name]) for name in one.rows
    )


def _priors(model: Specification) -> dict[str, Any]:
    each = zip(model.parameters, model.joint_prior.densities, model.tags, strict=True)
    etas = {f"cor_{group.name}": model.correlations(group).eta for group in model.groups}
    shrunk = {x.target.key("b").label: (x.name, x.arguments) for x in model.of_kind(Shrinkage)}
    return {key.label: (density, tag) for key, density, tag in each} | etas | shrunk


def _same_meaning(one: pd.Series[Any], other: pd.Series[Any]) -> bool:
    """Whatever the dtype, the index or the unused levels."""
    if {one.dtype.kind, other.dtype.kind} <= set("bif"):
        old, new = (column.to_numpy(float, na_value=np.nan) for column in (one, other))
        return np.array_equal(old, new, equal_nan=True) or _is_same_float32(old, new)
    first, second = map(factor_of_column, (one, other))
    levels, other_levels = first.used_levels, second.used_levels
    return (
        first.ordered == second.ordered
        and match_levels(other_levels, levels) == list(range(len(levels)))
        and np.array_equal(first.restricted(levels).codes, second.restricted(other_levels).codes)
    )


def _is_same_float32(old: Floats, new: Floats) -> bool:
    """Whether `old` holds float32 values as 0.1.0 stored them, and `new` their decimals."""
    with np.errstate(over="ignore"):
        narrow = old.astype(np.float32)
    return np.array_equal(narrow, old, equal_nan=True) and np.array_equal(
        widen_floats(narrow, is_discrete=True), new, equal_nan=True
    )


def _same_covariances(old: Specification, new: Specification) -> bool:
    """A matrix in `data2` is often a product, whose last bits depend on the BLAS."""
    old_matrices, new_matrices = (
        [np.array(group.covariance.matrix) for group in model.groups if group.covariance]
        for model in (old, new)
    )
    return _are_all_close(old_matrices, new_matrices)


def _same_columns(saved: Record, model: Specification, rows: pd.DataFrame) -> bool:
    """Whether the same rows also give the same numbers under the same names.

    Names may differ where a level has another label, as 100000 has as a float. Priors refer to
    names, so their statements must then be identical.
    """

    def labels(own: Specification) -> list[list[str]]:
        return [
            x.labels
            for term in own.terms
            if not isinstance(term, Shrinkage)
            for x in term.variables
        ]

    old_labels, new_labels = labels(saved.model), labels(model)
    if old_labels != new_labels and not (
        list(map(len, old_labels)) == list(map(len, new_labels))
        and saved.model.priors == model.priors
        and any(
            factor_of_column(saved.rows[name]).used_levels != factor_of_column(column).used_levels
            for name, column in rows.items()
        )
    ):
        return False
    old_arrays = list(_compute_inputs(saved.model, saved.table))
    new_arrays = list(_compute_inputs(model, model.table(rows)))
    return _are_all_close(old_arrays, new_arrays)


def _compute_inputs(model: Specification, table: Table) -> Iterator[NDArray[Any]]:
    """Yield the arrays through which `table` enters the likelihood.

    A smooth yields its variables instead of its basis. They determine the basis up to the signs and
    rotations of eigenvectors, which depend on the BLAS, and a saved fit keeps its own basis.
    Likewise, a design yields its columns before centring.
    """
    for outcome in model.outcomes:
        yield from outcome.observed(table).values()
    for term in model.terms:
        if isinstance(term, Smooth):
            yield from (_evaluate_as_array(text, table) for text in term.expressions)
        elif isinstance(term, Population):
            yield from (term.design.matrix(table), total_offset(term.offsets, table))
        else:
            yield from term.arrays(table).values()


def _evaluate_as_array(expression: str, table: Table) -> NDArray[Any]:
    match table.variable(parse(expression)):
        case Factor() as factor:
            return factor.restricted(factor.used_levels).codes
        case Logical(values=values) | Matrix(values=values):
            return values
        case values:
            return values


def _are_all_close(old_arrays: list[NDArray[Any]], new_arrays: list[NDArray[Any]]) -> bool:
    return len(old_arrays) == len(new_arrays) and all(
        map(_close, old_arrays, new_arrays, strict=True)
    )


def _close(one: NDArray[Any], other: NDArray[Any]) -> bool:
    if one.shape != other.shape:
        return False
    sizes = np.abs(one).max(axis=0, where=np.isfinite(one), initial=0)
    return np.allclose(one, other, 0, _RELATIVE_TOLERANCE * sizes, equal_nan=True)
