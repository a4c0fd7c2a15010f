"""The command line, sweeps, DVC stages and the Python API give the same results."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from slopelab.models.losses import LOSSES
from slopelab.settings.serialization import flatten_config
from tests.support import REPOSITORY_ROOT

ROLES = [
    {},
    {"weights": "w"},
    {"by": ["g", "h"], "weights": "w"},
    {"cluster": "unit", "where": "size>1"},
    {"by": "g"},
]
PENALTIES = "none", "ridge", "lasso", "elastic_net"
CASES = [(index, *pair) for index, pair in enumerate(product(LOSSES, PENALTIES))]
UNCOMPARED_KEYS = "dataset", "coefficients", "notes", "diagnostics", "groups", "probability_effects"


def approximate_metrics(metrics):
    """Flatten `metrics` for a comparison that ignores the order of summation."""
    values = {key: value for key, value in metrics.items() if key not in UNCOMPARED_KEYS}
    return {key: approx(value) for key, value in flatten_config(values).items()}


def simulate_response(loss, eta, rng):
    if loss == "logistic":
        return np.where(eta + rng.logistic(size=len(eta)) > 0, "yes", "no")
    if loss == "poisson":
        return rng.poisson(np.exp(eta))
    if loss == "gamma":
        return rng.gamma(4, np.exp(eta) / 4)
    return (eta + rng.normal(size=len(eta))).round(3)


def simulate_frame(loss, rng):
    frame = pd.DataFrame({"size": rng.uniform(0, 9, 160).round(2), "w": rng.integers(1, 4, 160)})
    months = pd.date_range("2010", periods=160, freq="MS")
    frame["month"] = [int(f"{month:%Y%m}") for month in months]
    frame["category"] = rng.choice(["p", "q"], 160)
    frame["unit"] = np.arange(160) // 8
    frame["g"] = np.arange(160) % 2
    frame["h"] = np.array(["u", "v"])[np.arange(160) // 2 % 2]
    frame["y"] = simulate_response(loss, frame["size"] / 3 + (frame.category == "q") - 2, rng)
    return frame


@pytest.mark.slow
@pytest.mark.parametrize(("index", "loss", "penalty"), CASES)
def test_run_sweep_and_stages_match_fit(run_cli, run_untracked, index, loss, penalty):
    """Cover every loss with every penalty, cycling through the roles and a date input."""
    frame, roles = simulate_frame(loss, np.random.default_rng(index)), ROLES[index % len(ROLES)]
    inputs = ["size", "category", "month"] if index % 2 else ["size", "category"]
    settings = {"loss": loss, "penalty": penalty, "split": 0.2}
    path = "data/external/a.parquet"
    Path(path).parent.mkdir(parents=True)
    frame.to_parquet(path)

    columns = {role: frame[name] for role, name in roles.items() if role in ("weights", "cluster")}
    by = [frame[name] for name in np.atleast_1d(roles.get("by", []))] or None
    result = slopelab.fit(
        frame[inputs], frame.y, by=by, where=roles.get("where"), **columns, **settings
    )
    assert result.status == "converged"
    assert result.metrics["test_cost"] > 0

    dataset = {"name": "file", "path": path, "x": inputs, "y": "y"} | roles
    entry = settings | {"dataset": dataset, "tracking": "none", "report": False}
    shutil.copy(REPOSITORY_ROOT / "dvc.yaml", ".")
    Path("params.yaml").write_text(json.dumps({"experiments": {"a": entry}}))
    for stage in ("configure", "fetch a", "features a", "train a", "evaluate a"):
        assert run_cli("stage", *stage.split()).code == 0
    outputs = [json.loads(Path("results/a/metrics.json").read_text())]

    options = [
        f"--{role}={name}"
        for role, names in (roles | {"x": inputs}).items()
        for name in np.atleast_1d(names)
    ]
    argv = [path, "--y=y", *options, *(f"{key}={value}" for key, value in settings.items())]
    outputs.append(run_untracked("-m", *argv).json[0])
    run_output = run_untracked(*argv).json
    if by is None:  # with groups, --json lists the groups without the pooled metrics
        outputs.append(run_output)

    expected = approximate_metrics(result.metrics)
    for metrics in outputs:
        actual = flatten_config(metrics)
        assert {key: actual[key] for key in expected} == expected
        thetas = [group["theta"] for group in metrics["groups"] or [metrics]]
        assert np.array(result.theta, ndmin=2) == approx(np.array(thetas))


@pytest.mark.parametrize("columns", [["units", "fiscal_year"], ["fiscal_year", "units"]])
def test_forecast_command_matches_forecast_function(run_cli, columns):
    frame = pd.DataFrame({"units": np.arange(12.0) ** 1.5, "fiscal_year": np.arange(2010, 2022)})
    frame[columns].to_csv("a.csv", index=False)
    actual = run_cli("forecast", "a.csv", "tracking=none", "--horizon=2", "--json").json[
        "forecasts"
    ]
    expected = slopelab.forecast(frame[columns], 2).to_dict("records")
    assert actual == [approx(row) for row in expected]
    assert actual[0]["fiscal_year"] == 2022
