"""Reading and encoding of the weight, group key and cluster columns."""

from dataclasses import dataclass

from slopelab.data.arrays import Array
from slopelab.data.dataset import DatasetMetadata
from slopelab.diagnostics import Diagnostic
from slopelab.errors import SlopelabError
from slopelab.readers.cells import ParsedColumn, SourceTable
from slopelab.readers.column_parser import ColumnParser, collect_column_diagnostics
from slopelab.readers.column_reader import ColumnReader
from slopelab.readers.group_keys import (
    GroupKeys,
    encode_with_groups,
    factorize_column,
    factorize_groups,
)
from slopelab.readers.layout.header import ColumnSpec
from slopelab.readers.layout.selection import find_column
from slopelab.readers.request import ReadRequest

type RoleKey = str | int  # "weights", "cluster", or the index of a group key in `ReadRequest.by`
ROLE_ORDER = ("weights", "by", "cluster")


@dataclass(frozen=True)
class EncodedRoles:
    """The role columns of a table. `values` and `column_names` are keyed by role."""

    values: dict[str, Array]
    column_names: dict[str, str]
    group_keys: GroupKeys
    diagnostics: list[Diagnostic]


def make_role_readers(
    table: SourceTable, request: ReadRequest, parser: ColumnParser, training: DatasetMetadata | None
) -> dict[RoleKey, ColumnReader]:
    """Return a reader for each role column. Pass `training` if `table` holds test rows."""

    def make_reader(
        name: str | ColumnSpec, is_text: bool, levels: tuple[str, ...] = ()
    ) -> ColumnReader:
        return ColumnReader(find_column(table.layout.columns, name), parser, is_text, levels)

    readers: dict[RoleKey, ColumnReader] = {
        role: make_reader(name, is_text=role != "weights")
        for role, name in request.roles.items()
        if not (training and role == "cluster")  # scoring does not use clusters
    }
    training_keys = dict(enumerate(training.group_keys.values())) if training else {}
    for index, name in enumerate(request.by):
        levels = tuple(dict.fromkeys(training_keys.get(index, ())))
        readers[index] = make_reader(name, is_text=True, levels=levels)
    return readers


def encode_role_columns(
    columns: dict[RoleKey, ParsedColumn],
    specs: dict[RoleKey, ColumnSpec],
    training: DatasetMetadata | None,
    encoded: dict[str, Array],
) -> EncodedRoles:
    """Factorize the label `columns` in place, and combine the group keys into the role "by".

    `encoded` has the codes of the roles that are in `specs` but not in `columns`.
    """
    key_indices = [role for role in columns if isinstance(role, int)]
    key_names = [specs[index].name for index in key_indices]
    if len(set(key_names)) < len(key_names):
        raise SlopelabError("the same column is given twice as a group key. Give each once.")
    if not training:
        for role in columns.keys() - {"weights"}:
            columns[role] = factorize_column(columns[role])
    values = {role: column.values for role, column in columns.items() if isinstance(role, str)}
    values |= encoded
    column_names = {role: specs[role].name for role in values}
    key_columns = [columns[index] for index in key_indices]
    group_keys = training.group_keys if training else {}
    if key_columns and training:
        values["by"] = encode_with_groups(group_keys, key_columns)
    elif key_columns:
        values["by"], group_keys = factorize_groups(key_names, key_columns)
        column_names["by"] = " / ".join(key_names)
    roles = [role for role in ROLE_ORDER if role in values]
    return EncodedRoles(
        {role: values[role] for role in roles},
        {role: column_names.get(role, role) for role in roles},
        group_keys,
        collect_column_diagnostics([specs[role] for role in columns], list(columns.values())),
    )
