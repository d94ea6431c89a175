"""Merge the user's priors into a model's defaults, and find the prior of each parameter."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from bayesreg.errors import PriorError, listing, suggestion
from bayesreg.priors import shrinkage
from bayesreg.priors.density import (
    CONSTANT,
    DIRICHLET,
    FLAT,
    GIVEN,
    LKJ,
    Density,
    read_bound,
    read_density,
)
from bayesreg.priors.keys import PAIRED, Key
from bayesreg.priors.statements import FIXED, Prior, bound_text

# The classes whose members have one prior together, with the prior that a blank stands for.
_JOINT = {
    **dict.fromkeys(("cor", *PAIRED), ("lkj(1)", LKJ)),
    **dict.fromkeys(("simo", "theta"), ("dirichlet(1)", DIRICHLET)),
}


def inherited(key: Key, rows: Mapping[Key, Prior], cell: str) -> str:
    """The first filled cell of that name, from the row of `key` up to the row of its class."""
    cells = (getattr(rows[each], cell) for each in key.lineage if each in rows)
    return next(filter(None, cells), "")


@dataclass(frozen=True)
class PriorRows:
    rows: dict[Key, Prior]
    min_y: Mapping[str, float]
    """By response."""

    @property
    def listed(self) -> dict[Key, Prior]:
        """The rows that users see and can set."""
        return {key: row for key, row in self.rows.items() if row.source != FIXED}

    def merged(self, users: Sequence[Prior]) -> PriorRows:
        rows = dict(self.rows)
        for row in users:
            rows[row.key] = replace(
                row, lb=row.lb or rows[row.key].lb, ub=row.ub or rows[row.key].ub
            )
        return PriorRows(rows, self.min_y)

    def bounds(self, key: Key) -> tuple[float, float]:
        lb, ub = inherited(key, self.rows, "lb"), inherited(key, self.rows, "ub")
        return self.bound(key, lb or "-Inf"), self.bound(key, ub or "Inf")

    def bound(self, key: Key, text: str) -> float:
        return read_bound(text, self.min_y.get(key.resp, 0.0))

    def read(self, key: Key, text: str) -> Density:
        return read_density(text, self.min_y.get(key.resp, 0.0))

    def density(self, key: Key) -> Density:
        text = inherited(key, self.rows, "prior")
        density = self.read(key, text or next(iter(_JOINT.get(key.class_, ())), ""))
        if density.name in shrinkage.DEFAULTS:
            return Density(GIVEN) if key.coef else density
        lb, ub = self.bounds(key)
        lower, upper = max(lb, density.lower), min(ub, density.upper)
        if not (lb <= density.arguments[0] <= ub if density.name == CONSTANT else lower < upper):
            raise PriorError(
                f"the prior {text or '(flat)'} of {key.label} allows no value between its bounds, "
                f"lb={bound_text(lb)} and ub={bound_text(ub)}."
            )
        if density.name == CONSTANT:
            return density
        bounded = dataclasses.replace(density, lower=lower, upper=upper)
        if bounded.name == FLAT and bounded.is_proper:
            return Density("uniform", (lower, upper), lower, upper)
        return bounded

    def with_effective_bounds(self) -> list[Prior]:
        """The listed rows, with the bounds that a prior's own support adds."""
        shown = PriorRows({}, self.min_y)
        for key, row in self.listed.items():
            shown.rows[key] = row
            if row.prior and (density := self.density(key)).name not in (CONSTANT, GIVEN):
                lb, ub = shown.bounds(key)
                shown.rows[key] = replace(
                    row,
                    lb=row.lb if lb == density.lower else bound_text(density.lower),
                    ub=row.ub if ub == density.upper else bound_text(density.upper),
                )
        return list(shown.rows.values())


