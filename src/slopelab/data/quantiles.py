"""Quantiles with frequency weights: a weight of 3 counts as three rows."""

import math

import numpy as np

from slopelab.data.arrays import Array

# Averaging over this half-width in probability makes a quantile continuous in the weights. Up to
# 5,000 rows, the median still equals the sample median exactly.
HALF_WINDOW = 1e-4


def compute_weighted_quantile(
    values: Array, probability: float, weights: Array | None = None
) -> float:
    """Return the mean of the empirical quantile function over `probability` ± HALF_WINDOW."""
    low, high = max(probability - HALF_WINDOW, 0.0), min(probability + HALF_WINDOW, 1.0)
    if weights is None:
        start, stop = math.floor(low * len(values)), math.ceil(high * len(values))
        upper_values = np.partition(values, start)[start:]
        upper_values.partition(stop - start - 1)
        sorted_values = np.sort(upper_values[: stop - start])
        edges = np.arange(start, stop + 1) / len(values)
    else:
        order = np.argsort(values)
        cumulative_weights = np.append(0, weights[order].cumsum())
        sorted_values = values[order]
        edges = cumulative_weights / cumulative_weights[-1]
    edges = edges.clip(low, high)
    overlaps = edges[1:] - edges[:-1]
    anchor = sorted_values[overlaps.argmax()]  # so that equal values give exactly that value
    return float(anchor + overlaps @ (sorted_values - anchor) / overlaps.sum())


def compute_robust_location_scale(y: Array, weights: Array | None) -> tuple[float, float]:
    """Return the median and the median absolute deviation or, if that is 0, a positive scale."""
    median = compute_weighted_quantile(y, 0.5, weights)
    deviations = np.abs(y - median)
    scale = compute_weighted_quantile(deviations, 0.5, weights)
    if not scale:
        scale = deviations.min(initial=abs(median) or 1.0, where=deviations > 0)
    return median, float(scale)
