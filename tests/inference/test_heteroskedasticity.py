"""The heteroskedasticity test and HC3 standard errors."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx

import slopelab


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared", "huber", "quantile"])
def test_slope_interval_has_nominal_coverage_under_heteroskedasticity(loss):
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(120):
        x = rng.lognormal(size=200)
        slope = slopelab.fit(x, 2 * x + x * rng.normal(size=200), loss=loss).coefficients.iloc[1]
        is_covered.append(slope.lower < 2 < slope.upper)
    assert np.mean(is_covered) >= 0.9


@pytest.mark.slow
def test_auto_errors_are_classical_under_homoskedasticity():
    rng = np.random.default_rng(0)
    methods = []
    for _ in range(150):
        X, y = rng.lognormal(size=(200, 2)), rng.standard_t(5, 200)
        methods.append(slopelab.fit(X, y).metrics["standard_error_method"])
    assert methods.count("classical") >= 146


@pytest.mark.parametrize(("errors", "cov_type"), [("robust", "HC3"), ("classical", "nonrobust")])
def test_weighted_standard_errors_match_statsmodels(errors, cov_type):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(200, 2))
    y = rng.standard_t(5, 200) * X[:, 0]
    weights = rng.uniform(1, 3, 200)
    reference = sm.WLS(y, sm.add_constant(X), weights).fit(cov_type=cov_type)
    result = slopelab.fit(X, y, weights=weights, errors=errors)
    assert result.standard_errors == approx(reference.bse)
    assert errors in result.summary()
