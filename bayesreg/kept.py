"""Results that take long to compute, and that `add_criterion` keeps with a fit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

_OUTDATED = "outdated"


@dataclass(frozen=True, eq=False)
class Kept:
    name: str
    options: dict[str, Any]
    """All that affects the numbers, as JSON values."""
    table: pd.DataFrame
    """Floats, with rows that are known by position."""
    problems: list[str]

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release computed it wrongly."""
        return _OUTDATED in self.options

    def mark_outdated(self, problem: str) -> Kept:
        """Return a copy that states `problem`, and whose options match those of no `Recipe`."""
        return replace(
            self, options=self.options | {_OUTDATED: True}, problems=[*self.problems, problem]
        )


@dataclass(frozen=True)
class Recipe:
    name: str
    options: dict[str, Any]
    compute: Callable[[], tuple[pd.DataFrame, list[str]]]

    def result(self, earlier: Iterable[Kept]) -> Kept:
        for kept in earlier:
            if (kept.name, kept.options) == (self.name, self.options):
                return kept
        return Kept(self.name, self.options, *self.compute())


def current(kept: Iterable[Kept]) -> dict[str, Kept]:
    """Return the last result of each name.

    An outdated result displaces no other, and a plain loo does not displace one with refits.
    """

    def get_priority(result: Kept) -> tuple[bool, bool]:
        return not result.is_outdated, result.name == "loo" and bool(result.options)

    return {result.name: result for result in sorted(kept, key=get_priority)}
