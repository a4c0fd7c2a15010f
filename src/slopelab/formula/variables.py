"""Interpretation of the subtrees that denote one variable: a column, a call, or a power."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from slopelab.formula.expressions import (
    CATEGORY_FUNCTIONS,
    Instruction,
    check_call,
    compile_expression,
    get_numeric_argument,
)
from slopelab.formula.spans import Span
from slopelab.formula.tree import (
    Call,
    Chain,
    Group,
    Name,
    Node,
    Number,
    Power,
    Unary,
    strip_parentheses,
)

MAX_SPLINE_DEGREES_OF_FREEDOM = 100
MAX_EXPONENT = 15
ARITHMETIC_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


@dataclass(frozen=True)
class Variable:
    """function(column)^power, an expression, a spline of either, or the column as a category.

    An expression has `instructions`, and a bare variable in `operands` for each column that they
    read. Its `column` is that of the first operand.
    """

    column: str
    function: str | None = None
    power: float = 1
    is_category: bool = False
    reference: str | None = None
    is_offset: bool = False
    instructions: tuple[Instruction, ...] = ()
    operands: tuple[Variable, ...] = ()
    spline_degrees_of_freedom: int | None = None
    span: Span = field(compare=False, kw_only=True)
    name_span: Span = field(compare=False, kw_only=True)  # of the column's name within `span`

    @property
    def is_numeric_factor(self) -> bool:
        """Whether the variable is one numeric feature: not in C(), ns() or offset()."""
        return not (self.is_category or self.is_offset or self.spline_degrees_of_freedom)

    @property
    def is_elementary(self) -> bool:
        """Whether the variable is neither an expression nor a spline."""
        return not (self.instructions or self.spline_degrees_of_freedom)

    @property
    def column_references(self) -> list[Variable]:
        """A single-column variable for each occurrence of a column, in the order of the text."""
        return [replace(operand, is_offset=self.is_offset) for operand in self.operands] or [self]

    @property
    def is_untransformed(self) -> bool:
        """Whether the variable is a bare column."""
        is_transformed = self.function or self.power != 1 or self.instructions
        return self.is_numeric_factor and not is_transformed

    @property
    def label(self) -> str:
        """The variable as it is written, without backticks."""
        return self.span.text.replace("`", "")

    def rename_columns(self, columns: Mapping[str, str]) -> Variable:
        """Return the variable with each name that is a key of `columns` replaced by its value."""
        operands = tuple(operand.rename_columns(columns) for operand in self.operands)
        return replace(self, column=columns.get(self.column, self.column), operands=operands)


def is_variable(node: Node) -> bool:
    """Return whether `node` has the form of one variable, as opposed to a set of terms."""
    node = strip_parentheses(node)
    return is_variable(node.base) if isinstance(node, Power) else isinstance(node, Name | Call)


def read_variable(node: Node) -> Variable:
    """Return the variable that `node` denotes. `is_variable(node)` must be true."""
    match strip_parentheses(node):
        case Name(span, column):
            return Variable(column, span=span, name_span=span)
        case Power() as power:
            return _read_power(power)
        case call:
            assert isinstance(call, Call)
            return _read_call(call)


def evaluate_constant(node: Node) -> float | None:
    """Return the value of arithmetic on numbers: NaN if it is undefined, None for other nodes."""
    try:
        return _evaluate_constant(node)
    except LookupError:
        return None
    except ArithmeticError, ValueError:
        return math.nan


def _evaluate_constant(node: Node) -> float:
    match node:
        case Number(_, value):
            return value
        case Group(_, operand):
            return _evaluate_constant(operand)
        case Unary(_, sign, operand):
            return ARITHMETIC_OPERATORS[sign](0, _evaluate_constant(operand))
        case Power(_, base, exponent):
            return math.pow(_evaluate_constant(base), _evaluate_constant(exponent))
        case Chain(_, first, rest):
            value = _evaluate_constant(first)
            for symbol, operand in rest:
                value = ARITHMETIC_OPERATORS[symbol](value, _evaluate_constant(operand))
            return value
    raise LookupError(node.span.text)


def _read_power(node: Power) -> Variable:
    """Read a power outside any call, where `^` takes only a constant exponent."""
    base = read_variable(node.base)
    exponent = evaluate_constant(node.exponent)
    if exponent is None:
        raise node.span.make_error(
            f"An exponent must be a number. For any other power, write I({node.span.text[:100]})."
        )
    if not base.is_numeric_factor:
        raise node.span.make_error("A power needs a numeric column, not C(), ns() or offset().")
    if not 0 < abs(exponent) <= MAX_EXPONENT:
        raise node.span.make_error(
            f"An exponent must be nonzero, and from -{MAX_EXPONENT} to {MAX_EXPONENT}."
        )
    return _read_numeric(node)


def _read_call(node: Call) -> Variable:
    check_call(node)
    function = node.function.value
    if function in CATEGORY_FUNCTIONS:
        return _read_category(node)
    if function == "ns":
        return _read_spline(node)
    if function != "offset":
        return _read_numeric(node)
    if len(node.arguments) != 1:
        raise node.span.make_error("offset() takes one argument, as in offset(log(years)).")
    return replace(_read_numeric(node.arguments[0]), is_offset=True, span=node.span)


def _read_category(node: Call) -> Variable:
    match [strip_parentheses(argument) for argument in node.arguments]:
        case [Name(name_span, column)]:
            reference = node.keywords[0][1].value if node.keywords else None
            return Variable(
                column, is_category=True, reference=reference, span=node.span, name_span=name_span
            )
    function = node.function.value
    raise node.span.make_error(
        f'{function}() takes one column, as in {function}(area) or {function}(area, ref="south"). '
        "For a comparison, write I(x > 0)."
    )


def _read_spline(node: Call) -> Variable:
    match node.arguments, node.keywords:
        case (_, argument), ():
            count = evaluate_constant(argument)
        case (_,), ((_, keyword_value),) if keyword_value.value.isdecimal():
            count = float(keyword_value.value)
        case _:
            count = None
    if count is None or not 1 <= count <= MAX_SPLINE_DEGREES_OF_FREEDOM or count % 1:
        raise node.span.make_error(
            f"ns() takes a column and an integer df from 1 to {MAX_SPLINE_DEGREES_OF_FREEDOM}, "
            "as in ns(age, 4)."
        )
    variable = _read_numeric(node.arguments[0])
    return replace(variable, spline_degrees_of_freedom=int(count), span=node.span)


def _read_numeric(node: Node) -> Variable:
    """Read arithmetic: as function(column)^power if it has that form, or else as an expression."""
    if variable := _match_elementary(node):
        return replace(variable, span=node.span)
    instructions, names = compile_expression(node)
    operands = tuple(read_variable(name) for name in names)
    return replace(operands[0], instructions=instructions, operands=operands, span=node.span)


def _match_elementary(node: Node) -> Variable | None:
    """Return `node` as function(column)^power, or None if it does not have that form."""
    match node := strip_parentheses(node):
        case Name():
            return read_variable(node)
        case Call(_, function):
            argument = _match_elementary(get_numeric_argument(node))
            if function.value == "I":
                return argument
            if argument and argument.is_untransformed:
                return replace(argument, function=function.value)
        case Power():
            base, exponent = _match_elementary(node.base), evaluate_constant(node.exponent)
            if base is None or exponent is None or not 0 < abs(exponent) <= MAX_EXPONENT:
                return None
            # (x^2)^0.5 is abs(x), so those exponents do not multiply.
            if base.power % 2 or not exponent % 1:
                return replace(base, power=base.power * exponent)
    return None
