"""Selection of a typical row."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from slopelab.data.column_format import ColumnFormat
from slopelab.data.rows import Rows
from slopelab.data.typical_row import find_typical_row


@given(st.integers(0, 1000), st.integers(0, 30))
def test_find_typical_row_is_median_of_skewed_monotonic_inputs(seed, half_count):
    x = np.random.default_rng(seed).lognormal(sigma=3, size=2 * half_count + 1)
    rows = Rows(("x", "reciprocal"), [x, 1 / x], "y", np.zeros(len(x)))
    assert x[find_typical_row(rows)] == np.median(x)


def test_find_typical_row_prefers_most_frequent_level():
    codes = np.array([0.0, 0, 0, 1, 2, 2, 2, 2])
    formats = (ColumnFormat(levels=("a", "b", "c")),)
    assert codes[find_typical_row(Rows(("g",), [codes], "y", np.zeros(8), formats))] == 2
