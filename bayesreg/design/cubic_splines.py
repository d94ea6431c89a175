"""Natural and cyclic cubic splines by their values at knots (Wood 2017, sections 5.3.1 and 5.3.2)."""

import numpy as np
from msgspec import Struct

from bayesreg.design.penalties import Penalised, Rows, as_rows
from bayesreg.design.values import Floats, UnsuitableData


class Cubic(Struct, frozen=True, tag="cubic"):
    knots: tuple[float, ...]
    curvatures: Rows  # knots x functions: second derivatives
    cyclic: bool

    def at(self, points: Floats) -> Floats:
        """Beyond the knots, a cyclic spline repeats and a natural one is straight."""
        x, knots, curvatures = points[:, 0], np.array(self.knots), np.array(self.curvatures)
        if self.cyclic:
            x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
        left = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
        width = np.diff(knots)[left]
        along = (x - knots[left]) / width
        columns = np.zeros((len(x), curvatures.shape[1]))
        for knot, share in ((left, 1 - along), (left + 1, along)):
            inside = np.clip(share, 0, 1)
            bend = inside**3 - inside + (3 * inside**2 - 1) * (share - inside)
            columns += (bend * width**2 / 6)[:, None] * curvatures[knot]
            columns[np.arange(len(x)), knot % columns.shape[1]] += share
        return columns


def learn_cubic(
    points: Floats, size: int, cyclic: bool, given: Floats | None
) -> tuple[Cubic, Penalised]:
    knots = _knots(points[:, 0], size, cyclic, given)
    functions = size - cyclic
    # Continuous slopes at the knots mean that overlaps @ curvatures = differences @ values.
    overlaps, differences = np.zeros((2, functions, functions))
    for left, width in enumerate(np.diff(knots)):
        ends = np.ix_(*[[left, (left + 1) % functions]] * 2)
        overlaps[ends] += np.array([[2, 1], [1, 2]]) * width / 6
        differences[ends] += np.array([[-1, 1], [1, -1]]) / width
    bent = slice(None) if cyclic else slice(1, -1)
    curvatures = np.zeros((functions, functions))
    curvatures[bent] = np.linalg.solve(overlaps[bent, bent], differences[bent])
    basis = Cubic(tuple(knots.tolist()), as_rows(curvatures[np.arange(size) % functions]), cyclic)
    line = (knots - knots.mean())[:, None]
    free = np.ones((functions, 1)) if cyclic else np.hstack([np.ones_like(line), line])
    free /= np.linalg.norm(free, axis=0)
    # One of mgcv's two free lines is zero at the first knot.
    axes = np.linalg.qr(free[:1].T, mode="complete")[0]
    axes *= np.sign(axes[0])
    penalty = differences.T @ curvatures
    return basis, Penalised(basis.at(points), penalty, free, axes, np.eye(functions))


def _knots(x: Floats, size: int, cyclic: bool, given: Floats | None) -> Floats:
    if given is not None and cyclic and len(given) == 2:
        x, given = np.append(x, given), None
    distinct = np.unique(x)
    if len(distinct) < size and (given is None or not cyclic):
        raise UnsuitableData(
            f"has {len(distinct)} distinct values, too few for k = {size}. Lower k."
        )
    if given is None:
        return np.interp(
            np.linspace(0, len(distinct) - 1, size), np.arange(len(distinct)), distinct
        )
    knots = np.unique(given)
    if not len(given) == len(knots) == size:
        ends = ", or the two ends of its cycle" * cyclic
        raise UnsuitableData(
            f"needs k = {size} different knots{ends}, but got {len(knots)} among {len(given)}."
        )
    return knots
