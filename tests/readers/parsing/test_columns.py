"""Tests for type inference and parsing of a column."""

from pathlib import Path

import pytest
from pytest import approx

from tests.readers.support import (
    read_metadata,
    write_file,
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "slope"),
    [
        ("x,y\n2023-01,0\n2023-02,31\n2023-03,59\n", 1),
        ("x,y\nJan 2023,0\nFeb 2023,31\nMar 2023,59\n", 1),
        ("x,y\n01/2023,0\n02/2023,31\n03/2023,59\n", 1),
        ("x,y\n1/13/2023 12:00 AM,0\n1/13/2023 12:00 PM,12\n1/13/2023 11:00 PM,23\n", 24),
        ('x,y\n1,"($1,000.50)"\n2,$0\n3,"$1,000.50"\n', 1000.5),
        ("x,y\n1,−5\n2,-3\n3,−1\n", 2),
        ("x,y\n1,1.125\n2,2.125\n", 1),
        ('x,y\n0.5,"1,000"\n1.5,"3,000"\n', 2000),
        ("x;y\n0,5;1.000\n1,5;3.000\n", 2000),
        ("y,x\n2,1\n4,2\n", 2),
        ("x,y\n1.2,1\n2.2,2\n3.2,3\n", 1),
        ("x,y\n1.2001,1\n1.2002,2\n1.2003,3\n", 10_000),
        ("x;y\n12.2022;0\n01.2023;31\n02.2023;62\n", 1),
        ("x,y\n2022.12,0\n2023.01,31\n2023.02,62\n", 1),
        ("x,y\n202212,0\n202301,31\n202302,62\n", 1),
        ("x,y\n2022-Q4,0\n2023Q1,92\n2023 Q2,182\n", 1),
        ("x,y\nNov-68,0\nDec-68,30\nJan-69,61\n", 1),
        ("x,y\n31/12/68,0\n01/01/69,1\n02/01/69,2\n", 1),
        ("2022,2023\n100,120\n200,240\n300,360\n", 1.2),
        ("2022,2000\n2023,5000\n2024,8000\n", 3000),
        ('"Area\n(m2)",Price\n1,2\n2,4\n', 2),
    ],
)
def test_run_parses_number_and_date_formats(run_untracked, content, slope):
    assert run_untracked(write_file(content)).json["theta"][1] == approx(slope)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "option", "slopes"),
    [
        ("x,y\n01/01/2024,0\n01/02/2024,31\n", "--date-order", {"dmy": 1, "mdy": 31}),
        ("x,y\n23/06/01,0\n23/06/02,365\n", "--date-order", {"dmy": 1, "ymd": 365}),
        ("x,y\n21-01-01,0\n22-01-01,365\n", "--date-order", {"dmy": 365, "ymd": 1}),
        ('x,y\n1,"1,234"\n2,"2,234"\n', "--decimal", {"point": 1000, "comma": 1}),
        ("x;y\n1;1.234\n2;2.234\n", "--decimal", {"point": 1, "comma": 1000}),
    ],
)
def test_run_rejects_an_ambiguous_column_unless_an_option_resolves_it(
    run_untracked, content, option, slopes
):
    assert option in run_untracked(write_file(content)).error
    for value, slope in slopes.items():
        assert run_untracked("prices.csv", option, value).json["theta"][1] == approx(slope)


def test_reader_strips_enclosing_quotes_after_a_space():
    Path("a.csv").write_text("y, x\n" + '1, "a"\n2, "b"\n' * 3)
    assert read_metadata("a.csv", x="x", y="y").column_formats[0].levels == ("a", "b")
