"""Positions in a formula's text, and errors that point at them."""

import unicodedata
from typing import NamedTuple

from slopelab.errors import SlopelabError

# The layout of an excerpt in an error message, in characters.
CONTEXT_BEFORE = 50
EXCERPT_LENGTH = 95
MAX_POINTER_WIDTH = 40


class Span(NamedTuple):
    """The characters `source[start:end]` of the formula `source`."""

    source: str
    start: int
    end: int

    @property
    def text(self) -> str:
        """The characters in the span."""
        return self.source[self.start : self.end]

    def extend_to(self, last: Span) -> Span:
        """Return the span from the start of this one to the end of `last`."""
        return self._replace(end=last.end)

    def make_error(self, message: str) -> SlopelabError:
        """Return an error with `message`, an excerpt of the formula, and carets under the span."""
        excerpt_start = max(self.start - CONTEXT_BEFORE, 0)
        indent = " " * _measure_width(self.source[excerpt_start : self.start])
        carets = "^" * min(max(_measure_width(self.text), 1), MAX_POINTER_WIDTH)
        excerpt = self.source[excerpt_start : excerpt_start + EXCERPT_LENGTH]
        return SlopelabError(f"{message}\n  {excerpt}\n  {indent}{carets}")


def _measure_width(text: str) -> int:
    """Return the number of terminal cells: 0 for a nonspacing mark, 2 for a wide character."""
    return sum(
        2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me")
    )
