"""Read a table of draws under brms's names, and find its group effects by those names."""

import re
from collections.abc import Collection
from itertools import permutations

import numpy as np
import pandas as pd

from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, listing
from bayesreg.priors.keys import COEFFICIENTS
from bayesreg.results.draws_metadata import DrawsMetadata, Summand
from bayesreg.results.estimates import COUNTERS, frame_of_draws, not_draws
from bayesreg.results.foreign import is_foreign, list_coefficient_labels

# The owner is the distributional parameter or response, as in r_g__sigma[level,x].
_EFFECT_LABEL = r"r_{group}(?:__(?P<owner>[^\[]+))?\[(?P<level>.*),(?P<coef>[^,]*)\]"
_THRESHOLD = re.compile(r"Intercept\[\d+\]$")


def read_columns(x: object, metadata: DrawsMetadata) -> dict[str, Floats]:
    """Return chains x draws by column. The cells of `idata` are there under brms's names too."""
    frame = frame_of_draws(x)
    if frame.columns.nlevels > 1:
        raise ArgumentError("a table of draws has two dimensions. Pick one category first.")
    if frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        frame = frame.rename(columns=lambda j: f"V{j + 1}")  # as R names them
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        raise ArgumentError(
            f"the columns {listing(frame.columns[frame.columns.duplicated()])} repeat."
        )
    chains = 1
    if ".chain" in frame and len(set(sizes := frame[".chain"].value_counts())) == 1:
        frame, chains = frame.sort_values(".chain", kind="stable"), len(sizes)
    numeric = frame.drop(columns=COUNTERS, errors="ignore").select_dtypes(["number", "bool"])
    if numeric.empty:
        raise not_draws(x)
    by_chain = numeric.to_numpy(float, na_value=np.nan).T.reshape(numeric.shape[1], chains, -1)
    columns = dict(zip(numeric.columns, by_chain, strict=True))
    labels = metadata.labels or (list_coefficient_labels(x) if is_foreign(x) else {})
    return columns | {label: columns[cell] for cell, label in labels.items() if cell in columns}


def find_effect_labels(
    columns: Collection[str], group: str, metadata: DrawsMetadata
) -> dict[str, dict[str, str]]:
    """Return, for each level of `group`, the column of each of its effects."""
    levels = metadata.levels.get(group, {})
    labels: dict[str, dict[str, str]] = {}
    for match in _match_effects(columns, group):
        effect = "_".join(filter(None, match.group("owner", "coef")))
        labels.setdefault(levels.get(match["level"], match["level"]), {})[effect] = match[0]
    if not labels:
        raise ArgumentError(
            f"the table has no effects of the group {group!r}, such as r_{group}[level,Intercept]."
        )
    return labels


def infer_summands(columns: Collection[str], group: str) -> dict[str, list[Summand]]:
    """Return the summands of each level's coefficients, for a table without metadata.

    Ordinal thresholds are left out, since their sign depends on the family.
    """
    summands = {
        label.partition("_")[2]: [Summand(label, False)]
        for label in columns
        if label.partition("_")[0] in COEFFICIENTS and not _THRESHOLD.search(label)
    }
    effects = dict.fromkeys(x.group("owner", "coef") for x in _match_effects(columns, group))
    for owner, coef in effects:
        prefix = f"{owner}_" if owner else ""
        if f"b_{prefix}{coef}[1]" not in columns:
            spellings = (prefix + ":".join(order) for order in permutations(coef.split(":")))
            name = next((name for name in spellings if name in summands), prefix + coef)
            summands.setdefault(name, []).insert(0, Summand(prefix + coef, True))
    return summands


def _match_effects(columns: Collection[str], group: str) -> list[re.Match[str]]:
    pattern = re.compile(_EFFECT_LABEL.format(group=re.escape(group)))
    return list(filter(None, map(pattern.fullmatch, columns)))
