import numpy as np
import pytest
from pytest import approx

from tests.forecasting.simulate import make_noise, make_sine_wave, run_forecast

EXPECTED = 100 + 40 * make_sine_wave(66, 12)


def make_closed_series(rows):
    y = EXPECTED[:60] + 2 * make_noise(60)
    y[rows] = 0
    return y


@pytest.mark.parametrize("length", [3, 10, 25])
def test_forecast_is_zero_during_closure(length):
    assert (run_forecast("MS", make_closed_series(slice(-length, None))).forecast == 0).all()


def test_interval_covers_reopening_after_short_closure():
    assert (run_forecast("MS", make_closed_series(slice(-3, None))).upper > EXPECTED[60:]).all()


def test_forecast_ignores_past_closure():
    result = run_forecast("MS", make_closed_series(slice(46, 55)))
    assert result.forecast == approx(EXPECTED[60:], abs=5)


def test_forecast_reopens_after_seasonal_closure():
    expected = np.resize([100.0] * 8 + [0] * 4, 54)
    result = run_forecast("MS", expected[:48] * (1 + 0.02 * make_noise(48)))
    assert result.forecast == approx(expected[48:], abs=10)
