"""The columns of a fit's data as things to vary or to hold fixed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, permutations
from math import prod
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.design.frames import Header
from bayesreg.design.matrix import Part
from bayesreg.design.table import Learned, columns_in
from bayesreg.effects.domain import Domain
from bayesreg.effects.time_units import TimeUnit
from bayesreg.effects.transformations import (
    LogScale,
    Recoding,
    find_scale,
    is_recoding,
    list_varying_names,
)
from bayesreg.effects.variable import Variable
from bayesreg.effects.weights import compute_row_weights
from bayesreg.errors import ArgumentError, listing, suggestion
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import name_text
from bayesreg.formula.syntax import Name, Node
from bayesreg.record import Record
from bayesreg.results import quantities
from bayesreg.results.data_sets import stack_frames
from bayesreg.results.group_effects import kept_effects
from bayesreg.results.predictor import slots_of
from bayesreg.terms import Group, Population, Special
from bayesreg.terms.base import Term

MAX_GRID = 100_000
_CANDIDATE_COUNT = 51  # of quantiles to try if a mean is outside the domain


class Variables(dict[str, Variable]):
    """A row counts `weights()` times `trials()` times. `slot` is that of a chosen dpar or nlpar."""

    def __init__(self, fit: Record, slot: str | None = None) -> None:
        model = fit.model
        self.frames = [data_set.rows for data_set in fit.pooled_data] or [fit.rows]
        stacked_rows = stack_frames(self.frames)
        weights = compute_row_weights(fit, stacked_rows).mean(axis=0)
        # A prior-only model can have no weight at all.
        weights = weights if weights.any() else np.ones(len(weights))
        self.has_weight = weights > 0
        """For each row of `frames`."""
        self._rows, self.weights = stacked_rows[self.has_weight], weights[self.has_weight]
        terms = sorted(model.terms, key=lambda term: isinstance(term, Population), reverse=True)
        self.effects = [
            (term.slots[0], own)
            for term in terms
            for texts in term.effects_of
            if (own := self.columns_in(texts))
        ]
        """The slot and the columns of each population-level effect."""
        texts = [text for term in model.terms for text in term.expressions]
        self.predictors = list(
            dict.fromkeys(chain(self.columns_in(texts), *(x for _, x in self.effects)))
        )
        self.groups = list(dict.fromkeys(chain(*(group.columns for group in model.groups))))
        designs = (design for term in model.terms for design in term.designs)
        self.parts = [part for design in designs for term in design.terms for part in term]
        self.parts += [Part(text) for text in set(texts) - {part.expression for part in self.parts}]
        self.responses = self.columns_in(each.response.expression for each in model.outcomes)
        labels = {name for term in model.terms for name in term.label_columns}
        steps = self.columns_in(
            x.expression for term in model.of_kind(Special) for x in term.monotonic
        )
        strata = (parse(group.stratum.expression) for group in model.groups if group.stratum)
        stratum_columns = {node.name for node in strata if isinstance(node, Name)}
        stratum_columns -= {name for _, names in self.effects for name in names}
        truncated = (
            x.response for x in model.in_focus if x.response.additions.keys() & {"lb", "ub"}
        )
        self._count_columns = self.columns_in(
            chain(*(x.expressions(["trials"]) for x in truncated))
        )
        """The trials that `per_trial` keeps, which must be whole numbers."""

        def list_terms_behind(slots: Iterable[str]) -> list[Term]:
            needed_slots = model.behind(list(slots))
            return [term for term in terms if not needed_slots.isdisjoint(term.slots)]

        family_terms = list_terms_behind(chain(*(slots_of(model, x) for x in model.in_focus)))
        main_terms = list_terms_behind([slot] if slot else quantities.means_of(fit).values())
        self.domain = Domain(main_terms if slot else family_terms, model.learned, self._rows)
        # Where formulas transform a column differently, that of the result's parameter decides.
        uses = [self._find_uses(subset) for subset in (main_terms, family_terms, terms)]
        for name, column in self._rows.items():
            is_group = name in labels and name not in self.predictors
            is_coded = model.learned.get(f"levels of factor {name_text(name)}") is not None
            nodes = next((subset[name] for subset in uses if name in subset), [])
            time_unit = _find_time_unit(name, uses[-1].get(name, []), model.learned)
            is_factor = not (time_unit or column.dtype.kind in "if") or is_coded or is_group
            is_factor |= name in steps or name in stratum_columns
            variable = Variable(
                name, column, self.weights, len(self.frames), is_factor, is_group, name in steps
            )
            if not is_factor:
                if time_unit:  # dates become timestamps, like the values between them
                    times = pd.to_datetime(column) if column.dtype == object else column
                    variable = replace(variable, column=times, time_unit=time_unit)
                scale = find_scale(
                    name, nodes, self._rows, model.learned, variable.numbers, variable.from_numbers
                )
                is_unbounded = self.domain.allows_extrapolation(name, isinstance(scale, LogScale))
                variable = replace(variable, scale=scale, allows_extrapolation=is_unbounded)
            elif recoding_nodes := [node for node in nodes if is_recoding(node, name)]:
                recoding = Recoding(recoding_nodes[0], model.learned)
                is_shared = len(set(uses[-1][name])) == 1 and name not in labels
                if not isinstance(recoding.node, Name) and (
                    is_shared or len(recoding.apply(column).used_levels) == column.nunique()
                ):  # levels that another term distinguishes must not be merged
                    variable = replace(variable, recoding=recoding)
            self[name] = variable

    def _find_uses(self, terms: Sequence[Term]) -> dict[str, list[Node]]:
        """Return, by column, the expressions of `terms` that read it."""
        nodes_by_column: dict[str, list[Node]] = {}
        for term in terms:
            latent_expressions = term.latent.values() if isinstance(term, Special) else ()
            for text in (*term.expressions, *latent_expressions):
                for name in self.columns_in([text]):
                    nodes_by_column.setdefault(name, []).append(parse(text))
        return nodes_by_column

    def get_levels_table(self, names: Sequence[str]) -> pd.DataFrame:
        """Return these columns in the rows of positive weight, with the values in their `levels`."""
        return pd.DataFrame({name: self[name].merged_column.to_numpy() for name in names})

    def columns_in(self, expressions: Iterable[str]) -> list[str]:
        return columns_in(expressions, self._rows.columns)

    def named(self, name: object, argument: str, among: Sequence[str] | None = None) -> Variable:
        known = list(self if among is None else dict.fromkeys(among))
        if name not in (header := Header(known)):
            raise ArgumentError(
                f"{argument} names {name!r}, which is not one of {listing(known, 20) or 'none'}."
                f"{suggestion(str(name), known)}"
            )
        return self[known[header.find_index(str(name))]]

    def given(self, values: object, argument: str) -> dict[str, list[Any]]:
        """A dict from columns to a value, a list, or a function of the column."""
        if not isinstance(values, Mapping | None):
            raise arguments.invalid(argument, "a dict from columns to their values", values)
        among = [name for name in self if name in self.predictors or name not in self.responses]
        pairs = (
            (self.named(name, argument, among), value) for name, value in (values or {}).items()
        )
        return {variable.name: variable.checked(value, argument) for variable, value in pairs}

    def parents(self, inner: str, outer: str) -> dict[Any, Any] | None:
        """The level of `outer` at each level of `inner`, if that is nested in it."""
        pairs = self.get_levels_table([inner, outer]).drop_duplicates()
        return (
            dict(zip(pairs[inner], pairs[outer], strict=True)) if pairs[inner].is_unique else None
        )

    def filled(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With every other column at its typical value."""
        rest = {name: each.typical for name, each in self.items() if name not in frame}
        rest |= {name: np.ceil(rest[name]) for name in self._count_columns if name in rest}
        return pd.concat([frame, pd.DataFrame(rest, frame.index)], axis=1)

    def fill_within_domain(self, frame: pd.DataFrame, curve_ids: Any = None) -> pd.DataFrame:
        """Return `filled(frame)`, without the rows outside the domain if each curve keeps some.

        Rows with equal `curve_ids` form a curve, and by default each row is one. If a typical value
        puts a whole curve outside the domain, the nearest quantile that does not replaces it. If
        there is none, all rows are returned, and predicting them raises the term's error.
        """
        grid = self.filled(frame)
        curve_ids = np.arange(len(grid)) if curve_ids is None else np.asarray(curve_ids)

        def generate_candidates() -> Iterator[pd.DataFrame]:
            yield grid
            for variable in (self[name] for name in self.predictors if name not in frame):
                if not variable.is_factor and self.domain.restricts(variable.name):
                    values = variable.compute_quantiles(np.linspace(0, 1, _CANDIDATE_COUNT))
                    typical = variable.typical
                    for value in sorted(dict.fromkeys(values), key=lambda x: abs(x - typical)):
                        yield grid.assign(**{variable.name: value})

        for candidate in generate_candidates():
            is_valid = self.domain.find_valid_rows(candidate)
            if np.isin(curve_ids, curve_ids[is_valid]).all():
                return candidate[is_valid].reset_index(drop=True)
        return grid


