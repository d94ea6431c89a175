"""A model with everything that was learned from its data. It is saved with the fit."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from bayesreg import arguments
from bayesreg.design.names import collation_key
from bayesreg.design.table import Learned, Table
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, FormulaError, PriorError, listing
from bayesreg.families.registry import Family
from bayesreg.formula.model_formula import Formula, Multivariate
from bayesreg.priors import shrinkage
from bayesreg.priors.aliases import KeyComponents, find_aliases
from bayesreg.priors.density import Density
from bayesreg.priors.joint import JointPrior
from bayesreg.priors.keys import COEFFICIENTS, Key
from bayesreg.priors.resolution import PriorRows
from bayesreg.priors.statements import Prior
from bayesreg.specification.interactions import collect_key_components
from bayesreg.specification.outcome import Outcome
from bayesreg.specification.response import Response
from bayesreg.terms import (
    AnyTerm,
    Group,
    Nonlinear,
    PartialCorrelations,
    Population,
    Shrinkage,
    Thresholds,
)
from bayesreg.terms.base import Arrays, Given, Target, Term, Variable
from bayesreg.terms.correlations import Correlations

UNLABELLED = "unlabelled"
"""The variable that holds the parameters for which brms has no name."""
# There is one of these for each level, row, coefficient or basis function, so summaries omit them.
_MANY = ("sdb", "sdbs", "sdbsp", "r", "s", "zgp", "Ymi", "Yl", "Xme")
# brms's order. The family's own parameters, such as sigma, take the place of "".
_CLASS_ORDER = (
    *(*COEFFICIENTS, "sd", "cor", "sds", "sdgp", "lscale", "ar", "ma", ""),
    *("hs_global", "hs_slab", "R2D2_R2", "R2D2_tau2", "Intercept"),
    *("rescor", "simo", "meanme", "sdme", "corme", *_MANY),
)


class Specification(Struct, frozen=True, dict=True, omit_defaults=True):
    outcomes: tuple[Outcome, ...]
    terms: tuple[AnyTerm, ...]
    learned: Learned
    priors: tuple[Prior, ...]
    """The user's."""
    size: int = 0
    """The number of rows that its terms and default priors were made from."""
    knots: dict[str, tuple[float, ...]] = {}
    focus: tuple[int, ...] = ()
    """The responses that a result is asked for, if not all. It is never saved."""
    has_dropped_rows: bool = False
    """Whether the fit lacks rows of its data, which a series would count as time steps."""

    # Responses

    def focused(self, resp: object) -> Specification:
        if resp is None:
            return self
        names = [each.resp for each in self.outcomes]
        if len(names) == 1:
            raise ArgumentError("resp is for models with several responses.")
        chosen = (arguments.choice("resp", x, names) for x in arguments.texts("resp", resp))
        return replace(self, focus=tuple(dict.fromkeys(map(names.index, chosen))))

    @property
    def in_focus(self) -> list[Outcome]:
        return [self.outcomes[j] for j in self.focus] or list(self.outcomes)

    @property
    def outcome(self) -> Outcome:
        """The one response. Whatever knows of only one ends here if there are several."""
        if len(names := [each.resp for each in self.in_focus]) > 1:
            raise ArgumentError(
                f"this needs a single response, and the model has {listing(names)}. Choose one with "
                "resp=, where the function takes that."
            )
        return self.in_focus[0]

    @property
    def family(self) -> Family:
        return self.outcome.family

    @property
    def response(self) -> Response:
        return self.outcome.response

    @property
    def has_rescor(self) -> bool:
        return any(isinstance(x, PartialCorrelations) and x.slots for x in self.terms)

    def formula(self, expanded: bool = False, families: bool = False) -> Formula | Multivariate:
        each = tuple(
            Formula(x.expanded if expanded else x.formulas, x.family if families else None)
            for x in self.outcomes
        )
        return each[0] if len(each) == 1 else Multivariate(each, self.has_rescor)

    @property
    def design(self) -> tuple[object, ...]:
        """It is equal for formulas that say the same in other words."""
        return self.has_rescor, *(each.expanded for each in self.outcomes)

    @property
    def lines(self) -> list[str]:
        return [line for each in self.outcomes for line in each.formulas.lines]

    def outcome_of(self, slot: str) -> Outcome:
        return next(each for each in self.outcomes if each.has(slot))

    def link_of(self, target: Target) -> str:
        outcome = self.outcome_of(target.slot)
        return "identity" if target.nlpar else outcome.family.link_of(outcome.own(target.slot))

    def observed(self, table: Table) -> dict[str, Floats]:
        return self.outcome.observed(table)

    def table(self, rows: pd.DataFrame) -> Table:
        """A fit's own data, read as in training."""
        return Table(rows, self.learned, training=False, optional=set(rows.columns), is_own=True)

    # Terms

    def of_kind[T](self, kind: type[T]) -> list[T]:
        return [term for term in self.terms if isinstance(term, kind)]

    @property
    def populations(self) -> list[Population]:
        """One for each parameter that has a linear formula."""
        return self.of_kind(Population)

    @property
    def groups(self) -> list[Group]:
        return self.of_kind(Group)

    @property
    def targets(self) -> list[Target]:
        """The parameters that have a formula."""
        targets = [x.target for x in self.terms if isinstance(x, Population | Nonlinear)]
        return sorted(
            targets, key=lambda x: (self.outcomes.index(self.outcome_of(x.slot)), x.dpar != "mu")
        )

    @property
    def is_bound_to_rows(self) -> bool:
        return any(term.is_bound_to_rows for term in self.terms)

    @property
    def extensions(self) -> list[str]:
        """What it has beyond a generalised linear multilevel model of one response."""
        found = {
            "several responses": len(self.outcomes) > 1,
            "mixtures": any(each.family.components for each in self.outcomes),
            "compositions": any(each.family.definition.is_composition for each in self.outcomes),
            "mm()": any(group.membership for group in self.groups),
            "gr() with by or cov": any(group.stratum or group.covariance for group in self.groups),
            **{term.feature: bool(term.feature) for term in self.terms},
        }
        return [name for name, is_there in found.items() if is_there]

    def behind(self, slots: Collection[str]) -> set[str]:
        """These slots, and all that their terms need."""
        found = set(slots)
        for term in reversed([term for term in self.terms if term.needs]):
            found.update(() if found.isdisjoint(term.slots) else term.needs)
        return found

    def given(self, term: Term, values: Any, xp: Any = np, arrays: Arrays | None = None) -> Given:
        """From values of `parameters` along the last axis."""
        own = {role: values[..., self.positions(keys)] for role, keys in term.uses.items()}
        return Given(own, term.constants | (arrays or {}), term.form, xp)

    # Parameters

    @cached_property
    def parameters(self) -> list[Key]:
        """Those of all terms, as one vector."""
        return [key for term in self.terms for key in term.parameters]

    def positions(self, keys: Iterable[Key]) -> NDArray[np.intp]:
        return np.array([self._position[key] for key in keys], np.intp)

    @cached_property
    def _position(self) -> dict[Key, int]:
        return {key: j for j, key in enumerate(self.parameters)}

    @cached_property
    def sequences(self) -> list[NDArray[np.intp]]:
        """The positions of each run that has to increase: thresholds, or a mixture's intercepts."""
        runs = [term.parameters for term in self.of_kind(Thresholds) if term.is_ordered]
        for outcome in (each for each in self.outcomes if each.family.is_ordered):
            numbers = range(1, len(outcome.family.components) + 1)
            keys = [Key("Intercept", resp=outcome.resp, dpar=f"mu{k}") for k in numbers]
            if not all(key in self._position for key in keys):
                raise FormulaError(
                    "a mixture is ordered by its centred intercepts, and a component has none. "
                    'Pass order="none" to mixture(), and tell the components apart by their priors.'
                )
            runs.append(tuple(keys))
        return [self.positions(run) for run in runs]

    @cached_property
    def ordered(self) -> NDArray[np.intp]:
        return np.concatenate([np.empty(0, np.intp), *self.sequences])

    @cached_property
    def variables(self) -> list[Variable]:
        return sorted((variable for term in self.terms for variable in term.variables), key=_rank)

    @cached_property
    def keys(self) -> list[Key]:
        """Of what a summary could show, in brms's order: centred intercepts before slopes."""
        keys = [key for each in self.variables if each.class_ not in _MANY for key in each.keys]
        return sorted(
            keys, key=lambda key: key.class_ != "b" or not key.is_intercept or bool(key.nlpar)
        )

    @cached_property
    def key_components(self) -> dict[Key, KeyComponents]:
        return collect_key_components(self.terms, self.outcomes)

    def find_aliases(self, text: str) -> dict[Key, Key]:
        """Map the keys of interactions as `text` orders them, such as `z:x`, to the model's keys."""
        return find_aliases(self.key_components, text) if ":" in text else {}

    def resolve_aliases(self, priors: Sequence[Prior]) -> list[Prior]:
        """Return `priors` with their keys in the model's order of variables and normal form."""
        priors = [
            row
            if row.key in self.default_priors.rows
            else replace(row, key=Key(*(normalize("NFC", cell) for cell in row.key)))
            for row in priors
        ]
        aliases = self.find_aliases(" ".join(f"{row.key.coef} {row.key.group}" for row in priors))
        return [replace(row, key=aliases.get(row.key, row.key)) for row in priors]

    @cached_property
    def unlabelled(self) -> list[Key]:
        labelled = {key for variable in self.variables for key in variable.keys}
        pairs = zip(self.parameters, self.joint_prior.fixed, strict=True)
        return [key for key, is_fixed in pairs if not is_fixed and key not in labelled]

    def report(self, values: Any, xp: Any = np) -> dict[str, Any]:
        """The variables that follow from values of `parameters` along the last axis, by name."""
        return {
            name: array
            for term in self.terms
            for name, array in term.report(self.given(term, values, xp)).items()
        }

    def labelled(self, reported: Mapping[str, Floats]) -> dict[str, Floats]:
        """A view of each cell of the reported variables, under brms's names and in its order."""
        cells: dict[str, Floats] = {}
        for variable in self.variables:
            if (array := reported.get(variable.name)) is not None:
                leading = array.shape[: array.ndim - len(variable.coordinates)]
                cells |= zip(
                    variable.labels, np.moveaxis(array.reshape(*leading, -1), -1, 0), strict=True
                )
        return {key.label: cells[key.label] for key in self.keys if key.label in cells} | cells

    # Priors

    @cached_property
    def default_priors(self) -> PriorRows:
        def place(key: Key) -> list[Any]:
            return [
                *map(
                    collation_key, (key.resp, key.dpar, key.nlpar, key.class_, key.group, key.coef)
                )
            ]

        rows = {row.key: row for term in self.terms for row in term.default_priors()}
        lowest = {each.resp: each.min_y for each in self.outcomes}
        return PriorRows({key: rows[key] for key in sorted(rows, key=place)}, lowest)

    @cached_property
    def prior_rows(self) -> PriorRows:
        return self.default_priors.merged(self.priors)

    @cached_property
    def prior_keys(self) -> list[Key]:
        """The row behind each parameter."""
        return [key for term in self.terms for key in term.prior_keys]

    @cached_property
    def joint_prior(self) -> JointPrior:
        return JointPrior([x for term in self.terms for x in term.densities(self.prior_rows)])

    def correlations(self, group: Group) -> Correlations:
        has_any = group.correlated.any()
        prior = (
            self.prior_rows.density(Key("cor", group=group.name))
            if has_any
            else Density("lkj", (1,))
        )
        return Correlations(group.correlated, prior.arguments[0])

    @cached_property
    def tags(self) -> list[str]:
        """For each parameter, the tag of the row that its prior comes from."""
        lineages = (
            [self.prior_rows.rows.get(each) for each in key.lineage] for key in self.prior_keys
        )
        return [next((row.tag for row in rows if row and row.prior), "") for rows in lineages]

    def with_priors(self, priors: Sequence[Prior]) -> Specification:
        """Checked, and with the parameters that shrinkage priors bring."""
        terms = tuple(term for term in self.terms if not isinstance(term, Shrinkage))
        model = replace(self, terms=terms, priors=tuple(priors))
        if further := tuple(model._shrinkage()):
            model = replace(model, terms=terms + further)
        model._check()
        return model

    def _shrinkage(self) -> Iterator[Shrinkage]:
        rows = self.prior_rows
        for target in (term.target for term in self.populations):
            if (row := target.key("b")) not in rows.rows:
                continue
            if (density := rows.read(row, rows.rows[row].prior)).name not in shrinkage.DEFAULTS:
                continue
            pairs = zip(self.parameters, self.prior_keys, strict=True)
            own = [(key, each) for key, each in pairs if each.lineage[-1] == row]
            if any(
                x.class_ == "bcs" or rows.rows[y] != self.default_priors.rows[y] for x, y in own
            ):
                raise PriorError(
                    f"{density.name}() covers all coefficients of its formula, so none can have a "
                    "prior or bounds of its own, or be in cs()."
                )
            sigma = Key("sigma", resp=target.resp)
            is_scaled = (
                density.arguments[-1] and target.dpar in ("mu", "") and sigma in self._position
            )
            is_scaled = is_scaled and rows.density(sigma).arguments != (0.0,)
            keys = tuple(
                sorted((key for key, _ in own), key=lambda x: COEFFICIENTS.index(x.class_))
            )
            unit = (sigma,) if is_scaled else ()
            yield Shrinkage(target, density.name, density.arguments, keys, unit, self.size)

    def _check(self) -> None:
        """Raise now for what only shows once all terms and priors are known."""
        increasing = self.joint_prior[self.ordered]
        if (increasing.bounded | increasing.fixed).any():
            raise PriorError(
                "ordered thresholds, and the intercepts of an ordered mixture, cannot have bounds, "
                "or constant or bounded priors."
            )
        seen: dict[str, Key] = {}
        for key in self.keys:
            if (other := seen.setdefault(key.label, key)) is not key:
                raise FormulaError(
                    f"the parameters with {other.arguments} and with {key.arguments} would both be "
                    f"named {key.label!r}. Rename a column."
                )


def _rank(variable: Variable) -> int:
    return _CLASS_ORDER.index(variable.class_ if variable.class_ in _CLASS_ORDER else "")
