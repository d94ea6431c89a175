"""Priors as users state them."""

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import pandas as pd
from msgspec import Struct

from bayesreg import arguments
from bayesreg.errors import ArgumentError, PriorError
from bayesreg.formula.syntax import Span
from bayesreg.priors.density import read_bound, read_density
from bayesreg.priors.from_bambi import from_bambi, is_bambi_prior
from bayesreg.priors.keys import Key

type Text = str | Sequence[str]
type Bound = float | str | Sequence[float | str | None] | None

_OTHER_NAMES = {"L": "cor", "Lrescor": "rescor", "Lme": "corme"}
FIXED = "fixed"
"""The source of a row that stands for a value fixed by the formula or the family."""


class Prior(Struct, frozen=True, omit_defaults=True):
    """One row of a prior table. Empty cells inherit from the more general row."""

    key: Key
    prior: str = ""
    lb: str = ""
    ub: str = ""
    tag: str = ""
    source: str = "default"

    def __str__(self) -> str:
        bounds = ",".join(f"{n}={at}" for n, at in (("lower", self.lb), ("upper", self.ub)) if at)
        return f"<{bounds}> " * bool(bounds) + f"{self.key.label} ~ {self.prior or '(flat)'}"


class Priors(tuple[Prior, ...]):
    """What `set_prior` returns. Join several with `+`, or put them in a list."""

    def __add__(self, other: object) -> Priors:
        return Priors([*self, *stated(other)])

    def __radd__(self, other: object) -> Priors:
        return Priors([*stated(None if isinstance(other, int) else other), *self])  # sum() adds 0

    def __repr__(self) -> str:
        return "\n".join(map(str, self))


def set_prior(
    prior: Any,
    class_: Text = "b",
    coef: Text = "",
    group: Text = "",
    resp: Text = "",
    dpar: Text = "",
    nlpar: Text = "",
    lb: Bound = None,
    ub: Bound = None,
    tag: Text = "",
) -> Priors:
    """A prior for a class of parameters, or for one coefficient.

    Any argument may be a list, which gives one prior for each of its items.

    Parameters
    ----------
    prior
        A distribution in Stan's notation, such as `"normal(0, 1)"`. `"constant(2)"` fixes the
        parameter, and `""` is flat. Or a `bambi.Prior`.
    class_
        `"b"` for coefficients, `"Intercept"` for the intercept at the predictors' means, `"sd"`,
        `"cor"`, or a parameter such as `"sigma"`. `default_prior` lists those of a model.
    coef, group, resp, dpar, nlpar
        Narrow the class down, as in the columns of `default_prior`.
    lb, ub
        Bounds of the parameter. The prior is truncated to them.
    tag
        Also report this prior's log density alone, as the variable `lprior_<tag>`.
    """
    given = dict(locals())
    lists = {name: list(value) for name, value in given.items() if _is_list(value)}
    lengths = {len(items) for items in lists.values()} or {1}
    if len(lengths) > 1:
        raise ArgumentError(f"the lists for {' and '.join(lists)} must have the same length.")
    rows = ({name: items[j] for name, items in lists.items()} for j in range(lengths.pop()))
    return Priors(_prior_of(given | row, "user") for row in rows)


def stated(prior: object) -> list[Prior]:
    """The rows in whatever was passed as `prior=`."""
    if prior is None:
        return []
    if isinstance(prior, Prior):
        return [prior]
    if isinstance(prior, pd.DataFrame) and {"prior", "class"} <= set(prior.columns):
        cells = prior.astype(object).where(prior.notna(), "").rename(columns={"class": "class_"})
        return [_prior_of(row, row.get("source", "")) for row in cells.to_dict("records")]
    if isinstance(prior, list | tuple):
        return [row for item in prior for row in stated(item)]
    allowed = "made by set_prior(), a list of those, or an edited default_prior() table"
    raise arguments.invalid("prior", allowed, prior)


def bound_text(value: float) -> str:
    """Text that reads back as exactly this number."""
    return repr(value).removesuffix(".0").replace("inf", "Inf")


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _prior_of(cells: dict[str, object], source: str) -> Prior:
    if is_bambi_prior(cells["prior"]):
        own = from_bambi(cells["prior"])
        if any(cells.get(end) is not None for end in own.keys() & {"lb", "ub"}):
            raise PriorError("this bambi.Prior has a bound of its own, so it takes no other there.")
        cells = cells | own
    texts = {
        name: arguments.text(name, cells.get(name, "")) for name in (*Key._fields, "prior", "tag")
    }
    texts["class_"] = _OTHER_NAMES.get(texts["class_"], texts["class_"])
    text, tag = texts.pop("prior").strip(), texts.pop("tag")
    text = "" if text == "(flat)" else text
    read_density(text)
    lb, ub = _bound("lb", cells.get("lb")), _bound("ub", cells.get("ub"))
    if read_bound(lb or "-Inf") >= read_bound(ub or "Inf"):
        bounds = f"lb={lb or None}, ub={ub or None}"
        call = f"set_prior({text!r}, {bounds})"
        start = len(call) - len(bounds) - 1
        raise Span(call, start, len(call) - 1, PriorError).error("lb must be below ub.")
    return Prior(Key(**texts), text, lb, ub, tag, source)


def _bound(name: str, value: object) -> str:
    if isinstance(value, Real):
        return "" if math.isnan(value) else bound_text(float(value))
    if value is None or isinstance(value, str):
        return (value or "").strip()
    raise arguments.invalid(name, "a number", value)
