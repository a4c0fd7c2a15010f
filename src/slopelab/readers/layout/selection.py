"""Resolution of requested names to a file's table and columns."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from slopelab.data.names import match_name
from slopelab.errors import SlopelabError
from slopelab.readers.cells import SourceTable
from slopelab.readers.layout.header import HEAD_ROWS, ColumnSpec, stringify_row
from slopelab.readers.layout.wide_format import transpose_wide_table
from slopelab.readers.patterns import is_value

MAX_LISTED_COLUMNS = 30


def select_table(sheets: Iterable[list[SourceTable]], names: Sequence[str]) -> SourceTable:
    """Return the largest table with the columns `names`, from the first sheet that has one.

    If none has them, return a transposed wide table with a row named `names[-1]`, or else the best
    candidate, so that the column lookup reports the error.
    """
    all_tables: list[SourceTable] = []
    for tables in sheets:
        all_tables += tables
        matches = [table for table in tables if _has_columns(table, names) and _has_data(table)]
        if matches:
            largest = max(matches, key=lambda table: table.line_range.line_count)
            _reject_repeated_header(largest, matches)
            return largest
    if not all_tables:
        raise SlopelabError("it has no rows of numbers or dates. Check that the export finished.")
    all_tables.sort(
        key=lambda table: (not _has_columns(table, names), -table.line_range.line_count)
    )
    if names and not find_matching_columns(all_tables[0].layout.columns, names[-1]):
        for table in all_tables:
            if transposed := transpose_wide_table(table, names[-1]):
                return transposed
    return all_tables[0]


def _has_columns(table: SourceTable, names: Sequence[str]) -> bool:
    return all(find_matching_columns(table.layout.columns, name) for name in names)


def _has_data(table: SourceTable) -> bool:
    """Return whether `table` has two rows of values, unlike a cover or contents sheet."""
    start = table.layout.first_data_row
    min_value_count = min(2, len(table.layout.columns))
    data_row_count = 0
    for _, row in islice(table.iter_rows(), start, start + HEAD_ROWS):
        if sum(map(is_value, stringify_row(row))) >= min_value_count:
            data_row_count += 1
            if data_row_count == 2:
                return True
    return False


def _reject_repeated_header(selected: SourceTable, tables: list[SourceTable]) -> None:
    start_lines = [
        table.line_range.first
        for table in tables
        if table.layout.columns == selected.layout.columns
    ]
    if len(start_lines) > 1:
        raise SlopelabError(
            f"another table with the same header starts at line {start_lines[1]}. Save the "
            "table to fit in its own file or, to fit them together, remove the repeated header."
        )


def find_column(specs: list[ColumnSpec], name: str | ColumnSpec) -> ColumnSpec:
    """Return the only column that matches `name`. A `ColumnSpec` is returned unchanged."""
    if isinstance(name, ColumnSpec):
        return name
    matches = find_matching_columns(specs, name)
    if not matches:
        raise _make_unknown_column_error(specs, name)
    if len(matches) > 1:
        raise SlopelabError(
            f"several columns match; give a position: {format_column_list(matches)}."
        )
    return matches[0]


def find_columns(
    specs: list[ColumnSpec], names: Sequence[str], reserved_names: Sequence[str] = ()
) -> list[ColumnSpec]:
    """Return the column for each of a model's `names`, which denote distinct columns.

    A column that matches another of `names` or `reserved_names` at least as well is not used: a
    table that has `t` and lacks `T` must not supply both.
    """
    all_names = list(dict.fromkeys([*names, *reserved_names]))
    columns = [find_column(specs, name) for name in names]
    for name, column in zip(names, columns, strict=True):
        indices = [] if column.name == name else match_name(column.name, all_names)
        if any(all_names[index] != name for index in indices):
            raise _make_unknown_column_error(specs, name)
    return columns


def _make_unknown_column_error(specs: list[ColumnSpec], name: str) -> SlopelabError:
    return SlopelabError(f"it has no column {name!r}. Its columns: {format_column_list(specs)}.")


def find_matching_columns(specs: list[ColumnSpec], name: str) -> list[ColumnSpec]:
    """Return the matches by primary name, else alias, else one-based position, else as "a+b"."""
    name = name.strip()
    if indices := match_name(name, [spec.name for spec in specs]):
        return [specs[index] for index in indices]
    aliases = [(spec, alias) for spec in specs for alias in dict.fromkeys(spec.names)]
    if indices := match_name(name, [alias for _, alias in aliases]):
        matched_aliases = [aliases[index] for index in indices]
        return [replace(spec, names=(alias,)) for spec, alias in matched_aliases]
    if matches := [spec for spec in specs if str(spec.position + 1) == name]:
        return matches
    component_names = name.split("+")
    if len(component_names) == 1 or not all(
        find_matching_columns(specs, component_name) for component_name in component_names
    ):
        return []
    components = tuple(find_column(specs, component_name) for component_name in component_names)
    joined_name = "+".join(component.name for component in components)
    return [ColumnSpec(components[0].position, (joined_name,), components)]


def align_columns(reference_specs: list[ColumnSpec], specs: list[ColumnSpec]) -> list[ColumnSpec]:
    """Find another file's `reference_specs` in `specs`: by name if both have one, else position."""
    has_header = any(spec.names for spec in specs)

    def get_lookup_name(spec: ColumnSpec) -> str:
        if spec.components:
            return "+".join(map(get_lookup_name, spec.components))
        return spec.name if has_header and spec.names else str(spec.position + 1)

    return find_columns(specs, [get_lookup_name(spec) for spec in reference_specs])


def format_column_list(specs: list[ColumnSpec]) -> str:
    """Return the one-based positions and names of the first columns, for an error message."""
    entries = [f"{spec.position + 1} {spec.name[:40]!r}" for spec in specs[:MAX_LISTED_COLUMNS]]
    if len(specs) > MAX_LISTED_COLUMNS:
        entries.append("…")
    return ", ".join(entries)
