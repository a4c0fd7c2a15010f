"""Blockwise parsing of a column, with the same result as parsing it whole.

The type, decimal mark and date order of a text column depend on all of its cells. Each block is
therefore parsed together with a sample of the other blocks' cells. If a block is ambiguous, or
changes the value of a sampled cell, all blocks are sampled first and the column is read again.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from slopelab.data.arrays import Array
from slopelab.data.blocks import iter_block_slices, remap_codes
from slopelab.data.categories import MAX_LEVELS
from slopelab.data.memory import InsufficientResourcesError
from slopelab.data.spool import Spool
from slopelab.diagnostics import Diagnostic
from slopelab.errors import SlopelabError
from slopelab.readers.arrow import ArrowArray, build_string_array
from slopelab.readers.cells import MixedCells, ParsedColumn, cast_to_text
from slopelab.readers.column_parser import ColumnParser
from slopelab.readers.errors import AmbiguousColumnError, ColumnParseError
from slopelab.readers.layout.header import ColumnSpec
from slopelab.readers.parsing.columns import dictionary_encode, mask_missing_labels

SAMPLE_CELLS_PER_BLOCK = 50
MAX_DISTINCT_LABELS = 2**20
NO_OFFSET = np.timedelta64("NaT", "us")


class ColumnBlock(NamedTuple):
    """One block of a column's unparsed cells."""

    start: int  # the index of its first row
    line_numbers: range | Array
    components: Sequence[ArrowArray | MixedCells]  # several for a column such as Year+Month


class SampleCell(NamedTuple):
    """A cell that is parsed with other blocks as context."""

    line_number: int
    texts: list[str | None]  # one for each component
    value: object  # None if it is not determined yet


class ColumnReaderError(SlopelabError):
    """A parse error that identifies its `reader`, so that a scan can retry or exclude it."""

    def __init__(self, reader: ColumnReader, error: SlopelabError) -> None:
        super().__init__(str(error))
        self.reader = reader
        self.is_ambiguous = isinstance(error, AmbiguousColumnError)
        self.is_cell_error = isinstance(error, ColumnParseError)


