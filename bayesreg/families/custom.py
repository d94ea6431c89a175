"""A family made from one of PyMC's distributions. It is known by name, so a saved fit holds no code."""

from contextlib import suppress
from functools import cache, partial
from math import inf
from typing import Any

import numpy as np
from msgspec import Struct

from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError
from bayesreg.families.definition import COUNTS, POSITIVE, REAL, Auxiliary, Definition, Support
from bayesreg.families.pytensor_settings import use_default_pytensor_settings


class Parameter(Struct, frozen=True):
    name: str
    argument: str
    """Of the PyMC distribution."""
    link: str
    lb: str
    ub: str


class Custom(Struct, frozen=True):
    distribution: str
    parameters: tuple[Parameter, ...]
    """mu comes first."""
    support: str
    trials: str
    """The argument that `trials()` gives, if there is one."""
    has_tails: bool


SUPPORTS = {
    "real": REAL,
    "positive": POSITIVE,
    "unit": Support("numbers between 0 and 1", 0, 1),
    "counts": COUNTS,
}


def pymc_class(name: str) -> Any:
    import pymc

    found = getattr(pymc, name, None)
    if not (isinstance(found, type) and hasattr(found, "dist")):
        raise ArgumentError(f"{name!r} is not one of PyMC's own distributions.")
    return found


@cache
def definition_of(custom: Custom) -> Definition:
    mu, *others = custom.parameters

    def counterpart(p: Any) -> tuple[str, dict[str, Any]]:
        pymc_class(custom.distribution)
        values = {each.argument: getattr(p, each.name).value for each in custom.parameters}
        return custom.distribution, values | ({custom.trials: p.trials} if custom.trials else {})

    return Definition(
        links=(mu.link,),
        support=SUPPORTS[custom.support],
        log_density=lambda m, y, p: m.logp(counterpart(p), y),
        auxiliary=tuple(
            Auxiliary(x.name, "", "student_t(3, 0, 2.5)", partial(_start, x), (x.link,), x.lb, x.ub)
            for x in others
        ),
        mean=lambda m, p: _mean(m.distribution(counterpart(p)), custom.distribution),
        draw=partial(_draw, custom),
        log_tails=(lambda m, y, p: m.log_tails(counterpart(p), y)) if custom.has_tails else None,
        additions=("trials",) if custom.trials else (),
        pymc=counterpart,
    )


def _start(parameter: Parameter, y: Floats) -> float:
    lower, upper = float(parameter.lb or -inf), float(parameter.ub or inf)
    return (
        (lower + upper) / 2
        if np.isfinite(upper - lower)
        else float(np.clip(1, lower + 1, upper - 1))
    )


def _mean(variable: Any, name: str) -> Any:
    from pymc.distributions.moments.means import mean
    from pymc.exceptions import UndefinedMomentException

    with suppress(NotImplementedError, UndefinedMomentException):
        return mean(variable)
    raise ArgumentError(f"PyMC has no mean of its {name} distribution. Use posterior_predict().")


@use_default_pytensor_settings()
def _draw(custom: Custom, generator: np.random.Generator, **values: Floats) -> Floats:
    import pymc

    arguments = {each.argument: np.array(values[each.name]) for each in custom.parameters}
    arguments |= {custom.trials: values["trials"].astype(np.int64)} if custom.trials else {}
    variable = pymc_class(custom.distribution).dist(**arguments)
    return pymc.draw(variable, random_seed=int(generator.integers(2**31)), mode="FAST_COMPILE")
