"""Where each parameter sits in the sampled vector, and the numbers that a kernel is given."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.model.coordinates import Coordinates
from bayesreg.model.drift import find_first_reader, is_noncentred
from bayesreg.model.rows import Rows
from bayesreg.model.structure import kernel_arrays, kernel_order, structure_of
from bayesreg.priors.density import CONSTANT, GIVEN, Density
from bayesreg.priors.distributions import DISTRIBUTIONS
from bayesreg.priors.joint import JointPrior
from bayesreg.priors.keys import COEFFICIENTS
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group
from bayesreg.terms.base import Term

type Inputs = dict[str, NDArray[Any]]

_ZERO = Density(CONSTANT, (0.0,))
_LOCATIONS = (*COEFFICIENTS, "Intercept", "meanme", "ar", "ma")


@dataclass(frozen=True)
class Placed:
    """Effects that are sampled in a standardised form."""

    prefix: str
    """Of its inputs and outputs."""
    span: slice
    """Of its effects in the sampler's position, which follow all else."""
    shape: tuple[int, int]
    """The number of sets of effects, and how many in each are standardised together."""
    noise: tuple[str, float] | None

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def inputs(self) -> Inputs:
        """For the non-centred form."""
        sets, width = self.shape
        return {
            "identity": np.eye(width),
            "span": np.arange(self.span.start, self.span.stop),
            "noise": np.ones(1),
            "pull": np.zeros(self.size),
            "movers": np.zeros(1, np.intp),
            "resistance": np.zeros((1, self.size)),
            "information": np.zeros((sets, width, width)),
        }


@dataclass(frozen=True)
class PlacedScaled(Placed):
    term: Term
    arrays: Inputs
    positions: NDArray[np.intp]


@dataclass(frozen=True)
class PlacedGroup(Placed):
    term: Group
    sds: NDArray[np.intp]
    entries: slice
    """Of its correlations' unconstrained entries, which follow the parameters."""
    cells: dict[str, NDArray[np.intp]]
    """By slot, rows x (members and coefficients): where the effects that act on each row are."""
    weights: dict[str, Floats]
    mixing: Floats | None
    """For related levels, what makes their effects from the independent ones that are sampled."""


def prior_inputs(prior: JointPrior, distributions: tuple[str, ...]) -> Inputs:
    inputs: Inputs = {}
    for name in distributions:
        inputs[f"{name}_positions"] = prior.positions[name]
        for each, values in zip(DISTRIBUTIONS[name].arguments, prior.arguments(name), strict=True):
            inputs[f"{name}_{each}"] = values
    return inputs


