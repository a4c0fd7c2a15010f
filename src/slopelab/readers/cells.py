"""Format-independent containers for tables, blocks of cells and parsed columns."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slopelab.data.arrays import DATE_DTYPE, Array
from slopelab.diagnostics import Diagnostic
from slopelab.errors import SlopelabError
from slopelab.readers.arrow import ArrowArray, build_string_array, mask_with_null
from slopelab.readers.layout.header import RawRow, TableLayout, stringify_row
from slopelab.readers.layout.table_boundaries import LineRange, is_blank

READ_BLOCK_CELLS = 2**21
CHUNK_ROWS = 2**12


class MixedCells(NamedTuple):
    """A workbook column in which some cells are typed and the rest are text."""

    text: ArrowArray  # all cells as text
    values: Array  # the typed numbers or dates, with NaN or NaT for the other cells


@dataclass(frozen=True)
class CellBlock:
    """The unparsed cells of selected columns, for consecutive rows."""

    columns: list[ArrowArray | MixedCells]
    line_numbers: range | Array  # one-based, as in a text editor or a spreadsheet

    def mask_from_line(self, line: int) -> CellBlock:
        """Return the block with null text in `line` and all later lines."""
        if not len(self.line_numbers) or self.line_numbers[-1] < line:
            return self
        mask = np.arange(len(self.line_numbers)) >= bisect_left(self.line_numbers, line)
        columns = [
            MixedCells(mask_with_null(cells.text, mask), cells.values)
            if isinstance(cells, MixedCells)
            else mask_with_null(cells, mask)
            for cells in self.columns
        ]
        return CellBlock(columns, self.line_numbers)


@dataclass(frozen=True)
class ParsedColumn:
    """A column of numbers, dates or label codes.

    Attributes
    ----------
    values : array of shape (row_count,)
        NaN or NaT where a value is missing.
    utc_offsets : array of shape (row_count,), optional
        The offset of each local time from UTC.
    diagnostic : Diagnostic, optional
        Reports how the column was parsed. `collect_column_diagnostics` adds the column's name.
    total_row_indices : sequence of int
        The rows that have a label such as "Total" instead of a value.
    labels : sequence of str
        For a text column, the labels that `values` index. Empty for other columns.
    """

    values: Array
    utc_offsets: Array | None = None
    diagnostic: Diagnostic | None = None
    total_row_indices: Sequence[int] = ()
    labels: Sequence[str] = ()


@dataclass
class Dialect:
    """A file's formatting, which resolves ambiguous columns. Unambiguous columns update it."""

    separator: str = ","
    decimal: str | None = None
    date_order: str | None = None
    reference_date: np.datetime64 | None = None  # a training date, to resolve two-digit years


@dataclass(frozen=True)
class SourceTable:
    """A table in an opened file or a data frame.

    Attributes
    ----------
    read_columns : callable
        `read_columns(positions, is_verbatim)` returns one or more blocks of those columns. With
        `is_verbatim`, they include every row and the original text of each cell.
    iter_rows : callable
        Returns `(line_number, row)` pairs, including the preamble and the header.
    name : str, optional
        The sheet's name, if it was selected automatically from several.
    line_count : int, optional
        The number of the last line, for a source that is read in blocks.
    find_blank_lines : callable
        Returns the subset of line numbers that are empty in every column. Those are not rows, so
        they are not counted as dropped.
    file_offsets : tuple of (int, str)
        For concatenated files, the count of preceding lines and the name of each file.
    charsets : tuple of str
        The non-Unicode charsets that were used for decoding.
    """

    layout: TableLayout
    read_columns: Callable[[list[int], bool], Iterable[CellBlock]]
    iter_rows: Callable[[], Iterable[tuple[int, RawRow]]]
    line_range: LineRange = LineRange()
    separator: str = ","
    name: str | None = None
    line_count: int | None = None
    find_blank_lines: Callable[[set[int]], set[int]] = lambda lines: set()
    file_offsets: tuple[tuple[int, str], ...] = ()
    charsets: tuple[str, ...] = ()

    def split_lines_by_file(
        self, line_numbers: range | Array, default_name: str
    ) -> list[tuple[str, Array]]:
        """Convert ascending `line_numbers` to `(file_name, line_numbers_in_that_file)` pairs."""
        offsets, names = zip(*(self.file_offsets or [(0, default_name)]), strict=True)
        split_indices = np.searchsorted(line_numbers, offsets[1:], "right")
        lines_by_file = np.split(np.asarray(line_numbers), split_indices)
        return [
            (name, lines - offset)
            for name, offset, lines in zip(names, offsets, lines_by_file, strict=True)
            if len(lines)
        ]


