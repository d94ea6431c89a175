"""Priors under which a formula's coefficients are normal, with SDs that are themselves unknown."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.priors import shrinkage
from bayesreg.priors.density import Density
from bayesreg.priors.keys import Key
from bayesreg.priors.resolution import PriorRows
from bayesreg.terms.base import Arrays, Given, NormalPrior, Target, Term, Variable
from bayesreg.terms.simplex import gamma_prior, shares


class Shrinkage(Term, frozen=True):
    """The regularised horseshoe (Piironen and Vehtari 2017), or R2D2 (Zhang et al. 2022)."""

    target: Target
    name: str
    arguments: tuple[float, ...]
    coefficients: tuple[Key, ...]
    sigma: tuple[Key, ...]
    """The unit of the SDs, if they have one."""
    rows: int

    feature = "shrinkage priors"

    @property
    def form(self) -> str:
        return self.name

    @property
    def settings(self) -> dict[str, float]:
        return dict(zip(shrinkage.DEFAULTS[self.name], self.arguments, strict=True))

    @property
    def scaled(self) -> tuple[Key, ...]:
        return self.coefficients

    @cached_property
    def own(self) -> dict[str, tuple[Key, ...]]:
        shared = {"global": "unit_hs_global", "slab": "hs_slab"}
        shared = shared if self.name == "horseshoe" else {"R2": "R2D2_R2"}
        local = tuple(key._replace(class_=f"local_{key.class_}") for key in self.coefficients)
        return {role: (self.target.key(x),) for role, x in shared.items()} | {"local": local}

    @property
    def parameters(self) -> tuple[Key, ...]:
        return tuple(key for keys in self.own.values() for key in keys)

    @property
    def uses(self) -> dict[str, tuple[Key, ...]]:
        return self.own | ({"sigma": self.sigma} if self.sigma else {})

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        classes = ("hs_global", "hs_slab") if self.name == "horseshoe" else ("R2D2_R2", "R2D2_tau2")
        sds = [key._replace(class_=f"sd{key.class_}") for key in self.coefficients]
        return (
            *(Variable.of(self.target.variable(x), [self.target.key(x)]) for x in classes),
            Variable.of(self.target.variable("sdb"), sds),
        )

    @property
    def prior_keys(self) -> tuple[Key, ...]:
        return (self.target.key("b"),) * len(self.parameters)

    def densities(self, rows: PriorRows) -> list[Density]:
        s, count = self.settings, len(self.coefficients)
        if self.name == "R2D2":
            shapes = s["mean_R2"] * s["prec_R2"], (1 - s["mean_R2"]) * s["prec_R2"]
            return [Density("beta", shapes, 0.0, 1.0), *[gamma_prior(s["cons_D2"])] * count]
        scale = s["par_ratio"] / self.rows**0.5 or s["scale_global"]
        return [
            Density("student_t", (s["df_global"], 0.0, scale), 0.0),
            Density("inv_gamma", (s["df_slab"] / 2,) * 2, 0.0),
            *[Density("student_t", (s["df"], 0.0, 1.0), 0.0)] * count,
        ]

    def log_prior(self, values: Floats, each: Floats, rows: PriorRows) -> Floats:
        """As with group effects, what each coefficient has of its own is left out."""
        return each[..., : -len(self.coefficients)].sum(axis=-1)

    @property
    def constants(self) -> Arrays:
        return {"slab_scale": np.array([self.settings.get("scale_slab", 0.0)])}

    @staticmethod
    def prior_of_scaled(p: Given) -> NormalPrior:
        local = p.values["local"]
        if p.form == "R2D2":
            return NormalPrior(p.xp.sqrt(_variance(p) * shares(local)))
        free, slab = local * p.number("global") * _unit(p), p.number("slab")
        return NormalPrior(free / p.xp.sqrt(1 + free**2 / (slab * p.arrays["slab_scale"][0] ** 2)))

    def report(self, p: Given) -> dict[str, Any]:
        if self.name == "R2D2":
            shared = p.number("R2"), _variance(p)
        else:
            shared = p.number("global") * _unit(p), p.number("slab")
        parts = [*(x[..., 0] for x in shared), self.prior_of_scaled(p).scale]
        return {each.name: x for each, x in zip(self.variables, parts, strict=True)}


def _unit(p: Given) -> Any:
    return p.number("sigma") if "sigma" in p.values else 1.0


def _variance(p: Given) -> Any:
    return _unit(p) ** 2 * p.number("R2") / (1 - p.number("R2"))
