import numpy as np
import pytest
from pytest import approx

from slopelab.errors import SlopelabError
from slopelab.forecasting import decompose_series
from tests.forecasting.simulate import make_dates, make_noise, make_sine_wave, run_forecast


@pytest.mark.slow
def test_decompose_series_recovers_components_that_sum_to_forecast():
    y = (
        50
        + 0.02 * np.arange(500)
        + 6 * make_sine_wave(500, 7)
        + 9 * make_sine_wave(500, 365.25)
        + 0.3 * make_noise(500)
    )
    decomposition = decompose_series(make_dates("D", 500), y, 10)
    assert (decomposition.dates == make_dates("D", 510)).all()
    assert (decomposition.actual[:500] == y).all()
    assert decomposition.seasons["week"] == approx(6 * make_sine_wave(510, 7), abs=0.5)
    assert decomposition.seasons["year"] == approx(9 * make_sine_wave(510, 365.25), abs=2)
    assert (decomposition.trend + sum(decomposition.seasons.values()))[500:] == approx(
        run_forecast("D", y, 10).forecast, abs=0.3
    )
    with pytest.raises(SlopelabError, match="at least two"):
        decompose_series(make_dates("D", 1), y[:1], 10)


@pytest.mark.slow
def test_decompose_series_excludes_recurring_peaks_from_weekly_season():
    season = 10 * make_sine_wave(147, 7)
    y = 100 + season[:140] + make_noise(140) + 60 * (np.arange(140) % 14 == 3)
    decomposition = decompose_series(make_dates("D", 140), y, 7)
    assert decomposition.seasons["week"] == approx(season, abs=2)


@pytest.mark.parametrize("closure", [slice(30, 40), slice(50, None)])
def test_decompose_series_has_no_trace_of_closure_in_open_periods(closure):
    y = 100 + 40 * make_sine_wave(60, 12) + make_noise(60)
    y[closure] = 0
    decomposition = decompose_series(make_dates("MS", 60), y, 6)
    assert decomposition.trend[:60][y > 0] == approx(100, abs=3)
    assert decomposition.trend[60:] == approx(0 if y[-1] == 0 else 100, abs=3)


def test_decompose_series_sums_to_forecast_of_lumpy_demand():
    means = 50 * (1 + 0.8 * make_sine_wave(140, 7))
    y = means * np.random.default_rng(0).lognormal(-0.5, 1, 140)
    decomposition = decompose_series(make_dates("D", 140), y, 7)
    total = decomposition.trend + decomposition.seasons["week"]
    assert total[140:] == approx(run_forecast("D", y, 7).forecast)
