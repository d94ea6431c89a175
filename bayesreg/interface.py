"""The `Fit`, and the functions that make a new one from a formula, a file or another fit."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesreg import arguments
from bayesreg.batches.design_analysis import design_analysis
from bayesreg.batches.fits import obtain_all
from bayesreg.batches.running import Runner
from bayesreg.comparison.criteria import kfold, loo, loo_compare, model_weights, reloo, waic
from bayesreg.comparison.keeping import criteria_of, with_criteria
from bayesreg.comparison.r_squared import bayes_R2, loo_R2
from bayesreg.design.table import KEEPS_UNUSED_LEVELS
from bayesreg.effects.averages import avg_comparisons, avg_predictions, avg_slopes
from bayesreg.effects.conditional import conditional_effects
from bayesreg.effects.conditions import make_conditions
from bayesreg.effects.marginal_means import emmeans
from bayesreg.effects.smooths import conditional_smooths
from bayesreg.errors import (
    ArgumentError,
    CacheWarning,
    ConvergenceWarning,
    FormulaError,
    inform,
    listing,
    warn,
)
from bayesreg.evidence.hypothesis import hypothesis
from bayesreg.evidence.hypothesis_result import Hypothesis
from bayesreg.evidence.marginal_likelihood import bayes_factor, bridge_sampler, post_prob
from bayesreg.evidence.power_scaling import powerscale_sensitivity
from bayesreg.evidence.sensitivity import ORIGINAL, Sensitivity, alternatives
from bayesreg.exports import to_bambi, to_idata, to_pymc
from bayesreg.families.registry import Family
from bayesreg.fitting import Request, obtain
from bayesreg.formula.model_formula import Formula, Multivariate
from bayesreg.plots.chains import mcmc_plot, pairs, plot
from bayesreg.plots.groups import plot_ranef
from bayesreg.plots.posteriors import plot_prior_posterior
from bayesreg.plots.predictive import pp_check
from bayesreg.priors.table import PriorTable
from bayesreg.record import Record, checked_fit
from bayesreg.reports.page import report
from bayesreg.reports.tables import kable
from bayesreg.requests import (
    data2_of,
    inherit_dropped_rows,
    request_of,
    updated_families,
    updated_formula,
)
from bayesreg.results import (
    convergence,
    descriptions,
    draws,
    estimates,
    groups,
    long_form,
    predictions,
)
from bayesreg.results.draws import Selection
from bayesreg.results.estimates import main_labels
from bayesreg.results.summary import summary
from bayesreg.results.tidying import tidy
from bayesreg.sampling.settings import inherited
from bayesreg.specification.building import specify
from bayesreg.specification.specification import Specification
from bayesreg.store.sealed_file import fit_path, read_sealed

if TYPE_CHECKING:
    import xarray

type File = str | os.PathLike[str]

_BESIDE_DATA = ("data2", "knots", "drop_unused_levels")


def brm(
    formula: str,
    data: object,
    family: object = None,
    prior: object = None,
    *,
    data2: Mapping[str, Any] | None = None,
    knots: Mapping[str, Sequence[float]] | None = None,
    drop_unused_levels: bool = True,
    sample_prior: bool | str = "no",
    chains: int = 4,
    iter: int = 2000,
    warmup: int | None = None,
    thin: int = 1,
    cores: int | None = None,
    seed: int | None = None,
    init: str | int | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = "random",
    control: Mapping[str, float] | None = None,
    silent: int = 1,
    refresh: int | None = None,
    backend: str = "pymc",
    file: File | None = None,
    file_refit: str = "on_change",
    **unsupported: object,
) -> Fit:
    """Fit a Bayesian regression.

    Parameters
    ----------
    formula
        In R's notation, such as `"y ~ x + (1 | group)"`, or what `bf` or `mvbf` returns.
    data
        A pandas, polars or Arrow frame, or a dict of columns. It is never changed.
    family
        The distribution of the response, by name or as `br.bernoulli("probit")`. Gaussian by default.
        For several responses it may be a list.
    prior
        What `set_prior` returns, a list of those, or an edited `default_prior` table.
    data2
        By name, the covariance matrices for `gr(g, cov = A)`, as frames indexed by the levels.
    knots
        By covariate, the knots of its smooths. For a cyclic one, the two ends of the cycle will do.
    drop_unused_levels
        False keeps the levels of a category that no row has, so that new data may hold them. Their
        coefficients need proper priors.
    sample_prior
        True or `"yes"` also keeps draws from the priors. `"only"` ignores the response.
    chains, iter, warmup, thin
        `iter` counts the iterations of each chain, including `warmup`, which is half by default.
    cores
        How many chains run at once: all, up to the CPUs available. It never affects the draws.
    seed
        The same seed gives the same draws. None draws one, and matches any saved fit.
    init
        `"random"`, 0, a dict of starting values by parameter name, or a dict for each chain.
    control
        The sampler's `adapt_delta` (0.8) and `max_treedepth` (10).
    silent, refresh
        `refresh=0` hides progress, and `silent=2` messages too. Warnings always show.
    backend
        `"pymc"`, or `"bambi"` to fit the same model and priors through Bambi.
    file, file_refit
        Where to keep the fit, with `.nc` appended. It is reused until something that affects the
        draws changes (`"on_change"`), whatever changes (`"never"`), or not at all (`"always"`).
    """
    options = dict(locals())
    model_arguments = ("formula", "data", "family", "prior", *_BESIDE_DATA)
    model, table = specify(**{name: options.pop(name) for name in model_arguments})
    options |= options.pop("unsupported")
    return Fit.of(obtain(request_of(model, table.rows, seed is None, options, DEFAULTS)))


def update(
    fit: Record,
    formula: str | None = None,
    newdata: object = None,
    prior: object = None,
    family: object = None,
    **options: Any,
) -> Fit:
    """Fit again with some things changed. `options` are those of `brm`.

    In `formula`, a dot stands for that side of the old one: `". ~ . + x"`. A fit holds only the
    columns that it used, so a new predictor needs `newdata`. New priors merge over the earlier ones,
    and default priors follow the data. Sampler settings and the options of `bf` carry over unless they
    are passed again, but `file` never does.
    """
    old = checked_fit(fit).model
    if newdata is None:
        fit.check_one_data_set("update() without newdata")
    if "data" in options:
        raise ArgumentError("update() takes other data as newdata=, not data=.")
    try:
        model, table = specify(
            updated_formula(old, formula),
            fit.rows if newdata is None else newdata,
            updated_families(old, formula, family),
            prior,
            options.pop("data2", None),
            options.pop("knots", None),
            drop_unused_levels=options.pop(
                "drop_unused_levels", KEEPS_UNUSED_LEVELS not in old.learned
            ),
            learned=old.learned if newdata is None else None,
            earlier_data2=data2_of(old),
            earlier_priors=old.priors,
            earlier_knots=old.knots,
        )
    except FormulaError as error:
        if newdata is None:
            error.add_note("A fit holds only the columns that it used. For others, pass newdata=.")
        raise
    if newdata is None:
        model = inherit_dropped_rows(old, model, table)
    request = _refit(fit, model, table.rows, options)
    earlier_priors = model.resolve_aliases(old.priors)
    dropped = [row.key.label for row in earlier_priors if row.key not in model.prior_rows.listed]
    if dropped and request.execution.messages:
        inform(f"The new model has no {listing(dropped)}, so the priors on those were dropped.")
    return Fit.of(obtain(request))


def _refit(
    fit: Record, model: Specification, rows: pd.DataFrame, options: dict[str, Any]
) -> Request:
    given = options | inherited(fit.settings, options)
    return request_of(model, rows, options.get("seed") is None, given, DEFAULTS)


def prior_sensitivity(
    fit: Record,
    priors: Mapping[str, object],
    hypothesis: str | Sequence[str] | Mapping[str, str] | None = None,
    *,
    variable: Selection = None,
    regex: bool = False,
    class_: str | None = "b",
    group: str = "",
    go_above: float = 0.95,
    executor: Executor | None = None,
    file: File | None = None,
    **options: Any,
) -> Sensitivity:
    """Refit under each of several named priors, and compare estimates, hypotheses and decisions.

    Parameters
    ----------
    priors
        By name, what `brm` takes as `prior`. Each replaces the fit's priors on the parameters that it
        covers, and keeps the others. The fit itself is listed first, as "original".
    hypothesis, class_, group
        As in `hypothesis`.
    variable, regex
        The estimates to show. By default, every parameter but the group effects.
    go_above
        The decision is to go if a hypothesis has a posterior probability above this.
    executor
        As in `kfold`.
    file
        Keeps each refit, under this path with a dash and the prior's name appended.
    options
        Those of `brm`, for the refits.
    """
    go_above = arguments.fraction("go_above", go_above)
    labels = main_labels(checked_fit(fit), variable, regex)
    fit.check_one_data_set("prior_sensitivity()")
    models = alternatives(fit, priors)
    _warn_of_defects(fit)  # the refits keep its model, and so share them
    if changed := sorted(options.keys() & {"formula", "newdata", "family", "prior"}):
        raise ArgumentError(
            f"prior_sensitivity() changes only the priors, and takes no {changed[0]}."
        )

    def test(each: Record) -> Hypothesis | None:
        return None if hypothesis is None else Fit.hypothesis(each, hypothesis, class_, group)

    # A mistake in a prior or a hypothesis shows before anything is sampled.
    original = test(fit)
    requests = {
        name: _refit(fit, x, fit.rows, options | {"file": file}) for name, x in models.items()
    }
    execution = next(iter(requests.values())).execution
    outcomes = obtain_all(requests, Runner.of(executor, execution, options.get("cores")))
    if outcomes.failures:
        warn(f"{outcomes.complaint} They are left out.", ConvergenceWarning)
    fits = {ORIGINAL: fit} | {name: Fit.of(each) for name, each in outcomes.results.items()}
    tests = {name: original if name == ORIGINAL else test(each) for name, each in fits.items()}
    return Sensitivity.of(fits, labels, {name: x for name, x in tests.items() if x}, go_above)


def add_criterion(
    fit: Record,
    criterion: str | Sequence[str],
    *,
    overwrite: bool = False,
    file: File | None = None,
    **options: Any,
) -> Fit:
    """A fit that also holds these results, so that asking for them again computes nothing.

    They are saved in the fit's own file if it has one, or with the whole fit in `file`. A file that
    holds another fit is left alone, with a warning.

    Parameters
    ----------
    criterion
        `"loo"`, `"waic"`, `"kfold"`, `"bayes_R2"`, `"loo_R2"` or `"marglik"`, or a list of them.
    overwrite
        Compute again what the fit already holds.
    options
        Those of the criterion's function. A result is only reused for the same options. `resp` is
        only for the two R², since the others are kept for all responses jointly.
    """
    path, again = None if file is None else fit_path(file), arguments.flag("overwrite", overwrite)
    return Fit.of(with_criteria(checked_fit(fit), criterion, again, path, options))


def save(fit: Record, path: File) -> None:
    """Write the fit as one netCDF file. `.nc` is appended if it is missing.

    An earlier fit at that path is replaced. Any other file there is an error, and stays.
    """
    from bayesreg.store.netcdf import write_fit

    write_fit(checked_fit(fit), fit_path(path))


def load(path: File) -> Fit:
    """Read a fit that `save` or `brm(file=...)` wrote, after checking that it is whole."""
    from bayesreg.store.netcdf import read_fit

    path = fit_path(path)
    fit = read_fit(read_sealed(path), path)
    _warn_of_defects(fit)
    return Fit.of(fit)


def _warn_of_defects(fit: Record) -> None:
    for description in convergence.describe_defects(fit):
        warn(description, CacheWarning)


DEFAULTS = {name: x for name, x in (brm.__kwdefaults__ or {}).items() if name not in _BESIDE_DATA}


class Fit(Record):
    """A fitted model: its specification, the data it used, and its draws. It never changes.

    Every function whose first argument is a fit is also a method.
    """

    @classmethod
    def of(cls, record: Record) -> Fit:
        return cls(*(getattr(record, name) for name in Record.__dataclass_fields__))

    @property
    def formula(self) -> Formula | Multivariate:
        return self.model.formula(families=len(self.model.outcomes) > 1)

    @property
    def family(self) -> Family | dict[str, Family]:
        """By name if there are several responses."""
        each = {outcome.resp: outcome.family for outcome in self.model.outcomes}
        return each if len(each) > 1 else self.model.family

    @property
    def prior(self) -> PriorTable:
        return self.prior_summary()

    @property
    def criteria(self) -> dict[str, Any]:
        """By name, the last result of each kind that `add_criterion` added."""
        return criteria_of(self)

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the columns and rows that the model used."""
        return self.rows.copy()

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def idata(self) -> "xarray.DataTree":
        """A copy of the draws for ArviZ. `to_idata` adds further groups."""
        return self.to_idata()

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    add_criterion = add_criterion
    as_draws_df = draws.as_draws_df
    avg_comparisons = avg_comparisons
    avg_predictions = avg_predictions
    avg_slopes = avg_slopes
    bayes_factor = bayes_factor
    bayes_R2 = bayes_R2
    bridge_sampler = bridge_sampler
    coef = groups.coef
    conditional_effects = conditional_effects
    conditional_smooths = conditional_smooths
    describe_posterior = descriptions.describe_posterior
    design_analysis = design_analysis
    emmeans = emmeans
    epred_draws = long_form.epred_draws
    fitted = predictions.fitted
    fixef = estimates.fixef
    hdi = descriptions.hdi
    hypothesis = hypothesis
    kable = kable
    kfold = kfold
    linpred_draws = long_form.linpred_draws
    log_lik = predictions.log_lik
    loo = loo
    loo_compare = loo_compare
    loo_R2 = loo_R2
    make_conditions = make_conditions
    mcmc_plot = mcmc_plot
    model_weights = model_weights
    nchains = draws.nchains
    ndraws = draws.ndraws
    neff_ratio = convergence.neff_ratio
    ngrps = groups.ngrps
    nobs = draws.nobs
    p_direction = descriptions.p_direction
    pairs = pairs
    plot = plot
    plot_prior_posterior = plot_prior_posterior
    plot_ranef = plot_ranef
    post_prob = post_prob
    posterior_epred = predictions.posterior_epred
    posterior_interval = estimates.posterior_interval
    posterior_linpred = predictions.posterior_linpred
    posterior_mode = descriptions.posterior_mode
    posterior_predict = predictions.posterior_predict
    posterior_summary = estimates.posterior_summary
    powerscale_sensitivity = powerscale_sensitivity
    pp_check = pp_check
    pp_mixture = predictions.pp_mixture
    predict = predictions.predict
    predicted_draws = long_form.predicted_draws
    predictive_interval = predictions.predictive_interval
    prior_draws = draws.prior_draws
    prior_sensitivity = prior_sensitivity
    prior_summary = estimates.prior_summary
    ranef = groups.ranef
    reloo = reloo
    report = report
    residuals = predictions.residuals
    rhat = convergence.rhat
    rope = descriptions.rope
    save = save
    spread_draws = long_form.spread_draws
    summarise_draws = estimates.summarise_draws
    summary = summary
    tidy = tidy
    to_bambi = to_bambi
    to_idata = to_idata
    to_pymc = to_pymc
    update = update
    VarCorr = groups.VarCorr
    variables = draws.variables
    vcov = estimates.vcov
    waic = waic
