"""Checks that a series of daily closes is complete and has a single currency unit."""

import numpy as np

from slopelab.data.arrays import ONE_DAY, Array, format_value
from slopelab.datasets.network import DownloadError
from slopelab.diagnostics import Diagnostic, make_diagnostic

MAX_BOUNDARY_GAP = 10 * ONE_DAY  # between an end of the requested range and the nearest close
# Gaps between consecutive closes. Markets have closed for two weeks at the lunar new year.
MIN_REPORTED_GAP = 7 * ONE_DAY
MAX_GAP = 21 * ONE_DAY
MIN_WEEKDAY_COVERAGE = 0.8
# Pence, cents and agorot, which Yahoo sometimes mixes with the major unit.
MINOR_UNIT_CURRENCIES = ("GBp", "GBX", "ZAc", "ILA")
MAX_DAILY_PRICE_RATIO = 1.3  # the largest real price change on the day of a unit change
MAX_LISTED_VALUES = 10  # in an error message


def check_coverage(dates: Array, first: np.datetime64, last: np.datetime64) -> list[Diagnostic]:
    """Raise DownloadError unless `dates` cover `first` to `last`. Report holiday-length gaps."""
    if len(dates) < 2 or max(dates[0] - first, last - dates[-1]) > MAX_BOUNDARY_GAP:
        start, end = format_value(dates[0]), format_value(dates[-1])
        raise DownloadError(
            f"Yahoo's reply covers only {start} to {end}",
            hint="The ticker may have been listed or delisted then: keep dataset.start and "
            "dataset.end within those dates",
        )
    gaps = np.diff(dates)

    if (gaps > MAX_GAP).any():
        date_ranges = [
            f"between {format_value(dates[j])} and {format_value(dates[j + 1])}"
            for j in np.flatnonzero(gaps > MAX_GAP)
        ]
        raise DownloadError(
            f"Yahoo's reply has no closes {_join_truncated(date_ranges)}. If trading was halted, "
            "set dataset.start or dataset.end to exclude the gap"
        )
    weekday_count = np.busday_count(*dates[[0, -1]].astype("M8[D]")) + 1
    if len(dates) < MIN_WEEKDAY_COVERAGE * (weekday_count - MAX_BOUNDARY_GAP / ONE_DAY):
        raise DownloadError(
            f"Yahoo's reply has only {len(dates)} closes for {weekday_count} weekdays"
        )
    reported_gaps = [dates[j : j + 2] for j in np.flatnonzero(gaps > MIN_REPORTED_GAP)]
    return [make_diagnostic("price_gaps", gaps=reported_gaps)] if reported_gaps else []


def repair_price_units(
    dates: Array, closes: Array, currency: str | None
) -> tuple[Array, list[Diagnostic]]:
    """Convert closes in a major unit, such as pounds among pence, and return the diagnostics.

    Conversion requires a hundredfold jump and a later jump in the opposite direction.
    """
    if closes.min() < 0:  # price ratios are meaningless for a series that crosses zero
        return closes, []
    log_returns = np.diff(np.log(closes))
    is_jump = np.abs(np.abs(log_returns) - np.log(100)) < np.log(MAX_DAILY_PRICE_RATIO)
    if currency not in MINOR_UNIT_CURRENCIES:  # under a cent, a few ticks can be a hundredfold
        is_jump &= np.minimum(closes[1:], closes[:-1]) > 0.01
    if not is_jump.any():
        return closes, []
    jumps = np.sign(log_returns) * is_jump
    if not jumps.min() < 0 < jumps.max():
        if currency in MINOR_UNIT_CURRENCIES:
            jump_dates = _join_truncated([format_value(date) for date in dates[1:][is_jump]])
            raise DownloadError(
                f"Yahoo's closes change a hundredfold on {jump_dates}, which may be a change of "
                f"unit from or to {currency}. Set dataset.start or dataset.end to exclude it"
            )
        return closes, [make_diagnostic("price_jumps", dates=dates[1:][is_jump])]
    powers = np.append(0, jumps.cumsum())
    distinct_powers, counts = np.unique(powers, return_counts=True)
    # Prices are quoted in the minor unit, so the largest power is correct unless it is rare.
    exponents = distinct_powers[4 * counts >= counts.max()].max() - powers
    needs_conversion = exponents != 0
    rescaled = (closes * 100**exponents)[needs_conversion]
    converted = closes.copy()
    converted[needs_conversion] = [float(f"{close:.7g}") for close in rescaled]
    return converted, [make_diagnostic("prices_converted", dates=dates[needs_conversion])]


def _join_truncated(values: list[str]) -> str:
    text = ", ".join(values[:MAX_LISTED_VALUES])
    return f"{text}, …" if len(values) > MAX_LISTED_VALUES else text
