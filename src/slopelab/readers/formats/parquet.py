"""Reader for Parquet files, including the pandas metadata for indexes, categories and periods."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from slopelab.errors import SlopelabError
from slopelab.readers.arrow import ArrowArray
from slopelab.readers.cells import CellBlock, SourceTable, get_read_block_rows
from slopelab.readers.layout.header import ColumnSpec, RawRow, TableLayout, check_column_count

READ_BUFFER_BYTES = 2**20  # an unbuffered read loads a whole row group


def open_parquet(path: Path) -> SourceTable:
    """Open a Parquet file as a table. Named range indexes follow the stored columns."""
    try:
        with pq.ParquetFile(path) as file:
            schema = file.schema_arrow
            row_count = file.metadata.num_rows
        pandas_metadata = schema.pandas_metadata or {}
    except PermissionError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise SlopelabError(f"it is not readable Parquet ({error}). Save it again.") from None
    fields = list(schema)
    check_column_count(len(fields))
    names = [field.name for field in fields]
    categorical_names = {
        column.get("field_name")
        for column in pandas_metadata.get("columns", [])
        if column["pandas_type"] == "categorical"
    }
    range_indexes = _find_range_indexes(pandas_metadata, row_count)
    specs = [
        ColumnSpec(position, (field.name,))
        for position, field in enumerate(fields)
        if not _is_unnamed_integer_index(field)
    ]
    specs += [ColumnSpec(j, (name,)) for j, (name, _) in enumerate(range_indexes, len(names))]

    def extract_column(position: int, batch: pa.Table, rows: slice) -> ArrowArray:
        if position >= len(names):
            index = range_indexes[position - len(names)][1][rows]
            return pa.chunked_array([np.arange(index.start, index.stop, index.step)])
        name = names[position]
        occurrence = names[:position].count(name)  # column names may repeat
        cells = batch.column(batch.schema.get_all_field_indices(name)[occurrence])
        if frequency := _get_period_frequency(fields[position]):
            return _convert_periods_to_timestamps(cells, frequency)
        # Parquet returns a numeric Categorical as numbers, and may dictionary-encode any text.
        if name in categorical_names:
            return cells.dictionary_encode()
        return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells

    def read_columns(positions: list[int], is_verbatim: bool) -> Iterator[CellBlock]:
        stored_names = list(dict.fromkeys(names[j] for j in positions if j < len(names)))
        start = 0
        for batch in _iter_batches(path, stored_names, row_count):
            rows = slice(start, start + len(batch))
            start = rows.stop
            columns = [extract_column(position, batch, rows) for position in positions]
            yield CellBlock(columns, range(1, row_count + 1)[rows])

    def iter_rows() -> Iterator[tuple[int, RawRow]]:
        yield 0, names
        batches = _iter_batches(path, names, row_count)
        rows = (row for batch in batches for row in zip(*batch.columns, strict=True))
        for line, row in enumerate(rows, 1):
            values = [cell.as_py() for cell in row]
            yield line, ["" if value is None else value for value in values]

    text_positions = [
        j for j, field in enumerate(fields) if field.type in ("string", "large_string")
    ]
    layout = TableLayout(
        specs,
        first_data_row=0,
        skipped_rows=0,
        width=len(names),
        decimal=None,
        label_positions=tuple(text_positions[:2]),
    )
    return SourceTable(layout, read_columns, iter_rows, line_count=row_count)


def _iter_batches(path: Path, column_names: list[str], row_count: int) -> Iterator[pa.Table]:
    """Yield at least one batch of the named columns, verifying page checksums."""
    try:
        with pq.ParquetFile(
            path, buffer_size=READ_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        ) as file:
            if not row_count:
                yield file.read(column_names)
            batch_size = get_read_block_rows(len(column_names))
            for batch in file.iter_batches(batch_size, columns=column_names):
                yield pa.Table.from_batches([batch])
    except (pa.ArrowInvalid, OSError) as error:
        cause = " ".join(str(error).split())
        raise SlopelabError(f"it is damaged ({cause}). Copy or save it again.") from None


def _find_range_indexes(pandas_metadata: dict[str, Any], row_count: int) -> list[tuple[str, range]]:
    """Return the name and values of each named RangeIndex, which pandas stores only as metadata."""
    indexes = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in pandas_metadata.get("index_columns", [])
        if isinstance(index, dict) and index["name"]
    }
    # An index of another length is stale: the rows were filtered after it was recorded.
    return [(name, values) for name, values in indexes.items() if len(values) == row_count]


def _is_unnamed_integer_index(field: pa.Field) -> bool:
    return (
        field.name.startswith("__index_level_")
        and field.type == "int64"
        and not _get_period_frequency(field)
    )


def _get_period_frequency(field: pa.Field) -> str | None:
    """Return the frequency of a pandas Period column, or None for any other column."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return field.type.freq
    # Until pandas registers the extension type, only the field's metadata identifies it.
    if (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"]
    return None


def _convert_periods_to_timestamps(cells: ArrowArray, frequency: str) -> ArrowArray:
    import pandas as pd

    ordinals = cells.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
    starts = pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp()
    return pa.chunked_array([pa.array(starts, from_pandas=True)])
