"""Rows of inputs and targets. Every pass over them goes block by block.

A column is a NumPy array, or anything with a length and a dtype that can be indexed like one and
that `np.asarray` can read. No step asks for more than a block or a sample of it at once.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from slopelab.data.arrays import (
    Array,
    Columns,
    RowSelection,
    find_date_column,
    format_value,
    take_line_numbers,
    take_rows,
)
from slopelab.data.batch import is_batched, to_scalar
from slopelab.data.blocks import (
    get_block_length,
    is_sorted,
    iter_block_slices,
    iter_column_blocks,
    iter_slices,
)
from slopelab.data.column_format import ColumnFormat
from slopelab.data.spool import Spool

SORT_RUN_CELLS = 2**22  # the size of a run in the external sort
# The `Rows` field for each role. The keys and their order are part of the stored dataset format.
ROLE_FIELDS = {
    "weights": "weights",
    "by": "group_codes",
    "cluster": "cluster_codes",
    "offset": "offset",
}


def to_role_fields(role_columns: dict[str, Array]) -> dict[str, Any]:
    """Convert columns keyed by role to keyword arguments of `Rows`."""
    return {ROLE_FIELDS[role]: column for role, column in role_columns.items()}


@dataclass(frozen=True)
class Rows:
    """Input columns and a target, in memory or on disk.

    Attributes
    ----------
    x
        One column for each of `input_names`: numbers, datetime64, or codes of categories.
    y
        The target; NaN where missing.
    weights, group_codes, cluster_codes, offset
        Optional columns, one for each role in `ROLE_FIELDS`.

    In a batch, each column has shape (n_members, n_rows), and the members have the same dates.
    """

    input_names: tuple[str, ...]
    x: Columns
    target_name: str
    y: Array
    column_formats: tuple[ColumnFormat, ...] = ()  # one for each input, or empty if all are default
    line_numbers: range | Array | None = None  # of each row in its file
    weights: Array | None = None
    group_codes: Array | None = None
    cluster_codes: Array | None = None
    offset: Array | None = None  # the sum of the formula's offset terms

    def __post_init__(self) -> None:
        object.__setattr__(self, "x", ensure_row_count(self.x, len(self.y)))

    def __len__(self) -> int:
        return get_column_length(self.y)

    @property
    def dates(self) -> Array | None:
        """The first datetime input, without a batch axis, or None."""
        column = self._date_column
        return column[0] if column is not None and is_batched(column, 1) else column

    @cached_property
    def _date_column(self) -> Array | None:
        return find_date_column(self.x)

    @property
    def role_columns(self) -> dict[str, Array]:
        """The weights, codes and offset that are present, keyed by role in `ROLE_FIELDS` order."""
        columns = {role: getattr(self, name) for role, name in ROLE_FIELDS.items()}
        return {role: column for role, column in columns.items() if column is not None}

    def get_group_codes(self) -> Array:
        """Return each row's group code, which is 0 throughout if the rows are not grouped."""
        return np.zeros(len(self), np.int64) if self.group_codes is None else self.group_codes

    @cached_property
    def is_in_memory(self) -> bool:
        """Whether no column is on disk."""
        inputs = self.x if isinstance(self.x, list | tuple) else ()
        columns = (self.y, *inputs, *self.role_columns.values())
        return all(isinstance(column, np.ndarray) for column in columns)

    def take(self, selection: RowSelection) -> Rows:
        """Select rows by a slice, a mask or indices. A slice of columns on disk reads nothing."""
        key: Any = (..., selection) if is_batched(self.y, 1) else selection
        line_numbers = (
            None if self.line_numbers is None else take_line_numbers(self.line_numbers, key)
        )
        role_columns = {role: column[key] for role, column in self.role_columns.items()}
        return replace(
            self,
            x=take_rows(self.x, selection),
            y=self.y[key],
            line_numbers=line_numbers,
            **to_role_fields(role_columns),
        )

    def load_rows(self, selection: RowSelection) -> Rows:
        """Select rows as `take` does, and load them into memory."""
        rows = self.take(selection)
        if self.is_in_memory or rows.is_in_memory:
            return rows
        x = [np.asarray(column) for column in rows.x]
        y = np.asarray(rows.y)
        role_columns = {role: np.asarray(column) for role, column in rows.role_columns.items()}
        return replace(rows, x=x, y=y, **to_role_fields(role_columns))

    def iter_blocks(self, width: int = 1) -> Iterator[Rows]:
        """Yield all rows in in-memory blocks, sized for `width` values per row."""
        if 0 < len(self) <= get_block_length(width) and self.is_in_memory:
            return iter([self])
        return map(self.load_rows, iter_block_slices(len(self), width))

    def sample_evenly(self, size: int) -> Rows:
        """Load at most `size` rows, evenly spaced from the first to the last."""
        if len(self) <= size:
            return self.load_rows(slice(None))
        return self.load_rows(np.arange(size) * (len(self) - 1) // (size - 1))

    @cached_property
    def is_sorted_by_date(self) -> bool:
        """Whether the rows are in time order, or have no dates."""
        return self.dates is None or is_sorted(self.dates)

    def sort_by_date(self) -> Rows:
        """Return the rows in time order."""
        return self if self.is_sorted_by_date else self.sort_by_key(lambda rows: rows.dates)

    def sort_by_key(self, key: Callable[[Rows], Any]) -> Rows:
        """Return the rows stably sorted by the column that `key` returns."""
        if self.is_in_memory:
            return self.take(np.argsort(key(self), kind="stable"))
        return concatenate_rows(_iter_sorted_blocks(self, key))

    def filter_by_mask(self, mask: Array) -> Rows:
        """Return the rows where `mask`, which may be on disk, is true."""
        if self.is_in_memory:
            return self.take(np.asarray(mask))
        return concatenate_rows(
            self.load_rows(block_slice).take(np.asarray(mask[block_slice]))
            for block_slice in iter_block_slices(len(self), 1)
        )

    def count_rows_before(self, date: np.datetime64, inclusive: bool = False) -> int:
        """Count the rows before `date`, or up to it if `inclusive`. They must be in time order."""
        assert self.dates is not None
        if self.is_in_memory:
            return int(self.dates.searchsorted(date, "right" if inclusive else "left"))
        return (bisect_right if inclusive else bisect_left)(self.dates, date)

    def compute_target_mean(self) -> float:
        """Return the weighted mean of y."""
        total = sum(block.compute_weighted_sum(block.y) for block in self.iter_blocks())
        return to_scalar(total / self.sum_weights())

    def sum_weights(self) -> float:
        """Return the total weight, which is the row count if there are no weights."""
        if self.weights is None:
            return len(self)
        if is_batched(self.weights, 1):
            return to_scalar(self.weights.sum(axis=-1))
        return sum(float(block.sum()) for block in iter_column_blocks(self.weights))

    def compute_weighted_sum(self, values: Array) -> Array:
        """Return the weighted sum of `values` over the last axis, which is this block's rows."""
        if self.weights is None:
            return values.sum(axis=-1, dtype=float)
        return np.vecdot(values, self.weights)

    def describe_row(self, row_index: int) -> str:
        """Format a row's first three inputs, its target and its line number, for a message."""
        column_formats = self.column_formats or [ColumnFormat()] * 3
        columns = [
            *zip(self.input_names[:3], self.x, column_formats, strict=False),
            (self.target_name, self.y, ColumnFormat()),
        ]
        assignments = []
        for name, column, column_format in columns:
            levels = column_format.levels
            text = levels[int(column[row_index])] if levels else format_value(column[row_index])
            assignments.append(f"{name} = {text}")
        values = ", ".join(assignments)
        return (
            values
            if self.line_numbers is None
            else f"{values}; line {self.line_numbers[row_index]}"
        )


def concatenate_rows(blocks: Iterable[Rows]) -> Rows:
    """Concatenate at least one block of rows: in memory if they are small, and else on disk."""
    spool = Spool()
    for block in blocks:
        for key, column in (*enumerate(block.x), ("y", block.y), *block.role_columns.items()):
            spool.append(key, np.asarray(column))
        if block.line_numbers is not None:
            spool.append("lines", np.asarray(block.line_numbers, np.int64))
    return replace(
        block,
        x=list(map(spool.pop_column, range(len(block.input_names)))),
        y=spool.pop_column("y"),
        line_numbers=spool.pop_column("lines"),
        **to_role_fields({role: spool.pop_column(role) for role in block.role_columns}),
    )


def _iter_sorted_blocks(rows: Rows, key: Callable[[Rows], Any]) -> Iterator[Rows]:
    """Sort externally: sort runs of rows, then merge them in buckets between sampled pivots."""
    run_length = SORT_RUN_CELLS // (len(rows.input_names) + 3)
    sampled_keys = key(rows.sample_evenly(32 * len(rows) // run_length + 2))
    pivots = np.unique(np.sort(sampled_keys)[::16])
    bucket_bounds = []

    def sort_run(run_slice: slice) -> Rows:
        run = rows.load_rows(run_slice).sort_by_key(key)
        pivot_bounds = [np.searchsorted(key(run), pivots, side) for side in ("left", "right")]
        bucket_bounds.append(
            run_slice.start + np.concatenate([[0], np.stack(pivot_bounds, 1).ravel(), [len(run)]])
        )
        return run

    runs = concatenate_rows(map(sort_run, iter_slices(len(rows), run_length)))
    for bucket_index, (starts, stops) in enumerate(pairwise(np.transpose(bucket_bounds).tolist())):
        blocks = [
            runs.take(slice(start, stop))
            for start, stop in zip(starts, stops, strict=True)
            if start < stop
        ]
        if bucket_index % 2:  # all keys equal one pivot, so the rows are already sorted
            yield from blocks
        elif blocks:
            yield concatenate_rows(blocks).load_rows(slice(None)).sort_by_key(key)


def ensure_row_count(x: Columns, row_count: int) -> Columns:
    """Return `x`, or a matrix of shape (0, `row_count`) if it has no columns."""
    return x if len(x) else np.empty((0, row_count))


def count_rows(x: Columns) -> int:
    """Return the number of rows in `x`, which may have no columns."""
    return x.shape[1] if isinstance(x, np.ndarray) else get_column_length(x[0])


def get_column_length(column: Array) -> int:
    """Return the number of rows in `column`, which may be on disk or have a batch axis."""
    return column.shape[-1] if isinstance(column, np.ndarray) else len(column)


def format_line_numbers(line_numbers: Sequence[int] | Array) -> str:
    """Format up to ten distinct line numbers, as in "lines 3, 8"."""
    unique_numbers = list(dict.fromkeys(line_numbers[:1000]))
    text = ", ".join(map(str, unique_numbers[:10]))
    if len(unique_numbers) > 10:
        text += ", …"
    return f"lines {text}" if len(unique_numbers) > 1 else f"line {text}"
