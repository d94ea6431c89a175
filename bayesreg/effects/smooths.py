"""Each smooth of a model on its own, on the scale of its predictor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.effects.conditional import ConditionalEffects, effect_table, kept_draws
from bayesreg.effects.conditions import read_int_conditions, titled, usual_values
from bayesreg.effects.curves import Curves
from bayesreg.effects.variables import Variables, crossed
from bayesreg.errors import ArgumentError, listing
from bayesreg.record import Record, checked_fit
from bayesreg.results.estimates import central
from bayesreg.results.predictor import Options, Predictor, repeatable
from bayesreg.results.quantities import Quantity
from bayesreg.terms import Smooth


def conditional_smooths(
    fit: Record,
    smooths: str | Sequence[str] | None = None,
    int_conditions: Mapping[str, Any] | None = None,
    *,
    prob: float = 0.95,
    robust: bool = True,
    spaghetti: bool = False,
    surface: bool = True,
    resolution: int = 100,
    ndraws: int | None = None,
    draw_ids: int | Sequence[int] | None = None,
) -> ConditionalEffects:
    """What each smooth adds to its predictor, without the intercept or any other term.

    The tables are as in `conditional_effects`, under names such as `"mu: s(x,by=g)"`.

    Parameters
    ----------
    smooths
        Such as `"s(x)"`, as the formula has them. By default all.
    int_conditions
        By name, the values to use for a covariate or for `by`.
    surface
        Draw a smooth of two covariates as contours. False gives a curve for three values of the second.
    """
    variables, ends = Variables(checked_fit(fit)), central(arguments.fraction("prob", prob))
    size, is_surface = (
        arguments.whole("resolution", resolution, 2),
        arguments.flag("surface", surface),
    )
    chosen, labels = read_int_conditions(variables, int_conditions)
    options: Options = repeatable(fit, {"ndraws": ndraws, "draw_ids": draw_ids})
    curves = {}
    for name, terms in _named(fit, smooths).items():
        variables = Variables(fit.focused(terms[0].target.resp or None), terms[0].target.slot)
        covariates = variables.columns_in(terms[0].spline.covariates)
        names = variables.columns_in(terms[0].expressions)
        own, is_flat = [variables[x] for x in names[:2]], is_surface and len(covariates) > 1
        axes = {
            x: chosen.get(x) or usual_values(variables[x], 0 if is_flat and j < 2 else j, size)
            for j, x in enumerate(names)
        }
        panels = titled(crossed({x: axes.pop(x) for x in names[2:]}), variables)
        cells = crossed({"cond__": range(len(panels)), **axes})
        grid = cells.join(panels.iloc[cells.pop("cond__")].reset_index(drop=True))
        if chosen.keys().isdisjoint(names):
            grid = grid[variables.domain.find_valid_rows(grid)].reset_index(drop=True)
        quantity = _contribution(fit, terms, grid, options)
        table = effect_table(grid, own, labels, quantity, ends, robust)
        if is_flat:
            table["effect2__"] = table[names[1]]
        draws = kept_draws(quantity, options) if arguments.flag("spaghetti", spaghetti) else None
        curves[name] = Curves(table, own, variables, name, None, draws, is_flat)
    return ConditionalEffects(curves, prob)


def _named(fit: Record, smooths: object) -> dict[str, list[Smooth]]:
    """With a factor `by`, a smooth is a term for each level."""
    terms: dict[tuple[str, str], list[Smooth]] = {}
    for term in fit.model.of_kind(Smooth):
        owner = "_".join(filter(None, (term.target.dpar, term.target.resp, term.target.nlpar)))
        terms.setdefault((owner, "".join(term.spline.call.split())), []).append(term)
    if not terms:
        raise ArgumentError("the model has no smooths.")
    known = dict.fromkeys(call for _, call in terms)
    texts = known if smooths is None else arguments.texts("smooths", smooths)
    wanted = ["".join(text.split()).replace("'", '"') for text in texts]
    if absent := [text for text in wanted if text not in known]:
        raise ArgumentError(f"the model has no smooth {absent[0]!r}. It has {listing(known)}.")
    return {f"{owner}: {call}": own for (owner, call), own in terms.items() if call in wanted}


def _contribution(
    fit: Record, terms: list[Smooth], grid: pd.DataFrame, options: Options
) -> Quantity:
    target = terms[0].target
    predictor = Predictor(fit.focused(target.resp or None), grid, (), (), options, only=terms)
    return Quantity(predictor, lambda block: np.asarray(block.everything[target.slot]))
