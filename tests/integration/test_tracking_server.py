"""The life of a regression and of a grouped forecast, against a real `mlflow server` on loopback.

Starting the server takes longer than any step, so one test does them all. Commands run in this
process. DVC's, MLflow's, and those that import a plug-in, are forks of a preloaded process.
"""

import json
import os
import shlex
import signal
import subprocess
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from pytest import approx

import slopelab
from slopelab.pipeline.plans import STAGES
from tests.config.helpers import write_example_plugins
from tests.support import (
    StoreInspector,
    find_free_port,
    is_listening,
    parse_executed_stages,
    run_shell,
    start_background_process,
    wait_until,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]

SALES_FILE = "data/external/sales.csv"
PARAMS = f"""\
experiments:
  line:
    dataset: {{name: file, path: {SALES_FILE}, x: [price, region], y: Units}}
    report: false
  demand:
    dataset: {{name: file, path: {SALES_FILE}, x: [Date, price], y: Units, by: region}}
    horizon: 7
    report: false
"""
ENTRIES = "line", "demand"
FIRST_DAY_COUNT, RETRAINED_DAY_COUNT, DAY_COUNT = 42, 70, 91
PASSWORD = "hunter2"


def test_train_register_serve_retrain_evaluate_and_promote(run_cli, monkeypatch, tmp_path):
    (tmp_path / "server").mkdir()
    server_command = "server --workers 1 --backend-store-uri sqlite:///server.db"
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    with start_mlflow(server_command, tmp_path / "server") as server:
        uri = server.wait_for_url()
        store = StoreInspector(uri)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.replace("//", f"//ada:{PASSWORD}@"))
        monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_LOGGING", "true")
        initialize_project_in_repository(run_cli, monkeypatch)

        train_entries(run_cli, FIRST_DAY_COUNT)
        register_entries(run_cli, expected_version=1)
        with (
            serve_champion("line", tmp_path / "server") as line_server,
            serve_champion("demand", tmp_path / "server") as demand_server,
        ):
            check_served_regression(line_server.wait_for_url())
            check_served_forecaster(demand_server.wait_for_url())
        train_entries(run_cli, RETRAINED_DAY_COUNT)
        evaluate_entries(run_cli, store)
        register_entries(run_cli, expected_version=2)
        check_promoted_models(store)

        check_repro_and_queued_experiment(run_cli, store, tmp_path / "remote")
        check_sweep_winner_and_plugin_isolation(run_cli, store)
        monkeypatch.chdir(pull_second_clone(tmp_path))
        check_read_only_commands(run_cli, store, monkeypatch)
        check_sweep_survives_server_loss(server.process)
    assert not list(tmp_path.rglob("mlflow.db"))
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []


class Server(NamedTuple):
    process: subprocess.Popen
    port: int
    log_file: Path

    def wait_for_url(self):
        wait_until(lambda: is_listening(self.port) or self.process.poll() is not None)
        assert is_listening(self.port), self.log_file.read_text()
        return f"http://127.0.0.1:{self.port}"


@contextmanager
def start_mlflow(arguments, directory):
    """Start a server through MLflow's command line, without waiting for it to listen."""
    port = find_free_port()
    argv = [*arguments.split(), "--host", "127.0.0.1", "--port", str(port)]
    command = shlex.join(["with-mlflow", f"from mlflow.cli import cli; cli({argv})"])
    with start_background_process(f"{command} > {port}.log 2>&1", directory) as process:
        yield Server(process, port, directory / f"{port}.log")


def make_sales():
    """Return daily sales in two regions, which rise just after the first model's rows."""
    rng = np.random.default_rng(0)
    days = np.arange(DAY_COUNT).repeat(2)
    price = rng.uniform(4, 6, len(days)).round(2)
    signal = 80 - 5 * price + 3 * (days % 7) + 30 * (days >= FIRST_DAY_COUNT)
    return pd.DataFrame(
        {
            "Date": (np.datetime64("2024-01-01") + days).astype(str),
            "region": ["EU", "NA"] * DAY_COUNT,
            "price": price,
            "Units": (signal + np.tile([0, 9], DAY_COUNT) + rng.normal(size=len(days))).round(2),
        }
    )


def select_days(start, stop):
    return make_sales()[2 * start : 2 * stop]


def initialize_project_in_repository(run_cli, monkeypatch):
    run_shell("git init -q team")
    assert run_cli("init", "team/models/sales").code == 0
    workflow = Path("team/.github/workflows/compare-models-sales.yml").read_text()
    assert 'working-directory: "models/sales"' in workflow
    monkeypatch.chdir("team/models/sales")
    assert not Path(".git").exists()
    Path("params.yaml").write_text(PARAMS)


