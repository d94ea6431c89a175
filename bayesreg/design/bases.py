"""Polynomial and spline bases equal to those of R's `poly`, `bs` and `ns`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesreg.design import values as v
from bayesreg.design.functions import Learn, observed
from bayesreg.design.values import Floats, Matrix, Unsuitable, UnsuitableData, Value
from bayesreg.limits import check_memory

MAX_KNOTS = 1000


def _numbered(columns: Floats) -> Matrix:
    return Matrix(columns, tuple(str(j + 1) for j in range(columns.shape[1])))


def _column(x: Value) -> Floats:
    if v.numbers(x).ndim == 0:
        raise Unsuitable("needs a column of the data.")
    return v.numbers(x)


def _check_size(points: Floats, columns: int) -> None:
    subject = f"a basis of {len(points):,} rows and {columns:,} columns"
    check_memory(3 * len(points) * columns, subject, "Lower its df or degree.")


def _poly(
    learn: Learn, x: Value, degree: Value | None = None, *, raw: Value | None = None
) -> Value:
    points = _column(x)
    order = 1 if degree is None else v.count(degree, "degree", maximum=100)
    _check_size(points, order)
    if v.truth(raw, "raw"):
        return _numbered(points[:, None] ** np.arange(1, order + 1))
    recurrence = learn(lambda: _recurrence(observed(points), order))
    shifted = points - recurrence["centre"]
    norms = recurrence["norms"]
    columns = [np.zeros_like(points), np.full_like(points, 1 / norms[0])]
    for j, shift in enumerate(recurrence["shifts"]):
        columns.append(((shifted - shift) * columns[-1] - norms[j] * columns[-2]) / norms[j + 1])
    return _numbered(np.column_stack(columns[2:]))


def _recurrence(points: Floats, order: int) -> dict[str, Any]:
    """The three-term recurrence of the polynomials that are orthonormal over `points`."""
    if order >= len(np.unique(points)):
        raise UnsuitableData("needs more distinct values than its degree.")
    shifted = points - points.mean()
    shifts, norms = [], [float(np.sqrt(points.size))]
    previous, current = np.zeros_like(points), np.full_like(points, 1 / norms[0])
    for _ in range(order):
        shifts.append(float(shifted @ current**2))
        following = (shifted - shifts[-1]) * current - norms[-1] * previous
        norms.append(float(np.linalg.norm(following)))
        previous, current = current, following / norms[-1]
    return {"centre": float(points.mean()), "shifts": shifts, "norms": norms}


def _knots(
    points: Floats, inner: int, knots: Value | None, boundary: Value | None, degree: int
) -> list[float]:
    """The full knot sequence. Unless given, `inner` knots sit at quantiles of the points."""
    points = observed(points)
    ends = [float(points.min()), float(points.max())]
    if boundary is not None:
        ends = sorted(v.numeric_constants(boundary, "Boundary.knots"))
    points = points[(points >= ends[0]) & (points <= ends[-1])]
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < np.inf or not points.size:
        raise UnsuitableData("needs two different boundary knots, with data between them.")
    if knots is not None:
        between = sorted(v.numeric_constants(knots, "knots"))
        if len(between) > MAX_KNOTS:
            raise Unsuitable(f"takes up to {MAX_KNOTS:,} knots. Give fewer, or use df.")
    else:
        between = list(np.quantile(points, np.linspace(0, 1, inner + 2)[1:-1]))
    if not all(ends[0] < knot < ends[1] for knot in between):
        raise UnsuitableData(
            f"needs its inner knots strictly between {ends[0]:g} and {ends[1]:g}. "
            "If many values are tied at one end, lower df or give the knots."
        )
    return [float(knot) for knot in [ends[0]] * (degree + 1) + between + [ends[1]] * (degree + 1)]


def _b_splines(knots: list[float], degree: int) -> Any:
    from scipy.interpolate import BSpline

    return BSpline(knots, np.eye(len(knots) - degree - 1), degree)


def _inner_count(df: Value | None, without_knots: int) -> int:
    return 0 if df is None else v.count(df, "df", minimum=without_knots) - without_knots


def _bs(
    learn: Learn,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value | None = None,
    intercept: Value | None = None,
    Boundary_knots: Value | None = None,
) -> Value:
    points, constant = _column(x), v.truth(intercept, "intercept")
    order = 3 if degree is None else v.count(degree, "degree", maximum=20)
    inner = _inner_count(df, order + constant)
    sequence = learn(lambda: _knots(points, inner, knots, Boundary_knots, order))
    _check_size(points, len(sequence) - order - 1)
    return _numbered(_b_splines(sequence, order)(points)[:, 1 - constant :])


def _ns(
    learn: Learn,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value | None = None,
    Boundary_knots: Value | None = None,
) -> Value:
    points, constant = _column(x), v.truth(intercept, "intercept")

    def knots_and_projection() -> dict[str, Any]:
        sequence = _knots(points, _inner_count(df, 1 + constant), knots, Boundary_knots, 3)
        curvature = _b_splines(sequence, 3)([sequence[0], sequence[-1]], nu=2)[:, 1 - constant :]
        straight_at_ends = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
        return {"knots": sequence, "projection": straight_at_ends.tolist()}

    basis = learn(knots_and_projection)
    _check_size(points, len(basis["projection"]))
    splines = _b_splines(basis["knots"], 3)
    inside = np.clip(points, basis["knots"][0], basis["knots"][-1])
    columns = splines(inside) + (points - inside)[:, None] * splines(inside, nu=1)
    return _numbered(columns[:, 1 - constant :] @ np.array(basis["projection"]))


BASES: dict[str, Callable[..., Value]] = {"poly": _poly, "bs": _bs, "ns": _ns}
