"""The training data as the likelihood gets them."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.families.definition import REAL, Support
from bayesreg.model.pieces import Data, Piece, likelihood_pieces
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group, Population, Scalar
from bayesreg.terms.base import Arrays

_CELLS_IN_CACHE = 100_000


@dataclass(frozen=True)
class Rows:
    arrays: list[Arrays]
    """Of each term."""
    observed: list[Data]
    """Of each response."""
    supports: list[Support]

    @classmethod
    def of(cls, model: Specification, table: Table) -> Rows:
        """A row of weight 0 gets the numbers of another row, so its own can cause no overflow."""
        arrays = [term.arrays(table) for term in model.terms]
        observed = [outcome.observed(table) for outcome in model.outcomes]
        rows = cls(arrays, [*observed], [x.family.definition.support for x in model.outcomes])
        if any("weights" in data for data in observed):
            for j, term in enumerate(model.terms):
                if term.slots and not (term.is_bound_to_rows or term.has_factor):
                    slot_weights = np.array([rows.get_weights(model, x) for x in term.slots])
                    arrays[j] = _replace_rows(arrays[j], slot_weights.sum(axis=0) == 0)
            for j, data in enumerate(observed):
                if (weights := data.get("weights")) is not None:
                    rows.observed[j] = _replace_rows(data, weights == 0) | {"weights": weights}
        return rows

    def get_weights(self, model: Specification, slot: str) -> Floats:
        """Return the weights of the response that `slot` belongs to, or else ones."""
        for outcome, data in zip(model.outcomes, self.observed, strict=True):
            if "weights" in data and outcome.has(slot):
                return data["weights"]
        return np.ones(self.size)

    @property
    def size(self) -> int:
        return len(self.observed[0]["y"])

    @cached_property
    def pieces(self) -> list[list[Piece]]:
        return list(map(likelihood_pieces, self.observed, self.supports, strict=True))


def _replace_rows(arrays: Data, is_replaced: NDArray[np.bool_]) -> Arrays:
    if not is_replaced.any():
        return dict(arrays)
    sources = np.where(is_replaced, np.argmin(is_replaced), np.arange(len(is_replaced)))
    return {name: array[sources] for name, array in arrays.items()}


@dataclass(frozen=True)
class LeastSquares:
    """A few rows with the same sum of squared residuals as the data, for any coefficients."""

    matrix: Floats
    response: Floats
    size: int
    """The number of rows of the data, or the sum of their weights rounded up."""

    @classmethod
    def of(cls, matrix: Floats, response: Floats, weights: Floats | None = None) -> LeastSquares:
        if weights is not None and (weights != 1).any():
            roots = np.sqrt(weights)
            return replace(
                cls.of(matrix * roots[:, None], response * roots), size=ceil(weights.sum())
            )
        width = matrix.shape[1] + 1
        step = max(_CELLS_IN_CACHE // width, 8 * width)
        triangle = np.empty((0, width))
        for start in range(0, len(response), step):
            block = np.column_stack([matrix[start : start + step], response[start : start + step]])
            triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
        return cls(triangle[:, :-1], triangle[:, -1], len(response))

    def as_rows(self) -> Rows:
        """With the likelihood of the data, at a cost that does not grow with them.

        Independent normal rows stay so under a rotation. The one that makes the data triangular leaves
        all further rows zero, and they count as one weighted row.
        """
        kept = len(self.response)
        data, weights = (
            {"y": np.append(self.response, 0.0)},
            np.append(np.ones(kept), self.size - kept),
        )
        arrays = {"X": np.pad(self.matrix, [(0, 1), (0, 0)]), "offset": np.zeros(kept + 1)}
        return Rows([arrays, {}], [data | {"weights": weights}], [REAL])


def is_normal(model: Specification) -> bool:
    """Whether it is normal with one sigma. Its first term then holds the coefficients."""
    kinds = {type(term) for term in model.terms}
    return (
        len(model.outcomes) == 1 and has_normal_rows(model) and kinds <= {Population, Scalar, Group}
    )


def has_normal_rows(model: Specification) -> bool:
    """Whether each response is normal around a sum of terms, with one sigma for all rows."""
    return not model.is_bound_to_rows and all(
        (each.family.family, each.family.link) == ("gaussian", "identity")
        and not (each.formulas.parts or each.formulas.nonlinear or each.response.additions)
        for each in model.outcomes
    )


def is_least_squares(model: Specification) -> bool:
    """Whether it is a plain normal linear model, whose terms are the coefficients and then sigma."""
    return is_normal(model) and not model.groups


def triangles(model: Specification, rows: Rows) -> dict[str, LeastSquares]:
    """For the columns of each slot: against the response if it is least squares, or else a constant."""
    return {
        term.target.slot: LeastSquares.of(
            own["X"],
            rows.observed[0]["y"] - own["offset"]
            if is_least_squares(model)
            else np.ones(len(own["X"])),
            rows.get_weights(model, term.target.slot),
        )
        for term, own in zip(model.terms, rows.arrays, strict=True)
        if isinstance(term, Population)
    }
