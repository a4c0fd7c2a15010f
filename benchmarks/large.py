"""`slopelab run` on files that it does not hold in memory, beside a script that does."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import (
    PEER_DIRECTORY,
    Measurement,
    create_temporary_directory,
    print_comparison,
    time_command,
)

ROW_GROUP_SIZE = 10**6
MAX_MEGABYTES = 700


def write_rows(path: Path, rows: int, has_dates: bool) -> Path:
    rng = np.random.default_rng(0)
    schema = pa.schema({"x": pa.timestamp("us") if has_dates else pa.float64(), "y": pa.float64()})
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, rows, ROW_GROUP_SIZE):
            seconds = np.arange(start, start + ROW_GROUP_SIZE)
            x = seconds / 1e6 if has_dates else rng.uniform(0, 100, ROW_GROUP_SIZE)
            y = 1500 + 3 * x + rng.normal(0, 5, ROW_GROUP_SIZE)
            dates = np.datetime64("2001-01-01", "us") + seconds.astype("timedelta64[s]")
            writer.write_table(pa.table([dates if has_dates else x, y], schema=schema))
    return path


def run_benchmarks() -> None:
    for style in ("numbers", "ISO dates"):
        with create_temporary_directory() as directory:
            path, measurements = directory / "rows.parquet", []
            for rows in (2 * 10**7, 10**8):
                write_rows(path, rows, has_dates=style != "numbers")
                measurements.append(
                    time_command("slopelab", "run", path, "tracking=none", "report=false")
                )
            smaller_file_time, slopelab_time = measurements
            peer_time = time_command(sys.executable, PEER_DIRECTORY / "fit_file.py", path, style)
        exceeds_limit = (slopelab_time.megabytes or 0) > MAX_MEGABYTES
        workload = f"{rows:,} rows of parquet, {style}"
        memory_note = f" (**over {MAX_MEGABYTES} MB**)" if exceeds_limit else ""
        print_comparison(workload + memory_note, slopelab_time, "script", peer_time, 2)
        print_comparison(
            workload,
            slopelab_time,
            "6 × 20,000,000 rows",
            Measurement(6 * smaller_file_time.seconds),
            1,
        )
