"""What conditional effects vary, and what they hold fixed."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bayesreg import arguments
from bayesreg.design.frames import Source
from bayesreg.effects.variable import Variable
from bayesreg.effects.variables import Variables, crossed
from bayesreg.errors import ArgumentError
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import number_text, value_text
from bayesreg.formula.syntax import Chain, Name
from bayesreg.record import Record, checked_fit


def make_conditions(fit: Record, vars: str | Sequence[str]) -> pd.DataFrame:
    """For `conditions`: all combinations of these factors' levels and numbers' means and SDs."""
    variables = Variables(checked_fit(fit))
    chosen = [variables.named(name, "vars") for name in arguments.texts("vars", vars)]
    grid = crossed({each.name: usual_values(each, 1, 0) for each in chosen})
    return grid.assign(cond__=_titles(grid, variables))


def _titles(grid: pd.DataFrame, variables: Variables) -> list[str]:
    texts = [
        [f"{name} = {label}" for label in labels_of(variables[name].relabel(column.tolist()))]
        for name, column in grid.items()
    ]
    return [" & ".join(row) for row in zip(*texts, strict=True)]


def labels_of(values: list[Any]) -> list[str]:
    """Numbers have two decimals, or as many digits as tell them apart, also from 0."""
    if all(isinstance(value, pd.Timestamp) for value in values):
        return _format_timestamps(values)
    if not all(isinstance(each, float) for each in values):
        return list(map(value_text, values))
    candidates = [[number_text(round(x, 2)) for x in values]]
    candidates += [[number_text(x, digits) for x in values] for digits in (3, 6, 15)]
    distinct_count = len({0.0, *values})
    return next(
        (texts for texts in candidates if len({0.0, *map(float, texts)}) == distinct_count),
        candidates[-1],
    )


def _format_timestamps(values: list[pd.Timestamp]) -> list[str]:
    """Return ISO text to the day, or to the coarsest unit that distinguishes `values`."""
    formats = ("%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S")
    candidates = ([value.strftime(pattern) for value in values] for pattern in formats)
    distinct_count = len(set(values))
    return next((x for x in candidates if len(set(x)) == distinct_count), list(map(str, values)))


def usual_values(variable: Variable, place: int, resolution: int) -> list[Any]:
    if variable.is_factor:
        return variable.levels
    if place == 0:
        return variable.compute_grid(resolution)
    return list(dict.fromkeys(variable.compute_sd_offsets([-1, 0, 1])))


def read_conditions(variables: Variables, conditions: object) -> pd.DataFrame:
    if conditions is None:
        return pd.DataFrame(index=[0])
    frame = Source(conditions).whole(variables)
    held = pd.DataFrame(
        variables.given({name: frame[name] for name in frame if name != "cond__"}, "conditions"),
        range(len(frame)),
    )
    if "cond__" in frame:
        titles = list(map(value_text, frame["cond__"]))
    elif pd.api.types.is_string_dtype(frame.index):
        titles = frame.index.tolist()
    else:
        return held
    if len(set(titles)) < len(frame):
        raise ArgumentError("the rows of conditions need different titles in cond__.")
    return held.assign(cond__=titles)


def titled(held: pd.DataFrame, variables: Variables) -> pd.DataFrame:
    """Unless the user named the panels, there is one for each set of values that is held."""
    if "cond__" in held:
        return held
    held = held.drop_duplicates() if held.size else held[:1]
    return held.assign(cond__=_titles(held, variables) if len(held) > 1 else "1")


def read_int_conditions(
    variables: Variables, int_conditions: Mapping[str, Any] | None
) -> tuple[dict[str, list[Any]], dict[str, dict[Any, str]]]:
    """The values by variable, and the labels that the user gave them."""
    named = {}
    if isinstance(int_conditions, Mapping):
        int_conditions = {
            variables.named(name, "int_conditions").name: x for name, x in int_conditions.items()
        }
        named = {name: x for name, x in int_conditions.items() if isinstance(x, Mapping)}
        int_conditions = {**int_conditions, **{name: list(x.values()) for name, x in named.items()}}
    values = variables.given(int_conditions, "int_conditions")
    labels = {name: dict(zip(values[name], map(str, x), strict=True)) for name, x in named.items()}
    return {
        name: list(dict.fromkeys(own)) if variables[name].is_factor else sorted(set(own))
        for name, own in values.items()
    }, labels


def _split_effect(text: str, variables: Variables) -> list[str]:
    """Return the columns that `text` joins with a colon. Their names may contain colons too."""
    pairs = (
        [name, second_name]
        for name in variables
        if text.startswith(f"{name}:") and (second_name := text[len(name) + 1 :]) in variables
    )
    return [text] if text in variables else next(pairs, text.split(":"))


def read_effects(variables: Variables, effects: object, alone: bool) -> list[list[str]]:
    if effects is None:
        found: dict[frozenset[str], list[str]] = {}
        for _, own in variables.effects:
            if len(own) <= (1 if alone else 2):
                found.setdefault(
                    frozenset(own), sorted(own, key=lambda x: variables[x].is_unordered)
                )
        if not found:
            raise ArgumentError("the model has no main effects to show. Name some with effects=.")
        return list(found.values())
    wanted = []
    for text in arguments.texts("effects", effects):
        names = _split_effect(text, variables)
        if not set(names) <= set(variables) and "`" in text:
            node = parse(text, ArgumentError)
            parts = node.operands if isinstance(node, Chain) else (node,)
            names = [each.name if isinstance(each, Name) else each.span.text for each in parts]
        among = [*variables.predictors, *variables.groups]
        names = [
            variables.named(x if x in among else x.strip(), "effects", among).name for x in names
        ]
        if len(set(names)) != len(names) or len(names) > (1 if alone else 2):
            most = "one variable with categorical=True" if alone else "one or two variables"
            raise ArgumentError(
                f"an effect has {most}, not {text!r}. Put the others in conditions."
            )
        wanted.append(names)
    return wanted
