"""Group-level effects: all that varies by one grouping factor, over all formulas."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bayesreg.design.grouping import combined, joined
from bayesreg.design.matrix import Design
from bayesreg.design.table import Table
from bayesreg.design.values import Factor, Floats, factor
from bayesreg.errors import DataError, listing
from bayesreg.formula.parser import parse
from bayesreg.priors.keys import Key
from bayesreg.priors.statements import Prior
from bayesreg.terms.base import Arrays, Given, Target, Term, Variable, scale_rows


class Varying(Struct, frozen=True):
    """The left side of one bar."""

    target: Target
    design: Design
    block: int | None
    """Coefficients of one block are correlated. None makes each independent."""
    sd_prior: str


class Membership(Struct, frozen=True):
    """Of `mm()`: each row belongs to a level in each of the group's columns."""

    weights: tuple[str, ...]
    """An expression for each column, or none for equal weights."""
    is_scaled: bool
    """Whether a row's weights are divided by their sum."""


class Stratum(Struct, frozen=True):
    """Of `gr(by = )`. The levels within each value of `by` are a group of their own."""

    expression: str
    value: str
    label: str


class Covariance(Struct, frozen=True, dict=True):
    """Of `gr(cov = )`: how the levels' effects covary, up to the SDs."""

    name: str
    matrix: tuple[tuple[float, ...], ...]

    @cached_property
    def factor(self) -> Floats:
        return np.linalg.cholesky(np.array(self.matrix))


