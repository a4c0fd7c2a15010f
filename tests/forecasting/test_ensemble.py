import numpy as np
import pytest

from slopelab.forecasting import forecast_groups
from tests.forecasting.simulate import make_dates, make_noise, make_panel, run_forecast


def test_forecast_groups_preserves_mean_of_intermittent_counts():
    counts = np.random.default_rng(0).poisson(0.3, (50, 200))
    result = forecast_groups(*make_panel(make_dates("D", 200), counts), 14)
    assert np.abs(result.forecast - 0.3).mean() < 0.08
    assert (result.lower == 0).all()
    assert 1 < np.median(result.upper) < 2


def test_forecast_is_clipped_at_zero_only_for_nonnegative_history():
    falling = np.linspace(30, 0.5, 40) + 0.1 * make_noise(40)
    assert run_forecast("MS", falling, 12).forecast[-1] < 0.5
    assert run_forecast("MS", falling - 1, 12).forecast[-1] < -5


@pytest.mark.slow
@pytest.mark.parametrize("frequency", ["MS", "QE"])
def test_forecast_groups_matches_separate_forecasts_with_unequal_lengths(frequency):
    dates, lengths = make_dates(frequency, 90), [20, 47, 64, 90]
    rows = [50 + make_noise(n, seed=n) + 25 * (np.arange(n) > n // 2) for n in lengths]
    panel_dates = np.concatenate([dates[:length] for length in lengths])
    result = forecast_groups(panel_dates, np.concatenate(rows), np.arange(4).repeat(lengths), 6)
    expected = [forecast_groups(dates[: len(y)], y, None, 6).upper for y in rows]
    np.testing.assert_allclose(result.upper, np.concatenate(expected), rtol=1e-6)
