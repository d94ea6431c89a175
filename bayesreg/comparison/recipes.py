"""The pointwise values of `loo`, `waic` and `kfold`, and the options that they depend on."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.comparison.folds import Codes, Partition, assign_folds, group_codes
from bayesreg.comparison.importance import (
    LeftOut,
    check_draws,
    iterate_observations,
    left_out,
    log_mean_exp,
    log_sum_exp,
)
from bayesreg.comparison.refits import Fold, Refitter
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError
from bayesreg.kept import Recipe
from bayesreg.record import Record
from bayesreg.results.draws import ndraws
from bayesreg.results.weights import count_observations

_LOO = ["elpd_loo", "mcse_elpd_loo", "p_loo", "influence_pareto_k", "pareto_k", "n_eff", "r_eff"]


def loo(fit: Record, *, reloo: bool = False, k_threshold: float = 0.7, **sampling: Any) -> Recipe:
    refitter = Refitter.of(fit, sampling)
    limit = arguments.finite("k_threshold", k_threshold)
    plain = Recipe("loo", {}, lambda: (_by_importance(fit), []))
    if not arguments.flag("reloo", reloo):
        if (sampling := {name: x for name, x in sampling.items() if x is not None}) or limit != 0.7:
            raise ArgumentError(f"{min(sampling, default='k_threshold')} goes with reloo=True.")
        return plain

    def compute() -> tuple[pd.DataFrame, list[str]]:
        table = plain.result(fit.kept).table.copy()
        high, one = np.flatnonzero(table.pareto_k > limit), np.ones(1)
        exact, problems = refitter.predict(
            [
                Fold(f"without row {row[0] + 1}", row, one, row, one, np.zeros(1, np.intp))
                for row in high[:, None]
            ]
        )
        counts = count_observations(fit.model, fit.table)
        for j, ((elpd, error, size),) in zip(high, exact, strict=True):
            elpd, error = counts[j] * elpd, counts[j] * error
            penalty = table.p_loo[j] + table.elpd_loo[j] - elpd
            table.loc[j, _LOO[:-1]] = elpd, error, penalty, table.pareto_k[j], 0, size
        return table, problems

    return Recipe("loo", {"k_threshold": limit, **refitter.options}, compute)


def _by_importance(fit: Record) -> pd.DataFrame:
    def compute_columns(sampled: LeftOut) -> Floats:
        log_lik, weights = sampled.observations.log_lik, np.exp(sampled.log_weights)
        elpd = log_sum_exp(sampled.log_weights + log_lik)
        errors = np.exp(sampled.log_weights + log_lik - elpd[:, None]) - weights
        error = np.sqrt(np.log1p((errors**2).sum(axis=1) / sampled.r_eff))
        sums = sampled.observations.counts * [elpd, error, log_mean_exp(log_lik) - elpd]
        size = sampled.r_eff / (weights**2).sum(axis=1)
        return np.column_stack([*sums, sampled.pareto_k, sampled.pareto_k, size, sampled.r_eff])

    # These stay in the rows that hold no observation.
    table = np.tile([0, 0, 0, -np.inf, -np.inf, np.nan, np.nan], (len(fit.rows), 1))
    for sampled in left_out(fit, "loo"):
        table[sampled.observations.rows] = compute_columns(sampled)
    return pd.DataFrame(table, columns=_LOO)


def waic(fit: Record) -> Recipe:
    def compute() -> tuple[pd.DataFrame, list[str]]:
        density, penalty = np.zeros((2, len(fit.rows)))
        for block in iterate_observations(fit, "waic"):
            density[block.rows] = block.counts * log_mean_exp(block.log_lik)
            penalty[block.rows] = block.counts * block.log_lik.var(axis=1, ddof=1)
        return pd.DataFrame({"elpd_waic": density - penalty, "p_waic": penalty}), []

    return Recipe("waic", {}, compute)


def kfold(
    fit: Record,
    *,
    K: int | None = None,
    folds: object = None,
    group: object = None,
    joint: bool | str = False,
    seed: int = 0,
    **sampling: Any,
) -> Recipe:
    check_draws(fit, "kfold")
    refitter, groups = (
        Refitter.of(fit, sampling),
        None if group is None else group_codes(fit, group),
    )
    seed = arguments.whole("seed", seed, 0, 2**32 - 1)
    count = 10 if K is None else arguments.whole("K", K, 2)
    partition = assign_folds(fit, count, folds, groups, seed)
    rows, codes, kind = partition.rows, partition.folds, partition.kind
    if K is not None and count != codes.max() + 1:
        raise ArgumentError(f"K is {count}, but the other arguments make {codes.max() + 1} folds.")
    joint = ("fold" if joint else "obs") if isinstance(joint, bool) else joint
    if arguments.choice("joint", joint, ("obs", "fold", "group")) == "group" and groups is None:
        raise ArgumentError('joint="group" needs group=.')
    if kind == "one row each" and joint != "obs":
        raise ArgumentError('folds="loo" predicts single rows, so it takes no joint.')
    if kind == "given" and groups is not None and joint != "group":
        raise ArgumentError('with a label for each row in folds, group is only for joint="group".')
    is_joint = joint != "obs"
    within = (
        rows if not is_joint else groups[rows] if groups is not None and joint == "group" else 0
    )
    units = pd.factorize(codes * len(fit.rows) + within)[0]
    # Leaving one row out of a group leaves out its whole group.
    bound = groups[rows] if kind == "one row each" and groups is not None else codes
    is_single = kind == "one row each" and groups is None

    def build_fold(number: int, entries: Codes) -> Fold:
        omitted, ones = np.flatnonzero(bound == bound[entries[0]]), np.ones(len(entries))
        return Fold(
            f"fold {number + 1}",
            rows[omitted],
            ones if is_single else partition.counts[omitted],
            rows[entries],
            partition.counts[entries] if is_joint else ones,
            pd.factorize(units[entries])[0],
        )

    def compute() -> tuple[pd.DataFrame, list[str]]:
        members = [np.flatnonzero(codes == number) for number in range(codes.max() + 1)]
        predicted, problems = refitter.predict([build_fold(*pair) for pair in enumerate(members)])
        estimates = np.empty((units.max() + 1, 3))
        for entries, fold_estimates in zip(members, predicted, strict=True):
            estimates[pd.unique(units[entries])] = fold_estimates
        tabulate = _tabulate_units if is_joint else _tabulate_rows
        elpd, error, in_sample, fold = tabulate(fit, partition, units, estimates)
        columns = {"elpd_kfold": elpd, "p_kfold": in_sample - elpd, "mcse_elpd_kfold": error}
        return pd.DataFrame(columns | {"fold": fold}), problems

    digests = {
        "folds": _digest(codes, bound, rows, partition.counts.astype(np.intp)),
        "units": _digest(units, rows) if is_joint else "rows",
    }
    options = {"K": int(codes.max()) + 1, **digests, "kind": kind, "joint": joint}
    return Recipe("kfold", options | refitter.options, compute)


def _tabulate_rows(
    fit: Record, partition: Partition, units: Codes, estimates: Floats
) -> list[Floats]:
    """Return each row's elpd, its error, its log density under `fit`, and its fold, or 0."""
    rows, size = partition.rows, len(fit.rows)
    elpd, error, _ = partition.counts * estimates[units].T
    in_sample = np.zeros(size)
    for block in iterate_observations(fit, "kfold"):
        in_sample[block.rows] = block.counts * log_mean_exp(block.log_lik)
    fold = np.where(
        np.bincount(rows, None, size) == 1, np.bincount(rows, partition.folds + 1, size), 0
    )
    return [
        np.bincount(rows, elpd, size),
        np.sqrt(np.bincount(rows, error**2, size)),
        in_sample,
        fold,
    ]


def _tabulate_units(
    fit: Record, partition: Partition, units: Codes, estimates: Floats
) -> list[Floats]:
    """Return the same for each set of rows that are predicted jointly."""
    log_lik, fold = np.zeros((len(estimates), ndraws(fit))), np.zeros(len(estimates))
    for block in iterate_observations(fit, "kfold"):
        entries = slice(*np.searchsorted(partition.rows, [block.rows[0], block.rows[-1] + 1]))
        terms = block.log_lik[np.searchsorted(block.rows, partition.rows[entries])]
        np.add.at(log_lik, units[entries], partition.counts[entries, None] * terms)
    fold[units] = partition.folds + 1
    return [estimates[:, 0], estimates[:, 1], log_mean_exp(log_lik), fold]


BY_NAME: dict[str, Callable[..., Recipe]] = {"loo": loo, "waic": waic, "kfold": kfold}


def _digest(*codes: Codes) -> str:
    return hashlib.sha256(np.array(codes, "<i8").tobytes()).hexdigest()
