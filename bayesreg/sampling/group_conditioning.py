"""The normal approximation of group effects given the parameters, which the kernel samples against.

Its errors cost time only.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from bayesreg.design.values import Floats
from bayesreg.families.registry import Family
from bayesreg.model import drift
from bayesreg.model.approximation import Mode
from bayesreg.model.layout import Inputs, Layout, PlacedGroup
from bayesreg.model.reduction import scattered
from bayesreg.model.structure import kernel_order
from bayesreg.sampling.kernel import BoundKernel, Kernel
from bayesreg.terms import Nonlinear, Population

_MAX_STEPS = 10
_WIDEST_LINKED_STEP = 0.5

type BySlot = dict[str, Floats]


@dataclass(frozen=True)
class _Local:
    """The log-likelihood near some effects: its first and minus its second derivative in each row."""

    scores: BySlot
    weights: BySlot
    gains: dict[str, tuple[str, Floats]]
    """For a non-linear parameter, the slot that it acts on, and how strongly in each row."""
    groups: list[PlacedGroup]
    designs: list[dict[str, Any]]
    """These two have the effects act on that slot."""


class GroupConditioner:
    def __init__(self, layout: Layout, kernel: Kernel) -> None:
        self.layout, self.kernel, self.groups = layout, kernel, layout.groups
        model, self.size = layout.model, layout.rows.size
        self.offsets = {
            term.target.slot: f"term{number}_offset"
            for number, j in enumerate(kernel_order(model))
            if isinstance(term := model.terms[j], Population | Nonlinear)
        }
        self.designs = _designs(self.groups)
        self._linear = {
            x.slot
            for x in model.targets
            if x.dpar.startswith("mu") and model.link_of(x) == "identity"
        }
        results = [x.target.slot for x in model.of_kind(Nonlinear) if not x.target.nlpar]
        self._acts_on = {
            slot: own[0]
            for slot in self.offsets
            if len(own := [x for x in results if slot in model.behind([x]) - {x}]) == 1
        }

    def condition(self, inputs: Inputs, values: Floats, effects: list[Floats]) -> Inputs:
        factors = [
            values[group.sds, None] * self.layout.factor(group, values)[0] for group in self.groups
        ]
        standard = [
            np.linalg.solve(factor, own.T).T for factor, own in zip(factors, effects, strict=True)
        ]

        def shifts(standard: list[Floats]) -> BySlot:
            return _shifts(self.designs, standard, factors)

        def joint(standard: list[Floats]) -> float:
            return (
                self._probe(inputs, shifts(standard))[0]
                - sum((own**2).sum() for own in standard) / 2
            )

        height = joint(standard)
        if not np.isfinite(height):
            return {}
        for _ in range(_MAX_STEPS):
            local = self._local(inputs, shifts(standard))
            step, before = _newton_step(local, factors, standard), height
            for share in 0.5 ** np.arange(20):
                moved = [own + share * change for own, change in zip(standard, step, strict=True)]
                if (found := joint(moved)) > height:
                    standard, height = moved, found
                    break
            if height - before < 0.5:
                break
        return self._inputs(local, self.layout.accumulated(values), factors, standard)

    def _probe(self, inputs: Inputs, shifts: BySlot) -> tuple[float, BySlot]:
        """The density and each row's score, with the effects moved into the offsets."""
        names = {slot: self.offsets[slot] for slot in shifts}
        shifted = inputs | {name: inputs[name] + shifts[slot] for slot, name in names.items()}
        slots = {*shifts, *self._acts_on, *self._acts_on.values()}
        bound = BoundKernel(self.kernel, shifted, {f"score_{slot}": self.size for slot in slots})
        density = bound(np.zeros(self.layout.size))[0]
        return density, {slot: bound.outputs[f"score_{slot}"] for slot in slots}

    def _local(self, inputs: Inputs, shifts: BySlot) -> _Local:
        """Rows are independent, so one wide difference gives all their curvatures, kinks included."""
        scores, weights = self._probe(inputs, shifts)[1], {}
        gains = {
            slot: (result, scores[slot] / np.where(scores[result], scores[result], np.inf))
            for slot, result in self._acts_on.items()
        }
        groups = [_linearised(group, gains) for group in self.groups] if gains else self.groups
        for slot in dict.fromkeys(slot for group in groups for slot in group.cells):
            score = scores[slot]
            step = 0.5 / max(np.sqrt((score**2).mean()), 1e-100)
            step = step if slot in self._linear else min(step, _WIDEST_LINKED_STEP)
            (one, up), (other, down) = (
                self._probe(inputs, shifts | {slot: shifts.get(slot, np.zeros(1)) + h})
                for h in (step, -step)
            )
            curvature = (
                (down[slot] - up[slot]) / (2 * step) if np.isfinite(one + other) else score**2
            )
            is_affected = (x.weights[slot].any(axis=1) for x in groups if slot in x.weights)
            weights[slot] = np.maximum(curvature, 0) * np.any(list(is_affected), axis=0)
        return _Local(scores, weights, gains, groups, _designs(groups) if gains else self.designs)

    def _inputs(
        self, local: _Local, values: Floats, factors: list[Floats], standard: list[Floats]
    ) -> Inputs:
        inputs = {}
        slopes = [
            (local.gains[slot][0], own, x * local.gains[slot][1][:, None])
            if slot in local.gains
            else (slot, own, x)
            for slot, own, x in drift.slopes(self.layout.model, self.layout.rows, values)
        ]
        effects = [(own @ factor.T).ravel() for own, factor in zip(standard, factors, strict=True)]
        left = _weights_left(local, factors)
        for j, (group, designs) in enumerate(zip(local.groups, local.designs, strict=True)):
            inputs[f"{group.prefix}_noise"] = drift.noise_at(self.layout.model, group.noise, values)
            information = _information(group, left[j])
            weighted = {
                slot: (design * left[j][slot][:, None]).T.tocsr()
                for slot, design in designs.items()
            }
            moving = [(weighted[slot], own, x) for slot, own, x in slopes if slot in weighted]
            movers = np.concatenate([positions for _, positions, _ in moving])
            resistance = -np.hstack([own @ columns for own, _, columns in moving]).T
            # At this point the pull has to make these effects the mode.
            pull = np.linalg.solve(factors[j].T, standard[j].T).T.ravel()
            pull -= values[movers] @ resistance
            pull += (information @ effects[j].reshape(*group.shape, 1)).ravel()
            for other, theirs, own in zip(local.groups[:j], local.designs, effects, strict=False):
                if shared := [weighted[slot] @ theirs[slot] for slot in weighted if slot in theirs]:
                    links = sum(shared[1:], shared[0]).tocoo()
                    pull, order = pull + links @ own, scattered(links.nnz)
                    arrays = {"targets": links.row, "sources": links.col, "resistance": -links.data}
                    inputs |= {
                        f"{group.prefix}_{other.prefix}_{name}": x[order]
                        for name, x in arrays.items()
                    }
            arrays = {
                "pull": pull,
                "movers": movers,
                "resistance": resistance,
                "information": information,
            }
            inputs |= {f"{group.prefix}_{name}": array for name, array in arrays.items()}
        return inputs


