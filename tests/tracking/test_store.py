"""Creating, restoring and failing to reach the tracking store."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

from tests.support import StoreInspector, find_free_port, start_background_process, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]


def test_open_store_survives_kill_and_concurrent_creation():
    with start_background_process("slopelab run report=false dataset=toy"):
        wait_until(Path("mlflow.db.lock").exists)
    assert not Path("mlflow.db").exists()
    with (
        start_background_process("slopelab run report=false") as first_process,
        start_background_process("slopelab run report=false dataset=toy") as second_process,
    ):
        assert (first_process.wait(), second_process.wait()) == (0, 0)
    assert [run.info.status for run in StoreInspector(Path.cwd()).search_runs()] == ["FINISHED"] * 2


def test_deleted_experiment_is_restored_and_deleted_run_is_logged_again(run_cli, mlflow_store):
    run_id = run_cli("run", "--json", "report=false").json["run_id"]
    mlflow_store.client.delete_experiment(mlflow_store.client.get_run(run_id).info.experiment_id)
    assert run_cli("run", "--json", "report=false").json["run_id"] == run_id
    mlflow_store.client.delete_run(run_id)
    assert run_cli("sync").code == run_cli("sync").code == 0
    assert len(mlflow_store.search_runs()) == 1


@pytest.mark.parametrize("argv", [[], ["-m", "alpha=0.1,1"]])
@pytest.mark.parametrize("scheme", ["http", "nonsense"])
def test_unreachable_server_keeps_results_and_redacts_password(run_cli, monkeypatch, scheme, argv):
    monkeypatch.setenv(
        "MLFLOW_TRACKING_URI", f"{scheme}://ada:hunter2@127.0.0.1:{find_free_port()}"
    )
    output = run_cli("run", "--json", "report=false", *argv)
    assert "slopelab sync" in output.error
    assert "converged" in output.out
    file_contents = "".join(path.read_text() for path in Path().rglob("*.*") if path.is_file())
    assert "theta" in file_contents
    assert "hunter2" not in output.err + output.out + file_contents


def test_corrupt_store_is_reported_and_not_modified(run_cli):
    Path("mlflow.db").write_text("not a database" * 100)
    assert "mlflow.db" in run_cli("run", "report=false").error
    assert Path("mlflow.db").read_text() == "not a database" * 100


def test_find_experiment_honours_experiment_id_variable(run_cli, mlflow_store, monkeypatch):
    experiment_id = mlflow_store.client.create_experiment("other", str(Path("files").absolute()))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment_id)
    _, trial = run_cli("run", "--json", "report=false", "-m", "alpha=0.1,1").json
    assert mlflow_store.client.get_run(trial["run_id"]).info.experiment_id == experiment_id
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "slopelab")
    assert "that is 'other'" in run_cli("run", "report=false").error
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "99")
    assert "no such experiment" in run_cli("run", "report=false").error

    assert run_cli("register", trial["run_id"], "line@champion").code == 0
    assert len(mlflow_store.client.search_logged_models([experiment_id])) == 2
    mlflow_store.client.delete_run(trial["run_id"])
    assert "is deleted" in run_cli("register", trial["run_id"], "line@other").error


@pytest.mark.parametrize("argv", [["predict", "models:/a@b", "1"], ["rerun", "abc"]])
def test_read_only_commands_do_not_create_store(run_cli, argv):
    assert "no MLflow store" in run_cli(*argv).error
    assert not list(Path().iterdir())


@pytest.mark.parametrize("argv", ["predict models:/a@b 1", "rerun abc", "register abc a@b", "ui"])
def test_read_only_commands_do_not_suggest_sync_on_connection_error(run_cli, monkeypatch, argv):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{find_free_port()}")
    error = run_cli(*argv.split()).error
    assert "did not answer" in error
    assert "sync" not in error


def test_missing_endpoint_is_reported_as_outdated_server(run_cli, monkeypatch):
    class NotFoundHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)  # with a page of HTML

    with HTTPServer(("127.0.0.1", 0), NotFoundHandler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        error = run_cli("run", "report=false").error
        server.shutdown()
    assert "MLflow 3.0 or later" in error
    assert "<" not in error
