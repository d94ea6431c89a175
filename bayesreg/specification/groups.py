"""Make the group-level terms of a model, over all its formulas and responses."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from unicodedata import normalize

import numpy as np
import pandas as pd
from msgspec.structs import replace

from bayesreg.design import values as v
from bayesreg.design.evaluation import reported
from bayesreg.design.frames import Source
from bayesreg.design.grouping import refuse_repeats
from bayesreg.design.levels import format_level, match_levels
from bayesreg.design.matrix import learn_design
from bayesreg.design.names import collation_key
from bayesreg.design.table import Table
from bayesreg.errors import DataError, listing
from bayesreg.formula.printing import deparse
from bayesreg.formula.syntax import Name, Node
from bayesreg.specification.bars import Bar, Grouping
from bayesreg.specification.interactions import identify_columns
from bayesreg.terms.base import Target
from bayesreg.terms.group import Covariance, Group, Membership, Stratum, Varying


@dataclass(frozen=True)
class Use:
    """A bar in the formula of one parameter."""

    bar: Bar
    target: Target
    cmc: bool
    sd_prior: str


def make_groups(uses: Sequence[Use], table: Table, data2: Mapping[str, object]) -> list[Group]:
    by_name: dict[str, list[Use]] = {}
    name_of_id: dict[str, str] = {}
    name_by_columns: dict[frozenset[Name], str] = {}
    for use in uses:
        bar, name = use.bar, use.bar.grouping.name
        if bar.grouping.weights is None:  # g:h and h:g are one factor, under the first name
            name = name_by_columns.setdefault(frozenset(bar.columns), name)
        by_name.setdefault(name, []).append(use)
        if bar.grouping.identity != by_name[name][0].bar.grouping.identity:
            raise bar.node.error(f"all terms of {name} need the same by, cov and weights.")
        if bar.shared_id and name_of_id.setdefault(bar.shared_id, name) != name:
            raise bar.node.error(f"the id {bar.shared_id} is used with different grouping factors.")
    groups = (
        each
        for name in sorted(by_name, key=collation_key)
        for each in _groups(by_name[name], table, data2)
    )
    return [replace(group, number=number) for number, group in enumerate(groups, start=1)]


def _groups(uses: list[Use], table: Table, data2: Mapping[str, object]) -> Iterator[Group]:
    grouping: Grouping = uses[0].bar.grouping
    members = None
    if grouping.weights is not None:
        members = Membership(tuple(map(deparse, grouping.weights)), grouping.scales_weights)
    group = Group(0, tuple(x.name for x in grouping.columns), (), _parts(uses, table), members)
    labels = group.labels_in(table)
    keeps_unused = (
        table.keeps_unused_levels
        and (members is not None or len(group.columns) == 1)
        and all(table.labels(column).keeps_unused for column in group.columns)
    )
    group = replace(group, levels=labels.levels if keeps_unused else labels.used_levels)
    if len(group.levels) < 2:
        raise DataError(f"the grouping factor {group.name} has only the level {group.levels[0]!r}.")
    refuse_repeats(group.level_labels, f"once spaces become dots, different levels of {group.name}")
    if repeated := _find_repeated_effects(group):
        raise uses[-1].bar.node.error(
            f"{repeated[0]} varies by {group.name} more than once. A term has an intercept "
            "unless it starts with 0 +."
        )
    if grouping.by:
        yield from _strata(group, labels, grouping.by, table)
    else:
        yield replace(group, covariance=grouping.cov and _covariance(grouping.cov, group, data2))


def _find_repeated_effects(group: Group) -> list[str]:
    """Return the effects that occur twice, under one name or as both `x:z` and `z:x`."""
    identities = [
        (part.target, column) for part in group.parts for column in identify_columns(part.design)
    ]
    counts = Counter([*identities, *group.effects])
    return [
        name
        for name, identity in zip(group.effects, identities, strict=True)
        if counts[name] > 1 or counts[identity] > 1
    ]


def _parts(uses: list[Use], table: Table) -> tuple[Varying, ...]:
    unshared = count()
    blocks: dict[object, list[Use]] = {}
    for use in uses:
        blocks.setdefault(use.bar.shared_id or next(unshared), []).append(use)
    return tuple(
        Varying(
            use.target,
            learn_design(use.bar.varying, table, cmc=use.cmc),
            block if use.bar.is_correlated else None,
            use.sd_prior,
        )
        for block, members in enumerate(blocks.values())
        for use in members
    )


def _strata(group: Group, labels: v.Factor, node: Node, table: Table) -> Iterator[Group]:
    with reported(node, "by"):
        by = v.factor(table.variable(node))
    levels, values = np.unique([labels.codes, by.codes], axis=1)
    if mixed := [labels.levels[code] for code in np.unique(levels[1:][np.diff(levels) == 0])]:
        raise node.error(
            f"each level of {group.name} needs one value of by, but {listing(mixed)} have several.",
            DataError,
        )
    for code in np.unique(values):
        value = by.levels[code]
        stratum = Stratum(
            deparse(node), value, "".join((deparse(node, quote=False) + value).split())
        )
        own = tuple(labels.levels[each] for each in levels[values == code])
        yield replace(group, levels=own, stratum=stratum)


def _covariance(node: Name, group: Group, data2: Mapping[str, object]) -> Covariance:
    name, frame = node.name, data2.get(normalize("NFC", node.name))
    if not (isinstance(frame, Mapping) or hasattr(frame, "columns")):
        raise node.error(
            f'pass data2={{"{name}": matrix}}, where the matrix is a pandas DataFrame with the '
            f"levels of {group.name} as its index, or another table with them as its column names.",
            DataError,
        )
    if not isinstance(frame, pd.DataFrame):
        frame = Source(frame).whole()
        frame = frame.set_axis(frame.columns) if len(frame) == len(frame.columns) else frame
    row_labels, column_labels = (list(map(format_level, axis)) for axis in frame.axes)
    separator = "_" if len(group.columns) > 1 and not group.membership else ""
    column_of_row = np.array(match_levels(row_labels, column_labels, separator))
    if (column_of_row < 0).any() and frame.columns.equals(pd.RangeIndex(len(frame))):
        column_of_row = np.arange(len(frame))
    is_square = sorted(column_of_row) == list(range(len(column_labels)))
    if not is_square or len(set(row_labels)) < len(row_labels):
        raise DataError(f"{name} must have one row and one column for each level, labelled alike.")
    rows = np.array(match_levels(group.levels, row_labels, separator))
    if absent := [level for level, row in zip(group.levels, rows, strict=True) if row < 0]:
        raise DataError(f"the index of {name} lacks the levels {listing(absent)} of {group.name}.")
    submatrix = frame.iloc[rows, column_of_row[rows]]
    matrix = submatrix.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if not (
        np.isfinite(matrix).all() and np.allclose(matrix, matrix.T, 0, 1e-8 * np.abs(matrix).max())
    ):
        raise DataError(f"{name} must be a symmetric matrix of numbers.")
    if np.linalg.eigvalsh(matrix)[0] <= 1e-12 * matrix.trace():
        raise DataError(f"{name} must be positive definite. Are two of its levels the same?")
    return Covariance(name, tuple(map(tuple, ((matrix + matrix.T) / 2).tolist())))