def train_entries(run_cli, day_count):
    """Run the pipeline on the first `day_count` days, and the prices of the following week."""
    planned_week = select_days(day_count, day_count + 7).assign(Units=np.nan)
    pd.concat([select_days(0, day_count), planned_week]).to_csv(SALES_FILE, index=False)
    assert run_cli("stage", "configure").code == 0
    for entry, stage in product(ENTRIES, STAGES):
        output = run_cli("stage", stage, entry)
        assert (output.code, output.err) == (0, "")


def register_entries(run_cli, expected_version):
    for entry in ENTRIES:
        output = run_cli("register", f"results/{entry}", f"{entry}@champion")
        assert f"version {expected_version} " in output.out, output.err


def serve_champion(entry, directory):
    return start_mlflow(f"models serve -m models:/{entry}@champion --env-manager local", directory)


def post_rows(url, rows):
    return requests.post(f"{url}/invocations", json={"dataframe_records": rows.to_dict("records")})


def check_served_regression(url):
    rows = select_days(FIRST_DAY_COUNT, FIRST_DAY_COUNT + 1)[["price", "region"]]
    served = pd.DataFrame(post_rows(url, rows).json()["predictions"])
    incomplete_response = post_rows(url, rows[["price"]])
    csv_response = requests.post(
        f"{url}/invocations", rows.to_csv(index=False), headers={"Content-Type": "text/csv"}
    )
    train = select_days(0, FIRST_DAY_COUNT)
    design = [
        np.column_stack([np.ones(len(frame)), frame["price"], frame["region"] == "NA"])
        for frame in (train, rows)
    ]
    expected = design[1] @ np.linalg.lstsq(design[0], train["Units"])[0]
    assert served["prediction"].to_numpy() == approx(expected)
    assert incomplete_response.status_code == 400
    assert "needs the columns" in incomplete_response.json()["message"]
    assert csv_response.status_code == 400
    assert "as JSON" in csv_response.json()["message"]


def check_served_forecaster(url):
    rows = select_days(FIRST_DAY_COUNT, FIRST_DAY_COUNT + 7).sort_values(["region", "Date"])
    served = pd.DataFrame(post_rows(url, rows).json()["predictions"])
    dearer = pd.DataFrame(post_rows(url, rows.eval("price = price + 1")).json()["predictions"])
    past_response = post_rows(url, select_days(0, 1))
    table = pd.read_csv("results/demand/forecast.csv")
    assert served.to_numpy() == approx(table[["forecast", "lower", "upper"]].to_numpy(), rel=1e-12)
    assert (dearer - served)["prediction"].mean() == approx(-5, abs=1)
    assert past_response.status_code == 400
    assert "without horizon" in past_response.json()["message"]


def evaluate_entries(run_cli, store):
    new_rows = select_days(RETRAINED_DAY_COUNT, DAY_COUNT)
    new_rows.to_csv("new.csv", index=False)
    runs_before = [run.to_dictionary() for run in store.search_runs()]
    for entry in ENTRIES:
        references = f"models:/{entry}@champion", f"results/{entry}"
        output = run_cli("evaluate", *references, "--input=new.csv", "--require-better", "--json")
        assert output.code == 0, output.err
        assert [scores["verdict"] for scores in output.json] == [None, "better"]
        assert [scores["rows"] for scores in output.json] == [len(new_rows)] * 2
    assert [run.to_dictionary() for run in store.search_runs()] == runs_before


def check_promoted_models(store):
    rows = select_days(RETRAINED_DAY_COUNT, RETRAINED_DAY_COUNT + 7)
    for entry in ENTRIES:
        retrained_run, _ = store.search_runs(entry=entry)
        champion = store.client.get_model_version_by_alias(entry, "champion")
        assert champion.run_id == retrained_run.info.run_id
        predictions = slopelab.load_model(f"models:/{entry}@champion").predict(rows)
        assert predictions == approx(slopelab.load_model(f"results/{entry}").predict(rows))
    scores = json.loads(Path("results/demand/scores.json").read_text())
    assert scores["backtest_mae"] == retrained_run.data.metrics["backtest_mae"]


