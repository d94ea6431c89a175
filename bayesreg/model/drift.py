"""How what the rows say about effects moves with the family's other parameters."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.model.rows import Rows
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group, Scalar, Shrinkage, Thresholds
from bayesreg.terms.base import Term
from bayesreg.terms.latent import RESPONSE, Imputed, Latent

# These are roughly normal on the scale of their latent values, with `noise` as the SD.
_LOCATION_SCALE_FAMILIES = ("gaussian", "student", "skew_normal", "lognormal", "gamma")


def slopes(
    model: Specification, rows: Rows, values: Floats
) -> Iterator[tuple[str, NDArray[np.intp], Floats]]:
    """Slots, the parameters that shift them or their most likely values, and by how much."""
    for term, arrays in zip(model.terms, rows.arrays, strict=True):
        if term.is_linear:
            yield term.slots[0], model.positions(term.uses["own"]), arrays["X"]
        elif isinstance(term, Thresholds):
            shifts = np.full((rows.size, term.count), -1 / term.count)
            yield f"mu{term.suffix}", model.positions(term.parameters), shifts
        elif isinstance(term, Scalar) and term.dpar == "ndt":
            own, outcome = model.positions(term.parameters), model.outcome_of(term.slots[0])
            gaps = rows.observed[model.outcomes.index(outcome)]["y"] - values[own]
            yield f"mu{outcome.suffix}", own, np.where(gaps > 0, 1 / gaps, 0)[:, None]


def noise(model: Specification, term: Term) -> tuple[str, float] | None:
    """The slot, and its power, that one row's uncertainty about the term's effects is proportional to.

    Without it, a model with an effect for every row would have a false mode at no noise at all.
    """
    if isinstance(term, Latent) or not (term.scaled or isinstance(term, Group)):
        return None
    slots = (term.target.slot,) if isinstance(term, Shrinkage) else term.slots
    outcome = model.outcome_of(slots[0])
    name, power = outcome.family.definition.noise or ("", 0)
    is_about_mu = set(slots) <= model.behind([f"mu{outcome.suffix}"])
    is_constant = name not in outcome.formulas.parts and "se" not in outcome.response.additions
    # As under se(), a measurement error keeps the uncertainty above 0.
    is_constant &= not any(
        is_noncentred(model, x) for x in model.terms if x.slots == (RESPONSE + outcome.suffix,)
    )
    return (name + outcome.suffix, power) if name and is_about_mu and is_constant else None


def is_noncentred(model: Specification, term: Term) -> bool:
    """Return whether `term` holds latent responses that are sampled relative to their mu and noise.

    Under `mi(sdy)` the data may allow a sigma near 0, where the latent values form a funnel. Both
    parameters must be complete before the first term that reads those values.
    """
    if not (isinstance(term, Imputed) and term.noise):
        return False
    outcome = model.outcome_of(term.slots[0])
    if outcome.family.family not in _LOCATION_SCALE_FAMILIES or "se" in outcome.response.additions:
        return False
    later_terms = model.terms[find_first_reader(model, term) :]
    return not any(outcome.has(slot) for x in later_terms if x.needs for slot in x.slots)


def find_first_reader(model: Specification, term: Term) -> int:
    """Return the index of the first term that reads the slot of `term`, or the number of terms."""
    indices = (j for j, other in enumerate(model.terms) if term.slots[0] in other.needs)
    return next(indices, len(model.terms))


def noise_at(model: Specification, noise: tuple[str, float] | None, values: Floats) -> Floats:
    if noise is None:
        return np.ones(1)
    term = next(each for each in model.of_kind(Scalar) if noise[0] in each.slots)
    return values[model.positions(term.parameters)] ** noise[1]
