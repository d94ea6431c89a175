"""Errors, warnings and messages, and the phrases that they share."""

import difflib
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path


class BayesregError(Exception):
    """Base of every error that user input can cause."""


class ArgumentError(BayesregError):
    """An argument has a value that is not allowed, or is not supported."""


class FormulaError(BayesregError):
    """A formula cannot be read, or does not fit the data."""


class DataError(BayesregError):
    """The data cannot be used as they are."""


class PriorError(BayesregError):
    """A prior cannot be read, or does not fit the model."""


class ModelError(BayesregError):
    """Formula, data and priors together have no proper posterior."""


class SamplingError(BayesregError):
    """Compiling or sampling failed."""


class HypothesisError(BayesregError):
    """A hypothesis cannot be read or evaluated."""


class SavedFitError(BayesregError):
    """A file cannot be read or written as a fit."""


class DamagedFitError(SavedFitError):
    """A file was a fit, but its bytes have changed since it was written."""


class BayesregWarning(UserWarning):
    """Base of every warning."""


class FormulaWarning(BayesregWarning):
    """A formula is valid, but may not mean what was intended."""


class DataWarning(BayesregWarning):
    """Rows were dropped, or the data were read in a way that may surprise."""


class ConvergenceWarning(BayesregWarning):
    """The draws may not represent the posterior."""


class CriterionWarning(BayesregWarning):
    """An estimate of how well a model predicts is unreliable."""


class CacheWarning(BayesregWarning):
    """A saved fit is stale or damaged, or something could not be saved."""


def warn(message: str, category: type[BayesregWarning]) -> None:
    """Warn, pointing at the user's line rather than at one of ours."""
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).with_name("_"))[:-1],))


def inform(message: str) -> None:
    print(message, file=sys.stderr)


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, with text in quotes so that stray spaces show."""
    shown = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    rest = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or "" if nothing known is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold()[:200], by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""
