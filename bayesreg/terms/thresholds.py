"""The thresholds of an ordinal family, which take the place of the intercept."""

from typing import Any

import numpy as np

from bayesreg.priors.keys import Key
from bayesreg.priors.statements import Prior
from bayesreg.terms.base import Given, Term, Variable

THRESHOLDS = "thresholds"


class Thresholds(Term, frozen=True):
    """Like an intercept, `Intercept[k]` belongs to centred columns and `b_Intercept[k]` is reported."""

    count: int
    prior: str
    is_ordered: bool
    means: dict[str, float]
    """Of the centred columns, by coefficient."""
    resp: str = ""
    suffix: str = ""

    @property
    def slots(self) -> tuple[str, ...]:
        return (THRESHOLDS + self.suffix,)

    @property
    def parameters(self) -> tuple[Key, ...]:
        return tuple(Key("Intercept", str(k + 1), resp=self.resp) for k in range(self.count))

    @property
    def uses(self) -> dict[str, tuple[Key, ...]]:
        slopes = tuple(Key("b", coef, resp=self.resp) for coef in self.means)
        return {"own": self.parameters, "slopes": slopes}

    @property
    def variables(self) -> tuple[Variable, ...]:
        reported = [
            key._replace(class_="b", coef=f"Intercept[{key.coef}]") for key in self.parameters
        ]
        return (
            Variable.of(f"b_Intercept{self.suffix}", reported),
            Variable.of(f"Intercept{self.suffix}", self.parameters),
        )

    def default_priors(self) -> list[Prior]:
        return [Prior(Key("Intercept", resp=self.resp), self.prior), *map(Prior, self.parameters)]

    @staticmethod
    def contribution(p: Given) -> Any:
        return p.values["own"]

    def shift(self, p: Given) -> Any:
        """From the centred thresholds to the reported ones."""
        return (p.values["slopes"] * np.array([*self.means.values()])).sum(axis=-1)[..., None]

    def report(self, p: Given) -> dict[str, Any]:
        reported, centred = (each.name for each in self.variables)
        return {reported: p.values["own"] + self.shift(p), centred: p.values["own"]}
