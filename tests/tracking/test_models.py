"""Logged and registered models."""

from pathlib import Path

import pytest
from pytest import approx

from tests.support import run_shell

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]


def test_register_is_idempotent_and_model_uris_predict(run_cli, mlflow_store):
    best, other = run_cli("run", "--json", "-m", "report=false", "dataset=toy", "degree=1,2").json
    assert "version 1" in run_cli("register", other["run_id"], "line@champion").out
    assert "version 2" in run_cli("register", best["run_id"], "line@champion").out
    assert "version 2" in run_cli("register", best["run_id"], "line@champion").out
    (parent,) = mlflow_store.search_runs(kind="sweep parent")
    assert best["run_id"] in run_cli("register", parent.info.run_id, "line@champion").error
    assert "NAME@ALIAS" in run_cli("register", best["run_id"], " @champion").error
    logged_model_uri = mlflow_store.client.get_run(best["run_id"]).data.tags["model_uri"]
    for uri in (
        "models:/line@champion",
        "models:/line/1",
        logged_model_uri,
        f"runs:/{best['run_id']}/model",
    ):
        assert float(run_cli("predict", uri, "10").out.split()[-3]) == approx(80)
    assert "no slopelab model" in run_cli("predict", "models:/line@nobody", "10").error
    code = (
        "import mlflow; print(mlflow.pyfunc.load_model('models:/line@champion').predict({'x': 10}))"
    )
    assert "80" in run_shell(f'with-mlflow "{code}"', MLFLOW_TRACKING_URI=mlflow_store.uri)
    experiment = mlflow_store.client.get_run(best["run_id"]).info.experiment_id
    assert (
        len({model.name for model in mlflow_store.client.search_logged_models([experiment])}) == 2
    )


def test_logged_model_has_final_metrics_and_no_project_files(run_cli, mlflow_store):
    for name in ("pyproject.toml", "uv.lock"):
        Path(name).write_text("# private")
    result = run_cli("run", "--json", "report=false").json
    uri = mlflow_store.client.get_run(result["run_id"]).data.tags["model_uri"]
    model = mlflow_store.client.get_logged_model(uri.removeprefix("models:/"))
    logged_metrics = {metric.key: metric.value for metric in model.metrics}
    assert [logged_metrics[key] for key in ("cost", "test_cost", "theta_0", "theta_1")] == approx(
        [result["train_cost"], result["test_cost"], *result["theta"]]
    )
    assert not [
        path for path in Path("mlartifacts").rglob("*") if path.suffix in (".toml", ".lock")
    ]
