"""Predictions and the pointwise log-likelihood: as draws x rows, or summarised by row."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.design.values import Floats
from bayesreg.display import Frame
from bayesreg.errors import ArgumentError
from bayesreg.record import Record, checked_fit
from bayesreg.results import quantities
from bayesreg.results.estimates import PROBS, central, describe, interval_labels
from bayesreg.results.predictor import Options
from bayesreg.results.quantities import Quantity


def posterior_epred(
    fit: Record, newdata: object = None, *, dpar: str | None = None, **options: Unpack[Options]
) -> Floats:
    """Draws x rows of the expected response, without the noise of a new observation.

    For an ordinal or categorical response, a third axis holds the categories' probabilities.

    Parameters
    ----------
    newdata
        Rows to predict, with the columns that this prediction needs. By default, the fit's own.
    dpar
        Give this distributional parameter instead, such as `"sigma"`.
    nlpar
        Give this non-linear parameter instead.
    resp
        Of several responses, the one or ones to give. Several run along a third axis.
    incl_autocor
        False leaves out autocorrelation, which uses the observed response of earlier rows.
    re_formula
        The group-level effects to include: None for all, False or `"~0"` for none, or a formula
        such as `"~ (1 | g)"`.
    allow_new_levels, sample_new_levels
        Whether groups may be new, and where each one's effects come from: `"gaussian"`, the
        default, takes the fitted distribution of groups, `"uncertainty"` a random fitted group in
        each draw, and `"old_levels"` one fitted group throughout.
    ndraws, draw_ids
        Use this many draws at random, or those with these `.draw` numbers, which start at 1.
    seed
        Makes the result repeatable. Without it, each call is random anew.
    """
    return quantities.expectation(fit, newdata, dpar, options).array()


def posterior_linpred(
    fit: Record,
    newdata: object = None,
    *,
    transform: bool = False,
    dpar: str | None = None,
    **options: Unpack[Options],
) -> Floats:
    """Draws x rows of the linear predictor of mu or `dpar`. `transform` applies the inverse link.

    The other arguments are those of `posterior_epred`.
    """
    return quantities.parameter(
        fit, newdata, dpar, arguments.flag("transform", transform), options
    ).array()


def posterior_predict(fit: Record, newdata: object = None, **options: Unpack[Options]) -> Floats:
    """Draws x rows of a new observation. The arguments are those of `posterior_epred`.

    Ordinal and categorical responses are numbered from 1. A response such as `log(y)` is predicted on
    that scale. Draws respect truncation, but are never censored. Under `y | mi(sdy)` they include the
    measurement error.
    """
    return quantities.observation(fit, newdata, options).array()


def log_lik(fit: Record, newdata: object = None, **options: Unpack[Options]) -> Floats:
    """Draws x rows of the log-likelihood, times any weights. `newdata` needs the response.

    That of several responses is joint. It is NaN where a response under `mi()` is missing. The true
    value behind `y | mi(sdy)` is integrated out. It is conditional on group effects and on the true
    values of predictors, so for cross-validation use `loo` or `to_idata`.
    """
    if newdata is None:
        checked_fit(fit).check_one_data_set("the log-likelihood")
    return quantities.likelihood(fit, newdata, options).array()


def fitted(
    fit: Record,
    newdata: object = None,
    *,
    scale: str = "response",
    dpar: str | None = None,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[Options],
) -> pd.DataFrame | Floats:
    """`posterior_epred` summarised by row, or `posterior_linpred` with `scale="linear"`."""
    if arguments.choice("scale", scale, ("response", "linear")) == "linear":
        return _by_row(
            quantities.parameter(fit, newdata, dpar, False, options), summary, robust, probs
        )
    quantity = quantities.expectation(fit, newdata, dpar, options)
    label = "P(Y = {})" if quantities.has_categories(quantity.predictor.fit) else "{}"
    return _by_row(quantity, summary, robust, probs, label)


def predict(
    fit: Record,
    newdata: object = None,
    *,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[Options],
) -> pd.DataFrame | Floats:
    """`posterior_predict` summarised by row. For categories, the share of draws in each."""
    quantity = quantities.observation(fit, newdata, options)
    if not (quantities.is_drawn_as_category(fit := quantity.predictor.fit) and summary):
        return _by_row(quantity, summary, robust, probs)
    labels = [f"P(Y = {category})" for category in fit.model.response.categories]
    shares = [
        (drawn[..., None] == np.arange(len(labels)) + 1).mean(axis=0)
        for _, drawn in quantity.blocks()
    ]
    return Frame(np.vstack(shares), quantity.predictor.table.rows.index, labels)


def residuals(
    fit: Record,
    newdata: object = None,
    *,
    method: str = "posterior_predict",
    type: str = "ordinary",
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[Options],
) -> pd.DataFrame | Floats:
    """The response minus `posterior_predict`, or with `method="posterior_epred"` minus its expectation.

    `type="pearson"` divides by the SD of the predictive distribution. A censored response is drawn
    from its distribution given the censoring.
    """
    is_pearson = arguments.choice("type", type, ("ordinary", "pearson")) == "pearson"
    return _by_row(
        quantities.error(fit, newdata, method, is_pearson, options), summary, robust, probs
    )


def predictive_interval(
    fit: Record, newdata: object = None, *, prob: float = 0.9, **options: Unpack[Options]
) -> pd.DataFrame:
    """For each row, the central interval that holds a new observation with probability `prob`."""
    if quantities.focused(fit, options).model.family.definition.categories == "nominal":
        raise ArgumentError("unordered categories have no intervals. Use predict().")
    ends = central(arguments.fraction("prob", prob))
    table = _summarised(quantities.observation(fit, newdata, options), False, ends, "")
    return table.iloc[:, 2:].set_axis(interval_labels(ends), axis=1)


def pp_mixture(
    fit: Record,
    newdata: object = None,
    *,
    log: bool = False,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[Options],
) -> pd.DataFrame | Floats:
    """The probability that each row comes from each component of a mixture, given its response.

    The table has (component, statistic) columns. `summary=False` gives draws x rows x components.
    """
    quantity = quantities.membership(fit, newdata, arguments.flag("log", log), options)
    return _by_row(quantity, summary, robust, probs)


def _by_row(
    quantity: Quantity, summary: bool, robust: bool, probs: Sequence[float], label: str = "{}"
) -> pd.DataFrame | Floats:
    return (
        _summarised(quantity, robust, probs, label)
        if arguments.flag("summary", summary)
        else quantity.array()
    )


def _summarised(
    quantity: Quantity, robust: bool, probs: Sequence[float], label: str
) -> pd.DataFrame:
    parts = [
        describe(block.reshape(len(block), -1), None, probs, robust)
        for _, block in quantity.blocks()
    ]
    index, columns = quantity.predictor.table.rows.index, parts[0].columns
    if quantity.third_axis:
        columns = pd.MultiIndex.from_product(
            [[label.format(each) for each in quantity.third_axis], columns]
        )
    return Frame(np.vstack(parts).reshape(len(index), -1), index, columns)
