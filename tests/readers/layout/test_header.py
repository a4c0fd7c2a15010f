"""Tests for header detection."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from slopelab.datasets.file import FileSource
from tests.readers.support import (
    count_dropped,
    read_frame,
    write_file,
)


def test_run_and_predict_treat_column_names_as_literal_text(run_untracked, run_cli):
    name = "${oc.env:HOME}, 'a'=b"
    file = write_file(f'"=cmd()","{name}"\n1,2\n2,4\n3,7\n', "a=b ${x}.csv")
    model = run_untracked(file, "--y", name).json["model"]
    assert run_cli("predict", model, "5", "--output", "out.csv").err.startswith(name)
    assert Path("out.csv").read_text().startswith("'=cmd(),")


def test_reader_does_not_treat_early_incomplete_rows_as_a_header():
    Path("a.csv").write_text("k,x,y\n10+,1,2\n10+,,\n1,2,4\n2,3,6\n10+,4,8\n3,5,10\n")
    dataset = FileSource(path="a.csv", x="x", y="y").read_dataset(Path())
    assert (len(dataset.rows), count_dropped(dataset)) == (5, 1)


def test_reader_does_not_split_long_column_names_at_spaces():
    questions = [f"{n} On a scale of 1 to 5 how much do you agree with it" for n in range(91)]
    frame = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (15, 91)), columns=questions)
    assert len(read_frame(frame, x=questions[0], y=questions[90]).rows) == 15


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("preamble", ["", "Source,a census\n"])
@pytest.mark.parametrize(("first_year", "minimum"), [(2000, 1), (2000, 1950), (1851, 1)])
def test_run_selects_columns_whose_names_are_years(
    run_untracked, suffix, preamble, first_year, minimum
):
    rows = "".join(f"{minimum + n},{minimum + 2 * n},{n % 2}\n" for n in range(9))
    Path("a.csv").write_text(f"{preamble}{first_year},2001,2002\n{rows}")
    pd.read_csv("a.csv", names=range(3)).to_excel("a.xlsx", header=False, index=False)
    run = run_untracked(f"a.{suffix}", "--x", first_year, "--y", "2001").json
    assert run["theta"] == approx([-minimum, 2])
    assert run["rows"]["train"] == 9
