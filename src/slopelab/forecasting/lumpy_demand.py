"""Intermittent and lumpy demand, whose large values are the signal and not outliers.

The other models estimate a median or a trimmed mean, which is far below the mean of such a series.
Here the mean is a smoothed level times seasonal indices, selected by quasi-Poisson deviance.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.series import TimeSeries

DETECTION_LENGTH, MAX_HISTORY_LENGTH = 364, 1100
MIN_ZERO_FRACTION = 0.24  # a mean interval between demands of 1.32 periods
MIN_MEAN_TO_MEDIAN_RATIO = 1.3
MIN_LUMP_COUNT = 4
LUMP_RATIO = 3  # a lump exceeds this multiple of the median
MIN_RELATIVE_ERROR = 0.45  # of one-step forecasts; with less, the series is predictable, not lumpy
MIN_NAIVE_RELATIVE_ERROR = 0.6  # the same for the seasonal naive forecast, which is noisier
MIN_SEASON_CYCLES = 2
MAX_PHASE_COUNTS = {"day": 96, "week": 168, "year": 53}
BANDWIDTHS = np.array([1e-6, 0.02, 0.04, 0.08, 0.14])  # in cycles; the first does not smooth
SMOOTHING_PARAMETERS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
PERSISTENCES = (1.0, 0.95, 0.7)  # per period, of the level's deviation from the mean
COMPLEXITY_PENALTY = 4  # in scaled deviance, against a model without the season or the level
MIN_EXPECTED_FRACTION = 0.02  # of the mean; bounds the deviance of a demand that was not expected


@dataclass(frozen=True)
class SeasonalIndices:
    """The multiplicative index of each phase of a season."""

    length: float  # in periods
    indices: Array

    def get_phases(self, periods: Array) -> Array:
        """Return the position in `indices` of each period."""
        phase_count = len(self.indices)
        return np.round(periods * phase_count / self.length).astype(int) % phase_count

    def get_indices(self, periods: Array) -> Array:
        """Return the index of each period."""
        return self.indices[self.get_phases(periods)]


@dataclass(frozen=True)
class LumpyDemand:
    """A fitted model of the mean of a lumpy series.

    Attributes
    ----------
    levels
        The seasonally adjusted level that is expected after each of `periods`.
    mean, persistence
        The level reverts to `mean`, and keeps `persistence` of its deviation in each period.
    adjusted_y
        The seasonally adjusted values.
    """

    periods: Array
    levels: Array
    mean: float
    persistence: float
    seasons: dict[str, SeasonalIndices]
    adjusted_y: Array

    def predict_level(self, periods: Array) -> Array:
        """Return the seasonally adjusted mean in past or future `periods`."""
        decay = self.persistence ** (periods - self.periods[-1] - 1).clip(min=0)
        return self.mean + decay * (np.interp(periods, self.periods, self.levels) - self.mean)

    def predict_bands(self, periods: Array, level: float) -> Array:
        """Return the mean and the empirical quantiles at future `periods`, as (3, n_periods)."""
        means = self.predict_level(periods)
        recent_y = self.adjusted_y[-DETECTION_LENGTH:]
        # Mid-distribution quantiles, since ties would give small counts too wide an interval.
        values, counts = np.unique(recent_y, return_counts=True)
        mid_probabilities = (counts.cumsum() - counts / 2) / len(recent_y)
        lower, upper = np.interp([(1 - level) / 2, (1 + level) / 2], mid_probabilities, values)
        growth = means / recent_y.mean()
        bands = np.array(
            [
                means,
                np.minimum(lower * growth.clip(max=1), means),
                np.maximum(upper * growth.clip(min=1), means),
            ]
        )
        for season in self.seasons.values():
            bands *= season.get_indices(periods)
        return bands


def fit_lumpy_demand(series: TimeSeries, original: TimeSeries) -> LumpyDemand | None:
    """Fit the seasonal indices and then the level, or return None if y is not lumpy.

    `series` is `original` without its exogenous effects, which may have moved its zeros.
    """
    periods, y = series.periods[-MAX_HISTORY_LENGTH:], series.y[-MAX_HISTORY_LENGTH:]
    original_y = y if series is original else original.get_values(periods)
    if not _has_lumps(original_y[-DETECTION_LENGTH:]) or y[-DETECTION_LENGTH:].mean() <= 0:
        return None
    if _is_seasonally_predictable(series):
        return None
    y, total = y.clip(min=0), y.sum()
    y_scale = y.max() * max(total / y.sum(), 1e-9)  # preserves the mean despite the clipping
    y = y / y.max()
    seasons = {}
    indices = np.ones(len(y))
    for name, season in _iter_flat_seasons(series, periods):
        if fitted := _fit_season(season, periods, y, indices * y.sum() / indices.sum()):
            seasons[name] = fitted
            indices = indices * fitted.get_indices(periods)
    mean = y.sum() / indices.sum()
    levels, persistence = _smooth_level(y, indices, mean)
    errors = np.abs(y - indices * levels[:-1])
    if errors[-DETECTION_LENGTH:].sum() < MIN_RELATIVE_ERROR * y[-DETECTION_LENGTH:].sum():
        return None
    is_open = indices > 0
    adjusted_y = y_scale * y[is_open] / indices[is_open]
    return LumpyDemand(
        periods, y_scale * levels[1:], y_scale * mean, persistence, seasons, adjusted_y
    )


def _has_lumps(y: Array) -> bool:
    """Return whether nonnegative `y` is often 0 or skewed, and has several separate lumps."""
    sorted_y = np.sort(y)
    median = sorted_y[len(y) // 2]
    if sorted_y[0] < 0:
        return False
    if sorted_y[int(MIN_ZERO_FRACTION * len(y))] == 0:
        is_lump = y > 0
    elif y.mean() > MIN_MEAN_TO_MEDIAN_RATIO * median:
        is_lump = y > LUMP_RATIO * median
    else:
        return False
    return bool(np.count_nonzero(is_lump[1:] & ~is_lump[:-1]) + is_lump[0] >= MIN_LUMP_COUNT)


def _is_seasonally_predictable(series: TimeSeries) -> bool:
    """Return whether the lumps are seasonal peaks, which the previous cycle predicts well."""
    periods, y = series.periods[-DETECTION_LENGTH:], series.y[-DETECTION_LENGTH:]
    for length in series.frequency.season_lengths.values():
        errors = np.abs(y - series.get_values(periods - round(length)))
        has_error = ~np.isnan(errors)
        if (
            length >= 2
            and 3 * has_error.sum() >= len(y)
            and errors[has_error].sum() < MIN_NAIVE_RELATIVE_ERROR * y[has_error].sum()
        ):
            return True
    return False


def _iter_flat_seasons(series: TimeSeries, periods: Array) -> Iterator[tuple[str, SeasonalIndices]]:
    """Yield each season of which `periods` spans enough cycles, with indices of 1."""
    for name, max_phase_count in MAX_PHASE_COUNTS.items():
        length = series.frequency.season_lengths.get(name, 0)
        if length >= 2 and len(periods) >= MIN_SEASON_CYCLES * int(length):
            yield name, SeasonalIndices(length, np.ones(min(round(length), max_phase_count)))


def _compute_deviances(y: Array, means: Array) -> Array:
    """Return the Poisson deviance of each row of `means`."""
    means = np.maximum(means, MIN_EXPECTED_FRACTION * y.mean())
    return 2 * (y * np.log(y.clip(min=1e-300) / means) - y + means).sum(axis=-1)


def _estimate_dispersion(y: Array, means: Array) -> float:
    """Return the ratio of the variance of `y` to its mean."""
    return float(max((y - means) @ (y - means) / y.sum(), 1e-12))


def _fit_season(
    season: SeasonalIndices, periods: Array, y: Array, means: Array
) -> SeasonalIndices | None:
    """Smooth y/`means` over the phases, with the lowest quasi-AIC; None if that is flat."""
    phases, phase_count = season.get_phases(periods), len(season.indices)
    observed, expected = (np.bincount(phases, values, phase_count) for values in (y, means))
    positions = np.arange(phase_count) / phase_count
    distances = np.abs((positions[:, None] - positions + 0.5) % 1 - 0.5)
    weights = np.exp(-0.5 * (distances / BANDWIDTHS[:, None, None]) ** 2)
    smoothed_expected = (weights @ expected).clip(min=1e-300)
    indices = np.where(smoothed_expected > 1e-9, weights @ observed / smoothed_expected, 1)
    parameter_counts = (expected / smoothed_expected).sum(axis=1) - 1  # the smoother's trace
    fitted = means * indices[:, phases]
    degrees_of_freedom = (len(y) - 1 - parameter_counts).clip(min=1)
    dispersion = min(
        _estimate_dispersion(y, row) * len(y) / count
        for row, count in zip(fitted, degrees_of_freedom, strict=True)
    )
    # Consecutive lumps are not independent evidence of a season.
    residuals = y - fitted[-1]
    autocorrelation = min(
        max(residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-300), 0), 0.8
    )
    inflation = (1 + autocorrelation) / (1 - autocorrelation)
    gains = (_compute_deviances(y, means) - _compute_deviances(y, fitted)) / dispersion
    scores = gains / inflation - 2 * parameter_counts
    if scores.max() < COMPLEXITY_PENALTY:
        return None
    return replace(season, indices=indices[scores.argmax()])


def _smooth_level(y: Array, indices: Array, mean: float) -> tuple[Array, float]:
    """Return the level before each value and after the last, and its persistence.

    The level is `mean` unless exponential smoothing has clearly lower one-step deviance.
    """
    alphas, persistences = np.array([(0, 1), *product(SMOOTHING_PARAMETERS, PERSISTENCES)]).T
    # A period informs the level in proportion to its seasonal index.
    gains = alphas / (1 - alphas + alphas * indices[:, None])
    retentions = persistences * (1 - gains * indices[:, None])
    increments = persistences * gains * y[:, None] + (1 - persistences) * mean
    levels = np.full((len(y) + 1, len(alphas)), mean)
    for row in range(len(y)):
        levels[row + 1] = retentions[row] * levels[row] + increments[row]
    fitted = indices * levels[:-1].T
    deviances = _compute_deviances(y, fitted)
    dispersion = _estimate_dispersion(y, fitted[deviances.argmin()])
    best = (deviances / dispersion + COMPLEXITY_PENALTY * (alphas > 0)).argmin()
    return levels[:, best], float(persistences[best])
