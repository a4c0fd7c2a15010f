import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from slopelab.forecasting import forecast_groups
from slopelab.forecasting.autoregression import SeasonalAutoregression, predict_segments
from slopelab.forecasting.hyperparameters import load_hyperparameters
from slopelab.forecasting.series import iter_series_batches
from tests.forecasting.simulate import (
    make_dates,
    make_noise,
    make_panel,
    make_sine_wave,
    run_forecast,
)


@pytest.mark.slow
@pytest.mark.parametrize("minutes", [1, 5])
def test_forecast_beats_seasonal_naive_on_smooth_intraday_series(minutes):
    periods_per_day, width = 1440 // minutes, 40 // minutes
    smooth = make_noise(23 * periods_per_day)
    for _ in range(2):
        smooth = np.convolve(smooth, np.ones(width) / width, "same")
    y = (
        50
        + 10 * make_sine_wave(23 * periods_per_day, periods_per_day)
        + 4 * make_sine_wave(23 * periods_per_day, periods_per_day / 3)
        + smooth / smooth.std()
    )
    past, future = y[: 21 * periods_per_day], y[21 * periods_per_day : 22 * periods_per_day]
    error = np.abs(run_forecast(f"{minutes}min", past, periods_per_day).forecast - future).mean()
    assert error < np.abs(past[-periods_per_day:] - future).mean()


def simulate_temperatures(day_count, seed):
    """Return five-minute values with a daily season and smooth deviations that last for hours."""
    noise = np.random.default_rng(seed).normal(size=(day_count + 5) * 288)
    deviations = lfilter([1], [1, -0.97], lfilter([1], [1, -0.995], noise))[5 * 288 :]
    return 15 + 5 * make_sine_wave(day_count * 288, 288) + 1.5 * deviations / deviations.std()


def fit_autoregression(y, origin_lags):
    dates = np.datetime64("2024-01-01", "us") + np.arange(len(y)) * np.timedelta64(5, "m")
    batch, _ = next(iter_series_batches(dates, y, None))
    model = SeasonalAutoregression(batch[0], 288, is_log_scale=False)
    designs = model.build_designs(np.array(origin_lags), 288)
    return model.inverse_transform(predict_segments(designs, 0.95, load_hyperparameters())[0])


@pytest.mark.slow
def test_autoregression_beats_seasonal_naive_with_five_days_of_history():
    errors, naive_errors = [], []
    for seed in range(12):
        past, future = np.split(simulate_temperatures(6, seed), [-288])
        errors.append(np.abs(fit_autoregression(past, [0])[0] - future).mean())
        naive_errors.append(np.abs(past[-288:] - future).mean())
    assert np.mean(errors) < np.mean(naive_errors)


def test_autoregression_reproduces_periodic_series_from_every_origin():
    y = 15 + 5 * make_sine_wave(6 * 288, 288)
    forecasts = fit_autoregression(y, [0, 288, 576])
    np.testing.assert_allclose(forecasts, np.tile(y[:288], (3, 1)), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("day_count", [1.5, 3])
def test_forecast_keeps_daily_season_of_short_smooth_history(day_count):
    y = np.array([simulate_temperatures(4, seed) for seed in range(4)])[
        :, : int(288 * (day_count + 1))
    ]
    past, future = y[:, :-288], y[:, -288:]
    result = forecast_groups(*make_panel(make_dates("5min", past.shape[1]), past), 288)
    assert np.abs(result.forecast - future.ravel()).mean() < np.abs(past[:, -288:] - future).mean()


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(24, 130), st.integers(2, 200), st.sampled_from([0, 0.2, 0.45]))
def test_forecast_is_valid_for_any_short_hourly_history(count, horizon, missing_fraction):
    y = 50 + 10 * make_sine_wave(count, 24) + make_noise(count)
    y[np.random.default_rng(count).random(count) < missing_fraction] = np.nan
    assert np.abs(run_forecast("h", y, horizon).forecast - 50).mean() < 50
