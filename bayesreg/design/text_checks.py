"""Catch text columns that are not the factors they seem: misread numbers, typos and blanks."""

import html
import re
import unicodedata
from collections import defaultdict

import numpy as np

from bayesreg.design.values import Factor
from bayesreg.errors import DataError, DataWarning, listing, warn
from bayesreg.formula.printing import name_text

_MISSING_CODES = {"", ".", "?", "--", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"}
_MISSING_CODES |= {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}  # a spreadsheet's
_NUMBER = re.compile(r"[-+\u2212]?[$€£]?\s?(\d[\d.,'\s]*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£]?")
_INVISIBLE = dict.fromkeys(map(ord, "\0\xad\u200b\u200e\u200f\u2060\ufeff"))
# What pasting leaves: terminal colours, HTML, Markdown, a full stop, or a second line or cell.
_MARKS = re.compile(r"\x1b\[[\d;]*m|</?[a-zA-Z]+>|^[*_`]+|[*_`.,;]{1,3}\s*$|(?<=\S)[\t\n](?s:.*)")
# Short labels such as the genotypes AA and Aa, or the grades A and A*, differ on purpose.
_LONGEST_CODE = 3
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_FIGURE = re.compile(rf"\d+(?:[.,]\d+)?|\b(?:{_MONTH})[a-z]*(?=\W+\d)")
# With # for each figure. Ranges such as 20-24, and codes such as S12, are the levels that they seem.
_DATE = re.compile(r"#\W{1,2}#\W{1,2}#.*|#:#\D*")
_AMOUNT = re.compile(r"[-+<>=~≤≥$€£ ]*#[^#]*")
# A few doses or sessions are usually meant as levels.
_MOST_FIGURE_LEVELS = 12


def check_text(name: str, factor: Factor, declared: bool) -> None:
    """Refuse doubtful text. If it is `declared` a factor, as a category is, only warn."""
    levels = factor.used_levels
    if not declared:
        refuse_numbers(name, factor)
        _refuse_measurements(name, levels)
    blanks = [level for level in levels if _is_missing_code(level)]
    if blanks:
        _report(
            name,
            f"has {listing(blanks)} among its levels, which may stand for missing values. "
            "If so, name them in na_values= on reading the data.",
            refuse=not declared,
        )
    alike = defaultdict(list)
    for level in levels:
        alike[_tidied(_MARKS.sub("", html.unescape(level))).casefold()].append(level)
    for folded, spellings in alike.items():
        if len(spellings) > 1 and folded:
            is_visible = len({_tidied(each) for each in spellings}) == len(spellings)
            _report(
                name,
                f"has levels that differ only in case, spacing or marks: {listing(spellings)}. "
                "If they are one level, give them one spelling.",
                refuse=not declared and not (is_visible and len(folded) <= _LONGEST_CODE),
            )


def refuse_numbers(name: str, factor: Factor) -> None:
    counts = np.bincount(factor.codes[factor.codes >= 0], minlength=len(factor.levels))
    numeric = np.array([bool(_NUMBER.fullmatch(level.strip())) for level in factor.levels], bool)
    blank = np.array([_is_missing_code(level) for level in factor.levels], bool)
    if counts[numeric].sum() <= counts[~numeric & ~blank].sum():
        return
    unreadable = [level for level in factor.levels if not _is_plain_number(level)]
    if not unreadable:
        cause = f"such as {listing(factor.levels, 3)}. Convert it with pd.to_numeric."
    else:
        cause = f"because of the cells {listing(unreadable)}. Correct them"
        commas = any(re.search(r"\d,\d", level) for level in unreadable)
        cause += f", or read the data with {'decimal= or thousands=' if commas else 'na_values='}."
    raise DataError(
        f"column {name!r} holds numbers as text, {cause} "
        f"If they are meant as levels, write factor({name_text(name)}) or make it a category."
    )


def _refuse_measurements(name: str, levels: tuple[str, ...]) -> None:
    """Many levels that differ only in their figures are dates, or numbers with a unit."""
    by_form = defaultdict(list)
    for level in levels:
        by_form[_FIGURE.sub("#", level.strip().casefold())].append(level)
    dates = [level for form, own in by_form.items() if _DATE.fullmatch(form) for level in own]
    amounts = max(
        (own for form, own in by_form.items() if _AMOUNT.fullmatch(form)), key=len, default=[]
    )
    for found, kind, advice in (
        (dates, "dates or times", "Make it a number in the unit that you mean."),
        (amounts, "numbers with units or signs", "Keep just the numbers, and use pd.to_numeric."),
    ):
        if len(found) > _MOST_FIGURE_LEVELS:
            _report(
                name, f"holds {kind} as text, such as {listing(found, 3)}. {advice}", refuse=True
            )


def _is_plain_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text))


def _is_missing_code(level: str) -> bool:
    return level != "Na" and _tidied(level).casefold() in _MISSING_CODES  # Na is sodium


def _tidied(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).translate(_INVISIBLE).split())


def _report(name: str, problem: str, refuse: bool) -> None:
    message = f"column {name!r} {problem}"
    if refuse:
        raise DataError(
            f"{message} To keep the levels as they are, write factor({name_text(name)}) "
            "or make it a category."
        )
    warn(message[0].upper() + message[1:], DataWarning)
