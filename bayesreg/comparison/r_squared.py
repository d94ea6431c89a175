"""The share of the response's variance that a fit explains (Gelman et al. 2019)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.comparison.importance import left_out, reliable_k
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, CriterionWarning, counted, warn
from bayesreg.kept import Kept, Recipe
from bayesreg.record import Record, checked_fit
from bayesreg.results import quantities
from bayesreg.results.draws import ndraws
from bayesreg.results.estimates import PROBS, describe
from bayesreg.results.predictor import Options, repeatable
from bayesreg.results.weights import get_row_weights

if TYPE_CHECKING:
    from bayesreg.model.pointwise import Pointwise

_MAX_IMPUTATIONS = 25


def bayes_R2(
    fit: Record,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    *,
    newdata: object = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """In each draw, the variance of the expected responses over that plus the residuals' variance.

    Rows count by their `weights()`, and each of a row's `trials()` is one observation. A censored
    value is drawn from its distribution given the censoring.

    The options are those of `posterior_epred`. `re_formula=False` leaves out the group effects.
    """
    recipe = bayes_recipe(checked_fit(fit), newdata=newdata, **options)
    return shown(recipe.result(fit.kept if newdata is None else ()), summary, robust, probs)


def loo_R2(
    fit: Record,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    *,
    seed: int | None = None,
    resp: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """One minus the variance of the leave-one-out residuals over that of the response.

    Its draws are from a Bayesian bootstrap of the rows. The `seed` is the fit's own by default.
    Weights, trials and censoring count as in `bayes_R2`.
    """
    return shown(
        loo_recipe(checked_fit(fit), seed=seed, resp=resp).result(fit.kept), summary, robust, probs
    )


def shown(
    kept: Kept, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS
) -> pd.DataFrame:
    for problem in kept.problems:
        warn(problem, CriterionWarning)
    if arguments.flag("summary", summary):
        return describe(kept.table.to_numpy(), kept.table.columns, probs, robust)
    return kept.table.copy()


def _of_each_response(one: Callable[..., Recipe]) -> Callable[..., Recipe]:
    """A column for each, under brms's names."""

    @wraps(one)
    def recipe(fit: Record, *, resp: object = None, **options: Any) -> Recipe:
        names = [each.resp for each in fit.focused(resp).model.in_focus]
        if names == [""]:
            return one(fit, **options)
        each = [one(fit.focused(name), **options) for name in names]

        def compute() -> tuple[pd.DataFrame, list[str]]:
            found = [own.result(()) for own in each]
            table = pd.DataFrame(
                {f"R2{x}": own.table["R2"] for x, own in zip(names, found, strict=True)}
            )
            return table, [problem for own in found for problem in own.problems]

        return Recipe(each[0].name, each[0].options | {"resp": names}, compute)

    return recipe


@_of_each_response
def bayes_recipe(fit: Record, *, newdata: object = None, **options: Any) -> Recipe:
    problems = _problems(fit, "bayes_R2")
    if newdata is None:
        fit.check_one_data_set("bayes_R2")
    predictor = quantities.build_observed_predictor(fit, newdata, repeatable(fit, options))

    def compute() -> tuple[pd.DataFrame, list[str]]:
        _check_variation(predictor.data, "bayes_R2")
        expected_sums, residual_sums = _SumOfSquares(), _SumOfSquares()
        for _, block in predictor.blocks():
            if not (sizes := _get_sizes(block.data)).all():
                block = block.select_rows(np.flatnonzero(sizes))
            if block.shape[1]:
                response = _Response.from_block(fit, block, predictor.generator)
                expected, weights = _compute_expected(block), _get_sizes(block.data)
                expected_sums.add_rows(weights, expected)
                residual_sums.add_rows(weights, response.mean - expected, response.variance)
        explained, residual = expected_sums.compute_total(), residual_sums.compute_total()
        return pd.DataFrame({"R2": explained / (explained + residual)}), problems

    key = {name: repr(np.asarray(value).tolist()) for name, value in options.items()}
    return Recipe("bayes_R2", key, compute)


