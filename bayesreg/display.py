"""Numbers and tables as text and as HTML."""

import math
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from html import escape
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

# Without these classes, Jupyter and Quarto would typeset a $ in a name as mathematics.
AS_TEXT = "tex2jax_ignore mathjax_ignore"

# The headers under which results, and `tidy`, report an estimate, its error and its interval.
_COLUMN_ROLES = re.compile(
    r"(?P<estimate>estimate(__)?|mean|median|mode)"
    r"|(?P<error>est\.error|std_error|se|se__|sd|mad)"
    r"|(?P<bound>[lu]-.+% ci|q\d[\d._]*|[\d.]+%|conf[._](low|high)"
    r"|((ci|hdi)[._])?(lower|upper)(__|[._]hpd)?)",
    re.IGNORECASE,
)
_MAX_SIGNIFICANT_DIGITS = 15  # any further digits of a float64 are rounding error
_MIN_FIXED_EXPONENT = -4  # smaller numbers use scientific notation


class Result(ABC):
    """What prints as a title, tables and remarks, in a terminal and in a notebook."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The numbers, unrounded."""

    @abstractmethod
    def _title(self) -> str: ...

    def _tables(self) -> list[pd.DataFrame]:
        return [significant(self.to_frame())]

    def _exact_columns(self) -> list[str]:
        """Those of `to_frame` that label its rows, and so are never rounded."""
        return []

    def _caption(self) -> str:
        """What a reader of the bare table has to know."""
        return ""

    def _remarks(self) -> list[str]:
        return []

    def __repr__(self) -> str:
        tables = "\n\n".join(map(text_table, self._tables()))
        remarks = [textwrap.fill(each, 90, subsequent_indent="  ") for each in self._remarks()]
        return "\n".join([self._title(), tables, *(["---", *remarks] if remarks else [])])

    def _repr_html_(self) -> str:
        parts = *map(html_table, self._tables()), *map(html_text, self._remarks())
        return "\n".join(["<div>", html_text(self._title(), "h4"), *parts, "</div>"])


class Frame(pd.DataFrame):
    """A `DataFrame` whose names stay text in a notebook."""

    @property
    def _constructor(self) -> type[Frame]:
        return type(self)

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and f'<div class="{AS_TEXT}">{table}</div>'


def rounded(table: pd.DataFrame, digits: int, whole: Collection[str] = ()) -> pd.DataFrame:
    """Return every cell as text with `digits` decimals, or more where `refine_cells` needs them.

    The columns in `whole` have no decimals, and Rhat has two.
    """
    decimals = dict.fromkeys(whole, 0) | {"Rhat": 2}
    cells = [
        [
            format_decimals(x, decimals.get(name, digits)) if isinstance(x, float) else str(x)
            for x in column
        ]
        for name, column in table.items()
    ]
    return _create_text_frame(table, cells)


def significant(table: pd.DataFrame, digits: int = 4) -> pd.DataFrame:
    """As `rounded`, for numbers of any size."""
    cells = [
        [number(x, digits) if isinstance(x, float) else str(x) for x in column]
        for _, column in table.items()
    ]
    return _create_text_frame(table, cells)


def _create_text_frame(table: pd.DataFrame, cells: list[list[str]]) -> pd.DataFrame:
    refine_cells(table, cells)
    return pd.DataFrame(dict(enumerate(cells)), table.index).set_axis(table.columns, axis=1)


def refine_cells(table: pd.DataFrame, cells: list[list[str]]) -> None:
    """Add digits in place to `cells`, the rounded columns of `table`, where rounding misleads.

    An estimate, its error and its interval get the same extra decimals if the error rounds to zero
    or two of them round to the same text. Then a nonzero value never reads as 0, and a possible
    probability below 1 never reads as 1.
    """
    values = np.full((table.shape[1], len(table)), np.nan)  # columns x rows, NaN unless a float
    for index, (_, column) in enumerate(table.items()):
        values[index] = [x if isinstance(x, float | np.floating) else np.nan for x in column]
    is_outside_unit_interval = (values < 0) | (values > 1)
    is_probability = np.broadcast_to(~is_outside_unit_interval.any(axis=1)[:, None], values.shape)
    is_probability = is_probability | table.index.to_flat_index().isin(["Probability"])
    for roles in _find_estimate_columns(table.columns):
        indices = list(roles)
        is_probability[indices] = ~is_outside_unit_interval[indices].any(axis=0)
        for row in range(len(table)):
            finite = [index for index in indices if math.isfinite(values[index, row])]
            texts = _resolve_interval(
                [roles[index] for index in finite],
                values[finite, row].tolist(),
                [cells[index][row] for index in finite],
            )
            for index, text in zip(finite, texts, strict=True):
                cells[index][row] = text
    for index, row in np.argwhere(np.isfinite(values)):
        name, value, text = table.columns[index], values[index, row], cells[index][row]
        if str(name).lower() == "rhat":
            continue
        if name == "Pct.":
            text = _keep_below(100, value, text)
        elif is_probability[index, row]:
            text = _keep_below(1, value, text)
        cells[index][row] = _keep_nonzero(value, text)


