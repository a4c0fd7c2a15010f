"""Aggregation of dated rows into time bins."""

import numpy as np
from pytest import approx

from tests.inference.simulation import build_time_bins, to_dates


def test_aggregate_time_bins_is_invariant_to_row_order_and_block_size(monkeypatch):
    rng = np.random.default_rng(2)
    dates = to_dates(rng.exponential(size=30_000).cumsum().round())
    y, order = rng.normal(size=30_000), rng.permutation(30_000)
    expected, _ = build_time_bins(dates, y)
    monkeypatch.setattr("slopelab.data.blocks.BLOCK_CELLS", 1)
    actual, _ = build_time_bins(dates[order], y[order])
    assert actual.timeline == expected.timeline
    assert actual.residual_sums == approx(expected.residual_sums)
