"""The likelihood as a weighted sum of densities and of the probabilities of intervals.

A censored row is the probability of an interval. A truncated row is divided by one, so that piece has
a negative weight.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.families.definition import Support
from bayesreg.specification.additions import INTERVAL, LEFT, OBSERVED
from bayesreg.specification.response import PART

ROW_CONSTANTS = ("trials", "se", "rate")
"""The additions that change a row's distribution."""
ENDS = {"density": ("y",), "below": ("upper",), "above": ("lower",), "between": ("lower", "upper")}
"""What each kind of piece is evaluated at. An interval leaves out its lower end."""

type Data = Mapping[str, Floats]


@dataclass(frozen=True)
class Piece:
    kind: str
    rows: NDArray[np.intp] | None
    """None for all."""
    data: dict[str, Floats]
    weights: Floats

    @property
    def where(self) -> slice | NDArray[np.intp]:
        return slice(None) if self.rows is None else self.rows


def likelihood_pieces(data: Data, support: Support) -> list[Piece]:
    y = data["y"]
    weights, censoring = data.get("weights", np.ones(len(y))), data.get("cens", np.zeros(len(y)))
    lowest, highest = truncation(data, support, len(y))
    # What is known of a censored value is that it lies in its interval and within the truncation.
    lower = np.where(censoring == LEFT, lowest, y)
    upper = np.select([censoring == LEFT, censoring == INTERVAL], [y, data.get("y2", y)], np.inf)
    counts = weights != 0
    return [
        *_piece("density", counts & (censoring == OBSERVED), data, weights),
        *intervals(
            lower,
            np.minimum(upper, highest),
            counts & (censoring != OBSERVED),
            data,
            weights,
            support,
        ),
        *intervals(lowest, highest, counts, data, -weights, support),
    ]


def truncation(data: Data, support: Support, size: int) -> tuple[Floats, Floats]:
    """The interval of each row. Its `lb` is a value that can occur."""
    lb, ub = data.get("lb", np.full(size, -np.inf)), data.get("ub", np.full(size, np.inf))
    return np.where(
        lb <= support.lower, -np.inf, np.ceil(lb) - 1 if support.is_discrete else lb
    ), ub


def intervals(
    lower: Floats,
    upper: Floats,
    among: NDArray[np.bool_],
    data: Data,
    weights: Floats,
    support: Support,
) -> Iterator[Piece]:
    """An end that cuts nothing off is dropped, and so is a row with two of those."""
    has_lower = lower >= support.lower if support.includes_lower else lower > support.lower
    has_upper = upper < data.get("trials", support.upper)
    ends = {**data, "lower": lower, "upper": np.floor(upper) if support.is_discrete else upper}
    yield from _piece("below", among & has_upper & ~has_lower, ends, weights)
    yield from _piece("above", among & has_lower & ~has_upper, ends, weights)
    yield from _piece("between", among & has_lower & has_upper, ends, weights)


def _piece(kind: str, chosen: NDArray[np.bool_], data: Data, weights: Floats) -> Iterator[Piece]:
    if chosen.any():
        names = (*ENDS[kind], *ROW_CONSTANTS, *(name for name in data if name.startswith(PART)))
        own = {name: data[name][chosen] for name in names if name in data}
        yield Piece(kind, None if chosen.all() else np.flatnonzero(chosen), own, weights[chosen])
