"""Retries and backoff."""

from types import SimpleNamespace

from slopelab.datasets import network
from tests.datasets.responses import JUNE_CLOSES, YAHOO_OVERRIDES
from tests.fakes import (
    make_chart_response,
)


def test_download_retries_server_error(run_untracked, yahoo):
    yahoo.replies = [500, 500, make_chart_response(JUNE_CLOSES)]
    assert run_untracked(*YAHOO_OVERRIDES).json["rows"]["train"] == 21


def test_download_backs_off_after_rate_limit(run_untracked, yahoo, monkeypatch):
    delays = []
    monkeypatch.setattr(network, "INITIAL_BACKOFF_SECONDS", 0.25)
    monkeypatch.setattr(network, "time", SimpleNamespace(sleep=delays.append))
    yahoo.replies = [429]
    assert "in a few minutes" in run_untracked(*YAHOO_OVERRIDES).error
    assert delays == [3, 6]
