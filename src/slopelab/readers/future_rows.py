"""Selection of the rows that give a forecast the future values of its regressors."""

from dataclasses import replace
from functools import reduce

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import find_first_index, map_blocks, remap_codes
from slopelab.data.column_format import ColumnFormat
from slopelab.data.rows import Rows, to_role_fields
from slopelab.data.time_input import find_time_input


def select_future_rows(rows: Rows) -> Rows | None:
    """Return the rows with a time, a group and no y. Return None if time is the only input."""
    if len(rows.x) < 2 or find_first_index(np.isnan, rows.y) is None:
        return None
    if (time_index := find_time_input(rows)) is None:
        return None

    def is_future(y: Array, *required: Array) -> Array:
        return np.isnan(y) & ~reduce(np.logical_or, map(np.isnan, required))

    group_codes = [] if rows.group_codes is None else [rows.group_codes]
    mask = map_blocks(is_future, rows.y, rows.x[time_index], *group_codes)
    if find_first_index(np.asarray, mask) is None:
        return None
    future = rows.filter_by_mask(mask).load_rows(slice(None))
    # The forecaster reads neither weights nor clusters, so they may be missing in these rows.
    role_columns = {role: np.nan_to_num(column) for role, column in future.role_columns.items()}
    return replace(future, **to_role_fields(role_columns))


def recode_future_levels(future: Rows, training_formats: tuple[ColumnFormat, ...]) -> Rows:
    """Recode `future` to the training levels. An unseen level gets the code after the last."""
    x = list(future.x)
    for j, training_format in enumerate(training_formats):
        if future_levels := future.column_formats[j].levels:
            code_by_level = {level: code for code, level in enumerate(training_format.levels)}
            code_map = [code_by_level.get(level, len(code_by_level)) for level in future_levels]
            x[j] = remap_codes(np.array(code_map, float), x[j])
    return replace(future, x=x, column_formats=training_formats, line_numbers=None)
