"""Squared loss, compared with statsmodels."""

import pytest
import statsmodels.api as sm
from pytest import approx

import slopelab
from tests.descent.problems import (
    SEEDS,
    assert_same_coefficient_table,
    make_regression_problem,
)


@pytest.mark.parametrize("seed", SEEDS)
def test_squared_loss_matches_ols_and_wls(seed):
    X, y, w = make_regression_problem(seed)
    for weights, reference in (
        (None, sm.OLS(y, sm.add_constant(X))),
        (w, sm.WLS(y, sm.add_constant(X), w)),
    ):
        result, reference = slopelab.fit(X, y, weights=weights), reference.fit()
        assert_same_coefficient_table(result, reference, 1e-7)
        assert result.metrics["adjusted_r2"] == approx(reference.rsquared_adj)


def test_squared_loss_ignores_zero_weight_rows():
    X, y, w = make_regression_problem(0)
    w[::3] = 0
    expected = slopelab.fit(X[w > 0], y[w > 0], weights=w[w > 0])
    assert slopelab.fit(X, y, weights=w).coefficients.values == approx(expected.coefficients.values)
