"""Detection of a table's header rows, column names and first data row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from slopelab.errors import SlopelabError
from slopelab.readers.patterns import find_valid_decimal_marks, is_missing, is_value

MAX_COLUMNS = 20_100  # the limit of a penalised fit, plus a margin for y and label columns
HEAD_ROWS = 200
MAX_BODY_SAMPLE_ROWS = 20
MAX_BODY_SAMPLE_CELLS = 10_000
YEAR_PATTERN = re.compile("(19|20)[0-9]{2}")

RawRow = Sequence[Any]  # strings, and in a workbook also numbers and dates


@dataclass(frozen=True)
class ColumnSpec:
    """A column of a table.

    Attributes
    ----------
    position : int
        Zero-based index of the column.
    names : tuple of str
        The primary name, then aliases from other header rows (yfinance writes three).
    components : tuple of ColumnSpec
        The columns that are joined into this one, as in Year+Month.
    is_categorical : bool
        Whether to read the column as labels regardless of its content, as C() specifies.
    """

    position: int
    names: tuple[str, ...]
    components: tuple[ColumnSpec, ...] = ()
    is_categorical: bool = False

    @property
    def name(self) -> str:
        """The primary name, or "column N" if the column has no header."""
        return self.names[0] if self.names else f"column {self.position + 1}"

    @property
    def positions(self) -> list[int]:
        """The positions of the components, or only `position` if the column has none."""
        return [spec.position for spec in self.components or [self]]


@dataclass(frozen=True)
class TableLayout:
    """The structure of a table, as detected from its first rows."""

    columns: list[ColumnSpec]  # excludes empty columns
    first_data_row: int  # zero-based
    skipped_rows: int  # the count of non-empty rows above the data
    width: int  # the cell count of a typical row, including trailing empty cells
    decimal: str | None  # the decimal mark of all unambiguous numbers, if they agree
    label_positions: tuple[int, ...] = ()  # columns that may hold row labels such as "Total"


def check_column_count(column_count: int) -> None:
    """Raise if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise SlopelabError(f"it has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}.")


def sample_body_rows(rows: Sequence[RawRow]) -> list[RawRow]:
    """Return the last few rows that contain a value, which are the least likely to be headers."""
    sample: list[RawRow] = []
    for row in reversed(rows):
        if any(map(is_value, row)):
            sample.append(row)
        has_enough_cells = len(sample) > 2 and sum(map(len, sample)) > MAX_BODY_SAMPLE_CELLS
        if len(sample) == MAX_BODY_SAMPLE_ROWS or has_enough_cells:
            break
    return sample


def stringify_row(row: RawRow) -> list[str]:
    """Return the cells as stripped strings, with integral floats formatted as integers."""
    return [
        repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
        for cell in row
    ]


def detect_layout(head_rows: Sequence[RawRow], requested_names: Sequence[str]) -> TableLayout:
    """Detect the layout from `head_rows`, the first rows of one table including any preamble."""
    check_column_count(max(map(len, head_rows), default=0))
    rows = list(map(stringify_row, head_rows))
    body_rows = sample_body_rows(rows)
    if not body_rows:
        raise SlopelabError("it has no rows of numbers or dates. Check that the export finished.")
    width = Counter(map(len, body_rows)).most_common(1)[0][0]
    column_samples = [
        [_get_cell(row, j) for row in body_rows if not is_missing(_get_cell(row, j))]
        for j in range(width)
    ]
    value_positions = [
        j
        for j, cells in enumerate(column_samples)
        if 2 * sum(map(is_value, cells)) >= len(cells) > 0
    ]

    data_start = _find_first_data_row(rows, value_positions)
    if _is_requested_year_header(rows, data_start, requested_names, width):
        data_start += 1
    header_rows = _select_header_rows(rows[:data_start], width)
    if header_rows:
        header_width = len(header_rows[0])
        if any(column_samples[header_width:]):
            raise SlopelabError(
                f"its header has {header_width} columns but its rows have {width}. Name every "
                "column, and quote numbers that contain the separator."
            )
        width = max(width, get_filled_width(header_rows[0]))

    text_positions = sorted(
        {j for j, cells in enumerate(column_samples) if cells} - set(value_positions)
    )
    return TableLayout(
        columns=_build_column_specs(rows, header_rows, data_start, width),
        first_data_row=data_start,
        skipped_rows=sum(map(any, rows[:data_start])),
        width=width,
        decimal=_detect_decimal_mark([cell for j in value_positions for cell in column_samples[j]]),
        label_positions=tuple(dict.fromkeys([0, *text_positions[:2]])),
    )


