"""A first guess at the parameters of any model, from its data alone."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.families.links import LINKS, PROBABILITY_LINKS
from bayesreg.families.mixtures import THETA
from bayesreg.families.registry import Family
from bayesreg.model.approximation import Mode
from bayesreg.model.coordinates import axes
from bayesreg.model.layout import Layout
from bayesreg.model.pieces import Data
from bayesreg.model.rows import LeastSquares, Rows
from bayesreg.terms import Group, Measured, Population, Scalar, Thresholds

_MIN_RESAMPLED_COUNT = 1000


def first_guesses(layout: Layout, rows: Rows, triangles: dict[str, LeastSquares]) -> list[Mode]:
    """Where the components of a mixture differ and have no order, either could be the lower one."""
    families = [each.family for each in layout.model.outcomes if not each.family.is_ordered]
    is_open = any(
        len(set(x.components)) > 1 or (x.components and layout.model.priors) for x in families
    )
    return [
        _guess(layout, rows, triangles, is_reversed) for is_reversed in (False, True)[: 1 + is_open]
    ]


def _guess(
    layout: Layout, rows: Rows, triangles: dict[str, LeastSquares], is_reversed: bool
) -> Mode:
    """Where all rows share one distribution. `rows` are the data's, before any are merged.

    The components of a mixture take the responses in increasing order, or else in reverse.
    """
    model, space = layout.model, layout.space
    levels = {x.slot: (1.0, 0.3) for x in model.targets if x.nlpar}
    for outcome, observation, data in zip(
        model.outcomes, layout.structure.observations, rows.observed, strict=True
    ):
        if "weights" in data:
            data = _resample_by_weight(data)
        found = _levels(
            outcome.family, observation.linked, data, is_reversed and not outcome.family.is_ordered
        )
        levels |= {slot + outcome.suffix: x for slot, x in found.items()}
    low, median, high = space.quantile(
        np.array([[0.25], [0.5], [0.75]]) + np.zeros(len(space.flat))
    )
    mean, spread = np.zeros(len(space.flat)), np.full(len(space.flat), 0.3)
    blocks = []
    for term, arrays in zip(model.terms, rows.arrays, strict=True):
        own = model.positions(term.parameters)
        level, noise = levels.get(term.slots[0] if term.slots else "", (0.0, 1.0))
        if isinstance(term, Population):
            unit, root = _constant_fit(triangles[term.target.slot])
            mean[own] = unit * (level - arrays["offset"].mean())
            if term.target.nlpar:
                mean[own] = np.where(np.isnan(median[own]), mean[own], median[own])
            blocks.append((own, noise * root))
        elif isinstance(term, Scalar):
            mean[own], spread[own] = level, noise / 4
        elif isinstance(term, Thresholds):
            outcome = model.outcome_of(term.slots[0])
            y = rows.observed[model.outcomes.index(outcome)]["y"]
            weights = rows.get_weights(model, term.slots[0])
            mean[own] = _thresholds(term, y, weights, outcome.family.link)
            spread[own] = 0.1 / term.count
        elif isinstance(term, Group):
            noises = np.array([levels[part.target.slot][1] for part in term.part_of])
            mean[own] = noises / 2 / np.maximum(np.sqrt((arrays["Z"] ** 2).mean(axis=0)), 1e-100)
            spread[own] = mean[own] / 4
        elif isinstance(term, Measured):
            width = np.hypot(arrays["observed"].std(), arrays["error"].mean())
            mean[own[:2]], spread[own[:2]] = (arrays["observed"].mean(), width), width / 4
        else:
            is_sd = np.array([key.class_ in ("sds", "sdgp") for key in term.parameters], bool)
            typical = np.where(is_sd, noise, np.nan_to_num(median[own], nan=1.0))
            mean[own] = typical * layout.is_scale[own]
            widths = np.where(layout.is_scale[own], np.abs(typical) / 4, min(noise, 1) / 10)
            spread[own] = np.fmin(widths, (high - low)[own])
    is_free = ~space.fixed
    root = axes(is_free) * spread[:, None]
    for own, block in blocks:
        kept = is_free[own]
        root[np.ix_(own[kept], is_free.cumsum()[own[kept]] - 1)] = block[np.ix_(kept, kept)]
    return Mode(
        inside(layout.differenced(mean), np.linalg.norm(root, axis=1), layout), root, -np.inf
    )


def _resample_by_weight(data: Data) -> Data:
    """Return unweighted rows at evenly spaced quantiles of the weighted response."""
    order = np.argsort(data["y"])
    cumulative = data["weights"][order].cumsum()
    count = max(len(order), _MIN_RESAMPLED_COUNT)
    rows = order[np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])]
    return {name: column[rows] for name, column in data.items()}


def _constant_fit(triangle: LeastSquares) -> tuple[Floats, Floats]:
    """The coefficients that come closest to a predictor of 1, and a root of their covariance."""
    sizes = np.linalg.norm(triangle.matrix, axis=0)
    # The ridge keeps collinear and empty columns finite.
    padded = np.vstack([triangle.matrix, np.diag(np.where(sizes > 0, 1e-9 * sizes, 1))])
    sizes = np.where(sizes > 0, sizes, 1)
    unit = np.linalg.lstsq(triangle.matrix / sizes, triangle.response)[0] / sizes
    return unit, np.linalg.inv(np.linalg.qr(padded, mode="r"))


def inside(mean: Floats, spread: Floats, layout: Layout) -> Floats:
    """Moved within the bounds, and with the constants in place."""
    space = layout.space
    margin = np.minimum(spread, (space.upper - space.lower) / 4)
    moved = np.where(
        mean <= space.lower,
        space.lower + margin,
        np.where(mean >= space.upper, space.upper - margin, mean),
    )
    return np.where(space.fixed, space.constants, moved)


def _levels(
    family: Family, linked: Collection[str], data: Data, is_reversed: bool = False
) -> dict[str, tuple[float, float]]:
    """By slot, a typical value and about how far one row leaves it uncertain, after any link."""
    definition = family.definition
    y = data["y"] / np.maximum(data.get("trials", 1), 1) / data.get("rate", 1)
    if family.components:
        found: dict[str, tuple[float, float]] = {}
        slices = np.array_split(np.argsort(y)[: (~np.isnan(y)).sum()], len(family.components))
        for k, (part, rows) in enumerate(
            zip(family.components, slices[:: -1 if is_reversed else 1], strict=True), 1
        ):
            own = [name for x in linked if x == f"{(name := family.part_of(x)[1])}{k}"]
            levels = _levels(part, own, {name: x[rows] for name, x in data.items()})
            found |= {f"{name}{k}": x for name, x in (levels | {THETA: (0.0, 2.0)}).items()}
        return found
    y = y[~np.isnan(y)]
    if definition.models_log:
        y = np.log(y[y > 0]) if (y > 0).any() else y
    centre, noise = float(np.mean(y)), float(np.std(y)) or 1.0
    if family.family == "von_mises":
        centre = float(np.clip(np.angle(np.exp(1j * y).mean()), -3, 3))
    elif definition.support.upper == 1 or "trials" in data or family.link in PROBABILITY_LINKS:
        centre = float(np.clip(centre, 1 / (len(y) + 2), 1 - 1 / (len(y) + 2)))
    elif definition.support.is_discrete:
        centre = max(centre, 1 / len(y))
    natural = {"mu": (centre, noise)}
    for each in definition.auxiliary:
        start = each.start(y)
        natural[each.name] = start, abs(start) / 2
    is_bare = definition.has_categories
    return natural | {
        slot: (0.0, 2.0)
        if is_bare and slot.startswith("mu")
        else _through_link(family.link_of(slot), *natural[slot])
        for slot in linked
    }


def _through_link(link: str, centre: float, noise: float) -> tuple[float, float]:
    if link == "identity":
        return centre, noise
    forward, step = LINKS[link].forward, 1e-6 * abs(centre) or 1e-6
    with np.errstate(all="ignore"), suppress(ValueError):
        level, slope = (
            forward(np.float64(centre)),
            (forward(np.float64(centre + step)) - forward(np.float64(centre))) / step,
        )
        if np.isfinite([level, slope]).all():
            return float(level), float(min(abs(slope) * noise, max(abs(level), 3)))
    return 0.0, 1.0


def _thresholds(term: Thresholds, y: Floats, weights: Floats, link: str) -> Floats:
    if not term.is_ordered:
        return np.zeros(term.count)
    counts = np.bincount(y.astype(int), weights, minlength=term.count + 1) + 0.5
    return np.array([LINKS[link].forward(p) for p in counts.cumsum()[:-1] / counts.sum()])
