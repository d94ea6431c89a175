"""Responses whose residuals are jointly normal or Student t, in NumPy or PyTensor."""

from collections.abc import Mapping, Sequence
from math import log, pi
from typing import Any

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.terms.nonlinear import special_functions
from bayesreg.terms.partial_correlations import Triangle, combined, factor_slots, whitened

type Values = Sequence[Mapping[str, Any]]
"""Of mu, sigma and any nu, for each response."""


def factor_in(totals: Mapping[str, Any], size: int) -> Triangle:
    return [[totals[slot] for slot in row] for row in factor_slots(size)]


def log_density(responses: Sequence[Any], values: Values, factor: Triangle, xp: Any) -> Any:
    """Of each row."""
    standard = [(y - own["mu"]) / own["sigma"] for y, own in zip(responses, values, strict=True)]
    squares, size = sum(own**2 for own in whitened(factor, standard)), len(values)
    volume = sum(xp.log(own["sigma"] * row[-1]) for own, row in zip(values, factor, strict=True))
    if "nu" not in values[0]:
        return -squares / 2 - volume - size * log(2 * pi) / 2
    nu, gammaln = values[0]["nu"], special_functions(xp).gammaln
    constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size * xp.log(nu * pi) / 2
    return constant - volume - (nu + size) / 2 * xp.log1p(squares / nu)


def draw(
    values: Values, factor: Triangle, shape: tuple[int, ...], generator: np.random.Generator
) -> list[Floats]:
    independent = generator.standard_normal((len(values), *shape))
    if (nu := values[0].get("nu")) is not None:
        independent *= np.sqrt(nu / generator.chisquare(nu, shape))
    return [
        own["mu"] + own["sigma"] * combined(row, list(independent))
        for own, row in zip(values, factor, strict=True)
    ]
