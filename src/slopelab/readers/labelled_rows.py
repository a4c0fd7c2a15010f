"""Reading of new rows with their targets, for several fitted models in one scan."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np

from slopelab.data.arrays import Array, is_datetime
from slopelab.data.blocks import find_first_index, remap_codes
from slopelab.data.categories import encode_with_unseen_level
from slopelab.data.column_format import ColumnFormat
from slopelab.data.conditions import Condition
from slopelab.data.rows import Rows, to_role_fields
from slopelab.diagnostics import make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.evaluation.candidates import CandidateModel
from slopelab.evaluation.model_scores import LabelledRows
from slopelab.features.terms import InputColumn
from slopelab.readers.cells import Dialect, ParsedColumn, SourceTable, cast_to_text
from slopelab.readers.column_parser import ColumnParser, check_column_type
from slopelab.readers.column_reader import ColumnReader
from slopelab.readers.filtering import apply_conditions
from slopelab.readers.layout.header import ColumnSpec
from slopelab.readers.layout.selection import find_column, find_columns, find_matching_columns
from slopelab.readers.model_columns import encode_target
from slopelab.readers.opening import diagnose_table_selection, read_file
from slopelab.readers.parsing.columns import ReadOptions
from slopelab.readers.scanning import TableScanner
from slopelab.readers.total_rows import detect_total_rows

DATE_SAMPLE_ROWS = 20


@dataclass(frozen=True)
class LabelledRowsRequest:
    """The models whose columns to read.

    `target` overrides the name of y. `roles` overrides the names of the "weights" and "cluster"
    columns, which by default are those of training if the table has them.
    """

    candidates: Sequence[CandidateModel]
    target: str | ColumnSpec | None = None
    roles: dict[str, str] = field(default_factory=dict)
    where: Sequence[Condition] = ()
    options: ReadOptions = field(default_factory=ReadOptions)


def read_labelled_file(path: Path, request: LabelledRowsRequest) -> LabelledRows:
    """Read a file, or a directory of files. Columns that exceed memory are kept on disk."""
    model = request.candidates[0].model
    names = [
        *model.input_names,
        request.target if isinstance(request.target, str) else model.target_name,
    ]
    return read_file(path, names, request.options, partial(read_labelled_table, path.name, request))


def read_labelled_table(
    title: str, request: LabelledRowsRequest, table: SourceTable
) -> LabelledRows:
    """Parse each model's inputs and target as in training. No row is dropped for its values."""
    all_specs, candidates = table.layout.columns, request.candidates
    reference_date = candidates[0].model.last_date
    dialect = Dialect(table.separator, table.layout.decimal, reference_date=reference_date)
    parser = ColumnParser(range(0), dialect, request.options, table.file_offsets)
    scanner, dropped = apply_conditions(title, table, request.where, parser)

    @cache  # the models share a reader if they parse a column alike
    def get_reader(spec: ColumnSpec, levels: tuple[str, ...]) -> ColumnReader:
        return ColumnReader(spec, parser, levels=levels)

    input_readers, target_readers = [], []
    for candidate in candidates:
        model = candidate.model
        *specs, target_spec = _find_model_columns(all_specs, candidate, request.target)
        input_readers.append(
            [get_reader(spec, item.levels) for spec, item in zip(specs, model.inputs, strict=True)]
        )
        target_readers.append(get_reader(target_spec, candidate.summary.class_labels))
    _require_same_target(candidates, [reader.spec for reader in target_readers])
    role_specs, absent_roles = _find_role_columns(all_specs, request)
    role_readers = {
        role: ColumnReader(spec, parser, is_text=role == "cluster")
        for role, spec in role_specs.items()
    }
    model_readers = list(dict.fromkeys(chain(*input_readers, target_readers)))
    readers = [*model_readers, *role_readers.values()]
    scan = scanner.scan_columns(readers, model_readers)
    columns = dict(zip(readers, scan.columns, strict=True))
    if not len(scan.line_numbers):
        raise SlopelabError("it has no rows to score.")
    total_rows, _ = detect_total_rows(
        scanner, scan, model_readers, scan.columns[: len(model_readers)]
    )
    for column in scan.columns:
        column.values[total_rows] = None

    scan_parser = replace(parser, line_numbers=scan.line_numbers)
    if weights_reader := role_readers.get("weights"):
        scan_parser.check_weights(weights_reader.spec, columns[weights_reader])
    role_fields = to_role_fields({role: columns[role_readers[role]].values for role in role_specs})
    model_rows = []
    for candidate, own_readers, target_reader in zip(
        candidates, input_readers, target_readers, strict=True
    ):
        model = candidate.model
        x = [
            _convert_input(scan_parser, model_input, reader.spec, columns[reader])
            for model_input, reader in zip(model.inputs, own_readers, strict=True)
        ]
        y = _convert_target(target_reader, columns[target_reader])
        model_rows.append(Rows(tuple(model.input_names), x, model.target_name, y, **role_fields))

    used_specs = [reader.spec for reader in readers]
    diagnostics = diagnose_table_selection(title, table, used_specs, scan.line_numbers)
    diagnostics += [rows.to_diagnostic() for rows in dropped]
    diagnostics += [
        make_diagnostic("role_column_absent", role=role, column=name)
        for role, name in absent_roles.items()
    ]
    column_names = {role: spec.name for role, spec in role_specs.items()}
    date_name, dates = _find_input_dates(model_rows) or _read_other_dates(
        scanner, parser, used_specs
    )
    if date_name:
        column_names["date"] = date_name
    cluster_labels = columns[role_readers["cluster"]].labels if "cluster" in role_specs else ()
    return LabelledRows(title, model_rows, dates, column_names, cluster_labels, diagnostics)


