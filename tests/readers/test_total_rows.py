"""Tests for the removal of total rows from a file."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.readers.support import (
    count_dropped,
    make_survey,
    read_frame,
)

RESERVED_LABELS = (
    "average|Avg|mean|Total|all|sum|Overall|grand total|total loss|notes|Source|**|Nan|None"
)
SEEDS = st.integers(0, 2**32)
allow_function_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.slow
@allow_function_fixtures
@given(SEEDS, st.sampled_from(RESERVED_LABELS.split("|")), st.integers(1, 6), st.booleans())
def test_reader_keeps_rows_whose_level_is_a_reserved_label(
    seed, label, other_level_count, is_discrete
):
    frame = make_survey(seed, [label, *"pqrstu"[:other_level_count]], is_discrete=is_discrete)
    for columns, x in ((frame, "x"), (frame, ("x", "label")), (frame[["label", "y"]], "label")):
        assert len(read_frame(columns, x=x).rows) == len(frame)


@pytest.mark.slow
@allow_function_fixtures
@given(SEEDS, st.sampled_from(["Total", "Average"]), st.booleans(), st.booleans())
def test_reader_drops_and_counts_total_rows(seed, label, has_subtotals, is_total_first):
    frame, sections = make_survey(seed, ["poor", "good"]), []
    for section in [frame[:7], frame[7:30], frame[30:]] if has_subtotals else [frame]:
        numbers = section[["x", "y"]].agg("sum" if label == "Total" else "mean").round(2)
        sections += [section, pd.DataFrame([{"label": label, **numbers}])][
            :: -1 if is_total_first else 1
        ]
    dataset = read_frame(pd.concat(sections))
    assert dataset.metadata.hash == read_frame(frame).metadata.hash
    assert count_dropped(dataset) == len(sections) // 2


def test_reader_drops_nested_totals_and_totals_of_filtered_rows():
    frame, sections = make_survey(0, ["poor", "average", "good"], 40), []

    def make_total_row(label, rows):
        return pd.DataFrame([{"label": label, **rows[["x", "y"]].sum()}])

    for region in (frame[:20], frame[20:]):
        for town in (region[:10], region[10:]):
            sections += [town, make_total_row("Town total", town)]
        sections.append(make_total_row("Region total", region))
    table = pd.concat([*sections, make_total_row("Grand total", frame)])
    assert len(read_frame(table).rows) == 40
    dataset = read_frame(table, where="x>50")
    assert len(dataset.rows) == (frame.x > 50).sum() == len(table) - count_dropped(dataset)


def test_reader_keeps_the_middle_level_of_an_ordinal_category():
    frame = pd.DataFrame({"label": ["poor", "average", "good"], "x": [1, 2, 3], "y": [2, 4, 6]})
    assert len(read_frame(frame).rows) == 3


def test_run_rejects_a_label_among_numbers_in_a_row_that_is_not_a_total(run_untracked):
    Path("a.csv").write_text("x,y\n1,3\n2,average\n4,9\n8,17\n")
    assert "line 3, column 'y'" in run_untracked("a.csv").error
    assert run_untracked("a.csv", "--missing=average").json["rows"]["dropped"] == 1
