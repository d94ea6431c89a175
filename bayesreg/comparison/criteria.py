"""Estimate how well fits predict new data, and compare them by that."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from bayesreg import arguments, display
from bayesreg.batches.running import Sampling
from bayesreg.comparison import recipes
from bayesreg.comparison.elpd import Elpd, standard_error_of_sum
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, CriterionWarning, listing, warn
from bayesreg.evidence.marginal_likelihood import post_prob
from bayesreg.kept import Recipe, current
from bayesreg.limits import check_memory
from bayesreg.record import Record, checked_fit
from bayesreg.results.observations import check_same_observations

type Fits = Record | Sequence[Record] | Mapping[str, Record]
type Model = Record | Elpd
type Models = Model | Sequence[Model] | Mapping[str, Model]

_BY_ARVIZ = {"stacking": "stacking", "pseudobma": "BB-pseudo-BMA"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(display.Result):
    loos: dict[str, Elpd]
    """Each fit's own result."""
    diffs: pd.DataFrame
    """As from `loo_compare`."""

    def to_frame(self) -> pd.DataFrame:
        return self.diffs.copy()

    def _title(self) -> str:
        return "Model comparisons:"

    def _tables(self) -> list[pd.DataFrame]:
        return [display.rounded(self.diffs.iloc[:, :6], 1)]

    def _remarks(self) -> list[str]:
        return [f"{name}: {each}" for name, own in self.loos.items() for each in own.problems]


def loo(
    fit: Fits,
    *others: Record,
    reloo: bool = False,
    k_threshold: float = 0.7,
    resp: str | Sequence[str] | None = None,
    model_names: Sequence[str] | None = None,
    executor: Executor | None = None,
    file: str | os.PathLike[str] | None = None,
    **sampling: Unpack[Sampling],
) -> Elpd | Comparison:
    """Leave-one-out cross-validation, by Pareto-smoothed importance sampling of the fit's own draws.

    `elpd_loo` is the sum of each row's log density under a fit to the other rows. It warns where a
    row's Pareto k says that this approximation fails. Several fits give a comparison.

    Latent variables that belong to one row are integrated out. A row with an integer weight stands
    for that many rows, of which one is left out.

    Parameters
    ----------
    reloo, k_threshold
        Refit without each row whose Pareto k is above `k_threshold`, to get its exact value.
    resp
        Of several responses, those to predict. By default all, jointly.
    executor, file, sampling
        For the refits, as in `kfold`.
    """
    options = {"reloo": reloo, "k_threshold": k_threshold, **sampling}
    options |= {"executor": executor, "file": file}
    return _of_each(fit, others, model_names, resp, lambda each: recipes.loo(each, **options))  # type: ignore[arg-type]


def reloo(fit: Model, loo: Elpd | None = None, k_threshold: float = 0.7, **options: Any) -> Elpd:
    """As `loo(fit, reloo=True)`, with its options. It takes the fit, its result from `loo`, or both."""
    results = [each for each in (fit, loo) if isinstance(each, Elpd)]
    own = fit.fit if isinstance(fit, Elpd) else checked_fit(fit)
    if (loo is not None and not isinstance(loo, Elpd)) or any(
        each.criterion != "loo" or not each.fit.has_draws_of(own) for each in results
    ):
        raise ArgumentError("reloo() needs the result of loo() for the same fit.")
    own = next((each.fit for each in results if each.fit.model.focus), own)  # with its resp
    # So that a plain result that was passed in is not computed again.
    plain = [each.kept for each in results if not each.kept.options]
    recipe = recipes.loo(
        replace(own, kept=(*own.kept, *plain)), reloo=True, k_threshold=k_threshold, **options
    )
    return _announced(Elpd(own, recipe.result(own.kept)))


def waic(
    fit: Fits,
    *others: Record,
    resp: str | Sequence[str] | None = None,
    model_names: Sequence[str] | None = None,
) -> Elpd | Comparison:
    """The widely applicable information criterion. `loo` estimates the same, and fails less often."""
    return _of_each(fit, others, model_names, resp, recipes.waic)


