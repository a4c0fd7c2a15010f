import numpy as np
import pytest
from pytest import approx

from slopelab.forecasting import forecast_groups
from tests.forecasting.simulate import (
    SEASONAL_Y,
    make_dates,
    make_noise,
    make_panel,
    make_sine_wave,
    run_forecast,
)


@pytest.mark.parametrize(("rate", "count"), [(0.2, 80), (0.1, 160), (0.5, 40)])
def test_forecast_uses_log_scale_for_growth_beyond_millionfold(rate, count):
    y = np.exp(rate * np.arange(count + 8) + 0.03 * make_noise(count + 8))
    result = run_forecast("MS", y[:count], 8)
    assert result.forecast == approx(y[count:], rel=0.15)
    assert np.mean((result.lower < y[count:]) & (y[count:] < result.upper)) > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    ("frequency", "count", "seasons", "expected_seasons"),
    [
        ("YS", 40, [], ()),
        ("QS", 48, [4], ("year",)),
        ("MS", 96, [12], ("year",)),
        ("W", 220, [52.18], ("year",)),
        ("B", 150, [5], ("week",)),
        ("D", 520, [7, 365.25], ("week", "year")),
        ("h", 400, [24, 168], ("day", "week")),
    ],
)
def test_forecast_groups_recovers_trend_and_seasons_with_nominal_coverage(
    frequency, count, seasons, expected_seasons, missing
):
    total = count + 8
    expected = (
        100
        + 0.1 * np.arange(total)
        + sum(8 * make_sine_wave(total, season_length) for season_length in seasons)
    )
    y = expected + make_noise(50, total)
    past = np.where(np.random.default_rng(1).random((50, count)) < missing, np.nan, y[:, :count])
    past[:, -1] = y[:, count - 1]
    result = forecast_groups(*make_panel(make_dates(frequency, count), past), 8)
    future = y[:, count:].ravel()
    assert np.abs(result.forecast.reshape(50, 8) - expected[count:]).mean() < 0.55
    assert 0.91 < np.mean((result.lower <= future) & (future <= result.upper)) < 0.995
    assert (
        np.mean([profile.seasons == expected_seasons for profile in result.profiles.values()]) > 0.9
    )


@pytest.mark.slow
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_forecast_groups_matches_naive_forecast_on_random_walk(level):
    y = make_noise(300, 205).cumsum(axis=1)
    result = forecast_groups(*make_panel(make_dates("B", 200), y[:, :200]), 5, level)
    future = y[:, 200:].ravel()
    naive_mae = np.abs(future - y[:, 199].repeat(5)).mean()
    assert np.abs(future - result.forecast).mean() < 1.03 * naive_mae
    assert np.mean((result.lower <= future) & (future <= result.upper)) == approx(level, abs=0.04)


@pytest.mark.parametrize(
    ("frequency", "season_length"),
    [("YS", 1), ("QS", 4), ("MS", 12), ("W", 52), ("D", 7), ("h", 24)],
)
@pytest.mark.parametrize("slope", [0, -2.5])
def test_forecast_extrapolates_noiseless_trend_and_season(frequency, season_length, slope):
    count = 3 * season_length + 10
    y = 10 + slope * np.arange(count + 6) + np.resize(5 * make_noise(season_length), count + 6)
    result = run_forecast(frequency, y[:count])
    assert result.forecast == approx(y[count:], abs=0.01)
    assert (result.upper - result.lower).max() < 0.1


@pytest.mark.parametrize("value", [0, 7.5, -3])
def test_forecast_preserves_constant_series(value):
    result = run_forecast("MS", np.full(30, value))
    assert np.array([result.lower, result.forecast, result.upper]) == approx(value)
    assert result.profiles[0] == ("monthly", (), False)


@pytest.mark.parametrize("frequency", ["YS", "MS", "D", "h"])
@pytest.mark.parametrize("y", [[5, 6], [5, 7, 6], [5, np.nan, 6], [6, 5, 7, 6]])
def test_forecast_has_wide_intervals_for_short_series(frequency, y):
    result = run_forecast(frequency, y, 1)
    assert 4 < result.forecast[0] < 8
    assert 2 < result.upper[0] - result.lower[0] < 60


def test_forecast_upper_bound_is_moderate_for_values_near_zero():
    for y in (np.append(SEASONAL_Y, 1e-3), np.exp(3 * make_noise(12)), 3.0 ** np.arange(10)):
        assert run_forecast("YS", y, 10).upper.max() < 100 * y.max()


@pytest.mark.parametrize("scale", [1e-300, 1e-9, 1e300])
def test_forecast_is_scale_equivariant(scale):
    assert run_forecast("MS", SEASONAL_Y * scale).upper / scale == approx(
        run_forecast("MS", SEASONAL_Y).upper
    )


def test_forecast_resolves_small_changes_at_large_offset():
    assert run_forecast("MS", SEASONAL_Y + 1e12).forecast - 1e12 == approx(
        run_forecast("MS", SEASONAL_Y).forecast, abs=1
    )
