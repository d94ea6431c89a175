"""Families for ordered and unordered categories, whose codes start at 0.

`p.mu` is the bare predictor. Ordinal families get `p.thresholds` with thresholds along the last axis,
`p.cdf`, the inverse link, and `p.specific`, with any addition to mu at each threshold. The nominal ones
get `p.logits`, one for each category but the reference, and for a composition `p.parts` likewise.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from bayesreg.families import auxiliary
from bayesreg.families.definition import COUNTS, Definition, Support
from bayesreg.families.links import PROBABILITY_LINKS

_RANKS = Support(
    "an ordered category, or whole numbers from 1", 1, includes_lower=True, is_discrete=True
)


def _cumulative(m: Any, y: Any, p: Any) -> Any:
    last = p.thresholds.shape[-1]
    lower, upper = (
        p.cdf(
            p.disc.value
            * (p.thresholds[..., code.astype("int64")] - p.mu.value - _chosen(m, code, p.specific))
        )
        for code in (m.clip(y - 1, 0, last - 1), m.clip(y, 0, last - 1))
    )
    # An end category lacks one threshold. These stand-ins have a probability of zero to rounding.
    has_lower, has_upper, never = y > 0, y < last, -1e300
    return m.log_between(
        (m.where(has_lower, lower.log, never), m.where(has_lower, lower.log1m, 0.0)),
        (m.where(has_upper, upper.log, 0.0), m.where(has_upper, upper.log1m, never)),
    )


def _chosen(m: Any, code: Any, options: list[Any]) -> Any:
    return sum(m.where(m.eq(code, k), option, 0.0) for k, option in enumerate(options))


def _above_thresholds(m: Any, p: Any) -> Any:
    """rows x thresholds."""
    specific = _chosen(m, m.arange(p.thresholds.shape[-1]), [x[..., None] for x in p.specific])
    return p.disc.value[..., None] * (p.mu.value[..., None] + specific - p.thresholds[..., None, :])


def _passed(m: Any, y: Any, p: Any) -> Any:
    """rows x thresholds: positive for those that y has passed, and zero for the one it stops at."""
    return y[..., None] - m.arange(p.thresholds.shape[-1])


def _sequential(m: Any, y: Any, p: Any, stop: Any, go_on: Any) -> Any:
    passed = _passed(m, y, p)
    return m.where(passed > 0, go_on, m.where(passed < 0, 0.0, stop)).sum(axis=-1)


def _stopping(m: Any, y: Any, p: Any) -> Any:
    stop = p.cdf(-_above_thresholds(m, p))
    return _sequential(m, y, p, stop.log, stop.log1m)


def _continuing(m: Any, y: Any, p: Any) -> Any:
    go_on = p.cdf(_above_thresholds(m, p))
    return _sequential(m, y, p, go_on.log1m, go_on.log)


def _adjacent(m: Any, y: Any, p: Any) -> Any:
    steps = p.cdf(_above_thresholds(m, p)).logit
    own = m.where(_passed(m, y, p) > 0, steps, 0.0).sum(axis=-1)
    return own - m.softplus(m.logsumexp(m.cumsum(steps, axis=-1)))


def _ordinal(log_density: Callable[[Any, Any, Any], Any], ordered: bool = False) -> Definition:
    return Definition(
        links=PROBABILITY_LINKS,
        support=_RANKS,
        auxiliary=(auxiliary.DISC,),
        log_density=log_density,
        categories="ordinal",
        has_ordered_thresholds=ordered,
        open_ends=lambda y, trials: {"mu": 1.0 * (y == y.max()) - (y == 0)},
    )


def _softmax(m: Any, y: Any, p: Any) -> Any:
    """`y` counts the reference as 0, and the other categories in the order of `p.logits`."""
    own, total = 0.0, 0.0
    for code, logit in enumerate(p.logits, start=1):
        own, total = m.where(m.eq(y, code), logit, own), m.logaddexp(total, logit)
    return own - total


def _log_shares(m: Any, p: Any) -> list[Any]:
    total = reduce(m.logaddexp, p.logits, 0.0)
    return [-total, *(logit - total for logit in p.logits)]


def _multinomial(m: Any, y: Any, p: Any) -> Any:
    pairs = zip((y, *p.parts), _log_shares(m, p), strict=True)
    return m.gammaln(p.trials + 1) + sum(n * share - m.gammaln(n + 1) for n, share in pairs)


def _dirichlet(m: Any, y: Any, p: Any) -> Any:
    shapes = (m.exp(p.phi.log + share) for share in _log_shares(m, p))
    pairs = zip((y, *p.parts), shapes, strict=True)
    return m.gammaln(p.phi.value) + sum((a - 1) * m.log(x) - m.gammaln(a) for x, a in pairs)


def _dirichlet_draw(generator: np.random.Generator, shares: Any, phi: Any) -> Any:
    # On the log scale, since gamma draws of small shapes underflow all together.
    shapes = shares * phi[..., None]
    logs = np.log(generator.gamma(shapes + 1)) - generator.exponential(1 / shapes)
    drawn = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return drawn / drawn.sum(axis=-1, keepdims=True)


CUMULATIVE = _ordinal(_cumulative, ordered=True)
SRATIO = _ordinal(_stopping)
CRATIO = _ordinal(_continuing)
ACAT = _ordinal(_adjacent)
CATEGORICAL = Definition(("logit",), Support("categories"), _softmax, categories="nominal")
MULTINOMIAL = Definition(
    links=("logit",),
    support=COUNTS,
    log_density=_multinomial,
    draw=lambda generator, shares, trials: generator.multinomial(trials.astype(np.int64), shares),
    additions=("trials",),
    categories="nominal",
    is_composition=True,
)
DIRICHLET = Definition(
    links=("logit",),
    support=Support("shares above 0 that add up to 1", 0, 1),
    auxiliary=(auxiliary.PHI,),
    log_density=_dirichlet,
    draw=_dirichlet_draw,
    categories="nominal",
    is_composition=True,
)
