"""Which models Bambi can express exactly, and what it calls their families and parameters."""

from dataclasses import dataclass, field

import numpy as np

from bayesreg.model.pieces import Data
from bayesreg.specification.additions import INTERVAL
from bayesreg.specification.specification import Specification
from bayesreg.terms import Scalar


@dataclass(frozen=True)
class Counterpart:
    name: str
    renamed: dict[str, str] = field(default_factory=dict)
    """Bambi's `psi` is one minus our `zi` or `hu`."""
    takes: tuple[str, ...] = ()
    """The additions that it computes as brms does, besides trials."""

    def parameter(self, slot: str) -> str:
        slot = "mu" if slot.startswith("mu") else slot
        return (self.renamed | {"zi": "psi", "hu": "psi", "thresholds": "threshold"}).get(
            slot, slot
        )


_P, _ALPHA, _KAPPA = {"mu": "p"}, {"shape": "alpha"}, {"phi": "kappa"}
_TAILS = ("cens", "trunc")
_ALL = (*_TAILS, "weights")
COUNTERPARTS = {
    "gaussian": Counterpart("gaussian", takes=_ALL),
    "student": Counterpart("t", takes=_TAILS),
    "von_mises": Counterpart("vonmises", takes=("weights",)),
    "lognormal": Counterpart("lognormal", takes=_ALL),
    "gamma": Counterpart("gamma", _ALPHA, _TAILS),
    "exponential": Counterpart("exponential", takes=_ALL),
    "weibull": Counterpart("weibull", _ALPHA, _ALL),
    "inverse.gaussian": Counterpart("wald", {"shape": "lam"}, _ALL),
    "beta": Counterpart("beta", _KAPPA, _ALL),
    "bernoulli": Counterpart("bernoulli", _P),
    "binomial": Counterpart("binomial", _P),
    "beta_binomial": Counterpart("beta_binomial", _KAPPA),
    "poisson": Counterpart("poisson", takes=("trunc", "weights")),
    "negbinomial": Counterpart("negativebinomial", _ALPHA, ("trunc", "weights")),
    "geometric": Counterpart("negativebinomial", _ALPHA, ("trunc", "weights")),
    "zero_inflated_poisson": Counterpart("zero_inflated_poisson", takes=("weights",)),
    "zero_inflated_negbinomial": Counterpart(
        "zero_inflated_negativebinomial", _ALPHA, ("weights",)
    ),
    "zero_inflated_binomial": Counterpart("zero_inflated_binomial", _P),
    "hurdle_poisson": Counterpart("hurdle_poisson", takes=("weights",)),
    "hurdle_negbinomial": Counterpart("hurdle_negativebinomial", _ALPHA, ("weights",)),
    "hurdle_gamma": Counterpart("hurdle_gamma", _ALPHA),
    "hurdle_lognormal": Counterpart("hurdle_lognormal", takes=("weights",)),
    "cumulative": Counterpart("cumulative", _P),
    "sratio": Counterpart("sratio", _P),
    "categorical": Counterpart("categorical", _P),
}
_ADDITIONS = {"lb": "trunc", "ub": "trunc", "y2": "cens"}


def obstacle(model: Specification, data: Data) -> str:
    """What Bambi cannot express, apart from correlated group effects. Empty if there is nothing."""
    family = model.family
    if (counterpart := COUNTERPARTS.get(family.family)) is None:
        return f"the {family.family} family in brms's form"
    additions = sorted(
        {_ADDITIONS.get(name, name) for name in model.response.additions} - {"trials"}
    )
    populations, kind = model.populations, family.definition.categories
    with_intercept = [x for x in populations if () in x.design.terms and len(x.design.names) > 1]
    priors = {x.dpar: x.prior for x in model.terms if isinstance(x, Scalar) and x.is_fixed}
    reasons = {
        **{
            f"{name}() for the {family.family} family": name not in counterpart.takes
            for name in additions
        },
        f"{' and '.join(additions)} together": len(additions) > 1,
        "interval censoring": bool(np.any(data.get("cens", 0) == INTERVAL)),
        "the tan_half link": family.link == "tan_half",
        "the parameter disc": kind == "ordinal"
        and priors.get("disc") not in ("constant(1)", "constant(1.0)"),
        "a formula for one category": kind == "nominal" and bool(model.outcome.formulas.parts),
        "an offset for categories": kind == "nominal" and any(x.offsets for x in populations),
        "one formula with a centred intercept and one without": len(
            {x.intercept_prior is None for x in with_intercept}
        )
        > 1,
        "a model of a single row": len(data["y"]) < 2,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")
