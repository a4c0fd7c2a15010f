import holidays
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from tests.forecasting.simulate import make_noise, make_sine_wave


def make_sales_frame(frequency="D", count=200, horizon=14, seed=0):
    """Return sales with regressors and `horizon` blank future rows, and their noiseless values."""
    rng, total = np.random.default_rng(seed), count + horizon
    frame = pd.DataFrame(
        {
            "t": pd.date_range("2015-01-01", periods=total, freq=frequency),
            "promo": rng.random(total) < 0.2,
            "price": rng.uniform(8, 12, total).round(2),
            "weather": rng.choice(["dry", "dry", "rain"], total),
        }
    )
    expected = 100 * np.exp(
        0.2 * make_sine_wave(total, 7 if frequency == "D" else 12) - 0.1 * (frame.price - 10)
    )
    expected *= 1.18**frame.promo * 0.8 ** (frame.weather == "rain")
    frame["y"] = (expected * np.exp(0.02 * make_noise(total, seed=seed)))[:count]
    return frame, expected[count:].to_numpy()


def get_effect_sizes(table):
    return {effect["name"]: effect["size"] for effect in table.attrs["effects"]}


@pytest.mark.parametrize(("frequency", "count"), [("D", 200), ("MS", 72)])
def test_forecast_estimates_numeric_boolean_and_categorical_effects(frequency, count):
    frame, expected = make_sales_frame(frequency, count)
    table = slopelab.forecast(frame, 14, regressors=["promo", "price", "weather"])
    assert table.forecast.to_numpy() == approx(expected, rel=0.04)
    assert [get_effect_sizes(table)["promo"], get_effect_sizes(table)["weather = rain"]] == approx(
        [0.18, -0.2], abs=0.025
    )
    assert any(note.startswith("promo adds about 1") for note in table.attrs["notes"])
    assert not any("Dropped" in note for note in table.attrs["notes"])


@pytest.mark.slow
def test_future_regressor_values_are_required_by_forecast_but_not_backtest():
    frame, _ = make_sales_frame()
    frame.loc[203, "price"] = np.nan
    with pytest.raises(slopelab.SlopelabError, match="price for 2015-07-23"):
        slopelab.forecast(frame, 14, y="y", regressors="price")
    backtest = slopelab.backtest(frame[:200], 7, regressors=["promo", "price", "weather"])
    assert backtest.mae[0] < slopelab.backtest(frame[:200], 7, y="y").mae[0] / 3
    assert any("knew the true values" in note for note in backtest.attrs["notes"])


def test_forecast_estimates_effects_and_checks_future_rows_per_group():
    frames = [make_sales_frame(seed=seed)[0].assign(group=name) for seed, name in enumerate("abc")]
    frames[1]["y"] *= 2.0 ** frames[1].promo
    frames[2] = frames[2][:205]
    with pytest.warns(UserWarning, match="c: There is no value of promo"):
        table = slopelab.forecast(
            pd.concat(frames), 14, by="group", regressors=["promo", "price", "weather"]
        )
    promo_effects = [
        effect["size"] for effect in table.attrs["effects"] if effect["name"] == "promo"
    ]
    assert promo_effects == approx([0.18, 1.36], abs=0.05)


def test_forecast_removes_effect_of_past_event():
    event = (np.arange(84) >= 58) & (np.arange(84) < 69)
    expected = (200 + 20 * make_sine_wave(84, 12)) * np.where(event, 0.3, 1)
    frame = pd.DataFrame({"t": pd.date_range("2015", periods=84, freq="MS"), "closed": 1 * event})
    frame["y"] = pd.Series((expected * np.exp(0.02 * make_noise(84)))[:72])
    table = slopelab.forecast(frame, 12, regressors="closed")
    assert table.forecast.to_numpy() == approx(expected[72:], rel=0.05)
    assert get_effect_sizes(table)["closed"] == approx(-0.7, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("christmas", [0.38, 0])
def test_forecast_estimates_effect_of_each_holiday(christmas):
    dates = pd.date_range("2020-06-01", "2023-12-31")
    names = np.array([holidays.US(years=day.year).get(day, "") for day in dates[dates.month > 10]])
    expected = 100 + 10 * make_sine_wave(len(dates), 7)
    expected[dates.month > 10] *= np.select(
        [names == "Christmas Day", names == "Thanksgiving Day"], [christmas, 1.5], 1
    )
    y = pd.Series(expected * np.exp(0.02 * make_noise(len(dates))), dates)
    table = slopelab.forecast(y[:-45], 45, holidays="US")
    assert table.forecast.to_numpy() == approx(expected[-45:], abs=12)
    assert any(note.startswith("Christmas Day is ") for note in table.attrs["notes"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holidays": "Narnia"}, "no holiday calendar"),
        ({"holidays": "AU-XX"}, "no holiday calendar"),
        ({"regressors": ["y"]}, "Give each column once"),
        ({"regressors": ["nothing"]}, "nothing"),
    ],
)
def test_forecast_rejects_invalid_holidays_or_regressors(options, message):
    with pytest.raises(slopelab.SlopelabError, match=message):
        slopelab.forecast(make_sales_frame()[0], 3, x="t", y="y", **options)


@pytest.mark.slow
def test_forecast_follows_delayed_effect_of_hourly_regressor():
    temperature = 20 + 5 * make_noise(720, seed=1)
    expected = 100 + 6 * pd.Series(temperature).rolling(4, min_periods=1).mean().to_numpy()
    y = np.append(expected[:696] + make_noise(696), [np.nan] * 24)
    frame = pd.DataFrame(
        {"t": pd.date_range("2024", periods=720, freq="h"), "y": y, "temperature": temperature}
    )
    table = slopelab.forecast(frame, 24, regressors="temperature")
    assert np.abs(table.forecast - expected[696:]).mean() < 2
