"""Group-level effects, and the hyperparameters behind them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError
from bayesreg.priors.aliases import find_spellings
from bayesreg.priors.keys import COEFFICIENTS, Key
from bayesreg.record import Record, checked_fit
from bayesreg.results.data_sets import stack_frames
from bayesreg.results.draws import Selection, ndraws, selected
from bayesreg.results.estimates import PROBS, describe
from bayesreg.specification.interactions import identify_columns, list_group_components
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group, Scalar, Thresholds

type Table = pd.DataFrame | Floats


@dataclass(frozen=True)
class Grouping:
    """A grouping factor. Under `gr(by = )` it is a term for each stratum."""

    parts: list[Group]
    levels: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.parts[0].name

    @property
    def effects(self) -> list[str]:
        return self.parts[0].effects


def groupings(fit: Record) -> dict[str, Grouping]:
    parts: dict[str, list[Group]] = {}
    for group in checked_fit(fit).model.groups:
        parts.setdefault(group.name, []).append(group)

    def list_levels(strata: list[Group]) -> tuple[str, ...]:
        if len(strata) == 1:
            return strata[0].levels
        rows = stack_frames([data_set.rows for data_set in fit.pooled_data] or [fit.rows])
        return strata[0].labels_in(fit.model.table(rows)).used_levels

    return {name: Grouping(strata, list_levels(strata)) for name, strata in parts.items()}


def ngrps(fit: Record) -> dict[str, int]:
    """The number of levels of each grouping factor."""
    return {name: len(group.levels) for name, group in groupings(fit).items()}


def groups_of(fit: Record, names: Selection = None) -> list[Grouping]:
    if not (groups := groupings(fit)):
        raise ArgumentError("the model has no group-level effects.")
    if names is not None:
        names = [_resolve_group_name(name, groups) for name in arguments.texts("variable", names)]
    return [groups[name] for name in selected(groups, names)]


def _resolve_group_name(name: str, groups: dict[str, Grouping]) -> str:
    """Return the model's name for the grouping factor `name`, whose columns may be in any order."""
    matches = (
        group.name
        for group in groups.values()
        if name in find_spellings(list_group_components(group.parts[0]), name)
    )
    return name if name in groups else next(matches, name)


def _match_population_effects(model: Specification, group: Group) -> list[str]:
    """Return, for each coefficient of `group`, the name of the same population-level column."""
    effect_by_column = {
        (term.target, column): key.effect
        for term in model.populations
        for key, column in zip(term.coefficients, identify_columns(term.design), strict=True)
    }
    columns = [
        (part.target, column) for part in group.parts for column in identify_columns(part.design)
    ]
    return list(map(effect_by_column.get, columns, group.effects, strict=True))


def deviations(fit: Record, group: Grouping) -> dict[str, Floats]:
    """draws x levels for each coefficient."""
    draws = fit.pooled(group.parts[0].variable("r"))
    if group.parts[1:]:
        order = pd.Index([x for part in group.parts for x in part.levels]).get_indexer(group.levels)
        draws = np.dstack([fit.pooled(part.variable("r")) for part in group.parts])[..., order]
    return dict(zip(group.effects, draws.swapaxes(0, 1), strict=True))


def parts_of_totals(model: Specification, group: Group) -> dict[str, dict[Key, float]]:
    """How each level's own coefficients add up. The key of an SD stands for its level's effect."""
    sd_keys = dict(zip(_match_population_effects(model, group), group.prior_keys, strict=True))
    shared = {key.effect: key for key in model.keys if key.class_ in COEFFICIENTS}
    thresholds: dict[str, list[tuple[Key | None, float]]] = {}
    for term in model.of_kind(Thresholds):
        shift = sd_keys.pop(Key("sd", "Intercept", resp=term.resp).effect, None)
        # As in brms, a threshold is taken from the side from which its family compares it with mu.
        family = model.outcome_of(term.slots[0]).family.family
        sign = 1.0 if family in ("cumulative", "sratio") else -1.0
        thresholds |= {key.effect: [(key, sign), (shift, -sign)] for key in term.variables[0].keys}
    result = {}
    for name in dict.fromkeys([*sd_keys, *shared]):
        parts = thresholds.get(name) or [(sd_keys.get(name), 1.0), (shared.get(name), 1.0)]
        result[name] = {key: weight for key, weight in parts if key}
    return result


