"""Bayesian regression with the brms workflow."""

from bayesreg import datasets
from bayesreg.batches.design_analysis import DesignAnalysis, design_analysis
from bayesreg.comparison.criteria import (
    Comparison,
    kfold,
    loo,
    loo_compare,
    model_weights,
    reloo,
    waic,
)
from bayesreg.comparison.elpd import Elpd
from bayesreg.comparison.r_squared import bayes_R2, loo_R2
from bayesreg.effects.averages import avg_comparisons, avg_predictions, avg_slopes
from bayesreg.effects.conditional import ConditionalEffects, conditional_effects
from bayesreg.effects.conditions import make_conditions
from bayesreg.effects.contrasts import MarginalMeans
from bayesreg.effects.marginal_means import emmeans
from bayesreg.effects.smooths import conditional_smooths
from bayesreg.effects.summaries import Estimates
from bayesreg.errors import (
    ArgumentError,
    BayesregError,
    BayesregWarning,
    CacheWarning,
    ConvergenceWarning,
    CriterionWarning,
    DamagedFitError,
    DataError,
    DataWarning,
    FormulaError,
    FormulaWarning,
    HypothesisError,
    ModelError,
    PriorError,
    SamplingError,
    SavedFitError,
)
from bayesreg.evidence.hypothesis import hypothesis
from bayesreg.evidence.hypothesis_result import Hypothesis
from bayesreg.evidence.marginal_likelihood import (
    BayesFactor,
    MarginalLikelihood,
    bayes_factor,
    bridge_sampler,
    post_prob,
)
from bayesreg.evidence.power_scaling import powerscale_sensitivity
from bayesreg.evidence.sensitivity import Sensitivity
from bayesreg.exact.beliefs import bayes_rule, competing_hypotheses, plot_bayes_rule
from bayesreg.exact.diagnosis import diagnostic_test
from bayesreg.exact.odds import evidence_label, evidence_scale
from bayesreg.exact.proportions import proportion
from bayesreg.exact.studies import simulate_studies
from bayesreg.exports import to_bambi, to_idata, to_pymc
from bayesreg.families.customising import custom_family
from bayesreg.families.registry import Family, brmsfamily, mixture
from bayesreg.families.registry import FamilyFunction as _Family
from bayesreg.formula.model_formula import Formula, Multivariate, bf, lf, mvbf, nlf, set_rescor
from bayesreg.interface import Fit, add_criterion, brm, load, prior_sensitivity, save, update
from bayesreg.multiple import brm_multiple, combine_models
from bayesreg.plots.chains import mcmc_plot, pairs, plot
from bayesreg.plots.groups import plot_ranef
from bayesreg.plots.posteriors import plot_posteriors, plot_prior_posterior
from bayesreg.plots.predictive import pp_check
from bayesreg.priors.shrinkage import R2D2, horseshoe
from bayesreg.priors.statements import set_prior
from bayesreg.reports.page import report
from bayesreg.reports.tables import kable
from bayesreg.results.convergence import neff_ratio, rhat
from bayesreg.results.descriptions import describe_posterior, hdi, p_direction, posterior_mode, rope
from bayesreg.results.draws import as_draws_df, nchains, ndraws, nobs, prior_draws, variables
from bayesreg.results.estimates import (
    fixef,
    posterior_interval,
    posterior_summary,
    prior_summary,
    summarise_draws,
    vcov,
)
from bayesreg.results.groups import VarCorr, coef, ngrps, ranef
from bayesreg.results.long_form import epred_draws, linpred_draws, predicted_draws, spread_draws
from bayesreg.results.predictions import (
    fitted,
    log_lik,
    posterior_epred,
    posterior_linpred,
    posterior_predict,
    pp_mixture,
    predict,
    predictive_interval,
    residuals,
)
from bayesreg.results.summary import Summary, summary
from bayesreg.results.tidying import tidy
from bayesreg.sampling.pytensor_directories import redirect_unwritable_directories
from bayesreg.specification.inspection import default_prior, model_matrix, validate_prior

__version__ = "0.2.0"

redirect_unwritable_directories()

prior = set_prior
get_prior = default_prior

gaussian = _Family("gaussian")
student = _Family("student")
skew_normal = _Family("skew_normal")
exgaussian = _Family("exgaussian")
asym_laplace = _Family("asym_laplace")
von_mises = _Family("von_mises")
lognormal = _Family("lognormal")
shifted_lognormal = _Family("shifted_lognormal")
exponential = _Family("exponential")
weibull = _Family("weibull")
bernoulli = _Family("bernoulli")
binomial = _Family("binomial")
beta_binomial = _Family("beta_binomial")
poisson = _Family("poisson")
negbinomial = _Family("negbinomial")
geometric = _Family("geometric")
zero_inflated_poisson = _Family("zero_inflated_poisson")
zero_inflated_negbinomial = _Family("zero_inflated_negbinomial")
zero_inflated_binomial = _Family("zero_inflated_binomial")
zero_inflated_beta = _Family("zero_inflated_beta")
zero_one_inflated_beta = _Family("zero_one_inflated_beta")
hurdle_poisson = _Family("hurdle_poisson")
hurdle_negbinomial = _Family("hurdle_negbinomial")
hurdle_gamma = _Family("hurdle_gamma")
hurdle_lognormal = _Family("hurdle_lognormal")
cumulative = _Family("cumulative")
sratio = _Family("sratio")
cratio = _Family("cratio")
acat = _Family("acat")
categorical = _Family("categorical")
multinomial = _Family("multinomial")
dirichlet = _Family("dirichlet")
inverse_gaussian = _Family("inverse.gaussian")
Beta = _Family("beta")
Gamma = _Family("gamma", "inverse")  # R's own function, with R's default link


