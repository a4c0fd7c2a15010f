"""Frequency inference: the rule that numbers dates as periods and generates future dates.

Internally, a timestamp is an integer count of microseconds, and days and months are counted from
1970-01-01, a Thursday.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array

MICROSECONDS_PER_DAY = 86_400_000_000
MICROSECONDS_PER_UNIT = {
    "week": 7 * MICROSECONDS_PER_DAY,
    "day": MICROSECONDS_PER_DAY,
    "hour": MICROSECONDS_PER_DAY // 24,
    "minute": 60_000_000,
    "second": 1_000_000,
}
DAYS_PER_YEAR = 365.25
EPOCH_WEEKDAY = 3  # Monday is 0
MID_MONTH_DAY = 16
BUSINESS_DAY_ORIGIN = np.datetime64("0001-01-01")  # NumPy's backward counts are asymmetric
WEEKDAY_MASK = (True,) * 5 + (False,) * 2
RECENT_DATE_COUNT = 60  # enough to infer the frequency, and few enough to follow a change in it
RECENT_ROW_COUNT = 5_000  # several days of minutes, to infer the business hours
MAX_OUTLYING_DATES = 3
MIN_OUTLYING_GAP = 180 * MICROSECONDS_PER_DAY


@dataclass(frozen=True)
class Frequency(ABC):
    """A rule that numbers dates as periods, such that `last_timestamp` is in period 0."""

    name: str
    season_lengths: dict[str, float]  # periods in a "day", a "week" and a "year", where they apply
    last_timestamp: int

    def to_periods(self, dates: Array) -> Array:
        """Return the period of each date. Irregular dates can share a period."""
        ordinals = self._to_ordinals(np.append(_to_timestamps(dates), self.last_timestamp))
        return ordinals[:-1] - ordinals[-1]

    def to_dates(self, periods: Array) -> Array:
        """Return the date of each period."""
        last_ordinal = self._to_ordinals(np.array([self.last_timestamp]))
        return self._from_ordinals(periods + last_ordinal).view(DATE_DTYPE)

    def matches_dates(self, dates: Array) -> bool:
        """Return whether at least 90% of `dates` follow the rule exactly."""
        return bool(np.mean(self.to_dates(self.to_periods(dates)) == dates) >= 0.9)

    def get_day_ranges(self, dates: Array) -> tuple[Array, Array]:
        """Return the first and the last day of each date's period."""
        days = dates.astype("M8[D]")
        day_count = 1
        if self.season_lengths.get("day", 0) < 1:
            day_count = round(DAYS_PER_YEAR / self.season_lengths["year"])
        return days, days + np.timedelta64(day_count - 1, "D")

    @abstractmethod
    def _to_ordinals(self, timestamps: Array) -> Array:
        """Return the period of each timestamp, counted from an arbitrary fixed origin."""

    @abstractmethod
    def _from_ordinals(self, ordinals: Array) -> Array:
        """Return the timestamp of each ordinal."""


