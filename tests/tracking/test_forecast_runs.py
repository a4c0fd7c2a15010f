"""The tracking of `slopelab forecast`, and `register` with a result directory."""

import os
from pathlib import Path

import pandas as pd
import pytest

import slopelab
from tests.support import run_shell

pytestmark = pytest.mark.slow

FORECAST_ARGUMENTS = "forecast", "sales.csv", "--y=units", "--horizon=2", "--json"


@pytest.fixture(autouse=True)
def sales_file(isolated_environment):
    months = pd.date_range("2020-01-01", periods=14, freq="MS")
    units = [10 + index + index % 3 for index in range(12)] + [None, None]
    frame = pd.DataFrame({"month": months, "units": units, "promo": [0, 1] * 7})
    frame.to_csv("sales.csv", index=False)


def test_forecast_is_logged_once_and_can_be_rerun(run_cli, mlflow_store):
    result = run_cli(*FORECAST_ARGUMENTS, "--regressor=promo", "--holidays=US").json
    assert run_cli("sync").code == 0
    (run,) = mlflow_store.search_runs(kind="forecast")
    assert run.info.run_id == result["run_id"]
    assert run.data.params["holidays"] == "US"
    assert run.data.metrics["backtest_mae"] == result["backtest"]["mae"]
    assert mlflow_store.list_artifacts(result["run_id"]) >= {"forecast.csv", "model"}
    assert "numbers match" in run_cli("rerun", result["run_id"]).out


def test_register_logs_untracked_directory(run_cli, mlflow_store):
    result = run_cli(*FORECAST_ARGUMENTS, "tracking=none").json
    assert result["run_id"] is None
    assert "version 1" in run_cli("register", Path(result["model"]).parent, "sales@champion").out
    predictions = slopelab.load_model("models:/sales@champion").predict(["2021-01-01"])
    assert predictions.tolist() == [result["forecasts"][0]["forecast"]]


def test_forecast_and_run_replace_each_other_in_a_named_directory(run_cli):
    options = "tracking=none", "hydra.run.dir=challenger"
    assert run_cli(*FORECAST_ARGUMENTS, *options).code == 0
    assert run_cli("run", "sales.csv", "--x=month", "--y=units", "report=false", *options).code == 0
    assert not Path("challenger/forecast.csv").exists()
    result = run_cli(*FORECAST_ARGUMENTS, *options).json
    assert not Path("challenger/training.json").exists()
    predictions = slopelab.load_model("challenger").predict(["2021-01-01"])
    assert predictions.tolist() == [result["forecasts"][0]["forecast"]]


@pytest.mark.parametrize("file_name", ["dataset.json", "model.json", "forecast.csv"])
def test_forecast_does_not_replace_a_file_of_the_user(run_cli, file_name):
    Path(file_name).write_text("{}")
    result = run_cli(*FORECAST_ARGUMENTS, "tracking=none", "hydra.run.dir=.")
    assert f"would replace {file_name}" in result.error


def test_logged_forecaster_forecasts_with_bundled_source(run_cli, mlflow_store, preloaded_cli):
    result = run_cli(*FORECAST_ARGUMENTS, "--holidays=US").json
    code = (  # the forked process has imported MLflow, but not slopelab
        f"import mlflow, sys; uri = 'runs:/{result['run_id']}/model'; "
        "table = mlflow.pyfunc.load_model(uri).predict({'month': '2021-09-01'}); "
        "print(table.iloc[0, 0], sys.modules['slopelab']); "
        "print(open(mlflow.pyfunc.get_model_dependencies(uri)).read())"
    )
    output = run_shell(f'with-mlflow "{code}"', MLFLOW_TRACKING_URI=mlflow_store.uri)
    expected = slopelab.load_model(result["model"]).predict(["2021-09-01"])[0]
    assert float(output.split()[0]) == pytest.approx(expected)
    assert "slopelab.zip" in output
    assert "holidays==" in output


def test_load_model_with_uri_restores_environment(monkeypatch):
    monkeypatch.delenv("MLFLOW_HTTP_REQUEST_TIMEOUT", raising=False)
    with pytest.raises(slopelab.SlopelabError, match="no MLflow store"):
        slopelab.load_model("models:/sales@champion")
    assert "MLFLOW_HTTP_REQUEST_TIMEOUT" not in os.environ


def test_forecast_follows_tracking_of_project_config(run_cli):
    assert run_cli("init", ".").code == 0
    config = Path("conf/config.yaml")
    config.write_text(config.read_text().replace("tracking: mlflow", "tracking: none"))
    assert run_cli(*FORECAST_ARGUMENTS).json["run_id"] is None


@pytest.mark.parametrize(
    ("location", "message"),
    [("results/absent", "not a run ID or a result directory"), (".", "There is no model")],
)
def test_register_rejects_location_without_model(run_cli, location, message):
    assert message in run_cli("register", location, "sales@champion").error


def test_forecast_rejects_regression_setting(run_cli):
    assert "alpha=1" in run_cli(*FORECAST_ARGUMENTS, "alpha=1").error
