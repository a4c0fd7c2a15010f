"""Tests for workbooks."""

import datetime as dt

import openpyxl
import pandas as pd
import pytest
from pytest import approx

from tests.readers.support import (
    DATES,
    PRICES,
    get_dropped_lines,
    read_metadata,
)
from tests.support import run_shell


def write_workbook(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save("a.xlsx")
    return workbook


def write_workbook_with_cells(**cells):
    workbook = openpyxl.Workbook()
    for row in [("x", "y"), *((x, 2 * x + x % 3) for x in range(20))]:
        workbook.active.append(row)
    for address, value in cells.items():
        workbook.active[address] = value
    workbook.save("a.xlsx")
    return "a.xlsx", "--x=x", "--y=y"


def test_run_rejects_swapped_days_and_months(run_untracked):
    days = [dt.date(2024, 11, 1), dt.date(2024, 12, 1), "13/01/2024"]
    pd.DataFrame({"day": days, "y": [1, 2, 3]}).to_excel("a.xlsx", index=False)
    assert "swapped days and months" in run_untracked("a.xlsx").error


def test_run_drops_na_cells_and_rejects_other_error_cells(run_untracked):
    write_workbook(["x", "y"], [1, 2], [2, "#N/A"], [3, 6], [4, 8])
    assert run_untracked("a.xlsx").json["rows"]["dropped"] == 1
    write_workbook(["x", "y"], [1, 2], [2, "#DIV/0!"], [3, 6], [4, 8])
    assert "line 3, column 'y': '#DIV/0!'" in run_untracked("a.xlsx").error


@pytest.mark.slow
@pytest.mark.parametrize("serial_number", [3e6, 1e9, 1e15, 1e20, -1e20, 1e300])
def test_run_rejects_an_out_of_range_date_cell(serial_number):
    workbook = write_workbook(["x", "y"], *zip(DATES, PRICES, strict=True), [serial_number, 5])
    workbook.active["A8"].number_format = "yyyy-mm-dd"
    workbook.save("a.xlsx")
    (error,) = run_shell("slopelab run a.xlsx tracking=none", should_fail=True).splitlines()
    assert "line 8" in error


def test_reader_preserves_lines_and_positions_of_an_offset_table(run_untracked):
    write_workbook([], [], [None, "x", "y"], [None, 1, 2], [None, 2, None], [None, 3, 6])
    assert get_dropped_lines(read_metadata("a.xlsx", x="2", y="3")) == [5]


def test_run_joins_typed_date_and_time_columns(run_untracked):
    write_workbook(
        ["Date", "Time", "y"], *([DATES[0], dt.time(hour), hour] for hour in (0, 6, 12, 18))
    )
    assert run_untracked("a.xlsx", "--x", "Date+Time").json["theta"] == approx([0, 24], abs=1e-7)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"XFD1048576": "oops"}, "stray cell"),
        ({"B5": "=A5*2"}, "cell B5 holds a formula with no saved value"),
        ({f"B{line}": f"=A{line}*2" for line in range(2, 22)}, "cell B2 holds a formula"),
    ],
)
def test_run_rejects_a_sparse_sheet_or_an_uncached_formula(run_untracked, cells, message):
    assert message in run_untracked(*write_workbook_with_cells(**cells)).error


@pytest.mark.slow
def test_run_ignores_an_isolated_cell_in_a_small_sheet(run_untracked):
    assert run_untracked(*write_workbook_with_cells(XFD30="oops")).json["rows"]["train"] == 20


def test_run_ignores_uncached_formulas_in_totals_and_unused_columns(run_untracked):
    unused_cells = {"C1": "z"} | {f"C{line}": f"=A{line}*2" for line in range(2, 22)}
    arguments = write_workbook_with_cells(A22="Total", B22="=SUM(B2:B21)", **unused_cells)
    assert run_untracked(*arguments).json["rows"]["train"] == 20
