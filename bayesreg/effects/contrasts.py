"""Marginal means as a result, and the contrasts between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.design.values import Floats
from bayesreg.effects.summaries import Estimates
from bayesreg.effects.variables import MAX_GRID
from bayesreg.errors import ArgumentError

_RATIOS = {"log": "ratio", "logit": "odds.ratio"}
_METHODS = ("pairwise", "revpairwise", "trt.vs.ctrl", "consec", "eff")

type Contrast = tuple[str, Floats]


def name_of(label: str, by_label: str) -> str:
    return f"{label} | {by_label}" if by_label else label


@dataclass(frozen=True, eq=False, repr=False)
class MarginalMeans(Estimates):
    """`Estimates` that can be contrasted."""

    _linear: Floats = field(repr=False)
    """The draws before any inverse link."""
    _labels: list[str]
    _by: list[str]
    """The columns of the grid within whose levels means are compared."""
    _by_labels: list[str]
    _link: str
    """That was undone, if any was."""

    def pairs(self, reverse: bool = False) -> Estimates:
        """Each mean against each later one, within each level of what follows the bar."""
        return self.contrast("revpairwise" if arguments.flag("reverse", reverse) else "pairwise")

    def contrast(self, method: str | Mapping[str, Sequence[float]] = "eff") -> Estimates:
        """Differences within each level of what follows the bar.

        `method` is `"pairwise"`, `"revpairwise"`, `"trt.vs.ctrl"` (against the first), `"consec"`,
        `"eff"` (against the average), or a dict from names to a coefficient for each mean. With
        `type="response"`, they are ratios under a log link and odds ratios under a logit link.
        """
        is_ratio = self._link in _RATIOS
        grids, names, draws, is_balanced = [], [], [], True
        for by_label, rows in self.grid.groupby(np.array(self._by_labels), sort=False):
            own = [self._labels[j] for j in rows.index]
            labels, weights = zip(
                *_contrasts(method, own, " / " if is_ratio else " - "), strict=True
            )
            is_balanced &= np.allclose(np.sum(weights, axis=1), 0)
            grid = rows[self._by].iloc[[0] * len(labels)]
            grid.insert(0, "contrast", labels, allow_duplicates=True)
            grids.append(grid)
            names += [name_of(label, by_label) for label in labels]
            draws.append(self._linear[:, rows.index] @ np.transpose(weights))
        is_ratio &= is_balanced
        notes = [note for note in self.notes if not note.startswith("Back-transformed")]
        return Estimates(
            "Contrasts of estimated marginal means:",
            pd.concat(grids, ignore_index=True),
            names,
            np.exp(np.hstack(draws)) if is_ratio else np.hstack(draws),
            self.counters,
            _RATIOS[self._link] if is_ratio else "estimate",
            self.prob,
            True,
            notes + [f"On the {self._link} scale."] * bool(self._link and not is_ratio),
        )


def _contrasts(method: object, labels: list[str], sign: str) -> list[Contrast]:
    size = len(labels)
    if isinstance(method, Mapping) and method:
        for name, own in method.items():
            if np.shape(own) != (size,):
                raise ArgumentError(
                    f"the contrast {name!r} needs a coefficient for each of {size} means."
                )
        return [
            (str(name), np.array([arguments.finite("a coefficient", x) for x in own]))
            for name, own in method.items()
        ]
    method = arguments.choice("method", method, _METHODS)
    if size < 2:
        raise ArgumentError("a contrast needs two or more means. For a number, give values in at=.")
    if size ** (3 if method.endswith("pairwise") else 2) > 20 * MAX_GRID:
        raise ArgumentError(f"{size:,} means are too many to compare. Choose some with at=.")
    unit = np.eye(size)
    if method == "eff":
        return [(f"{label} effect", unit[j] - 1 / size) for j, label in enumerate(labels)]
    pairs = {
        "pairwise": combinations(range(size), 2),
        "revpairwise": ((j, k) for j in range(size) for k in range(j)),
        "trt.vs.ctrl": ((j, 0) for j in range(1, size)),
        "consec": ((k, j) for j, k in pairwise(range(size))),
    }[method]
    texts = [f"({label})" if set(label) & set("-+*/") else label for label in labels]
    return [(texts[j] + sign + texts[k], unit[j] - unit[k]) for j, k in pairs]
