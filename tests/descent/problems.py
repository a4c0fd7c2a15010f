"""Seeded regression problems and reference computations for the descent and loss tests."""

import numpy as np
import statsmodels.api as sm
from pytest import approx

SEEDS = range(6)
FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def make_linear_data(row_count=200, column_count=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(2, 1, (row_count, column_count))
    return X, 4 + X @ rng.normal(size=column_count) + rng.normal(size=row_count)


def add_intercept(X):
    return np.column_stack([np.ones(len(X)), X])


def solve_least_squares(X, y):
    return np.linalg.lstsq(add_intercept(X), y)[0]


def make_fixed_step_rules(step_count):
    return {"tolerance": 0, "max_iterations": step_count}


def make_regression_problem(seed, row_count=None, feature_count=None):
    """Return X, y and weights: correlated features in mixed units, t noise and some zero slopes."""
    rng = np.random.default_rng(seed)
    row_count = row_count or rng.integers(30, 600)
    feature_count = feature_count or rng.integers(1, 9)
    X = rng.normal(size=(row_count, feature_count)) + rng.normal(size=(row_count, 1))
    slopes = rng.normal(size=feature_count) * (rng.random(feature_count) < 0.7)
    y = X @ slopes + rng.standard_t(3, row_count)
    units = 10.0 ** rng.integers(-2, 3, feature_count)
    return X * units + 20, y + 5, rng.uniform(0.2, 3, row_count)


def standardise(X, w=None):
    mean = np.average(X, axis=0, weights=w)
    scale = np.average((X - mean) ** 2, axis=0, weights=w) ** 0.5
    return (X - mean) / scale, scale


def compute_pinball_loss(residuals, q, w=None):
    return np.average(np.maximum(q * residuals, (q - 1) * residuals), weights=w)


def assert_same_coefficient_table(result, reference, rel):
    table, bounds = result.coefficients, np.asarray(reference.conf_int())
    expected = np.column_stack([reference.params, reference.bse, bounds, reference.pvalues])
    assert result.status == "converged"
    assert table.to_numpy() == approx(expected, rel=rel, abs=rel * 1e-2)


def make_glm_problem(loss, seed, row_count=400):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3)) + rng.normal(size=(row_count, 1))
    eta = X @ [0.6, -0.4, 0] + 0.3
    y = rng.poisson(np.exp(eta)) if loss == "poisson" else eta > rng.logistic(size=row_count)
    return X * [1, 1e3, 1e-2] + 7, y * 1.0
