"""Transposition of a wide-format table, which has one column for each period."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np

from slopelab.data.names import match_name
from slopelab.data.rows import format_line_numbers
from slopelab.errors import SlopelabError
from slopelab.readers.cells import CellBlock, SourceTable, convert_python_cells
from slopelab.readers.layout.header import HEAD_ROWS, ColumnSpec, RawRow, TableLayout, stringify_row
from slopelab.readers.patterns import find_valid_decimal_marks, is_date, is_missing, is_value

YEAR_HEADER_PATTERN = re.compile(r"(?:FY|YR|[XY])? ?((?:1[5-9]|2[01])[0-9]{2})(?: \[YR[0-9]{4}\])?")
PERIOD_ALIASES = ("year", "date", "period", "month", "quarter", "time")


def transpose_wide_table(table: SourceTable, row_label: str) -> SourceTable | None:
    """Return a table of two columns: the periods and the row labelled `row_label`.

    Return None if `table` has no header of periods or no such row.
    """
    rows = iter(table.iter_rows())
    for _, header in islice(rows, HEAD_ROWS):
        periods = _find_periods(header)
        if len(set(periods.values())) >= max(3, len(header) / 3):
            break
    else:
        return None
    label_positions = [j for j in range(len(header)) if j not in periods]
    matches = [
        (line, row)
        for line, row in rows
        if match_name(row_label, _get_labels(row, label_positions))
    ]
    if not matches:
        return None
    if len(matches) > 1:
        lines = format_line_numbers([line for line, _ in matches])
        raise SlopelabError(
            f"several rows have the label {row_label!r}: {lines}. Give --y a unique row label."
        )
    line, row = matches[0]
    period_name = "year" if all(map(str.isdigit, periods.values())) else "date"
    specs = [ColumnSpec(0, (period_name, *PERIOD_ALIASES)), ColumnSpec(1, (row_label,))]
    columns = [list(periods.values()), [row[j] if j < len(row) else "" for j in periods]]

    def read_columns(positions: list[int], is_verbatim: bool) -> list[CellBlock]:
        selected = [convert_python_cells(columns[position]) for position in positions]
        return [CellBlock(selected, np.full(len(periods), line))]

    layout = TableLayout(
        specs, first_data_row=0, skipped_rows=0, width=0, decimal=table.layout.decimal
    )
    return replace(table, layout=layout, read_columns=read_columns)


def _find_periods(header: RawRow) -> dict[int, str]:
    """Return the year or date in each header cell that has one, keyed by position."""
    periods = {}
    for position, cell in enumerate(stringify_row(header)):
        if match := YEAR_HEADER_PATTERN.fullmatch(cell):
            periods[position] = match[1]
        elif is_date(cell) and not find_valid_decimal_marks(cell):
            periods[position] = cell
    return periods


def _get_labels(row: RawRow, positions: list[int]) -> list[str]:
    cells = stringify_row([row[j] for j in positions if j < len(row)])
    return [cell for cell in cells if not is_missing(cell) and not is_value(cell)]
