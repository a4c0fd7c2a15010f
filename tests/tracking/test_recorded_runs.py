"""Repeating a run from its MLflow record."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from tests.support import REPOSITORY_ROOT, StoreInspector

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]

VERSION_DEPENDENT_METRICS = {
    "forecast_lower",
    "forecast_upper",
}  # version 1 had a different error model


def test_rerun_uses_recorded_config_and_detects_changes(run_cli, mlflow_store, monkeypatch):
    Path("sub").mkdir()
    Path("sub/a.csv").write_text("n,price\n1,2\n2,4\n3,7\n4,7\n")
    run_cli("run", "tracking=none", "report=false", "dataset=toy")  # marks the project's root
    monkeypatch.chdir("sub")
    first = run_cli("run", "--json", "a.csv", "report=false", "alpha=0.3").json
    run = mlflow_store.client.get_run(first["run_id"])
    expected = {"dataset.path": "sub/a.csv", "dataset.x": "n", "dataset.y": "price", "degree": "1"}
    assert run.data.params.items() >= expected.items()
    assert run.data.tags["mlflow.user"]
    (dataset,) = [dataset_input.dataset for dataset_input in run.inputs.dataset_inputs]
    assert run.data.tags["data_hash"].startswith(dataset.digest)
    assert json.loads(dataset.source) == {"uri": "sub/a.csv"}

    monkeypatch.chdir("..")
    Path("conf").mkdir()
    Path("conf/config.yaml").write_text("defaults: [{dataset: toy}]\ndegree: 3")
    repeated = run_cli("rerun", first["run_id"], "--json").json
    assert repeated["matches"]
    assert repeated["theta"] == first["theta"]
    mlflow_store.client.log_metric(first["run_id"], "train_cost", 9, step=10**6)
    differing = run_cli("rerun", first["run_id"])
    assert "numbers differ" in differing.error
    assert "train_cost" in differing.out
    Path("sub/a.csv").write_text("n,price\n1,2\n2,4\n3,7\n4,8\n")
    assert "has changed" in run_cli("rerun", first["run_id"]).error
    assert "has no run" in run_cli("rerun", "abc").error


def test_rerun_repeats_version1_run(run_cli):
    shutil.copytree(REPOSITORY_ROOT / "tests/released/v1/mlartifacts", "mlartifacts")
    Path("mlflow.db").write_bytes(
        gzip.decompress((REPOSITORY_ROOT / "tests/released/v1/store.gz").read_bytes())
    )
    runs = StoreInspector(Path.cwd()).search_runs(kind="sweep")
    assert [
        run_cli("rerun", run.info.run_id, "--json").json["differences"].keys()
        <= VERSION_DEPENDENT_METRICS
        for run in runs
    ] == [True] * 2
