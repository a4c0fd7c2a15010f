import numpy as np
import pytest

from slopelab.forecasting import forecast_groups
from tests.forecasting.simulate import make_dates, make_noise, make_panel, make_sine_wave


@pytest.mark.slow
@pytest.mark.parametrize(
    ("regime_length", "ratio", "amplitude"),
    [(12, 5, 0), (24, 3, 0), (24, 1, 0), (12, 5, 10), (24, 3, 10)],
)
def test_interval_covers_series_after_variance_change(regime_length, ratio, amplitude):
    y = 100 + make_noise(60, 90) * np.where(np.arange(90) >= 84 - regime_length, ratio, 1)
    y += amplitude * make_sine_wave(90, 12)
    result = forecast_groups(*make_panel(make_dates("MS", 84), y[:, :84]), 6)
    actual = y[:, 84:].ravel()
    assert 0.9 <= np.mean((result.lower <= actual) & (actual <= result.upper)) <= 0.98
