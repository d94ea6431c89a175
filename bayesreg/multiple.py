"""One model on several data sets, such as the imputations of missing values."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg import arguments
from bayesreg.batches.fits import obtain_all
from bayesreg.batches.pooling import hash_rows, pooled
from bayesreg.batches.running import Runner
from bayesreg.batches.shared_model import attribute_errors, check_identified, specify_data_sets
from bayesreg.errors import ArgumentError
from bayesreg.interface import DEFAULTS, Fit
from bayesreg.record import Record, checked_fit
from bayesreg.requests import request_of
from bayesreg.sampling.settings import DATA_STREAM

_MODEL_OPTIONS = ("data2", "knots", "drop_unused_levels")


def brm_multiple(
    formula: str,
    data: Sequence[object],
    family: object = None,
    prior: object = None,
    *,
    combine: bool = True,
    executor: Executor | None = None,
    **options: Any,
) -> Fit | list[Fit]:
    """Fit one model to each of several data sets, and pool the draws.

    Default priors, levels and scalings are learned from all data sets together, so their order does
    not matter. A coefficient with a flat prior that one of them cannot identify is an error.
    `options` are those of `brm`. With `file`, each fit is kept under that path with `-1`, `-2` and so
    on appended. If some fail, the error has the others as `.fits`.

    Parameters
    ----------
    combine
        False gives a list of the separate fits.
    executor
        As in `kfold`.
    """
    if not isinstance(data, list | tuple) or len(data) < 2:
        raise arguments.invalid("data", "a list of two or more data frames", data)
    is_combined = arguments.flag("combine", combine)
    model_options = {name: options.pop(name) for name in _MODEL_OPTIONS if name in options}
    specified = specify_data_sets(formula, data, family, prior, **model_options)
    first = request_of(*specified[0], options.get("seed") is None, options, DEFAULTS)
    # A data set's seed follows its contents, so another order gives the same draws.
    ranks = np.argsort(np.argsort([hash_rows(rows).hex() for _, rows in specified], kind="stable"))
    requests = {}
    for index, (model, rows) in enumerate(specified):
        if first.settings.sample_prior != "only":
            with attribute_errors(index):
                check_identified(model, rows)
        settings = first.settings.reseeded(DATA_STREAM, int(ranks[index]) + 1)
        requests[str(index + 1)] = replace(first, model=model, rows=rows, settings=settings)
    outcomes = obtain_all(requests, Runner.of(executor, first.execution, options.get("cores")))
    fits = list(map(Fit.of, outcomes.results.values()))
    if outcomes.failures:
        vars(failure := outcomes.error())["fits"] = fits
        raise failure
    return Fit.of(pooled(fits, check_data=False)) if is_combined else fits


def combine_models(*fits: Record | Sequence[Record], check_data: bool = True) -> Fit:
    """One fit with the chains of all of these, which are passed one by one or as a list.

    They need the same model and chains of one length. With `check_data=False` their data may differ,
    as imputed data do.
    """
    found = fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits
    if len(found) < 2:
        raise ArgumentError("combine_models() needs at least two fits.")
    return Fit.of(pooled(list(map(checked_fit, found)), arguments.flag("check_data", check_data)))
