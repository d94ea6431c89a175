"""The group-level part of a prediction, for fitted and for new levels."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg import arguments
from bayesreg.design.frames import Source
from bayesreg.design.matrix import learn_design
from bayesreg.design.table import Table, columns_for
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, DataError, listing
from bayesreg.formula.parser import parse
from bayesreg.formula.sides import split
from bayesreg.record import Record
from bayesreg.specification.interactions import ColumnIdentity, identify_columns
from bayesreg.specification.predictors import read_right
from bayesreg.terms import Group

type Kept = list[tuple[Group, list[int]]]
"""Groups, with the coefficients of each that count."""

_NEW_LEVELS = ("gaussian", "uncertainty", "old_levels")


class GroupEffects:
    def __init__(
        self,
        fit: Record,
        kept: Kept,
        table: Table,
        chosen: NDArray[np.intp],
        allow_new: bool,
        rule: object,
        entropy: int,
    ) -> None:
        self.fit, self.chosen, self._entropy = fit, chosen, entropy
        self._rule = arguments.choice("sample_new_levels", rule, _NEW_LEVELS)
        self._groups = [_Varying.of(group, own, table, allow_new) for group, own in kept]
        _check_strata_known(self._groups, table)
        self._factors: dict[int, Floats] = {}

    def add_to(self, totals: dict[str, Floats], rows: slice) -> None:
        for varying in self._groups:
            group, own = varying.group, varying.level[rows]
            levels, level = np.unique(own, return_inverse=True)
            effects = self._effects(group, levels).swapaxes(1, 2).reshape(len(self.chosen), -1)
            arrays = {"level": level.reshape(own.shape), "Z": varying.columns[rows]}
            for slot, chosen in varying.kept.items():
                cells = group.cells(arrays | {"shares": varying.shares[rows]}, chosen)
                totals[slot] += group.total(effects, *cells)

    def _effects(self, group: Group, levels: NDArray[np.intp]) -> Floats:
        """draws x coefficients x levels. A new level has its own stream, the same in every block."""
        fitted, count = self.fit.pooled(group.variable("r")), len(group.levels)
        effects = fitted[np.ix_(self.chosen, range(fitted.shape[1]), np.minimum(levels, count - 1))]
        for j in np.flatnonzero(levels >= count):
            generator = np.random.default_rng([self._entropy, group.number, levels[j]])
            if self._rule == "gaussian":
                noise = generator.standard_normal(effects.shape[:2])
                effects[..., j] = np.einsum("dab,db->da", self._factor(group), noise)
            else:
                size = len(self.chosen) if self._rule == "uncertainty" else None
                effects[..., j] = fitted[self.chosen, :, generator.integers(count, size=size)]
        return effects

    def _factor(self, group: Group) -> Floats:
        if group.number not in self._factors:
            reported = self.fit.hyperparameters(group, self.chosen)
            # Not Cholesky's, which fails where a correlation has rounded to one.
            sizes, axes = np.linalg.eigh(group.correlation_matrices(reported))
            root = axes * np.sqrt(np.maximum(sizes, 0))[:, None]
            if group.covariance:  # a new level is unrelated, and has the usual variance
                root *= np.sqrt(np.diag(group.covariance.matrix).mean())
            self._factors[group.number] = reported[group.variable("sd")][..., None] * root
        return self._factors[group.number]


@dataclass(frozen=True)
class _Varying:
    group: Group
    kept: dict[str, NDArray[np.intp]]
    """The coefficients, by slot."""
    columns: Floats
    level: NDArray[np.intp]
    """rows x members. New levels are numbered after the fitted ones."""
    shares: Floats

    @classmethod
    def of(cls, group: Group, kept: list[int], table: Table, allow_new: bool) -> _Varying:
        labels, shares = group.labels_in(table), group.shares_in(table)
        level = np.where(shares.ravel(), labels.restricted(group.levels).codes, 0)
        is_new = level < 0
        if is_new.any() and not allow_new:
            unseen = dict.fromkeys(labels.levels[code] for code in labels.codes[is_new])
            within = f" within {group.stratum.label}" if group.stratum else ""
            raise DataError(
                f"{group.name} has levels that the model was not fitted to{within}: {listing(unseen)}. "
                "Pass allow_new_levels=True, or leave out group-level effects with re_formula=False."
            )
        # Rows without a label share one new level, but the members of a row under mm() differ.
        members = np.repeat(np.arange(len(shares)), table.size)
        codes = np.where(labels.codes < 0, -1 - members, labels.codes)
        level[is_new] = len(group.levels) + np.unique(codes[is_new], return_inverse=True)[1]
        columns = [
            part.design.matrix(table)
            if any(group.part_of[j] is part for j in kept)
            else np.zeros((table.size, len(part.design.names)))
            for part in group.parts
        ]
        by_slot = {slot: np.intersect1d(group.positions(slot), kept) for slot in group.slots}
        by_slot = {slot: own for slot, own in by_slot.items() if own.size}
        return cls(group, by_slot, np.hstack(columns), level.reshape(shares.shape).T, shares.T)


def _check_strata_known(groups: list[_Varying], table: Table) -> None:
    """A row in none of the strata of `gr(by = )` would get no group effect and no variance."""
    strata: dict[tuple[str, str], list[_Varying]] = {}
    for varying in groups:
        if stratum := varying.group.stratum:
            strata.setdefault((varying.group.name, stratum.expression), []).append(varying)
    for (name, expression), parts in strata.items():
        is_unknown = ~np.hstack([part.shares for part in parts]).any(axis=1)
        rule = f"The effects of {name} have an SD only for the fitted values of by."
        table.refuse(parse(expression), is_unknown, "has a new value", rule)


def kept_effects(fit: Record, re_formula: object, slots: Collection[str]) -> Kept:
    """The coefficients of each group that `re_formula` keeps and that the slots need."""
    groups, needed = fit.model.groups, fit.model.behind(slots)
    identities = {
        group.number: [column for design in group.designs for column in identify_columns(design)]
        for group in groups
    }
    selection: dict[int, set[ColumnIdentity]] = {}
    if re_formula is None:
        selection = {number: set(columns) for number, columns in identities.items()}
    elif isinstance(re_formula, str) and re_formula != "NA":
        right = read_right(split(re_formula if "~" in re_formula else f"~{re_formula}")[1])
        if right.population.terms and not right.bars:
            raise right.population.terms[0][0].error(
                "re_formula names no group-level term.", ArgumentError
            )
        for bar in right.bars:
            columns, is_shared = {x.name for x in bar.columns}, bar.grouping.weights is not None
            own = [
                x for x in groups if (set(x.columns), bool(x.membership)) == (columns, is_shared)
            ]
            columns_for((node for term in bar.varying.terms for node in term), Source(fit.rows))
            cmc = fit.model.in_focus[0].formulas.cmc
            requested = set(identify_columns(learn_design(bar.varying, fit.table, cmc)))
            if not requested <= {column for group in own for column in identities[group.number]}:
                raise bar.node.error("the model has no such group-level effects.", ArgumentError)
            for group in own:
                selection.setdefault(group.number, set()).update(requested)
    elif not (re_formula is False or isinstance(re_formula, str) or pd.isna(re_formula) is True):
        raise arguments.invalid(
            "re_formula", 'None, False, or a formula such as "~ (1 | g)"', re_formula
        )

    def kept(group: Group) -> list[int]:
        pairs = enumerate(zip(identities[group.number], group.part_of, strict=True))
        return [
            index
            for index, (column, part) in pairs
            if column in selection.get(group.number, ()) and part.target.slot in needed
        ]

    return [(group, chosen) for group in groups if (chosen := kept(group))]
