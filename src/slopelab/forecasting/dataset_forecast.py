"""The forecast and the backtest of a dataset with named columns, as every interface uses them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array, is_datetime
from slopelab.data.blocks import BLOCK_CELLS
from slopelab.data.column_format import ColumnFormat
from slopelab.data.dataset import DatasetMetadata
from slopelab.data.holidays import HolidayCalendar
from slopelab.data.rows import Rows
from slopelab.data.time_input import find_time_input
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.features.encodings import Timestamp
from slopelab.features.terms import InputColumn
from slopelab.forecasting.backtest import BacktestScores, GroupBacktests, backtest_groups
from slopelab.forecasting.decomposition import Decomposition, decompose_series
from slopelab.forecasting.effects import ExogenousEffect
from slopelab.forecasting.forecaster import (
    UNSEEN_LEVEL,
    FittedForecasts,
    Forecaster,
    SeriesHistory,
    convert_dates_to_years,
    convert_years_to_dates,
)
from slopelab.forecasting.group_forecasts import GroupForecasts, forecast_groups
from slopelab.forecasting.series import MAX_HORIZON, ExogenousInputs, GroupCallback, Regressor
from slopelab.models.grouped_model import encode_group_keys

MAX_REGRESSOR_LEVELS, MAX_REGRESSORS = 200, 100
MAX_HISTORY_ROWS = BLOCK_CELLS  # of a single series; longer than any training window
RESULT_COLUMNS = ("forecast", "lower", "upper")


def build_forecast_header(group_columns: Iterable[str], time_column: str) -> list[str]:
    """Return the forecast table's column names. A key named like a result gets an underscore."""
    keys = [
        f"{name}_" if name in RESULT_COLUMNS else name for name in (*group_columns, time_column)
    ]
    return [*keys, *RESULT_COLUMNS]


def _require_time_input(rows: Rows) -> int:
    """Return the index of the time input, or raise an error if there is none."""
    index = find_time_input(rows)
    if index is None:
        cause = (
            f"{rows.input_names[0]} holds neither" if rows.input_names else "the model has no input"
        )
        raise SlopelabError(
            f"A forecast needs dates or years, and {cause}. Choose another x, or give the years "
            "as the first x."
        )
    return index


def _build_regressor(name: str, values: Array, column_format: ColumnFormat) -> Regressor:
    """Convert an input to a regressor. A categorical one gets a last level for unseen labels."""
    if is_datetime(values) or len(column_format.levels) > MAX_REGRESSOR_LEVELS:
        raise SlopelabError(
            f"{name} cannot be a regressor. Expected a numeric or boolean column, or a categorical "
            f"one with at most {MAX_REGRESSOR_LEVELS} levels."
        )
    levels = (*column_format.levels, UNSEEN_LEVEL) if column_format.levels else ()
    return Regressor(name, values.astype(float), levels)


def _mask_unseen_level(regressor: Regressor) -> Array:
    """Return the values with NaN for the level of unseen labels, which has no coefficient."""
    if not regressor.levels:
        return regressor.values
    return np.where(regressor.values == len(regressor.levels) - 1, np.nan, regressor.values)