def __getattr__(name: str) -> object:
    """The estimators load on first use, since scikit-learn takes a second to import."""
    if name not in ("BayesianClassifier", "BayesianRegressor"):
        raise AttributeError(f"module 'bayesreg' has no attribute {name!r}")
    from bayesreg import estimators

    return getattr(estimators, name)


__all__ = [
    "R2D2",
    "ArgumentError",
    "BayesFactor",
    "BayesianClassifier",
    "BayesianRegressor",
    "BayesregError",
    "BayesregWarning",
    "Beta",
    "CacheWarning",
    "Comparison",
    "ConditionalEffects",
    "ConvergenceWarning",
    "CriterionWarning",
    "DamagedFitError",
    "DataError",
    "DataWarning",
    "DesignAnalysis",
    "Elpd",
    "Estimates",
    "Family",
    "Fit",
    "Formula",
    "FormulaError",
    "FormulaWarning",
    "Gamma",
    "Hypothesis",
    "HypothesisError",
    "MarginalLikelihood",
    "MarginalMeans",
    "ModelError",
    "Multivariate",
    "PriorError",
    "SamplingError",
    "SavedFitError",
    "Sensitivity",
    "Summary",
    "VarCorr",
    "acat",
    "add_criterion",
    "as_draws_df",
    "asym_laplace",
    "avg_comparisons",
    "avg_predictions",
    "avg_slopes",
    "bayes_R2",
    "bayes_factor",
    "bayes_rule",
    "bernoulli",
    "beta_binomial",
    "bf",
    "binomial",
    "bridge_sampler",
    "brm",
    "brm_multiple",
    "brmsfamily",
    "categorical",
    "coef",
    "combine_models",
    "competing_hypotheses",
    "conditional_effects",
    "conditional_smooths",
    "cratio",
    "cumulative",
    "custom_family",
    "datasets",
    "default_prior",
    "describe_posterior",
    "design_analysis",
    "diagnostic_test",
    "dirichlet",
    "emmeans",
    "epred_draws",
    "evidence_label",
    "evidence_scale",
    "exgaussian",
    "exponential",
    "fitted",
    "fixef",
    "gaussian",
    "geometric",
    "get_prior",
    "hdi",
    "horseshoe",
    "hurdle_gamma",
    "hurdle_lognormal",
    "hurdle_negbinomial",
    "hurdle_poisson",
    "hypothesis",
    "inverse_gaussian",
    "kable",
    "kfold",
    "lf",
    "linpred_draws",
    "load",
    "log_lik",
    "lognormal",
    "loo",
    "loo_R2",
    "loo_compare",
    "make_conditions",
    "mcmc_plot",
    "mixture",
    "model_matrix",
    "model_weights",
    "multinomial",
    "mvbf",
    "nchains",
    "ndraws",
    "neff_ratio",
    "negbinomial",
    "ngrps",
    "nlf",
    "nobs",
    "p_direction",
    "pairs",
    "plot",
    "plot_bayes_rule",
    "plot_posteriors",
    "plot_prior_posterior",
    "plot_ranef",
    "poisson",
    "post_prob",
    "posterior_epred",
    "posterior_interval",
    "posterior_linpred",
    "posterior_mode",
    "posterior_predict",
    "posterior_summary",
    "powerscale_sensitivity",
    "pp_check",
    "pp_mixture",
    "predict",
    "predicted_draws",
    "predictive_interval",
    "prior",
    "prior_draws",
    "prior_sensitivity",
    "prior_summary",
    "proportion",
    "ranef",
    "reloo",
    "report",
    "residuals",
    "rhat",
    "rope",
    "save",
    "set_prior",
    "set_rescor",
    "shifted_lognormal",
    "simulate_studies",
    "skew_normal",
    "spread_draws",
    "sratio",
    "student",
    "summarise_draws",
    "summary",
    "tidy",
    "to_bambi",
    "to_idata",
    "to_pymc",
    "update",
    "validate_prior",
    "variables",
    "vcov",
    "von_mises",
    "waic",
    "weibull",
    "zero_inflated_beta",
    "zero_inflated_binomial",
    "zero_inflated_negbinomial",
    "zero_inflated_poisson",
    "zero_one_inflated_beta",
]
