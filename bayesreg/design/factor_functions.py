"""R's functions that make factors, reorder them and choose their contrasts."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise, product
from math import prod

import numpy as np

from bayesreg.design import contrasts
from bayesreg.design import values as v
from bayesreg.design.contrasts import Contrasts
from bayesreg.design.functions import Learn
from bayesreg.design.grouping import combined, refuse_repeats
from bayesreg.design.levels import match_levels
from bayesreg.design.values import Factor, Matrix, Unsuitable, Value
from bayesreg.errors import listing, suggestion

MAX_DENSE_CONTRASTS = 1000


def _learned(learn: Learn, x: Value, drops_unused: bool = False) -> Factor:
    factor = v.factor(x)
    levels = learn(lambda: list(factor.used_levels if drops_unused else factor.model_levels))
    return replace(factor, is_text=False).recoded(levels)


def _factor(
    learn: Learn,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    *,
    ordered: Value | None = None,
) -> Factor:
    result = _learned(learn, x, drops_unused=True)
    if levels is not None:
        wanted = v.labels(levels, "levels")
        if len(set(wanted)) < len(wanted):
            raise Unsuitable("names a level twice.")
        try:
            result = result.recoded(wanted)
        except v.UnsuitableData:
            raise Unsuitable(f"must list all of the levels {listing(result.levels)}.") from None
    if labels is not None:
        names = v.labels(labels, "labels")
        if len(names) == 1:
            names = [f"{names[0]}{j + 1}" for j in range(len(result.levels))]
        if len(names) != len(result.levels):
            raise Unsuitable(f"needs one label for each of {listing(result.levels)}.")
        result = Factor(result.codes, tuple(names)).restricted(list(dict.fromkeys(names)))
    return replace(result, ordered=v.truth(ordered, "ordered", default=v.factor(x).ordered))


def _ordered(
    learn: Learn, x: Value, levels: Value | None = None, labels: Value | None = None
) -> Factor:
    return replace(_factor(learn, x, levels, labels), ordered=True, coding=contrasts.polynomial)


def _convert_to_factor(
    learn: Learn,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    *,
    ordered: Value | None = None,
) -> Factor:
    """R's `as.factor`, which unlike `factor` keeps the unused levels of a factor."""
    if levels is None and labels is None and ordered is None:
        return _learned(learn, x)
    return _factor(learn, x, levels, labels, ordered=ordered)


def _convert_to_ordered(
    learn: Learn, x: Value, levels: Value | None = None, labels: Value | None = None
) -> Factor:
    """R's `as.ordered`, which keeps the unused levels of a factor that is ordered already."""
    if levels is None and labels is None and v.factor(x).ordered:
        return replace(_learned(learn, x), coding=contrasts.polynomial)
    return _ordered(learn, x, levels, labels)


def _relevel(learn: Learn, x: Value, ref: Value) -> Factor:
    found = _learned(learn, x)
    if found.ordered:
        raise Unsuitable("cannot reorder an ordered factor. Use factor(x, ordered = FALSE) first.")
    if isinstance(ref, str):
        if (index := match_levels([ref], found.levels)[0]) < 0:
            raise Unsuitable(f"has no level {ref!r}. The levels are {listing(found.levels)}.")
        ref = found.levels[index]
    else:
        # R reads a number as a position, which is a trap where the levels are numbers too.
        label = v.labels(ref, "ref")[0]
        advice = f'ref, which is a position. For the level {label}, write ref = "{label}"'
        ref = found.levels[v.count(ref, advice, maximum=len(found.levels)) - 1]
    return found.recoded([ref, *(level for level in found.levels if level != ref)])


def _interaction(learn: Learn, x: Value, *more: Value, drop: Value | None = None) -> Factor:
    # R lets the first factor vary fastest.
    factors = [v.factor(each) for each in (x, *more)]
    joined, order = combined(factors, "."), combined(factors[::-1])
    if any(factor.keeps_unused for factor in factors) and not v.truth(drop, "drop"):
        if prod(len(factor.levels) for factor in factors) > MAX_DENSE_CONTRASTS:
            raise Unsuitable(f"has over {MAX_DENSE_CONTRASTS} combinations. Pass drop = TRUE.")
        combinations = product(*(factor.levels for factor in reversed(factors)))
        levels = [".".join(reversed(labels)) for labels in combinations]
        refuse_repeats(levels, "different combinations of levels")
        return joined.recoded(learn(lambda: levels))
    codes = joined.codes[np.argsort(order.codes, kind="stable")]
    return _learned(
        learn, joined.restricted([joined.levels[c] for c in dict.fromkeys(codes) if c >= 0])
    )


