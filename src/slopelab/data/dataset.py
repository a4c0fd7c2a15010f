"""A dataset: its rows, and the metadata that every result carries."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from slopelab.data.batch import SharedByBatch
from slopelab.data.blocks import iter_column_blocks
from slopelab.data.column_format import ColumnFormat
from slopelab.data.rows import Rows
from slopelab.diagnostics import Diagnostic, make_diagnostic


@dataclass(frozen=True)
class DroppedRows:
    """The rows of one file that were dropped for one cause."""

    file: str
    count: int
    line_numbers: tuple[int, ...]  # the first thousand
    cause: Diagnostic

    def to_diagnostic(self) -> Diagnostic:
        """Return the diagnostic that reports these rows."""
        return make_diagnostic(
            "rows_dropped",
            file=self.file,
            row_count=self.count,
            line_numbers=self.line_numbers,
            cause=self.cause,
        )


@dataclass(frozen=True)
class DatasetMetadata(SharedByBatch):
    """The provenance and the schema of a dataset."""

    name: str  # as in dataset=NAME
    title: str
    hash: str = ""  # of the parsed values, so re-saving a file does not change it
    row_count: int = 0
    input_names: tuple[str, ...] = ()
    target_name: str = ""
    dropped: tuple[DroppedRows, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    origin: str | None = None  # the date that `elapsed` counts from
    is_simulated_fallback: bool = False  # simulated because the real rows were unavailable
    column_formats: tuple[ColumnFormat, ...] = ()
    role_columns: dict[str, str] = field(default_factory=dict)  # the column name for each role
    group_labels: tuple[str, ...] = ()  # indexed by group code
    # For each `by` column, its value in each group.
    group_keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    currency: str | None = None  # of prices, as their source names it
    formula: str | None = None
    class_labels: tuple[str, ...] = ()  # the labels of y = 0 and y = 1

    def with_group_keys(self, keys: dict[str, tuple[str, ...]]) -> DatasetMetadata:
        """Return a copy with `keys` as `group_keys`, and a unique label for each group."""
        key_tuples = list(zip(*keys.values(), strict=True))
        labels = tuple(map(" / ".join, key_tuples))
        # Values that contain the separator can give two groups the same label.
        if len(set(labels)) < len(key_tuples):
            labels = tuple(map(str, key_tuples))
        return replace(self, group_keys=keys, group_labels=labels)

    def collect_diagnostics(self) -> tuple[Diagnostic, ...]:
        """Return `diagnostics`, followed by one for each entry of `dropped`."""
        return (*self.diagnostics, *(rows.to_diagnostic() for rows in self.dropped))


@dataclass(frozen=True)
class Dataset:
    """A dataset's rows, with its predefined test rows and future rows if it has any."""

    metadata: DatasetMetadata
    rows: Rows
    test: Rows | None
    future: Rows | None = None  # dated rows with a blank y, which give future regressor values


def build_dataset(
    metadata: DatasetMetadata, rows: Rows, test: Rows | None = None, future: Rows | None = None
) -> Dataset:
    """Sort the rows by date, and complete `metadata` with their hash, count and schema."""
    rows = rows.sort_by_date()
    row_count = len(rows)
    if test:
        test = test.sort_by_date()
        row_count += len(test)
    metadata = replace(
        metadata,
        hash=hash_rows(rows, test),
        row_count=row_count,
        input_names=rows.input_names,
        target_name=rows.target_name,
        column_formats=rows.column_formats,
    )
    return Dataset(metadata, rows, test, future)


def hash_rows(rows: Rows, test: Rows | None) -> str:
    """Return the SHA-256 of the levels and the column values of `rows` and `test`."""
    digest = hashlib.sha256()
    for column_format in rows.column_formats:
        if column_format.levels:
            digest.update(repr(column_format.levels).encode())
    for subset in (rows, test):
        if not subset:
            continue
        for column in (*subset.x, subset.y, *subset.role_columns.values()):
            digest.update(f"{column.dtype.kind}{len(column)}".encode())
            for block in iter_column_blocks(column):
                digest.update(np.ascontiguousarray(block).view(np.uint8).data)
    return digest.hexdigest()


def hash_targets(dataset: Dataset) -> str:
    """Hash y, the dates and the role columns, which determine the held-out targets."""

    def drop_non_date_inputs(rows: Rows) -> Rows:
        return replace(rows, x=[] if rows.dates is None else [rows.dates], column_formats=())

    test = drop_non_date_inputs(dataset.test) if dataset.test else None
    return hash_rows(drop_non_date_inputs(dataset.rows), test)
