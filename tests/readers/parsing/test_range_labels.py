"""Tests for range labels such as 18-24."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import slopelab
from slopelab.datasets.file import FileSource
from slopelab.errors import SlopelabError
from slopelab.readers.formats import delimited


def read_values(values, suffix="csv", **options):
    frame = pd.DataFrame({"x": values, "y": np.arange(len(values)) % 7})
    (frame.to_csv if suffix == "csv" else frame.to_excel)(f"a.{suffix}", index=False)
    return FileSource(path=f"a.{suffix}", **(options or {"x": "x", "y": "y"})).read_dataset(Path())


RANGE_LABELS = [
    ("18-24", "25-34", "35-44", "65+"),
    ("18-49", "50+"),
    ("1-5", "6-10", "11-12"),
    ("<18", "18-29", "30-44", "over 44"),
]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "levels",
    [
        (0, 1, 2, "3+"),
        (0, "1+"),
        (1, 2, 3, "4 or more"),
        ("<1", 1, 2, 3),
        (0, 1, 2, "3-5", "6+"),
        ("1960-64", "1965-69", "1970-74", "1975-79"),
        ("1990-94", "1995-99", "2000-04", "2005-09"),
        ("2001-02", "2002-03", "2003-04"),
        ("1998/99", "1999/00", "2000/01"),
        ("0-0.5", "0.5-1", "1-2"),
        ('24"', '27"', '32"'),
        ('24"', "24", 'a "b"', "wide"),
    ],
    ids=str,
)
def test_reader_keeps_labels_as_levels(levels, suffix):
    dataset = read_values(list(levels) * 5, suffix)
    assert set(dataset.rows.column_formats[0].levels) == set(map(str, levels))


def test_reader_finds_an_open_range_in_the_last_block(monkeypatch):
    monkeypatch.setattr(delimited, "READ_BLOCK_BYTES", 900)
    dataset = read_values([0, 1, 2] * 300 + ["3+", 1, 2])
    assert dataset.rows.column_formats[0].levels == ("0", "1", "2", "3+")


@pytest.mark.parametrize("months", [("2001-02", "2001-03", "2001-04"), ("2000-06", "2010-12")])
def test_reader_keeps_months_as_dates(months):
    assert read_values(list(months) * 3).rows.dates is not None


def test_reader_keeps_months_as_dates_above_a_total():
    Path("a.csv").write_text("x,y\n2000-06,3\n2010-12,4\nTotal,7\n")
    assert FileSource(path="a.csv").read_dataset(Path()).rows.dates is not None


@pytest.mark.parametrize(
    "values", [(12, 47, 31, "90+"), (1.5, 2.5, "3+"), ("1960-64", "1962-66", "1964-68")], ids=str
)
def test_reader_rejects_an_ambiguous_range_with_the_category_hint(values):
    with pytest.raises(SlopelabError, match=r"is a range.*C\(x\)"):
        read_values(list(values) * 3)


def test_formula_reads_an_ambiguous_range_as_categories():
    dataset = read_values([12, 47, "90+"] * 3, formula="y ~ C(x)")
    assert dataset.rows.column_formats[0].levels == ("12", "47", "90+")


@pytest.mark.slow
@pytest.mark.parametrize("labels", RANGE_LABELS, ids=lambda labels: labels[-1])
def test_run_fits_range_labels_as_categories(run_untracked, labels):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"band": np.resize(labels, 40), "y": rng.normal(size=40)})
    frame.to_csv("bands.csv", index=False)
    means = frame.groupby("band").y.mean().to_numpy()
    theta = run_untracked("bands.csv", "--x=band", "--y=y").json["theta"]
    assert theta == pytest.approx([means[0], *(means[1:] - means[0])])


@pytest.mark.parametrize("seed", range(12))
def test_fit_does_not_parse_range_labels_as_dates(seed):
    rng = np.random.default_rng(seed)
    bounds = np.cumsum(rng.integers(2, 12, 3 + seed % 4)) * 10 ** (seed % 3)
    gap = seed % 2
    dash = ("-", "–", " - ")[seed % 3]
    labels = [f"{low}{dash}{high - gap}" for low, high in pairwise(bounds)]
    if gap:
        labels.append(f"{bounds[-1]}+")
    frame = pd.DataFrame({"age": np.resize(labels, 40), "x": rng.normal(size=40)})
    names = slopelab.fit(frame, rng.normal(size=40)).feature_names
    assert len(names) == len(labels)
    assert set(names) < {"x", *(f"age={band}" for band in labels)}
