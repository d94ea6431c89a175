"""What the names in a hypothesis stand for: in a fit, in each level of a group, or in a table."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, listing, suggestion
from bayesreg.evidence.claims import Claim
from bayesreg.evidence.draws_table import find_effect_labels, infer_summands, read_columns
from bayesreg.priors.aliases import find_aliases
from bayesreg.priors.keys import COEFFICIENTS, PAIRED, Key
from bayesreg.record import Record
from bayesreg.results.draws_metadata import Summand, list_summands, read_metadata
from bayesreg.results.groups import groups_of

type Meanings = dict[str, dict[str, float]]
"""Each name as a weighted sum of columns."""

_CENTRED_INTERCEPT = re.compile(r"Intercept(\[\d+\])?")


@dataclass(frozen=True, eq=False)
class Source:
    columns: Mapping[str, Floats]
    """chains x draws by full name."""
    levels: dict[str, Meanings]
    """One, named "", unless each level of a group is tested."""
    fit: Record | None
    title: str = ""
    default_priors: Mapping[str, tuple[Key, Key]] = field(default_factory=dict)
    """Of a table, as in `DrawsMetadata`."""

    @property
    def names(self) -> Meanings:
        return next(iter(self.levels.values()))

    @property
    def chains(self) -> int:
        return len(next(iter(self.columns.values())))

    def draws(self, claim: Claim, level: str) -> dict[str, Floats]:
        meanings = self.levels[level]
        return {
            name: np.ravel(sum(x * self.columns[label] for label, x in meanings[name].items()))
            for name in claim.names
        }

    def absence(self, name: str) -> str:
        if name in self.columns and "" in self.levels:
            return f"{name!r} is a full name. To use full names, pass class_=None."
        for class_ in COEFFICIENTS[1:]:
            if f"{class_}_{name}" in self.columns:
                return f'{name!r} is of the class "{class_}". Pass that as class_.'
        names, kind = self.names, "parameter" if self.fit else "numeric column"
        reordered = [
            known for known in names if sorted(known.split(":")) == sorted(name.split(":"))
        ]
        advice = f" Did you mean {reordered[0]!r}?" if reordered else suggestion(name, names)
        return f"there is no {kind} {name!r}.{advice} There are {listing(names, 20)}."


def source_of(x: object, class_: str, group: str, scope: str, text: str = "") -> Source:
    """Interactions are also known in the orders in which `text`, the hypotheses, writes them."""
    if scope == "standard" and group and class_ not in ("sd", "cor"):
        raise ArgumentError(
            'group goes with class_="sd" or "cor", or with scope="ranef" or "coef".'
        )
    if isinstance(x, Record):
        return _read_fit(x, class_, group, scope, x.model.find_aliases(text))
    return _read_table(x, class_, group, scope, text)


def _read_fit(fit: Record, class_: str, group: str, scope: str, aliases: dict[Key, Key]) -> Source:
    if scope != "standard":
        return Source(fit.columns, _add_effect_aliases(_by_level(fit, group, scope), aliases), fit)
    group = groups_of(fit, group)[0].name if group else ""
    prefix, variables = _format_prefix(class_, group), fit.model.variables
    labels = [label for x in variables if x.class_ == class_ for label in x.labels]
    if not (names := _strip_prefix(labels if class_ else fit.columns, prefix, aliases)):
        classes = {variable.class_: None for variable in variables if variable.coordinates}
        raise ArgumentError(
            f"no parameter starts with {prefix!r}. The model has the classes {listing(classes)}. "
            "With class_=None, use full names such as sigma."
        )
    return Source(fit.columns, {"": _plain(names)}, fit, prefix.rstrip("_"))


def _read_table(x: object, class_: str, group: str, scope: str, text: str) -> Source:
    metadata = read_metadata(x)
    columns, aliases = read_columns(x, metadata), find_aliases(dict(metadata.interactions), text)
    if scope != "standard":
        if not group:
            raise ArgumentError(f"scope={scope!r} needs the group.")
        effect_labels, summands = find_effect_labels(columns, group, metadata), None
        if scope == "coef":
            summands = metadata.totals.get(group) or infer_summands(columns, group)
        levels = _add_effect_aliases(_expand_levels(effect_labels, summands, columns), aliases)
        return Source(columns, levels, None, "", metadata.default_priors)
    prefix = _format_prefix(class_, group)
    names = _strip_prefix(columns, prefix, aliases)
    title = prefix.rstrip("_") if names else ""
    if class_ == "b":
        # Any table is read under the default class, so full names count too. Beside coefficients,
        # however, Intercept means b_Intercept and never the centred intercept.
        is_hidden = _CENTRED_INTERCEPT.fullmatch if names else lambda _: None
        names = {label: label for label in columns if not is_hidden(label)} | names
    elif not names:
        raise ArgumentError(f"no column starts with {prefix!r}. With class_=None, use full names.")
    return Source(columns, {"": _plain(names)}, None, title, metadata.default_priors)


def _plain(names: Mapping[str, str]) -> Meanings:
    return {name: {label: 1.0} for name, label in names.items()}


def _format_prefix(class_: str, group: str) -> str:
    """Return the part of the full names that a hypothesis leaves out."""
    if group:
        return f"{class_}_{group}__"
    return f"{class_}__" if class_ in PAIRED else f"{class_}_" if class_ else ""


def _strip_prefix(labels: Iterable[str], prefix: str, aliases: dict[Key, Key]) -> dict[str, str]:
    """Return the full name behind each name that a hypothesis may use."""
    spellings = {label: label for label in labels}
    for alias, key in aliases.items():
        if key.label in spellings:
            spellings.setdefault(alias.label, key.label)
    return {
        spelling.removeprefix(prefix): label
        for spelling, label in spellings.items()
        if spelling.startswith(prefix)
    }


def _by_level(fit: Record, group: str, scope: str) -> dict[str, Meanings]:
    if not group:
        raise ArgumentError(
            f"scope={scope!r} needs the group, one of {listing(each.name for each in groups_of(fit))}."
        )
    (grouping,) = groups_of(fit, group)
    effect_labels = {
        level: {key.effect: part.effect_label(key, label) for key in part.prior_keys}
        for part in grouping.parts
        for level, label in zip(part.levels, part.level_labels, strict=True)
    }
    summands = list_summands(fit.model, grouping.parts[0]) if scope == "coef" else None
    return _expand_levels(effect_labels, summands, fit.columns)


def _expand_levels(
    effect_labels: dict[str, dict[str, str]],
    summands: dict[str, list[Summand]] | None,
    columns: Collection[str],
) -> dict[str, Meanings]:
    """Return each level's effects or, with `summands`, its coefficients.

    A name is known only if `columns` has all of its summands for every level.
    """
    effects = dict.fromkeys(effect for labels in effect_labels.values() for effect in labels)
    summands = summands or {effect: [Summand(effect, True)] for effect in effects}

    def is_available(summand: Summand) -> bool:
        if summand.is_group_effect:
            return all(summand.name in labels for labels in effect_labels.values())
        return summand.name in columns

    available = {name: parts for name, parts in summands.items() if all(map(is_available, parts))}
    return {
        level: {
            name: {labels[x.name] if x.is_group_effect else x.name: x.weight for x in parts}
            for name, parts in available.items()
        }
        for level, labels in effect_labels.items()
    }


def _add_effect_aliases(
    levels: dict[str, Meanings], aliases: dict[Key, Key]
) -> dict[str, Meanings]:
    for meanings in levels.values():
        for alias, key in aliases.items():
            if key.effect in meanings:
                meanings.setdefault(alias.effect, meanings[key.effect])
    return levels
