"""Concatenation of several files into one table with consecutive line numbers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from slopelab.data.arrays import Array
from slopelab.errors import SlopelabError
from slopelab.readers.cells import CellBlock, SourceTable
from slopelab.readers.layout.selection import align_columns
from slopelab.readers.layout.table_boundaries import LineRange


def concatenate_tables(tables: dict[str, SourceTable]) -> SourceTable:
    """Concatenate `tables`, keyed by file name, aligning columns by name with the first table."""
    for file_name, table in tables.items():
        if table.line_count is None:
            raise SlopelabError(f"{file_name} cannot be read with other files. Save it as CSV.")
    first_table = next(iter(tables.values()))
    specs_by_position = {spec.position: spec for spec in first_table.layout.columns}
    line_counts = [table.line_count or 0 for table in tables.values()]
    *line_offsets, total_line_count = accumulate(line_counts, initial=0)

    def align_positions(positions: list[int], table: SourceTable) -> list[int]:
        if table.layout.columns == first_table.layout.columns:
            return positions
        specs = [specs_by_position[position] for position in positions]
        return [spec.position for spec in align_columns(specs, table.layout.columns)]

    def read_columns(positions: list[int], is_verbatim: bool) -> Iterator[CellBlock]:
        for offset, (file_name, table) in zip(line_offsets, tables.items(), strict=True):
            try:
                for block in table.read_columns(align_positions(positions, table), is_verbatim):
                    columns = block.mask_from_line(table.line_range.footnote_start).columns
                    yield CellBlock(columns, _shift_line_numbers(block.line_numbers, offset))
            except SlopelabError as error:
                raise SlopelabError(f"{file_name}: {error}") from None

    def find_blank_lines(lines: set[int]) -> set[int]:
        blank_lines: set[int] = set()
        for offset, count, table in zip(line_offsets, line_counts, tables.values(), strict=True):
            if local_lines := {line - offset for line in lines if 0 < line - offset <= count}:
                blank_lines.update(offset + line for line in table.find_blank_lines(local_lines))
        return blank_lines

    label_positions = tuple(j for j in first_table.layout.label_positions if j in specs_by_position)
    return replace(
        first_table,
        layout=replace(first_table.layout, label_positions=label_positions),
        read_columns=read_columns,
        line_range=LineRange(),
        line_count=total_line_count,
        find_blank_lines=find_blank_lines,
        file_offsets=tuple(zip(line_offsets, tables, strict=True)),
        charsets=tuple(sorted({name for table in tables.values() for name in table.charsets})),
    )


def _shift_line_numbers(line_numbers: range | Array, offset: int) -> range | Array:
    if isinstance(line_numbers, range):
        return range(line_numbers.start + offset, line_numbers.stop + offset)
    return line_numbers + offset
