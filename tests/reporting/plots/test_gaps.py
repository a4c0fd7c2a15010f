"""Detection of gaps in a plotted series."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from slopelab.reporting.plots.gaps import find_gaps

FREQUENCIES = st.sampled_from(["h", "D", "B", "W", "MS", "ME", "QS", "YS"])


def make_dates(frequency):
    return pd.date_range("1990-01-01", periods=90, freq=frequency).to_numpy("M8[us]")


@given(FREQUENCIES)
def test_find_gaps_ignores_regular_spacing_and_weekends(frequency):
    assert find_gaps(make_dates(frequency)) == ()


@given(FREQUENCIES, st.integers(1, 40), st.integers(1, 9))
def test_find_gaps_locates_missing_periods(frequency, start, length):
    dates = np.delete(make_dates(frequency), slice(start, start + length))
    assert find_gaps(dates) == (start,)
