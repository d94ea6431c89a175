"""Autoregressive and moving-average effects of the residuals of earlier rows.

As in brms, the error of a row is its residual less the moving average, and both kinds of coefficient
multiply earlier errors. Errors before the start of a series are zero. After a gap, a Kalman filter
gives the conditional mean and variance.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.formula.parser import parse
from bayesreg.priors.keys import Key
from bayesreg.priors.statements import Prior
from bayesreg.terms import kalman
from bayesreg.terms.base import Arrays, Given, Target, Term, Variable
from bayesreg.terms.time_steps import Timeline, learn_schedule

type _Transform = Callable[[Any, Any], Any]

# The inverse link and the link, for NumPy and PyTensor alike.
_LINKS: dict[str, tuple[_Transform, _Transform]] = {
    "identity": (lambda xp, x: xp.where(x > 0, x, np.nan), lambda xp, y: y),
    "log": (lambda xp, x: xp.exp(x), lambda xp, y: xp.log(y)),
    "logm1": (lambda xp, x: 1 + xp.exp(x), lambda xp, y: xp.log(y - 1)),
    "softplus": (lambda xp, x: xp.logaddexp(0, x), lambda xp, y: y + xp.log(-xp.expm1(-y))),
    "squareplus": (lambda xp, x: xp.exp(xp.arcsinh(x / 2)), lambda xp, y: y - 1 / y),
}


class Serial(Term, frozen=True):
    target: Target
    suffix: str
    response: str
    time: str
    groups: tuple[str, ...]
    p: int
    q: int
    sigma_link: str = ""
    """Empty in a fit of format 1 or 2, for which each row is one step."""
    nu_link: str = ""
    """Empty unless the family is student."""
    weights: str = ""
    """The expression in `weights()`. A row of weight 0 is a missing step."""

    feature = "autocorrelation"

    is_bound_to_rows = True

    @property
    def slots(self) -> tuple[str, ...]:
        return (self.target.slot,)

    @property
    def needs(self) -> tuple[str, ...]:
        return self.slots

    @property
    def adjusted_slots(self) -> tuple[str, ...]:
        return (f"sigma{self.suffix}", *[f"nu{self.suffix}"] * bool(self.nu_link))

    @property
    def form(self) -> str:
        return f"{self.p} {self.sigma_link} {self.nu_link}"

    @property
    def uses(self) -> dict[str, tuple[Key, ...]]:
        return {
            class_: tuple(self.target.key(class_, str(lag + 1)) for lag in range(order))
            for class_, order in (("ar", self.p), ("ma", self.q))
            if order
        }

    @property
    def parameters(self) -> tuple[Key, ...]:
        return tuple(key for keys in self.uses.values() for key in keys)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(Variable.of(name + self.suffix, keys) for name, keys in self.uses.items())

    def default_priors(self) -> list[Prior]:
        return [Prior(self.target.key(class_)) for class_ in self.uses]

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (*filter(None, [self.time]), *self.groups)

    @property
    def optional(self) -> list[str]:
        return [self.response, *filter(None, [self.weights])]

    def arrays(self, table: Table) -> Arrays:
        """`previous` is the last row before each on which it is conditioned, or -1.

        That is an observed row, or a simulated one: a missing response after the last observed one
        is a forecast. `gaps` counts the steps in between. The list `order` has the rows by time.
        """
        timeline = Timeline.from_table(table, self.time, self.groups)
        order, y = timeline.order, table.with_gaps(parse(self.response))
        has_weight = table.with_gaps(parse(self.weights)) != 0 if self.weights else True
        is_observed = (~np.isnan(y) & has_weight)[order]
        series = timeline.series.codes[order]
        last_observed = np.full(series.max() + 1, -1)
        last_observed[series[is_observed]] = np.flatnonzero(is_observed)
        ranks = np.arange(table.size)
        is_conditioning = is_observed | (np.isnan(y)[order] & (ranks > last_observed[series]))
        is_conditioning |= not self.sigma_link
        earlier = np.r_[-1, np.maximum.accumulate(np.where(is_conditioning, ranks, -1))[:-1]]
        continues = (earlier >= 0) & (series[earlier] == series)
        # Integers keep differences exact after an enormous hole.
        positions = np.r_[0, timeline.count_steps()].astype(np.int64).cumsum()
        previous, gaps = np.empty((2, table.size), np.int64)
        previous[order] = np.where(continues, order[earlier], -1)
        gaps[order] = np.where(continues, positions - positions[earlier] - 1, 0)
        y = y.copy()
        y[order[~is_conditioning]] = 0
        arrays = {"gaps": gaps, "y": y, "order": order, "previous": previous}
        lagged = previous
        for lag in range(self.p):
            arrays |= {f"lag{lag}": np.maximum(lagged, 0), f"has{lag}": 1.0 * (lagged >= 0)}
            lagged = np.where(lagged < 0, -1, previous[lagged])
        if gaps.any():
            arrays |= kalman.list_events(
                order, previous, gaps, is_conditioning, {"ar": self.p, "ma": self.q}
            )
        return arrays

    def closed_gaps(self, table: Table) -> bool:
        """Whether it counts one step for each row of `table` where a new fit would find gaps."""
        if self.sigma_link:
            return False
        table = copy(table)
        table.learned = table.learned | learn_schedule(table, self.time, self.groups)
        return bool((Timeline.from_table(table, self.time, self.groups).count_steps() > 1).any())

    @staticmethod
    def contribution(p: Given) -> Any:
        """Return what it adds to mu, and to `adjusted_slots` on the scales of their links."""
        (order, *links), (mu, *totals), xp = p.form.split(), p.needed, p.xp
        residuals = p.arrays["y"] - mu
        if "event_rows" not in p.arrays:
            return [_predict_without_gaps(p, residuals, int(order)), *[0.0] * len(totals)]
        sigma, *nu = (_LINKS[link][0](xp, x) for link, x in zip(links, totals, strict=True))
        noise_variances = sigma**2 + xp.zeros_like(residuals)
        if xp is np:
            run_filter: Callable[..., Any] = kalman.predict_residuals
        else:
            from bayesreg.loops.filters import filter_residuals as run_filter

        means, variances = run_filter(p.values, residuals, noise_variances, p.arrays)
        values = [xp.sqrt(variances)]
        if nu:
            ratio = variances / noise_variances
            factor, degrees = _approximate_t_sum(xp, nu[0], ratio, p.arrays["gaps"])
            values = [values[0] * factor, degrees]
        triples = zip(links, values, totals, strict=True)
        return [means, *(_LINKS[link][1](xp, value) - total for link, value, total in triples)]

    def report(self, p: Given) -> dict[str, Any]:
        return {name + self.suffix: x for name, x in p.values.items()}


def _approximate_t_sum(xp: Any, nu: Any, variance_ratio: Any, gaps: Any) -> tuple[Any, Any]:
    """Return the factor on the scale, and the degrees of freedom, of a residual after a gap.

    It is a weighted sum of t variables: its own innovation, and those of the gap, which are taken to
    share `variance_ratio` - 1 equally. Their effective number is n = (sum w^2)^2 / sum w^4. A t with
    2 + n (nu - 2) degrees of freedom and the sum's variance has its kurtosis as nu grows. Below
    nu = 2 there is no variance, and nu is kept, which is exact for equal weights at nu = 1.
    """
    count = variance_ratio**2 / (1 + (variance_ratio - 1) ** 2 / xp.maximum(gaps, 1))
    degrees = nu + xp.maximum(nu - 2, 0) * (count - 1)
    return xp.sqrt(count * nu / degrees), degrees


def _predict_without_gaps(p: Given, residuals: Any, ar_order: int) -> Any:
    if p.xp is np and ("ma" in p.values or np.isnan(p.arrays["y"]).any()):
        return _step_by_step(p, residuals)
    total, errors = 0.0, residuals
    if "ma" in p.values:
        from bayesreg.loops.filters import moving_errors

        errors = moving_errors(residuals, p.values["ma"], p.arrays["order"], p.arrays["previous"])
        total = residuals - errors
    for lag in range(ar_order):
        earlier = errors[..., p.arrays[f"lag{lag}"]] * p.arrays[f"has{lag}"]
        total = total + p.number("ar", lag) * earlier
    return total


def _step_by_step(p: Given, residuals: Floats) -> Floats:
    """Where the response is missing, as in a forecast, its error goes on with simulated `shocks`."""
    previous, (errors, total) = p.arrays["previous"], np.zeros((2, *residuals.shape), order="F")
    for row in p.arrays["order"]:
        sums = dict.fromkeys(("ar", "ma"), np.zeros(len(errors)))
        for name, coefficients in p.values.items():
            earlier = previous[row]
            for coefficient in coefficients.T:
                if earlier >= 0:
                    sums[name] = sums[name] + coefficient * errors[:, earlier]
                    earlier = previous[earlier]
        total[:, row] = sums["ar"] + sums["ma"]
        is_missing = np.isnan(p.arrays["y"][row])
        errors[:, row] = (
            sums["ar"] + p.arrays["shocks"][:, row]
            if is_missing
            else residuals[:, row] - sums["ma"]
        )
    return total
