"""Penalised smooths, `s()` and `t2()`: the call, what is learned from the data, and the columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from msgspec import Struct

from bayesreg.design import values as v
from bayesreg.design.cubic_splines import Cubic, learn_cubic
from bayesreg.design.evaluation import Scope, evaluate, reported
from bayesreg.design.matrix import MAX_COLUMNS
from bayesreg.design.names import brms_name
from bayesreg.design.penalties import (
    Penalised,
    Rows,
    as_rows,
    row_products,
    split_product,
    split_single,
)
from bayesreg.design.table import Table
from bayesreg.design.thin_plate import (
    MAX_KNOTS,
    ThinPlate,
    default_order,
    default_size,
    learn_thin_plate,
    polynomial_count,
)
from bayesreg.design.values import Factor, Floats, Logical, Unsuitable, UnsuitableData
from bayesreg.errors import DataError, FormulaError, listing
from bayesreg.formula.calls import named_arguments
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.syntax import Call, Chain, Node

_ARGUMENTS = {"s": ("k", "bs", "m", "by"), "t2": ("k", "bs", "m", "by", "full")}
_BASES = ("tp", "cr", "cc")

type Basis = ThinPlate | Cubic


class Spline(Struct, frozen=True, dict=True):
    """One smooth, or its part for one level of a factor."""

    call: str
    label: str
    fixed_names: tuple[str, ...]
    covariates: tuple[str, ...]
    by: str
    widths: tuple[int, ...]
    by_levels: tuple[str, ...]
    """All that the data had. There are none unless `by` is a factor."""
    level: str
    bases: tuple[ThinPlate | Cubic, ...]
    """One for all covariates, or one for each."""
    free: tuple[Rows, ...]
    constraint: Rows
    blocks: tuple[tuple[Rows, ...], ...]

    def columns(self, table: Table) -> tuple[Floats, list[Floats]]:
        """brms's `Xs`, and its `Zs` for each penalised block."""
        points = _points([parse(text) for text in self.covariates], table)
        factor = self._factor(table)
        rows = np.flatnonzero(factor)
        with np.errstate(all="ignore"):
            shares = np.hsplit(points[rows], len(self.bases))
            evaluated = [basis.at(share) for basis, share in zip(self.bases, shares, strict=True)]

            def block(matrices: tuple[Rows, ...]) -> Floats:
                pairs = zip(evaluated, matrices, strict=True)
                products = row_products([columns @ np.array(matrix) for columns, matrix in pairs])
                result = np.zeros((table.size, products.shape[1]))
                result[rows] = products * factor[rows, None]
                return result

            fixed = np.zeros((table.size, 0))
            if self.fixed_names:
                fixed = block(self.free) @ np.array(self.constraint)
            blocks = [block(matrices) for matrices in self.blocks]
        if not all(np.isfinite(each).all() for each in (fixed, *blocks)):
            raise DataError(f"the columns of {self.call} are too large to represent.")
        return fixed, blocks

    def _factor(self, table: Table) -> Floats:
        if not self.by:
            return np.ones(table.size)
        node = parse(self.by)
        if not self.by_levels:
            return table.numbers(node, "the by variable")
        with reported(node, self.by):
            codes = v.factor(table.variable(node)).recoded(self.by_levels).codes
        return (codes == self.by_levels.index(self.level)).astype(float)


@dataclass(frozen=True)
class _Margin:
    """The basis that a call asks for, over all its covariates or one of them."""

    covariates: list[Node]
    kind: str
    size: int
    order: int


def smooth_variables(call: Call) -> list[Node]:
    """The covariates, and then `by` if there is one."""
    covariates, named = _arguments(call)
    return [*covariates, named["by"]] if "by" in named else covariates


