"""A grid of Gaussian-process kernels (exponential plus white noise), evaluated on time bins.

The grid depends on the dates alone, so groups with the same dates share it.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import SharedByBatch
from slopelab.forecasting.kernels import exponential_variogram
from slopelab.inference.temporal.time_bins import Timeline

IID_KERNEL_INDEX = ..., 0, -1  # of the kernel that is white noise alone
GRID_RATIO = 2.5
MAX_LENGTH_SCALES = 12
UNCORRELATED_PRIOR = 0.1
# A short series cannot reject a random walk, so its prior is interpolated by the number of dates.
RANDOM_WALK_PRIOR_BY_DATES = [15, 250], [0.8, 0.55]
NOISELESS_PRIOR = 0.8
TIMELINE_CACHE_SIZE = 4


@dataclass(frozen=True, eq=False)
class KernelGrid(SharedByBatch):
    """Kernels indexed by length scale and noise level. The latent process has unit variance."""

    timeline: Timeline
    length_scales: Array  # in days
    noise: Array  # (length scales, noise levels): the variance of an average date's mean
    log_prior: Array  # (length scales, noise levels)
    covariance: Array  # (length scales, bins, bins): of the process's bin means

    def compute_cross_covariance(self, days: Array) -> Array:
        """Compute the covariance of the process on `days`, outside any bin, with its bin means."""
        timeline = self.timeline
        lags = np.maximum(timeline.start - days[:, None], days[:, None] - timeline.end)
        correlation = 1 - exponential_variogram(lags, self.length_scales[:, None, None])
        edge_covariance, _ = _compute_bin_moments(timeline, self.length_scales)
        return correlation * edge_covariance[:, None]


@lru_cache(TIMELINE_CACHE_SIZE)
def build_kernel_grid(timeline: Timeline) -> KernelGrid:
    """Build the kernels and their prior for these dates."""
    length_scales, length_scale_prior = _build_length_scales(timeline)
    # Noise is relative to the variance of the process's increment between two dates.
    max_ratio = timeline.date_counts.sum() ** 2 / 10 + 10
    noise_ratios = np.append(0, make_geometric_grid(0.2, max_ratio, GRID_RATIO))
    noise = exponential_variogram(2 * timeline.mean_gap, length_scales)[:, None] * noise_ratios
    noise_weights = 1 / np.arange(1, len(noise_ratios))
    noisy_prior = noise_weights / noise_weights.sum() * (1 - NOISELESS_PRIOR)
    prior = length_scale_prior[:, None] * np.append(NOISELESS_PRIOR, noisy_prior)
    noise[IID_KERNEL_INDEX] = 1e9
    prior[IID_KERNEL_INDEX] = UNCORRELATED_PRIOR / 2
    covariance = _compute_bin_covariance(timeline, length_scales)
    return KernelGrid(timeline, length_scales, noise, np.log(prior), covariance)


def flatten_kernel_axes(values: Array) -> Array:
    """Merge the last two axes of `values`, the length scales and the noise levels, into one."""
    return values.reshape(*values.shape[:-2], -1)


def make_geometric_grid(low: float, high: float, ratio: float) -> Array:
    """Return `low`·`ratio`ᵏ for k = 0, 1, …, up to the first value that reaches `high`."""
    return low * ratio ** np.arange(math.ceil(math.log(high / low, ratio) - 1e-9) + 1)


def _build_length_scales(timeline: Timeline) -> tuple[Array, Array]:
    """Return length scales from white noise to a random walk, and their prior."""
    span, mean_gap = timeline.span, timeline.mean_gap
    shortest = max(min(timeline.median_gap, mean_gap), mean_gap / 100) / 2
    ratio = max(GRID_RATIO, (span / shortest) ** (1 / MAX_LENGTH_SCALES))
    stationary_scales = make_geometric_grid(shortest, span, ratio)
    # The stationary kernels' prior is uniform in the lag-1 autocorrelation, plus a constant.
    decay_rate = mean_gap / stationary_scales
    stationary_prior = decay_rate * np.exp(-decay_rate) + 0.02
    random_walk_prior = np.interp(timeline.date_counts.sum(), *RANDOM_WALK_PRIOR_BY_DATES)
    stationary_prior *= (1 - UNCORRELATED_PRIOR - random_walk_prior) / stationary_prior.sum()
    return (
        np.r_[1e-15, stationary_scales, 100 * span],
        np.r_[UNCORRELATED_PRIOR / 2, stationary_prior, random_walk_prior],
    )


def _compute_bin_covariance(timeline: Timeline, length_scales: Array) -> Array:
    """Compute the covariance of the bin means.

    By the Markov property, it is the correlation of two bins' nearer edges times each mean's
    covariance with its edge.
    """
    edge_covariance, variance = _compute_bin_moments(timeline, length_scales)
    signed_lags = timeline.start - timeline.end[:, None]
    lags = np.maximum(signed_lags, signed_lags.T).clip(min=0)
    covariance = 1 - exponential_variogram(lags, length_scales[:, None, None])
    covariance *= edge_covariance[:, :, None] * edge_covariance[:, None, :]
    np.einsum("tkk->tk", covariance)[:] = variance
    return covariance


def _compute_bin_moments(timeline: Timeline, length_scales: Array) -> tuple[Array, Array]:
    """Return each bin mean's covariance with the process at the bin's edge, and its variance.

    The dates in a bin are assumed to be evenly spaced.
    """
    count = timeline.date_counts
    length = (timeline.end - timeline.start) / length_scales[:, None]
    step = np.maximum(length / np.maximum(count - 1, 1), 1e-300)
    step_variogram = exponential_variogram(step, 1)
    edge_covariance = exponential_variogram(count * step, 1) / step_variogram / count
    closed_form = (1 + np.exp(-step) * (1 - 2 * edge_covariance)) / step_variogram / count
    # The closed form suffers cancellation in a bin much shorter than the length scale.
    taylor_series = 1 - length * (count + 1) / count * (1 / 3 - length / 12)
    return edge_covariance, np.where(length < 1e-3, taylor_series, closed_form)
