"""The log density that is sampled. Every number in it is a symbolic input."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pytensor.tensor as pt

from bayesreg.families import symbolic
from bayesreg.model import likelihood, standardising
from bayesreg.model.coordinates import Coordinates
from bayesreg.model.pieces import ENDS, Piece
from bayesreg.model.structure import Observation, Structure, TermShape
from bayesreg.priors.distributions import DISTRIBUTIONS
from bayesreg.terms import Group, Nonlinear, Population, Scalar
from bayesreg.terms.base import Given, add_to
from bayesreg.terms.correlations import factor_of
from bayesreg.terms.latent import RESPONSE, Imputed, Latent


@dataclass
class KernelGraph:
    """`density` leaves out the constants that normalise truncated and LKJ priors."""

    position: Any = field(default_factory=lambda: pt.vector("position"))
    density: Any = 0.0
    inputs: dict[str, Any] = field(default_factory=dict)
    """`Layout.inputs` has a value for each."""
    outputs: dict[str, Any] = field(default_factory=dict)
    """Vectors that the kernel gives on request."""
    probes: dict[str, Any] = field(default_factory=dict)
    """Inputs for which it gives the density's gradient on request."""
    long: list[Any] = field(default_factory=list)
    """Inputs as long as the rows or the levels. Loops of their length use vector instructions."""

    def symbol(self, name: str, ndim: int, dtype: str = "float64") -> Any:
        self.inputs[name] = pt.tensor(name, dtype=dtype, shape=(None,) * ndim)
        return self.inputs[name]

    def indices(self, name: str, ndim: int = 1) -> Any:
        return self.symbol(name, ndim, "int64")


class _Placed:
    """A term's shape, with its inputs."""

    def __init__(self, graph: KernelGraph, name: str, shape: TermShape) -> None:
        self.name, self.shape = name, shape
        self._positions = {role: graph.indices(f"{name}_{role}_positions") for role in shape.roles}
        # Matrices come transposed, so that the loops over them are long.
        self._arrays = {
            own: graph.symbol(f"{name}_{own}", ndim, dtype).T for own, ndim, dtype in shape.arrays
        }

    def given(self, values: Any) -> Given:
        own = {role: values[positions] for role, positions in self._positions.items()}
        return Given(own, self._arrays, self.shape.form, pt)


def kernel_graph(structure: Structure) -> KernelGraph:
    graph = KernelGraph()
    coordinates = Coordinates(
        **{name: graph.symbol(name, n) for name, n in Coordinates.NDIM.items()}
    )
    terms = [_Placed(graph, f"term{j}", shape) for j, shape in enumerate(structure.terms)]
    groups = [term for term in terms if term.shape.kind is Group]
    scaled = [term for term in terms if term.shape.scaling]
    own = graph.position[graph.indices("own")] if groups or scaled else graph.position
    values, graph.density = coordinates.forward(own, pt)

    totals: dict[str, Any] = {}
    for term in (term for term in terms if term.shape.kind is Scalar):
        add_to(totals, term.shape, term.given(values))
    if scaled:
        values = values[graph.indices("followers")].inc(graph.symbol("followers_offset", 1))
    for term in scaled:
        values = _with_scaled(graph, term, values, totals)
    if scaled:
        graph.outputs["values"], graph.probes["slopes"] = values, graph.symbol("nudge", 1)
        values = values + graph.probes["slopes"]

    for name in structure.priors:
        row = DISTRIBUTIONS[name]
        prior = row.pymc(*(graph.symbol(f"{name}_{each}", 1) for each in row.arguments))
        graph.density += symbolic.logp(prior, values[graph.indices(f"{name}_positions")]).sum()

    effects: dict[str, Any] = {}
    for term in _defer_noncentred([term for term in terms if term.shape.kind is not Scalar]):
        if term in groups:
            effects[term.name] = _effects(graph, term, values, effects, totals)
            _add_effects(graph, term, effects[term.name], totals)
            continue
        term_inputs = term.given(values)
        if term.shape.is_noncentred:
            term_inputs = _transform_latent_response(graph, term, term_inputs, structure, totals)
        add_to(totals, term.shape, term_inputs)
        if term in scaled:
            graph.density += term.shape.kind.log_density(term_inputs)
        if groups and term.shape.kind in (Population, Nonlinear):
            graph.probes[f"score_{term.shape.slots[0]}"] = graph.inputs[f"{term.name}_offset"]

    pieces = [
        _pieces(graph, *each) for each in zip(structure.observations, structure.pieces, strict=True)
    ]
    graph.long += [piece.weights for own in pieces for piece in own]
    for weights, each_row in likelihood.weighted(
        structure.observations, pieces, totals, structure.has_rescor
    ):
        graph.density += (weights * each_row).sum()
    return graph