def learn_splines(
    call: Call, table: Table, *, knots: Mapping[str, Sequence[float]] | None = None
) -> list[Spline]:
    """One for each level of a factor `by`, except the first of an ordered one. Otherwise one."""
    covariates, named = _arguments(call)
    margins = _margins(call, covariates, named)
    by = named.get("by")
    by_levels, levels, first = _by_variable(by, table)
    # Times a number that varies, the smooth's constant is no longer the intercept.
    centred = bool(by_levels) or np.ptp(first) == 0
    with reported(call, deparse(call)):
        bases, smooths = zip(*(_learn(each, table, knots or {}) for each in margins), strict=True)
        if call.bare_function == "s":
            split = split_single(smooths[0], centred, first)
        else:
            full = "full" in named and _flag(named["full"])
            split = split_product(smooths, centred, full)
    stem = call.bare_function + "".join(deparse(node, quote=False) for node in covariates)
    free, constraint = tuple(map(as_rows, split.free)), as_rows(split.constraint)
    blocks = tuple(tuple(map(as_rows, block)) for block in split.blocks)
    splines = []
    for level in levels:
        suffix = "" if by is None else deparse(by, quote=False) + level
        name = brms_name(f"{stem}:{suffix}" if suffix else stem)
        splines.append(
            Spline(
                call=deparse(call),
                label=brms_name(stem + suffix),
                fixed_names=tuple(f"{name}_{j + 1}" for j in range(split.constraint.shape[1])),
                covariates=tuple(map(deparse, covariates)),
                by="" if by is None else deparse(by),
                widths=tuple(prod(each.shape[1] for each in block) for block in split.blocks),
                by_levels=by_levels,
                level=level,
                bases=bases,
                free=free,
                constraint=constraint,
                blocks=blocks,
            )
        )
    return splines


def identifiable(splines: list[Spline], table: Table) -> list[Spline]:
    """The splines of one formula, unchanged, if their names tell them apart.

    Unlike mgcv's `gam`, brms puts no side constraints on nested smooths such as `s(x) + s(x, z)`.
    Their unpenalised columns are collinear, and only priors separate those coefficients.
    """
    origins: dict[str, str] = {}
    for spline in splines:
        origin = spline.call + f" for the level {spline.level!r}" * bool(spline.by_levels)
        if spline.label in origins:
            raise FormulaError(
                f"{origins[spline.label]} and {origin} would both be named {spline.label!r}. "
                "Drop one, or rename a column or a level."
            )
        origins[spline.label] = origin
    return splines


def _arguments(call: Call) -> tuple[list[Node], dict[str, Node]]:
    function = call.bare_function
    if function not in _ARGUMENTS:
        raise call.error(f"{function}() is not supported, as in brms. Use t2() or s().")
    covariates, named = named_arguments(call, _ARGUMENTS[function])
    if not covariates:
        raise call.error(f"{function}() needs a covariate.")
    for j, node in enumerate(covariates):
        if node in covariates[:j]:
            raise node.error(f"{deparse(node)} is given twice.")
        if isinstance(node, Chain) and node.operators[0] in ("+", "-", "*", "/", ":", "^"):
            # mgcv reads it as terms of a formula, and silently keeps the first.
            raise node.error(
                f"separate the covariates of {function}() with commas, or put arithmetic in I()."
            )
    return covariates, named


