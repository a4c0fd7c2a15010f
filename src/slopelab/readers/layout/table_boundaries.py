"""Detection of the line range of each table in a file or sheet, and of its footnotes."""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from slopelab.errors import SlopelabError
from slopelab.readers.layout.header import (
    HEAD_ROWS,
    YEAR_PATTERN,
    RawRow,
    TableLayout,
    detect_layout,
    stringify_row,
)
from slopelab.readers.patterns import find_valid_decimal_marks, is_missing, is_value

FOOTNOTE_PATTERN = re.compile(
    r"(?i)(source|note|footnote|generated|updated)s?\b[a-z ]*(:|$)|[*©†]|# "
)
TAIL_ROWS = 200  # the last rows of a table that are searched for footnotes


@dataclass(frozen=True)
class LineRange:
    """The inclusive, one-based line range of a table, with its preamble and footnotes."""

    first: int = 1
    footnote_start: int = sys.maxsize  # the first footnote line after the last data row
    last: int = sys.maxsize

    @property
    def line_count(self) -> int:
        """The number of lines, excluding footnotes."""
        return min(self.last + 1, self.footnote_start) - self.first

    def filter_rows(
        self, numbered_rows: Iterable[tuple[int, RawRow]]
    ) -> Iterator[tuple[int, RawRow]]:
        """Yield the `(line_number, row)` pairs within the range."""
        for line, row in numbered_rows:
            if line > self.last:
                return
            if line >= self.first:
                yield line, row


def is_blank(row: RawRow) -> bool:
    """Return whether every cell is an empty or whitespace-only string."""
    for cell in row:  # noqa: SIM110 (called for every row; a generator is four times as slow)
        if type(cell) is not str or cell.strip():
            return False
    return True


def find_tables(
    iter_rows: Callable[[], Iterable[tuple[int, RawRow]]], requested_names: Sequence[str]
) -> list[tuple[LineRange, TableLayout]]:
    """Return each table's range and layout. `iter_rows` restarts from line 1 on each call."""
    tables = []
    failures = []
    for line_range in find_line_ranges(iter_rows()):
        head = islice(line_range.filter_rows(iter_rows()), HEAD_ROWS)
        try:
            rows = [row for line, row in head if line < line_range.footnote_start]
            tables.append((line_range, detect_layout(rows, requested_names)))
        except SlopelabError as error:
            failures.append((line_range.line_count, error))
    # An error in a ragged preamble is ignored, but an error in the largest table is not.
    for line_count, layout_error in failures:
        if all(line_count > line_range.line_count for line_range, _ in tables):
            raise layout_error
    return tables


def find_line_ranges(numbered_rows: Iterable[tuple[int, RawRow]]) -> list[LineRange]:
    """Split the rows into tables. A table starts after a blank or comment line, with a header."""
    line_ranges = []
    table_start = 1
    gap_line = 0  # the first blank or comment line since the last data row, or 0
    has_seen_values = False
    tail_rows: deque[tuple[int, RawRow]] = deque(maxlen=TAIL_ROWS)
    pending_rows: list[tuple[int, RawRow]] = []  # after `gap_line`, not yet assigned to a table
    for line, row in numbered_rows:
        if is_blank(row):
            if has_seen_values and not gap_line:
                gap_line = line
            continue
        is_comment = type(row[0]) is str and row[0].startswith("#") and not _has_values(row)
        if is_comment and has_seen_values and not gap_line:
            gap_line = line
        if not gap_line:
            has_seen_values = has_seen_values or _has_values(row)
            tail_rows.append((line, row))
            continue
        pending_rows.append((line, row))
        if _has_values(row) and not _is_year_header(row) and not _has_footnote_marker(row):
            if any(_is_header_of(candidate, row) for _, candidate in pending_rows[:-1]):
                line_ranges.append(
                    _build_line_range(table_start, gap_line - 1, tail_rows, gap_line)
                )
                table_start = gap_line
            tail_rows.extend(pending_rows)
            pending_rows = []
            gap_line = 0
    tail_rows.extend(pending_rows)
    if has_seen_values:
        last_line, _ = tail_rows[-1]
        line_ranges.append(_build_line_range(table_start, last_line, tail_rows, gap_line))
    return line_ranges


def _has_values(row: RawRow) -> bool:
    return any(map(is_value, stringify_row(row)))


def _has_row_label(row: RawRow) -> bool:
    return not is_value(stringify_row(row)[0])


def _has_footnote_marker(row: RawRow) -> bool:
    return bool(FOOTNOTE_PATTERN.match(str(row[0])))


def _is_year_header(row: RawRow) -> bool:
    cells = [cell for cell in stringify_row(row) if not is_missing(cell)]
    values = list(filter(is_value, cells))
    return len(cells) > len(values) > 2 and all(map(YEAR_PATTERN.fullmatch, values))


def _is_header_of(row: RawRow, data_row: RawRow) -> bool:
    """Return whether `row` is a header. Text only above text is a row with missing values."""
    filled_positions = {j for j, cell in enumerate(stringify_row(row)) if not is_missing(cell)}
    is_above_value = any(j in filled_positions for j, _ in _get_value_signature(data_row))
    return _is_year_header(row) or (
        len(filled_positions) > 1 and is_above_value and not _has_values(row)
    )


def _get_value_signature(row: RawRow) -> set[tuple[int, bool]]:
    """Return `(position, is_number)` for each value in `row`."""
    return {
        (position, bool(find_valid_decimal_marks(cell)))
        for position, cell in enumerate(stringify_row(row))
        if is_value(cell)
    }


def _build_line_range(
    first_line: int, last_line: int, tail_rows: deque[tuple[int, RawRow]], gap_line: int
) -> LineRange:
    """Return a table's range, locating its footnotes by a backward search of `tail_rows`."""

    def is_footnote(line: int, row: RawRow) -> bool:
        if not _has_footnote_marker(row):
            return False
        if 0 < gap_line <= line or ":" in row[0]:
            return True
        # A marker such as "note" or "**" is a row label if the row resembles the data rows.
        labelled_rows = [
            other for _, other in tail_rows if _has_values(other) and _has_row_label(other)
        ]
        signature = _get_value_signature(row)
        if not signature:
            return all(other[0] != row[0] for other in labelled_rows)
        similar_count = sum(signature <= _get_value_signature(other) for other in labelled_rows)
        return 2 * similar_count < len(tail_rows) - 1

    trailing_rows: list[tuple[int, RawRow]] = []
    for line, row in reversed(tail_rows):
        value_count = len(_get_value_signature(row))
        if value_count > 1 or (value_count == 1 and not is_footnote(line, row)):
            break
        trailing_rows.append((line, row))
    else:
        return LineRange(first_line, last=last_line)

    last_data_row = row
    has_row_label = _has_row_label(last_data_row)
    for line, row in reversed(trailing_rows):
        if is_missing(stringify_row(row)[0]):
            continue
        # Below labelled rows, a label in a row of equal length may be a row with missing values.
        if not has_row_label or len(row) != len(last_data_row) or is_footnote(line, row):
            return LineRange(first_line, footnote_start=line, last=last_line)
    return LineRange(first_line, last=last_line)
