"""brms's spelling of coefficient names, and R's order of text."""

import unicodedata

_RENAMED = str.maketrans(
    {"+": "P", "-": "M", "*": "MU", "/": "D", "^": "E", "=": "EQ", "$": "USD"}
    | dict.fromkeys(" ()[],\"'?", "")
)
# Unicode's default collation, which R follows in its usual locales: these, digits, then letters.
_PUNCTUATION = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_BASE_LETTERS = str.maketrans({"ø": "o", "æ": "ae", "œ": "oe", "đ": "d", "ð": "d", "ł": "l"})


def brms_name(r_name: str) -> str:
    """`I(x^2)` becomes `IxE2`."""
    return r_name.translate(_RENAMED)


def collation_key(text: str) -> tuple[list[tuple[int, int]], str, str]:
    """Sort by letters first, then by accents, then with lower case before upper."""
    accented = unicodedata.normalize("NFKD", text).casefold()
    letters = (c for c in accented.translate(_BASE_LETTERS) if not unicodedata.combining(c))
    ranks = [
        (0, _PUNCTUATION.index(c)) if c in _PUNCTUATION else (1 + c.isalnum(), ord(c))
        for c in letters
    ]
    return ranks, accented, text.swapcase()
