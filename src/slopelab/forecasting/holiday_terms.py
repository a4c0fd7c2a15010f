"""The design-matrix columns for a holiday calendar."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from slopelab.data.arrays import ONE_DAY, Array
from slopelab.data.holidays import OBSERVED_SUFFIX, HolidayCalendar
from slopelab.forecasting.exogenous_terms import RegressionColumn, ReportedEffect, TermGroup
from slopelab.forecasting.series import TimeSeries

type DateConvention = Literal["first", "last"]  # the day of its period by which a row is dated

WORKING_WEEKEND_NAME = "a working weekend day"


def list_date_conventions(series: TimeSeries) -> list[DateConvention | None]:
    """Return the conventions to compare, the more usual first, or [None] if there is no choice.

    Only periods between a day and a month are ambiguous, and only holidays depend on the choice.
    """
    season_lengths = series.frequency.season_lengths
    is_ambiguous = season_lengths.get("day", 0) < 1 and season_lengths["year"] > 12
    if not (series.exogenous.holidays and is_ambiguous):
        return [None]
    dates = series.frequency.to_dates(np.arange(-3, 1)).astype("M8[D]")
    if "week" in season_lengths:
        is_period_end = np.is_busday(dates[-1], "Fri Sat Sun")
    else:  # several days of each month
        is_period_end = (dates - dates.astype("M8[M]")).astype(int).max() >= 25
    return ["last", "first"] if is_period_end else ["first", "last"]


def build_holiday_terms(
    series: TimeSeries, periods: Array, convention: DateConvention | None
) -> TermGroup:
    """Build the columns over `periods`: those of `series`, followed by those to forecast."""
    calendar, frequency = series.exogenous.holidays, series.frequency
    assert calendar
    dates = frequency.to_dates(periods)
    if frequency.season_lengths.get("day", 0) >= 1:
        return _build_daily_terms(calendar, dates, len(series.y))
    days = dates.astype("M8[D]")
    if convention == "first":
        day_ranges = days, frequency.to_dates(periods + 1).astype("M8[D]") - ONE_DAY
    elif convention == "last":
        day_ranges = frequency.to_dates(periods - 1).astype("M8[D]") + ONE_DAY, days
    else:
        day_ranges = frequency.get_day_ranges(dates)
    # Months and quarters align with the year, so a holiday can be collinear with the season.
    year_length = frequency.season_lengths["year"]
    phases = None if "week" in frequency.season_lengths else periods % max(round(year_length), 1)
    return _build_count_terms(calendar, *day_ranges, phases, len(series.y))


def _group_days_by_holiday(days: Array, names: Array) -> Iterator[tuple[str, Array, Array]]:
    """Yield each holiday's name, all its days, and its days in lieu."""
    for name in sorted({str(name).removesuffix(OBSERVED_SUFFIX) for name in names}):
        is_in_lieu = names == name + OBSERVED_SUFFIX
        yield name, days[is_in_lieu | (names == name)], days[is_in_lieu]


def _build_count_terms(
    calendar: HolidayCalendar,
    first_days: Array,
    last_days: Array,
    phases: Array | None,
    history_length: int,
) -> TermGroup:
    """Count the holidays in periods of several days: pooled by type of day, and for each holiday.

    `phases` is each period's index within the year, or None if periods do not align with years.
    """

    def count_days(days: Array) -> Array:
        return days.searchsorted(last_days, "right") - days.searchsorted(first_days)

    span = np.array([first_days[0], last_days[-1]])
    effects, moving_holidays = [], {}
    for name, days, _ in _group_days_by_holiday(*calendar.list_holidays(span)):
        has_holiday = count_days(days) > 0
        if phases is None or _moves_between_phases(has_holiday, phases, history_length):
            moving_holidays[name] = days
        else:
            effects.append(ReportedEffect(name, "holiday", has_holiday, contrast={}))
    all_days = np.unique(np.concatenate([span[:0], *moving_holidays.values()]))
    is_weekday = np.is_busday(all_days, calendar.weekmask)
    columns = [count_days(all_days[is_weekday]), count_days(all_days[~is_weekday])]
    for name, days in moving_holidays.items():
        counts = count_days(days)
        past_counts = counts[:history_length]
        occurrence_count = max(np.count_nonzero(past_counts), 1)
        weekday_counts = count_days(days[np.is_busday(days, calendar.weekmask)])
        mean_count = past_counts.sum() / occurrence_count
        mean_weekday_count = weekday_counts[:history_length].sum() / occurrence_count
        # Other holidays share the holiday's periods, so only its own days enter its contrast.
        contrast = {
            0: mean_weekday_count,
            1: mean_count - mean_weekday_count,
            len(columns): mean_count,
        }
        effects.append(ReportedEffect(name, "holiday", counts > 0, contrast=contrast))
        columns.append(counts)
    columns.append(count_days(calendar.list_working_weekend_days(span)))
    terms = [
        RegressionColumn(column, is_penalised=True, needs_seasonal_lag=phases is not None)
        for column in columns
    ]
    return TermGroup(terms, effects)


