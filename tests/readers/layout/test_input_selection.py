"""Tests for input selection."""

from tests.readers.support import (
    make_survey,
    read_frame,
)


def test_wildcard_excludes_an_index_column_only_if_its_values_are_unique():
    frame = make_survey(0, ["a"], is_discrete=True).rename(columns={"x": "price index"})
    assert read_frame(frame.assign(index=range(60)), x="*").rows.input_names == ("price index",)
