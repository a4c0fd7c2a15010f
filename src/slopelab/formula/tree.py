"""The expression tree. A node records syntax only: its meaning depends on where it is used."""

from dataclasses import dataclass

from slopelab.formula.spans import Span


@dataclass(frozen=True)
class Node:
    """The base class of nodes. `span` locates a node in the formula."""

    span: Span


@dataclass(frozen=True)
class Name(Node):
    """A column or function name."""

    value: str  # without backticks


@dataclass(frozen=True)
class Number(Node):
    """A numeric literal."""

    value: float


@dataclass(frozen=True)
class String(Node):
    """A string literal."""

    value: str  # without quotes


@dataclass(frozen=True)
class Wildcard(Node):
    """`.`, which denotes every usable column."""


@dataclass(frozen=True)
class Group(Node):
    """An expression in parentheses."""

    operand: Node


@dataclass(frozen=True)
class Unary(Node):
    """A prefix `+` or `-`."""

    operator: str
    operand: Node


@dataclass(frozen=True)
class Power(Node):
    """`base ^ exponent`."""

    base: Node
    exponent: Node


@dataclass(frozen=True)
class Chain(Node):
    """Left-associative operators of equal precedence. It is flat, so a long sum adds no depth."""

    first: Node
    rest: tuple[tuple[str, Node], ...]  # each operator with its right operand


@dataclass(frozen=True)
class Call(Node):
    """A function call."""

    function: Name
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[Name, String], ...]


def strip_parentheses(node: Node) -> Node:
    """Return `node` without any enclosing groups."""
    while isinstance(node, Group):
        node = node.operand
    return node
