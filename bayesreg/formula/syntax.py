"""The syntax tree of an R-style expression."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from bayesreg.errors import BayesregError

_CONTEXT = 60


@dataclass(frozen=True)
class Span:
    """A stretch of source text, and the kind of error that a fault in that text is."""

    source: str
    start: int
    end: int
    error_class: type[BayesregError]

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    def through(self, last: Span) -> Span:
        return Span(self.source, self.start, last.end, self.error_class)

    def error(self, message: str, kind: type[BayesregError] | None = None) -> BayesregError:
        """An error that shows the source with this stretch underlined."""
        end = min(self.end, self.start + 2 * _CONTEXT)
        left, right = max(self.start - _CONTEXT, 0), end + _CONTEXT
        before = "..." if left else ""
        after = "..." if right < len(self.source) else ""
        line = "".join(c if c.isprintable() else " " for c in self.source[left:right])
        marks = " " * (len(before) + self.start - left) + "^" * max(end - self.start, 1)
        return (kind or self.error_class)(f"{message}\n    {before}{line}{after}\n    {marks}")


@dataclass(frozen=True)
class Node:
    span: Span = field(compare=False, repr=False)

    def error(self, message: str, kind: type[BayesregError] | None = None) -> BayesregError:
        return self.span.error(message, kind)

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Literal(Node):
    value: float | bool | str


@dataclass(frozen=True)
class Name(Node):
    name: str


@dataclass(frozen=True)
class Group(Node):
    """Parentheses. They are kept because R prints them in names."""

    inner: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.inner,)


@dataclass(frozen=True)
class Unary(Node):
    operator: str
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(frozen=True)
class Chain(Node):
    """Operands joined from left to right by operators of one precedence.

    A sum of a thousand terms is one node, so a tree is only as deep as its text is nested.
    """

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    @property
    def steps(self) -> Iterator[tuple[str, Node]]:
        """Each operator with its right operand."""
        return zip(self.operators, self.operands[1:], strict=True)


@dataclass(frozen=True)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[str | None, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    @property
    def bare_function(self) -> str:
        """The function without its R package: `bs` for `splines::bs`."""
        return self.function.rpartition("::")[2]
