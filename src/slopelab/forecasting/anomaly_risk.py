"""The contribution of future anomalies to a prediction interval.

Level shifts are a compound Poisson process, and outliers a Bernoulli process, with the rates and
magnitudes of those in the training window. An anomaly at the forecast origin may persist or revert.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.anomalies import MAX_TRANSIENT_LENGTH, Anomaly
from slopelab.forecasting.mixture_quantiles import compute_mixture_quantile
from slopelab.forecasting.series import TimeSeries
from slopelab.forecasting.window import build_latest_window

SINGLE_EVENT_DISCOUNT = 0.7
STATIONARY_MEAN_REVERSION = 0.85  # from which a single level shift gets the whole discount
RELATIVE_BANDWIDTH = 0.5  # the standard deviation of a future size, as a fraction of a past one
RECORD_RATIO = 2.0  # the typical ratio of a record magnitude to the previous record
ORIGIN_RELATIVE_ERROR = 0.15  # of the size of an anomaly that few observations have measured
NORMAL_DEGREES_OF_FREEDOM = 1e6
CONFIRMATION_DAYS = 0.5


class OffsetMixture(NamedTuple):
    """A Gaussian mixture of offsets from the point forecast; arrays are (n_steps, n_components)."""

    weights: Array
    means: Array
    variances: Array

    def convolve(self, other: OffsetMixture) -> OffsetMixture:
        """Return the distribution of the sum of independent offsets from both mixtures."""
        shape = len(self.weights), -1
        return OffsetMixture(
            (self.weights[:, :, None] * other.weights[:, None]).reshape(shape),
            (self.means[:, :, None] + other.means[:, None]).reshape(shape),
            (self.variances[:, :, None] + other.variances[:, None]).reshape(shape),
        )


def compute_reversion_probability(series: TimeSeries, start_period: int) -> float:
    """Return the probability that a change at `start_period` is transient.

    It halves with each observation since the change or, in intraday data, with each day.
    """
    observation_count = len(series.y) - series.periods.searchsorted(start_period)
    periods_per_day = max(series.frequency.season_lengths.get("day", 0), 1)
    return float(0.5 ** np.ceil(observation_count / periods_per_day))


def revert_recent_shifts(
    bands: Array, steps: Array, series: TimeSeries, anomalies: list[Anomaly]
) -> Array:
    """Move an intraday forecast back by the expected reversion of the last hours' level shifts.

    A transient change of age a outlasts h more steps with probability a / (a + h). The probability
    that a shift is transient falls linearly to 0 over CONFIRMATION_DAYS, and quadratically with
    its size beyond the range of the two days before it.
    """
    day_length = round(series.frequency.season_lengths.get("day", 0))
    confirmation_age = CONFIRMATION_DAYS * day_length
    first_period = series.periods[-1] + 1 - confirmation_age
    shifts = [item for item in anomalies if item.is_level_shift and item.period > first_period]
    size = sum(shift.size for shift in shifts)
    if not size:
        return bands
    start = min(shifts).period
    age = series.periods[-1] + 1 - start
    earlier_y = series.y[series.periods < start][-2 * day_length :]
    probability = (1 - age / confirmation_age) * min(np.ptp(earlier_y) / abs(size), 1) ** 2
    forecast = bands[0] - size * probability * steps / (age + steps)
    return np.stack([forecast, np.minimum(bands[1], forecast), np.maximum(bands[2], forecast)])


def add_anomaly_risk(
    bands: Array,
    steps: Array,
    series: TimeSeries,
    anomalies: list[Anomaly],
    mean_reversion: float,
    level: float,
) -> Array:
    """Widen `bands`, (3, n_steps), which assume that no anomaly occurs in the next `steps`.

    `mean_reversion` is 1 for white noise about a level, where a single shift may be unique, and
    0 for a random walk, whose jumps recur.
    """
    if not anomalies:
        return bands
    anomalies = _convert_reverted_shifts(anomalies)
    size_scale = max(abs(anomaly.size) for anomaly in anomalies) or 1.0
    anomalies = [anomaly._replace(size=anomaly.size / size_scale) for anomaly in anomalies]
    window = build_latest_window(series)
    observation_count = int(np.count_nonzero(~np.isnan(window.y)))
    period_count = int(window.layout.lags[len(window.y) - 1]) + 1
    mixture = _build_origin_mixture(series, anomalies, len(steps))
    if shifts := [anomaly for anomaly in anomalies if anomaly.is_level_shift]:
        uniqueness = (len(shifts) == 1) * min(mean_reversion / STATIONARY_MEAN_REVERSION, 1) ** 2
        rate = _discount_event_count(len(shifts), uniqueness) / period_count
        mixture = mixture.convolve(_build_shift_mixture(shifts, rate * steps))
    if outliers := [anomaly for anomaly in anomalies if not anomaly.is_level_shift]:
        mixture = mixture.convolve(_build_outlier_mixture(outliers, observation_count, len(steps)))

    # Each side of `bands` is treated as half a normal distribution. Negating the offsets turns the
    # lower bound into an upper one, so that one call solves for both.
    probability = (1 + level) / 2
    margins = np.abs(bands[1:] - bands[0]).reshape(-1, 1) / size_scale
    deviations = (margins / NormalDist().inv_cdf(probability)).clip(min=1e-9)
    weights = np.tile(mixture.weights, (2, 1))
    quantiles = compute_mixture_quantile(
        probability,
        weights,
        np.vstack([-mixture.means, mixture.means]),
        np.hypot(deviations, np.sqrt(np.tile(mixture.variances, (2, 1)))),
        np.zeros(weights.shape, bool),
        np.full(margins.shape, NORMAL_DEGREES_OF_FREEDOM),
    )
    lower_margin, upper_margin = size_scale * np.maximum(quantiles, margins[:, 0]).reshape(2, -1)
    return np.stack([bands[0], bands[0] - lower_margin, bands[0] + upper_margin])


def _convert_reverted_shifts(anomalies: list[Anomaly]) -> list[Anomaly]:
    """Replace level shifts that cancel within a few periods by a run of outliers."""
    outliers = [anomaly for anomaly in anomalies if not anomaly.is_level_shift]
    shifts: list[Anomaly] = []
    for shift in sorted(anomaly for anomaly in anomalies if anomaly.is_level_shift):
        shifts.append(shift)
        recent = [other for other in shifts if shift.period - other.period <= MAX_TRANSIENT_LENGTH]
        size = recent[0].size
        if abs(sum(other.size for other in recent)) < abs(size) / 2:
            del shifts[-len(recent) :]
            periods = range(recent[0].period, shift.period)
            outliers += [Anomaly(period, False, size) for period in periods]
    return shifts + outliers


def _build_origin_mixture(
    series: TimeSeries, anomalies: list[Anomaly], step_count: int
) -> OffsetMixture:
    """Return the offsets if an outlier at the origin persists, or the latest shift reverts."""
    weights, means = [], []
    if shifts := [anomaly for anomaly in anomalies if anomaly.is_level_shift]:
        latest_shift = max(shifts)
        weights.append(compute_reversion_probability(series, latest_shift.period))
        means.append(-latest_shift.size)
    for period, is_level_shift, size in anomalies:
        if period == series.periods[-1] and not is_level_shift:
            weights.append(compute_reversion_probability(series, period) * (1 - sum(weights)))
            means.append(size)
    tiled_means = np.tile([0.0, *means], (step_count, 1))
    tiled_weights = np.tile([1.0 - sum(weights), *weights], (step_count, 1))
    variance = ORIGIN_RELATIVE_ERROR**2 * np.dot(weights, np.square(means))
    return OffsetMixture(tiled_weights, tiled_means, np.full_like(tiled_means, variance))


def _estimate_size_distribution(anomalies: list[Anomaly]) -> tuple[Array, Array, Array]:
    """Return the weights, means and variances of a mixture for the size of one future anomaly.

    Both signs share a kernel density estimate of the magnitude. The sign has a uniform prior.
    """
    sizes = np.array([anomaly.size for anomaly in anomalies])
    positive_probability = (np.count_nonzero(sizes > 0) + 1) / (len(sizes) + 2)
    # Of n + 1 exchangeable magnitudes, the next is the largest with probability 1 / (n + 1).
    magnitudes = np.append(np.abs(sizes), RECORD_RATIO * np.abs(sizes).max())
    weights = np.repeat([positive_probability, 1 - positive_probability], len(magnitudes))
    weights /= len(magnitudes)
    means = np.append(magnitudes, -magnitudes)
    return weights, means, (RELATIVE_BANDWIDTH * means) ** 2


def _build_shift_mixture(shifts: list[Anomaly], expected_counts: Array) -> OffsetMixture:
    """Return the sum of the level shifts up to each step: none, one, or a Gaussian for several."""
    weights, means, variances = _estimate_size_distribution(shifts)
    mean = weights @ means
    variance = weights @ (variances + (means - mean) ** 2)
    rate = expected_counts[:, None]
    none_probability = np.exp(-rate)
    one_probability = rate * none_probability
    several_probability = (-np.expm1(-rate) - one_probability).clip(min=1e-300)
    # The moments of the Poisson count, given that it is at least 2.
    count_mean = (rate - one_probability) / several_probability
    count_variance = (rate + rate**2 - one_probability) / several_probability - count_mean**2
    several_variance = count_mean * variance + count_variance.clip(min=0) * mean**2
    zeros = np.zeros_like(rate)
    return OffsetMixture(
        np.hstack([none_probability, one_probability * weights, several_probability]),
        np.hstack([zeros, zeros + means, count_mean * mean]),
        np.hstack([zeros, zeros + variances, several_variance]),
    )


def _build_outlier_mixture(
    outliers: list[Anomaly], observation_count: int, step_count: int
) -> OffsetMixture:
    """Return the offset of an outlier, or of none, which is the same at every step."""
    weights, means, variances = _estimate_size_distribution(outliers)
    periods = {outlier.period for outlier in outliers}
    event_count = sum(period - 1 not in periods for period in periods)  # runs of outliers
    probability = (
        len(outliers) / observation_count * _discount_event_count(event_count) / event_count
    )
    rows = np.append(1 - probability, probability * weights), [0, *means], [0, *variances]
    return OffsetMixture(*(np.tile(row, (step_count, 1)) for row in rows))


def _discount_event_count(count: int, uniqueness: float = 1) -> float:
    """Return the expected number of events in as long a future; one event may be unique."""
    return count - uniqueness * SINGLE_EVENT_DISCOUNT / count
