"""Odds, probabilities and the words for a Bayes factor."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf, isnan, log

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, listing

# Lee and Wagenmakers (2014): the largest Bayes factor that has each label.
_SCALE = {
    "none": 1,
    "anecdotal": 3,
    "moderate": 10,
    "strong": 30,
    "very strong": 100,
    "extreme": inf,
}
_ROUNDING = 1e-12


def evidence_label(bayes_factor: float) -> str:
    """Lee and Wagenmakers's word for a Bayes factor, such as `"strong for"` or `"strong against"`."""
    checked = checked_bayes_factor(bayes_factor)
    return label_of_log(log(checked) if checked else -inf)


def evidence_scale() -> pd.DataFrame:
    """The Bayes factors that have each label. For those below 1, look up the reciprocal."""
    ends = [float(end) for end in _SCALE.values()]
    return pd.DataFrame({"From": [1.0, *ends[:-1]], "To": ends}, pd.Index(_SCALE, name="Evidence"))


def label_of_log(log_bf: float) -> str:
    if isnan(log_bf):
        return ""
    word = next(word for word, end in _SCALE.items() if abs(log_bf) <= log(end) + _ROUNDING)
    return word if word == "none" else f"{word} {'for' if log_bf > 0 else 'against'}"


def checked_bayes_factor(value: object) -> float:
    if arguments.is_number(value) and float(value) >= 0:
        return float(value)
    raise arguments.invalid("bayes_factor", "a number of at least 0", value)


def ratio(top: float, bottom: float) -> float:
    """Infinite or NaN instead of an error."""
    with np.errstate(all="ignore"):
        return float(np.divide(top, bottom))


def odds_of(probability: float) -> float:
    return ratio(probability, 1 - probability)


def probability_of(odds: float) -> float:
    return 1.0 if odds == inf else odds / (1 + odds)


def prior_probabilities(argument: str, stated: object, names: Sequence[str]) -> Floats:
    """One for each name, from a list or a dict. They are equal by default."""
    if stated is None:
        return np.full(len(names), 1 / len(names))
    if isinstance(stated, Mapping | pd.Series):
        by_name = {str(name): value for name, value in stated.items()}
        if by_name.keys() != set(names):
            raise ArgumentError(f"{argument} must name {listing(names)}, not {listing(by_name)}.")
        stated = [by_name[name] for name in names]
    values = list(stated) if isinstance(stated, Iterable) else [stated]
    if len(values) != len(names):
        raise arguments.invalid(argument, f"{len(names)} probabilities, one for each", stated)
    result = np.array([arguments.probability(f"each of {argument}", value) for value in values])
    if abs(result.sum() - 1) > 1e-6:
        raise ArgumentError(f"{argument} must add up to 1, not to {result.sum():.7g}.")
    return result


def normalised(prior: Floats, log_likelihood: Floats) -> Floats:
    """Prior times likelihood, over the sum of those products."""
    with np.errstate(divide="ignore"):
        logs = np.log(prior) + log_likelihood
    if logs.max() == -inf:
        raise ArgumentError("the data are impossible under every hypothesis that the prior allows.")
    products = np.exp(logs - logs.max())
    return products / products.sum()
