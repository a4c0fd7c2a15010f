import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from slopelab.forecasting import backtest_groups
from tests.forecasting.simulate import (
    make_dates,
    make_noise,
    make_panel,
    make_sine_wave,
    run_forecast,
)

MONTHLY_Y = 50 + 0.3 * np.arange(120) + 8 * make_sine_wave(120, 12) + make_noise(120)


def test_backtest_groups_scores_match_forecasts_from_each_origin():
    y = np.where(np.arange(120) == 115, np.nan, MONTHLY_Y)
    result = backtest_groups(make_dates("MS", 120), y, None, 12)
    point_scores = []
    for end in (84, 96, 108):
        forecast, actual = run_forecast("MS", y[:end], 12), y[end : end + 12]
        errors = [
            abs(prediction - actual)
            for prediction in (forecast.forecast, y[end - 1], y[end - 12 : end])
        ]
        covered = (forecast.lower <= actual) & (actual <= forecast.upper)
        point_scores.append(np.array([*errors, covered])[:, ~np.isnan(actual)])
    scores = [result.mae, result.last_value_mae, result.last_season_mae, result.coverage]
    assert np.ravel(scores) == approx(np.hstack(point_scores).mean(axis=1))
    assert result.point_counts == [35]
    assert (result.dates[0] == forecast.dates).all()
    assert result.upper[0] == approx(forecast.upper)
    assert result.actual[0] == approx(actual, nan_ok=True)


def test_backtest_groups_has_no_seasonal_naive_score_for_yearly_data():
    result = backtest_groups(make_dates("YS", 30), MONTHLY_Y[:30], None, 1)
    assert np.isnan(result.last_season_mae[0])
    assert result.mae[0] > 0
    assert result.point_counts[0] >= 10


def test_backtest_groups_returns_nan_for_short_and_failed_groups():
    rows = np.tile(MONTHLY_Y, (4, 1))
    rows[0, 2:] = rows[1, 7:] = rows[2] = np.nan
    result = backtest_groups(*make_panel(make_dates("MS", 120), rows), 6)
    assert np.isnan(result.mae[:3]).all()
    assert np.isnat(result.dates[:3]).all()
    assert result.point_counts.tolist() == [0, 0, 0, 36]
    assert list(result.failures) == [2]


@pytest.mark.slow
def test_backtest_selects_best_seasonal_naive_baseline():
    y = np.resize(10 * make_noise(168), 700) + 0.1 * make_noise(700, seed=1)
    table = slopelab.backtest(pd.Series(y, make_dates("h", 700)), 24)
    assert table.last_season_mae[0] < 0.2
