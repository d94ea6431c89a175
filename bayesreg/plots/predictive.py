"""Compare the data with data that the model predicts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from bayesreg import arguments, figures
from bayesreg.comparison.importance import left_out, reliable_k
from bayesreg.design.frames import Source
from bayesreg.design.values import Floats, factor_of_column
from bayesreg.errors import ArgumentError, CriterionWarning, counted, warn
from bayesreg.families.definition import REAL
from bayesreg.fitting import from_prior
from bayesreg.limits import check_memory
from bayesreg.plots import replicates
from bayesreg.plots.replicates import Replicates
from bayesreg.record import Record, checked_fit
from bayesreg.results import draws, quantities
from bayesreg.results.predictor import Options, Predictor, repeatable
from bayesreg.results.weights import get_row_weights
from bayesreg.specification.additions import OBSERVED, RIGHT

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The panel, its default number of draws, and its axes' labels, where {} is the response.
_TYPES: dict[str, tuple[Callable[[Any, Replicates], dict[str, Any]], int, str, str]] = {
    "dens_overlay": (replicates.dens_overlay, 20, "{}", "Density"),
    "ecdf_overlay": (replicates.ecdf_overlay, 50, "{}", "Share at or below"),
    "km_overlay": (replicates.km_overlay, 50, "{}", "Share above"),
    "bars": (replicates.bars, 200, "{}", "Rows"),
    "stat": (replicates.stat, 1000, "{}", "Draws"),
    "scatter_avg": (replicates.scatter_avg, 1000, "Average prediction", "{}"),
    "error_scatter_avg": (replicates.error_scatter_avg, 1000, "Average prediction", "Error in {}"),
    "intervals": (replicates.intervals, 1000, "Rows, in order of their predictions", "{}"),
}
_BY_ROW = ("scatter_avg", "error_scatter_avg", "intervals")
_PIT = ("loo_pit", "loo_pit_ecdf")
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": partial(np.std, ddof=1),
    "var": partial(np.var, ddof=1),
    "min": np.min,
    "max": np.max,
    "prop_zero": lambda y: np.mean(y == 0),
}
_MOST_CELLS = 20_000_000


def pp_check(
    fit: Record,
    type: str | None = None,
    *,
    group: str | None = None,
    x: str | None = None,
    stat: str | Callable[[Floats], float] | None = None,
    prior: bool = False,
    prob: float | None = None,
    prob_outer: float = 0.9,
    newdata: object = None,
    ax: "Axes | None" = None,
    **options: Unpack[Options],
) -> "Figure":
    """The observed response beside replicates of it from the model. A good model's look alike.

    Rows count by their `weights()`. Except in `"km_overlay"`, a censored value is drawn from the
    posterior given its censoring.

    Parameters
    ----------
    type
        `"dens_overlay"`, `"ecdf_overlay"`, `"km_overlay"`, `"bars"`, `"stat"`, `"scatter_avg"`,
        `"error_scatter_avg"`, `"intervals"` or `"loo_pit"`. By default, one that suits the family.
    group
        A column, for a panel for each of its levels. The type may then end in `_grouped`.
    x
        A numeric column, for `"intervals"` and `"error_scatter_avg"`.
    stat
        For `"stat"`: a function of the response, or `"mean"`, `"median"`, `"sd"`, `"var"`, `"min"`,
        `"max"` or `"prop_zero"`.
    prior
        Predict from the priors, which must be proper. Nothing is refitted.
    prob, prob_outer
        Of the intervals.
    options
        Those of `posterior_predict`. The `seed` is the fit's own by default.
    """
    fit, options = checked_fit(fit).focused(options.get("resp")), repeatable(fit, options)
    options.pop("resp", None)
    if fit.model.family.definition.is_composition:
        raise ArgumentError(
            f"pp_check() is not supported for the {fit.model.family.family} family."
        )
    prob = None if prob is None else arguments.fraction("prob", prob)
    posterior, fit = fit, from_prior(fit) if arguments.flag("prior", prior) else fit
    if newdata is None:
        fit.check_shared_columns(
            [name for name in (x, group) if isinstance(name, str)], "pp_check()"
        )
    known = quantities.build_observed_predictor(fit, newdata, options).data
    if not (counts := _count_copies(get_row_weights(known))).any():
        raise ArgumentError("pp_check() needs a row with a response and a weight above 0.")
    y, ends = quantities.as_drawn(fit, known["y"]), known.get("cens", np.zeros(len(counts)))
    kind = _kind(fit, type, y[counts > 0], ends[counts > 0], group, x, stat)
    check_memory(
        int(counts.sum()) * 100, f"checking {counts.sum():,} observations", "Pass newdata=."
    )
    copies = np.repeat(np.arange(len(y)), get_row_weights(known) > 0 if kind in _BY_ROW else counts)
    source = Source(fit.rows if newdata is None else newdata)
    masks = {name: rows[copies] for name, rows in _cases(source, group, len(y)).items()}
    cases = {name: np.flatnonzero(rows) for name, rows in masks.items() if rows.any()}
    figures.check_room(len(cases), ax, "Use a group with fewer levels.")
    if kind in _PIT:
        if newdata is not None or options.keys() - {"seed"}:
            raise ArgumentError(f"{kind} uses all the draws and the fit's own data.")
        generator = arguments.generator(options["seed"])
        return _plot_pit(
            _compute_loo_pit(fit, counts, generator), cases, prob or 0.95, generator, ax
        )
    draw, count, x_label, y_label = _TYPES[kind]
    if options.get("ndraws") is None and options.get("draw_ids") is None:
        options["ndraws"] = min(count, draws.ndraws(fit), max(_MOST_CELLS // len(copies), 20))
    predictor = quantities.observation(fit, newdata, options).predictor
    drawn, y, ends = _draw_copies(predictor, copies, "draw"), y[copies], ends[copies]
    completed = y[None]
    if is_imputed := kind != "km_overlay" and bool((ends != OBSERVED).any()):
        predictor = quantities.build_observed_predictor(posterior, newdata, options)
        completed = _draw_copies(predictor, copies, "impute_response")
        y = completed[-1]
    statistic, name = _statistic(stat), fit.model.response.expression.replace("`", "")
    support = REAL if "sdy" in known else fit.model.family.definition.support
    whole = Replicates(
        y,
        completed,
        drawn,
        np.full(len(y), np.nan) if x is None else _numbers(source, x)[copies],
        ends == RIGHT,
        "Prior predictive" if fit.settings.sample_prior == "only" else "Predicted",
        fit.model.response.categories,
        int(quantities.has_categories(fit)),
        statistic,
        prob,
        arguments.fraction("prob_outer", prob_outer),
        (support.lower, support.upper),
        _window(y, drawn, kind == "bars"),
    )
    if kind == "stat":
        statistic(y)
        called = str(getattr(stat, "__name__", stat or "mean"))
        name = f"{called if called.isidentifier() else 'statistic'}({name})"
    figure, panels = figures.panels(len(cases), ax)
    for panel, (title, rows) in zip(panels, cases.items(), strict=True):
        fields = ("y", "completed", "drawn", "x", "is_censored")
        handles = draw(panel, replace(whole, **{x: getattr(whole, x)[..., rows] for x in fields}))
        figures.label(panel, x or x_label.format(name), title)
    if is_imputed and replicates.OBSERVED not in handles:
        y_label += ", with censored values imputed"
    elif is_imputed:
        labels = {replicates.OBSERVED: "Observed, with censored values imputed"}
        handles = {labels.get(label, label): handle for label, handle in handles.items()}
    figures.finish(panels, ax, y_label.format(name), handles)
    return figure


def _kind(
    fit: Record, type: str | None, y: Floats, ends: Floats, group: object, x: object, stat: object
) -> str:
    definition = fit.model.family.definition
    is_discrete = definition.is_discrete
    if type is None:
        if stat is not None or x is not None:
            type = "intervals" if stat is None else "stat"
        elif (ends == RIGHT).any() and np.isin(ends, (OBSERVED, RIGHT)).all():
            type = "km_overlay"
        elif definition.categories or (is_discrete and np.ptp(y) < replicates.MOST_BARS):
            type = "bars"
        else:
            type = "ecdf_overlay" if is_discrete or definition.has_atoms else "dens_overlay"
    kind = arguments.text("type", type).removesuffix("_grouped").removesuffix("_vs_x")
    arguments.choice("type", kind, (*_TYPES, *_PIT))
    refusals = {
        f"{type} needs group=.": type.endswith("_grouped") and group is None,
        f"{type} needs x=.": "_vs_x" in type and x is None,
        f"{kind} takes no x.": x is not None and kind not in ("intervals", "error_scatter_avg"),
        f"{kind} takes no stat.": stat is not None and kind != "stat",
        "bars needs a response of counts or categories.": kind == "bars" and not is_discrete,
        "km_overlay needs censoring to be on the right only.": kind == "km_overlay"
        and not np.isin(ends, (OBSERVED, RIGHT)).all(),
        f"unordered categories have no {kind}. Use bars.": definition.categories == "nominal"
        and kind not in ("bars", *_PIT)
        and not callable(stat),
    }
    for message, applies in refusals.items():
        if applies:
            raise ArgumentError(message)
    return kind


def _count_copies(weights: Floats) -> NDArray[np.intp]:
    """Return how often each row is repeated. Other than integer weights are sampled systematically."""
    if (weights == weights.round()).all():
        return weights.astype(np.intp)
    total = max(weights.sum(), np.count_nonzero(weights))
    ends = np.floor(weights.cumsum() * total / weights.sum() + 0.5)
    return np.diff(ends, prepend=0).astype(np.intp)


def _draw_copies(predictor: Predictor, copies: NDArray[np.intp], method: str) -> Floats:
    """Return draws x `copies` from this `method` of `Pointwise`, independently for each copy."""
    counts = np.bincount(copies, minlength=predictor.table.size)

    def draw_block(block: Any) -> Floats:
        indices = np.repeat(np.arange(block.shape[1]), counts[block.positions])
        if not indices.size:
            return np.empty((block.shape[0], 0))
        return getattr(block.select_rows(indices), method)(predictor.generator)

    return np.hstack([values for _, values in predictor.evaluate_blocks(draw_block)])


def _column(source: Source, name: str, argument: str) -> Any:
    if arguments.text(argument, name) not in source.names:
        raise ArgumentError(f"{source.absence(name)} For other columns, pass newdata=.")
    return source.select([name], labels=[name])[name]


def _cases(source: Source, group: str | None, size: int) -> dict[str, NDArray[np.bool_]]:
    if group is None:
        return {"": np.ones(size, bool)}
    labels = factor_of_column(_column(source, group, "group"))
    figures.check_room(len(labels.used_levels), None, "Use a group with fewer levels.")
    cases = {f"{group} = {level}": labels.codes == j for j, level in enumerate(labels.levels)}
    return cases | {f"{group} is missing": labels.codes < 0}


def _numbers(source: Source, name: str) -> Floats:
    if (column := _column(source, name, "x")).dtype.kind not in "bif":
        raise ArgumentError(f"x must be numeric, and {name} is not. Pass it as group=.")
    return column.to_numpy(float, na_value=np.nan)


def _statistic(stat: Any) -> Callable[[Floats], float]:
    function = (
        stat
        if callable(stat)
        else _STATISTICS[arguments.choice("stat", stat or "mean", _STATISTICS)]
    )

    def checked(values: Floats) -> float:
        if np.ndim(found := function(values)) or np.asarray(found).dtype.kind not in "biuf":
            raise arguments.invalid("what stat returns", "one number", found)
        return float(found)

    return checked


def _window(y: Floats, drawn: Floats, for_bars: bool) -> tuple[float, float]:
    """All of the data, and as much of the draws as keeps the data legible."""
    if for_bars and np.ptp(y) > 1000:
        raise ArgumentError("the counts span over 1,000 values. Use ecdf_overlay, not bars.")
    some = drawn[:, :: max(drawn.size // 100_000, 1)]
    room = max(replicates.MOST_BARS - np.ptp(y), 0) / 2 if for_bars else 5 * np.ptp(y) or np.inf
    low, high = np.clip(figures.bulk(some.clip(-1e300, 1e300)), y.min() - room, y.max() + room)
    return min(low, y.min()), max(high, y.max())


def _compute_loo_pit(
    fit: Record, counts: NDArray[np.intp], generator: np.random.Generator
) -> Floats:
    """Return P(prediction <= y) for each of the `counts` copies of each row.

    For a discrete or censored y it is uniform over the probabilities that y spans.
    """
    below, within, unreliable = np.zeros(len(counts)), np.zeros(len(counts)), 0
    for sampled in left_out(fit, "loo_pit"):
        block, rows = sampled.observations.draw_unfitted(generator), sampled.observations.rows
        y, drawn = quantities.as_drawn(fit, block.data["y"]), block.draw(generator)
        is_below, is_within = drawn < y, drawn == y
        if "cens" in block.data:
            (lower, upper), is_censored = block.find_intervals(), block.data["cens"] != OBSERVED
            is_below = np.where(is_censored, drawn <= lower, is_below)
            is_within = np.where(is_censored, ~is_below & (drawn <= upper), is_within)
        below[rows], within[rows] = sampled.mean(is_below), sampled.mean(is_within)
        unreliable += int((sampled.pareto_k > reliable_k(fit)).sum())
    if unreliable:
        warn(
            f"Pareto k is too high for {counted(unreliable, 'row')}, so their LOO-PIT is unreliable.",
            CriterionWarning,
        )
    values = below.repeat(counts) + generator.random(counts.sum()) * within.repeat(counts)
    return values.clip(1e-12, 1)


def _plot_pit(
    values: Floats, cases: dict[str, Any], prob: float, generator: np.random.Generator, ax: Any
) -> Any:
    figure, panels = figures.panels(len(cases), ax)
    for panel, (title, rows) in zip(panels, cases.items(), strict=True):
        handles = replicates.pit(panel, values[rows], prob, generator)
        figures.label(panel, "LOO-PIT", title)
    figures.finish(panels, ax, "ECDF minus uniform", handles)
    return figure
