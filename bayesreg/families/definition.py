"""What a family has to say about itself.

In the symbolic functions, `m` is the module `symbolic` and `p` holds each distributional parameter as
a `Linked`, and the number of `trials`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from string import digits
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.families.links import SMOOTH_POSITIVE_LINKS


@dataclass(frozen=True)
class Auxiliary:
    """A distributional parameter other than mu, with brms's defaults.

    In the priors, `{spread}` stands for the spread of the response.
    """

    name: str
    prior: str
    """On its own scale: without a formula, or under the identity link."""
    linked_prior: str
    """Of its intercept under any other link."""
    start: Callable[[Floats], float]
    """A plausible value, from the response on the scale of mu."""
    links: tuple[str, ...] = ("log", "identity", *SMOOTH_POSITIVE_LINKS)
    lb: str = "0"
    ub: str = ""
    fixed: float | None = None
    """Its value unless it is given a formula."""


@dataclass(frozen=True)
class Support:
    rule: str
    lower: float = -inf
    upper: float = inf
    includes_lower: bool = False
    includes_upper: bool = False
    is_discrete: bool = False

    def excludes(self, y: Floats) -> NDArray[np.bool_]:
        above = y >= self.lower if self.includes_lower else y > self.lower
        below = y <= self.upper if self.includes_upper else y < self.upper
        return ~(above & below) | (self.is_discrete & (y != np.floor(y)))


REAL = Support("numbers")
POSITIVE = Support("numbers above 0", 0)
COUNTS = Support("whole numbers from 0", 0, includes_lower=True, is_discrete=True)


@dataclass(frozen=True)
class Definition:
    """Sampling, `log_lik` and predictions all use these, so they cannot disagree."""

    links: tuple[str, ...]
    """For mu, with the default first."""
    support: Support
    log_density: Callable[[Any, Any, Any], Any]
    """Of (m, y, p)."""
    auxiliary: tuple[Auxiliary, ...] = ()
    mean: Callable[[Any, Any], Any] = lambda m, p: p.mu.value
    draw: Callable[..., Any] | None = None
    """Of a generator and the parameters by name, as NumPy arrays of one shape."""
    log_tails: Callable[[Any, Any, Any], tuple[Any, Any]] | None = None
    """Of (m, y, p): log P(Y <= y) and log P(Y > y). Censoring and truncation need them."""
    log_between: Callable[[Any, Any, Any, Any], Any] | None = None
    """Of (m, lower, upper, p), where a difference of the tails would lose a small interval."""
    truncated_mean: Callable[[Any, Any, Any], Any] | None = None
    """Of (m, p, window), where `window` is a `Window` of the truncation."""
    additions: tuple[str, ...] = ()
    """Those among trials, se and rate that it takes."""
    categories: str = ""
    """"binary", "ordinal" or "nominal" if the response is a category. Its code starts at 0."""
    is_composition: bool = False
    """Whether a nominal response has a count or a share for every category, each in a column."""
    has_ordered_thresholds: bool = False
    models_log: bool = False
    """Whether mu describes the logarithm of the response."""
    intercept_priors: Mapping[str, str] | None = None
    """By link, where they are not the usual."""
    open_ends: Callable[[Floats, Any], Mapping[str, Floats]] = lambda y, trials: {}
    """By parameter, 1 or -1 in the rows whose likelihood never falls as it rises or sinks."""
    noise: tuple[str, float] | None = None
    """The parameter, and its power, that one row's uncertainty about mu is proportional to."""
    pymc: Callable[..., tuple[str, dict[str, Any]]] | None = None
    """The PyMC distribution whose own density is used, if there is one."""

    @property
    def has_atoms(self) -> bool:
        """Whether an end of its support has a probability of its own."""
        return any(each.name.rstrip(digits) in ("zi", "hu", "zoi") for each in self.auxiliary)

    @property
    def is_discrete(self) -> bool:
        return self.support.is_discrete or (bool(self.categories) and not self.is_composition)

    @property
    def has_categories(self) -> bool:
        """Whether it predicts a probability for each category, from a mu that is a bare predictor."""
        return self.categories in ("ordinal", "nominal")


@dataclass(frozen=True)
class Window:
    """The interval (lower, upper] of a truncation, where either end may be None."""

    lower: Any
    upper: Any
    log_mass: Any
    """Its probability under the family, which every truncated mean divides by."""

    def log_probability(self, m: Any, log_tails: Callable[[Any], tuple[Any, Any]]) -> Any:
        """Its probability under another distribution."""
        if self.lower is None or self.upper is None:
            return log_tails(self.upper)[0] if self.lower is None else log_tails(self.lower)[1]
        return m.log_between(log_tails(self.lower), log_tails(self.upper))

    def size_biased(self, m: Any, mean: Any, log_tails: Callable[[Any], tuple[Any, Any]]) -> Any:
        """The truncated mean, from the tails of the distribution with density `y f(y) / mean`."""
        return mean * m.exp(self.log_probability(m, log_tails) - self.log_mass)

    def drop(self, m: Any, log_function: Callable[[Any], Any]) -> Any:
        """A function at the lower end minus at the upper end, over the window's probability."""
        lower, upper = (
            0.0 if end is None else m.exp(log_function(end) - self.log_mass)
            for end in (self.lower, self.upper)
        )
        return lower - upper
