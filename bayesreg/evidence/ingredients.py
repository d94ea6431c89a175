"""The few unknowns of a model that a claim's names are made of."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.evidence.linear_prior import NoRatio
from bayesreg.model.coordinates import axes
from bayesreg.model.prior_sampling import in_order, sample_effects, sample_scaled
from bayesreg.priors.density import Density
from bayesreg.priors.joint import JointPrior
from bayesreg.priors.keys import Key
from bayesreg.results.default_priors import describe_unusable_priors, find_scale_dependent_defaults
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group, Population, Shrinkage, Thresholds
from bayesreg.terms.base import Term
from bayesreg.terms.latent import Latent


class Cell(NamedTuple):
    """Of a group's correlations or effects."""

    group: Group
    class_: str
    place: int


class Ingredients:
    """Each name is a row of `weights` times the parameters at `positions`, the `cells` and the rest.

    The rest are `derived` from parameters by their terms, as correlations and shares are.
    """

    def __init__(self, model: Specification, meanings: Sequence[Mapping[str, float]]) -> None:
        self.model = model
        labels = list(dict.fromkeys(label for meaning in meanings for label in meaning))
        size, slopes = len(model.parameters), _slopes(model, labels)
        owners = {label: _owner(model, label) for label in labels if label not in slopes}
        cells = {label: x for label, x in owners.items() if isinstance(x, Cell)}
        self.cells = list(cells.values())
        self.derived = {label: x for label, x in owners.items() if isinstance(x, Term)}
        others = [*cells, *self.derived]
        of_labels = np.array(
            [np.r_[slopes.get(x, np.zeros(size)), [x == each for each in others]] for x in labels]
        )
        weights = (
            np.array([[own.get(label, 0) for label in labels] for own in meanings]) @ of_labels
        )
        self.positions = np.flatnonzero(self._needed(weights[:, :size].any(axis=0)))
        self.weights = weights[:, np.r_[self.positions, size + np.arange(len(others))]]
        self.prior = model.joint_prior[self.positions]
        self._is_ordered = np.isin(self.positions, model.ordered)

    def check_priors(self, forms: Floats | None) -> None:
        """Raise `NoRatio` if a prior is flat, or is a default that depends on the data's scale.

        `forms` are the claim's linear forms, if it has any.
        """
        model = self.model
        keys = [model.parameters[index] for index in self.positions]
        tested_keys = keys if forms is None else self._select_tested(keys, forms)
        defaults = find_scale_dependent_defaults(model)
        tested_defaults = {key: defaults[key] for key in tested_keys if key in defaults}
        flat = {model.parameters[j]: model.prior_keys[j] for j in self.positions[self.prior.flat]}
        if flat or tested_defaults:
            raise NoRatio(describe_unusable_priors(flat, tested_defaults))

    def _select_tested(self, keys: list[Key], forms: Floats) -> list[Key]:
        """Return the `keys` on whose priors the prior probability of `forms` depends."""
        has_slope = (forms[:, :-1] @ self.weights).any(axis=0)
        summed_keys = set(compress(keys, has_slope))
        # Shrunken coefficients have one scale, which no comparison of them with zero depends on.
        is_homogeneous = not (forms[:, -1].any() or has_slope[len(keys) :].any())
        if is_homogeneous and any(
            summed_keys <= set(term.scaled) for term in self.model.of_kind(Shrinkage)
        ):
            return []
        # An intercept is in no other parameter's prior unless it is ordered, so it can cancel.
        return [
            key
            for key, is_ordered in zip(keys, self._is_ordered, strict=True)
            if key.class_ != "Intercept" or is_ordered or key in summed_keys
        ]

    def _needed(self, needed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """With the parameters that the priors of these, and the other ingredients, depend on."""
        model = self.model

        def need(term: Term) -> None:
            if isinstance(term, Latent):
                raise NoRatio("the values of me() and mi() have no prior of their own.")
            needed[model.positions(key for keys in term.uses.values() for key in keys)] = True

        for term in self.derived.values():
            need(term)
        self._scaling = [x for x in model.terms if needed[model.positions(x.scaled)].any()]
        for term in self._scaling:
            need(term)
        for run in model.sequences:
            needed[run] = needed[run].any()
        for cell in self.cells:
            if cell.class_ == "r":
                if cell.group.covariance:
                    raise NoRatio("the prior of effects under gr(cov = ) is not supported.")
                key = cell.group.parameters[cell.place // len(cell.group.levels)]
                needed[model.positions([key])] = True
        return needed

    @property
    def is_plain(self) -> bool:
        """Whether its parameters have priors of their own, and the names are sums of them and cells."""
        return not (self.derived or self._scaling)

    @property
    def width(self) -> int:
        """How many numbers a draw takes."""
        return self.weights.shape[1] + len(self.model.parameters) * (not self.is_plain)

    @cached_property
    def independent(self) -> tuple[JointPrior, Floats, Floats] | None:
        """If they are so: priors, which give the ingredients as location + scale * value."""
        per_group = Counter(cell.group.number for cell in self.cells)
        if (
            self._is_ordered.any()
            or not self.is_plain
            or any(x.class_ == "r" or per_group[x.group.number] > 1 for x in self.cells)
        ):
            return None
        shapes = [self.model.correlations(x.group).marginal_shapes[x.place] for x in self.cells]
        betas = [Density("beta", (shape, shape), 0.0, 1.0) for shape in shapes]
        is_correlation = np.r_[np.zeros(len(self.positions)), np.ones(len(betas))]
        return (
            JointPrior([*self.prior.densities, *betas]),
            -1.0 * is_correlation,
            1.0 + is_correlation,
        )

    def sample(self, count: int, generator: np.random.Generator) -> Floats:
        """Draws x ingredients, from the prior."""
        model, values = self.model, self.prior.sample((count,), generator)
        for run in model.sequences:
            if (own := np.isin(self.positions, run)).any():
                values[:, own] = in_order(self.prior[own], values[:, own], generator)
        derived = [] if self.is_plain else self._dependent(values, generator)
        columns = {}
        for group in {cell.group.number: cell.group for cell in self.cells}.values():
            factor = model.correlations(group).sample((count,), generator)
            correlations = group.report_correlations(factor)
            sds = values @ (self.positions[:, None] == model.positions(group.parameters))
            by_level: dict[int, Floats] = {}
            for j, cell in enumerate(self.cells):
                if cell.group is group and cell.class_ == "cor":
                    columns[j] = correlations[group.variable("cor")][:, cell.place]
                elif cell.group is group:
                    coefficient, level = divmod(cell.place, len(group.levels))
                    if level not in by_level:
                        by_level[level] = sample_effects(sds, factor, 1, generator)[..., 0]
                    columns[j] = by_level[level][:, coefficient]
        return np.column_stack([values, *(columns[j] for j in range(len(self.cells))), *derived])

    def _dependent(self, values: Floats, generator: np.random.Generator) -> list[Floats]:
        """It fills in the scaled parameters, and gives what is derived."""
        model, whole = self.model, np.zeros((len(values), len(self.model.parameters)))
        whole[:, self.positions] = values
        for term in self._scaling:
            whole[:, model.positions(term.scaled)] = sample_scaled(model, term, whole, generator)
        values[:] = whole[:, self.positions]
        return [
            model.labelled(x.report(model.given(x, whole)))[label]
            for label, x in self.derived.items()
        ]


def _slopes(model: Specification, labels: list[str]) -> dict[str, Floats]:
    """Of those that are sums of parameters."""
    size = len(model.parameters)
    slopes = {
        x.label: np.eye(1, size, j)[0] for j, x in enumerate(model.parameters) if x.label in labels
    }
    for term in model.terms:
        if isinstance(term, Population | Thresholds):
            is_used = np.isin(np.arange(size), model.positions(chain(*term.uses.values())))
            units = axes(is_used).T
            found = model.labelled(term.report(model.given(term, units)))
            slopes |= {label: x @ units for label, x in found.items() if label in labels}
    return slopes


def _owner(model: Specification, label: str) -> Cell | Term:
    for term in model.terms:
        for variable in (each for each in term.variables if label in each.labels):
            is_group = isinstance(term, Group)
            return Cell(term, variable.class_, variable.labels.index(label)) if is_group else term  # type: ignore[arg-type]
    raise NoRatio(f"{label!r} is not a parameter, so it has no prior.")
