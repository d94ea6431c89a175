"""Sensitivity to the prior and to the likelihood without refitting (Kallioinen et al. 2024)."""

import warnings
from itertools import compress

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.design.values import Floats
from bayesreg.display import Frame
from bayesreg.errors import ArgumentError, ConvergenceWarning, warn
from bayesreg.evidence.measurements import list_measurement_models
from bayesreg.record import Record, checked_fit
from bayesreg.results import quantities
from bayesreg.results.draws import Selection, ndraws, selected
from bayesreg.results.estimates import main_labels
from bayesreg.sampling.draws import tag_names

_POWERS = 0.99, 1.01
_PARETO_MESSAGE = "Estimated shape parameter of Pareto"


def powerscale_sensitivity(
    fit: Record,
    variable: Selection = None,
    regex: bool = False,
    prior_selection: Selection = None,
    threshold: float = 0.05,
) -> pd.DataFrame:
    """How far each posterior moves when the prior, or the likelihood, is raised to a power near 1.

    The columns `prior` and `likelihood` are ArviZ's sensitivities. Above `threshold` in both, the
    `diagnosis` is a conflict between prior and data. Above it in the first alone, the prior dominates.

    Parameters
    ----------
    variable, regex
        By default, every parameter but the group effects.
    prior_selection
        Scale only the priors with these tags, from `set_prior(tag=...)`.
    """
    checked_fit(fit).check_posterior("power-scaling")
    threshold = arguments.positive("threshold", threshold)
    labels = main_labels(fit, variable, regex)
    if prior_selection is not None and not tag_names(fit.model):
        raise ArgumentError("prior_selection names tags, but no prior was set with tag=.")
    tags = [] if prior_selection is None else selected(tag_names(fit.model), prior_selection)
    log_prior = sum(fit.columns[f"lprior_{tag}"] for tag in tags) if tags else fit.columns["lprior"]
    log_lik = _sum_log_likelihood(fit)
    draws = [fit.columns[label] for label in labels]
    prior, likelihood = (
        _sensitivities(draws, np.reshape(log_factor, draws[0].shape), factor_name)
        for factor_name, log_factor in {"prior": log_prior, "likelihood": log_lik}.items()
    )
    diagnosis = np.where(
        likelihood >= threshold,
        "potential prior-data conflict",
        "potential strong prior / weak likelihood",
    )
    columns = {
        "prior": prior,
        "likelihood": likelihood,
        "diagnosis": np.where(prior >= threshold, diagnosis, "-"),
    }
    return Frame(columns, labels)


def _sum_log_likelihood(fit: Record) -> Floats:
    """Return the log density of all observations in each draw, the measurements in me() included."""
    blocks = quantities.integrated_likelihood(fit).blocks()
    log_lik = sum(block.sum(axis=1) for _, block in blocks)
    for measurements in list_measurement_models(fit):
        values = fit.values(measurements.keys, np.arange(ndraws(fit)))
        log_lik += measurements.compute_log_likelihood(values)
    return np.asarray(log_lik)


def _sensitivities(draws: list[Floats], log_factor: Floats, factor_name: str) -> Floats:
    """Return the sensitivity of each of `draws` to the power of the factor with `log_factor`.

    It is 0 for a constant variable, and for a constant factor such as a flat prior.
    """
    import xarray
    from arviz_stats import psense

    result, varies = np.zeros(len(draws)), [np.ptp(values) > 0 for values in draws]
    if np.ptp(log_factor) > 1e-9 and any(varies):
        dimensions = ["chain", "draw"]
        groups = {
            "posterior": (["variable_index", *dimensions], np.array(list(compress(draws, varies)))),
            "log_prior": (dimensions, log_factor),
        }
        tree = xarray.DataTree.from_dict(
            {name: xarray.Dataset({"value": variable}) for name, variable in groups.items()}
        )
        with warnings.catch_warnings(record=True) as caught_warnings:
            warnings.filterwarnings("always", _PARETO_MESSAGE, UserWarning)
            result[varies] = psense(tree, sample_dims=dimensions, alphas=_POWERS)["value"]
        for caught in caught_warnings:
            if str(caught.message).startswith(_PARETO_MESSAGE):
                warn(
                    f"The {factor_name} sensitivities are unreliable: the importance weights have too "
                    "high a Pareto k. Use prior_sensitivity(), which refits.",
                    ConvergenceWarning,
                )
            else:
                warnings.warn_explicit(
                    caught.message, caught.category, caught.filename, caught.lineno
                )
    return result
