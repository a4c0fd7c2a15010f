"""Expansion of the right-hand side's tree into terms, by the operators of Wilkinson notation."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from textwrap import shorten

from slopelab.errors import SlopelabError
from slopelab.formula.spans import Span
from slopelab.formula.tree import Chain, Group, Node, Number, Power, String, Unary, Wildcard
from slopelab.formula.variables import (
    MAX_EXPONENT,
    Variable,
    evaluate_constant,
    is_variable,
    read_variable,
)

MAX_TERMS = 20_000  # as many features as a penalised fit takes
HIGH_ORDER = 4  # factors in a term
MAX_HIGH_ORDER_TERMS = 1000
MAX_OPERATIONS = 250_000  # duplicate terms take time but do not count towards MAX_TERMS
INTERCEPT: frozenset[int] = frozenset()

type VariableIndices = tuple[int, ...]


@dataclass
class _TermSet:
    """Terms in order of first occurrence. `a:b` and `b:a` have the same key."""

    terms: dict[frozenset[int], VariableIndices] = field(default_factory=dict)
    removes_intercept: bool = False
    high_order_count: int = 0


@dataclass(frozen=True)
class Expansion:
    """The terms of a right-hand side, and the variables that occur in it."""

    terms: list[tuple[Variable, ...]]  # with () for the intercept
    variables: list[Variable]  # every occurrence in the text
    subtracted: list[Variable]  # the occurrences on the right of a minus sign


def expand_terms(
    root: Node, wildcard_columns: Sequence[str], resolve_variable: Callable[[Variable], Variable]
) -> Expansion:
    """Expand `root`. Variables that are equal after `resolve_variable` are one variable."""
    return _Expander(wildcard_columns, resolve_variable).expand_root(root)


class _Expander:
    """A visitor that evaluates an expression tree to a set of terms."""

    def __init__(
        self, wildcard_columns: Sequence[str], resolve_variable: Callable[[Variable], Variable]
    ) -> None:
        self._wildcard_columns = wildcard_columns
        self._resolve_variable = resolve_variable
        self._indices: dict[Variable, int] = {}
        self._variables: list[Variable] = []
        self._subtracted: list[Variable] = []
        self._wildcard_count = self._operation_count = 0

    def expand_root(self, root: Node) -> Expansion:
        """Expand the whole right-hand side, which has an implicit intercept."""
        result = self._expand_sum([("+", root)], None, _TermSet({INTERCEPT: ()}))
        # A variable takes its label and span from its first explicit occurrence.
        explicit = {variable: variable for variable in reversed(self._variables)}
        variables = [explicit.get(variable, variable) for variable in self._indices]
        terms = [tuple(variables[index] for index in term) for term in result.terms.values()]
        return Expansion(terms, self._variables, self._subtracted)

    def _expand_node(self, node: Node, parent: Span | None) -> _TermSet:
        """Expand `node`. `parent` spans the innermost enclosing product or power, if any."""
        if is_variable(node):
            variable = self._resolve_variable(read_variable(node))
            self._variables.append(variable)
            return self._make_main_effects([variable], node.span)
        match node:
            case Wildcard(span):
                self._wildcard_count += 1
                variables = (
                    Variable(column, span=span, name_span=span) for column in self._wildcard_columns
                )
                return self._make_main_effects(variables, span)
            case Number(_, 1):
                return _TermSet({INTERCEPT: ()})
            case Number(_, 0):
                return _TermSet(removes_intercept=True)
            case Number(span) if parent is None:
                raise span.make_error("A number is not a term, except 1 or 0 for the intercept.")
            case String(span):
                raise span.make_error("A column is needed here. Quote a name with `backticks`.")
            case Group(_, operand):
                return self._expand_node(operand, parent)
            case Unary():
                return self._expand_sum([("+", node)], parent, _TermSet())
            case Power():
                return self._expand_crossing(node)
            case Chain(_, first, rest) if rest[0][0] in ("+", "-"):
                return self._expand_sum([("+", first), *rest], parent, _TermSet())
            case Chain(_, _, rest) if rest[0][0] in ("*", "/", ":"):
                return self._expand_product(node)
            case Chain(span):  # a comparison
                raise _make_arithmetic_error(span)
        raise _make_arithmetic_error(parent or node.span)

    def _expand_sum(
        self, operands: list[tuple[str, Node]], parent: Span | None, result: _TermSet
    ) -> _TermSet:
        for index, (operator, signed) in enumerate(operands):
            node = signed
            is_subtracted = operator == "-"
            while isinstance(node, Unary):
                is_subtracted ^= node.operator == "-"
                node = node.operand
            operation_span = operands[max(index - 1, 0)][1].span.extend_to(signed.span)
            if index and isinstance(node, Number) and node.value not in (0, 1):
                raise _make_arithmetic_error(parent or operation_span)
            first_variable = len(self._variables)
            operand = self._expand_node(node, parent)
            if not is_subtracted:
                self._add_terms(result, operand.terms.values(), node.span)
            elif any(operand.terms) and not any(result.terms):  # a negation: nothing to remove
                raise _make_arithmetic_error(parent or operation_span)
            else:
                self._subtracted += self._variables[first_variable:]
                for key in operand.terms.keys() & result.terms.keys():
                    result.high_order_count -= len(result.terms.pop(key)) >= HIGH_ORDER
            if operand.removes_intercept or INTERCEPT in operand.terms:
                result.removes_intercept = operand.removes_intercept != is_subtracted
                if result.removes_intercept:
                    result.terms.pop(INTERCEPT, None)
                else:
                    result.terms[INTERCEPT] = ()
        return result

    def _expand_product(self, node: Chain) -> _TermSet:
        span = node.span
        result = self._expand_node(node.first, span)
        for operator, operand in node.rest:
            right = self._expand_node(operand, span)
            has_number = any(
                side.removes_intercept or (operator == "/" and INTERCEPT in side.terms)
                for side in (result, right)
            )
            if has_number:
                raise _make_arithmetic_error(span)
            left_terms = list(result.terms.values())
            if operator == ":":
                result = _TermSet()
            elif operator == "*":
                self._add_terms(result, right.terms.values(), span)
            else:  # nesting: (a + b)/c is a + b + a:b:c
                left_terms = [tuple(dict.fromkeys(i for term in left_terms for i in term))]
            self._add_interactions(result, left_terms, right, span)
        return result

    def _expand_crossing(self, node: Power) -> _TermSet:
        """Expand (a + b + c)^n to all interactions of up to n of the terms."""
        span = node.span
        wildcard_count = self._wildcard_count
        base = self._expand_node(node.base, span)
        exponent = evaluate_constant(node.exponent)
        # Crossing one term changes nothing, so (a - b)^2 and (a:b)^2 can only be arithmetic.
        is_single_term = len(base.terms) < 2 and self._wildcard_count == wildcard_count
        has_number = base.removes_intercept or INTERCEPT in base.terms
        if is_single_term or has_number or exponent is None or exponent % 1 or exponent < 1:
            raise _make_arithmetic_error(span)
        if exponent > MAX_EXPONENT:
            raise node.exponent.span.make_error(
                f"The order of a crossing must be at most {MAX_EXPONENT}. Use a lower one."
            )
        result = base
        for _ in range(int(exponent) - 1):
            left_terms = result.terms.values()
            result = _TermSet()
            self._add_interactions(result, left_terms, base, span)
        return result

    def _make_main_effects(self, variables: Iterable[Variable], span: Span) -> _TermSet:
        result = _TermSet()
        indices = (self._indices.setdefault(variable, len(self._indices)) for variable in variables)
        self._add_terms(result, ((index,) for index in indices), span)
        return result

    def _add_interactions(
        self, result: _TermSet, left_terms: Iterable[VariableIndices], right: _TermSet, span: Span
    ) -> None:
        products = (
            tuple(dict.fromkeys(left + term))
            for left in left_terms
            for term in right.terms.values()
        )
        self._add_terms(result, products, span)

    def _add_terms(self, result: _TermSet, terms: Iterable[VariableIndices], span: Span) -> None:
        """Check the limits after each term, so that an oversized product is never built."""
        for term in terms:
            self._operation_count += 1
            if (key := frozenset(term)) not in result.terms:
                result.terms[key] = term
                result.high_order_count += len(term) >= HIGH_ORDER
            if (
                len(result.terms) > MAX_TERMS + 1
                or result.high_order_count > MAX_HIGH_ORDER_TERMS
                or self._operation_count > MAX_OPERATIONS
            ):
                raise span.make_error(
                    f"This expands to too many terms: the limit is {MAX_TERMS:,}, and "
                    f"{MAX_HIGH_ORDER_TERMS:,} of {HIGH_ORDER} or more factors. "
                    "Cross fewer columns."
                )


def _make_arithmetic_error(span: Span) -> SlopelabError:
    expression = "".join(
        segment if index % 2 else segment.replace(":", "*")  # odd segments are inside backticks
        for index, segment in enumerate(re.split("(`[^`]*`)", span.text))
    )
    return span.make_error(f"This is arithmetic, not a term. Write I({shorten(expression, 100)}).")
