"""Whether the draws can be trusted, and what to do if not."""

from collections.abc import Iterator

import pandas as pd

from bayesreg.errors import counted, listing
from bayesreg.record import Record, checked_fit
from bayesreg.results.draws import Selection, ndraws, selected

MAX_RHAT = 1.01
MIN_ESS_PER_CHAIN = 100


def rhat(fit: Record, variable: Selection = None, regex: bool = False) -> "pd.Series[float]":
    """How far the chains disagree about each variable. Values above 1.01 call for more draws."""
    return _diagnostics(fit, variable, regex)["rhat"]


def neff_ratio(fit: Record, variable: Selection = None, regex: bool = False) -> "pd.Series[float]":
    """The lower of the bulk and tail effective sample sizes, as a share of the draws."""
    sizes = _diagnostics(fit, variable, regex)[["ess_bulk", "ess_tail"]]
    return (sizes.min(axis=1, skipna=False) / ndraws(fit)).rename("neff_ratio")


def _diagnostics(fit: Record, variable: Selection, regex: bool) -> pd.DataFrame:
    return checked_fit(fit).diagnostics.loc[selected(fit.columns, variable, regex)]


def describe_defects(fit: Record) -> Iterator[str]:
    """Yield a sentence for each fault of an earlier release that affects the draws of `fit`."""
    for defect in fit.defects:
        yield f"These draws may be wrong: the release that sampled them {defect}. Fit the model again."


def problems(fit: Record) -> Iterator[str]:
    settings, statistics = fit.settings, fit.draws.sample_stats
    yield from describe_defects(fit)
    if settings.sample_prior == "only":
        return
    yield from fit.cautions
    longer = f"iter={2 * settings.iter}"
    if divergent := int(statistics["diverging"].sum()):
        higher = round(1 - (1 - settings.adapt_delta) / 4, 6)
        yield (
            f"{counted(divergent, 'divergent transition')} after warm-up, so estimates may be "
            f'biased. Refit with control={{"adapt_delta": {higher}}}, or with tighter priors.'
        )
    if saturated := int(statistics["reached_max_treedepth"].sum()):
        yield (
            f"{counted(saturated, 'transition')} reached the maximum tree depth, so the chains "
            f'explore slowly. Refit with control={{"max_treedepth": {settings.max_treedepth + 2}}}.'
        )
    labels = [label for each in fit.model.variables for label in each.labels]
    table = fit.diagnostics.loc[labels].dropna(how="all")
    if table.empty:
        yield f"The chains are too short to be checked, or did not move. Refit with {longer}."
    if len(high := table["rhat"][table["rhat"] > MAX_RHAT].sort_values(ascending=False)):
        yield (
            f"R-hat is above {MAX_RHAT} for {listing(high.index, 4)} (up to {high.iloc[0]:.3f}), so "
            f"the chains disagree. Refit with {longer}. If that does not help, look for priors "
            "that contradict the data."
        )
    sizes = table[["ess_bulk", "ess_tail"]].min(axis=1).fillna(0)
    if len(low := sizes[sizes < MIN_ESS_PER_CHAIN * settings.chains].sort_values()):
        yield (
            f"The effective sample size is below {MIN_ESS_PER_CHAIN} per chain for "
            f"{listing(low.index, 4)} (down to {low.iloc[0]:.0f}), so estimates and intervals are "
            f"imprecise. Refit with {longer}."
        )
