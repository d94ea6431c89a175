"""Marginal likelihoods of fits, and the comparisons that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesreg import arguments, display
from bayesreg.errors import ArgumentError, ConvergenceWarning, PriorError, counted, warn
from bayesreg.evidence.measurements import (
    estimate_measurement_log_marginal,
    list_measurement_models,
)
from bayesreg.evidence.shared_priors import check_defaults_shared
from bayesreg.exact.odds import label_of_log, normalised, prior_probabilities
from bayesreg.kept import Kept, Recipe
from bayesreg.record import Record, checked_fit
from bayesreg.results.convergence import problems
from bayesreg.results.default_priors import describe_unusable_priors
from bayesreg.results.draws import ndraws
from bayesreg.results.observations import check_same_observations
from bayesreg.terms import Measured

_LARGEST_ERROR = 0.2
_FEWEST_DRAWS = 100
# Flat priors on the mean and SD of fewer measurements give a posterior with very heavy tails, or none.
_MIN_MEASUREMENT_COUNT = 5


@dataclass(frozen=True, eq=False, repr=False)
class MarginalLikelihood(display.Result):
    logml: float
    """The log probability, or density, of the responses given the predictors and the priors."""
    error: float
    """The Monte Carlo standard error of `logml`."""
    problems: list[str]
    """Why the estimate or its error cannot be trusted."""
    fit: Record = field(repr=False)

    @classmethod
    def of(cls, fit: Record, kept: Kept) -> MarginalLikelihood:
        logml, error = kept.table.iloc[0].tolist()
        return cls(logml, error, list(kept.problems), fit)

    @property
    def converged(self) -> bool:
        return not self.problems

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"logml": self.logml, "error": self.error, "converged": [self.converged]}
        )

    def _title(self) -> str:
        return "Log marginal likelihood, by bridge sampling:"

    def _tables(self) -> list[pd.DataFrame]:
        cells = {"logml": display.fixed(self.logml, 3), "error": display.number(self.error, 2)}
        return [pd.DataFrame(cells, [""])]

    def _remarks(self) -> list[str]:
        return self.problems


type Model = Record | MarginalLikelihood


@dataclass(frozen=True, eq=False, repr=False)
class BayesFactor(display.Result):
    log_bf: float
    """Above zero, the data favour the first model."""
    error: float
    """The Monte Carlo standard error of `log_bf`, and so the relative error of `bf`."""
    models: dict[str, MarginalLikelihood]

    @property
    def bf(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bf))

    @property
    def evidence(self) -> str:
        return label_of_log(self.log_bf)

    @property
    def converged(self) -> bool:
        return all(each.converged for each in self.models.values())

    def to_frame(self) -> pd.DataFrame:
        names = ("bf", "log_bf", "error", "evidence", "converged")
        return pd.DataFrame({name: [getattr(self, name)] for name in names})

    def _title(self) -> str:
        return "Bayes factor for {} over {}:".format(*self.models)

    def _tables(self) -> list[pd.DataFrame]:
        cells = {
            "bf": display.number(self.bf),
            "log_bf": display.fixed(self.log_bf, 3),
            "error": display.number(self.error, 2),
            "evidence": self.evidence,
        }
        return [pd.DataFrame(cells, [""])]

    def _remarks(self) -> list[str]:
        return [
            *(f"{name}: {'; '.join(x.fit.model.lines)}" for name, x in self.models.items()),
            *(f"{name}: {each}" for name, x in self.models.items() for each in x.problems),
        ]


def bridge_sampler(
    fit: Record, *, seed: int | None = None, silent: bool = False
) -> MarginalLikelihood:
    """The log marginal likelihood of any fit with proper priors, with its Monte Carlo error.

    It keeps every constant of the priors and the likelihood. If it has not converged, it warns.
    It is conditional on the predictors, including the measurements in `me()`.

    Parameters
    ----------
    seed
        For the proposal's draws. By default the fit's own, so a call always gives one answer.
    silent
        Hide progress.
    """
    kept = marglik_recipe(checked_fit(fit), seed=seed, silent=silent).result(fit.kept)
    for problem in kept.problems:
        warn(problem, ConvergenceWarning)
    return MarginalLikelihood.of(fit, kept)


def marglik_recipe(fit: Record, *, seed: int | None = None, silent: bool = False) -> Recipe:
    _check_suitable(fit)
    seed = fit.settings.seed if seed is None else arguments.whole("seed", seed, 0)
    shows_progress = not arguments.flag("silent", silent)

    def compute() -> tuple[pd.DataFrame, list[str]]:
        generator = arguments.generator(seed)
        log_joint, joint_error = estimate_log_normalizer(fit, generator, shows_progress)
        # p(y | x) = p(y, x) / p(x), for the measurements x in me().
        log_measured, measured_error = estimate_measurement_log_marginal(fit, generator)
        logml, error = log_joint - log_measured, np.hypot(joint_error, measured_error)
        found = [f"The fit's draws may mislead bridge sampling. {each}" for each in problems(fit)]
        if not error < _LARGEST_ERROR:
            cause = (
                f"the error of logml is {error:.2g}, and may be larger still"
                if np.isfinite(error)
                else "the draws and its normal proposal give answers that do not agree"
            )
            longer = 5 * fit.settings.iter
            found.append(f"Bridge sampling has not converged: {cause}. Refit with iter={longer}.")
        return pd.DataFrame({"logml": [logml], "error": error}), found

    conditioning = {"given": "measurements"} if fit.model.of_kind(Measured) else {}
    return Recipe("marglik", {"seed": seed, **conditioning}, compute)


def estimate_log_normalizer(
    fit: Record, generator: np.random.Generator, shows_progress: bool = False
) -> tuple[float, float]:
    """Return the log integral of prior times likelihood, and its Monte Carlo error.

    A flat prior counts as a density of 1. The likelihood includes the measurements in `me()`.
    """
    from bayesreg.evidence.bridge import log_marginal_likelihood
    from bayesreg.evidence.joint_density import joint_density

    with joint_density(fit, shows_progress) as density:
        return log_marginal_likelihood(density, generator)


def bayes_factor(
    fit: Model,
    other: Model,
    *,
    model_names: Sequence[str] | None = None,
    seed: int | None = None,
    silent: bool = False,
) -> BayesFactor:
    """How many times more probable the same observations are under `fit` than under `other`.

    Each is a fit with proper priors, or its result from `bridge_sampler`. A default prior that depends
    on the data or their unit is allowed only on a parameter that both models have.
    """
    models = _compared(arguments.named([fit, other], model_names), seed, silent)
    first, second = models.values()
    return BayesFactor(
        first.logml - second.logml, float(np.hypot(first.error, second.error)), models
    )


def post_prob(
    fit: Model | Sequence[Model] | Mapping[str, Model],
    *others: Model,
    prior_prob: Sequence[float] | Mapping[str, float] | None = None,
    model_names: Sequence[str] | None = None,
    seed: int | None = None,
    silent: bool = False,
) -> "pd.Series[float]":
    """The posterior probability of each model, if one of them is true.

    Pass fits or results of `bridge_sampler`, one by one or as a dict by name. `prior_prob` is equal
    by default.
    """
    named = arguments.named_each(fit, others, model_names)
    if len(named) < 2:
        raise ArgumentError("post_prob() compares at least two fits.")
    prior = prior_probabilities("prior_prob", prior_prob, list(named))
    logml = [each.logml for each in _compared(named, seed, silent).values()]
    return pd.Series(normalised(prior, np.array(logml)), list(named), name="post_prob")


def _compared(
    models: Mapping[str, object], seed: int | None, silent: bool
) -> dict[str, MarginalLikelihood]:
    fits = {
        name: each.fit if isinstance(each, MarginalLikelihood) else checked_fit(each)
        for name, each in models.items()
    }
    for name, fit in fits.items():
        _check_suitable(fit, f" of {name}")
    check_same_observations(fits)
    check_defaults_shared({name: fit.model for name, fit in fits.items()})
    return {
        name: each
        if isinstance(each, MarginalLikelihood)
        else bridge_sampler(fits[name], seed=seed, silent=silent)
        for name, each in models.items()
    }


def count_required_draws(fit: Record) -> int:
    """Return the fewest draws from which bridge sampling can fit its proposals."""
    return max(_FEWEST_DRAWS, 4 * len(fit.model.keys), 12 * fit.settings.chains)


def _check_suitable(fit: Record, whose: str = "") -> None:
    subject = f"the marginal likelihood{whose}"
    fit.check_posterior(subject)
    _check_priors_proper(fit, subject)
    if (count := ndraws(fit)) < (needed := count_required_draws(fit)):
        raise ArgumentError(
            f"{subject} needs at least {needed:,} draws, but the fit has {counted(count, 'draw')}. "
            "Refit with a larger iter."
        )


def _check_priors_proper(fit: Record, subject: str) -> None:
    """The constant of a flat prior on `meanme` or `sdme` cancels in the conditioning."""
    model = fit.model
    cancelled_keys = {
        key
        for measurements in list_measurement_models(fit)
        if measurements.observed.shape[1] >= _MIN_MEASUREMENT_COUNT
        for key in measurements.keys
    }
    flat = {
        model.parameters[index]: model.prior_keys[index]
        for index in np.flatnonzero(model.joint_prior.flat)
        if model.parameters[index] not in cancelled_keys
    }
    if flat:
        raise PriorError(f"{subject} needs proper priors, but {describe_unusable_priors(flat, {})}")
