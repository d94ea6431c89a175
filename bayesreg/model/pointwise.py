"""The mean, the log-likelihood and random draws of each row, under each draw of the parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, DataError, listing
from bayesreg.families.registry import brmsfamily
from bayesreg.model import correlated
from bayesreg.model.numerical import Arrays, compute
from bayesreg.model.pieces import ROW_CONSTANTS, Piece, intervals, likelihood_pieces, truncation
from bayesreg.model.structure import Observation
from bayesreg.model.totals import select_totals
from bayesreg.priors.density import read_bound
from bayesreg.specification.additions import OBSERVED
from bayesreg.terms.partial_correlations import Triangle
from bayesreg.terms.specific import SPECIFIC
from bayesreg.terms.thresholds import THRESHOLDS

_REJECTION_ROUNDS = 20


@dataclass(frozen=True)
class Pointwise:
    observation: Observation
    totals: Arrays
    """By slot, the sum of its terms: draws x rows, or draws x 1."""
    data: Arrays
    codes: Floats
    """Of the categories, if the response has any."""
    shape: tuple[int, int]
    index: Any = ()
    """The labels of the rows, for errors."""
    everything: Arrays = field(default_factory=dict)
    """The totals of the whole model, those of non-linear parameters among them."""
    positions: Any = None
    """Of the rows in their table."""

    @property
    def has_categories(self) -> bool:
        return self.observation.family.definition.has_categories

    def parameter(self, slot: str) -> Floats:
        return np.broadcast_to(
            compute("linked", self.observation, self.totals, {})[slot], self.shape
        )

    def select_rows(self, indices: Any) -> Pointwise:
        """Return the rows at `indices`, which may repeat."""
        return Pointwise(
            self.observation,
            select_totals(self.totals, indices),
            {name: values[indices] for name, values in self.data.items()},
            self.codes,
            (self.shape[0], len(indices)),
            self.index[indices],
            select_totals(self.everything, indices),
            self.positions[indices],
        )

    def log_lik(self) -> Floats:
        self._check_range(self.data.get("weights", 1) != 0)
        return self.evaluate_log_lik()

    def evaluate_log_lik(self, y: Floats | None = None, component: int | None = None) -> Floats:
        """Return the log-likelihood without checking the parameters' ranges.

        `y` replaces the response by draws x rows. `component` selects one term of a mixture.
        """
        if y is not None:
            cells = self._cells(np.ones(self.shape, bool))
            data = {**cells.data, "y": np.broadcast_to(y, self.shape).ravel()}
            return replace(cells, data=data).evaluate_log_lik(None, component).reshape(self.shape)
        result = np.zeros(self.shape)
        for piece in likelihood_pieces(self.data, self.observation.family.definition.support):
            result[:, piece.where] += piece.weights * (
                self._of_piece("log_probability", piece)
                if component is None
                else self._of_piece("memberships", piece)[str(component)]
            )
        return result

    def count_components(self) -> int:
        """Return the number of mixture terms that the likelihood is the sum of, or 0."""
        is_sum = np.all(self.data.get("weights", 1) == 1)
        return len(self.observation.family.components) if is_sum else 0

    def compute_unchecked_mean(self) -> Floats:
        """Return the mean before truncation, without checking the parameters' ranges."""
        return np.broadcast_to(self._compute("mean"), self.shape)

    def mean(self) -> Floats:
        """For categories, their probabilities along a third axis."""
        if self.observation.family.definition.is_composition:
            return self._shares() * np.reshape(self.data.get("trials", 1), (-1, 1))
        if self.has_categories:
            each = (
                self._compute("log_probability", y=np.full(self.shape[1], code))
                for code in self.codes
            )
            return self._without_crossing(np.exp(np.stack(list(each), axis=-1)))
        self._check_range()
        family, size = self.observation.family, self.shape[1]
        result, support = (
            np.array(self.compute_unchecked_mean()),
            family.definition.support,
        )
        lower, upper = truncation(self.data, support, size)
        for piece in intervals(
            lower, upper, np.ones(size, bool), self.data, np.ones(size), support
        ):
            if family.definition.truncated_mean is None:
                raise ArgumentError(
                    f"the mean of a truncated {family.family} is not supported. "
                    "Use posterior_predict()."
                )
            result[:, piece.where] = self._of_piece("truncated_mean", piece)
        return result

    def draw(self, generator: np.random.Generator) -> Floats:
        """Categories are counted from 1. Censoring is not applied, but truncation is."""
        self._check_range()
        definition = self.observation.family.definition
        if definition.is_composition:
            assert definition.draw is not None
            others = {x: own for x, own in self.values().items() if x in ("phi", "trials")}
            return np.asarray(definition.draw(generator, self._shares(), **others), float)
        if self.has_categories:
            passed = self.mean().cumsum(axis=-1)[..., :-1] < generator.random((*self.shape, 1))
            return 1.0 + passed.sum(axis=-1, dtype=np.float64)
        bounds = truncation(self.data, definition.support, self.shape[1])
        return self.add_measurement_error(self._draw_between(*bounds, generator), generator)

    def add_measurement_error(self, values: Floats, generator: np.random.Generator) -> Floats:
        """Return measurements of the true `values`, if `data` has the errors of `mi(sdy)`."""
        if "sdy" not in self.data:
            return values
        return values + self.data["sdy"] * generator.standard_normal(self.shape)

    def impute_response(self, generator: np.random.Generator) -> Floats:
        """Return draws x rows of `y`, with each censored value drawn given its interval."""
        completed = np.array(np.broadcast_to(self.data["y"], self.shape))
        if (indices := np.flatnonzero(self.data.get("cens", OBSERVED) != OBSERVED)).size:
            censored = self.select_rows(indices)
            censored._check_range()
            completed[:, indices] = censored._draw_between(*censored.find_intervals(), generator)
        return completed

    def find_intervals(self) -> tuple[Floats, Floats]:
        """Return the interval (lower, upper] of each censored value. Other rows have (-inf, inf)."""
        data = {name: values for name, values in self.data.items() if name != "weights"}
        lower, upper = np.full(self.shape[1], -np.inf), np.full(self.shape[1], np.inf)
        for piece in likelihood_pieces(data, self.observation.family.definition.support):
            if piece.weights[0] > 0:  # those of truncation are negative
                lower[piece.where] = piece.data.get("lower", -np.inf)
                upper[piece.where] = piece.data.get("upper", np.inf)
        return lower, upper

    def _draw_between(self, lower: Floats, upper: Floats, generator: np.random.Generator) -> Floats:
        """Draw from the family, restricted to the interval (lower, upper] of each row."""
        draw, values = self.observation.family.definition.draw, self.values()
        assert draw is not None
        with np.errstate(over="ignore"):
            result = np.asarray(draw(generator, **values), float)
            if np.isinf([lower, upper]).all():
                return result
            for _ in range(_REJECTION_ROUNDS):
                outside = (result <= lower) | (result > upper)
                result[outside] = draw(
                    generator, **{name: x[outside] for name, x in values.items()}
                )
        outside = (result <= lower) | (result > upper)
        if outside.any():
            lower, upper = (np.broadcast_to(end, self.shape)[outside] for end in (lower, upper))
            result[outside] = self._cells(outside)._by_inversion(lower, upper, generator)
        return result

    def values(self) -> dict[str, Floats]:
        """The family's parameters, and any trials."""
        values = self._compute("values") | {x: self.data[x] for x in {"trials"} & self.data.keys()}
        return {name: np.broadcast_to(array, self.shape) for name, array in values.items()}

    def memberships(self) -> Floats:
        """The log probability that each row comes from each component, along a third axis."""
        family = self.observation.family
        data = {name: x for name, x in self.data.items() if name != "weights"}
        logs = np.zeros((*self.shape, len(family.components)))
        for piece in likelihood_pieces(data, family.definition.support):
            each = self._of_piece("memberships", piece).values()
            logs[:, piece.where] = np.stack(np.broadcast_arrays(*each), axis=-1)
        return logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True)

    def _without_crossing(self, probabilities: Floats) -> Floats:
        is_ordered = self.observation.family.definition.has_ordered_thresholds
        if is_ordered and self.observation.numbered(SPECIFIC):
            crossed = (probabilities.sum(axis=-1) > 1 + 1e-9).any(axis=0)
            if crossed.any():
                raise DataError(
                    "in some draws, cs() makes the thresholds cross in the rows with index "
                    f"{listing(compress(self.index, crossed))}, which then have no probabilities. That "
                    "cannot happen in the sratio, cratio or acat family."
                )
        return probabilities

    def _shares(self) -> Floats:
        """Of a composition's categories."""
        observation = msgspec.structs.replace(self.observation, family=brmsfamily("categorical"))
        return replace(self, observation=observation).mean()

    def _compute(self, quantity: str, **at: Floats) -> Any:
        constants = {name: self.data[name] for name in ROW_CONSTANTS if name in self.data}
        return compute(quantity, self.observation, self.totals, constants | at)

    def _of_piece(self, quantity: str, piece: Piece) -> Any:
        totals = {
            slot: total if slot == THRESHOLDS or total.shape[1] == 1 else total[:, piece.where]
            for slot, total in self.totals.items()
        }
        return compute(quantity, self.observation, totals, piece.data)

    def _cells(self, chosen: Any) -> Pointwise:
        """These cells as the rows of a single draw."""
        totals = {
            slot: np.broadcast_to(x, self.shape)[chosen][None] for slot, x in self.totals.items()
        }
        data = {name: np.broadcast_to(x, self.shape)[chosen] for name, x in self.data.items()}
        return Pointwise(self.observation, totals, data, self.codes, (1, int(chosen.sum())))

    def _by_inversion(self, lower: Floats, upper: Floats, generator: np.random.Generator) -> Floats:
        """For truncations too far out to hit by chance: bisect over all floats."""
        support, size = self.observation.family.definition.support, self.shape[1]
        everywhere, ones = np.ones(size, bool), np.ones(size)

        def log_mass(end: Floats) -> Floats:
            result = np.zeros(size)
            for piece in intervals(lower, end, everywhere, self.data, ones, support):
                result[piece.where] = self._of_piece("log_probability", piece)[0]
            return result

        wanted = log_mass(upper) + np.log(generator.random(size))
        largest = np.minimum(
            upper,
            self.data.get("trials", min(support.upper, 1e15 if support.is_discrete else 1e100)),
        )
        low, high = (
            _ranks(end) for end in (np.maximum(lower, max(support.lower, -1e100)), largest)
        )
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
            is_enough = log_mass(_ranks(middle).view(float)) >= wanted
            low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
        found = _ranks(high).view(float)
        return (
            np.floor(found)
            if support.is_discrete
            else np.where(found < 1e-300, np.minimum(found, 0), found)
        )

    def _check_range(self, is_checked: Any = True) -> None:
        """Some links let a parameter leave its range, on new data or under the prior."""
        family, definition = self.observation.family, self.observation.family.definition
        top = 1 if "trials" in self.data else definition.support.upper
        ranges = {
            each.name: (min(read_bound(each.lb or "-Inf"), 0), read_bound(each.ub or "Inf"))
            for each in definition.auxiliary
        }
        for slot in self.observation.numbered("mu") or ["mu"]:
            part = family.part_of(slot)[0].definition
            if part.support.lower == 0 and not (part.models_log or family.custom):
                ranges[slot] = 0, top
        for slot in ranges.keys() & set(self.observation.linked):
            link, (lowest, highest) = family.link_of(slot), ranges[slot]
            if link in ("identity", "inverse", "1/mu^2") or (link, highest) == ("log", 1):
                values = self.parameter(slot)
                is_used = not np.isnan(self.totals[slot]).all()
                outside = ~((values >= lowest) & (values <= highest)).all(axis=0) & is_checked
                if is_used and outside.any():
                    rows = listing(compress(self.index, outside))
                    raise DataError(
                        f"under the {link} link, some draws put {slot} outside its range in the rows "
                        f"with index {rows}. The {'logit' if highest == 1 else 'log'} link would not."
                    )


