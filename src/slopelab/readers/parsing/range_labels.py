"""Ranges such as 18-24, 65+ and 1960-64, which resemble numbers or dates but are labels."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

CLOSED_RANGE_PATTERN = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?[-–] ?([0-9]+(?:\.[0-9]+)?)")
YEAR_RANGE_PATTERN = re.compile(r"((?:1[5-9]|2[01])[0-9]{2}) ?[-–/] ?([0-9]{2})")
LOWER_BOUND_PATTERN = re.compile(
    r"(?i)([0-9]+) ?(?:\+|(?:or|and) (?:more|over|above))|[>≥]=? ?([0-9]+)"
)
UPPER_BOUND_PATTERN = re.compile(r"(?i)([0-9]+) or (?:less|fewer)|[<≤]=? ?([0-9]+)")
INTEGER_PATTERN = re.compile(r"[0-9]{1,15}")
LETTER_PATTERN = re.compile(r"[^\W\d]")
MAX_YEAR_RANGE_WIDTH = 50


def parse_range(cell: str) -> tuple[float, float] | None:
    """Return the lower and upper bound, of which one may be infinite, or None if not a range."""
    if match := YEAR_RANGE_PATTERN.fullmatch(cell):
        start = int(match[1])
        width = (int(match[2]) - start) % 100
        return (start, start + width) if 0 < width <= MAX_YEAR_RANGE_WIDTH else None
    if (match := CLOSED_RANGE_PATTERN.fullmatch(cell)) and float(match[1]) < float(match[2]):
        return float(match[1]), float(match[2])
    if match := LOWER_BOUND_PATTERN.fullmatch(cell):
        return float(match[1] or match[2]), math.inf
    if match := UPPER_BOUND_PATTERN.fullmatch(cell):
        return -math.inf, float(match[1] or match[2])
    return None


def has_range_labels(cells: Sequence[str]) -> bool:
    """Return whether the distinct `cells` partition a scale into ranges and optional integers."""
    ranges = [bounds for cell in cells if (bounds := parse_range(cell))]
    other_cells = [cell for cell in cells if not parse_range(cell)]
    integers = [
        (float(cell), float(cell)) for cell in other_cells if INTEGER_PATTERN.fullmatch(cell)
    ]
    text_count = sum(bool(LETTER_PATTERN.search(cell)) for cell in other_cells)
    intervals = sorted(ranges + integers)
    if (
        not ranges
        or len(intervals) < max(2, text_count)
        or len(integers) + text_count < len(other_cells)
    ):
        return False
    gaps = [upper[0] - lower[1] for lower, upper in pairwise(intervals)]
    if min(gaps) < 0:
        return False
    if sum(map(_is_year_and_month, cells)) >= len(intervals):
        return max(gaps) <= 1  # 2001-02, 2002-03 are seasons, and 2000-06, 2010-12 are months
    # Sparse integers beside a range are measurements with a detection limit or a typing error.
    return len(ranges) >= max(2, len(integers)) or sum(gaps) <= 2 * len(gaps)


def _is_year_and_month(cell: str) -> bool:
    match = YEAR_RANGE_PATTERN.fullmatch(cell)
    return match is not None and 1 <= int(match[2]) <= 12
