"""Aggregation of dated rows into a bounded number of time bins, in one pass and fixed memory.

A bin is a range of consecutive dates. Each of the latest dates, or every date if there are few, has
its own bin. Older bins are longer, and no bin spans a long gap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, ONE_DAY, TICKS_PER_DAY, Array
from slopelab.data.batch import SharedByBatch, get_uniform, select, to_scalar
from slopelab.data.blocks import iter_block_slices
from slopelab.data.rows import Rows
from slopelab.features.design import Design
from slopelab.features.principal_axes import Whitener

RECENT_DATE_COUNT = 16
BIN_RESOLUTION = 64  # a bin holds up to 2/64 of the dates, and no gap of 1/64 of their span
MAX_RETAINED_DATES = 8192  # whose exact times are retained to compute seasonal phases
SORT_BLOCK_ROWS = 500_000
MAX_SORT_PARTITIONS = 32


@dataclass(frozen=True)
class Timeline(SharedByBatch):
    """The layout of the bins, which depends on the dates alone and is hashed by `fingerprint`.

    Times are in days relative to the last date.
    """

    fingerprint: bytes
    last_date: np.datetime64 = field(compare=False)
    start: Array = field(compare=False)
    end: Array = field(compare=False)
    date_counts: Array = field(compare=False)
    row_counts: Array = field(compare=False)
    recent_dates: Array = field(compare=False)  # (2, retained dates): times and row counts

    @property
    def rows_per_date(self) -> float:
        """The mean number of rows on a date."""
        return float(self.row_counts.sum() / self.date_counts.sum())

    @property
    def mean_gap(self) -> float:
        """The mean time between consecutive dates."""
        return self.span / float(self.date_counts.sum() - 1)

    @property
    def span(self) -> float:
        """The time from the first date to the last."""
        return float(-self.start[0])

    @property
    def gaps(self) -> Array:
        """The times between consecutive bins."""
        return self.start[1:] - self.end[:-1]

    @property
    def median_gap(self) -> float:
        """The lower median of the times between the latest dates."""
        recent_gaps = np.sort(self.gaps[-RECENT_DATE_COUNT:])
        return float(recent_gaps[(len(recent_gaps) - 1) // 2])


@dataclass(frozen=True)
class TimeBins:
    """Sums over each bin of the residuals r and the whitened features z."""

    timeline: Timeline
    residual_sums: Array  # Σ r, of shape (bins,)
    feature_sums: Array  # Σ z, of shape (rank, bins)
    between_date_sum_of_squares: float  # Σ r², with each r replaced by its date's mean
    score_sums: Array  # Σ zr, of shape (rank, bins)
    autocorrelation: float  # at lag 1, of the dates' mean residuals


class _PartialBins(NamedTuple):
    """Bins during aggregation. The last axis of each array indexes the bins."""

    first_index: Array  # of the bin's first date among all distinct dates
    start: Array  # in ticks
    end: Array
    sums: Array  # of 1, r, z and zr


def aggregate_time_bins(design: Design, whitener: Whitener, rows: Rows) -> TimeBins:
    """Sum the least-squares residuals and the whitened features of `rows` over time bins."""
    rank = whitener.rank
    no_ticks = np.empty(0, np.int64)
    no_sums = np.empty((*whitener.mean.shape[:-1], 2 * rank + 2, 0))
    bins = _PartialBins(no_ticks, no_ticks, no_ticks, no_sums)
    recent = np.empty((2, 0), np.int64)
    date_count = 0
    previous_mean = between_squares = mean_squares = lag_products = 0.0
    for ticks, sums in _iter_date_sums(design, whitener, rows):
        row_counts, residual_sums = get_uniform(sums[..., 0, :], 1), sums[..., 1, :]
        newest = ticks[-MAX_RETAINED_DATES:], row_counts[-MAX_RETAINED_DATES:].astype(np.int64)
        recent = np.hstack([recent, newest])[:, -MAX_RETAINED_DATES:]
        means = residual_sums / row_counts
        between_squares += np.vecdot(means, residual_sums)
        mean_squares += np.vecdot(means, means)
        lag_products += previous_mean * means[..., 0] + np.vecdot(means[..., 1:], means[..., :-1])
        previous_mean = means[..., -1]

        span = ticks[-1] - (bins.start[0] if date_count else ticks[0])
        indices = np.arange(date_count, date_count + len(ticks))
        date_count += len(ticks)
        # Merging the block before concatenating avoids a copy of it.
        block_bins = _merge_bins(_PartialBins(indices, ticks, ticks, sums), date_count, span)
        concatenated = [np.concatenate(pair, -1) for pair in zip(bins, block_bins, strict=True)]
        bins = _merge_bins(_PartialBins(*concatenated), date_count, span)

    first_index, start, end, sums = bins
    row_counts = get_uniform(sums[..., 0, :], 1).copy()
    timeline = Timeline(
        b"".join(array.tobytes() for array in (first_index, start, end, row_counts, recent)),
        last_date=end[-1].astype(DATE_DTYPE),
        start=(start - end[-1]) / TICKS_PER_DAY,
        end=(end - end[-1]) / TICKS_PER_DAY,
        date_counts=np.append(first_index[1:], date_count) - first_index,
        row_counts=row_counts,
        recent_dates=np.array([(recent[0] - end[-1]) / TICKS_PER_DAY, recent[1]]),
    )
    # If the regression interpolates every date's mean, the mean residuals are rounding error.
    has_variation = mean_squares > 1e-20 * design.axes.ols_half_mse
    return TimeBins(
        timeline,
        residual_sums=sums[..., 1, :],
        feature_sums=sums[..., 2 : 2 + rank, :],
        score_sums=sums[..., 2 + rank :, :],
        between_date_sum_of_squares=to_scalar(between_squares),
        autocorrelation=to_scalar(lag_products / select(has_variation, mean_squares, np.inf) + 0.0),
    )


def _merge_bins(bins: _PartialBins, date_count: int, span: int) -> _PartialBins:
    """Merge adjacent bins, given that `date_count` dates over `span` ticks have been read.

    Bins begin at multiples of a power of two that grows with age. More dates can therefore only
    remove boundaries, and the result does not depend on the block size.
    """
    if date_count <= BIN_RESOLUTION:
        return bins
    index, start, end, sums = bins
    is_boundary = np.append(True, start[1:] - end[:-1] >= span // BIN_RESOLUTION)
    # This cheap filter excludes most of a long block.
    candidates = np.flatnonzero((index & 15 == 0) | (index >= date_count - 16 * BIN_RESOLUTION))
    stride = index[candidates] & -index[candidates]  # the largest power of two that divides it
    age = date_count - index[candidates]
    # For old dates, a few bins for each doubling of the age suffice.
    max_age = np.where(stride <= 8, stride, np.maximum(stride // 4, 8)) * RECENT_DATE_COUNT
    is_boundary[candidates] |= (stride * BIN_RESOLUTION >= date_count) | (age <= max_age)
    first = np.flatnonzero(is_boundary)
    last = np.append(first[1:], len(index)) - 1
    return _PartialBins(index[first], start[first], end[last], np.add.reduceat(sums, first, -1))


def _iter_date_sums(
    design: Design, whitener: Whitener, rows: Rows
) -> Iterator[tuple[Array, Array]]:
    """Yield blocks of distinct dates in order, as ticks, with their sums of 1, r, z and zr."""
    rank = whitener.rank
    ticks = np.empty(0, np.int64)
    sums = np.empty((*whitener.mean.shape[:-1], 2 * rank + 2, 0))
    remaining_rows = len(rows)
    for block in _iter_sorted_blocks(rows, len(design.feature_map.feature_names) + 2):
        assert block.dates is not None
        # A block's last date may continue in the next block, so it is carried over.
        carried = sums[..., -1:]
        ticks = np.concatenate([ticks[-1:], block.dates.astype(DATE_DTYPE, copy=False).view("i8")])
        sums = np.empty((*sums.shape[:-1], len(ticks)))
        sums[..., : carried.shape[-1]] = carried
        block_sums = sums[..., carried.shape[-1] :]
        z, residuals = design.whiten_block(whitener, block)
        block_sums[..., 0, :] = 1
        block_sums[..., 1, :] = residuals
        block_sums[..., 2 : 2 + rank, :] = z
        np.multiply(z, residuals[..., None, :], out=block_sums[..., 2 + rank :, :])
        is_new_date = ticks[1:] != ticks[:-1]
        if not is_new_date.all():
            starts = np.flatnonzero(np.append(True, is_new_date))
            ticks, sums = ticks[starts], np.add.reduceat(sums, starts, axis=-1)
        remaining_rows -= len(block)
        complete_count = len(ticks) - 1 if remaining_rows else len(ticks)
        if complete_count:
            yield ticks[:complete_count], sums[..., :complete_count]


def _iter_sorted_blocks(rows: Rows, column_count: int) -> Iterator[Rows]:
    """Yield blocks of `rows` in date order."""
    dates = rows.dates
    assert dates is not None
    if rows.is_sorted_by_date:
        yield from rows.iter_blocks(column_count)
        return
    # Sorting one date range at a time avoids an index over all the rows.
    sample = np.sort(dates[:: len(dates) // 10_000 + 1])
    partition_count = min(len(dates) // SORT_BLOCK_ROWS + 1, MAX_SORT_PARTITIONS)
    boundaries = np.unique(sample[:: len(sample) // partition_count])
    for low, high in pairwise([dates.min(), *boundaries[1:], dates.max() + ONE_DAY]):
        order = np.flatnonzero((dates >= low) & (dates < high))
        order = order[np.argsort(dates[order], kind="stable")]
        for block_slice in iter_block_slices(len(order), column_count):
            yield rows.load_rows(order[block_slice])
