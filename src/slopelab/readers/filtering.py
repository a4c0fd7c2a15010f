"""Evaluation of `where` conditions. Excluded rows are not parsed by later scans."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from slopelab.data.arrays import Array, format_value, is_datetime
from slopelab.data.blocks import find_first_index, map_blocks
from slopelab.data.conditions import Condition
from slopelab.data.dataset import DroppedRows
from slopelab.diagnostics import make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.readers.cells import SourceTable
from slopelab.readers.column_parser import ColumnParser
from slopelab.readers.column_reader import ColumnReader, ColumnReaderError
from slopelab.readers.dropped_rows import count_dropped_rows, iter_masked_line_numbers
from slopelab.readers.layout.header import ColumnSpec
from slopelab.readers.layout.selection import find_column
from slopelab.readers.parsing.columns import BOOLEAN_DIGITS
from slopelab.readers.patterns import find_valid_decimal_marks, is_date, is_value
from slopelab.readers.scanning import ScanResult, TableScanner

# An ISO date, or a number whose point cannot be a thousands separator.
CANONICAL_VALUE_PATTERN = re.compile(r"\d{4}(-\d\d){0,2}([T ][\d:]+)?|-?\d+(\.(\d{1,2}|\d{4,}))?")
MAX_LISTED_LABELS = 10


def apply_conditions(
    file_name: str, table: SourceTable, conditions: Sequence[Condition], parser: ColumnParser
) -> tuple[TableScanner, list[DroppedRows]]:
    """Return a scanner of the rows that satisfy all `conditions`, and records of the others."""
    scanner = TableScanner(table)
    dropped = []
    for condition in conditions:
        mask, scan = _evaluate_condition(condition, scanner, parser)
        scanner.filters.append(mask)
        is_missing = map_blocks(np.isnan, scan.columns[0].values)
        dropped += count_dropped_rows(
            file_name,
            table,
            make_diagnostic("condition_failed", condition=str(condition)),
            iter_masked_line_numbers(scan.line_numbers, map_blocks(np.logical_not, mask)),
            iter_masked_line_numbers(scan.line_numbers, is_missing),
        )
    return scanner, dropped


def _evaluate_condition(
    condition: Condition, scanner: TableScanner, parser: ColumnParser
) -> tuple[Array, ScanResult]:
    """Return the mask of the scanner's rows that satisfy `condition`, and its column's scan."""
    spec = find_column(scanner.table.layout.columns, condition.column)
    operand = condition.value
    is_label = bool(operand) and not is_value(operand) and operand.lower() not in BOOLEAN_DIGITS
    is_text = (
        (is_label or condition.is_literal_number) and condition.is_equality and not spec.components
    )
    try:
        scan = scanner.scan_columns([ColumnReader(spec, parser, is_text)])
    except ColumnReaderError as error:
        if is_text or not (
            error.is_cell_error and replace(condition, is_quoted=True).is_literal_number
        ):
            raise
        raise SlopelabError(
            f"{error} If the column holds codes, quote the value: "
            f"{condition.column}{condition.comparison}'{operand}'."
        ) from None
    column = scan.columns[0]
    parser = replace(parser, line_numbers=scan.line_numbers)
    if not column.labels:
        if is_date(operand) and not find_valid_decimal_marks(operand):
            column, _ = parser.infer_input_format(spec, column)  # 202301 may denote a month
        if is_value(operand) and not CANONICAL_VALUE_PATTERN.fullmatch(operand):
            condition = replace(condition, value=_normalize_operand(operand, spec, parser))
    mask = map_blocks(lambda values: condition.evaluate_mask(values, column.labels), column.values)
    if find_first_index(np.asarray, mask) is not None:
        return mask, scan
    if scanner.filters:
        raise SlopelabError(
            f"no row has {condition} and passes the conditions before it. Check the conditions."
        )
    message = f"no row has {condition}. Check the condition."
    if column.labels:
        message += f" {spec.name} has: {', '.join(column.labels[:MAX_LISTED_LABELS])}."
    raise SlopelabError(message)


def _normalize_operand(operand: str, spec: ColumnSpec, parser: ColumnParser) -> str:
    """Convert `operand` from the file's dialect to an ISO date or a float literal."""
    operand_parser = ColumnParser(range(0), parser.dialect, parser.options)
    cells = pa.chunked_array([[operand]])
    values = operand_parser.parse_column(replace(spec, components=()), [cells]).values
    return format_value(values[0]) if is_datetime(values) else repr(float(values[0]))
