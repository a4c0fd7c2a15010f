"""Other losses, penalties, categories and groups, each timed against its fastest peer.

Every answer is also scored on the same cost, since a faster but less accurate fit must not pass.
"""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.stats import linregress
from sklearn import linear_model as sk

import slopelab
from benchmarks.timing import print_comparison, time_function
from slopelab.data.arrays import Array
from slopelab.models.losses.glm import Logistic, Poisson
from slopelab.models.losses.quantile import Quantile

STRENGTH = 0.05
FitFunction = Callable[[], Array]


def make_regression(rows: int, columns: int) -> tuple[Array, Array]:
    """Standardised, correlated features, of which half matter, and heavy-tailed noise."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    slopes = rng.normal(size=columns) * (np.arange(columns) % 2 == 0)
    return X, 3 + X @ slopes + rng.standard_t(3, rows)


def fit_sklearn_theta(model: sk.LinearRegression, X: Array, y: Array) -> Array:
    model.fit(X, y)
    return np.append(model.intercept_, model.coef_)


def compare_with_fastest_peer(
    workload: str,
    fit_slopelab: FitFunction,
    peers: dict[str, FitFunction],
    cost: Callable[[Array], float],
    target: float = 2,
) -> None:
    times = {name: time_function(fit) for name, fit in peers.items()}
    fastest_peer = min(times, key=times.__getitem__)
    excess = cost(fit_slopelab()) / cost(peers[fastest_peer]()) - 1
    print_comparison(
        f"{workload} (cost {excess:+.0e} of the peer's)",
        time_function(fit_slopelab),
        fastest_peer,
        times[fastest_peer],
        target,
    )


def benchmark_losses(rows: int, columns: int) -> None:
    from glum import GeneralizedLinearRegressor

    (X, y), shape = make_regression(rows, columns), f"{rows:,}×{columns}"
    design_matrix = sm.add_constant(X)

    def make_fit(**settings: object) -> FitFunction:
        return lambda: slopelab.fit(X, y, **settings).theta

    def compute_residuals(theta: Array) -> Array:
        return design_matrix @ theta - y

    peers: dict[str, FitFunction] = {
        "RLM": lambda: sm.RLM(y, design_matrix).fit().params,
        "HuberRegressor": partial(fit_sklearn_theta, sk.HuberRegressor(alpha=0), X, y),
    }
    delta = 1.345 * np.median(np.abs(compute_residuals(make_fit(loss="huber")()))) / 0.6745

    def compute_huber_cost(theta: Array) -> float:
        psi = compute_residuals(theta).clip(-delta, delta)
        return np.mean(psi * (compute_residuals(theta) - psi / 2))

    compare_with_fastest_peer(f"Huber {shape}", make_fit(loss="huber"), peers, compute_huber_cost)

    # scikit-learn's QuantileRegressor would take hours.
    peers = {"QuantReg": lambda: sm.QuantReg(y, design_matrix).fit().params}
    compare_with_fastest_peer(
        f"quantile {shape}",
        make_fit(loss="quantile"),
        peers,
        lambda theta: Quantile().value(compute_residuals(theta)).mean(),
    )

    peers = {
        "Lasso": partial(fit_sklearn_theta, sk.Lasso(STRENGTH), X, y),
        "Lasso, precomputed": partial(fit_sklearn_theta, sk.Lasso(STRENGTH, precompute=True), X, y),
        "glum": partial(
            fit_sklearn_theta, GeneralizedLinearRegressor(alpha=STRENGTH, l1_ratio=1), X, y
        ),
    }

    def compute_lasso_cost(theta: Array) -> float:
        return np.mean(compute_residuals(theta) ** 2) / 2 + STRENGTH * np.abs(theta[1:]).sum()

    compare_with_fastest_peer(
        f"lasso {shape}",
        make_fit(penalty={"name": "lasso", "strength": STRENGTH}),
        peers,
        compute_lasso_cost,
    )
    path = make_fit(penalty={"name": "lasso", "strength": "auto"})
    peers = {"LassoCV": partial(fit_sklearn_theta, sk.LassoCV(alphas=50), X, y)}
    compare_with_fastest_peer(
        f"validated lasso path {shape}",
        path,
        peers,
        lambda theta: np.mean(compute_residuals(theta) ** 2),
    )


def benchmark_wide_lasso(rows: int, columns: int) -> None:
    """Ten of the correlated features matter. Each side's choice is scored on new rows."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows + 2000, columns)) + rng.normal(size=(rows + 2000, 1))
    y = X[:, :10] @ rng.normal(0, 2, 10) + rng.normal(size=len(X))
    (X, new_X), (y, new_y) = np.split(X, [rows]), np.split(y, [rows])
    compare_with_fastest_peer(
        f"validated lasso {rows:,}×{columns:,}",
        lambda: slopelab.fit(X, y, penalty="lasso").theta,
        {"LassoCV": partial(fit_sklearn_theta, sk.LassoCV(), X, y)},
        lambda theta: np.mean((theta[0] + new_X @ theta[1:] - new_y) ** 2),
    )


