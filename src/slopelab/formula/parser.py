"""A recursive-descent parser for the formula grammar, with R's operator precedence.

    formula     = expression "~" expression
    expression  = sum {("<" | "<=" | ">" | ">=" | "==" | "!=") sum}
    sum         = product {("+" | "-") product}
    product     = interaction {("*" | "/") interaction}
    interaction = unary {":" unary}
    unary       = ("+" | "-") unary | atom [("^" | "**") unary]
    atom        = name | `name` | number | string | "." | "(" expression ")" | call
    call        = name "(" [argument {"," argument}] ")"
    argument    = expression | name "=" (string | unquoted text)

Terms and the arithmetic in a call share this grammar. The parser knows no function by name.
"""

from slopelab.formula import tree
from slopelab.formula.spans import Span
from slopelab.formula.tokenizer import Token, tokenize_formula

MAX_DEPTH = 50
COMPARISON_OPERATORS = "<", "<=", ">", ">=", "==", "!="
PRECEDENCE_LEVELS = COMPARISON_OPERATORS, ("+", "-"), ("*", "/"), (":",)  # lowest first
UNQUOTED_TEXT_KINDS = "name", "number", "invalid", "-", "."
BACKTICK_HINT = "Put an unusual name in `backticks`."


def parse_sides(source: str) -> tuple[tree.Node, tree.Node]:
    """Return the expression trees of the left-hand and right-hand sides of `source`."""
    return _Parser(tokenize_formula(source)).parse_sides()


class _Parser:
    """A cursor over the tokens, with one method for each rule of the grammar."""

    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens
        self._index = 0
        self._depth = 0

    def parse_sides(self) -> tuple[tree.Node, tree.Node]:
        """Parse the rule `formula`."""
        left = self._parse_expression()
        self._expect_token("~", "a ~")
        right = self._parse_expression()
        self._expect_token("end", "the end of the formula")
        return left, right

    def _parse_expression(self, level: int = 0) -> tree.Node:
        if level == len(PRECEDENCE_LEVELS):
            return self._parse_unary()
        first = self._parse_expression(level + 1)
        rest = []
        while operator := self._accept_token(*PRECEDENCE_LEVELS[level]):
            rest.append((operator.kind, self._parse_expression(level + 1)))
        return tree.Chain(self._extend_span(first.span), first, tuple(rest)) if rest else first

    def _parse_unary(self) -> tree.Node:
        self._depth += 1  # every recursion passes through this method
        if self._depth > MAX_DEPTH:
            raise self._peek_token().span.make_error(
                f"The formula is nested too deeply: the limit is {MAX_DEPTH} levels."
            )
        node: tree.Node
        if sign := self._accept_token("+", "-"):
            operand = self._parse_unary()
            node = tree.Unary(self._extend_span(sign.span), sign.kind, operand)
        else:
            node = self._parse_atom()
            if self._accept_token("^"):
                exponent = self._parse_unary()
                node = tree.Power(self._extend_span(node.span), node, exponent)
        self._depth -= 1
        return node

    def _parse_atom(self) -> tree.Node:
        kind, span = self._peek_token()
        self._index += 1
        match kind:
            case "name":
                name = tree.Name(span, span.text)
                return self._parse_call(name) if self._accept_token("(") else name
            case "quoted_name":
                return tree.Name(span, span.text[1:-1])
            case "number":
                return tree.Number(span, float(span.text))
            case "string":
                return tree.String(span, span.text[1:-1])
            case ".":
                return tree.Wildcard(span)
            case "(":
                operand = self._parse_expression()
                self._expect_token(")", "a closing parenthesis")
                return tree.Group(self._extend_span(span), operand)
        raise span.make_error(f"A column is needed here. {BACKTICK_HINT}")

    def _parse_call(self, function: tree.Name) -> tree.Call:
        arguments, keywords = [], []
        has_argument = self._peek_token().kind != ")"
        while has_argument:
            kind, span = self._peek_token()
            if kind == "name" and self._peek_token(1).kind == "=":
                self._index += 2
                keywords.append((tree.Name(span, span.text), self._parse_keyword_value()))
            else:
                arguments.append(self._parse_expression())
            has_argument = self._accept_token(",") is not None
        self._expect_token(")", "a closing parenthesis")
        return tree.Call(
            self._extend_span(function.span), function, tuple(arguments), tuple(keywords)
        )

    def _parse_keyword_value(self) -> tree.String:
        """Parse a string, or adjacent tokens such as `2020-01` as unquoted text."""
        if token := self._accept_token("string"):
            return tree.String(token.span, token.span.text[1:-1])
        if not (token := self._accept_token(*UNQUOTED_TEXT_KINDS)):
            raise self._peek_token().span.make_error('A value is needed here, as in ref="south".')
        span = token.span
        while self._peek_token().span.start == span.end and self._accept_token(
            *UNQUOTED_TEXT_KINDS
        ):
            span = self._extend_span(span)
        return tree.String(span, span.text)

    def _peek_token(self, offset: int = 0) -> Token:
        return self._tokens[self._index + offset]

    def _accept_token(self, *kinds: str) -> Token | None:
        """Consume and return the next token if it has one of `kinds`."""
        if (token := self._peek_token()).kind not in kinds:
            return None
        self._index += 1
        return token

    def _expect_token(self, kind: str, description: str) -> None:
        if not self._accept_token(kind):
            actual = self._peek_token()
            hint = "" if actual.kind in ("end", ")", "~") else f" {BACKTICK_HINT}"
            raise actual.span.make_error(f"Expected an operator or {description} here.{hint}")

    def _extend_span(self, first: Span) -> Span:
        """Return the span from `first` to the last token consumed."""
        return first.extend_to(self._peek_token(-1).span)
