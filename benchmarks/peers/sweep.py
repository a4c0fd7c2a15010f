"""A plain Hydra and MLflow sweep on AAPL: slopelab's descents, with no evaluation or report."""

import gc
import sys
import time
from collections.abc import Iterator
from itertools import product

import hydra
import mlflow
import numpy as np
from mlflow.entities import Metric, Param
from omegaconf import DictConfig

DAYS = np.array([1, 2, 5, 6, 7, 8, 9, 12, 13, 14, 15, 16, 20, 21, 22], float)
CLOSES = np.array([
    180.09, 180.95, 179.58, 179.21, 177.82, 180.57, 180.96, 183.79, 183.31, 183.95, 186.01,
    184.92, 185.01, 183.96, 187.00,
])  # fmt: skip
ENCODED = {
    "timestamp": 1685491200000 + 86_400_000 * DAYS,
    "elapsed": 15510 + DAYS,
    "ordinal": 6_002_023 + 10_000 * DAYS,
}
KEYS = "cost", "theta_0", "theta_1"


def descend(x: np.ndarray, alpha: float) -> Iterator[tuple[float, float, float]]:
    A = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std()])
    theta, limit = np.zeros(2), (1e-10 * CLOSES.std()) ** 2
    while True:
        errors = A @ theta - CLOSES
        gradient = errors @ A / len(x)
        yield errors @ errors / (2 * len(x)), theta[0], theta[1]
        if gradient @ gradient < limit:  # on a round bowl, slopelab's default stop rule
            return
        theta = theta - alpha * gradient


def job(config: DictConfig) -> None:
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    curve = descend(ENCODED[config.encoding], config.alpha)
    rows, now = list(curve), int(time.time() * 1000)
    kept = len(rows) if config.logging == "whole" else min(len(rows), 100)
    steps = np.linspace(0, len(rows) - 1, kept).astype(int).tolist()
    points = [Metric(key, rows[step][j], now, step) for step in steps for j, key in enumerate(KEYS)]
    client = mlflow.MlflowClient()
    run_id = client.create_run("0").info.run_id
    client.log_batch(run_id, points, [Param(str(key), str(value)) for key, value in config.items()])
    client.set_terminated(run_id)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as slopelab does
    # As Hydra's basic sweeper does. `hydra.main` itself fails on Python 3.14.
    pairs = (word.split("=") for word in sys.argv[1:])
    choices = [[f"{key}={value}" for value in values.split(",")] for key, values in pairs]
    with hydra.initialize(".", version_base="1.3"):
        for overrides in product(*choices):
            job(hydra.compose("sweep", list(overrides)))
