"""The grid of Gaussian-process kernels."""

import numpy as np
from pytest import approx

import slopelab
from slopelab.inference.temporal.kernels import build_kernel_grid
from tests.inference.simulation import build_time_bins, to_dates


def test_build_kernel_grid_matches_dense_covariance_of_bin_means():
    days = np.arange(700)
    bins, _ = build_time_bins(to_dates(days), np.random.default_rng(1).normal(size=700))
    kernel_grid, date_counts = build_kernel_grid(bins.timeline), bins.timeline.date_counts
    averaging = np.eye(len(date_counts)).repeat(date_counts, axis=1) / date_counts[:, None]
    covariance = np.exp(-abs(days[:, None] - days) / kernel_grid.length_scales[:, None, None])
    assert len(date_counts) < 100
    assert kernel_grid.covariance == approx(averaging @ covariance @ averaging.T, abs=1e-9)


def test_kernel_grid_cache_does_not_change_results():
    rng = np.random.default_rng(11)
    dates, new_dates = to_dates(range(60)), to_dates([70])
    first, second = 9 * np.resize(rng.normal(size=7), 60) + rng.normal(size=(2, 60))
    build_kernel_grid.cache_clear()
    expected = slopelab.fit(dates, second).predict_interval(new_dates)
    build_kernel_grid.cache_clear()
    slopelab.fit(dates, first).predict_interval(new_dates)
    assert np.array_equal(slopelab.fit(dates, second).predict_interval(new_dates), expected)
    assert build_kernel_grid.cache_info().misses == 1
