"""R's ways to code the levels of a factor as columns."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray


class Contrasts(Struct, frozen=True):
    labels: tuple[str, ...]
    matrix: list[list[float]] | None = None
    """Levels x columns. Without it, each column indicates the level that labels it."""

    def columns(self, codes: NDArray[np.intp], levels: tuple[str, ...]) -> NDArray[np.float64]:
        if self.matrix is not None:
            return np.array(self.matrix)[codes]
        position = {level: code for code, level in enumerate(levels)}
        return (codes[:, None] == [position[label] for label in self.labels]).astype(float)


def numbered(matrix: NDArray[np.float64]) -> Contrasts:
    return Contrasts(tuple(str(j + 1) for j in range(matrix.shape[1])), matrix.tolist())


def treatment(levels: tuple[str, ...], base: int = 0) -> Contrasts:
    return Contrasts(tuple(level for level in levels if level != levels[base]))


def sum_to_zero(levels: tuple[str, ...]) -> Contrasts:
    size = len(levels) - 1
    return numbered(np.vstack([np.eye(size), -np.ones(size)]))


def helmert(levels: tuple[str, ...]) -> Contrasts:
    level, column = np.ogrid[: len(levels), 1 : len(levels)]
    return numbered(np.where(level < column, -1.0, (level == column) * column))


def polynomial(levels: tuple[str, ...]) -> Contrasts:
    scores = np.arange(len(levels)) - (len(levels) - 1) / 2
    basis = np.full((len(levels), 1), len(levels) ** -0.5)
    for _ in levels[1:]:
        column = scores * basis[:, -1]
        for _ in range(2):  # a second pass removes what rounding left of the earlier columns
            column -= basis @ (basis.T @ column)
        basis = np.column_stack([basis, column / np.linalg.norm(column)])
    names = (".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, len(levels))))
    return Contrasts(names[: len(levels) - 1], basis[:, 1:].tolist())


def completed(given: Contrasts, size: int) -> Contrasts:
    """`size` columns: those given, then others orthogonal to them and to the constant."""
    if given.matrix is None:
        return Contrasts(given.labels[:size])
    matrix = np.array(given.matrix)
    rotation = np.linalg.qr(np.column_stack([np.ones(len(matrix)), matrix]), mode="complete")[0]
    full = np.column_stack([matrix, rotation[:, matrix.shape[1] + 1 :]])[:, :size]
    return Contrasts(
        (*given.labels, *numbered(full).labels[len(given.labels) :])[:size], full.tolist()
    )


NAMED: dict[str, Callable[[tuple[str, ...]], Contrasts]] = {
    "contr.treatment": treatment,
    "contr.sum": sum_to_zero,
    "contr.helmert": helmert,
    "contr.poly": polynomial,
    "contr.SAS": lambda levels: treatment(levels, base=-1),
}
