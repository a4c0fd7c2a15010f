"""The average of the Gaussian-process, autoregressive and seasonal naive forecasts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.autoregression import (
    SeasonalAutoregression,
    SegmentDesign,
    generate_low_discrepancy_sequence,
    predict_segments,
)
from slopelab.forecasting.hyperparameters import Hyperparameters
from slopelab.forecasting.model_averaging import WindowPrediction, predict_windows
from slopelab.forecasting.series import TimeSeries
from slopelab.forecasting.window import build_latest_window

VALIDATION_ORIGIN_COUNT = 16  # the forecast origins from which the models are compared
PLAUSIBLE_ERROR_RATIO = 3  # of the autoregression's error to its validation error
MIN_CYCLES, MIN_VALUE_COUNT = 4, 50
MIN_INTRADAY_DAYS, MIN_INTRADAY_VALUE_COUNT = 1.08, 24


class ForecastCombination(NamedTuple):
    """The inputs of one series' combined forecast that no hyperparameter affects."""

    autoregression: SeasonalAutoregression
    designs: list[SegmentDesign]  # from the latest origin, and then from the validation origins
    gp_bands: Array  # (3, horizon)
    gp_validation_forecasts: Array  # (n_origins, horizon)
    validation_y: Array  # (n_origins, horizon); NaN where missing
    naive_forecasts: Array  # (1 + n_origins, horizon), ordered as `designs`; NaN where missing

    def predict_autoregression(self, level: float, hyperparameters: Hyperparameters) -> Array:
        """Return the autoregression's three bands, followed by its validation forecasts."""
        forecasts, quantiles = predict_segments(self.designs, level, hyperparameters)
        rows = np.vstack([forecasts[0], forecasts[0] + quantiles, forecasts[1:]])
        return self.autoregression.inverse_transform(rows)

    def combine_bands(self, ar_predictions: Array, hyperparameters: Hyperparameters) -> Array:
        """Average the forecasts by validation error; `predict_autoregression` gives the second."""
        ar_bands, ar_forecasts = ar_predictions[:3], np.delete(ar_predictions, [1, 2], axis=0)
        naive = np.where(np.isnan(self.naive_forecasts), ar_forecasts, self.naive_forecasts)
        residuals = [self.gp_validation_forecasts, ar_forecasts[1:], naive[1:]] - self.validation_y
        errors = np.nansum(np.abs(residuals) / self.autoregression.y_scale, axis=1) + 1e-30
        counts = np.count_nonzero(~np.isnan(self.validation_y), axis=0)
        last_step = np.flatnonzero(counts).max(initial=0)
        disagreements = np.abs(self.gp_bands[0] - ar_bands[0]) / self.autoregression.y_scale
        weights = np.empty_like(errors)
        for segment, *_ in self.designs:
            # The first segments have few errors, so each is pooled with its neighbours.
            steps = slice(min(segment.start, last_step) // 3, 3 * segment.stop)
            maes = errors[:, steps].sum(axis=1, keepdims=True) / max(counts[steps].sum(), 1)
            # A trend can diverge from one origin alone, which no earlier origin reveals.
            maes[0] = maes[0].clip(disagreements[segment].mean() - PLAUSIBLE_ERROR_RATIO * maes[1])
            weights[:, segment] = (maes[1] / maes).clip(max=1e6) ** hyperparameters.weight_exponent
        # Both models are fitted to the history that validates them, which flatters them most when
        # it holds few forecasts of this length. The naive forecast has no parameters.
        horizon_fractions = np.arange(1, len(counts) + 1) / len(self.autoregression.y)
        weights[2] *= hyperparameters.naive_prior * horizon_fractions.clip(max=1)
        forecast = (weights / weights.sum(axis=0) * [self.gp_bands[0], ar_bands[0], naive[0]]).sum(
            0
        )
        ar_weight = weights[1] / weights[:2].sum(axis=0)
        lower, upper = (1 - ar_weight) * self.gp_bands[1:] + ar_weight * ar_bands[1:]
        return np.stack([forecast, np.minimum(forecast, lower), np.maximum(forecast, upper)])


def iter_combinations(
    batch: list[TimeSeries], predictions: dict[int, WindowPrediction], horizons: list[int]
) -> Iterator[tuple[int, ForecastCombination]]:
    """Yield the index in `batch` and the combination of each series that has an autoregression."""
    validation_plans = {}
    validation_windows = []
    for index, series in enumerate(batch):
        season_length = _select_season_length(series, predictions[index], horizons[index])
        if not season_length:
            continue
        train_sizes = _select_train_sizes(series, horizons[index], season_length)
        validation_plans[index] = season_length, train_sizes
        layout = build_latest_window(series).layout
        kernel_indices = (predictions[index].best_kernel_index,)
        for train_size in train_sizes:
            window = build_latest_window(series.take_first(train_size), layout)
            validation_windows.append(replace(window, kernel_indices=kernel_indices))
    if not validation_windows:
        return

    validation_predictions = iter(predict_windows(validation_windows, max(horizons), None))
    for index, (season_length, train_sizes) in validation_plans.items():
        series, horizon = batch[index], horizons[index]
        forecasts = [next(validation_predictions).bands[0, :horizon] for _ in train_sizes]
        is_log_scale = predictions[index].is_log_scale and series.y.min() > 0
        autoregression = SeasonalAutoregression(series, season_length, is_log_scale)
        origins = series.periods[train_sizes - 1]
        all_origins = np.append(series.periods[-1], origins)
        naive_offsets = np.arange(horizon) % season_length + 1 - season_length
        combination = ForecastCombination(
            autoregression,
            autoregression.build_designs(series.periods[-1] - all_origins, horizon),
            predictions[index].bands[:, :horizon],
            np.array(forecasts),
            series.get_values(origins[:, None] + np.arange(1, horizon + 1)),
            series.get_values(all_origins[:, None] + naive_offsets),
        )
        yield index, combination


def _select_season_length(series: TimeSeries, prediction: WindowPrediction, horizon: int) -> int:
    """Return the length of the longest daily or weekly season with enough history, or 0."""
    season_lengths = series.frequency.season_lengths
    day_length, value_count = round(season_lengths.get("day", 0)), len(series.y)
    # One-step errors of intraday data say little about its seasons, so the kernels may miss them.
    if horizon == 1 or not (day_length >= 2 or "week" in prediction.seasons):
        return 0
    recent_count = min(value_count, 1000)
    recent_span = series.periods[-1] - series.periods[-recent_count] + 1
    if 2 * recent_count < recent_span or not np.ptp(series.y):
        return 0
    week_length = round(season_lengths["week"])
    has_cycles = value_count >= max(MIN_CYCLES * week_length, MIN_VALUE_COUNT)
    if day_length < 2:
        return week_length * (
            has_cycles and value_count >= max(3 * horizon, 2 * (week_length + horizon))
        )
    if has_cycles:
        return week_length
    return day_length * (
        value_count >= max(MIN_INTRADAY_DAYS * day_length, MIN_INTRADAY_VALUE_COUNT)
    )


def _select_train_sizes(series: TimeSeries, horizon: int, season_length: int) -> Array:
    """Return the number of values up to each validation origin. The origins vary in phase."""
    usable_span = series.periods[-1] - series.periods[0] + 1 - season_length
    horizon = min(horizon, max(usable_span // 2, 1))
    last_origin = series.periods[-1] - horizon
    extent = min(
        VALIDATION_ORIGIN_COUNT * max(horizon, season_length),
        (last_origin - series.periods[0]) // 2,
        usable_span - horizon,
        100 * season_length,
    )
    lags = (extent * generate_low_discrepancy_sequence(VALIDATION_ORIGIN_COUNT)).astype(int)
    return np.unique(series.periods.searchsorted(last_origin - lags, "right").clip(min=2))
