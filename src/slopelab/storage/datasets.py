"""A fetched dataset on disk: its metadata as JSON and its rows as Parquet."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from slopelab.data.arrays import DATE_DTYPE, Array, is_datetime
from slopelab.data.blocks import iter_slices
from slopelab.data.dataset import Dataset, DatasetMetadata, hash_rows
from slopelab.data.rows import Rows, to_role_fields
from slopelab.data.spool import Spool
from slopelab.storage import atomic, documents

METADATA_FILE = "dataset.json"
ROWS_FILE = "rows.parquet"
TEST_FILE = "test.parquet"
FUTURE_FILE = "future.parquet"
ROW_GROUP_CELLS = 2**21  # bounds the memory that one read or write uses


def save_dataset(directory: Path, dataset: Dataset) -> None:
    """Write `dataset` to `directory`, and delete the tables that it does not have."""
    tables = {ROWS_FILE: dataset.rows, TEST_FILE: dataset.test, FUTURE_FILE: dataset.future}
    for file_name, rows in tables.items():
        if rows is None:
            (directory / file_name).unlink(missing_ok=True)
            continue
        with atomic.replace_file(directory / file_name) as temporary_path:
            _write_rows(temporary_path, rows)
    documents.save_document(directory / METADATA_FILE, dataset.metadata)


def load_dataset(directory: Path) -> Dataset:
    """Read what `save_dataset` wrote, and verify the rows against the stored hash."""
    metadata = documents.load_document(directory / METADATA_FILE, DatasetMetadata)
    rows_path = directory / ROWS_FILE
    test_path = directory / TEST_FILE
    future_path = directory / FUTURE_FILE
    try:
        rows = _read_rows(rows_path, metadata)
        test_rows = _read_rows(test_path, metadata) if test_path.exists() else None
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):  # Arrow reports corruption as an OSError without errno
            raise
        raise documents.make_corrupt_file_error(rows_path, " ".join(str(error).split())) from None
    if hash_rows(rows, test_rows) != metadata.hash:
        raise documents.make_corrupt_file_error(rows_path, "its hash differs")
    future_rows = _read_rows(future_path, metadata) if future_path.exists() else None
    return Dataset(metadata, rows, test_rows, future_rows)


def _write_rows(path: Path, rows: Rows) -> None:
    """Write the inputs, the target, the role columns and any line numbers, in that order."""
    line_column = {} if rows.line_numbers is None else {"line": rows.line_numbers}
    names = [*rows.input_names, rows.target_name, *rows.role_columns, *line_column]
    columns = [*rows.x, rows.y, *rows.role_columns.values(), *line_column.values()]

    def build_row_group(row_slice: slice) -> pa.Table:
        return pa.Table.from_arrays([_to_arrow(column[row_slice]) for column in columns], names)

    schema = build_row_group(slice(1)).schema
    with pq.ParquetWriter(path, schema, use_dictionary=False, store_schema=False) as writer:
        for row_slice in iter_slices(len(rows), ROW_GROUP_CELLS // len(names)):
            writer.write_table(build_row_group(row_slice))


def _read_rows(path: Path, metadata: DatasetMetadata) -> Rows:
    spool = Spool()
    with pq.ParquetFile(path, pre_buffer=False) as file:
        column_count = len(file.schema_arrow)
        for batch in file.iter_batches(ROW_GROUP_CELLS // column_count):
            for j, column in enumerate(batch.columns):
                spool.append(j, _to_numpy(column))
    columns = [spool.pop_column(j) for j in range(column_count)]
    input_count = len(metadata.input_names)
    y, *trailing_columns = columns[input_count:]
    role_columns = dict(zip(metadata.role_columns, trailing_columns, strict=False))
    line_numbers = trailing_columns[-1] if len(trailing_columns) > len(role_columns) else None
    return Rows(
        metadata.input_names,
        columns[:input_count],
        metadata.target_name,
        y,
        metadata.column_formats,
        line_numbers,
        **to_role_fields(role_columns),
    )


def _to_arrow(column: Array | range) -> pa.Array:
    """Wrap the column's buffer. `pa.array` imports pandas, which would dominate a small stage."""
    values = np.ascontiguousarray(column)
    if is_datetime(values):
        values = values.astype(DATE_DTYPE, copy=False)
    buffers = [None, pa.py_buffer(values.view(np.uint8))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _to_numpy(column: pa.Array) -> Array:
    if pa.types.is_timestamp(column.type):
        return np.from_dlpack(column.view(pa.int64())).view(f"datetime64[{column.type.unit}]")
    return np.from_dlpack(column)
