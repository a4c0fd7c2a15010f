"""The tokenizer. It accepts any text, and leaves errors to the parser."""

import re
import unicodedata
from typing import NamedTuple

from slopelab.formula.spans import Span

TOKEN_PATTERN = re.compile(
    r"""
      (?P<number>(?>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![\w.]))
    | (?P<name>[^\W\d][\w.]*)
    | (?P<quoted_name>`[^`]+`)
    | (?P<string>"[^"]*"|'[^']*')
    | (?P<symbol>\*\*|[<>=!]=|[-~+*/:^(),.<>=])
    | (?P<invalid>\d[\w.]*|\S)
    """,
    re.VERBOSE,
)
JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"


class Token(NamedTuple):
    """A lexical unit of a formula."""

    kind: str  # a group name of TOKEN_PATTERN, "end", or for a symbol the symbol itself
    span: Span


def tokenize_formula(source: str) -> list[Token]:
    """Return the tokens of `source`, followed by one of kind "end". `**` has the kind `^`."""
    # `\w` excludes combining marks, which are part of a word in many scripts.
    masked = "".join(
        "_" if unicodedata.category(character)[0] == "M" or character in JOINERS else character
        for character in source
    )
    tokens = []
    for match in TOKEN_PATTERN.finditer(masked):
        kind = match[0].replace("**", "^") if match["symbol"] else str(match.lastgroup)
        tokens.append(Token(kind, Span(source, *match.span())))
    return [*tokens, Token("end", Span(source, len(source), len(source)))]
