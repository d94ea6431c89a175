"""`custom_family`."""

import inspect
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from bayesreg import arguments
from bayesreg.errors import ArgumentError, listing
from bayesreg.families.custom import SUPPORTS, Custom, Parameter, pymc_class
from bayesreg.families.links import LINKS
from bayesreg.families.pytensor_settings import use_default_pytensor_settings
from bayesreg.families.registry import FAMILIES, Family

# Classes of priors, parts of the data, and parameters that built-in families treat specially.
_TAKEN = (
    "b",
    "r",
    "sd",
    "cor",
    "y",
    "se",
    "rate",
    "trials",
    "lower",
    "upper",
    "ndt",
    "thresholds",
    "lprior",
    "row",
    "chain",
    "draw",
)


def custom_family(
    name: str,
    distribution: Any,
    dpars: Sequence[str] | Mapping[str, str] = ("mu",),
    links: str | Sequence[str] = "identity",
    lb: float | Sequence[float | None] | None = None,
    ub: float | Sequence[float | None] | None = None,
    *,
    support: str | None = None,
    trials: str | None = None,
) -> Family:
    """A family from one of PyMC's own distributions. Its other parameters have flat priors by default.

    Parameters
    ----------
    name
        For summaries.
    distribution
        Such as `pymc.Laplace`, or its name.
    dpars
        The distribution's arguments, or a dict from your names to them. The main formula predicts the
        first, which is named `mu`.
    links, lb, ub
        One for each of `dpars`, or one for all. A link applies when the parameter has a formula, and
        the bounds when it has none.
    support
        `"real"`, `"positive"`, `"unit"` or `"counts"`. By default it is a guess from the
        class of the distribution. A response that PyMC finds impossible stops the sampler.
    trials
        The argument that `trials()` in the formula gives, such as `"n"`.
    """
    import pymc
    from pymc.distributions.continuous import PositiveContinuous, UnitContinuous

    if arguments.text("name", name).lower() in FAMILIES:
        raise ArgumentError(f"{name!r} is a built-in family. Choose another name.")
    kind = pymc_class(str(getattr(distribution, "__name__", distribution)))
    if not (isinstance(distribution, str) or distribution is kind):
        raise ArgumentError("a saved fit holds no code, so the distribution must be PyMC's own.")
    given = list(dpars.values() if isinstance(dpars, Mapping) else arguments.texts("dpars", dpars))
    names = list(dpars) if isinstance(dpars, Mapping) else ["mu", *given[1:]]
    _check_names(names)
    known = [
        each for each in inspect.signature(kind.dist).parameters if each not in ("args", "kwargs")
    ]
    for each in (*given, *([] if trials is None else [trials])):
        arguments.choice(f"each argument of {kind.__name__}", each, known)
    columns = [
        _for_each(label, value, len(names))
        for label, value in {"links": links, "lb": lb, "ub": ub}.items()
    ]
    if any(isinstance(ends, list | tuple) and ends[0] is not None for ends in (lb, ub)):
        raise ArgumentError("mu has a formula, so it takes no bound. Choose a link for that.")
    parameters = tuple(
        Parameter(
            own, argument, arguments.choice("each link", link, LINKS), _bound(low), _bound(high)
        )
        for own, argument, link, low, high in zip(names, given, *columns, strict=True)
    )
    variable = _example(kind, [*given, *filter(None, [trials])])
    usual = {PositiveContinuous: "positive", UnitContinuous: "unit", object: "real"}
    support = support or ("counts" if variable.dtype.startswith("int") else None)
    support = support or next(label for base, label in usual.items() if issubclass(kind, base))
    has_tails = False
    with suppress(NotImplementedError), use_default_pytensor_settings():
        has_tails = pymc.logcdf(variable, variable.type()) is not None
    custom = Custom(
        kind.__name__,
        parameters,
        arguments.choice("support", support, SUPPORTS),
        trials or "",
        has_tails,
    )
    return Family(name, parameters[0].link, custom=custom)


def _check_names(names: list[str]) -> None:
    if not names or names[0] != "mu" or len(set(names)) < len(names):
        raise ArgumentError(f"dpars must start with 'mu' and not repeat, unlike {listing(names)}.")
    for each in names[1:]:
        if each in _TAKEN or not re.fullmatch(r"(?!mu)[a-z][a-z0-9]*", each):
            raise ArgumentError(
                f"a parameter cannot be named {each!r}. Rename it, as in "
                f'dpars={{"mu": ..., "scale": {each!r}}}.'
            )


def _for_each(name: str, value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ArgumentError(f"{name} needs one value, or one for each of the {count} dpars.")
    return values


def _bound(value: object) -> str:
    return "" if value is None else repr(arguments.finite("a bound", value)).removesuffix(".0")


@use_default_pytensor_settings()
def _example(kind: Any, given: list[str]) -> Any:
    import pymc
    import pytensor.tensor as pt

    try:
        variable = kind.dist(**{name: pt.vector() for name in given})
        pymc.logp(variable, pt.vector())
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ArgumentError(
            f"{kind.__name__} cannot be made from {listing(given)}: {error}"
        ) from None
    if variable.ndim != 1 or getattr(variable.owner.op, "ndim_supp", 0):
        raise ArgumentError(
            f"{kind.__name__} is multivariate, and a family is for one number in a row."
        )
    return variable
