"""Evaluate a fit's terms on any rows, a block of rows at a time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict

import msgspec
import numpy as np
from numpy.typing import NDArray

from bayesreg import arguments
from bayesreg.design.table import Table, columns_in
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, DataError, listing
from bayesreg.limits import check_memory
from bayesreg.model.pieces import ROW_CONSTANTS
from bayesreg.model.structure import kernel_order, observation_of
from bayesreg.model.totals import BlockTotals
from bayesreg.record import Record
from bayesreg.results import draws, latent_values
from bayesreg.results.data_sets import DataSetDraws, check_rows_aligned, join_blocks, split_draws
from bayesreg.results.group_effects import GroupEffects, kept_effects
from bayesreg.results.new_data import read_new_data
from bayesreg.results.true_values import Counterfactual, MeasuredSet
from bayesreg.specification import additions
from bayesreg.specification.outcome import Outcome
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group, Imputed, Measured, Serial, Thresholds
from bayesreg.terms.base import Arrays, Given, Term, add_to
from bayesreg.terms.latent import RESPONSE
from bayesreg.terms.partial_correlations import Triangle

if TYPE_CHECKING:
    from bayesreg.model.pointwise import Joint, Pointwise

_IN_SAMPLE = "a prediction of the fitted rows"
OBSERVED_DATA = ("y", "sdy", *additions.NAMES)
"""The names of all of a response's data. "sdy" holds the errors in `y | mi(sdy)`."""
_CELLS_IN_CACHE = 150_000
_COPIES = 6  # of draws x rows, while terms that link the rows are added up


class Options(TypedDict, total=False):
    """What all predictions take. `posterior_epred` describes them."""

    re_formula: str | bool | float | None
    allow_new_levels: bool
    sample_new_levels: str
    ndraws: int | None
    draw_ids: int | Sequence[int] | NDArray[np.integer] | None
    seed: int | None
    resp: str | Sequence[str] | None
    nlpar: str | None
    incl_autocor: bool


def repeatable(fit: Record, options: Any) -> Options:
    """With the fit's own seed unless there is another, so that a report always shows the same."""
    return options | ({"seed": fit.settings.seed} if options.get("seed") is None else {})


