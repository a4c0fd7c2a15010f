"""Row filters for the `where` setting, such as region=North. They are parsed, never executed."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array, is_datetime
from slopelab.data.blocks import remap_codes
from slopelab.data.categories import select_label_normaliser
from slopelab.errors import SlopelabError

OPERATORS = {
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
CONDITION_PATTERN = re.compile(f"(?s)(.+?)({'|'.join(OPERATORS)})(.*)")


@dataclass(frozen=True)
class Condition:
    """A comparison of a column with a literal value."""

    column: str
    comparison: str
    value: str
    is_quoted: bool = False

    @staticmethod
    def parse(text: str) -> Condition:
        """Parse `text` of the form "column<comparison>value"."""
        match = CONDITION_PATTERN.fullmatch(text)
        if not match:
            raise SlopelabError(
                f"Cannot parse the condition {text!r}. Expected a column, one of = != < <= > >=, "
                "and a value, as in 'Date>=2020-01-01'; a shell needs those quotes."
            )
        column, comparison, literal = match[1].strip(), match[2], match[3].strip()
        value = re.sub(r"""^(['"])(.*)\1$""", r"\2", literal)
        return Condition(column, comparison, value, is_quoted=value != literal)

    @property
    def is_equality(self) -> bool:
        """Whether the comparison tests equality or inequality, rather than order."""
        return self.comparison in ("=", "==", "!=")

    @property
    def is_literal_number(self) -> bool:
        """Whether the value is a number to match as text: quoted, or too long for a float."""
        is_exact = self.is_quoted or (self.value.isdigit() and len(self.value) > 15)
        return self.is_equality and is_exact and bool(re.fullmatch(r"-?[\d.]+", self.value))

    def __str__(self) -> str:
        return f"{self.column}{self.comparison}{self.value}"

    def evaluate_mask(self, values: Array, levels: Sequence[str] = ()) -> Array:
        """Return which of `values` (numbers, dates or codes of `levels`) satisfy the condition.

        A missing value is unequal to every other value.
        """
        compare = OPERATORS[self.comparison]
        if not self.value and self.is_equality:
            return compare(np.isnan(values), True)
        if levels:
            normalise = select_label_normaliser(levels) if self.is_equality else str.casefold
            level_matches = [compare(normalise(level), normalise(self.value)) for level in levels]
            row_matches = remap_codes(np.array(level_matches, float), values)
            return np.where(np.isnan(row_matches), self.comparison == "!=", row_matches == 1)
        try:
            if is_datetime(values):
                # At the value's own precision, so that <=2020-12-31 takes all of that day.
                date = np.datetime64(self.value)
                return compare(values.astype(date.dtype), date)
            boolean_value = {"true": 1.0, "false": 0.0}.get(self.value.lower())
            return compare(values, float(self.value) if boolean_value is None else boolean_value)
        except ValueError:
            expected = "a date such as 2020-01-31" if is_datetime(values) else "a number"
            raise SlopelabError(f"In the condition {self}, the value must be {expected}.") from None
