import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from slopelab.forecasting import forecast_groups
from tests.forecasting.simulate import (
    make_dates,
    make_noise,
    make_panel,
    make_sine_wave,
    run_forecast,
)


@pytest.mark.slow
@pytest.mark.parametrize(("base_rate", "lump_probability"), [(0, 0.3), (0, 0.6), (5, 0.1)])
def test_forecast_preserves_mean_of_lumpy_demand(base_rate, lump_probability):
    rng, shape = np.random.default_rng(0), (15, 100)
    lumps = (rng.random(shape) < lump_probability) * rng.gamma(2, 50, shape)
    y = rng.poisson(base_rate, shape) + lumps
    result = forecast_groups(*make_panel(make_dates("MS", 100), y), 3)
    assert result.forecast.mean() == approx(y.mean(), rel=0.1)


@pytest.mark.parametrize(
    ("frequency", "season_length", "count"), [("MS", 12, 96), ("W", 52, 208), ("h", 24, 480)]
)
def test_forecast_follows_seasonal_mean_of_lumpy_demand(frequency, season_length, count):
    rng, shape = np.random.default_rng(0), (20, count)
    means = 50 * (1 + 0.8 * make_sine_wave(count + season_length, season_length))
    y = means[:count] * rng.lognormal(-0.5, 1, shape)
    result = forecast_groups(*make_panel(make_dates(frequency, count), y), season_length)
    errors = result.forecast.reshape(20, -1).mean(axis=0) - means[count:]
    assert np.abs(errors).mean() < 8


def test_forecast_of_lumpy_demand_in_bursts_reverts_to_mean():
    rng, shape = np.random.default_rng(0), (20, 300)
    is_active = (rng.random((20, 60)) < 0.3).repeat(5, axis=1)
    y = is_active * rng.gamma(4, 25, shape)
    result = forecast_groups(*make_panel(make_dates("D", 300), y), 28)
    assert result.forecast.reshape(20, -1)[:, 14:].mean() == approx(y.mean(), rel=0.15)


def test_forecast_preserves_mean_of_lumpy_demand_with_regressor():
    rng = np.random.default_rng(0)
    y = np.append(rng.lognormal(3, 1.2, 300) * (rng.random(300) < 0.7), [np.nan] * 14)
    frame = pd.DataFrame({"t": make_dates("D", 314), "y": y, "price": rng.normal(10, 1, 314)})
    table = slopelab.forecast(frame, 14, regressors="price")
    assert table.forecast.mean() == approx(np.nanmean(y), rel=0.15)


def test_forecast_does_not_treat_growing_seasonal_peaks_as_lumps():
    expected = np.resize([1.0, 1, 12, 1], 48) * 1.06 ** np.arange(48)
    result = run_forecast("QS", expected[:44] * np.exp(0.1 * make_noise(44)), 4)
    assert result.forecast == approx(expected[44:], rel=0.2)