class Predictor:
    def __init__(
        self,
        fit: Record,
        newdata: object,
        slots: Collection[str],
        data: Collection[str],
        options: Options,
        *,
        only: Sequence[Term] = (),
        imputing: tuple[str, ...] = (),
        entropy: int | None = None,
        is_integrated: bool = False,
    ) -> None:
        """Only the columns behind these `slots` and these names of the response's `data` are read.

        With `only`, no other terms count. `imputing` are the responses that wait for this prediction.
        Predictors with one `entropy` share the effects of new levels. With `is_integrated`, an
        `Integrator` handles `mi(sdy)`, so true values are not drawn here.
        """
        arguments.supported(options, Options.__annotations__)
        self.fit, self.model = fit, fit.model
        self.generator = arguments.generator(options.get("seed"))
        self.chosen = chosen_draws(draws.ndraws(fit), options, self.generator)
        self._entropy = int(self.generator.integers(2**63)) if entropy is None else entropy
        self._observations = {x.suffix: observation_of(fit.model, x) for x in fit.model.outcomes}
        self._counterfactual = newdata if isinstance(newdata, Counterfactual) else None
        self._newdata = self._counterfactual.frame if self._counterfactual else newdata
        self._options: Options = options | {"ndraws": None, "draw_ids": self.chosen + 1}
        self._imputing, self._is_integrated = imputing, is_integrated
        self._residual_factors: dict[tuple[str, ...], Triangle] = {}
        allow_new = arguments.flag("allow_new_levels", options.get("allow_new_levels", False))
        terms = only or self._terms(slots, options)
        self.latent_terms = [term for term in terms if isinstance(term, Measured | Imputed)]
        self.kept_effects = [] if only else kept_effects(fit, options.get("re_formula"), slots)
        self.table = self._read_table(data, terms, allow_new)
        self.observed = [self._read_response(outcome, data) for outcome in self.model.in_focus]
        self._plain = [(term, self._given(term), self._read_arrays(term)) for term in terms]
        rule = options.get("sample_new_levels", "gaussian")
        self._groups = GroupEffects(
            fit, self.kept_effects, self.table, self.chosen, allow_new, rule, self._entropy
        )
        self._data_set_predictors: dict[DataSetDraws, Predictor] = {}
        if newdata is None and fit.data_sets > 1:
            check_rows_aligned(fit, _IN_SAMPLE)
            self._data_set_predictors = {
                part: Predictor(part.fit, None, slots, data, part.options, only=only)
                for part in split_draws(fit, self.chosen, options, _IN_SAMPLE).values()
            }

    # Data

    @property
    def data(self) -> dict[str, Floats]:
        """Of the one response."""
        data = self.get_data(self.model.outcome)
        if self._data_set_predictors:
            columns = columns_in(self.model.response.expressions(data), self.fit.rows.columns)
            self.fit.check_shared_columns(columns, "a comparison with the observed response")
        return data

    def get_data(self, outcome: Outcome) -> dict[str, Floats]:
        return self.observed[self.model.in_focus.index(outcome)]

    def _list_noisy_terms(self, data: Collection[str]) -> dict[str, Imputed]:
        """Return the responses in focus whose `sdy` is among `data`, by suffix."""
        suffixes = [outcome.suffix for outcome in self.model.in_focus if "sdy" in data]
        return {
            x.suffix: x for x in self.model.of_kind(Imputed) if x.noise and x.suffix in suffixes
        }

    def _read_table(self, data: Collection[str], terms: Sequence[Term], allow_new: bool) -> Table:
        if self._newdata is None or isinstance(self._newdata, Table):
            return self._newdata or self.fit.table
        # These copies read the column of errors without that of the response.
        noisy_terms = self._list_noisy_terms(data).values()
        terms = [*terms, *(msgspec.structs.replace(x, expression=x.noise) for x in noisy_terms)]
        effects, columns = self.kept_effects, list(self.fit.rows.columns)
        return read_new_data(self._newdata, self.model, data, terms, effects, allow_new, columns)

    def _read_response(self, outcome: Outcome, names: Collection[str]) -> dict[str, Floats]:
        data = outcome.response.data(self.table, outcome.family, names)
        if term := self._list_noisy_terms(names).get(outcome.suffix):
            is_required = ~np.isnan(data["y"]) if "y" in data else np.False_
            data["sdy"] = term.read_errors(self.table, is_required)
        return data

    def _read_arrays(self, term: Term) -> Arrays:
        is_set = self._counterfactual and isinstance(term, Measured)
        return {} if is_set else term.arrays(self.table)

    # Terms

    def find_inputs(self, outcomes: Sequence[Outcome]) -> set[str]:
        """Return all slots that the distributions of `outcomes` depend on."""
        return self.model.behind([slot for x in outcomes for slot in slots_of(self.model, x)])

    @property
    def imputed_terms(self) -> list[Imputed]:
        return [term for term in self.latent_terms if isinstance(term, Imputed)]

    @cached_property
    def measured_sets(self) -> list[MeasuredSet]:
        by_group = defaultdict(list)
        for term, inputs, arrays in self._plain:
            if isinstance(term, Measured):
                by_group[term.group].append((term, inputs, arrays))
        return [MeasuredSet(*zip(*members, strict=True)) for members in by_group.values()]

    def _terms(self, slots: Collection[str], options: Options) -> list[Term]:
        model, needed = self.model, self.model.behind(slots)
        needed |= {x.slots[0] for x in model.of_kind(Thresholds) if f"mu{x.suffix}" in needed}
        is_serial = arguments.flag("incl_autocor", options.get("incl_autocor", True))
        for term in model.of_kind(Serial) if is_serial else ():
            if term.target.slot in needed:  # a forecast draws from the whole distribution
                needed |= model.behind(slots_of(model, model.outcome_of(term.target.slot)))
        # A measurement is informative about the true values that are correlated with its own.
        groups = {term.group for term in model.of_kind(Measured) if term.slots[0] in needed}
        needed |= {term.slots[0] for term in model.of_kind(Measured) if term.group in groups}
        return [
            term
            for term in (model.terms[j] for j in kernel_order(model))
            if not (needed.isdisjoint(term.slots) or isinstance(term, Group))
            and (is_serial or not isinstance(term, Serial))
        ]

    def _given(self, term: Term) -> Given:
        values = {role: self.fit.values(keys, self.chosen) for role, keys in term.uses.items()}
        return Given(values, term.constants, term.form, np, generator=self.create_generator(term))

    def create_generator(self, term: Term, purpose: int = 0) -> np.random.Generator:
        """Return a random stream that depends only on the seed, `term` and `purpose`."""
        index = next(j for j, other in enumerate(self.model.terms) if other is term)
        return np.random.default_rng([self._entropy, 0, index, *[purpose] * bool(purpose)])

    def build_related(self, outcomes: Sequence[Outcome]) -> Predictor:
        """Return `build_joint_predictor` of `outcomes`, for the same rows and draws."""
        return build_joint_predictor(
            self.fit, self._newdata, outcomes, self._options, self._entropy
        )

    def build_for_slots(self, newdata: object, slots: Collection[str]) -> Predictor:
        """Return a predictor of `slots` in `newdata`, for the same draws."""
        return Predictor(self.fit, newdata, slots, (), self._options, entropy=self._entropy)

    # Blocks of rows

    def evaluate_blocks(self, function: Callable[[Any], Floats]) -> Iterator[tuple[slice, Floats]]:
        """Yield `function` of each block, with the draws along its first axis.

        In a pooled fit's own rows, each draw is evaluated on the data set that it was fitted to.
        """

        def evaluate_predictor(predictor: Predictor) -> Iterator[tuple[slice, Floats]]:
            return ((rows, function(block)) for rows, block in predictor.blocks(len(self.chosen)))

        if not (predictors := self._data_set_predictors):
            return evaluate_predictor(self)
        return join_blocks(list(predictors), list(map(evaluate_predictor, predictors.values())))

    def blocks(self, draw_count: int | None = None) -> Iterator[tuple[slice, Any]]:
        """Each is a `Pointwise`, or for several responses a `Joint`."""
        for block in self.iterate_totals(draw_count):
            joint = self.build_joint(self.model.in_focus, block.totals, block.rows)
            yield block.span, joint.parts[0] if len(joint.parts) == 1 else joint

    def iterate_totals(self, draw_count: int | None = None) -> Iterator[BlockTotals]:
        """Yield blocks of a size that suits `draw_count` draws, by default those in `chosen`."""
        if self._data_set_predictors:
            self.fit.check_one_data_set("this result")
        is_whole = any(term.is_bound_to_rows or term.has_factor for term, *_ in self._plain)
        if is_whole:
            subject = f"predicting {self.table.size:,} linked rows from {len(self.chosen):,} draws"
            check_memory(_COPIES * len(self.chosen) * self.table.size, subject, "Pass ndraws=.")
        compute_block = (
            self.compute_totals(slice(None)).select_rows if is_whole else self.compute_totals
        )
        step = max(_CELLS_IN_CACHE // (draw_count or len(self.chosen)), 1)
        for start in range(0, self.table.size, step):
            yield compute_block(slice(start, start + step))

    def build_joint(
        self, outcomes: Sequence[Outcome], totals: dict[str, Floats], rows: Any
    ) -> Joint:
        """Return the joint distribution of `outcomes`, which are in focus, in these `rows`."""
        from bayesreg.model.pointwise import Joint

        parts = [
            self._pointwise(
                x, totals, {name: y[rows] for name, y in self.get_data(x).items()}, rows
            )
            for x in outcomes
        ]
        return Joint(parts, self._residual_factor(outcomes))

    def _pointwise(
        self, outcome: Outcome, totals: dict[str, Floats], data: dict[str, Floats], rows: Any
    ) -> Pointwise:
        from bayesreg.model.pointwise import Pointwise

        observation, index = self._observations[outcome.suffix], self.table.rows.index[rows]
        own = observation.own(defaultdict(lambda: np.full((1, 1), np.nan), totals))
        shape = len(self.chosen), len(index)
        return Pointwise(observation, own, data, outcome.response.codes, shape, index, totals, rows)

    def _residual_factor(self, outcomes: Sequence[Outcome]) -> Triangle | None:
        if len(outcomes) < 2 or not self.model.has_rescor:
            return None
        if (key := tuple(outcome.suffix for outcome in outcomes)) not in self._residual_factors:
            indices = [self.model.outcomes.index(outcome) for outcome in outcomes]
            matrices = self.fit.residual_correlations(self.chosen)[:, indices][:, :, indices]
            # The small share of the identity undoes a correlation's rounding to one.
            factor = np.linalg.cholesky(matrices + 1e-14 * np.eye(len(key)))
            self._residual_factors[key] = [
                [factor[:, i, j, None] for j in range(i + 1)] for i in range(len(key))
            ]
        return self._residual_factors[key]

    # Totals

    def compute_totals(self, rows: slice) -> BlockTotals:
        totals: dict[str, Floats] = {}
        for term, given, arrays in self._plain:
            if not term.needs:
                self._add(totals, term, given, arrays, rows)
        for term, given, _ in self._plain:
            if isinstance(
                term, Thresholds
            ):  # undo the centring, to go with the reported thresholds
                for slot in {f"mu{term.suffix}", *term.slots} & totals.keys():
                    totals[slot] = totals[slot] + term.shift(given)
        self._groups.add_to(totals, rows)
        base = dict(totals)
        for term, given, arrays in self._plain:
            if term.needs:
                self._add(totals, term, given, arrays, rows)
        return BlockTotals(np.arange(*rows.indices(self.table.size)), base, totals)

    def propagate_totals(self, block: BlockTotals, changed: dict[str, Floats]) -> dict[str, Floats]:
        """Return the totals that follow from the base totals `changed`, for the affected slots."""
        affected, dependent = set(changed), [entry for entry in self._plain if entry[0].needs]
        for term, *_ in dependent:
            affected.update(() if affected.isdisjoint(term.needs) else term.slots)
        totals = {slot: total for slot, total in block.totals.items() if slot not in affected}
        totals |= {slot: block.base[slot] for slot in affected & block.base.keys()} | changed
        for term, inputs, arrays in dependent:
            if not affected.isdisjoint(term.slots):
                self._add(totals, term, inputs, arrays, block.rows)
        return {slot: totals[slot] for slot in affected}

    def _add(
        self, totals: dict[str, Floats], term: Term, given: Given, arrays: Arrays, rows: Any
    ) -> None:
        own = {name: array[rows] for name, array in arrays.items()}
        generator = given.generator
        if isinstance(term, Serial) and np.isnan(own["y"]).any():
            outcome, centred = self.model.outcome_of(term.target.slot), np.zeros((1, 1))
            own["shocks"] = self._pointwise(
                outcome, totals | {term.target.slot: centred}, {}, rows
            ).draw(generator)
        if isinstance(term, Measured | Imputed) and term.slots[0] in self._latent_values:
            totals[term.slots[0]] = self._latent_values[term.slots[0]]
        else:
            add_to(totals, term, replace(given, arrays={**given.arrays, **own}))
        if isinstance(term, Imputed):
            known = np.broadcast_to(totals[term.slots[0]], (len(self.chosen), self.table.size))
            if np.isnan(known).any():
                totals[term.slots[0]] = np.where(
                    np.isnan(known), self._imputed(term, generator), known
                )

    @cached_property
    def _latent_values(self) -> dict[str, Floats]:
        """By slot, the true values in new rows. A missing one is NaN, unless it was drawn."""
        if self._counterfactual:
            return latent_values.compute_counterfactual_values(
                self, self._counterfactual, self.latent_terms
            )
        if self.table.is_own:
            return {}
        values = {
            k: x for measured in self.measured_sets for k, x in measured.draw_values().items()
        }
        inputs = {slot for term in self.model.terms for slot in term.needs}
        imputed = [term for term in self.imputed_terms if term.slots[0] in inputs]
        if not self._is_integrated and any(term.noise for term in imputed):
            is_joint = self.model.has_rescor
            drawn = [term for term in imputed if term.noise or is_joint]
            values |= latent_values.draw_given_measurements(self, drawn)
        return values

    def _imputed(self, term: Imputed, generator: np.random.Generator) -> Floats:
        """Where a predictor is missing in new data, it is drawn from its own model."""
        if term.resp in self._imputing:
            missing = listing(self._imputing)
            raise DataError(f"{missing} are missing, and each is imputed from another.")
        fit = self.fit.focused(term.resp or None)
        other = Predictor(
            fit,
            Counterfactual(self._newdata) if self._counterfactual else self._newdata,
            slots_of(fit.model, fit.model.outcome),
            ROW_CONSTANTS,
            self._options,
            imputing=(*self._imputing, term.resp),
            entropy=self._entropy,
        )
        return np.hstack([block.draw(generator) for _, block in other.blocks()])


def build_joint_predictor(
    fit: Record,
    newdata: object,
    targets: Sequence[Outcome],
    options: Options,
    entropy: int | None = None,
) -> Predictor:
    """Return a predictor whose focus is `targets` and the responses that are their predictors."""
    model, outcomes = fit.model, list(targets)
    for outcome in outcomes:  # the list grows
        inputs = model.behind(slots_of(model, outcome))
        outcomes += [
            x for x in model.outcomes if RESPONSE + x.suffix in inputs and x not in outcomes
        ]
    slots = [
        x for outcome in outcomes for x in (*slots_of(model, outcome), RESPONSE + outcome.suffix)
    ]
    fit = fit.focused([outcome.resp for outcome in outcomes] if model.outcomes[1:] else None)
    return Predictor(
        fit, newdata, slots, OBSERVED_DATA, options, entropy=entropy, is_integrated=True
    )


def slots_of(model: Specification, outcome: Outcome) -> list[str]:
    """All that its family reads."""
    return [slot + outcome.suffix for slot in observation_of(model, outcome).slots]


def chosen_draws(total: int, options: Options, generator: np.random.Generator) -> NDArray[np.intp]:
    ndraws, draw_ids = options.get("ndraws"), options.get("draw_ids")
    if draw_ids is None:
        if ndraws is None:
            return np.arange(total)
        return np.sort(generator.choice(total, arguments.whole("ndraws", ndraws, 1, total), False))
    if ndraws is not None:
        raise ArgumentError("pass ndraws or draw_ids, not both.")
    ids = [
        arguments.whole("each of draw_ids", each, 1, total) for each in np.ravel(draw_ids).tolist()
    ]
    if not ids:
        raise ArgumentError("draw_ids is empty.")
    return np.array(ids) - 1