class Group(Term, frozen=True, omit_defaults=True):
    """Its effects are coefficients x levels. Rows index into them."""

    number: int
    columns: tuple[str, ...]
    levels: tuple[str, ...]
    parts: tuple[Varying, ...]
    membership: Membership | None = None
    stratum: Stratum | None = None
    covariance: Covariance | None = None

    @property
    def name(self) -> str:
        return "".join(("mm", *self.columns)) if self.membership else ":".join(self.columns)

    @property
    def form(self) -> str:
        features = {"single": len(self.parameters) == 1, "members": self.membership}
        return " ".join(x for x, own in (features | {"related": self.covariance}).items() if own)

    @property
    def slots(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.target.slot for part in self.parts))

    @cached_property
    def part_of(self) -> list[Varying]:
        """For each coefficient."""
        return [part for part in self.parts for _ in part.design.names]

    @cached_property
    def prior_keys(self) -> tuple[Key, ...]:
        """One for each coefficient."""
        return tuple(
            part.target.key("sd", coef, self.name)
            for part in self.parts
            for coef in part.design.names
        )

    @cached_property
    def parameters(self) -> tuple[Key, ...]:
        within = f":{self.stratum.label}" if self.stratum else ""
        return tuple(key._replace(coef=key.coef + within) for key in self.prior_keys)

    @property
    def effects(self) -> list[str]:
        return [key.effect for key in self.prior_keys]

    @property
    def sd_names(self) -> list[str]:
        return [key.effect for key in self.parameters]

    @cached_property
    def correlated(self) -> NDArray[np.bool_]:
        blocks = np.array([np.nan if part.block is None else part.block for part in self.part_of])
        return np.tril(blocks == blocks[:, None], -1)

    @property
    def level_labels(self) -> list[str]:
        return [re.sub(r"\s", ".", level) for level in self.levels]

    def variable(self, class_: str) -> str:
        return f"{class_}_{self.number}"

    def effects_label(self, key: Key) -> str:
        return f"r_{self.name}__{key.owner}" if key.owner else f"r_{self.name}"

    def effect_label(self, key: Key, level_label: str) -> str:
        return f"{self.effects_label(key)}[{level_label},{key.coef}]"

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        effects, sds, levels, r = self.effects, self.sd_names, self.level_labels, self.variable("r")
        pairs = [
            Key("cor", f"{sds[j]}__{sds[i]}", self.name) for i, j in np.argwhere(self.correlated)
        ]
        labels = [self.effect_label(key, level) for key in self.prior_keys for level in levels]
        return (
            Variable.of(self.variable("sd"), self.parameters),
            *([Variable.of(self.variable("cor"), pairs)] if pairs else []),
            Variable(r, "r", labels, {f"{r}_coef": effects, f"{r}_level": list(self.levels)}),
        )

    @property
    def designs(self) -> list[Design]:
        return [part.design for part in self.parts]

    @property
    def expressions(self) -> list[str]:
        return [
            *(text for design in self.designs for text in design.expressions),
            *self.own_expressions,
        ]

    @property
    def own_expressions(self) -> list[str]:
        """Those that any of its coefficients needs."""
        weights = self.membership.weights if self.membership else ()
        return [*weights, *([self.stratum.expression] if self.stratum else [])]

    @property
    def label_columns(self) -> tuple[str, ...]:
        return self.columns

    def default_priors(self) -> list[Prior]:
        pairs = zip(self.prior_keys, self.part_of, strict=True)
        rows = [row for key, part in pairs for row in scale_rows([key], part.sd_prior)]
        correlations = [Prior(Key("cor"), "lkj(1)"), Prior(Key("cor", group=self.name))]
        return rows + correlations * bool(self.correlated.any())

    def labels_in(self, table: Table) -> Factor:
        """With several members, those of the first column come first."""
        each = [table.labels(column) for column in self.columns]
        return joined(each, self.levels) if self.membership else combined(each)

    def shares_in(self, table: Table) -> Floats:
        """members x rows: how much of its level's effects each row gets."""
        if self.stratum:
            by = factor(table.variable(parse(self.stratum.expression)))
            return 1.0 * (by.restricted([self.stratum.value]).codes == 0)[None]
        if not self.membership:
            return np.ones((1, table.size))
        nodes = list(map(parse, self.membership.weights))
        if not nodes:
            return np.full((len(self.columns), table.size), 1 / len(self.columns))
        weights = np.array([table.numbers(node, "the weight") for node in nodes])
        if not self.membership.is_scaled:
            return weights
        is_faulty = (weights < 0).any(axis=0) | ~weights.any(axis=0)
        rule = "Weights that are scaled are from 0, and not all 0."
        table.refuse(nodes[0], is_faulty, "or another weight is not allowed", rule)
        return weights / weights.sum(axis=0)

    def positions(self, slot: str) -> NDArray[np.intp]:
        """Of the coefficients that contribute to this slot."""
        return np.flatnonzero([part.target.slot == slot for part in self.part_of])

    def arrays(self, table: Table) -> Arrays:
        shares = self.shares_in(table)
        level = self.labels_in(table).restricted(self.levels).codes.reshape(shares.shape)
        if (is_new := (level < 0) & (shares != 0)).any():
            rows = listing(table.rows.index[is_new.any(axis=0)])
            raise DataError(
                f"{self.name} has levels that the model does not know, at index {rows}."
            )
        columns = np.hstack([part.design.matrix(table) for part in self.parts])
        if self.membership:
            return {"Z": columns, "level": level.clip(0).T, "shares": shares.T}
        return {"Z": columns * shares.T if self.stratum else columns, "level": level[0].clip(0)}

    def cells(self, arrays: Mapping[str, Any], chosen: NDArray[np.intp]) -> tuple[Any, Floats]:
        """Which effects act on each row, counted level after level, and their weights.

        Both are (members and chosen coefficients) x rows.
        """
        size, weights = len(arrays["Z"]), arrays["Z"].T[chosen]
        cells = np.atleast_2d(arrays["level"].T)[:, None] * len(self.parameters) + chosen[:, None]
        if "shares" in arrays:
            weights = arrays["shares"].T[:, None] * weights
        return cells.reshape(-1, size), weights.reshape(-1, size)

    @staticmethod
    def total(effects: Any, cells: Any, weights: Any) -> Any:
        """From effects that run level after level."""
        products = effects[..., cells] * weights
        return products if cells.ndim == 1 else products.sum(axis=-2)

    def related(self, independent: Any) -> Any:
        """Effects with the levels' covariance, from independent ones. Levels are the last axis."""
        return independent @ self.covariance.factor.T if self.covariance else independent

    def unrelated(self, effects: Floats) -> Floats:
        return effects @ np.linalg.inv(self.covariance.factor).T if self.covariance else effects

    def report(self, p: Given) -> dict[str, Any]:
        return {self.variable("sd"): p.values["own"]}

    def report_correlations(self, factor: Any) -> dict[str, Any]:
        if not self.correlated.any():
            return {}
        rows, columns = np.nonzero(self.correlated)
        return {self.variable("cor"): (factor[..., rows, :] * factor[..., columns, :]).sum(axis=-1)}

    def correlation_matrices(self, reported: Mapping[str, Floats]) -> Floats:
        """The inverse of `report_correlations`, as whole matrices."""
        size = len(self.parameters)
        below = np.zeros((*reported[self.variable("sd")].shape, size))
        if self.correlated.any():
            below[..., self.correlated] = reported[self.variable("cor")]
        return below + below.swapaxes(-1, -2) + np.eye(size)
