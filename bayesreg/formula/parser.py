"""Parse R-style expressions, with R's precedence."""

from collections.abc import Collection

from bayesreg.errors import BayesregError, FormulaError
from bayesreg.formula.syntax import Call, Chain, Group, Literal, Name, Node, Unary
from bayesreg.formula.tokens import Token, tokenize

MAX_DEPTH = 100
_TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep."

COMPARISONS = ("<", ">", "<=", ">=", "==", "!=", "=")
_LOOSEST_FIRST = (
    ("~",),
    ("|", "||"),
    ("&", "&&"),
    COMPARISONS,
    ("+", "-"),
    ("*", "/"),
    ("%in%", "%%", "%/%"),
    (":",),
    ("^",),
)
_INFIX = {symbol: level for level, symbols in enumerate(_LOOSEST_FIRST) for symbol in symbols}
# The loosest infix operator that a prefix operator's operand takes in.
_PREFIX = {"~": _INFIX["|"], "!": _INFIX["<"], "-": _INFIX["^"], "+": _INFIX["^"]}
LOGICALS = {"TRUE": True, "FALSE": False, "True": True, "False": False}


def parse(
    source: str,
    error_class: type[BayesregError] = FormulaError,
    parameters: Collection[str] | None = None,
) -> Node:
    """The tree of the whole of `source`. Faults are raised as `error_class`."""
    parser = _Parser(tokenize(source, error_class, parameters))
    node = parser.expression()
    if parser.next.kind != "end":
        raise parser.unexpected()
    # Operators nest to the left without the parser recursing, so measure the finished tree too.
    layer = [node]
    for _ in range(MAX_DEPTH):
        layer = [child for parent in layer for child in parent.children]
    if layer:
        raise layer[0].error(_TOO_DEEP)
    return node


class _Parser:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.position = 0
        self.depth = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    @property
    def symbol(self) -> str:
        return self.next.text if self.next.kind == "symbol" else ""

    def take(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def expression(self, loosest: int = 0) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.next.span.error(_TOO_DEEP)
        node = self.operand()
        while (level := _INFIX.get(self.symbol, -1)) >= loosest:
            operands, operators = [node], []
            while _INFIX.get(self.symbol) == level:
                operators.append(self.take().text)
                # "^" groups to the right, so its operand takes in further powers.
                operands.append(self.expression(level if operators[-1] == "^" else level + 1))
            node = Chain(node.span.through(operands[-1].span), tuple(operands), tuple(operators))
        self.depth -= 1
        return node

    def operand(self) -> Node:
        if self.symbol in _PREFIX:
            sign = self.take()
            operand = self.expression(_PREFIX[sign.text])
            return Unary(sign.span.through(operand.span), sign.text, operand)
        if self.symbol == "(":
            opening = self.take()
            inner = self.expression()
            return Group(opening.span.through(self.close(opening).span), inner)
        if self.next.kind in ("symbol", "end"):
            found = "the text ends" if self.next.kind == "end" else f"found {self.next.text!r}"
            raise self.next.span.error(f"expected a name or a number here, but {found}.")
        token = self.take()
        if token.kind == "number":
            return Literal(token.span, float(token.text.removesuffix("L")))
        if token.kind == "string":
            return Literal(token.span, token.text)
        if token.kind == "name" and token.text in LOGICALS:
            return Literal(token.span, LOGICALS[token.text])
        if token.kind == "name" and self.symbol == "(":
            return self.call(token)
        return Name(token.span, token.text)

    def call(self, function: Token) -> Call:
        opening = self.take()
        arguments: list[Node] = []
        keywords: list[str | None] = []
        while self.symbol == "," if arguments else self.symbol != ")":
            if arguments:
                self.take()
            keywords.append(self.keyword())
            arguments.append(self.expression())
        span = function.span.through(self.close(opening).span)
        return Call(span, function.text, tuple(arguments), tuple(keywords))

    def keyword(self) -> str | None:
        if self.next.kind not in ("name", "quoted", "string"):
            return None
        after = self.tokens[self.position + 1]
        if (after.kind, after.text) != ("symbol", "="):
            return None
        keyword, _ = self.take(), self.take()
        return keyword.text

    def close(self, opening: Token) -> Token:
        if self.symbol == ")":
            return self.take()
        if self.next.kind == "end":
            raise opening.span.error("this '(' is never closed.")
        raise self.unexpected()

    def unexpected(self) -> BayesregError:
        if self.symbol == ")":
            return self.next.span.error("this ')' closes nothing.")
        if self.symbol == ",":
            return self.next.span.error("a ',' can only separate the arguments of a function.")
        return self.next.span.error(
            f"expected an operator before {self.next.span.text!r}. "
            "A name with spaces, or one that starts with a digit, needs back-ticks."
        )
