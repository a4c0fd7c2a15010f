"""Selection of an elastic net's strength, which searches on the standardised target."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn.linear_model import ElasticNet

import slopelab
from slopelab.evaluation import penalty_path

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 12))
Y = X[:, :3] @ [3, -2, 1] + 2 * RNG.normal(size=80)


def get_reported_penalty(result):
    strength, l1_ratio = result.metrics["penalty_strength"], result.metrics["penalty_l1_ratio"]
    return {"name": "elastic_net", "strength": strength, "l1_ratio": l1_ratio}


@pytest.mark.slow
@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.floats(-9, 9), st.floats(0.1, 0.9))
def test_auto_strength_is_independent_of_target_units(exponent, l1_ratio):
    penalty, factor = {"name": "elastic_net", "l1_ratio": l1_ratio}, 10**exponent
    expected = slopelab.fit(X, Y, penalty=penalty).theta
    actual = slopelab.fit(X, Y * factor, penalty=penalty).theta / factor
    assert np.flatnonzero(actual).tolist() == np.flatnonzero(expected).tolist()
    assert actual == approx(expected, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared", "huber", "quantile"])
def test_reported_penalty_reproduces_the_fit(loss):
    result = slopelab.fit(X[:, :4], 1000 * Y, loss=loss, penalty="elastic_net")
    repeated = slopelab.fit(X[:, :4], 1000 * Y, loss=loss, penalty=get_reported_penalty(result))
    assert repeated.theta == approx(result.theta)


def test_auto_strength_matches_scikit_learn_on_the_standardised_target():
    y = 1000 * Y
    result = slopelab.fit(X, y, penalty="elastic_net")
    penalty = get_reported_penalty(result)
    alpha = 2 * penalty["strength"] * penalty["l1_ratio"] / y.std()
    expected = ElasticNet(alpha, l1_ratio=0.5, tol=1e-12).fit(X / X.std(axis=0), y / y.std()).coef_
    assert result.theta[1:] * X.std(axis=0) / y.std() == approx(expected, abs=1e-6)


def test_summary_prints_the_exact_l1_ratio():
    result = slopelab.fit(X, 1e6 * Y, penalty="elastic_net")
    assert f"l1_ratio {result.metrics['penalty_l1_ratio']}," in result.summary()


def test_logistic_loss_keeps_the_requested_l1_ratio():
    result = slopelab.fit(X[:, :3], Y > 0, loss="logistic", penalty="elastic_net")
    assert result.metrics["penalty_l1_ratio"] == 0.5


@pytest.mark.parametrize("penalty", ["lasso", "elastic_net"])
def test_auto_strength_accepts_an_intercept_only_model(penalty):
    result = slopelab.fit("y ~ 1", data=pd.DataFrame({"y": Y}), penalty=penalty)
    assert result.theta == approx([Y.mean()])


@pytest.mark.slow
@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.999]))
def test_early_stop_selects_the_strength_of_the_whole_path(seed, correlation):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 20)) * (1 - correlation) ** 0.5 + correlation * rng.normal(
        size=(600, 1)
    )
    y = X[:, :3] @ rng.normal(0, 3, 3) + rng.normal(size=600)
    actual = slopelab.fit(X, y, penalty="lasso").metrics["penalty_strength"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(penalty_path, "EARLY_STOP_RISE_FRACTION", np.inf)
        expected = slopelab.fit(X, y, penalty="lasso").metrics["penalty_strength"]
    assert actual == expected