def _defer_noncentred(terms: list[_Placed]) -> list[_Placed]:
    """Move each non-centred term to just before the first term that reads it, or to the end."""

    def find_index(term: _Placed) -> float:
        if not term.shape.is_noncentred:
            return terms.index(term)
        readers = (j for j, other in enumerate(terms) if term.shape.slots[0] in other.shape.needs)
        return next(readers, len(terms)) - 0.5

    return sorted(terms, key=find_index)


def _transform_latent_response(
    graph: KernelGraph,
    term: _Placed,
    term_inputs: Given,
    structure: Structure,
    totals: dict[str, Any],
) -> Given:
    """Return `term_inputs` with the latent responses, of which it holds a standardised form.

    They are sampled relative to their approximate distribution given mu, the noise and their
    measurements. For a normal response, that amounts to integrating them out.
    """
    observation = next(
        x for x in structure.observations if (RESPONSE + x.suffix,) == term.shape.slots
    )
    definition = observation.family.definition
    assert definition.noise is not None
    noise_slot, power = definition.noise
    parameters = likelihood.linked(observation, observation.own(totals))
    is_logged = term_inputs.form == "log" and not definition.models_log
    location = parameters["mu"].log if is_logged else parameters["mu"].value
    scale = parameters[noise_slot].value ** power
    measurement, precision = Imputed.approximate_measurements(term_inputs)
    if (
        "nu" in parameters
    ):  # a t is a scale mixture of normals, in which an outlier has a large scale
        squared_z = (measurement - location) ** 2 * precision / (1 + scale**2 * precision)
        scale *= pt.sqrt((parameters["nu"].value + squared_z) / (parameters["nu"].value + 1))
    prior = Imputed.prior_of_scaled(term_inputs)
    standard = (term_inputs.values["own"] - prior.location) / prior.scale
    _, residuals, log_jacobian = standardising.of_one(
        scale, precision, precision * (measurement - location), standard
    )
    latent = location + residuals
    log_jacobian += (pt.log(scale / prior.scale) + pt.zeros_like(standard)).sum()
    # The density has `prior` at the standardised values, and needs it at the latent ones.
    graph.density += log_jacobian
    graph.density += (standard**2 - ((latent - prior.location) / prior.scale) ** 2).sum() / 2
    graph.outputs[f"{term.name}_effects"] = latent
    graph.outputs[f"{term.name}_log_jacobian"] += log_jacobian
    return replace(term_inputs, values={"own": latent})


def _pieces(
    graph: KernelGraph, observation: Observation, kinds: tuple[tuple[str, bool], ...]
) -> list[Piece]:
    pieces = []
    for j, (kind, is_whole) in enumerate(kinds):
        prefix = f"piece{j}{observation.suffix}"
        names = (*ENDS[kind], *observation.constants, *observation.parts)
        data = {name: graph.symbol(f"{prefix}_{name}", 1) for name in names}
        rows = None if is_whole else graph.indices(f"{prefix}_rows")
        pieces.append(Piece(kind, rows, data, graph.symbol(f"{prefix}_weights", 1)))
    return pieces