class Layout:
    """Coordinates and modes are in terms of `space`: the parameters, then correlations' entries.

    There, each ordered threshold after the first is its distance above the one before. Scaled
    parameters are zero there, and are sampled like group effects.
    """

    def __init__(self, model: Specification, rows: Rows) -> None:
        self.model, self.rows = model, rows
        self.structure = structure_of(model, rows)
        densities = [_ZERO if x.name == GIVEN else x for x in model.joint_prior.densities]
        for run in model.sequences:
            for j in run:
                densities[j] = Density(lower=-np.inf if j == run[0] else 0.0)
        densities += [Density()] * sum(int(group.correlated.sum()) for group in model.groups)
        self.space = JointPrior(densities)
        self.is_scale = np.ones(len(densities), bool)
        self.is_scale[: len(model.parameters)] = [
            x.class_ not in _LOCATIONS for x in model.parameters
        ]
        self.size = int((~self.space.fixed).sum())
        self.scaled: list[PlacedScaled] = []
        self.groups: list[PlacedGroup] = []
        for number, j in enumerate(kernel_order(model)):
            self._place(model.terms[j], number, rows.arrays[j])

    def _place(self, term: Term, number: int, arrays: Inputs) -> None:
        shape, count = self.structure.terms[number], len(term.scaled)
        if isinstance(term, Group):
            sizes = len(term.levels), len(term.parameters)
        else:
            sizes = (1, count) if shape.scaling == "together" else (count, 1)
        span = slice(self.size, self.size + sizes[0] * sizes[1])
        shared, self.size = (f"term{number}", span, sizes, shape.noise), span.stop
        if isinstance(term, Group):
            first = self.groups[-1].entries.stop if self.groups else len(self.model.parameters)
            each = {slot: term.cells(arrays, term.positions(slot)) for slot in term.slots}
            cells, weights = ({x: np.ascontiguousarray(each[x][j].T) for x in each} for j in (0, 1))
            sds, entries = (
                self.model.positions(term.parameters),
                slice(first, first + term.correlated.sum()),
            )
            self.groups.append(
                PlacedGroup(*shared, term, sds, entries, cells, weights, _mixing(term, arrays))
            )
        elif count:
            self.scaled.append(
                PlacedScaled(*shared, term, arrays, self.model.positions(term.scaled))
            )

    @property
    def placed(self) -> list[Placed]:
        """Each depends only on those before it. A non-centred latent response depends on its mu."""
        deferred = [x for x in self.scaled if is_noncentred(self.model, x.term)]
        deferred.sort(key=lambda x: find_first_reader(self.model, x.term))
        prefixes = {x.prefix for x in deferred}
        return [*(x for x in self.scaled if x.prefix not in prefixes), *self.groups, *deferred]

    def accumulated(self, values: Floats) -> Floats:
        """From `space` to the parameters themselves, along the last axis."""
        result = values.copy()
        for run in self.model.sequences:
            result[..., run] = values[..., run].cumsum(axis=-1)
        return result

    def differenced(self, values: Floats) -> Floats:
        result = values.copy()
        for run in self.model.sequences:
            result[..., run] = np.diff(values[..., run], prepend=0)
        return result

    def factor(self, group: PlacedGroup, values: Floats) -> tuple[Floats, Floats]:
        """Of its correlations, and the log density that the kernel gives their entries."""
        return self.model.correlations(group.term).factor(values[..., group.entries])

    def inputs(self, coordinates: Coordinates) -> Inputs:
        """For each input of `kernel_graph`, with group effects in the non-centred form."""
        linear = {
            name: self.accumulated(getattr(coordinates, name).T).T
            for name in ("location", "shear", "basis")
        }
        return self._constant_inputs | vars(coordinates) | linear

    @cached_property
    def _constant_inputs(self) -> Inputs:
        model = self.model
        inputs = prior_inputs(model.joint_prior, self.structure.priors)
        inputs["own"] = np.arange((~self.space.fixed).sum())
        inputs["nudge"] = np.zeros(len(self.space.fixed))
        inputs |= {"followers": np.zeros(1, np.intp), "followers_offset": np.zeros(1)}

        def add(prefix: str, own: Inputs) -> None:
            inputs.update({f"{prefix}_{name}": array for name, array in own.items()})

        for number, j in enumerate(kernel_order(model)):
            term, prefix = model.terms[j], f"term{number}"
            arrays = kernel_arrays(term, self.rows.arrays[j])
            add(prefix, {name: np.ascontiguousarray(x.T) for name, x in arrays.items()})
            add(prefix, {f"{role}_positions": model.positions(x) for role, x in term.uses.items()})
        for outcome, pieces in zip(model.outcomes, self.rows.pieces, strict=True):
            for number, piece in enumerate(pieces):
                rows = np.array([] if piece.rows is None else piece.rows)
                add(
                    f"piece{number}{outcome.suffix}",
                    piece.data | {"weights": piece.weights, "rows": rows},
                )
        for each in self.scaled:
            own = {"scaled": each.positions, "shear": np.zeros((1, each.size))}
            own["information"] = np.zeros((each.size, each.shape[1]))
            add(each.prefix, each.inputs() | own)
        for group in self.groups:
            add(group.prefix, group.inputs() | self._of_group(group))
        return inputs

    def _of_group(self, group: PlacedGroup) -> Inputs:
        mask = group.term.correlated
        entries = np.zeros(mask.shape, np.intp)
        entries[mask] = np.arange(group.entries.start, group.entries.stop)
        inputs = {
            "entries": entries,
            "mask": mask.astype(float),
            "exponent": self.model.correlations(group.term).exponent,
        }
        if group.mixing is not None:
            inputs["mixing"] = np.kron(group.mixing.T, np.eye(group.shape[1]))
        for slot, weights in group.weights.items():
            inputs[f"{slot}_cells"] = np.ascontiguousarray(group.cells[slot].T)
            inputs[f"{slot}_Z"] = np.ascontiguousarray(weights.T)
        for other in takewhile(lambda other: other is not group, self.groups):
            inputs |= {
                f"{other.prefix}_{name}": np.empty(0)
                for name in ("targets", "sources", "resistance")
            }
        return inputs


def _mixing(term: Group, arrays: Inputs) -> Floats | None:
    """A root of the covariance, turned so that the data are about independent in its columns too."""
    if term.covariance is None:
        return None
    factor, counts = (
        term.covariance.factor,
        np.bincount(arrays["level"].ravel(), None, len(term.levels)),
    )
    return factor @ np.linalg.eigh(factor.T * counts @ factor)[1]
