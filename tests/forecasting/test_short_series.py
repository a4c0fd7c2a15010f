import numpy as np
import pytest

from slopelab.forecasting import forecast_groups


@pytest.mark.parametrize(("length", "slope", "amplitude"), [(24, 0, 3), (24, 0.5, 5), (36, 0.5, 5)])
def test_forecast_of_short_monthly_series_is_close_to_least_squares_on_the_true_terms(
    length, slope, amplitude
):
    rng = np.random.default_rng(3)
    series_count, time = 30, np.arange(length + 12)
    season = np.sin(2 * np.pi * (time / 12 + rng.random((series_count, 1))))
    y = rng.normal(50 + slope * time + amplitude * season)
    past, future = y[:, :length], y[:, length:]
    dates = np.tile(time[:length].astype("M8[M]").astype("M8[us]"), series_count)
    result = forecast_groups(dates, past.ravel(), np.arange(series_count).repeat(length), 12)

    angles = 2 * np.pi * time / 12
    X = np.column_stack([np.ones(len(time)), time, np.sin(angles), np.cos(angles)])
    reference = (X[length:] @ np.linalg.lstsq(X[:length], past.T)[0]).T
    error = np.abs(result.forecast.reshape(future.shape) - future).mean()
    assert error < 1.1 * np.abs(reference - future).mean()
