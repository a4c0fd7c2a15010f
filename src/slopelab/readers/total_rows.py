"""Detection of the total rows in a scan, including totals of rows that a filter excludes."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from slopelab.data.arrays import Array, take_line_numbers
from slopelab.errors import SlopelabError
from slopelab.readers.cells import ParsedColumn
from slopelab.readers.column_parser import ColumnParser
from slopelab.readers.column_reader import ColumnReader
from slopelab.readers.layout.header import ColumnSpec
from slopelab.readers.layout.totals import find_total_rows
from slopelab.readers.scanning import ScanResult, TableScanner


def detect_total_rows(
    scanner: TableScanner,
    scan: ScanResult,
    readers: list[ColumnReader],
    columns: list[ParsedColumn],
) -> tuple[Array, Array]:
    """Return the row indices of the totals and of the suspected totals in `scan`."""
    total_rows, suspected_rows = find_total_rows(scan.total_labels, columns)
    if scanner.filters and len(suspected_rows):
        with suppress(SlopelabError):  # the excluded rows need not be parsable
            new_readers = [replace(reader) for reader in readers]
            unfiltered = TableScanner(scanner.table).scan_columns(new_readers, new_readers)
            unfiltered_totals, _ = find_total_rows(unfiltered.total_labels, unfiltered.columns)
            total_lines = take_line_numbers(unfiltered.line_numbers, unfiltered_totals)
            is_total = np.isin(take_line_numbers(scan.line_numbers, suspected_rows), total_lines)
            return np.union1d(total_rows, suspected_rows[is_total]), suspected_rows[~is_total]
    return total_rows, suspected_rows


def reject_inline_labels(
    parser: ColumnParser,
    specs: list[ColumnSpec],
    columns: list[ParsedColumn],
    suspected_rows: Array,
) -> None:
    """Raise if an unconfirmed total has its label in a column of values, and has any value."""
    for spec, column in zip(specs, columns, strict=True):
        for row in np.intersect1d(column.total_row_indices, suspected_rows).astype(int):
            if any(not np.isnan(other.values[row]) for other in columns):
                location = parser.format_location(int(parser.line_numbers[row]))
                raise SlopelabError(
                    f"{location}, column {spec.name!r} has text instead of a value, and the row is "
                    "not a total of the others. Correct it, or name the text with --missing."
                )
