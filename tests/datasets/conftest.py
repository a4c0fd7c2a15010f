"""Fixtures that connect the real client libraries to local fakes."""

import pytest
import requests
import yfinance

from slopelab.datasets import network
from tests.fakes import (
    FakeYahoo,
)


@pytest.fixture
def online(monkeypatch, tmp_path):
    monkeypatch.delenv("SLOPELAB_OFFLINE")
    monkeypatch.setenv("KAGGLE_API_ENVIRONMENT", "TEST")
    monkeypatch.setenv("KAGGLEHUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(network, "INITIAL_BACKOFF_SECONDS", 0)


@pytest.fixture
def yahoo(online, tmp_path_factory):
    session, fake = requests.Session(), FakeYahoo()
    session.mount("https://", fake)
    session.mount("http://", fake)
    yfinance.set_tz_cache_location(str(tmp_path_factory.getbasetemp() / "yfinance"))
    yfinance.Ticker("AAPL", session=session)  # yfinance keeps one session for all its requests
    return fake
