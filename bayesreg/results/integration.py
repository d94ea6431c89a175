"""The likelihood of each row, with the latent variables that belong to that row integrated out.

A row's own latent value is fitted to its response, so the likelihood given that value says little
about predictive accuracy, and its importance ratios have infinite variance (Vehtari et al. 2016,
"Bayesian leave-one-out cross-validation approximations for Gaussian latent variable models").

For the responses y, the measured predictors x and the latent variables z of a row,

    p(y | x, theta) = integral of p(y, x, z | theta) dz / integral of p(x, z | theta) dz.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.model.totals import BlockTotals
from bayesreg.results import quadrature, row_effects
from bayesreg.results.quadrature import Integral, IntegralSum
from bayesreg.results.row_effects import Indices, RowEffect
from bayesreg.results.true_values import factor_covariance
from bayesreg.results.weights import get_row_weights
from bayesreg.specification.outcome import Outcome
from bayesreg.terms import Imputed, Serial
from bayesreg.terms.base import normal_log_density
from bayesreg.terms.latent import RESPONSE, constrain_response, unconstrain_response

if TYPE_CHECKING:
    from bayesreg.model.pointwise import Pointwise
    from bayesreg.results.predictor import Predictor


@dataclass(frozen=True)
class Pattern:
    """What is observed and what is latent in some rows."""

    observed: list[Outcome]
    latent_responses: list[Imputed]
    effects: list[RowEffect]


class Integrator:
    """Integrates over `effects`, and over the unknown values of `latent_responses`.

    The predictor's focus holds `targets`, and the responses that `mi()` makes their predictors.
    Nothing is integrated that autocorrelation carries into later rows.
    """

    def __init__(
        self,
        predictor: Predictor,
        targets: Sequence[Outcome],
        latent_responses: Sequence[Imputed],
        effects: Sequence[RowEffect] = (),
    ) -> None:
        self.predictor, self.targets, model = predictor, targets, predictor.model
        series = [model.outcome_of(term.target.slot) for term in model.of_kind(Serial)]
        linked = predictor.find_inputs(series)
        self._responses = [term for term in latent_responses if linked.isdisjoint(term.slots)]
        self._effects = [effect for effect in effects if linked.isdisjoint(effect.slots)]
        data = {x.suffix: predictor.get_data(x) for x in model.in_focus}
        is_observed = [get_row_weights(values) > 0 for values in data.values()]
        is_unknown = [
            np.isnan(data[term.suffix]["y"]) | (data[term.suffix].get("sdy", 0) > 0)
            for term in self._responses
        ]
        has_effect = [effect.is_in_row for effect in self._effects]
        self._flags = np.column_stack([*is_observed, *is_unknown, *has_effect])

    def split_rows(self, block: BlockTotals) -> Iterator[tuple[Indices, BlockTotals, Pattern]]:
        """Yield each set of rows that share a pattern: their indices in `block`, and their totals."""
        flags, outcomes = self._flags[block.rows], self.predictor.model.in_focus
        is_uniform = (flags == flags[0]).all()
        for pattern in flags[:1] if is_uniform else np.unique(flags, axis=0):
            indices = np.flatnonzero((flags == pattern).all(axis=1))
            lengths = np.cumsum([len(outcomes), len(self._responses)])
            is_observed, is_unknown, has_effect = np.split(pattern, lengths)
            yield (
                indices,
                block if is_uniform else block.select_rows(indices),
                Pattern(
                    list(compress(outcomes, is_observed)),
                    list(compress(self._responses, is_unknown)),
                    list(compress(self._effects, has_effect)),
                ),
            )

    def compute_log_lik(self, block: BlockTotals) -> Floats:
        """Return draws x rows of log p(y | x, theta), times any weights. A missing y gives 0."""
        log_lik = np.zeros((len(self.predictor.chosen), len(block.rows)))
        for indices, rows, pattern in self.split_rows(block):
            predictors = [x for x in pattern.observed if x not in self.targets]
            if len(predictors) < len(pattern.observed):
                joint, marginal = (
                    _Integrand(self.predictor, rows, pattern, x).compute_integral().log_value
                    for x in (pattern.observed, predictors)
                )
                log_lik[:, indices] = joint - marginal
        return log_lik

    def compute_memberships(self, block: BlockTotals) -> Floats:
        """Return draws x rows x components of the log probabilities, for one mixture response."""
        shape = len(self.predictor.chosen), len(block.rows), len(self.targets[0].family.components)
        log_joint = np.full(shape, np.nan)
        for indices, rows, pattern in self.split_rows(block):
            if pattern.observed:
                integrand = _Integrand(self.predictor, rows, pattern, pattern.observed)
                log_joint[:, indices] = np.dstack(
                    [x.log_value for x in integrand.integrate_components()]
                )
        with np.errstate(invalid="ignore"):
            return log_joint - np.logaddexp.reduce(log_joint, axis=-1, keepdims=True)

    def draw_totals(
        self,
        block: BlockTotals,
        generator: np.random.Generator,
        outcomes: Sequence[Outcome],
        is_drawn: NDArray[np.bool_],
    ) -> dict[str, Floats]:
        """Return the totals, with the latent variables behind `outcomes` drawn from p(z | x, theta).

        Rows outside the mask `is_drawn` keep their values.
        """
        totals, shape = dict(block.totals), (len(self.predictor.chosen), len(block.rows))
        needed = self.predictor.find_inputs(outcomes)
        needed |= {RESPONSE + x.suffix for x in outcomes if x not in self.targets}
        for indices, rows, pattern in self.split_rows(block):
            if not pattern.observed:
                continue
            predictors = [x for x in pattern.observed if x not in self.targets]
            integrand = _Integrand(self.predictor, rows, pattern, predictors, needed)
            if integrand.size and (is_kept := is_drawn[rows.rows]).any():
                sample = integrand.compute_integral(generator).sample
                for slot, values in integrand.compute_totals(sample).items():
                    if totals[slot] is block.totals[slot]:
                        totals[slot] = np.array(np.broadcast_to(totals[slot], shape))
                    values = np.broadcast_to(values, sample.shape[1:])
                    totals[slot][:, indices[is_kept]] = values[:, is_kept]
        return totals

    def draw_pointwise(self, block: BlockTotals, generator: np.random.Generator) -> Pointwise:
        """Return the one target's distribution under latent variables that have not seen it."""
        is_drawn = np.ones(self.predictor.table.size, bool)
        totals = self.draw_totals(block, generator, self.targets, is_drawn)
        (distribution,) = self.predictor.build_joint(self.targets, totals, block.rows).parts
        return distribution


