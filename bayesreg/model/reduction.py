"""Fewer rows with the same likelihood, so that a gradient costs less."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.model.pieces import Data
from bayesreg.model.rows import LeastSquares, Rows, has_normal_rows, is_least_squares, is_normal
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group

_WORTHWHILE = 0.8  # of the rows
_DEPENDENT = 1e-12


def reduced(model: Specification, rows: Rows, triangles: dict[str, LeastSquares]) -> Rows:
    if is_least_squares(model):
        return triangles["mu"].as_rows()
    if model.is_bound_to_rows:
        return rows
    weights = sum(data.get("weights", 1) for data in rows.observed)
    if np.any(weights) and not np.all(weights):
        rows = _chosen(rows, np.flatnonzero(weights))
    is_rotatable = is_normal(model) and not any(group.membership for group in model.groups)
    rows = _triangular(model, rows) or (is_rotatable and _rotated(model, rows)) or _merged(rows)
    return _chosen(rows, scattered(rows.size)) if model.groups else rows


def scattered(count: int) -> NDArray[np.intp]:
    """An order that parts neighbours. Adding to one level twice in a row makes the processor wait."""
    return np.argsort(np.arange(count) * 0.6180339887498949 % 1, kind="stable")


def _merged(rows: Rows) -> Rows:
    """Identical rows count as one, with the sum of their weights."""
    data = [{name: x for name, x in own.items() if name != "weights"} for own in rows.observed]
    arrays = [x for own in (*data, *rows.arrays) for x in own.values()]
    if (cells := _cells(column for x in arrays for column in np.atleast_2d(x.T))) is None:
        return rows
    weighted: list[Data] = [
        own | {"weights": np.bincount(cells, whole.get("weights")).astype(float)[cells]}
        for own, whole in zip(data, rows.observed, strict=True)
    ]
    return _chosen(replace(rows, observed=weighted), np.unique(cells, return_index=True)[1])


def _triangular(model: Specification, rows: Rows) -> Rows | None:
    """As for least squares, where several responses or terms all have columns of their own."""
    terms = [j for j, arrays in enumerate(rows.arrays) if arrays]
    if not (has_normal_rows(model) and all(model.terms[j].is_linear for j in terms)):
        return None
    offsets = (rows.arrays[j]["offset"] for j in terms if "offset" in rows.arrays[j])
    responses = [own["y"] - offset for own, offset in zip(rows.observed, offsets, strict=True)]
    blocks = [*(rows.arrays[j]["X"] for j in terms), *(y[:, None] for y in responses)]
    ends = np.cumsum([block.shape[1] for block in blocks])
    if ends[-1] > _WORTHWHILE * rows.size:
        return None
    whole = np.hstack(blocks)
    found = LeastSquares.of(whole[:, :-1], whole[:, -1]).as_rows()
    arrays, (data,) = found.arrays, found.observed
    parts = iter(np.hsplit(np.column_stack([arrays[0]["X"], data["y"]]), ends[:-1]))
    return Rows(
        [
            own and {name: arrays[0][name] for name in own} | {"X": next(parts)}
            for own in rows.arrays
        ],
        [{"y": y[:, 0], "weights": data["weights"]} for y in parts],
        rows.supports,
    )


def _rotated(model: Specification, rows: Rows) -> Rows | None:
    """Independent normal rows stay so under a rotation.

    Among rows with the same levels, one rotation leaves group effects in only a few. All the others
    form a least-squares problem, which is as small as its triangle.
    """
    from scipy import sparse

    varying = [j for j, term in enumerate(model.terms) if isinstance(term, Group)]
    if (cells := _cells(rows.arrays[j]["level"] for j in varying)) is None:
        return None
    own, size = rows.arrays[0], len(cells)
    blocks = [
        *(rows.arrays[j]["Z"] for j in varying),
        own["X"],
        rows.observed[0]["y"] - own["offset"],
    ]
    columns, ends = np.column_stack(blocks), np.cumsum([block.shape[1] for block in blocks[:-1]])
    width, first = ends[-2], np.unique(cells, return_index=True)[1]
    sizes, kept, origins = [np.bincount(cells, x**2) for x in columns.T[:width]], [], []
    for k in range(width):  # Gram-Schmidt, in all cells at once
        squares = np.bincount(cells, columns[:, k] ** 2)
        is_new = squares > _DEPENDENT**2 * sizes[k]
        direction = columns[:, k] / np.sqrt(np.where(is_new, squares, np.inf))[cells]
        basis = sparse.csr_array((direction, cells, np.arange(size + 1)))
        parts = basis.T @ columns
        columns -= basis @ parts
        kept.append(parts[is_new])
        origins.append(first[is_new])
    count = sum(map(len, kept))
    if count + columns.shape[1] > _WORTHWHILE * size:
        return None
    rest = LeastSquares.of(columns[:, width:-1], columns[:, -1])
    triangle = np.pad(np.column_stack([rest.matrix, rest.response]), [(0, 1), (width, 0)])
    *slopes, matrix, y = np.hsplit(np.vstack([*kept, triangle]), ends)
    origin = np.concatenate([*origins, np.zeros(len(triangle), np.intp)])
    arrays: list[dict[str, Floats]] = [{} for _ in model.terms]
    arrays[0] = {"X": matrix, "offset": np.zeros(len(y))}
    for j, own_slopes in zip(varying, slopes, strict=True):
        arrays[j] = {"Z": own_slopes, "level": rows.arrays[j]["level"][origin]}
    # The last row is all zeros, and stands for the rows that are left.
    weights = np.append(np.ones(len(y) - 1), size - len(y) + 1)
    return Rows(arrays, [{"y": y[:, 0], "weights": weights}], rows.supports)


def _cells(columns: Iterator[Floats]) -> NDArray[np.intp] | None:
    """The same number for rows that agree in all columns, unless nearly all rows differ."""
    cells = None
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        cells = codes if cells is None else pd.factorize(cells * len(values) + codes)[0]
        if cells.max() >= _WORTHWHILE * len(cells):
            return None
    return cells


def _chosen(rows: Rows, chosen: NDArray[np.intp]) -> Rows:
    def of(arrays: Data) -> dict[str, Floats]:
        return {name: x[chosen] for name, x in arrays.items()}

    return Rows(list(map(of, rows.arrays)), list(map(of, rows.observed)), rows.supports)
