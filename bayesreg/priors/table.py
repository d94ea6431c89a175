"""The prior table that users see."""

from collections.abc import Sequence

import pandas as pd

from bayesreg import display
from bayesreg.priors.keys import Key
from bayesreg.priors.resolution import inherited
from bayesreg.priors.statements import Prior

_KEY_COLUMNS = ["class", *Key._fields[1:]]
_COLUMNS = ["prior", *_KEY_COLUMNS, "lb", "ub", "tag", "source"]


class PriorTable(display.Frame):
    """A `DataFrame` with brms's columns. It prints flat and inherited priors as such."""

    def __repr__(self) -> str:
        return self.spelled_out().to_string(index=False) if self.is_whole else super().__repr__()

    def _repr_html_(self) -> str | None:
        if not self.is_whole:
            return super()._repr_html_()
        return display.html_table(self.spelled_out(), index=False)

    @property
    def is_whole(self) -> bool:
        return list(self.columns) == _COLUMNS

    def spelled_out(self) -> pd.DataFrame:
        cells = self.astype(object).where(self.notna(), "").map(str).to_numpy()
        listed = [Prior(Key(*row[1:7]), row[0], *row[7:]) for row in cells]
        rows = {row.key: row for row in listed}
        shown = []
        for row in listed:
            prior, lb, ub = (inherited(row.key, rows, cell) for cell in ("prior", "lb", "ub"))
            inherits = not row.prior and any(key in rows for key in row.key.lineage[1:])
            source = "(vectorized)" if inherits else row.source
            shown.append(Prior(row.key, prior or "(flat)", lb, ub, row.tag, source))
        return pd.DataFrame(prior_table(shown))


def prior_table(rows: Sequence[Prior]) -> PriorTable:
    cells = [(row.prior, *row.key, row.lb, row.ub, row.tag, row.source) for row in rows]
    # Object columns, so that an edit may put a number into lb or ub.
    return PriorTable(cells, columns=_COLUMNS, dtype=object)
