"""Logarithms of distribution functions that stay accurate far into their tails, for Numba."""

from math import cosh, erfc, exp, expm1, inf, isnan, lgamma, log, log1p, nan, pi, sinh, sqrt

from numba.extending import register_jitable

_ROUNDING = 1e-16
_TINY = 1e-300
_MAX_TERMS = 100_000

jitable = register_jitable(error_model="numpy", fastmath=False)


@jitable
def _complement(log_p: float) -> float:
    return log(-expm1(min(log_p, -_TINY))) if log_p > -0.7 else log1p(-exp(log_p))


@jitable
def _softplus(x: float) -> float:
    return max(x, 0.0) + log1p(exp(-abs(x)))


@jitable
def log_ndtr(x: float) -> float:
    if x > 0:
        return log1p(-erfc(x / sqrt(2)) / 2)
    if x > -30:
        return log(erfc(-x / sqrt(2)) / 2)
    series = 1.0
    for odd in range(15, 0, -2):
        series = 1 - odd * series / x**2
    return -(x**2) / 2 - log(-x * sqrt(2 * pi) / series)


@jitable
def log_i0e(x: float) -> float:
    """Of the Bessel function I0, times exp(-x). NaN for a negative concentration."""
    term = total = 1.0
    if x > 30:
        for k in range(1, 20):
            term *= (2 * k - 1) ** 2 / (8 * k * x)
            total += term
        return log(total) - log(2 * pi * x) / 2
    for k in range(1, 60):
        term *= (x / (2 * k)) ** 2
        total += term
    return log(total) - x if x >= 0 else nan


@jitable
def _lentz(numerator: float, denominator: float, c: float, d: float) -> tuple[float, float]:
    """One step of Lentz's method. The continued fraction is multiplied by c * d."""
    c, d = denominator + numerator / c, denominator + numerator * d
    return c if abs(c) > _TINY else _TINY, 1 / (d if abs(d) > _TINY else _TINY)


@jitable
def log_gamma_tail(shape: float, log_x: float, upper: float) -> float:
    """The smaller tail comes from its series or continued fraction (DLMF 8.7.1 and 8.9.2)."""
    x = exp(log_x)
    if not shape > 0 or isnan(x):
        return nan
    if x == inf:
        return -inf if upper else 0.0
    front = shape * log_x - x - lgamma(shape)
    if x < shape + 1:
        term = total = 1 / shape
        for n in range(1, _MAX_TERMS):
            term *= x / (shape + n)
            total += term
            if term < _ROUNDING * total:
                break
        return _complement(front + log(total)) if upper else front + log(total)
    fraction = c = x + 1 - shape
    d = 0.0
    for n in range(1, _MAX_TERMS):
        c, d = _lentz(n * (shape - n), x + 2 * n + 1 - shape, c, d)
        fraction *= c * d
        if abs(c * d - 1) < 4 * _ROUNDING:
            break
    return front - log(fraction) if upper else _complement(front - log(fraction))


@jitable
def _log_beta(a: float, b: float) -> float:
    small, large = min(a, b), max(a, b)
    if large < 1e5:
        return lgamma(a) + lgamma(b) - lgamma(a + b)
    # Stirling's series, since the two large gamma functions would cancel.
    rising = small * log(large) + (a + b - 0.5) * log1p(small / large) - small
    return lgamma(small) - rising + small / (12 * large * (a + b))


@jitable
def log_beta_cdf(a: float, b: float, logit_x: float) -> float:
    if isnan(a + b + logit_x):
        return nan
    if a <= 0 or b <= 0:  # a binomial tail that holds all outcomes, or none
        return 0.0 if a <= 0 else -inf
    # The other tail converges faster here, but its complement is of no use if it is nearly one.
    if logit_x > log((a + 1) / (b + 1)):
        other = _log_beta_fraction(b, a, -logit_x)
        if other < -1e-4:
            return _complement(other)
    return min(_log_beta_fraction(a, b, logit_x), 0.0)


@jitable
def _log_beta_fraction(a: float, b: float, logit_x: float) -> float:
    """By the continued fraction of DLMF 8.17.22."""
    log_x, log_rest = -_softplus(-logit_x), -_softplus(logit_x)
    x, fraction, c, d = exp(log_x), 1.0, 1.0, 0.0
    for k in range(_MAX_TERMS):
        c, d = _lentz(-x * (a + k) / (a + 2 * k) * (a + b + k) / (a + 2 * k + 1), 1.0, c, d)
        step = c * d
        c, d = _lentz(x * (k + 1) / (a + 2 * k + 1) * (b - k - 1) / (a + 2 * k + 2), 1.0, c, d)
        fraction *= step * c * d
        if abs(step - 1) + abs(c * d - 1) < 8 * _ROUNDING:
            break
    return a * log_x + b * log_rest - _log_beta(a, b) - log(a * fraction)


@jitable
def log_t_cdf(freedom: float, t: float) -> float:
    tail = log_beta_cdf(freedom / 2, 0.5, log(freedom) - 2 * log(abs(t) + _TINY)) - log(2)
    return tail if t < 0 else _complement(tail)


@jitable
def log_beta_binomial_cdf(a: float, b: float, trials: float, y: float) -> float:
    if y < 0 or y >= trials:
        return -inf if y < 0 else 0.0
    total = term = _log_beta(a, b + trials) - _log_beta(a, b)
    for k in range(int(y)):
        term += log((trials - k) * (a + k) / ((k + 1) * (b + (trials - k - 1))))
        total += _softplus(term - total)
    return total


@jitable
def log_skew_cdf(z: float, alpha: float) -> float:
    """For z <= 0 it is the integral from alpha upwards of exp(-z^2 (1 + t^2) / 2) / (1 + t^2) / pi.

    That form of Owen's T has no cancellation in the short tail. The rule is double-exponential.
    """
    mirrored = z > 0
    if mirrored:
        z, alpha = -z, -alpha
    start = abs(alpha)
    scale = 1 / (z**2 * start - z + 1 / (1 + start))
    total = 0.0
    for k in range(-96, 97):
        beyond = scale * exp(pi / 2 * sinh(k / 24))
        height = exp(-(z**2) * beyond * (start + beyond / 2)) / (1 + (start + beyond) ** 2)
        total += height * beyond * cosh(k / 24) / 48
    tail = log(total + _TINY) - z**2 * (1 + start**2) / 2
    if alpha < 0:
        whole = log(2) + log_ndtr(z)
        tail = whole + log1p(-exp(tail - whole))
    return _complement(tail) if mirrored else tail
