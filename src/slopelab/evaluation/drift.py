"""Detection of inputs whose distribution differs from that of the training rows.

An input has drifted if its population stability index (PSI) is large and a χ² test rules out
chance. The test alone would flag trivial shifts in a large file, and the PSI alone would flag the
sampling error of a small one.
"""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import iter_column_blocks

NUMERIC_BIN_COUNT = 10
MAX_LEVEL_BINS = 20
MIN_STABILITY_INDEX = 0.2  # of a normal distribution whose mean moves by 0.45 standard deviations
SIGNIFICANCE_LEVEL = 0.001
MIN_PROPORTION = 0.001  # bounds the PSI of an empty bin


@dataclass(frozen=True)
class Histogram:
    """The distribution of one input in a sample of the training rows.

    Attributes
    ----------
    edges : tuple of float
        Bin i holds the values in (edges[i − 1], edges[i]]. Empty for a categorical input.
    counts : tuple of int
        The count of each bin, or of each level followed by 0 for the unseen levels.
    """

    edges: tuple[float, ...]
    counts: tuple[int, ...]


@dataclass(frozen=True)
class InputDrift:
    """The population stability index of one input, and whether that amounts to drift."""

    name: str
    stability_index: float
    has_drifted: bool


def build_histogram(values: Array, level_count: int) -> Histogram:
    """Summarise level codes if `level_count` is positive, and otherwise numbers, by deciles."""
    if level_count:
        counts = np.bincount(values.astype(np.intp), minlength=level_count + 1)
        return Histogram((), tuple(counts.tolist()))
    values = np.sort(values).astype(float)
    deciles = values[len(values) * np.arange(1, NUMERIC_BIN_COUNT) // NUMERIC_BIN_COUNT]
    # A value that spans two deciles, such as 0 in a flag, gets a bin of its own.
    repeated = deciles[1:][deciles[1:] == deciles[:-1]]
    edges = np.union1d(deciles, np.nextafter(repeated, -np.inf))
    counts = np.diff(values.searchsorted(edges, "right"), prepend=0, append=len(values))
    return Histogram(tuple(edges.tolist()), tuple(counts.tolist()))


def build_range_histogram(low: float, high: float, row_count: int) -> Histogram:
    """Return the histogram of an input of which only the training range is known."""
    return Histogram((float(np.nextafter(low, -np.inf)), high), (0, row_count, 0))


def measure_drift(name: str, histogram: Histogram, column: Array) -> InputDrift:
    """Compare `column`, which may be on disk and hold NaN, with the training `histogram`."""
    from scipy.special import chdtrc

    counts = np.array([histogram.counts, np.zeros(len(histogram.counts))])
    for block in iter_column_blocks(column):
        values = block[~np.isnan(block)]
        bins = np.searchsorted(histogram.edges, values) if histogram.edges else values
        counts[1] += np.bincount(bins.astype(np.intp), minlength=counts.shape[1])
    if not histogram.edges and counts.shape[1] > MAX_LEVEL_BINS:
        counts = _merge_rare_levels(counts)
    counts = counts[:, counts.any(axis=0)]
    totals = counts.sum(axis=1, keepdims=True)
    if counts.shape[1] < 2 or not totals.all():
        return InputDrift(name, 0.0, has_drifted=False)
    training, new = (counts / totals).clip(min=MIN_PROPORTION)
    stability_index = float((new - training) @ np.log(new / training))
    expected = totals * counts.sum(axis=0) / totals.sum()
    # Yates's correction keeps a single row in a rare bin from being significant.
    statistic = np.sum((abs(counts - expected) - 0.5).clip(min=0) ** 2 / expected)
    is_significant = bool(chdtrc(counts.shape[1] - 1, statistic) < SIGNIFICANCE_LEVEL)
    return InputDrift(
        name, stability_index, is_significant and stability_index > MIN_STABILITY_INDEX
    )


def _merge_rare_levels(counts: Array) -> Array:
    """Merge neighbouring levels into bins of similar training counts, except the unseen levels."""
    bins = (counts[0].cumsum() - counts[0]) * MAX_LEVEL_BINS // counts[0].sum()
    bins[-1] = MAX_LEVEL_BINS + 1
    return np.array([np.bincount(bins.astype(np.intp), row) for row in counts])
