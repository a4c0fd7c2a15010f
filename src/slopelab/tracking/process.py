"""A subprocess for logging, since MLflow takes seconds to import and is slow to write."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait

from slopelab.experiment.workers import start_workers
from slopelab.tracking import TrackingError


@contextmanager
def start_logging_process(warm_up: Callable[[], object]) -> Iterator[Executor]:
    """Yield a single-process executor that starts by calling `warm_up`.

    The process is terminated when the block exits, even if a task is running.
    """
    # A forked child would inherit open SQLite connections.
    context = multiprocessing.get_context("spawn")
    read_end, write_end = context.Pipe(duplex=False)
    executor = ProcessPoolExecutor(
        1, context, initializer=_initialize_process, initargs=(read_end, gc.get_threshold()[0])
    )
    with executor, read_end, write_end:
        start_workers(lambda: executor.submit(_call_and_discard_result, warm_up))
        yield executor


@contextmanager
def translate_process_errors() -> Iterator[None]:
    """Raise `TrackingError` if the logging process terminates unexpectedly."""
    try:
        yield
    except BrokenExecutor:
        raise TrackingError(
            "The logging process died. Results are kept on disk; `slopelab sync` logs them."
        ) from None


def _call_and_discard_result(function: Callable[[], object]) -> None:
    """Call `function`, whose result may not be picklable."""
    function()


def _initialize_process(read_end: Connection, gc_threshold: int) -> None:
    gc.set_threshold(gc_threshold)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows does not inherit the signal mask
    threading.Thread(target=_exit_on_pipe_close, args=[read_end], daemon=True).start()


def _exit_on_pipe_close(read_end: Connection) -> None:
    """Exit when the parent closes the pipe or is killed, so that no orphan continues logging."""
    wait([read_end])
    os._exit(0)
