"""Read `gp()`, and learn its scales and default priors from the data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesreg.design import values as v
from bayesreg.design.names import brms_name
from bayesreg.design.options import option, stated
from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.errors import DataError
from bayesreg.formula.calls import named_arguments
from bayesreg.formula.printing import deparse, number_text
from bayesreg.formula.syntax import Call, Node
from bayesreg.terms import ApproximateProcess, ExactProcess
from bayesreg.terms.base import Target
from bayesreg.terms.gaussian_process import MAX_POINTS, process_inputs

MAX_FUNCTIONS = 5000
_OPTIONS = ("by", "k", "cov", "iso", "gr", "cmc", "scale", "c")
_TAIL = 0.01  # of a length scale's prior: below the shortest distance, and above the longest
_FEW_POINTS = 2000


def _read(call: Call) -> tuple[list[Node], dict[str, Node]]:
    covariates, options = named_arguments(call, _OPTIONS)
    if not covariates:
        raise call.error("gp() needs a covariate.")
    return covariates, stated(options)


def variables_of(call: Call) -> list[Node]:
    covariates, options = _read(call)
    return [*covariates, *filter(None, [options.get("by")])]


def make_processes(
    call: Call, target: Target, numbers: Iterator[int], sd_prior: str, table: Table
) -> Iterator[ApproximateProcess | ExactProcess]:
    """One for each level of a factor `by`."""
    nodes, options = _read(call)
    if option(options, "cov", ["exp_quad"], v.labels) != ["exp_quad"]:
        raise options["cov"].error('only cov = "exp_quad" is supported.')
    if not option(options, "cmc", True, v.truth):
        raise options["cmc"].error("cmc = FALSE is not supported.")
    is_merged = option(options, "gr", True, v.truth)  # which only moves the centre of a basis
    if "c" in options and "k" not in options:
        raise options["c"].error("c is the boundary of an approximation, so it needs k.")
    is_isotropic = option(options, "iso", True, v.truth) or len(nodes) == 1
    covariates, by = tuple(map(deparse, nodes)), options.get("by")
    names = [brms_name(deparse(node, quote=False)) for node in variables_of(call)]
    is_split = by is not None and isinstance(table.variable(by), v.Factor | v.Logical)
    for level in v.factor(table.variable(by)).used_levels if by and is_split else [None]:
        everywhere, weights = process_inputs(covariates, deparse(by) if by else "", level, table)
        rows = everywhere[weights != 0] if is_split else everywhere
        points = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
        if not np.ptp(points, axis=0).all():
            raise call.error(
                "a covariate of gp() is constant, in all rows or in a level.", DataError
            )
        label = "".join(("gp", *names, brms_name(level or "")))
        unit = _longest(points) if option(options, "scale", True, v.truth) else 1.0
        parts = (
            {"": points} if is_isotropic else dict(zip(names, points.T[..., None], strict=False))
        )
        lengths = {label + name: _length_prior(own / unit) for name, own in parts.items()}
        shared = target, next(numbers), label, covariates, deparse(by) if by else "", level
        centre = (points if is_merged else rows).mean(axis=0)
        yield _process(call, options, points, centre, (*shared, unit, lengths, sd_prior), unit)


def _process(
    call: Call,
    options: dict[str, Node],
    points: Floats,
    centre: Floats,
    shared: tuple[Any, ...],
    unit: float,
) -> ApproximateProcess | ExactProcess:
    count, width = points.shape
    if "k" not in options:
        if count > MAX_POINTS:
            raise call.error(
                f"an exact gp() takes at most {MAX_POINTS:,} distinct points, and this has "
                f"{count:,}. Approximate it, as with gp(x, k = 30)."
            )
        return ExactProcess(*shared, tuple(map(tuple, points.tolist())))  # type: ignore[call-arg]
    order = option(options, "k", 1, v.count, 1, MAX_FUNCTIONS)
    if order**width > MAX_FUNCTIONS:
        raise call.error(f"k makes {order**width:,} functions. The limit is {MAX_FUNCTIONS:,}.")
    factors = option(options, "c", [1.25], v.numeric_constants)
    if len(factors) not in (1, width) or not all(0 < each < np.inf for each in factors):
        raise options["c"].error("c is a positive number, or one for each covariate.")
    boundary = np.resize(factors, width) * max(1, np.ptp((points - centre) / unit))
    return ApproximateProcess(*shared, tuple(centre.tolist()), tuple(boundary.tolist()), order)  # type: ignore[call-arg]


def _longest(points: Floats) -> float:
    if points.shape[1] == 1:
        return float(np.ptp(points))
    from scipy.spatial import ConvexHull, distance

    if len(points) > _FEW_POINTS:
        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    blocks = np.array_split(points, len(points) // _FEW_POINTS + 1)
    return float(max(distance.cdist(block, points).max() for block in blocks))


def _shortest(points: Floats) -> float:
    points = np.unique(points, axis=0)
    if points.shape[1] == 1:
        return float(np.diff(points[:, 0]).min())
    from scipy.spatial import KDTree

    return float(KDTree(points).query(points, k=2)[0][:, 1].min())


def _length_prior(points: Floats) -> str:
    """The data say nothing of scales beyond their own distances (Betancourt 2017)."""
    from scipy.special import gammaincinv

    longest = _longest(points)
    shortest = max(_shortest(points), _TAIL * longest)
    if shortest > 0.99 * longest:
        return "normal(0, 0.5)"
    low, high = 1.0, 1e6
    for _ in range(60):  # the ratio of the quantiles falls with the shape
        shape = (low * high) ** 0.5
        is_wider = gammaincinv(shape, 1 - _TAIL) / gammaincinv(shape, _TAIL) > longest / shortest
        low, high = (shape, high) if is_wider else (low, shape)
    scale = longest * gammaincinv(shape, _TAIL)
    # Six decimals, as in brms, unless that would lose a scale in tiny units.
    scale_text = number_text(round(scale, 6)) if scale > 1e-3 else number_text(scale, 6)
    return f"inv_gamma({number_text(round(shape, 6))}, {scale_text})"