def _newton_step(local: _Local, factors: list[Floats], standard: list[Floats]) -> list[Floats]:
    """For all groups at once, by conjugate gradients, since nested ones trade off closely."""
    ends = np.cumsum([own.size for own in standard])

    def split(flat: Floats) -> list[Floats]:
        return [
            own.reshape(group.shape)
            for own, group in zip(np.split(flat, ends[:-1]), local.groups, strict=True)
        ]

    def pulled(rows: BySlot) -> Floats:
        sums = (
            sum(design.T @ rows[slot] for slot, design in designs.items())
            for designs in local.designs
        )
        return np.concatenate(
            [
                (np.reshape(own, (-1, len(L))) @ L).ravel()
                for own, L in zip(sums, factors, strict=True)
            ]
        )

    def curvature(flat: Floats) -> Floats:
        return flat + pulled(
            {
                slot: local.weights[slot] * x
                for slot, x in _shifts(local.designs, split(flat), factors).items()
            }
        )

    variances = [
        _variances(_information(group, local.weights), factor)
        for group, factor in zip(local.groups, factors, strict=True)
    ]

    def precondition(flat: Floats) -> Floats:
        return np.concatenate(
            [(V @ own[..., None]).ravel() for V, own in zip(variances, split(flat), strict=True)]
        )

    slope = pulled(local.scores) - np.concatenate([own.ravel() for own in standard])
    system, approximate = (
        LinearOperator((ends[-1],) * 2, f, dtype=float) for f in (curvature, precondition)
    )
    return split(cg(system, slope, rtol=1e-3, maxiter=100, M=approximate)[0])


