"""Each optimizer, compared with a reference loop and with the least-squares solution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import slopelab
from slopelab.descent.optimizers import OPTIMIZERS
from tests.descent.problems import (
    add_intercept,
    make_fixed_step_rules,
    make_linear_data,
    solve_least_squares,
)


def run_reference_descent(A, y, theta, alpha, beta, step_count):
    iterates, velocity = [theta], 0
    for _ in range(step_count):
        gradient = sum(
            (row @ theta - target) * row for row, target in zip(A, y, strict=True)
        ) / len(y)
        velocity = beta * velocity - alpha * gradient
        theta = theta + velocity
        iterates.append(theta)
    return np.array(iterates)


@pytest.mark.slow
@given(
    row_count=st.integers(2, 25),
    column_count=st.integers(1, 5),
    seed=st.integers(0, 10**6),
    magnitude=st.integers(-6, 6),
    fraction=st.floats(1e-4, 0.99),
    beta=st.sampled_from([None, 0.3, 0.9, 0.99]),
    scaling=st.sampled_from(["none", "standard", "minmax"]),
    step_count=st.integers(1, 300),
)
def test_batch_and_momentum_iterates_match_reference_loop(
    row_count, column_count, seed, magnitude, fraction, beta, scaling, step_count
):
    X, y = make_linear_data(row_count, column_count, seed)
    rng = np.random.default_rng(seed)
    X *= 10.0 ** (magnitude * rng.uniform(size=column_count))
    shift, scale = {
        "none": (np.zeros(column_count), np.ones(column_count)),
        "standard": (X.mean(axis=0), X.std(axis=0)),
        "minmax": (X.min(axis=0), np.ptp(X, axis=0)),
    }[scaling]
    A, start = add_intercept((X - shift) / scale), rng.normal(size=column_count + 1)
    limit = 2 * (1 + (beta or 0)) / np.linalg.eigvalsh(A.T @ A / row_count)[-1]
    iterates = run_reference_descent(A, y, start, fraction * limit, beta or 0, step_count)
    slopes = iterates[:, 1:] / scale
    thetas = np.column_stack([iterates[:, 0] - slopes @ shift, slopes])

    optimizer = "batch" if beta is None else {"name": "momentum", "beta": beta}
    settings = {"optimizer": optimizer, "alpha": fraction * limit, "scaling": scaling}
    result = slopelab.fit(X, y, init=thetas[0], stop=make_fixed_step_rules(step_count), **settings)
    assert result.stable_alpha == approx(limit)
    assert np.abs(result.thetas - thetas).max() <= 1e-9 * np.linalg.norm(thetas, axis=1).max()
    costs = ((iterates @ A.T - y) ** 2).mean(axis=1) / 2
    assert result.costs == approx(costs, rel=1e-7, abs=1e-12 * costs.max())


def test_adam_matches_published_update_rule():
    X, y = make_linear_data()
    A, (theta, m, v) = add_intercept(X), np.zeros((3, 4))
    for k in range(1, 201):
        g = A.T @ (A @ theta - y) / len(y)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        theta = theta - 0.05 * (m / (1 - 0.9**k)) / (np.sqrt(v / (1 - 0.999**k)) + 1e-8)
    result = slopelab.fit(
        X, y, optimizer="adam", alpha=0.05, scaling="none", stop=make_fixed_step_rules(200)
    )
    assert result.theta == approx(theta, rel=1e-9)


def test_sgd_matches_reference_loop_for_same_seed():
    X, y = make_linear_data(40)
    A, theta, rng = add_intercept(X), np.zeros(4), np.random.default_rng(7)
    for _ in range(3):
        for batch in rng.permutation(40).reshape(-1, 8):
            theta = theta - 0.02 * A[batch].T @ (A[batch] @ theta - y[batch]) / 8
    settings = {"alpha": 0.02, "scaling": "none", "stop": make_fixed_step_rules(15)}
    settings["optimizer"] = {"name": "sgd", "batch_size": 8, "growth": 1}
    assert slopelab.fit(X, y, seed=7, **settings).theta == approx(theta, rel=1e-10)
    assert slopelab.fit(X, y, seed=8, **settings).theta != approx(theta, rel=1e-4)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("init", ["zeros", "ones", "random"])
@pytest.mark.parametrize("row_count", [12, 6000])
def test_optimizer_converges_to_least_squares(optimizer, init, row_count):
    X, y = make_linear_data(row_count)
    result = slopelab.fit(X, y, optimizer=optimizer, init=init)
    assert result.status == "converged"
    assert result.theta == approx(solve_least_squares(X, y), rel=1e-7)
