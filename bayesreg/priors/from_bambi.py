"""A `bambi.Prior` in Stan's notation."""

from typing import Any

import numpy as np

from bayesreg.errors import PriorError, listing
from bayesreg.priors.distributions import DISTRIBUTIONS

# PyMC's name and Stan's argument behind each of PyMC's.
_COUNTERPARTS = {
    row.pymc(*row.arguments)[0]: (name, row.pymc(*row.arguments)[1])
    for name, row in DISTRIBUTIONS.items()
}
_DEFAULTS: dict[str, dict[str, float]] = {
    **{name: {"mu": 0, "sigma": 1} for name in ("Normal", "StudentT", "LogNormal")},
    "Logistic": {"mu": 0, "s": 1},
    "Uniform": {"lower": 0, "upper": 1},
    "Exponential": {"lam": 1},
    "InverseGamma": {"beta": 1},
}
_HALVES = {"HalfNormal": "mu", "HalfStudentT": "mu", "HalfCauchy": "alpha", "HalfFlat": ""}


def is_bambi_prior(value: object) -> bool:
    return type(value).__module__.startswith("bambi.") and type(value).__name__ == "Prior"


def from_bambi(prior: Any) -> dict[str, Any]:
    """The cells `prior`, and any of `lb` and `ub`."""
    name, given = prior.name, dict(prior.args)
    bounds: dict[str, float] = {}
    if any(map(is_bambi_prior, given.values())):
        raise PriorError('for group effects, pass the prior of their sigma, with class_="sd".')
    if prior.dist is not None or any(np.ndim(value) for value in given.values()):
        raise PriorError(
            "a bambi.Prior needs a built-in distribution, with one number for each argument."
        )
    if name in _HALVES:
        given |= {_HALVES[name]: 0} if _HALVES[name] else {}
        name, bounds = name.removeprefix("Half"), {"lb": 0}
    elif name == "TruncatedNormal":
        ends = {"lb": given.pop("lower", None), "ub": given.pop("upper", None)}
        name, bounds = "Normal", {end: float(at) for end, at in ends.items() if at is not None}
    if name == "Flat" and not given:
        return {"prior": "", **bounds}
    if name not in _COUNTERPARTS:
        raise PriorError(f"there is no prior like {name}. There are {listing(_COUNTERPARTS, 20)}.")
    stan, arguments = _COUNTERPARTS[name]
    if (given := _DEFAULTS.get(name, {}) | given).keys() != arguments.keys():
        raise PriorError(
            f"give the prior {prior.name} the arguments {listing(arguments)}, and no others."
        )
    values = {
        arguments[each]: repr(float(value)).removesuffix(".0") for each, value in given.items()
    }
    return {
        "prior": f"{stan}({', '.join(values[x] for x in DISTRIBUTIONS[stan].arguments)})",
        **bounds,
    }