def _find_time_unit(name: str, nodes: Sequence[Node], learned: Learned) -> TimeUnit | None:
    """Return the unit of column `name` if the model reads it as times. `nodes` are its uses."""
    if not (times := learned.get(f"times of {name_text(name)}")):
        return None
    is_whole_days = bool(nodes) and not any(
        name in list_varying_names(node, "as.Date") for node in nodes
    )
    return TimeUnit(times["kind"], times["zone"], is_whole_days)


def crossed(values: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """All combinations, with the last column varying fastest."""
    shape = [len(own) for own in values.values()]
    if (size := prod(shape)) > MAX_GRID:
        raise ArgumentError(
            f"the combinations of {listing(values)} make {size:,} rows, and the limit is "
            f"{MAX_GRID:,}. Fix some of them at fewer values."
        )
    picks = np.indices(shape).reshape(len(shape), size)
    columns = zip(values.items(), picks, strict=True)
    return pd.DataFrame(
        {name: pd.Series(own).array[pick] for (name, own), pick in columns}, range(size)
    )


def per_trial(fit: Record, variables: Variables, given: Iterable[str]) -> tuple[Record, list[str]]:
    """The fit with one trial in each row unless the user has set them, and the columns now unused.

    A truncated count keeps its trials, since its bounds refer to them.
    """
    outcomes, unused = list(fit.model.outcomes), []
    set_columns = set(given) - set(variables.predictors)
    for outcome in fit.model.in_focus:
        additions = outcome.response.additions
        columns = variables.columns_in(outcome.response.expressions(["trials"]))
        is_truncated = not additions.keys().isdisjoint({"lb", "ub"})
        if "trials" in additions and set_columns.isdisjoint(columns) and not is_truncated:
            response = msgspec.structs.replace(
                outcome.response, additions=additions | {"trials": "1"}
            )
            outcomes[outcomes.index(outcome)] = msgspec.structs.replace(outcome, response=response)
            unused += [name for name in columns if name not in variables.predictors]
    if outcomes == list(fit.model.outcomes):
        return fit, unused
    return replace(fit, model=msgspec.structs.replace(fit.model, outcomes=tuple(outcomes))), unused


def check_groups_count(
    fit: Record, variables: Variables, names: Iterable[str], re_formula: object
) -> list[Group]:
    """The groups whose effects are kept. Setting any other grouping column would change nothing."""
    slots = [slot for group in fit.model.groups for slot in group.slots]
    kept = [group for group, _ in kept_effects(fit, re_formula, slots)]
    for name in names:
        is_kept = any(name in group.columns for group in kept)
        if name in variables.groups and variables[name].is_group and not is_kept:
            raise ArgumentError(f"{name} is a grouping factor, so it needs re_formula=None.")
    return kept


def with_parents(grid: pd.DataFrame, variables: Variables, groups: list[Group]) -> pd.DataFrame:
    """With the grouping columns filled in that a nested one implies."""
    given = [name for name in variables.groups if grid[name].notna().any()]
    for group in groups:
        for inner, outer in permutations(group.columns, 2):
            is_open = inner in given and grid[outer].isna().all()
            if is_open and (parents := variables.parents(inner, outer)):
                grid = grid.assign(**{outer: grid[inner].astype(object).map(parents)})
    complete = [x.columns for x in groups if grid[list(x.columns)].notna().any().all()]
    for name in given:
        if variables[name].is_group and not any(name in columns for columns in complete):
            whole = next(group.name for group in groups if name in group.columns)
            raise ArgumentError(f"{name} only counts within {whole}. Set the rest of that too.")
    return grid
