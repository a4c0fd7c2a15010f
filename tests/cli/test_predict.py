"""`slopelab predict`, the library and MLflow models reproduce a run's own prediction."""

import csv
import os
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from slopelab.datasets.aapl import load_bundled_closes
from tests.support import run_shell


def get_expected_forecast(run):
    return approx([run["forecast"][key] for key in ("value", "lower", "upper")], rel=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"encoding": "periodic"}, {"encoding": "timestamp", "degree": 3}]
)
def test_predict_from_values_file_and_library_match_run(run_cli, run_untracked, settings):
    run = run_untracked(*(f"{key}={value}" for key, value in settings.items())).json
    for date in ("2023-06-26", "26 June 2023", "6/26/2023"):
        day, *numbers = run_cli("predict", run["model"], date).out.splitlines()[1].split()
        assert day == "2023-06-26"
        assert list(map(float, numbers)) == get_expected_forecast(run)

    Path("in.csv").write_text("Note;DATE\na;26.06.2023\nb;\nc;01.01.2025\n")
    output = run_cli(
        "predict", Path(run["model"]).parent, "--input", "in.csv", "--output", "out.csv"
    )
    assert "line 3" in output.err
    assert "far outside" in output.err
    assert pd.read_csv("out.csv").iloc[0, 2:].tolist() == get_expected_forecast(run)

    closes = load_bundled_closes()
    result = slopelab.fit(closes.x[0], closes.y, split="2023-06-23", **settings)
    assert np.ravel(
        [result.predict("2023-06-26"), *result.predict_interval("2023-06-26")]
    ) == get_expected_forecast(run)


def test_predict_handles_multiple_inputs_and_long_files(run_cli, run_untracked):
    Path("a.csv").write_text("a,b,y\n0,0,1\n1,0,3\n0,1,4\n1,1,6\n")
    model = run_untracked("a.csv", "--x", "a", "--x", "b", "--y", "y").json["model"]
    assert run_cli("predict", model, "10,-1").out.splitlines()[1].split()[:3] == ["10", "-1", "18"]
    Path("in.csv").write_text("b,a\n" + "1,2\n" * 99)
    lines = run_cli("predict", model, "--input", "in.csv").out.splitlines()
    assert len(lines) == 100
    assert float(lines[-1].split(",")[2]) == approx(8)
    assert "Give each row as a,b" in run_cli("predict", model, "1").error
    assert (
        "would overwrite"
        in run_cli("predict", model, "--input", "in.csv", "--output", "in.csv").error
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either"),
        (["5"], "as dates"),
        (["2024-01-01", "--output", "a.xlsx"], "Name it a.csv"),
        (["soon"], "as dates"),
        (["1/2/2024"], "--date-order"),
        (["2024-01-01", "--level", "95"], "0.95"),
    ],
)
def test_predict_rejects_invalid_arguments(run_cli, run_untracked, arguments, message):
    assert message in run_cli("predict", run_untracked().json["model"], *arguments).error


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[:300], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"shift": [', '"shift": [1, '), "damaged"),
        (lambda text: text.replace('"coefficients": [', '"coefficients": [null, '), "damaged"),
        (lambda text: text.replace('"elapsed"', '"lunar"'), "damaged"),
        (lambda text: text.replace('"last_date": "2023', '"last_date": "x'), "damaged"),
        (lambda text: text.replace('"format_version": ', '"format_version": 9'), "newer slopelab"),
    ],
)
def test_predict_rejects_corrupt_or_newer_model(run_cli, run_untracked, corrupt, message):
    model = Path(run_untracked().json["model"])
    model.write_text(corrupt(model.read_text()))
    assert message in run_cli("predict", model, "2023-06-26").error


@pytest.mark.slow
def test_mlflow_model_accepts_all_date_types(run_cli, mlflow_store, monkeypatch):
    run = run_cli("run", "--json", "report=false").json
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_store.uri)
    model = mlflow.pyfunc.load_model(f"runs:/{run['run_id']}/model")
    assert model.metadata.metadata["inputs"] == ["Date"]
    day = pd.to_datetime(["2023-06-26"])
    for dates in (["2023-06-26"], day, day.date, day.tz_localize("Asia/Tokyo")):
        assert model.predict(pd.DataFrame({"Date": dates})).iloc[
            0
        ].tolist() == get_expected_forecast(run)
    assert not list(Path("mlartifacts").rglob("*.pkl"))


@pytest.mark.slow
def test_sweep_winner_mlflow_model_accepts_integers(run_cli, mlflow_store):
    winner = run_cli("run", "--json", "report=false", "-m", "dataset=toy", "alpha=0.1,1").json[0]
    model = mlflow.pyfunc.load_model(f"runs:/{winner['run_id']}/model")
    assert model.predict(pd.DataFrame({"x": [10]}), {"level": 0.5})["prediction"][0] == approx(80)


