"""Blockwise operations on columns, which may be in memory or on disk."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.spool import Spool

# A block of this many cells stays in the processor's cache, and bounds every temporary array.
BLOCK_CELLS = 2**17


def get_block_length(width: int) -> int:
    """Return the number of rows in a block with `width` columns."""
    return max(BLOCK_CELLS // (width + 1), 2048)


def iter_block_slices(row_count: int, width: int) -> Iterator[slice]:
    """Yield the row slices of blocks with `width` columns."""
    return iter_slices(row_count, get_block_length(width))


def iter_slices(row_count: int, length: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `length` rows that cover `row_count` rows."""
    return (slice(start, min(start + length, row_count)) for start in range(0, row_count, length))


def iter_column_blocks(column: Array) -> Iterator[Array]:
    """Yield the blocks of `column` as in-memory arrays."""
    return (np.asarray(column[block_slice]) for block_slice in iter_block_slices(len(column), 1))


def map_blocks(function: Callable[..., Array], *columns: Array) -> Array:
    """Apply an elementwise `function` to `columns`, block by block if any is on disk."""
    if all(isinstance(column, np.ndarray) for column in columns):
        return function(*columns)
    spool = Spool()
    for blocks in zip(*map(iter_column_blocks, columns), strict=True):
        spool.append(0, function(*blocks))
    return spool.pop_column(0)


def find_first_index(predicate: Callable[..., Array], *columns: Array) -> int | None:
    """Return the first row for which the vectorised `predicate` is true, or None."""
    for block_slice in iter_block_slices(len(columns[0]), 1):
        mask = predicate(*(np.asarray(column[block_slice]) for column in columns))
        if mask.any():
            return block_slice.start + int(mask.argmax())
    return None


def find_first_valid_index(column: Array) -> int | None:
    """Return the index of the first value that is not missing, or None."""
    return find_first_index(lambda block: ~np.isnan(block), column)


def is_constant(column: Array) -> bool:
    """Return whether all values of `column` that are not missing are equal."""
    first_index = find_first_valid_index(column)
    if first_index is None:
        return True
    value = column[first_index]
    return find_first_index(lambda block: (block != value) & ~np.isnan(block), column) is None


def count_codes(codes: Array, code_count: int) -> Array:
    """Return the frequency of each code from 0 to `code_count` − 1, ignoring NaN."""
    counts = np.zeros(code_count, np.intp)
    for block in iter_column_blocks(codes):
        codes = block[~np.isnan(block)] if np.isnan(block.max()) else block
        np.add.at(counts, codes.astype(np.intp, copy=False), 1)
    return counts


def compute_min_max(column: Array) -> tuple[Any, Any]:
    """Return the minimum and the maximum of a non-empty column."""
    extrema = [(block.min(), block.max()) for block in iter_column_blocks(column)]
    return min(minimum for minimum, _ in extrema), max(maximum for _, maximum in extrema)


def is_sorted(column: Array) -> bool:
    """Return whether `column` is in non-decreasing order."""
    overlapping_blocks = (
        np.asarray(column[block_slice.start : block_slice.stop + 1])
        for block_slice in iter_block_slices(len(column), 1)
    )
    return all((block[1:] >= block[:-1]).all() for block in overlapping_blocks)


def remap_codes(table: Array, codes: Array) -> Array:
    """Return `table[code]` for each of `codes`, preserving NaN."""
    if np.array_equal(table, np.arange(len(table))):
        return codes
    padded_table = np.append(table, np.nan)
    return map_blocks(lambda block: padded_table.take(np.fmax(block, -1).astype(np.intp)), codes)
