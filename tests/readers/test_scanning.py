"""Tests for blockwise reading and columns that are spooled to disk."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from slopelab.data import spool
from slopelab.readers.formats import delimited
from tests.readers.support import (
    DATE_COLUMNS,
    ROW_COUNT,
    SIZE_COLUMNS,
    make_sales,
    read_metadata_or_error,
    replace_cells,
)


def format_dates(frame, date_format):
    return frame.assign(when=frame["when"].dt.strftime(date_format))


def append_total(frame):
    total = {"region": "Total", "size": frame["size"].sum(), "price": frame["price"].sum()}
    return pd.concat([frame, pd.DataFrame([total])])


BLOCKWISE_CASES = {
    "every column": (lambda frame: frame, {"x": "*", "y": "price"}),
    "shuffled, with ties": (
        lambda frame: format_dates(frame, "%Y-%m-%d").sample(frac=1, random_state=0),
        DATE_COLUMNS,
    ),
    "a late day settles the order": (
        lambda frame: format_dates(frame, "%d/%m/%Y %H:%M"),
        DATE_COLUMNS,
    ),
    "two-digit years": (lambda frame: format_dates(frame, "%d %b %y"), DATE_COLUMNS),
    "packed dates": (lambda frame: format_dates(frame, "%Y%m%d"), DATE_COLUMNS),
    "offsets": (
        lambda frame: frame.assign(
            when=frame["when"].dt.tz_localize("UTC").dt.tz_convert("America/Denver")
        ),
        DATE_COLUMNS,
    ),
    "empty at first": (
        lambda frame: replace_cells(format_dates(frame, "%F"), slice(0, 99), "when", None),
        DATE_COLUMNS,
    ),
    "a line break in a cell": (
        lambda frame: replace_cells(frame, 400, "region", "E\nU"),
        SIZE_COLUMNS,
    ),
    "a total": (append_total, SIZE_COLUMNS),
    "a total over a level called average": (
        lambda frame: append_total(replace_cells(frame, slice(100, 450), "region", "average")),
        SIZE_COLUMNS,
    ),
    "levels that look missing": (
        lambda frame: frame.assign(
            region=np.repeat(["Na", "-", "Nat", "K", "Ca", "+"], ROW_COUNT // 6)
        ),
        {"x": "region", "y": "price"},
    ),
    "where": (lambda frame: frame, SIZE_COLUMNS | {"where": ("region=NA", "size>2")}),
    "roles": (lambda frame: frame, DATE_COLUMNS | {"by": "region", "weights": "size"}),
    "a late typo": (
        lambda frame: replace_cells(frame.astype(str), 555, "price", "1.2.3"),
        SIZE_COLUMNS,
    ),
    "an open order": (lambda frame: format_dates(frame[:250], "%d/%m/%Y %H:%M"), DATE_COLUMNS),
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("case", BLOCKWISE_CASES)
def test_blockwise_read_matches_a_single_block_read(use_small_blocks, case, suffix):
    transform, options = BLOCKWISE_CASES[case]
    path = f"a.{suffix}"
    getattr(transform(make_sales()), f"to_{suffix}")(path, index=False)
    expected, is_in_memory = read_metadata_or_error(path, **options)
    assert is_in_memory is (None if case in ("a late typo", "an open order") else True)
    use_small_blocks()
    assert read_metadata_or_error(path, **options) == (
        expected,
        None if is_in_memory is None else False,
    )


@pytest.mark.parametrize("trailer", ["Source: a survey\n", "\nregion,stores\nEU,4\nUS,7\n"])
def test_blockwise_read_excludes_content_after_a_long_table(use_small_blocks, monkeypatch, trailer):
    Path("a.csv").write_text(make_sales().to_csv(index=False) + trailer)
    expected, _ = read_metadata_or_error("a.csv", **DATE_COLUMNS)
    use_small_blocks()
    monkeypatch.setattr(delimited, "HEAD_BYTES", 2000)
    assert read_metadata_or_error("a.csv", **DATE_COLUMNS) == (expected, False)
    assert expected[0].row_count == ROW_COUNT


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "--x when split=0.2 report=true",
        "--x size --x region split=0.2 target=log report=true",
        "--x size --by region",
        "--x size --cluster region",
        "--x size loss=huber",
        "--x size optimizer=sgd",
        "--x when horizon=3",
        "--x size -m degree=1,2",
    ],
)
def test_run_on_spooled_columns_matches_the_run_in_memory(run_cli, use_small_blocks, arguments):
    make_sales().to_parquet("a.parquet")
    report_options = [] if "report" in arguments else ["report=false"]
    command = ["run", "a.parquet", "--json", "tracking=none", "--y", "price", *arguments.split()]
    expected = run_cli(*command, *report_options).json
    use_small_blocks()
    assert run_cli(*command, *report_options).json == expected


def test_spooled_column_supports_array_indexing(use_small_blocks):
    use_small_blocks()
    values, column_spool = np.arange(5000.0), spool.Spool()
    for block in np.array_split(values, 7):
        column_spool.append("a", block)
    column = column_spool.pop_column("a")
    indices = np.array([4999, 0, -2, 7, 7])
    for key in (-1, slice(3, 4000, 5), slice(None, None, -3), slice(9, 9), indices, values > 70):
        assert np.array_equal(column[key], values[key])
    assert np.array_equal(pickle.loads(pickle.dumps(column[10::2][5:])), values[20::2])
