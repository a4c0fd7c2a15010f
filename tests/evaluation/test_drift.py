"""Detection of drift in an input's distribution."""

import numpy as np
import pytest

from slopelab.evaluation.drift import build_histogram, build_range_histogram, measure_drift

SAMPLERS = {
    "normal": (lambda rng, size: rng.normal(size=size), 0),
    "rare flag": (lambda rng, size: (rng.random(size) < 0.05) * 1.0, 0),
    "many levels": (lambda rng, size: rng.integers(300, size=size) * 1.0, 300),
}


def has_drifted(training_values, new_values, level_count=0):
    return measure_drift("x", build_histogram(training_values, level_count), new_values).has_drifted


@pytest.mark.parametrize("sampler_name", SAMPLERS)
@pytest.mark.parametrize(("training_count", "new_count"), [(30, 5000), (500, 10), (100, 100)])
def test_measure_drift_ignores_sampling_error(sampler_name, training_count, new_count):
    rng, (sample, level_count) = np.random.default_rng(0), SAMPLERS[sampler_name]
    alarms = [
        has_drifted(sample(rng, training_count), sample(rng, new_count), level_count)
        for _ in range(100)
    ]
    assert np.mean(alarms) <= 0.03


@pytest.mark.parametrize(
    ("mean", "deviation", "expected"), [(0.1, 1, False), (0.7, 1, True), (0, 2, True)]
)
def test_measure_drift_reports_only_a_large_change(mean, deviation, expected):
    rng = np.random.default_rng(0)
    assert has_drifted(rng.normal(size=10_000), rng.normal(mean, deviation, 100_000)) == expected


@pytest.mark.parametrize(("training_rate", "new_rate"), [(0.05, 0.5), (0.95, 0.5), (1.0, 0.5)])
def test_measure_drift_detects_a_change_in_a_flag(training_rate, new_rate):
    uniform = np.random.default_rng(0).random(500)
    assert has_drifted((uniform < training_rate) * 1.0, (uniform < new_rate) * 1.0)


def test_measure_drift_detects_unseen_levels():
    assert has_drifted(np.arange(300.0) % 3, np.arange(300.0) % 4, level_count=3)


@pytest.mark.parametrize(("high", "expected"), [(10, False), (15, True)])
def test_measure_drift_uses_the_range_without_a_histogram(high, expected):
    drift = measure_drift("x", build_range_histogram(0, 10, 200), np.linspace(0, high, 200))
    assert drift.has_drifted == expected
