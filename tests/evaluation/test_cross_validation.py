"""K-fold and walk-forward validation, and the comparison with baselines."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit, cross_val_predict

from tests.evaluation.samples import DAYS, NOISE, ROW_COUNT, X, write_csv


def test_k_fold_cost_matches_scikit_learn(run_untracked):
    x, y = X[:150], 2 * X[:150] + NOISE[:150]
    splitter = PredefinedSplit(np.random.default_rng(0).permutation(150) % 5)
    predictions = cross_val_predict(LinearRegression(), x[:, None], y, cv=splitter)
    metrics = run_untracked(write_csv(x, y)).json
    assert metrics["validation_cost"] == approx(mean_squared_error(y, predictions) / 2)


def test_walk_forward_costs_match_scikit_learn(run_untracked):
    x, y = np.arange(200.0)[:, None], NOISE[:200].cumsum()
    fold_costs = []
    for train, test in TimeSeriesSplit(5, test_size=20).split(x):
        regression = LinearRegression().fit(x[train], y[train]).predict(x[test])
        predictions = regression, y[train][-1], y[train].mean()
        fold_costs.append([np.mean((y[test] - prediction) ** 2) / 2 for prediction in predictions])
    validation = run_untracked(write_csv(DAYS[199::-1], y[::-1])).json["validation"]
    actual = [validation["cost"], validation["last_value_cost"], validation["mean_cost"]]
    assert actual == approx(np.mean(fold_costs, axis=0))


@pytest.mark.slow
@pytest.mark.parametrize("month_count", [24, 36, 48])
def test_walk_forward_selects_seasonal_encoding_on_short_series(run_untracked, month_count):
    index = np.arange(month_count)
    y = 1000 + 5 * index + 200 * np.sin(2 * np.pi * index / 12) + 20 * NOISE[:month_count]
    path = write_csv(pd.date_range("2021-01", periods=month_count, freq="MS"), y)
    winner = run_untracked(path, "-m", "encoding=glob(*)").json[0]
    assert winner["settings"] == {"encoding": "seasonal"}


@pytest.mark.slow
def test_walk_forward_selects_seasonal_encoding_on_co2(run_untracked, reference_directory):
    path = reference_directory / "mauna-loa-co2/co2-ppm-daily.csv"
    winner, runner_up, *_ = run_untracked(path, "-m", "encoding=glob(*)", "degree=2").json
    assert winner["settings"] == {"encoding": "seasonal"}
    assert winner["validation_cost"] < 0.75 * runner_up["validation_cost"]


@pytest.mark.slow
@pytest.mark.parametrize("scaling", ["auto", "minmax"])
def test_model_selection_is_independent_of_test_rows(run_untracked, scaling):
    grid = "split=2022-03-01", "degree=1,2", "encoding=elapsed,periodic", f"scaling={scaling}"
    models, rankings, test_costs = [], [], []
    for test_factor in (1, -50):
        y = NOISE.cumsum() * np.where(DAYS < "2022-03-01", 1, test_factor)
        trials = run_untracked(write_csv(DAYS, y), "-m", *grid).json
        models.append([json.loads(Path(trial["model"]).read_text()) for trial in trials])
        rankings.append([(trial["settings"], trial["winner"]) for trial in trials])
        test_costs.append(trials[0]["test_cost"])
    assert models[0] == models[1]
    assert rankings[0] == rankings[1]
    assert test_costs[0] != test_costs[1]


@pytest.mark.slow
def test_verdict_does_not_credit_unconverged_model(run_cli):
    output = run_cli("run", "dataset=simulated", "stop.max_iterations=2", "tracking=none").out
    assert "a converged model of these features beats" in output
    assert "the model beats" not in output


def test_verdict_names_unbeaten_baseline(run_cli):
    output = run_cli("run", "tracking=none", "report=false").out
    assert "does not beat predicting the last value." in output


def test_verdict_names_beaten_baselines(run_cli):
    path = write_csv(DAYS, np.arange(ROW_COUNT) + NOISE)
    output = run_cli("run", path, "tracking=none", "report=false").out
    assert "beats predicting the last value and the mean." in output
