"""Parsing of a text column as dates, with one date order inferred from the whole column."""

import numpy as np
import pyarrow as pa

from slopelab.data.arrays import DATE_DTYPE, ONE_DAY, Array, format_value
from slopelab.diagnostics import make_diagnostic
from slopelab.readers.arrow import ArrowArray, convert_chunks, find_first_match, to_numpy_mask
from slopelab.readers.cells import Dialect, ParsedColumn
from slopelab.readers.errors import AmbiguousCellError, CellError
from slopelab.readers.parsing.date_parts import NAT, assemble_dates, split_dates

DATE_ORDERS = ("dmy", "mdy", "ymd")
DAYS_PER_CENTURY = 36_525
# Two-digit years are in the previous century if the column starts or ends this late.
MIN_FUTURE_START = np.datetime64("2030")
MIN_FUTURE_END = np.datetime64("2050")


def parse_iso_dates(text: ArrowArray) -> Array | None:
    """Parse `text` with Arrow's fast cast. Return None unless every cell is an ISO 8601 date."""
    try:
        text[:1].cast(pa.timestamp("us"))  # fail early, before a whole chunk is processed
        return convert_chunks(text, DATE_DTYPE, lambda chunk: chunk.cast(pa.timestamp("us")))
    except pa.ArrowInvalid:
        return None


def parse_dates(text: ArrowArray, dialect: Dialect, date_order: str | None) -> ParsedColumn:
    """Parse dates in any supported format, inferring `date_order` if it is None."""
    orders = [date_order] if date_order else DATE_ORDERS
    dates_by_order = {order: np.full(len(text), NAT) for order in orders}
    utc_offsets = np.empty(len(text), "timedelta64[m]")
    is_present = np.empty(len(text), bool)
    start = 0
    for chunk in filter(len, text.chunks):
        # Long files repeat their dates, so each distinct string is parsed once.
        encoded = chunk.dictionary_encode(null_encoding="encode")
        fields, time_of_day, utc_offset, period_start = split_dates(encoded.dictionary)
        codes: Array = np.from_dlpack(encoded.indices)
        rows = slice(start, start + len(chunk))
        start = rows.stop
        is_present[rows] = to_numpy_mask(chunk.is_valid())
        utc_offsets[rows] = utc_offset[codes]
        for order, dates in dates_by_order.items():
            dates[rows] = np.fmin(assemble_dates(order, *fields) + time_of_day, period_start)[codes]
    has_short_years = find_first_match(text, "(?:^|[^+])[0-9]{4}") is None
    dates = _select_dates(text, dates_by_order, is_present, dialect, has_short_years)
    if not has_short_years:
        return ParsedColumn(dates, utc_offsets)
    diagnostic = make_diagnostic("two_digit_years", first=np.nanmin(dates), last=np.nanmax(dates))
    return ParsedColumn(dates, utc_offsets, diagnostic)


def _select_dates(
    text: ArrowArray,
    dates_by_order: dict[str, Array],
    is_present: Array,
    dialect: Dialect,
    has_short_years: bool,
) -> Array:
    """Return the dates in the order that all rows permit. Record a unique order in `dialect`."""
    is_invalid = {order: np.isnat(dates) & is_present for order, dates in dates_by_order.items()}
    candidates = {
        order: dates for order, dates in dates_by_order.items() if not is_invalid[order].any()
    }
    if not candidates:
        row = int(min(is_invalid.values(), key=np.count_nonzero).argmax())
        raise CellError(row, "is not a date like the others. Correct it, or name it with --missing")
    if has_short_years:
        candidates = {
            order: _resolve_century(_unwrap_years(dates, is_present), dialect.reference_date)
            for order, dates in candidates.items()
        }
        has_dashes = find_first_match(text, "-") is not None
        if not has_dashes and _is_year_first_implausible(candidates, is_present):
            del candidates["ymd"]
    (first_order, first_dates), *alternatives = candidates.items()
    _reject_dates_without_year(text, first_dates, is_present)
    if not alternatives:
        dialect.date_order = first_order
    if dialect.date_order in candidates:
        return candidates[dialect.date_order]
    for order, dates in alternatives:
        is_different = (first_dates != dates) & is_present
        if is_different.any():
            row = int(is_different.argmax())
            raise AmbiguousCellError(
                row,
                f"could be {format_value(first_dates[row])} or {format_value(dates[row])}. Write "
                f"the dates as YYYY-MM-DD, or give --date-order {first_order} or --date-order "
                f"{order}",
            )
    return first_dates


def _is_year_first_implausible(candidates: dict[str, Array], is_present: Array) -> bool:
    """Return whether another order gives monotonic dates in a shorter range than "ymd" does.

    13/06/23, 14/06/23 could be 23 June of two years, but with slashes the year is rarely first.
    """
    if "ymd" not in candidates:
        return False
    year_first_range = np.ptp(candidates["ymd"][is_present])
    for dates in candidates.values():
        steps = np.diff(dates[is_present]) / ONE_DAY
        if np.ptp(dates[is_present]) < year_first_range and (steps.min() >= 0 or steps.max() <= 0):
            return True
    return False


def _unwrap_years(dates: Array, is_present: Array) -> Array:
    """Move the century boundary to the largest gap: the pivot would split the years 58 to 99."""
    years = np.unique(dates[is_present].astype("datetime64[Y]"))
    gaps = np.diff(years).astype(int)
    if len(gaps) == 0 or gaps.max() <= 100 - gaps.sum():
        return dates
    return np.where(dates >= years[gaps.argmax() + 1], _add_centuries(dates, -1), dates)


def _resolve_century(dates: Array, reference_date: np.datetime64 | None) -> Array:
    """Shift `dates` to the century nearest to `reference_date`, or else out of the future."""
    first, last = np.nanmin(dates), np.nanmax(dates)
    if reference_date is not None:
        distance_days = (reference_date - first - (last - first) / 2) / ONE_DAY
        return _add_centuries(dates, round(distance_days / DAYS_PER_CENTURY))
    is_future = first >= MIN_FUTURE_START or last >= MIN_FUTURE_END
    return _add_centuries(dates, -1 if is_future else 0)


def _add_centuries(dates: Array, century_count: int) -> Array:
    months = dates.astype("datetime64[M]")
    return months + np.timedelta64(1200 * century_count, "M") + (dates - months)


def _reject_dates_without_year(text: ArrowArray, dates: Array, is_present: Array) -> None:
    """Reject Jun 01, Jun 02, which are likelier days than years. Jun-23, Jul-23 are months."""
    row = find_first_match(text, "^[A-Za-z]+[^0-9]+[0-9]{2}$")
    if row is None:
        return
    if is_present.sum() < 2 or np.median(np.abs(np.diff(dates[is_present]) / ONE_DAY)) > 360:
        raise CellError(row, "may have no year. Write the year with four digits")
