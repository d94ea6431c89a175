"""Make the terms of one response from its formulas, family and training data."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.grouping import refuse_repeats
from bayesreg.design.matrix import learn_design
from bayesreg.design.smooths import identifiable, learn_splines
from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.errors import DataError, FormulaError, listing, suggestion
from bayesreg.families.definition import Auxiliary
from bayesreg.families.links import LINKS
from bayesreg.families.mixtures import THETA
from bayesreg.families.registry import Family
from bayesreg.formula.printing import deparse
from bayesreg.priors.density import read_bound
from bayesreg.priors.keys import Key
from bayesreg.specification.additions import IMPUTED_SCALES, Left
from bayesreg.specification.autocorrelation import make_serial
from bayesreg.specification.groups import Use
from bayesreg.specification.outcome import Outcome
from bayesreg.specification.predictors import Right
from bayesreg.specification.processes import make_processes
from bayesreg.specification.products import Products
from bayesreg.specification.scales import filled
from bayesreg.terms import (
    AnyTerm,
    Imputed,
    Nonlinear,
    Population,
    Scalar,
    Simplex,
    Smooth,
    Specific,
    Thresholds,
)
from bayesreg.terms.base import Target
from bayesreg.terms.population import total_offset

_INTERCEPT_PRIOR = "student_t(3, {location}, {spread})"
_SD_PRIOR = "student_t(3, 0, {spread})"


@dataclass(frozen=True)
class TermMaker:
    outcome: Outcome
    left: Left
    rights: dict[str, Right]
    """By parameter, with the main formula's under "mu"."""
    y: Floats
    table: Table
    products: Products
    knots: Mapping[str, Sequence[float]]
    numbers: Iterator[int]
    """For terms that a formula can have several of."""

    @property
    def family(self) -> Family:
        return self.outcome.family

    @cached_property
    def _row_weights(self) -> Floats | None:
        """The number of observations that each row stands for, or None if that is uniform."""
        return self.outcome.count_row_observations(self.table)

    @property
    def _counted_rows(self) -> slice | NDArray[np.bool_]:
        return slice(None) if self._row_weights is None else self._row_weights > 0

    def terms(self) -> Iterator[AnyTerm]:
        """Each comes after those whose slots it needs."""
        linear = [target for target in self.targets if not self._right(target).arithmetic]
        populations = [self._population(target) for target in linear]
        yield from self._thresholds(populations)
        yield from populations
        yield from self._without_formulas()
        for target in linear:
            yield from self._further(target, self._right(target))
        yield from self._imputed()
        yield from self._nonlinear()
        for target in linear:
            if calls := self._right(target).of_kind("serial"):
                yield make_serial(calls, target, self.outcome, self.table)

    def uses(self) -> Iterator[Use]:
        for target in self.targets:
            for bar in self._right(target).bars:
                yield Use(bar, target, self._switch(target, "cmc"), self._sd_prior(target))

    @property
    def targets(self) -> list[Target]:
        """The parameters that have a formula."""
        means, auxiliary = self._means(), self.family.definition.auxiliary
        others = [
            x.name for x in auxiliary if x.links and (self.left.keeps_sigma or x.name != "sigma")
        ]
        used = {
            name for x in self.rights.values() if x.arithmetic for name in x.arithmetic.parameters
        }
        nlpars = [name for name in self.rights if name in used]
        self._check_names([*(x.dpar for x in means if x.dpar != "mu"), *nlpars], others)
        return [
            *means,
            *(self._target(name, name) for name in others if name in self.rights),
            *(self._target("", f"nl{j}", name) for j, name in enumerate(nlpars, start=1)),
        ]

    def _target(self, dpar: str, slot: str, nlpar: str = "") -> Target:
        return Target(dpar, slot + self.outcome.suffix, self.outcome.resp, nlpar)

    def _means(self) -> list[Target]:
        """mu, or one for each component, or for each category but the reference."""
        response = self.outcome.response
        if self.family.definition.categories != "nominal":
            names = [f"mu{k + 1}" for k in range(len(self.family.components))] or ["mu"]
            return [self._target(name, name) for name in names]
        levels = [x for x, code in zip(response.categories, response.codes, strict=True) if code]
        names = ["mu" + re.sub(r"[\W_]", "", level) for level in levels]
        refuse_repeats(["mu", *names], "once symbols are removed, different categories")
        return [self._target(name, f"mu{code}") for code, name in enumerate(names, start=1)]

    def _check_names(self, only_formulas: list[str], fixable: list[str]) -> None:
        formulas = self.outcome.formulas
        for dpar in (*formulas.parts, *formulas.fixed):
            known = [*only_formulas, *fixable] if dpar in formulas.parts else fixable
            if dpar == "sigma" and not self.left.keeps_sigma:
                raise FormulaError(
                    "se() takes the place of sigma. To keep it, write se(x, sigma = TRUE)."
                )
            if dpar not in known:
                unused = " It is in no non-linear formula either." * bool(formulas.nonlinear)
                raise FormulaError(
                    f"{dpar!r} is not a parameter of the {self.family.family} family that can be set."
                    f"{suggestion(dpar, known)} It has {listing(known) or 'none'}.{unused}"
                )

    def _right(self, target: Target) -> Right:
        return self.rights.get(target.name, self.rights["mu"])

    def _switch(self, target: Target, name: str) -> bool:
        """`center` or `cmc`."""
        formulas = self.outcome.formulas
        if target.name not in formulas.parts:
            return getattr(formulas, name)
        return formulas.switches.get(target.name, {}).get(name, name == "cmc" or not target.nlpar)

    def _default(self, template: str, dpar: str, link: str = "", offset: float = 0) -> str:
        family = self.family.part_of(dpar)[0]
        is_labelled = self.outcome.response.categories not in ((), ("0", "1"))
        y = self.y * np.nan if is_labelled else self.y
        return filled(
            template, y[self._counted_rows], family.definition, link or family.link, offset
        )

    def _sd_prior(self, target: Target) -> str:
        return self._default(_SD_PRIOR, target.dpar)

    def _population(self, target: Target) -> Population:
        right = self._right(target)
        has_thresholds = target.dpar == "mu" and self.family.definition.categories == "ordinal"
        if has_thresholds and not right.population.intercept:
            raise FormulaError(
                "an ordinal model cannot lose its intercept: the thresholds are intercepts."
            )
        design = learn_design(right.population, self.table, cmc=self._switch(target, "cmc"))
        design = design.without_constant() if has_thresholds else design
        is_centred = right.population.intercept and self._switch(target, "center")
        weights = self._row_weights
        means = np.average(design.matrix(self.table), 0, weights) if design.names else np.empty(0)
        means *= is_centred
        offsets, prior = tuple(map(deparse, right.offsets)), None
        if is_centred and not has_thresholds:
            means[0] = 0
            offset = total_offset(offsets, self.table)[self._counted_rows].mean()
            prior = self._intercept_prior(target, float(offset))
        return Population(target, design, tuple(means.tolist()), prior, offsets)

    def _intercept_prior(self, target: Target, offset: float) -> str:
        if target.nlpar:
            return ""
        slot = self.outcome.own(target.slot)
        link = self.family.link_of(slot)
        for each in self.family.definition.auxiliary:
            if each.name == slot:
                template = each.prior if link == "identity" else each.linked_prior
                return self._default(template, slot, link)
        special = self.family.part_of(slot)[0].definition.intercept_priors or {}
        return self._default(special.get(link, _INTERCEPT_PRIOR), slot, link, offset)

    def _thresholds(self, populations: list[Population]) -> Iterator[Thresholds]:
        if self.family.definition.categories == "ordinal":
            linear = (each for each in populations if each.target.dpar == "mu")
            yield Thresholds(
                len(self.outcome.response.categories) - 1,
                self._default(_INTERCEPT_PRIOR, "mu"),
                self.family.definition.has_ordered_thresholds,
                {
                    x: mean
                    for mu in linear
                    for x, mean in zip(mu.design.names, mu.means, strict=True)
                },
                self.outcome.resp,
                self.outcome.suffix,
            )

    def _without_formulas(self) -> Iterator[Scalar | Simplex]:
        weights = [f"{THETA}{k + 1}" for k in range(len(self.family.components))]
        for each in self.family.definition.auxiliary:
            if each.name not in (*self.rights, *weights):
                yield self._scalar(each)
        if weights:
            yield from self._weights(weights)

    def _weights(self, names: list[str]) -> Iterator[Scalar | Simplex]:
        """Their slots hold logarithms, up to a constant."""
        outcome, left = self.outcome, [name for name in names if name not in self.rights]
        fixed = [outcome.formulas.fixed[x] for x in names if x in outcome.formulas.fixed]
        if len(fixed) == len(names) and min(fixed) > 0:
            yield from (
                self._fixed(x, float(np.log(w)), False) for x, w in zip(names, fixed, strict=True)
            )
        elif fixed or len(left) not in (1, len(names)):
            raise FormulaError(
                f"of {listing(names)}, either all have fixed values above 0, or all but one have "
                "formulas, or none has either."
            )
        elif len(left) == 1:
            yield self._fixed(left[0], 0.0, False)
        else:
            keys = tuple(Key(name, resp=outcome.resp) for name in names)
            slots = tuple(name + outcome.suffix for name in names)
            yield Simplex(THETA, Key(THETA, resp=outcome.resp), keys, slots)

    def _fixed(self, name: str, value: float, is_reported: bool = True) -> Scalar:
        resp, suffix = self.outcome.resp, self.outcome.suffix
        return Scalar(name, f"constant({value!r})", "", "", True, is_reported, resp, (suffix,))

    def _scalar(self, parameter: Auxiliary) -> Scalar:
        name, outcome = parameter.name, self.outcome
        if name == "sigma" and not self.left.keeps_sigma:
            return self._fixed(name, 0.0)
        value = outcome.formulas.fixed.get(name, parameter.fixed)
        if value is None:
            prior = self._default(parameter.prior, name, "identity")
            bounds = parameter.lb, parameter.ub
            return Scalar(name, prior, *bounds, resp=outcome.resp, suffixes=(outcome.suffix,))
        # brms bounds nu by 1 only where it is estimated.
        lower = min(read_bound(parameter.lb or "-Inf"), 0)
        upper = read_bound(parameter.ub or "Inf", outcome.min_y)
        if not (lower < value < upper or (name, value) == ("ndt", 0)):
            raise FormulaError(
                f"{name} must lie between {lower:g} and {upper:g}, so it cannot be {value:g}."
            )
        return self._fixed(name, value, is_reported=bool(parameter.links))

    def _further(self, target: Target, right: Right) -> Iterator[AnyTerm]:
        table, sd_prior = self.table, self._sd_prior(target)
        splines = [
            spline
            for call in right.of_kind("smooth")
            for spline in learn_splines(call, table, knots=self.knots)
        ]
        for spline in identifiable(splines, table):
            yield Smooth(target, next(self.numbers), spline, sd_prior)
        for call in right.of_kind("process"):
            yield from make_processes(call, target, self.numbers, sd_prior, table)
        for call in right.of_kind("specific")[:1]:
            if target.dpar != "mu" or self.family.definition.categories != "ordinal":
                raise call.error("cs() is for the main formula of an ordinal family.")
            if shared := set(right.specific.terms) & set(right.population.terms):
                raise min(shared, key=len)[0].error(
                    "this is both in cs() and outside it. Keep one."
                )
            design = learn_design(right.specific, table).without_constant()
            if not design.names:
                raise call.error("cs() needs a predictor.")
            count = len(self.outcome.response.categories) - 1
            yield Specific(target, design, count, self.outcome.suffix)
        yield from self.products.make(right.products, target)

    def _imputed(self) -> Iterator[Imputed]:
        if not self.left.is_imputed:
            return
        outcome, support, is_seen = self.outcome, self.family.definition.support, ~np.isnan(self.y)
        if not is_seen.any():
            raise self.left.response.error("this is missing in every row.", DataError)
        scale = IMPUTED_SCALES[support.lower, support.upper]
        free = LINKS[scale].forward(self.y[is_seen])
        yield Imputed(
            outcome.resp,
            outcome.suffix,
            outcome.response.expression,
            deparse(self.left.noise) if self.left.noise else "",
            tuple(np.flatnonzero(~is_seen | bool(self.left.noise)).tolist()),
            scale,
            float(free.mean()),
            3 * float(free.std()) or 1.0,
        )

    def _nonlinear(self) -> Iterator[Nonlinear]:
        targets = {target.name: target for target in self.targets}
        forms = {name: x for name, own in targets.items() if (x := self._right(own).arithmetic)}
        try:
            order = list(
                TopologicalSorter({k: x.parameters for k, x in forms.items()}).static_order()
            )
        except CycleError as error:
            raise FormulaError(
                f"the formulas of {listing(error.args[1][1:])} depend on each other."
            ) from None
        for name in filter(forms.__contains__, order):
            slots = tuple(targets[each].slot for each in forms[name].parameters)
            columns = tuple(map(deparse, forms[name].columns))
            yield Nonlinear(targets[name], forms[name].form, slots, columns)