def kfold(
    fit: Fits,
    *others: Record,
    K: int | None = None,
    folds: object = None,
    group: object = None,
    joint: bool | str = False,
    seed: int = 0,
    resp: str | Sequence[str] | None = None,
    model_names: Sequence[str] | None = None,
    executor: Executor | None = None,
    file: str | os.PathLike[str] | None = None,
    **sampling: Unpack[Sampling],
) -> Elpd | Comparison:
    """Cross-validation by refitting without each of `K` folds, 10 by default.

    Several fits give a comparison.

    Parameters
    ----------
    folds
        None for random folds, or with `group` for a fold for each of its levels. `"stratified"`
        spreads each level over the folds, and `"grouped"` keeps it in one. `"loo"` has a fold for
        each row. Or a label for each row, or a splitter from scikit-learn.
    group
        A column of the fit's data by name, or a label for each row.
    joint
        Predict each row alone (False), or jointly with its `"fold"` (True) or its `"group"`.
    seed
        For the folds. It is fixed by default, so that fits of the same rows share their folds.
    executor
        Where the fits run: any `concurrent.futures.Executor`, or a Dask client. It never affects the
        result. By default they run here, one after another.
    file
        Keeps each fold's result as it comes, with `.jsonl` appended, so an interrupted run resumes.
    sampling
        `chains`, `iter`, `warmup`, `thin`, `control`, `cores`, `silent` and `refresh`, as in `brm`.
        By default they are the fit's own.
    """
    options = {"K": K, "folds": folds, "group": group, "joint": joint, "seed": seed, **sampling}
    options |= {"executor": executor, "file": file}
    return _of_each(fit, others, model_names, resp, lambda each: recipes.kfold(each, **options))  # type: ignore[arg-type]


