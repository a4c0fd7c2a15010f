"""Timing commands and calls, and printing each result beside its peer's."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
PEER_DIRECTORY = REPOSITORY_ROOT / "benchmarks" / "peers"
MIN_TARGETED_SECONDS = 0.05  # faster workloads have no target
ENVIRONMENT = {
    "SLOPELAB_OFFLINE": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}
# A child inherits its parent's peak memory, so a small intermediate process measures it.
TIMER_SOURCE = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True, order=True)
class Measurement:
    """A wall time and, if measured, the peak memory."""

    seconds: float
    megabytes: float | None = None

    def __str__(self) -> str:
        duration = (
            f"{self.seconds:.3g} s" if self.seconds >= 0.1 else f"{self.seconds * 1e3:.3g} ms"
        )
        return duration if self.megabytes is None else f"{duration}, {self.megabytes:.0f} MB"


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def time_command(*argv: object, cwd: Path | None = None, repeat: int = 1) -> Measurement:
    """Return the best wall time and that run's peak memory. `cwd` defaults to a new directory."""
    measurements = []
    for _ in range(repeat):
        with create_temporary_directory() as empty_directory:
            completed = subprocess.run(
                [sys.executable, "-c", TIMER_SOURCE, *map(str, argv)],
                cwd=cwd or empty_directory,
                capture_output=True,
                text=True,
            )
        if completed.returncode:
            raise SystemExit(completed.stderr[-3000:])
        seconds, peak = map(float, completed.stdout.split())
        measurements.append(
            Measurement(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))
        )
    return min(measurements)


def time_function(function: Callable[[], object], memory: bool = False) -> Measurement:
    """Return the best time of calls for one second, and of at least three if those take < 5 s."""
    start_time, times = time.perf_counter(), []
    while (elapsed := time.perf_counter() - start_time) < 1 or (len(times) < 3 and elapsed < 5):
        times.append(timeit.timeit(function, number=1))
    if not memory:
        return Measurement(min(times))
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Measurement(min(times), peak / 2**20)


def print_comparison(
    workload: str,
    slopelab_time: Measurement,
    peer: str,
    peer_time: Measurement,
    target: float | None = None,
) -> None:
    """Print a Markdown table row. The ratio is the peer's time divided by slopelab's."""
    ratio = peer_time.seconds / slopelab_time.seconds
    target_text = ""
    if target is not None and slopelab_time.seconds >= MIN_TARGETED_SECONDS:
        target_text = f"{target:.3g}× **missed**" if ratio < target else f"{target:.3g}×"
    ratio_text = f"{ratio:.2f}" if ratio < 10 else f"{ratio:,.0f}"
    print(
        f"| {workload} | {slopelab_time} | {peer} | {peer_time} | {ratio_text}× | {target_text} |",
        flush=True,
    )
