"""`slopelab run -m` beside plain Hydra and MLflow scripts that run the same descents."""

import json
import subprocess
import sys
import time
from typing import Any

import numpy as np

from benchmarks.timing import (
    PEER_DIRECTORY,
    Measurement,
    create_temporary_directory,
    print_comparison,
    time_command,
)

SLOPELAB_COMMAND = "slopelab", "run", "-m"
PEER_COMMAND = sys.executable, PEER_DIRECTORY / "sweep.py"


def build_grid_arguments(low: float, high: float, points: int) -> tuple[str, str]:
    alphas = ",".join(f"{alpha:.6g}" for alpha in np.geomspace(low, high, points // 3))
    return f"alpha={alphas}", "encoding=timestamp,elapsed,ordinal"


def run_benchmarks() -> None:
    small, large = build_grid_arguments(0.001, 0.3, 30), build_grid_arguments(0.003, 1, 300)
    peer_time = time_command(*PEER_COMMAND, "logging=whole", *small)
    print_comparison(
        "30 points",
        time_command(*SLOPELAB_COMMAND, *small, repeat=2),
        "one log_batch of the curve",
        peer_time,
        3,
    )
    peer_time = time_command(*PEER_COMMAND, "logging=thinned", *large, repeat=2)
    slopelab_time = time_command(*SLOPELAB_COMMAND, *large, repeat=2)
    print_comparison("300 points", slopelab_time, "tuned script", peer_time, 2)
    benchmark_adaptive_search()


def time_sweep(*argv: str) -> tuple[Measurement, dict[str, Any]]:
    with create_temporary_directory() as directory:
        start_time = time.perf_counter()
        completed = subprocess.run(
            [*SLOPELAB_COMMAND, "--json", *argv], cwd=directory, capture_output=True, check=True
        )
        return Measurement(time.perf_counter() - start_time), json.loads(completed.stdout)[0]


def benchmark_adaptive_search() -> None:
    def describe_winner(best: dict[str, Any]) -> str:
        return f"validation cost {best['validation_cost']:.7g} in {best['iterations']} steps"

    encodings = "encoding=timestamp,ordinal,extraction,periodic,seasonal"
    common_arguments = "optimizer=batch,momentum", encodings, "tracking=none", "report=false"
    slopelab_time, search_winner = time_sweep(
        "alpha=tag(log,interval(1e-3,2))", "trials=40", *common_arguments
    )
    alphas = ",".join(f"{alpha:.6g}" for alpha in np.geomspace(1e-3, 2, 100))
    peer_time, best = time_sweep(f"alpha={alphas}", *common_arguments)
    print_comparison(
        f"40 trials: {describe_winner(search_winner)}",
        slopelab_time,
        f"1,000 points: {describe_winner(best)}",
        peer_time,
    )


def run_long_benchmarks() -> None:
    base_time = time_command(*SLOPELAB_COMMAND, *build_grid_arguments(0.003, 1, 300))
    scaled_time = Measurement(10 * base_time.seconds, base_time.megabytes)
    with create_temporary_directory() as directory:
        slopelab_time = time_command(
            *SLOPELAB_COMMAND, *build_grid_arguments(0.003, 1, 3000), cwd=directory
        )
        print_comparison("3,000 points", slopelab_time, "10 × 300 points", scaled_time, 1)
        time_command(
            *SLOPELAB_COMMAND, "dataset=book", *build_grid_arguments(0.003, 1, 7002), cwd=directory
        )
        slopelab_time = time_command(
            *SLOPELAB_COMMAND,
            "split=2023-06-22",
            *build_grid_arguments(0.003, 1, 3000),
            cwd=directory,
        )
        print_comparison(
            "3,000 points, on a store of 10,000 runs",
            slopelab_time,
            "10 × 300 points",
            scaled_time,
            1,
        )
