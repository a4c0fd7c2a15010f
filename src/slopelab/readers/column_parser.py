"""Parsing of a table's columns and inference of their formats, with line numbers in errors."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array, format_value, is_datetime
from slopelab.data.blocks import (
    find_first_index,
    find_first_valid_index,
    iter_column_blocks,
    map_blocks,
)
from slopelab.data.categories import (
    diagnose_merged_labels,
    encode_with_levels,
    factorize_labels,
    find_category_problem,
)
from slopelab.data.column_format import (
    ColumnFormat,
    convert_to_utc_offset,
    find_offset_changes,
    select_utc_offset,
)
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.readers.arrow import ArrowArray
from slopelab.readers.cells import Dialect, MixedCells, ParsedColumn, cast_to_text
from slopelab.readers.errors import (
    AmbiguousCellError,
    AmbiguousColumnError,
    CellError,
    ColumnParseError,
)
from slopelab.readers.layout.header import ColumnSpec
from slopelab.readers.parsing.columns import ReadOptions, parse_cells, parse_labels
from slopelab.readers.parsing.multi_column_dates import parse_multi_column_dates
from slopelab.readers.parsing.numeric_dates import (
    NUMERIC_DATE_FORMATS,
    decode_date_column,
    detect_numeric_date_format,
    diagnose_date_like_numbers,
)

MAX_QUOTED_LENGTH = 40  # of a cell in an error message


@dataclass(frozen=True)
class ColumnParser:
    """A parser for the columns of one table, which adds the location to each cell error."""

    line_numbers: range | Array  # empty for command-line arguments
    dialect: Dialect
    options: ReadOptions
    file_offsets: tuple[tuple[int, str], ...] = ()  # see SourceTable

    def format_location(self, line: int) -> str:
        """Return "line N", or "line N of FILE" for concatenated files."""
        if not self.file_offsets:
            return f"line {line}"
        offset, file_name = self.file_offsets[bisect_left(self.file_offsets, (line, "")) - 1]
        return f"line {line - offset} of {file_name}"

    def parse_column(
        self,
        spec: ColumnSpec,
        components: Sequence[ArrowArray | MixedCells],
        levels: Sequence[str] = (),
    ) -> ParsedColumn:
        """Parse the cells at `spec.positions`. Training `levels` force parsing as labels."""
        if levels:
            return parse_labels(components[0], self.options, levels)

        def format_cell(row: int) -> str:
            return " ".join(str(cast_to_text(cells)[row].as_py()).strip() for cells in components)

        with self._add_error_context(spec, format_cell):
            if spec.components:
                names = [component.name for component in spec.components]
                return parse_multi_column_dates(components, names, self.dialect, self.options)
            return parse_cells(components[0], spec.name, self.dialect, self.options)

    def infer_input_format(
        self, spec: ColumnSpec, column: ParsedColumn, is_literal: bool = False
    ) -> tuple[ParsedColumn, ColumnFormat]:
        """Infer the format of a training input, and return the converted column with it.

        Labels are factorized, and local times are converted to one UTC offset. Numbers that encode
        dates are decoded, unless `is_literal`.
        """
        if column.labels:
            return _infer_categorical_format(spec, column)
        if is_datetime(column.values):
            column_format = _infer_time_zone_format(column)
            return self.convert_to_dates(spec, column, column_format), column_format
        if is_literal:
            return column, ColumnFormat()
        numbers = column.values
        with self._add_error_context(spec, lambda row: f"{numbers[row]:.15g}"):
            date_format = detect_numeric_date_format(numbers, spec.name, self.options.date_order)
        if date_format is None:
            diagnostic = column.diagnostic or diagnose_date_like_numbers(numbers, spec.name)
            return replace(column, diagnostic=diagnostic), ColumnFormat()
        column_format = ColumnFormat(numeric_date_format=date_format.name)
        return self.convert_to_dates(spec, column, column_format), column_format

    def apply_training_format(
        self, spec: ColumnSpec, column: ParsedColumn, column_format: ColumnFormat, is_date: bool
    ) -> ParsedColumn:
        """Convert `column` as in training. Numbers are decoded as dates only if `is_date`."""
        if levels := column_format.levels:
            return ParsedColumn(encode_with_levels(levels, column.values, column.labels, spec.name))
        if is_date and not column.labels:
            return self.convert_to_dates(spec, column, column_format)
        return column

    def check_weights(self, spec: ColumnSpec, column: ParsedColumn) -> None:
        """Raise unless `column` is numeric and non-negative."""
        check_column_type(spec, column, expects_dates=False)
        negative_row = find_first_index(lambda weights: weights < 0, column.values)
        if negative_row is not None:
            with self._add_error_context(spec, lambda row: format_value(column.values[row])):
                raise CellError(negative_row, "is a negative weight. Correct it")

    def convert_to_dates(
        self, spec: ColumnSpec, column: ParsedColumn, column_format: ColumnFormat
    ) -> ParsedColumn:
        """Return dates in `column_format`. Numbers that encode no dates are returned unchanged."""
        values = column.values
        if is_datetime(values):
            if column.utc_offsets is None:
                return column
            convert = partial(convert_to_utc_offset, utc_offset=column_format.utc_offset)
            return replace(column, values=map_blocks(convert, values, column.utc_offsets))
        first_row = find_first_valid_index(values)
        if first_row is None:
            missing_dates = map_blocks(lambda block: np.full(len(block), None, DATE_DTYPE), values)
            return replace(column, values=missing_dates)
        with self._add_error_context(spec, lambda row: f"{values[row]:.15g}"):
            date_format = NUMERIC_DATE_FORMATS.get(column_format.numeric_date_format or "")
            maximum = np.nanmax([np.fmax.reduce(block) for block in iter_column_blocks(values)])
            if date_format is None or not date_format.low <= maximum < date_format.high:
                date_format = detect_numeric_date_format(values, spec.name, self.options.date_order)
            if date_format is None:
                return column
            dates = decode_date_column(date_format, values)
        diagnostic = make_diagnostic(
            "numeric_dates", number=values[first_row], date=dates[first_row]
        )
        return replace(column, values=dates, diagnostic=diagnostic)

    @contextmanager
    def _add_error_context(
        self, spec: ColumnSpec, format_cell: Callable[[int], str]
    ) -> Iterator[None]:
        """Convert a `CellError` to a `ColumnParseError` with the line, column and cell text."""
        try:
            yield
        except CellError as error:
            location = f"column {spec.name!r}"
            if len(self.line_numbers):
                location = f"{self.format_location(self.line_numbers[error.row])}, {location}"
            message = f"{location}: {format_cell(error.row)[:MAX_QUOTED_LENGTH]!r} {error.reason}."
            if isinstance(error, AmbiguousCellError):
                raise AmbiguousColumnError(message) from None
            raise ColumnParseError(message) from None


def _infer_categorical_format(
    spec: ColumnSpec, column: ParsedColumn
) -> tuple[ParsedColumn, ColumnFormat]:
    codes, levels = factorize_labels(column.values, column.labels)
    if problem := find_category_problem(codes, levels, spec.is_categorical):
        raise SlopelabError(
            f"column {spec.name!r} holds text such as {column.labels[0][:MAX_QUOTED_LENGTH]!r}, "
            f"and is not categorical, since {problem}. Choose another column, or write its values "
            "like 1234.5 or 2023-06-10 14:30."
        )
    diagnostic = diagnose_merged_labels(column.values, column.labels, levels)
    return ParsedColumn(codes, diagnostic=diagnostic), ColumnFormat(levels=levels)


def _infer_time_zone_format(column: ParsedColumn) -> ColumnFormat:
    """Return the reference UTC offset of a date column, and the times at which offsets change."""
    if column.utc_offsets is None:
        return ColumnFormat()

    def iter_blocks() -> Iterator[tuple[Array, Array]]:
        assert column.utc_offsets is not None
        return zip(
            iter_column_blocks(column.values), iter_column_blocks(column.utc_offsets), strict=True
        )

    # Two rows of each block determine the offset: the latest, and one that is not at midnight.
    sampled_times = []
    sampled_offsets = []
    for local_times, offsets in iter_blocks():
        instants = local_times - offsets
        has_time = ~np.isnat(instants) & (local_times != local_times.astype("datetime64[D]"))
        rows = [instants.view(np.int64).argmax(), has_time.argmax()]  # NaT is the minimum int64
        sampled_times.append(local_times[rows])
        sampled_offsets.append(offsets[rows])
    utc_offset = select_utc_offset(np.concatenate(sampled_times), np.concatenate(sampled_offsets))
    return ColumnFormat(utc_offset, offset_changes=find_offset_changes(iter_blocks(), utc_offset))


def check_column_type(spec: ColumnSpec, column: ParsedColumn, expects_dates: bool) -> None:
    """Raise unless `column` holds dates if `expects_dates`, and numbers otherwise."""
    expected = "dates" if expects_dates else "numbers"
    if column.labels:
        actual = f"text such as {column.labels[0][:MAX_QUOTED_LENGTH]!r}"
    else:
        actual = "dates" if is_datetime(column.values) else "numbers"
    if actual != expected:
        raise SlopelabError(
            f"column {spec.name!r} holds {actual}, but {expected} are expected. Choose another "
            "column."
        )


def collect_column_diagnostics(
    specs: Sequence[ColumnSpec], columns: Sequence[ParsedColumn]
) -> list[Diagnostic]:
    """Return the columns' diagnostics, with the parameter `column` added."""
    return [
        make_diagnostic(column.diagnostic.code, column=spec.name, **column.diagnostic.parameters)
        for spec, column in zip(specs, columns, strict=True)
        if column.diagnostic
    ]
