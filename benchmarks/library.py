"""`slopelab.fit` beside scikit-learn, NumPy and plain loops."""

from functools import partial

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge, SGDRegressor

import slopelab
from benchmarks.timing import print_comparison, time_function
from slopelab.data.arrays import Array


def make_regression(rows: int, columns: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    X = rng.normal(50, 10, (rows, columns))
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows)


def add_intercept_column(X: Array) -> Array:
    return np.column_stack([np.ones(len(X)), X])


def run_numpy_batch_descent(X: Array, y: Array, alpha: float, steps: int) -> Array:
    A, theta, costs = np.asfortranarray(add_intercept_column(X)), np.zeros(X.shape[1] + 1), []
    for _ in range(steps):
        errors = A @ theta - y
        costs.append(errors @ errors / (2 * len(y)))
        theta -= alpha / len(y) * (errors @ A)
    return theta


def run_numpy_adam(X: Array, y: Array, alpha: float, steps: int) -> Array:
    A, (theta, m, v) = np.asfortranarray(add_intercept_column(X)), np.zeros((3, X.shape[1] + 1))
    for k in range(1, steps + 1):
        g = (A @ theta - y) @ A / len(y)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        theta -= alpha * m / (1 - 0.9**k) / (np.sqrt(v / (1 - 0.999**k)) + 1e-8)
    return theta


def benchmark_least_squares() -> None:
    peers = {
        "LinearRegression": lambda X, y: LinearRegression().fit(X, y),
        "Ridge": lambda X, y: Ridge(alpha=0, solver="cholesky").fit(X, y),
        "lstsq": lambda X, y: np.linalg.lstsq(add_intercept_column(X), y),
    }
    for rows, columns in ((10**7, 1), (10**7, 20), (10**5, 200)):
        X, y = make_regression(rows, columns)
        fastest_peer = min(peers, key=lambda name: time_function(partial(peers[name], X, y)))
        peer_time = time_function(partial(peers[fastest_peer], X, y), memory=True)
        slopelab_time = time_function(lambda X=X, y=y: slopelab.fit(X, y).theta, memory=True)
        print_comparison(
            f"least squares, {rows:,}×{columns}", slopelab_time, fastest_peer, peer_time, 2
        )


def benchmark_fixed_steps() -> None:
    for name, loop, rows, steps in (
        ("batch", run_numpy_batch_descent, 700, 10**6),
        ("adam", run_numpy_adam, 10**5, 10**4),
    ):
        X, y = make_regression(rows, 1)
        stop = {"tolerance": 0, "max_iterations": steps}
        fit = partial(slopelab.fit, X, y, optimizer=name, scaling="none", alpha=1e-4, stop=stop)
        peer_time = time_function(partial(loop, X, y, 1e-4, steps))
        print_comparison(
            f"{steps:,} {name} steps, {rows:,} rows", time_function(fit), "NumPy loop", peer_time
        )


def benchmark_sgd() -> None:
    X, y = make_regression(10**5, 20)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    slopelab_time = time_function(partial(slopelab.fit, X, y, optimizer="sgd"))
    peer_time = time_function(partial(SGDRegressor(penalty=None, random_state=0).fit, X, y))
    print_comparison("sgd to its end, 100,000×20", slopelab_time, "SGDRegressor", peer_time)


def run_benchmarks() -> None:
    benchmark_least_squares()
    benchmark_fixed_steps()
    benchmark_sgd()
