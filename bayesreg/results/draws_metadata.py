"""What a table of draws carries about its model, so that `hypothesis` reads it as it reads the fit.

It is JSON text, which pandas and xarray copy cheaply and can write to their files.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from bayesreg.priors.aliases import KeyComponents
from bayesreg.priors.keys import Key
from bayesreg.results.default_priors import find_scale_dependent_defaults
from bayesreg.results.foreign import format_cell_names
from bayesreg.results.groups import parts_of_totals
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group

METADATA_NAME = "bayesreg_metadata"


class Summand(NamedTuple):
    """One part of a level's coefficient: a column, or by its name an effect of that level."""

    name: str
    is_group_effect: bool
    weight: float = 1.0


class DrawsMetadata(msgspec.Struct, frozen=True, omit_defaults=True):
    labels: dict[str, str] = {}
    """brms's name for each cell of an array, such as `b_x` for `b[x]`."""
    default_priors: dict[str, tuple[Key, Key]] = {}
    """By column, the parameter and the row of a scale-dependent default in its prior."""
    interactions: list[tuple[Key, KeyComponents]] = []
    levels: dict[str, dict[str, str]] = {}
    """By grouping factor, the levels that are spelled differently in labels."""
    totals: dict[str, dict[str, list[Summand]]] = {}
    """By grouping factor, the summands of each level's coefficients."""


def list_summands(model: Specification, group: Group) -> dict[str, list[Summand]]:
    return {
        name: [
            Summand(key.effect if key.class_ == "sd" else key.label, key.class_ == "sd", weight)
            for key, weight in weights.items()
        ]
        for name, weights in parts_of_totals(model, group).items()
    }


def encode_metadata(model: Specification, has_arrays: bool) -> str:
    """`has_arrays` is true for draws with the variables of `idata`, and false for brms's names."""
    defaults = find_scale_dependent_defaults(model)
    default_priors = {key.label: (key, prior_key) for key, prior_key in defaults.items()}
    for term in model.populations:
        if term.parameters and term.parameters[0] in defaults:
            default_priors[term.coefficients[0].label] = default_priors[term.parameters[0].label]
    labels: dict[str, str] = {}
    for variable in model.variables if has_arrays else ():
        cell_names = format_cell_names(variable.name, variable.coordinates.values())
        labels |= zip(cell_names, variable.labels, strict=True)
    levels: dict[str, dict[str, str]] = {}
    for group in model.groups:
        pairs = zip(group.level_labels, group.levels, strict=True)
        levels.setdefault(group.name, {}).update(pair for pair in pairs if pair[0] != pair[1])
    interactions = [pair for pair in model.key_components.items() if ":" in pair[0].label]
    totals = {group.name: list_summands(model, group) for group in model.groups}
    metadata = DrawsMetadata(labels, default_priors, interactions, levels, totals)
    return msgspec.json.encode(metadata).decode()


def read_metadata(draws: Any) -> DrawsMetadata:
    """Return the metadata of a frame, a dict of its columns, ArviZ's data or a PyMC trace."""
    children = getattr(draws, "children", {})
    carriers = [draws, *(draws.values() if isinstance(draws, dict) else children.values())]
    texts = [
        attributes[METADATA_NAME]
        for carrier in carriers
        if isinstance(attributes := getattr(carrier, "attrs", None), Mapping)
        and METADATA_NAME in attributes
    ]
    # A PyMC model has no attributes that reach its trace, so there it is a coordinate.
    if "constant_data" in children and METADATA_NAME in children["constant_data"].coords:
        texts.append(children["constant_data"].coords[METADATA_NAME].item())
    return msgspec.json.decode(texts[0], type=DrawsMetadata) if texts else DrawsMetadata()
