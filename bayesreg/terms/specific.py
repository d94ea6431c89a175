"""Category-specific effects, `cs()`: a coefficient for each column at each threshold."""

from functools import cached_property
from typing import Any

from bayesreg.design.matrix import Design
from bayesreg.design.table import Table
from bayesreg.priors.keys import Key
from bayesreg.priors.statements import Prior
from bayesreg.terms.base import Arrays, Given, Target, Term, Variable, coefficient_rows
from bayesreg.terms.population import effects_in

SPECIFIC = "specific"


class Specific(Term, frozen=True):
    target: Target
    design: Design
    count: int
    """Of the thresholds."""
    suffix: str

    feature = "cs()"

    @property
    def slots(self) -> tuple[str, ...]:
        return tuple(f"{SPECIFIC}{k + 1}{self.suffix}" for k in range(self.count))

    @cached_property
    def parameters(self) -> tuple[Key, ...]:
        return tuple(
            self.target.key("bcs", f"{name}[{k + 1}]")
            for name in self.design.names
            for k in range(self.count)
        )

    @property
    def uses(self) -> dict[str, tuple[Key, ...]]:
        return {f"at{k}": self.parameters[k :: self.count] for k in range(self.count)}

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable.of(self.target.variable("bcs"), self.parameters),)

    @property
    def prior_keys(self) -> tuple[Key, ...]:
        return tuple(self.target.key("b", x) for x in self.design.names for _ in range(self.count))

    def default_priors(self) -> list[Prior]:
        return coefficient_rows(self.prior_keys)

    @property
    def designs(self) -> list[Design]:
        return [self.design]

    @property
    def effects_of(self) -> list[list[str]]:
        return effects_in(self.design)

    def arrays(self, table: Table) -> Arrays:
        return {"X": self.design.matrix(table)}

    @staticmethod
    def contribution(p: Given) -> Any:
        return [own @ p.arrays["X"].T for own in p.values.values()]

    def report(self, p: Given) -> dict[str, Any]:
        by_column = p.xp.stack(list(p.values.values()), axis=-1)
        flat = by_column.reshape((*tuple(by_column.shape)[:-2], -1))
        return {self.variables[0].name: flat}
