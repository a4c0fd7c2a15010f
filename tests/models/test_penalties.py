"""Penalised fits, compared with scikit-learn."""

import numpy as np
import pytest
from pytest import approx
from sklearn.linear_model import ElasticNet, QuantileRegressor, Ridge

import slopelab
from tests.descent.problems import (
    SEEDS,
    compute_pinball_loss,
    make_regression_problem,
    standardise,
)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("name", "ratio"), [("ridge", 0), ("lasso", 1), ("elastic_net", 0.5)])
def test_penalty_matches_scikit_learn(seed, name, ratio):
    X, y, w = make_regression_problem(seed, 40, 120) if seed < 2 else make_regression_problem(seed)
    w = w if seed % 2 else np.ones(len(y))
    Z, scale = standardise(X, w)
    reference = (
        ElasticNet(0.1, l1_ratio=ratio, tol=1e-14, max_iter=10**6)
        if ratio
        else Ridge(0.1 * w.sum())
    )
    expected = reference.fit(Z, y, w).coef_
    result = slopelab.fit(X, y, weights=w, penalty={"name": name, "strength": 0.1})
    assert result.status == "converged"
    assert result.theta[1:] * scale == approx(expected, abs=1e-6)
    assert (result.theta[1:] == 0).tolist() == (expected == 0).tolist()
    assert result.predict(X + 1) == approx(reference.predict(Z + 1 / scale), abs=1e-3)
    assert result.coefficients.standard_error.isna().all()
    assert "penalty" in result.metrics["standard_error_method"]


@pytest.mark.parametrize("seed", SEEDS)
def test_lasso_with_quantile_loss_matches_quantile_regressor(seed):
    X, y, _ = make_regression_problem(seed)
    Z, scale = standardise(X)
    result = slopelab.fit(X, y, loss="quantile", penalty={"name": "lasso", "strength": 0.05})
    reference = QuantileRegressor(alpha=0.05).fit(Z, y)
    actual_cost = (
        compute_pinball_loss(y - result.predict(X), 0.5)
        + 0.05 * np.abs(result.theta[1:] * scale).sum()
    )
    expected_cost = (
        compute_pinball_loss(y - reference.predict(Z), 0.5) + 0.05 * np.abs(reference.coef_).sum()
    )
    assert (result.status, actual_cost) == ("converged", approx(expected_cost, rel=1e-7))


@pytest.mark.parametrize("loss", ["huber", "quantile"])
@pytest.mark.parametrize("penalty", ["ridge", "elastic_net"])
def test_penalised_robust_fit_is_local_minimum(loss, penalty):
    X, y, _ = make_regression_problem(1)
    result = slopelab.fit(X, y, loss=loss, penalty={"name": penalty, "strength": 0.05})
    assert result.status == "converged"
    if loss == "quantile":  # Huber's J also depends on the estimated scale
        perturbations = (
            np.random.default_rng(0).normal(0, 1e-4, (50, len(result.theta))) * result.theta
        )
        assert min(map(result.cost, result.theta + perturbations)) >= result.cost(result.theta) * (
            1 - 1e-8
        )


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared", "huber", "quantile"])
def test_cross_validated_lasso_recovers_sparse_coefficients(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 20))
    y = X[:, :3] @ [3, -2, 1] + rng.normal(size=150)
    result = slopelab.fit(X, y, loss=loss, penalty={"name": "lasso", "strength": "auto"})
    assert result.theta[1:4] == approx([3, -2, 1], abs=0.4)
    assert (result.theta[4:] == 0).any()
    unpenalised_metrics = slopelab.fit(X, y, loss=loss).metrics
    assert result.metrics["validation_cost"] < unpenalised_metrics["validation_cost"]
    refit = slopelab.fit(
        X, y, loss=loss, penalty={"name": "lasso", "strength": result.metrics["penalty_strength"]}
    )
    assert refit.theta == approx(result.theta)