def benchmark_glms(rows: int, columns: int, target: float) -> None:
    """The peers' tolerances are those at which their θ is within 1e-6 of the optimum."""
    from glum import GeneralizedLinearRegressor

    rng, (X, _) = np.random.default_rng(2), make_regression(rows, columns)
    eta = X @ rng.normal(size=columns) / columns**0.5
    for loss, family, y, model in (
        (
            Logistic(),
            "binomial",
            rng.random(rows) < 1 / (1 + np.exp(-eta)),
            partial(sk.LogisticRegression, alpha=0),
        ),
        (
            Poisson(),
            "poisson",
            rng.poisson(np.exp(eta / 2)),
            partial(sk.PoissonRegressor, alpha=0),
        ),
    ):
        y = y.astype(float)
        models = {solver: model(solver=solver, tol=1e-8) for solver in ("lbfgs", "newton-cholesky")}
        models["glum"] = GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=1e-7)
        compare_with_fastest_peer(
            f"{loss.name} {rows:,}×{columns}",
            lambda y=y, loss=loss: slopelab.fit(X, y, loss=loss.name).theta,
            {
                name: partial(fit_sklearn_theta, estimator, X, y)
                for name, estimator in models.items()
            },
            lambda theta, y=y, loss=loss: loss.loss(theta[0] + X @ theta[1:], y).mean(),
            target,
        )


def benchmark_categories() -> None:
    from glum import GeneralizedLinearRegressor

    rng, rows = np.random.default_rng(1), 10**6
    codes, x = rng.integers(1000, size=rows), rng.normal(size=rows)
    shops = pd.Categorical.from_codes(codes, [f"shop {k:03}" for k in range(1000)])
    frame = pd.DataFrame({"x": x, "shop": shops})
    y = 2 * x + rng.normal(size=1000)[codes] + rng.normal(size=rows)

    def fit_glum() -> Array:
        model = GeneralizedLinearRegressor(alpha=0, drop_first=True).fit(frame, y)
        return model.coef_table(X=frame, y=y, robust=False)["coef"].to_numpy()

    def cost(theta: Array) -> float:
        return np.mean((theta[0] + theta[1] * x + np.append(0, theta[2:])[codes] - y) ** 2)

    def fit_slopelab() -> Array:
        return slopelab.fit(frame, y).coefficients["estimate"].to_numpy()

    compare_with_fastest_peer(
        "1,000 levels, 1,000,000 rows, with errors", fit_slopelab, {"glum": fit_glum}, cost, 1
    )


def benchmark_groups() -> None:
    days = pd.DataFrame({"day": range(36), "date": pd.date_range("2001-01-01", periods=36)})
    frame = days.merge(pd.DataFrame({"g": range(3000)}), how="cross")
    frame["y"] = frame.g % 5 * frame.day + np.random.default_rng(1).normal(size=len(frame))
    peer_time = time_function(
        lambda: [linregress(group.day, group.y) for _, group in frame.groupby("g")]
    )
    slopelab_time = time_function(
        lambda: slopelab.fit(frame.date, frame.y, by=frame.g).coefficients
    )
    print_comparison(
        "the table of 3,000 dated groups", slopelab_time, "a loop of linregress", peer_time, 1
    )


def benchmark_undated_groups(row_counts: Array, description: str) -> None:
    """Each side returns estimates, standard errors and p-values, from its own kind of frame."""
    import polars as pl
    from polars_ols import compute_least_squares

    X, y = make_regression(row_counts.sum(), 3)
    groups = np.arange(len(row_counts)).repeat(row_counts)
    columns = dict(zip("abc", X.T, strict=True)) | {"y": y, "g": groups}
    frame, peer_frame = pd.DataFrame(columns), pl.DataFrame(columns)
    statistics = compute_least_squares("y", "a", "b", "c", add_intercept=True, mode="statistics")
    print_comparison(
        f"the table of {len(row_counts):,} undated groups of {description} rows",
        time_function(lambda: slopelab.fit("y ~ a + b + c", frame, by="g").coefficients),
        "polars-ols",
        time_function(lambda: peer_frame.group_by("g").agg(statistics)),
        2,
    )


def run_benchmarks() -> None:
    with warnings.catch_warnings(action="ignore"):  # raised by the peers
        benchmark_losses(10**6, 20)
        for shape in ((64, 200), (90, 600), (500, 500), (5000, 300), (100, 7000)):
            benchmark_wide_lasso(*shape)
        benchmark_glms(10**5, 5, 2)
        benchmark_glms(10**6, 20, 3)
        benchmark_categories()
        benchmark_groups()
        benchmark_undated_groups(np.full(5000, 40), "40")
        benchmark_undated_groups(np.random.default_rng(1).integers(20, 61, 5000), "20 to 60")
