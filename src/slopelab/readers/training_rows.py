"""The entry point for training data: reads a table, and optionally a test table, as a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from slopelab.data.arrays import take_line_numbers
from slopelab.data.blocks import find_first_valid_index, map_blocks
from slopelab.data.categories import factorize_labels
from slopelab.data.column_format import ColumnFormat
from slopelab.data.dataset import Dataset, DatasetMetadata, build_dataset
from slopelab.data.rows import Rows, to_role_fields
from slopelab.diagnostics import MAX_LISTED_VALUES, Diagnostic, make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.readers.cells import Dialect, ParsedColumn, SourceTable
from slopelab.readers.column_parser import ColumnParser, collect_column_diagnostics
from slopelab.readers.column_reader import ColumnReader
from slopelab.readers.dropped_rows import (
    count_dropped_rows,
    drop_incomplete_rows,
    drop_zero_weight_rows,
    reject_missing_values,
)
from slopelab.readers.filtering import apply_conditions
from slopelab.readers.future_rows import recode_future_levels, select_future_rows
from slopelab.readers.layout.header import ColumnSpec
from slopelab.readers.layout.input_selection import bind_formula, select_columns
from slopelab.readers.layout.selection import align_columns
from slopelab.readers.model_columns import (
    apply_input_formats,
    encode_target,
    infer_class_labels,
    infer_input_formats,
    swap_unnamed_columns,
)
from slopelab.readers.opening import diagnose_table_selection, read_file
from slopelab.readers.parsing.columns import ReadOptions
from slopelab.readers.request import ReadRequest
from slopelab.readers.role_columns import encode_role_columns, make_role_readers
from slopelab.readers.total_rows import detect_total_rows, reject_inline_labels


@dataclass(frozen=True)
class ReadResult:
    """The rows of one table, with the state that is needed to read a test table consistently."""

    metadata: DatasetMetadata  # without a name, title or hash
    rows: Rows
    specs: list[ColumnSpec]  # the inputs, then the target
    dialect: Dialect
    future_rows: Rows | None


def read_dataset(
    name: str, title: str, paths: Sequence[Path], request: ReadRequest, options: ReadOptions
) -> Dataset:
    """Read the training rows from `paths[0]`, and the test rows from `paths[1]` if it is given."""
    results: list[ReadResult] = []
    for path in paths:
        read = partial(_read_rows, path.name, request, options, results[0] if results else None)
        results.append(read_file(path, request.required_names, options, read))
    training = results[0]
    diagnostics = training.metadata.diagnostics
    for result in results[1:]:
        diagnostics += tuple(
            diagnostic
            for diagnostic in result.metadata.diagnostics
            if diagnostic not in diagnostics
        )
    dropped = tuple(record for result in results for record in result.metadata.dropped)
    metadata = replace(
        training.metadata, name=name, title=title, dropped=dropped, diagnostics=diagnostics
    )
    test_rows = results[-1].rows if len(results) > 1 else None
    return build_dataset(metadata, training.rows, test_rows, training.future_rows)


def read_table(name: str, title: str, table: SourceTable, request: ReadRequest) -> Dataset:
    """Read an in-memory table as a dataset, preserving the order of its rows."""
    result = _read_rows(title, request, ReadOptions(), None, table)
    metadata = replace(result.metadata, name=name, title=title)
    return Dataset(metadata, result.rows, None, result.future_rows)


def _read_rows(
    file_name: str,
    request: ReadRequest,
    options: ReadOptions,
    training: ReadResult | None,
    table: SourceTable,
) -> ReadResult:
    """Read a training table or, given the `training` result, a test table in the same formats."""
    training_metadata = training.metadata if training else None
    dialect = training.dialect if training else Dialect()
    decimal = table.layout.decimal or dialect.decimal
    dialect = replace(dialect, separator=table.separator, decimal=decimal)
    parser = ColumnParser(range(0), dialect, options, table.file_offsets)

    # Select the columns and rows, and parse them in one scan.
    diagnostics: list[Diagnostic] = []
    if training:
        specs = align_columns(training.specs, table.layout.columns)
    else:
        specs, diagnostics = select_columns(table, request, options)
    scanner, dropped = apply_conditions(file_name, table, request.where, parser)
    if request.check_size and not training:
        request.check_size(scanner.estimate_row_count(), len(specs) - 1)
    model_readers = _make_model_readers(specs, parser, training)
    role_readers = make_role_readers(table, request, parser, training_metadata)
    role_specs = {role: reader.spec for role, reader in role_readers.items()}
    cluster_index = _find_cluster_input(specs, role_specs.get("cluster"))
    if cluster_index is not None:  # its labels are read once
        del role_readers["cluster"]
    scan = scanner.scan_columns(
        [*role_readers.values(), *model_readers], () if request.is_literal else model_readers
    )
    role_columns = dict(zip(role_readers, scan.columns, strict=False))
    columns = scan.columns[len(role_readers) :]
    scan.columns.clear()  # so that each column is freed as soon as it is recoded
    parser = replace(parser, line_numbers=scan.line_numbers)
    diagnostics += diagnose_table_selection(file_name, table, specs, scan.line_numbers)
    if "weights" in role_columns:
        parser.check_weights(role_specs["weights"], role_columns["weights"])
    _reject_empty_columns(specs, columns)

    # Mask the total rows, so that they do not affect format inference.
    total_rows = suspected_rows = np.empty(0, int)
    if not request.is_literal:
        total_rows, suspected_rows = detect_total_rows(scanner, scan, model_readers, columns)
        reject_inline_labels(parser, specs, columns, suspected_rows)
    for column in (*columns, *role_columns.values()):
        column.values[total_rows] = None
    total_lines = np.asarray(take_line_numbers(scan.line_numbers, total_rows))
    dropped += count_dropped_rows(file_name, table, Diagnostic("total_row"), [total_lines])
    suspected_lines = take_line_numbers(scan.line_numbers, suspected_rows)
    diagnostics += [
        make_diagnostic("possible_total", file=name, line_numbers=lines[:MAX_LISTED_VALUES])
        for name, lines in table.split_lines_by_file(suspected_lines, file_name)
    ]

    # Convert the inputs, the target and the role columns.
    if training:
        column_formats = training.rows.column_formats
        apply_input_formats(parser, specs, columns, training.rows)
        class_labels = training.metadata.class_labels
    else:
        swap_unnamed_columns(parser, specs, columns, request)
        column_formats = infer_input_formats(parser, specs, columns, request)
        class_labels = infer_class_labels(columns[-1], request)
    columns[-1] = encode_target(specs[-1], columns[-1], class_labels)
    encoded_roles = {} if cluster_index is None else {"cluster": columns[cluster_index].values}
    roles = encode_role_columns(role_columns, role_specs, training_metadata, encoded_roles)
    diagnostics += collect_column_diagnostics(specs, columns) + roles.diagnostics
    *input_names, target_name = [spec.name for spec in (training.specs if training else specs)]
    *x, y = [column.values for column in columns]
    rows = Rows(
        tuple(input_names),
        x,
        target_name,
        y,
        column_formats,
        scan.line_numbers,
        **to_role_fields(roles.values),
    )

    # Drop the rows that cannot be fitted.
    rows, zero_weight_records = drop_zero_weight_rows(file_name, table, rows)
    if request.requires_complete_rows:
        reject_missing_values(rows, total_lines)
    future_rows = select_future_rows(rows)
    uncounted_lines = total_lines
    if future_rows and request.regressors:  # a forecast uses them, so they do not count as dropped
        uncounted_lines = np.append(total_lines, np.asarray(future_rows.line_numbers))
    rows, incomplete_records = drop_incomplete_rows(file_name, table, rows, uncounted_lines)
    if not training and len(rows) < len(scan.line_numbers):
        rows = _remove_unused_levels(rows)
    rows = _cast_role_codes(rows)
    if future_rows:
        future_rows = _cast_role_codes(recode_future_levels(future_rows, rows.column_formats))
    if table.file_offsets:  # a line number does not identify a row without its file
        rows = replace(rows, line_numbers=None)
    if rows.dates is not None:
        dialect.reference_date = rows.dates[-1]

    metadata = DatasetMetadata(
        name="",
        title="",
        row_count=len(rows),
        input_names=rows.input_names,
        target_name=target_name,
        column_formats=rows.column_formats,
        role_columns=roles.column_names,
        dropped=(*incomplete_records, *zero_weight_records, *dropped),
        diagnostics=tuple(diagnostics),
        class_labels=class_labels,
    )
    if request.formula and not training:
        bindings = bind_formula(request.formula, table.layout.columns)
        metadata = replace(metadata, formula=request.formula.pin_names(bindings))
    return ReadResult(metadata.with_group_keys(roles.group_keys), rows, specs, dialect, future_rows)


def _find_cluster_input(specs: list[ColumnSpec], cluster: ColumnSpec | None) -> int | None:
    """Return the index of the input that is the `cluster` column as a category, if any is."""
    for index, spec in enumerate(specs[:-1]):
        if cluster and spec.is_categorical and spec.positions == cluster.positions:
            return index
    return None


def _make_model_readers(
    specs: list[ColumnSpec], parser: ColumnParser, training: ReadResult | None
) -> list[ColumnReader]:
    """Return readers for the inputs and the target, with the levels of `training` if given."""
    training_levels = []
    if training:
        training_levels = [column_format.levels for column_format in training.rows.column_formats]
        training_levels.append(training.metadata.class_labels)
    return [
        ColumnReader(spec, parser, levels=levels or ())
        for spec, levels in zip_longest(specs, training_levels)
    ]


def _reject_empty_columns(specs: list[ColumnSpec], columns: list[ParsedColumn]) -> None:
    for spec, column in zip(specs, columns, strict=True):
        if find_first_valid_index(column.values) is None:
            raise SlopelabError(f"column {spec.name!r} has no values. Choose another column.")


def _remove_unused_levels(rows: Rows) -> Rows:
    """Recode the categorical inputs without the levels that occurred only in dropped rows."""
    x = list(rows.x)
    column_formats = list(rows.column_formats)
    for j, column_format in enumerate(column_formats):
        if column_format.levels:
            x[j], levels = factorize_labels(x[j], column_format.levels)
            column_formats[j] = ColumnFormat(levels=levels)
    return replace(rows, x=x, column_formats=tuple(column_formats))


def _cast_role_codes(rows: Rows) -> Rows:
    """Cast the group and cluster codes, which no longer include NaN, to integers."""
    role_columns = dict(rows.role_columns)
    for role in role_columns.keys() - {"weights"}:
        role_columns[role] = map_blocks(lambda codes: codes.astype(np.int64), role_columns[role])
    return replace(rows, x=list(rows.x), **to_role_fields(role_columns))
