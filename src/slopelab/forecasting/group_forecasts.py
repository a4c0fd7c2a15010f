"""Point forecasts and prediction intervals for each group of a panel."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array, format_value
from slopelab.diagnostics import Diagnostic
from slopelab.forecasting.anomalies import Anomaly
from slopelab.forecasting.effects import ExogenousEffect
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

SEASON_NAMES = {"day": "daily", "week": "weekly", "year": "yearly"}
MAX_LISTED_DATES = 5


class SeriesProfile(NamedTuple):
    """The structure detected in one series."""

    frequency_name: str
    seasons: tuple[str, ...]  # among "day", "week" and "year"
    is_log_scale: bool


class DatedAnomaly(NamedTuple):
    """An observation that was adjusted or dropped before forecasting."""

    date: str
    kind: str  # "outlier", "level_shift" or "outlying_date"


@dataclass(frozen=True)
class GroupForecasts:
    """The forecasts of all groups. Each mapping is keyed by group code.

    Attributes
    ----------
    group_codes, dates, forecast, lower, upper
        Columns with `horizon` rows for each group that did not fail, sorted by group and date.
    observed_period_count
        The number of periods with a value, summed over the series.
    total_period_count
        The number of periods from the first value to the last, summed over the series.
    excluded_regressors
        The regressors that were dropped for lacking future values.
    regressor_values
        The values that each row assumes, of shape (n_regressors, n_rows); NaN where dropped.
    last_dates
        The date of the last value of each group that did not fail.
    """

    group_codes: Array
    dates: Array
    forecast: Array
    lower: Array
    upper: Array
    failures: dict[int, ForecastFailure]
    profiles: dict[int, SeriesProfile]
    observed_period_count: int
    total_period_count: int
    effects: dict[int, tuple[ExogenousEffect, ...]]
    anomalies: dict[int, list[DatedAnomaly]]
    excluded_regressors: dict[int, tuple[str, ...]]
    regressor_values: Array
    last_dates: Array
    exogenous_diagnostics: dict[int, tuple[Diagnostic, ...]]


def forecast_groups(
    dates: Array,
    y: Array,
    groups: Array | None,
    horizon: int,
    level: float = 0.95,
    progress: GroupCallback | None = None,
    exogenous: ExogenousInputs = NO_EXOGENOUS_INPUTS,
) -> GroupForecasts:
    """Forecast the `horizon` periods after each group's last observed value.

    Parameters
    ----------
    dates, y : arrays of shape (n_rows,)
        In any order. `y` is NaN where it is missing, and in future rows.
    groups : array of shape (n_rows,) or None
        The zero-based group code of each row, or None for a single series.
    level
        The nominal coverage of the prediction intervals.
    progress
        Called with the number of groups in each completed batch.
    exogenous
        The regressors, the holiday calendar and the format of `dates`.
    """
    group_count = count_groups(groups)
    validate_forecast_request(horizon, level, group_count)
    forecast_dates = np.empty((group_count, horizon), DATE_DTYPE)
    bands = np.empty((3, group_count, horizon))
    regressor_values = np.empty((len(exogenous.regressors), group_count, horizon))
    failures: dict[int, ForecastFailure] = {}
    profiles: dict[int, SeriesProfile] = {}
    effects, anomalies, excluded_regressors = {}, {}, {}
    exogenous_diagnostics = {}
    last_dates = []
    observed_period_count = total_period_count = 0
    for batch, batch_failures in iter_series_batches(dates, y, groups, progress, exogenous):
        failures |= batch_failures
        future_periods, future_dates = {}, {}
        for group, series in list(batch.items()):
            future_periods[group], future_dates[group] = series.generate_future_periods(horizon)
            for j, regressor in enumerate(series.get_regressors(future_periods[group])):
                is_complete = not np.isnan(regressor.values).any()
                regressor_values[j, group] = regressor.values if is_complete else np.nan
            missing = series.find_missing_regressors(future_periods[group])
            if missing and exogenous.on_missing == "fail":
                failures[group] = _build_missing_regressor_failure(missing, future_dates[group])
                del batch[group]
            elif missing and exogenous.on_missing == "drop":
                batch[group] = series.drop_regressors(missing)
                excluded_regressors[group] = tuple(missing)
        results = forecast_series(
            list(batch.values()), [future_periods[group] for group in batch], level
        )
        for (group, series), result in zip(batch.items(), results, strict=True):
            row = len(profiles)
            forecast_dates[row] = future_dates[group]
            bands[:, row] = result.bands
            profiles[group] = SeriesProfile(
                series.frequency.name, result.seasons, result.is_log_scale
            )
            observed_period_count += len(series.y)
            total_period_count += 1 - int(series.periods[0])
            last_dates.append(series.last_date)
            if result.exogenous_diagnostics:
                exogenous_diagnostics[group] = result.exogenous_diagnostics
            if result.effects:
                effects[group] = result.effects
            if result.anomalies or series.outlying_dates:
                anomalies[group] = _build_dated_anomalies(series, result.anomalies)
    success_count = len(profiles)
    forecast, lower, upper = bands[:, :success_count].reshape(3, -1)
    return GroupForecasts(
        group_codes=np.fromiter(profiles, int).repeat(horizon),
        dates=forecast_dates[:success_count].ravel(),
        forecast=forecast,
        lower=lower,
        upper=upper,
        failures=failures,
        profiles=profiles,
        observed_period_count=observed_period_count,
        total_period_count=total_period_count,
        effects=effects,
        anomalies=anomalies,
        excluded_regressors=excluded_regressors,
        regressor_values=regressor_values[:, list(profiles)].reshape(
            len(regressor_values), len(forecast)
        ),
        last_dates=np.array(last_dates, DATE_DTYPE),
        exogenous_diagnostics=exogenous_diagnostics,
    )


def _build_dated_anomalies(series: TimeSeries, anomalies: list[Anomaly]) -> list[DatedAnomaly]:
    """Return the outlying dates of `series`, followed by its distinct anomalies in time order."""
    dated_anomalies = [DatedAnomaly(date, "outlying_date") for date in series.outlying_dates]
    interventions = {(anomaly.period, anomaly.is_level_shift) for anomaly in anomalies}
    for period, is_level_shift in sorted(interventions):
        date = format_value(series.frequency.to_dates(np.array([period]))[0])
        dated_anomalies.append(DatedAnomaly(date, "level_shift" if is_level_shift else "outlier"))
    return dated_anomalies


def _build_missing_regressor_failure(masks: dict[str, Array], dates: Array) -> ForecastFailure:
    missing_dates = dates[np.any(list(masks.values()), axis=0)]
    date_text = ", ".join(map(format_value, missing_dates[:MAX_LISTED_DATES]))
    remaining_count = len(missing_dates) - MAX_LISTED_DATES
    if remaining_count > 0:
        date_text += f" and {remaining_count:,} more, up to {format_value(missing_dates[-1])}"
    return ForecastFailure(
        f"There is no value of {' or '.join(masks)} for {date_text}. Provide a row for each date "
        "to forecast, with the regressors filled in and y blank, or reduce horizon."
    )