def check_repro_and_queued_experiment(run_cli, store, dvc_remote):
    dataset = f"{{name: file, path: {SALES_FILE}, x: price, y: Units}}"
    entry = f"{{dataset: {dataset}, degree: 1, report: false}}"
    Path("params.yaml").write_text(f"experiments:\n  curve: {entry}\n")
    run_shell(f"dvc remote add -d shared '{dvc_remote}' && dvc repro && dvc push")
    run_shell("git add -A ../.. && git commit -qm curve")
    run_shell("dvc exp run --queue -n bent -S experiments.curve.degree=2 && dvc exp run --run-all")
    queued_run, first_run = store.search_runs(entry="curve")
    assert queued_run.data.tags["dvc_experiment"] == "bent"
    assert [run.data.params["degree"] for run in (queued_run, first_run)] == ["2", "1"]
    assert "| `degree` | `2` | `1` |" in run_cli("compare", "bent").out


def pull_second_clone(directory):
    """Clone the repository, check that no result is recomputed, and return the project's path."""
    run_shell("git clone -q team second", directory)
    project = directory / "second/models/sales"
    assert parse_executed_stages(run_shell("dvc pull && dvc repro", project)) == {"version"}
    return project


def run_with_plugin(*arguments):
    options = "--x=Date --x=region --y=Units encoding=weekday report=false --json"
    return json.loads(
        run_shell(f"slopelab run {SALES_FILE} {options} {' '.join(arguments)} 2>/dev/null")
    )


def predict_with_cli(model):
    return float(run_shell(f"slopelab predict {model} 2024-03-20,NA 2>/dev/null").split()[-3])


def check_sweep_winner_and_plugin_isolation(run_cli, store):
    write_example_plugins()
    winner, _ = run_with_plugin("-m", "stop.tolerance=1e-9,1e-10")
    (parent,) = store.search_runs(kind="sweep parent")
    assert parent.data.tags["winner_run_id"] == winner["run_id"]
    assert parent.data.metrics["validation_cost"] == winner["validation_cost"]
    tags = store.client.get_experiment(parent.info.experiment_id).tags
    view = json.loads(tags[f"mlflow.sharedViewState.{parent.data.tags['parent_of']}"])
    assert "params.`stop.tolerance`" in view["selectedColumns"]

    assert run_cli("register", Path(winner["model"]).parent, "weekly@champion").code == 0
    run = store.client.get_run(winner["run_id"])
    model = store.client.get_logged_model(run.data.tags["model_uri"].removeprefix("models:/"))
    assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": "weekly", "version": "1"}]
    digest = run.inputs.dataset_inputs[0].dataset.digest
    assert {metric.dataset_digest for metric in model.metrics} == {digest}

    plugin_path = Path("lab.py")
    plugin_path.write_text(f'"""A docstring."""\n# A comment.\n{plugin_path.read_text()}')
    expected = [predict_with_cli("models:/weekly@champion")]
    plugin_path.write_text(plugin_path.read_text().replace("% 7", "% 5"))
    challenger = run_with_plugin()
    uris = "models:/weekly@champion", f"runs:/{challenger['run_id']}/model"
    expected.append(predict_with_cli(uris[1]))
    models = [mlflow.pyfunc.load_model(uri) for uri in uris]
    record = {"Date": "2024-03-20", "region": "NA"}
    assert [model.predict(record)["prediction"][0] for model in models] == approx(expected)
    assert expected[0] != approx(expected[1])


def check_read_only_commands(run_cli, store, monkeypatch):
    run = store.search_runs(entry="demand")[0]
    assert "numbers match" in run_cli("rerun", run.info.run_id).out

    def list_experiments():
        experiments = store.client.search_experiments(mlflow.entities.ViewType.ALL)
        return {item.name: (item.lifecycle_stage, item.tags) for item in experiments}

    store.client.delete_experiment(run.info.experiment_id)
    experiments_before = list_experiments()
    for name in ("another", "slopelab"):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", name)
        for argv in (["predict", "models:/line@champion", "5,EU"], ["ui"]):
            output = run_cli(*argv)
            assert output.code == 0
            assert PASSWORD not in output.out + output.err
    assert list_experiments() == experiments_before


def check_sweep_survives_server_loss(server):
    command = "slopelab run -m dataset=toy 'alpha=range(0.4,1,0.02)' report=false"
    with start_background_process(command) as process:
        wait_until(lambda: any(Path("runs").glob("toy-*/*/run.json")))
        os.killpg(server.pid, signal.SIGKILL)
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 1
    assert "slopelab sync" in output
    assert PASSWORD not in output
    assert "Winner" in output
    assert len(list(Path("runs").glob("toy-*/*/run.json"))) == 30
