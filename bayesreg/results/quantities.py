"""What can be predicted for each draw and row, and which parts of a model each thing needs."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from bayesreg import arguments
from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError
from bayesreg.families.definition import Definition
from bayesreg.families.mixtures import THETA
from bayesreg.limits import check_memory
from bayesreg.model.pieces import ROW_CONSTANTS
from bayesreg.model.structure import observation_of
from bayesreg.record import Record, checked_fit
from bayesreg.results.integration import Integrator, build_row_integrator
from bayesreg.results.predictor import (
    OBSERVED_DATA,
    Options,
    Predictor,
    build_joint_predictor,
    slots_of,
)
from bayesreg.results.row_effects import count_row_uses
from bayesreg.terms import Imputed, Specific

_BOUNDS = ("lb", "ub")


@dataclass(frozen=True)
class Quantity:
    predictor: Predictor
    of_block: Callable[[Any], Floats]
    third_axis: tuple[str, ...] = ()
    """The labels of an axis after draws and rows, if there is one."""

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        return self.predictor.evaluate_blocks(self.of_block)

    def array(self) -> Floats:
        third = [len(self.third_axis)] if self.third_axis else []
        draws, size = len(self.predictor.chosen), self.predictor.table.size
        check_memory(
            draws * size * max(third, default=1),
            f"{draws:,} draws for {size:,} rows",
            "Pass ndraws= or fewer rows, or summarise with fitted() or predict().",
        )
        result = np.empty((draws, size, *third))
        for rows, values in self.blocks():
            result[:, rows] = values
        return result


class IntegratedQuantity(Quantity):
    """Its `of_block` takes the `BlockTotals` of a block."""

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        return ((block.span, self.of_block(block)) for block in self.predictor.iterate_totals())


def has_categories(fit: Record) -> bool:
    """Whether it is about one response, which has a probability for each category."""
    outcomes = checked_fit(fit).model.in_focus
    return len(outcomes) == 1 and outcomes[0].family.definition.has_categories


def is_drawn_as_category(fit: Record) -> bool:
    return has_categories(fit) and not fit.model.family.definition.is_composition


def focused(fit: Record, options: Options) -> Record:
    return checked_fit(fit).focused(options.get("resp"))


def _all_slots(fit: Record) -> list[str]:
    return [slot for outcome in fit.model.in_focus for slot in slots_of(fit.model, outcome)]


def dpars(fit: Record) -> dict[str, str]:
    """The slot of each distributional parameter of the one response."""
    model, outcome = checked_fit(fit).model, fit.model.outcome
    own = {x.dpar: x.slot for x in model.targets if outcome.has(x.slot) and not x.nlpar}
    names = (each.name for each in outcome.family.definition.auxiliary if each.links)
    return own | {name: name + outcome.suffix for name in names}


def chosen_parameter(fit: Record, dpar: str | None, options: Options) -> tuple[str, str] | None:
    """The name and slot of the `dpar` or `nlpar` that is asked for."""
    if (nlpar := options.get("nlpar")) is None:
        return (
            None if dpar is None else (dpar, dpars(fit)[arguments.choice("dpar", dpar, dpars(fit))])
        )
    outcome = fit.model.outcome
    known = {x.nlpar: x.slot for x in fit.model.targets if x.nlpar and outcome.has(x.slot)}
    if dpar not in (None, nlpar) or not known:
        raise ArgumentError("nlpar is for a non-linear model, and does not go with dpar.")
    return nlpar, known[arguments.choice("nlpar", nlpar, known)]


def means_of(fit: Record) -> dict[str, str]:
    """The slot of each mu: of the responses, or of one response's categories or components."""
    outcomes = fit.model.in_focus
    means = [x for x in fit.model.targets if x.dpar.startswith("mu")]
    own = [x for outcome in outcomes for x in means if outcome.has(x.slot)]
    return {x.key("").owner if len(outcomes) > 1 else x.dpar: x.slot for x in own}


