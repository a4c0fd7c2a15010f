import tracemalloc

import numpy as np
import pytest
from pytest import approx

from slopelab.forecasting import MAX_HORIZON, forecast_groups
from tests.forecasting.simulate import (
    SEASONAL_Y,
    make_dates,
    make_noise,
    make_panel,
    make_sine_wave,
    run_forecast,
)


@pytest.mark.slow
def test_forecast_groups_batch_matches_single_series():
    rng, columns = np.random.default_rng(0), []
    for group in range(40):
        count = rng.integers(12, 200)
        dates = make_dates(["MS", "MS", "W", "YE"][group % 4], count, str(1990 + group))
        y = 9 + 2 * make_sine_wave(count, 12) + 0.3 * rng.normal(size=count).cumsum()
        y[rng.random(count) < rng.choice([0, 0.03, 0.15, 0.5])] = np.nan
        columns.append((dates, y, np.full(count, group)))
    panel_columns = [np.concatenate(column) for column in zip(*columns, strict=True)]
    shuffled = rng.permutation(len(panel_columns[0]))
    batch = forecast_groups(*(column[shuffled] for column in panel_columns), 5)
    for group, (dates, y, _) in enumerate(columns):
        single, rows = forecast_groups(dates, y, None, 5), batch.group_codes == group
        assert (batch.dates[rows] == single.dates).all()
        assert batch.profiles[group] == single.profiles[0]
        for name in ("forecast", "lower", "upper"):
            assert getattr(batch, name)[rows] == approx(getattr(single, name), rel=1e-5, abs=1e-6)


def test_forecast_groups_detects_frequency_seasons_and_scale():
    expected = 10 * np.exp(0.02 * np.arange(132) + 0.3 * make_sine_wave(132, 12))
    result = run_forecast("MS", expected[:120] * np.exp(0.02 * make_noise(120)), 12)
    assert result.forecast == approx(expected[120:], rel=0.04)
    assert result.profiles[0] == ("monthly", ("year",), True)
    noise_profile = run_forecast("D", make_noise(90)).profiles[0]
    assert noise_profile.frequency_name == "daily"
    assert noise_profile.seasons == ()


@pytest.mark.slow
def test_forecast_groups_bounds_peak_memory_for_long_series():
    count = 2_000_000
    expected = 20 + 5 * make_sine_wave(count + 600, 1440)
    dates, y = make_dates("min", count), expected[:count] + 0.3 * make_noise(count)
    tracemalloc.start()
    result = forecast_groups(dates, y, None, 600)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250000000.0
    assert result.forecast == approx(expected[count:], abs=0.5)


def test_forecast_groups_reports_failures_and_forecasts_other_groups():
    dates, y, groups = make_panel(make_dates("MS", 96), np.tile(SEASONAL_Y, (5, 1)))
    dates[5], dates[96 * 4] = dates[4], np.datetime64("NaT", "us")
    y[97 : 96 * 3] = np.nan
    completed_counts = []
    result = forecast_groups(dates, y, groups, 2, progress=completed_counts.append)
    assert result.group_codes.tolist() == [3, 3, 4, 4]
    assert sum(completed_counts) == 5
    assert [failure.has_duplicate_dates for failure in result.failures.values()] == [
        True,
        False,
        False,
    ]
    assert "2015-05-01" in result.failures[0].reason
    assert not len(forecast_groups(dates[:0], y[:0], None, 2).forecast)


@pytest.mark.slow
def test_forecast_groups_supports_max_horizon():
    run_forecast("MS", SEASONAL_Y, MAX_HORIZON)
