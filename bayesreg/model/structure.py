"""What a compiled kernel depends on. It holds no numbers, sizes or users' names."""

from collections.abc import Mapping
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import replace

from bayesreg.families.registry import Family
from bayesreg.model import drift
from bayesreg.model.pieces import ROW_CONSTANTS
from bayesreg.model.rows import Rows
from bayesreg.specification.outcome import Outcome
from bayesreg.specification.response import PART
from bayesreg.specification.specification import Specification
from bayesreg.terms import AnyTerm, Group, Specific, Thresholds
from bayesreg.terms.base import Arrays, Given, Term
from bayesreg.terms.latent import Latent

_KINDS = {kind.__name__: kind for kind in get_args(AnyTerm.__value__)}
# Every kernel has these two, so that the usual changes of prior compile nothing.
_USUAL_PRIORS = {"normal", "student_t"}
# Standardising coefficients together costs the cube of their number. Those of a basis need it most.
_MOST_OF_A_BASIS, _MOST_OTHERS = 150, 32


class Observation(Struct, frozen=True):
    """How a row's distribution follows from the terms' contributions."""

    family: Family
    slots: tuple[str, ...]
    """All that the family reads, under its own names."""
    linked: tuple[str, ...]
    """Those that have a formula, and so pass through their link."""
    constants: tuple[str, ...]
    suffix: str

    def own(self, totals: Mapping[str, Any]) -> dict[str, Any]:
        return {slot: totals[slot + self.suffix] for slot in self.slots}

    def numbered(self, stem: str) -> list[str]:
        """Such as mu1 and mu2, in order."""
        return [x for k in range(len(self.slots)) if (x := f"{stem}{k + 1}") in self.slots]

    @property
    def parts(self) -> list[str]:
        """The columns of a composition, besides y."""
        count = len(self.numbered("mu")) * self.family.definition.is_composition
        return [f"{PART}{k + 1}" for k in range(count)]


class TermShape(Struct, frozen=True):
    kind_name: str
    slots: tuple[str, ...]
    needs: tuple[str, ...]
    adjusted_slots: tuple[str, ...]
    form: str
    roles: tuple[str, ...]
    arrays: tuple[tuple[str, int, str], ...]
    """The name, dimensions and type of each."""
    scaling: str
    """Whether its scaled parameters are standardised "together" or "each" alone, if it has any."""
    noise: tuple[str, float] | None
    """The slot, and its power, that the uncertainty about its effects is proportional to."""
    is_noncentred: bool
    """Whether it holds latent responses that are sampled relative to their mu and noise."""

    @property
    def kind(self) -> type[AnyTerm]:
        return _KINDS[self.kind_name]

    def contribution(self, p: Given) -> Any:
        return self.kind.contribution(p)


class Structure(Struct, frozen=True):
    observations: tuple[Observation, ...]
    terms: tuple[TermShape, ...]
    pieces: tuple[tuple[tuple[str, bool], ...], ...]
    """For each response, the kind of each, and whether it covers all rows."""
    priors: tuple[str, ...]
    has_rescor: bool


def observation_of(model: Specification, outcome: Outcome) -> Observation:
    linked = [outcome.own(x.slot) for x in model.targets if outcome.has(x.slot) and not x.nlpar]
    ordinal = (
        x for term in model.terms if isinstance(term, Thresholds | Specific) for x in term.slots
    )
    others = [outcome.own(slot) for slot in ordinal if outcome.has(slot)]
    others += [each.name for each in outcome.family.definition.auxiliary if each.name not in linked]
    return Observation(
        replace(outcome.family, refcat=None, is_ordered=False),
        (*linked, *others),
        tuple(linked),
        tuple(name for name in ROW_CONSTANTS if name in outcome.response.additions),
        outcome.suffix,
    )


def kernel_order(model: Specification) -> list[int]:
    """The terms' positions, in the order in which their effects are sampled and they are added up.

    Each kind of effect is sampled given those before, so coarser ones come first.
    """

    def place(term: Term) -> tuple[bool, int, bool]:
        levels = len(term.levels) if isinstance(term, Group) else 0
        return bool(term.needs), levels, isinstance(term, Latent)

    return sorted(range(len(model.terms)), key=lambda j: place(model.terms[j]))


def kernel_arrays(term: Term, arrays: Arrays) -> Arrays:
    """Those of a group become cells and weights instead."""
    return {} if isinstance(term, Group) else term.constants | arrays


def scaling_of(term: Term) -> str:
    is_few = len(term.scaled) <= (
        _MOST_OF_A_BASIS if term.is_linear else _MOST_OTHERS
    ) and not isinstance(term, Latent)
    return "" if not term.scaled else "together" if is_few or term.has_factor else "each"


def structure_of(model: Specification, rows: Rows) -> Structure:
    def shape(term: Term, arrays: Arrays) -> TermShape:
        kinds = tuple(
            (name, x.ndim, "int64" if x.dtype.kind == "i" else "float64")
            for name, x in kernel_arrays(term, arrays).items()
        )
        return TermShape(
            type(term).__name__,
            term.slots,
            term.needs,
            term.adjusted_slots,
            term.form,
            tuple(term.uses),
            kinds,
            scaling_of(term),
            drift.noise(model, term),
            drift.is_noncentred(model, term),
        )

    return Structure(
        tuple(observation_of(model, outcome) for outcome in model.outcomes),
        tuple(shape(model.terms[j], rows.arrays[j]) for j in kernel_order(model)),
        tuple(tuple((piece.kind, piece.rows is None) for piece in own) for own in rows.pieces),
        tuple(sorted(_USUAL_PRIORS | set(model.joint_prior.names))),
        model.has_rescor,
    )
