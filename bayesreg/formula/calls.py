"""Read the arguments of a special term, such as `s(x, k = 5)`."""

from collections.abc import Sequence

from bayesreg.errors import suggestion
from bayesreg.formula.syntax import Call, Node


def is_call(node: Node, *functions: str) -> bool:
    return isinstance(node, Call) and node.bare_function in functions


def named_arguments(call: Call, names: Sequence[str]) -> tuple[list[Node], dict[str, Node]]:
    """Those without a name, and the others by name."""
    unnamed: list[Node] = []
    named: dict[str, Node] = {}
    for keyword, node in zip(call.keywords, call.arguments, strict=True):
        if keyword is None:
            unnamed.append(node)
        elif keyword in named:
            raise node.error(f"{keyword} is given twice.")
        elif keyword in names:
            named[keyword] = node
        else:
            raise node.error(
                f"{keyword} is not supported in {call.function}().{suggestion(keyword, names)} "
                f"It takes {', '.join(names)}."
            )
    return unnamed, named


def matched_arguments(call: Call, names: Sequence[str], required: int = 0) -> dict[str, Node]:
    """As R matches them: by name, and then the rest by position. The first few are `required`."""
    unnamed, named = named_arguments(call, names)
    free = [name for name in names if name not in named]
    named |= zip(free, unnamed, strict=False)
    if len(unnamed) > len(free) or not named.keys() >= set(names[:required]):
        raise call.error(f"{call.function}() takes the arguments ({', '.join(names)}).")
    return named
