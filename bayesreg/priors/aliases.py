"""Recognise an interaction whose variables are written in another order, as `z:x` for `x:z`.

A level or a column name may contain a colon, so names are never split. The orders are generated from
the components of each name, and looked up in the user's text.
"""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

from bayesreg.priors.keys import Key


class KeyComponents(NamedTuple):
    """`coef` is `":".join(coefficient) + suffix`, and `group` is `":".join(group)`."""

    coefficient: tuple[str, ...]
    group: tuple[str, ...] = ("",)
    suffix: str = ""
    monotonic: tuple[str, ...] = ()
    """Of a simplex: its `mo()` component and then all of them. Its suffix is its rank among them."""

    def format_coef(self, order: tuple[str, ...]) -> str:
        """Return `coef` for this permutation of `coefficient`."""
        ranked = [component for component in order if component in self.monotonic]
        return ":".join(order) + (
            str(ranked.index(self.monotonic[0]) + 1) if ranked else self.suffix
        )


def _find_orders(
    components: tuple[str, ...], text: str, prefix: tuple[str, ...] = ()
) -> Iterator[tuple[str, ...]]:
    for index, component in enumerate(components):
        if component in components[:index] or ":".join(order := (*prefix, component)) not in text:
            continue
        remaining = components[:index] + components[index + 1 :]
        yield from _find_orders(remaining, text, order) if remaining else [order]


def find_spellings(components: tuple[str, ...], text: str) -> Iterator[str]:
    """Yield each permutation of `components`, joined by colons, that occurs in `text`."""
    return map(":".join, _find_orders(components, text))


def find_aliases(components_by_key: Mapping[Key, KeyComponents], text: str) -> dict[Key, Key]:
    """Map each reordered key whose spelling occurs in `text` to the model's key.

    A spelling that is itself in `components_by_key`, or that matches several keys, is no alias.
    """
    matches: dict[Key, set[Key]] = {}
    for key, components in components_by_key.items():
        coefs = set(map(components.format_coef, _find_orders(components.coefficient, text)))
        groups = set(find_spellings(components.group, text))
        for coef, group in product({key.coef, *coefs}, {key.group, *groups}):
            matches.setdefault(key._replace(coef=coef, group=group), set()).add(key)
    return {
        alias: keys.pop()
        for alias, keys in matches.items()
        if len(keys) == 1 and alias not in components_by_key
    }
