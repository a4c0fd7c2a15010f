"""The Huber and quantile losses, compared with statsmodels and scikit-learn."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.linear_model import QuantileRegressor

import slopelab
from tests.descent.problems import (
    SEEDS,
    assert_same_coefficient_table,
    compute_pinball_loss,
    make_regression_problem,
)


@pytest.mark.parametrize("seed", SEEDS)
def test_huber_matches_statsmodels_rlm(seed):
    X, y, _ = make_regression_problem(seed)
    reference = sm.RLM(y, sm.add_constant(X)).fit(conv="coefs", tol=1e-12, maxiter=500)
    assert_same_coefficient_table(slopelab.fit(X, y, loss="huber"), reference, 1e-4)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("q", [0.05, 0.5, 0.9])
def test_quantile_loss_matches_quantile_regressor(seed, q):
    X, y, w = make_regression_problem(seed)
    if seed % 3 == 0:  # rounding creates ties
        X, y, w = X.round(), y.round(), None
    elif seed % 2 == 0:
        w = None
    result = slopelab.fit(X, y, weights=w, loss={"name": "quantile", "quantile": q})
    reference = QuantileRegressor(quantile=q, alpha=0).fit(X, y, w)
    assert result.status == "converged"
    residuals = y - result.theta[0] - X @ result.theta[1:]
    assert compute_pinball_loss(residuals, q, w) == approx(
        compute_pinball_loss(y - reference.predict(X), q, w), rel=1e-7
    )


@pytest.mark.slow
def test_huber_with_lasso_converges_on_small_samples():
    for seed in range(400):
        X, y, _ = make_regression_problem(seed, 15, 2)
        settings = {"penalty": {"name": "lasso", "strength": 0.4}, "stop": {"max_iterations": 3000}}
        assert slopelab.fit(X, y, loss="huber", **settings).status == "converged"


def test_cross_validation_refits_with_requested_loss():
    X, y, _ = make_regression_problem(2)
    y[::10] += 100
    metrics = {loss: slopelab.fit(X, y, loss=loss).metrics for loss in ("squared", "huber")}
    assert metrics["huber"]["validation_cost"] != approx(
        metrics["squared"]["validation_cost"], rel=0.02
    )
    assert metrics["huber"]["validation_cost"] == approx(metrics["huber"]["train_cost"], rel=0.02)


@pytest.mark.parametrize("loss", ["huber", "quantile", {"name": "quantile", "quantile": 0.7}])
def test_robust_loss_handles_degenerate_data(loss):
    x = np.arange(20.0)
    for y in (3 + 2 * x, np.where(x == 7, 500, 3 + 2 * x)):
        result = slopelab.fit(x, y, loss=loss)
        assert (result.status, result.theta) == ("converged", approx([3, 2], abs=1e-5))
    assert slopelab.fit(x, np.full(20, 4), loss=loss).theta == approx([4, 0], abs=1e-6)
    final_costs = [slopelab.fit(x, y_offset + x % 3, loss=loss).costs[-1] for y_offset in (0, 1e9)]
    assert final_costs[1] == approx(final_costs[0], rel=1e-6)
    X, y, _ = make_regression_problem(3)
    duplicated = slopelab.fit(np.column_stack([X, X[:, 0]]), y, loss=loss)
    assert duplicated.status == "converged"
    assert np.isnan(duplicated.standard_errors[[1, -1]]).all()
    assert slopelab.fit(X, y, loss=loss, stop={"max_iterations": 2}).status == "max_iterations"


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_robust_slope_interval_has_nominal_coverage(loss):
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(500):
        x = rng.normal(size=150)
        slope = slopelab.fit(x, 2 * x + rng.standard_t(3, 150), loss=loss).coefficients.iloc[1]
        is_covered.append(slope.lower < 2 < slope.upper)
    assert 0.93 <= np.mean(is_covered) <= 0.97
