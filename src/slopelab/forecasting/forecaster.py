"""The forecaster as a model that is saved and served."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array, Columns, format_value
from slopelab.data.holidays import HolidayCalendar
from slopelab.errors import SlopelabError
from slopelab.features.terms import InputColumn
from slopelab.forecasting.scenarios import ScenarioRequest, forecast_scenarios
from slopelab.forecasting.series import (
    MAX_HORIZON,
    ExogenousInputs,
    Regressor,
    TimeSeries,
    iter_series_batches,
)
from slopelab.models.grouped_model import describe_group, find_group_indices, iter_group_indices
from slopelab.models.linear_model import LinearModel
from slopelab.models.protocol import IntervalKind, validate_interval_request
from slopelab.models.stored_loss import ABSOLUTE_ERROR, StoredLoss

EPOCH_YEAR = 1970
MAX_YEAR = 200_000  # within the range of DATE_DTYPE
UNSEEN_LEVEL = "a new level"  # the last level of a categorical regressor


def convert_years_to_dates(years: Array) -> Array:
    """Return the first day of each year."""
    offsets = np.nan_to_num(years).clip(0, MAX_YEAR).astype(int) - EPOCH_YEAR
    return offsets.astype("M8[Y]").astype(DATE_DTYPE)


def convert_dates_to_years(dates: Array) -> Array:
    """Return the year of each date, as an integer."""
    return dates.astype("M8[Y]").astype(int) + EPOCH_YEAR


@dataclass(frozen=True)
class SeriesHistory:
    """The rows that a forecaster is conditioned on. Each array has shape (n_rows,).

    Timestamps are integer microseconds. `y` and `regressors` are NaN where they are missing.
    """

    series_indices: Array
    timestamps: Array
    y: Array
    regressors: tuple[Array, ...]


@dataclass(frozen=True)
class FittedForecasts:
    """The forecasts made at training time. Each array has shape (n_series, horizon).

    `regressors` are the values that they assume, with NaN in a series that does not use one.
    `origin_timestamps`, of shape (n_series,), are those of each series' last value.
    """

    level: float
    origin_timestamps: Array
    timestamps: Array
    forecast: Array
    lower: Array
    upper: Array
    regressors: tuple[Array, ...]


class ResolvedRows(NamedTuple):
    """The position of each input row in a forecaster."""

    series_indices: Array  # −1 for an unknown group
    dates: Array
    fitted_indices: Array  # into the flattened `FittedForecasts`; −1 outside them
    is_past: Array
    is_too_far: Array

    @property
    def is_inestimable(self) -> Array:
        """The mask of the rows that have no forecast."""
        return (self.series_indices < 0) | self.is_past | self.is_too_far


@dataclass(frozen=True)
class Forecaster:
    """A fitted forecaster of one series or of one for each group. It implements `Model`.

    A row within the horizon, with the regressors and the level of training, is read from `fitted`,
    so no later release changes it. Any other row is forecast from `history`.

    Attributes
    ----------
    inputs : tuple of InputColumn
        The group columns, followed by the time and the regressors in the order of the dataset.
    time_index : int
        The index of the time in `inputs`. It holds dates or, without an encoding, years.
    group_codes : ndarray of shape (n_series, n_group_columns)
        The level codes that identify each series.
    holidays : str or None
        The code of a `HolidayCalendar`.
    max_y : float or None
        The upper limit of the forecasts and their bounds.
    """

    target_name: str
    inputs: tuple[InputColumn, ...]
    time_index: int
    group_codes: Array
    fitted: FittedForecasts
    history: SeriesHistory
    holidays: str | None = None
    max_y: float | None = None
    formula: str | None = None

    @property
    def input_names(self) -> list[str]:
        """The names of `inputs`."""
        return [column.name for column in self.inputs]

    @property
    def horizon(self) -> int:
        """The number of periods in `fitted`."""
        return int(self.fitted.timestamps.shape[1])

    @property
    def last_date(self) -> np.datetime64 | None:
        """The last date of the history, or None if the time input holds years."""
        if self._has_years:
            return None
        return np.datetime64(int(self.fitted.origin_timestamps.max()), "us")

    @property
    def scoring_loss(self) -> StoredLoss:
        """The absolute error, as in the backtest."""
        return ABSOLUTE_ERROR

    def compute_losses(self, x: Columns, y: Array, predictions: Array) -> Array:
        """Return the absolute error of each row."""
        return self.scoring_loss.compute(y, predictions)

    def explain_missing_mean_interval(self) -> str:
        """Return the clause that says why the mean has no interval."""
        return "since a forecaster's interval is for the observation"

    def iter_group_inputs(self, x: Columns) -> Iterator[tuple[LinearModel, Columns, Array]]:
        """Yield nothing, since no regression takes part in a forecast."""
        yield from ()

    def find_inestimable_rows(self, x: Columns) -> Array:
        """Return a mask of the rows of an unknown group, within the history, or too far ahead."""
        return self._resolve_rows(x).is_inestimable

    def predict(self, x: Columns) -> Array:
        """Return the point forecast for each row."""
        return self.predict_with_interval(x, self.fitted.level)[0]

    def predict_with_interval(
        self, x: Columns, level: float = 0.95, kind: IntervalKind = "observation"
    ) -> tuple[Array, Array, Array]:
        """Return the forecasts and their bounds. Raise an error if a row is inestimable."""
        validate_interval_request(level, kind)
        rows, fitted = self._resolve_rows(x), self.fitted
        self._require_estimable(x, rows)
        regressors = np.array([x[index] for index in self._regressor_indices], float)
        regressors = regressors.reshape(len(self._regressor_indices), len(rows.dates))
        is_fitted = rows.fitted_indices >= 0
        for values, fitted_values in zip(regressors, fitted.regressors, strict=True):
            assumed = fitted_values.take(rows.fitted_indices)
            is_fitted &= np.isnan(assumed) | (assumed == values)
        columns = fitted.forecast, fitted.lower, fitted.upper
        bands = np.array([column.take(rows.fitted_indices) for column in columns], float)

        pending = np.flatnonzero(~is_fitted | (level != fitted.level))
        if len(pending):
            forecast, lower, upper = self._forecast_from_history(rows, regressors, pending, level)
            forecast = np.where(is_fitted[pending], bands[0, pending], forecast)
            bands[:, pending] = forecast, np.minimum(lower, forecast), np.maximum(upper, forecast)
        if kind == "mean":
            bands[1:] = np.nan
        return bands[0], bands[1], bands[2]

    def resolve_times(self, series_indices: Array, times: Array) -> ResolvedRows:
        """Find the period of each date or year. A date between two belongs to the nearer."""
        dates = convert_years_to_dates(times) if self._has_years else times.astype(DATE_DTYPE)
        timestamps, is_known = dates.view(np.int64), series_indices >= 0
        is_past = is_known & (timestamps <= self.fitted.origin_timestamps[series_indices])
        is_too_far = np.zeros(len(dates), bool)
        fitted_indices = self._find_fitted_indices(series_indices, timestamps)

        pending = np.flatnonzero(is_known & ~is_past & (fitted_indices < 0))
        for index, series, positions in self._iter_series(series_indices[pending]):
            selection = pending[positions]
            periods = _convert_to_periods(series, dates[selection])
            is_past[selection], is_too_far[selection] = periods < 1, periods > MAX_HORIZON
            fitted_periods = _convert_to_periods(series, self._get_fitted_dates(index))
            order = np.argsort(fitted_periods, kind="stable")
            steps = order[
                fitted_periods.searchsorted(periods, sorter=order).clip(max=len(order) - 1)
            ]
            is_fitted = (fitted_periods[steps] == periods) & (periods >= 1)
            fitted_indices[selection] = np.where(is_fitted, index * self.horizon + steps, -1)
        return ResolvedRows(series_indices, dates, fitted_indices, is_past, is_too_far)

    def validate_shapes(self) -> None:
        """Raise `ValueError` if the fields, which may come from a file, are inconsistent."""
        fitted, history = self.fitted, self.history
        series_count, regressor_count = len(self.group_codes), len(self._regressor_indices)
        fitted_columns = fitted.timestamps, fitted.forecast, fitted.lower, fitted.upper
        history_columns = history.timestamps, history.y, *history.regressors
        conditions = (
            len(self._group_columns) <= self.time_index < len(self.inputs),
            len(fitted.regressors) == len(history.regressors) == regressor_count,
            fitted.origin_timestamps.shape == (series_count,),
            {column.shape for column in (*fitted_columns, *fitted.regressors)}
            == {(series_count, self.horizon)},
            {column.shape for column in history_columns} == {history.series_indices.shape},
            len(np.bincount(history.series_indices)) == series_count,
        )
        if not all(conditions):
            raise ValueError("The forecaster's arrays have inconsistent shapes")

    def format_time(self, timestamp: int) -> str:
        """Format a timestamp as a value of the time input."""
        date = np.datetime64(int(timestamp), "us")
        return (
            str(convert_dates_to_years(np.array(date))) if self._has_years else format_value(date)
        )

    @property
    def _has_years(self) -> bool:
        return self.inputs[self.time_index].encoding is None

    @property
    def _group_columns(self) -> tuple[InputColumn, ...]:
        return self.inputs[: self.group_codes.shape[1]]

    @property
    def _regressor_indices(self) -> list[int]:
        indices = range(len(self._group_columns), len(self.inputs))
        return [index for index in indices if index != self.time_index]

    def _resolve_rows(self, x: Columns) -> ResolvedRows:
        times = np.asarray(x[self.time_index])
        if not self._group_columns:
            return self.resolve_times(np.zeros(len(times), np.intp), times)
        series_indices = find_group_indices(self._group_columns, self.group_codes, x)
        return self.resolve_times(series_indices, times)

    def _get_fitted_dates(self, series_index: int) -> Array:
        return self.fitted.timestamps[series_index].astype(DATE_DTYPE)

    def _find_fitted_indices(self, series_indices: Array, timestamps: Array) -> Array:
        """Return the flat index in `fitted` of each series and exact timestamp, or −1."""
        fitted_timestamps = self.fitted.timestamps
        unique_timestamps = np.unique(fitted_timestamps)
        stride = len(unique_timestamps) + 1
        fitted_keys = unique_timestamps.searchsorted(fitted_timestamps)
        fitted_keys += stride * np.arange(len(fitted_timestamps))[:, None]
        keys = stride * series_indices + unique_timestamps.searchsorted(timestamps)
        indices = fitted_keys.ravel().searchsorted(keys).clip(max=fitted_keys.size - 1)
        is_match = fitted_keys.take(indices) == keys
        return np.where(is_match & (fitted_timestamps.take(indices) == timestamps), indices, -1)

    def _iter_series(self, series_indices: Array) -> Iterator[tuple[int, TimeSeries, Array]]:
        """Yield each distinct index, its series, and its positions in `series_indices`."""
        if not len(series_indices):
            return
        history, selections = self.history, list(iter_group_indices(series_indices))
        # The other series form one group without values, since their dates inform the frequency.
        codes = np.full(len(self.group_codes), len(selections))
        codes[[index for index, _ in selections]] = np.arange(len(selections))
        codes = codes[history.series_indices]
        y = np.where(codes < len(selections), history.y, np.nan)
        regressors = []
        for index, values in zip(self._regressor_indices, history.regressors, strict=True):
            column = self.inputs[index]
            levels = (*column.levels, UNSEEN_LEVEL) if column.levels else ()
            regressors.append(Regressor(column.name, values, levels))
        calendar = None if self.holidays is None else HolidayCalendar(self.holidays)
        time_format = self.inputs[self.time_index].column_format
        exogenous = ExogenousInputs(tuple(regressors), calendar, time_format)
        dates = history.timestamps.astype(DATE_DTYPE)
        for batch, _ in iter_series_batches(dates, y, codes, None, exogenous):
            for code, series in batch.items():
                index, positions = selections[code]
                yield index, series, positions

    def _forecast_from_history(
        self, rows: ResolvedRows, regressors: Array, pending: Array, level: float
    ) -> Array:
        """Return the bands of the rows `pending`, with shape (3, len(pending))."""
        requests, selections = [], []
        for index, series, positions in self._iter_series(rows.series_indices[pending]):
            selection = pending[positions]
            assumed = np.array([values[index] for values in self.fitted.regressors], float)
            assumed = assumed.reshape(len(regressors), self.horizon)
            is_used = ~np.isnan(assumed).any(axis=1)
            used = [series.exogenous.regressors[j] for j in np.flatnonzero(is_used)]
            series = replace(series, exogenous=replace(series.exogenous, regressors=tuple(used)))
            requests.append(
                ScenarioRequest(
                    series,
                    _convert_to_periods(series, rows.dates[selection]).clip(min=1),
                    regressors[:, selection][is_used],
                    _convert_to_periods(series, self._get_fitted_dates(index)).clip(min=1),
                    assumed[is_used],
                )
            )
            selections.append(positions)
        bands = np.full((3, len(pending)), np.nan)
        for positions, series_bands in zip(
            selections, forecast_scenarios(requests, level), strict=True
        ):
            bands[:, positions] = series_bands
        return bands if self.max_y is None else bands.clip(max=self.max_y)

    def _require_estimable(self, x: Columns, rows: ResolvedRows) -> None:
        """Raise an error that describes the first inestimable row, if there is one."""
        if not rows.is_inestimable.any():
            return
        row = int(rows.is_inestimable.argmax())
        group = describe_group(self._group_columns, x, row)
        if rows.series_indices[row] < 0:
            raise SlopelabError(f"There is no forecast for {group}. Leave out its rows.")
        time = self.format_time(rows.dates.view(np.int64)[row])
        origin = self.format_time(self.fitted.origin_timestamps[rows.series_indices[row]])
        history = f"the history{f' of {group}' if group else ''}, which ends at {origin}"
        if rows.is_too_far[row]:
            raise SlopelabError(
                f"{time} is over {MAX_HORIZON:,} periods after {history}. Give an earlier date."
            )
        raise SlopelabError(
            f"This model is a forecaster, and {time} is not in a period after {history}. To "
            "predict that date with the regression, use `slopelab run` without horizon."
        )


def _convert_to_periods(series: TimeSeries, dates: Array) -> Array:
    return series.frequency.to_periods(series.exogenous.time_format.to_local(dates))
