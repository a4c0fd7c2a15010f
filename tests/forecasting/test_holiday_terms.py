import holidays
import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter
from pytest import approx

import slopelab
from tests.forecasting.simulate import join_notes, make_noise


def forecast_holdout(expected, horizon, code):
    """Forecast the last `horizon` values of `expected` from a noisy copy of the others."""
    y = expected * np.exp(0.02 * make_noise(len(expected)))
    return slopelab.forecast(y[:-horizon], horizon, holidays=code)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frequency", "day"), [("W-SUN", "last"), ("W-SUN", "first"), ("W-MON", "last")]
)
def test_forecast_infers_whether_weeks_are_dated_by_first_or_last_day(frequency, day):
    days = pd.date_range("2021-01-01", "2025-06-30")
    calendar = holidays.DE()
    daily = pd.Series([100.0 * calendar.is_working_day(date) for date in days], days)
    side = "right" if day == "last" else "left"
    expected = daily.resample(frequency, closed=side, label=side).sum()[1:-1]
    table = forecast_holdout(expected, 14, "DE")
    assert table.forecast.to_numpy() == approx(expected[-14:].to_numpy(), rel=0.05)
    assert f"as the {day} day of its period, which fits" in join_notes(table)


@pytest.mark.slow
def test_forecast_applies_effect_to_estimated_lunar_date():
    days = pd.date_range("2024-01-01", "2027-03-14")
    calendar = holidays.PK(language="en_US")
    is_eid = np.array(["Eid al-Fitr" in calendar.get(day, "") for day in days])
    expected = pd.Series(np.where(is_eid, 3000.0, 1000), days)
    table = forecast_holdout(expected, 7, "PK")
    assert table.forecast.to_numpy() == approx(expected[-7:].to_numpy(), rel=0.06)


@pytest.mark.slow
def test_forecast_models_working_weekends_and_substituted_days():
    days = pd.date_range("2022-01-01", "2025-02-12")
    calendar = holidays.CN(years=range(2022, 2026))
    expected = pd.Series([1000.0 if calendar.is_working_day(day) else 300 for day in days], days)
    table = forecast_holdout(expected, 21, "CN")
    assert table.forecast.to_numpy() == approx(expected[-21:].to_numpy(), rel=0.06)
    assert "Chinese New Year (Spring Festival) is " in join_notes(table)


@pytest.mark.parametrize("count", [20, 96])
def test_forecast_does_not_attribute_monthly_season_to_holidays(count):
    months = pd.date_range("2016", periods=count, freq="MS")
    table = forecast_holdout(pd.Series(np.where(months.month == 1, 64.0, 100), months), 3, "US")
    assert [effect for effect in table.attrs["effects"] if effect["is_clear"]] == []


def test_forecast_estimates_holiday_that_moves_between_months():
    months = pd.date_range("2004-01", "2024-05", freq="MS")
    has_easter = [
        (easter(month.year) - pd.Timedelta(days=2)).month == month.month for month in months
    ]
    expected = pd.Series(np.where(has_easter, 130.0, 100), months)
    table = forecast_holdout(expected, 3, "DE")
    assert table.forecast.to_numpy() == approx([130, 100, 100], rel=0.05)


def test_forecast_reports_years_outside_calendar():
    months = pd.date_range("1988", periods=60, freq="MS")
    notes = join_notes(forecast_holdout(pd.Series(100.0, months), 3, "DE"))
    assert "The calendar DE lacks holidays for 1988 to 1990" in notes


def test_forecast_reports_regional_holidays():
    notes = join_notes(
        forecast_holdout(pd.Series(100.0, pd.date_range("2024", periods=30)), 1, "GB")
    )
    assert "The calendar GB includes Easter Monday" in notes
