"""The conversion of unordered rows into one regularly indexed time series for each group."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Literal

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array, format_value
from slopelab.data.column_format import ColumnFormat
from slopelab.data.frequency import (
    Frequency,
    find_inlier_slice,
    infer_frequency,
    is_daylight_saving_overlap,
)
from slopelab.data.holidays import HolidayCalendar
from slopelab.errors import SlopelabError

MAX_HORIZON = 10_000
MAX_FORECASTS = 50_000_000
BATCH_SIZE = 1024
GRID_YEARS = 200
MIN_REGULAR_DATES = 12  # a group with this many dates, and few gaps, keeps its own frequency

GroupCallback = Callable[[int], object]  # takes the number of groups just completed


@dataclass(frozen=True)
class ForecastFailure:
    """The reason that a group has no forecast."""

    reason: str
    has_duplicate_dates: bool = False


INSUFFICIENT_HISTORY = ForecastFailure(
    "The series has values for fewer than two periods. Provide at least two."
)


@dataclass(frozen=True)
class Regressor:
    """An exogenous regressor."""

    name: str
    values: Array
    levels: tuple[str, ...] = ()  # of a categorical regressor, whose values are indices into them


@dataclass(frozen=True)
class ExogenousInputs:
    """The inputs of a forecast that are known in advance.

    Attributes
    ----------
    regressors
        Each has a value for every row, including future rows.
    time_format
        The format of the time column, which maps its values to local time.
    on_missing
        For a regressor that lacks a future value: fail its group, drop the regressor, or keep it,
        as a backtest alone can.
    """

    regressors: tuple[Regressor, ...] = ()
    holidays: HolidayCalendar | None = None
    time_format: ColumnFormat = field(default_factory=ColumnFormat)
    on_missing: Literal["fail", "drop", "keep"] = "fail"


NO_EXOGENOUS_INPUTS = ExogenousInputs()


@dataclass(frozen=True)
class TimeSeries:
    """The observed values of one group, oldest first.

    Attributes
    ----------
    periods
        The increasing period number of each value. The group's last value is in period 0.
    frequency
        The mapping between periods and local times.
    last_date
        The date of the last value, as stored in the rows.
    regressor_periods
        The periods of the values of `exogenous.regressors`.
    outlying_dates
        Formatted dates that were dropped for lying far from all others.
    """

    periods: Array
    y: Array
    frequency: Frequency
    last_date: Array
    exogenous: ExogenousInputs = NO_EXOGENOUS_INPUTS
    regressor_periods: Array | None = None
    outlying_dates: tuple[str, ...] = ()

    def take_first(self, count: int) -> TimeSeries:
        """Return the first `count` values, with their period numbers unchanged."""
        return replace(self, periods=self.periods[:count], y=self.y[:count])

    def get_values(self, periods: Array) -> Array:
        """Return y in `periods`, with NaN where it is missing."""
        return _reindex_values(self.y, self.periods, periods)

    def get_regressors(self, periods: Array) -> list[Regressor]:
        """Return the regressors in `periods`, with NaN where they are missing."""
        if self.regressor_periods is None:
            return []
        regressors = []
        for regressor in self.exogenous.regressors:
            values = _reindex_values(regressor.values, self.regressor_periods, periods)
            regressors.append(replace(regressor, values=values))
        return regressors

    def find_missing_regressors(self, periods: Array) -> dict[str, Array]:
        """Return a mask of the missing `periods`, by name, for each regressor that has any."""
        masks = {
            regressor.name: np.isnan(regressor.values) for regressor in self.get_regressors(periods)
        }
        return {name: mask for name, mask in masks.items() if mask.any()}

    def drop_regressors(self, names: Container[str]) -> TimeSeries:
        """Return the series without the regressors in `names`."""
        regressors = tuple(
            regressor for regressor in self.exogenous.regressors if regressor.name not in names
        )
        return replace(self, exogenous=replace(self.exogenous, regressors=regressors))

    def generate_future_periods(self, horizon: int) -> tuple[Array, Array]:
        """Return the next `horizon` periods and their dates.

        Periods are skipped or repeated at daylight-saving transitions, and skipped on the days on
        which a market is closed.
        """
        time_format, holidays = self.exogenous.time_format, self.exogenous.holidays
        if not (time_format.offset_changes or holidays):
            periods = np.arange(1, horizon + 1)
            return periods, self.frequency.to_dates(periods)
        periods_per_day = int(self.frequency.season_lengths.get("day", 0))
        # From an hour back, which may repeat, with a surplus for the periods that are skipped.
        periods = np.arange(-periods_per_day // 24, 2 * horizon + 7 * min(periods_per_day, 1440))
        local_times = self.frequency.to_dates(periods)
        if holidays and holidays.is_market and periods_per_day:
            past_days = self.frequency.to_dates(self.periods).astype("M8[D]")
            closed_days, _ = holidays.list_holidays(np.append(past_days[0], local_times[-1]))
            is_past = (closed_days >= past_days[0]) & (closed_days <= past_days[-1])
            # A series with values on most past closed days does not observe them.
            if 2 * np.isin(closed_days, past_days).sum() <= is_past.sum():
                is_open = ~np.isin(local_times.astype("M8[D]"), closed_days)
                periods, local_times = periods[is_open], local_times[is_open]
        indices, dates = time_format.from_local(local_times)
        periods = periods[indices]
        is_future = dates > self.last_date if periods_per_day >= 24 else periods > 0
        return periods[is_future][:horizon].clip(min=1), dates[is_future][:horizon]


@dataclass(frozen=True)
class _MonthGrid:
    """The consecutive dates of a monthly or lower frequency that all groups share."""

    frequency: Frequency
    dates: Array

    def build_series(self, dates: Array, y: Array, exogenous: ExogenousInputs) -> TimeSeries | None:
        """Return the series if `dates` are a slice of the grid and `y` is complete, else None.

        This spares the sorting and calendar arithmetic, which is a tenth of a forecast's cost.
        """
        if len(y) < 2 or not np.isfinite(y).all():
            return None
        start = self.dates.searchsorted(dates[0])
        if self.dates[start : start + len(y)].tobytes() != dates.tobytes():
            return None
        frequency = replace(self.frequency, last_timestamp=int(dates.view(np.int64)[-1]))
        return TimeSeries(np.arange(1 - len(y), 1), y, frequency, dates[-1], exogenous)


def count_groups(groups: Array | None) -> int:
    """Return the number of groups, given each row's zero-based code or None for one group."""
    return 1 if groups is None else int(groups.max(initial=-1)) + 1


