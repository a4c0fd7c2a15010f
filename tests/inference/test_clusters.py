"""Cluster-robust standard errors, and the detection of panels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import slopelab
from slopelab.features.design import FeatureSettings, fit_design
from slopelab.inference.coefficients import build_coefficient_table
from slopelab.inference.least_squares import LeastSquaresProblem
from slopelab.readers.frames.training_rows import read_xy


def simulate_panel(rng, shop_count=10, day_count=60, shock_scale=1.0):
    """Return X, y and the shop codes of a panel in which every true slope is 0."""
    shop = np.tile(np.arange(shop_count), day_count)
    day = np.arange(day_count).repeat(shop_count)
    X = pd.DataFrame(
        {
            "day": np.datetime64("2024-01-01") + day,
            "size": rng.normal(size=shop_count)[shop],
            "promotion": rng.integers(2, size=len(day)),
        }
    )
    y = rng.normal(0, 3, shop_count)[shop] + rng.normal(0, shock_scale, day_count)[day]
    return X, y + rng.normal(size=len(day)), shop


def simulate_clustered_rows():
    rng = np.random.default_rng(1)
    return rng.normal(size=(90, 2)), rng.normal(size=90), rng.integers(8, size=90)


def estimate_clustered_errors(X, y, clusters):
    """Return the standard errors and their degrees of freedom."""
    rows = read_xy(X, y).rows
    design = fit_design(rows, FeatureSettings())
    problem = LeastSquaresProblem(design, replace(rows, cluster_codes=clusters))
    covariance = problem.build_dependent_covariance(is_heteroskedastic=False)
    errors = covariance.compute_standard_errors(design.feature_map.build_expansion_matrix())
    return errors.values, errors.degrees_of_freedom


@pytest.mark.slow
def test_clustered_errors_have_nominal_coverage_with_ten_clusters():
    rng = np.random.default_rng(0)
    is_covered, errors, estimates = [], [], []
    for _ in range(400):
        X, y, _ = simulate_panel(rng, day_count=30)
        model = slopelab.fit(X, y).model
        assert model.uncertainty.method == "clustered by 10 units (size)"
        table = build_coefficient_table(model)
        is_covered.append([row.lower < 0 < row.upper for row in table])
        errors.append(table[2].standard_error)
        estimates.append(table[2].estimate)
    print(f"10 shops: coverage of intercept, day, size, promotion {np.mean(is_covered, axis=0)}")
    print(f"size: standard error {np.mean(errors):.2f}, empirical {np.std(estimates):.2f}")
    assert np.mean(errors) == approx(np.std(estimates), rel=0.2)
    assert np.mean(is_covered, axis=0) == approx(0.955, abs=0.03)


def test_cr2_matches_dense_definition():
    X, y, clusters = simulate_clustered_rows()
    design_matrix = sm.add_constant(X)
    pseudoinverse = np.linalg.pinv(design_matrix)
    annihilator = np.eye(90) - design_matrix @ pseudoinverse
    cluster_maps = []
    for mask in clusters == np.arange(8)[:, None]:
        eigenvalues, eigenvectors = np.linalg.eigh(annihilator[np.ix_(mask, mask)])
        adjustment = (eigenvectors / eigenvalues**0.5) @ eigenvectors.T
        cluster_maps.append(pseudoinverse[:, mask] @ adjustment @ annihilator[mask])
    score_map = np.stack(cluster_maps, axis=1)
    spectrum = np.linalg.eigvalsh(score_map @ score_map.mT)
    errors, degrees_of_freedom = estimate_clustered_errors(X, y, clusters)
    assert errors == approx(np.linalg.norm(score_map @ y, axis=1))
    assert degrees_of_freedom == approx(spectrum.sum(1) ** 2 / (spectrum**2).sum(1))


def test_cr1_matches_statsmodels(monkeypatch):
    monkeypatch.setattr("slopelab.inference.clusters.MAX_CR2_CELLS", 0)
    X, y, clusters = simulate_clustered_rows()
    reference = sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    errors, _ = estimate_clustered_errors(X, y, clusters)
    assert errors == approx(reference.bse)


@pytest.mark.parametrize("max_cr2_cells", [0, 10**6])
def test_clustered_errors_are_positive_for_fixed_effects(monkeypatch, max_cr2_cells):
    monkeypatch.setattr("slopelab.inference.clusters.MAX_CR2_CELLS", max_cr2_cells)
    X, y, shop = simulate_panel(np.random.default_rng(2), shock_scale=0)
    dummies = pd.get_dummies(shop, prefix="shop", drop_first=True, dtype=float)
    result = slopelab.fit(X[["day"]].join(dummies), y)
    assert result.model.uncertainty.method.startswith("clustered by 10 units")
    assert result.standard_errors[2:] == approx((2 / 60) ** 0.5, rel=0.15)


def test_panel_detection_accepts_missing_and_shuffled_rows():
    rng = np.random.default_rng(3)
    X, y, _ = simulate_panel(rng, 40, 900)
    indices = rng.permutation(len(y))[:25_000]
    uncertainty = slopelab.fit(X.iloc[indices], y[indices]).model.uncertainty
    assert uncertainty.method == "clustered by 40 units (size)"


@pytest.mark.parametrize("rows_per_day", [1, 3, 10])
def test_panel_detection_ignores_dummies_weekdays_and_prices(rows_per_day):
    rng = np.random.default_rng(4)
    day = np.arange(90).repeat(rows_per_day)
    X = pd.DataFrame({"day": np.datetime64("2024-01-01") + day, "weekday": day % 7})
    X["promotion"], X["price"] = rng.integers([2, 6], size=(len(day), 2)).T
    uncertainty = slopelab.fit(X, rng.normal(size=len(day))).model.uncertainty
    assert uncertainty.method == "allowing for correlation over time"