def _weights_left(local: _Local, factors: list[Floats]) -> list[BySlot]:
    """For each group, what the rows say about it once finer groups have taken up their share.

    A finer level that lies within one of its own can absorb a shift. A crossed one hardly can.
    """
    result: list[BySlot] = []
    absorbed: list[tuple[PlacedGroup, BySlot]] = []
    for group, factor in zip(local.groups[::-1], factors[::-1], strict=True):
        own = {slot: local.weights[slot].copy() for slot in group.cells}
        for finer, shares in absorbed:
            for slot in own.keys() & shares.keys():
                level, other = (each.cells[slot][:, 0] // each.shape[1] for each in (finer, group))
                cell = np.unique(level * group.shape[0] + other, return_inverse=True)[1]
                overlap = np.bincount(cell)[cell] / np.bincount(level)[level]
                own[slot] *= 1 - overlap * shares[slot][level]
        variances = factor @ _variances(_information(group, own), factor) @ factor.T
        if group.mixing is None and not group.term.membership:
            shares = {slot: _absorbed(group, slot, own[slot], variances) for slot in own}
            absorbed.append((group, shares))
        result.insert(0, own)
    return result


def tempered(layout: Layout, conditioning: Inputs) -> Inputs:
    """For sampling, trust the approximation less where a level has few counts or binary rows.

    Its likelihood is then one-sided rather than normal, and the non-centred form does better.
    """
    result = dict(conditioning)
    for group in layout.groups:
        families = (layout.model.outcome_of(slot).family for slot in group.cells)
        if f"{group.prefix}_information" not in conditioning or not any(
            map(_is_one_sided, families)
        ):
            continue
        information, width = conditioning[f"{group.prefix}_information"], group.shape[1]
        sizes = np.zeros(width)
        for slot, weights in group.weights.items():
            own = group.term.positions(slot)
            sizes[own] = (weights**2).mean(axis=0).reshape(-1, len(own)).sum(axis=0)
        precision = (np.diagonal(information, 0, 1, 2) / np.maximum(sizes, 1e-300)).mean(axis=1)
        trust = precision**2 / (1 + precision**2)
        result[f"{group.prefix}_information"] = information * trust[:, None, None]
        trust = trust.repeat(width)
        for name in (f"{group.prefix}_pull", f"{group.prefix}_resistance"):
            result[name] = conditioning[name] * trust
        for prefix in (f"{group.prefix}_{other.prefix}" for other in layout.groups):
            if (targets := conditioning.get(f"{prefix}_targets")) is not None:
                result[f"{prefix}_resistance"] = (
                    conditioning[f"{prefix}_resistance"] * trust[targets]
                )
    return result


def _is_one_sided(family: Family) -> bool:
    return family.definition.is_discrete and family.link != "identity"


def faint_sds(layout: Layout, mode: Mode) -> NDArray[np.bool_]:
    """The group SDs whose logarithm has a long tail to the left, in which a chain would stick.

    For normal levels, an SD is less skewed than its logarithm if their reliability is below 9/16.
    With few levels, the long tail to the right matters more.
    """
    is_faint = np.zeros(len(mode.mean), bool)
    for group in layout.groups:
        if f"{group.prefix}_information" in mode.conditioning and group.shape[0] > 5:
            information = mode.conditioning[f"{group.prefix}_information"]
            variances = _variances(information, np.diag(mode.mean[group.sds]))
            is_faint[group.sds] = 1 - np.diagonal(variances, 0, 1, 2).mean(axis=0) < 9 / 16
    return is_faint


def _linearised(group: PlacedGroup, gains: dict[str, tuple[str, Floats]]) -> PlacedGroup:
    """With the effects of non-linear parameters as effects on what those are part of."""
    cells, weights = defaultdict(list), defaultdict(list)
    for slot in group.cells:
        result, gain = gains.get(slot, (slot, np.ones(1)))
        cells[result].append(group.cells[slot])
        weights[result].append(group.weights[slot] * gain[:, None])
    return replace(
        group,
        cells={slot: np.hstack(own) for slot, own in cells.items()},
        weights={slot: np.hstack(own) for slot, own in weights.items()},
    )


def _shifts(designs: list[dict[str, Any]], standard: list[Floats], factors: list[Floats]) -> BySlot:
    shifts: BySlot = {}
    for by_slot, own, factor in zip(designs, standard, factors, strict=True):
        for slot, design in by_slot.items():
            shifts[slot] = shifts.get(slot, 0) + design @ (own @ factor.T).ravel()
    return shifts


def _designs(groups: list[PlacedGroup]) -> list[dict[str, Any]]:
    return [{slot: _design(group, slot) for slot in group.cells} for group in groups]


def _design(group: PlacedGroup, slot: str) -> Any:
    """Sparse, rows x effects."""
    cells = group.cells[slot]
    starts = np.arange(len(cells) + 1) * cells.shape[1]
    design = sparse.csr_array(
        (group.weights[slot].ravel(), cells.ravel(), starts), (len(cells), group.size)
    )
    if group.mixing is None:
        return design
    return design @ sparse.kron(group.mixing, sparse.eye_array(group.shape[1]), "csr")


def _information(group: PlacedGroup, weights: BySlot) -> Floats:
    """levels x coefficients x coefficients."""
    levels, width = group.shape
    result = np.zeros((levels * width, width))
    for slot, cells in group.cells.items():
        for cell, own in zip(cells.T, group.weights[slot].T, strict=True):
            products = group.weights[slot] * (weights[slot] * own)[:, None]
            if group.term.membership:  # what two levels share is left out
                products *= cells // width == cell[:, None] // width
            result[:, cell[0] % width] += np.bincount(cells.ravel(), products.ravel(), len(result))
    if group.mixing is not None:
        result = group.mixing.T**2 @ result.reshape(levels, -1)
    return result.reshape(levels, width, width)


def _variances(information: Floats, factor: Floats) -> Floats:
    """Of each level's standardised effects."""
    return np.linalg.inv(np.eye(len(factor)) + factor.T @ information @ factor)


def _absorbed(group: PlacedGroup, slot: str, weights: Floats, variances: Floats) -> Floats:
    """The share of a common shift of its rows that each level's effects would take up."""
    (levels, width), cells = group.shape, group.cells[slot]
    sums = np.bincount(
        cells.ravel(), (weights[:, None] * group.weights[slot]).ravel(), levels * width
    )
    sums = sums.reshape(group.shape)
    total = np.bincount(cells[:, 0] // width, weights, levels)
    return np.clip(
        np.einsum("ja,jab,jb->j", sums, variances, sums) / np.maximum(total, 1e-300), 0, 1
    )
