import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import slopelab
from tests.forecasting.simulate import join_notes, make_dates, make_noise, make_sine_wave

ENCODINGS = {
    "open": lambda is_closed: 1 - is_closed,
    "closed": lambda is_closed: is_closed,
    "status": lambda is_closed: np.where(is_closed, "shut", "trading"),
    "hours": lambda is_closed: np.where(is_closed, 0, 8 + np.arange(len(is_closed)) % 3),
}


def make_shop_frame(is_closed, name="open", horizon=7, seed=0):
    """Return sales with `horizon` blank future rows, and the noiseless values of those rows."""
    count = len(is_closed)
    expected = (200 + 40 * make_sine_wave(count, 7)) * ~is_closed
    y = expected * np.exp(0.02 * make_noise(count, seed=seed))
    y[-horizon:] = np.nan
    frame = pd.DataFrame({"t": make_dates("D", count), "y": y, name: ENCODINGS[name](is_closed)})
    return frame, expected[-horizon:]


@pytest.mark.slow
@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sampled_from(list(ENCODINGS)), st.integers(0, 100), st.integers(0, 10))
def test_forecast_is_zero_only_on_closed_days(name, seed, trailing_closed_count):
    is_closed = np.random.default_rng(seed).random(127) < 0.15
    is_closed[120 - trailing_closed_count : 121] = True
    frame, expected = make_shop_frame(is_closed, name, seed=seed)
    table = slopelab.forecast(frame, 7, regressors=name)
    assert table.forecast.to_numpy() == approx(expected, rel=0.05)
    assert (table.upper[expected == 0] == 0).all()


@pytest.mark.parametrize("exception_count", [1, 3])
def test_interval_covers_rare_sales_on_closed_days(exception_count):
    frame, expected = make_shop_frame(np.arange(177) % 5 == 0)
    frame.loc[np.arange(exception_count) * 45 + 10, "y"] = 30
    closed_days = slopelab.forecast(frame, 7, regressors="open")[expected == 0]
    assert (closed_days.forecast == 0).all()
    assert (closed_days.upper == 30).all()


@pytest.mark.slow
def test_backtest_is_accurate_with_closed_days():
    frame, _ = make_shop_frame(np.arange(127) % 5 == 0)
    assert slopelab.backtest(frame, 7, regressors="open").mae[0] < 5


def test_forecast_does_not_report_closures_as_missing_values():
    frame, _ = make_shop_frame(np.arange(127) % 5 == 0)
    assert "If that means missing" not in join_notes(slopelab.forecast(frame, 1, regressors="open"))


def test_forecast_ignores_zeros_that_match_a_flag_by_chance():
    y = np.append(np.tile([0.0, 6, 0, 0, 5], 12), np.nan)
    frame = pd.DataFrame({"t": make_dates("D", 61), "y": y, "rain": 0})
    frame.loc[[10, 22, 60], "rain"] = 1
    assert slopelab.forecast(frame, 1, regressors="rain").upper[0] > 0


@pytest.mark.slow
def test_forecast_is_zero_on_holiday_that_was_always_closed():
    dates = pd.date_range("2021-01-01", "2023-12-26")
    y = pd.Series(100 + 5 * make_noise(len(dates)), dates).mask(dates.strftime("%m%d") == "1225", 0)
    table = slopelab.forecast(y[:-2], 2, holidays="US")
    assert table.forecast.to_numpy() == approx([0, 100], rel=0.1)
