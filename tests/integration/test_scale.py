"""The optimised paths for wide designs, many groups and long descents."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import ElasticNet, LogisticRegression

import slopelab
from slopelab.experiment import workers

pytestmark = pytest.mark.slow


def make_correlated_regression(seed, rows, columns):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return X, X[:, :5] @ rng.normal(0, 2, 5) + rng.normal(size=rows)


def standardise(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize("seed", range(6))
def test_wide_elastic_net_cost_is_at_most_sklearns(seed):
    X, y = make_correlated_regression(seed, 30 + 7 * seed, (150, 1200, 3000)[seed % 3])
    X, ratio, strength = standardise(X), (1.0, 0.5)[seed % 2], 0.1 * (1 + seed)
    penalty = {"name": "elastic_net", "strength": strength, "l1_ratio": ratio}
    result = slopelab.fit(X, y, penalty=penalty)
    peer = ElasticNet(strength, l1_ratio=ratio, tol=1e-8, max_iter=20_000).fit(X, y)

    def cost(intercept, slopes):
        penalty_value = ratio * np.abs(slopes).sum() + (1 - ratio) * slopes @ slopes / 2
        return np.mean((intercept + X @ slopes - y) ** 2) / 2 + strength * penalty_value

    assert result.status == "converged"
    assert cost(result.theta[0], result.theta[1:]) <= cost(peer.intercept_, peer.coef_) * (1 + 1e-9)


def test_run_on_long_lines_matches_library(run_cli, tmp_path):
    X, y = make_correlated_regression(0, 8, 1500)
    frame = pd.DataFrame(X).add_prefix("gene " + "x" * 400).assign(y=y)
    frame.to_csv(path := tmp_path / "wide.csv", index=False)
    assert len(Path(path).read_text().partition("\n")[0]) > 2**19
    argv = "penalty=lasso", "penalty.strength=0.5", "tracking=none", "report=false", "--json"
    theta = run_cli("run", str(path), "--y", "y", "--x", "*", *argv).json["theta"]
    expected = slopelab.fit(X, y, penalty={"name": "lasso", "strength": 0.5}).theta
    assert theta == approx(expected, abs=1e-7)


def test_threaded_logistic_fit_matches_sklearn():
    X, y = make_correlated_regression(1, 120_000, 8)
    y = y + np.random.default_rng(2).logistic(size=len(y)) > 0
    peer = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10).fit(X, y)
    expected = np.append(peer.intercept_, peer.coef_)
    assert slopelab.fit(X, y, loss="logistic").theta == approx(expected, abs=1e-6)


def test_group_metrics_are_identical_in_worker_processes(monkeypatch):
    days = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=20)})
    frame = days.merge(pd.DataFrame({"shop": range(12)}), how="cross")
    y = np.random.default_rng(0).normal(size=len(frame)).cumsum()
    serial = slopelab.fit(frame.date, y, by=frame.shop, split=0.2)
    expected = serial.metrics
    monkeypatch.setattr(workers, "PROBE_SECONDS", 0)
    monkeypatch.setattr(workers, "MIN_PARALLEL_SECONDS", 0)
    parallel = slopelab.fit(frame.date, y, by=frame.shop, split=0.2)
    assert parallel.metrics == expected
    assert parallel.coefficients.equals(serial.coefficients)


@pytest.mark.parametrize("loss", ["huber", "logistic", "poisson"])
def test_stalled_descent_stops_early_unless_max_iterations_is_set(loss):
    X, y = make_correlated_regression(3, 60, 6)
    y = {"huber": y, "logistic": np.arange(60) % 2, "poisson": np.abs(y).round()}[loss]
    result = slopelab.fit(X, y, loss=loss, alpha=1e-9)
    assert result.status == "stopped_early"
    assert result.iterations < 5000
    assert "alpha" in result.explanation
    with_step_limit = slopelab.fit(X, y, loss=loss, alpha=1e-9, stop={"max_iterations": 5000})
    assert (with_step_limit.status, with_step_limit.iterations) == ("max_iterations", 5000)
