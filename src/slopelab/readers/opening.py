"""Dispatch of a path to the reader for its format, and selection of the requested table."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from slopelab.data.arrays import Array
from slopelab.data.memory import InsufficientResourcesError
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.readers.cells import SourceTable
from slopelab.readers.concatenation import concatenate_tables
from slopelab.readers.layout.header import ColumnSpec
from slopelab.readers.layout.selection import select_table
from slopelab.readers.layout.table_boundaries import LineRange
from slopelab.readers.parsing.columns import ReadOptions
from slopelab.readers.paths import list_data_files

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")

type LayoutCheck = Callable[[], bool]


def read_file[T](
    path: Path, column_names: Sequence[str], options: ReadOptions, read: Callable[[SourceTable], T]
) -> T:
    """Return `read(table)` for the table with `column_names`. Errors are prefixed with `path`.

    A long text file is first assumed to be one table. If `read` fails and that assumption is false,
    `read` is called again after a full layout detection.
    """
    file_paths = list_data_files(path)
    if not file_paths:
        if path.is_dir():
            raise SlopelabError(f"{path} is a directory with no CSV or Parquet file. Name a file.")
        raise SlopelabError(f"{path} is not a file. Check the path.")
    directory = os.path.commonpath([file_path.parent for file_path in file_paths])

    def open_files(deferred_checks: list[LayoutCheck] | None) -> SourceTable:
        if file_paths == [path]:
            return _open_table(path, column_names, options, deferred_checks)
        tables = {}
        for file_path in file_paths:
            file_name = file_path.relative_to(directory).as_posix()
            with _prefix_errors(file_name):
                tables[file_name] = _open_table(file_path, column_names, options, deferred_checks)
        return concatenate_tables(tables)

    with _prefix_errors(path):
        single_table_checks: list[LayoutCheck] = []
        try:
            return read(open_files(single_table_checks))
        except InsufficientResourcesError:
            raise
        except SlopelabError:
            if all(is_single_table() for is_single_table in single_table_checks):
                raise
        return read(open_files(deferred_checks=None))


def _open_table(
    path: Path,
    column_names: Sequence[str],
    options: ReadOptions,
    deferred_checks: list[LayoutCheck] | None,
) -> SourceTable:
    """Open one file. A layout may be guessed if its check can be appended to `deferred_checks`."""
    # The imports are lazy, so that only the library for this format is loaded.
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        from slopelab.readers.formats.workbook import open_workbook

        return select_table(open_workbook(path, options.sheet, column_names), column_names)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        from slopelab.readers.formats.parquet import open_parquet

        return select_table([[open_parquet(path)]], column_names)
    from slopelab.readers.formats.delimited import DelimitedFile

    file = DelimitedFile(path, column_names, options.charset)
    if deferred_checks is not None and (table := file.guess_single_table()):
        deferred_checks.append(file.is_single_table)
        return select_table([[table]], column_names)
    return select_table([file.tables], column_names)


@contextmanager
def _prefix_errors(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (SlopelabError, pa.ArrowException) as error:
        raise SlopelabError(f"{path}: {error}") from None


def diagnose_table_selection(
    file_name: str, table: SourceTable, specs: Sequence[ColumnSpec], line_numbers: range | Array
) -> list[Diagnostic]:
    """Report the sheet, files, charsets and lines that were selected automatically."""
    diagnostics = [make_diagnostic("sheet_selected", sheet=table.name)] if table.name else []
    if file_count := len(table.file_offsets):
        diagnostics.append(
            make_diagnostic("files_concatenated", file=file_name, file_count=file_count)
        )
    diagnostics += [
        make_diagnostic("charset_detected", file=file_name, charset=charset)
        for charset in table.charsets
    ]
    has_preamble = table.layout.skipped_rows > 1 or table.line_range.first > 1
    has_numeric_header = any(spec.name.isdigit() for spec in specs)
    if len(line_numbers) and (has_preamble or has_numeric_header):
        diagnostics.append(
            make_diagnostic("header_offset", file=file_name, line_number=line_numbers[0])
        )
    footnote_start = table.line_range.footnote_start
    if footnote_start < LineRange.footnote_start:
        diagnostics.append(
            make_diagnostic("footnotes_skipped", file=file_name, line_number=footnote_start)
        )
    return diagnostics
