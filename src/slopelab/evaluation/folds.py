"""Cross-validation splitters, and the sufficient statistics of their folds.

A splitter divides the training rows into partitions. A fold validates on one partition, and
trains on all the others (K-fold) or on the earlier ones (walk-forward).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import compute_min_max, iter_slices
from slopelab.data.rows import Rows
from slopelab.data.spool import Spool
from slopelab.features.design import Design
from slopelab.features.principal_axes import compute_principal_axes
from slopelab.features.scaling import build_standard_scaling
from slopelab.features.sufficient_statistics import (
    SufficientStatistics,
    compute_sufficient_statistics,
    merge_statistics,
)

FOLD_COUNT = 5
# Rows are shuffled within blocks of this size, so that they need not all be in memory.
SHUFFLE_BLOCK_CELLS = 2**22
MIN_SHUFFLE_BLOCK_ROWS = 20_000
MAX_SAMPLE_ROWS = 100_000

type Splitter = WalkForwardSplit | ShuffledKFold


@dataclass
class Fold:
    """One split into training and validation rows.

    Attributes
    ----------
    index : int
        The index of the validation partition.
    design : Design
        The design of the training rows, with standard scaling and without principal axes.
    validation_statistics : SufficientStatistics
        The statistics of the validation rows.
    """

    index: int
    design: Design
    validation_statistics: SufficientStatistics

    @cached_property
    def decomposed_design(self) -> Design:
        """`design` with its principal axes, which cost a singular value decomposition."""
        axes = self.design.axes
        decomposed_axes = compute_principal_axes(axes.statistics, axes.has_intercept)
        return replace(self.design, axes=decomposed_axes)


class WalkForwardSplit:
    """An expanding-window splitter over the later half of rows that are in time order."""

    method = "walk-forward"

    def __init__(self, rows: Rows) -> None:
        dates, row_count = rows.dates, len(rows)
        assert dates is not None
        # Every fold trains on at least half the rows. The error of a fit to a small fraction of a
        # seasonal cycle would dominate the average.
        nominal_boundaries = [
            row_count * index // (2 * FOLD_COUNT) for index in range(FOLD_COUNT, 2 * FOLD_COUNT)
        ]
        # Boundaries fall between dates, and the first fold needs two dates to determine a slope.
        candidates = {rows.count_rows_before(dates[index]) for index in nominal_boundaries}
        second_date_start = rows.count_rows_before(dates[0], inclusive=True)
        boundaries = sorted(index for index in candidates if index > second_date_start)
        self.slices = [slice(start, stop) for start, stop in pairwise([0, *boundaries, row_count])]
        self.partition_count = len(self.slices)

    def get_training_indices(self, index: int) -> list[int]:
        """Return the indices of the partitions that fold `index` trains on."""
        return list(range(index))

    def iter_validation_rows(self, rows: Rows, index: int) -> Iterator[Rows]:
        """Yield the rows of partition `index`."""
        yield rows.take(self.slices[index])

    def get_training_rows(self, rows: Rows, index: int) -> Rows:
        """Return the rows before partition `index`."""
        return rows.take(slice(self.slices[index].start))


class ShuffledKFold:
    """A K-fold splitter that shuffles with a fixed seed, so that sorted files are not biased.

    With `cluster_codes`, it keeps each cluster in one partition, since its rows are correlated.
    """

    def __init__(self, rows: Rows, cluster_codes: Array | None) -> None:
        self._cluster_codes = cluster_codes
        column_count = len(rows.input_names) + 1
        self._block_length = max(SHUFFLE_BLOCK_CELLS // column_count, MIN_SHUFFLE_BLOCK_ROWS)
        if cluster_codes is None:
            self._unit_count, suffix = len(rows), ""
        else:
            self._unit_count, suffix = int(compute_min_max(cluster_codes)[1]) + 1, " by unit"
        self.partition_count = min(FOLD_COUNT, self._unit_count)
        self.method = f"{self.partition_count}-fold{suffix}"

    def get_training_indices(self, index: int) -> list[int]:
        """Return the indices of the partitions that fold `index` trains on."""
        return [other for other in range(self.partition_count) if other != index]

    def iter_validation_rows(self, rows: Rows, index: int) -> Iterator[Rows]:
        """Yield the rows of partition `index`, in blocks."""
        for block_slice in iter_slices(len(rows), self._block_length):
            row_indices = np.flatnonzero(self._get_partition_indices(block_slice) == index)
            if row_indices.size:
                yield rows.load_rows(block_slice).take(row_indices)

    def get_training_rows(self, rows: Rows, index: int) -> Rows:
        """Return the rows outside partition `index`."""
        mask = Spool()
        for block_slice in iter_slices(len(rows), self._block_length):
            mask.append(0, self._get_partition_indices(block_slice) != index)
        return rows.filter_by_mask(mask.pop_column(0))

    def _get_partition_indices(self, block_slice: slice) -> Array:
        if self._cluster_codes is None:
            return _assign_partitions(block_slice.stop - block_slice.start)
        codes = np.asarray(self._cluster_codes[block_slice]).astype(np.intp)
        return _assign_partitions(self._unit_count)[codes]


def select_splitter(rows: Rows, cluster_column: str | None) -> Splitter:
    """Return walk-forward for dated rows, which must be in time order, and otherwise K-fold."""
    if rows.dates is not None:
        return WalkForwardSplit(rows)
    if rows.cluster_codes is None or _has_cluster_effects(rows, cluster_column):
        return ShuffledKFold(rows, None)
    return ShuffledKFold(rows, rows.cluster_codes)


def make_folds(splitter: Splitter, design: Design, rows: Rows) -> list[Fold]:
    """Build the folds in one pass, by merging the partitions' sufficient statistics."""
    if len(rows) <= 2:
        return []
    partition_statistics = {}
    for index in range(splitter.partition_count):
        block_statistics = [
            compute_sufficient_statistics(design.feature_map, block)
            for block in splitter.iter_validation_rows(rows, index)
        ]
        if block_statistics:
            partition_statistics[index] = merge_statistics(block_statistics)
    folds = []
    for index, validation_statistics in partition_statistics.items():
        training_statistics = [
            partition_statistics[training_index]
            for training_index in splitter.get_training_indices(index)
            if training_index in partition_statistics
        ]
        if training_statistics:
            axes = compute_principal_axes(
                merge_statistics(training_statistics), design.axes.has_intercept, decomposed=False
            )
            fold_design = Design(design.feature_map, axes, build_standard_scaling(axes))
            folds.append(Fold(index, fold_design, validation_statistics))
    return folds


@lru_cache(maxsize=2)
def _assign_partitions(unit_count: int) -> Array:
    """Return a balanced, random partition index for each of `unit_count` rows or clusters."""
    return (np.random.default_rng(0).permutation(unit_count) % FOLD_COUNT).astype(np.int8)


def _has_cluster_effects(rows: Rows, cluster_column: str | None) -> bool:
    """Return whether an input is the cluster column, or a category nested within the clusters.

    Such a model applies only to the training clusters, and cannot predict a held-out one.
    """
    if cluster_column in rows.input_names:
        return True
    sample = rows.sample_evenly(MAX_SAMPLE_ROWS)
    for codes, column_format in zip(sample.x, rows.column_formats, strict=False):
        if column_format.levels:
            pairs = np.unique([codes, np.asarray(sample.cluster_codes)], axis=1)
            if pairs.shape[1] == len(np.unique(codes)):
                return True
    return False
