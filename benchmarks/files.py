"""`slopelab run FILE` beside a pandas and scikit-learn script."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import (
    PEER_DIRECTORY,
    create_temporary_directory,
    print_comparison,
    time_command,
)

MAX_GROUPS_MEGABYTES = 500


def write_rows(path: Path, rows: int, style: str) -> Path:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, rows).round(4)
    frame = pd.DataFrame({"x": x, "y": (1500 + 3 * x + rng.normal(0, 5, rows)).round(4)})
    if style != "numbers":
        frame["x"] = pd.date_range("2001-01-01", periods=rows, freq="min" if rows > 1e4 else "D")
    if style == "US dates and dollars":
        frame["x"] = frame["x"].dt.strftime("%m/%d/%Y")
        frame["y"] = frame["y"].map("${:,.2f}".format)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_parquet(path)
    return path


def benchmark_groups() -> None:
    with create_temporary_directory() as directory:
        path = write_rows(directory / "rows.csv", 36, "ISO dates")
        frame = pd.read_csv(path).merge(pd.DataFrame({"group": range(10_000)}), how="cross")
        frame["y"] += np.random.default_rng(0).normal(0, 5, len(frame)).round(4)
        frame.to_csv(path, index=False)
        argv = "--x=x", "--y=y", "--by=group", "tracking=none", "report=false"
        slopelab_time = time_command("slopelab", "run", path, *argv)
        peer_time = time_command(sys.executable, PEER_DIRECTORY / "fit_file.py", path, "ISO dates")
    exceeds_limit = (slopelab_time.megabytes or 0) > MAX_GROUPS_MEGABYTES
    workload = "10,000 dated groups of 36 rows"
    if exceeds_limit:
        workload += f" (**over {MAX_GROUPS_MEGABYTES} MB**)"
    print_comparison(workload, slopelab_time, "script", peer_time, 10)


def run_benchmarks() -> None:
    cases = [
        (1000, "numbers", "csv", 1.5),
        (1000, "ISO dates", "csv", 1.8),
        (10**7, "numbers", "csv", 2),
        (10**7, "ISO dates", "csv", 2),
        (10**6, "US dates and dollars", "csv", 2),
        (10**7, "ISO dates", "parquet", None),
        (10**5, "ISO dates", "xlsx", None),
    ]
    for rows, style, suffix, target in cases:
        with create_temporary_directory() as directory:
            path, repeat = (
                write_rows(directory / f"rows.{suffix}", rows, style),
                5 if rows < 1e4 else 2,
            )
            slopelab_time = time_command(
                "slopelab", "run", path, "tracking=none", "report=false", repeat=repeat
            )
            peer_time = time_command(
                sys.executable, PEER_DIRECTORY / "fit_file.py", path, style, repeat=repeat
            )
            print_comparison(
                f"{rows:,} rows of {suffix}, {style}", slopelab_time, "script", peer_time, target
            )
    benchmark_groups()
