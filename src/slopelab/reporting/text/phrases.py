"""Counts, lists and data values, as they are written inside a sentence."""

from collections.abc import Mapping, Sequence

from slopelab.data.arrays import format_value

MAX_LISTED_FEATURES = 12

type DataValue = str | float  # a number, a level or an ISO 8601 date


def format_count(count: int, noun: str) -> str:
    """Return `count` and the regular `noun`, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_list(texts: Sequence[str], limit: int) -> str:
    """Join the first `limit` texts with commas, and mark any others with an ellipsis."""
    listed = ", ".join(texts[:limit])
    return f"{listed}, …" if len(texts) > limit else listed


def format_feature_list(names: Sequence[str]) -> str:
    """Join the first feature names with commas, and count the others."""
    listed = ", ".join(names[:MAX_LISTED_FEATURES])
    omitted_count = len(names) - MAX_LISTED_FEATURES
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed


def format_data_value(value: DataValue) -> str:
    """Format a number as an input value; return a level or a date unchanged."""
    return value if isinstance(value, str) else format_value(value)


def format_row(values: Mapping[str, DataValue], line_number: int | None) -> str:
    """Identify a row, as in "x = 3, y = 40; line 12"."""
    text = ", ".join(f"{name} = {format_data_value(value)}" for name, value in values.items())
    return text if line_number is None else f"{text}; line {line_number}"