@dataclass(frozen=True)
class _FixedFrequency(Frequency):
    """Periods of constant duration."""

    step: int  # in microseconds

    def _to_ordinals(self, timestamps: Array) -> Array:
        return (timestamps - self.last_timestamp + self.step // 2) // self.step

    def _from_ordinals(self, ordinals: Array) -> Array:
        return self.last_timestamp + ordinals * self.step


@dataclass(frozen=True)
class _MonthlyFrequency(Frequency):
    """One day of the month, every `step` months."""

    step: int
    day: int
    roll: str | None  # as in `np.busday_offset`
    anchor_day: int  # a date belongs to the month whose anchor day is nearest

    def get_day_ranges(self, dates: Array) -> tuple[Array, Array]:
        """Return the first and the last day of the calendar months in each date's period."""
        months = dates.astype("M8[M]")
        if self.day > 25:  # the date labels the end of its period
            months = months - np.timedelta64(self.step - 1, "M")
        next_months = months + np.timedelta64(self.step, "M")
        return months.astype("M8[D]"), next_months.astype("M8[D]") - np.timedelta64(1, "D")

    def _to_ordinals(self, timestamps: Array) -> Array:
        return _round_to_months(timestamps // MICROSECONDS_PER_DAY, self.anchor_day) // self.step

    def _from_ordinals(self, ordinals: Array) -> Array:
        last_day, time_of_day = divmod(self.last_timestamp, MICROSECONDS_PER_DAY)
        months = ordinals
        if self.step > 1:
            phase = _round_to_months(np.array([last_day]), self.anchor_day) % self.step
            months = ordinals * self.step + phase
        days = _resolve_month_days(months, self.day, self.roll)
        return days * MICROSECONDS_PER_DAY + time_of_day


@dataclass(frozen=True)
class _MonthDaysFrequency(Frequency):
    """Several fixed days of each month."""

    days: tuple[int, ...]
    roll: str | None

    def _to_ordinals(self, timestamps: Array) -> Array:
        months = _round_to_months(timestamps // MICROSECONDS_PER_DAY, MID_MONTH_DAY)
        candidates = months[:, None] * len(self.days) + np.arange(-1, len(self.days) + 1)
        nearest = np.abs(self._from_ordinals(candidates) - timestamps[:, None]).argmin(axis=1)
        return candidates[:, 0] + nearest

    def _from_ordinals(self, ordinals: Array) -> Array:
        months, day_indices = np.divmod(ordinals, len(self.days))
        days = _resolve_month_days(months, np.array(self.days)[day_indices], self.roll)
        return days * MICROSECONDS_PER_DAY + self.last_timestamp % MICROSECONDS_PER_DAY


@dataclass(frozen=True)
class _BusinessFrequency(Frequency):
    """The same times of day on some days of the week. A holiday is a missing period."""

    weekmask: tuple[bool, ...]
    times_of_day: Array

    def _to_ordinals(self, timestamps: Array) -> Array:
        dates = (timestamps // MICROSECONDS_PER_DAY).view("M8[D]")
        business_days = np.busday_count(BUSINESS_DAY_ORIGIN, dates, self.weekmask)
        midpoints = (self.times_of_day[1:] + self.times_of_day[:-1]) // 2
        time_indices = np.searchsorted(midpoints, timestamps % MICROSECONDS_PER_DAY)
        return business_days * len(self.times_of_day) + time_indices

    def _from_ordinals(self, ordinals: Array) -> Array:
        business_days, time_indices = np.divmod(ordinals, len(self.times_of_day))
        dates = np.busday_offset(BUSINESS_DAY_ORIGIN, business_days, "forward", self.weekmask)
        return dates.view(np.int64) * MICROSECONDS_PER_DAY + self.times_of_day[time_indices]


def infer_frequency(dates: Array) -> Frequency | None:
    """Infer the frequency from the latest of sorted `dates`; None if under two are distinct."""
    timestamps = _get_latest_unique_timestamps(dates)
    if len(timestamps) < 2:
        return None
    recent = timestamps[-RECENT_DATE_COUNT:]
    if frequency := _infer_monthly(recent):
        return frequency
    step, is_regular = _infer_step(np.diff(recent))
    if not is_regular and step > 5 * MICROSECONDS_PER_DAY:
        frequency = _infer_month_days(recent) or _infer_irregular_monthly(recent)
        if frequency:
            return frequency
    if frequency := _infer_business_frequency(timestamps, step, is_regular):
        return frequency
    return _build_fixed_frequency(int(timestamps[-1]), step, is_regular)


def generate_next_dates(dates: Array, count: int) -> Array | None:
    """Return the `count` dates after sorted `dates`, which may repeat; None without a frequency."""
    frequency = infer_frequency(dates)
    return None if frequency is None else frequency.to_dates(np.arange(1, count + 1))


def get_day_of_month(dates: Array) -> tuple[Array, Array]:
    """Return each date's day of the month, from 1, and whether it is the month's last."""
    days, months = dates.astype("M8[D]"), dates.astype("M8[M]")
    is_month_end = (days + np.timedelta64(1, "D")).astype("M8[M]") > months
    return (days - months).astype(int) + 1, is_month_end


def find_inlier_slice(dates: Array) -> slice:
    """Return the slice of sorted `dates` without outliers at its ends, such as mistyped years."""
    max_outliers = min(len(dates) // 10, MAX_OUTLYING_DATES)
    gaps = np.diff(_to_timestamps(dates))
    if not max_outliers:
        return slice(0, len(dates))
    if max(gaps[:max_outliers].max(), gaps[-max_outliers:].max()) < MIN_OUTLYING_GAP:
        return slice(0, len(dates))
    max_inner_gap = gaps[max_outliers:-max_outliers].max()
    is_outlying = gaps > max(MIN_OUTLYING_GAP, 5 * max_inner_gap, 8 * np.median(gaps))
    leading_count = np.flatnonzero(is_outlying[:max_outliers]).max(initial=-1) + 1
    trailing_count = np.flatnonzero(is_outlying[::-1][:max_outliers]).max(initial=-1) + 1
    return slice(leading_count, len(dates) - trailing_count)


def is_daylight_saving_overlap(duplicates: Array, dates: Array) -> bool:
    """Return whether all `duplicates` in `dates` could be the repeated hour at the end of DST."""
    days, hours = duplicates.astype("M8[D]"), duplicates.astype("M8[h]")
    months = duplicates.astype("M8[M]").astype(int) % 12 + 1
    gaps = np.diff(_to_timestamps(dates))
    # One hour a year, on a weekend night in the autumn of either hemisphere.
    return bool(
        0 < np.median(gaps) <= MICROSECONDS_PER_UNIT["hour"]
        and np.isin(hours.astype(int) % 24, (23, 0, 1, 2, 3)).all()
        and np.isin(months, (3, 4, 9, 10, 11)).all()
        and not np.is_busday(days).any()
        and (np.diff(np.unique(hours)).astype(int) > 300 * 24).all()
        and len(np.unique(duplicates)) == len(duplicates)
    )


def _to_timestamps(dates: Array) -> Array:
    return dates.astype(DATE_DTYPE, copy=False).view(np.int64)


def _get_latest_unique_timestamps(dates: Array) -> Array:
    """Return the unique timestamps of the latest rows: at least RECENT_DATE_COUNT, if possible."""
    start = max(len(dates) - RECENT_ROW_COUNT, 0)
    timestamps = _to_timestamps(dates[start:])
    timestamps = np.append(timestamps[:1], timestamps[1:][timestamps[1:] != timestamps[:-1]])
    # With thousands of rows on each date, search backwards one date at a time.
    while len(timestamps) < RECENT_DATE_COUNT and start:
        start = int(dates.searchsorted(dates[start])) - 1
        if start < 0:
            break
        timestamps = np.append(_to_timestamps(dates[start : start + 1]), timestamps)
    return timestamps


def _infer_step(gaps: Array) -> tuple[int, bool]:
    """Return the step, and whether at least 90% of `gaps` are multiples of it."""
    sorted_gaps = np.sort(gaps)
    first_quintile = int(sorted_gaps[(len(gaps) - 1) // 5])
    median = int(sorted_gaps[(len(gaps) - 1) // 2])
    if np.count_nonzero(gaps % first_quintile) <= len(gaps) / 10:
        return first_quintile, True
    if median < MICROSECONDS_PER_DAY / 2 and median % MICROSECONDS_PER_UNIT["minute"] == 0:
        return median, False
    # Rounded, so that readings taken at about the same time each day do not drift.
    max_unit = min(1.1 * median, MICROSECONDS_PER_DAY)
    unit = max((unit for unit in MICROSECONDS_PER_UNIT.values() if unit <= max_unit), default=1)
    return round(median / unit) * unit, False


def _round_to_months(days: Array, anchor_day: int) -> Array:
    """Return the month whose `anchor_day` is nearest to each of `days`."""
    return (days + MID_MONTH_DAY - anchor_day).view("M8[D]").astype("M8[M]").view(np.int64)


def _resolve_month_days(months: Array, day: int | Array, roll: Any) -> Array:
    """Return `day` of each month, or its last day, moved off a weekend as `roll` specifies."""
    starts, next_starts = np.add.outer([0, 1], months).view("M8[M]").astype("M8[D]").view(np.int64)
    days = np.minimum(starts + day, next_starts) - 1
    return np.busday_offset(days.view("M8[D]"), 0, roll).view(np.int64) if roll else days


def _infer_monthly(timestamps: Array) -> Frequency | None:
    """Infer a frequency of whole months on one calendar or business day, if there is one."""
    days = timestamps // MICROSECONDS_PER_DAY
    gaps = np.diff(days)
    if 2 * np.count_nonzero(gaps < 25) >= len(gaps):
        return None
    dates = days.view("M8[D]")
    modal_day = int(np.bincount((dates - dates.astype("M8[M]")).view(np.int64)).argmax()) + 1
    rules = [
        (31, None),
        (modal_day, None),
        (31, "backward"),
        (1, "forward"),
        (modal_day, "forward"),
        (modal_day, "backward"),
    ]
    match_rates = {}
    for day, roll in rules:
        expected_days = _resolve_month_days(_round_to_months(days, day), day, roll)
        match_rates[day, roll] = (expected_days == days).mean()
        if match_rates[day, roll] == 1:
            break
    day, roll = max(match_rates, key=match_rates.__getitem__)
    match_rate = match_rates[day, roll]
    month_gaps = np.diff(_round_to_months(days, day))
    if match_rate < 1:
        # Holidays move some dates, and "the first Monday" moves all, yet the months stay regular.
        has_regular_months = match_rate > 0.5 or np.ptp(month_gaps) == 0
        if np.ptp(gaps) == 0 or not has_regular_months or not month_gaps.any():
            return None
        if match_rate <= 0.5 and (frequency := _infer_irregular_monthly(timestamps)):
            return frequency
    step = _infer_step(month_gaps[month_gaps > 0])[0] if month_gaps.any() else 1
    return _build_monthly_frequency(int(timestamps[-1]), step, day, roll, anchor_day=day)


def _build_monthly_frequency(
    last_timestamp: int, step: int, day: int, roll: str | None, anchor_day: int
) -> Frequency:
    generic_name = f"every {step} months" if step % 12 else f"every {step // 12} years"
    name = {1: "monthly", 3: "quarterly", 12: "yearly"}.get(step, generic_name)
    return _MonthlyFrequency(name, {"year": 12 / step}, last_timestamp, step, day, roll, anchor_day)


def _infer_irregular_monthly(timestamps: Array) -> Frequency | None:
    """Infer one date in each month, quarter or year, on a day that varies."""
    months = _round_to_months(timestamps // MICROSECONDS_PER_DAY, MID_MONTH_DAY)
    days, _ = get_day_of_month(timestamps.view(DATE_DTYPE))
    for step in (1, 3, 12):
        gaps = np.diff(months // step)
        if len(gaps) >= 3 and np.mean(gaps == 0) <= 0.05 and np.mean(gaps == 1) >= 0.7:
            return _build_monthly_frequency(
                int(timestamps[-1]), step, int(np.median(days)), None, MID_MONTH_DAY
            )
    return None


def _infer_month_days(timestamps: Array) -> Frequency | None:
    """Infer two or three fixed days in each month, such as the 1st and the 15th."""
    dates = timestamps.view(DATE_DTYPE)
    observed_days, is_month_end = get_day_of_month(dates)
    # Days by decreasing count: first with all month ends counted as day 31, then as they are.
    rankings = [
        np.argsort(-np.bincount(day_numbers, minlength=32), kind="stable")
        for day_numbers in (np.where(is_month_end, 31, observed_days), observed_days)
    ]
    for day_count, roll, ranking in product((2, 3), (None, "backward", "forward"), rankings):
        days = tuple(sorted(ranking[:day_count].tolist()))
        if len(timestamps) < 2 * day_count or min(np.diff(days)) < 7:
            continue
        name = "twice a month" if day_count == 2 else "three times a month"
        season_lengths = {"year": 12.0 * day_count}
        frequency = _MonthDaysFrequency(name, season_lengths, int(timestamps[-1]), days, roll)
        if frequency.matches_dates(dates):
            return frequency
    return None


def _infer_business_frequency(timestamps: Array, step: int, is_regular: bool) -> Frequency | None:
    """Infer business days and hours from the last 26 weeks; None if no day or hour is closed."""
    timestamps = timestamps[timestamps > timestamps[-1] - 26 * MICROSECONDS_PER_UNIT["week"]]
    days = timestamps // MICROSECONDS_PER_DAY
    is_intraday = step < MICROSECONDS_PER_DAY
    if is_intraday:
        times_of_day = np.unique(timestamps % MICROSECONDS_PER_DAY)
    else:
        times_of_day = timestamps[-1:] % MICROSECONDS_PER_DAY
    covers_whole_day = not is_intraday or len(times_of_day) * step > 0.9 * MICROSECONDS_PER_DAY
    if step > 4 * MICROSECONDS_PER_DAY or len(timestamps) < 2 * len(times_of_day):
        return None
    weekday_counts = np.bincount((np.unique(days) + EPOCH_WEEKDAY) % 7, minlength=7)
    spans_weekend = (days[0] + EPOCH_WEEKDAY) // 7 < (days[-1] + EPOCH_WEEKDAY) // 7
    if weekday_counts[weekday_counts > 0].min() >= 3 and weekday_counts.sum() >= 8:
        weekmask = tuple((weekday_counts > 0).tolist())
    elif step <= MICROSECONDS_PER_DAY and spans_weekend and not weekday_counts[5:].any():
        weekmask = WEEKDAY_MASK
    else:
        weekmask = (True,) * 7
    if all(weekmask) and covers_whole_day:
        return None
    # A time of day that is missing by chance is not a closed hour.
    if is_intraday and covers_whole_day and is_regular:
        times_of_day = np.arange(timestamps[-1] % step, MICROSECONDS_PER_DAY, step)

    periods_per_day = len(times_of_day)
    periods_per_week = periods_per_day * sum(weekmask)
    name = "on weekdays" if weekmask == WEEKDAY_MASK else f"on {sum(weekmask)} days a week"
    if periods_per_day > 1:
        intraday_name = f"{periods_per_day} times a day"
        name = intraday_name if all(weekmask) else f"{intraday_name} {name}"
    season_lengths = {
        "day": periods_per_day,
        "week": periods_per_week,
        "year": periods_per_week * DAYS_PER_YEAR / 7,
    }
    return _BusinessFrequency(name, season_lengths, int(timestamps[-1]), weekmask, times_of_day)


def _build_fixed_frequency(last_timestamp: int, step: int, is_regular: bool) -> Frequency:
    exact_units = [unit for unit, length in MICROSECONDS_PER_UNIT.items() if step % length == 0]
    unit = exact_units[0] if exact_units else "second"
    name = f"every {step / MICROSECONDS_PER_UNIT[unit]:g} {unit}s"
    if step == MICROSECONDS_PER_UNIT[unit]:
        name = {"week": "weekly", "day": "daily", "hour": "hourly"}.get(unit, f"every {unit}")
    if not is_regular:
        name = f"uneven, about {name}"
    season_lengths = {
        "day": MICROSECONDS_PER_DAY / step,
        "week": 7 * MICROSECONDS_PER_DAY / step,
        "year": DAYS_PER_YEAR * MICROSECONDS_PER_DAY / step,
    }
    return _FixedFrequency(name, season_lengths, last_timestamp, step)
