"""Overfitting and underfitting: their diagnostics, their remedies and the learning curve."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn.linear_model import LinearRegression

import slopelab
from slopelab.experiment.validation import build_learning_curve
from slopelab.settings.serialization import unflatten_config

SEEDS = st.integers(0, 10**6)


def make_sine(seed, row_count):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, row_count)
    return x, np.sin(2 * np.pi * x) + rng.normal(0, 0.2, row_count)


def get_diagnostics(result):
    return {entry["code"]: entry["parameters"] for entry in result.metrics["diagnostics"]}


@settings(max_examples=5)
@given(SEEDS)
def test_overfitting_is_named_and_its_remedy_validates_better(seed):
    x, y = make_sine(seed, 15)
    result = slopelab.fit(x, y, degree=10)
    remedied = slopelab.fit(x, y, degree=10, **get_diagnostics(result)["overfitting"]["overrides"])
    assert remedied.metrics["validation_cost"] < result.metrics["validation_cost"]
    assert "overfitting" not in get_diagnostics(remedied)


@settings(max_examples=10)
@given(SEEDS)
def test_adequate_model_gets_no_diagnosis(seed):
    codes = get_diagnostics(slopelab.fit(*make_sine(seed, 200), degree=5))
    assert not {"overfitting", "curvature", "excessive_penalty"} & set(codes)


def test_symmetric_curve_is_named_as_underfitting():
    x = np.linspace(-1, 1, 60)
    y = x**3 + np.random.default_rng(0).normal(0, 0.05, 60)
    assert get_diagnostics(slopelab.fit(x, y))["curvature"]["degree"] == 3


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_excessive_penalty_is_named_and_its_remedy_validates_better(name):
    x, y = make_sine(0, 100)
    result = slopelab.fit(x, y, degree=3, penalty={"name": name, "strength": 5})
    penalty = unflatten_config(get_diagnostics(result)["excessive_penalty"]["overrides"])
    remedied = slopelab.fit(x, y, degree=3, **penalty)
    assert remedied.metrics["validation_cost"] < result.metrics["validation_cost"] / 2


@pytest.mark.parametrize("loss", ["squared", "poisson", "huber"])
def test_learning_curve_ends_at_the_validation_loss(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 8))
    result = slopelab.fit(X, rng.poisson(np.exp(1 + X[:, 0] / 2)), loss=loss)
    run = result._trained_run
    curve = build_learning_curve(run.prepared_data, run.descent_settings)
    assert curve.row_counts[-1] == 80
    assert curve.validation_losses[-1] == approx(result.metrics["validation_loss"], rel=0.02)
    assert curve.validation_losses[0] > curve.validation_losses[-1]
    assert curve.train_losses[0] < curve.train_losses[-1]


def test_learning_curve_matches_scikit_learn_on_the_whole_folds():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(50, 2))
    y = X @ [1, 2] + rng.normal(size=50)
    run = slopelab.fit(X, y)._trained_run
    partitions = np.random.default_rng(0).permutation(50) % 5
    costs = []
    for is_training in (partitions != index for index in range(5)):
        predictions = LinearRegression().fit(X[is_training], y[is_training]).predict(X)
        costs.append(np.mean((predictions - y)[is_training] ** 2) / 2)
    curve = build_learning_curve(run.prepared_data, run.descent_settings)
    assert curve.train_losses[-1] == approx(np.mean(costs))


def test_excessive_penalty_suppresses_advice_to_raise_the_degree():
    x, y = make_sine(0, 200)
    result = slopelab.fit(x, y + 8 * x, penalty={"name": "ridge", "strength": 50})
    assert "curvature" in get_diagnostics(slopelab.fit(x, y + 8 * x))
    assert {"excessive_penalty", "curvature"} & set(get_diagnostics(result)) == {
        "excessive_penalty"
    }


def test_logistic_learning_curve_omits_separated_sizes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    run = slopelab.fit(X, X @ [2, 2] + rng.logistic(size=300) > 0, loss="logistic")._trained_run
    curve = build_learning_curve(run.prepared_data, run.descent_settings)
    assert curve.row_counts[-1] == 240
    assert curve.validation_losses.max() < 5 * curve.validation_losses[-1]
