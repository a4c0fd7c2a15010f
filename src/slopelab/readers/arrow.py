"""Conversions and chunked operations on Arrow arrays.

`pa.array` and `Array.to_numpy` import pandas, which takes longer than a small run. The conversions
here use the underlying buffers instead.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slopelab.data.arrays import Array

type ArrowArray = Any  # pa.Array or pa.ChunkedArray
HEAD_SEARCH_ROWS = 2**12
MIN_PARALLEL_ROWS = 2**12


def build_string_array(cells: Sequence[str]) -> ArrowArray:
    """Return `cells` as an Arrow string array in which empty strings are null."""
    encoded = list(map(str.encode, cells))
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    validity = np.packbits(np.diff(offsets) > 0, bitorder="little")
    return pa.StringArray.from_buffers(
        len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)), pa.py_buffer(validity)
    )


def mask_with_null(array: ArrowArray, mask: Array) -> ArrowArray:
    """Return `array` with null wherever `mask` is true."""
    if not mask.any():
        return array
    return pc.if_else(to_arrow_mask(mask), pa.scalar(None, array.type), array)


def to_numpy(values: ArrowArray, dtype: Any) -> Array:
    """Convert an Arrow array of 8-byte values to NumPy, with NaN or NaT for nulls."""
    array = np.frombuffer(values.buffers()[1] or b"", dtype, len(values), values.offset * 8)
    if values.null_count:
        array = array.copy()
        array[to_numpy_mask(values.is_null())] = None
    return array


def to_arrow_mask(mask: Array) -> ArrowArray:
    """Convert a NumPy boolean array to Arrow."""
    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return pa.BooleanArray.from_buffers(pa.bool_(), len(mask), [None, bits])


def to_numpy_mask(mask: ArrowArray) -> Array:
    """Convert an Arrow boolean array without nulls to NumPy."""
    return np.from_dlpack(mask.cast(pa.uint8())).astype(bool)


def find_matches(text: ArrowArray, pattern: str, invert: bool = False) -> Array:
    """Return the indices of the non-null cells that match `pattern`, or do not if `invert`."""

    def search_chunk(start: int, chunk: ArrowArray) -> Array:
        mask = pc.match_substring_regex(chunk, pattern)
        if invert:
            mask = pc.invert(mask)
        indices = pc.indices_nonzero(mask) if len(chunk) else []
        return start + to_numpy(indices, np.int64) if len(indices) else np.empty(0, int)

    return np.concatenate([np.empty(0, int), *map_chunks(search_chunk, text)])


def find_first_match(text: ArrowArray, pattern: str, invert: bool = False) -> int | None:
    """Return the first index that `find_matches` would return, or None."""
    # A match is usually in the first rows, so those are searched before the whole array.
    search_scopes = [text[:HEAD_SEARCH_ROWS], text] if len(text) > HEAD_SEARCH_ROWS else [text]
    for scope in search_scopes:
        indices = find_matches(scope, pattern, invert)
        if len(indices):
            return int(indices[0])
    return None


def convert_chunks(
    array: ArrowArray, dtype: Any, convert: Callable[[ArrowArray], ArrowArray]
) -> Array:
    """Apply `convert` to each chunk and collect a NumPy array, without copying all of `array`."""
    converted = np.empty(len(array), dtype)

    def store_chunk(start: int, chunk: ArrowArray) -> None:
        converted[start : start + len(chunk)] = to_numpy(convert(chunk), dtype)

    map_chunks(store_chunk, array)
    return converted


def map_chunks[T](function: Callable[[int, ArrowArray], T], array: ArrowArray) -> list[T]:
    """Return `function(start_row, chunk)` for each chunk, in threads: Arrow releases the GIL."""
    chunks = getattr(array, "chunks", [array])
    if len(chunks) == 1:
        return [function(0, chunks[0])]
    if chunks and len(array) < MIN_PARALLEL_ROWS:
        return [function(0, array.combine_chunks())]
    starts = accumulate(map(len, chunks), initial=0)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(function, starts, chunks))