def get_filled_width(row: RawRow) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return max((j + 1 for j, cell in enumerate(row) if cell), default=0)


def _get_cell(row: RawRow, position: int) -> str:
    return row[position] if position < len(row) else ""


def _is_requested_year_header(
    rows: Sequence[RawRow], row_index: int, requested_names: Sequence[str], width: int
) -> bool:
    """Return whether the requested names such as 2001 first occur in the row at `row_index`."""
    # Such a name is too large to be a column position, so it must be in the header.
    years = {name for name in requested_names if name.isdecimal() and int(name) > max(width, 1000)}
    if not years or row_index >= len(rows):
        return False
    return years <= set(rows[row_index]) - set(chain(*rows[:row_index]))


def _build_column_specs(
    rows: Sequence[RawRow], header_rows: list[RawRow], data_start: int, width: int
) -> list[ColumnSpec]:
    specs = []
    for position in range(width):
        header_cells = [_get_cell(row, position) for row in header_rows]
        names = tuple(dict.fromkeys(cell for cell in header_cells if cell))
        if position == 0 and len(header_rows) > 2 and get_filled_width(rows[data_start - 1]) == 1:
            names = (rows[data_start - 1][0], *names)  # pandas gives the index name its own row
        if names or any(_get_cell(row, position) for row in rows[data_start:]):
            specs.append(ColumnSpec(position, names))
    return specs


def _detect_decimal_mark(cells: list[str]) -> str | None:
    candidates = map(find_valid_decimal_marks, cells)
    unambiguous_marks = {marks[0] for marks in candidates if len(marks) == 1}
    return unambiguous_marks.pop() if len(unambiguous_marks) == 1 else None


def _find_first_data_row(rows: Sequence[RawRow], value_positions: list[int]) -> int:
    """Return the index of the first data row, judged by the columns at `value_positions`."""

    def partition_cells(row: RawRow) -> tuple[list[str], list[str]]:
        """Return the values and the other non-missing cells."""
        cells = [_get_cell(row, j) for j in value_positions]
        cells = [cell for cell in cells if not is_missing(cell)]
        values = [cell for cell in cells if is_value(cell)]
        return values, [cell for cell in cells if not is_value(cell)]

    def has_only_values(row: RawRow) -> bool:
        values, texts = partition_cells(row)
        return not texts and len(values) >= min(2, len(value_positions))

    def has_only_titles_above(index: int) -> bool:
        return not any(get_filled_width(row) > 1 for row in rows[:index])

    def are_years(values: list[str]) -> bool:
        return all(map(YEAR_PATTERN.fullmatch, values))

    start = next((index for index, row in enumerate(rows) if has_only_values(row)), len(rows))
    # Store,2022,2023 is a header, unless the rows below have years in those columns too.
    if start < len(rows) and has_only_titles_above(start):
        values, _ = partition_cells(rows[start])
        columns_below = (
            [_get_cell(row, j) for row in rows[start + 1 :] if _get_cell(row, j)]
            for j in value_positions
        )
        if len(values) > 1 and are_years(values) and not any(map(are_years, columns_below)):
            return start + 1
    # Earlier rows are data too if they contain a value, even beside malformed cells.
    for index in reversed(range(start)):
        values, texts = partition_cells(rows[index])
        if has_only_titles_above(index):
            is_header = are_years(values) or len(texts) > len(values)
        else:
            # A code such as 10+ recurs in its column, unlike a column name or a unit.
            is_header = not values and not all(
                any(_get_cell(row, j) == _get_cell(rows[index], j) for row in rows[start:])
                for j in value_positions
                if _get_cell(rows[index], j) in texts
            )
        if texts and is_header:
            break
        if any(rows[index]):
            start = index
    return start


def _select_header_rows(rows_above: Sequence[RawRow], width: int) -> list[RawRow]:
    """Return the contiguous rows just above the data, with the likeliest row of names first."""
    header_rows: list[RawRow] = []
    for row in reversed(rows_above):
        if header_rows and (not any(row) or row[0].startswith("#")):
            break
        if any(row):
            header_rows.append(row)
    if width > 1 and all(len(row) == 1 for row in header_rows):
        return []  # only a title

    def count_names(row: RawRow) -> int:
        # Names are distinct, unlike tickers and groups, and are not parenthesized, unlike units.
        return len({cell for cell in row[:width] if cell and cell[0] not in "(["})

    return sorted(header_rows, key=count_names, reverse=True)
