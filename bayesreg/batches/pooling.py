"""Join the chains of several fits of one model."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import chain

import msgspec
import numpy as np
import pandas as pd

from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError
from bayesreg.record import Record
from bayesreg.sampling.diagnostics import diagnose
from bayesreg.sampling.draws import Draws
from bayesreg.specification.specification import Specification
from bayesreg.store.changes import changed_priors, same_data
from bayesreg.terms import ApproximateProcess, ExactProcess, Smooth, Special, Thresholds


def hash_rows(rows: pd.DataFrame) -> bytes:
    """Return a digest of the values, which sorts data sets independently of their given order."""
    hashes = pd.util.hash_pandas_object(rows[sorted(rows.columns)], index=False)
    return sha256(hashes.to_numpy().tobytes()).digest()


def _select_model(fits: Sequence[Record]) -> Specification:
    """Return a model for all draws, whatever the order of `fits`. Its `min_Y` bounds every `ndt`."""
    model = min(fits, key=lambda fit: hash_rows(fit.rows)).model
    bounds = np.max([[outcome.min_y for outcome in fit.model.outcomes] for fit in fits], axis=0)
    outcomes = tuple(
        msgspec.structs.replace(outcome, min_y=bound)
        for outcome, bound in zip(model.outcomes, bounds.tolist(), strict=True)
    )
    return msgspec.structs.replace(model, outcomes=outcomes)


def pooled(fits: Sequence[Record], check_data: bool) -> Record:
    """Its `rows` are the first fit's, and its `pooled_data` those of all."""
    first = fits[0]
    is_one_data_set = all(same_data(first, fit) and fit.data_sets == 1 for fit in fits)
    for number, fit in enumerate(fits[1:], start=2):
        if reason := _obstacle(first, fit, is_one_data_set):
            raise ArgumentError(f"fit {number} cannot be combined with the first: {reason}.")
        if check_data and not same_data(first, fit):
            raise ArgumentError(
                f"fit {number} has other data than the first. For imputed data, pass check_data=False."
            )
    model = _select_model(fits)
    densities = np.concatenate([fit.draws.sample_stats["lp"] for fit in fits])
    if len(np.unique(densities, axis=0)) < len(densities):
        raise ArgumentError("a chain repeats the draws of another. Give each fit its own seed.")

    def joined(groups: list[dict[str, Floats]]) -> dict[str, Floats]:
        return {name: np.concatenate([each[name] for each in groups]) for name in groups[0]}

    draws = Draws(
        joined([_centred_as(model, fit.model, fit.draws.posterior) for fit in fits]),
        joined([_centred_as(model, fit.model, fit.draws.prior) for fit in fits]),
        joined([fit.draws.sample_stats for fit in fits]),
    )
    if is_one_data_set:
        diagnostics = diagnose(draws.labelled(model))
    else:
        # Chains on different data should differ, so each data set is judged by itself.
        each = pd.concat([fit.diagnostics for fit in fits]).groupby(level=0, sort=False)
        diagnostics = each.sum(min_count=1).assign(rhat=each["rhat"].max())
    chains = sum(fit.settings.chains for fit in fits)
    data_sets = () if is_one_data_set else (fit.get_data_sets("pooling") for fit in fits)
    return Record(
        model,
        msgspec.structs.replace(first.settings, chains=chains, init="random"),
        first.rows,
        draws,
        diagnostics,
        list(dict.fromkeys(caution for fit in fits for caution in fit.cautions)),
        first.versions,
        data_sets=1 if is_one_data_set else sum(fit.data_sets for fit in fits),
        defects=tuple(dict.fromkeys(defect for fit in fits for defect in fit.defects)),
        pooled_data=tuple(chain.from_iterable(data_sets)),
    )


def _obstacle(first: Record, other: Record, is_one_data_set: bool) -> str:
    one, two = first.model, other.model
    reasons = {
        "their formulas or families differ": [one.design, *(x.family for x in one.outcomes)]
        != [two.design, *(x.family for x in two.outcomes)],
        "their variables differ": list(first.columns) != list(other.columns),
        "their levels, or what a term such as scale() learned from the data, differ. brm_multiple() "
        "keeps those the same": _learned(one) != _learned(two),
        # Default priors follow the data.
        "their priors differ": bool(changed_priors(one, two))
        if is_one_data_set
        else set(one.priors) != set(two.priors),
        "their chains differ in length or in sample_prior": len(
            {(x.settings.draws_per_chain, x.settings.sample_prior) for x in (first, other)}
        )
        > 1,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _learned(model: Specification) -> list[object]:
    """Apart from the means of columns and the default priors, which pooling does not need alike."""
    bases = [term.spline for term in model.of_kind(Smooth)]
    scales = [x for x in model.terms if isinstance(x, ApproximateProcess | ExactProcess | Special)]
    matrices = [group.covariance for group in model.groups]
    return [model.learned, *(each.response for each in model.outcomes), *bases, *scales, *matrices]


def _centred_as(
    model: Specification, own: Specification, draws: dict[str, Floats]
) -> dict[str, Floats]:
    """Intercepts at the means of `model`'s predictors rather than at their own."""
    result = dict(draws)
    thresholds = {f"Intercept{term.suffix}": term for term in model.of_kind(Thresholds)}
    for new, old in zip(model.populations, own.populations, strict=True):
        suffix = model.outcome_of(new.target.slot).suffix
        is_thresholds = new.target.dpar == "mu" and f"Intercept{suffix}" in thresholds
        name = f"Intercept{suffix}" if is_thresholds else new.target.variable("Intercept")
        if new.means != old.means and name in draws:
            shift = draws[new.target.variable("b")] @ np.subtract(new.means, old.means)
            result[name] = draws[name] + (-shift[..., None] if is_thresholds else shift)
    return result
