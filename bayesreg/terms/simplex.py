"""Shares that add up to one, under a Dirichlet prior: a monotonic effect's steps, or mixing weights.

They are independent gamma variables over their sum. So the priors of all parameters stay independent.
"""

from math import lgamma
from typing import Any

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.errors import PriorError, counted
from bayesreg.priors.density import Density
from bayesreg.priors.keys import Key
from bayesreg.priors.resolution import PriorRows
from bayesreg.priors.statements import Prior
from bayesreg.terms.base import Given, Term, Variable


def shares(parts: Any) -> Any:
    return parts / parts.sum(axis=-1)[..., None]


def gamma_prior(concentration: float) -> Density:
    return Density("gamma", (concentration, 1.0), 0.0)


class Simplex(Term, frozen=True):
    name: str
    row: Key
    """Of its prior."""
    keys: tuple[Key, ...]
    """Of the shares."""
    weight_slots: tuple[str, ...] = ()
    """Where a mixture finds the logarithms of its weights, up to a constant."""

    @property
    def slots(self) -> tuple[str, ...]:
        return self.weight_slots

    @property
    def form(self) -> str:
        return str(len(self.weight_slots))

    @property
    def parameters(self) -> tuple[Key, ...]:
        return tuple(key._replace(class_=f"gamma_{key.class_}") for key in self.keys)

    @property
    def variables(self) -> tuple[Variable, ...]:
        if self.weight_slots:
            return tuple(map(Variable.of, self.weight_slots, zip(self.keys), strict=True))
        return (Variable.of(self.name, self.keys),)

    @property
    def prior_keys(self) -> tuple[Key, ...]:
        return (self.row,) * len(self.keys)

    def default_priors(self) -> list[Prior]:
        return [Prior(self.row, "dirichlet(1)")]

    def densities(self, rows: PriorRows) -> list[Density]:
        return list(map(gamma_prior, self._concentrations(rows)))

    def log_prior(self, values: Floats, each: Floats, rows: PriorRows) -> Floats:
        alpha = self._concentrations(rows)
        constant = lgamma(sum(alpha)) - sum(map(lgamma, alpha))
        return constant + np.log(shares(values)) @ (np.array(alpha) - 1)

    def _concentrations(self, rows: PriorRows) -> tuple[float, ...]:
        given, size = rows.density(self.row).arguments, len(self.keys)
        if len(given) not in (1, size):
            raise PriorError(
                f"the dirichlet prior of {self.row.label} needs {counted(size, 'concentration')}, "
                f"or one for all, not {len(given)}."
            )
        return given * (size // len(given))

    @staticmethod
    def contribution(p: Given) -> Any:
        return [p.xp.log(p.number("own", k)) for k in range(int(p.form))]

    def report(self, p: Given) -> dict[str, Any]:
        own = shares(p.values["own"])
        return {x: own[..., k] for k, x in enumerate(self.weight_slots)} or {self.name: own}
