import numpy as np
import pandas as pd
import pytest
from pytest import approx

from slopelab.forecasting import forecast_groups
from tests.forecasting.simulate import make_noise, make_sine_wave, run_forecast


@pytest.mark.slow
@pytest.mark.parametrize(("cycle_length", "size"), [(14, 500), (14, -60), (10, 80), (28, 80)])
def test_forecast_repeats_peak_of_fixed_cycle(cycle_length, size):
    expected = 100 + 10 * make_sine_wave(140, 7) + size * (np.arange(140) % cycle_length == 3)
    result = run_forecast("D", expected[:112] + 3 * make_noise(112), 28)
    assert result.forecast == approx(expected[112:], abs=10)


@pytest.mark.slow
def test_forecast_repeats_annual_week_seen_three_times():
    dates = pd.date_range("2015-01-04", periods=210, freq="W")
    expected = 100 + 300 * ((dates.month == 12) & (dates.day >= 18) & (dates.day <= 24))
    y = expected[:204] + 5 * make_noise(204)
    result = forecast_groups(dates[:204].to_numpy("M8[us]"), y, None, 6)
    assert result.forecast == approx(expected[204:], abs=15)


@pytest.mark.slow
def test_forecast_does_not_repeat_irregular_peaks():
    y = 100 + 3 * make_noise(112)
    y[[5, 22, 51, 60, 97]] += 100
    assert run_forecast("D", y, 28).forecast == approx(100, abs=5)


@pytest.mark.slow
@pytest.mark.parametrize("start_year", range(2010, 2016))
def test_interval_covers_annual_peak_in_either_possible_week(start_year):
    dates = pd.date_range(f"{start_year}-01-01", f"{start_year + 4}-01-10", freq="W")
    expected = 100 + 300 * ((dates.month == 12) & (dates.day >= 19) & (dates.day <= 25))
    y = expected[:-7] + 5 * make_noise(len(dates) - 7)
    result = forecast_groups(dates[:-7].to_numpy("M8[us]"), y, None, 7)
    assert (np.clip(expected[-7:], result.lower, result.upper) == expected[-7:]).all()
