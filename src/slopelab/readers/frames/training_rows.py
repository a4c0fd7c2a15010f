"""Conversion of in-memory training data to a `Dataset`."""

from dataclasses import replace
from typing import Any

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Columns, is_datetime, take_rows
from slopelab.data.blocks import BLOCK_CELLS
from slopelab.data.dataset import Dataset, DatasetMetadata, build_dataset
from slopelab.data.rows import Rows
from slopelab.errors import SlopelabError
from slopelab.formula import parse_formula
from slopelab.readers.frames.arrow import convert_arrow
from slopelab.readers.frames.columns import (
    NamedColumns,
    check_same_index,
    extract_columns,
    to_typed_array,
)

DEFAULT_TITLE = "X and y"


def read_xy(X: Any, y: Any, *, literal: bool = False, where: Any = None, **roles: Any) -> Dataset:
    """Read `X` and `y`, preserving the order of the rows.

    If `where` excludes rows, `line_numbers` holds the positions of the others, from 1. With
    `literal`, as for unnamed columns, numbers are never parsed as dates and no row is a total.
    """
    inputs, target = extract_columns(X, "X"), extract_columns(y, "y")
    if len(target.names) > 1:
        raise SlopelabError(f"y must be one column; got {len(target.names)}.")
    row_count = len(inputs.columns[0])
    if row_count != len(target.columns[0]):
        raise SlopelabError(
            f"X has {row_count} rows but y has {len(target.columns[0])}; they must match."
        )
    if row_count == 0:
        raise SlopelabError("X and y have no rows.")
    check_same_index(X, y)
    literal = literal or not inputs.has_names
    typed_x = _get_typed_inputs(inputs, literal)
    typed_y = to_typed_array(target.columns[0])
    has_roles = where is not None or any(column is not None for column in roles.values())
    if typed_x is None or typed_y is None or is_datetime(typed_y) or has_roles:
        return _read_as_table(X, inputs, target, typed_x, literal, where, roles)
    rows = Rows(inputs.names, typed_x, target.names[0], typed_y)
    metadata = DatasetMetadata(
        "python", DEFAULT_TITLE, "", row_count, rows.input_names, rows.target_name
    )
    return Dataset(metadata, rows, None)


def read_formula(
    text: str, data: Any, *, where: Any = None, by: Any = None, **roles: Any
) -> Dataset:
    """Read the columns of `data` that the formula `text` uses, dropping incomplete rows."""
    import pandas as pd

    from slopelab.readers.frames.tables import FrameTable

    if isinstance(data, dict):
        data = pd.DataFrame({name: _convert_dict_column(column) for name, column in data.items()})
    frame = convert_arrow(data)
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise SlopelabError(
            "A formula needs a DataFrame with rows, as in fit('y ~ x', data=frame)."
        )
    table = FrameTable(data, extract_columns(frame, "data"), len(frame))
    request = table.build_request(where, by, **roles)
    return table.read_dataset("the frame", replace(request, formula=parse_formula(text)))


def as_dataset(title: str, X: Any, y: Any) -> Dataset:
    """Convert in-memory data to the dataset that a `Source` returns.

    Parameters
    ----------
    title : str
        The name of the data in summaries and reports.
    X : array-like or table of shape (n_rows,) or (n_rows, n_columns)
        The inputs, in any form that `slopelab.fit` accepts.
    y : array-like of shape (n_rows,)
        The target.

    Returns
    -------
    Dataset
        The rows and their metadata.

    Examples
    --------
    >>> len(as_dataset("three squares", [1, 2, 3], [1, 4, 9]).rows)
    3
    """
    dataset = read_xy(X, y)
    rows = dataset.rows
    x = [np.asarray(column, DATE_DTYPE if is_datetime(column) else float) for column in rows.x]
    rows = replace(rows, x=x, y=rows.y.astype(float), line_numbers=None)
    return build_dataset(replace(dataset.metadata, name="plugin", title=title), rows)


def _convert_dict_column(column: Any) -> Any:
    """Convert an Arrow array to one without an index, so that pandas aligns it by position."""
    converted = convert_arrow(column)
    return column if converted is column else converted.array


def _get_typed_inputs(inputs: NamedColumns, literal: bool) -> Columns | None:
    """Return the inputs as arrays, or None if parsing could change them.

    Inputs of over `BLOCK_CELLS` cells are not searched for total rows.
    """
    x = inputs.get_typed_columns()
    if x is None:
        return None
    if not isinstance(x, list):
        return x if literal else _get_typed_inputs(inputs._replace(columns=list(x)), literal)
    if any(is_datetime(column) and np.isnat(column).any() for column in x):
        return None
    if literal:
        return x
    if len(x) * len(x[0]) <= BLOCK_CELLS:
        return None
    from slopelab.readers.parsing.numeric_dates import is_possible_date_column

    return None if any(map(is_possible_date_column, x, inputs.names, strict=True)) else x


def _read_as_table(
    X: Any,
    inputs: NamedColumns,
    target: NamedColumns,
    typed_x: Columns | None,
    literal: bool,
    where: Any,
    roles: dict[str, Any],
) -> Dataset:
    """Read through the table reader. `typed_x` bypasses it, and only loses the excluded rows."""
    from slopelab.readers.frames.tables import FrameTable

    if typed_x is None and not isinstance(inputs.columns, list):
        inputs = inputs._replace(columns=list(inputs.columns))
    row_count = len(target.columns[0])
    table = FrameTable(X, inputs, row_count)
    target_spec = replace(table.add_column(target.columns[0], "y"), names=target.names)
    request = table.build_request(where, roles.pop("by", None), **roles)

    # A column that is named for a role is not an input, unless it is the only column.
    role_specs = *request.by, *request.roles.values()
    role_positions = {spec.position for spec in role_specs}  # type: ignore[union-attr]
    input_indices = list(range(len(inputs.names)))
    if table.column_specs:
        input_indices = [j for j in input_indices if j not in role_positions] or [0]
    input_specs = [table.column_specs[j] for j in input_indices] if typed_x is None else []

    request = replace(
        request,
        selected_columns=(*input_specs, target_spec),
        is_literal=literal or typed_x is not None,
        requires_complete_rows=True,
    )
    dataset = table.read_dataset(DEFAULT_TITLE, request)
    rows = dataset.rows
    if len(rows) == row_count:
        rows = replace(rows, line_numbers=None)
    if typed_x is not None:
        x = typed_x if len(input_indices) == len(typed_x) else [typed_x[j] for j in input_indices]
        if rows.line_numbers is not None:
            x = take_rows(x, np.asarray(rows.line_numbers) - 1)
        rows = replace(rows, input_names=tuple(inputs.names[j] for j in input_indices), x=x)
    return Dataset(replace(dataset.metadata, input_names=rows.input_names), rows, None)
