"""Conversion of parsed columns to a model's inputs and target.

`specs` and `columns` list the inputs and then the target. They are modified in place, so that each
column is freed as soon as it is converted.
"""

from slopelab.data.arrays import is_datetime
from slopelab.data.categories import encode_with_levels, factorize_labels
from slopelab.data.column_format import ColumnFormat
from slopelab.data.rows import Rows
from slopelab.diagnostics import make_diagnostic
from slopelab.readers.cells import ParsedColumn
from slopelab.readers.column_parser import ColumnParser, check_column_type
from slopelab.readers.layout.header import ColumnSpec
from slopelab.readers.parsing.numeric_dates import is_year_column
from slopelab.readers.request import ReadRequest


def swap_unnamed_columns(
    parser: ColumnParser, specs: list[ColumnSpec], columns: list[ParsedColumn], request: ReadRequest
) -> None:
    """Swap x and y if `request` names neither, and y is text or the only time column."""
    if request.x or request.y or request.selected_columns or request.formula:
        return
    is_x_time = _is_time_column(parser, specs[0], columns[0], request)
    is_y_time = _is_time_column(parser, specs[-1], columns[-1], request)
    if columns[-1].labels or (is_y_time and not is_x_time):
        specs[0], specs[-1] = specs[-1], specs[0]
        columns[0], columns[-1] = columns[-1], columns[0]


def infer_input_formats(
    parser: ColumnParser, specs: list[ColumnSpec], columns: list[ParsedColumn], request: ReadRequest
) -> tuple[ColumnFormat, ...]:
    """Convert the training inputs, and return their formats."""
    column_formats = []
    for j, spec in enumerate(specs[:-1]):
        # The years and the regressors of a series remain numbers.
        is_literal = request.is_literal or (
            request.is_series and (j > 0 or _has_years(spec, columns[j]))
        )
        columns[j], column_format = parser.infer_input_format(spec, columns[j], is_literal)
        column_formats.append(column_format)
    return tuple(column_formats)


def apply_input_formats(
    parser: ColumnParser, specs: list[ColumnSpec], columns: list[ParsedColumn], training_rows: Rows
) -> None:
    """Convert the test inputs to the formats of `training_rows`."""
    for j, column_format in enumerate(training_rows.column_formats):
        is_date = is_datetime(training_rows.x[j])
        columns[j] = parser.apply_training_format(specs[j], columns[j], column_format, is_date)
        check_column_type(specs[j], columns[j], is_date)


def infer_class_labels(column: ParsedColumn, request: ReadRequest) -> tuple[str, ...]:
    """Return the reference and event labels of a binary text target, or () for any other.

    The event is the second label in sorted order, unless a formula's `ref` specifies otherwise.
    """
    if not column.labels or request.is_series:
        return ()
    _, levels = factorize_labels(column.values, column.labels)
    if len(levels) != 2:
        return ()
    are_integers = all(level.lstrip("-").isdigit() for level in levels)
    class_labels = levels if are_integers else tuple(sorted(levels, key=str.casefold))
    return request.formula.order_outcomes(class_labels) if request.formula else class_labels


def encode_target(
    spec: ColumnSpec, column: ParsedColumn, class_labels: tuple[str, ...]
) -> ParsedColumn:
    """Return a numeric target, with the two `class_labels`, if any, encoded as 0 and 1."""
    if not class_labels:
        check_column_type(spec, column, expects_dates=False)
        return column
    reference, event = class_labels
    return ParsedColumn(
        encode_with_levels(class_labels, column.values, column.labels, spec.name),
        diagnostic=make_diagnostic("class_labels", event=event, reference=reference),
    )


def _is_time_column(
    parser: ColumnParser, spec: ColumnSpec, column: ParsedColumn, request: ReadRequest
) -> bool:
    if column.labels:
        return False
    if request.is_series and _has_years(spec, column):
        return True
    converted, _ = parser.infer_input_format(spec, column)
    return is_datetime(converted.values)


def _has_years(spec: ColumnSpec, column: ParsedColumn) -> bool:
    is_numeric = not column.labels and not is_datetime(column.values)
    return is_numeric and is_year_column(column.values, spec.name)
