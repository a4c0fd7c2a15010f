"""Tests for format inference across blocks."""

import pandas as pd
import pytest
from pytest import approx

from tests.readers.support import (
    DATE_COLUMNS,
    ROW_COUNT,
    make_sales,
    read_metadata_or_error,
    write_file,
)


@pytest.mark.slow
def test_run_resolves_ambiguous_formats_from_the_last_row(run_untracked):
    content = "x,y\n" + '01/02/2024,"1,000"\n' * 80_000 + '13/02/2024,"1,012.0"\n'
    assert run_untracked(write_file(content)).json["theta"] == approx([1000, 1])


def test_reader_rejects_blocks_with_different_date_orders(use_small_blocks):
    days = pd.date_range("2021-03-13", periods=10).repeat(ROW_COUNT // 20)
    when = [*days.strftime("%d/%m/%Y"), *days.strftime("%m/%d/%Y")]
    make_sales().assign(when=when).to_csv("a.csv", index=False)
    use_small_blocks()
    assert "is not a date like the others" in read_metadata_or_error("a.csv", **DATE_COLUMNS)[0]
