"""Tests for the counts and line numbers of dropped rows."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import slopelab
from slopelab.diagnostics import Diagnostic
from tests.readers.support import (
    CLEAN_CSV,
    EXPECTED_THETA,
    get_dropped_lines,
    make_survey,
    read_metadata,
    write_file,
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "marker", ["", ".", "-", "null", "N/A", "NaN", "#N/A", " ", "-999.0", "closed"]
)
def test_reader_drops_a_missing_value_and_records_its_line(run_untracked, marker):
    content = CLEAN_CSV.replace("\n2023-06-05", f"\n\n2023-06-03,{marker}\n2023-06-05")
    run = run_untracked(write_file(content), "--missing=-999", "--missing", "closed").json
    assert run["theta"] == approx(EXPECTED_THETA)
    assert run["rows"]["dropped"] == 1
    assert get_dropped_lines(read_metadata("prices.csv", missing=("-999", "closed"))) == [5]


def test_run_and_fit_count_dropped_rows_for_every_cause(run_untracked):
    frame = make_survey(1, ["a", "b", "c"]).assign(w=np.resize([0, 1, 2, 1], 60))
    Path("a.csv").write_text(frame.to_csv(index=False).replace("\n", "\n\n", 3))
    run = run_untracked("a.csv", "--x=x", "--y=y", "--weights=w", "--where=x>45").json
    expected_count = int(((frame.x > 45) & (frame.w > 0)).sum())
    assert run["rows"] == {"train": expected_count, "test": 0, "dropped": 60 - expected_count}
    metadata = read_metadata("a.csv", x="x", y="y", weights="w", where="x>45")
    assert [record.cause for record in metadata.dropped] == [
        Diagnostic("zero_weight"),
        Diagnostic("condition_failed", {"condition": "x>45"}),
    ]
    result = slopelab.fit(frame[["x", "w"]], frame.y, weights="w", where="x>45")
    assert result.metrics["rows"]["dropped"] == 60 - expected_count
