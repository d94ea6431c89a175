"""Whether fits explain the same observations, so that they can be compared."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, counted
from bayesreg.record import Record
from bayesreg.specification import additions

_PARTS = {
    "y": "response",
    "cens": "censoring",
    "y2": "censoring",
    "weights": "weights",
    "trials": "trials",
}


def check_same_observations(fits: Mapping[str, Record], in_order: bool = False) -> None:
    """Raise unless the likelihoods of `fits` are of the same observations.

    With `in_order` they are compared row by row. Otherwise they are compared as a whole, so neither the
    order of the rows matters, nor a row that adds nothing to the marginal likelihood.
    """
    (first_name, first), *others = fits.items()
    for name, other in others:
        if reason := _any_difference(first, other, in_order):
            raise ArgumentError(f"{first_name} and {name} cannot be compared: {reason}")


def _any_difference(one: Record, other: Record, in_order: bool) -> str:
    ours, theirs = (sorted(each.resp for each in fit.model.in_focus) for fit in (one, other))
    if len(ours) != len(theirs):
        advice = (
            "Choose one with resp=."
            if in_order
            else "Give both models a formula for each, including any predictor in mi(). Where that "
            "formula and its priors are the same in both, the comparison is conditional on it."
        )
        return f"they have different numbers of responses. {advice}"
    reasons = (
        _difference(one.focused(first or None), other.focused(second or None), in_order)
        for first, second in zip(ours, theirs, strict=True)
    )
    return next(filter(None, reasons), "")


def _difference(one: Record, other: Record, in_order: bool) -> str:
    pair, rows = [_observed(one), _observed(other)], [one.rows, other.rows]
    if not in_order:
        masks = [_is_informative(observed) for observed in pair]
        pair, rows = ([x[mask] for x, mask in zip(xs, masks, strict=True)] for xs in (pair, rows))
    if len(rows[0]) != len(rows[1]):
        if len(one.rows) == len(other.rows):
            return "they differ in their weights of 0, or in their missing responses."
        return (
            f"they were fitted to {counted(len(rows[0]), 'row')} and to {len(rows[1]):,}. If a "
            "predictor has missing values, drop those rows for both."
        )
    is_same_column = one.model.response.expression == other.model.response.expression
    orders = _common_order(*rows) if is_same_column else []
    by_labels = any(
        x.model.response.categories and not x.model.family.definition.is_composition
        for x in (one, other)
    )
    part, labels = _differing_part(pair, by_labels), (rows[0].index, rows[1].index)
    # Categories in sorted data can agree by position although the rows differ.
    is_moved = bool(orders) and not np.array_equal(orders[0], orders[1])
    is_shared = pd.Series(labels[0].to_flat_index()).isin(labels[1].to_flat_index())
    if in_order and (is_moved or (is_shared.all() and not labels[0].equals(labels[1]))):
        return "their rows are in different orders. Sort the data alike, and refit one."
    is_counted = any(each.equals(pd.RangeIndex(len(each))) for each in labels)  # as after a reset
    if is_shared.any() and not (part or is_shared.all() or is_counted):
        return "their index shows that they kept different rows. Drop incomplete rows for both."
    if part and orders:
        pair = [frame.iloc[order] for frame, order in zip(pair, orders, strict=True)]
        part = _differing_part(pair, by_labels)
    if part:
        texts = [fit.model.response.expression for fit in (one, other)]
        advice = (
            " ({} and {}). For the logarithm of a response, use the lognormal family.".format(
                *texts
            )
            if part == "response" and any("log" in text for text in texts) and len(set(texts)) > 1
            else "."
        )
        return f"they differ in their {part}, so they explain different observations{advice}"
    if not np.array_equal(_is_probability(one, pair[0]), _is_probability(other, pair[1])):
        return (
            f"of the {one.model.family.family} and {other.model.family.family} families, one gives "
            "probabilities where the other gives densities, which depend on the unit."
        )
    return ""


def _observed(fit: Record) -> pd.DataFrame:
    data = fit.model.observed(fit.table)
    if (whole := fit.model.response.whole(data)).ndim > 1:  # whatever the order of the categories
        data["y"] = np.sort(whole) @ np.sqrt(np.arange(1, whole.shape[1] + 1))
    defaults = {"y": data["y"], "cens": additions.OBSERVED, "y2": 0.0, "weights": 1.0}
    defaults |= {name: data[name] for name in {"trials"} & data.keys()}
    frame = pd.DataFrame({name: data.get(name, default) for name, default in defaults.items()})
    return frame.assign(y2=frame["y2"].where(frame["cens"] == additions.INTERVAL, 0.0))


def _is_informative(observed: pd.DataFrame) -> NDArray[np.bool_]:
    """False for a weight of 0, and for a response missing under `mi()`, which integrates to 1."""
    return ((observed["weights"] != 0) & observed["y"].notna()).to_numpy()


def _differing_part(pair: list[pd.DataFrame], by_labels: bool) -> str:
    def column(frame: pd.DataFrame, name: str) -> Floats:
        # Which category has which code does not change any probability.
        return pd.factorize(frame[name])[0] if name == "y" and by_labels else frame[name].to_numpy()

    for name, part in _PARTS.items():
        is_shared = all(name in frame for frame in pair)
        if is_shared and not np.allclose(
            column(pair[0], name), column(pair[1], name), rtol=1e-14, atol=0, equal_nan=True
        ):
            return part
    return ""


def _common_order(one: pd.DataFrame, other: pd.DataFrame) -> list[NDArray[np.intp]]:
    """For each, an order in which the columns that both have are equal, if there is one."""
    shared = [name for name in one if name in other]
    hashes = [
        pd.util.hash_pandas_object(rows[shared], index=False).to_numpy() for rows in (one, other)
    ]
    is_shuffled = np.array_equal(np.sort(hashes[0]), np.sort(hashes[1]))
    return [np.argsort(each, kind="stable") for each in hashes] if is_shuffled else []


def _is_probability(fit: Record, observed: pd.DataFrame) -> NDArray[np.bool_]:
    definition, y = fit.model.family.definition, observed["y"].to_numpy()
    at_edge = np.isin(y, (definition.support.lower, definition.support.upper))
    return (
        definition.is_discrete
        | definition.has_atoms & at_edge
        | (observed["cens"] != additions.OBSERVED).to_numpy()
    )
