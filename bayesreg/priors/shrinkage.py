"""The arguments of the priors that shrink all coefficients of a formula together."""

import math

from bayesreg.design.evaluation import Scope, evaluate, reported
from bayesreg.design.values import scalar
from bayesreg.formula.calls import matched_arguments
from bayesreg.formula.printing import value_text
from bayesreg.formula.syntax import Call

DEFAULTS: dict[str, dict[str, float]] = {
    "horseshoe": {
        **{"df": 1, "scale_global": 1, "df_global": 1, "scale_slab": 2, "df_slab": 4},
        **{"par_ratio": 0, "autoscale": 1},  # a ratio of 0 stands for none
    },
    "R2D2": {"mean_R2": 0.5, "prec_R2": 2, "cons_D2": 0.5, "autoscale": 1},
}


def read_arguments(call: Call) -> tuple[float, ...]:
    """In the order of `DEFAULTS`."""
    values = dict(DEFAULTS[call.function])
    for name, node in matched_arguments(call, list(values)).items():
        with reported(node, f"{call.function}()"):
            values[name] = scalar(evaluate(node, Scope()), name)
        top = 1 if name == "mean_R2" else math.inf
        if name != "autoscale" and not 0 < values[name] < top:
            raise node.error(f"{name} must lie between 0 and {value_text(float(top))}.")
    return tuple(map(float, values.values()))


def horseshoe(
    df: float | None = None,
    scale_global: float | None = None,
    df_global: float | None = None,
    scale_slab: float | None = None,
    df_slab: float | None = None,
    par_ratio: float | None = None,
    autoscale: bool | None = None,
) -> str:
    """The regularised horseshoe prior for class `b`, as the text that `set_prior` takes.

    Parameters
    ----------
    df
        Of each coefficient's own half-t scale, 1 by default. More is easier to sample.
    scale_global, df_global
        Of the half-t scale that all share, both 1 by default.
    scale_slab, df_slab
        Of the t distribution that large coefficients have, 2 and 4 by default.
    par_ratio
        The expected number of non-zero coefficients over that of zero ones. It replaces
        `scale_global`.
    autoscale
        Whether the global scale is in units of any `sigma`. It is by default.
    """
    return _text("horseshoe", locals())


def R2D2(
    mean_R2: float | None = None,
    prec_R2: float | None = None,
    cons_D2: float | None = None,
    autoscale: bool | None = None,
) -> str:
    """The R2D2 prior for class `b`, as the text that `set_prior` takes.

    R² has a beta prior with this mean (0.5) and precision (2). The coefficients share it by a Dirichlet
    prior with the concentration `cons_D2` (0.5). `autoscale` is as in `horseshoe`.
    """
    return _text("R2D2", locals())


def _text(name: str, given: dict[str, object]) -> str:
    stated = (f"{key} = {value_text(x)}" for key, x in given.items() if x is not None)
    return f"{name}({', '.join(stated)})"
