"""Statuses, degenerate designs, memory use and progress of the descent loop."""

import io
import sys
import tracemalloc

import numpy as np
import pytest
from pytest import approx

import slopelab
from slopelab.data import progress
from slopelab.descent.optimizers import OPTIMIZERS
from tests.descent.problems import (
    add_intercept,
    make_fixed_step_rules,
    make_linear_data,
    solve_least_squares,
)


@pytest.mark.parametrize("y", [np.zeros(9), np.full(9, 0.1)])
def test_descent_converges_on_constant_target(y):
    result = slopelab.fit(np.arange(9), y, init="ones")
    assert result.status == "converged"
    assert result.theta == approx([y[0], 0], abs=1e-12)


def test_status_detects_wrong_slope_under_large_mean():
    x, settings = np.arange(10.0), {"init": [1.7e12, 0], "stop": {"max_iterations": 0}}
    assert slopelab.fit(x, 1.7e12 + 0.3 * x, **settings).status == "max_iterations"


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("limit", [4200, 10**6])
@pytest.mark.parametrize("y_offset", [1.7e9, 1.7e6, -3e11])
def test_converged_status_implies_correct_slope_under_large_mean(optimizer, limit, y_offset):
    x = np.arange(100.0)
    y = y_offset + y_offset / 1.7e14 * x
    alpha = "auto" if optimizer == "adam" else 0.1
    settings = {"alpha": alpha, "scaling": "minmax", "stop": {"max_iterations": limit}}
    result = slopelab.fit(x, y, optimizer=optimizer, **settings)
    assert result.status == "converged" or limit == 4200
    if result.status == "converged":
        assert result.theta[1] == approx(np.polyfit(x, y - y_offset, 1)[0], rel=1e-6)


def test_default_descent_takes_tens_of_steps():
    assert 20 < slopelab.fit(*make_linear_data(column_count=1)).iterations < 100


@pytest.mark.parametrize("row_count", [3, 100, 20_000])
def test_descent_converges_and_reports_collinear_features(row_count):
    X, y = make_linear_data(row_count, 2)
    X_collinear = np.column_stack([X, 3 * X[:, 0] + 1000, np.full(row_count, 0.1)])
    result = slopelab.fit(X_collinear, y)
    assert result.status == "converged"
    assert result.theta[-1] == 0
    assert result.predict(X_collinear) == approx(add_intercept(X) @ solve_least_squares(X, y))
    assert "Collinear: x1, x3." in result.explanation
    assert "0: x4" in result.explanation


@pytest.mark.parametrize("optimizer", ["batch", "momentum"])
def test_steps_needed_estimates_total_iterations(optimizer):
    settings = {"scaling": "none", "alpha": 1e-3, "optimizer": optimizer}
    truncated, complete = (
        slopelab.fit(*make_linear_data(), stop={"max_iterations": n}, **settings)
        for n in (5000, 10**7)
    )
    assert truncated.status == "max_iterations"
    assert complete.status == "converged"
    assert truncated.steps_needed == approx(complete.iterations, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["C", "F", "float32", "cubic", "shuffled dates"])
def test_descent_peak_memory_is_bounded(layout):
    X, y = make_linear_data(4_000_000, 2)
    if layout == "shuffled dates":
        X = (X[:, 0] * 1e6).astype("datetime64[s]")
    elif layout == "float32":
        X = X.astype(np.float32)
    elif layout == "F":
        X = np.asfortranarray(X)
    tracemalloc.start()
    slopelab.fit(
        X, y, degree=3 if layout == "cubic" else 1, alpha=1e-7, stop=make_fixed_step_rules(10**7)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


def test_descent_displays_progress_on_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    slopelab.fit(*make_linear_data(), optimizer="adam")
    assert "descending" in sys.stderr.getvalue()
    assert slopelab.fit(range(8), [1, 2, 4, 3, 5, 9, 6, 7], by=list("abababab")).metrics["groups"]
    assert "fitting" in sys.stderr.getvalue()
    assert "scoring" in sys.stderr.getvalue()
