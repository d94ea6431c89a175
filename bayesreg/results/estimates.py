"""Tables of estimates."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.design.values import Floats
from bayesreg.display import Frame, percent
from bayesreg.errors import ArgumentError
from bayesreg.formula.printing import number_text
from bayesreg.priors.keys import COEFFICIENTS, Key
from bayesreg.priors.table import PriorTable, prior_table
from bayesreg.record import Record, checked_fit
from bayesreg.results.draws import Selection, selected, variables
from bayesreg.results.foreign import foreign_coefficients, foreign_frame, is_foreign
from bayesreg.specification.scales import MAD_TO_SD

PROBS = (0.025, 0.975)
COUNTERS = [".chain", ".iteration", ".draw"]


def describe(draws: Floats, labels: Any, probs: Sequence[float], robust: bool) -> pd.DataFrame:
    """brms's summary of draws x variables."""
    probs = arguments.probabilities("probs", probs)
    columns = ["Estimate", "Est.Error", *(f"Q{number_text(100 * p)}" for p in probs)]
    return Frame(summary_columns(draws, probs, robust), labels, columns)


def summary_columns(draws: Floats, probs: Sequence[float], robust: bool) -> Floats:
    draws = np.asfortranarray(draws)  # sorting is faster along contiguous draws
    with np.errstate(all="ignore"):
        if arguments.flag("robust", robust):
            centre = np.median(draws, axis=0)
            spread = MAD_TO_SD * np.median(np.abs(draws - centre), axis=0)
        else:
            centre = draws.mean(axis=0)
            spread = np.sqrt(((draws - centre) ** 2).sum(axis=0) / (len(draws) - 1))
        sorted_draws = np.sort(draws, axis=0)
        # The mean of a constant has rounding error, which would print as a tiny nonzero SD.
        is_constant = (sorted_draws[0] == sorted_draws[-1]) & np.isfinite(spread)
        centre[is_constant], spread[is_constant] = sorted_draws[0, is_constant], 0
        quantiles = np.quantile(sorted_draws, probs, axis=0, overwrite_input=True)
    return np.column_stack([centre, spread, *quantiles])


def central(prob: float) -> tuple[float, float]:
    return (1 - prob) / 2, (1 + prob) / 2


def interval_labels(ends: tuple[float, float]) -> list[str]:
    return list(map(percent, ends))


def keys_of(fit: Record, *classes: str) -> list[Key]:
    return [key for key in checked_fit(fit).model.keys if key.class_ in classes]


def main_labels(fit: Record, variable: Selection, regex: bool) -> list[str]:
    """Those that `variable` asks for, or by default the parameters that a summary shows."""
    if variable is not None:
        return selected(fit.columns, variable, regex)
    return [key.label for key in fit.model.keys if key.class_ != "Intercept"]


def fixef(
    fit: Any,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    pars: Selection = None,
) -> pd.DataFrame:
    """The population-level coefficients of a fit, or of the draws from plain Bambi or PyMC.

    `Estimate` and `Est.Error` are the posterior mean and SD, or with `robust` the median and MAD.
    `summary=False` gives the draws instead, and `pars` picks coefficients by name. In Bambi's draws, a
    positive `sigma`, `nu`, `alpha`, `kappa`, `lam` or `psi` is taken for a parameter of the family.
    """
    if is_foreign(fit):
        frame, known = foreign_frame(fit).drop(columns=COUNTERS), foreign_coefficients(fit)
        if known is None and pars is None:
            raise ArgumentError("a PyMC model does not say which are its coefficients. Pass pars=.")
        names = known or [] if pars is None else selected(frame, pars)
        draws = frame[names].to_numpy(float)
    else:
        labels = {key.effect: key.label for key in keys_of(fit, *COEFFICIENTS)}
        if pars is not None:  # an interaction may be named in any order
            pars = arguments.texts("pars", pars)
            aliases = fit.model.find_aliases(" ".join(pars))
            effects = {alias.effect: key.effect for alias, key in aliases.items()}
            pars = [effects.get(name, name) for name in pars]
        names = selected(labels, pars)
        draws = fit.matrix([labels[name] for name in names])
    if arguments.flag("summary", summary):
        return describe(draws, names, probs, robust)
    return pd.DataFrame(draws, columns=names)


