"""Daily closes from Yahoo Finance."""

import itertools
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from logging.handlers import BufferingHandler
from typing import Any

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, ONE_DAY, Array
from slopelab.data.dataset import Dataset, DatasetMetadata, DroppedRows, build_dataset
from slopelab.data.rows import Rows
from slopelab.datasets.base import LoadContext, Source
from slopelab.datasets.network import (
    DownloadError,
    classify_error,
    download_with_retries,
    get_exception_type_names,
    make_http_error,
)
from slopelab.datasets.price_checks import check_coverage, repair_price_units
from slopelab.diagnostics import DiagnosticCode, make_diagnostic
from slopelab.errors import SlopelabError, iter_error_chain
from slopelab.settings.validation import DATE, POSITIVE, Constraint, declare_setting

APPLE_IPO = "1980-12-12"
QUOTE_DELAY = timedelta(minutes=30)
TICKER = Constraint(
    "a ticker such as MSFT", lambda value: bool(re.fullmatch(r"[\w.^=&-]{1,30}", str(value))), str
)
# yfinance fetches a cookie and a crumb before each request, and continues if those time out.
MAX_REQUESTS_PER_ATTEMPT = 10
MAX_MISSING_FRACTION = 0.2
CACHE_ERROR_TYPES = {"PeeweeException", "DatabaseError", "UnpicklingError"}
_REQUEST_COUNTER = itertools.count()


@dataclass(frozen=True)
class Yahoo(Source):
    """Daily closes of `ticker` from `start` to `end`. `timeout` is in seconds per request."""

    name: str = "yahoo"
    ticker: str = declare_setting("AAPL", TICKER)
    start: str = declare_setting("2023-01-01", DATE)
    end: str = declare_setting("2023-12-31", DATE)
    timeout: float = declare_setting(10.0, POSITIVE)

    def __post_init__(self) -> None:
        if self.start >= self.end:
            raise SlopelabError(f"dataset.start ({self.start}) must come before dataset.end.")

    def location(self) -> str:
        """Return the URL of the ticker's price history."""
        return f"https://finance.yahoo.com/quote/{self.ticker.upper()}/history"

    def load(self, context: LoadContext) -> Dataset:
        """Download the closes. A failure raises SlopelabError, since there is no fallback."""
        try:
            return self.download()
        except DownloadError as error:
            hint = error.hint or "Check dataset.ticker and the dates"
            raise SlopelabError(f"{error}. {hint}.") from None

    def download(self) -> Dataset:
        """Return the closes from `start` to `end` inclusive, not adjusted for dividends."""
        ticker = self.ticker.upper()
        first, last = np.datetime64(self.start, "D"), np.datetime64(self.end, "D")
        frame, market = download_with_retries(
            "Yahoo",
            lambda: _fetch_history(ticker, str(first), str(last + ONE_DAY), self.timeout),
            self.timeout * MAX_REQUESTS_PER_ATTEMPT,
        )
        no_closes_error = DownloadError(f"Yahoo has no closes for {ticker} from {first} to {last}")
        if frame.empty:
            raise no_closes_error
        dates = frame.index.tz_localize(None).normalize().to_numpy().astype(DATE_DTYPE)
        # Yahoo stores float32, whose shortest repr is the price: 180.09, not 180.089996.
        closes = frame["Close"].to_numpy(np.float32).astype(str).astype(float)
        now = datetime.now(frame.index.tz)
        is_open = dates >= np.datetime64(_find_first_unfinished_day(market, now))
        is_missing = ~is_open & (~np.isfinite(closes) | (closes == 0))  # 0 also means missing
        if is_missing.mean() > MAX_MISSING_FRACTION:
            raise DownloadError(
                f"Yahoo's reply lacks {is_missing.sum()} of its {len(dates)} closes"
            )
        causes: dict[DiagnosticCode, Array] = {
            "missing_close": is_missing,
            "trading_unfinished": is_open,
        }
        dropped = tuple(
            DroppedRows(
                "Yahoo's reply", int(mask.sum()), (), make_diagnostic(code, dates=dates[mask])
            )
            for code, mask in causes.items()
            if mask.any()
        )
        is_valid = ~(is_open | is_missing)
        if not is_valid.any():
            raise no_closes_error
        dates = dates[is_valid]
        currency = market.get("currency")
        gaps = check_coverage(dates, first, min(last, np.datetime64(now.date())))
        closes, conversions = repair_price_units(dates, closes[is_valid], currency)
        origin = APPLE_IPO if ticker == "AAPL" else None
        diagnostics = (*gaps, *conversions)
        metadata = DatasetMetadata(
            self.name, f"{ticker} closes", dropped=dropped, diagnostics=diagnostics, origin=origin
        )
        dataset = build_dataset(metadata, Rows(("Date",), [dates], "Close", closes))
        return replace(dataset, metadata=replace(dataset.metadata, currency=currency))


def _find_first_unfinished_day(market: Mapping[str, Any], now: datetime) -> date:
    """Return the first date whose close is not final, but only the latest intraday price."""
    hours = (market.get("currentTradingPeriod") or {}).get("regular", {})
    start, end, quote_time = hours.get("start"), hours.get("end"), market.get("regularMarketTime")
    if not (isinstance(start, datetime) and isinstance(end, datetime)):
        return now.date()
    has_last_quote = isinstance(quote_time, datetime) and quote_time >= end
    if now < (end if has_last_quote else end + QUOTE_DELAY):
        return start.date()
    return max(now.date(), start.date() + timedelta(days=1))


def _fetch_history(
    ticker: str, start: str, exclusive_end: str, timeout: float
) -> tuple[Any, Mapping[str, Any]]:
    """Return a DataFrame of daily bars, and the market metadata of the same response."""
    import yfinance
    from platformdirs import user_cache_path
    from yfinance.exceptions import YFRateLimitError, YFTickerMissingError

    yfinance.config.debug.hide_exceptions = False  # otherwise a failure returns an empty frame
    # yfinance exposes the HTTP status only in its log.
    logger = logging.getLogger("yfinance")
    log_handler = BufferingHandler(10_000)
    logger.handlers = [log_handler]
    logger.propagate = False
    logger.setLevel(logging.DEBUG)
    try:
        security = yfinance.Ticker(ticker)
        bars = security.history(
            start=start,
            end=exclusive_end,
            auto_adjust=False,
            actions=False,
            keepna=True,
            # yfinance caches even a failed reply, by its arguments. A retry must differ in one.
            timeout=timeout + next(_REQUEST_COUNTER) * 1e-6,
        )
        return bars, security.get_history_metadata()
    except YFRateLimitError:
        raise make_http_error("Yahoo", 429) from None
    except Exception as error:
        if CACHE_ERROR_TYPES & get_exception_type_names(*iter_error_chain(error)):
            cache_directory = user_cache_path() / "py-yfinance"
            message = f"yfinance's cache in {cache_directory} is damaged or cannot be written"
            raise DownloadError(
                message, hint="Delete that directory, or make it writable"
            ) from None
        log_text = " ".join(record.getMessage() for record in log_handler.buffer)
        status_codes = re.findall(r"response code=(\d+)", log_text)
        status = int(status_codes[-1]) if status_codes else 200
        if isinstance(error, YFTickerMissingError) and status in (200, 400, 404):
            raise DownloadError(f"Yahoo has no closes for {ticker} on those dates") from None
        if status >= 400:
            raise make_http_error("Yahoo", status) from None
        raise classify_error("Yahoo", "a complete price chart", error) from None
