import numpy as np
import pytest
from pytest import approx

from tests.forecasting.simulate import (
    forecast_frame,
    join_notes,
    make_dates,
    make_noise,
    make_sine_wave,
    run_forecast,
)


@pytest.mark.slow
@pytest.mark.parametrize("spike", [1000, 160, 5])
@pytest.mark.parametrize(("frequency", "count"), [("MS", 36), ("YS", 20), ("D", 120)])
def test_forecast_ignores_final_outlier_but_covers_it(frequency, count, spike):
    for seed in range(4):
        y = np.append(100 + 3 * make_noise(count - 1, seed=seed), spike)
        result = run_forecast(frequency, y, 12)
        assert result.forecast == approx(100, abs=10)
        assert result.lower[0] < spike < result.upper[0]


@pytest.mark.parametrize("transient", [[900, 300], [900, 900, 0], [900, 400, 150], [-80, -20]])
@pytest.mark.parametrize(("frequency", "season_length"), [("MS", 12), ("D", 7)])
def test_forecast_treats_decaying_transient_as_outliers(frequency, season_length, transient):
    expected = 100 + 10 * make_sine_wave(96, season_length)
    y = expected[:84] + 2 * make_noise(84)
    y[-len(transient) :] += transient
    assert run_forecast(frequency, y, 12).forecast == approx(expected[84:], abs=8)


@pytest.mark.parametrize("outlier_indices", [[20], [0], [10, 33, 58], [40, 41]])
def test_forecast_is_robust_to_past_outliers(outlier_indices):
    y = 100 + 0.5 * np.arange(60) + 15 * make_sine_wave(60, 12) + 2 * make_noise(60)
    clean = run_forecast("MS", y, 12)
    y[outlier_indices] *= 6
    result = run_forecast("MS", y, 12)
    assert result.forecast == approx(clean.forecast, abs=3)
    # Repeated outliers belong in the interval, but a single event may be unique.
    width_ratio = (result.upper - result.lower).mean() / (clean.upper - clean.lower).mean()
    assert width_ratio > 10 if len(outlier_indices) == 3 else width_ratio < 1.3


@pytest.mark.slow
@pytest.mark.parametrize("jump", [-60, 200])
@pytest.mark.parametrize("shift_age", [3, 8, 30])
@pytest.mark.parametrize(("frequency", "season_length"), [("MS", 12), ("D", 7)])
def test_forecast_follows_and_reports_level_shift(frequency, season_length, shift_age, jump):
    expected = (
        100 + 10 * make_sine_wave(108, season_length) + jump * (np.arange(108) >= 96 - shift_age)
    )
    table = forecast_frame(make_dates(frequency, 96), expected[:96] + 2 * make_noise(96), 12)
    assert np.abs(table.forecast - expected[96:]).mean() < 4
    previous_level = expected[96:] - jump
    covers_reversion = (table.lower < previous_level) & (previous_level < table.upper)
    assert covers_reversion.all() if shift_age == 3 else (table.upper - table.lower).mean() < 25
    assert "level breaks" in join_notes(table)


def test_forecast_preserves_seasonal_peak():
    expected = np.resize([100.0] * 11 + [500], 48)
    assert run_forecast("MS", expected[:36] + 3 * make_noise(36), 12).forecast == approx(
        expected[36:], abs=25
    )


@pytest.mark.parametrize("frequency", ["MS", "D", "h"])
@pytest.mark.parametrize("shift_age", [6, 40])
def test_forecast_follows_level_shift_without_season(frequency, shift_age):
    y = 50 + make_noise(120) + 30 * (np.arange(120) >= 120 - shift_age)
    assert run_forecast(frequency, y).forecast == approx(80, abs=5)
