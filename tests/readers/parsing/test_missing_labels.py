"""Tests for missing-value markers among labels."""

import pytest

from tests.readers.support import (
    count_dropped,
    make_survey,
    read_frame,
)


@pytest.mark.parametrize(
    ("labels", "is_level"),
    [
        *((labels, True) for labels in ("Na K Ca", "Na Mg Cl SO4", "NA LATAM Europe", "NA US GB")),
        *((labels, True) for labels in ("NA EMEA Asia Africa", "na eu us", "- +", "nat lab lib")),
        *(
            (labels, False)
            for labels in ("NA male female", "NA MALE FEMALE", "NA YES NO", "NA M F")
        ),
        *((labels, False) for labels in ("Na Male Female", "- red blue", "NaN K Ca", "NA K Ca")),
    ],
)
def test_reader_classifies_a_missing_marker_by_the_other_labels(labels, is_level):
    levels = labels.split()
    dataset = read_frame(make_survey(0, levels), x="label")
    assert (levels[0] in dataset.rows.column_formats[0].levels) == is_level
    assert count_dropped(dataset) == (0 if is_level else 60 // len(levels))


def test_run_and_predict_use_the_training_levels(run_untracked, run_cli):
    frame = make_survey(0, ["Na", "K", "Ca"])
    frame.to_csv("a.csv", index=False)
    sodium = frame[frame.label == "Na"]
    sodium.to_csv("new.csv", index=False)
    run = run_untracked("a.csv", "--x=label", "--y=y", "--test=new.csv").json
    assert run["rows"] == {"train": 60, "test": 20, "dropped": 0}
    for arguments in (["Na"], ["--input", "new.csv"]):
        assert f"{sodium.y.mean():.4f}"[:5] in run_cli("predict", run["model"], *arguments).out
