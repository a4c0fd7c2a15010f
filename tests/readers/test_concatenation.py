"""Tests for reading several files as one table."""

import json
import shutil
from pathlib import Path

import pytest

from slopelab.data.dataset import DroppedRows
from slopelab.datasets.file import FileSource
from slopelab.diagnostics import Diagnostic
from tests.readers.support import (
    SIZE_COLUMNS,
    make_sales,
    replace_cells,
)
from tests.support import REPOSITORY_ROOT


def write_partitions(frame, directory="parts"):
    Path(directory).mkdir(parents=True)
    frame[:200].to_csv(f"{directory}/part-2.csv", index=False)
    frame[200:400].iloc[:, ::-1].to_csv(f"{directory}/part-10.csv", index=False)
    frame[400:].to_parquet(f"{directory}/part-11.parquet", index=False)


@pytest.mark.parametrize("path", ["parts", "parts/part-*", "**/part-*"])
def test_reader_concatenates_a_directory_or_glob(path):
    frame = make_sales()
    frame.loc[203, "size"] = None
    frame.to_csv("whole.csv", index=False)
    write_partitions(frame)
    Path("parts/_metadata.csv").write_text("not rows")
    actual, expected = (
        FileSource(path=source_path, **SIZE_COLUMNS).read_dataset(Path()).metadata
        for source_path in (path, "whole.csv")
    )
    assert actual.hash == expected.hash
    assert DroppedRows("part-10.csv", 1, (5,), Diagnostic("missing_value")) in actual.dropped


def test_run_names_the_file_that_has_an_error(run_untracked):
    write_partitions(replace_cells(make_sales().astype(str), 203, "size", "oops"))
    assert (
        "line 5 of part-10.csv, column 'size'"
        in run_untracked("parts", "--x=size", "--y=price").error
    )
    make_sales().drop(columns="size").to_csv("parts/part-10.csv", index=False)
    assert (
        "part-10.csv: it has no column 'size'"
        in run_untracked("parts", "--x=size", "--y=price").error
    )


@pytest.mark.slow
def test_pipeline_reads_a_glob_and_detects_a_new_file(run_cli, run_untracked, use_small_blocks):
    write_partitions(make_sales(), "data/external/parts")
    shutil.copy(REPOSITORY_ROOT / "dvc.yaml", ".")
    path = "data/external/parts/*.csv"
    entry = f"dataset: file, dataset.path: '{path}', dataset.x: size, dataset.y: price"
    Path("params.yaml").write_text(f"experiments:\n  a: {{{entry}, tracking: none, report: false}}")
    expected = run_untracked(path, "--x=size", "--y=price").json["theta"]
    use_small_blocks()
    for stage in ("configure", "fetch a", "features a", "train a", "evaluate a"):
        assert run_cli("stage", *stage.split()).code == 0
    assert json.loads(Path("results/a/metrics.json").read_text())["theta"] == expected
    initial_plan = Path("data/settings/a/fetch.json").read_text()
    make_sales().to_csv("data/external/parts/new.csv", index=False)
    run_cli("stage", "configure")
    assert Path("data/settings/a/fetch.json").read_text() != initial_plan
