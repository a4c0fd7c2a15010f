"""Tests for dates that are stored as numbers."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.readers.support import (
    get_diagnostic_codes,
    make_date_formatter,
    read_metadata,
    write_elapsed_days,
    write_file,
)


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize(
    ("header", "intervals"), [("x", [3600] * 9), ("created_at", [7, 90, 1234])]
)
def test_reader_decodes_unix_times(run_untracked, unit, header, intervals):
    dates = pd.to_datetime(1_700_000_000 + np.cumsum(intervals), unit="s")
    run = run_untracked(
        write_elapsed_days(dates, lambda date: date.value // pd.Timedelta(1, unit).value, header)
    ).json
    assert run["theta"] == approx([0, 1], abs=1e-7)
    assert get_diagnostic_codes(read_metadata("prices.csv")) == ["numeric_dates"]


@pytest.mark.parametrize(
    ("header", "values", "is_reported"),
    [
        ("x", range(2020301, 2020321), True),
        ("x", [*range(2020001, 2020021), *range(2021001, 2021021)], True),
        ("population", range(1_200_000_000, 1_300_000_000, 7_000_000), True),
        ("invoice", range(202301, 202311), False),
        ("salary", range(40_000, 50_000, 1000), False),
    ],
)
def test_reader_keeps_date_like_numbers_as_numbers(run_untracked, header, values, is_reported):
    run = run_untracked(
        write_file(f"{header},y\n" + "".join(f"{x},{2 * x}\n" for x in values))
    ).json
    assert run["theta"][1] == approx(2)
    assert ("possible_dates" in get_diagnostic_codes(read_metadata("prices.csv"))) == is_reported


def test_predict_uses_the_date_format_that_the_header_implied(run_untracked, run_cli):
    for header, date_format, frequency in (("week", "%G%V", "W-MON"), ("month", "%Y%m", "MS")):
        dates = pd.date_range("2023-01-01", periods=9, freq=frequency)
        run = run_untracked(
            write_elapsed_days(dates, make_date_formatter(date_format), header)
        ).json
        assert run["theta"] == approx([0, 1], abs=1e-7)
        assert str(dates[4].date()) in run_cli("predict", run["model"], "202305").out