def validate_forecast_request(horizon: int, level: float = 0.95, group_count: int = 1) -> None:
    """Raise an error if `horizon` or `level` is invalid, or there would be too many forecasts."""
    if not isinstance(horizon, int | np.integer) or not 1 <= horizon <= MAX_HORIZON:
        raise SlopelabError(f"horizon must be an integer from 1 to {MAX_HORIZON:,}; got {horizon}.")
    if not 0 < level < 1:
        raise SlopelabError(f"level must be between 0 and 1, such as 0.95; got {level}.")
    if group_count * horizon > MAX_FORECASTS:
        raise SlopelabError(
            f"{group_count:,} groups times {horizon:,} periods exceeds the maximum of "
            f"{MAX_FORECASTS:,} forecasts. Reduce horizon, or forecast fewer groups at once."
        )


def iter_series_batches(
    dates: Array,
    y: Array,
    groups: Array | None,
    progress: GroupCallback | None = None,
    exogenous: ExogenousInputs = NO_EXOGENOUS_INPUTS,
) -> Iterator[tuple[dict[int, TimeSeries], dict[int, ForecastFailure]]]:
    """Yield batches of series and of failures, each keyed by group code.

    `progress` is called for a batch when the next one is requested.
    """
    dates, y = np.asarray(dates, DATE_DTYPE), np.asarray(y, float)
    group_count = count_groups(groups)
    codes = np.zeros(len(y), np.int8) if groups is None else groups
    order = np.argsort(codes, kind="stable")
    bounds = np.append(0, np.bincount(codes, minlength=group_count).cumsum())
    pooled_dates = dates if group_count > 1 else dates[:0]
    get_pooled_frequency = cache(
        partial(_infer_pooled_frequency, pooled_dates, exogenous.time_format)
    )
    grid = None
    if group_count > 1 and not (exogenous.regressors or exogenous.time_format.offset_changes):
        grid = _build_month_grid(get_pooled_frequency())
    for start in range(0, group_count, BATCH_SIZE):
        batch_codes = range(start, min(start + BATCH_SIZE, group_count))
        batch, failures = {}, {}
        for code in batch_codes:
            rows = order[bounds[code] : bounds[code + 1]]
            result = (grid and grid.build_series(dates[rows], y[rows], exogenous)) or _build_series(
                rows, dates, y, exogenous, get_pooled_frequency
            )
            if isinstance(result, ForecastFailure):
                failures[code] = result
            else:
                batch[code] = result
        yield batch, failures
        if progress:
            progress(len(batch_codes))


def _reindex_values(values: Array, periods: Array, new_periods: Array) -> Array:
    """Look up `new_periods` in sorted `periods`, returning NaN for those that are absent."""
    indices = periods.searchsorted(new_periods).clip(max=len(values) - 1)
    return np.where(periods[indices] == new_periods, values[indices], np.nan)


def _infer_pooled_frequency(dates: Array, time_format: ColumnFormat) -> Frequency | None:
    return infer_frequency(np.unique(time_format.to_local(dates[~np.isnat(dates)])))


