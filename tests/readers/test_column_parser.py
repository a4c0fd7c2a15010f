"""Tests for the factorization of categorical columns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import slopelab
from tests.readers.support import (
    get_diagnostic_codes,
    make_survey,
    read_frame,
)


@pytest.mark.slow
@given(st.lists(st.from_regex(r"[a-cA-C]{2}\d[x-yX-Y]", fullmatch=True), min_size=2, unique=True))
def test_fit_distinguishes_ids_that_differ_in_case(ids):
    y = np.arange(len(ids), dtype=float)
    assert slopelab.fit(ids * 2, np.tile(y, 2)).predict(ids) == approx(y, abs=1e-6)


@pytest.mark.slow
def test_reader_merges_only_conventional_casings_and_reports_it(run_untracked, run_cli):
    frame = make_survey(0, ["aB3x", "Ab3X", "New York", "New York", "NEW YORK", "new york"])
    assert read_frame(frame, by="label").metadata.group_labels == ("Ab3X", "New York", "aB3x")
    assert len(read_frame(frame, where="label=aB3x").rows) == 10
    assert get_diagnostic_codes(read_frame(frame, x="label").metadata) == ["labels_merged"]
    expected_note = "merged as one level: 'NEW YORK' = 'New York' = 'new york'."
    assert expected_note in run_untracked("a.csv", "--x=x", "--y=y", "--by=label").err
    run = run_untracked("a.csv", "--x=label", "--y=y").json
    assert expected_note in run["notes"][0]
    assert expected_note in slopelab.fit(frame.label, frame.y).notes[0]
    predicted = slopelab.load_model(run["model"]).predict(["aB3x", "Ab3X", "New york"])
    means = frame.y.groupby(frame.label.str.replace("(?i)new york", "NY", regex=True)).mean()
    assert predicted == approx(means[["aB3x", "Ab3X", "NY"]].to_numpy())
    assert "never saw" in run_cli("predict", run["model"], "ab3x").error
