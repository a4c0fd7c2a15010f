"""Standard errors for dated rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.signal import lfilter

import slopelab
from slopelab.inference.coefficients import build_coefficient_table
from tests.inference.simulation import to_dates

pytestmark = pytest.mark.slow


def estimate_slope(dates, y):
    return build_coefficient_table(slopelab.fit(dates, y).model)[1]


def measure_zero_coverage(series):
    """Return the fraction of daily series whose slope interval includes 0."""
    slopes = [estimate_slope(to_dates(range(len(y))), y) for y in series]
    return np.mean([slope.lower < 0 < slope.upper for slope in slopes])


def test_slope_coverage_for_feature_that_varies_within_dates():
    rng = np.random.default_rng(7)
    is_covered = []
    for _ in range(200):
        X = pd.DataFrame({"day": to_dates(range(30)).repeat(10), "x": rng.normal(size=300)})
        y = X["x"] + rng.normal(0, 3, 30).repeat(10) + rng.normal(0, 0.3, 300)
        result = slopelab.fit(X, y)
        is_covered.append(abs(result.theta[2] - 1) < 1.96 * result.standard_errors[2])
    assert np.mean(is_covered) > 0.92


@pytest.mark.parametrize("has_random_times", [False, True])
def test_standard_error_is_near_classical_for_independent_rows(has_random_times):
    rng = np.random.default_rng(6)
    ratios = []
    for _ in range(60):
        time_of_day = rng.random(300)
        days = np.arange(30).repeat(10) + (time_of_day if has_random_times else 0)
        error = slopelab.fit(to_dates(days), rng.normal(size=300)).standard_errors[1]
        ratios.append(error * days.std() * 300**0.5)
    print(f"standard error over the true one: mean {np.mean(ratios):.2f}, max {np.max(ratios):.2f}")
    assert 0.95 < np.mean(ratios) < 1.15
    assert np.percentile(ratios, 90) < 1.3


@pytest.mark.parametrize("rho", [0, 0.5])
def test_slope_coverage_with_ar1_errors(rho):
    noise = lfilter([1], [1, -rho], np.random.default_rng(7).normal(size=(800, 70)))[:, 30:]
    coverage = measure_zero_coverage(noise)
    print(f"40 dates, ρ={rho}: slope coverage {coverage:.1%}")
    assert coverage == approx(0.95, abs=0.025)


@pytest.mark.parametrize(
    ("frequency", "date_count", "cycles"),
    [("MS", 120, [365.25]), ("B", 300, [7]), ("D", 1100, [7, 365.25]), ("h", 9000, [1])],
)
def test_slope_coverage_with_unmodelled_seasonality(frequency, date_count, cycles):
    rng = np.random.default_rng(9)
    dates = pd.date_range("2015", periods=date_count, freq=frequency)
    phases = ((dates - dates[0]) / pd.Timedelta(days=1)).to_numpy()[:, None] / cycles
    slopes = []
    for _ in range(40):
        season = 10 * np.sin(2 * np.pi * (phases + rng.random(len(cycles)))).sum(axis=1)
        slopes.append(estimate_slope(dates, rng.normal(season)))
    estimates = np.array([slope.estimate for slope in slopes])
    half_widths = np.array([slope.upper for slope in slopes]) - estimates
    coverage = np.mean(abs(estimates) < half_widths)
    width_ratio = half_widths.mean() / (1.96 * np.sqrt(np.mean(estimates**2)))
    print(f"{date_count} × {frequency}: coverage {coverage:.0%}, width ratio {width_ratio:.2f}")
    assert coverage >= 0.9
    assert width_ratio < 1.3


@pytest.mark.parametrize(("date_count", "amplitude"), [(15, 0), (250, 0), (250, 10)])
def test_slope_coverage_for_random_walk(date_count, amplitude):
    walks = np.random.default_rng(10).normal(size=(250, date_count)).cumsum(axis=1)
    walks += amplitude * np.sin(2 * np.pi * np.arange(date_count) / 7)
    coverage = measure_zero_coverage(walks)
    print(f"{date_count} dates, seasonal amplitude {amplitude}: slope coverage {coverage:.1%}")
    assert coverage >= 0.88


def test_standard_errors_use_bounded_memory_with_999_features():
    rng = np.random.default_rng(8)
    X = pd.DataFrame(rng.normal(size=(3000, 998))).assign(day=to_dates(range(3000)))
    tracemalloc.start()
    errors = slopelab.fit(X, rng.normal(size=3000)).standard_errors
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"999 features: {peak_bytes / 1e6:.0f} MB")
    assert peak_bytes < 200e6
    assert np.median(errors) == approx(2000**-0.5, rel=0.1)