def vcov(fit: Record, correlation: bool = False, pars: Selection = None) -> pd.DataFrame:
    """The posterior covariance, or correlation, of the population-level coefficients."""
    draws = fixef(fit, summary=False, pars=pars)
    return Frame(draws.corr() if arguments.flag("correlation", correlation) else draws.cov())


def posterior_summary(
    x: object,
    variable: Selection = None,
    probs: Sequence[float] = PROBS,
    robust: bool = False,
    regex: bool = False,
) -> pd.DataFrame:
    """Mean, SD and quantiles of a fit's variables, or of each column of an array or frame of draws."""
    return describe(*draws_of(x, variable, regex), probs, robust)


def posterior_interval(
    x: object, variable: Selection = None, prob: float = 0.95, regex: bool = False
) -> pd.DataFrame:
    """The central interval that holds `prob` of each variable's draws."""
    ends = central(arguments.fraction("prob", prob))
    table = posterior_summary(x, variable, ends, regex=regex).iloc[:, 2:]
    return table.set_axis(interval_labels(ends), axis=1)


def summarise_draws(fit: Record, variable: Selection = None, regex: bool = False) -> pd.DataFrame:
    """The posterior package's default table: location, spread, 90% interval and diagnostics."""
    labels = selected(variables(fit), variable, regex)
    draws = fit.matrix(labels)
    plain = describe(draws, labels, (0.05, 0.95), False).set_axis(
        ["mean", "sd", "q5", "q95"], axis=1
    )
    robust = describe(draws, labels, (), True).set_axis(["median", "mad"], axis=1)
    table = plain.join(robust)[["mean", "median", "sd", "mad", "q5", "q95"]].join(fit.diagnostics)
    return table.reset_index(names="variable")


def prior_summary(fit: Record, all: bool = True) -> PriorTable:
    """The priors that the fit used. `all=False` leaves out the rows that state none."""
    rows = checked_fit(fit).model.prior_rows.with_effective_bounds()
    return prior_table([row for row in rows if arguments.flag("all", all) or row.prior])


def draws_of(x: object, variable: Selection, regex: bool) -> tuple[Floats, Any]:
    """Draws x the chosen variables of a fit or of any table of draws, and their labels."""
    if isinstance(x, Record):
        labels = selected(x.columns, variable, regex)
        return x.matrix(labels), labels
    frame = frame_of_draws(x).drop(columns=COUNTERS, errors="ignore")
    if variable is not None:
        frame = frame.rename(columns=str)
        frame = frame[selected(frame.columns, variable, regex)]
    with suppress(TypeError, ValueError):
        if not frame.empty:
            return frame.to_numpy(float), frame.columns
    raise not_draws(x)


def frame_of_draws(x: object) -> pd.DataFrame:
    if is_foreign(x):
        return foreign_frame(x)
    if hasattr(type(x), "as_draws_df"):  # marginal means and the like
        return x.as_draws_df()  # type: ignore[attr-defined]
    try:
        if isinstance(x, pd.DataFrame | pd.Series | dict):
            frame = pd.DataFrame(x)
        else:
            array = np.asarray(x, float)
            index = (
                pd.MultiIndex.from_product(map(range, array.shape[1:])) if array.ndim > 2 else None
            )
            frame = pd.DataFrame(
                array.reshape(len(array), -1), columns=getattr(x, "columns", index)
            )
    except TypeError, ValueError:
        raise not_draws(x) from None
    if ".draw" in frame and frame[".draw"].duplicated().any():
        raise ArgumentError(
            "this table is in long form, with several rows for each .draw. Select one row for each, "
            'or give each quantity a column with pivot(index=".draw", ...).'
        )
    return frame


def not_draws(x: object) -> ArgumentError:
    return arguments.invalid("x", "a fit, or numeric draws with a row for each draw", x)
