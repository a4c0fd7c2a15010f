"""Append-only columns that spill from memory to a scratch file when they grow large."""

import os
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from slopelab.data.memory import InsufficientResourcesError, check_available_memory

MAX_BUFFERED_BYTES = 3 * 2**26
MAX_READ_ROWS = 2**19  # the longest contiguous read for a sparse selection
MAX_READ_GAP_ROWS = 2**11  # beyond this many rows, two reads are faster than one

_read_observers: list[Callable[[int], None]] = []


class Spool:
    """A buffer of columns by key, which spills to disk above MAX_BUFFERED_BYTES in total."""

    def __init__(self) -> None:
        self._chunks: dict[Hashable, list[Any]] = defaultdict(list)
        self._total_bytes = 0
        self._file: ScratchFile | None = None

    def append(self, key: Hashable, chunk: np.ndarray | range) -> None:
        """Append `chunk` to a column. Consecutive ranges merge into one, which needs no memory."""
        chunks = self._chunks[key]
        if chunks and isinstance(chunks[0], range):
            if isinstance(chunk, range) and chunks[0].stop == chunk.start:
                chunks[0] = range(chunks[0].start, chunk.stop)
                return
            previous_range = chunks.pop()
            for start in range(0, len(previous_range), MAX_READ_ROWS):
                self.append(key, _to_array(previous_range[start : start + MAX_READ_ROWS]))
        elif not chunks and isinstance(chunk, range):
            chunks.append(chunk)
            return
        array = _to_array(chunk)
        chunks.append(array)
        self._total_bytes += array.nbytes
        if self._file is None and self._total_bytes > MAX_BUFFERED_BYTES:
            self._file = ScratchFile()
            for column_chunks in self._chunks.values():
                column_chunks[:] = map(self._file.append_array, column_chunks)
        elif self._file:
            chunks[-1] = self._file.append_array(array)

    def pop_column(self, key: Hashable) -> Any:
        """Remove and return a column: an array, a range, a `DiskColumn`, or None if absent."""
        chunks = self._chunks.pop(key, [None])
        if isinstance(chunks[0], Extent):
            assert self._file
            starts = list(accumulate((chunk.count for chunk in chunks), initial=0))
            return DiskColumn(self._file, chunks, starts, range(starts[-1]))
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)


@contextmanager
def observe_reads(observer: Callable[[int], None]) -> Iterator[None]:
    """Call `observer` with the byte count of each scratch-file read within the context."""
    _read_observers.append(observer)
    try:
        yield
    finally:
        _read_observers.remove(observer)


def _to_array(chunk: np.ndarray | range) -> np.ndarray:
    return np.arange(chunk.start, chunk.stop, chunk.step) if isinstance(chunk, range) else chunk


@dataclass(frozen=True)
class Extent:
    """`count` contiguous values at a byte `offset` in a scratch file."""

    offset: int
    count: int
    dtype: np.dtype


class ScratchFile:
    """An unnamed temporary file, which the system removes however the process ends.

    It is read rather than memory-mapped, because mapped pages count as the process's memory.
    """

    def __init__(self) -> None:
        # /tmp is often a tmpfs, which is held in memory.
        use_var_tmp = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
        self._directory = Path("/var/tmp" if use_var_tmp else tempfile.gettempdir())
        self._file: BinaryIO = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
        self._lock = threading.Lock()
        self._size = 0
        weakref.finalize(self, self._file.close)

    def append_array(self, chunk: np.ndarray | range) -> Extent | range:
        """Append an array to the file and return its extent. A range is returned as is."""
        if isinstance(chunk, range):
            return chunk
        extent = Extent(self._size, len(chunk), chunk.dtype)
        self.write(self._size, chunk)
        self._size += chunk.nbytes
        return extent

    def write(self, offset: int, values: np.ndarray) -> None:
        """Write `values` at the byte `offset`."""
        try:
            with self._lock:
                self._file.seek(offset)
                self._file.write(np.ascontiguousarray(values).view(np.uint8).data)
                self._file.flush()
        except OSError as error:
            raise InsufficientResourcesError(
                f"Cannot write the rows to {self._directory}: {error.strerror}. Free some space "
                "there, or set TMPDIR to a directory on a larger disk."
            ) from None

    def read_into(self, offset: int, values: np.ndarray) -> None:
        """Fill `values` from the byte `offset`."""
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(values.view(np.uint8).data)  # type: ignore[attr-defined]
            for observer in _read_observers:
                observer(values.nbytes)


@dataclass(frozen=True, eq=False)
class DiskColumn:
    """An array-like column in a scratch file. A slice is a view until `np.asarray` reads it."""

    file: ScratchFile
    extents: list[Extent]
    starts: list[int]  # the first row of each extent
    rows: range

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the values."""
        return self.extents[0].dtype

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: Any) -> Any:
        if isinstance(selection, slice):
            return replace(self, rows=self.rows[selection])
        if np.ndim(selection) == 0:
            row = self.rows[selection]
            return self._read_range(row, row + 1)[0]
        return self._read_rows(self._resolve_rows(selection))

    def __setitem__(self, selection: np.ndarray, value: Any) -> None:
        for row in self._resolve_rows(selection).tolist():
            self.file.write(self._locate_row(row)[0], np.array([value], self.dtype))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        check_available_memory(len(self) * self.dtype.itemsize, "This operation")
        rows = self.rows
        is_compact = 0 < rows.step < MAX_READ_GAP_ROWS and len(rows) * rows.step <= MAX_READ_ROWS
        if rows.step == 1 or is_compact:
            stop = rows[-1] + 1 if rows else rows.start
            values = self._read_range(rows.start, stop)[:: rows.step]
        else:
            values = self._read_rows(_to_array(rows))
        return np.ascontiguousarray(values, dtype)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any]]:
        """Pickle the values, since another process cannot open the file."""
        return np.asarray, (np.asarray(self),)

    def _resolve_rows(self, selection: Any) -> np.ndarray:
        """Convert a mask or indices of this view to rows of the stored column."""
        indices = np.asarray(selection)
        if indices.dtype == bool:
            indices = np.flatnonzero(indices)
        indices = np.where(indices < 0, indices + len(self), indices)
        return self.rows.start + self.rows.step * indices

    def _read_rows(self, rows: np.ndarray) -> np.ndarray:
        """Read arbitrary rows, coalescing nearby ones into one read."""
        values = np.empty(len(rows), self.dtype)
        if not len(rows):
            return values
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        is_boundary = (np.diff(rows) > MAX_READ_GAP_ROWS) | (np.diff(rows // MAX_READ_ROWS) > 0)
        boundaries = np.flatnonzero(is_boundary) + 1
        for start, stop in pairwise([0, *boundaries.tolist(), len(rows)]):
            buffer = self._read_range(int(rows[start]), int(rows[stop - 1]) + 1)
            values[order[start:stop]] = buffer[rows[start:stop] - rows[start]]
        return values

    def _read_range(self, start: int, stop: int) -> np.ndarray:
        values = np.empty(stop - start, self.dtype)
        row = start
        while row < stop:
            offset, end = self._locate_row(row)
            self.file.read_into(offset, values[row - start : end - start])
            row = end
        return values

    def _locate_row(self, row: int) -> tuple[int, int]:
        """Return the byte offset of `row`, and the row at which its extent ends."""
        index = bisect_right(self.starts, row) - 1
        relative_offset = (row - self.starts[index]) * self.dtype.itemsize
        return self.extents[index].offset + relative_offset, self.starts[index + 1]
