"""The values of `me()` and `mi()` predictors in rows other than the fit's."""

from typing import TYPE_CHECKING

import numpy as np

from bayesreg.design.table import columns_in
from bayesreg.design.values import Floats
from bayesreg.formula.parser import parse
from bayesreg.results import row_effects
from bayesreg.results.integration import Integrator
from bayesreg.results.true_values import Counterfactual
from bayesreg.terms import Imputed, Measured

if TYPE_CHECKING:
    from bayesreg.results.predictor import Predictor


def draw_given_measurements(predictor: Predictor, terms: list[Imputed]) -> dict[str, Floats]:
    """Return the latent values behind `terms`, given their measurements and their own models.

    The density of a true value x is proportional to normal(measurement | x, sdy) p(x | theta).
    """
    outcomes = [predictor.model.outcome_of(term.slots[0]) for term in terms]
    joint = predictor.build_related(outcomes)
    effects = row_effects.find_measured_effects(joint, np.ones(joint.table.size))
    integrator = Integrator(joint, [], joint.imputed_terms, list(effects))
    errors = [joint.get_data(outcome).get("sdy", 0) for outcome in joint.model.in_focus]
    is_measured = np.greater(sum(errors, np.zeros(joint.table.size)), 0)
    generator = predictor.create_generator(terms[0], purpose=1)
    slots = [term.slots[0] for term in joint.latent_terms]
    values = {slot: np.empty((len(joint.chosen), joint.table.size)) for slot in slots}
    for block in joint.iterate_totals():
        totals = integrator.draw_totals(block, generator, outcomes, is_measured)
        for slot in slots:
            values[slot][:, block.rows] = totals[slot]
    return values


def compute_counterfactual_values(
    predictor: Predictor, counterfactual: Counterfactual, terms: list[Measured | Imputed]
) -> dict[str, Floats]:
    """Return the value of each term's slot, by the rules of `Counterfactual`."""
    table, assigned, values, shifted = predictor.table, counterfactual.assigned, {}, []
    for term in terms:
        values[term.slots[0]] = table.with_gaps(parse(term.expression))[None]
        columns = set(columns_in([term.expression], table.variables))
        if assigned is not None and columns.isdisjoint(assigned):
            shifted.append(term)
    if shifted:
        slots = [term.slots[0] for term in shifted]
        baseline = predictor.build_for_slots(counterfactual.baseline, slots)
        totals = baseline.compute_totals(slice(None)).totals
        for slot, term in zip(slots, shifted, strict=True):
            shift = values[slot] - baseline.table.with_gaps(parse(term.expression))
            values[slot] = totals[slot] + np.nan_to_num(shift)
    return values
