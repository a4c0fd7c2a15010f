"""Tests for reading the inputs of a fitted model."""

import pytest

import slopelab
from tests.readers.support import (
    ROW_COUNT,
    make_sales,
    replace_cells,
    write_file,
)


def test_predict_keeps_a_numeric_training_column_numeric(run_untracked, run_cli):
    model = run_untracked(write_file("x,y\n1,2\n2,4\n3,6\n")).json["model"]
    write_file("x\n" + "".join(f"{week}\n" for week in (202250, 202251, 202252, 202301, 202302)))
    assert "404500" in run_cli("predict", model, "--input", "prices.csv").out


def test_predict_resolves_two_digit_years_from_training_dates(run_untracked, run_cli):
    model = run_untracked(write_file("x,y\nOct-29,0\nNov-29,31\nDec-29,61\n")).json["model"]
    assert "2030-01-01" in run_cli("predict", model, "1 Jan 30").out


def test_predict_matches_a_level_stored_without_its_quote():
    result = slopelab.fit(["TV 24", "TV 27"] * 3, [1.0, 2.0] * 3)
    assert result.predict(['TV 27"']) == pytest.approx([2])


def test_predict_streams_blocks_without_partial_output(run_cli, run_untracked, use_small_blocks):
    replace_cells(make_sales(), 300, "size", None).to_csv("a.csv", index=False)
    model = run_untracked("a.csv", "--x=size", "--x=region", "--y=price").json["model"]
    expected = run_cli("predict", model, "--input", "a.csv")
    use_small_blocks()
    actual = run_cli("predict", model, "--input", "a.csv")
    assert actual == expected
    assert actual.out.count("\n") == ROW_COUNT + 1
    assert "line 302" in actual.err
    replace_cells(make_sales(), 590, "size", "oops").to_csv("a.csv", index=False)
    failed = run_cli("predict", model, "--input", "a.csv")
    assert "line 592" in failed.error
    assert not failed.out
