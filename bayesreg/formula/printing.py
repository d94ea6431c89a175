"""Print expressions and numbers as R does, since coefficient names are made from that text."""

import math

import numpy as np

from bayesreg.formula.parser import LOGICALS
from bayesreg.formula.syntax import Call, Chain, Group, Literal, Name, Node, Unary
from bayesreg.formula.tokens import IDENTIFIER

_UNSPACED = ("/", "^", ":", "%%", "%/%")


def number_text(value: float, digits: int = 15) -> str:
    """The shorter of fixed and scientific notation; fixed wins a tie."""
    if not math.isfinite(value):
        return {math.inf: "Inf", -math.inf: "-Inf"}.get(value, "NaN")
    rounded = float(f"{value:.{digits}g}") + 0.0  # adding zero turns -0 into 0
    fixed = np.format_float_positional(rounded, trim="-")
    scientific = np.format_float_scientific(rounded, trim="-")
    return fixed if len(fixed) <= len(scientific) else scientific


def value_text(value: object) -> str:
    """A value as R labels the level that it becomes."""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        return number_text(float(str(value)))  # via text, or float32's 0.1 prints 0.100000001
    return str(value)


def name_text(name: str) -> str:
    """A name as it has to be typed."""
    return name if IDENTIFIER.fullmatch(name) and name not in LOGICALS else _quoted(name, "`")


def deparse(node: Node, *, quote: bool = True) -> str:
    """One spelling for all ways to space an expression, which parses back to the same tree.

    `quote=False` is for names. It leaves out back-ticks, and rounds numbers as R prints them.
    """
    parts = [deparse(child, quote=quote) for child in node.children]
    match node:
        case Literal(value=str(text)):
            return _quoted(text, '"')
        case Literal(value=math.inf) if quote:
            return "1e999"  # Inf would be a name
        case Literal(value=float(number)) if quote and float(number_text(number)) != number:
            return number_text(number, digits=17)
        case Literal(value=value):
            return value_text(value)
        case Name(name=name):
            return name_text(name) if quote else name
        case Group():
            return f"({parts[0]})"
        case Unary(operator=operator):
            return operator + parts[0]
        case Chain(operators=operators):
            joints = ["", *(each if each in _UNSPACED else f" {each} " for each in operators)]
            return "".join(joint + part for joint, part in zip(joints, parts, strict=True))
    assert isinstance(node, Call)
    arguments = (
        part if keyword is None else f"{name_text(keyword) if quote else keyword} = {part}"
        for keyword, part in zip(node.keywords, parts, strict=True)
    )
    return f"{node.function}({', '.join(arguments)})"


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark
