"""Variables that are not known exactly: predictors under `me()`, and responses under `mi()`."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.errors import DataError
from bayesreg.formula.parser import parse
from bayesreg.priors.keys import Key
from bayesreg.priors.statements import Prior
from bayesreg.terms.base import (
    Arrays,
    Given,
    NormalPrior,
    Term,
    Variable,
    coefficient_rows,
    normal_log_density,
    scale_rows,
)
from bayesreg.terms.partial_correlations import combined, triangle, whitened

RESPONSE = "y"
"""The slot of a response that has unknown values."""


class Latent(Term, frozen=True):
    """Each of its unknowns acts on rows of its own."""

    feature = "me() or mi()"

    is_bound_to_rows = True

    def select_rows(self, table: Table, indices: NDArray[np.intp]) -> Self:
        """Return this term for a refit to `table`, which holds the fit's rows at `indices`."""
        raise NotImplementedError


class Measured(Latent, frozen=True):
    """The true values behind a predictor with known standard errors. They are normal."""

    number: int
    name: str
    expression: str
    noise: str
    group: str
    """A column whose levels have one true value each."""
    units: tuple[str, ...]
    """Its levels, or the rows' numbers."""
    earlier: tuple[str, ...]
    """The names of the variables before it that it is correlated with."""
    partial: tuple[Key, ...]
    """The parameters of their correlations."""

    @property
    def slots(self) -> tuple[str, ...]:
        return (f"me{self.number}",)

    @property
    def form(self) -> str:
        return str(len(self.earlier))

    def _values_of(self, name: str) -> tuple[Key, ...]:
        return tuple(Key("Xme", f"{name}[{unit}]") for unit in self.units)

    @cached_property
    def scaled(self) -> tuple[Key, ...]:
        return self._values_of(self.name)

    @property
    def parameters(self) -> tuple[Key, ...]:
        return (Key("meanme", self.name), Key("sdme", self.name), *self.scaled)

    @cached_property
    def uses(self) -> dict[str, tuple[Key, ...]]:
        names = (*self.earlier, self.name)
        shared = {class_: tuple(Key(class_, x) for x in names) for class_ in ("meanme", "sdme")}
        earlier = {f"earlier{j}": self._values_of(x) for j, x in enumerate(self.earlier)}
        return shared | earlier | {"own": self.scaled, "partial": self.partial}

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        mean, sd, *values = self.parameters
        return tuple(Variable.of(f"{x[0].class_}{self.number}", x) for x in ([mean], [sd], values))

    def default_priors(self) -> list[Prior]:
        return coefficient_rows(self.parameters[:1]) + scale_rows(self.parameters[1:2], "")

    @property
    def expressions(self) -> list[str]:
        return [self.expression, self.noise]

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (self.group,) if self.group else ()

    def select_rows(self, table: Table, indices: NDArray[np.intp]) -> Self:
        units = table.labels(self.group).used_levels if self.group else self.units[: table.size]
        return replace(self, units=units)

    def arrays(self, table: Table) -> Arrays:
        node, observed = parse(self.expression), table.numbers(parse(self.expression), "me() of")
        noise = standard_errors(self.noise, table)
        if not self.group:
            place = first = np.arange(table.size)
        else:
            codes = table.labels(self.group).codes
            codes = np.where(codes < 0, -1 - np.arange(table.size), codes)  # each is a new unit
            _, first, place = np.unique(codes, return_index=True, return_inverse=True)
            varies = (observed != observed[first][place]) | (noise != noise[first][place])
            table.refuse(
                node, varies, f"or its standard error varies within a level of {self.group}"
            )
        if table.is_own and len(first) != len(self.units):
            raise DataError(f"me() was fitted to {len(self.units):,} values, not {len(first):,}.")
        arrays = {"place": place, "observed": observed[first], "error": noise[first]}
        if table.is_own:
            return arrays
        if not self.group:
            return arrays | {"fitted_index": np.full(table.size, -1)}
        fitted_indices = table.labels(self.group).restricted(self.units).codes
        return arrays | {"fitted_index": fitted_indices[first]}

    @staticmethod
    def contribution(p: Given) -> Any:
        """Return the true values of the fit's rows. `results.true_values` draws those of new rows."""
        return p.values["own"][..., p.arrays["place"]]

    @staticmethod
    def prior_of_scaled(p: Given) -> NormalPrior:
        count = int(p.form)
        factor = triangle(p, "partial", count + 1)
        standard = [
            (p.values[f"earlier{j}"] - p.number("meanme", j)) / p.number("sdme", j)
            for j in range(count)
        ]
        expected, sd = combined(factor[-1], whitened(factor, standard)), p.number("sdme", count)
        return NormalPrior(sd * factor[-1][-1], p.number("meanme", count) + sd * expected)

    @staticmethod
    def log_density(p: Given) -> Any:
        gaps = p.arrays["observed"] - p.values["own"]
        return normal_log_density(gaps, p.arrays["error"], p.xp).sum(axis=-1)

    def report(self, p: Given) -> dict[str, Any]:
        parts = p.values["meanme"][..., -1:], p.values["sdme"][..., -1:], p.values["own"]
        return {each.name: x for each, x in zip(self.variables, parts, strict=True)}


