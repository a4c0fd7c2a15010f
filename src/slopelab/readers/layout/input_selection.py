"""Selection of the input and target columns: by name, by formula, by wildcard or by inference."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopelab.data.arrays import Array, is_datetime
from slopelab.data.blocks import find_first_index, is_constant
from slopelab.data.categories import factorize_labels, find_category_problem
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.formula import Formula
from slopelab.readers.cells import Dialect, ParsedColumn, SourceTable
from slopelab.readers.column_parser import ColumnParser
from slopelab.readers.column_reader import ColumnReader, ColumnReaderError
from slopelab.readers.layout.header import ColumnSpec
from slopelab.readers.layout.selection import (
    MAX_LISTED_COLUMNS,
    find_column,
    find_matching_columns,
    format_column_list,
)
from slopelab.readers.parsing.columns import ReadOptions
from slopelab.readers.parsing.numeric_dates import is_possible_date_column, is_year_column
from slopelab.readers.request import ReadRequest
from slopelab.readers.scanning import TableScanner

ID_NAME_PATTERN = re.compile(r"(?:.*[ _.-])?(?i:id|no\.?)|.*[a-z]I[dD]")
# These names denote an id only if the values are unique: a price index is an input.
COUNTER_NAME_PATTERN = re.compile(r"(?i)(?:.*[ _.-])?(?:index|key)|unnamed.*|row|column 1|#")
MAX_WILDCARD_LEVELS = 2000  # more would rule out a penalty, and a second such column any fit
UNIQUENESS_SAMPLE_ROWS = 100_000
ID_REASON = "an id"

type Selection = tuple[list[ColumnSpec], list[Diagnostic]]


def select_columns(table: SourceTable, request: ReadRequest, options: ReadOptions) -> Selection:
    """Return the inputs followed by the target, and a diagnostic if "*" excludes any column."""
    diagnostics: list[Diagnostic] = []
    if request.selected_columns:
        specs = list(request.selected_columns)
    elif request.formula:
        specs, diagnostics = _select_by_formula(table, request, request.formula, options)
    else:
        specs, diagnostics = _select_by_name(table, request, options)
    regressors = [find_column(table.layout.columns, name) for name in request.regressors]
    if regressors and len({*specs, *regressors}) < len(specs + regressors):
        raise SlopelabError("a regressor is given twice, or is also x or y. Give each column once.")
    return [*specs[:-1], *regressors, specs[-1]], diagnostics


def _select_by_name(table: SourceTable, request: ReadRequest, options: ReadOptions) -> Selection:
    """Resolve `request.x` and `request.y`, and infer whichever is omitted."""
    specs = table.layout.columns
    has_wildcard = "*" in request.x
    inputs = [find_column(specs, name) for name in request.x if name != "*"]
    targets = [] if request.y is None else [find_column(specs, request.y)]
    used_positions = [position for spec in inputs + targets for position in spec.positions]
    if len(set(used_positions)) < len(used_positions):
        raise SlopelabError("the same column is selected twice. Use different columns for x and y.")
    if inputs and targets and not has_wildcard:
        return inputs + targets, []
    if len(specs) < 2:
        raise SlopelabError(
            f"it has one column ({format_column_list(specs)}), and a fit needs two."
        )

    role_names = (*request.by, *request.regressors, *request.roles.values())
    used_positions += [find_column(specs, name).position for name in role_names]
    candidates = [spec for spec in specs if spec.position not in used_positions]
    constant_positions = {
        find_column(specs, condition.column).position
        for condition in request.where
        if condition.comparison in ("=", "==")
    }
    if len(inputs + candidates + targets) > 2:
        candidates = [spec for spec in candidates if spec.position not in constant_positions]
    if len(inputs + candidates + targets) == 2 and len(inputs) < 2 and not has_wildcard:
        if [spec.name.lower() for spec in candidates] == ["y", "x"]:
            candidates.reverse()
        return inputs + candidates + targets, []
    if not targets and not request.is_series:
        raise SlopelabError(
            f"select the columns to fit with --x and --y: {format_column_list(specs)}."
        )

    columns, reasons = _read_candidates(table, candidates, options)
    if request.is_series:
        has_parse_errors = len(columns) + len(reasons) < len(candidates)
        return _infer_series_columns(inputs, targets, columns, has_parse_errors, specs), []
    for spec, column in columns.items():
        if reason := _find_exclusion_reason(spec, column):
            reasons[spec] = reason
    usable = [spec for spec in candidates if spec not in reasons]
    if not has_wildcard or not inputs + usable:
        arguments = [f"--x {shlex.quote(spec.name)}" for spec in usable[:MAX_LISTED_COLUMNS]]
        raise SlopelabError(
            "select the inputs with --x, or all of them with --x '*'. "
            f"Usable: {' '.join(arguments) or 'none'}."
        )
    excluded = {spec.name: reasons[spec] for spec in candidates if spec in reasons}
    diagnostics = [make_diagnostic("columns_excluded", reasons=excluded)] if excluded else []
    return inputs + usable + targets, diagnostics


def bind_formula(formula: Formula, specs: list[ColumnSpec]) -> dict[str, str]:
    """Map each name in the formula to the name of the one column that it matches."""

    def resolve_name(name: str) -> str | None:
        return find_column(specs, name).name if find_matching_columns(specs, name) else None

    return formula.bind_to_table([spec.name for spec in specs], resolve_name)


def _select_by_formula(
    table: SourceTable, request: ReadRequest, formula: Formula, options: ReadOptions
) -> Selection:
    specs = table.layout.columns
    bindings = bind_formula(formula, specs)
    inputs = [
        replace(find_column(specs, variable.column), is_categorical=variable.is_category)
        for variable in formula.list_inputs(bindings)
    ]
    target = find_column(specs, bindings[formula.target.column])
    target = replace(target, is_categorical=formula.target.is_category)
    if any(spec.position == target.position for spec in inputs):
        raise formula.target.span.make_error(f"{target.name} is on both sides of the ~.")
    if not formula.has_wildcard:
        return [*inputs, target], []
    bound_positions = {find_column(specs, name).position for name in bindings.values()}
    wildcard_request = replace(request, formula=None, x=("*",), y=target.name)
    wildcard_specs, diagnostics = select_columns(table, wildcard_request, options)
    inputs += [spec for spec in wildcard_specs[:-1] if spec.position not in bound_positions]
    return [*sorted(inputs, key=lambda spec: spec.position), target], diagnostics


def _infer_series_columns(
    inputs: list[ColumnSpec],
    targets: list[ColumnSpec],
    candidates: dict[ColumnSpec, ParsedColumn],
    has_parse_errors: bool,
    all_specs: list[ColumnSpec],
) -> list[ColumnSpec]:
    """Infer an omitted x as the only time column, and y as the only other numeric column."""
    values = {spec: column.values for spec, column in candidates.items() if not column.labels}
    date_specs = [spec for spec in values if is_datetime(values[spec])]
    number_specs = [spec for spec in values if spec not in date_specs]
    x = inputs or date_specs
    if not x:
        x = [spec for spec in number_specs if _is_numeric_time(spec, values[spec])]
    y = targets or [spec for spec in number_specs if spec not in x]
    # A column with a parse error could be the intended one.
    missing_options = []
    if not inputs and (has_parse_errors or len(x) != 1):
        missing_options.append("--x")
    if not targets and (has_parse_errors or len(y) != 1):
        missing_options.append("--y")
    if missing_options:
        raise SlopelabError(
            f"select the columns to forecast with {' and '.join(missing_options)}: "
            f"{format_column_list(all_specs)}."
        )
    return x + y


def _is_numeric_time(spec: ColumnSpec, numbers: Array) -> bool:
    return is_possible_date_column(numbers, spec.name) or is_year_column(numbers, spec.name)


def _read_candidates(
    table: SourceTable, specs: Sequence[ColumnSpec], options: ReadOptions
) -> tuple[dict[ColumnSpec, ParsedColumn], dict[ColumnSpec, str]]:
    """Return the parsed columns, and the exclusion reason for each column of an unusable type.

    A column with an invalid cell is in neither. It stays selectable, so that its error is reported.
    """
    parser = ColumnParser(range(0), Dialect(table.separator, table.layout.decimal), options)
    readers = [ColumnReader(spec, parser) for spec in specs]
    reasons = {}
    while readers:
        try:
            columns = TableScanner(table).scan_columns(readers).columns
        except ColumnReaderError as error:
            readers.remove(error.reader)
            if not error.is_cell_error:
                is_id = error.reader.label_codes is not None
                reasons[error.reader.spec] = ID_REASON if is_id else "no numbers, dates or text"
        else:
            return dict(zip([reader.spec for reader in readers], columns, strict=True)), reasons
    return {}, reasons


def _find_exclusion_reason(spec: ColumnSpec, column: ParsedColumn) -> str | None:
    """Return why the wildcard excludes `column`, or None if it is a usable input."""
    values = column.values
    if is_constant(values):
        return "it never varies"
    if column.labels:
        codes, levels = factorize_labels(values, column.labels)
        problem = find_category_problem(codes, levels)
        if problem is None and len(levels) > MAX_WILDCARD_LEVELS:
            return f"it has {len(levels):,} levels, and over {MAX_WILDCARD_LEVELS:,} must be named"
        return problem
    if is_datetime(values) or find_first_index(lambda block: block % 1 > 0, values) is not None:
        return None
    is_counter = COUNTER_NAME_PATTERN.fullmatch(spec.name) and _has_unique_values(values)
    return ID_REASON if is_counter or ID_NAME_PATTERN.fullmatch(spec.name) else None


def _has_unique_values(values: Array) -> bool:
    sample = np.asarray(values[:UNIQUENESS_SAMPLE_ROWS])
    return len(np.unique(sample, equal_nan=False)) == len(sample)