@_of_each_response
def loo_recipe(fit: Record, *, seed: int | None = None) -> Recipe:
    problems = _problems(fit, "loo_R2")
    seed = fit.settings.seed if seed is None else arguments.whole("seed", seed, 0)

    def compute() -> tuple[pd.DataFrame, list[str]]:
        _check_variation(fit.model.observed(fit.table), "loo_R2")
        generator, bootstrap = arguments.generator(seed).spawn(2)
        response_sums, residual_sums, high = _SumOfSquares(), _SumOfSquares(), 0
        for sampled in left_out(fit, "loo_R2"):
            block, counts = sampled.observations.build_fitted(), sampled.observations.counts
            response = _Response.from_block(fit, block, generator)
            expected = sampled.mean(
                _compute_expected(sampled.observations.draw_unfitted(generator))
            )
            # The Dirichlet weights of a row's observations add up to a gamma variable.
            shares = (
                bootstrap.standard_gamma(counts[:, None], (len(counts), ndraws(fit))).T / counts
            )
            weights = shares * _get_sizes(block.data)
            response_sums.add_rows(weights, response.mean, response.variance)
            residual_sums.add_rows(weights, response.mean - expected, response.variance)
            high += int((sampled.pareto_k > reliable_k(fit)).sum())
        draws = 1 - residual_sums.compute_total() / response_sums.compute_total()
        if high:
            problems.append(
                f"Pareto k is too high for {counted(high, 'row')}, so loo_R2 is likely too high."
            )
        return pd.DataFrame({"R2": draws.clip(-1, 1)}), problems

    return Recipe("loo_R2", {"seed": seed}, compute)


class _SumOfSquares:
    """For each draw, the weighted sum of squares of rows about their mean, added up over blocks."""

    def __init__(self) -> None:
        self._centre: Floats | None = None
        self._moments: Floats = np.zeros((3, 1))

    def add_rows(self, weights: Floats, means: Floats, variances: Floats | float = 0.0) -> None:
        """Add rows whose observations have these `means` and `variances`."""
        if self._centre is None:  # near enough to the mean to avoid cancellation
            self._centre = means[:, :1].copy()
        deviations = means - self._centre
        weighted = weights * deviations
        squares = np.vecdot(weighted, deviations) + (weights * variances).sum(axis=-1)
        moments = np.broadcast_arrays(weights.sum(axis=-1), weighted.sum(axis=-1), squares)
        self._moments = self._moments + np.array(moments)

    def compute_total(self) -> Floats:
        total_weight, first, second = self._moments
        return second - first**2 / total_weight


@dataclass(frozen=True)
class _Response:
    """The mean and variance of the observations within each row, as draws x rows or 1 x rows."""

    mean: Floats
    variance: Floats

    @classmethod
    def from_block(cls, fit: Record, block: Pointwise, generator: np.random.Generator) -> _Response:
        data, variance = block.data, np.zeros(1)
        mean = quantities.as_drawn(fit, data["y"])[None]
        if (is_censored := data.get("cens", np.zeros(1)) != 0).any():
            # The observations behind a weight are censored alike, but their values differ.
            weights = get_row_weights(data)
            count = 1 if weights[is_censored].max() <= 1 else _MAX_IMPUTATIONS
            imputations = np.array([block.impute_response(generator) for _ in range(count)])
            is_used = np.arange(count)[:, None, None] < weights
            mean, variance = (f(imputations, axis=0, where=is_used) for f in (np.mean, np.var))
        if "trials" not in data:
            return cls(mean, variance)
        proportion = mean / data["trials"].clip(1)
        return cls(proportion, proportion * (1 - proportion))


def _get_sizes(data: Mapping[str, Floats]) -> Floats:
    """Return each row's weight times its trials."""
    return get_row_weights(data) * data.get("trials", 1)


def _compute_expected(block: Pointwise) -> Floats:
    """Return the expected value of one observation, or of one trial."""
    return quantities.mean_score(block) / np.maximum(block.data.get("trials", 1), 1)


def _check_variation(data: Mapping[str, Floats], subject: str) -> None:
    is_used = _get_sizes(data) > 0
    y = (data["y"] / np.maximum(data.get("trials", 1), 1))[is_used]
    has_both_outcomes = "trials" in data and ((y > 0) & (y < 1)).any()
    is_censored = "cens" in data and data["cens"][is_used].any()
    if not (len(np.unique(y)) > 1 or has_both_outcomes or is_censored):
        raise ArgumentError(f"{subject} needs a response that varies.")


def _problems(fit: Record, subject: str) -> list[str]:
    kind = fit.model.family.definition.categories
    if kind == "nominal" or fit.model.family.family == "von_mises":
        raise ArgumentError(f"{subject} is not defined for the {fit.model.family.family} family.")
    problem = (
        f"{subject} treats the ordinal categories as the numbers 1, 2 and so on, so it may mislead."
    )
    return [problem] if kind == "ordinal" else []