def parameter(
    fit: Record, newdata: object, dpar: str | None, transform: bool, options: Options
) -> Quantity:
    """By default mu, or each of several."""
    model = (fit := focused(fit, options)).model
    chosen = chosen_parameter(fit, dpar, options)
    named = {name: [slot] for name, slot in ([chosen] if chosen else means_of(fit).items())}
    for term in model.of_kind(Specific):  # its mu is another at each threshold
        for name in [name for name, slots in named.items() if slots == [term.target.slot]]:
            del named[name]
            named |= {f"{name}[{k}]": [term.target.slot, x] for k, x in enumerate(term.slots, 1)}
    is_several = len(named) > 1 or (not chosen and has_categories(fit) and "mu" not in named)

    def value(block: Any, slot: str) -> Floats:
        outcome = model.outcome_of(slot)
        part = block.parts[model.in_focus.index(outcome)] if len(model.in_focus) > 1 else block
        own = outcome.own(slot)
        if own in part.totals and (transform or own not in part.observation.linked):
            return part.parameter(own)
        return np.broadcast_to(part.everything[slot], part.shape)

    def of_block(block: Any) -> Floats:
        each = [reduce(np.add, (value(block, x) for x in slots)) for slots in named.values()]
        return np.stack(each, axis=-1) if is_several else each[0]

    slots = list(chain(*named.values()))
    if any(slot.startswith(THETA) for slot in slots):  # the weights of a mixture share their sum
        slots += [slot for slot in _all_slots(fit) if slot.startswith(THETA)]
    return Quantity(
        Predictor(fit, newdata, slots, (), options), of_block, tuple(named) if is_several else ()
    )


def _third_axis(fit: Record, has_parts: Callable[[Definition], bool]) -> tuple[str, ...]:
    """The responses, and the categories of those that have a value for each."""
    outcomes = fit.model.in_focus
    return tuple(
        ": ".join(filter(None, (outcome.resp * (len(outcomes) > 1), label)))
        for outcome in outcomes
        for label in (
            outcome.response.categories
            if has_parts(outcome.family.definition)
            else [""] * (len(outcomes) > 1)
        )
    )


def expectation(fit: Record, newdata: object, dpar: str | None, options: Options) -> Quantity:
    if dpar is not None or options.get("nlpar") is not None:
        return parameter(fit, newdata, dpar, True, options)
    fit, slots, data = focused(fit, options), set[str](), set[str]()
    for outcome in fit.model.in_focus:
        observation = observation_of(fit.model, outcome)
        needed = {*observation.slots, *ROW_CONSTANTS, *_BOUNDS}
        is_truncated = outcome.response.additions.keys() & set(_BOUNDS)
        if not (outcome.family.definition.has_categories or is_truncated):
            from bayesreg.model.numerical import inputs_of_mean

            needed = inputs_of_mean(observation, observation.slots)
        slots |= {slot + outcome.suffix for slot in needed.intersection(observation.slots)}
        data |= needed
    axis = _third_axis(fit, lambda definition: definition.has_categories)
    return Quantity(Predictor(fit, newdata, slots, data, options), lambda block: block.mean(), axis)


def mean_score(block: Any) -> Floats:
    """The expected response, where ordinal categories count as 1, 2 and so on."""
    mean = block.mean()
    return mean @ np.arange(1.0, mean.shape[-1] + 1) if block.has_categories else mean


def as_drawn(fit: Record, y: Floats) -> Floats:
    """The response as `posterior_predict` has it, with categories numbered from 1."""
    if not is_drawn_as_category(fit):
        return y
    return np.argsort(fit.model.response.codes).astype(float)[y.astype(np.intp)] + 1


def _whole(
    fit: Record,
    newdata: object,
    data: Collection[str],
    options: Options,
    slots: Collection[str] = (),
) -> Predictor:
    if options.get("nlpar") is not None:
        raise ArgumentError("a non-linear parameter has no observations. Use posterior_epred().")
    fit = focused(fit, options)
    return Predictor(fit, newdata, [*_all_slots(fit), *slots], data, options)


def build_observed_predictor(fit: Record, newdata: object, options: Options) -> Predictor:
    """Return a predictor whose blocks hold the observed responses and all their additions."""
    return _whole(fit, newdata, OBSERVED_DATA, options)


