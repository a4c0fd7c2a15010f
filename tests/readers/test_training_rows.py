"""Tests for reading training and test files end to end."""

import csv
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from pytest import approx

from slopelab.data import memory
from tests.readers.support import (
    CLEAN_CSV,
    format_prices_csv,
    make_sales,
    replace_cells,
    write_file,
)
from tests.support import REPOSITORY_ROOT

INVALID_FILES = {
    "it is empty": "",
    "binary": bytes(range(256)) * 20,
    "no rows of numbers": "x,y\n",
    "1 usable row": "x,y\n1,2\n",
    "'x' is constant": "x,y\n1,2\n1,3\n",
    "'y' is constant": "x,y\n1,2\n3,2\n",
    "'x' holds text such as 'red'": "x,y\nred,2\nblue,3\n",
    "'y' has no values": "x,y\n1,\n2,\n",
    "one column": "x\n1\n2\n",
    "--x and --y: 1 'a', 2 'b', 3 'c'": "a,b,c\n1,2,3\n4,5,7\n",
    "line 2, column 'Close': 'about 1180.5'": CLEAN_CSV.replace("1180.5", "about 1180.5"),
    "line 1, column 'column 2': 'oops'": format_prices_csv(head="").replace("1180.5", "oops"),
    "line 4, column 'Close': '#DIV/0!'": CLEAN_CSV.replace("979.75", "#DIV/0!"),
    "line 4, column 'Close': 'inf' is infinite": CLEAN_CSV.replace("979.75", "inf"),
    "line 8, column 'Date': 'Jnue'": format_prices_csv(tail="Jnue,1200\n"),
    "same header starts at line 8": CLEAN_CSV + "\n" + CLEAN_CSV,
    "'20230631' is not a YYYYMMDD": "date,y\n"
    + "".join(f"{20230600 + d},{d}\n" for d in range(9, 32)),
    "line 7, column 'Date': '2023-06-31'": CLEAN_CSV.replace("06-22", "06-31"),
    "'06/22/2023' is not a date like the others": format_prices_csv("%d/%m/%Y").replace(
        "22/06", "06/22"
    ),
    "'€3' is not a number like": "x,y\n1,$1\n2,$2\n3,€3\n",
    "'0.03' has no % sign": "x,y\n1,1%\n2,2%\n3,0.03\n",
    "line 4 has 3 fields": CLEAN_CSV.replace("979.75", "1,979.75"),
    "header has 2 columns but its rows have 3": format_prices_csv(
        number=lambda p: str(p).replace(".", ",")
    ),
    "line 3 has a stray or unclosed quote": CLEAN_CSV.replace("1181.25", '"1181.25'),
    "'Jun 01' may have no year": "x,y\nJun 01,1\nJun 02,2\nJun 03,4\n",
    "'y' holds dates": "x,y\n2023-01-01,2023-01-01\n2023-01-02,2023-01-05\n",
}


@pytest.mark.slow
def test_run_matches_expected_theta_on_reference_files(run_untracked, reference_directory):
    with (reference_directory / "expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert len(rows) > 10
    for row in rows:
        run = run_untracked(reference_directory / row["file"], *shlex.split(row["arguments"])).json
        assert run["rows"]["train"] == int(row["rows"]), row
        assert run["theta"] == approx([float(token) for token in row["theta"].split()], rel=2e-9), (
            row
        )


def test_run_reads_the_test_file_in_the_training_dialect(run_untracked):
    write_file("x\ty\n13/01/2024\t1.000,5\n14/01/2024\t1.001,5\n")
    run = run_untracked(
        "prices.csv", "--test", write_file("x\ty\n01/02/2024\t1.020\n", "test.csv")
    ).json
    assert run["test"]["mae"] == approx(0.5)


@pytest.mark.slow
@pytest.mark.parametrize("message", INVALID_FILES)
def test_run_reports_an_invalid_file_in_one_line(run_untracked, message):
    assert message in run_untracked(write_file(INVALID_FILES[message])).error
    assert not Path("runs").exists()


@pytest.mark.slow
def test_run_matches_expected_theta_on_awkward_files(run_untracked):
    with (REPOSITORY_ROOT / "tests/readers/awkward/expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == 19
    for row in rows:
        run = run_untracked(
            REPOSITORY_ROOT / "tests/readers/awkward" / row["file"], *shlex.split(row["arguments"])
        ).json
        assert run["rows"]["train"] == int(row["rows"]), row
        assert run["theta"] == approx([float(token) for token in row["theta"].split()], rel=2e-9), (
            row
        )
        if row["next"]:
            assert run["forecast"]["x"] == row["next"]


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["loss=huber", "loss=quantile", "optimizer=sgd"])
def test_run_checks_memory_before_reading_rows(run_untracked, monkeypatch, setting):
    replace_cells(make_sales().astype(str), 590, "size", "oops").to_parquet("a.parquet")
    monkeypatch.setattr(memory, "MIN_CHECKED_BYTES", 0)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10_000))
    error = run_untracked("a.parquet", "--x=size", "--y=price", setting).error
    assert f"{setting} must hold the rows in memory" in error
