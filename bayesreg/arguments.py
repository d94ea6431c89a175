"""Checks of public arguments. Each error says which argument, what is allowed and what came."""

import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeGuard

import numpy as np

from bayesreg.errors import ArgumentError, suggestion


def invalid(name: str, allowed: str, value: object, advice: str = "") -> ArgumentError:
    return ArgumentError(f"{name} must be {allowed}, not {reprlib.repr(value)}.{advice}")


def whole(name: str, value: object, minimum: int, maximum: int = 2**63 - 1) -> int:
    """An integer. `1e4` counts, because R users write it."""
    if is_number(value):
        exact = isinstance(value, Integral) or float(value).is_integer()
        if exact and minimum <= (number := int(value)) <= maximum:  # type: ignore[call-overload]
            return number
    limits = f"of at least {minimum}" if maximum == 2**63 - 1 else f"from {minimum} to {maximum}"
    raise invalid(name, f"a whole number {limits}", value)


def fraction(name: str, value: object) -> float:
    if is_number(value) and 0 < float(value) < 1:
        return float(value)
    raise invalid(name, "a number between 0 and 1", value)


def probability(name: str, value: object) -> float:
    if is_number(value) and 0 <= (found := float(value)) <= 1:
        return found
    is_percentage = is_number(value) and 1 < float(value) <= 100
    advice = " If it is a percentage, divide it by 100." * is_percentage
    raise invalid(name, "a probability from 0 to 1", value, advice)


def finite(name: str, value: object) -> float:
    if is_number(value) and np.isfinite(found := float(value)):
        return found
    raise invalid(name, "a finite number", value)


def positive(name: str, value: object) -> float:
    if is_number(value) and 0 < (found := float(value)) < np.inf:
        return found
    raise invalid(name, "a finite number above 0", value)


def is_number(value: object) -> TypeGuard[Real]:
    """One that float() takes. It raises an error for a huge integer."""
    is_huge = isinstance(value, int) and value.bit_length() > 1023
    return isinstance(value, Real) and not (isinstance(value, bool) or is_huge)


def probabilities(name: str, value: object) -> tuple[float, ...]:
    values: list[Any] = list(value) if isinstance(value, Iterable) else [value]
    if all(is_number(each) and 0 <= float(each) <= 1 for each in values):
        return tuple(float(each) for each in values)
    raise invalid(name, "numbers from 0 to 1", value)


def flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise invalid(name, "True or False", value)


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    allowed = "one of " + ", ".join(map(repr, choices))
    raise invalid(name, allowed, value, suggestion(str(value), choices))


def text(name: str, value: object) -> str:
    if isinstance(value, str):
        return str(value)
    raise invalid(name, "a string", value)


def texts(name: str, value: object) -> list[str]:
    """One string or several, as a list."""
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if values and all(isinstance(each, str) for each in values):
        return [str(each) for each in values]
    raise invalid(name, "a string or a list of strings", value)


def named[T](
    things: T | Sequence[T] | Mapping[str, T], model_names: Sequence[str] | None
) -> dict[str, T]:
    """One fit or result, a list of them or a dict, under the names that tables and legends show."""
    if isinstance(things, Mapping):
        found, names = list(things.values()), list(map(str, things))
    else:
        found = list(things) if isinstance(things, list | tuple) else [things]
        names = [f"fit {j + 1}" for j in range(len(found))]
    if model_names is not None:
        names = texts("model_names", model_names)
    if not len(set(names)) == len(names) == len(found) > 0:
        raise ArgumentError("pass at least one fit, and a different name for each.")
    return dict(zip(names, found, strict=True))


def named_each(first: Any, others: Sequence[Any], names: Sequence[str] | None) -> dict[str, Any]:
    """As `named`, where they may also come one by one."""
    return named([first, *others] if others else first, names)


def supported(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise ArgumentError(f"the argument {name} is not supported.{suggestion(name, known)}")


def generator(seed: object) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else whole("seed", seed, 0))