def _build_month_grid(frequency: Frequency | None) -> _MonthGrid | None:
    """Return the last GRID_YEARS of dates of `frequency`, unless it is higher than monthly."""
    if frequency is None or frequency.season_lengths["year"] > 12:
        return None
    period_count = int(GRID_YEARS * frequency.season_lengths["year"])
    return _MonthGrid(frequency, frequency.to_dates(np.arange(-period_count, 1)))


def _build_series(
    rows: Array,
    dates: Array,
    y: Array,
    exogenous: ExogenousInputs,
    get_pooled_frequency: Callable[[], Frequency | None],
) -> TimeSeries | ForecastFailure:
    """Build the series of the group whose row indices are `rows`."""
    if not (np.diff(dates[rows].view(np.int64)) > 0).all() or np.isnat(dates[rows[:1]]).any():
        rows = rows[~np.isnat(dates[rows])]
        rows = rows[np.argsort(dates[rows], kind="stable")]
    dates, y = dates[rows], y[rows]
    observed = np.flatnonzero(np.isfinite(y))
    duplicates = dates[observed[1:]][dates[observed[1:]] == dates[observed[:-1]]]
    if len(duplicates) and (
        exogenous.time_format.offset_changes or not is_daylight_saving_overlap(duplicates, dates)
    ):
        date = np.datetime_as_string(duplicates[0], "auto")
        reason = f"{date} has more than one value. Keep one row for each date."
        return ForecastFailure(reason, has_duplicate_dates=True)
    if len(observed) < 2:
        return INSUFFICIENT_HISTORY

    inliers = find_inlier_slice(dates[observed])
    outliers = np.append(observed[: inliers.start], observed[inliers.stop :])
    outlying_dates = tuple(map(format_value, dates[outliers]))
    observed = observed[inliers]
    local_times = exogenous.time_format.to_local(dates)
    # Rows with a missing y are evidence of the frequency too.
    start = observed[0] if outlying_dates else 0
    sorted_times = np.sort(local_times[start : observed[-1] + 1], kind="stable")
    frequency = _select_frequency(sorted_times, get_pooled_frequency)
    if frequency is None:
        return INSUFFICIENT_HISTORY
    periods, values = _average_by_period(frequency.to_periods(local_times[observed]), y[observed])
    if len(values) < 2:
        return INSUFFICIENT_HISTORY
    series = TimeSeries(
        periods, values, frequency, dates[observed[-1]], exogenous, outlying_dates=outlying_dates
    )
    if exogenous.regressors:
        return _align_regressors(series, rows, frequency.to_periods(local_times))
    return series


def _select_frequency(
    dates: Array, get_pooled_frequency: Callable[[], Frequency | None]
) -> Frequency | None:
    """Return a group's own frequency or, if its `dates` are too sparse, that of all groups."""
    pooled_frequency = get_pooled_frequency()
    recent = dates[-5 * MIN_REGULAR_DATES :]
    # Consecutive months need no inference, which is a tenth of the cost of their forecast.
    if pooled_frequency and pooled_frequency.season_lengths["year"] <= 12 and len(recent) > 1:
        candidate = replace(pooled_frequency, last_timestamp=int(recent.view(np.int64)[-1]))
        if (candidate.to_dates(np.arange(1 - len(recent), 1)) == recent).all():
            return candidate
    frequency = infer_frequency(dates)
    if frequency is None:
        return None
    if pooled_frequency is None or pooled_frequency.name == frequency.name:
        return frequency
    is_dense = 1 - frequency.to_periods(recent[:1])[0] <= 1.1 * len(recent)
    if len(recent) >= MIN_REGULAR_DATES and is_dense and frequency.matches_dates(recent):
        return frequency
    if pooled_frequency.matches_dates(recent):
        return replace(pooled_frequency, last_timestamp=frequency.last_timestamp)
    return frequency


def _average_by_period(periods: Array, values: Array) -> tuple[Array, Array]:
    """Return the unique periods, and the mean of `values` in each."""
    if (periods[1:] > periods[:-1]).all():
        return periods, values
    periods, inverse, counts = np.unique(periods, return_inverse=True, return_counts=True)
    return periods, np.bincount(inverse, values / counts[inverse])


def _align_regressors(series: TimeSeries, rows: Array, row_periods: Array) -> TimeSeries:
    """Restrict the regressors to `rows`, keeping the last row of each period."""
    periods, reversed_indices = np.unique(row_periods[::-1], return_index=True)
    last_rows = rows[::-1][reversed_indices]
    regressors = tuple(
        replace(regressor, values=regressor.values[last_rows])
        for regressor in series.exogenous.regressors
    )
    exogenous = replace(series.exogenous, regressors=regressors)
    return replace(series, exogenous=exogenous, regressor_periods=periods)