def _moves_between_phases(has_holiday: Array, phases: Array, history_length: int) -> bool:
    """Return whether the history has a holiday in different periods of different years."""
    has_holiday, phases = has_holiday[:history_length], phases[:history_length]
    holiday_phases = np.unique(phases[has_holiday])
    return len(holiday_phases) > 1 and bool(np.isin(phases[~has_holiday], holiday_phases).any())


def _build_daily_terms(calendar: HolidayCalendar, dates: Array, history_length: int) -> TermGroup:
    """Build dummies for all holidays pooled and for each one, on the day and on adjacent days."""
    holiday_days, names = calendar.list_holidays(dates)
    days, inverse = np.unique(dates.astype("M8[D]"), return_inverse=True)
    is_past = days <= days[inverse[history_length - 1]]
    is_weekday = np.is_busday(days, calendar.weekmask)
    is_holiday = np.isin(days, holiday_days)
    is_working_weekend = np.isin(days, calendar.list_working_weekend_days(dates))

    dummies, effects = [], []
    for name, event_days, days_in_lieu in [
        ("", holiday_days, holiday_days[:0]),
        *_group_days_by_holiday(holiday_days, names),
    ]:
        is_event, is_in_lieu = np.isin(days, event_days), np.isin(days, days_in_lieu)
        dummies += [is_event, is_in_lieu]
        # The weekend interaction is not identified for a holiday that fell only on weekends.
        if (is_event & is_weekday & is_past).any():
            dummies.append(is_event & ~is_weekday)
        for shift in (-1, 1):
            is_adjacent = np.isin(days, event_days + shift * ONE_DAY)
            is_adjacent &= ~is_holiday & ~is_working_weekend
            dummies += [is_adjacent & is_weekday, is_adjacent & ~is_weekday]
        if name:
            is_reported = is_event & ~is_in_lieu if (is_event > is_in_lieu).any() else is_event
            effects.append(ReportedEffect(name, "holiday", is_reported[inverse]))
    # From 24 December to 1 January.
    is_year_end = (days + 8 * ONE_DAY).astype("M8[Y]") > (days - ONE_DAY).astype("M8[Y]")
    dummies += [is_year_end & ~is_holiday & is_weekday, is_year_end & ~is_holiday & ~is_weekday]
    if is_working_weekend.any():
        # The two days of a weekend may have different usual levels.
        is_weekend_end = np.is_busday(days + ONE_DAY, calendar.weekmask)
        dummies += [is_working_weekend, is_working_weekend & is_weekend_end]
        effects.append(ReportedEffect(WORKING_WEEKEND_NAME, "day", is_working_weekend[inverse]))

    columns = [dummy[inverse] for dummy in dummies if dummy.any()]
    if len(days) < len(dates):
        hours = dates.astype("M8[h]").astype(int) % 24
        for is_swapped in (is_holiday & is_weekday, is_working_weekend):
            if is_swapped.any():
                columns += [is_swapped[inverse] & (hours == hour) for hour in range(24)]
    return TermGroup([RegressionColumn(column, is_penalised=True) for column in columns], effects)
