"""The values of a special term's options, such as `k = 5` or `cor = FALSE`."""

from collections.abc import Callable, Mapping
from typing import Any

from bayesreg.design.evaluation import Scope, evaluate, reported
from bayesreg.formula.syntax import Name, Node


def stated(options: Mapping[str, Node]) -> dict[str, Node]:
    """Without those that are R's way to say "none"."""
    return {
        name: node
        for name, node in options.items()
        if not (isinstance(node, Name) and node.name in ("NA", "NULL"))
    }


def option[T](
    options: Mapping[str, Node], name: str, default: T, read: Callable[..., T], *limits: Any
) -> T:
    """`read` is one of the converters in `values`."""
    if name not in options:
        return default
    with reported(options[name], "this term"):
        return read(evaluate(options[name], Scope()), name, *limits)
