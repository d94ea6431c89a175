"""Predictions along one or two predictors, with all others held fixed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from bayesreg import arguments, display
from bayesreg.design.values import Floats
from bayesreg.effects.conditions import (
    labels_of,
    read_conditions,
    read_effects,
    read_int_conditions,
    titled,
    usual_values,
)
from bayesreg.effects.curves import Curves, draw_effects
from bayesreg.effects.variable import Variable
from bayesreg.effects.variables import (
    Variables,
    check_groups_count,
    crossed,
    per_trial,
    with_parents,
)
from bayesreg.errors import ArgumentError, DataWarning, warn
from bayesreg.formula.printing import value_text
from bayesreg.record import Record
from bayesreg.results import quantities
from bayesreg.results.estimates import central, summary_columns
from bayesreg.results.predictor import Options, repeatable
from bayesreg.results.quantities import Quantity
from bayesreg.results.true_values import Counterfactual
from bayesreg.terms import Specific

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_METHODS = {
    "posterior_epred": "posterior_epred",
    "fitted": "posterior_epred",
    "posterior_predict": "posterior_predict",
    "predict": "posterior_predict",
    "posterior_linpred": "posterior_linpred",
}
_SUMMARIES = ["estimate__", "se__", "lower__", "upper__"]
_DEFAULTS = {"re_formula": False, "allow_new_levels": True, "incl_autocor": False}
_SPAGHETTI = 100
_ROWS_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalEffects(display.Result, Mapping[str, pd.DataFrame]):
    """A table for each effect, by name or by position. `plot` draws them."""

    _curves: dict[str, Curves] = field(repr=False)
    prob: float

    def __getitem__(self, effect: str | int) -> pd.DataFrame:
        name = list(self)[effect] if isinstance(effect, int) else effect
        return display.Frame(self._curves[self._resolve_alias(name)].table.copy())

    def _resolve_alias(self, name: str) -> str:
        """Return the key of the interaction `name`, whose variables may be in either order."""
        for key, curves in self._curves.items() if name not in self._curves else ():
            names = [variable.name for variable in curves.variables]
            if name == key.removesuffix(":".join(names)) + ":".join(reversed(names)):
                return key
        return name

    def __iter__(self) -> Iterator[str]:
        return iter(self._curves)

    def __len__(self) -> int:
        return len(self._curves)

    def to_frame(self) -> pd.DataFrame:
        return pd.concat(dict(self), names=["effect__", None]).reset_index(0).reset_index(drop=True)

    def plot(self, points: bool = False, rug: bool = False, ax: "Axes | None" = None) -> "Figure":
        """A panel for each effect and condition.

        `points` adds the rows of the data that have the levels at which other factors are held, and
        `rug` marks where they lie along a numeric predictor.
        """
        shown = arguments.flag("points", points), arguments.flag("rug", rug)
        return draw_effects(list(self._curves.values()), *shown, ax)

    def _title(self) -> str:
        return f"Conditional effects, with {display.percent(self.prob)} intervals:"

    def _tables(self) -> list[pd.DataFrame]:
        tables = []
        for own in self._curves.values():
            extra = [
                x for x in ("cats__", "cond__") if x in own.table and own.table[x].nunique() > 1
            ]
            table = own.table[[*(each.name for each in own.variables), *extra, *_SUMMARIES]]
            rows = np.unique(np.linspace(0, len(table) - 1, _ROWS_SHOWN).round().astype(int))
            names = [each.name for each in own.variables]
            tables.append(display.significant(display.labelled(table.iloc[rows], names)))
        return tables

    def _exact_columns(self) -> list[str]:
        return list({each.name for own in self._curves.values() for each in own.variables})

    def _remarks(self) -> list[str]:
        return [f"At most {_ROWS_SHOWN} rows of each table are shown. Call .plot() to draw them."]


def conditional_effects(
    fit: Record,
    effects: str | Sequence[str] | None = None,
    conditions: object = None,
    int_conditions: Mapping[str, Any] | None = None,
    *,
    prob: float = 0.95,
    robust: bool = True,
    method: str = "posterior_epred",
    dpar: str | None = None,
    categorical: bool = False,
    spaghetti: bool = False,
    resolution: int = 100,
    **options: Unpack[Options],
) -> ConditionalEffects:
    """Predictions along each predictor, with other numbers at their means and factors at their first.

    A number that enters by its logarithm has its grid, mean and SD on the log scale. Rows count by
    their `weights()` and `trials()`. Each table holds its grid, then the median `estimate__`,
    the MAD `se__`, `lower__` and `upper__`.

    Parameters
    ----------
    effects
        Such as `"x"` or `"x:g"`. By default, all main effects and two-way interactions.
    conditions
        Other values to hold predictors at: a table, or a dict of columns, with a row for each panel.
        A column `cond__` gives their titles. Trials are 1 unless they are set here.
    int_conditions
        For the variables in `effects`: by name, their values, a dict from labels to values, or a
        function of the column. The second number of an interaction is at its mean and 1 SD each way.
    method, dpar
        `"posterior_epred"`, `"posterior_predict"` or `"posterior_linpred"`, perhaps of a `dpar`.
    categorical
        Show the probability of each category, in the column `cats__`.
    spaghetti
        Draw a line for each of `ndraws` draws, 100 by default, instead of the interval.
    options
        Those of `posterior_epred`, but `re_formula` and `incl_autocor` are False by default. With
        several responses, each has all effects, under names such as `"y.y_x"`.
    """
    given: dict[str, Any] = dict(locals())
    if (fit := quantities.focused(fit, options)).model.in_focus[1:]:
        given |= given.pop("options")
        given.pop("resp", None)
        each = (conditional_effects(**given, resp=x.resp) for x in fit.model.in_focus)
        return ConditionalEffects({x: y for own in each for x, y in own._curves.items()}, prob)
    prefix = f"{resp}.{resp}_" if (resp := fit.model.outcome.resp) else ""
    dpar, slot = quantities.chosen_parameter(fit, dpar, options) or (None, None)
    variables = Variables(fit, slot)
    method = _METHODS[arguments.choice("method", method, _METHODS)]
    ends = central(arguments.fraction("prob", prob))
    size = arguments.whole("resolution", resolution, 2)
    held = read_conditions(variables, conditions)
    chosen, labels = read_int_conditions(variables, int_conditions)
    categorical = _shows_categories(fit, arguments.flag("categorical", categorical), method, dpar)
    wanted = read_effects(variables, effects, categorical)
    if unused := [name for name in chosen if not any(name in each for each in wanted)]:
        raise ArgumentError(f"{unused[0]} is in none of the effects, so it belongs in conditions.")
    options = repeatable(fit, {**_DEFAULTS, **options})
    named = chain(held.dropna(axis=1, how="all"), *wanted)
    groups = check_groups_count(fit, variables, named, options["re_formula"])
    has_lines = arguments.flag("spaghetti", spaghetti)
    curves = {}
    for names in wanted:
        own = [variables[name] for name in names]
        axes = {x.name: chosen.get(x.name) or usual_values(x, j, size) for j, x in enumerate(own)}
        model, ones = per_trial(fit, variables, [*held, *names])
        panels = titled(held.drop(columns=names, errors="ignore"), variables)
        cells = crossed({"cond__": range(len(panels)), **axes})
        rest = panels.iloc[cells.pop("cond__")]
        grid = cells.join(rest.reset_index(drop=True)).assign(**dict.fromkeys(ones, 1))
        # Only a default axis of numbers may lose the points that are outside the domain.
        is_default_axis = not own[0].is_factor and names[0] not in chosen
        curve_ids = grid.groupby(["cond__", *names[1:]], dropna=False).ngroup()
        grid = variables.fill_within_domain(grid, curve_ids if is_default_axis else None)
        grid = with_parents(grid, variables, groups)
        quantity = _quantity(
            model, Counterfactual(grid.drop(columns="cond__")), method, dpar, categorical, options
        )
        draws = kept_draws(quantity, options) if has_lines else None
        table = effect_table(grid, own, labels, quantity, ends, robust)
        points = (
            None
            if categorical or dpar or method == "posterior_linpred"
            else _collect_points(fit, variables, model is not fit)
        )
        label = _y_label(fit, method, dpar, categorical, model is not fit)
        curves[prefix + ":".join(names) + ":cats__" * categorical] = Curves(
            table, own, variables, label, points, draws
        )
    return ConditionalEffects(curves, prob)


def _shows_categories(fit: Record, categorical: bool, method: str, dpar: str | None) -> bool:
    kind = fit.model.family.definition.categories
    is_plain = dpar is None and method == "posterior_epred"
    if categorical and not (quantities.has_categories(fit) and is_plain):
        raise ArgumentError(
            "categorical=True is for ordinal and categorical families, with no method or dpar."
        )
    if fit.model.family.components and method == "posterior_linpred" and not dpar:
        raise ArgumentError("a mixture has a linear predictor for each component. Pass a dpar.")
    if (
        fit.model.of_kind(Specific)
        and kind == "ordinal"
        and (dpar == "mu" or (not dpar and "linpred" in method))
    ):
        raise ArgumentError("under cs(), mu differs by threshold. Pass categorical=True instead.")
    if kind == "nominal" and not (is_plain or dpar):
        raise ArgumentError(f"unordered categories have no {method} to show. Pass a dpar.")
    if dpar is not None and method == "posterior_predict":
        raise ArgumentError("a dpar has no noise, so it does not go with posterior_predict.")
    if kind == "ordinal" and is_plain and not categorical:
        warn(
            "The categories are treated as the numbers 1, 2 and so on, which may mislead. For "
            "their probabilities, pass categorical=True.",
            DataWarning,
        )
    return categorical or (kind == "nominal" and is_plain)


def _quantity(
    fit: Record,
    grid: Counterfactual,
    method: str,
    dpar: str | None,
    categorical: bool,
    options: Options,
) -> Quantity:
    if method == "posterior_predict":
        return quantities.observation(fit, grid, options)
    if method == "posterior_linpred":
        return quantities.parameter(fit, grid, dpar, False, options)
    mean = quantities.expectation(fit, grid, dpar, options)
    return mean if categorical or dpar else Quantity(mean.predictor, quantities.mean_score)


def kept_draws(quantity: Quantity, options: Options) -> Floats:
    """draws x the rows of the table."""
    draws = quantity.array()
    if options.get("ndraws") is None and options.get("draw_ids") is None:
        draws = draws[:: max(len(draws) // _SPAGHETTI, 1)][:_SPAGHETTI]
    return draws.reshape(len(draws), -1, order="F").copy()


def effect_table(
    grid: pd.DataFrame,
    variables: list[Variable],
    labels: dict[str, dict[Any, str]],
    quantity: Quantity,
    ends: tuple[float, float],
    robust: bool,
) -> pd.DataFrame:
    parts = [summary_columns(x.reshape(len(x), -1), ends, robust) for _, x in quantity.blocks()]
    summaries = np.vstack(parts).reshape(len(grid), -1, 4).swapaxes(0, 1).reshape(-1, 4)
    table = grid.drop(columns="cond__").assign(cond__=grid["cond__"])
    axes = []
    for place, each in enumerate(variables):
        values = grid[each.name].tolist()
        if place or each.is_factor:
            known = labels.get(each.name)
            exact = (
                list(map(value_text, each.relabel(values))) if each.is_factor else labels_of(values)
            )
            texts = [known[x] for x in values] if known else exact
            order = np.arange(len(texts)) if each.is_factor else np.argsort(values, kind="stable")
            values = pd.Categorical(texts, list(dict.fromkeys(texts[index] for index in order)))
        axes.append(values)
    table = table.assign(**{f"effect{j}__": values for j, values in enumerate(axes, 1)})
    if categories := quantity.third_axis:
        codes = np.repeat(range(len(categories)), len(grid))
        table = pd.concat([table] * len(categories), ignore_index=True)
        table.insert(len(grid.columns), "cats__", pd.Categorical.from_codes(codes, categories))
        table["effect2__"] = table["cats__"]
    return table.join(pd.DataFrame(summaries, columns=_SUMMARIES))


def _collect_points(fit: Record, variables: Variables, per_one_trial: bool) -> Floats:
    """Return the response in the rows of `variables`. It is NaN where data sets repeat a row."""
    responses = []
    for frame in variables.frames:
        data = fit.model.observed(fit.model.table(frame))
        with np.errstate(invalid="ignore"):
            trials = data["trials"] if per_one_trial else 1
            responses.append(quantities.as_drawn(fit, data["y"]) / trials)
    numbered_rows = pd.concat([frame.reset_index(drop=True) for frame in variables.frames])
    is_repeated = (
        numbered_rows.set_axis(range(numbered_rows.shape[1]), axis=1).reset_index().duplicated()
    )
    return np.where(is_repeated, np.nan, np.concatenate(responses))[variables.has_weight]


def _y_label(fit: Record, method: str, dpar: str | None, categorical: bool, is_share: bool) -> str:
    response, family = fit.model.response, fit.model.family
    name = response.expression.replace("`", "")
    if method == "posterior_linpred":
        link = next(
            (
                fit.model.link_of(x)
                for x in fit.model.targets
                if x.name == (dpar or "mu") and fit.model.outcome.has(x.slot)
            ),
            family.link_of(dpar or "mu"),
        )
        return (dpar or "mu") if link == "identity" else f"{link}({dpar or 'mu'})"
    if dpar:
        return dpar
    if categorical:
        return "Probability"
    if family.definition.categories == "binary" and method == "posterior_epred":
        return f"P({name} = {response.categories[1]})"
    return f"{name} per trial" if is_share else name
