"""Detection and decoding of dates that are stored as numbers, such as 20230610 or Unix times."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, ONE_DAY, Array
from slopelab.data.blocks import find_first_index, iter_column_blocks, map_blocks
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.readers.errors import CellError
from slopelab.readers.parsing.date_parts import NAT, build_dates, compute_period_start

MAX_SAMPLE_ROWS = 20_000
MIN_DISTINCT_SAMPLE_VALUES = 100
MINUTES_PER_DAY = 1440
DATE_KEYWORDS = {"date", "datum", "datetime", "time", "timestamp", "period", "dt", "day", "fecha"}
STRICT_DATE_KEYWORDS = {"date", "datum", "datetime", "period"}
YEAR_KEYWORDS = {"year", "yr", "fy", *DATE_KEYWORDS}
NUMBER_KEYWORDS = {"id", "no", "number", "code", "invoice", "order", "serial", "price", "amount"}
EPOCH_KEYWORDS = "epoch unix unixtime ts utc created updated at"


@dataclass(frozen=True)
class NumericDateFormat:
    """An encoding of dates as numbers.

    Attributes
    ----------
    name : str
        The identifier that is stored with a model.
    low, high : float
        The half-open range of valid numbers.
    decode : callable
        Converts numbers in that range to dates, with NaT for invalid ones.
    keywords : str
        Space-separated tokens of a column name that select this format.
    is_conclusive : callable
        Returns whether sorted, distinct decoded dates are unlikely to be valid by chance.
    """

    name: str
    low: float
    high: float
    decode: Callable[[Array], Array]
    keywords: str
    is_conclusive: Callable[[Array], bool] = lambda dates: False

    def decode_dates(self, numbers: Array) -> Array:
        """Return `numbers` as dates, with NaT for those that encode no date."""
        is_in_range = (numbers >= self.low) & (numbers < self.high)
        dates = np.full(len(numbers), NAT)
        dates[is_in_range] = self.decode(numbers[is_in_range])
        return dates


def _decode_ymd(time_field_count: int, numbers: Array) -> Array:
    """Decode YYYYMMDD followed by the first `time_field_count` of hh, mm and ss."""
    ymd, hms = np.divmod(numbers.astype(np.int64) * 100 ** (3 - time_field_count), 10**6)
    hour, minute, second = hms // 10**4, hms // 100 % 100, hms % 100
    dates = build_dates(ymd // 10**4, ymd // 100 % 100, ymd % 100)
    dates = dates + (hour * 3600 + minute * 60 + second).astype("timedelta64[s]")
    is_valid = (numbers % 1 == 0) & (hour <= 24) & (minute < 60) & (second < 60)
    return np.where(is_valid, dates, NAT)


def _decode_period(period_code: str, digit_count: int, numbers: Array, decimals: int = 0) -> Array:
    """Decode a year and a period number of `digit_count` digits, `decimals` of them fractional."""
    scaled = numbers * 10**decimals
    year, period_number = np.divmod(scaled.round().astype(np.int64), 10**digit_count)
    is_integer = np.abs(scaled - scaled.round()) < 0.02  # the precision of float32
    return np.where(is_integer, compute_period_start(period_code, year, period_number), NAT)


def _decode_month_year(numbers: Array) -> Array:
    year = (numbers % 1 * 10**4).round(6)
    # 1.2, 2.2, 3.2 are not the months of the year 2000.
    is_valid = (year % 1 == 0) & (year >= 1900) & (year <= 2100) & (year != 2000).any()
    return np.where(is_valid, compute_period_start("m", year.astype(int), numbers.astype(int)), NAT)


def _decode_year_last(date_order: str, numbers: Array) -> Array:
    leading_digits, year = np.divmod(numbers.astype(np.int64), 10**4)
    first, second = np.divmod(leading_digits, 100)
    day, month = (first, second) if date_order == "dmy" else (second, first)
    is_valid = (numbers % 1 == 0) & (year >= 1900) & (year <= 2100)
    return np.where(is_valid, build_dates(year, month, day), NAT)


def _decode_elapsed(origin: str, ticks_per_second: float, unit: str, numbers: Array) -> Array:
    """Decode counts of ticks since `origin`, rounded to the NumPy time `unit`."""
    units_per_second = np.timedelta64(1, "s") / np.timedelta64(1, unit)  # type: ignore[call-overload]
    elapsed = numbers * (units_per_second / ticks_per_second)
    return np.datetime64(origin, "us") + elapsed.round().astype(f"timedelta64[{unit}]")


def _has_dense_months(dates: Array) -> bool:
    months = dates.astype("datetime64[M]").astype(int)
    return len(months) > 2 and np.ptp(months) < 4 * len(months)


def _has_regular_steps(dates: Array) -> bool:
    """Return whether the steps are a whole number of days, or of minutes that divide a day."""
    steps = np.diff(dates) / np.timedelta64(1, "m")
    if len(steps) < 3 or (steps % 1).any():
        return False
    step = np.gcd.reduce(steps.astype(np.int64))
    is_aligned = MINUTES_PER_DAY % step == 0 or step % MINUTES_PER_DAY == 0
    return is_aligned and np.median(steps) in (step, MINUTES_PER_DAY)


def _make_timestamp_format(
    name: str, time_field_count: int, keywords: str, is_conclusive: Callable[[Array], bool]
) -> NumericDateFormat:
    scale = 1e4 * 100**time_field_count
    decode = partial(_decode_ymd, time_field_count)
    return NumericDateFormat(name, 1800 * scale, 2101 * scale, decode, keywords, is_conclusive)


def _make_period_format(
    name: str,
    period_code: str,
    digit_count: int,
    keywords: str,
    is_conclusive: Callable[[Array], bool] = lambda dates: False,
) -> NumericDateFormat:
    decimals = digit_count if "." in name else 0
    scale = 10.0 ** (digit_count - decimals)
    decode = partial(_decode_period, period_code, digit_count, decimals=decimals)
    return NumericDateFormat(name, 1800 * scale, 2101 * scale, decode, keywords, is_conclusive)


def _make_unix_format(unit: str, ticks_per_second: float) -> NumericDateFormat:
    low, high = 1e8 * ticks_per_second, 4.2e9 * ticks_per_second
    decode = partial(_decode_elapsed, "1970-01-01", ticks_per_second, "us")
    return NumericDateFormat(f"Unix {unit}", low, high, decode, EPOCH_KEYWORDS, _has_regular_steps)


# In order of precedence.
NUMERIC_DATE_FORMATS = {
    date_format.name: date_format
    for date_format in (
        _make_timestamp_format("YYYYMMDD", 0, "yyyymmdd", lambda dates: True),
        _make_timestamp_format("YYYYMMDDhh", 1, "hour yyyymmddhh", lambda dates: False),
        _make_timestamp_format("YYYYMMDDhhmm", 2, "minute", _has_regular_steps),
        _make_timestamp_format("YYYYMMDDhhmmss", 3, "", _has_regular_steps),
        _make_period_format("YYYYDDD", "d", 3, "doy julian yyyyddd"),
        _make_period_format("YYYYMM", "m", 2, "month yyyymm", _has_dense_months),
        _make_period_format("YYYYWW", "w", 2, "week wk yyyyww"),
        _make_period_format("YYYYQ", "q", 1, "quarter qtr yyyyq"),
        _make_period_format("YYYY.MM", "m", 2, "month", _has_dense_months),
        _make_period_format("YYYY.Q", "q", 1, "quarter qtr"),
        _make_period_format("YYYY.WW", "w", 2, "week wk"),
        NumericDateFormat("MM.YYYY", 1, 13, _decode_month_year, "month", _has_dense_months),
        NumericDateFormat("DDMMYYYY", 1e6, 32e6, partial(_decode_year_last, "dmy"), "ddmmyyyy dmy"),
        NumericDateFormat("MMDDYYYY", 1e6, 13e6, partial(_decode_year_last, "mdy"), "mmddyyyy mdy"),
        _make_unix_format("s", 1),
        _make_unix_format("ms", 1e3),
        _make_unix_format("µs", 1e6),
        _make_unix_format("ns", 1e9),
        NumericDateFormat(
            "spreadsheet", 1e4, 8e4, partial(_decode_elapsed, "1899-12-30", 1 / 86_400, "s"), ""
        ),
    )
}


def detect_numeric_date_format(
    numbers: Array, column_name: str, date_order: str | None = None
) -> NumericDateFormat | None:
    """Return the format that `column_name` or the pattern of `numbers` implies, if any."""
    sample = _sample_distinct_values(numbers)
    tokens = _tokenize_name(column_name) | {date_order or ""}
    decoded = {
        date_format: date_format.decode_dates(sample) for date_format in _list_formats(sample)
    }
    invalid_counts = {date_format: np.isnat(dates).sum() for date_format, dates in decoded.items()}

    def has_format_keyword(date_format: NumericDateFormat) -> bool:
        return not tokens.isdisjoint(date_format.keywords.split())

    def has_date_keyword(date_format: NumericDateFormat) -> bool:
        # In a column named time or day, 45087 may be a count, and 2019.1 a fractional year.
        is_short = date_format.low < 1e5
        return not tokens.isdisjoint(STRICT_DATE_KEYWORDS if is_short else DATE_KEYWORDS)

    def has_calendar_rollover(date_format: NumericDateFormat) -> bool:
        return _has_calendar_rollover(sample, decoded[date_format])

    def is_conclusive(date_format: NumericDateFormat) -> bool:
        is_permitted = has_date_keyword(date_format) or tokens.isdisjoint(NUMBER_KEYWORDS)
        return is_permitted and date_format.is_conclusive(np.sort(decoded[date_format]))

    def has_any_keyword(date_format: NumericDateFormat) -> bool:
        return has_date_keyword(date_format) or has_format_keyword(date_format)

    # (criterion, tolerated count of invalid dates), strongest evidence first.
    for criterion, max_invalid_count in (
        (has_format_keyword, 0),
        (has_calendar_rollover, 0),
        (is_conclusive, 0),
        (has_date_keyword, 0),
        (has_any_keyword, len(sample) // 10),  # so that typing errors are reported
    ):
        matches = [
            date_format
            for date_format, invalid_count in invalid_counts.items()
            if invalid_count <= max_invalid_count and criterion(date_format)
        ]
        if {"DDMMYYYY", "MMDDYYYY"} <= {date_format.name for date_format in matches}:
            raise CellError(
                0,
                "could be DDMMYYYY or MMDDYYYY. Write the dates as YYYY-MM-DD, or give "
                "--date-order dmy or --date-order mdy",
            )
        if matches:
            return matches[0]
    return None


def decode_date_column(date_format: NumericDateFormat, numbers: Array) -> Array:
    """Return `numbers` as dates. Raise `CellError` for a number that encodes no date."""
    dates = map_blocks(
        lambda block: date_format.decode_dates(block).astype(DATE_DTYPE, copy=False), numbers
    )
    invalid_row = find_first_index(
        lambda decoded, encoded: np.isnat(decoded) & ~np.isnan(encoded), dates, numbers
    )
    if invalid_row is not None:
        reason = f"is not a {date_format.name} date. Correct it, or name it with --missing"
        raise CellError(invalid_row, reason)
    return dates


def is_possible_date_column(numbers: Array, column_name: str) -> bool:
    """Return whether `numbers` is numeric and encodes dates, even in an ambiguous format."""
    if numbers.dtype.kind not in "fiu":
        return False
    try:
        return detect_numeric_date_format(numbers, column_name) is not None
    except CellError:
        return True


def is_year_column(numbers: Array, column_name: str) -> bool:
    """Return whether `numbers` are four-digit years and `column_name` denotes a time."""
    tokens = _tokenize_name(column_name)
    if tokens.isdisjoint(YEAR_KEYWORDS) or not tokens.isdisjoint(NUMBER_KEYWORDS):
        return False
    sample = _sample_distinct_values(numbers)
    return len(sample) > 0 and 1000 <= sample[0] <= sample[-1] < 3000 and not (sample % 1).any()


def diagnose_date_like_numbers(numbers: Array, column_name: str) -> Diagnostic | None:
    """Report a numeric column that might have been meant as dates. The caller adds the column."""
    sample = _sample_distinct_values(numbers)
    if len(sample) == 0 or _tokenize_name(column_name) & NUMBER_KEYWORDS or (sample % 1).any():
        return None
    if is_year_column(numbers, column_name) and 1500 <= sample[0] <= sample[-1] <= 2200:
        return Diagnostic("year_as_number")
    for date_format in _list_formats(sample):
        dates = date_format.decode_dates(sample)
        if date_format.keywords and not np.isnat(dates).any():
            return make_diagnostic("possible_dates", number=sample[0], date=dates[0])
    return None


def _list_formats(sample: Array) -> list[NumericDateFormat]:
    """Return the formats whose range contains the median of the sorted `sample`."""
    if not len(sample):
        return []
    median = sample[len(sample) // 2]
    return [
        date_format
        for date_format in NUMERIC_DATE_FORMATS.values()
        if date_format.low <= median < date_format.high
    ]


def _sample_distinct_values(numbers: Array) -> Array:
    """Return the sorted distinct values of the first rows. Contiguous rows preserve the steps."""
    head = np.asarray(numbers[:MAX_SAMPLE_ROWS], float)
    sample = np.unique(head[~np.isnan(head)])
    if len(sample) <= MIN_DISTINCT_SAMPLE_VALUES:
        for block in iter_column_blocks(numbers):
            sample = np.union1d(sample, block[~np.isnan(block)])
            if len(sample) > MAX_SAMPLE_ROWS:
                break
    return sample


def _tokenize_name(column_name: str) -> set[str]:
    """Return the lowercase tokens of a name, each also without a prefix "year" or "iso"."""
    tokens = {token.lower() for token in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column_name)}
    stems = {token.removeprefix("year").removeprefix("iso") for token in tokens}
    return tokens | (stems - {""})


def _has_calendar_rollover(numbers: Array, dates: Array) -> bool:
    """Return whether the largest jump of `numbers`, such as 202252 to 202301, is a normal step."""
    if len(numbers) < 5:
        return False
    jumps = np.diff(numbers)
    steps = np.abs(np.diff(dates) / ONE_DAY)
    median_step = np.median(steps)
    is_regular = median_step > 0 and np.mean(np.abs(steps / median_step - 1) < 0.12) >= 0.5
    if not is_regular:
        return False
    index = jumps.argmax()
    return bool(steps[index] / median_step < min(4.5, jumps[index] / np.median(jumps) / 1.5))
