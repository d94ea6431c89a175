"""One response of a model, with its formulas and family."""

from typing import Any

import numpy as np
from msgspec import Struct

from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.families.registry import Family
from bayesreg.formula.model_formula import Formulas
from bayesreg.specification import additions
from bayesreg.specification.response import Response


class Outcome(Struct, frozen=True):
    formulas: Formulas
    expanded: Formulas
    """With each linear right-hand side as a sum of terms, and "." filled in."""
    family: Family
    response: Response
    min_y: float
    """What priors know as `min_Y`."""
    resp: str = ""
    """brms's name for it, if the model has several."""
    suffix: str = ""
    """What its slots then end in."""

    def own(self, slot: str) -> str:
        """The name that the family has for one of its slots."""
        return slot.removesuffix(self.suffix)

    def has(self, slot: str) -> bool:
        return slot.endswith(self.suffix)

    def observed(self, table: Table) -> dict[str, Floats]:
        """The checked response, as `y`, and all its additions."""
        return self.response.data(table, self.family, ["y", *additions.NAMES])

    def count_row_observations(self, table: Table) -> Floats | None:
        """Return `weights()` times `trials()` in each row, or None if all rows count alike."""
        factors = self.response.data(table, self.family, ["weights", "trials"]).values()
        counts = np.prod(list(factors), axis=0)
        return counts if np.ptp(counts) else None

    def coded(self, drawn: Floats) -> Floats:
        """From predictions, which count categories from 1, to the codes of `observed`."""
        definition = self.family.definition
        is_counted = definition.has_categories and not definition.is_composition
        return self.response.codes[drawn.astype(int) - 1] if is_counted else drawn

    def in_schema(self, y: Floats, dims: tuple[str, ...]) -> dict[str, tuple[tuple[str, ...], Any]]:
        """Values of the response as ArviZ's variables, with the categories of a composition."""
        if not self.family.definition.is_composition:
            return {f"y{self.suffix}": (dims, y)}
        dim, labels = f"category{self.suffix}", np.array(self.response.categories)
        return {dim: ((dim,), labels), f"y{self.suffix}": ((*dims, dim), y)}
