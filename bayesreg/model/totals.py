"""The totals of a model's slots in a selection of rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.terms.thresholds import THRESHOLDS


@dataclass(frozen=True)
class BlockTotals:
    """The totals of all slots in some rows."""

    rows: NDArray[np.intp]
    base: dict[str, Floats]
    """Without the terms that read other slots."""
    totals: dict[str, Floats]

    @property
    def span(self) -> slice:
        """The rows, if they are consecutive."""
        return slice(int(self.rows[0]), int(self.rows[-1]) + 1)

    def select_rows(self, indices: Any) -> BlockTotals:
        base, totals = (select_totals(x, indices) for x in (self.base, self.totals))
        return BlockTotals(self.rows[indices], base, totals)


def select_totals(totals: Mapping[str, Floats], rows: Any) -> dict[str, Floats]:
    """Return `totals` at the slice or indices `rows`. A total that all rows share is unchanged."""
    return {
        slot: total if slot.startswith(THRESHOLDS) or total.shape[-1] == 1 else total[..., rows]
        for slot, total in totals.items()
    }
