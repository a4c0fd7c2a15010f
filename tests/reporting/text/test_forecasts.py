"""A forecast as text."""

import numpy as np
import pandas as pd
import pytest

import slopelab
from slopelab.reporting.text.forecasts import format_forecast_headline, format_forecast_table


@pytest.mark.parametrize(
    ("frequency", "expected"), [("h", "2024-01-02T00:00"), ("D", "2024-01-25")]
)
def test_forecast_text_keeps_time_of_intraday_midnight(frequency, expected):
    dates = pd.date_range("2024-01-01", periods=24, freq=frequency)
    forecast = slopelab.fit(dates, np.sin(np.arange(24)), horizon=1).run.forecast
    assert format_forecast_table(forecast, 1)[1][0] == expected
    assert format_forecast_headline(forecast).endswith(f"for {expected}.")
