"""Extraction of named columns from array-likes. Numeric data is viewed, never copied."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array, Columns
from slopelab.data.sparse import SparseColumns
from slopelab.errors import SlopelabError
from slopelab.readers.frames.arrow import convert_arrow

NUMERIC_KINDS = "fiub"  # values of `dtype.kind`


class NamedColumns(NamedTuple):
    """The columns of an array-like, before any parsing."""

    names: tuple[str, ...]
    columns: Any  # a list of the original columns, or a numeric (n_columns, n_rows) matrix
    has_names: bool  # False if `names` were generated

    def get_typed_columns(self) -> Columns | None:
        """Return the columns as NumPy arrays, or None if any of them needs parsing."""
        if not isinstance(self.columns, list):
            return self.columns
        arrays = []
        for column in self.columns:
            array = to_typed_array(column)
            if array is None:
                return None
            arrays.append(array)
        return arrays


def extract_columns(
    data: Any, argument_name: str, default_names: Sequence[str] = ()
) -> NamedColumns:
    """Split `data` into columns.

    Unnamed columns take `default_names` if the count matches, and otherwise are numbered after
    `argument_name`, as in x1, x2.
    """
    data = convert_arrow(data)
    names: tuple[str, ...] = ()
    if hasattr(data, "columns") and hasattr(data, "items"):
        names = tuple(map(str, data.columns))
        columns = [series for _, series in data.items()]
    else:
        if isinstance(getattr(data, "name", None), str):
            names = (data.name,)
        columns = _split_columns(data, argument_name)
    if len(columns) == 0:
        raise SlopelabError(f"{argument_name} has no columns.")
    if names:
        return NamedColumns(names, columns, has_names=True)
    if len(default_names) != len(columns):
        default_names = _generate_column_names(argument_name.lower(), len(columns))
    return NamedColumns(tuple(default_names), columns, has_names=False)


def _generate_column_names(prefix: str, column_count: int) -> list[str]:
    """Return the names of unnamed columns: `x` for a single one, else `x1`, `x2`, …."""
    if column_count == 1:
        return [prefix]
    return [f"{prefix}{j + 1}" for j in range(column_count)]


def to_typed_array(column: Any) -> Array | None:
    """Return `column` as an array if it has a numeric or datetime NumPy dtype, else None."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in NUMERIC_KINDS + "M":
        return np.asarray(column)
    return None


def to_arrow_column(column: Any, name: str) -> Any:
    """Return `column` as a `pyarrow.ChunkedArray`, as the Parquet reader would."""
    import pyarrow as pa

    if hasattr(getattr(column, "dtype", None), "freq"):  # a period becomes its start time
        column = getattr(column, "dt", column).to_timestamp()
    array = to_typed_array(column)
    if array is not None:
        column = array.astype(DATE_DTYPE) if array.dtype.kind == "M" else array
    elif getattr(getattr(column, "dtype", None), "kind", "") in ("c", "m", "V"):
        raise SlopelabError(f"{name} must hold numbers, dates or text, not {column.dtype}.")
    try:
        cells = pa.array(column, from_pandas=array is None)
    except pa.ArrowException, TypeError, OverflowError:  # mixed types are converted to strings
        cells = pa.array([None if cell is None or cell != cell else str(cell) for cell in column])
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def check_same_index(X: Any, y: Any, name: str = "y") -> None:
    """Raise an error if the pandas indexes differ, since the pairing of rows is then ambiguous."""
    x_index: Any = getattr(X, "index", None)
    y_index: Any = getattr(y, "index", None)
    if hasattr(x_index, "equals") and hasattr(y_index, "equals") and not x_index.equals(y_index):
        raise SlopelabError(
            f"X and {name} are not aligned: their pandas indexes differ. To pair rows by label, "
            f"pass {name}.loc[X.index]; to pair them by position, pass {name}.to_numpy()."
        )


def _split_columns(data: Any, argument_name: str) -> Any:
    """Return the `NamedColumns.columns` of an array-like that is not a DataFrame."""
    if hasattr(data, "tocsr"):
        return SparseColumns(data.tocsr())
    if not isinstance(getattr(data, "dtype", None), np.dtype | None):
        return [data]  # NumPy would lose its time zone, periods or categories
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    try:
        array = np.asarray(data)
    except ValueError:
        raise SlopelabError(
            f"The rows of {argument_name} differ in length; give each the same columns."
        ) from None
    if array.ndim > 2:
        raise SlopelabError(f"{argument_name} has {array.ndim} dimensions; expected 1 or 2.")
    columns = array.T if array.ndim == 2 else array.reshape(1, -1)
    return columns if array.dtype.kind in NUMERIC_KINDS else list(columns)