def users_priors(stated: Sequence[Prior], defaults: PriorRows) -> tuple[Prior, ...]:
    """Those stated, less the rows of a table that were left as they came."""
    known = defaults.listed
    as_shown = {row.key: row for row in defaults.with_effective_bounds()} if stated else {}
    chosen: dict[Key, Prior] = {}
    # The coefficient of a smooth is its call, however that is spaced.
    calls = {_unspaced(key): key for key in known if key.class_ == "sds"}
    for row in (replace(row, key=calls.get(_unspaced(row.key), row.key)) for row in stated):
        untouched = known.get(row.key, Prior(row.key)), as_shown.get(row.key)
        if row.source != "user" and replace(row, source="default") in untouched:
            continue
        if row.key not in known:
            raise _unmatched(row, known)
        if row.key in chosen:
            raise PriorError(
                f"two priors are set on {row.key.label}: {chosen[row.key].prior!r} and "
                f"{row.prior!r}. Keep one. {_what_exists(known)}"
            )
        _check_suits(row, defaults)
        chosen[row.key] = replace(row, source="user")
    for key in (key for key in chosen if key.class_ == "lscale" and chosen[key].prior):
        own = [each for each in known if each.coef and each.lineage[-1] == key]
        if own and not any(each in chosen for each in own):
            raise PriorError(
                f"the prior on {key.label} would have no effect, since each length scale has a "
                f"default of its own. Name one with coef=: {listing(each.coef for each in own)}."
            )
    return tuple(chosen.values())


def _unspaced(key: Key) -> Key:
    return key._replace(coef="".join(key.coef.split()).replace("'", '"'))


def _check_suits(row: Prior, defaults: PriorRows) -> None:
    density = defaults.read(row.key, row.prior)
    _, joint = _JOINT.get(row.key.class_, ("", ""))
    if joint or density.name in (LKJ, DIRICHLET):
        if density.name not in (joint, FLAT) or row.lb or row.ub or row.tag:
            name = joint or density.name
            classes = listing(class_ for class_, own in _JOINT.items() if own[1] == name)
            raise PriorError(f"the classes {classes} take {name}() alone, and no other does: {row}")
        return
    if density.name in shrinkage.DEFAULTS and (
        row.key.class_ != "b" or row.key.coef or row.lb or row.ub or row.tag
    ):
        raise PriorError(
            f'{density.name}() is for the whole of class "b", without coef, bounds or tag: {row}'
        )
    # A parameter's default bounds are those of its meaning, so they can only be narrowed.
    lowest, highest = defaults.bounds(row.key)
    stated = [defaults.bound(row.key, bound) for bound in (row.lb, row.ub) if bound]
    is_on_edge = density.name == CONSTANT and not lowest < density.arguments[0] < highest
    if is_on_edge or not all(lowest <= bound <= highest for bound in stated):
        raise PriorError(
            f"{row.key.label} lies between {bound_text(lowest)} and {bound_text(highest)}, "
            f"but its prior goes beyond that: {row}"
        )


def _unmatched(row: Prior, known: Mapping[Key, Prior]) -> PriorError:
    key = row.key
    narrower = [
        each
        for each in known
        if each[:2] == key[:2]
        and all(cell in ("", own) for cell, own in zip(key, each, strict=True))
    ]
    if key.coef == "Intercept" and key._replace(class_="Intercept", coef="") in known:
        advice = ' For the intercept, use class_="Intercept".'
    elif key.class_ == "Intercept" and key._replace(class_="b", coef="Intercept") in known:
        where = "For a non-linear parameter" if key.nlpar else "After 0 + Intercept"
        advice = f' {where}, use class_="b", coef="Intercept".'
    elif narrower:
        advice = f" Did you mean {narrower[0].arguments}?"
    elif any(each.dpar == key.class_ for each in known):
        advice = f' It has a formula, so use class_="Intercept" or "b" with dpar="{key.class_}".'
    elif any(each.nlpar == key.class_ for each in known):
        advice = f' It is a non-linear parameter, so use nlpar="{key.class_}".'
    elif key.coef:
        advice = suggestion(key.coef, {each.coef for each in known} - {key.coef})
    else:
        advice = suggestion(key.class_, {each.class_ for each in known} - {key.class_})
    return PriorError(
        f"the prior {row.prior!r} with {key.arguments} matches no parameter.{advice} "
        + _what_exists(known)
    )


def _what_exists(known: Mapping[Key, Prior]) -> str:
    kinds = {"classes": "class_", "coefficients": "coef", "groups": "group", "dpars": "dpar"}
    kinds |= {"responses": "resp", "nlpars": "nlpar"}
    cells = {
        word: dict.fromkeys(filter(None, (getattr(key, field) for key in known)))
        for word, field in kinds.items()
    }
    found = "; ".join(f"the {word} {listing(names, 30)}" for word, names in cells.items() if names)
    return f"The model has {found}. See default_prior()."
