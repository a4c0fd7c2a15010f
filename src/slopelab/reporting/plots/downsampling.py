"""Downsampling for plots: per-bin minima and maxima, and a low-discrepancy sample."""

from collections.abc import Iterable

import numpy as np

from slopelab.data.arrays import Array

GOLDEN_RATIO_FRACTION = (5**0.5 - 1) / 2


def make_low_discrepancy_sequence(count: int) -> Array:
    """Return `count` stratified points from 0 to 1, jittered so as not to alias periodic data."""
    strata = np.arange(count - 2)
    jitter = (strata + 1) * GOLDEN_RATIO_FRACTION % 1
    return np.concatenate([[0], (strata + jitter) / (count - 2), [1]])


def sample_indices(row_count: int, size: int) -> Array:
    """Return at most `size` sorted row indices, including the first and the last."""
    if row_count <= size:
        return np.arange(row_count)
    return np.unique((make_low_discrepancy_sequence(size) * (row_count - 1)).round().astype(int))


def find_extreme_rows(blocks: Iterable[tuple[Array, Array]], bin_count: int) -> Array:
    """Return the indices of the rows with the minimum and maximum y in each bin of x.

    `blocks` yields `(x, y)` for consecutive rows, with x normalized to [0, 1].
    """
    maxima = np.full((2, bin_count), -np.inf)  # of y and of -y
    row_indices = np.zeros((2, bin_count), int)
    block_start = 0
    for x, y in blocks:
        bins = np.clip((x * bin_count).astype(int), 0, bin_count - 1)
        for direction, signed_y in enumerate((y, -y)):
            np.fmax.at(maxima[direction], bins, signed_y)
            argmax_indices = np.flatnonzero(signed_y == maxima[direction][bins])
            row_indices[direction][bins[argmax_indices]] = block_start + argmax_indices
        block_start += len(y)
    return np.unique(row_indices[maxima > -np.inf])


def downsample_indices(x: Array, y: Array, size: int) -> Array:
    """Return the indices of at most `size` points that preserve the series' envelope."""
    if len(x) <= size:
        return np.arange(len(x))
    extremes = find_extreme_rows([(normalize_range(x, x.min(), x.max()), y)], size // 4)
    return np.union1d(extremes, sample_indices(len(x), size // 2))


def normalize_range(x: Array, low: np.generic, high: np.generic) -> Array:
    """Map numbers or dates linearly from [`low`, `high`] to [0, 1]."""
    return (x - low) / np.subtract(high, low) if low != high else np.zeros(len(x))
