"""Tests for the statistical detection of total rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slopelab.datasets.file import FileSource
from slopelab.diagnostics import Diagnostic
from slopelab.readers.cells import ParsedColumn
from slopelab.readers.layout.totals import TotalLabels, find_total_rows


def detect_totals(row_labels, *columns):
    labels = TotalLabels()
    labels.add_block(0, [pa.chunked_array([list(map(str, row_labels))])])
    parsed_columns = [ParsedColumn(np.array(column, float)) for column in columns]
    total_rows, _ = find_total_rows(labels, parsed_columns)
    return total_rows.tolist()


@pytest.mark.slow
@given(st.integers(3, 30), st.integers(1, 99), st.booleans())
def test_find_total_rows_keeps_the_last_term_of_a_doubling_series(row_count, factor, repeats_first):
    x = np.array([2**power for power in range(row_count)])
    if repeats_first:
        x = np.append(1, x)
    assert detect_totals(["a"] * len(x), x, factor * x) == []


def test_reader_reports_a_suspected_total():
    x = 2 ** np.arange(12)
    pd.DataFrame({"x": x, "y": 3 * x}).to_csv("a.csv", index=False)
    (diagnostic,) = FileSource(path="a.csv").read_dataset(Path()).metadata.diagnostics
    assert diagnostic == Diagnostic("possible_total", {"file": "a.csv", "line_numbers": [13]})


@pytest.mark.slow
@pytest.mark.parametrize("label", ["average", "all", "Total"])
def test_find_total_rows_keeps_a_level_in_small_rating_tables(label):
    rng = np.random.default_rng(0)
    false_drop_count = 0
    for row_count in rng.integers(3, 13, 100):
        labels = rng.permutation(np.resize([label, "poor", "good"], row_count))
        false_drop_count += bool(detect_totals(labels, *rng.integers(1, 6, (2, row_count))))
    assert false_drop_count == 0


@pytest.mark.slow
@given(st.integers(1, 8), st.sampled_from([1, 10, 9.99]), st.integers(0, 2**32))
def test_find_total_rows_keeps_the_middle_of_repeated_ordered_levels(repeat_count, step, seed):
    ranks = np.tile([1, 2, 3], repeat_count)
    y = np.random.default_rng(seed).normal(2 * ranks, 0.5).round()
    assert detect_totals(["poor", "average", "good"] * repeat_count, step * ranks, y) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "aggregate"), [("Total", np.sum), ("a", np.sum), ("Avg", np.mean)]
)
@given(row_count=st.integers(8, 40), seed=st.integers(0, 2**32))
def test_find_total_rows_detects_a_real_total(label, aggregate, row_count, seed):
    values = np.random.default_rng(seed).uniform(10, 99, (2, row_count)).round(2)
    columns = np.column_stack([values, aggregate(values, axis=1).round(2)])
    assert detect_totals(["a"] * row_count + [label], *columns) == [row_count]
