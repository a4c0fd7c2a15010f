"""Escaping of spreadsheet formulas in CSV output."""

import csv
import io

import numpy as np
import pyarrow as pa
from hypothesis import example, given
from hypothesis import strategies as st

from slopelab.storage.csv_text import format_csv
from slopelab.storage.predictions import write_predictions


def round_trip_cell(text):
    """Write `text` as a header, a prediction row and a `format_csv` cell, and parse it back."""
    blocks = [([pa.array([text])], [np.zeros(1)])]
    sink = io.BytesIO()
    write_predictions(sink, [text, "y"], blocks)
    content = sink.getvalue().decode() + format_csv([[text, 0]])
    return [cell for cell, _ in csv.reader(io.StringIO(content, newline=""))]


@given(
    st.sampled_from(["", " ", "\n"]), st.sampled_from("=+-@"), st.text('12.E(),"\r\n ', max_size=4)
)
@example("", "+", "1")
@example("", "-", "\r=")
def test_csv_writers_escape_formulas(whitespace, sign, infix):
    for suffix in ("+A1", "*2", "A1", "-1-1", "SUM(1)"):
        text = whitespace + sign + infix + suffix
        assert round_trip_cell(text) == [f"'{text}"] * 3


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_csv_writers_preserve_numbers_and_text(number):
    for text in (repr(number), f"{number:+,.2f}", f"{number:+E}", "-5%", "-$3", "-", "a-b=c"):
        assert round_trip_cell(text) == [text] * 3