def build_row_integrator(
    predictor: Predictor, targets: Sequence[Outcome], multiplicities: Floats, is_held_out: bool
) -> Integrator:
    """Return an integrator over all latent variables that at most one observation depends on."""
    effects = [
        *row_effects.find_measured_effects(predictor, multiplicities),
        *row_effects.find_group_effects(predictor, multiplicities, is_held_out),
    ]
    return Integrator(predictor, targets, predictor.imputed_terms, effects)


class _Integrand:
    """The joint density of `observed` responses and their latent variables, in rows of one pattern.

    Its variables are a standard normal for each slot with row effects, and then each latent
    response on its unconstrained scale. It also includes those that the slots `needed` read.
    """

    def __init__(
        self,
        predictor: Predictor,
        block: BlockTotals,
        pattern: Pattern,
        observed: list[Outcome],
        needed: set[str] | frozenset[str] = frozenset(),
    ) -> None:
        self._predictor, self._block, self._observed = predictor, block, observed
        self._shape, model = (len(predictor.chosen), len(block.rows)), predictor.model
        self._outcomes = list(observed)
        for _ in range(len(pattern.latent_responses) + 1):  # mi() predictors can form a chain
            needed = needed | predictor.find_inputs(self._outcomes)
            suffixes = {x.suffix for x in pattern.latent_responses if x.slots[0] in needed}
            self._outcomes = [x for x in model.in_focus if x in observed or x.suffix in suffixes]
        suffixes = {outcome.suffix for outcome in self._outcomes}
        self._responses = [term for term in pattern.latent_responses if term.suffix in suffixes]
        slots = (slot for effect in pattern.effects for slot in effect.slots if slot in needed)
        self._slots = list(dict.fromkeys(slots))
        self.size = len(self._slots) + len(self._responses)
        self._shift, self._factor = self._sum_effects(pattern.effects)
        self._joint = predictor.build_joint(self._outcomes, block.totals, block.rows)
        self._parts = {part.observation.suffix: part for part in self._joint.parts}

    def _sum_effects(self, effects: list[RowEffect]) -> tuple[Floats, Floats]:
        """Return the mean shift of the slots, and the Cholesky factor of their covariance."""
        shift = np.zeros((len(self._slots), *self._shape))
        covariance = np.zeros((len(self._slots), *shift.shape))
        for effect in effects:
            if used := [j for j, slot in enumerate(effect.slots) if slot in self._slots]:
                indices = [self._slots.index(effect.slots[j]) for j in used]
                mean, variance = effect.compute_moments(self._block.rows, self._block.base)
                shift[indices] += mean[used]
                covariance[np.ix_(indices, indices)] += variance[np.ix_(used, used)]
        return shift, factor_covariance(covariance)

    def compute_totals(self, point: Floats) -> dict[str, Floats]:
        """Return the totals that depend on the variables."""
        normal, free = np.split(point, [len(self._slots)])
        shifts = self._shift + quadrature.multiply_vector(self._factor, normal)
        changed = {x: self._block.base[x] + y for x, y in zip(self._slots, shifts, strict=True)}
        for term, values in zip(self._responses, free, strict=True):
            changed[term.slots[0]] = constrain_response(values, term.scale, np)[0]
        return self._predictor.propagate_totals(self._block, changed)

    def evaluate_log_density(self, point: Floats, components: dict[str, int]) -> Floats:
        totals = self._block.totals | self.compute_totals(point)
        normal, free = np.split(point, [len(self._slots)])
        responses = {term.suffix: totals[term.slots[0]] for term in self._responses}
        joint = self._predictor.build_joint(self._outcomes, totals, self._block.rows)
        log_density = normal_log_density(normal, 1.0, np).sum(axis=0)
        log_density = log_density + joint.evaluate_log_lik(responses, components)
        for term, values in zip(self._responses, free, strict=True):
            log_density += constrain_response(values, term.scale, np)[1]
            if self._is_measured(term):
                data = self._parts[term.suffix].data
                residual = data["y"] - responses[term.suffix]
                log_density += normal_log_density(residual, data["sdy"], np)
        return log_density

    def _is_measured(self, term: Imputed) -> bool:
        return any(outcome.suffix == term.suffix for outcome in self._observed)

    def compute_integral(self, generator: np.random.Generator | None = None) -> Integral:
        if not self.size:
            return Integral(self._joint.log_lik(), np.empty((0, *self._shape)))
        components = self.integrate_components(generator)
        total = IntegralSum(next(components), generator)
        for integral in components:
            total.add_term(integral)
        return total.total

    def integrate_components(
        self, generator: np.random.Generator | None = None
    ) -> Iterator[Integral]:
        """Yield the integral of each term of a mixture, or else the only integral."""
        starts, scales = self._guess_modes()
        # Each component of a mixture has a mode of its own, so it is integrated separately.
        counts = {suffix: part.count_components() for suffix, part in self._parts.items()}
        counts = {suffix: count for suffix, count in counts.items() if count}
        for choice in product(*map(range, counts.values())):
            components = dict(zip(counts, choice, strict=True))
            log_density = partial(self.evaluate_log_density, components=components)
            yield quadrature.integrate_density(log_density, starts, scales, generator)

    def _guess_modes(self) -> tuple[list[Floats], Floats]:
        """Return the current values and the expected ones, and a scale for each variable."""
        current = list(quadrature.solve_lower(self._factor, -self._shift))
        expected, scales = list(current), [np.ones(self._shape)] * len(current)
        for term in self._responses:
            part, scale = self._parts[term.suffix], np.array(term.spread / 3)
            current.append(unconstrain_response(self._block.totals[term.slots[0]], term.scale))
            expected.append(unconstrain_response(part.compute_unchecked_mean(), term.scale))
            if self._is_measured(term):
                log_slope = constrain_response(current[-1], term.scale, np)[1]
                scale = np.minimum(scale, part.data["sdy"] * np.exp(-log_slope))
            scales.append(scale)
        arrays = (
            np.array([np.broadcast_to(x, self._shape) for x in variables])
            for variables in (current, expected, scales)
        )
        *starts, all_scales = arrays
        return starts[: 1 + bool(self._responses)], all_scales
