"""Population-level effects: a design matrix times coefficients, plus offsets."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.design.matrix import INTERCEPT, Design
from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.formula.parser import parse
from bayesreg.priors.keys import Key
from bayesreg.priors.statements import Prior
from bayesreg.terms.base import Arrays, Given, Target, Term, Variable


class Population(Term, frozen=True):
    """As in brms, the parameter `Intercept` belongs to centred columns and has the prior.

    The reported `b_Intercept` is that of the columns as they are.
    """

    target: Target
    design: Design
    means: tuple[float, ...]
    """What is subtracted from each column."""
    intercept_prior: str | None
    """None unless the first column is the intercept of centred columns."""
    offsets: tuple[str, ...] = ()

    is_linear = True

    @property
    def slots(self) -> tuple[str, ...]:
        return (self.target.slot,)

    @cached_property
    def coefficients(self) -> tuple[Key, ...]:
        return tuple(self.target.key("b", name) for name in self.design.names)

    @property
    def parameters(self) -> tuple[Key, ...]:
        if self.intercept_prior is None:
            return self.coefficients
        return (self.target.key(INTERCEPT), *self.coefficients[1:])

    @property
    def variables(self) -> tuple[Variable, ...]:
        keys = {
            "b": self.coefficients,
            INTERCEPT: self.parameters[: self.intercept_prior is not None],
        }
        return tuple(
            Variable.of(self.target.variable(name), own) for name, own in keys.items() if own
        )

    @property
    def designs(self) -> list[Design]:
        return [self.design]

    @property
    def expressions(self) -> list[str]:
        return [*self.design.expressions, *self.offsets]

    @property
    def effects_of(self) -> list[list[str]]:
        return effects_in(self.design)

    def default_priors(self) -> list[Prior]:
        rows = [
            Prior(key, "" if key.coef else self.intercept_prior or "") for key in self.parameters
        ]
        return (
            [*rows, Prior(self.target.key("b"))]
            if any(key.coef for key in self.parameters)
            else rows
        )

    def arrays(self, table: Table) -> Arrays:
        matrix = self.design.matrix(table)
        matrix -= self.means
        return {"X": matrix, "offset": total_offset(self.offsets, table)}

    @staticmethod
    def contribution(p: Given) -> Any:
        return p.values["own"] @ p.arrays["X"].T + p.arrays["offset"]

    def report(self, p: Given) -> dict[str, Any]:
        b, values, xp = self.target.variable("b"), p.values["own"], p.xp
        if self.intercept_prior is None:
            return {b: values} if self.design.names else {}
        intercept, slopes = values[..., 0], values[..., 1:]
        uncentred = intercept - (slopes * np.array(self.means[1:])).sum(axis=-1)
        return {
            b: xp.concatenate([uncentred[..., None], slopes], axis=-1),
            self.target.variable(INTERCEPT): intercept,
        }


def effects_in(design: Design) -> list[list[str]]:
    return [[part.expression for part in term] for term in design.terms if term]


def total_offset(offsets: tuple[str, ...], table: Table) -> Floats:
    return sum((table.numbers(parse(text), "the offset") for text in offsets), np.zeros(table.size))
