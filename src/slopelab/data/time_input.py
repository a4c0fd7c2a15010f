"""Selection of the input that is a forecast's time axis: dates, or else integer years."""

import re

import numpy as np

from slopelab.data.arrays import Array, is_datetime
from slopelab.data.blocks import find_first_index
from slopelab.data.rows import Rows

MIN_YEAR, MAX_YEAR = 1000, 2999
YEAR_NAME_PATTERN = re.compile(r"year|(?<![a-z])(yr|fy|date)(?![a-z])", re.IGNORECASE)


def find_time_input(rows: Rows) -> int | None:
    """Return the index of the first date input, else of a year input, else None.

    Other quantities also fall in the range of years, so an input counts as years only if its name
    says so or, failing that, if it is the first input.
    """
    for index, column in enumerate(rows.x):
        if is_datetime(column):
            return index
    if not rows.input_names:
        return None
    named_indices = [
        index for index, name in enumerate(rows.input_names) if YEAR_NAME_PATTERN.search(name)
    ]
    for index in (*named_indices, 0):
        if find_first_index(_is_invalid_year, rows.x[index]) is None:
            return index
    return None


def _is_invalid_year(values: Array) -> Array:
    """Return where `values` are not integer years. NaN is a missing value, and so valid."""
    return (values < MIN_YEAR) | (values > MAX_YEAR) | (np.floor(values) < values)
