"""Blockwise access to the scaled design matrix, the response and the sample weights."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array, RowSelection
from slopelab.data.blocks import get_block_length, iter_block_slices, iter_slices
from slopelab.data.memory import check_memory_for_rows, has_memory_for_rows
from slopelab.data.rows import Rows
from slopelab.data.threads import map_in_threads
from slopelab.features.design import Design
from slopelab.features.response import get_response_and_offset


class DesignBlock(NamedTuple):
    """A subset of the training rows, with `X` of shape (n_rows, n_coefficients)."""

    X: Array
    y: Array
    weights: Array | None  # normalised to mean 1 over the training set
    offset: Array | float = 0.0

    def compute_linear_predictor(self, theta: Array) -> Array:
        """Return η = Xθ + offset."""
        return self.X.dot(theta) + self.offset

    def apply_weights(self, values: Array) -> Array:
        """Multiply per-row `values` by the sample weights, if there are any."""
        return values if self.weights is None else values * self.weights


class DesignBlocks:
    """The training set as DesignBlocks, which are cached if they fit in memory.

    `y_offset` is subtracted from y, and therefore from θ₀, to avoid cancellation.
    """

    def __init__(self, rows: Rows, design: Design, y_offset: float, link: str) -> None:
        self.rows = rows
        self.design = design
        self.y_offset = y_offset
        self._link = link
        self._column_count = len(design.feature_map.feature_names) + 1

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, selection: RowSelection) -> DesignBlock:
        """Build the block of the rows in `selection`."""
        rows = self.rows.load_rows(selection)
        weights = rows.weights
        if weights is not None:
            statistics = self.design.axes.statistics
            weights = weights * (statistics.row_count / statistics.total_weight)
        y, offset = get_response_and_offset(rows, self._link)
        return DesignBlock(self.design.build_matrix(rows), y - self.y_offset, weights, offset)

    def map_blocks[T](self, function: Callable[[DesignBlock], T]) -> Iterable[T]:
        """Apply `function` to each block in order. Uncached blocks are rebuilt on every call."""
        if self._cached_blocks is None:
            block_slices = iter_block_slices(len(self), self._column_count)
            return (function(self.take(block_slice)) for block_slice in block_slices)
        return map_in_threads(function, self._cached_blocks, self._column_count)

    def load_all_rows(self, needed_by: str) -> DesignBlock:
        """Build one block of all rows, without offsets. `needed_by` is named in a memory error."""
        check_memory_for_rows(len(self), self._column_count, needed_by)
        X, y = np.empty((len(self), self._column_count)), np.empty(len(self))
        weights = None if self.rows.weights is None else np.empty(len(self))
        for block_slice in iter_block_slices(len(self), self._column_count):
            X[block_slice], y[block_slice], block_weights, _ = self.take(block_slice)
            if weights is not None:
                weights[block_slice] = block_weights
        return DesignBlock(X, y, weights)

    @cached_property
    def _cached_blocks(self) -> list[DesignBlock] | None:
        """All blocks, or None if they do not fit in memory."""
        if not has_memory_for_rows(len(self), self._column_count):
            return None
        # Threads help only if each NumPy call is long relative to a GIL switch.
        block_slices = list(iter_slices(len(self), 4 * get_block_length(self._column_count)))
        if not self.rows.is_in_memory:
            return list(map(self.take, block_slices))
        return map_in_threads(self.take, block_slices, self._column_count)