def observation(fit: Record, newdata: object, options: Options) -> Quantity:
    predictor = _whole(fit, newdata, (*ROW_CONSTANTS, *_BOUNDS, "sdy"), options)
    axis = _third_axis(predictor.fit, lambda definition: definition.is_composition)
    return Quantity(predictor, lambda block: block.draw(predictor.generator), axis)


def _build_response_integrator(fit: Record, newdata: object, options: Options) -> Integrator | None:
    """Return an integrator over the true values behind `y | mi(sdy)`, if a response has any."""
    model = focused(fit, options).model
    suffixes = [outcome.suffix for outcome in model.in_focus]
    if not (terms := [x for x in model.of_kind(Imputed) if x.noise and x.suffix in suffixes]):
        return None
    predictor = _whole(fit, newdata, OBSERVED_DATA, options, [term.slots[0] for term in terms])
    return Integrator(predictor, model.in_focus, terms)


def likelihood(fit: Record, newdata: object, options: Options) -> Quantity:
    """Return the log-likelihood given the group effects and the true values of predictors.

    The true value behind `y | mi(sdy)` is integrated out. A row with a missing response is NaN.
    """
    if (integrator := _build_response_integrator(fit, newdata, options)) is None:
        return Quantity(build_observed_predictor(fit, newdata, options), lambda x: x.log_lik())
    is_missing = np.isnan([data["y"] for data in integrator.predictor.observed]).any(axis=0)
    return IntegratedQuantity(
        integrator.predictor,
        lambda block: np.where(is_missing[block.rows], np.nan, integrator.compute_log_lik(block)),
    )


def build_integrator(
    fit: Record, held_out: Table | None = None, is_joint: bool = True
) -> Integrator:
    """Return the integrator for cross-validation of the fit's rows, or of the rows `held_out`.

    Without `is_joint`, each row is predicted as if the others were not in the table.
    """
    predictor = build_joint_predictor(
        fit, held_out, fit.model.in_focus, {"seed": fit.settings.seed}
    )
    counts = count_row_uses(predictor, predictor.table) * is_joint
    return build_row_integrator(predictor, fit.model.in_focus, counts, held_out is not None)


def integrated_likelihood(
    fit: Record, held_out: Table | None = None, is_joint: bool = True
) -> Quantity:
    """Return the log-likelihood of `build_integrator`. A missing response contributes 0."""
    integrator = build_integrator(fit, held_out, is_joint)
    return IntegratedQuantity(integrator.predictor, integrator.compute_log_lik)


def membership(fit: Record, newdata: object, as_log: bool, options: Options) -> Quantity:
    if not (components := focused(fit, options).model.family.components):
        raise ArgumentError("pp_mixture() needs a mixture family.")
    labels = tuple(f"P(K = {k + 1} | Y)" for k in range(len(components)))
    convert = np.asarray if as_log else np.exp
    if integrator := _build_response_integrator(fit, newdata, options):
        compute = integrator.compute_memberships
        return IntegratedQuantity(integrator.predictor, lambda x: convert(compute(x)), labels)
    predictor = build_observed_predictor(fit, newdata, options)
    return Quantity(predictor, lambda block: convert(block.memberships()), labels)


def error(
    fit: Record, newdata: object, method: str, is_pearson: bool, options: Options
) -> Quantity:
    outcomes = focused(fit, options).model.in_focus
    if any(each.family.definition.has_categories for each in outcomes):
        raise ArgumentError("categories cannot be subtracted, so this model has no residuals.")
    is_drawn = (
        arguments.choice("method", method, ("posterior_predict", "posterior_epred"))
        == "posterior_predict"
    )
    predictor = _whole(fit, newdata, set(OBSERVED_DATA) - {"weights"}, options)

    def of_block(block: Any) -> Floats:
        drawn = block.draw(predictor.generator) if is_drawn or is_pearson else np.empty(0)
        errors = block.impute_response(predictor.generator) - (drawn if is_drawn else block.mean())
        return errors / drawn.std(axis=0, ddof=1) if is_pearson else errors

    return Quantity(predictor, of_block, _third_axis(predictor.fit, lambda _: False))
