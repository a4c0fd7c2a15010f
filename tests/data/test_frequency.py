import numpy as np
import pandas as pd
import pytest

from slopelab.data.frequency import generate_next_dates, infer_frequency
from tests.forecasting.simulate import make_dates

FREQUENCIES = [
    *["s", "min", "15min", "h", "6h", "bh", "D", "3D", "10D", "B", "W", "2W", "28D", "30D"],
    *["MS", "ME", "BMS", "BME", "2MS", "QS", "QE", "BQS", "BQE", "YS", "YE", "BYE", "5YS"],
    pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"),
    pd.offsets.CustomBusinessDay(weekmask="Mon Tue Wed Thu Fri Sat"),
    pd.offsets.CustomBusinessDay(weekmask="Mon Wed Fri"),
    pd.DateOffset(months=1),
]


@pytest.mark.parametrize("start", ["1931-05-15", "2023-12-14 09:00"])
@pytest.mark.parametrize("missing", [[], [3, 17, 18, 38]])
@pytest.mark.parametrize("frequency", FREQUENCIES, ids=str)
def test_infer_frequency_numbers_and_extends_dates(frequency, missing, start):
    all_dates = make_dates(frequency, 70, start)
    history = np.delete(all_dates[:40], missing)
    assert (generate_next_dates(history, 30) == all_dates[40:]).all()
    assert (
        infer_frequency(history).to_periods(history) == np.delete(np.arange(-39, 1), missing)
    ).all()


@pytest.mark.parametrize(
    ("frequency", "count"),
    [
        ("D", 9),
        ("B", 11),
        ("B", 3),
        ("MS", 12),
        ("MS", 2),
        ("ME", 2),
        ("ME", 13),
        ("QS", 5),
        ("YS", 4),
        ("YS", 2),
        ("W", 6),
        ("h", 30),
    ],
)
def test_generate_next_dates_handles_short_history(frequency, count):
    all_dates = make_dates(frequency, count + 1, "2023-12-01")
    assert generate_next_dates(all_dates[:-1], 1) == all_dates[-1:]


@pytest.mark.parametrize("frequency", ["BME", "BQE", "BMS"])
def test_generate_next_dates_keeps_business_months_on_weekdays(frequency):
    history = make_dates(frequency, 30).astype("datetime64[D]")
    history[[4, 29]] = np.busday_offset(
        history[[4, 29]], 1 if frequency == "BMS" else -1
    )  # holidays
    assert (generate_next_dates(history, 60) == make_dates(frequency, 90)[30:]).all()


def test_generate_next_dates_continues_intraday_times_on_next_day():
    all_dates = (
        make_dates("D", 11, "2024-01-01 08:00")[:, None] + np.arange(3).astype("m8[m]")
    ).ravel()
    assert (generate_next_dates(all_dates[:30], 3) == all_dates[30:]).all()


def test_infer_frequency_uses_typical_gap_for_irregular_dates():
    history = make_dates("D", 50) + np.random.default_rng(0).integers(0, 7200, 50).astype("m8[s]")
    assert infer_frequency(history).name == "uneven, about daily"
    assert generate_next_dates(history, 1) == history[-1] + np.timedelta64(1, "D")


def test_generate_next_dates_ignores_duplicates():
    all_dates = make_dates("MS", 5)
    assert generate_next_dates(all_dates[:4].repeat(300_000), 1) == all_dates[4:]
    assert generate_next_dates(all_dates[:1].repeat(20_000), 1) is None
    assert generate_next_dates(all_dates[:0], 1) is None


@pytest.mark.parametrize("frequency", ["SMS", "SME"])
@pytest.mark.parametrize("count", [7, 50])
def test_generate_next_dates_extends_semi_monthly_dates(frequency, count):
    all_dates = make_dates(frequency, count + 20)
    assert (generate_next_dates(all_dates[:count], 20) == all_dates[count:]).all()


@pytest.mark.parametrize("seed", range(5))
def test_infer_frequency_detects_monthly_dates_on_varying_days(seed):
    dates = make_dates("MS", 40) + np.random.default_rng(seed).integers(0, 28, 40).astype("m8[D]")
    inferred = infer_frequency(dates)
    assert inferred.name == "monthly"
    assert (inferred.to_periods(dates) == np.arange(-39, 1)).all()
