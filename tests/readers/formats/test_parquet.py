"""Tests for Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pytest import approx

from slopelab.datasets.examples import Simulated
from slopelab.errors import SlopelabError
from slopelab.storage.datasets import load_dataset, save_dataset


def test_run_reads_duplicate_names_indexes_and_float32_sentinels(run_untracked):
    pq.write_table(pa.table([[1, 2, 3], [5, 1, 9], [3, 5, 7]], ["x", "y", "y"]), "a.parquet")
    assert run_untracked("a.parquet", "--x", "x", "--y", "3").json["theta"] == approx([1, 2])
    assert "several columns match" in run_untracked("a.parquet", "--x", "x", "--y", "y").error
    y = np.float32([21, -999.9, 29, 33])
    pd.DataFrame({"y": y}, pd.RangeIndex(10, 18, 2, name="step")).to_parquet("a.parquet")
    assert run_untracked("a.parquet", "--x", "step", "--missing=-999.9").json["theta"] == approx(
        [1, 2]
    )
    quarters = pd.period_range("2023Q1", periods=3, freq="Q")
    pd.DataFrame({"y": [0, 90, 181]}, quarters).to_parquet("a.parquet")
    assert run_untracked("a.parquet").json["theta"] == approx([0, 1], abs=1e-7)


def test_load_dataset_rejects_a_corrupt_parquet_file():
    save_dataset(Path("raw"), Simulated().load(None))
    rows = Path("raw/rows.parquet")
    rows.write_bytes(b"PAR1" + bytes(40) + rows.read_bytes()[44:])
    with pytest.raises(SlopelabError, match="is damaged"):
        load_dataset(Path("raw"))


def test_run_ignores_a_stale_range_index(run_untracked):
    frame = pd.DataFrame({"y": np.arange(0.0, 40, 2)}, pd.RangeIndex(20, name="step"))
    table = pa.Table.from_pandas(frame)
    pq.write_table(table.filter(pc.field("y") > 9), "a.parquet")
    assert "no column 'step'" in run_untracked("a.parquet", "--x=step", "--y=y").error


def test_run_rejects_a_page_with_an_invalid_checksum(run_untracked):
    table = pa.table({"x": np.arange(99.0), "y": np.arange(99.0) + 0.5})
    pq.write_table(table, "a.parquet", compression="none", write_page_checksum=True)
    assert run_untracked("a.parquet").json["theta"] == approx([0.5, 1])
    content = bytearray(Path("a.parquet").read_bytes())
    content[content.index(np.float64(50.5).tobytes()) + 6] ^= 1
    Path("a.parquet").write_bytes(content)
    error = run_untracked("a.parquet").error
    assert "damaged" in error
    assert "checksum" in error
