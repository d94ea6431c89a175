"""From the terms' contributions to the distribution of the response, on PyTensor variables."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

from bayesreg.families import symbolic as m
from bayesreg.families.definition import Definition, Window
from bayesreg.families.links import LINKS, Linked, from_log, plain
from bayesreg.families.mixtures import THETA, of_components
from bayesreg.model import correlated
from bayesreg.model.pieces import Piece
from bayesreg.model.structure import Observation
from bayesreg.terms.latent import RESPONSE
from bayesreg.terms.specific import SPECIFIC
from bayesreg.terms.thresholds import THRESHOLDS

type Tensors = Mapping[str, Any]


def linked(observation: Observation, totals: Tensors) -> dict[str, Linked]:
    """Each distributional parameter, from the sum of its terms. Rows are the last axis."""
    family, result = observation.family, {}
    for slot, total in totals.items():
        # The link of an ordinal or categorical family applies within its density.
        is_bare = slot.startswith("mu") and family.definition.has_categories
        link = (
            LINKS[family.link_of(slot)].inverse
            if slot in observation.linked and not is_bare
            else plain
        )
        result[slot] = link(m, total)
    if weights := observation.numbered(THETA) if family.components else []:
        whole = reduce(m.logaddexp, (totals[slot] for slot in weights))
        result |= {slot: from_log(m, totals[slot] - whole) for slot in weights}
    return result


def parameters(observation: Observation, totals: Tensors, data: Tensors) -> SimpleNamespace:
    """What the family's functions know as `p`."""
    p: dict[str, Any] = linked(observation, totals)
    if "se" in data:
        p["sigma"] = plain(m, m.sqrt(p["sigma"].value ** 2 + data["se"] ** 2))
    if "rate" in data:
        # The sum of that many negative binomials has that many times the shape, too.
        for slot in {"mu", "shape"} & p.keys():
            p[slot] = Linked(p[slot].value * data["rate"], p[slot].log + m.log(data["rate"]), None)
    if "trials" in data:
        p["trials"] = data["trials"]
    if THRESHOLDS in totals:
        p |= {
            THRESHOLDS: totals[THRESHOLDS],
            "cdf": partial(LINKS[observation.family.link].inverse, m),
            SPECIFIC: [totals[slot] for slot in observation.numbered(SPECIFIC)],
        }
    if observation.family.definition.categories == "nominal":
        p["logits"] = [totals[slot] for slot in observation.numbered("mu")]
        p["parts"] = [data.get(name) for name in observation.parts]
    return SimpleNamespace(**p)


def log_probability(observation: Observation, totals: Tensors, data: Tensors) -> Any:
    """Of each row of a piece: the density at `y`, or the probability from `lower` to `upper`."""
    p = parameters(observation, totals, data)
    return _log_probability(observation.family.definition, p, data)


def _log_probability(definition: Definition, p: Any, data: Tensors) -> Any:
    if "y" in data:
        return definition.log_density(m, data["y"], p)
    return _window(definition, p, data).log_mass


def weighted(
    observations: Sequence[Observation],
    pieces: Sequence[list[Piece]],
    totals: Tensors,
    has_rescor: bool,
) -> Iterator[tuple[Any, Any]]:
    """The whole likelihood, as the weights and log probabilities of rows."""

    def data_of(observation: Observation, piece: Piece) -> Tensors:
        response = totals.get(RESPONSE + observation.suffix)
        return piece.data if response is None else {**piece.data, "y": response}

    if has_rescor:
        data = [data_of(x, piece) for x, (piece,) in zip(observations, pieces, strict=True)]
        each = [values(x, x.own(totals), own) for x, own in zip(observations, data, strict=True)]
        factor = correlated.factor_in(totals, len(each))
        yield pieces[0][0].weights, correlated.log_density([x["y"] for x in data], each, factor, m)
        return
    for observation, own in zip(observations, pieces, strict=True):
        for piece in own:
            shared = observation.own(totals)
            shared = shared if piece.rows is None else of_rows(shared, piece.rows)
            yield piece.weights, log_probability(observation, shared, data_of(observation, piece))


def memberships(observation: Observation, totals: Tensors, data: Tensors) -> dict[str, Any]:
    """For a piece of a mixture, the logarithm of each component's weight times its part."""
    p, parts = parameters(observation, totals, data), observation.family.components
    each = of_components(
        [part.definition for part in parts],
        p,
        lambda part, own: own.theta.log + _log_probability(part, own, data),
    )
    return {str(k): own for k, own in enumerate(each)}


def truncated_mean(observation: Observation, totals: Tensors, data: Tensors) -> Any:
    mean, p = observation.family.definition.truncated_mean, parameters(observation, totals, data)
    assert mean is not None
    return mean(m, p, _window(observation.family.definition, p, data))


def mean(observation: Observation, totals: Tensors, data: Tensors) -> Any:
    return observation.family.definition.mean(m, parameters(observation, totals, data))


def values(observation: Observation, totals: Tensors, data: Tensors) -> dict[str, Any]:
    p = parameters(observation, totals, data)
    return {slot: getattr(p, slot).value for slot in totals}


def of_rows(totals: Tensors, rows: Any) -> dict[str, Any]:
    """The totals of some rows. A parameter that all rows share stays as it is."""
    return {
        slot: total if slot == THRESHOLDS or total.type.shape[-1] == 1 else total[..., rows]
        for slot, total in totals.items()
    }


def _window(definition: Definition, p: Any, data: Tensors) -> Window:
    ends = data.get("lower"), data.get("upper")
    if definition.log_between and data.keys() >= {"lower", "upper"}:
        return Window(*ends, definition.log_between(m, *ends, p))
    tails = definition.log_tails
    assert tails is not None
    return Window(*ends, Window(*ends, None).log_probability(m, lambda y: tails(m, y, p)))