@dataclass(eq=False)
class ColumnReader:
    """An incremental parser that accumulates one column in a `Spool`.

    Attributes
    ----------
    is_text : bool
        Whether to read the column as labels regardless of its content.
    levels : sequence of str
        The training levels of a categorical column. They imply `is_text`.
    label_codes : dict of str to int, or None
        The code of each label read so far, or None if the column is not text.
    """

    spec: ColumnSpec
    parser: ColumnParser
    is_text: bool = False
    levels: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.positions = self.spec.positions
        self.is_text = self.is_text or self.spec.is_categorical or bool(self.levels)
        self.is_presampled = False
        self._sample_cells: dict[int, SampleCell] = {}  # keyed by row index
        self.reset_state(Spool())

    def reset_state(self, spool: Spool) -> None:
        """Start a new scan that writes to `spool`. The sampled cells are retained."""
        self._spool = spool
        self.label_codes: dict[str, int] | None = {} if self.is_text else None
        self._total_rows: list[int] = []
        self._previous_block: tuple[ColumnBlock, Array] | None = None
        self._dtype: np.dtype | None = None
        self._diagnostic: Diagnostic | None = None
        self._has_offsets = False

    def add_block(self, block: ColumnBlock) -> None:
        """Parse and store the next block."""
        try:
            if self.label_codes is None:
                self._add_values(block)  # sets `label_codes` if the first block is text
            if self.label_codes is not None:
                self._add_labels(block, self.label_codes)
        except InsufficientResourcesError:
            raise
        except SlopelabError as error:
            raise ColumnReaderError(self, error) from None

    def presample_blocks(self, blocks: Iterable[ColumnBlock]) -> None:
        """Sample all `blocks`, so that later rows can disambiguate earlier rows in a rescan."""
        self.is_presampled = True
        self._sample_cells = {}
        for block in blocks:
            values = np.zeros(len(block.line_numbers))
            with suppress(SlopelabError):
                parser = replace(self.parser, line_numbers=block.line_numbers)
                values = parser.parse_column(self.spec, block.components).values
            self._sample_block(block, values, are_values_final=False)

    def build_column(self) -> ParsedColumn:
        """Remove the accumulated column from the spool and return it."""
        values = self._spool.pop_column((self, "values"))
        offsets = self._spool.pop_column((self, "offsets"))
        if self.label_codes is not None:
            labels = list(self.label_codes)
            return mask_missing_labels(values, labels, self.parser.options, self.levels)
        return ParsedColumn(values, offsets, self._diagnostic, self._total_rows)

    def _add_labels(self, block: ColumnBlock, label_codes: dict[str, int]) -> None:
        block_codes, block_labels = dictionary_encode(block.components[0])
        code_map: Sequence[int] = range(len(block_labels))
        if label_codes:
            code_map = [label_codes.setdefault(label, len(label_codes)) for label in block_labels]
        else:
            label_codes.update(zip(block_labels, code_map, strict=True))
        if len(label_codes) > MAX_DISTINCT_LABELS and self.spec.is_categorical:
            raise SlopelabError(
                f"column {self.spec.name!r} has more levels than the limit of {MAX_LEVELS:,}. "
                "Merge levels, or leave it out."
            )
        if len(label_codes) > MAX_DISTINCT_LABELS and not self.is_text:
            raise SlopelabError(
                f"column {self.spec.name!r} has over {MAX_DISTINCT_LABELS:,} distinct labels, such "
                f"as {block_labels[0][:40]!r}. Choose another column."
            )
        self._spool.append(
            (self, "values"), remap_codes(np.fromiter(code_map, float, len(code_map)), block_codes)
        )

    def _add_values(self, block: ColumnBlock) -> None:
        if self._previous_block:  # sampled lazily, because the last block needs no sample
            self._sample_block(*self._previous_block, are_values_final=True)
        column = self._parse_with_sample(block)
        if column.labels and not block.start:
            self.label_codes = {}
            return
        if column.labels or (self._dtype is not None and column.values.dtype != self._dtype):
            raise self._make_inconsistency_error(block)
        self._dtype = column.values.dtype
        self._diagnostic = column.diagnostic or self._diagnostic
        self._total_rows += [block.start + row for row in column.total_row_indices]
        self._spool.append((self, "values"), column.values)
        self._add_offsets(block, column.utc_offsets)
        self._previous_block = block, column.values

    def _add_offsets(self, block: ColumnBlock, utc_offsets: Array | None) -> None:
        """Store UTC offsets once any block has them, with NaT for the rows of other blocks."""
        key = (self, "offsets")
        if utc_offsets is not None and not self._has_offsets:
            self._has_offsets = True
            for rows in iter_block_slices(block.start, 1):
                self._spool.append(key, np.full(rows.stop - rows.start, NO_OFFSET))
        if self._has_offsets:
            offsets = NO_OFFSET if utc_offsets is None else utc_offsets
            self._spool.append(key, np.full(len(block.line_numbers), offsets, NO_OFFSET.dtype))

    def _parse_with_sample(self, block: ColumnBlock) -> ParsedColumn:
        """Parse `block` between the sampled cells that precede and follow it."""
        row_count = len(block.line_numbers)
        sample = sorted(self._sample_cells.items()) if _is_text_block(block) else []
        preceding = [cell for row, cell in sample if row < block.start]
        following = [cell for row, cell in sample if row >= block.start + row_count]
        line_numbers, components = block.line_numbers, block.components
        if preceding or following:
            line_numbers, components = _concatenate_sample(preceding, block, following)
        column = replace(self.parser, line_numbers=line_numbers).parse_column(self.spec, components)
        for cell, value in zip(preceding, column.values[: len(preceding)].tolist(), strict=True):
            if cell.value not in (None, value):
                raise self._make_inconsistency_error(block)
        rows = slice(len(preceding), len(preceding) + row_count)
        return replace(
            column,
            values=column.values[rows],
            utc_offsets=None if column.utc_offsets is None else column.utc_offsets[rows],
            total_row_indices=[
                row - rows.start
                for row in column.total_row_indices
                if rows.start <= row < rows.stop
            ],
        )

    def _sample_block(self, block: ColumnBlock, values: Array, are_values_final: bool) -> None:
        """Sample evenly spaced non-missing cells, and those with the minimum and maximum value."""
        if not _is_text_block(block):
            return
        valid_rows = np.flatnonzero(~np.isnan(values))
        if not len(valid_rows):
            return
        valid_values = values[valid_rows]
        indices = np.linspace(0, len(valid_rows) - 1, SAMPLE_CELLS_PER_BLOCK).astype(int)
        indices = np.append(indices, [valid_values.argmin(), valid_values.argmax()])
        texts = list(map(cast_to_text, block.components))
        for row in set(valid_rows[indices].tolist()):
            self._sample_cells[block.start + row] = SampleCell(
                int(block.line_numbers[row]),
                [text[row].as_py() for text in texts],
                values[row].item() if are_values_final else None,
            )

    def _make_inconsistency_error(self, block: ColumnBlock) -> AmbiguousColumnError:
        location = self.parser.format_location(block.line_numbers[0])
        return AmbiguousColumnError(
            f"the format of column {self.spec.name!r} changes at or after {location}. Use one "
            "format, or give --decimal or --date-order."
        )


def _is_text_block(block: ColumnBlock) -> bool:
    """Return whether `block` needs context to be parsed, which typed cells do not."""
    types = [str(cells.type) for cells in block.components if not isinstance(cells, MixedCells)]
    return len(types) == len(block.components) and any("string" in name for name in types)


def _concatenate_sample(
    preceding: list[SampleCell], block: ColumnBlock, following: list[SampleCell]
) -> tuple[Array, list[ArrowArray]]:
    """Return the line numbers and text components of `preceding`, `block` and `following`."""
    block_lines = block.line_numbers
    if isinstance(block_lines, range):
        block_lines = np.arange(block_lines.start, block_lines.stop)
    preceding_lines = np.array([cell.line_number for cell in preceding], int)
    following_lines = np.array([cell.line_number for cell in following], int)
    components = []
    for index, cells in enumerate(block.components):
        head = build_string_array([cell.texts[index] or "" for cell in preceding])
        tail = build_string_array([cell.texts[index] or "" for cell in following])
        components.append(pa.chunked_array([head, *cast_to_text(cells).chunks, tail]))
    return np.concatenate([preceding_lines, block_lines, following_lines]), components