def totals(fit: Record, group: Grouping) -> dict[str, Floats]:
    """As `deviations`, with the population-level coefficients added."""
    own, zeros = deviations(fit, group), np.zeros((ndraws(fit), len(group.levels)))

    def draws(key: Key) -> Floats:
        return own[key.effect] if key.class_ == "sd" else fit.matrix([key.label])

    return {
        name: sum((weight * draws(key) for key, weight in parts.items()), zeros)
        for name, parts in parts_of_totals(fit.model, group.parts[0]).items()
    }


def ranef(
    fit: Record,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    pars: Selection = None,
    groups: Selection = None,
) -> dict[str, Table]:
    """By grouping factor, how each level deviates from the population-level coefficients.

    Each table has a row for each level, and (coefficient, statistic) columns. `summary=False` gives
    arrays of draws x levels x coefficients. `pars` and `groups` pick by name.
    """
    chosen = groups_of(fit, groups)
    effects = [name for group in chosen for name in group.effects]
    names = selected(effects, pars and _resolve_effect_names(fit.model, pars, effects))
    own = [
        {name: x for name, x in deviations(fit, group).items() if name in names} for group in chosen
    ]
    return {
        group.name: _table(draws, group.levels, summary, robust, probs)
        for group, draws in zip(chosen, own, strict=True)
        if draws
    }


def _resolve_effect_names(model: Specification, pars: Selection, effects: list[str]) -> list[str]:
    """Return the names in `effects` that match `pars`. Groups may order one interaction differently."""
    names = []
    for name in arguments.texts("pars", pars):
        aliases = model.find_aliases(name)
        matches = {name, *(key.effect for alias, key in aliases.items() if alias.effect == name)}
        names += [effect for effect in effects if effect in matches] or [name]
    return names


def coef(
    fit: Record, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS
) -> dict[str, Table]:
    """Each level's own coefficients: `fixef` plus `ranef`, in the form of `ranef`."""
    return {
        group.name: _table(totals(fit, group), group.levels, summary, robust, probs)
        for group in groups_of(fit)
    }


def VarCorr(
    fit: Record, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS
) -> dict[str, dict[str, Table]]:
    """By grouping factor, the `"sd"` of its effects, and any `"cor"` and `"cov"`.

    The matrices have (coefficient, statistic) columns. `"residual__"` holds sigma, if it is estimated.
    """
    summary, result = arguments.flag("summary", summary), {}

    def tables(names: list[str], sds: Floats, correlations: Floats | None) -> dict[str, Table]:
        own: dict[str, Table] = {"sd": describe(sds, names, probs, robust) if summary else sds}
        if correlations is not None:
            covariances = correlations * sds[:, None] * sds[..., None]
            for name, matrices in {"cor": correlations, "cov": covariances}.items():
                by_column = dict(zip(names, matrices.swapaxes(0, 1), strict=True))
                own[name] = _table(by_column, names, summary, robust, probs)
        return own

    for name, group in groupings(fit).items():
        names = [each for part in group.parts for each in part.sd_names]
        sds = np.hstack([fit.pooled(part.variable("sd")) for part in group.parts])
        matrices, width = np.zeros((*sds.shape, len(names))), len(group.effects)
        for j, part in enumerate(group.parts):
            own = slice(j * width, (j + 1) * width)
            matrices[:, own, own] = part.correlation_matrices(
                fit.hyperparameters(part, slice(None))
            )
        result[name] = tables(names, sds, matrices if group.parts[0].correlated.any() else None)
    scalars = fit.model.of_kind(Scalar)
    if sigmas := [x.parameters[0] for x in scalars if x.dpar == "sigma" and not x.is_fixed]:
        is_whole = fit.model.has_rescor and len(sigmas) == len(fit.model.outcomes)
        result["residual__"] = tables(
            [key.resp for key in sigmas],
            fit.matrix([key.label for key in sigmas]),
            fit.residual_correlations(slice(None)) if is_whole else None,
        )
    if not result:
        raise ArgumentError("the model has neither group-level effects nor a residual SD.")
    return result


def _table(
    draws: dict[str, Floats], rows: Any, summary: bool, robust: bool, probs: Sequence[float]
) -> Table:
    if not arguments.flag("summary", summary):
        return np.stack(list(draws.values()), axis=-1)
    return pd.concat(
        {name: describe(x, list(rows), probs, robust) for name, x in draws.items()}, axis=1
    )
