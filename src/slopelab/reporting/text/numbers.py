"""Number formatting. reporting/html/scripts/numbers.js implements the same rules."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from slopelab.data.arrays import Array

Estimate = tuple[float | None, float | None, float | None]  # value, lower bound, upper bound

# Magnitudes outside this range are written in scientific notation.
MIN_POSITIONAL = 1e-4
MAX_POSITIONAL = 1e15
MAX_DIGITS = 13


def format_number(value: float | None, digits: int = 6, grouping_threshold: float = 1000) -> str:
    """Format `value` to `digits` significant digits, as in 0.351419 or 3,030,090.

    Thousands are separated from `grouping_threshold` upward. None and NaN become "-".
    """
    if value is None or math.isnan(value):
        return "-"
    text = f"{value + 0.0:.{digits}g}"  # adding 0.0 removes the sign of -0.0
    rounded = float(text)
    if not MIN_POSITIONAL <= abs(rounded) < MAX_POSITIONAL:
        return text.replace("+", "")
    return f"{rounded:.15g}" if abs(rounded) < grouping_threshold else f"{rounded:,.15g}"


def format_p_value(p_value: float | None) -> str:
    """Format a p-value to two digits, or as an upper bound if it underflowed to 0."""
    return "<1e-300" if p_value == 0 else format_number(p_value, 2)


@np.errstate(all="ignore")
def compute_decimal_exponents(values: Array, lower: Array, upper: Array) -> Array:
    """Return the exponent of each value's last digit, at two digits of its margin of error."""
    lower_margin, upper_margin = np.abs(values - lower), np.abs(upper - values)
    # Use the smaller margin, so that the nearer bound of a skewed interval differs from the value.
    smaller_margin = np.fmax(np.fmin(lower_margin, upper_margin), upper_margin / 100)
    margin = np.where(upper_margin < np.inf, smaller_margin, lower_margin)
    magnitude = np.abs(values)
    has_margin = (margin > magnitude / 10**MAX_DIGITS) & (margin < np.inf)
    # A value smaller than its margin gets up to one more decimal, to keep two digits of its own.
    resolution = np.where(has_margin, np.clip(magnitude, margin / 10, margin) / 10, magnitude / 1e5)
    resolution[np.isnan(margin)] *= 100  # six digits if exact; four if there is no interval
    is_valid = (resolution > 1e-300) & (resolution < np.inf)
    return np.floor(np.log10(np.where(is_valid, resolution, 1))).astype(int)


def format_rounded(value: float | None, decimal_exponent: int) -> str:
    """Round to a multiple of 10**`decimal_exponent`, keeping trailing zeros so columns align."""
    if value is None or not math.isfinite(value):
        return "-"
    rounded = round(value, -decimal_exponent)
    if not rounded:
        return "0"
    if decimal_exponent < -MAX_DIGITS or not MIN_POSITIONAL <= abs(rounded) < MAX_POSITIONAL:
        return format_number(rounded, MAX_DIGITS)
    return f"{rounded:,.{max(-decimal_exponent, 0)}f}"


def format_estimates(estimates: Sequence[Estimate] | Array) -> Iterator[list[str]]:
    """Yield each value and its bounds, with the precision that the interval justifies."""
    rows = np.array(estimates, float).reshape(-1, 3)
    exponents = compute_decimal_exponents(*rows.T)
    for row, exponent in zip(rows.tolist(), exponents.tolist(), strict=True):
        value, lower, upper = (format_rounded(number, exponent) for number in row)
        if lower == upper:  # exact, or without an interval: omit the trailing zeros
            value = format_number(round(row[0], -exponent))
        yield [value, lower, upper]


def format_with_intervals(estimates: Sequence[Estimate], interval_label: str = "") -> Iterator[str]:
    """Yield texts such as "830 (782 to 880)", with `interval_label` before the bounds."""
    prefix = f"{interval_label} " if interval_label else ""
    for value, lower, upper in format_estimates(estimates):
        has_interval = lower != upper and "-" not in (lower, upper)
        yield f"{value} ({prefix}{lower} to {upper})" if has_interval else value


def format_with_interval(
    value: float, lower: float | None, upper: float | None, interval_label: str = ""
) -> str:
    """Format one estimate as `format_with_intervals` does."""
    return next(format_with_intervals([(value, lower, upper)], interval_label))
