"""Tests for the detection of table boundaries and footnotes."""

import re
from pathlib import Path

import pytest
from pytest import approx

from slopelab.datasets.file import FileSource
from tests.readers.support import (
    count_dropped,
    write_file,
)

SHOPS_CSV = "shop,x,y\nA,1,3\nB,2,5\nC,4,9\nD,8,17\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "content",
    [
        SHOPS_CSV + "TOTAL,15,34\n",
        SHOPS_CSV + ",15,34\n",
        SHOPS_CSV + "\nGrand total,15,34\nAverage,3.75,8.5\n",
        SHOPS_CSV.replace("A,", "All,15,34\nA,"),
        SHOPS_CSV.replace("C,", "North total,3,8\nC,") + "South total,12,26\n",
        SHOPS_CSV.replace("B,", "Total,"),  # a firm of that name
        "id,x,y\n1,1,3\n2,2,5\n3,4,9\n4,8,17\nSum,3.75,34\n",
        "x,y\n1,3\n2,5\n4,9\n8,17\nTotal,34\n",
        "x,y\n1,3\n2,5\n4,9\n8,17\n\nSource: a survey, 2024\n* provisional, see a, b and c\n",
        "a,b,c\n1,2,3\n4,5,6\n7,8,9\n1,2,3\n4,5,6\n\nSecond table\n" + SHOPS_CSV,
        SHOPS_CSV + "\nname,share\nA,0.5\nB,0.5\n",
        "a,b\n" + "10,20\n" * 100_000 + "\n" + SHOPS_CSV,
    ],
    ids=range(12),
)
def test_run_excludes_totals_footnotes_and_other_tables(run_untracked, content):
    run = run_untracked(write_file(content), "--x", "x", "--y", "y").json
    assert run["theta"] == approx([1, 2])
    assert run["rows"]["train"] == 4
    totals = re.findall(r"(?im)^(?:.*total|all|sum|average|),.*(?:34|8|26|8\.5)$", content)
    assert run["rows"]["dropped"] == len(totals)


def test_reader_does_not_start_a_table_at_an_incomplete_row():
    rows = "a,p,1,2\nb,q,2,4\n,,,\nc,p,,\nd,q,3,6\ne,p,4,8\nf,p,5,10\n"
    Path("a.csv").write_text("shop,kind,x,y\n" + rows)
    dataset = FileSource(path="a.csv", x="x", y="y").read_dataset(Path())
    assert (len(dataset.rows), count_dropped(dataset)) == (5, 1)