def _find_estimate_columns(columns: pd.Index[Any]) -> list[dict[int, str]]:
    """Return the roles by column index, for each group of columns that has an error or interval."""
    groups: dict[tuple[Any, ...], dict[int, str]] = {}
    for index, name in enumerate(columns):
        *group_name, header = name if isinstance(name, tuple) else (name,)
        if (match := _COLUMN_ROLES.fullmatch(str(header))) and match.lastgroup:
            groups.setdefault(tuple(group_name), {})[index] = match.lastgroup
    for roles in groups.values():
        # Marginal means name their estimate after its scale. It precedes the interval.
        if set(roles.values()) == {"bound"} and min(roles) > 0:
            roles[min(roles) - 1] = "estimate"
    return [roles for roles in groups.values() if set(roles.values()) != {"estimate"}]


def _resolve_interval(roles: list[str], values: list[float], texts: list[str]) -> list[str]:
    """Return `texts`, with more decimals if they do not resolve the estimate's uncertainty."""
    estimates, errors, bounds = (
        [index for index, role in enumerate(roles) if role == expected]
        for expected in ("estimate", "error", "bound")
    )
    bounds.sort(key=values.__getitem__)
    compared = [*estimates[:1], *bounds[:1], *bounds[-1:]]
    pairs = [(i, j) for i, j in combinations(compared, 2) if values[i] != values[j]]
    spreads = [values[index] for index in errors if values[index] > 0]

    def are_distinct(texts: Sequence[str]) -> bool:
        return all(float(texts[i]) != float(texts[j]) for i, j in pairs)

    if are_distinct(texts) and all(float(texts[i]) for i in errors if values[i]):
        return texts
    # A 95% interval is about four errors wide, and the error gets two significant digits.
    spread = min(spreads, default=0) or max(abs(values[i] - values[j]) for i, j in pairs) / 4
    max_decimals = _MAX_SIGNIFICANT_DIGITS - 1 - _get_exponent(max(map(abs, values)))
    for decimals in range(max(1 - _get_exponent(spread), 0), max_decimals + 1):
        if are_distinct(refined := [_format_small_number(value, decimals) for value in values]):
            return refined
    return texts


def _keep_nonzero(value: float, text: str) -> str:
    """Return `text`, or two significant digits if it reads as 0 and `value` is not."""
    if value == 0 or float(text) != 0:
        return text
    return _format_small_number(value, 1 - _get_exponent(value))


def _keep_below(limit: float, value: float, text: str) -> str:
    """Return `text`, with the fewest further decimals that keep it below `limit` if `value` is."""
    if not (math.isfinite(value) and value < limit == float(text)):
        return text
    candidates = (f"{value:.{decimals}f}" for decimals in range(_MAX_SIGNIFICANT_DIGITS + 1))
    return next((candidate for candidate in candidates if float(candidate) < limit), text)


def _format_small_number(value: float, decimals: int) -> str:
    """Return `value` to `decimals` places, in scientific notation if that avoids leading zeros."""
    if value and (exponent := _get_exponent(value)) < _MIN_FIXED_EXPONENT:
        return f"{value:.{max(decimals + exponent, 1)}e}"
    return format_decimals(value, decimals) if value else "0"


def _get_exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def labelled(table: pd.DataFrame, columns: Collection[str]) -> pd.DataFrame:
    """With these columns as text, to as many digits as tell their values apart."""
    texts = {}
    for name in columns:
        if (values := table[name]).dtype.kind == "f":
            tried = [values.map(f"{{:.{digits}g}}".format) for digits in (7, 10, 17)]
            texts[name] = next(x for x in tried if x.nunique() == values.nunique(dropna=False))
    return table.assign(**texts)


def percent(prob: float) -> str:
    return f"{100 * prob:.10g}%"


def format_percentage(probability: float, decimals: int) -> str:
    """Return `probability` in percent. It reads as 0% or 100% only if it is."""
    return f"{_keep_below(100, 100 * probability, fixed(100 * probability, decimals))}%"


def format_decimals(value: float, decimals: int) -> str:
    """Return `value` with exactly `decimals` places, or R's word if it is missing or infinite."""
    if not np.isfinite(value):
        return _not_finite(value)
    return f"{value + 0.0:.{decimals}{'f' if abs(value) < 1e15 else 'e'}}"


def fixed(value: float, places: int) -> str:
    """As `format_decimals`, but a nonzero value never reads as 0."""
    text = format_decimals(value, places)
    return _keep_nonzero(value, text) if np.isfinite(value) else text


def number(value: float, digits: int = 4) -> str:
    """Return `value` to `digits` significant digits, or to more if it would round up to 1."""
    if not np.isfinite(value):
        return _not_finite(value)
    text = f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e7 else f"{value:.{digits}g}"
    return _keep_below(1, value, text)


def _not_finite(value: float) -> str:
    return "NA" if np.isnan(value) else f"{value}".title()


def text_table(cells: pd.DataFrame) -> str:
    """As R prints one: row names to the left, and columns to the right, one space apart."""
    columns = [["", *map(str, cells.index)], *([name, *own] for name, own in cells.items())]
    widths = [max(map(len, column)) for column in columns]
    return "\n".join(
        " ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        ).rstrip()
        for row in zip(*columns, strict=True)
    )


def html_table(cells: pd.DataFrame, index: bool = True) -> str:
    return cells.to_html(index=index, border=0, classes=AS_TEXT)


def html_text(text: str, tag: str = "p") -> str:
    style = ' style="font-family: monospace"' if tag == "pre" else ""  # JupyterLab's is not
    return f'<{tag} class="{AS_TEXT}"{style}>{escape(text)}</{tag}>'
