"""The expected response, and how it changes with a predictor, averaged over the rows of the data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations, pairwise
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg import arguments
from bayesreg.design.frames import Source
from bayesreg.design.values import Floats, factor_of_column
from bayesreg.effects.samples import Sample
from bayesreg.effects.summaries import Estimates, by_category, select_draws
from bayesreg.effects.variable import Variable, format_value
from bayesreg.effects.variables import Variables, per_trial
from bayesreg.effects.weights import compute_row_weights
from bayesreg.errors import ArgumentError, DataError
from bayesreg.formula.printing import number_text, value_text
from bayesreg.record import Record
from bayesreg.results import quantities
from bayesreg.results.data_sets import DataSetDraws, join_draws, split_draws, stack_frames
from bayesreg.results.draws import counters
from bayesreg.results.predictor import Options, repeatable
from bayesreg.terms import ExactProcess
from bayesreg.terms.latent import Latent

type Names = str | Sequence[str]

_SLOPE = "dY/dX"
_SUBJECT = "an average over the fitted rows"


def _odds(p: Floats) -> Floats:
    if not ((p >= 0) & (p <= 1)).all():
        raise ArgumentError("an odds ratio needs predictions that are probabilities.")
    return p / (1 - p)


_COMPARISONS: dict[str, tuple[str, Callable[[Floats, Floats], Floats]]] = {
    "difference": ("{} - {}", lambda high, low: high - low),
    "ratio": ("{} / {}", lambda high, low: high / low),
    "lnratio": ("ln({} / {})", lambda high, low: np.log(high / low)),
    "lnor": ("ln(odds({}) / odds({}))", lambda high, low: np.log(_odds(high) / _odds(low))),
}


@dataclass(frozen=True)
class _Change:
    """From one setting of a predictor to another. A setting is a value, or a shift of each row."""

    high: Any
    low: Any
    is_shift: bool = False
    name: str = ""


def avg_predictions(
    fit: Record,
    by: Names | None = None,
    newdata: object = None,
    *,
    dpar: str | None = None,
    conf_level: float = 0.95,
    **options: Unpack[Options],
) -> Estimates:
    """The expected response, averaged over the rows of the data, or over those at each level of `by`.

    Rows count by their `weights()`. Under `trials()`, the result is per trial and each trial counts.
    The other arguments are those of `posterior_epred`, but `incl_autocor` is False by default.
    """
    rows = _Rows(fit, newdata, by, dpar, options)
    mean = rows.evaluate(Sample.compute_mean)
    return rows.estimates("Average predictions:", [{}], [mean], conf_level)


def avg_comparisons(
    fit: Record,
    variables: Names | Mapping[str, Any] | None = None,
    by: Names | None = None,
    newdata: object = None,
    *,
    comparison: str = "difference",
    dpar: str | None = None,
    conf_level: float = 0.95,
    **options: Unpack[Options],
) -> Estimates:
    """How the average expected response would change if a predictor changed in every row.

    Parameters
    ----------
    variables
        By default all predictors. A number goes up by 1, and a factor from its first level to each
        other. A dict chooses otherwise: for a number, a step, `"sd"`, `"iqr"` or `"minmax"`; for a
        factor, `"reference"`, `"sequential"` or `"pairwise"`; for either, two values.
    by
        Average within each level of these columns.
    comparison
        Of the two averages: `"difference"`, `"ratio"`, `"lnratio"`, or the log odds ratio `"lnor"`.
    """
    comparison = arguments.choice("comparison", comparison, _COMPARISONS)
    rows = _Rows(fit, newdata, by, dpar, options)
    return rows.compared("Average comparisons:", variables, 1.0, comparison, conf_level)


def avg_slopes(
    fit: Record,
    variables: Names | None = None,
    by: Names | None = None,
    newdata: object = None,
    *,
    dpar: str | None = None,
    conf_level: float = 0.95,
    **options: Unpack[Options],
) -> Estimates:
    """The derivative of the expected response by each number, averaged over the rows.

    Factors get their differences. The arguments are those of `avg_comparisons`.
    """
    names = None if variables is None else arguments.texts("variables", variables)
    rows = _Rows(fit, newdata, by, dpar, options)
    return rows.compared("Average slopes:", names, _SLOPE, "difference", conf_level)


class _Rows:
    def __init__(
        self, fit: Record, newdata: object, by: Names | None, dpar: str | None, options: Options
    ) -> None:
        self.fit = fit = quantities.focused(fit, options)
        has_latent_term = any(isinstance(term, Latent) for term in fit.model.terms)
        if has_latent_term and fit.model.of_kind(ExactProcess):
            raise ArgumentError("averages are not supported for an exact gp() with me() or mi().")
        _, slot = quantities.chosen_parameter(fit, dpar, options) or (None, None)
        self.variables = Variables(fit, slot)
        options = repeatable(fit, {"incl_autocor": False, **options})
        options.pop("resp", None)
        self.draws = select_draws(fit, options)
        names = [] if by is None else arguments.texts("by", by)
        if newdata is None:
            frames = [data_set.rows for data_set in fit.get_data_sets(_SUBJECT)]
            parts = split_draws(fit, self.draws, options, _SUBJECT)
        else:
            frames = [Source(newdata).whole([*names, *fit.rows])]
            parts = {0: DataSetDraws(fit, options, np.arange(len(self.draws)))}
        weights = [compute_row_weights(fit, frame) for frame in frames]
        cell_table, cells = self._find_cells(frames, weights, names)
        self._samples: list[list[Sample]] = []
        """For each set of responses with the same weights, a sample for each data set."""
        is_shared = all((row_weights == row_weights[0]).all() for row_weights in weights)
        responses = [None] if is_shared else [outcome.resp for outcome in fit.model.in_focus]
        for response_index, resp in enumerate(responses):
            self._samples.append([])
            for index, part in parts.items():
                row_weights = weights[index][response_index]
                if len(np.unique(cells[index][row_weights > 0])) < len(cell_table):
                    raise ArgumentError(
                        "each level of by needs rows of positive weight in every data set and for "
                        "every response. Pass newdata=, or choose one response with resp=."
                    )
                model = per_trial(part.fit.focused(resp), self.variables, ())[0]
                baseline = None if newdata is None else frames[index]
                sample = Sample(
                    replace(part, fit=model),
                    dpar,
                    frames[index],
                    row_weights,
                    cells[index],
                    baseline,
                )
                self._samples[-1].append(sample.drop_unweighted_rows())
        self.is_per_trial = per_trial(fit, self.variables, ())[0] is not fit
        self.grid = by_category(cell_table, self._list_layers(responses), "group")

    def _list_layers(self, responses: Sequence[str | None]) -> list[str]:
        """Return the labels of the categories and the responses."""
        labels: list[str] = []
        for resp, (sample, *_) in zip(responses, self._samples, strict=True):
            categories = sample.predict(sample.frame).third_axis
            labels += [f"{resp}: {label}" for label in categories] or [resp] if resp else categories
        return labels

    def _find_cells(
        self, frames: list[pd.DataFrame], weights: list[Floats], names: list[str]
    ) -> tuple[pd.DataFrame, list[NDArray[np.intp]]]:
        """Return the combinations of the columns `names`, and their index in each row of `frames`."""
        source = Source(stack_frames(frames))
        for name in names:
            if name not in source.names:
                raise ArgumentError(f"{source.absence(name)} For other columns, pass newdata=.")
        if not (has_weight := np.hstack(weights).any(axis=0)).any():
            raise ArgumentError("an average needs a row whose weight and trials are above 0.")
        columns = source.select(names, labels=names)[has_weight]
        variables = {name: self.variables[name] for name in columns if name in self.variables}
        factors = [
            (variables[name].encode if name in variables else factor_of_column)(columns[name])
            for name in columns
        ]
        keys = np.vstack([np.zeros(len(columns), np.intp), *(factor.codes for factor in factors)])
        if (keys < 0).any():
            raise ArgumentError("a column in by has missing values.")
        _, first_rows, inverse = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        cells = np.zeros(len(has_weight), np.intp)
        cells[has_weight] = inverse.ravel()
        table = columns.iloc[first_rows].reset_index(drop=True)
        table = table.assign(**{name: variables[name].relabel(table[name]) for name in variables})
        return table, np.split(cells, np.cumsum([len(frame) for frame in frames[:-1]], dtype=int))

    def evaluate(self, function: Callable[[Sample], Floats]) -> Floats:
        """Return `function` of each sample, joined along the draws first and the responses last."""
        return np.concatenate(
            [
                join_draws([sample.draws for sample in samples], list(map(function, samples)))
                for samples in self._samples
            ],
            axis=-1,
        )

    def _compute_means(self, name: str, values: tuple[Any, ...], is_shift: bool) -> Floats:
        """Return draws x `values` x cells."""
        message = (
            f"the prediction is undefined in some rows once {name} is changed. Choose a smaller "
            f'step or two values, as in variables={{"{name}": "iqr"}}, or use avg_slopes().'
        )

        def compute_sample_means(sample: Sample) -> Floats:
            variable, domain = self.variables[name], self.variables.domain
            frames = [sample.change_column(variable, value, is_shift) for value in values]
            if domain.restricts(name) and not np.all(list(map(domain.find_valid_rows, frames))):
                raise DataError(message)
            return np.stack(sample.compute_means(name, frames, is_shift), axis=1)

        means = self.evaluate(compute_sample_means)
        if np.isnan(means).any():
            raise DataError(message)
        return means

    def compared(
        self, title: str, wanted: object, default: object, comparison: str, prob: float
    ) -> Estimates:
        if wanted is None:
            wanted = [name for _, own in self.variables.effects for name in own]
            if not wanted:
                raise ArgumentError("the model has no predictors.")
        if not isinstance(wanted, Mapping):
            wanted = dict.fromkeys(arguments.texts("variables", wanted))

        compute_means = cache(self._compute_means)

        def ends_of(name: str, change: _Change) -> list[Floats]:
            both = change.high, change.low
            batches = [both] if self._samples[0][0].is_joint else zip(both)
            means = [compute_means(name, values, change.is_shift) for values in batches]
            return list(np.hstack(means).swapaxes(0, 1))

        (form, compare), labels, draws = _COMPARISONS[comparison], [], []
        for name, how in wanted.items():
            variable = self.variables.named(name, "variables", self.variables.predictors)
            name = variable.name
            if default == _SLOPE and not _is_discrete(variable):
                draws.append(
                    self.evaluate(
                        partial(Sample.compute_slope, name=name, variables=self.variables)
                    )
                )
                labels.append({"term": name, "contrast": _SLOPE})
                continue
            for change in _changes(variable, how, default):
                high, low = ends_of(name, change)
                with np.errstate(all="ignore"):
                    draws.append(compare(high, low))
                ends = map(format_value, variable.relabel([change.high, change.low]))
                labels.append({"term": name, "contrast": change.name or form.format(*ends)})
        notes = [] if comparison == "difference" else [f"Each is a {comparison} of two averages."]
        return self.estimates(title, labels, draws, prob, notes)

    def estimates(
        self,
        title: str,
        labels: list[dict[str, str]],
        draws: list[Floats],
        prob: float,
        notes: Sequence[str] = (),
    ) -> Estimates:
        own = pd.DataFrame(labels, range(len(labels)))
        terms = [row.get("term", "") for row in labels]
        heads = [
            term if terms.count(term) == 1 else f"{term}: {row['contrast']}"
            for term, row in zip(terms, labels, strict=True)
        ]
        tails = [
            ", ".join(f"{name} {value_text(x)}" for name, x in zip(self.grid, row, strict=True))
            for row in self.grid.astype(object).to_numpy()
        ]
        names = [" | ".join(filter(None, (x, y))) or "overall" for x in heads for y in tails]
        outer, inner = np.indices((len(own), len(self.grid))).reshape(2, -1)
        parts = own.iloc[outer], self.grid.iloc[inner]
        return Estimates(
            title,
            pd.concat([part.reset_index(drop=True) for part in parts], axis=1),
            names,
            np.hstack(draws),
            counters(self.fit, self.draws),
            "estimate",
            arguments.fraction("conf_level", prob),
            False,
            [*notes, *["Per trial."] * self.is_per_trial],
        )


def _is_discrete(variable: Variable) -> bool:
    return variable.is_factor or set(variable.numbers) == {0, 1}


def _changes(variable: Variable, how: Any, default: Any) -> Iterator[_Change]:
    argument = f"the change of {variable.name}"
    if np.ndim(how):
        ends = variable.checked(how, "variables")
        if len(ends) != 2:
            raise arguments.invalid(argument, "two values, from and to", how)
        yield _Change(*ends[::-1])
    elif variable.is_factor or (how is None and _is_discrete(variable)):
        levels = variable.levels
        pairs = {
            "reference": ((levels[0], other) for other in levels[1:]),
            "sequential": pairwise(levels),
            "pairwise": combinations(levels, 2),
        }
        for low, high in pairs[arguments.choice(argument, how or "reference", pairs)]:
            yield _Change(high, low)
    elif isinstance(how, str):
        ranges = {
            "sd": variable.compute_sd_offsets([-0.5, 0.5]),
            "iqr": variable.compute_quantiles([0.25, 0.75]),
            "minmax": variable.compute_grid(2),
        }
        low, high = ranges[arguments.choice(argument, how, ranges)]
        yield _Change(high, low)
    else:
        step = arguments.finite(argument, default if how is None else how)
        yield _Change(step, 0.0, True, f"{'+' * (step >= 0)}{number_text(step)}")
