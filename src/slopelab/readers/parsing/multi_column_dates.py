"""Parsing of a date that spans several columns, such as Year+Month, y+m+d or Date+Time."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from slopelab.data.arrays import is_datetime
from slopelab.errors import SlopelabError
from slopelab.readers.arrow import ArrowArray, find_first_match
from slopelab.readers.cells import Dialect, MixedCells, ParsedColumn, cast_to_text
from slopelab.readers.parsing.columns import ReadOptions, clean_text, parse_cells
from slopelab.readers.parsing.dates import parse_dates
from slopelab.readers.parsing.numeric_dates import detect_numeric_date_format

# The first pattern that matches a column's name determines its date field.
FIELD_NAME_PATTERNS = {
    "day of year": "doy|yday|day.?of.?(the.)?year|julian",
    "date": "date|datum|fecha",
    "time": "time|zeit|heure|hora|hour|^h[hr]?$|^hhmm",
    "minute": "^min|^mn$",
    "second": "^sec|^ss?$",
    "year": "year|jahr|ann[eéo]|año|^y+r?$",
    "month": "^mon|month|mois|mes|^m[mo]?$",
    "quarter": "quart|qtr|^q$",
    "week": "week|woche|^[ck]?wk?$",
    "day": "day|tag|jour|d[ií]a|^d[dy]?$",
}
PERIOD_PREFIXES = {"month": "", "quarter": "Q", "week": "W", "day of year": "D"}
TIME_FIELDS = ("time", "minute", "second")
DATE_FIELD_SETS = [
    {"date"},
    {"year", "month", "day"},
    *({"year", unit} for unit in PERIOD_PREFIXES),
]
# Applied in order, these normalize a time of day to a timestamp on 1970-01-01.
TIME_SUBSTITUTIONS = [
    (r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3"),
    (r"^(\d\d)(\d\d)$", r"\1:\2"),
    (r"(?i)^(\d\d?) ?([ap]m)?$", r"\1:00\2"),
    (r"^(?:\d{4}-\d\d-\d\d )?(.)", r"1970-01-01 \1"),
]


def parse_multi_column_dates(
    columns: Sequence[ArrowArray | MixedCells],
    names: Sequence[str],
    dialect: Dialect,
    options: ReadOptions,
) -> ParsedColumn:
    """Combine `columns`, whose date fields are inferred from their `names`, into timestamps."""
    texts = [clean_text(cast_to_text(cells), options.missing) for cells in columns]
    fields = _infer_fields(names, texts)
    text_by_field = {
        field: pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
        for field, text in zip(fields, texts, strict=True)
    }
    if "date" in fields:
        dates = _parse_date_field(columns[fields.index("date")], dialect, options)
    else:
        dates = _parse_calendar_fields(text_by_field, dialect, options)
    if not is_datetime(dates.values):
        raise SlopelabError(f"{names[fields.index('date')]!r} holds no dates. Choose another.")
    if "time" not in fields:
        return dates
    times = _parse_time_fields(text_by_field)
    time_of_day = times.values - np.datetime64("1970-01-01")
    timestamps = dates.values.astype("datetime64[D]") + time_of_day
    return replace(dates, values=timestamps, utc_offsets=times.utc_offsets)


def _infer_fields(names: Sequence[str], texts: Sequence[ArrowArray]) -> list[str]:
    """Return each column's date field, from its name or else its position (largest unit first)."""
    fields = [_match_field_name(name) for name in names]
    if fields == ["day", "time"]:
        fields[0] = "date"
    starts_with_year = find_first_match(texts[0], r"^\d{4}(\.0)?$") is not None
    default_date_fields = ["year", "month", "day"] if starts_with_year else ["date"]
    defaults = dict(enumerate([*default_date_fields, *TIME_FIELDS]))
    fields = [field or defaults.get(index, "") for index, field in enumerate(fields)]
    if (
        set(fields).difference(TIME_FIELDS) not in DATE_FIELD_SETS
        or len(set(fields)) < len(fields)
        or ("minute" in fields and "time" not in fields)
    ):
        raise SlopelabError(
            f"{'+'.join(names)} does not make a date. Join columns such as Date+Time, Year+Month "
            "or Year+Month+Day; list separate inputs individually."
        )
    return fields


def _match_field_name(column_name: str) -> str:
    for field, pattern in FIELD_NAME_PATTERNS.items():
        if re.search(pattern, column_name.lower()):
            return field
    return ""


def _parse_date_field(
    cells: ArrowArray | MixedCells, dialect: Dialect, options: ReadOptions
) -> ParsedColumn:
    column = parse_cells(cells, "date", dialect, options)
    if is_datetime(column.values):
        return column
    if date_format := detect_numeric_date_format(column.values, "date"):
        return replace(column, values=date_format.decode_dates(column.values))
    return column


def _parse_calendar_fields(
    text_by_field: dict[str, ArrowArray], dialect: Dialect, options: ReadOptions
) -> ParsedColumn:
    """Parse a year with a month and an optional day, a quarter, a week or a day of the year."""
    unit = next(unit for unit in PERIOD_PREFIXES if unit in text_by_field)
    year = text_by_field["year"]
    if find_first_match(year, r"^\d\d$") is not None and "day" not in text_by_field:
        raise SlopelabError("its years have two digits. Write them with four.")
    prefix = PERIOD_PREFIXES[unit]
    period = pc.replace_substring_regex(text_by_field[unit], r"^(\d+)$", rf"{prefix}\1")
    if "day" in text_by_field:
        month = pc.replace_substring_regex(period, r"^[Mm](\d)", r"\1")
        period = pc.binary_join_element_wise(month, text_by_field["day"], "-")
    dates = parse_cells(
        pc.binary_join_element_wise(year, period, "-"),
        "date",
        replace(dialect),  # a copy: this date order must not apply to the file's other columns
        replace(options, date_order="ymd"),
    )
    total_rows = parse_cells(year, "year", dialect, options).total_row_indices
    return replace(dates, total_row_indices=[*dates.total_row_indices, *total_rows])


def _parse_time_fields(text_by_field: dict[str, ArrowArray]) -> ParsedColumn:
    """Return the times of day as timestamps on 1970-01-01."""
    time = text_by_field["time"]
    for field in ("minute", "second"):
        if field in text_by_field:
            time = pc.binary_join_element_wise(
                time, pc.utf8_lpad(text_by_field[field], 2, "0"), ":"
            )
    digit_count = 6 if find_first_match(time, r"^\d{5,6}$") is not None else 4
    if find_first_match(time, r"^\d{3,6}$") is not None:  # if 930 is 09:30, then 30 is 00:30
        time = pc.utf8_lpad(time, digit_count, "0")
    for pattern, replacement in TIME_SUBSTITUTIONS:
        time = pc.replace_substring_regex(time, pattern, replacement)
    return parse_dates(time, Dialect(), "ymd")
