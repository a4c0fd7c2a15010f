"""Prediction intervals and standard errors for independent rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats

import slopelab
from tests.inference.simulation import compute_ols_interval, simulate_ar1_trend


@pytest.mark.parametrize(
    ("row_count", "column_count", "level"), [(4, 2, 0.95), (30, 1, 0.5), (9000, 4, 0.99)]
)
def test_classical_inference_matches_statsmodels(row_count, column_count, level):
    rng = np.random.default_rng(1)
    X = rng.normal(5, 2, (row_count, column_count))
    y = rng.normal(size=row_count)
    X_new = rng.normal(size=(7, column_count))
    result = slopelab.fit(X, y)
    expected_interval = compute_ols_interval(X, y, X_new, level)
    assert np.array(result.predict_interval(X_new, level)) == approx(expected_interval, rel=1e-9)
    reference = sm.OLS(y, sm.add_constant(X)).fit()
    table = pd.DataFrame(result.metrics["coefficients"])
    assert result.standard_errors == approx(reference.bse, rel=1e-9)
    assert table[["lower", "upper"]].to_numpy() == approx(reference.conf_int())
    assert table["p_value"].tolist() == approx(reference.pvalues)


def test_predict_interval_keeps_its_level_when_unconverged():
    x, y = np.arange(50.0), simulate_ar1_trend(np.random.default_rng(0), 0)[:50]
    (lower,), (upper,) = slopelab.fit(x, y, stop={"max_iterations": 2}).predict_interval([60])
    reference = sm.OLS(y, sm.add_constant(x)).fit().get_prediction([1, 60])
    distribution = stats.t(48, reference.predicted_mean[0], reference.se_obs[0])
    assert distribution.cdf(upper) - distribution.cdf(lower) == approx(0.95, abs=1e-4)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
@pytest.mark.parametrize("outlier", [1e4, 1e8, 1e15])
def test_robust_loss_intervals_ignore_one_outlier(loss, outlier):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    result = slopelab.fit(x, np.where(np.arange(200) == 9, outlier, 2 * x + noise), loss=loss)
    assert np.ptp(result.predict_interval([0])) == approx(3.92, rel=0.12)
    assert result.standard_errors == approx([0.08, 0.08], rel=0.4)
