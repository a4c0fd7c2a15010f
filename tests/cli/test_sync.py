"""`slopelab sync`."""

import re
from pathlib import Path

import pytest
from pytest import approx

from tests.support import run_shell

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]


def test_sync_rebuilds_deleted_store(mlflow_store):
    run_shell("slopelab run report=false && slopelab run -m alpha=0.1,1,3")
    Path("mlflow.db").unlink()
    Path("mlflow.db.port").write_text("5123")  # as `slopelab ui --port` leaves it
    run_shell("slopelab run report=false tracking=none dataset=toy")
    assert "all 4 tracked results" in run_shell("slopelab sync")
    assert (
        len(mlflow_store.search_runs(kind="run")),
        len(mlflow_store.search_runs(kind="sweep")),
    ) == (1, 3)
    assert mlflow_store.search_runs(kind="run")[0].data.metrics["test_cost"] == approx(2.651541061)
    (parent,) = mlflow_store.search_runs(kind="sweep parent")
    assert parent.data.params["swept"] == "alpha"
    assert parent.data.params["alpha"] == "1"
    ids = {run.info.run_id for run in mlflow_store.search_runs(kind="sweep")}
    for name in ("ranking.csv", "report.html"):
        text = Path(mlflow_store.client.download_artifacts(parent.info.run_id, name)).read_text()
        assert set(re.findall(r"\b[0-9a-f]{32}\b", text)) == ids
        assert set(re.findall(r"127.0.0.1:(\d+)", text)) == {"5123"}


def test_sync_restores_deleted_model_and_parent_run(run_cli, mlflow_store):
    winner = run_cli("run", "--json", "report=false", "-m", "alpha=0.1,1").json[0]["run_id"]
    tags = mlflow_store.client.get_run(winner).data.tags
    mlflow_store.client.delete_logged_model(tags["model_uri"].removeprefix("models:/"))
    mlflow_store.client.delete_run(tags["mlflow.parentRunId"])
    assert run_cli("sync").code == 0
    tags = mlflow_store.client.get_run(winner).data.tags
    assert mlflow_store.client.get_logged_model(tags["model_uri"].removeprefix("models:/")).metrics
    (parent,) = mlflow_store.search_runs(kind="sweep parent")
    assert parent.info.run_id == tags["mlflow.parentRunId"]
    assert "ranking.csv" in mlflow_store.list_artifacts(parent.info.run_id)