def _with_scaled(graph: KernelGraph, term: _Placed, values: Any, totals: dict[str, Any]) -> Any:
    """`values` has zeros in the places of the term's scaled parameters.

    Followers, such as the intercept, make up for what the term adds along their own columns. So how
    well they are known does not depend on its scale. That is a shear, and changes no volume.
    """
    name, prior = term.name, term.shape.kind.prior_of_scaled(term.given(values))
    pull = _pull(graph, name, values)
    if term.shape.scaling == "each":
        information = graph.symbol(f"{name}_information", 1)
        pull = pull - information * prior.location
        own = prior.location + _standardised(graph, term, prior.scale, information, pull, totals)
    else:
        scale = prior.scale if prior.factor is None else prior.factor
        own = _standardised(
            graph, term, scale, graph.symbol(f"{name}_information", 2), pull, totals
        )
    graph.outputs[f"{name}_effects"] = own
    if not issubclass(term.shape.kind, Latent):
        values = values[graph.inputs["followers"]].inc(own @ graph.symbol(f"{name}_shear", 2).T)
    return values[graph.indices(f"{name}_scaled")].inc(own)


def _effects(
    graph: KernelGraph, term: _Placed, values: Any, coarser: dict[str, Any], totals: dict[str, Any]
) -> Any:
    name, sds, pull = term.name, term.given(values).values["own"], _pull(graph, term.name, values)
    for other, theirs in coarser.items():
        targets, sources = (
            graph.indices(f"{name}_{other}_{end}") for end in ("targets", "sources")
        )
        pull = pull[targets].inc(graph.symbol(f"{name}_{other}_resistance", 1) * theirs[sources])
    if "single" in term.shape.form:
        scale, information = sds[0], graph.symbol(f"{name}_information", 1)
    else:
        entries = values[graph.indices(f"{name}_entries", 2)] * graph.symbol(f"{name}_mask", 2)
        factor, lkj = factor_of(
            entries, graph.symbol(f"{name}_identity", 2), graph.symbol(f"{name}_exponent", 1), pt
        )
        scale, information = sds[:, None] * factor, graph.symbol(f"{name}_information", 3)
        graph.density += lkj
    graph.outputs[f"{name}_effects"] = _standardised(graph, term, scale, information, pull, totals)
    return graph.outputs[f"{name}_effects"]


def _add_effects(graph: KernelGraph, term: _Placed, effects: Any, totals: dict[str, Any]) -> None:
    name, form = term.name, term.shape.form
    if "related" in form:
        effects = effects @ graph.symbol(f"{name}_mixing", 2)
    for slot in term.shape.slots:
        ndim = 1 if "single" in form and "members" not in form else 2
        cells = graph.indices(f"{name}_{slot}_cells", ndim)
        totals[slot] += Group.total(effects, cells, graph.symbol(f"{name}_{slot}_Z", ndim))


def _pull(graph: KernelGraph, name: str, values: Any) -> Any:
    movers = values[graph.indices(f"{name}_movers")]
    return graph.symbol(f"{name}_pull", 1) + movers @ graph.symbol(f"{name}_resistance", 2)


def _standardised(
    graph: KernelGraph, term: _Placed, scale: Any, information: Any, pull: Any, totals: Any
) -> Any:
    """Effects are sampled relative to their approximate distribution given all that came before.

    That is the centred form for one with much data, the non-centred for one with little, and it
    leaves no ridge with the intercept or with other predictors.
    """
    name, unit = term.name, 1.0
    graph.long.append(span := graph.indices(f"{name}_span"))
    if term.shape.noise:
        # Effects in units of the noise see the same information whatever the noise is.
        slot, power = term.shape.noise
        unit = totals[slot][0] ** power / graph.symbol(f"{name}_noise", 1)[0]
    standardise: Any = standardising.of_one if information.ndim == 1 else standardising.of_several
    if information.ndim == 2:
        standardise = partial(standardising.of_many, identity=graph.symbol(f"{name}_identity", 2))
    standard, in_units, log_jacobian = standardise(
        scale / unit, information, pull / unit, graph.position[span]
    )
    graph.density += log_jacobian + symbolic.logp(("Normal", {}), standard).sum()
    graph.outputs[f"{name}_log_jacobian"] = log_jacobian
    return in_units * unit