def _cut(
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    *,
    include_lowest: Value | None = None,
    right: Value | None = None,
) -> Factor:
    points, edges = v.numbers(x), sorted(v.numeric_constants(breaks, "breaks"))
    if len(edges) < 3 or len(set(edges)) < len(edges):
        raise Unsuitable("needs three or more different breaks, as in cut(x, c(0, 10, 20)).")
    to_right, closed = (
        v.truth(right, "right", default=True),
        v.truth(include_lowest, "include.lowest"),
    )
    codes = np.searchsorted(edges, points, "left" if to_right else "right") - 1
    if closed:
        codes = np.where(
            points == edges[0 if to_right else -1], np.clip(codes, 0, len(edges) - 2), codes
        )
    ends = next(
        texts
        for digits in range(3, 18)
        if len({*(texts := [f"{e:.{digits}g}".title() for e in edges])}) == len(edges)
    )
    names = [
        f"({a},{b}]" if to_right else f"[{a},{b})"
        for a, b in pairwise(end.replace("E", "e") for end in ends)
    ]
    names = names if labels is None else v.labels(labels, "labels")
    if len(set(names)) != len(edges) - 1:
        raise Unsuitable("needs a different label for each interval.")
    return Factor(np.where(codes < len(names), codes, -1), tuple(names))


def _with_contrasts(
    learn: Learn,
    object: Value,
    contr: Value | None = None,
    how_many: Value | None = None,
    *,
    base: Value | None = None,
) -> Factor:
    found = _learned(learn, object)
    if contr is None:
        contr = "contr.poly" if found.ordered else "contr.treatment"
    is_treatment = isinstance(contr, str) and contr == "contr.treatment"
    if base is not None and not is_treatment:
        raise Unsuitable("takes base only with contr.treatment.")

    def coding(levels: tuple[str, ...]) -> Contrasts:
        size = len(levels) - 1
        if not is_treatment and size > MAX_DENSE_CONTRASTS:
            raise Unsuitable(f"has more than {MAX_DENSE_CONTRASTS} contrasts.")
        if base is not None:
            given = contrasts.treatment(levels, v.count(base, "base", maximum=len(levels)) - 1)
        elif isinstance(contr, str):
            given = _named(contr)(levels)
        else:
            given = _given_codes(contr, levels)
        wanted = size if how_many is None else v.count(how_many, "how.many", maximum=size)
        return contrasts.completed(given, wanted)

    return replace(found, coding=coding)


def _named(name: str) -> Callable[[tuple[str, ...]], Contrasts]:
    if name not in contrasts.NAMED:
        raise Unsuitable(f"has no contrasts {name!r}.{suggestion(name, contrasts.NAMED)}")
    return contrasts.NAMED[name]


def _given_codes(codes: Value, levels: tuple[str, ...]) -> Contrasts:
    if not isinstance(codes, Matrix):
        codes = Matrix(np.array(v.numeric_constants(codes, "contr"))[:, None], ("1",))
    if len(codes.values) != len(levels):
        raise Unsuitable(f"needs one code for each of the levels {listing(levels)}.")
    with_constant = np.column_stack([np.ones(len(levels)), codes.values])
    usable = np.isfinite(with_constant).all()
    if not usable or np.linalg.matrix_rank(with_constant) < with_constant.shape[1]:
        raise Unsuitable("needs codes that are not constant, and not combinations of each other.")
    return Contrasts(codes.labels, codes.values.tolist())


def _contrast_matrix(name: str) -> Callable[..., Value]:
    """`contr.sum(3)` and the like, which is how brms itself has to be told."""

    def matrix(n: Value, base: Value | None = None) -> Value:
        levels = tuple(str(j + 1) for j in range(v.count(n, "n", 2, MAX_DENSE_CONTRASTS)))
        if base is not None and name != "contr.treatment":
            raise Unsuitable("takes no base.")
        coding = contrasts.NAMED[name](levels)
        if base is not None:
            coding = contrasts.treatment(levels, v.count(base, "base", maximum=len(levels)) - 1)
        return Matrix(coding.columns(np.arange(len(levels)), levels), coding.labels)

    return matrix


FACTOR_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "factor": _factor,
    "as.factor": _convert_to_factor,
    "ordered": _ordered,
    "as.ordered": _convert_to_ordered,
    "relevel": _relevel,
    "interaction": _interaction,
    "C": _with_contrasts,
}
CONTRAST_FUNCTIONS = {name: _contrast_matrix(name) for name in contrasts.NAMED}
BINNING: dict[str, Callable[..., Value]] = {"cut": _cut}