def _margins(call: Call, covariates: list[Node], named: dict[str, Node]) -> list[_Margin]:
    is_product = call.bare_function == "t2"
    groups = [[node] for node in covariates] if is_product else [covariates]
    kinds, sizes, orders = (_for_each(named, name, len(groups)) for name in ("bs", "k", "m"))
    margins = []
    for group, kind, size, order in zip(groups, kinds, sizes, orders, strict=True):
        kind = ("cr" if is_product else "tp") if kind is None else kind
        if kind not in _BASES:
            raise named["bs"].error(
                f"bs = {kind!r} is not supported. The bases are {listing(_BASES)}."
            )
        dimensions = len(group)
        if kind != "tp" and dimensions > 1:
            raise named["bs"].error(f"bs = {kind!r} takes one covariate. For several, use t2().")
        if kind != "tp" and order is not None and "tp" not in kinds:
            raise named["m"].error(f"m has no effect on bs = {kind!r}. Leave it out.")
        m = default_order(dimensions)
        if kind == "tp" and order is not None:
            m = _whole(order, named["m"], "m", dimensions // 2 + 1, 10)
        k = 5 if is_product else default_size(dimensions, m)
        least = 4 if kind == "cc" else polynomial_count(dimensions, m) + 1
        # -1 is mgcv's way to ask for the default.
        if size is not None and size != -1:
            k = _whole(size, named["k"], "k", least, MAX_KNOTS)
        if not least <= k <= MAX_KNOTS:
            raise call.error(f"this smooth needs a k from {least:,} to {MAX_KNOTS:,}, not {k:,}.")
        margins.append(_Margin(group, str(kind), k, m))
    if (columns := prod(margin.size for margin in margins)) > MAX_COLUMNS:
        raise call.error(f"this smooth makes {columns:,} columns. The limit is {MAX_COLUMNS:,}.")
    return margins


def _for_each(named: dict[str, Node], name: str, count: int) -> Sequence[float | str | None]:
    if name not in named:
        return [None] * count
    with reported(named[name], "this smooth"):
        found = v.constants(evaluate(named[name], Scope()), name)
        if len(found) not in (1, count):
            each = ", or one for each covariate" * (count > 1)
            raise Unsuitable(f"needs one value for {name}{each}.")
    return found * (count // len(found))


def _whole(value: float | str, node: Node, name: str, least: int, most: int) -> int:
    with reported(node, "this smooth"):
        return v.count((value,), name, least, most)


def _flag(node: Node) -> bool:
    with reported(node, "t2()"):
        return v.truth(evaluate(node, Scope()), "full")


def _by_variable(by: Node | None, table: Table) -> tuple[tuple[str, ...], tuple[str, ...], Floats]:
    """All levels, those that get a spline, and what multiplies the rows of the first spline.

    As in mgcv, the first spline sets the scale of the free columns for all.
    """
    if by is None:
        return (), ("",), np.ones(table.size)
    value = table.variable(by)
    if not isinstance(value, Factor | Logical):
        numbers = table.numbers(by, "the by variable")
        table.refuse(by, np.full(table.size, not numbers.any()), "is zero")
        return (), ("",), numbers
    factor = v.factor(value)
    levels = factor.model_levels
    if factor.ordered and len(levels) == 1:
        raise by.error(
            f"{deparse(by)} has only the level {listing(levels)}, "
            "and the first level of an ordered factor gets no smooth.",
            DataError,
        )
    first = int(factor.ordered)
    return levels, levels[first:], (factor.restricted(levels).codes == first).astype(float)


def _points(covariates: list[Node], table: Table) -> Floats:
    columns = []
    for node in covariates:
        value = table.variable(node)
        if isinstance(value, Factor | Logical):
            raise node.error(
                f"a smooth needs numbers, but {deparse(node)} is a factor or logical. "
                f"For a curve in each level, write by = {deparse(node)}.",
                DataError,
            )
        with reported(node, f"the covariate {deparse(node)}"):
            columns.append(v.numbers(value))
    return np.column_stack(columns)


def _learn(
    margin: _Margin, table: Table, knots: Mapping[str, Sequence[float]]
) -> tuple[Basis, Penalised]:
    points, given = _points(margin.covariates, table), _given_knots(margin.covariates, knots)
    spreads = np.ptp(points, axis=0)
    # The penalty holds powers of the spread, which must neither overflow nor vanish.
    if (np.abs(np.log10(spreads[spreads > 0])) > 60 / margin.order).any():
        raise UnsuitableData("has values too large or too small for its basis. Rescale them.")
    if margin.kind == "tp":
        return learn_thin_plate(points, margin.size, margin.order, given)
    return learn_cubic(points, margin.size, margin.kind == "cc", given)


def _given_knots(covariates: list[Node], knots: Mapping[str, Sequence[float]]) -> Floats | None:
    names = [deparse(node, quote=False) for node in covariates]
    if not any(name in knots for name in names):
        return None
    try:
        given = np.array([knots[name] for name in names], float).T
    except KeyError, TypeError, ValueError:
        given = np.array(np.nan)
    if given.ndim != 2 or not np.isfinite(given).all() or not 0 < len(given) <= MAX_KNOTS:
        each = "equally many for each of" if len(names) > 1 else "for"
        raise UnsuitableData(
            f"needs as knots 1 to {MAX_KNOTS:,} finite numbers, {each} {listing(names)}."
        )
    return given
