"""Formatting of numbers and estimates."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slopelab.reporting.text.numbers import format_estimates, format_number

NONZERO_FLOATS = st.builds(
    lambda mantissa, exponent, sign: sign * mantissa * 10.0**exponent,
    st.floats(1, 9.99),
    st.integers(-30, 30),
    st.sampled_from([1, -1]),
)


def parse_number(text):
    return float(text.replace(",", ""))


@given(NONZERO_FLOATS, st.integers(1, 13))
def test_format_number_keeps_significant_digits(value, digits):
    text = format_number(value, digits)
    assert parse_number(text) == float(f"{value:.{digits}g}")
    assert "+" not in text
    if 1e-3 < abs(value) < 1e14:
        assert re.fullmatch(r"-?\d{1,3}(,\d{3})*(\.\d*[1-9])?", text)


@given(NONZERO_FLOATS, st.floats(1e-6, 0.5), st.floats(1, 3))
def test_format_estimates_rounds_to_two_digits_of_margin(value, relative_margin, skew):
    margin = relative_margin * abs(value)
    estimate = [value, value - margin, value + skew * margin]
    rounded, lower, upper = map(parse_number, next(format_estimates([estimate])))
    assert [rounded, lower, upper] == pytest.approx(estimate, abs=0.0501 * margin)
    assert lower < rounded < upper
    resolution = 10 ** np.floor(np.log10(margin / 10.01))
    assert rounded / resolution == pytest.approx(round(rounded / resolution), abs=1e-5)
