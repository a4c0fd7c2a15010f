import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import slopelab
from slopelab.forecasting import forecast_groups
from slopelab.forecasting.anomalies import Anomaly
from slopelab.forecasting.anomaly_risk import (
    _build_shift_mixture,
    _estimate_size_distribution,
    revert_recent_shifts,
)
from slopelab.forecasting.series import iter_series_batches
from tests.forecasting.simulate import (
    make_dates,
    make_noise,
    make_panel,
    make_sine_wave,
    run_forecast,
)


def test_forecast_of_price_list_allows_another_rise():
    result = run_forecast("MS", np.repeat([20, 21, 22.5, 24, 25], [8, 10, 11, 11, 20]), 12)
    assert result.forecast == approx(25)
    assert (result.upper > 26).all()


@pytest.mark.parametrize("shift_age", [2, 3])
def test_interval_covers_both_levels_after_recent_shift(shift_age):
    y = 100 + 2 * make_noise(60)
    y[-shift_age:] -= 40
    result = run_forecast("MS", y, 3)
    assert (result.lower < 58).all()
    assert (result.upper > 102).all()


@pytest.mark.slow
def test_interval_covers_random_walk_with_jumps():
    rng = np.random.default_rng(0)
    jumps = (rng.random((40, 106)) < 0.06) * rng.normal(0, 20, (40, 106))
    y = 500 + (make_noise(40, 106, seed=1) + jumps).cumsum(axis=1)
    result = forecast_groups(*make_panel(make_dates("MS", 100), y[:, :100]), 6)
    actual = y[:, 100:].ravel()
    assert 0.9 <= np.mean((result.lower <= actual) & (actual <= result.upper)) <= 0.99


def test_interval_covers_another_jump_after_one_in_random_walk():
    y = 500 + make_noise(60).cumsum() + 20 * (np.arange(60) >= 25)
    result = run_forecast("MS", y, 12)
    assert result.upper[-1] > result.forecast[-1] + 20


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.floats(0.1, 1) | st.floats(-1, -0.1), min_size=2, max_size=8))
def test_shift_mixture_has_compound_poisson_variance(sizes):
    shifts = [Anomaly(-index, True, size) for index, size in enumerate(sizes)]
    expected_counts = np.array([0.03, 0.3, 30])
    size_weights, size_means, size_variances = _estimate_size_distribution(shifts)
    weights, means, variances = _build_shift_mixture(shifts, expected_counts)
    variance = np.vecdot(weights, variances + means**2) - np.vecdot(weights, means) ** 2
    assert variance == approx(expected_counts * (size_weights @ (size_variances + size_means**2)))


@pytest.mark.slow
def test_logistic_forecast_bounds_are_probabilities():
    y = np.random.default_rng(0).random(80) < np.linspace(0.1, 1, 80) ** 0.2
    data = pd.DataFrame({"t": make_dates("D", 80), "y": y.astype(int)})
    result = slopelab.fit("y ~ t", data=data, loss="logistic", horizon=5)
    assert result.run.forecast.forecasts.upper.max() == 1


@pytest.mark.parametrize(
    ("size", "age", "expected_fraction"), [(-10, 3, 2 / 3), (-200, 3, 2 / 300), (-10, 12, 0)]
)
def test_revert_recent_shifts_depends_on_size_and_age(size, age, expected_fraction):
    y = 500 + 10 * make_sine_wave(96, 24) + size * (np.arange(96) >= 96 - age)
    batch, _ = next(iter_series_batches(make_dates("h", 96), y, None))
    anomalies = [Anomaly(1 - age, True, size)]
    bands = revert_recent_shifts(np.zeros((3, 1)), np.array([24]), batch[0], anomalies)
    assert bands[0] == approx(-size * expected_fraction)
