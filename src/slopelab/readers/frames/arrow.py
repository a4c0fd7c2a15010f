"""Conversion of Polars, PyArrow and other Arrow PyCapsule producers to pandas."""

import re
from typing import Any

from slopelab.errors import SlopelabError

# pyarrow.Table.from_pandas stores an unnamed index under such a column name.
PANDAS_INDEX_COLUMN = re.compile(r"__index_level_\d+__")


def convert_arrow(data: Any) -> Any:
    """Return an Arrow table as a DataFrame, an Arrow array as a Series, and other data unchanged.

    Contiguous numeric columns without nulls are not copied. A stream can be converted only once.
    """
    data_type = type(data)  # a DataFrame instance would also expose its columns as attributes
    if hasattr(data_type, "iloc"):  # pandas implements the protocol too
        return data
    is_stream = hasattr(data_type, "__arrow_c_stream__")
    if not (is_stream or hasattr(data_type, "__arrow_c_array__")):
        if hasattr(data_type, "collect"):
            raise SlopelabError(
                f"A {data_type.__name__} is not evaluated yet. Pass the result of its collect()."
            )
        return data
    import pyarrow as pa

    try:
        array = pa.chunked_array(data if is_stream else [pa.array(data)])
        if pa.types.is_struct(array.type):  # the protocol's representation of a table
            return _convert_table(array)
        return _convert_column(array).rename(getattr(data, "name", None) or None)
    except (pa.ArrowException, ValueError) as error:
        raise SlopelabError(
            f"The {data_type.__name__} cannot be read through Arrow ({error}). Cast each column "
            "to a numeric type of at most 64 bits, or to a date or string type."
        ) from None


def _convert_table(table: Any) -> Any:
    import pandas as pd

    columns = {index: _convert_column(column) for index, column in enumerate(table.flatten())}
    frame = pd.DataFrame(columns, copy=False)
    frame.columns = table.type.names  # these may repeat, so they cannot be dict keys
    index_names = [name for name in table.type.names if PANDAS_INDEX_COLUMN.fullmatch(name)]
    if index_names:
        return frame.set_index(index_names).rename_axis([None] * len(index_names))
    return frame


def _convert_column(column: Any) -> Any:
    import pandas as pd
    import pyarrow as pa

    # to_pandas would round these integers to floats, and create a Python object for other values.
    is_exact = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
    is_boxed = pa.types.is_decimal(column.type) or pa.types.is_nested(column.type)
    if is_boxed or (is_exact and column.null_count):
        return pd.Series(pd.arrays.ArrowExtensionArray(column), copy=False)
    return column.to_pandas(date_as_object=False)
