"""Tests for date parsing."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.readers.support import (
    EQUIVALENT_FILES,
    make_date_formatter,
    write_elapsed_days,
    write_file,
)
from tests.support import run_shell


def test_run_rejects_dates_without_a_year_despite_date_order(run_untracked):
    file = write_file("x,y\nJun 01,1\nJun 02,2\nJun 03,4\n")
    assert "may have no year" in run_untracked(file, "--date-order", "mdy").error


@pytest.mark.slow
def test_run_is_independent_of_time_zone_and_locale(run_untracked):
    command = "slopelab run prices.csv --json tracking=none report=false"
    expected = run_untracked(write_file(EQUIVALENT_FILES["Windows euros"])).out
    assert (
        run_shell(command, TZ="Pacific/Kiritimati", LC_ALL="POSIX", PYTHONIOENCODING="ascii")
        == expected
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frequency", "header", "date_format"),
    [
        *(
            ("QS", "x", date_format)
            for date_format in (
                *("Q{q} %Y", "Q{q}-%Y", "Q{q}/%Y", "%Y/Q{q}", "{q}Q%Y", "{q}Q%y", "Q{q} %y"),
                *("Quarter {q} %Y", "%Y{q}", "%Y.{q}", "q{q}%Y"),
            )
        ),
        *(("2QS", "x", date_format) for date_format in ("%YH{h}", "H{h} %Y", "%Y-S{h}")),
        *(
            ("MS", "x", date_format)
            for date_format in ("%YM%m", "%Y-M%m", "%Y M%-m", "%Y %b", "%b%Y", "%b-%y")
        ),
        *(
            ("W-MON", "x", date_format)
            for date_format in (
                "%G-W%V",
                "%GW%V",
                "%G-W%V-1",
                "W%V %G",
                "KW %V/%G",
                "%G%V",
                "%G.%V",
            )
        ),
        ("W-MON", "week", "%G-%V"),
        *(("D", "x", date_format) for date_format in ("%Y%j", "%Y-%j", "%d%b%Y")),
        *(("D", "date", date_format) for date_format in ("%d%m%Y", "%m%d%Y")),
        *(
            ("5h", "x", date_format)
            for date_format in (
                "%Y%m%d%H",
                "%Y%m%d%H%M",
                "%Y%m%d%H%M%S",
                "%Y%m%dT%H%M%S",
                "%Y%m%d %H:%M",
            )
        ),
        ("MS", "Year+Month", "%Y,%b"),
        ("MS", "Month+Year", "%B,%Y"),
        ("MS", "Year+Period", "%Y,M%m"),
        ("QS", "Year+Quarter", "%Y,{q}"),
        ("QS", "Year+Quarter", "%Y,Q{q}"),
        ("W-MON", "Year+Week", "%G,%V"),
        ("D", "Year+DOY", "%Y,%j"),
        ("D", "yr+m+d", "%Y,%-m,%-d"),
        ("D", "Day+Month+Year", "%d,%m,%Y"),
        ("5h", "year+month+day+hour", "%Y,%m,%d,%-H"),
        ("25min", "year+month+day+hour+minute", "%Y,%m,%d,%-H,%-M"),
        ("5h", "Date+Hour", "%Y%m%d,%-H"),
        ("25min", "Date+Time", "%d/%m/%Y,%H.%M.%S"),
        ("25min", "Date+Time", "%m/%d/%Y,%-I:%M %p"),
        ("25min", "Date+Time", "%Y-%m-%d,%-H%M"),
    ],
)
def test_run_parses_date_formats(run_untracked, frequency, header, date_format):
    dates = pd.date_range("1998-12-26", periods=14, freq=frequency)
    file = write_elapsed_days(dates, make_date_formatter(date_format), header.replace("+", ","))
    run = run_untracked(file, "--x", header, "--y", "y").json
    assert run["theta"] == approx([0, 1], abs=1e-7)
    assert run["rows"]["train"] == 14
    assert json.loads(Path(run["model"]).read_text())["model"]["spans"][0]["low"].startswith(
        str(dates[0].date())
    )


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["csv", "named zones", "parquet"])
def test_run_converts_times_with_utc_offsets_to_instants(run_untracked, run_cli, variant):
    times = pd.date_range("2023-10-29", periods=30, freq="10min", tz="Europe/Berlin")
    frame = pd.DataFrame({"t": times, "y": np.arange(30.0)})
    if variant == "parquet":
        file = "a.parquet"
        frame.to_parquet(file)
    else:
        file = "a.csv"
        frame.to_csv(file, index=False, date_format=None if variant == "csv" else "%F %T %Z")
    run = run_untracked(file).json
    assert run["theta"] == approx([0, 144], abs=1e-7)
    equivalent_times = "2023-10-29T12:00Z", "2023-10-29T14:00+02:00", "2023-10-29 13:00"
    rows = run_cli("predict", run["model"], *equivalent_times).out.splitlines()[1:]
    assert [float(row.split()[1]) for row in rows] == approx([84] * 3)
