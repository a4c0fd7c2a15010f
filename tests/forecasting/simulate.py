"""Simulated series, and helpers that forecast them."""

import numpy as np
import pandas as pd

import slopelab
from slopelab.forecasting import forecast_groups


def make_dates(frequency, count, start="2015-01-01"):
    return pd.date_range(start, periods=count, freq=frequency).to_numpy("datetime64[us]")


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def make_sine_wave(count, season_length):
    return np.sin(2 * np.pi * np.arange(count) / season_length)


def make_panel(dates, rows):
    """Return the dates, y and group codes of the series in `rows`, all on the same `dates`."""
    return np.tile(dates, len(rows)), rows.ravel(), np.arange(len(rows)).repeat(len(dates))


def run_forecast(frequency, y, horizon=6, level=0.95):
    """Forecast one series, and assert the invariants of every forecast."""
    y = np.asarray(y, float)
    result = forecast_groups(make_dates(frequency, len(y)), y, None, horizon, level)
    assert_valid_forecast(result)
    assert len(result.forecast) == horizon
    if np.nanmin(y) >= 0:
        assert (result.lower >= 0).all()
    return result


def forecast_frame(dates, y, horizon, **options):
    """Forecast columns `t` and `y` through the public API."""
    return slopelab.forecast(pd.DataFrame({"t": dates, "y": y}), horizon, **options)


def join_notes(table):
    return " ".join(table.attrs["notes"])


def assert_valid_forecast(result):
    assert np.isfinite([result.lower, result.upper]).all()
    assert (result.lower <= result.forecast).all()
    assert (result.forecast <= result.upper).all()


SEASONAL_Y = 50 + 0.2 * np.arange(96) + 8 * make_sine_wave(96, 12) + make_noise(96)