def _find_model_columns(
    specs: list[ColumnSpec], candidate: CandidateModel, target: str | ColumnSpec | None
) -> list[ColumnSpec]:
    """Return the columns of the model's inputs, followed by that of its target."""
    model = candidate.model
    try:
        if target is None:
            return find_columns(specs, [*model.input_names, model.target_name])
        return [*find_columns(specs, model.input_names), find_column(specs, target)]
    except SlopelabError as error:
        raise SlopelabError(
            f"{error} Scoring {candidate.name} needs its inputs and the observed "
            f"{model.target_name}."
        ) from None


def _require_same_target(candidates: Sequence[CandidateModel], specs: list[ColumnSpec]) -> None:
    for candidate, spec in zip(candidates, specs, strict=True):
        if spec.positions != specs[0].positions:
            raise SlopelabError(
                f"{candidates[0].name} predicts {specs[0].name}, but {candidate.name} predicts "
                f"{spec.name}. Evaluate them separately."
            )


def _find_role_columns(
    specs: list[ColumnSpec], request: LabelledRowsRequest
) -> tuple[dict[str, ColumnSpec], dict[str, str]]:
    """Return the column of each role, and the names of the training roles that `specs` lack."""
    training_names: dict[str, str] = {}
    for candidate in request.candidates:
        training_names = candidate.summary.role_columns | training_names
    role_specs, absent_roles = {}, {}
    for role, name in (training_names | request.roles).items():
        if role in request.roles or find_matching_columns(specs, name):
            role_specs[role] = find_column(specs, name)
        else:
            absent_roles[role] = name
    return role_specs, absent_roles


def _convert_input(
    parser: ColumnParser, model_input: InputColumn, spec: ColumnSpec, column: ParsedColumn
) -> Array:
    if model_input.levels:
        return encode_with_unseen_level(model_input.levels, column.values, column.labels)
    is_date = model_input.encoding is not None
    column = parser.apply_training_format(spec, column, model_input.column_format, is_date)
    check_column_type(spec, column, expects_dates=is_date)
    return column.values


def _convert_target(reader: ColumnReader, column: ParsedColumn) -> Array:
    class_labels = tuple(reader.levels)
    if len(class_labels) == 1:  # an older model stores only the event's label
        codes = encode_with_unseen_level(class_labels, column.values, column.labels)
        return remap_codes(np.array([1.0, 0.0]), codes)
    return encode_target(reader.spec, column, class_labels).values


def _find_input_dates(model_rows: list[Rows]) -> tuple[str, Array] | None:
    """Return the name and the values of the first date input of any model."""
    for rows in model_rows:
        for name, column in zip(rows.input_names, rows.x, strict=True):
            if is_datetime(column):
                return name, column
    return None


def _read_other_dates(
    scanner: TableScanner, parser: ColumnParser, used_specs: list[ColumnSpec]
) -> tuple[str, Array] | tuple[None, None]:
    """Read the first unused column that has a date in every row, since errors may depend on it."""
    specs = [spec for spec in scanner.table.layout.columns if spec not in used_specs]
    if not specs:
        return None, None
    first_block = next(iter(scanner.table.read_columns([spec.position for spec in specs], False)))
    for spec, cells in zip(specs, first_block.columns, strict=True):
        with suppress(SlopelabError):  # an unused column need not be parsable
            sample = parser.parse_column(spec, [cast_to_text(cells)[:DATE_SAMPLE_ROWS]])
            if not is_datetime(sample.values):
                continue
            (column,) = scanner.scan_columns([ColumnReader(spec, parser)]).columns
            dates = parser.convert_to_dates(spec, column, ColumnFormat()).values
            if is_datetime(dates) and find_first_index(np.isnat, dates) is None:
                return spec.name, dates
    return None, None