@dataclass(frozen=True)
class Joint:
    """As `Pointwise`, for several responses. They run along a third axis."""

    parts: list[Pointwise]
    factor: Triangle | None
    """Of their residuals' correlations."""

    has_categories = False

    @property
    def index(self) -> Any:
        return self.parts[0].index

    def log_lik(self) -> Floats:
        if self.factor is None:
            return sum(part.log_lik() for part in self.parts)  # type: ignore[return-value]
        return self.evaluate_log_lik({}, {})

    def evaluate_log_lik(
        self, responses: Mapping[str, Floats], components: Mapping[str, int]
    ) -> Floats:
        """As in `Pointwise`, with the arguments of each response under its suffix."""
        parts = {part.observation.suffix: part for part in self.parts}
        if self.factor is None:
            terms = (
                x.evaluate_log_lik(responses.get(s), components.get(s)) for s, x in parts.items()
            )
            return sum(terms, np.zeros(1))
        y = [responses.get(suffix, part.data["y"]) for suffix, part in parts.items()]
        return correlated.log_density(y, [part.values() for part in self.parts], self.factor, np)

    def mean(self) -> Floats:
        return np.dstack([part.mean() for part in self.parts])

    def draw(self, generator: np.random.Generator) -> Floats:
        if self.factor is None:
            return np.dstack([part.draw(generator) for part in self.parts])
        values = [part.values() for part in self.parts]
        true_values = correlated.draw(values, self.factor, self.parts[0].shape, generator)
        pairs = zip(self.parts, true_values, strict=True)
        return np.dstack([part.add_measurement_error(y, generator) for part, y in pairs])

    def impute_response(self, generator: np.random.Generator) -> Floats:
        return np.dstack([part.impute_response(generator) for part in self.parts])


def _ranks(x: Any) -> Any:
    """Floats as integers in the same order, and back."""
    bits = np.ascontiguousarray(x).view(np.int64)
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
