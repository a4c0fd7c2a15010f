"""Exceptions raised while cells and columns are parsed."""

from slopelab.errors import SlopelabError


class CellError(Exception):
    """An unparsable cell. `ColumnParser` adds its line number, column name and text.

    Attributes
    ----------
    row : int
        Zero-based index of the cell in the array that was parsed.
    reason : str
        The rest of the message after the cell's text, without a final period.
    """

    def __init__(self, row: int, reason: str) -> None:
        self.row = row
        self.reason = reason


class AmbiguousCellError(CellError):
    """A cell with two valid interpretations that the other cells do not disambiguate."""


class ColumnParseError(SlopelabError):
    """A parse error in some cells of a column whose type is supported."""


class AmbiguousColumnError(ColumnParseError):
    """An ambiguity in one block of a column, which later blocks may resolve."""
