"""Test scores and the default point forecast."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import LinearRegression
from sklearn.metrics import (
    mean_absolute_error,
    mean_squared_error,
    r2_score,
    root_mean_squared_error,
)

from tests.evaluation.samples import NOISE, X, write_csv


def test_compute_scores_matches_scikit_learn(run_untracked):
    x_train, x_test = np.split(X, [150])
    y_train, y_test = np.split(2 * X + NOISE, [150])
    test_path = write_csv(x_test, y_test, "test.csv")
    metrics = run_untracked(write_csv(x_train, y_train), "--test", test_path).json
    predictions = LinearRegression().fit(x_train[:, None], y_train).predict(x_test[:, None])
    assert metrics["test_cost"] == approx(mean_squared_error(y_test, predictions) / 2)
    assert metrics["test"] == {
        "rmse": approx(root_mean_squared_error(y_test, predictions)),
        "mae": approx(mean_absolute_error(y_test, predictions)),
        "r2": approx(r2_score(y_test, predictions)),
    }


@pytest.mark.parametrize(
    ("frequency", "periods"),
    [("D", 9), ("B", 11), ("MS", 12), ("ME", 13), ("QS", 5), ("YS", 4), ("W", 6), ("h", 30)],
)
def test_get_forecast_input_defaults_to_next_date(run_untracked, frequency, periods):
    *dates, next_date = pd.date_range("2023-12-01", periods=periods + 1, freq=frequency)
    metrics = run_untracked(write_csv(dates, np.arange(periods))).json
    assert pd.Timestamp(metrics["forecast"]["x"]) == next_date
