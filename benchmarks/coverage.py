"""A seeded simulation of interval coverage and test size, over loss × error structure × quantity.

`python -m benchmarks.coverage [REPETITIONS]` prints the table in docs/intervals.md. Dependence is
introduced through a Gaussian copula, so the marginal model, and thus the true θ, is always known.
"""

import argparse
import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, special, stats

import slopelab
from slopelab.experiment.model_building import build_uncertainty_estimator
from slopelab.inference.coefficients import build_coefficient_table, compute_joint_tests

INTERCEPT, SLOPE = 0.2, 0.4
SMALL_UNIT = 0.013
HORIZON = 5  # the number of dates after the training rows on which new observations are made
INVERSE_LINKS = {
    "squared": np.positive,
    "logistic": special.expit,
    "poisson": np.exp,
    "gamma": np.exp,
    "poisson, small y": lambda eta: SMALL_UNIT * np.exp(eta),
}
PENALTIES = "ridge", "lasso", "elastic_net"
PENALISED_SHAPES = (200, 15), (60, 55), (60, 90)  # rows and features


class ErrorStructure(NamedTuple):
    """The layout of the rows and the dependence of their errors. A count of 0 means none."""

    date_count: int = 0
    cluster_count: int = 0
    rows_per_cell: int = 1
    is_heteroskedastic: bool = False
    has_weights: bool = False
    has_promotions: bool = False  # x marks random dates, and the errors are not correlated


STRUCTURES = {
    "independent": ErrorStructure(rows_per_cell=200),
    "heteroskedastic": ErrorStructure(rows_per_cell=200, is_heteroskedastic=True),
    "survey weights": ErrorStructure(rows_per_cell=200, has_weights=True),
    "serial": ErrorStructure(date_count=120),
    "serial, 30 dates": ErrorStructure(date_count=30),
    "promotion days": ErrorStructure(date_count=200, is_heteroskedastic=True, has_promotions=True),
    "serial, heteroskedastic": ErrorStructure(date_count=120, is_heteroskedastic=True),
    "clustered": ErrorStructure(cluster_count=21, rows_per_cell=12),
    "panel, heteroskedastic": ErrorStructure(30, 21, is_heteroskedastic=True),
}


class Rates(NamedTuple):
    """The coverage of three 95% intervals, and the rejection rate of a 5% test of a true null."""

    slope: float
    mean: float
    observation: float
    joint_test: float


def simulate_latent(rng: np.random.Generator, structure: ErrorStructure) -> np.ndarray:
    """Draw standard normal values: cluster effects plus AR(1) date effects plus row noise."""
    shape = max(structure.cluster_count, 1), max(structure.date_count, 1), structure.rows_per_cell
    if structure.has_promotions:
        return rng.normal(size=shape).ravel()
    components = []
    if structure.cluster_count:
        components.append(rng.normal(size=(shape[0], 1, 1)))
    if structure.date_count:
        series = signal.lfilter([0.8], [1, -0.6], rng.normal(size=shape[1] + 30))
        components.append(series[30:, None])
    if structure.cluster_count or not structure.date_count:
        components.append(rng.normal(size=shape))
    return np.broadcast_to(sum(components), shape).ravel() / np.sqrt(len(components))


def simulate_inputs(rng: np.random.Generator, structure: ErrorStructure) -> pd.DataFrame:
    """Draw x, as dependent as the errors, and a category that is constant in a cluster or week."""
    table = pd.DataFrame({"x": simulate_latent(rng, structure)})
    if structure.has_promotions:
        table["x"] = (table["x"] > 1).astype(float)
    row_indices = np.arange(len(table))
    runs = row_indices
    if structure.date_count:
        days = row_indices // structure.rows_per_cell % structure.date_count
        table["date"] = np.datetime64("2020-01-01") + days.astype("m8[D]")
        runs = days // 7
    if structure.cluster_count:
        runs = table["id"] = row_indices * structure.cluster_count // len(table)
    table["category"] = np.array(["a", "b", "c"])[runs % 3]
    if structure.has_weights:
        table["weight"] = rng.integers(100, 900, len(table))
    return table


def simulate_response(
    rng: np.random.Generator, loss: str, structure: ErrorStructure, x: np.ndarray
) -> np.ndarray:
    """Draw y. Heteroskedasticity makes a count overdispersed, and does not affect a binary y.

    A small y is continuous, so that Poisson's variance function is wrong in scale and in shape.
    """
    mean = INVERSE_LINKS[loss](INTERCEPT + SLOPE * x)
    latent = simulate_latent(rng, structure)
    scale = 0.2 + np.abs(x) if structure.is_heteroskedastic else 1.0
    uniform = special.ndtr(latent)
    match loss:
        case "squared":
            return mean + scale * latent
        case "logistic":
            return (uniform < mean).astype(float)
        case "poisson" if structure.is_heteroskedastic:
            return stats.nbinom.ppf(uniform, 2, 2 / (2 + mean))
        case "poisson":
            return stats.poisson.ppf(uniform, mean)
    shape = 8 / scale**2
    return special.gammaincinv(shape, uniform) * mean / shape


