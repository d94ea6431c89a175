"""What the priors say about a claim: draws, its probability, and the density at its point."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.errors import listing
from bayesreg.evidence.claims import Claim, Draws
from bayesreg.evidence.densities import AtZero, local_density, window_density
from bayesreg.evidence.ingredients import Ingredients
from bayesreg.evidence.linear_prior import LinearPrior, NoRatio
from bayesreg.evidence.sources import Source
from bayesreg.evidence.weight import PriorOdds
from bayesreg.results.default_priors import describe_unusable_priors

_DENSITY_DRAWS = 1_600_000
_MOST_DRAWS = 2_000_000
_ENOUGH_EVENTS = 40_000  # for an error of half a percent
_FEWEST_EVENTS = 100
_CELLS_AT_ONCE, _MOST_CELLS = 200_000, 100_000_000


class ClaimPrior(ABC):
    """Where an answer does not exist, it raises `NoRatio`."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim

    @abstractmethod
    def blocks(self, count: int) -> Iterator[Draws]:
        """Up to `count` draws in all, and the same ones each time."""

    def sample(self, count: int) -> Floats:
        """Of the claim's quantity."""
        return np.concatenate([self.claim.quantity(block) for block in self.blocks(count)])

    def probabilities(self) -> PriorOdds:
        counts = np.zeros(2, int)
        for block in self.blocks(_MOST_DRAWS):
            _check_defined(self.claim.gaps(block))
            counts += np.bincount(~self.claim.holds(block), minlength=2)
            if counts.min() >= _ENOUGH_EVENTS:
                break
        if counts.min() < min(_FEWEST_EVENTS, counts.sum() / 100):
            raise NoRatio(
                f"it holds in {counts[0]:,} of {counts.sum():,} prior draws, which does not "
                "determine its prior odds."
            )
        return PriorOdds(
            counts[0] / counts.sum(), counts[1] / counts.sum(), (1 / counts).sum() ** 0.5
        )

    def at_zero(self) -> AtZero:
        """The density of the claim's gaps."""
        if self.claim.is_compound:
            raise NoRatio(
                "several equalities are only weighed for sums of a fit's coefficients or SDs."
            )
        gaps = np.concatenate(
            [self.claim.gaps(block)[:, 0] for block in self.blocks(_DENSITY_DRAWS)]
        )
        _check_defined(gaps)
        support = min(gaps.min(), 0), max(gaps.max(), 0)
        is_many = len(gaps) >= _DENSITY_DRAWS // 10
        if (
            found := window_density(gaps, support)
            if is_many
            else local_density(gaps[None], support)
        ):
            return found
        raise NoRatio(
            "the prior excludes the tested value, has an infinite density there, or has too few draws "
            "near it. A product, or a group effect, is infinitely dense at zero: test an interval."
        )


def claim_prior(claim: Claim, source: Source, seed: int) -> ClaimPrior:
    """It is the same for every level."""
    if source.fit is None:
        return _TablePrior(claim, source)
    return ModelPrior(
        claim, Ingredients(source.fit.model, [source.names[x] for x in claim.names]), seed
    )


class _TablePrior(ClaimPrior):
    def __init__(self, claim: Claim, source: Source) -> None:
        super().__init__(claim)
        columns = [label for name in claim.names for label in source.names[name]]
        if defaults := dict(filter(None, map(source.default_priors.get, columns))):
            raise NoRatio(describe_unusable_priors({}, defaults))
        if "" not in source.levels:
            raise NoRatio("a table has no prior draws for the levels of a group. Pass the fit.")
        labels = {name: f"prior_{label}" for name, label in zip(claim.names, columns, strict=True)}
        if absent := [label for label in labels.values() if label not in source.columns]:
            raise NoRatio(f"the table has no prior draws, which go in {listing(absent)}.")
        self.draws = {name: source.columns[label].ravel() for name, label in labels.items()}

    def blocks(self, count: int) -> Iterator[Draws]:
        yield {name: draws[:count] for name, draws in self.draws.items()}


class ModelPrior(ClaimPrior):
    def __init__(self, claim: Claim, ingredients: Ingredients, seed: int) -> None:
        super().__init__(claim)
        ingredients.check_priors(claim.linear)
        self.ingredients, self.seed = ingredients, seed

    def blocks(self, count: int) -> Iterator[Draws]:
        generator, width = np.random.default_rng(self.seed), self.ingredients.width
        count, step = (
            min(count, max(_MOST_CELLS // width, 4000)),
            max(_CELLS_AT_ONCE // width, 1000),
        )
        for start in range(0, count, step):
            draws = self.ingredients.sample(min(step, count - start), generator)
            yield dict(zip(self.claim.names, self.ingredients.weights @ draws.T, strict=True))

    def probabilities(self) -> PriorOdds:
        forms = self.claim.linear
        if forms is None or not forms[0, :-1].any() or self.ingredients.independent is None:
            return super().probabilities()
        # Comparisons of one sum, as in an interval, are bounds on it.
        direction = forms[0, :-1]
        multiples = forms[:, :-1] @ direction / (direction @ direction)
        if not (
            multiples.all() and np.allclose(np.outer(multiples, direction), forms[:, :-1], 1e-13, 0)
        ):
            return super().probabilities()
        ends = -forms[:, -1] / multiples
        return self._linear(np.append(direction, 0)[None]).probabilities(
            ends[multiples > 0].max(), ends[multiples < 0].min(initial=np.inf)
        )

    def at_zero(self) -> AtZero:
        if self.ingredients.prior.given.any():
            raise NoRatio(
                "its prior is a mixture of scales, with a peak at zero. Test an interval."
            )
        if self.claim.linear is None or self.ingredients.independent is None:
            return super().at_zero()
        prior = self._linear(self.claim.linear)
        lower, upper = prior.support
        return AtZero(prior.log_density_at_zero(), 0.0, (min(lower, 0), max(upper, 0)))

    def _linear(self, forms: Floats) -> LinearPrior:
        assert self.ingredients.independent is not None
        prior, location, scale = self.ingredients.independent
        slopes = forms[:, :-1] @ self.ingredients.weights
        return LinearPrior(prior, slopes * scale, forms[:, -1] + slopes @ location, self.seed)


def _check_defined(gaps: Floats) -> None:
    if np.isnan(gaps).any():
        raise NoRatio("the expression is undefined for some values that the prior allows.")
