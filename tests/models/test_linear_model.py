"""Predictions, intervals and standard errors of a fitted model."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.feature_selection import RFE

import slopelab
from slopelab.errors import SlopelabError
from slopelab.sklearn import GradientDescentRegressor
from tests.descent.problems import (
    assert_same_coefficient_table,
    make_linear_data,
)


def test_collinear_model_masks_inestimable_quantities():
    X, y = make_linear_data(100, 2)
    result = slopelab.fit(np.column_stack([X, 2 * X[:, 0]]), y)
    expected_errors = slopelab.fit(X, y).standard_errors
    assert result.standard_errors == approx(
        [expected_errors[0], np.nan, expected_errors[2], np.nan], nan_ok=True
    )
    X_new = [[50, 1, 100], [2, 1, 5]]
    assert np.isnan(result.predict(X_new)).tolist() == [False, True]
    assert np.isinf(result.predict_interval(X_new)).tolist() == [[False, True]] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "huber"},
        {"loss": {"name": "quantile", "quantile": 0.9}},
        {"penalty": {"name": "ridge", "strength": 1}},
    ],
)
def test_prediction_interval_has_nominal_coverage(settings):
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(40):
        X = rng.normal(size=(600, 2))
        y = X @ [2, -1] + rng.normal(size=600)
        lower, upper = slopelab.fit(X[:100], y[:100], **settings).predict_interval(X[100:])
        is_covered.append((lower < y[100:]) & (y[100:] < upper))
    assert 0.93 <= np.mean(is_covered) <= 0.97


def test_log_target_is_evaluated_in_original_units():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 20, 4000)
    y = 5 * 1.1**x * rng.lognormal(0, 0.2, len(x))
    result = slopelab.fit(x[:500], y[:500], target="log")
    assert_same_coefficient_table(
        result, sm.OLS(np.log(y[:500]), sm.add_constant(x[:500])).fit(), 1e-7
    )
    assert result.metrics["train_cost"] == approx(np.mean(result.residuals**2) / 2)
    assert f"{100 * np.expm1(result.theta[1]):.3g}" in result.summary()
    lower, upper = result.predict_interval(x[500:])
    assert 0.93 <= np.mean((lower < y[500:]) & (y[500:] < upper)) <= 0.97
    with pytest.raises(SlopelabError, match="above 0"):
        slopelab.fit([1, 2, 3], [1, 0, 2], target="log")


def test_feature_selector_ranks_inputs_with_polynomial_terms():
    X = np.random.default_rng(0).normal(size=(200, 4))
    selector = RFE(GradientDescentRegressor(degree=2), n_features_to_select=2)
    assert selector.fit(X, X[:, 1] ** 2 + X[:, 3]).support_.tolist() == [False, True, False, True]
