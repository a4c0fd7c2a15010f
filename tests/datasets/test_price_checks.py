"""Gap detection and unit conversion in a series of closes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from slopelab.datasets import network
from slopelab.datasets.price_checks import repair_price_units
from slopelab.datasets.yahoo import Yahoo
from slopelab.diagnostics import Diagnostic
from tests.datasets.responses import YEAR_CLOSES
from tests.fakes import (
    make_chart_response,
)


def test_check_coverage_rejects_long_gap_and_reports_holiday(yahoo):
    def download_without(days):
        yahoo.replies = [
            make_chart_response({day: 250.0 for day in YEAR_CLOSES if day not in days})
        ]
        return Yahoo(timeout=10 + len(days)).download().metadata

    expected = Diagnostic("price_gaps", {"gaps": [["2023-01-16", "2023-01-30"]]})
    assert download_without(list(YEAR_CLOSES)[11:20]).diagnostics[0] == expected
    for days in (list(YEAR_CLOSES)[40:210], list(YEAR_CLOSES)[100:122], list(YEAR_CLOSES)[1:-1:2]):
        with pytest.raises(network.DownloadError, match="Yahoo's reply has"):
            download_without(days)


def test_repair_price_units_converts_pounds_and_keeps_negative_closes(yahoo):
    yahoo.replies = [make_chart_response(YEAR_CLOSES | {"2023-03-01": 2.55}, currency="GBp")]
    shares = Yahoo(ticker="A.L").download()
    assert set(shares.rows.y) == {250, 255}
    assert shares.metadata.currency == "GBp"
    assert shares.metadata.diagnostics[0] == Diagnostic(
        "prices_converted", {"dates": ["2023-03-01"]}
    )
    prices = YEAR_CLOSES | {"2023-03-01": 2.5, "2023-03-02": -37.63, "2023-03-03": 2.5}
    yahoo.replies = [make_chart_response(prices)]
    oil = Yahoo(ticker="CL=F").download()
    assert oil.rows.y.tolist() == list(prices.values())
    assert not oil.metadata.collect_diagnostics()


@given(st.integers(0, 999), st.sets(st.integers(1, 58), max_size=25), st.floats(0.02, 50))
def test_repair_price_units_recovers_original_prices(seed, major_unit_indices, crash_factor):
    dates = np.arange(70).astype("M8[D]")
    prices = 250 * np.exp(np.random.default_rng(seed).normal(0, 0.03, 70).cumsum())
    prices[65:] *= crash_factor
    reported = prices.copy()
    reported[list(major_unit_indices)] /= 100
    repaired, diagnostics = repair_price_units(dates, reported, "GBp")
    assert repaired == approx(prices, rel=1e-6)
    assert bool(diagnostics) == bool(major_unit_indices)


def test_repair_price_units_does_not_convert_permanent_jump():
    dates, closes = np.arange(6).astype("M8[D]"), np.repeat([250, 2.55], 3)
    repaired, (diagnostic,) = repair_price_units(dates, closes, "USD")
    assert repaired.tolist() == closes.tolist()
    assert diagnostic == Diagnostic("price_jumps", {"dates": ["1970-01-04"]})
    with pytest.raises(network.DownloadError, match="1970-01-04"):
        repair_price_units(dates, closes, "GBp")
