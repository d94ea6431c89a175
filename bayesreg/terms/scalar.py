"""A distributional parameter without a formula: one number for all rows."""

from typing import Any

from bayesreg.priors.keys import Key
from bayesreg.priors.statements import FIXED, Prior
from bayesreg.terms.base import Given, Term, Variable


class Scalar(Term, frozen=True):
    dpar: str
    prior: str
    lb: str = ""
    ub: str = ""
    is_fixed: bool = False
    """By the formula or the family. Its constant prior is then neither listed nor open to change."""
    is_reported: bool = True
    resp: str = ""
    suffixes: tuple[str, ...] = ("",)
    """Of the responses that share it."""

    @property
    def slots(self) -> tuple[str, ...]:
        return tuple(self.dpar + suffix for suffix in self.suffixes)

    @property
    def parameters(self) -> tuple[Key, ...]:
        return (Key(self.dpar, resp=self.resp),)

    @property
    def variables(self) -> tuple[Variable, ...]:
        name = self.slots[0] if self.resp else self.dpar
        return (Variable.of(name, self.parameters),) if self.is_reported else ()

    def default_priors(self) -> list[Prior]:
        source = FIXED if self.is_fixed else "default"
        return [Prior(self.parameters[0], self.prior, self.lb, self.ub, source=source)]

    @staticmethod
    def contribution(p: Given) -> Any:
        return p.number("own")

    def report(self, p: Given) -> dict[str, Any]:
        return {each.name: p.values["own"][..., 0] for each in self.variables}
