"""The paired test of two models' losses, which `evaluate`, `compare` and sweeps all use.

It is Student's t test of the mean difference in loss. The variance of that mean allows for serial
correlation (the Diebold–Mariano test), for clusters, and for overlapping folds (Nadeau and Bengio's
corrected resampled t test).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import compute_min_max, iter_block_slices, map_blocks
from slopelab.models.intervals.student_t import compute_t_critical_value

LEVEL = 0.95
# A difference below this fraction of the baseline's loss is rounding or convergence error.
RELATIVE_TOLERANCE = 1e-6
MIN_GROSS_RATIO = 4
# Further dates or clusters are merged, which bounds memory and leaves the variance consistent.
MAX_UNITS = 2**16
MIN_COSINE_COUNT = 4
MIN_MULTI_LAG_DATES = 24  # with fewer, autocorrelations beyond lag 1 are mostly noise
# A random walk's Sargan–Bhargava statistic is below these 5% and 0.2% of the time. The relative
# differences get the stricter one, since they are a second test, and a zero loss makes them jump.
UNIT_ROOT_CRITICAL_VALUE = 0.036
RELATIVE_UNIT_ROOT_CRITICAL_VALUE = 0.022
MIN_SEASONAL_DATES = 14
MAX_SEASON_LENGTH = 52
MAX_SEASONAL_VARIANCE_RATIO = 0.6  # of the seasonal differences to the increments
# Even a single draw of two equal models' errors seldom gives this ratio of their losses.
MIN_DECISIVE_RATIO = 50
MIN_CROSS_SECTION_ROWS = 10  # the rows per date from which the dates are not one series

type Verdict = Literal["better", "worse", "tie"]


@dataclass(frozen=True)
class PairedTest:
    """The candidate's mean loss minus the baseline's, and its margin of error at 95%.

    `margin` is infinite if there are too few independent observations to estimate it.
    `is_negligible` marks a difference that is only rounding error.
    """

    difference: float
    margin: float
    is_negligible: bool = False

    @property
    def verdict(self) -> Verdict:
        """Whether the candidate is better or worse than the baseline, or within noise of it."""
        if not abs(self.difference) > self.margin:
            return "tie"
        return "better" if self.difference < 0 else "worse"


@dataclass(frozen=True)
class SumVariance:
    """An estimate of the variance of the sum of the weighted differences."""

    variance: float
    degrees_of_freedom: float


def compute_paired_test(
    baseline_losses: Array,
    candidate_losses: Array,
    *,
    weights: Array | None = None,
    dates: Array | None = None,
    clusters: Array | None = None,
    correlation: float = 0.0,
    min_gross_ratio: float = MIN_GROSS_RATIO,
) -> PairedTest:
    """Test whether two models have the same expected loss.

    The arrays have shape (n,), with n ≥ 1, and may be on disk.

    Parameters
    ----------
    baseline_losses, candidate_losses : ndarray
        The models' finite losses on the same rows, folds or backtest origins.
    weights : ndarray, optional
        The weight of each loss in the mean.
    dates : ndarray of datetime64, optional
        Allows for correlation within a date and between nearby dates. They may be in any order.
    clusters : ndarray, optional
        Integer codes, which allow for any correlation within a cluster.
    correlation : float
        The mean correlation of two losses due to overlap: 1/k for k cross-validation folds.
    min_gross_ratio : float
        The ratio of the mean losses from which their relative differences are tested too.
    """
    losses = baseline_losses, candidate_losses
    differences = map_blocks(np.subtract, candidate_losses, baseline_losses)
    difference = _compute_mean(differences, weights)
    baseline_mean = _compute_mean(map_blocks(np.abs, baseline_losses), weights)
    tolerance = RELATIVE_TOLERANCE * baseline_mean
    if abs(difference) <= tolerance:
        return PairedTest(difference, tolerance, is_negligible=True)
    lower_mean, higher_mean = sorted((baseline_mean, baseline_mean + difference))
    is_decisive = 0 <= MIN_DECISIVE_RATIO * lower_mean <= higher_mean

    def test_mean(values: Array, unit_root_critical_value: float) -> PairedTest:
        critical_value = None if is_decisive else unit_root_critical_value
        return _test_mean(values, weights, dates, clusters, correlation, critical_value)

    test = test_mean(differences, UNIT_ROOT_CRITICAL_VALUE)
    if test.verdict != "tie" or not 0 < min_gross_ratio * lower_mean <= higher_mean:
        return test
    # The spread of a far worse model's own losses can hide a difference of any size. The relative
    # differences are bounded, so they still show whether it is consistently worse.
    relative_differences = map_blocks(_compute_relative_differences, *losses)
    relative = test_mean(relative_differences, RELATIVE_UNIT_ROOT_CRITICAL_VALUE)
    if relative.verdict == "tie" or relative.difference * test.difference < 0:
        return test
    return PairedTest(test.difference, test.difference * relative.margin / relative.difference)


def _compute_relative_differences(baseline: Array, candidate: Array) -> Array:
    return (candidate - baseline) / np.maximum(abs(candidate) + abs(baseline), np.finfo(float).tiny)


def _iter_weighted_blocks(
    values: Array, weights: Array | None
) -> Iterator[tuple[slice, Array, Array]]:
    for rows in iter_block_slices(len(values), 1):
        block = np.asarray(values[rows])
        yield rows, block, np.ones(len(block)) if weights is None else np.asarray(weights[rows])


def _compute_mean(values: Array, weights: Array | None) -> float:
    sums = [(w @ block, w.sum()) for _, block, w in _iter_weighted_blocks(values, weights)]
    total, total_weight = np.sum(sums, axis=0).tolist()
    return total / total_weight


def _test_mean(
    differences: Array,
    weights: Array | None,
    dates: Array | None,
    clusters: Array | None,
    correlation: float,
    unit_root_critical_value: float | None,
) -> PairedTest:
    """Return the weighted mean of `differences`, with its margin of error."""
    row_count, difference = len(differences), _compute_mean(differences, weights)
    if row_count < 2:
        return PairedTest(difference, math.inf)

    # Each row's influence on the total, summed by date and by cluster.
    date_range = None if dates is None else compute_min_max(dates)
    sum_of_squares = total_weight = 0.0
    unit_sums, unit_weights = np.zeros((2, 2, 1 if dates is clusters is None else MAX_UNITS))
    for rows, block, w in _iter_weighted_blocks(differences, weights):
        influence = w * (block - difference)
        total_weight += float(w.sum())
        sum_of_squares += float(influence @ influence)
        unit_codes = {}
        if dates is not None and date_range:
            unit_codes[0] = _bin_dates(np.asarray(dates[rows]), *date_range)
        if clusters is not None:
            unit_codes[1] = np.asarray(clusters[rows]).astype(np.intp) % MAX_UNITS
        for index, codes in unit_codes.items():
            unit_sums[index] += np.bincount(codes, influence, MAX_UNITS)
            unit_weights[index] += np.bincount(codes, w, MAX_UNITS)
    date_sums, cluster_sums = map(np.compress, unit_weights > 0, unit_sums, strict=True)

    independent = SumVariance(sum_of_squares * row_count / (row_count - 1), row_count - 1)
    estimates = []
    if len(date_sums) > 1:
        if (
            unit_root_critical_value
            and row_count < MIN_CROSS_SECTION_ROWS * len(date_sums)
            and _may_have_unit_root(date_sums, unit_root_critical_value)
        ):
            return PairedTest(difference, math.inf)
        estimates.append(_estimate_serial_variance(date_sums))
    if len(cluster_sums) > 1:
        estimates.append(_estimate_cluster_variance(cluster_sums, unit_weights[1]))
    estimate = _combine_estimates(estimates, independent)
    variance = estimate.variance * (1 + row_count * correlation / (1 - correlation))
    margin = compute_t_critical_value(estimate.degrees_of_freedom, LEVEL) * math.sqrt(variance)
    return PairedTest(difference, margin / total_weight)


def _bin_dates(dates: Array, first: np.datetime64, last: np.datetime64) -> Array:
    """Return the index of each date among MAX_UNITS equal intervals from `first` to `last`."""
    if first == last:
        return np.zeros(len(dates), np.intp)
    return ((dates - first) / (last - first) * (MAX_UNITS - 1)).astype(np.intp)


def _may_have_unit_root(series: Array, critical_value: float) -> bool:
    """Return whether Sargan and Bhargava's test fails to reject a random walk in centred `series`.

    The level of a random walk is a single draw, so that its increments give no margin of error.
    """
    count, increments = len(series), np.diff(series)
    threshold = critical_value * count + 0.16  # with a correction for short series
    if float(series @ series) <= threshold * float(increments @ increments):
        return False
    if count < MIN_SEASONAL_DATES:
        return True
    # A seasonal cycle has small increments too, but its differences at its own lag are smaller.
    limit = MAX_SEASONAL_VARIANCE_RATIO * np.mean(increments**2)
    lags = range(2, min(count // 2, MAX_SEASON_LENGTH) + 1)
    return all(np.mean((series[lag:] - series[:-lag]) ** 2) > limit for lag in lags)


def _estimate_serial_variance(date_sums: Array) -> SumVariance:
    """Estimate the variance of the total of a series, from its lowest cosine frequencies.

    This is the equal-weighted cosine estimator. Each squared coefficient is rescaled to frequency
    0 by the spectrum of an AR(1) process, and a more persistent series uses fewer of them.
    """
    from scipy.fft import dct

    date_count = len(date_sums)
    rho = _estimate_autocorrelation(date_sums)
    effective_count = date_count * (1 - rho) / (1 + rho)
    cosine_count = min(max(round(effective_count / 3), MIN_COSINE_COUNT), date_count - 1)
    indices = np.arange(1, cosine_count + 1)
    spectrum_ratios = 1 + 2 * rho * (1 - np.cos(np.pi * indices / date_count)) / (1 - rho) ** 2
    squares = dct(date_sums, norm="ortho")[indices] ** 2
    return SumVariance(date_count * float(np.mean(squares * spectrum_ratios)), cosine_count)


def _estimate_autocorrelation(series: Array) -> float:
    """Return the bias-corrected lag-1 autocorrelation of `series` about a quadratic trend.

    Without detrending, the growing loss of a model with a wrong slope would pass for a random walk.
    White noise masks persistence at lag 1, so the result is raised to that of an AR(1) process with
    the same sum of initial positive autocorrelations.
    """
    count = len(series)
    degree = min(2, count // 6)
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, count), degree + 1))[0]
    residuals = series - basis @ (series @ basis)
    if not (sum_of_squares := residuals @ residuals):
        return 0.0
    spectrum = np.abs(np.fft.rfft(residuals, 2 * count)) ** 2
    autocorrelations = np.fft.irfft(spectrum)[1:count] / sum_of_squares
    rho = autocorrelations[0]
    if count >= MIN_MULTI_LAG_DATES:
        total = autocorrelations @ np.cumprod(autocorrelations > 0)
        rho = max(rho, total / (1 + total)) if total else rho
    bias = -(degree + 1 + (degree + 4) * rho) / count
    # Half a standard error is added, since too low an estimate does more harm than too high a one.
    return max(min(float(rho - bias) + 0.5 / math.sqrt(count), 1 - 2 / count), 0.0)


def _estimate_cluster_variance(cluster_sums: Array, cluster_weights: Array) -> SumVariance:
    """Return the CR2 variance. Unequal clusters have fewer degrees of freedom."""
    shares = cluster_weights[cluster_weights > 0] / cluster_weights.sum()
    variance = float(np.sum(cluster_sums**2 / (1 - shares).clip(min=1e-12)))
    return SumVariance(variance, max(1 / float(shares @ shares) - 1, 1))


def _combine_estimates(estimates: list[SumVariance], independent: SumVariance) -> SumVariance:
    """Return the only estimate, or the two-way one with Satterthwaite's degrees of freedom."""
    if len(estimates) < 2:
        return estimates[0] if estimates else independent
    variances = [estimate.variance for estimate in estimates]
    # Both estimates include the rows' own variance.
    variance = max(sum(variances) - independent.variance, *variances)
    if not variance:
        return independent
    inverse = sum((item.variance / variance) ** 2 / item.degrees_of_freedom for item in estimates)
    minimum = min(estimate.degrees_of_freedom for estimate in estimates)
    return SumVariance(variance, max(1 / inverse, minimum))
