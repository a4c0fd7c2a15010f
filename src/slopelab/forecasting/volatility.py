"""The variability of a series' differences, which the homoskedastic kernels average away."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.model_averaging import WindowPrediction
from slopelab.forecasting.robust_regression import compute_median
from slopelab.forecasting.series import TimeSeries
from slopelab.forecasting.window import MAX_POINTS, MIN_POINTS, TARGET_CYCLES

MIN_REGIME_LENGTH, MIN_BASELINE_LENGTH = 8, 12  # in differences
MIN_SEASON_CYCLES = 3
LOG_LIKELIHOOD_THRESHOLD = 3.0  # at which a change is as probable as none
MIN_MEDIAN_RATIO = 1.5
MAX_DEVIATION = 6.0  # in median absolute differences; larger ones are winsorised
NEGLIGIBLE_DIFFERENCE = 1e-9
ESTIMATION_INFLATION = 1.3  # of a regime's variance, since it and the level come from few values


class ResidualDifferences(NamedTuple):
    """The latest first differences of y or log y, newest first, without their drift and season."""

    periods: Array
    original: Array
    cleaned: Array  # without anomalies
    units: Array  # the size in y of a difference of 1
    season_length: int  # 1 without a season

    def estimate_mean_reversion(self) -> float:
        """Return −2 times the lag-one autocorrelation: 1 for white noise, 0 for a random walk."""
        sum_of_squares = max(self.cleaned @ self.cleaned, NEGLIGIBLE_DIFFERENCE**2)
        autocorrelation = float(self.cleaned[1:] @ self.cleaned[:-1] / sum_of_squares)
        return min(max(-2 * autocorrelation, 0), 1)


class VolatilityChange(NamedTuple):
    """A regime of higher variance that continues to the forecast origin."""

    probability: float
    start_period: int
    variance_ratio: float  # of the regime to the whole of the cleaned series
    deviation: float  # the standard deviation of a difference in the regime, in the units of y

    def widen_bands(self, bands: Array, steps: Array, mean_reversion: float, level: float) -> Array:
        """Raise the variance of `bands`, (3, n_steps), to the regime's, by its probability.

        The regime is a random walk plus white noise, in the proportions given by `mean_reversion`.
        """
        quantile = NormalDist().inv_cdf((1 + level) / 2)
        variances = ((bands[1:] - bands[0]) / (quantile * self.deviation)) ** 2
        regime_variances = ESTIMATION_INFLATION * (
            1 - mean_reversion / 2 + (1 - mean_reversion) ** 2 * (steps - 1)
        )
        excess = np.minimum(regime_variances, self.variance_ratio * variances) - variances
        margins = quantile * self.deviation * np.sqrt(variances + self.probability * excess.clip(0))
        return np.array([bands[0], bands[0] - margins[0], bands[0] + margins[1]])


def compute_residual_differences(
    series: TimeSeries, cleaned: TimeSeries, prediction: WindowPrediction
) -> ResidualDifferences:
    """Return the differences of `series` and of `cleaned`, to which `prediction` is fitted."""
    lengths = {name: round(series.frequency.season_lengths[name]) for name in prediction.seasons}
    count = min(max(TARGET_CYCLES * max(lengths.values(), default=0), MIN_POINTS), MAX_POINTS)
    y = np.array([series.y[: -count - 1 : -1], cleaned.y[: -count - 1 : -1]])
    periods = series.periods[: -y.shape[1] : -1]
    if prediction.is_best_kernel_log_scale and y.min() > 0:
        y, units = np.log(y), y[1, 1:]
    else:
        units = np.full(len(periods), np.abs(y).max() or 1.0)
        y = y / units[0]
    differences = y[:, :-1] - y[:, 1:]
    # The phases of a week include those of a day, and a year of days has too few cycles.
    usable_lengths = (
        lengths[name]
        for name in ("week", "day", "year")
        if name in lengths and MIN_SEASON_CYCLES * lengths[name] <= len(periods) + 1
    )
    season_length = next(usable_lengths, 1)
    # A seasonal difference would mix the variances of two cycles, which a phase's mean does not.
    phases = periods % season_length
    differences -= np.bincount(phases, differences[1])[phases] / np.bincount(phases)[phases]
    return ResidualDifferences(periods, differences[0], differences[1], units, season_length)


def detect_volatility_change(differences: ResidualDifferences) -> VolatilityChange | None:
    """Test for one change point in the scale of `differences`, by a Laplace likelihood ratio."""
    deviations = np.abs(differences.original)
    total_count = len(deviations)
    if total_count < MIN_REGIME_LENGTH + MIN_BASELINE_LENGTH:
        return None
    median = compute_median(deviations)
    if median < NEGLIGIBLE_DIFFERENCE:
        return None

    sums = np.minimum(deviations + median / 100, MAX_DEVIATION * median).cumsum()
    lengths = np.arange(MIN_REGIME_LENGTH, total_count - MIN_BASELINE_LENGTH + 1)
    recent_sums = sums[lengths - 1]
    recent_means = recent_sums / lengths
    earlier_means = (sums[-1] - recent_sums) / (total_count - lengths)
    log_ratios = (recent_means > earlier_means) * (
        total_count * np.log(sums[-1] / total_count / earlier_means)
        - lengths * np.log(recent_means / earlier_means)
    )
    best = log_ratios.argmax()
    length, log_ratio = lengths[best], log_ratios[best]
    if log_ratio < LOG_LIKELIHOOD_THRESHOLD / 3:
        return None
    recent_median = compute_median(deviations[:length])
    # A few outliers raise the mean of the regime, but not its median.
    if recent_median < MIN_MEDIAN_RATIO * compute_median(deviations[length:]):
        return None
    limit = MAX_DEVIATION * recent_median
    # A removed anomaly that is extreme even for the regime is not part of its noise.
    recent = np.where(deviations > limit, differences.cleaned, deviations)[:length]
    winsorised = np.minimum(np.abs(recent), limit)
    variance = winsorised @ winsorised / (length - 3)  # the mean of its posterior
    if (lag := differences.season_length) > 1 and length + lag <= total_count:
        # If the season itself has changed, the last cycle is a better guide than a phase's mean.
        changes = differences.original[:length] - differences.original[lag : length + lag]
        variance = min(variance, changes @ changes / (length - 3))
    if variance < NEGLIGIBLE_DIFFERENCE**2:
        return None
    cleaned_variance = max(differences.cleaned @ differences.cleaned / total_count, 1e-18)
    return VolatilityChange(
        probability=1 / (1 + np.exp(LOG_LIKELIHOOD_THRESHOLD - log_ratio)),
        start_period=int(differences.periods[length - 1]),
        variance_ratio=variance / cleaned_variance,
        deviation=np.sqrt(variance) * differences.units[:length].mean(),
    )
