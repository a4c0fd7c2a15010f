import pandas as pd
import pytest
from pytest import approx

from tests.forecasting.simulate import forecast_frame, make_noise, make_sine_wave


@pytest.mark.slow
@pytest.mark.parametrize(("day", "count"), [(1, 790), (15, 150), (30, 400), ("last", 500)])
def test_forecast_detects_day_of_month_effect(day, count):
    dates = pd.date_range(end="2024-05-20", periods=count + 100)
    peaks = dates.is_month_end if day == "last" else dates.day == day
    expected = 100 + 8 * make_sine_wave(len(dates), 7) + 40 * peaks
    table = forecast_frame(dates[:count], expected[:count] + 2 * make_noise(count), 100)
    assert table.forecast.to_numpy() == approx(expected[count:], abs=7)
    significant_names = [effect["name"] for effect in table.attrs["effects"] if effect["is_clear"]]
    assert significant_names == [
        "the last day of the month" if day == "last" else f"day {day} of the month"
    ]
