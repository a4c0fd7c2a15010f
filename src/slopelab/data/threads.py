"""Thread parallelism over rows, and limits on the threads of BLAS."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import iter_slices
from slopelab.data.rows import Rows

PARTITION_COUNT = 4  # fixed, so that the sum does not depend on the machine
MIN_PARALLEL_CELLS = 10**6
MAX_PARALLEL_WIDTH = 256  # on wider blocks, multithreaded BLAS is efficient
_BLAS_LIMIT_LOCK = threading.RLock()  # the BLAS thread limit is process-wide


def sum_over_partitions(function: Callable[[Rows], Array], rows: Rows, width: int) -> Array:
    """Return the sum of `function` over partitions of `rows`, with `width` features.

    Multithreaded BLAS moves each small block between cores, which can double the time. So each
    thread processes its own partition, and BLAS is limited to one thread.
    """
    if width > MAX_PARALLEL_WIDTH:
        return function(rows)
    with limit_blas_threads():
        if len(rows) * width < MIN_PARALLEL_CELLS:
            return function(rows)
        partition_length = math.ceil(len(rows) / PARTITION_COUNT)
        partitions = list(map(rows.take, iter_slices(len(rows), partition_length)))
        partial_sums = map_in_threads(function, partitions, width)
    return sum(partial_sums[1:], partial_sums[0])


def map_in_threads[Block, Result](
    function: Callable[[Block], Result], blocks: Sequence[Block], width: int
) -> list[Result]:
    """Apply `function` in a thread pool to large blocks of rows with `width` features."""
    if len(blocks) < 2 or width > MAX_PARALLEL_WIDTH:
        return list(map(function, blocks))
    from concurrent.futures import ThreadPoolExecutor

    silenced_function = np.errstate(all="ignore")(function)  # the error state is thread-local
    with limit_blas_threads(), ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(silenced_function, blocks))


def limit_blas_threads_for_rows(rows: Rows, width: int) -> AbstractContextManager[None]:
    """Limit BLAS to one thread if `rows` are many, but too narrow to benefit from more."""
    is_beneficial = len(rows) * width >= MIN_PARALLEL_CELLS and width <= MAX_PARALLEL_WIDTH
    return limit_blas_threads() if is_beneficial else nullcontext()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit each loaded BLAS library to one thread within the context."""
    with _BLAS_LIMIT_LOCK, _get_blas_controller("scipy.linalg" in sys.modules).limit(limits=1):
        yield


@cache
def _get_blas_controller(is_scipy_loaded: bool) -> Any:
    """Find the BLAS libraries. SciPy bundles its own, so `is_scipy_loaded` is the cache key."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
