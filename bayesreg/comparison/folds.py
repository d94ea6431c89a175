"""Which rows each fold of a cross-validation leaves out."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg import arguments
from bayesreg.design.frames import Source
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, counted
from bayesreg.limits import check_memory
from bayesreg.record import Record
from bayesreg.results.weights import count_observations

type Codes = NDArray[np.intp]


@dataclass(frozen=True)
class Partition:
    """`counts[j]` observations of row `rows[j]` are in fold `folds[j]`, counted from zero.

    The entries are sorted by row. Only a row with a frequency weight can have several.
    """

    rows: Codes
    folds: Codes
    counts: Floats
    kind: str


def group_codes(fit: Record, group: object) -> Codes:
    """From a column of the fit's data, or from a label for each row."""
    if not isinstance(group, str):
        return _codes(fit, "group", group)
    if group not in (source := Source(fit.rows)).names:
        raise ArgumentError(
            f"{source.absence(group)} A fit holds only the columns that it used. For "
            "another, pass the column itself."
        )
    return _codes(fit, "group", source.select([group], labels=[group])[group])


def assign_folds(
    fit: Record, fold_count: int, folds: object, groups: Codes | None, seed: int
) -> Partition:
    counts = count_observations(fit.model, fit.table)
    rows = np.flatnonzero(counts)

    def assign_rows(codes: Codes, kind: str) -> Partition:
        return Partition(rows, np.unique(codes[rows], return_inverse=True)[1], counts[rows], kind)

    if hasattr(folds, "split") and not isinstance(folds, str):
        return assign_rows(_split(folds, len(counts), groups), type(folds).__name__)
    if not (folds is None or isinstance(folds, str)):
        return assign_rows(_codes(fit, "folds", folds), "given")
    if folds is not None:
        arguments.choice("folds", folds, ("stratified", "grouped", "loo"))
    if folds == "loo":
        return assign_rows(np.arange(len(counts)), "one row each")
    if folds is None and groups is not None:
        return assign_rows(groups, "one level each")
    if folds is not None and groups is None:
        raise ArgumentError(f"folds={folds!r} needs group=, the column to split by.")

    from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

    subject = f"splitting {counts.sum():,.0f} observations"
    check_memory(
        (fold_count + 4) * int(counts.sum()), subject, "Pass a label for each row as folds=."
    )
    repeated = np.repeat(rows, counts[rows].astype(np.intp))
    splitter = {None: KFold, "stratified": StratifiedKFold, "grouped": GroupKFold}[folds]
    codes = _split(
        splitter(fold_count, shuffle=True, random_state=seed),
        len(repeated),
        None if groups is None else groups[repeated],
    )
    entries, entry_counts = np.unique(repeated * fold_count + codes, return_counts=True)
    return Partition(
        entries // fold_count, entries % fold_count, 1.0 * entry_counts, folds or "random"
    )


def _split(splitter: Any, size: int, groups: Codes | None) -> Codes:
    codes, times = np.zeros(size, np.intp), np.zeros(size)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of small strata
            splits = list(splitter.split(np.zeros(size), groups, groups))
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"the rows cannot be split into these folds: {error}") from None
    for number, (_, test) in enumerate(splits):
        codes[test] = number
        times[test] += 1
    if (times != 1).any() or any(len(train) + len(test) != size for train, test in splits):
        raise ArgumentError("folds must hold out each row once, and train on all the others.")
    return codes


def _codes(fit: Record, name: str, labels: Any) -> Codes:
    """A Series is matched by its index, so it may be a column of the data before rows were dropped."""
    index = fit.rows.index
    if isinstance(labels, pd.Series) and not labels.index.equals(index):
        if not (labels.index.is_unique and index.isin(labels.index).all()):
            raise ArgumentError(f"the index of {name} does not match that of the fit's data.")
        labels = labels.loc[index]
    if np.shape(labels) != (len(index),) or pd.isna(labels := pd.Series(labels)).any():
        raise ArgumentError(
            f"{name} needs a label for each of the fit's {counted(len(index), 'row')}, none missing."
        )
    return pd.factorize(labels, sort=True)[0]
