"""Progress bars, which are imported and shown only for slow work on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from slopelab.data.spool import observe_reads

DISPLAY_DELAY_SECONDS = 1.0


@contextmanager
def track_progress(
    description: str, total: int | None, unit: str, *, absolute: bool = False
) -> Iterator[Callable[[int], None]]:
    """Yield a callback that takes an increment or, if `absolute`, the total completed so far."""
    start_time = time.monotonic()
    completed = 0
    bar: Any = None

    def update_progress(count: int) -> None:
        nonlocal bar, completed
        completed = count if absolute else completed + count
        if bar is not None:
            bar.update(completed - bar.n)
        elif time.monotonic() - start_time > DISPLAY_DELAY_SECONDS and sys.stderr.isatty():
            from tqdm import tqdm

            bar = tqdm(
                desc=description,
                total=total,
                initial=completed,
                unit=unit,
                unit_scale=True,
                leave=False,
            )

    try:
        yield update_progress
    finally:
        if bar is not None:
            bar.close()


@contextmanager
def track_disk_reads() -> Iterator[None]:
    """Show the bytes read from scratch files. The number of passes is not known in advance."""
    with (
        track_progress("reading rows from disk", None, "B") as update_progress,
        observe_reads(update_progress),
    ):
        yield


def track_descent_progress(max_iterations: int) -> AbstractContextManager[Callable[[int], None]]:
    """Return a context manager whose callback takes the current iteration."""
    return track_progress("descending", max_iterations, "step", absolute=True)
