"""A penalised smooth: unpenalised columns, and blocks of others whose coefficients share an SD."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.design.smooths import Spline
from bayesreg.design.table import Table
from bayesreg.priors.keys import Key
from bayesreg.priors.statements import Prior
from bayesreg.terms.base import (
    Arrays,
    Given,
    NormalPrior,
    Target,
    Term,
    Variable,
    alone_and_in_pairs,
    as_coefficient,
    coefficient_rows,
    scale_rows,
)


class Smooth(Term, frozen=True):
    target: Target
    number: int
    spline: Spline
    sd_prior: str

    feature = "smooths"

    is_linear = True

    @property
    def slots(self) -> tuple[str, ...]:
        return (self.target.slot,)

    @property
    def fixed(self) -> tuple[Key, ...]:
        return tuple(self.target.key("bs", name) for name in self.spline.fixed_names)

    @property
    def sds(self) -> tuple[Key, ...]:
        blocks = range(1, len(self.spline.widths) + 1)
        return tuple(self.target.key("sds", f"{self.spline.label}_{j}") for j in blocks)

    @cached_property
    def scaled(self) -> tuple[Key, ...]:
        return tuple(
            sd._replace(class_="s", coef=f"{sd.coef}[{k + 1}]")
            for sd, width in zip(self.sds, self.spline.widths, strict=True)
            for k in range(width)
        )

    @property
    def parameters(self) -> tuple[Key, ...]:
        return (*self.fixed, *self.sds, *self.scaled)

    @property
    def uses(self) -> dict[str, tuple[Key, ...]]:
        return {"own": (*self.fixed, *self.scaled), "sds": self.sds}

    @property
    def variables(self) -> tuple[Variable, ...]:
        kinds = filter(None, (self.fixed, self.sds, self.scaled))
        return tuple(Variable.of(self._name(keys[0].class_), keys) for keys in kinds)

    def _name(self, class_: str) -> str:
        return self.target.variable(f"{class_}{self.number}")

    @property
    def prior_keys(self) -> tuple[Key, ...]:
        row = self.target.key("sds", self.spline.call)
        return (*map(as_coefficient, self.fixed), *[row] * len(self.sds), *self.scaled)

    def default_priors(self) -> list[Prior]:
        row = self.target.key("sds", self.spline.call)
        return coefficient_rows([*map(as_coefficient, self.fixed)]) + scale_rows(
            [row], self.sd_prior
        )

    @property
    def expressions(self) -> list[str]:
        return [*self.spline.covariates, *filter(None, [self.spline.by])]

    @property
    def effects_of(self) -> list[list[str]]:
        return alone_and_in_pairs(self.expressions)

    def arrays(self, table: Table) -> Arrays:
        fixed, penalised = self.spline.columns(table)
        return {"X": np.hstack([fixed, *penalised])}

    @property
    def constants(self) -> Arrays:
        return {"blocks": np.repeat(np.arange(len(self.sds)), self.spline.widths)}

    @staticmethod
    def contribution(p: Given) -> Any:
        return p.values["own"] @ p.arrays["X"].T

    @staticmethod
    def prior_of_scaled(p: Given) -> NormalPrior:
        return NormalPrior(p.values["sds"][..., p.arrays["blocks"]])

    def report(self, p: Given) -> dict[str, Any]:
        own, count = p.values["own"], len(self.fixed)
        parts = {"sds": p.values["sds"], "s": own[..., count:]}
        parts |= {"bs": own[..., :count]} if count else {}
        return {self._name(class_): x for class_, x in parts.items()}