def loo_compare(
    fit: Models,
    *others: Model,
    criterion: str | None = None,
    model_names: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Models from best to worst, with each one's `elpd_diff` from the best and its standard error.

    Pass results of `loo`, `waic` or `kfold`, or fits: one by one, or as a dict by name. A fit gives
    the `criterion` (`"loo"` by default) that was last added to it, or else computes it.
    """
    return _ranked(_results(arguments.named_each(fit, others, model_names), criterion))


def model_weights(
    fit: Models, *others: Model, weights: str = "stacking", model_names: Sequence[str] | None = None
) -> "pd.Series[float]":
    """Weights for combining the predictions of models, which are passed as to `loo_compare`.

    `"stacking"` gives the mixture that predicts left-out rows best. `"loo"`, `"waic"` and `"kfold"`
    give weights in proportion to exp(elpd), and `"pseudobma"` averages those over a Bayesian
    bootstrap. `"bma"` is `post_prob`.
    """
    models = arguments.named_each(fit, others, model_names)
    if arguments.choice("weights", weights, (*_BY_ARVIZ, *recipes.BY_NAME, "bma")) == "bma":
        return post_prob(models).rename("weight")
    results = _results(models, weights if weights in recipes.BY_NAME else None)
    counts = _get_counts(results).astype(np.intp)
    subject = f"weighing models on {counts.sum():,} observations"
    check_memory(
        int(counts.sum()) * (1000 if weights == "pseudobma" else 4 * len(models)),
        subject,
        "Use loo_compare().",
    )
    pointwise = np.repeat(_pointwise(results) / counts.clip(1)[:, None], counts, axis=0)
    if not np.isfinite(pointwise).all():
        raise ArgumentError("a model gives some rows no probability at all, so it has no weight.")
    # A shift that all models share changes no weight, and keeps exp() from underflowing.
    found = _weights(pointwise - pointwise.max(axis=1, keepdims=True), weights)
    return pd.Series(found, list(models), name="weight")


def _weights(pointwise: Floats, kind: str) -> Floats:
    from arviz_stats import ELPDDataLOO, compare
    from xarray import DataArray

    unused: dict[str, Any] = dict.fromkeys(["se", "p", "n_samples", "warning", "good_k"], 0)
    unused |= {"scale": "log", "n_data_points": len(pointwise)}
    results = {
        str(j): ELPDDataLOO(elpd=own.sum(), elpd_i=DataArray(own), **unused)
        for j, own in enumerate(pointwise.T)
    }
    table = compare(results, _BY_ARVIZ.get(kind, "pseudo-BMA"), round_to="none")
    return table["weight"][list(results)].to_numpy(float)


def _of_each(
    fit: Any,
    others: Sequence[Any],
    names: Sequence[str] | None,
    resp: object,
    recipe: Callable[[Record], Recipe],
) -> Elpd | Comparison:
    named = arguments.named_each(fit, others, names)
    fits = {name: checked_fit(each).focused(resp) for name, each in named.items()}
    check_same_observations(fits, in_order=True)
    results = {name: Elpd(each, recipe(each).result(each.kept)) for name, each in fits.items()}
    if len(results) == 1:
        (only,) = results.values()
        return _announced(only)
    return Comparison(results, _ranked(_comparable(results)))


def _announced(result: Elpd, prefix: str = "") -> Elpd:
    """A report that re-renders from a saved criterion must show its problems too."""
    for problem in result.problems:
        warn(prefix + problem, CriterionWarning)
    return result


def _results(models: Mapping[str, Any], criterion: str | None) -> dict[str, Elpd]:
    if len(models) < 2:
        raise ArgumentError("a comparison needs at least two fits, or their results.")
    kinds = {each.criterion for each in models.values() if isinstance(each, Elpd)}
    kinds |= (
        set() if criterion is None else {arguments.choice("criterion", criterion, recipes.BY_NAME)}
    )
    if len(kinds) > 1:
        raise ArgumentError(f"models are compared by one criterion, not {listing(sorted(kinds))}.")
    kind = min(kinds, default="loo")
    fits = {name: x.fit if isinstance(x, Elpd) else checked_fit(x) for name, x in models.items()}
    check_same_observations(fits, in_order=True)

    def of_fit(fit: Record) -> Elpd:
        stored = current(kept for kept in fit.kept if not kept.is_outdated)
        return Elpd(fit, stored.get(kind) or recipes.BY_NAME[kind](fit).result(()))

    return _comparable(
        {name: x if isinstance(x, Elpd) else of_fit(x) for name, x in models.items()}
    )


def _comparable(results: dict[str, Elpd]) -> dict[str, Elpd]:
    if len({each.kept.options.get("units") for each in results.values()}) > 1:
        raise ArgumentError("these results predict different sets of rows jointly. See joint=.")
    if any(
        not np.array_equal(x.observation_counts, _get_counts(results)) for x in results.values()
    ):
        raise ArgumentError(
            "these results leave out different units. Integer weights() stand for repeated rows, "
            "except in a model with me(), mi() or autocorrelation."
        )
    if len({each.kept.options.get("folds") for each in results.values()}) > 1:
        warn("The folds differ between the models, which blurs the comparison.", CriterionWarning)
    return {name: _announced(each, f"{name}: ") for name, each in results.items()}


def _get_counts(results: dict[str, Elpd]) -> Floats:
    return next(iter(results.values())).observation_counts


def _pointwise(results: dict[str, Elpd]) -> Floats:
    """rows x models."""
    return np.column_stack([each.pointwise.iloc[:, 0] for each in results.values()])


def _ranked(results: dict[str, Elpd]) -> pd.DataFrame:
    pointwise = _pointwise(results)
    order = np.argsort(-pointwise.sum(axis=0), kind="stable")
    with np.errstate(invalid="ignore"):
        gaps = pointwise - pointwise[:, order[:1]]
    labels = next(iter(results.values())).estimates.index
    table = np.column_stack(
        [
            gaps.sum(axis=0),
            standard_error_of_sum(gaps, _get_counts(results)),
            [each.estimates.to_numpy().ravel() for each in results.values()],
        ]
    )
    columns = ["elpd_diff", "se_diff", *(form + x for x in labels for form in ("", "se_"))]
    return display.Frame(table, pd.Index(list(results), name="model"), columns).iloc[order]
