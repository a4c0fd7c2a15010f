"""The split into training and test rows."""

import numpy as np

from tests.evaluation.samples import DAYS, NOISE, ROW_COUNT, X, write_csv


def test_split_by_fraction_holds_out_latest_dates(run_untracked):
    order = np.random.default_rng(0).permutation(ROW_COUNT)
    path = write_csv(DAYS[order], NOISE[order])
    by_fraction = run_untracked(path, "split=0.2").json
    by_date = run_untracked(path, f"split={DAYS[162].date()}").json
    assert by_fraction["rows"]["test"] == 41
    assert by_fraction["theta"] == by_date["theta"]


def test_split_by_fraction_accepts_undated_rows(run_untracked):
    metrics = run_untracked(write_csv(X, NOISE), "split=0.2").json
    assert metrics["rows"] == {"train": 162, "test": 41, "dropped": 0}


def test_split_by_date_rejects_undated_rows(run_untracked):
    assert "needs a date column" in run_untracked(write_csv(X, NOISE), "split=2022-01-01").error


def test_split_by_date_rejects_empty_training_set(run_untracked):
    assert "leaves 0 rows" in run_untracked("split=2020-01-01").error
