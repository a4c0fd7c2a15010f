"""Array type aliases, and operations on columns of numbers or dates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slopelab.data.sparse import SparseColumns

type Array = np.ndarray[Any, Any]
# Numbers or datetime64, one array for each column. A transposed matrix serves without a copy.
# With no columns it must be a matrix of shape (0, row count).
type Columns = Sequence[Array] | Array
type RowSelection = slice | Array
DATE_DTYPE = "datetime64[us]"
ONE_DAY = np.timedelta64(1, "D")
TICKS_PER_DAY = 86_400e6  # a tick is the unit of DATE_DTYPE


def is_datetime(column: Array) -> bool:
    """Return whether `column` has a datetime64 dtype."""
    return column.dtype.kind == "M"


def find_date_column(x: Columns) -> Array | None:
    """Return the first datetime column of `x`, or None."""
    if isinstance(x, np.ndarray | SparseColumns):  # a matrix holds only numbers
        return None
    return next((column for column in x if is_datetime(column)), None)


def take_rows(x: Columns, selection: RowSelection) -> Columns:
    """Index each column of `x` by a slice, a boolean mask or integer indices."""
    if isinstance(x, SparseColumns):
        return SparseColumns(x.matrix[selection])
    if not isinstance(x, np.ndarray):
        if len(x) and getattr(x[0], "ndim", 1) > 1:  # a batch
            return [column[:, selection] for column in x]
        return [column[selection] for column in x]
    if isinstance(selection, slice) or selection.dtype == bool:
        return x.T[selection].T
    return x.T.take(selection, axis=0).T if x.T.flags.c_contiguous else x.take(selection, axis=1)


def take_line_numbers(line_numbers: range | Array, selection: RowSelection) -> range | Array:
    """Index `line_numbers`. A slice of a range stays a range, which needs no memory."""
    if not isinstance(line_numbers, range):
        return line_numbers[selection]
    if isinstance(selection, slice):
        return line_numbers[selection]
    indices = np.flatnonzero(selection) if selection.dtype == bool else selection
    return line_numbers.start + line_numbers.step * indices


def format_value(value: Any) -> str:
    """Format a number or a date compactly, for a message."""
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    digit_count = 10 if abs(value) < 1e10 else 15
    return f"{value:.{digit_count}g}"


def compute_elapsed_days(origin: np.datetime64, dates: Array) -> Array:
    """Return the time from `origin` to each of `dates`, in fractional days."""
    ticks = dates.astype(DATE_DTYPE, copy=False).view(np.int64)
    return (ticks - origin.astype(DATE_DTYPE).astype(np.int64)) / TICKS_PER_DAY
