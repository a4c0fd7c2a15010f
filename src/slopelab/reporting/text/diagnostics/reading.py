"""Messages on how a table and its columns were read."""

from typing import Any

from slopelab.data.rows import format_line_numbers
from slopelab.reporting.text.diagnostics.registry import (
    Interface,
    format_cause,
    register_formatter,
    register_template,
)
from slopelab.reporting.text.phrases import format_count

MAX_LISTED_SPELLINGS = 5

register_template(
    "sheet_selected",
    "Read the sheet {sheet!r}; --sheet chooses another.",
    python="Read the sheet {sheet!r}; sheet_name= in pandas.read_excel chooses another.",
)
register_template("files_concatenated", "Read {file_count:,} file(s) of {file} as one table.")
register_template(
    "charset_detected",
    "Decoded {file} as {charset}, which is not Unicode; --charset selects another charset.",
    python="Decoded {file} as {charset}, which is not Unicode; encoding= in pandas.read_csv "
    "selects another charset.",
)
register_template(
    "header_offset", "The data of {file} starts at line {line_number}, below its headings."
)
register_template("footnotes_skipped", "From line {line_number}, {file} has notes instead of rows.")

# These complete the message of rows_dropped.
register_template("missing_value", "with a missing value")
register_template("zero_weight", "with a weight of 0")
register_template("total_row", "as a total or average of other rows")
register_template("condition_failed", "by the condition {condition}")

register_template("percent_column", "{column} is in percent: 5% is read as 5.")
register_template("two_digit_years", "{column} has two-digit years, read as {first} to {last}.")
register_template("numeric_dates", "{column} is read as dates: {number:.15g} is {date}.")
register_template(
    "year_as_number",
    "{column} is read as a number, so the rows count as independent. For validation and intervals "
    "that allow for time, write each year as a date, such as 2020-01.",
)
register_template(
    "possible_dates",
    "{column} is read as a number. If {number:.0f} means {date}, name the column date.",
)
register_template(
    "class_labels",
    "{column} is a yes or a no: {event!r} is the event, and {reference!r} counts as 0.",
)


@register_formatter("rows_dropped")
def _format_rows_dropped(
    interface: Interface, file: str, row_count: int, line_numbers: list[int], cause: dict[str, Any]
) -> str:
    location = f": {format_line_numbers(line_numbers)}" if line_numbers else ""
    reason = format_cause(cause, interface)
    return f"Dropped {format_count(row_count, 'row')} of {file} {reason}{location}."


@register_formatter("columns_excluded")
def _format_columns_excluded(_: Interface, reasons: dict[str, str]) -> str:
    columns = "; ".join(f"{column} ({reason})" for column, reason in reasons.items())
    return f"Left out of the inputs: {columns}."


@register_formatter("possible_total")
def _format_possible_total(interface: Interface, file: str, line_numbers: list[int]) -> str:
    option = "--where" if interface == "cli" else "where="
    return (
        f"Possibly a total, but fitted, since its values do not match the other rows of {file} "
        f"beyond chance: {format_line_numbers(line_numbers)}. If it is a total, delete it or "
        f"filter with {option}."
    )


@register_formatter("missing_inputs")
def _format_missing_inputs(_: Interface, file: str, line_numbers: list[int]) -> str:
    source = f" of {file}" if file else ""
    return f"No prediction where an input is missing: {format_line_numbers(line_numbers)}{source}."


@register_formatter("labels_merged")
def _format_labels_merged(
    _: Interface, column: str, spellings: list[list[str]], level_count: int
) -> str:
    listed = "; ".join(
        " = ".join(repr(label[:40]) for label in labels[:MAX_LISTED_SPELLINGS])
        for labels in spellings[:MAX_LISTED_SPELLINGS]
    )
    if level_count > MAX_LISTED_SPELLINGS:
        listed += f"; and {level_count - MAX_LISTED_SPELLINGS:,} more"
    return f"{column} has spellings that are merged as one level: {listed}."
