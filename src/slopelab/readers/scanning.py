"""A blockwise scan of a table that parses selected columns."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from slopelab.data.arrays import Array, take_line_numbers
from slopelab.data.blocks import iter_column_blocks
from slopelab.data.progress import track_progress
from slopelab.data.spool import Spool
from slopelab.readers.arrow import ArrowArray, to_arrow_mask
from slopelab.readers.cells import CellBlock, MixedCells, ParsedColumn, SourceTable
from slopelab.readers.column_reader import ColumnBlock, ColumnReader, ColumnReaderError
from slopelab.readers.layout.totals import TotalLabels
from slopelab.readers.parsing.columns import compress_labels


@dataclass(frozen=True)
class ScanResult:
    """One parsed column for each reader, the rows' line numbers and the total labels."""

    columns: list[ParsedColumn]
    line_numbers: range | Array
    total_labels: TotalLabels


@dataclass
class TableScanner:
    """A scanner that passes the blocks of a table to column readers.

    Attributes
    ----------
    is_verbatim : bool
        Whether to include every row, with footnote rows masked as missing.
    filters : list of boolean arrays
        Row masks, applied in order. Each has one element for each row that the previous selects.
    """

    table: SourceTable
    is_verbatim: bool = False
    filters: list[Array] = field(default_factory=list)

    def estimate_row_count(self) -> int:
        """Return the approximate row count of a scan, or 0 if it is unknown."""
        if self.filters:
            return sum(int(mask.sum()) for mask in iter_column_blocks(self.filters[-1]))
        return min(self.table.line_count or 0, self.table.line_range.line_count)

    def scan_columns(
        self, readers: Sequence[ColumnReader], model_readers: Sequence[ColumnReader] = ()
    ) -> ScanResult:
        """Read one column for each of `readers`, presampling and rescanning any that is ambiguous.

        `model_readers` is the subset for the inputs and the target. Labels such as "Total" are
        collected only if it is not empty.
        """
        while True:
            try:
                return self._scan_once(readers, model_readers)
            except ColumnReaderError as error:
                reader = error.reader
                if reader.is_presampled or not error.is_ambiguous:
                    raise
            reader.presample_blocks(
                ColumnBlock(start, block.line_numbers, block.columns)
                for start, block in self._iter_blocks(reader.positions)
            )

    def _scan_once(
        self, readers: Sequence[ColumnReader], model_readers: Sequence[ColumnReader]
    ) -> ScanResult:
        spool = Spool()
        total_labels = TotalLabels()
        model_positions = {j for reader in model_readers for j in reader.positions}
        label_positions = [
            j
            for j in self.table.layout.label_positions
            if model_readers and j not in model_positions
        ]
        reader_positions = [j for reader in readers for j in reader.positions]
        positions = list(dict.fromkeys(reader_positions + label_positions))
        for reader in readers:
            reader.reset_state(spool)
        for start, block in self._iter_blocks(positions):
            cells_by_position = dict(zip(positions, block.columns, strict=True))
            labels_by_position = cells_by_position | {
                j: compress_labels(cells_by_position[j])
                for j in {reader.positions[0] for reader in readers if reader.is_text}
            }
            for reader in readers:
                source = labels_by_position if reader.is_text else cells_by_position
                cells = [source[j] for j in reader.positions]
                reader.add_block(ColumnBlock(start, block.line_numbers, cells))
            text_positions = label_positions + [
                reader.positions[0] for reader in model_readers if reader.label_codes is not None
            ]
            total_labels.add_block(start, [labels_by_position[j] for j in text_positions])
            spool.append("lines", block.line_numbers)
        pa.default_memory_pool().release_unused()
        columns = [reader.build_column() for reader in readers]
        return ScanResult(columns, spool.pop_column("lines"), total_labels)

    def _iter_blocks(self, positions: list[int]) -> Iterator[tuple[int, CellBlock]]:
        """Yield `(start_row, block)` after filtering. A block is empty only if all blocks are."""
        start = 0
        filter_offsets = [0] * len(self.filters)
        with track_progress("reading", self.table.line_count, "row") as advance_progress:
            for block in _prefetch_blocks(self.table.read_columns(positions, self.is_verbatim)):
                advance_progress(len(block.line_numbers))
                if self.is_verbatim:
                    block = block.mask_from_line(self.table.line_range.footnote_start)
                for index, row_filter in enumerate(self.filters):
                    offset = filter_offsets[index]
                    mask = np.asarray(row_filter[offset : offset + len(block.line_numbers)])
                    filter_offsets[index] += len(mask)
                    columns = [_filter_cells(cells, mask) for cells in block.columns]
                    block = CellBlock(columns, take_line_numbers(block.line_numbers, mask))
                if len(block.line_numbers):
                    yield start, block
                    start += len(block.line_numbers)
        if not start:
            yield start, block


def _prefetch_blocks(blocks: Iterable[CellBlock]) -> Iterator[CellBlock]:
    """Yield `blocks`, decoding the next in a worker thread while the caller parses this one."""
    blocks = iter(blocks)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next, blocks, None)
        while (block := future.result()) is not None:
            future = pool.submit(next, blocks, None)
            yield block


def _filter_cells(cells: ArrowArray | MixedCells, mask: Array) -> ArrowArray | MixedCells:
    if isinstance(cells, MixedCells):
        return MixedCells(_filter_cells(cells.text, mask), cells.values[mask])
    return cells.filter(to_arrow_mask(mask))
