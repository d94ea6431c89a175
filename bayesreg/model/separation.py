"""Find coefficients that the data push to infinity, as when a predictor separates 0s from 1s."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.errors import ModelError, listing
from bayesreg.families.links import LINKS, PROBABILITY_LINKS
from bayesreg.model.pieces import Data
from bayesreg.model.rows import Rows
from bayesreg.specification.additions import LEFT, OBSERVED, RIGHT
from bayesreg.specification.outcome import Outcome
from bayesreg.specification.specification import Specification
from bayesreg.terms import Population

_TOLERANCE = 1e-7
_ROWS_AT_ONCE = 300


def separations(model: Specification, rows: Rows) -> Iterator[str]:
    """A caution wherever only the intercept's prior holds flat coefficients. With nothing, an error."""
    for term, arrays in zip(model.terms, rows.arrays, strict=True):
        if not isinstance(term, Population) or term.target.nlpar:
            continue
        outcome = model.outcome_of(term.target.slot)
        data = rows.observed[model.outcomes.index(outcome)]
        counts = data.get("weights", 1) * data.get("trials", 1) > np.zeros(rows.size)
        prior = model.joint_prior[model.positions(term.parameters)]
        flat = np.flatnonzero(prior.flat)
        signs = [
            (lower, upper)
            for lower, upper in zip(
                -1.0 * np.isinf(prior.lower), 1.0 * np.isinf(prior.upper), strict=True
            )
        ]
        for ends in _open_ends(model, outcome, data, term):
            if not (flat.size and ends[counts].any()):
                continue
            columns, bounds = arrays["X"][counts][:, flat], [signs[j] for j in flat]
            with_constant = np.column_stack([columns, np.ones(len(columns))])
            is_centred = (
                term.intercept_prior is not None
                or outcome.family.definition.categories == "ordinal"
            )
            moved = _escape(
                with_constant, ends[counts], [*bounds, (-1.0 * is_centred, 1.0 * is_centred)]
            )[:-1]
            if not moved.any():
                continue
            names = listing(term.parameters[j].effect or "Intercept" for j in flat[moved])
            owner = term.target.key("").arguments
            advice = f'set_prior("normal(0, 2.5)", class_="b"{f", {owner}" if owner else ""})'
            message = (
                f"The data are separated by {names}: the fit keeps improving as those coefficients "
                f"grow. Set a proper prior on them, such as {advice}."
            )
            if _escape(columns, ends[counts], bounds).any():
                raise ModelError(f"{message} Under flat priors the posterior is undefined.")
            yield f"{message} Only the prior of the intercept keeps them finite now."
            break


def _open_ends(
    model: Specification, outcome: Outcome, data: Data, term: Population
) -> Iterator[Floats]:
    """1 or -1 in the rows whose likelihood does not fall as the predictor goes to that infinity."""
    definition, slot, y = outcome.family.definition, outcome.own(term.target.slot), data["y"]
    link, designs = (
        model.link_of(term.target),
        [x.design for x in model.populations if outcome.has(x.target.slot)],
    )
    if definition.is_composition or outcome.family.components:
        return
    if definition.categories == "nominal":
        yield np.where(y == int(slot.removeprefix("mu")), 1.0, -1.0)
        if slot == "mu1" and len(set(map(repr, designs))) == 1:
            yield np.where(y == 0, -1.0, 1.0)  # all categories at once, against the reference
        return
    if {"lb", "ub"} & data.keys() or not LINKS[link].is_increasing:
        return
    ends = definition.open_ends(y, data.get("trials")).get(slot, np.zeros(len(y)))
    # Other links reach the edge of the parameter's range at a finite predictor.
    ends = (
        ends
        if link in PROBABILITY_LINKS
        else np.minimum(ends, 0) * (link not in ("identity", "sqrt"))
    )
    if "cens" in data:
        censoring = data["cens"]
        unbounded = 1.0 * (censoring == RIGHT) - (censoring == LEFT)
        ends = np.where(censoring == OBSERVED, ends, unbounded * (slot == "mu"))
    yield ends


def _escape(columns: Floats, ends: Floats, bounds: list[tuple[float, float]]) -> NDArray[np.bool_]:
    """The columns in a direction that moves each row towards its open end or not at all.

    It is a linear programme (Konis 2007). Only the rows that a solution violates become constraints.
    """
    from scipy.optimize import linprog

    sizes = np.abs(columns).max(axis=0)
    signed = columns / np.where(sizes > 0, sizes, 1) * np.where(ends == 0, 1, ends)[:, None]
    gain = signed[ends != 0].sum(axis=0)
    active = np.zeros(len(ends), bool)
    active[:: len(ends) // _ROWS_AT_ONCE + 1] = True
    while True:
        one_sided, held = signed[active & (ends != 0)], signed[active & (ends == 0)]
        found = linprog(
            -gain, -one_sided, np.zeros(len(one_sided)), held, np.zeros(len(held)), bounds
        )
        if not found.success or -found.fun < 1e3 * _TOLERANCE:
            return np.zeros(len(gain), bool)
        moves = signed @ found.x
        violation = np.where(ends == 0, np.abs(moves), -moves) * ~active
        if violation.max() < _TOLERANCE:
            return np.abs(found.x) > 1e3 * _TOLERANCE
        active[np.argsort(violation)[-_ROWS_AT_ONCE:]] = True
