"""Compilation of arithmetic on columns to postfix instructions."""

import math
from dataclasses import dataclass

from slopelab.formula.parser import COMPARISON_OPERATORS
from slopelab.formula.tree import Call, Chain, Group, Name, Node, Number, Power, Unary

NUMERIC_FUNCTIONS = "log", "log1p", "sqrt", "exp", "abs"
CATEGORY_FUNCTIONS = "C", "factor"
FUNCTIONS = *NUMERIC_FUNCTIONS, *CATEGORY_FUNCTIONS, "I", "ns", "offset"


@dataclass(frozen=True)
class Instruction:
    """One operation of a stack machine.

    "input" pushes the next input column and "number" pushes `value`. Any other operation is an
    operator or a function, which replaces its operands with its result.
    """

    operation: str
    value: float = 0.0


def compile_expression(node: Node) -> tuple[tuple[Instruction, ...], list[Name]]:
    """Return the instructions that evaluate `node`, and the column of each "input" among them."""
    instructions: list[Instruction] = []
    names: list[Name] = []

    def visit_node(node: Node) -> None:
        match node:
            case Name():
                names.append(node)
                instructions.append(Instruction("input"))
            case Number(span, value):
                if not math.isfinite(value):
                    raise span.make_error("This number is out of floating-point range.")
                instructions.append(Instruction("number", value))
            case Group(_, operand) | Unary(_, "+", operand):
                visit_node(operand)
            case Unary(_, _, operand):
                visit_node(operand)
                instructions.append(Instruction("negative"))
            case Power(_, base, exponent):
                visit_node(base)
                visit_node(exponent)
                instructions.append(Instruction("^"))
            case Chain(_, first, rest):
                _check_chain(node)
                visit_node(first)
                for operator, operand in rest:
                    visit_node(operand)
                    instructions.append(Instruction(operator))
            case Call(_, function):
                visit_node(get_numeric_argument(node))
                if function.value != "I":
                    instructions.append(Instruction(function.value))
            case _:
                raise node.span.make_error(
                    "Expected a numeric column or a number here. Quote a name with `backticks`, "
                    "and use a text column as a term of its own."
                )

    visit_node(node)
    if not names:
        raise node.span.make_error("This expression is constant. Use at least one column in it.")
    return tuple(instructions), names


def check_call(node: Call) -> None:
    """Raise an error for an unknown function, or a keyword that the function does not take."""
    function = node.function.value
    if function not in FUNCTIONS:
        raise node.function.span.make_error(
            f"Unknown function {function[:60]!r}. Use {', '.join(FUNCTIONS)}."
        )
    allowed = "ref" if function in CATEGORY_FUNCTIONS else "df" if function == "ns" else None
    for index, (keyword, _) in enumerate(node.keywords):
        if index or keyword.value != allowed:
            raise keyword.span.make_error(
                'Unexpected keyword argument. There are two: C(area, ref="south"), ns(age, df=4).'
            )


def get_numeric_argument(node: Call) -> Node:
    """Return the only argument of I() or of a numeric function, or raise an error."""
    check_call(node)
    function = node.function.value
    if function not in (*NUMERIC_FUNCTIONS, "I"):
        raise node.span.make_error(
            f"{function}() cannot be inside a function or an expression. Make it the outer call."
        )
    if len(node.arguments) != 1:
        raise node.span.make_error(f"{function}() takes one argument, as in {function}(x + 1).")
    return node.arguments[0]


def _check_chain(node: Chain) -> None:
    operator = node.rest[0][0]
    if operator == ":":
        raise node.span.make_error("`:` is not an arithmetic operator. Multiply with *.")
    if operator in COMPARISON_OPERATORS and len(node.rest) > 1:
        raise node.span.make_error("Comparisons cannot be chained. Write (a < x) * (x < b).")
