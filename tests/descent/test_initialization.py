"""Automatic scaling, and invariance to the units and location of the data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import slopelab
from tests.descent.problems import (
    make_linear_data,
    solve_least_squares,
)


@pytest.mark.slow
@given(
    x_power=st.integers(-140, 140),
    y_power=st.integers(-140, 140),
    row_count=st.sampled_from([30, 5000]),
)
def test_auto_scaling_is_invariant_to_units(x_power, y_power, row_count):
    X, y = make_linear_data(row_count, 2)
    unscaled, scaled = slopelab.fit(X, y), slopelab.fit(X * 10.0**x_power, y * 10.0**y_power)
    assert (scaled.status, scaled.iterations) == ("converged", unscaled.iterations)
    assert scaled.predict(X * 10.0**x_power) / 10.0**y_power == approx(unscaled.predict(X))


@pytest.mark.parametrize("row_count", [50, 600_000])
def test_auto_scaling_preserves_precision_under_large_offsets(row_count):
    X, y = make_linear_data(row_count, 2)
    X, y = (X + 1e9), (y + 1e9)
    assert slopelab.fit(X, y).theta[1:] == approx(
        solve_least_squares(X - 1e9, y - 1e9)[1:], rel=1e-9
    )


def test_auto_scaling_whitens_only_ill_conditioned_design_with_auto_alpha():
    X, y = make_linear_data()
    assert slopelab.fit(X, y).scaling == "standard"
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    assert (slopelab.fit(X, y).scaling, slopelab.fit(X, y).status) == ("whiten", "converged")
    slow = slopelab.fit(X, y, alpha=0.1)
    assert (slow.scaling, slow.status) == ("standard", "max_iterations")
    assert "Use alpha='auto'." in slow.explanation
    assert slow.condition > 1e9


def test_initial_theta_has_zero_intercept_when_disabled():
    X, y = make_linear_data(column_count=1)
    expected = np.linalg.lstsq(np.column_stack([X, X**2]), y)[0]
    for scaling in ("auto", "minmax", "none"):
        result = slopelab.fit(X, y, intercept=False, degree=2, scaling=scaling, init="ones")
        assert result.theta == approx([0, *expected])
