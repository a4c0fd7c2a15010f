"""Messages on data from Yahoo and Kaggle."""

from slopelab.reporting.text.diagnostics.registry import (
    Interface,
    register_formatter,
    register_template,
)
from slopelab.reporting.text.phrases import format_list

MAX_LISTED_DATES = 10

register_template(
    "simulated_fallback",
    "This is simulated data, not Kaggle's. For the real files, run online or put Kaggle's "
    "train.csv and test.csv in {directory}/.",
)


@register_formatter("missing_close")
def _format_missing_close(_: Interface, dates: list[str]) -> str:
    return f"with no close: {format_list(dates, MAX_LISTED_DATES)}"


@register_formatter("trading_unfinished")
def _format_trading_unfinished(_: Interface, dates: list[str]) -> str:
    return f"still being traded: {format_list(dates, MAX_LISTED_DATES)}"


@register_formatter("price_gaps")
def _format_price_gaps(_: Interface, gaps: list[list[str]]) -> str:
    listed = format_list([f"between {start} and {end}" for start, end in gaps], MAX_LISTED_DATES)
    return f"Yahoo has no closes {listed}. The market may have been shut."


@register_formatter("price_jumps")
def _format_price_jumps(_: Interface, dates: list[str]) -> str:
    listed = format_list(dates, MAX_LISTED_DATES)
    return f"Yahoo's closes change a hundredfold on {listed}. They are fitted as given."


@register_formatter("prices_converted")
def _format_prices_converted(_: Interface, dates: list[str]) -> str:
    return (
        f"Converted {len(dates):,} of Yahoo's closes to the unit of the rest, from which they "
        f"were a factor of 100 away: {format_list(dates, MAX_LISTED_DATES)}."
    )
