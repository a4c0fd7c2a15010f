"""Reader for Excel and OpenDocument workbooks."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from slopelab.errors import SlopelabError
from slopelab.readers.cells import CellBlock, SourceTable, convert_python_cells, iter_body_rows
from slopelab.readers.formats.uncached_formulas import UncachedFormula, iter_uncached_formulas
from slopelab.readers.layout.header import HEAD_ROWS, RawRow, TableLayout, check_column_count
from slopelab.readers.layout.table_boundaries import LineRange, find_tables
from slopelab.settings.validation import make_unknown_name_error

DAY_MONTH_PATTERN = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
SPARSE_CHECK_MIN_COLUMNS = 4096
SPARSE_CHECK_MIN_CELLS = 2**20
ISOLATED_CELL_HINT = "If a stray cell lies far from the table, delete it: Ctrl+End goes there."
STDERR_DESCRIPTOR = 2


def open_workbook(
    path: Path, sheet_name: str | None, column_names: Sequence[str]
) -> Iterator[list[SourceTable]]:
    """Yield the tables of the sheet `sheet_name`, or of each sheet with the visible ones first."""
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheet_names = _select_sheet_names(workbook, sheet_name)
        for name in sheet_names:
            rows = _insert_uncached_formulas(_read_sheet_rows(workbook, name), path, name)
            yield [
                SourceTable(
                    replace(layout, decimal=None),  # typed cells imply no decimal mark for text
                    partial(_read_columns, rows, layout, line_range),
                    partial(_iter_numbered_rows, rows, line_range),
                    line_range,
                    name=name if len(sheet_names) > 1 else None,
                )
                for line_range, layout in find_tables(partial(enumerate, rows, 1), column_names)
            ]
    except CalamineError as error:
        raise SlopelabError(f"it is not a readable workbook ({error}). Save it again.") from None


def _select_sheet_names(workbook: CalamineWorkbook, sheet_name: str | None) -> list[str]:
    if sheet_name is None:
        sheets = sorted(
            workbook.sheets_metadata, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible
        )
        return [sheet.name for sheet in sheets]
    if sheet_name not in workbook.sheet_names:
        raise make_unknown_name_error("sheet", sheet_name, workbook.sheet_names)
    return [sheet_name]


def _read_sheet_rows(workbook: CalamineWorkbook, sheet_name: str) -> list[RawRow]:
    try:
        sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    except CalamineError as error:  # raised both for an oversized sheet and for a corrupt one
        raise SlopelabError(
            f"its sheet {sheet_name!r} is not readable ({error}). {ISOLATED_CELL_HINT} "
            "If not, save it again."
        ) from None
    if sheet.start is None:
        return []
    rows: list[RawRow] = []
    try:
        with _suppress_native_stderr():
            for row in sheet.iter_rows(preserve_errors=True):
                rows.append([cell.value if type(cell) is CellError else cell for cell in row])
                if len(rows) == min(HEAD_ROWS, sheet.height):
                    _check_sheet_density(rows, sheet.width, sheet.height)
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # PyO3's class is not importable
            raise
        line = len(rows) + 1
        raise SlopelabError(f"line {line} has a date that is out of range. Correct it.") from None
    padding = [""] * sheet.start[1]  # so that positions are relative to column A
    return [[*padding, *row] for row in rows] if padding else rows


def _check_sheet_density(head_rows: list[RawRow], width: int, height: int) -> None:
    """Reject a large sparse sheet: rows are dense, so one distant cell adds millions of cells."""
    is_large = width > SPARSE_CHECK_MIN_COLUMNS and width * height > SPARSE_CHECK_MIN_CELLS
    if is_large and all(2 * row.count("") > width for row in head_rows):
        raise SlopelabError(f"it has {width:,} columns, and most are empty. {ISOLATED_CELL_HINT}")


def _insert_uncached_formulas(rows: list[RawRow], path: Path, sheet_name: str) -> list[RawRow]:
    """Return `rows`, padded as needed, with a placeholder for each formula without a value."""
    formulas = list(iter_uncached_formulas(path, sheet_name))
    if not formulas:
        return rows
    row_indices, positions, _ = zip(*formulas, strict=True)
    width = max([max(positions) + 1, *map(len, rows)])
    check_column_count(width)
    extra_rows: list[RawRow] = [[]] * (max(row_indices) + 1 - len(rows))
    padded_rows = [list(row) + [""] * (width - len(row)) for row in rows + extra_rows]
    for row_index, position, placeholder in formulas:
        padded_rows[row_index][position] = placeholder
    return list(padded_rows)


@contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    """Redirect the stderr file descriptor, to which Rust writes panic messages directly."""
    saved_descriptor = os.dup(STDERR_DESCRIPTOR)
    try:
        with Path(os.devnull).open("w") as null_device:
            os.dup2(null_device.fileno(), STDERR_DESCRIPTOR)
            yield
    finally:
        os.dup2(saved_descriptor, STDERR_DESCRIPTOR)
        os.close(saved_descriptor)


def _iter_numbered_rows(rows: list[RawRow], line_range: LineRange) -> Iterator[tuple[int, RawRow]]:
    return line_range.filter_rows(enumerate(rows, 1))


def _read_columns(
    rows: list[RawRow],
    layout: TableLayout,
    line_range: LineRange,
    positions: list[int],
    is_verbatim: bool,
) -> list[CellBlock]:
    numbered_rows = _iter_numbered_rows(rows, line_range)
    body_rows = list(iter_body_rows(numbered_rows, layout, line_range, is_verbatim))
    columns = []
    for position in positions:
        cells = [row[position] for _, row in body_rows]
        if is_verbatim:
            cells = ["" if type(cell) is UncachedFormula else cell for cell in cells]
        else:
            _reject_swapped_dates(cells, position)
            _reject_uncached_formulas(cells)
        columns.append(convert_python_cells(cells))
    return [CellBlock(columns, np.array([line for line, _ in body_rows], int))]


def _reject_uncached_formulas(cells: RawRow) -> None:
    for cell in cells:
        if type(cell) is UncachedFormula:
            raise SlopelabError(
                f"cell {cell.address} holds a formula with no saved value. Open the workbook in a "
                "spreadsheet program and save it, which evaluates its formulas."
            )


def _reject_swapped_dates(cells: RawRow, position: int) -> None:
    """Reject a column that a spreadsheet imported with the wrong order of day and month.

    A spreadsheet that expects month first converts 02/06 to 6 February and leaves 13/06 as text.
    """
    text_dates = (cell for cell in cells if isinstance(cell, str) and DAY_MONTH_PATTERN.match(cell))
    text_date = next(text_dates, None)
    if text_date is None:
        return
    days = [cell.day for cell in cells if isinstance(cell, date)]
    if days and max(days) <= 12:
        raise SlopelabError(
            f"column {position + 1} mixes dates with text such as {text_date!r}, so the "
            "spreadsheet has probably swapped days and months. Use the original file."
        )
