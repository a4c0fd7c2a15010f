"""Reading of a fitted model's inputs from a file, command-line arguments or an Arrow array."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from slopelab.data.arrays import Array, Columns, format_value, is_datetime, take_line_numbers
from slopelab.data.blocks import iter_block_slices
from slopelab.data.rows import count_rows, ensure_row_count
from slopelab.data.spool import Spool
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.features.terms import InputColumn
from slopelab.models.protocol import Model
from slopelab.readers.arrow import ArrowArray
from slopelab.readers.cells import Dialect, ParsedColumn, SourceTable, cast_to_text
from slopelab.readers.column_parser import (
    ColumnParser,
    check_column_type,
    collect_column_diagnostics,
)
from slopelab.readers.column_reader import ColumnReader
from slopelab.readers.dropped_rows import MAX_RECORDED_LINES
from slopelab.readers.layout.header import ColumnSpec
from slopelab.readers.layout.selection import find_column, find_columns
from slopelab.readers.opening import diagnose_table_selection, read_file
from slopelab.readers.parsing.columns import BOOLEAN_DIGITS, ReadOptions
from slopelab.readers.patterns import is_value
from slopelab.readers.scanning import TableScanner


@dataclass(frozen=True)
class PredictionInputs:
    """A model's parsed inputs, with the source columns that are copied to the output.

    Attributes
    ----------
    x : sequence of arrays
        One column for each input, with NaN or NaT where a value is missing.
    names : list of str
        The names of all source columns.
    iter_source_columns : callable
        Returns the original text of all source columns, in blocks.
    """

    x: Columns
    names: list[str]
    iter_source_columns: Callable[[], Iterable[list[ArrowArray]]]
    diagnostics: list[Diagnostic]

    def __len__(self) -> int:
        return count_rows(self.x)

    def drop_incomplete_rows(self) -> Columns:
        """Return `x` without the rows that have a missing value."""
        if not len(self.x):
            return self.x
        spool = Spool()
        for rows in iter_block_slices(max(len(self), 1), 1):
            x = [np.asarray(column[rows]) for column in self.x]
            is_complete = find_complete_rows(x)
            for j, column in enumerate(x):
                spool.append(j, column[is_complete])
        return [spool.pop_column(j) for j in range(len(self.x))]

    def iter_blocks(self) -> Iterator[tuple[list[ArrowArray], Columns]]:
        """Yield each block of source columns with the parsed inputs of the same rows."""
        start = 0
        for source_columns in self.iter_source_columns():
            row_count = len(source_columns[0]) if source_columns else len(self)
            x = [np.asarray(column[start : start + row_count]) for column in self.x]
            start += row_count
            yield source_columns, ensure_row_count(x, row_count)


def find_complete_rows(x: Columns) -> Array:
    """Return the mask of the rows without a missing value."""
    is_missing = ensure_row_count([np.isnan(column) for column in x], count_rows(x))
    return ~np.any(is_missing, axis=0)


def read_prediction_inputs(
    path: Path, model: Model, column_names: Sequence[str], options: ReadOptions
) -> PredictionInputs:
    """Read the inputs from the columns `column_names` or, if it is empty, by the model's names."""
    input_names = model.input_names
    if column_names and len(column_names) != len(input_names):
        raise SlopelabError(
            f"Give --x once for each of the model's inputs: {', '.join(input_names)}."
        )
    read = partial(_read_table_inputs, path.name, model, column_names, options)
    return read_file(path, column_names or input_names, options, read)


def parse_argument_inputs(
    arguments: Sequence[str], model: Model, options: ReadOptions
) -> PredictionInputs:
    """Parse one row from each argument, which is comma-separated if there are several inputs."""
    names = list(dict.fromkeys(model.input_names))  # a formula may use a column twice
    if not names:
        if arguments:
            raise SlopelabError("This model has no inputs. Give no values, or --input FILE.")
        return PredictionInputs(np.empty((0, 1)), [], lambda: [[]], [])
    rows = [[text] if len(names) == 1 else next(csv.reader([text])) for text in arguments]
    if any(len(row) != len(names) for row in rows):
        raise SlopelabError(f"Give each row as {','.join(names)}, with commas and no spaces.")
    parser = ColumnParser(range(0), Dialect(reference_date=model.last_date), options)
    x = []
    text_by_name: dict[str, ArrowArray] = {}
    for model_input in model.inputs:
        cells = [row[names.index(model_input.name)] for row in rows]
        values = _parse_argument_column(parser, model_input, cells)
        x.append(values)
        text_by_name.setdefault(model_input.name, _format_input_column(model_input, values))
    return PredictionInputs(x, names, lambda: [[text_by_name[name] for name in names]], [])


def _parse_argument_column(
    parser: ColumnParser, model_input: InputColumn, cells: list[str]
) -> Array:
    levels = model_input.column_format.levels
    expects_dates = model_input.encoding is not None
    if levels or any(is_value(cell) or cell.lower() in BOOLEAN_DIGITS for cell in cells):
        spec = ColumnSpec(0, (model_input.name,))
        column = parser.parse_column(spec, [pa.chunked_array([cells])], levels)
        values = _apply_input_format(parser, model_input, spec, column).values
        if not np.isnan(values).any() and is_datetime(values) == expects_dates:
            return values
    expected = "dates, such as 2023-06-26" if expects_dates else "numbers"
    raise SlopelabError(
        f"This model takes {model_input.name} as {expected}, not {' '.join(cells)!r}."
    )


