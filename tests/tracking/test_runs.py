"""Logging single runs."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
from pytest import approx

from slopelab.storage import documents
from slopelab.storage.provenance import RunMetadata
from slopelab.storage.run_directory import RunDirectory
from slopelab.tracking.runs import log_training_run
from slopelab.tracking.store import TrackingStore
from tests.support import (
    run_shell,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]


def test_run_is_logged_completely_and_once(run_cli, mlflow_store):
    run_shell("git init -q && echo 'ml*' > .gitignore && git add -A && git commit -qm a")
    argv = "run", "--json", "encoding=periodic", "alpha=0.01"
    result = run_cli(*argv).json
    assert run_cli(*argv).json == result
    (run,) = mlflow_store.search_runs()
    assert (run.info.run_id, run.info.status) == (result["run_id"], "FINISHED")
    assert (
        run.data.params.items()
        >= {"dataset": "aapl", "alpha": "0.01", "encoding": "periodic"}.items()
    )
    tags = run.data.tags
    assert (tags["status"], tags["mlflow.source.git.dirty"], len(tags["data_hash"])) == (
        "converged",
        "false",
        64,
    )
    assert tags["mlflow.source.git.commit"] == run_shell("git rev-parse HEAD").strip()
    for key in ("train_cost", "test_cost", "validation_cost"):
        assert run.data.metrics[key] == result[key]
    curve = mlflow_store.get_metric_history(run.info.run_id)
    assert len(curve) <= 320
    assert set(range(20)) < set(curve)
    assert curve[result["iterations"]] == approx(result["train_cost"])
    assert [run.data.metrics[f"theta_{j}"] for j in range(3)] == approx(result["theta"])
    assert mlflow_store.list_artifacts(run.info.run_id) >= {
        "model.json",
        "metrics.json",
        "report.html",
        "figures",
    }


def test_diverged_run_logs_curve_and_report_but_no_model(run_cli, mlflow_store):
    assert "largest stable α is just under 2" in run_cli("run", "alpha=2.5").error
    (run,) = mlflow_store.search_runs(status="diverged")
    curve = mlflow_store.get_metric_history(run.info.run_id)
    assert curve[8] > 100 * curve[0]
    assert "train_cost" not in run.data.metrics
    assert "report.html" in mlflow_store.list_artifacts(run.info.run_id)
    assert not list(Path().rglob("model.json"))


def test_user_metric_does_not_duplicate_run(run_cli, mlflow_store):
    run_id = run_cli("run", "--json", "report=false").json["run_id"]
    mlflow_store.client.log_metric(run_id, "test_profit", 3)
    assert run_cli("run", "--json", "report=false").json["run_id"] == run_id


class SynchronizedClient:
    """A client whose two threads make their first `log_inputs` call simultaneously."""

    def __init__(self, client):
        self._client = client
        self._barrier = Barrier(2)
        self._seen_run_ids = set()

    def __getattr__(self, name):
        return getattr(self._client, name)

    def log_inputs(self, run_id, inputs):
        if run_id not in self._seen_run_ids:
            self._seen_run_ids.add(run_id)
            self._barrier.wait(30)
        self._client.log_inputs(run_id, inputs)


def test_log_training_run_retries_concurrent_dataset_insert(run_untracked, mlflow_store):
    directory = RunDirectory(Path(run_untracked("dataset=toy", "alpha=1").json["model"]).parent)
    metadata = documents.load_document(directory.metadata_file, RunMetadata)
    for attempt in range(5):
        experiment = mlflow_store.client.create_experiment(
            str(attempt), str(Path("files").absolute())
        )
        store = TrackingStore(
            mlflow_store.uri,
            Path.cwd(),
            SynchronizedClient(mlflow_store.client),
            mlflow_store.client.get_experiment(experiment),
        )
        with ThreadPoolExecutor(2) as pool:
            futures = [
                pool.submit(log_training_run, store, metadata, directory, {}) for _ in range(2)
            ]
        runs = [mlflow_store.client.get_run(future.result()) for future in futures]
        assert [len(run.inputs.dataset_inputs) for run in runs] == [1, 1]


@pytest.mark.parametrize("argv", [[], ["-m", "alpha=1"]])
def test_unfinished_run_is_deleted_only_by_its_writer(run_cli, mlflow_store, monkeypatch, argv):
    def run_in_project(project):
        monkeypatch.chdir(root / project)
        output = run_cli("run", "--json", "report=false", "dataset=toy", *argv).json
        return (output[0] if argv else output)["run_id"]

    def get_run_ids():
        return {
            run.info.run_id for run in mlflow_store.search_runs(kind="sweep" if argv else "run")
        }

    root = Path.cwd()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_store.uri)
    for project in ("first", "second"):
        Path(project).mkdir()
    unfinished_run_id = run_in_project("first")
    mlflow_store.client.set_terminated(unfinished_run_id, "RUNNING")
    other_run_id = run_in_project("second")
    assert get_run_ids() == {unfinished_run_id, other_run_id}
    assert unfinished_run_id != other_run_id
    mlflow_store.client.set_terminated(other_run_id, "RUNNING")
    retried_run_id = run_in_project("first")
    assert get_run_ids() == {other_run_id, retried_run_id}