class Imputed(Latent, frozen=True):
    """A response in each row: as it was observed, or an unknown where it is missing or has noise.

    The likelihood is the unknowns' only density. They are sampled relative to a wide normal, which
    `log_density` takes away again.
    """

    resp: str
    suffix: str
    expression: str
    noise: str
    """The standard errors of the measurements, if they have any."""
    unknown: tuple[int, ...]
    """The rows."""
    scale: str
    """That of the unknowns: "identity", or to keep within the family's support "log" or "logit"."""
    centre: float
    spread: float

    @property
    def slots(self) -> tuple[str, ...]:
        return (RESPONSE + self.suffix,)

    @property
    def form(self) -> str:
        return self.scale if self.unknown else ""

    @cached_property
    def keys(self) -> tuple[Key, ...]:
        class_ = "Yl" if self.noise else "Ymi"
        return tuple(Key(class_, str(row + 1), resp=self.resp) for row in self.unknown)

    @cached_property
    def scaled(self) -> tuple[Key, ...]:
        if self.scale == "identity":
            return self.keys
        return tuple(key._replace(class_=f"{self.scale}_{key.class_}") for key in self.keys)

    @property
    def parameters(self) -> tuple[Key, ...]:
        return self.scaled

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable.of(self.keys[0].class_ + self.suffix, self.keys),) if self.keys else ()

    @property
    def optional(self) -> list[str]:
        return [self.expression, *filter(None, [self.noise])]

    def select_rows(self, table: Table, indices: NDArray[np.intp]) -> Self:
        return replace(self, unknown=tuple(np.flatnonzero(np.isin(indices, self.unknown)).tolist()))

    def arrays(self, table: Table) -> Arrays:
        observed = table.with_gaps(parse(self.expression))
        if not table.is_own:
            return {"observed": observed, "is_new": np.ones(1)}
        is_seen = ~np.isnan(observed)
        noise = standard_errors(self.noise, table, is_seen) if self.noise else np.zeros(table.size)
        noise = np.where(is_seen, noise, 0)
        is_unknown = ~is_seen | (noise > 0)
        if tuple(np.flatnonzero(is_unknown).tolist()) != self.unknown:
            raise DataError(f"{self.expression} is missing in other rows than mi() was fitted to.")
        return {
            "known": np.where(is_unknown, 0, observed),
            "is_unknown": 1.0 * is_unknown,
            "place": np.maximum(is_unknown.cumsum() - 1, 0),
            "observed": np.nan_to_num(observed[is_unknown]),
            "error": np.where(is_seen, noise, 1)[is_unknown],
            "is_measured": 1.0 * is_seen[is_unknown],
        }

    def read_errors(self, table: Table, is_required: Any) -> Floats:
        """Return the standard errors. Outside the rows `is_required`, a missing one counts as 0."""
        errors = standard_errors(self.noise, table, is_required)
        return np.where(errors > 0, errors, 0)

    @property
    def constants(self) -> Arrays:
        return {"centre": np.array([self.centre]), "spread": np.array([self.spread])}

    @staticmethod
    def contribution(p: Given) -> Any:
        """In new rows it is the measurement or NaN, which `Predictor` replaces by draws."""
        if "is_new" in p.arrays:
            return p.arrays["observed"]
        if not p.form:
            return p.arrays["known"]
        return p.arrays["known"] + p.arrays["is_unknown"] * _natural(p)[0][..., p.arrays["place"]]

    @staticmethod
    def prior_of_scaled(p: Given) -> NormalPrior:
        return NormalPrior(p.arrays["spread"][0], p.arrays["centre"][0])

    @staticmethod
    def approximate_measurements(p: Given) -> tuple[Any, Any]:
        """Return each measurement and its precision, on the identity or log scale of `p.form`."""
        observed, is_measured = p.arrays["observed"], p.arrays["is_measured"]
        precision = is_measured / p.arrays["error"] ** 2
        if p.form == "identity":
            return observed, precision
        return p.xp.log(observed + (1 - is_measured)), precision * observed**2

    @staticmethod
    def log_density(p: Given) -> Any:
        if not p.form:
            return 0.0
        (values, log_slope), wide = _natural(p), Imputed.prior_of_scaled(p)
        measured = normal_log_density(p.arrays["observed"] - values, p.arrays["error"], p.xp)
        stand_in = normal_log_density(p.values["own"] - wide.location, wide.scale, p.xp)
        return (p.arrays["is_measured"] * measured + log_slope - stand_in).sum(axis=-1)

    def report(self, p: Given) -> dict[str, Any]:
        return {each.name: _natural(p)[0] for each in self.variables}


def _natural(p: Given) -> tuple[Any, Any]:
    """The unknown responses, and the log-Jacobian of each."""
    return constrain_response(p.values["own"], p.form, p.xp)


def constrain_response(free: Any, scale: str, xp: Any) -> tuple[Any, Any]:
    """Return the responses for the values `free` on `scale`, and the log-Jacobian of each."""
    if scale == "identity":
        return free, 0.0
    if scale == "log":
        return xp.exp(free), free
    softplus = xp.logaddexp(0, free)
    return xp.exp(free - softplus), free - 2 * softplus


def unconstrain_response(values: Floats, scale: str) -> Floats:
    """Invert `constrain_response`. A value outside the support gives NaN."""
    with np.errstate(all="ignore"):
        if scale == "identity":
            return values
        return np.log(values if scale == "log" else values / (1 - values))


def standard_errors(text: str, table: Table, among: Any = True) -> Floats:
    noise = table.with_gaps(node := parse(text))
    table.refuse(node, ~(noise > 0) & among, "is not allowed", "Standard errors are above 0.")
    return noise
