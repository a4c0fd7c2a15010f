"""Fitting and validation with default settings, on data that commonly misleads them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy.optimize import minimize

import slopelab
from slopelab.plugins import LinkLoss
from slopelab.sklearn import GradientDescentRegressor
from tests.support import REPOSITORY_ROOT

HOMES_FILE = REPOSITORY_ROOT / "docs/homes.csv"


@pytest.mark.parametrize("loss", ["huber", "quantile"])
@pytest.mark.parametrize("y_scale", [1e-9, 1, 1e9])
def test_robust_loss_converges_when_most_residuals_are_zero(loss, y_scale):
    y = np.array([0] * 7 + [90, 100, 110]) * y_scale
    result = slopelab.fit([0] * 7 + [1] * 3, y, loss=loss)
    assert result.status == "converged"
    assert result.theta / y_scale == approx([0, 100], abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elastic_net"])
@pytest.mark.parametrize("y_scale", [1e-6, 1e3, 1e9])
def test_select_penalty_strength_extends_path_at_boundary(penalty, y_scale):
    homes = pd.read_csv(HOMES_FILE)
    result = slopelab.fit(homes[["size", "area", "garden"]], homes.price * y_scale, penalty=penalty)
    assert result.metrics["train"]["r2"] > 0.975
    assert slopelab.fit(np.ones((9, 2)), np.arange(9) * y_scale, penalty=penalty).theta[1] == 0


@pytest.fixture
def panel():
    rows = pd.DataFrame({"unit": np.arange(1000) // 5, "year": np.arange(1000) % 5})
    rows["y"] = (rows.year - 2) ** 2 * 6 + np.random.default_rng(0).normal(size=1000)
    rows["shop"] = "s" + rows.unit.astype(str)
    return rows


def test_validation_cost_is_insensitive_to_panel_row_order(panel):
    ordered_cost, shuffled_cost = (
        slopelab.fit(rows.year.values, rows.y.values).metrics["validation_cost"]
        for rows in (panel, panel.sample(frac=1, random_state=0))
    )
    assert ordered_cost == approx(shuffled_cost, rel=0.02)


@pytest.mark.parametrize(
    ("inputs", "method"), [(["year"], "5-fold by unit"), (["year", "shop"], "5-fold")]
)
def test_validation_splits_by_cluster_unless_clusters_have_fixed_effects(panel, inputs, method):
    result = slopelab.fit(panel[inputs], panel.y, cluster=panel.unit)
    assert result.metrics["validation"]["method"] == method


@pytest.mark.parametrize("values", [(0, 1), (1, 2), (-3.5, 80)])
def test_degree_adds_no_powers_of_binary_column(values):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=50), "flag": rng.choice(values, 50)})
    result = slopelab.fit(X, X["size"] ** 2 - 0.32 * X.flag, degree=2)
    assert result.feature_names == ("size", "size^2", "flag")
    assert result.theta == approx([0, 0, 1, -0.32], abs=1e-9)


@pytest.mark.parametrize("level", ["a", "z"])
@pytest.mark.parametrize("penalty", ["none", "ridge"])
def test_predict_returns_nan_for_level_only_in_test_rows(level, penalty):
    categories = ["m", "n"] * 18 + [level] * 4
    X = pd.DataFrame({"day": pd.date_range("2024", periods=40), "category": categories})
    is_unseen = X.category == level
    result = slopelab.fit(X, X.index + 99.0 * is_unseen, split=0.2, penalty=penalty)
    assert np.isnan(result.predict(X)).tolist() == is_unseen.tolist()
    assert result.metrics["test_cost"] < 1e-6
    assert "4 of the test rows" in " ".join(result.notes)


def test_adjusted_r2_uses_transformed_target():
    x, noise = np.random.default_rng(0).normal(size=(2, 80))
    adjusted_r2 = slopelab.fit(x, np.exp(x + noise), target="log").metrics["adjusted_r2"]
    assert adjusted_r2 == approx(sm.OLS(x + noise, sm.add_constant(x)).fit().rsquared_adj)


@pytest.mark.slow
def test_quantile_fit_is_validated_with_pinball_loss():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 1500)
    loss = {"name": "quantile", "quantile": 0.9}
    result = slopelab.fit(x, 5 - 0.5 * x + x * rng.normal(size=1500), loss=loss, penalty="lasso")
    assert result.theta[1] == approx(0.78, abs=0.12)
    assert "beats predicting the overall quantile" in result.summary()
    assert "α" not in result.summary()
    assert "smoothed Newton" in result.explanation


@pytest.mark.slow
def test_sweep_ranks_by_validation_loss_only_if_trials_share_it(run_cli):
    argv = "run", "-m", HOMES_FILE, "--y=price", "--x=size", "tracking=none"
    assert "validation_loss" in run_cli(*argv, "loss=quantile", "degree=1,2").out
    assert "validation_cost" in run_cli(*argv, "loss=quantile,huber").out


def test_grouped_train_cost_is_pooled_with_weights():
    rng = np.random.default_rng(0)
    groups, x = np.arange(200) % 2, rng.normal(size=200)
    weights = np.where(groups, 100.0, 1.0)
    result = slopelab.fit(x, x + rng.normal(size=200) / weights**0.5, by=groups, weights=weights)
    expected = np.average(result.residuals**2, weights=weights) / 2
    assert result.metrics["train_cost"] == approx(expected)


class GammaLoss(LinkLoss):
    link = "log"

    def loss(self, eta, y):
        return y * np.exp(-eta) + eta

    def gradient(self, eta, y):
        return 1 - y * np.exp(-eta)


def test_link_loss_plugin_matches_scipy_minimum():
    rng = np.random.default_rng(0)
    X = sm.add_constant(rng.normal(size=(300, 2)))
    y = rng.gamma(5, np.exp(X @ [1, 0.5, -1]) / 5)
    loss = GammaLoss()
    result = slopelab.fit(X[:, 1:], y, loss=loss)
    expected = minimize(lambda theta: loss.loss(X @ theta, y).mean(), np.zeros(3), tol=1e-12).x
    assert result.status == "converged"
    assert result.theta == approx(expected, abs=1e-6)
    assert result.predict(X[:, 1:]) == approx(np.exp(X @ result.theta))
    assert "beats predicting the best constant" in result.summary()


def test_yyyymm_integers_are_dates_in_fit_and_numbers_in_sklearn_estimator():
    X, y = pd.DataFrame({"month": [202111, 202112, 202201, 202202]}), [0, 30, 61, 92]
    result = slopelab.fit(X, y)
    assert result.theta == approx([0, 1], abs=1e-9)
    assert result.predict([202203]) == approx([120])
    expected_slope = np.polyfit(X.month, y, 1)[0]
    assert GradientDescentRegressor().fit(X, y).coef_ == approx([expected_slope])
