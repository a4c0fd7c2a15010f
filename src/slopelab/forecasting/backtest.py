"""Rolling-origin evaluation of the forecaster, the naive forecast and the seasonal naive one."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array
from slopelab.forecasting.ensemble import forecast_series
from slopelab.forecasting.series import (
    NO_EXOGENOUS_INPUTS,
    ExogenousInputs,
    ForecastFailure,
    GroupCallback,
    TimeSeries,
    count_groups,
    iter_series_batches,
    validate_forecast_request,
)

TARGET_POINT_COUNT = 40
MIN_ORIGINS, MAX_ORIGINS = 3, 20
MIN_HISTORY = 3


@dataclass(frozen=True)
class BacktestScores:
    """Scores averaged over all steps up to `horizon`. The field names are stored JSON keys.

    `origin_maes` has the MAE from each origin, latest first. `overlap` is the mean fraction of
    their test periods that two origins share.
    """

    horizon: int
    points: int
    mae: float | None = None
    last_value_mae: float | None = None
    last_season_mae: float | None = None
    coverage: float | None = None
    origin_maes: tuple[float, ...] = ()
    overlap: float = 0.0


@dataclass(frozen=True)
class GroupBacktests:
    """Backtest results by group code. A group that failed or is too short has NaN and 0 points."""

    # Shape (n_groups,).
    mae: Array
    last_value_mae: Array
    last_season_mae: Array
    coverage: Array
    point_counts: Array
    overlap: Array
    # Shape (n_groups, MAX_ORIGINS), latest origin first.
    origin_error_sums: Array
    origin_point_counts: Array
    # From the latest origin, with shape (n_groups, horizon).
    dates: Array
    actual: Array
    forecast: Array
    lower: Array
    upper: Array
    failures: dict[int, ForecastFailure]


def backtest_groups(
    dates: Array,
    y: Array,
    groups: Array | None,
    horizon: int,
    level: float = 0.95,
    progress: GroupCallback | None = None,
    exogenous: ExogenousInputs = NO_EXOGENOUS_INPUTS,
) -> GroupBacktests:
    """Score forecasts from earlier origins, each fitted only to the values up to its origin.

    The parameters are those of `forecast_groups`.
    """
    group_count = count_groups(groups)
    validate_forecast_request(horizon, level, group_count)
    scores = np.full((4, group_count), np.nan)
    point_counts = np.zeros(group_count, int)
    overlap = np.full(group_count, np.nan)
    origin_error_sums, origin_point_counts = np.zeros((2, group_count, MAX_ORIGINS))
    latest_dates = np.full((group_count, horizon), "NaT", DATE_DTYPE)
    latest_actual = np.full((group_count, horizon), np.nan)
    latest_bands = np.full((3, group_count, horizon), np.nan)
    steps = np.arange(1, horizon + 1)
    failures: dict[int, ForecastFailure] = {}
    for batch, batch_failures in iter_series_batches(dates, y, groups, progress, exogenous):
        failures |= batch_failures
        if exogenous.on_missing == "drop":
            for group, series in batch.items():
                future_periods, _ = series.generate_future_periods(horizon)
                missing_regressors = series.find_missing_regressors(future_periods)
                batch[group] = series.drop_regressors(missing_regressors)
        origins_by_group = {
            group: _select_origins(series, horizon) for group, series in batch.items()
        }
        histories, test_periods = [], []
        for group, series in batch.items():
            for origin in origins_by_group[group]:
                histories.append(series.take_first(origin + 1))
                test_periods.append(series.periods[origin] + steps)
        results = iter(forecast_series(histories, test_periods, level))
        for group, series in batch.items():
            origins = origins_by_group[group]
            if not len(origins):
                continue
            bands = np.stack([next(results).bands for _ in origins], axis=1)
            forecast, lower, upper = bands
            periods = series.periods[origins, None] + steps
            actual = series.get_values(periods)
            is_observed = ~np.isnan(actual)
            seasonal_naive = _select_seasonal_naive(series, origins, steps, actual)
            point_scores = np.array(
                [
                    abs(forecast - actual),
                    abs(series.y[origins, None] - actual),
                    abs(seasonal_naive - actual),
                    (lower <= actual) & (actual <= upper),
                ]
            )
            scores[:, group] = point_scores[:, is_observed].mean(axis=1)
            point_counts[group] = is_observed.sum()
            overlap[group] = _compute_overlap(series.periods[origins], horizon)
            origin_error_sums[group, : len(origins)] = np.nansum(point_scores[0], axis=1)[::-1]
            origin_point_counts[group, : len(origins)] = is_observed.sum(axis=1)[::-1]
            latest_dates[group] = series.frequency.to_dates(periods[-1])
            latest_actual[group] = actual[-1]
            latest_bands[:, group] = bands[:, -1]
    return GroupBacktests(
        mae=scores[0],
        last_value_mae=scores[1],
        last_season_mae=scores[2],
        coverage=scores[3],
        point_counts=point_counts,
        overlap=overlap,
        origin_error_sums=origin_error_sums,
        origin_point_counts=origin_point_counts,
        dates=latest_dates,
        actual=latest_actual,
        forecast=latest_bands[0],
        lower=latest_bands[1],
        upper=latest_bands[2],
        failures=failures,
    )


def _select_origins(series: TimeSeries, horizon: int) -> Array:
    """Return the indices of the forecast origins in `series`, oldest first."""
    periods = series.periods
    origin_count = min(max(TARGET_POINT_COUNT // horizon, MIN_ORIGINS), MAX_ORIGINS)
    # Test windows overlap if they would otherwise leave under half of the history for training.
    stride = min(max((-periods[0] // 2 - horizon) // (origin_count - 1), 1), horizon)
    origin_periods = -horizon - stride * np.arange(origin_count)
    origins = np.unique(periods.searchsorted(origin_periods, "right") - 1)
    origins = origins[origins + 1 >= max(MIN_HISTORY, (origins[-1] + 1) // 2)]
    has_test_value = periods[origins + 1] - periods[origins] <= horizon
    return origins[has_test_value]


def _compute_overlap(origin_periods: Array, horizon: int) -> float:
    """Return the fraction of the test periods that two distinct origins share, on average."""
    count = len(origin_periods)
    shared = (1 - abs(origin_periods - origin_periods[:, None]) / horizon).clip(min=0)
    return float(shared.sum() - count) / max(count * (count - 1), 1)


def _select_seasonal_naive(
    series: TimeSeries, origins: Array, steps: Array, actual: Array
) -> Array | float:
    """Return the seasonal naive forecast with the lowest MAE on `actual`; NaN without a season."""
    season_lengths = list(series.frequency.season_lengths.values())
    week_length = series.frequency.season_lengths.get("week", 0)
    if week_length >= 2:
        season_lengths.append(52 * week_length)  # a year that preserves the day of the week
    history_span = series.periods[origins[0]] - series.periods[0] + 1
    forecasts = [
        _forecast_seasonal_naive(series, origins, steps, round(length))
        for length in season_lengths
        if 2 <= length <= history_span
    ]
    return min(forecasts, key=lambda forecast: np.nanmean(abs(forecast - actual)), default=np.nan)


def _forecast_seasonal_naive(
    series: TimeSeries, origins: Array, steps: Array, season_length: int
) -> Array:
    """Return the last cycle's values; where missing, the previous cycle's, or else the origin's."""
    periods = series.periods[origins, None] - (-steps % season_length)
    forecast = series.get_values(periods)
    for fallback in (series.get_values(periods - season_length), series.y[origins, None]):
        forecast = np.where(np.isnan(forecast), fallback, forecast)
    return forecast
