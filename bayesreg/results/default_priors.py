"""The default priors that cannot support a Bayes factor, and the `set_prior` calls that replace them.

A prior that is computed from the response uses the data twice. A constant one on a parameter that has
a unit states something else in each unit. Either makes a Bayes factor for that parameter arbitrary.
"""

from collections.abc import Iterable
from itertools import compress
from math import prod

from bayesreg.errors import listing
from bayesreg.families.links import PROBABILITY_LINKS
from bayesreg.families.registry import Family
from bayesreg.priors.keys import Key
from bayesreg.specification.specification import Specification

_UNIT_FREE_LINKS = (*PROBABILITY_LINKS, "tan_half")
_SCALE_CLASSES = ("sd", "sds", "sdgp")


def find_scale_dependent_defaults(model: Specification) -> dict[Key, Key]:
    """Map each parameter whose default prior depends on the data or their unit to its prior row."""
    rows, prior = model.prior_rows.rows, model.joint_prior
    is_excluded = prior.flat | prior.fixed | prior.given

    def has_default_prior(prior_key: Key) -> bool:
        lineage = (rows[key] for key in prior_key.lineage if key in rows)
        return next((row.source for row in lineage if row.prior), "") == "default"

    return {
        key: prior_key
        for key, prior_key, excluded in zip(
            model.parameters, model.prior_keys, is_excluded, strict=True
        )
        if not excluded and has_default_prior(prior_key) and _is_scale_dependent(model, prior_key)
    }


def get_family_parameter(model: Specification, key: Key) -> tuple[Family, str]:
    """Return the family, or mixture component, of `key` and its parameter that `key` belongs to."""
    outcome = next((x for x in model.outcomes if x.resp == key.resp), model.outcomes[0])
    is_scalar = key.class_ not in ("Intercept", "lscale", *_SCALE_CLASSES)
    dpar = key.class_ if is_scalar else key.dpar or "mu"
    return outcome.family.part_of(dpar) if outcome.family.components else (outcome.family, dpar)


def _is_scale_dependent(model: Specification, key: Key) -> bool:
    if key.class_ == "lscale":
        return True
    family, dpar = get_family_parameter(model, key)
    # These are constants under a link that takes a probability or an angle, which have no unit.
    follows_response = family.link not in _UNIT_FREE_LINKS
    if key.class_ in _SCALE_CLASSES:
        return follows_response or bool(key.nlpar) or _is_numeric_slope(model, key)
    if dpar not in (parameter.name for parameter in family.definition.auxiliary):
        return key.class_ == "Intercept" and follows_response
    return (
        dpar in ("sigma", "beta", "ndt")
        or (family.family, dpar) == ("inverse.gaussian", "shape")
        or bool(family.custom)
    )


def _is_numeric_slope(model: Specification, key: Key) -> bool:
    """Whether `key` is the SD of a numeric predictor's slopes, whose unit is the inverse of its."""
    for group in model.groups:
        is_numeric = [
            any(not variable.levels for variable in term)
            for part in group.parts
            for term in part.design.terms
            for _ in range(prod(len(variable.coding.labels) for variable in term))
        ]
        if key in compress(group.prior_keys, is_numeric):
            return True
    return False


def format_prior_calls(prior_keys: Iterable[Key]) -> str:
    """Return one expression that sets a placeholder prior on each of the rows `prior_keys`."""
    return " + ".join(
        f'set_prior("{"lognormal" if key.class_ == "lscale" else "normal"}(0, 1)", {key.arguments})'
        for key in dict.fromkeys(prior_keys)
    )


def describe_unusable_priors(flat: dict[Key, Key], defaults: dict[Key, Key]) -> str:
    """Return why these parameters have no Bayes factor, and the priors to set.

    Both arguments map parameters to their prior rows.
    """
    reasons = []
    if flat:
        reasons.append(f"the prior of {listing(key.label for key in flat)} is flat")
    if defaults:
        reasons.append(
            f"the default prior of {listing(key.label for key in defaults)} depends on the data or "
            "their unit"
        )
    prior_keys = [*(key._replace(coef="") for key in flat.values()), *defaults.values()]
    return (
        f"{', and '.join(reasons)}. Set a proper prior, with a location and scale that come from "
        f"outside these data, in this form: {format_prior_calls(prior_keys)}"
    )
