"""The correlations of a few variables under an LKJ prior: of residuals, or of latent predictors.

Its partial correlations along a C-vine are independent betas on (-1, 1) (Lewandowski et al. 2009).
Their number is part of the graph, so each entry of the Cholesky factor is a scalar of its own.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.priors.density import Density
from bayesreg.priors.keys import Key
from bayesreg.priors.resolution import PriorRows
from bayesreg.priors.statements import Prior
from bayesreg.terms.base import Given, Term, Variable
from bayesreg.terms.correlations import Correlations

type Triangle = list[list[Any]]
"""The rows of a lower-triangular matrix, up to the diagonal."""


def factor_slots(size: int) -> list[list[str]]:
    """Where the likelihood finds the factor of the residuals' correlations."""
    return [[f"rescor_{i}_{j}" for j in range(i + 1)] for i in range(size)]


def triangle(p: Given, role: str, size: int) -> Triangle:
    rows, place = [], 0
    for i in range(size):
        row, left = [], 1.0
        for _ in range(i):
            share = p.number(role, place)
            row.append((2 * share - 1) * left)
            left, place = left * 2 * p.xp.sqrt(share * (1 - share)), place + 1
        rows.append([*row, left])
    return rows


def whitened(factor: Triangle, standard: Sequence[Any]) -> list[Any]:
    """Independent variables, from the first few that have these correlations."""
    result: list[Any] = []
    for row, own in zip(factor, standard, strict=False):
        result.append((own - combined(row, result)) / row[-1])
    return result


def combined(row: Sequence[Any], independent: Sequence[Any]) -> Any:
    return sum(weight * own for weight, own in zip(row, independent, strict=False))


class PartialCorrelations(Term, frozen=True):
    class_: str
    names: tuple[str, ...]
    name: str
    group: str = ""

    @property
    def slots(self) -> tuple[str, ...]:
        rows = factor_slots(len(self.names)) if self.class_ == "rescor" else []
        return tuple(slot for row in rows for slot in row)

    @property
    def form(self) -> str:
        return str(len(self.names))

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return [(i, j) for i in range(len(self.names)) for j in range(i)]

    @property
    def keys(self) -> list[Key]:
        return [Key(self.class_, f"{self.names[j]}__{self.names[i]}") for i, j in self.pairs]

    @property
    def parameters(self) -> tuple[Key, ...]:
        return tuple(key._replace(class_=f"partial_{self.class_}") for key in self.keys)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable.of(self.name, self.keys),)

    @property
    def prior_keys(self) -> tuple[Key, ...]:
        return (Key(self.class_, group=self.group),) * len(self.pairs)

    def default_priors(self) -> list[Prior]:
        return [Prior(x, "lkj(1)" * (not x.group)) for x in self.prior_keys[0].lineage]

    def densities(self, rows: PriorRows) -> list[Density]:
        shapes = (self._eta(rows) + (len(self.names) - 2 - j) / 2 for _, j in self.pairs)
        return [Density("beta", (shape, shape), 0.0, 1.0) for shape in shapes]

    def log_prior(self, values: Floats, each: Floats, rows: PriorRows) -> Floats:
        size = len(self.names)
        factor = np.zeros((*values.shape[:-1], size, size))
        for i, row in enumerate(triangle(Given({"own": values}, {}, "", np), "own", size)):
            factor[..., i, i : i + 1] = row[-1]  # the density needs only the diagonal
        return Correlations(np.tri(size, k=-1, dtype=bool), self._eta(rows)).log_density(factor)

    def _eta(self, rows: PriorRows) -> float:
        return rows.density(self.prior_keys[0]).arguments[0]

    @staticmethod
    def contribution(p: Given) -> Any:
        ones = p.xp.ones_like(p.number("own"))
        return [entry * ones for row in triangle(p, "own", int(p.form)) for entry in row]

    def report(self, p: Given) -> dict[str, Any]:
        rows = triangle(p, "own", len(self.names))
        return {
            self.name: p.xp.concatenate([combined(rows[i], rows[j]) for i, j in self.pairs], -1)
        }
