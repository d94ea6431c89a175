"""The likelihood of rows under a fit of the same model to the other rows."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.batches.journal import fingerprint, run_with_journal
from bayesreg.batches.running import Runner, refitting
from bayesreg.comparison import held_out
from bayesreg.comparison.held_out import Estimate, HeldOut
from bayesreg.design.values import Floats, factor
from bayesreg.errors import ArgumentError, counted, listing
from bayesreg.evidence.marginal_likelihood import count_required_draws, estimate_log_normalizer
from bayesreg.fitting import Request, sampled
from bayesreg.formula.parser import parse
from bayesreg.record import Record
from bayesreg.results.convergence import problems
from bayesreg.results.draws import ndraws
from bayesreg.results.weights import count_observations, has_frequency_weights
from bayesreg.sampling.settings import REFIT_STREAM, Settings
from bayesreg.terms.latent import Latent

_ESTIMATOR_VERSION = 2  # in the journal's keys
_MAX_ERROR = 0.3
_COUNT_COLUMN = "bayesreg_observation_count"


@dataclass(frozen=True)
class Fold:
    name: str
    omitted: NDArray[np.intp]
    omitted_counts: Floats
    """For each omitted row, how many of its observations are left out."""
    predicted: NDArray[np.intp]
    predicted_counts: Floats
    """For each predicted row, how many of its observations are in its unit."""
    units: NDArray[np.intp]
    """For each predicted row, from zero. Rows of one unit are predicted jointly."""


@dataclass(frozen=True)
class Refitter:
    """Refits keep the model whole, with its priors, scalings and levels.

    So a group that loses all its rows gets its effects from the fitted distribution of groups.
    """

    fit: Record
    settings: Settings
    runner: Runner
    file: object

    @classmethod
    def of(cls, fit: Record, options: Mapping[str, Any]) -> Refitter:
        if "moment_match" in options:
            raise ArgumentError("moment_match is not supported. Refits are quick: pass reloo=True.")
        rest = dict(options)
        executor, file = rest.pop("executor", None), rest.pop("file", None)
        return cls(fit, *refitting(fit, executor, rest), file)

    @property
    def options(self) -> dict[str, Any]:
        return msgspec.to_builtins(self.settings)

    def predict(self, folds: list[Fold]) -> tuple[list[Floats], list[str]]:
        """For each fold, units x (elpd, its Monte Carlo error, ESS), or NaN. And what went wrong."""
        terms = (term for term in self.fit.model.terms if not isinstance(term, Latent))
        if bound := [term.feature for term in terms if term.is_bound_to_rows]:
            raise ArgumentError(f"refitting without some rows is not supported for {bound[0]}.")
        fit, by_name = self.fit, {fold.name: fold for fold in folds}
        request = Request(fit.model, fit.rows, self.settings, False, self.runner.of_each)
        common = fingerprint(_ESTIMATOR_VERSION, fit.model, fit.rows, self.settings)

        def key(name: str) -> str:
            return fingerprint(common, [x.tolist() for x in astuple(by_name[name])[1:]])

        tasks = {name: partial(_predict_fold, request, fold) for name, fold in by_name.items()}
        outcomes = run_with_journal(self.runner, tasks, key, self.file)
        found = [f"{outcomes.complaint} Their rows have no estimate."] if outcomes.failures else []
        if troubled := {
            name: problem for name, (_, problem) in outcomes.results.items() if problem
        }:
            found.append(
                f"{len(troubled)} of {len(folds)} refits had problems ({listing(troubled, 3)}). "
                f"The first: {next(iter(troubled.values()))}"
            )
        return [
            np.array(outcomes.results[name][0])
            if name in outcomes.results
            else np.full((fold.units.max() + 1, 3), np.nan)
            for name, fold in by_name.items()
        ], found


def _predict_fold(whole: Request, fold: Fold) -> list[Any]:
    """Return the numbers of `predict`, and the first problem.

    The mean of a unit's likelihood over the refit's draws is far too low if the unit lies where
    those draws do not reach. Such a unit gets a ratio of marginal likelihoods instead.
    """
    counts = count_observations(whole.model, whole.model.table(whole.rows))
    is_omitted = np.zeros(len(counts), bool)
    counts[fold.omitted] -= fold.omitted_counts
    is_omitted[fold.omitted] = counts[fold.omitted] == 0
    if not counts.any():
        raise ArgumentError("no rows are left to fit.")
    whole = _replace_weights(whole)
    whole = replace(whole, settings=whole.settings.reseeded(REFIT_STREAM, int(fold.predicted[0])))
    refit = sampled(_select_rows(whole, np.flatnonzero(~is_omitted), counts))

    def select_held_out(entries: Any) -> HeldOut:
        rows = _assign_weights(
            whole.rows.iloc[fold.predicted[entries]], fold.predicted_counts[entries]
        )
        return HeldOut(rows, pd.factorize(fold.units[entries])[0])

    estimates = held_out.average_likelihoods(refit, all_units := select_held_out(slice(None)))
    messages = [*_unseen_levels(refit, replace(refit, rows=all_units.rows)), *problems(refit)]
    unreliable = [j for j, estimate in enumerate(estimates) if not estimate.is_reliable]
    if unreliable and np.isfinite((without := _estimate_normalizer(refit))[1]):
        for unit in unreliable:
            entries, unit_counts = fold.units == unit, counts.copy()
            unit_counts[fold.predicted[entries]] += fold.predicted_counts[entries]
            request = _select_rows(
                whole, np.flatnonzero(~is_omitted | (unit_counts > 0)), unit_counts
            )
            extended = sampled(
                replace(request, settings=whole.settings.reseeded(REFIT_STREAM, unit))
            )
            ratio = _estimate_ratio(refit, extended, select_held_out(entries), without)
            if ratio.error < estimates[unit].error:
                estimates[unit] = ratio
                messages += problems(extended)
    if errors := [x.error for x in estimates if not x.error < _MAX_ERROR]:
        size = f"up to {max(errors):.2g}" if np.isfinite(errors).all() else "unknown"
        messages.append(
            f"The Monte Carlo error of {counted(len(errors), 'elpd value')} is {size}. "
            f"Pass iter={5 * whole.settings.iter}."
        )
    numbers = [[x.log_density, x.error, x.effective_size] for x in estimates]
    return [numbers, next(iter(messages), "")]


def _estimate_ratio(
    refit: Record, extended: Record, unit: HeldOut, without: tuple[float, float]
) -> Estimate:
    """Return log p(unit | training rows), from the fit `extended` to both, and `refit`'s normaliser.

    It is log Z(training rows, unit) - log Z(training rows), where the constants of flat priors
    cancel, less the log density of the unit's data that are not predicted.
    """
    log_normalizer, error = _estimate_normalizer(extended)
    correction = held_out.estimate_correction(refit, extended, unit)
    return Estimate(
        log_normalizer - without[0] + correction.log_density,
        float(np.linalg.norm([error, without[1], correction.error])),
        correction.effective_size,
    )


def _estimate_normalizer(fit: Record) -> tuple[float, float]:
    """Return the log marginal likelihood and its error, which is infinite with too few draws."""
    if ndraws(fit) < count_required_draws(fit):
        return np.nan, np.inf
    return estimate_log_normalizer(fit, fit.settings.generator(REFIT_STREAM))


def _replace_weights(request: Request) -> Request:
    """Return `request` with any frequency weights read from the column `_COUNT_COLUMN`."""
    model = request.model
    if not has_frequency_weights(model, model.table(request.rows)):
        return request
    outcomes = []
    for outcome in model.outcomes:
        additions = outcome.response.additions | {"weights": _COUNT_COLUMN}
        response = msgspec.structs.replace(outcome.response, additions=additions, weight_scale=1.0)
        outcomes.append(msgspec.structs.replace(outcome, response=response))
    return replace(request, model=msgspec.structs.replace(model, outcomes=tuple(outcomes)))


def _assign_weights(rows: pd.DataFrame, counts: Floats) -> pd.DataFrame:
    return rows.assign(**{_COUNT_COLUMN: counts})


def _select_rows(whole: Request, indices: NDArray[np.intp], counts: Floats) -> Request:
    """Return the request for the rows at `indices`, given the observations left in each of all rows."""
    rows = _assign_weights(whole.rows, counts).iloc[indices]
    table = whole.model.table(rows)
    terms = tuple(
        term.select_rows(table, indices) if isinstance(term, Latent) else term
        for term in whole.model.terms
    )
    return replace(whole, model=msgspec.structs.replace(whole.model, terms=terms), rows=rows)


def _unseen_levels(refit: Record, held_out: Record) -> Iterator[str]:
    terms = (term for each in refit.model.populations for term in each.design.terms)
    for text in dict.fromkeys(part.expression for term in terms for part in term if part.levels):
        seen, wanted = (
            factor(x.table.variable(parse(text))).used_levels for x in (refit, held_out)
        )
        if unseen := [level for level in wanted if level not in seen]:
            yield f"No row of {text} {listing(unseen)} was left to fit, so only priors predict those."
