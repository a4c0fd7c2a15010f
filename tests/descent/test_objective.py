"""The general objective, compared with the quadratic fast path and with SciPy."""

from dataclasses import dataclass

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize

import slopelab
from slopelab.descent.loop import run_descent
from slopelab.descent.objective import Objective
from slopelab.descent.optimizers import OPTIMIZERS
from slopelab.descent.quadratic.objective import QuadraticObjective
from slopelab.descent.settings import DescentSettings
from slopelab.features.design import FeatureSettings, fit_design
from slopelab.models.losses.residual import SQUARED, Loss
from slopelab.models.penalties import NO_PENALTY
from slopelab.readers.frames.training_rows import read_xy
from slopelab.settings.validation import parse_settings
from tests.descent.problems import (
    add_intercept,
    make_linear_data,
)

X, Y = make_linear_data(100)
ROWS = read_xy(X, Y).rows


def run_from_zero(objective, **settings):
    return run_descent(objective, np.zeros(4), parse_settings(DescentSettings, settings))


@dataclass(frozen=True)
class LogCosh(Loss):
    name: str = "logcosh"

    def value(self, residuals):
        return np.logaddexp(residuals, -residuals)

    def derivative(self, residuals):
        return np.tanh(residuals)


@pytest.mark.parametrize("scaling", ["none", "standard", "minmax", "whiten"])
@pytest.mark.parametrize("optimizer", [*OPTIMIZERS, {"name": "sgd", "batch_size": 7, "growth": 1}])
def test_quadratic_objective_iterates_match_general_objective(optimizer, scaling):
    design = fit_design(ROWS, FeatureSettings(scaling=scaling))
    settings = {
        "optimizer": optimizer,
        "alpha": 0.02,
        "stop": {"max_iterations": 300, "tolerance": 0},
    }
    general, fast = (
        run_from_zero(objective_class(ROWS, design, SQUARED, NO_PENALTY), **settings)
        for objective_class in (Objective, QuadraticObjective)
    )
    assert general.iterations == fast.iterations
    assert general.history.scaled_thetas == approx(fast.history.scaled_thetas, abs=1e-9)
    assert general.history.costs == approx(fast.history.costs, rel=1e-9)


def test_objective_with_custom_loss_matches_scipy_minimum():
    design = fit_design(ROWS, FeatureSettings(scaling="none"))
    trace = run_from_zero(Objective(ROWS, design, LogCosh(), NO_PENALTY))
    reference = minimize(
        lambda t: np.log(np.cosh(add_intercept(X) @ t - Y)).sum(), np.ones(4), tol=1e-10
    )
    assert trace.status == "converged"
    assert trace.history.scaled_thetas[-1] == approx(reference.x, abs=1e-5)


def test_iteration_count_is_monotonic_in_tolerance():
    iteration_counts = [
        slopelab.fit(X, Y, stop={"tolerance": 10.0**-k}).iterations for k in range(6, 14)
    ]
    assert iteration_counts == sorted(iteration_counts)
