"""Split text into tokens. Every character belongs to a token, or is an error."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

from bayesreg.errors import BayesregError
from bayesreg.formula.syntax import Span

MAX_LENGTH = 200_000

# Combining accents count as letters, since some systems store "é" as two characters.
_REST = r"[\w.\u0300-\u036f]"
IDENTIFIER = re.compile(rf"(?:[^\W\d]|\.(?!\d)){_REST}*")
_CONTINUES_NAME = re.compile(_REST)
_PARAMETER = re.compile(rf"{IDENTIFIER.pattern}(?::+{_REST}+)*(?:\[[^\[\]]*\])?")
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<name>{IDENTIFIER.pattern}(?:::{IDENTIFIER.pattern})?)
      | (?P<quoted>`(?:[^`\\]|\\.)+`)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<symbol>%in%|%/%|%%|\*\*|\|\||&&|[<>=!]=|[-+*/^:~|&!<>=(),])""",
    re.VERBOSE | re.DOTALL,
)
_SPACE = re.compile(r"\s*")
_ESCAPED = re.compile(r"\\([\\`'\"])")


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    span: Span


def tokenize(
    source: str, error_class: type[BayesregError], parameters: Collection[str] | None
) -> list[Token]:
    """The tokens of `source`, closed by one of kind "end".

    With `parameters`, each of those names is one token whatever characters it holds.
    """
    if len(source) > MAX_LENGTH:
        raise error_class(f"the text has {len(source):,} characters; the limit is {MAX_LENGTH:,}.")
    # A parameter is found in either Unicode normal form, and its token has the fit's spelling.
    spellings = {unicodedata.normalize("NFC", name): name for name in parameters or ()}
    source = unicodedata.normalize("NFC", source) if spellings else source
    known = frozenset(spellings)
    lengths = sorted({len(name) for name in known}, reverse=True)
    tokens: list[Token] = []
    position = 0
    while (position := _after_space(source, position)) < len(source):
        match = _TOKEN.match(source, position)
        kind, end = (str(match.lastgroup), match.end()) if match else ("", position)
        if parameters is not None and kind not in ("quoted", "number"):
            longest = _parameter_end(source, position, known, lengths)
            if longest > position and longest >= end:
                kind, end = "name", longest
        if not kind:
            raise _unreadable(Span(source, position, position + 1, error_class))
        text = source[position:end]
        if kind in ("quoted", "string"):
            text = _ESCAPED.sub(r"\1", text[1:-1])
        elif text == "**":
            text = "^"
        text = spellings.get(text, text) if kind in ("name", "quoted") else text
        tokens.append(Token(kind, text, Span(source, position, end, error_class)))
        position = end
    return [*tokens, Token("end", "", Span(source, position, position, error_class))]


def _after_space(source: str, position: int) -> int:
    match = _SPACE.match(source, position)
    return match.end() if match else position


def _parameter_end(source: str, start: int, known: frozenset[str], lengths: list[int]) -> int:
    """Where the longest known name ends, or a longer unknown one, so that its error is whole."""
    unknown = _PARAMETER.match(source, start)
    ends = (start + length for length in lengths if start + length <= len(source))
    longest = next(
        (
            end
            for end in ends
            if source[start:end] in known and not _CONTINUES_NAME.match(source, end)
        ),
        start,
    )
    return max(longest, unknown.end() if unknown else start)


def _unreadable(span: Span) -> BayesregError:
    character = span.text
    if character in "`'\"":
        return span.error(f"this {character} is never closed, or encloses nothing.")
    if character == "$":
        return span.error("'$' is not needed: name the column alone, and pass the frame as data.")
    called = "" if character.isascii() else f" ({unicodedata.name(character, 'unnamed').lower()})"
    return span.error(
        f"cannot read the character {character!r}{called}. "
        "If it is part of a name, put the name in back-ticks."
    )