def simulate_fit(rng: np.random.Generator, loss: str, structure: ErrorStructure) -> Rates:
    """Fit one sample with default settings.

    A missing interval or test counts as a failure, except for a test that separation rules out.
    """
    if structure.date_count:
        structure = structure._replace(date_count=structure.date_count + HORIZON)
    table = simulate_inputs(rng, structure)
    x = table["x"].to_numpy()
    table["y"] = simulate_response(rng, loss, structure, x)
    if structure.date_count:
        is_future = table["date"] > table["date"].max() - np.timedelta64(HORIZON, "D")
        table, new_rows = table[~is_future], table[is_future]
    else:
        new_rows = table.assign(y=simulate_response(rng, loss, structure, x))
    result = slopelab.fit(
        "y ~ x + category" + (" + date" if structure.date_count else ""),
        data=table,
        loss=loss.partition(",")[0],
        cluster="id" if structure.cluster_count else None,
        weights="weight" if structure.has_weights else None,
    )
    model, run = result.model, result.trained_run
    is_separated = run.trace.stop_reason == "separation"
    slope = next(row for row in build_coefficient_table(model) if row.name == "x")
    (test,) = compute_joint_tests(model, run.design, build_uncertainty_estimator(run))

    def compute_coverage(kind: str, rows: pd.DataFrame, values: pd.Series) -> float:
        _, lower, upper = model.predict_with_interval(result.read_inputs(rows), kind=kind)
        return float(np.mean((lower <= values) & (values <= upper)))

    return Rates(
        slope=slope.lower is not None and slope.lower <= SLOPE <= slope.upper,
        mean=compute_coverage("mean", table, INVERSE_LINKS[loss](INTERCEPT + SLOPE * table["x"])),
        observation=(
            np.nan if loss == "logistic" else compute_coverage("observation", new_rows, new_rows.y)
        ),
        joint_test=not is_separated if test.p_value is None else test.p_value < 0.05,
    )


def estimate_rates(loss: str, structure_name: str, repetitions: int) -> Rates:
    """Average `repetitions` seeded fits."""
    rng = np.random.default_rng(0)
    fits = [simulate_fit(rng, loss, STRUCTURES[structure_name]) for _ in range(repetitions)]
    return Rates(*np.mean(fits, axis=0))


def simulate_penalised_fit(
    rng: np.random.Generator, penalty: str, row_count: int, feature_count: int
) -> float:
    """Return the coverage of the prediction interval on new rows, with a tuned strength."""
    X = rng.normal(size=(row_count + 300, feature_count))
    y = X @ (1 / np.arange(1, feature_count + 1)) + rng.normal(size=len(X))
    result = slopelab.fit(X[:row_count], y[:row_count], penalty=penalty)
    _, lower, upper = result.model.predict_with_interval(tuple(X[row_count:].T))
    return float(np.mean((lower <= y[row_count:]) & (y[row_count:] <= upper)))


def estimate_penalised_coverage(penalty: str, shape: tuple[int, int], repetitions: int) -> float:
    """Average `repetitions` seeded fits, whose `shape` is the number of rows and of features."""
    rng = np.random.default_rng(0)
    return float(
        np.mean([simulate_penalised_fit(rng, penalty, *shape) for _ in range(repetitions)])
    )


def print_penalised_table(repetitions: int) -> None:
    """Print the coverage of every penalty and shape in Markdown."""
    print(f"| rows × features | {' | '.join(PENALTIES)} |")
    print("| --- " * 4 + "|")
    for shape in PENALISED_SHAPES:
        rates = [estimate_penalised_coverage(name, shape, repetitions) for name in PENALTIES]
        cells = " | ".join(f"{rate:.1%}" for rate in rates)
        print(f"| {shape[0]} × {shape[1]} | {cells} |", flush=True)


def list_cases() -> list[tuple[str, str]]:
    """List the pairs of a loss and an error structure, without those that repeat another."""
    omitted = {
        "logistic": {"heteroskedastic", "serial, heteroskedastic"},
        "poisson, small y": STRUCTURES.keys() - {"independent", "heteroskedastic", "clustered"},
    }
    pairs = itertools.product(INVERSE_LINKS, STRUCTURES)
    return [(loss, name) for loss, name in pairs if name not in omitted.get(loss, ())]


def print_table(repetitions: int) -> None:
    """Print the rates of every loss and error structure in Markdown."""
    print("| loss | errors | slope | mean | observation | joint test rejects |")
    print("| --- " * 6 + "|")
    for loss, name in list_cases():
        rates = estimate_rates(loss, name, repetitions)
        cells = ["-" if np.isnan(rate) else f"{rate:.1%}" for rate in rates]
        print(f"| {' | '.join([loss, name, *cells])} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.coverage")
    parser.add_argument("repetitions", nargs="?", type=int, default=1000)
    repetition_count = parser.parse_args().repetitions
    print_table(repetition_count)
    print()
    print_penalised_table(max(repetition_count // 10, 1))  # each fit is judged on 300 rows