@pytest.fixture
def doubling_model(run_untracked):
    Path("train.csv").write_text("x,y\n1,2\n2,4\n3,6\n")
    return run_untracked("train.csv").json["model"]


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1,2\n",
        "x,prediction\n1,2\n",
        "x,prediction,lower,upper,my note\n1,2,1,3,keep\n",
        "x,prediction,lower,upper\n1,high,,\n",
        "x,my note,prediction,lower,upper\n1,keep,2,1,3\n",
        "z,prediction,lower,upper\n1,2,1,3\n",
        "\udcff",
    ],
)
def test_predict_output_overwrites_only_previous_output(run_cli, doubling_model, content):
    file = Path("user.csv")
    file.write_text(content, errors="surrogateescape")
    before = file.read_bytes()
    assert "--force" in run_cli("predict", doubling_model, "5", "--output", file).error
    assert file.read_bytes() == before
    assert run_cli("predict", doubling_model, "5", "--output", file, "--force").code == 0
    assert run_cli("predict", doubling_model, "7", "--output", file).code == 0
    assert pd.read_csv(file)["prediction"].tolist() == approx([14])


@pytest.mark.slow
def test_predict_output_supports_symlinks_pipes_and_stdout(run_cli, doubling_model):
    Path("link.csv").symlink_to("real.csv")
    for _ in range(2):
        assert run_cli("predict", doubling_model, "5", "--output", "link.csv").code == 0
    assert Path("link.csv").is_symlink()
    assert Path("real.csv").read_text().startswith("x,pred")
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert run_cli("predict", doubling_model, "5", "--output", "pipe").code == 0
    assert os.read(reader, 999).startswith(b"x,pred")
    assert Path("pipe").is_fifo()
    run_shell(f"echo kept > log; slopelab predict '{doubling_model}' 5 --output /dev/stdout >> log")
    assert Path("log").read_text().startswith("kept\nx,pred")
    assert "is a directory" in run_cli("predict", doubling_model, "5", "--output", ".").error


@pytest.mark.parametrize("has_multiline_cell", [False, True])
def test_predict_output_preserves_input_cells(run_cli, doubling_model, has_multiline_cell):
    rows = [
        ["id", "Prediction", "x", "id"],
        ["007", "a, b", "1.50", "NA"],
        ["008", "-5", "", "+44 20"],
        ["", "", "", ""],
        ["010", 'say "hi"', "n/a", "1e3"],
        ["011", "=1+1", "4", "two\nlines" if has_multiline_cell else "x"],
        ["012", "", "", ""],
    ]
    with Path("in.csv").open("w") as file:
        csv.writer(file).writerows(rows)
    output = run_cli("predict", doubling_model, "--input", "in.csv", "--output", "out.csv")
    assert "lines 3, 4, 5" in output.err
    with Path("out.csv").open() as file:
        header, *output_rows = csv.reader(file)
    assert header == ["id", "Prediction", "x", "id_2", "prediction_2", "lower_2", "upper_2"]
    rows[5][1] = "'=1+1"
    assert [row[:4] for row in output_rows] == rows[1:]
    assert [round(float(row[4]), 6) if row[4] else "" for row in output_rows] == [
        3,
        "",
        "",
        "",
        8,
        "",
    ]


def test_predict_omits_non_estimable_predictions(run_cli, run_untracked):
    days = pd.bdate_range("2024-01-01", periods=60)
    y = np.random.default_rng(0).normal(size=60) + days.day_of_week
    pd.DataFrame({"day": days, "y": y}).to_csv("a.csv", index=False)
    weekly = "encoding=seasonal", "encoding.cycle=weekly", "encoding.harmonics=3"
    run = run_untracked("a.csv", *weekly, "forecast=2024-03-23").json
    assert run["forecast"] is None
    assert "cannot determine" in run["notes"][-1]
    assert [error is None for error in run["standard_errors"]] == [True, False, *[True] * 6]
    _, saturday, monday = run_cli(
        "predict", run["model"], "2024-03-23", "2024-03-25"
    ).out.splitlines()
    assert saturday.split()[1:] == ["-"] * 3
    assert abs(float(monday.split()[1])) < 1


def test_predict_writes_the_interval_for_the_mean(run_cli, run_untracked):
    model_path = run_untracked("dataset=simulated").json["model"]
    Path("in.csv").write_text("x\n50\n")
    run_cli("predict", model_path, "--input", "in.csv", "--output", "out.csv", "--interval", "mean")
    expected = slopelab.load_model(model_path).predict_interval(50, kind="mean")
    assert pd.read_csv("out.csv").iloc[0, -2:].tolist() == approx(np.ravel(expected), rel=1e-8)
