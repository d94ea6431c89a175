"""The two sides of a model formula, and R's `update()` of one formula by another."""

from unicodedata import normalize

from bayesreg.formula.algebra import expand, is_bar
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.syntax import Chain, Name, Node, Unary


def split(formula: str) -> tuple[Node | None, Node]:
    """The left side, if there is one, and the right side."""
    match parse(formula):
        case Chain(operators=("~",), operands=(left, right)):
            return left, right
        case Unary(operator="~", operand=right):
            return None, right
        case node:
            raise node.error("a formula has one '~', with the response on its left, as in y ~ x.")


def updated(formula: str, change: str, is_arithmetic: bool = False) -> str:
    """The formula `change`, with each "." replaced by that side of the old formula."""
    left, right = (side.span.text if side else "" for side in split(normalize("NFC", formula)))
    new_left, new_right = split(normalize("NFC", change))
    response = left if new_left is None else _fill_dots(new_left, _bracketed(parse(left), new_left))
    if not has_dot(new_right):
        return f"{response} ~ {new_right.span.text}"
    if is_arithmetic:
        return f"{response} ~ {_fill_dots(new_right, _bracketed(parse(right), new_right))}"
    previous = expand(parse(right))
    filled = expand(new_right, previous)
    variables = {variable for term in previous.terms for variable in term}
    for node in (*(x for x in filled.removed if x not in variables), *filled.absent):
        raise node.error(f"the update removes {deparse(node)}, which is not in the model.")
    return f"{response} ~ {filled.text}"


def has_dot(node: Node) -> bool:
    return any(map(_is_dot, node.walk()))


def _is_dot(node: Node) -> bool:
    return isinstance(node, Name) and node.name == "."


def _bracketed(old: Node, new: Node) -> str:
    needs_brackets = isinstance(old, Chain | Unary) and not (_is_dot(new) or is_bar(new))
    return f"({deparse(old)})" if needs_brackets else deparse(old)


def _fill_dots(node: Node, filling: str) -> str:
    source, position, pieces = node.span.source, node.span.start, []
    for dot in filter(_is_dot, node.walk()):
        pieces += [source[position : dot.span.start], filling]
        position = dot.span.end
    return "".join(pieces) + source[position : node.span.end]
