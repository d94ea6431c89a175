"""The mathematics that families are written in, on PyTensor variables. They know it as `m`."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
import scipy.special
from pytensor.gradient import disconnected_grad
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor.elemwise import Elemwise

from bayesreg.families import special


def __getattr__(name: str) -> Any:
    """Whatever is not defined here is PyTensor's."""
    return getattr(pt, name)


def distribution(counterpart: tuple[str, dict[str, Any]]) -> Any:
    """The PyMC distribution of this name and arguments, outside any model."""
    name, arguments = counterpart
    return getattr(pm, name).dist(**arguments)


def logp(counterpart: tuple[str, dict[str, Any]], value: Any) -> Any:
    return pm.logp(distribution(counterpart), value)


def log_tails(counterpart: tuple[str, dict[str, Any]], value: Any) -> tuple[Any, Any]:
    return pm.logcdf(variable := distribution(counterpart), value), pm.logccdf(variable, value)


class Special(ps.ScalarOp):
    """A function of `special` as an operation.

    Without a `slope`, its derivatives are central differences. Their error of about 1e-9 cannot bias
    the draws, since the sampler accepts them by the density alone.
    """

    def __init__(
        self,
        function: Callable[..., float],
        arguments: str,
        *,
        slope: Callable[..., Any] | None = None,
        ufunc: Callable[..., Any] | None = None,
    ) -> None:
        """`arguments` has a letter for each: p for positive, r for real, and c for a constant."""
        self.name = function.__name__
        self.function, self.arguments, self.slope, self._ufunc = function, arguments, slope, ufunc
        self.nin, self.nout = len(arguments), 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Special) and other.function is self.function

    def __hash__(self) -> int:
        return hash(self.function)

    @cached_property
    def vectorised(self) -> Callable[..., Any]:
        signature = numba.float64(*[numba.float64] * self.nin)
        return self._ufunc or numba.vectorize([signature])(self.function)

    def impl(self, *inputs: float) -> float:
        return self.vectorised(*inputs)

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        if self.slope:
            return [cotangents[0] * self.slope(inputs[0], outputs[0])]
        return [cotangents[0] * self._difference(inputs, j) for j in range(self.nin)]

    def _difference(self, inputs: list[Any], j: int) -> Any:
        if self.arguments[j] == "c":
            return ps.constant(0.0)
        step = 1e-5 * (inputs[j] if self.arguments[j] == "p" else 1 + abs(inputs[j]) / 100)
        up, down = (
            self(*inputs[:j], inputs[j] + sign * step, *inputs[j + 1 :]) for sign in (1, -1)
        )
        return (up - down) / (2 * step)


@register_funcify_and_cache_key(Special)
def _lower(op: Special, **context: Any) -> Any:
    return numba_njit(op.function, fastmath=False, error_model="numpy"), None


def _operation(*arguments: Any, **options: Any) -> Callable[..., Any]:
    operation = Elemwise(Special(*arguments, **options))
    return lambda *inputs: operation(*(pt.cast(each, "float64") for each in inputs))


log_ndtr = _operation(
    special.log_ndtr,
    "r",
    slope=lambda x, value: ps.exp(-x * x / 2 - np.log(2 * np.pi) / 2 - value),
    ufunc=scipy.special.log_ndtr,
)
log_i0e = _operation(special.log_i0e, "p", ufunc=lambda x: np.log(scipy.special.i0e(x)))
log_t_cdf = _operation(special.log_t_cdf, "pr")
log_skew_cdf = _operation(special.log_skew_cdf, "rr")
log_beta_binomial_cdf = _operation(special.log_beta_binomial_cdf, "ppcc")
_log_gamma_tail = _operation(special.log_gamma_tail, "prc")
_log_beta_cdf = _operation(special.log_beta_cdf, "ppr")


def gamma_tails(shape: Any, log_x: Any) -> tuple[Any, Any]:
    return _log_gamma_tail(shape, log_x, 0), _log_gamma_tail(shape, log_x, 1)


def beta_tails(a: Any, b: Any, logit_x: Any) -> tuple[Any, Any]:
    return _log_beta_cdf(a, b, logit_x), _log_beta_cdf(b, a, -logit_x)


def logaddexp(one: Any, other: Any) -> Any:
    first = one > other
    return pt.where(first, one, other) + pt.softplus(pt.where(first, other - one, one - other))


def logdiffexp(larger: Any, smaller: Any) -> Any:
    # Two huge logarithms can round to one number, which is then the answer to all its digits.
    return larger + pt.log1mexp(pt.minimum(smaller - larger, 1e-16 * larger))


def logsumexp(terms: Any) -> Any:
    """Along the last axis."""

    peak = disconnected_grad(terms.max(axis=-1))
    return peak + pt.log(pt.exp(terms - peak[..., None]).sum(axis=-1))


def log_between(lower: tuple[Any, Any], upper: tuple[Any, Any]) -> Any:
    """The probability of an interval, from both tails at its ends. It uses the smaller ones."""
    from_below = lower[0] < math.log(0.5)
    return logdiffexp(
        pt.where(from_below, upper[0], lower[1]), pt.where(from_below, lower[0], upper[1])
    )


def log_failure(log_hazard: Any) -> Any:
    """log(1 - exp(-hazard))."""
    bounded = pt.clip(log_hazard, -37.0, 6.5)
    return pt.where(log_hazard < -36, log_hazard, pt.log1mexp(-pt.exp(bounded)))


def log_rising(start: Any, count: Any) -> Any:
    """log(Gamma(start + count) / Gamma(start)), by Stirling's series where the two would cancel."""
    large = pt.maximum(start, 1e4)
    series = (
        count * (pt.log(large) - 1)
        + (large + count - 0.5) * pt.log1p(count / large)
        - count / (12 * large * (large + count))
    )
    return pt.where(start > 1e5, series, pt.gammaln(start + count) - pt.gammaln(start))
