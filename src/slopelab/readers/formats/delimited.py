"""Reader for CSV, TSV and other delimited text files."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from slopelab.errors import SlopelabError
from slopelab.readers.cells import CellBlock, SourceTable, iter_body_rows, iter_cell_blocks
from slopelab.readers.layout.header import (
    HEAD_ROWS,
    RawRow,
    TableLayout,
    detect_layout,
    sample_body_rows,
)
from slopelab.readers.layout.table_boundaries import LineRange, find_line_ranges, find_tables
from slopelab.readers.parsing.missing_labels import ALWAYS_MISSING
from slopelab.readers.patterns import is_value

MAX_LINE_BYTES = 1_000_000
HEAD_BYTES = 2**19
CHARSET_SAMPLE_BYTES = 2**24
MIN_HEAD_LINES = 6
READ_BLOCK_BYTES = 2**24
MIN_COLUMN_BYTES = 2**13  # per block, because each column of each block has a fixed overhead
# In tie-breaking order. The comma has low priority because it also occurs inside numbers.
SEPARATORS = "\t;|, "


class DelimitedFile:
    """A delimited text file whose charset and separator are detected from its first lines.

    Parameters
    ----------
    column_names : sequence of str
        The requested columns, which disambiguate a header that consists of years.
    charset : str, optional
        Overrides charset detection.
    """

    def __init__(self, path: Path, column_names: Sequence[str], charset: str | None = None) -> None:
        self._path = path
        self._column_names = column_names
        text, self._charset, self._is_head_truncated = _read_head_text(path, charset)
        self._codec_name = codecs.lookup(self._charset).name
        self._line_count = _count_lines(path)
        lines = list(islice(io.StringIO(text, newline=""), HEAD_ROWS + 1))
        if self._is_head_truncated:
            lines = lines[:-1]
        self._separator = max(SEPARATORS, key=lambda separator: _score_separator(lines, separator))
        self._head_rows = _parse_sample_rows(lines, self._separator)
        self._is_arrow_compatible = (
            self._separator != " "
            and self._codec_name == "utf-8"
            and "\n" in text
            and len(self._head_rows) == len(lines)
        )

    def guess_single_table(self) -> SourceTable | None:
        """Return a long file as one table if its head has one, without the scan in `tables`.

        If reading that table fails, `is_single_table` verifies the assumption.
        """
        if self._is_head_truncated and len(find_line_ranges(enumerate(self._head_rows, 1))) == 1:
            layout = detect_layout(self._head_rows, self._column_names)
            return self._build_table(LineRange(), layout)
        return None

    @cached_property
    def tables(self) -> list[SourceTable]:
        """All tables in the file, detected by a full scan."""
        tables = find_tables(self._iter_numbered_rows, self._column_names)
        return [self._build_table(line_range, layout) for line_range, layout in tables]

    def is_single_table(self) -> bool:
        """Return whether the file has exactly one table and no footnotes."""
        if self._is_arrow_compatible and (tail := self._read_tail_if_contiguous()):
            ranges = find_line_ranges(enumerate(_parse_sample_rows(tail, self._separator), 1))
        else:
            ranges = [table.line_range for table in self.tables]
        return len(ranges) == 1 and ranges[0].footnote_start == LineRange.footnote_start

    def _read_tail_if_contiguous(self) -> list[str]:
        """Return the last lines, or [] if a blank or comment line could separate two tables."""
        boundary_pattern = re.compile(f'\n[{self._separator} \t\r"]*[\n#]'.encode())
        tail = b""
        with self._path.open("rb") as file:
            while block := file.read(READ_BLOCK_BYTES):
                tail = tail[-MAX_LINE_BYTES:] + block
                if boundary_pattern.search(tail):
                    return []
        lines = tail[-MAX_LINE_BYTES:].splitlines()[1:][-HEAD_ROWS:]
        return [line.decode(errors="surrogateescape") for line in lines]  # for the layout only

    def _build_table(self, line_range: LineRange, layout: TableLayout) -> SourceTable:
        def iter_rows() -> Iterator[tuple[int, RawRow]]:
            return line_range.filter_rows(self._iter_numbered_rows())

        def read_columns(positions: list[int], is_verbatim: bool) -> Iterator[CellBlock]:
            last_line = 0
            is_whole_file = line_range.first == 1 and line_range.line_count >= self._line_count
            if self._is_arrow_compatible and is_whole_file:
                for block in self._read_with_arrow(layout, positions, is_verbatim):
                    last_line = block.line_numbers[-1]
                    yield block
            if last_line < self._line_count:
                # Arrow can neither pad short rows nor number the lines of multiline values.
                rows = iter_body_rows(iter_rows(), layout, line_range, is_verbatim)
                remaining_rows = ((line, row) for line, row in rows if line > last_line)
                yield from iter_cell_blocks(remaining_rows, positions)

        return SourceTable(
            layout,
            read_columns,
            iter_rows,
            line_range,
            self._separator,
            line_count=self._line_count,
            find_blank_lines=self._find_blank_lines,
            charsets=() if self._codec_name.startswith("utf") else (self._charset,),
        )

    def _read_with_arrow(
        self, layout: TableLayout, positions: list[int], is_verbatim: bool
    ) -> Iterator[CellBlock]:
        """Yield blocks until one has a line that is not exactly one row of `layout.width` cells."""
        names = [str(position) for position in range(layout.width)]
        selected_names = [names[position] for position in positions]
        options = (
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(2**20, 2**10 * len(names))),
            pyarrow.csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=is_verbatim),
            pyarrow.csv.ConvertOptions(
                include_columns=selected_names,
                column_types=dict.fromkeys(selected_names, pa.string()),
                null_values=[""] if is_verbatim else ALWAYS_MISSING,
                strings_can_be_null=True,
            ),
        )
        block_bytes = max(READ_BLOCK_BYTES, MIN_COLUMN_BYTES * len(positions))
        next_line = layout.first_data_row + 1
        with self._path.open("rb") as file:
            header_lines = islice(file, layout.first_data_row)
            if any(b"\r" in line.rstrip() for line in header_lines):
                return
            while block := file.read(block_bytes) + file.readline():
                try:
                    table = pyarrow.csv.read_csv(pa.py_buffer(block), *options)
                except pa.ArrowInvalid:
                    return
                last_line_start = block.rfind(b"\n", 0, -1) + 1
                has_unclosed_quote = block.count(b'"', last_line_start) % 2 == 1
                line_count = _count_newlines(block) + int(not block.endswith(b"\n"))
                if has_unclosed_quote or len(table) != line_count:
                    return
                yield CellBlock(table.columns, range(next_line, next_line + line_count))
                next_line += line_count

    def _find_blank_lines(self, line_numbers: set[int]) -> set[int]:
        blank_characters = f'{self._separator} \t\r\n"'
        return {
            line_number
            for line_number, line in enumerate(self._read_lines(), 1)
            if line_number in line_numbers and not line.strip(blank_characters)
        }

    def _read_lines(self) -> Iterator[str]:
        """Yield the decoded lines. A byte sequence that is invalid in the charset is an error."""
        line_count = 0
        try:
            with self._path.open(encoding=self._charset, newline="") as file:
                for line_count, line in enumerate(file, 1):
                    yield line.removeprefix("\ufeff") if line_count == 1 else line
        except UnicodeDecodeError as error:
            # The stream decodes in chunks, and `error.object` is the chunk that failed.
            line_number = line_count + len(error.object[: error.start + 1].splitlines())
            raise SlopelabError(
                f"line {line_number} is not valid {self._charset} (byte "
                f"0x{error.object[error.start]:02X}). Give the file's charset, as in "
                "--charset windows-1252, or save it as UTF-8."
            ) from None

    def _iter_numbered_rows(self) -> Iterator[tuple[int, RawRow]]:
        """Yield each row with the number of its first line."""
        reader = _make_csv_reader(self._read_lines(), self._separator, strict=True)
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error:
            raise SlopelabError(f"line {line} has a stray or unclosed quote. Remove it.") from None


def _read_head_text(path: Path, charset: str | None) -> tuple[str, str, bool]:
    """Return the start of the file as text, its charset, and whether the text is truncated."""
    with path.open("rb") as file:
        sample = file.read(CHARSET_SAMPLE_BYTES)
    is_sample_truncated = len(sample) == CHARSET_SAMPLE_BYTES
    if is_sample_truncated:
        line_end = sample.rfind(b"\n") + 1 or sample.rfind(b"\r") + 1
        sample = sample[: line_end // 2 * 2] or sample  # an even length is a UTF-16 boundary too
    decoded = UnicodeDammit(
        sample, [charset] if charset else [], user_encodings=["utf-8", "windows-1252"]
    )
    text = decoded.unicode_markup or ""
    head_length = HEAD_BYTES
    if text.count("\n", 0, head_length) < MIN_HEAD_LINES:
        head_length += MIN_HEAD_LINES * MAX_LINE_BYTES
    head = text[:head_length]
    if "\0" in head:
        raise SlopelabError(
            "it is binary, not text. Save it as CSV, .xlsx or .parquet, or for UTF-16 text "
            "give --charset utf-16-le."
        )
    if not head.strip():
        raise SlopelabError("it is empty. Check that the export finished.")
    is_truncated = is_sample_truncated or len(text) > head_length
    return head, charset or decoded.original_encoding or "utf-8", is_truncated


def _make_csv_reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _parse_sample_rows(lines: list[str], separator: str) -> list[RawRow]:
    try:
        return [[cell.strip() for cell in row] for row in _make_csv_reader(lines, separator)]
    except csv.Error:
        raise SlopelabError("it has an unclosed quote in its first lines. Remove it.") from None


def _score_separator(lines: list[str], separator: str) -> int:
    """Return the median number of values, at most 2, into which `separator` splits a row."""
    if not any(separator in line for line in lines):
        return 0
    try:
        rows = sample_body_rows(_parse_sample_rows(lines, separator))
    except SlopelabError:  # quotes may be unbalanced under the wrong separator
        return 0
    value_counts = [_count_values(row, limit=2) if len(row) > 1 else 0 for row in rows]
    score = median_high(value_counts or [0])
    if separator == " ":
        # Spaces also occur inside values: the line "10 June 2023" is one date.
        single_value_rows = sample_body_rows([[line.strip().strip('"')] for line in lines])
        return min(score, 1) if len(single_value_rows) < len(rows) else 0
    return score


def _count_values(row: RawRow, limit: int) -> int:
    return len(list(islice(filter(is_value, row), limit)))


def _count_newlines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _count_lines(path: Path) -> int:
    """Return the line count of the file. Raise if a line exceeds `MAX_LINE_BYTES`."""
    line_count = 0
    partial_line_bytes = 0
    with path.open("rb") as file:
        while block := file.read(MAX_LINE_BYTES):
            terminator = b"\n" if b"\n" in block else b"\r"
            has_terminator = terminator in block
            first_line_bytes = block.find(terminator) if has_terminator else len(block)
            if partial_line_bytes + first_line_bytes > MAX_LINE_BYTES:
                raise SlopelabError(
                    f"line {line_count + 1} exceeds the limit of {MAX_LINE_BYTES:,} bytes. "
                    "Save the file with one row on each line."
                )
            line_count += _count_newlines(block) or block[:-1].count(terminator)
            if has_terminator:
                partial_line_bytes = len(block) - 1 - block.rfind(terminator)
            else:
                partial_line_bytes += len(block)
    return line_count + 1 if partial_line_bytes else line_count