@dataclass
class DatasetForecast:
    """The lazily computed forecasts and backtests of a dataset, for each of its groups.

    Parameters
    ----------
    rows
        The history. Inputs other than the time axis are exogenous regressors.
    level
        The nominal coverage of the prediction intervals.
    future_rows
        Rows that provide the future values of the regressors. Their y is not used in the forecast.
    holidays
        The code of a `HolidayCalendar`.
    excluded_inputs
        The inputs not to use as regressors.
    max_y
        The upper limit of the forecasts and their bounds, such as 1 for a probability.

    Attributes
    ----------
    time_column : str
        The name of the time input.
    is_year_index : bool
        Whether that input holds integer years rather than dates.
    dates : array of shape (len(rows),)
    exogenous : ExogenousInputs
        The regressors over `rows` and then `future_rows`.
    """

    metadata: DatasetMetadata
    rows: Rows
    horizon: int
    level: float = 0.95
    progress: GroupCallback | None = None
    future_rows: tuple[Rows, ...] = ()
    holidays: str | None = None
    excluded_inputs: tuple[str, ...] = ()
    max_y: float = np.inf

    def __post_init__(self) -> None:
        self._forecasts: GroupForecasts | None = None
        self._backtests: GroupBacktests | None = None
        rows = self.rows
        if self.group_column is None and len(rows) > MAX_HISTORY_ROWS:
            rows = rows.sort_by_date().take(slice(-MAX_HISTORY_ROWS, None))
        rows = self.rows = rows.load_rows(slice(None))
        time_index = _require_time_input(rows)
        self.time_column = rows.input_names[time_index]
        self.is_year_index = not is_datetime(rows.x[time_index])
        regressor_indices = [
            index
            for index, name in enumerate(rows.input_names)
            if index != time_index and name not in self.excluded_inputs
        ]
        self._time_index, self._regressor_indices = time_index, regressor_indices
        blocks = [rows]
        if regressor_indices:
            blocks.extend(map(self._load_future_rows, self.future_rows))

        # The private columns cover the history and then the future rows.
        dates = np.concatenate([block.x[time_index] for block in blocks])
        if self.is_year_index:
            dates = convert_years_to_dates(dates)
        self.dates = dates[: len(rows)]
        self._all_dates = dates
        self._y = np.append(rows.y, np.full(len(dates) - len(rows), np.nan))
        self._group_codes: Array | None = None
        if self.group_column:
            self._group_codes = np.concatenate([block.get_group_codes() for block in blocks])

        formats = rows.column_formats or (ColumnFormat(),) * len(rows.input_names)
        calendar = None if self.holidays is None else HolidayCalendar(self.holidays)
        regressors = []
        for index in regressor_indices:
            values = np.concatenate([block.x[index] for block in blocks])
            regressors.append(_build_regressor(rows.input_names[index], values, formats[index]))
        self.exogenous = ExogenousInputs(tuple(regressors), calendar, formats[time_index])

    @staticmethod
    def from_training_rows(
        metadata: DatasetMetadata,
        rows: Rows,
        horizon: int,
        future_rows: tuple[Rows, ...],
        holidays: str | None,
        max_y: float = np.inf,
    ) -> DatasetForecast:
        """Build a regression run's forecast, with the inputs that are known over the horizon."""
        names = rows.input_names
        time_column = names[_require_time_input(rows)]
        excluded = [name for name in names if name != time_column]
        if future_rows and len(excluded) <= MAX_REGRESSORS:
            date_columns = [name for name, x in zip(names, rows.x, strict=True) if is_datetime(x)]
            excluded = date_columns[1:]
            for name, column_format in zip(names, rows.column_formats, strict=False):
                if len(column_format.levels) > MAX_REGRESSOR_LEVELS:
                    excluded.append(name)
        forecast = DatasetForecast(
            metadata,
            rows,
            horizon,
            future_rows=future_rows,
            holidays=holidays,
            excluded_inputs=tuple(excluded),
            max_y=max_y,
        )
        forecast.exogenous = replace(forecast.exogenous, on_missing="drop")
        return forecast

    def _load_future_rows(self, rows: Rows) -> Rows:
        """Load `rows` in time order; for a single series, only the earliest ones."""
        max_rows = None if self.group_column else MAX_HISTORY_ROWS + MAX_HORIZON
        return rows.sort_by_date().load_rows(slice(max_rows))

    @property
    def group_column(self) -> str | None:
        """The name of the `by` column, or None for a single series."""
        return self.metadata.role_columns.get("by")

    @property
    def forecasts(self) -> GroupForecasts:
        """The result of `compute_forecasts`."""
        return self.compute_forecasts()

    @property
    def backtests(self) -> GroupBacktests:
        """The result of `compute_backtests`."""
        return self.compute_backtests()

    @backtests.setter
    def backtests(self, backtests: GroupBacktests) -> None:
        self._backtests = backtests

    def compute_forecasts(self) -> GroupForecasts:
        """Forecast each group and cache the result. Raise an error if every group fails."""
        if self._forecasts is not None:
            return self._forecasts
        columns = self._all_dates, self._y, self._group_codes
        forecasts = forecast_groups(
            *columns, self.horizon, self.level, self.progress, self.exogenous
        )
        if not forecasts.profiles:
            code, failure = next(iter(forecasts.failures.items()))
            message = failure.reason
            if failure.has_duplicate_dates:
                message += (
                    " If the rows are of several series, name the column that identifies them "
                    "with --by (by= in Python)."
                )
            if self.group_column:
                label = self.get_group_label(code)
                message = f"No {self.group_column} can be forecast. {label}: {message}"
            raise SlopelabError(message)
        for column in (forecasts.forecast, forecasts.lower, forecasts.upper):
            column.clip(max=self.max_y, out=column)
        self._forecasts = forecasts
        return forecasts

    def compute_backtests(self) -> GroupBacktests:
        """Run the rolling-origin backtest of each group and cache the result."""
        if self._backtests is None:
            columns = self._all_dates, self._y, self._group_codes
            self._backtests = backtest_groups(
                *columns, self.horizon, self.level, self.progress, self.exogenous
            )
        return self._backtests

    @cached_property
    def model(self) -> Forecaster:
        """The fitted forecaster. Its inputs omit the regressors that no series uses."""
        forecasts, rows = self.forecasts, self.rows
        codes = list(forecasts.profiles)
        shape = len(codes), self.horizon
        used = np.flatnonzero(~np.isnan(forecasts.regressor_values).all(axis=1))
        fitted = FittedForecasts(
            self.level,
            forecasts.last_dates.view(np.int64),
            forecasts.dates.view(np.int64).reshape(shape),
            forecasts.forecast.reshape(shape),
            forecasts.lower.reshape(shape),
            forecasts.upper.reshape(shape),
            tuple(forecasts.regressor_values[j].reshape(shape) for j in used),
        )
        group_keys = {
            name: [values[code] for code in codes]
            for name, values in self.metadata.group_keys.items()
        }
        group_columns, group_codes = encode_group_keys(group_keys, len(codes))
        input_indices = sorted([self._time_index, *(self._regressor_indices[j] for j in used)])
        formats = rows.column_formats or (ColumnFormat(),) * len(rows.input_names)
        inputs = [
            InputColumn(
                rows.input_names[j], Timestamp() if is_datetime(rows.x[j]) else None, formats[j]
            )
            for j in input_indices
        ]
        return Forecaster(
            target_name=rows.target_name,
            inputs=(*group_columns, *inputs),
            time_index=len(group_columns) + input_indices.index(self._time_index),
            group_codes=group_codes,
            fitted=fitted,
            history=self._build_history(used),
            holidays=self.holidays,
            max_y=self.max_y if np.isfinite(self.max_y) else None,
            formula=self.metadata.formula,
        )

    def _map_to_series_indices(self, group_codes: Array) -> Array:
        """Return each group's index among those that have a forecast, or −1."""
        indices = np.full(len(self.metadata.group_labels) or 1, -1)
        indices[list(self.forecasts.profiles)] = np.arange(len(self.forecasts.profiles))
        return indices[group_codes]

    def _build_history(self, regressor_indices: Array) -> SeriesHistory:
        """Return the rows up to each series' last value, with the given regressors."""
        dates = self._all_dates.astype(DATE_DTYPE, copy=False)
        codes = np.zeros(len(dates), int) if self._group_codes is None else self._group_codes
        series_indices = self._map_to_series_indices(codes)
        is_past = np.isfinite(self._y) | (dates <= self.forecasts.last_dates[series_indices])
        is_kept = (series_indices >= 0) & is_past & ~np.isnat(dates)
        return SeriesHistory(
            series_indices[is_kept],
            dates[is_kept].view(np.int64),
            self._y[is_kept],
            tuple(self.exogenous.regressors[j].values[is_kept] for j in regressor_indices),
        )

    def compute_test_scores(self) -> BacktestScores | None:
        """Score the forecasts on the `future_rows` within the horizon that have a y, if any do."""
        forecasts, model = self.forecasts, self.model
        point_scores = [np.empty((2, 0))]
        for rows in map(self._load_future_rows, self.future_rows):
            series_indices = self._map_to_series_indices(rows.get_group_codes())
            is_scored = np.isfinite(rows.y) & (series_indices >= 0)
            times = rows.x[self._time_index][is_scored]
            indices = model.resolve_times(series_indices[is_scored], times).fitted_indices
            y, indices = rows.y[is_scored][indices >= 0], indices[indices >= 0]
            is_covered = (forecasts.lower[indices] <= y) & (y <= forecasts.upper[indices])
            point_scores.append(np.array([abs(forecasts.forecast[indices] - y), is_covered]))
        errors, coverage = np.hstack(point_scores)
        if not len(errors):
            return None
        return BacktestScores(
            self.horizon, len(errors), float(errors.mean()), coverage=float(coverage.mean())
        )

    @property
    def failures(self) -> dict[str, Diagnostic]:
        """The cause for each group that has no forecast, by group label."""
        forecasts = self.forecasts
        causes = {}
        for code, failure in forecasts.failures.items():
            causes[self.get_group_label(code)] = make_diagnostic(
                "duplicate_dates" if failure.has_duplicate_dates else "error",
                message=failure.reason,
            )
        for code, label in enumerate(self.metadata.group_labels):
            if code not in forecasts.profiles and code not in forecasts.failures:
                causes[label] = Diagnostic("no_values")
        return causes

    def get_group_label(self, code: int) -> str:
        """Return the label of a group, or "" for a single series."""
        return self.metadata.group_labels[code] if self.group_column else ""

    def get_history(self, code: int = 0) -> tuple[Array, Array]:
        """Return one group's dates and observed values, in time order."""
        y = self.rows.y
        indices = np.flatnonzero(~np.isnan(y) & (self.rows.get_group_codes() == code))
        indices = indices[np.argsort(self.dates[indices], kind="stable")]
        return self.dates[indices], y[indices]

    def decompose_group(self, code: int = 0) -> Decomposition:
        """Return one group's trend and seasonal components."""
        selection = slice(None) if self._group_codes is None else self._group_codes == code
        regressors = tuple(
            replace(regressor, values=regressor.values[selection])
            for regressor in self.exogenous.regressors
            if regressor.name not in self.forecasts.excluded_regressors.get(code, ())
        )
        exogenous = replace(self.exogenous, regressors=regressors)
        dates, y = self._all_dates[selection], self._y[selection]
        return decompose_series(dates, y, self.horizon, exogenous)

    def restore_time_format(self, dates: Array) -> Array:
        """Convert `dates` back to integer years if the time input holds years."""
        return convert_dates_to_years(dates) if self.is_year_index else dates

    @cached_property
    def future_inputs(self) -> list[Array] | None:
        """The input columns at the rows of `forecasts`, or None if any input is excluded.

        A value is NaN where it is missing or an unseen level.
        """
        if self.excluded_inputs:
            return None
        inputs = []
        if self.exogenous.regressors:
            indices = self._find_forecast_rows()
            for regressor in self.exogenous.regressors:
                inputs.append(np.append(_mask_unseen_level(regressor), np.nan)[indices])
        times = self.restore_time_format(self.forecasts.dates)
        time_index = self.rows.input_names.index(self.time_column)
        inputs.insert(time_index, times.astype(float) if self.is_year_index else times)
        return inputs

    def _find_forecast_rows(self) -> list[int]:
        """Return the index of the future row for each row of `forecasts`, or −1 if it has none."""
        dates, start = self._all_dates, len(self.rows)
        codes = np.zeros(len(dates), int) if self._group_codes is None else self._group_codes
        future_keys = zip(codes[start:].tolist(), dates[start:].tolist(), strict=True)
        index_by_key = {key: index for index, key in enumerate(future_keys, start)}
        forecasts = self.forecasts
        forecast_keys = zip(forecasts.group_codes.tolist(), forecasts.dates.tolist(), strict=True)
        return [index_by_key.get(key, -1) for key in forecast_keys]

    def build_columns(self) -> dict[str, Array]:
        """Return the forecast table: the group keys, the time, the forecast and its bounds."""
        forecasts = self.forecasts
        columns = [
            np.array(keys, object)[forecasts.group_codes]
            for keys in self.metadata.group_keys.values()
        ]
        columns.append(self.restore_time_format(forecasts.dates))
        columns += [forecasts.forecast, forecasts.lower, forecasts.upper]
        header = build_forecast_header(self.metadata.group_keys, self.time_column)
        return dict(zip(header, columns, strict=True))

    def get_effects(self, code: int = 0) -> tuple[ExogenousEffect, ...]:
        """Return one group's effects of regressors, holidays and recurring days."""
        return self.forecasts.effects.get(code, ())

    def compute_backtest_scores(self, code: int | None = None) -> BacktestScores:
        """Return one group's scores or, if `code` is None, those pooled over all points."""
        backtests = self.backtests
        selection = slice(None) if code is None else slice(code, code + 1)
        point_counts = backtests.point_counts[selection]

        def pool_scores(group_scores: Array) -> float | None:
            scores = group_scores[selection]
            has_score = ~np.isnan(scores)
            if not has_score.any():
                return None
            weights = point_counts[has_score]
            return float(scores[has_score] @ weights / weights.sum())

        origin_counts = backtests.origin_point_counts[selection].sum(axis=0)
        origin_sums = backtests.origin_error_sums[selection].sum(axis=0)
        has_points = origin_counts > 0
        return BacktestScores(
            horizon=self.horizon,
            points=int(point_counts.sum()),
            mae=pool_scores(backtests.mae),
            last_value_mae=pool_scores(backtests.last_value_mae),
            last_season_mae=pool_scores(backtests.last_season_mae),
            coverage=pool_scores(backtests.coverage),
            origin_maes=tuple((origin_sums[has_points] / origin_counts[has_points]).tolist()),
            overlap=pool_scores(backtests.overlap) or 0.0,
        )
