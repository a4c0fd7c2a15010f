"""Fake Yahoo and Kaggle services, for tests that use the real client libraries."""

import io
import json
import tempfile
import threading
import zipfile
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import requests
from filelock import FileLock
from requests.adapters import BaseAdapter

KAGGLE_PORT = 7777  # where kagglehub looks when KAGGLE_API_ENVIRONMENT=TEST
LOGIN_PAGE = b"<!doctype html><html><body>Please sign in</body></html>"


def lock_kaggle_port():
    """Return the lock held by any test that uses the port or requires it to be closed."""
    return FileLock(Path(tempfile.gettempdir(), "slopelab-fake-kaggle.lock"))


def make_kaggle_files(row_counts=(700, 300)):
    """Return synthetic files by name, with the shape and the malformed line of Kaggle's."""
    rng, files = np.random.default_rng(5), {}
    for name, row_count in zip(("train.csv", "test.csv"), row_counts, strict=True):
        lines = [
            "x,y",
            *(f"{x},{2 * x + rng.normal():.6f}" for x in rng.integers(101, size=row_count)),
        ]
        if name == "train.csv":
            lines[min(214, row_count)] = "1234.5"
        files[name] = "\n".join(lines).encode() + b"\n"
    return files


def make_zip_archive(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@contextmanager
def start_fake_kaggle(*replies):
    """Serve `replies` in order, repeating the last, and yield the list of request bodies.

    A reply is a body in bytes, an HTTP status, "truncated" or "timeout".
    """
    request_bodies, shutdown_event = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request_bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply = replies[min(len(request_bodies), len(replies)) - 1]
            if reply == "timeout":
                shutdown_event.wait(60)
                return
            if reply == "truncated":
                body = make_zip_archive(make_kaggle_files())
            elif isinstance(reply, int):
                body = b""
            else:
                body = reply
            self.send_response(reply if isinstance(reply, int) else 200)
            self.send_header(
                "Content-Type", "text/html" if reply == LOGIN_PAGE else "application/zip"
            )
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if reply == "truncated" else body)

        def log_message(self, *_):
            pass

    with lock_kaggle_port(), ThreadingHTTPServer(("127.0.0.1", KAGGLE_PORT), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield request_bodies
        finally:
            shutdown_event.set()
            server.shutdown()


def make_chart_response(closes, **market):
    """Return Yahoo's response for {date: close}, with float32 error and lower adjusted prices."""
    zone = ZoneInfo("America/New_York")
    times = [
        int(datetime.fromisoformat(f"{day}T09:30").replace(tzinfo=zone).timestamp())
        for day in closes
    ]
    prices = [close and float(np.float32(close)) for close in closes.values()]
    period = {"timezone": "EDT", "start": 1761744600, "end": 1761768000, "gmtoffset": -14400}
    metadata = {
        "currency": "USD",
        "symbol": "AAPL",
        "instrumentType": "EQUITY",
        "exchangeTimezoneName": zone.key,
        "regularMarketTime": period["end"],
        "priceHint": 2,
        "validRanges": ["1d", "max"],
        "currentTradingPeriod": dict.fromkeys(["pre", "regular", "post"], period),
    }
    quote = dict.fromkeys(["open", "high", "low", "close"], prices) | {"volume": [1] * len(times)}
    adjusted = [{"adjclose": [price and 0.98 * price for price in prices]}]
    result = {
        "meta": metadata | market,
        "timestamp": times,
        "indicators": {"quote": [quote], "adjclose": adjusted},
    }
    return json.dumps({"chart": {"result": [result], "error": None}}).encode()


class FakeYahoo(BaseAdapter):
    """A transport adapter that serves `replies` to chart requests in order, repeating the last.

    A reply is a body in bytes, an HTTP status, "timeout" or "unreachable".
    """

    def __init__(self):
        super().__init__()
        self.replies = []
        self.chart_urls = []
        self.is_cookie_host_unresponsive = False

    def send(self, request, timeout=None, **_):
        reply = b"crumb"
        if self.is_cookie_host_unresponsive and "/chart/" not in request.url:
            threading.Event().wait(timeout)
            raise requests.ConnectTimeout
        if "/chart/" in request.url and "period1" not in request.url:
            # yfinance requests this chart only for the exchange's time zone.
            reply = make_chart_response({"2023-06-01": 1.0})
        elif "/chart/" in request.url:
            self.chart_urls.append(request.url)
            reply = self.replies[min(len(self.chart_urls), len(self.replies)) - 1]
        if reply == "timeout":
            raise requests.ReadTimeout
        if reply == "unreachable":
            raise requests.ConnectionError
        response = requests.Response()
        response.request, response.url = request, request.url
        response.status_code = reply if isinstance(reply, int) else 200
        response.raw = io.BytesIO(b"" if isinstance(reply, int) else reply)
        return response

    def close(self):
        pass
