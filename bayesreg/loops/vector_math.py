"""Elementary functions without branches or calls, so that loops over them use vector instructions.

Each is accurate to a few units in the last place, with infinities, NaN and subnormal numbers.
"""

from math import factorial, inf, nan, pi
from math import log as _log

from numba import njit

from bayesreg.loops.intrinsics import reinterpreted, select

inlined = njit(
    forceinline=True,
    fastmath={"contract"},
    error_model="numpy",
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)

# The high part has 32 bits, so its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG2_E, _HALF_LOG_2PI = 1 / _log(2), _log(2 * pi) / 2
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the low bits
_E2, _E3, _E4, _E5, _E6, _E7, _E8, _E9, _E10, _E11, _E12, _E13 = (
    1 / factorial(k) for k in range(2, 14)
)


@inlined
def _reduced(x: float) -> tuple[float, float, float]:
    """p and two powers of 2, a and b, with exp(x) = (1 + p) a b."""
    x = select(x > 710.0, 710.0, select(x < -746.0, -746.0, x))
    rounded = x * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    s = r * r
    even = _E2 + s * (_E4 + s * (_E6 + s * (_E8 + s * (_E10 + s * _E12))))
    odd = _E3 + s * (_E5 + s * (_E7 + s * (_E9 + s * (_E11 + s * _E13))))
    power = reinterpreted(rounded) - reinterpreted(_ROUNDER)
    half = power >> 1
    first, second = reinterpreted((half + 1023) << 52), reinterpreted((power - half + 1023) << 52)
    return r + s * (even + r * odd), first, second


@inlined
def exp(x: float) -> float:
    p, first, second = _reduced(x)
    return (first + p * first) * second


@inlined
def expm1(x: float) -> float:
    p, first, second = _reduced(x)
    scale = first * second
    return select(x > 40.0, (first + p * first) * second, p * scale + (scale - 1.0))


@inlined
def log(x: float) -> float:
    is_subnormal = x < 2.0**-1022
    bits = reinterpreted(select(is_subnormal, x * 2.0**54, x))
    # x is (1 + f) 2^power, with 1 + f between the square roots of 1/2 and of 2.
    power = (bits - reinterpreted(0.5**0.5)) >> 52
    f = reinterpreted(bits - (power << 52)) - 1.0
    k = reinterpreted(power + reinterpreted(_ROUNDER)) - _ROUNDER - select(is_subnormal, 54.0, 0.0)
    # log(1 + f) is 2 atanh(r), and 2 r is f - f r.
    r = f / (2.0 + f)
    s = r * r
    t = s * s
    even = 2 / 3 + t * (2 / 7 + t * (2 / 11 + t * (2 / 15 + t * (2 / 19))))
    odd = 2 / 5 + t * (2 / 9 + t * (2 / 13 + t * (2 / 17 + t * (2 / 21))))
    result = k * _LN2_HIGH + (f + (k * _LN2_LOW + r * (s * (even + s * odd) - f)))
    return select((x > 0.0) & (x < inf), result, select(x == 0.0, -inf, select(x > 0.0, x, nan)))


@inlined
def log1p(x: float) -> float:
    u = 1.0 + x
    return log(u) + select((u > 0.0) & (u < inf), (x - (u - 1.0)) / u, 0.0)


@inlined
def gammaln(x: float) -> float:
    """For x >= 0, by Stirling's series at 10 or more. Near 1 and 2 the error is 1e-14, not relative."""
    is_small = x < 10.0
    z, pair = select(is_small, x + 10.0, x), x * (x + 9.0)
    rising = pair * (pair + 8.0) * (pair + 14.0) * (pair + 18.0) * (pair + 20.0)
    r = 1.0 / z
    s = r * r
    far = 1 / 1680 - s * (1 / 1188 - s * (691 / 360360 - s * (1 / 156)))
    series = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * far)))
    result = (z - 0.5) * (log(z) - 1.0) + (_HALF_LOG_2PI - 0.5 + series)
    return select(x < 0.0, nan, result - log(select(is_small, rising, 1.0)))


@inlined
def digamma(x: float) -> float:
    """For x >= 0, as the slope of `gammaln`."""
    is_small = x < 10.0
    z, pair = select(is_small, x + 10.0, x), x * (x + 9.0)
    a, b = (pair + 8.0) * (pair + 20.0), (pair + 14.0) * (pair + 18.0)
    passed = (2.0 * x + 9.0) * (
        1.0 / pair + ((2.0 * pair + 28.0) * b + (2.0 * pair + 32.0) * a) / (a * b)
    )
    r = 1.0 / z
    s = r * r
    far = 1 / 240 - s * (1 / 132 - s * (691 / 32760 - s * (1 / 12)))
    series = 0.5 * r + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * far)))
    return select(x < 0.0, nan, log(z) - series - select(is_small, passed, 0.0))
