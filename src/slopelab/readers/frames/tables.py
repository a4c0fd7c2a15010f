"""An adapter from in-memory columns to the table interface of the file readers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from slopelab.data.conditions import Condition
from slopelab.data.dataset import Dataset
from slopelab.data.names import match_name, normalize_name
from slopelab.errors import SlopelabError
from slopelab.readers.cells import CellBlock, SourceTable, get_read_block_rows
from slopelab.readers.frames.arrow import convert_arrow
from slopelab.readers.frames.columns import (
    NamedColumns,
    check_same_index,
    to_arrow_column,
    to_typed_array,
)
from slopelab.readers.layout.header import ColumnSpec, TableLayout
from slopelab.readers.layout.selection import find_column
from slopelab.readers.request import ReadRequest
from slopelab.readers.training_rows import read_table

MAX_SINGLE_BLOCK_COLUMNS = 20


class FrameTable:
    """A table of a frame's columns, and of arrays passed separately, such as y or the weights.

    Only the columns in `column_specs` can be referred to by name.
    """

    def __init__(self, frame: Any, named_columns: NamedColumns, row_count: int) -> None:
        self._frame = frame
        self._row_count = row_count
        self._columns: list[Any] = []
        self.column_specs: list[ColumnSpec] = []
        if isinstance(named_columns.columns, list):
            self._columns += named_columns.columns
            self.column_specs += [
                ColumnSpec(j, (name,)) for j, name in enumerate(named_columns.names)
            ]

    def resolve_column(self, column: Any, role: str) -> ColumnSpec:
        """Return the spec of `column`, which is a name or an array, for the parameter `role`."""
        if isinstance(column, str):
            if not match_name(column, self._names):
                raise SlopelabError(f"{role} names {column!r}, but the columns are {self._names}.")
            return find_column(self.column_specs, column)
        check_same_index(self._frame, column, role)
        return self.add_column(convert_arrow(column), role)

    def add_column(self, values: Any, role: str) -> ColumnSpec:
        """Append `values` by position, ignoring any pandas index."""
        if np.shape(values) != (self._row_count,):
            raise SlopelabError(
                f"{role} needs one value for each row of X: expected shape ({self._row_count},), "
                f"got {np.shape(values)}."
            )
        self._columns.append(values if hasattr(values, "dtype") else np.asarray(values))
        name = str(getattr(values, "name", None) or role)
        return ColumnSpec(len(self._columns) - 1, (name,))

    def build_request(self, where: Any, by: Any, **roles: Any) -> ReadRequest:
        """Return the request for the arguments `where`, `by`, `weights` and `cluster` of `fit`."""
        group_columns = self._list_group_columns(by)
        return ReadRequest(
            where=self._parse_conditions(where),
            by=tuple(self.resolve_column(column, "by") for column in group_columns),
            roles={
                role: self.resolve_column(column, role)
                for role, column in roles.items()
                if column is not None
            },
        )

    def read_dataset(self, title: str, request: ReadRequest) -> Dataset:
        """Read the table into memory."""
        dataset = read_table("python", title, self.build_source_table(), request)
        return replace(dataset, rows=dataset.rows.load_rows(slice(None)))

    def build_source_table(self) -> SourceTable:
        """Return the readers' view of the table. A row's line number is its position, from 1."""
        arrow_columns: dict[int, Any] = {}
        line_numbers = range(1, self._row_count + 1)

        def iter_blocks(positions: list[int], verbatim: bool) -> Iterator[CellBlock]:
            names = self._names
            for j in positions:
                if j not in arrow_columns:
                    name = names[j] if j < len(names) else "a column"
                    arrow_columns[j] = to_arrow_column(self._columns[j], name)
            block_rows = get_read_block_rows(len(positions))
            # Numbers need no temporary text, and one block looks up each level of a category once.
            if len(positions) <= MAX_SINGLE_BLOCK_COLUMNS and all(
                to_typed_array(self._columns[j]) is not None for j in positions
            ):
                block_rows = max(block_rows, self._row_count)
            for start in range(0, self._row_count, block_rows):
                rows = slice(start, start + block_rows)
                yield CellBlock([arrow_columns[j][rows] for j in positions], line_numbers[rows])

        text_positions = [
            spec.position for spec in self.column_specs if _is_text(self._columns[spec.position])
        ]
        layout = TableLayout(
            self.column_specs, 0, 0, len(self.column_specs), None, tuple(text_positions[:2])
        )
        return SourceTable(layout, iter_blocks, list, line_count=self._row_count)

    @property
    def _names(self) -> list[str]:
        return [spec.name for spec in self.column_specs]

    def _list_group_columns(self, by: Any) -> list[Any]:
        """Return the names or arrays in `by`, which is one of them, a list of them, or None."""
        if by is None:
            return []
        # Case-sensitive, since a list of strings may also be one group label for each row.
        names = {normalize_name(name) for name in self._names}
        is_column_list = isinstance(by, list | tuple) and all(
            np.ndim(element) or (isinstance(element, str) and normalize_name(element) in names)
            for element in by
        )
        return list(by) if is_column_list else [by]

    def _parse_conditions(self, where: Any) -> tuple[Condition, ...]:
        """Return the conditions in `where`: a string, a list of strings, a mask or None."""
        if where is None:
            return ()
        texts = [where] if isinstance(where, str) else where
        if isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
            return tuple(Condition.parse(text) for text in texts)
        check_same_index(self._frame, where, "where")
        mask = convert_arrow(where)
        # A nullable mask is accepted. Its nulls exclude their rows, as in pandas and Polars.
        dtype = mask.dtype if hasattr(mask, "dtype") else np.asarray(mask).dtype
        if dtype.kind != "b":
            raise SlopelabError(
                f"where takes conditions such as 'region=North', or a boolean mask; got {dtype}."
            )
        self.column_specs.append(replace(self.add_column(mask, "where"), names=("where",)))
        return (Condition("where", "=", "true"),)


def _is_text(column: Any) -> bool:
    return str(column.dtype) in ("str", "string", "object")
