"""Every pair of settings and column roles, from a file to the report and the saved model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from slopelab.data.dataset import Dataset, DatasetMetadata
from slopelab.data.rows import Rows
from slopelab.data.split import split_dataset
from tests.integration.covering_array import generate_cases

PERIOD_COUNT, HORIZON = 48, 3
pytestmark = pytest.mark.slow

PNG_INTERVAL = 5  # PNG figures are slow to render, so only every fifth case saves them
FACTORS = {
    "time": ["dates", "years", "undated"],
    "time_first": [True, False],
    "inputs": ["time", "columns", "formula", "interaction"],
    "category": [False, True],
    "offset": [False, True],
    "weights": [False, True],
    "by": [False, True],
    "cluster": [False, True],
    "where": [False, True],
    "split": [None, "fraction", "file"],
    "horizon": [None, HORIZON],
    "loss": ["squared", "huber", "quantile", "logistic", "poisson"],
    "penalty": ["none", "ridge", "lasso", "elastic_net"],
    "optimizer": ["batch", "momentum", "adam", "sgd"],
    "encoding": ["elapsed", "timestamp", "ordinal", "extraction", "periodic", "seasonal"],
    "degree": [1, 2],
    "target": ["raw", "log", "sqrt"],
    "errors": ["auto", "classical", "robust"],
}
# Combinations that are refused or have no meaning: no case has a listed value of both factors.
EXCLUSIONS = [
    {"time": ["years", "undated"], "encoding": FACTORS["encoding"][1:]},
    {"time": ["undated"], "horizon": [HORIZON]},
    {"loss": ["logistic", "poisson"], "target": ["log", "sqrt"]},
    {"loss": ["quantile"], "optimizer": ["momentum", "adam", "sgd"]},
    {"inputs": ["time", "columns"], "offset": [True]},
    {"inputs": ["time"], "category": [True]},
]


def is_valid(case):
    return not any(
        all(name in case and case[name] in values for name, values in exclusion.items())
        for exclusion in EXCLUSIONS
    )


CASES = generate_cases(FACTORS, is_valid)


def build_frame(case):
    """One series for each shop. The last HORIZON rows of each have no y, weight or cluster."""
    generator = np.random.default_rng(0)
    shops = ["east", "west"] if case["by"] else ["east"]
    period = np.tile(np.arange(PERIOD_COUNT + HORIZON), len(shops))
    row_count = len(period)
    times = {
        "dates": np.datetime64("2021-01-04") + 28 * period,
        "years": 1970 + period,
        "undated": generator.uniform(0, 9, row_count).round(3),
    }
    frame = pd.DataFrame(
        {
            "date": times[case["time"]],
            "price": generator.uniform(1, 3, row_count).round(3),
            "kind": generator.choice(["a", "b", "c"], row_count),
            "exposure": generator.uniform(1, 1.5, row_count).round(3),
            "weight": generator.uniform(0.5, 2, row_count).round(3),
            "shop": np.repeat(shops, PERIOD_COUNT + HORIZON),
            "unit": [f"unit_{index % 8}" for index in period],
            "keep": "yes",
        }
    )
    mean = 20 + 0.2 * period + 5 * frame["price"] + 3 * (frame["kind"] == "b")
    is_binary = case["loss"] == "logistic"
    frame["y"] = generator.binomial(1, mean / 70) if is_binary else generator.poisson(mean)
    frame.loc[period >= PERIOD_COUNT, ["y", "weight", "unit"]] = None
    is_latest = (period >= PERIOD_COUNT - 8) & (period < PERIOD_COUNT)
    frame["is_in_test_file"] = is_latest & (case["split"] == "file")
    return frame.sample(frac=1, random_state=0)


def write_files(case, frame):
    is_test = frame["is_in_test_file"]
    for path, rows in (("train.csv", frame[~is_test]), ("test.csv", frame[is_test])):
        excluded = rows.head(5 * case["where"]).assign(keep="no", y=1, price=9)
        pd.concat([rows, excluded]).to_csv(path, index=False)


def build_arguments(case):
    names = ["date", "price"] if case["time_first"] else ["price", "date"]
    names = ["date"] if case["inputs"] == "time" else names + ["kind"] * case["category"]
    if case["inputs"] in ("time", "columns"):
        arguments = ["--y=y", *(f"--x={name}" for name in names)]
    else:
        terms = [name.replace("price", "log(price)") for name in names]
        if case["inputs"] == "interaction":
            terms.append("log(price):kind" if case["category"] else "date:log(price)")
        terms += ["offset(log(exposure))"] * case["offset"]
        arguments = [f"--formula=y ~ {' + '.join(terms)}"]
    roles = {"weights": "weight", "by": "shop", "cluster": "unit", "where": "keep=yes"}
    arguments += [f"--{role}={value}" for role, value in roles.items() if case[role]]
    arguments += {None: [], "fraction": ["split=0.2"], "file": ["--test=test.csv"]}[case["split"]]
    # Unlike `loss=huber`, `loss.name=huber` needs no new Hydra composition, which is slow.
    arguments += [f"{key}.name={case[key]}" for key in ("loss", "penalty", "optimizer")]
    settings = "encoding", "degree", "target", "errors", "horizon"
    arguments += [f"{key}={case[key]}" for key in settings if case[key] is not None]
    if case["penalty"] != "none":  # an automatic strength takes seconds to select
        arguments.append("+penalty.strength=0.01")
    return [*arguments, "stop.max_iterations=300"]


def get_test_index(case, observed):
    if case["split"] != "fraction":
        return observed.index[observed["is_in_test_file"]]
    rows = Rows(("date",), [observed["date"].to_numpy()], "index", observed.index.to_numpy())
    return split_dataset(Dataset(DatasetMetadata("", ""), rows, None), 0.2).test.y


def describe_case(case):
    return "-".join(
        name if case[name] is True else str(case[name]) for name in FACTORS if case[name]
    )


def check_saved_forecaster(directory, frame, metrics):
    table = pd.read_csv(directory / "forecast.csv", dtype={"date": str})
    rows = table.merge(frame.astype({"date": str}))
    assert len(rows) == HORIZON * frame["shop"].nunique()
    bands = slopelab.load_model(directory).predict_with_interval(rows)
    assert np.transpose(bands) == approx(rows[["forecast", "lower", "upper"]].to_numpy())
    if rows["y"].notna().any():  # a fraction of numeric years is held out at random
        assert metrics["forecast_test"]["mae"] == approx((rows["y"] - bands[0]).abs().mean())


@pytest.mark.parametrize("case", CASES, ids=describe_case)
def test_run_writes_a_report_and_a_model_that_reproduces_its_scores(run_cli, monkeypatch, case):
    if CASES.index(case) % PNG_INTERVAL:
        monkeypatch.setattr("slopelab.reporting.html.run_report.save_png", lambda chart, path: None)
    frame = build_frame(case)
    write_files(case, frame)
    result = run_cli("run", "train.csv", *build_arguments(case), "tracking=none")
    assert result.code == 0, result.err
    (directory,) = Path("runs").glob("train-*")
    assert "</html>" in (directory / "report.html").read_text(encoding="utf-8")

    metrics = json.loads((directory / "metrics.json").read_bytes())
    if case["horizon"]:
        check_saved_forecaster(directory, frame, metrics)
        # The run has saved the forecaster, so the same run without a horizon gives the regression.
        arguments = *build_arguments(case | {"horizon": None}), "tracking=none", "report=false"
        assert run_cli("run", "train.csv", *arguments).code == 0
        (directory,) = set(Path("runs").glob("train-*")) - {directory}

    frame.drop(columns="y").to_csv("inputs.csv", index=False)
    result = run_cli("predict", directory, "--input", "inputs.csv", "--output", "predictions.csv")
    assert result.code == 0, result.err
    frame[["prediction", "lower", "upper"]] = pd.read_csv("predictions.csv").iloc[:, -3:].to_numpy()
    observed = frame.dropna(subset="y")
    assert metrics["rows"]["train"] + metrics["rows"]["test"] == len(observed)
    assert not (frame["lower"] > frame["upper"]).any()

    test_index = get_test_index(case, observed)
    for part, rows in (("train", observed.drop(test_index)), ("test", observed.loc[test_index])):
        if len(rows):
            weights = rows["weight"] if case["weights"] else None
            expected = np.average((rows["y"] - rows["prediction"]) ** 2, weights=weights) ** 0.5
            assert metrics[part]["rmse"] == approx(expected)

    if case["horizon"]:
        assert not [note for note in metrics["notes"] if "forecaster left out" in note]
        if case["inputs"] != "time" and not case["by"]:
            forecast = metrics["forecast"]
            (expected,) = frame["prediction"][frame["date"].astype(str) == forecast["x"]]
            assert forecast["value"] == approx(expected)
