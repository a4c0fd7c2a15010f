"""Tests for opening files of each format."""

from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from pytest import approx

from tests.readers.support import (
    CLEAN_CSV,
    DATES,
    EXPECTED_THETA,
    PRICES,
    get_dropped_lines,
    read_metadata,
    write_file,
)
from tests.support import run_shell


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_run_rejects_a_corrupt_binary_file(run_untracked, name):
    assert "Save it again" in run_untracked(write_file(b"PK\x03\x04 and no more", name)).error


def test_run_rejects_invalid_columns_and_paths(run_untracked):
    assert (
        "Its columns: 1 'Date', 2 'Close'"
        in run_untracked(write_file(CLEAN_CSV), "--y", "Open").error
    )
    assert "selected twice" in run_untracked("prices.csv", "--x", "2", "--y", "close").error
    assert "not a file" in run_untracked("elsewhere.csv").error


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["columns", "bytes", "degree"])
def test_run_rejects_oversized_input_under_a_memory_limit(limit):
    write_file(CLEAN_CSV if limit == "degree" else ("1," * 25_000 + "\n") * 3)
    if limit == "bytes":
        with Path("prices.csv").open("wb") as file:
            file.write(CLEAN_CSV.encode() + b"1" * 10**6)
            file.truncate(8 * 2**30)  # sparse, so it uses no disk space
    degree = "degree=1000000" if limit == "degree" else ""
    output = run_shell(f"ulimit -d 1000000; slopelab run prices.csv {degree}", should_fail=True)
    assert limit in output
    assert len(output.splitlines()) == 1


def test_run_reads_excel_and_parquet_files(run_untracked):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("June")
    for row in (
        ["Prices"],
        [],
        ["Date", "Close"],
        *zip(DATES, PRICES, strict=True),
        [DATES[0], None],
    ):
        sheet.append(row)
    workbook.save("a.XLSX")
    frame = pd.DataFrame({"Close": PRICES}, pd.DatetimeIndex(DATES, name="Date", tz="Asia/Tokyo"))
    frame.to_parquet("a.parquet")
    assert get_dropped_lines(read_metadata("a.XLSX")) == [10]
    assert "Choices: Sheet, June" in run_untracked("a.XLSX", "--sheet", "July").error
    for name in ("a.XLSX", "a.parquet"):
        assert run_untracked(name).json["theta"] == approx(EXPECTED_THETA)