def _format_input_column(model_input: InputColumn, values: Array) -> ArrowArray:
    if levels := model_input.column_format.levels:
        return pa.chunked_array([[levels[int(code)] for code in values]])
    return pa.chunked_array([[format_value(value) for value in values]])


def parse_input_column(
    model_input: InputColumn, cells: ArrowArray, reference_date: np.datetime64 | None
) -> Array:
    """Parse an in-memory column as `model_input`. `reference_date` resolves two-digit years."""
    line_numbers = range(1, len(cells) + 1)
    parser = ColumnParser(line_numbers, Dialect(reference_date=reference_date), ReadOptions())
    spec = ColumnSpec(0, (model_input.name,))
    if pa.types.is_dictionary(cells.type) and not model_input.levels:
        cells = cells.cast(cells.type.value_type)
    column = parser.parse_column(spec, [cells], model_input.levels)
    column = _apply_input_format(parser, model_input, spec, column)
    check_column_type(spec, column, expects_dates=model_input.encoding is not None)
    return column.values


def _read_table_inputs(
    file_name: str,
    model: Model,
    column_names: Sequence[str],
    options: ReadOptions,
    table: SourceTable,
) -> PredictionInputs:
    all_specs = table.layout.columns
    iter_source_columns = partial(_read_text_blocks, table)
    if not model.inputs:
        row_count = sum(len(block[0]) for block in iter_source_columns())
        names = [spec.name for spec in all_specs]
        return PredictionInputs(np.empty((0, row_count)), names, iter_source_columns, [])
    specs = _select_input_columns(all_specs, column_names, model.input_names, model.target_name)
    dialect = Dialect(table.separator, table.layout.decimal, reference_date=model.last_date)
    parser = ColumnParser(range(0), dialect, options, table.file_offsets)
    readers = [
        ColumnReader(spec, parser, levels=model_input.column_format.levels)
        for model_input, spec in zip(model.inputs, specs, strict=True)
    ]
    # All inputs are parsed before any output is written, so an error leaves no partial output.
    scan = TableScanner(table, is_verbatim=True).scan_columns(readers)
    parser = replace(parser, line_numbers=scan.line_numbers)
    columns = []
    for model_input, spec, column in zip(model.inputs, specs, scan.columns, strict=True):
        columns.append(_apply_input_format(parser, model_input, spec, column))
        check_column_type(spec, columns[-1], expects_dates=model_input.encoding is not None)
    x = [column.values for column in columns]

    diagnostics = diagnose_table_selection(file_name, table, specs, scan.line_numbers)
    diagnostics += collect_column_diagnostics(specs, columns)
    incomplete_lines = take_line_numbers(scan.line_numbers, _find_first_incomplete_rows(x))
    diagnostics += [
        make_diagnostic("missing_inputs", file=name, line_numbers=lines)
        for name, lines in table.split_lines_by_file(incomplete_lines, "")
    ]
    # A column without a header takes the name of the input that it supplies.
    input_names = {spec.position: name for spec, name in zip(specs, model.input_names, strict=True)}
    names = [
        spec.name if spec.names else input_names.get(spec.position, spec.name) for spec in all_specs
    ]
    return PredictionInputs(x, names, iter_source_columns, diagnostics)


def _find_first_incomplete_rows(x: Columns) -> Array:
    """Return the indices of at most `MAX_RECORDED_LINES` rows with a missing value."""
    indices = np.empty(0, int)
    for rows in iter_block_slices(count_rows(x), 1):
        is_complete = find_complete_rows([np.asarray(column[rows]) for column in x])
        indices = np.append(indices, rows.start + np.flatnonzero(~is_complete))[:MAX_RECORDED_LINES]
    return indices


def _read_text_blocks(table: SourceTable) -> Iterator[list[ArrowArray]]:
    for block in table.read_columns([spec.position for spec in table.layout.columns], True):
        yield list(map(cast_to_text, block.columns))


def _select_input_columns(
    specs: list[ColumnSpec], column_names: Sequence[str], input_names: list[str], target_name: str
) -> list[ColumnSpec]:
    is_positional = len(specs) == 1 or not any(spec.names for spec in specs)
    if not column_names and is_positional and len(specs) == len(input_names):
        return specs
    try:
        if column_names:
            return [find_column(specs, name) for name in column_names]
        return find_columns(specs, input_names, [target_name])
    except SlopelabError as error:
        raise SlopelabError(f"{error} Select the columns with --x.") from None


def _apply_input_format(
    parser: ColumnParser, model_input: InputColumn, spec: ColumnSpec, column: ParsedColumn
) -> ParsedColumn:
    is_date = model_input.encoding is not None
    return parser.apply_training_format(spec, column, model_input.column_format, is_date)
