"""Format version 3 files load without loss and predict as before. Never regenerate them."""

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
from slopelab.storage.sweeps import SweepRecord
from tests.support import REPOSITORY_ROOT

V3 = REPOSITORY_ROOT / "tests/released/v3"
PREDICTIONS = json.loads((V3 / "predictions.json").read_text())
LEVELS = ("0.95", "0.5")
DOCUMENT_TYPES = {
    "model.json": SavedModel,
    "metrics.json": Metrics,
    "training.json": TrainingRecord,
    "run.json": RunMetadata,
    "sweep.json": SweepRecord,
    "dataset.json": DatasetMetadata,
    "features/homes.json": Design,
}


def flatten_document(value, path=()):
    """Map the key path of each scalar to its value."""
    if not isinstance(value, dict | list):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    leaves = {}
    for key, child in children:
        leaves |= flatten_document(child, (*path, key))
    return leaves


def assert_predictions_match(model, expected):
    for level in LEVELS:
        actual = model.predict_with_interval(pd.DataFrame(expected["inputs"]), float(level))
        assert np.array(actual) == approx(np.array(expected[level]), rel=1e-12)


@pytest.fixture
def plugins(monkeypatch):
    monkeypatch.syspath_prepend(V3 / "plugin")
    return [import_module("released_encoding").Weekday]


@pytest.mark.parametrize("pattern", DOCUMENT_TYPES)
def test_load_preserves_every_stored_value(pattern):
    paths = sorted(V3.rglob(pattern))
    assert paths
    for path in paths:
        stored = json.loads(path.read_text())
        assert stored.pop("format_version") == 3
        document = documents.to_document(documents.load_document(path, DOCUMENT_TYPES[pattern]))
        actual = flatten_document(json.loads(documents.to_json(document)))
        expected = flatten_document(stored)
        assert {key: actual[key] for key in expected} == expected, path


@pytest.mark.parametrize("name", PREDICTIONS)
def test_model_reproduces_released_predictions(name, plugins):
    assert_predictions_match(slopelab.load_model(V3 / name, plugins), PREDICTIONS[name])


@pytest.mark.parametrize("name", PREDICTIONS)
def test_resaved_model_reproduces_released_predictions(name, plugins):
    documents.save_document(
        Path("model.json"), documents.load_document(V3 / name / "model.json", SavedModel)
    )
    assert_predictions_match(slopelab.load_model(".", plugins), PREDICTIONS[name])


@pytest.mark.parametrize("name", ["interactions", "poisson-offset", "groups", "panel"])
def test_predict_command_reproduces_released_predictions(run_cli, name):
    pd.DataFrame(PREDICTIONS[name]["inputs"]).to_csv("in.csv", index=False)
    run_cli("predict", V3 / name, "--input", "in.csv", "--output", "out.csv")
    actual = pd.read_csv("out.csv")[["prediction", "lower", "upper"]].to_numpy().T
    assert actual == approx(np.array(PREDICTIONS[name]["0.95"]), rel=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mlflow-model", "mlflow-plugin-model"])
def test_mlflow_model_reproduces_released_predictions(name):
    """The fixtures omit code/slopelab.zip, which is unused once slopelab is imported."""
    expected = PREDICTIONS[f"{name}/artifacts"]
    Path("model/code").mkdir(parents=True)  # git does not store an empty directory
    model = mlflow.pyfunc.load_model(shutil.copytree(V3 / name, "model", dirs_exist_ok=True))
    for level in LEVELS:
        actual = model.predict(pd.DataFrame(expected["inputs"]), {"level": float(level)})
        assert np.transpose(actual.to_numpy()) == approx(np.array(expected[level]), rel=1e-12)


def test_stage_files_load():
    stage_paths = StagePaths(V3 / "project", "homes")
    assert stage_paths.load_config().source.formula == "log(price) ~ log(size) + area*garden"
    assert len(load_dataset(stage_paths.raw_directory).rows) == 72


@pytest.mark.slow
def test_sync_logs_the_released_sweep(run_cli, mlflow_store):
    shutil.copytree(V3 / "project/runs", "runs")
    assert run_cli("sync").code == 0
    (sweep_file,) = Path("runs").rglob("sweep.json")
    identities = sorted(run.data.tags["identity"] for run in mlflow_store.search_runs(kind="sweep"))
    assert identities == sorted(json.loads(sweep_file.read_text())["points"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "selection"), [("horizon", "--where=shop=harbour"), ("grouped-horizon", "--by=shop")]
)
def test_run_overwrites_a_released_result_directory_with_a_forecast(run_untracked, name, selection):
    shutil.copytree(V3 / name, "result")
    options = "--x=Date", "--y=Cups", selection, "horizon=2"
    assert run_untracked(V3 / "project/cups.csv", *options, "hydra.run.dir=result").code == 0
    assert pd.read_csv("result/forecast.csv")["Date"].nunique() == 2
