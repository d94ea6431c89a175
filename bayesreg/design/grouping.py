"""Grouping factors: any labels, in one column or in the combinations of several."""

from collections.abc import Sequence

import numpy as np

from bayesreg.design.levels import merge_levels, parse_number
from bayesreg.design.names import collation_key
from bayesreg.design.values import Factor
from bayesreg.errors import DataError, listing


def combined(factors: Sequence[Factor], separator: str = "_") -> Factor:
    """The combinations that occur, ordered by the first factor. A missing label stays missing."""
    codes, levels = factors[0].codes, factors[0].levels
    for other in factors[1:]:
        size, present = len(other.levels), (codes >= 0) & (other.codes >= 0)
        cells, found = np.unique((codes * size + other.codes)[present], return_inverse=True)
        levels = tuple(
            f"{levels[cell // size]}{separator}{other.levels[cell % size]}" for cell in cells
        )
        codes = np.full(len(codes), -1)
        codes[present] = found
        refuse_repeats(levels, "different combinations of levels")
    return Factor(codes, levels, separator=separator if factors[1:] else "")


def joined(factors: Sequence[Factor], fitted_levels: Sequence[str] = ()) -> Factor:
    """One after another, under the levels of all. Labels in `fitted_levels` are never merged."""
    levels = list(factors[0].levels)
    if any(member.levels != factors[0].levels for member in factors):
        labels = {level for member in factors for level in member.levels}
        # Integers come first, so that 100000 is the label of 1e+05 in any order of the columns.
        integers = [label for label in labels if label.isdecimal()]
        preferred = sorted({*labels.intersection(fitted_levels), *integers})
        levels = merge_levels([preferred, *(member.levels for member in factors)])
        numbers = {x: int(x) if x.isdecimal() else parse_number(x) for x in levels}
        levels.sort(key=collation_key if None in numbers.values() else numbers.get)  # type: ignore[arg-type]
    return Factor(np.concatenate([x.restricted(levels).codes for x in factors]), tuple(levels))


def refuse_repeats(labels: Sequence[str], what: str) -> None:
    if len(set(labels)) < len(labels):
        found, counts = np.unique(np.array(labels, object), return_counts=True)
        raise DataError(f"{what} get the same label, {listing(found[counts > 1])}. Rename a level.")
