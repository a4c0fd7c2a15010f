"""Splitting of date strings into fields, and assembly of the fields in a given date order."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slopelab.data.arrays import ONE_DAY, Array
from slopelab.readers.arrow import ArrowArray, find_matches, to_numpy, to_numpy_mask
from slopelab.readers.patterns import (
    DATE_PATTERN,
    DATE_SUBSTITUTIONS,
    MONTH_ABBREVIATIONS,
    PERIOD_PATTERN,
)

NAT = np.datetime64("NaT", "us")
MONTHS_PER_PERIOD = {"m": 1, "q": 3, "h": 6, "s": 6}
TWO_DIGIT_YEAR_PIVOT = 69  # as in POSIX strptime: 69 is 1969, and 68 is 2068
ZONE_OFFSET_HOURS = {
    "z": 0, "utc": 0, "gmt": 0, "bst": 1, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2,
    "eest": 3, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8,
    "pdt": -7, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13,
}  # fmt: skip


class DateField(NamedTuple):
    """One of the three fields of a date, with one element for each row."""

    value: Array
    digit_count: Array  # 0 for a month name or an absent field


class DateParts(NamedTuple):
    """The components of date strings, before the order of day, month and year is determined."""

    fields: list[DateField]
    time_of_day: Array
    utc_offset: Array  # NaT where none is specified
    period_start: Array  # of a quarter, week or other period; NaT for other rows


def split_dates(text: ArrowArray) -> DateParts:
    """Split each string into its date fields, time of day and UTC offset, or parse its period."""
    groups = pc.extract_regex(text, DATE_PATTERN)
    period_start = np.full(len(text), NAT)
    if groups.null_count > text.null_count:
        for pattern, replacement in DATE_SUBSTITUTIONS:
            text = pc.replace_substring_regex(text, pattern, replacement)
        groups = pc.extract_regex(text, DATE_PATTERN)
        period_start = _parse_periods(text)
    fields = [_parse_date_field(groups.field(name)) for name in ("first", "second", "third")]
    return DateParts(fields, _parse_time_of_day(groups), _parse_utc_offsets(groups), period_start)


def _parse_date_field(text: ArrowArray) -> DateField:
    value = _parse_digits(text).astype(np.int64)
    digit_count = np.from_dlpack(pc.binary_length(text)).copy()
    if ((digit_count > 2) & (value == 0)).any():
        for month, abbreviation in enumerate(MONTH_ABBREVIATIONS, 1):
            is_month = _has_prefix(text, abbreviation)
            value[is_month] = month
            digit_count[is_month] = 0
    return DateField(value, digit_count)


def _parse_time_of_day(groups: ArrowArray) -> Array:
    hour = _parse_digits(groups.field("hour"))
    minute = _parse_digits(groups.field("minute"))
    seconds = _parse_digits(groups.field("seconds"))
    is_pm = _has_prefix(groups.field("meridiem"), "p")
    is_12_hour = _has_prefix(groups.field("meridiem"), "a") | is_pm
    is_valid = (hour <= np.where(is_12_hour, 12, 24)) & (minute < 60) & (seconds < 61)
    hour = np.where(is_12_hour, hour % 12 + np.where(is_pm, 12, 0), hour)
    microseconds = np.round((hour * 3600 + minute * 60 + seconds) * 1e6)
    return np.where(is_valid, microseconds, np.nan).astype("timedelta64[us]")


def _parse_utc_offsets(groups: ArrowArray) -> Array:
    zones = pc.utf8_lower(groups.field("zone")).dictionary_encode()
    zone_hours = [ZONE_OFFSET_HOURS.get(zone, np.nan) for zone in zones.dictionary.to_pylist()]
    minutes = 60 * np.array(zone_hours)[np.from_dlpack(zones.indices).astype(int)]
    for symbol, sign in (("+", 1), ("-", -1)):
        has_sign = _has_prefix(groups.field("sign"), symbol)
        if has_sign.any():
            offset_hours = _parse_digits(groups.field("offset_hours"))
            magnitude = 60 * offset_hours + _parse_digits(groups.field("offset_minutes"))
            minutes[has_sign] = sign * magnitude[has_sign]
    return minutes.astype("timedelta64[m]")


def _parse_periods(text: ArrowArray) -> Array:
    dates = np.full(len(text), NAT)
    for row in find_matches(text, PERIOD_PATTERN):  # few rows, since `text` has distinct strings
        year, code, number, weekday = re.findall(PERIOD_PATTERN, text[row].as_py())[0]
        start = compute_period_start(code.lower(), np.array(int(year)), np.array(int(number)))
        dates[row] = start + (int(weekday or 1) - 1) * ONE_DAY
    return dates


def compute_period_start(period_code: str, year: Array, period_number: Array) -> Array:
    """Return the start of a year's one-based period, or NaT if the year has no such period.

    `period_code` is q (quarter), h or s (half-year), m (month), w (ISO week) or d (day).
    """
    if period_code in MONTHS_PER_PERIOD:
        month = MONTHS_PER_PERIOD[period_code] * (period_number - 1) + 1
        return build_dates(year, month, np.ones_like(year))
    year_start = (year - 1970).astype("datetime64[Y]")
    if period_code == "w":
        # An ISO week belongs to the year that contains its Thursday.
        first_thursday = np.busday_offset(year_start, 0, "forward", "Thu")
        anchor = first_thursday + (period_number - 1) * 7 * ONE_DAY
        start = anchor - 3 * ONE_DAY
    else:
        start = anchor = year_start + (period_number - 1) * ONE_DAY
    return np.where(anchor.astype("datetime64[Y]") == year_start, start, NAT)


def _parse_digits(text: ArrowArray) -> Array:
    """Return `text` as floats, with 0 for a string without digits."""
    digits = pc.replace_substring_regex(text, "^[^0-9]*$", "0")
    return to_numpy(pc.replace_substring(digits, ",", ".").cast(pa.float64()), float)


def _has_prefix(text: ArrowArray, prefix: str) -> Array:
    return to_numpy_mask(pc.starts_with(text, prefix, ignore_case=True))


def assemble_dates(order: str, first: DateField, second: DateField, third: DateField) -> Array:
    """Return the dates in `order`, or NaT. A row with an unambiguous order keeps that order."""
    has_two_fields = third.digit_count == 0
    is_first_month_name = first.digit_count == 0
    is_second_month_name = second.digit_count == 0
    has_short_fields = (
        (first.digit_count == 2)
        & ~is_second_month_name
        & (third.digit_count <= 2)
        & ~has_two_fields
    )
    is_year_first = (first.digit_count == 4) | (has_short_fields & (order == "ymd"))
    is_month_first = (
        is_first_month_name | has_two_fields | (~is_second_month_name & (order == "mdy"))
    )
    # The cases are 2023-06[-10], June 2023 and June 10 2023. The default is 10 June 2023.
    cases = [is_year_first, has_two_fields, is_month_first]
    year = np.select(cases[:2], [first.value, second.value], third.value)
    year_digits = np.select(cases[:2], [first.digit_count, second.digit_count], third.digit_count)
    month = np.select(cases, [second.value, first.value, first.value], second.value)
    day = np.select(
        [has_two_fields, is_year_first, is_month_first], [1, third.value, second.value], first.value
    )

    # With only two short numbers, as in 06/10, neither is necessarily a year.
    is_short_year = (year_digits == 2) & (is_first_month_name | ~has_two_fields)
    century = np.where(year < TWO_DIGIT_YEAR_PIVOT, 2000, 1900)
    year = np.where(is_short_year, year + century, year)
    is_order_valid = (
        is_year_first
        | has_two_fields
        | is_first_month_name
        | is_second_month_name
        | (order != "ymd")
    )
    is_valid = ((year_digits == 4) | is_short_year) & is_order_valid
    return np.where(is_valid, build_dates(year, month, day), NAT)


def build_dates(year: Array, month: Array, day: Array) -> Array:
    """Return calendar dates from integer arrays, with NaT where `month` or `day` is invalid."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months + (day - 1).astype("timedelta64[D]")
    is_valid = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    return np.where(is_valid, dates, NAT)
