"""A penalised basis as free columns and columns whose coefficients are independent normals.

See Wood 2017, sections 5.4.1 and 5.8, and for products Wood, Scheipl and Faraway 2013. The scales
are mgcv's, because they give the priors their meaning.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from bayesreg.design.values import Floats, UnsuitableData

type Rows = tuple[tuple[float, ...], ...]


@dataclass(frozen=True, eq=False)
class Penalised:
    columns: Floats  # rows x coefficients
    penalty: Floats  # coefficients x coefficients
    free: Floats  # orthonormal coefficients that have no penalty; the constant is first
    axes: Floats  # a rotation of `free` to the directions that mgcv scales one by one
    to_basis: Floats  # functions of the basis x coefficients


@dataclass(frozen=True, eq=False)
class Split:
    """A block has a matrix for each basis, and is the row-wise product of their results."""

    free: list[Floats]
    constraint: Floats  # free columns x those that are kept
    blocks: list[list[Floats]]


def as_rows(matrix: Floats) -> Rows:
    return tuple(map(tuple, matrix.tolist()))


def row_products(matrices: Sequence[Floats]) -> Floats:
    """The last matrix's columns vary fastest."""
    return reduce(
        lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), a.shape[1] * b.shape[1]),
        matrices,
    )


def complement(vectors: Floats) -> Floats:
    """An orthonormal basis of what is orthogonal to the columns, by Householder reflections."""
    return np.linalg.qr(vectors, mode="complete")[0][:, vectors.shape[1] :]


def with_fixed_signs(vectors: Floats) -> Floats:
    """Make each column's first large entry positive. The largest can be tied by symmetry."""
    sizes = np.abs(vectors)
    first = np.argmax(sizes > 0.37 * sizes.max(axis=0), axis=0)
    return vectors * np.sign(vectors[first, np.arange(vectors.shape[1])])


def split_single(smooth: Penalised, centred: bool, factor: Floats) -> Split:
    """A `centred` smooth sums to zero over all rows, before `factor` multiplies them."""
    columns, free = smooth.columns, smooth.free @ smooth.axes
    penalty = smooth.penalty * _largest_row(columns) ** 2 / _largest_row(smooth.penalty)
    allowed = np.eye(len(penalty))
    if centred:
        means = columns.mean(axis=0)[:, None]
        allowed = complement(means)
        free = smooth.free @ complement(smooth.free.T @ means)
    penalty = allowed.T @ penalty @ allowed
    wiggly = allowed @ _whitened(penalty, allowed.T @ free)
    if np.abs(penalty.flat[1:]).max(initial=0) < 1e-10 * penalty[0, 0]:
        # With one penalised coefficient, as for k = 3, brms has these unscaled and reversed.
        free = free[:, ::-1]
    else:
        free = free * _equalising(columns @ free, columns @ wiggly, factor)
    return Split([smooth.to_basis @ free], np.eye(free.shape[1]), [[smooth.to_basis @ wiggly]])


def _equalising(free: Floats, wiggly: Floats, factor: Floats) -> Floats:
    """Scales that give each free column the average size of the penalised ones."""
    weights = (factor / np.abs(factor).max()) ** 2
    if (weights @ free**2 <= 1e-20 * np.sum(free**2, axis=0)).any():
        # These rows all lie where a free column is zero, so they give it no scale.
        weights = np.ones_like(weights)
    return np.sqrt(np.mean(weights @ wiggly**2) / (weights @ free**2))


def split_product(margins: Sequence[Penalised], centred: bool, full: bool) -> Split:
    """A block for each choice of every margin's penalised or free part."""
    parts = [_margin_parts(margin) for margin in margins]
    row_sums = np.ones(len(margins[0].columns))
    for margin, part in zip(margins, parts, strict=True):
        row_sums *= np.abs(margin.columns @ np.hstack(part)).sum(axis=1)
    unpenalised = row_products(
        [margin.columns @ free for margin, (_, free) in zip(margins, parts, strict=True)]
    )
    constraint = np.eye(unpenalised.shape[1])
    if centred:
        constraint = complement(unpenalised.sum(axis=0)[:, None])
    choices = [
        [(True, margin.to_basis @ wiggly)]
        + [(False, margin.to_basis @ f) for f in np.hsplit(free, free.shape[1] if full else 1)]
        for margin, (wiggly, free) in zip(margins, parts, strict=True)
    ]
    # The first margin's choice varies fastest.
    blocks = [
        [matrix for _, matrix in reversed(chosen)]
        for chosen in product(*reversed(choices))
        if any(is_penalised for is_penalised, _ in chosen)
    ]
    return Split(
        [margin.to_basis @ free for margin, (_, free) in zip(margins, parts, strict=True)],
        constraint,
        [[first / row_sums.max(), *rest] for first, *rest in blocks],
    )


def _margin_parts(margin: Penalised) -> tuple[Floats, Floats]:
    """The penalised and the free coefficients, each giving columns with a mean square of one.

    The free ones are turned to their principal components, so that the first is the constant.
    """
    wiggly = _whitened(margin.penalty, margin.free)
    free = margin.free @ margin.axes
    free /= np.sqrt(np.mean((margin.columns @ free) ** 2, axis=0))
    free = free @ np.linalg.eigh(np.atleast_2d(np.cov((margin.columns @ free).T)))[1]
    # They fall, as in brms, so that products of two margins rise.
    free *= -np.copysign(1, np.diag(margin.free.T @ free))
    return wiggly / np.sqrt(np.mean((margin.columns @ wiggly) ** 2)), free


def _whitened(penalty: Floats, free: Floats) -> Floats:
    """Coefficients in which the penalty is a sum of squares, the smoothest first."""
    rest = complement(free)
    values, vectors = np.linalg.eigh(rest.T @ penalty @ rest)
    if not values[0] > 0:
        raise UnsuitableData("has values too unevenly spread for its basis. Transform them.")
    return with_fixed_signs(rest @ vectors) / np.sqrt(values)


def _largest_row(matrix: Floats) -> float:
    return float(np.abs(matrix).sum(axis=1).max())
