"""A map over many small tasks that switches to worker processes once it proves to be slow."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any

from slopelab.data.threads import limit_blas_threads

PROBE_SECONDS = 0.3
MIN_PARALLEL_SECONDS = 4.0  # a worker takes about one second to start
MAX_BATCH_SIZE = 50
MAX_WORKERS = 8
IDLE_TIMEOUT_SECONDS = 10  # also ends the workers of a parent that was killed
THREAD_LIMIT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def map_in_workers[Task, Output](
    function: Callable[[Task], Output], tasks: Sequence[Task], *, is_portable: bool
) -> Iterator[Output]:
    """Yield `function(task)` for each task, in order.

    The first tasks are timed in this process. The rest go to workers if they would take more than
    `MIN_PARALLEL_SECONDS` and `is_portable` is true, meaning that a worker can unpickle them.
    """
    is_daemon = multiprocessing.current_process().daemon  # a daemon cannot start child processes
    may_parallelise = is_portable and not is_daemon and (os.cpu_count() or 1) > 1
    with limit_blas_threads():
        elapsed_seconds = 0.0
        for index, task in enumerate(tasks):
            if may_parallelise and elapsed_seconds > PROBE_SECONDS:
                remaining_seconds = elapsed_seconds / (index - 1) * (len(tasks) - index)
                if remaining_seconds > MIN_PARALLEL_SECONDS:
                    yield from _map_in_process_pool(function, tasks[index:])
                    return
                may_parallelise = False
            start_time = time.perf_counter()
            yield function(task)
            if index > 0:  # the first task's time includes imports
                elapsed_seconds += time.perf_counter() - start_time


def _map_in_process_pool[Task, Output](
    function: Callable[[Task], Output], tasks: Sequence[Task]
) -> Iterator[Output]:
    """Map over `tasks` in batches, with a private executor.

    `joblib.Parallel` shares one per process, and reconfiguring it deadlocks while the caller is
    consuming a `Parallel(return_as="generator")`.
    """
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    worker_count = min(cpu_count(), MAX_WORKERS)
    if worker_count == 1:
        yield from map(function, tasks)
        return
    batch_size = min(MAX_BATCH_SIZE, len(tasks) // (4 * worker_count) + 1)
    environment = dict.fromkeys(THREAD_LIMIT_VARIABLES, "1")
    executor = ProcessPoolExecutor(worker_count, timeout=IDLE_TIMEOUT_SECONDS, env=environment)
    try:
        start_workers(lambda: executor.submit(int))
        # executor.map cancels its futures on an error, which crashes loky's shutdown.
        batches = batched(tasks, batch_size, strict=False)
        futures = [executor.submit(_map_batch, function, batch) for batch in batches]
        for future in futures:
            yield from future.result()
    finally:
        executor.shutdown(kill_workers=True)


def _map_batch[Task, Output](
    function: Callable[[Task], Output], tasks: Sequence[Task]
) -> list[Output]:
    return [function(task) for task in tasks]


def start_pool(pool: Any) -> None:
    """Start the workers of a `joblib.Parallel`. A later pool with the same options reuses them."""
    from joblib import delayed

    with pool:  # entered first, since joblib unblocks SIGINT when it starts its resource tracker
        start_workers(lambda: list(pool([delayed(int)()])))


def start_workers(start: Callable[[], object]) -> None:
    """Call `start` with SIGINT blocked, so that only the parent process handles Ctrl-C.

    An initializer would run too late: SIGINT during a worker's imports prints a traceback. So does
    an interrupted start, which calling `start` on a separate thread prevents.
    """
    with ThreadPoolExecutor(1) as executor:
        if sys.platform != "win32":
            executor.submit(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGINT])
        executor.submit(start).result()
