"""Any result as a Markdown, HTML or LaTeX table."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesreg import arguments, display
from bayesreg.design.frames import Source
from bayesreg.errors import ArgumentError, counted
from bayesreg.formula.printing import value_text
from bayesreg.priors.table import PriorTable
from bayesreg.record import Record
from bayesreg.results.summary import Summary, summary
from bayesreg.results.tidying import tidy

type Rows = list[list[str]]

_WHOLE = ("Bulk_ESS", "Tail_ESS", "ess_bulk", "ess_tail")
_MARKDOWN = re.compile(
    r"""[\\`*\[\]<>|$&~^@#{}"']|(?<![^\W_])_|_(?![^\W_])|(?<=-)-|(?<=\.)\.|:(?=//)"""
)
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*"}  # which would be arguments of the line break before them
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r'\texttt{"}',
    }
)


class Table(str):
    """The table's source text. A notebook or Quarto shows it typeset."""

    _formats: dict[str, str]

    @classmethod
    def of(cls, text: str, formats: dict[str, str]) -> Self:
        table = cls(text)
        table._formats = formats
        return table

    def __repr__(self) -> str:
        return str(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return self._formats


def kable(
    x: object,
    format: str = "markdown",
    digits: int | Mapping[str, int] | None = None,
    caption: str | None = None,
    *,
    col_names: Sequence[str] | None = None,
    row_names: bool | None = None,
) -> Table:
    """A fit, a result or any table as `"markdown"`, `"html"` or `"latex"`, with all text escaped.

    Parameters
    ----------
    digits
        Decimal places, for all columns or by name. Other numbers get four significant digits. As in
        `summary`, a cell gets more digits where rounding would misrepresent its value.
    col_names
        Other headers, one for each column.
    row_names
        Whether to show the index. By default it shows unless it only counts the rows.
    """
    format = arguments.choice("format", format, ("markdown", "pipe", "html", "latex"))
    usual = x._caption() if isinstance(x, display.Result) else ""
    title = _one_line(usual if caption is None else arguments.text("caption", caption))
    frame = _frame(x)
    header = [" ".join(filter(None, map(value_text, _parts(name)))) for name in frame.columns]
    places: dict[str, int | None]
    if isinstance(digits, Mapping):
        places = {
            arguments.choice("each key of digits", name, header): n for name, n in digits.items()
        }
    else:
        places = {name: 0 if name in _WHOLE else digits for name in header}
    columns = [
        _cells(frame.iloc[:, j], places.get(name, 0 if name in _WHOLE else None))
        for j, name in enumerate(header)
    ]
    display.refine_cells(frame, columns)
    is_numeric = [dtype.kind in "iuf" for dtype in frame.infer_objects().dtypes]
    header = header if col_names is None else arguments.texts("col_names", col_names)
    if len(header) != len(columns):
        raise ArgumentError(f"col_names needs {counted(len(columns), 'name')}.")
    is_counter = frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame)))
    if not is_counter if row_names is None else arguments.flag("row_names", row_names):
        levels = [frame.index.get_level_values(j) for j in range(frame.index.nlevels)]
        header = [*("" if x.name is None else str(x.name) for x in levels), *header]
        columns = [*(list(map(value_text, level)) for level in levels), *columns]
        is_numeric = [False] * len(levels) + is_numeric
    rows = [list(map(_one_line, row)) for row in (header, *zip(*columns, strict=True))]
    formats = {"text/html": _html(rows, is_numeric, title)}
    if format == "latex":
        formats["text/latex"] = _latex(rows, is_numeric, title)
    elif format != "html":
        formats["text/markdown"] = _markdown(rows, is_numeric, title)
    return Table.of(list(formats.values())[-1], formats)


def _frame(x: Any) -> pd.DataFrame:
    x = summary(x) if isinstance(x, Record) else x
    if isinstance(x, Summary):
        return x.to_frame()
    if isinstance(x, display.Result):
        return display.labelled(x.to_frame(), x._exact_columns())
    if isinstance(x, PriorTable) and x.is_whole:
        table = x.spelled_out()
        return table.loc[:, (table != "").any()]
    if isinstance(x, pd.DataFrame | pd.Series):
        return pd.DataFrame(x)
    return Source(x).whole() if hasattr(x, "columns") else tidy(x)


def _parts(name: object) -> tuple[object, ...]:
    return name if isinstance(name, tuple) else (name,)


def _cells(column: pd.Series[Any], digits: int | None) -> list[str]:
    places = None if digits is None else arguments.whole("digits", digits, 0, 20)

    is_whole = column.dtype.kind == "f" and bool((column.dropna() % 1 == 0).all())

    def cell(value: Any) -> str:
        if not isinstance(value, float | np.floating):
            return "NA" if value is None or value is pd.NA else value_text(value)
        if places is None:
            keeps_zeros = 1e-4 <= abs(float(value)) < 999.5 and not is_whole
            return f"{value:#.4g}" if keeps_zeros else display.number(float(value))
        return display.format_decimals(float(value), places)

    return list(map(cell, column))


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _markdown(rows: Rows, is_numeric: list[bool], caption: str) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", text)

    cells = [list(map(escaped, row)) for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    layout = list(zip(widths, is_numeric, strict=True))
    rule = [
        "-" * (width - 1) + ":" if right else ":" + "-" * (width - 1) for width, right in layout
    ]
    lines = [
        [
            text.rjust(width) if right else text.ljust(width)
            for text, (width, right) in zip(row, layout, strict=True)
        ]
        for row in (cells[0], rule, *cells[1:])
    ]
    above = [f"Table: {escaped(caption)}", ""] if caption else []
    return "\n".join([*above, *(f"| {' | '.join(line)} |" for line in lines)])


def _html(rows: Rows, is_numeric: list[bool], caption: str) -> str:
    def line(row: list[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align: {"right" if right else "left"}">{escape(text)}</{tag}>'
            for text, right in zip(row, is_numeric, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    return "\n".join(
        [
            f'<table class="{display.AS_TEXT}">',
            *([f"<caption>{escape(caption)}</caption>"] if caption else []),
            f"<thead>{line(rows[0], 'th')}</thead>",
            "<tbody>",
            *(line(row, "td") for row in rows[1:]),
            "</tbody>",
            "</table>",
        ]
    )


def _latex(rows: Rows, is_numeric: list[bool], caption: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"-(?=-)|,(?=,)", r"\g<0>{}", text.translate(_LATEX))

    header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in rows)
    columns = "".join("r" if right else "l" for right in is_numeric)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline"]
    lines.append(r"\end{tabular}")
    if caption:
        opening = r"\begin{table}", r"\centering", rf"\caption{{{escaped(caption)}}}"
        lines = [*opening, *lines, r"\end{table}"]
    return "\n".join(lines)
