"""A coefficient times monotonic effects, latent variables and an ordinary column."""

from typing import Any

import numpy as np
from msgspec import Struct

from bayesreg.design import values as v
from bayesreg.design.evaluation import reported
from bayesreg.design.matrix import Design
from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.formula.parser import parse
from bayesreg.priors.keys import Key
from bayesreg.priors.statements import Prior
from bayesreg.terms.base import (
    Arrays,
    Given,
    Target,
    Term,
    Variable,
    alone_and_in_pairs,
    as_coefficient,
    coefficient_rows,
)
from bayesreg.terms.simplex import shares


class Monotonic(Struct, frozen=True):
    """One `mo()`: the number of steps, times the shares of those that a row has climbed."""

    expression: str
    levels: tuple[str, ...]
    """Of an ordered factor, or none for whole numbers."""
    lowest: float
    steps: tuple[Key, ...]
    """The parameters of its simplex."""

    def climbed(self, table: Table) -> Floats:
        node, count = parse(self.expression), len(self.steps)
        with reported(node, f"mo({self.expression})"):
            value = table.variable(node)
            place = (
                v.factor(value).recoded(self.levels).codes
                if self.levels
                else v.numbers(value) - self.lowest
            )
        rule = f"mo() was fitted to whole numbers from {self.lowest:g} to {self.lowest + count:g}."
        table.refuse(node, ~np.isin(place, np.arange(count + 1)), "is not allowed", rule)
        return np.where(place[:, None] > np.arange(count), float(count), 0.0)


class Special(Term, frozen=True):
    target: Target
    number: int
    name: str
    design: Design
    """Of the ordinary variables in its term."""
    column: int
    monotonic: tuple[Monotonic, ...]
    latent: dict[str, str]
    """The expression behind each slot that holds a latent variable."""

    feature = "mo(), me() or mi()"

    @property
    def slots(self) -> tuple[str, ...]:
        return (self.target.slot,)

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(self.latent)

    @property
    def parameters(self) -> tuple[Key, ...]:
        return (self.target.key("bsp", self.name),)

    @property
    def uses(self) -> dict[str, tuple[Key, ...]]:
        return {"own": self.parameters} | {f"mo{j}": x.steps for j, x in enumerate(self.monotonic)}

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable.of(self.target.variable(f"bsp{self.number}"), self.parameters),)

    @property
    def prior_keys(self) -> tuple[Key, ...]:
        return tuple(map(as_coefficient, self.parameters))

    def default_priors(self) -> list[Prior]:
        return coefficient_rows(self.prior_keys)

    @property
    def designs(self) -> list[Design]:
        return [self.design]

    @property
    def expressions(self) -> list[str]:
        return [*(each.expression for each in self.monotonic), *self.design.expressions]

    @property
    def effects_of(self) -> list[list[str]]:
        return alone_and_in_pairs([*self.latent.values(), *self.expressions])

    def arrays(self, table: Table) -> Arrays:
        climbed = {f"mo{j}_climbed": x.climbed(table) for j, x in enumerate(self.monotonic)}
        return {"column": self.design.matrix(table)[:, self.column], **climbed}

    @staticmethod
    def contribution(p: Given) -> Any:
        product = p.number("own") * p.arrays["column"]
        for role in [role for role in p.values if role != "own"]:
            product = product * (shares(p.values[role]) @ p.arrays[f"{role}_climbed"].T)
        for latent in p.needed:
            product = product * latent
        return product

    def report(self, p: Given) -> dict[str, Any]:
        return {self.variables[0].name: p.values["own"]}
