"""Files of format versions 1 and 2 load without loss. Never regenerate tests/released/."""

import gzip
import json
import shutil
from importlib import import_module
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from slopelab.data.dataset import DatasetMetadata
from slopelab.evaluation.metrics import Metrics
from slopelab.experiment.training_record import TrainingRecord
from slopelab.features.design import Design
from slopelab.pipeline.plans import StagePaths
from slopelab.storage import documents
from slopelab.storage.datasets import load_dataset
from slopelab.storage.models import SavedModel
from slopelab.storage.provenance import RunMetadata
from slopelab.storage.run_directory import RunDirectory
from tests.support import REPOSITORY_ROOT, StoreInspector, parse_executed_stages, run_shell

V1 = REPOSITORY_ROOT / "tests/released/v1"
V1_PREDICTIONS = json.loads((V1 / "predictions.json").read_text())


def contains_stored_values(loaded, stored):
    """Return whether `loaded` contains every value of `stored`. Additional keys are allowed."""
    if isinstance(stored, dict):
        if "curves" in stored:  # these became terms, which the predictions check
            stored = {"inputs": stored["inputs"], "names": stored["names"]}
        if "models" in stored:  # groups may now be by several columns
            stored = stored | {"by": [stored["by"]]}
        return all(contains_stored_values(loaded[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(loaded) == len(stored) and all(
            map(contains_stored_values, loaded, stored, strict=True)
        )
    return loaded == stored


def load_migrated_and_raw(path, document_class):
    stored = json.loads(path.read_text())
    del stored["format_version"]
    return documents.to_document(documents.load_document(path, document_class)), stored


@pytest.mark.parametrize(
    ("name", "document_class"),
    [("metrics", Metrics), ("run", RunMetadata), ("dataset", DatasetMetadata)],
)
def test_version1_unchanged_documents_load_without_loss(name, document_class):
    paths = list(V1.rglob(f"{name}.json"))
    assert paths
    assert all(
        contains_stored_values(*load_migrated_and_raw(path, document_class)) for path in paths
    )


@pytest.mark.parametrize(
    "path", sorted(V1.rglob("training.json")), ids=lambda path: path.parent.name
)
def test_version1_training_record_loads_without_loss(path):
    loaded, stored = load_migrated_and_raw(path, TrainingRecord)
    settings = stored.pop("feature_settings") | stored.pop("descent_settings")
    assert contains_stored_values(
        loaded, {"settings": settings, "trace": stored.pop("descent")} | stored
    )
    curve = pd.read_csv(path.with_name("curve.csv"))
    assert RunDirectory(path.parent).load_training_record().compute_theta_history() == approx(
        curve.to_numpy()[:, 2:], rel=1e-12
    )


def test_version1_stage_files_load():
    paths = StagePaths(V1, "aapl")
    loaded, stored = load_migrated_and_raw(paths.features_file, Design)
    assert loaded["axes"]["summary"].pop("weight") == 15
    assert loaded["axes"] == stored["prepared"]["geometry"]
    config = paths.load_config()
    assert config.source.name == "aapl"
    assert config.settings.descent.alpha == 0.5
    assert config.settings.features.split == "2023-06-23"
    assert config.output.is_tracked is True
    assert load_dataset(paths.raw_directory).rows.y[-1] == 193.97


@pytest.mark.parametrize("name", V1_PREDICTIONS)
def test_version1_model_reproduces_predictions_before_and_after_resaving(name):
    expected = V1_PREDICTIONS[name]
    stored = json.loads((V1 / name).read_text())
    saved = documents.load_document(V1 / name, SavedModel)
    documents.save_document(Path("model.json"), saved)
    assert saved.model.theta == approx(stored["theta"], rel=1e-12)
    for model in map(slopelab.load_model, (V1 / name, ".")):
        for level in ("0.95", "0.5"):
            actual = model.predict_with_interval(pd.DataFrame(expected["inputs"]), float(level))
            assert np.array(actual) == approx(np.array(expected[level]), rel=1e-12, abs=1e-12)


@pytest.mark.parametrize("name", ["models/offsets/model.json", "models/packed-weeks/model.json"])
def test_version1_model_parses_input_file_as_released(run_cli, name):
    inputs = pd.DataFrame(V1_PREDICTIONS[name]["inputs"])
    inputs.to_csv("in.csv", index=False)
    run_cli("predict", V1 / name, "--input", "in.csv", "--output", "out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == approx(V1_PREDICTIONS[name]["0.95"][0])


@pytest.mark.slow
def test_version1_mlflow_model_reproduces_predictions():
    """The fixture omits the model's copy of slopelab, which is unused once slopelab is imported."""
    expected = V1_PREDICTIONS["mlflow-model/artifacts/model.json"]
    model = mlflow.pyfunc.load_model(shutil.copytree(V1 / "mlflow-model", "model"))
    actual = model.predict(pd.DataFrame(expected["inputs"]), {"level": 0.5})
    assert approx(np.array(expected["0.5"]), rel=1e-12) == actual.to_numpy().T


@pytest.mark.slow
def test_version1_store_syncs_without_duplicates(run_cli):
    shutil.copytree(V1, ".", dirs_exist_ok=True)
    Path("mlflow.db").write_bytes(gzip.decompress(Path("store.gz").read_bytes()))
    store = StoreInspector(Path.cwd())
    before = {run.info.run_id: run.data.metrics for run in store.search_runs()}
    (converged,) = store.search_runs(kind="sweep", status="converged")
    assert store.list_artifacts(converged.info.run_id) == {"model.json", "metrics.json"}
    assert converged.data.metrics["test_cost"] == approx(2.651541061)
    # Runs are matched by this hash. If a new format changed it, sync would log duplicates.
    directory = RunDirectory(Path("runs/aapl-points", converged.data.tags["identity"][:16]))
    assert directory.compute_results_hash() == converged.data.tags["results_hash"]
    assert run_cli("sync").code == 0
    after = {run.info.run_id: run.data.metrics for run in store.search_runs()}
    assert all(after[run_id] == metrics for run_id, metrics in before.items())
    assert len(after) > len(before)
    assert len(store.search_runs(kind="sweep")) == 2


@pytest.mark.slow
@pytest.mark.usefixtures("preloaded_cli")
def test_version1_project_reproduces_and_upgrades(run_cli):
    shutil.copytree(V1 / "project", ".", dirs_exist_ok=True)
    shutil.copytree(V1 / "data", "data")
    Path("data/external").mkdir()
    Path("params.yaml").write_text("experiments:\n  aapl: {loss: squared, tracking: none}\n")
    run_shell("mv dvc.yaml.txt dvc.yaml; mv gitignore .gitignore; git init -q")
    shutil.copytree(REPOSITORY_ROOT / ".dvc", ".dvc", ignore=shutil.ignore_patterns("cache", "tmp"))
    assert "evaluate@aapl" in parse_executed_stages(run_shell("dvc repro"))
    assert RunDirectory(Path("results/aapl")).load_metrics().test_cost == approx(2.651541061)

    Path("a.csv").touch()
    Path("params.yaml").write_text("experiments:\n  a: {dataset: file, dataset.path: a.csv}\n")
    assert "--upgrade" in run_cli("stage", "configure").error
    assert run_cli("init", ".", "--upgrade").code == 0
    assert Path("dvc.yaml.old").exists()
    assert "configure" in parse_executed_stages(run_shell("dvc repro configure"))


V2 = V1.with_name("v2")
V2_PREDICTIONS = json.loads((V2 / "predictions.json").read_text())


@pytest.mark.parametrize(
    "path", sorted(V2.rglob("training.json")), ids=lambda path: path.parent.name
)
def test_version2_results_load_without_loss(path):
    document_classes = {
        "model": SavedModel,
        "metrics": Metrics,
        "training": TrainingRecord,
        "run": RunMetadata,
    }
    for name, document_class in document_classes.items():
        if (file := path.with_name(f"{name}.json")).exists():
            stored = json.loads(file.read_text())
            assert stored.pop("format_version") == 2
            loaded = documents.to_document(documents.load_document(file, document_class))
            assert contains_stored_values(json.loads(documents.to_json(loaded)), stored)


@pytest.mark.parametrize("name", V2_PREDICTIONS)
def test_version2_model_reproduces_predictions(name, monkeypatch):
    monkeypatch.syspath_prepend(V2 / "plugin")
    expected = V2_PREDICTIONS[name]
    plugins = [import_module("released_lab").Weekday]
    model = slopelab.load_model(V2 / name, plugins)
    for level in expected.keys() - {"inputs"}:
        actual = model.predict_with_interval(pd.DataFrame(expected["inputs"]), float(level))
        assert np.array(actual) == approx(np.array(expected[level]), rel=1e-12)
    stored = json.loads((V2 / name / "model.json").read_text())
    assert model.model.theta == approx(np.array(stored["theta"]), rel=1e-12)


@pytest.mark.slow
def test_version2_mlflow_model_reproduces_predictions():
    expected = V2_PREDICTIONS["mlflow-model/artifacts"]
    model = mlflow.pyfunc.load_model(shutil.copytree(V2 / "mlflow-model", "model"))
    actual = model.predict(pd.DataFrame(expected["inputs"]), {"level": 0.5})
    assert approx(np.array(expected["0.5"]), rel=1e-12) == actual.to_numpy().T


def test_version2_stage_files_load():
    paths = StagePaths(V2 / "project", "homes")
    assert contains_stored_values(*load_migrated_and_raw(paths.features_file, Design))
    assert paths.load_config().source.name == "file"
    assert len(load_dataset(paths.raw_directory).rows) == 120
