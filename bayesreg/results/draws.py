"""A fit's draws and sizes."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg import arguments
from bayesreg.errors import ArgumentError, listing, suggestion
from bayesreg.record import Record, checked_fit

type Selection = str | Sequence[str] | None


def selected(known: Iterable[str], variable: Selection, regex: bool = False) -> list[str]:
    """The names that `variable` asks for, or all of them."""
    names = dict.fromkeys(known)
    if variable is None:
        return list(names)
    found = []
    for wanted in arguments.texts("variable", variable):
        if arguments.flag("regex", regex):
            try:
                matches = list(filter(re.compile(wanted).search, names))
            except re.error as error:
                raise ArgumentError(f"{wanted!r} is not a regular expression: {error}.") from None
        else:
            matches = [wanted] if wanted in names else []
        if not matches:
            raise ArgumentError(
                f"no variable {'matches' if regex else 'is named'} {wanted!r}."
                f"{suggestion(wanted, names)} There are {listing(names, 20)}."
            )
        found += matches
    return list(dict.fromkeys(found))


def variables(fit: Record) -> list[str]:
    """The names of all variables that have draws."""
    return list(checked_fit(fit).columns)


def nobs(fit: Record) -> int:
    """The number of rows that the model was fitted to."""
    return len(checked_fit(fit).rows)


def nchains(fit: Record) -> int:
    """The number of chains."""
    return checked_fit(fit).settings.chains


def ndraws(fit: Record) -> int:
    """The number of draws after warm-up and thinning, over all chains."""
    return nchains(fit) * fit.settings.draws_per_chain


def as_draws_df(fit: Record, variable: Selection = None, regex: bool = False) -> pd.DataFrame:
    """A column for each variable, then `.chain`, `.iteration` and `.draw`, which start at 1."""
    # Imported here, since that module depends on this one through `groups`.
    from bayesreg.results.draws_metadata import METADATA_NAME, encode_metadata

    labels = selected(variables(fit), variable, regex)
    frame = pd.DataFrame(fit.matrix(labels), columns=labels).join(
        pd.DataFrame(counters(fit, np.arange(ndraws(fit))))
    )
    frame.attrs[METADATA_NAME] = encode_metadata(fit.model, has_arrays=False)
    return frame


def counters(fit: Record, draws: NDArray[np.intp]) -> dict[str, NDArray[np.intp]]:
    chain, iteration = np.divmod(draws, fit.settings.draws_per_chain)
    return {".chain": chain + 1, ".iteration": iteration + 1, ".draw": draws + 1}


def prior_draws(fit: Record, variable: Selection = None, regex: bool = False) -> pd.DataFrame:
    """Independent draws from the proper priors of a fit made with `sample_prior`.

    By default there is a column for each prior, so coefficients that share one are the column `b`.
    `variable` can also name any parameter: `b_Intercept` gives the prior that it has by implication.
    """
    prior_only = checked_fit(fit).settings.sample_prior == "only"
    if not (fit.draws.prior or prior_only):
        raise ArgumentError("this fit has no prior draws. Fit it with sample_prior=True.")
    by_parameter = fit.model.labelled(fit.draws.posterior if prior_only else fit.draws.prior)
    draws = by_parameter if prior_only else fit.draws.labelled_prior(fit.model)
    labels = list(draws) if variable is None else selected(draws | by_parameter, variable, regex)
    draws = draws | by_parameter
    if flat := [label for label in labels if np.isnan(draws[label]).any()]:
        raise ArgumentError(f"there are no prior draws of {listing(flat)}: a prior is flat.")
    return pd.DataFrame({label: draws[label].ravel() for label in labels})
