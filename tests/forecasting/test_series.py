import holidays
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from slopelab.errors import SlopelabError
from slopelab.forecasting import MAX_HORIZON, forecast_groups
from tests.forecasting.simulate import (
    SEASONAL_Y,
    assert_valid_forecast,
    forecast_frame,
    join_notes,
    make_dates,
    make_noise,
    run_forecast,
)


@pytest.mark.slow
@pytest.mark.parametrize("end", ["2023-03-25", "2023-03-29", "2023-10-28", "2023-10-31"])
def test_forecast_aligns_daily_season_with_local_time(end):
    start = pd.Timestamp(end) - pd.Timedelta(days=15)
    dates = pd.date_range(start, periods=360 + 72, freq="h", tz="Europe/Berlin")
    expected = 20.0 + 30 * ((dates.hour >= 8) & (dates.hour < 17))
    table = forecast_frame(dates[:360], expected[:360] + make_noise(360), 72)
    assert (table.t == dates[360:]).all()
    assert table.forecast.to_numpy() == approx(expected[360:], abs=3)


def test_forecast_accepts_duplicate_times_only_in_daylight_saving_overlap():
    dates = pd.date_range("2023-10-25", periods=200, freq="h", tz="Europe/Berlin").tz_localize(None)
    assert forecast_frame(dates, make_noise(200), 1).t[0] == dates[-1] + pd.Timedelta(hours=1)
    with pytest.raises(slopelab.SlopelabError, match="more than one value"):
        forecast_frame(dates.insert(12, dates[12]), make_noise(201), 1)


@pytest.mark.parametrize("years", [-10, -1, 9])
def test_forecast_drops_and_reports_outlying_date(years):
    dates = list(pd.date_range("2023-03-01", periods=90))
    dates[40] += pd.DateOffset(years=years)
    table = forecast_frame(dates, 50 + make_noise(90).cumsum(), 3)
    assert "no clear season" in table.attrs["found"]
    assert "Check the year" in join_notes(table)
    assert table.t[0] == pd.Timestamp("2023-05-30")


def test_forecast_uses_pooled_frequency_for_sparse_group_and_reports_early_end():
    dates = make_dates("MS", 48)
    rows = {"full": np.arange(48), "sparse": np.array([2, 14, 20, 32, 44])}
    frame = pd.concat(
        pd.DataFrame({"g": group, "t": dates[indices], "y": 9.0 + indices})
        for group, indices in rows.items()
    )
    table = slopelab.forecast(frame, 12, by="g")
    assert (table.t[12:] == make_dates("MS", 57)[45:]).all()
    assert "ended early" in join_notes(table)


def test_forecast_groups_treats_nan_as_missing_row():
    y = np.where(np.isin(np.arange(96), [0, 40, 41, 90, 95]), np.nan, SEASONAL_Y)
    is_observed = ~np.isnan(y)
    omitted_result = forecast_groups(make_dates("MS", 96)[is_observed], y[is_observed], None, 6)
    nan_result = run_forecast("MS", y)
    assert omitted_result.upper == approx(nan_result.upper)
    assert omitted_result.dates[0] == nan_result.dates[0] == make_dates("MS", 96)[-1]


def test_forecast_groups_respects_irregular_dates_and_long_gaps():
    hours = np.append(
        np.arange(20), 900_000 + np.random.default_rng(0).integers(5, 60, 40).cumsum()
    )
    dates = make_dates("h", 1)[0] + hours.astype("m8[h]")
    result = forecast_groups(dates, hours + make_noise(60), None, 3)
    assert_valid_forecast(result)
    assert result.forecast == approx((result.dates - dates[0]) / np.timedelta64(1, "h"), abs=40)


@pytest.mark.parametrize(
    ("horizon", "level"), [(0, 0.9), (MAX_HORIZON + 1, 0.9), (1.5, 0.9), (1, 95)]
)
def test_forecast_groups_rejects_invalid_horizon_or_level(horizon, level):
    with pytest.raises(SlopelabError, match="must be"):
        run_forecast("MS", SEASONAL_Y, horizon, level)


def test_forecast_skips_market_holidays():
    dates = pd.bdate_range("2023-01-01", "2024-01-20")
    dates = dates[[day not in holidays.NYSE() for day in dates]]
    table = slopelab.forecast(
        pd.Series(make_noise(len(dates)).cumsum(), dates)[:-25], 25, holidays="NYSE"
    )
    assert (table.date == dates[-25:]).all()
