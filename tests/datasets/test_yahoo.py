"""The Yahoo source, with yfinance connected to a fake transport."""

import sys
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from pytest import approx

from slopelab.datasets.yahoo import Yahoo
from tests.datasets.responses import JUNE_CLOSES, YAHOO_OVERRIDES
from tests.fakes import (
    LOGIN_PAGE,
    make_chart_response,
)
from tests.support import run_shell

INVALID_CHARTS = {
    **{str(status): status for status in (401, 403, 404, 429, 500)},
    "empty body": b"",
    "no rows": make_chart_response({}),
    "truncated": make_chart_response(JUNE_CLOSES)[:900],
    "html": LOGIN_PAGE,
    "timeout": "timeout",
    "unreachable": "unreachable",
    "half the month": make_chart_response(dict(list(JUNE_CLOSES.items())[:9])),
    "mostly null": make_chart_response(JUNE_CLOSES | dict.fromkeys(list(JUNE_CLOSES)[3:-3])),
}


def test_yahoo_returns_exact_unadjusted_closes(run_untracked, yahoo):
    yahoo.replies = [make_chart_response(JUNE_CLOSES)]
    run = run_untracked(*YAHOO_OVERRIDES, "split=2023-06-23").json
    assert (run["dataset"], run["rows"]["test"]) == ("yahoo", 6)
    assert "/MSFT" in yahoo.chart_urls[0]
    assert run["test_cost"] == approx(2.651541061, abs=1e-9)


def test_yahoo_parses_recorded_response(run_untracked, yahoo, reference_directory):
    yahoo.replies = [
        (reference_directory / "yahoo-chart-json/history_chart_AAPL.json").read_bytes()
    ]
    run = run_untracked("dataset=yahoo", "dataset.start=2025-04-30", "dataset.end=2025-10-29").json
    assert run["status"] == "converged"
    assert 120 < run["rows"]["train"] < 130


@pytest.mark.slow
@pytest.mark.parametrize("failure", INVALID_CHARTS)
def test_yahoo_rejects_invalid_response(run_untracked, yahoo, failure):
    yahoo.replies = [INVALID_CHARTS[failure]]
    error = run_untracked(*YAHOO_OVERRIDES).error
    assert "Yahoo" in error
    assert not failure.isdigit() or f"HTTP {failure}" in error
    assert 1 <= len(yahoo.chart_urls) <= 6
    assert not Path("runs").exists()
    yahoo.replies = [make_chart_response(JUNE_CLOSES)]
    assert run_untracked(*YAHOO_OVERRIDES).json["rows"]["train"] == 21


@pytest.mark.slow
def test_yahoo_tolerates_unresponsive_cookie_host(run_untracked, yahoo):
    yahoo.replies = [500, make_chart_response(JUNE_CLOSES)]  # an error renews the cookie
    yahoo.is_cookie_host_unresponsive = True
    assert run_untracked(*YAHOO_OVERRIDES, "dataset.timeout=0.3").json["rows"]["train"] == 21


def test_yahoo_reports_late_listing_without_connection_hint(run_untracked, yahoo):
    yahoo.replies = [make_chart_response(dict(list(JUNE_CLOSES.items())[12:]))]
    error = run_untracked(*YAHOO_OVERRIDES).error
    assert "listed" in error
    assert "2023-06-20" in error
    assert "connection" not in error


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME sets the cache directory")
def test_yahoo_reports_corrupt_cache_without_connection_hint(online, tmp_path):
    Path("py-yfinance").mkdir()
    Path("py-yfinance/tkr-tz.db").write_text("not a database" * 100)  # read before any request
    output = run_shell("slopelab run dataset=yahoo", should_fail=True, XDG_CACHE_HOME=str(tmp_path))
    assert f"{tmp_path}/py-yfinance is damaged" in output
    assert "connection" not in output


def test_yahoo_drops_null_close_and_preserves_small_prices(run_untracked, yahoo):
    closes = {day: close / 1500 for day, close in JUNE_CLOSES.items()} | {"2023-06-26": None}
    yahoo.replies = [make_chart_response(closes)]
    run = run_untracked(*YAHOO_OVERRIDES, "split=2023-06-23").json
    assert run["rows"]["test"] == 5
    assert "no close: 2023-06-26" in run["notes"][0]
    assert run["train_cost"] * 1500**2 == approx(0.985763762, rel=1e-4)


@pytest.mark.parametrize(("hours_to_close", "is_closed"), [(1, False), (-1, True)])
def test_yahoo_drops_current_day_until_market_closes(yahoo, hours_to_close, is_closed):
    now = datetime.now(ZoneInfo("America/New_York"))
    days = [str(day.date()) for day in pd.date_range(end=now.date(), periods=9)]
    start = int(now.replace(hour=0, minute=0, second=0).timestamp())
    end = int(now.timestamp()) + 3600 * hours_to_close
    hours = {"timezone": "EDT", "start": start, "end": end, "gmtoffset": -14400}
    periods = dict.fromkeys(["pre", "regular", "post"], hours)
    yahoo.replies = [make_chart_response(dict.fromkeys(days, 5.0), currentTradingPeriod=periods)]
    metadata = Yahoo(start=days[0], end=days[-1]).download().metadata
    assert metadata.row_count == 8 + is_closed
    dropped = [
        (rows.count, days[-1] in rows.cause.parameters["dates"]) for rows in metadata.dropped
    ]
    assert dropped == ([] if is_closed else [(1, True)])