def get_read_block_rows(column_count: int) -> int:
    """Return the row count of a block of about `READ_BLOCK_CELLS` cells."""
    return max(READ_BLOCK_CELLS // max(column_count, 2), 1)


def iter_body_rows(
    numbered_rows: Iterable[tuple[int, RawRow]],
    layout: TableLayout,
    line_range: LineRange,
    is_verbatim: bool,
) -> Iterator[tuple[int, RawRow]]:
    """Yield the rows below the header, padded to `layout.width`."""
    width = layout.width
    column_count = layout.columns[-1].position + 1
    for line, row in islice(numbered_rows, layout.first_data_row, None):
        if line >= line_range.footnote_start:
            if not is_verbatim:
                return
        elif len(row) > width and not is_blank(row[width:]):
            raise SlopelabError(
                f"line {line} has {len(row)} fields, but the table has {column_count} columns. "
                "Quote any value that contains the separator."
            )
        if not is_blank(row) or (is_verbatim and (len(row) > 1 or column_count == 1)):
            yield line, row if len(row) >= width else list(row) + [""] * (width - len(row))


def iter_cell_blocks(
    numbered_rows: Iterator[tuple[int, RawRow]], positions: list[int]
) -> Iterator[CellBlock]:
    """Yield at least one block of the columns at `positions`, from rows of text."""
    block_size = get_read_block_rows(len(positions))
    while True:
        chunks_by_column: list[list[ArrowArray]] = [[] for _ in positions]
        line_chunks = [np.empty(0, int)]
        block_rows = islice(numbered_rows, block_size)
        while batch := list(islice(block_rows, CHUNK_ROWS)):
            line_chunks.append(np.array([line for line, _ in batch]))
            for chunks, position in zip(chunks_by_column, positions, strict=True):
                chunks.append(build_string_array([row[position] for _, row in batch]))
        columns = [pa.chunked_array(chunks, pa.string()) for chunks in chunks_by_column]
        line_numbers = np.concatenate(line_chunks)
        yield CellBlock(columns, line_numbers)
        if len(line_numbers) < block_size:
            return


def convert_python_cells(cells: RawRow) -> ArrowArray | MixedCells:
    """Convert Python objects to text, and also to numbers or dates, whichever are more frequent."""
    text = pa.chunked_array([build_string_array(stringify_row(cells))])
    numbers: list[Any] = [cell if isinstance(cell, float | int) else None for cell in cells]
    dates = [cell if isinstance(cell, date) else None for cell in cells]
    number_count = len(cells) - numbers.count(None)
    if len(cells) - dates.count(None) > number_count:
        # NumPy parses ISO strings ten times as fast as it converts date objects.
        iso_dates = [None if value is None else value.isoformat() for value in dates]
        return MixedCells(text, np.array(iso_dates, DATE_DTYPE))
    return MixedCells(text, np.array(numbers, float)) if number_count else text


def cast_to_text(cells: ArrowArray | MixedCells) -> ArrowArray:
    """Return cells of any type as an Arrow string array."""
    if isinstance(cells, MixedCells):
        return cells.text
    if pa.types.is_nested(cells.type) or "binary" in str(cells.type):
        return pa.chunked_array([stringify_row(cells.to_pylist())], pa.string())
    text = cells.cast(pa.string())
    if pa.types.is_timestamp(cells.type):  # remove a time of midnight and zero fractional seconds
        return pc.replace_substring_regex(text, r"( 00:00:00(\.0+)?$)|\.0+\b", "")
    return text
