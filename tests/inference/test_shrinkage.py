"""Prediction intervals of penalised fits with nearly as many features as rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import slopelab


def sample_sparse_problem(rng, row_count, feature_count):
    X = rng.normal(size=(row_count, feature_count))
    return X, X[:, :3].sum(axis=1) + rng.normal(size=row_count)


@settings(max_examples=5, derandomize=True, deadline=None)
@given(feature_count=st.integers(10, 29), strength=st.floats(0.05, 5))
def test_ridge_residual_variance_uses_the_trace_of_the_hat_matrix(feature_count, strength):
    X, y = sample_sparse_problem(np.random.default_rng(0), 30, feature_count)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    hat = Z @ np.linalg.solve(Z.T @ Z + 30 * strength * np.eye(feature_count), Z.T)
    result = slopelab.fit(X, y, penalty={"name": "ridge", "strength": strength})
    expected = np.sum(result.residuals**2) / (30 - 1 - np.trace(hat))
    assert result.model.uncertainty.residual_variance == approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elastic_net"])
@pytest.mark.parametrize("feature_count", [55, 90])
def test_interval_width_matches_the_prediction_error(penalty, feature_count):
    rng = np.random.default_rng(0)
    ratios = []
    for _ in range(8):
        X, y = sample_sparse_problem(rng, 560, feature_count)
        model = slopelab.fit(X[:60], y[:60], penalty={"name": penalty, "strength": 0.2}).model
        prediction, lower, upper = model.predict_with_interval(tuple(X[60:].T))
        ratios.append(np.mean(upper - lower) / 2 / np.quantile(abs(y[60:] - prediction), 0.95))
    assert 0.85 < np.mean(ratios) < 1.2
