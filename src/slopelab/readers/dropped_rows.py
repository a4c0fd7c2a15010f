"""Removal of rows with a missing value or a zero weight, and counting of dropped rows."""

from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np

from slopelab.data.arrays import Array, is_datetime, take_line_numbers
from slopelab.data.blocks import find_first_index, iter_block_slices, map_blocks
from slopelab.data.dataset import DroppedRows
from slopelab.data.rows import Rows
from slopelab.diagnostics import Diagnostic
from slopelab.errors import SlopelabError
from slopelab.readers.cells import SourceTable

MAX_RECORDED_LINES = 1000


def count_dropped_rows(
    file_name: str,
    table: SourceTable,
    cause: Diagnostic,
    dropped_lines: Iterable[Array],
    possibly_blank_lines: Iterable[Array] = (),
) -> list[DroppedRows]:
    """Return one record for each file with `dropped_lines`. Line numbers are given in blocks.

    Those of `possibly_blank_lines` that are blank in the file are not rows, and are not counted.
    """
    candidates = {line for block in possibly_blank_lines for line in block.tolist()}
    blank_lines = list(table.find_blank_lines(candidates)) if candidates else []
    records: dict[str, DroppedRows] = {}
    for block in dropped_lines:
        row_lines = block[~np.isin(block, blank_lines)]
        for name, lines in table.split_lines_by_file(row_lines, file_name):
            previous = records.get(name, DroppedRows(name, 0, (), cause))
            capacity = MAX_RECORDED_LINES - len(previous.line_numbers)
            recorded_lines = (*previous.line_numbers, *lines[:capacity].tolist())
            records[name] = DroppedRows(name, previous.count + len(lines), recorded_lines, cause)
    return list(records.values())


def iter_masked_line_numbers(line_numbers: range | Array, mask: Array) -> Iterator[Array]:
    """Yield `line_numbers[mask]` in blocks."""
    for block in iter_block_slices(len(line_numbers), 1):
        indices = block.start + np.flatnonzero(np.asarray(mask[block]))
        yield np.asarray(take_line_numbers(line_numbers, indices))


def drop_zero_weight_rows(
    file_name: str, table: SourceTable, rows: Rows
) -> tuple[Rows, list[DroppedRows]]:
    """Return the rows whose weight is not zero, and the records of the others."""
    if rows.weights is None or find_first_index(np.logical_not, rows.weights) is None:
        return rows, []
    if find_first_index(lambda weights: weights > 0, rows.weights) is None:
        raise SlopelabError("every weight is zero. Choose other weights.")
    assert rows.line_numbers is not None
    lines = iter_masked_line_numbers(rows.line_numbers, map_blocks(np.logical_not, rows.weights))
    dropped = count_dropped_rows(file_name, table, Diagnostic("zero_weight"), lines)
    return rows.filter_by_mask(map_blocks(lambda weights: weights != 0, rows.weights)), dropped


def drop_incomplete_rows(
    file_name: str, table: SourceTable, rows: Rows, uncounted_lines: Array
) -> tuple[Rows, list[DroppedRows]]:
    """Return the rows without missing values, and records of the rest except `uncounted_lines`."""
    columns = (*rows.x, rows.y, *rows.role_columns.values())
    if all(find_first_index(np.isnan, column) is None for column in columns):
        return rows, []
    is_incomplete = map_blocks(
        lambda *blocks: reduce(np.logical_or, map(np.isnan, blocks)), *columns
    )
    is_empty = map_blocks(lambda *blocks: reduce(np.logical_and, map(np.isnan, blocks)), *columns)
    if find_first_index(np.logical_not, is_incomplete) is None:
        raise SlopelabError("every row lacks a value. Choose other columns.")
    assert rows.line_numbers is not None
    incomplete_lines = (
        lines[~np.isin(lines, uncounted_lines)]
        for lines in iter_masked_line_numbers(rows.line_numbers, is_incomplete)
    )
    empty_lines = iter_masked_line_numbers(rows.line_numbers, is_empty)
    cause = Diagnostic("missing_value")
    dropped = count_dropped_rows(file_name, table, cause, incomplete_lines, empty_lines)
    return rows.filter_by_mask(map_blocks(np.logical_not, is_incomplete)), dropped


def reject_missing_values(rows: Rows, total_lines: Array) -> None:
    """Raise if a row other than those at `total_lines` has a missing value."""
    assert rows.line_numbers is not None
    names = (*rows.input_names, rows.target_name, *rows.role_columns)
    columns = (*rows.x, rows.y, *rows.role_columns.values())
    for name, column in zip(names, columns, strict=True):
        for block in iter_masked_line_numbers(rows.line_numbers, map_blocks(np.isnan, column)):
            lines = np.setdiff1d(block, total_lines)
            if lines.size:
                marker = "a missing date (NaT)" if is_datetime(column) else "NaN"
                raise SlopelabError(
                    f"{name} holds {marker} at index {lines[0] - 1}; drop or fill that missing "
                    "value."
                )
