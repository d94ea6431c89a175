"""Any result as a frame with snake_case columns."""

import re
from functools import singledispatch
from itertools import combinations

import pandas as pd

from bayesreg import arguments
from bayesreg.display import Frame, Result
from bayesreg.record import Record
from bayesreg.results.summary import Summary, summary

_RENAMED = {"Est.Error": "std_error", "CI.Lower": "conf_low", "CI.Upper": "conf_high"}


def tidy(x: object, prob: float | None = None, robust: bool = False) -> pd.DataFrame:
    """A fit, a summary, a hypothesis or any table of results, with snake_case columns.

    A fit gives `effect, component, group, term, estimate, std_error, conf_low, conf_high`. `prob`
    (0.95 by default) and `robust` are for fits, since other results are summarised already.
    """
    if isinstance(x, Record):
        x = summary(x, prob=0.95 if prob is None else prob, robust=robust)
    elif prob is not None or robust:
        raise arguments.invalid("x", "a fit when prob or robust is given", x)
    return Frame(tidy_result(x))


@singledispatch
def tidy_result(x: object) -> pd.DataFrame:
    raise arguments.invalid("x", "a fit or one of its results", x)


@tidy_result.register
def _table(x: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame(x)
    if table.columns.nlevels == 2:
        table = table.stack(0, future_stack=True).reset_index(1, names=[None, "category"])
    if pd.api.types.is_string_dtype(table.index):
        table = table.reset_index(names=table.index.name or "term")
    # A covariance matrix has coefficients for columns, and their names stay as they are.
    return table if x.columns.equals(x.index) else table.rename(columns=_snake_case)


@tidy_result.register
def _result(x: Result) -> pd.DataFrame:
    return _table(x.to_frame())


def _snake_case(name: object) -> str:
    return _RENAMED.get(str(name)) or re.sub(r"\W+", "_", str(name)).strip("_").lower()


@tidy_result.register
def _by_group(x: dict) -> pd.DataFrame:  # type: ignore[type-arg]
    """`ranef` and `coef`, and the SDs and correlations of `VarCorr`."""
    if x and all(
        isinstance(each, dict) and isinstance(each.get("sd"), pd.DataFrame) for each in x.values()
    ):
        rows: dict[tuple[str, str], object] = {}
        for group, own in x.items():
            rows |= {(group, f"sd({term})"): row for term, row in own["sd"].iterrows()}
            pairs = combinations(own["cor"].index, 2) if "cor" in own else ()
            rows |= {
                (group, f"cor({one},{other})"): own["cor"].loc[other, one] for one, other in pairs
            }
        return pd.DataFrame(rows).T.reset_index(names=["group", "term"]).rename(columns=_snake_case)
    if not (
        x
        and all(isinstance(each, pd.DataFrame) and each.columns.nlevels == 2 for each in x.values())
    ):
        raise arguments.invalid("x", "a fit or one of its results", x)
    tables = {group: table.stack(0, future_stack=True) for group, table in x.items()}
    return (
        pd.concat(tables, names=["group", "level", "term"])
        .reset_index()
        .rename(columns=_snake_case)
    )


@tidy_result.register
def _series(x: pd.Series) -> pd.DataFrame:
    return _table(x.to_frame())


@tidy_result.register
def _summary(x: Summary) -> pd.DataFrame:
    """`effect`, `component` and `group` use the words of R's broom.mixed."""
    rows = [
        (
            "fixed" if section.kind == "fixed" else "ran_pars",
            x.components.get(term, "cond"),
            "Residual" if section.kind == "residual" else section.group,
            term,
            *cells[:4],
        )
        for section in x.list_sections_by_kind()
        for term, cells in zip(section.table.index, section.table.to_numpy(), strict=True)
    ]
    return pd.DataFrame(
        rows, columns=["effect", "component", "group", "term", "estimate", *_RENAMED.values()]
    )
