"""Logging, registering and downloading MLflow models."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import LoggedModelOutput, Metric
from mlflow.exceptions import MlflowException
from mlflow.models import Model
from requests import RequestException

from slopelab.errors import SlopelabError
from slopelab.storage.models import MODEL_FILE
from slopelab.tracking.packaging import save_pyfunc_model
from slopelab.tracking.store import RETRY_HINT, TrackingStore, translate_tracking_errors

PROVENANCE_TAG_PREFIXES = "mlflow.user", "mlflow.source", "dvc_experiment", "entry"
AUTHORIZATION_ERROR_CODES = "UNAUTHENTICATED", "PERMISSION_DENIED"
MAX_MODEL_NAME_LENGTH = 250


def ensure_model(store: TrackingStore, run_id: str, model_file: Path) -> str:
    """Log `model_file` as the run's model unless the run has one, and return the model's URI."""
    client = store.client
    run = client.get_run(run_id)
    if model_uri := run.data.tags.get("model_uri"):
        try:
            client.get_logged_model(model_uri.removeprefix("models:/"))
            return model_uri
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise

    # MLflow rejects these characters in a model's name.
    name = re.sub(r"[/:%\"']", "", run.info.run_name.replace(".", "·"))[:MAX_MODEL_NAME_LENGTH]
    tags = {
        key: value
        for key, value in run.data.tags.items()
        if key.startswith(PROVENANCE_TAG_PREFIXES)
    }
    logged_model = client.create_logged_model(
        run.info.experiment_id, name, run_id, tags, run.data.params
    )
    model_id = logged_model.model_id
    with tempfile.TemporaryDirectory() as temporary_directory:
        mlflow_model = Model(run_id=run_id, model_id=model_id)
        model_directory = save_pyfunc_model(Path(temporary_directory), model_file, mlflow_model)
        client.log_model_artifacts(model_id, str(model_directory))
        # MLflow resolves runs:/ID/model to a logged model only if that is named "model".
        client.log_artifacts(run_id, str(model_directory), "model")
    client.finalize_logged_model(model_id, "READY")
    _link_run_to_model(client, run, model_id)
    client.set_tag(run_id, "model_uri", logged_model.model_uri)
    return logged_model.model_uri


def register_model_version(store: TrackingStore, run_id: str, name: str, alias: str) -> int:
    """Register the run's model under `name`, point `alias` to it, and return its version."""
    client = store.client
    with translate_tracking_errors(store.uri, RETRY_HINT):
        run = store.get_run(run_id)
        if run.info.lifecycle_stage == "deleted":
            raise SlopelabError(f"Run {run_id} is deleted. Restore it in MLflow, or name another.")
        if winner_id := run.data.tags.get("winner_run_id"):
            raise SlopelabError(
                f"Run {run_id} is the parent run of a sweep. Register its winner, {winner_id}."
            )
        with tempfile.TemporaryDirectory() as temporary_directory:
            model_file = fetch_model_file(store, f"runs:/{run_id}", Path(temporary_directory))
            model_uri = ensure_model(store, run_id, model_file)
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise

        model_id = model_uri.removeprefix("models:/")
        run_versions = client.search_model_versions(f"run_id = '{run_id}'")
        versions = [version for version in run_versions if version.source == model_uri]
        registered = next((version for version in versions if version.name == name), None)
        if registered is None:
            registered = client.create_model_version(name, model_uri, run_id, model_id=model_id)
            versions.append(registered)
        # The UI reads this tag. mlflow.register_model sets it, but only in the global store.
        entries = [{"name": version.name, "version": version.version} for version in versions]
        client.set_logged_model_tags(model_id, {"mlflow.modelVersions": json.dumps(entries)})
        client.set_registered_model_alias(name, alias, registered.version)
        return int(registered.version)


def fetch_model_file(store: TrackingStore, uri: str, directory: Path) -> Path:
    """Download the model at `uri` into `directory`, and return the path of its model.json.

    The code that an MLflow model includes is never run.
    """
    run_match = re.fullmatch(r"runs:/(\w+)(?:/model)?/?", uri)
    artifact_uri = f"runs:/{run_match[1]}/{MODEL_FILE}" if run_match else uri
    with translate_tracking_errors(store.uri, RETRY_HINT):
        try:
            mlflow.artifacts.download_artifacts(
                artifact_uri,
                dst_path=str(directory),
                tracking_uri=store.uri,
                registry_uri=os.environ.get("MLFLOW_REGISTRY_URI") or store.uri,
            )
            return next(directory.rglob(MODEL_FILE))
        except (MlflowException, OSError, StopIteration) as error:
            is_unauthorized = getattr(error, "error_code", "") in AUTHORIZATION_ERROR_CODES
            if is_unauthorized or isinstance(error.__context__, RequestException):
                raise  # the model may exist
            raise SlopelabError(
                f"MLflow has no slopelab model at {uri}. Check it "
                "in `slopelab ui`; a run that diverged has none."
            ) from None


def _link_run_to_model(client: Any, run: Any, model_id: str) -> None:
    """Log the model as an output of `run`, with the run's final metrics and its dataset."""
    run_id = run.info.run_id
    step = int(run.data.metrics.get("iterations", 0))  # a forecast has no descent
    client.log_outputs(run_id, [LoggedModelOutput(model_id, step)])
    final_key = "iterations" if "iterations" in run.data.metrics else "backtest_horizon"
    timestamp = client.get_metric_history(run_id, final_key)[-1].timestamp
    # The UI shows a model's dataset only if its metrics reference that dataset.
    dataset_name = dataset_digest = None
    if run.inputs.dataset_inputs:
        dataset = run.inputs.dataset_inputs[0].dataset
        dataset_name, dataset_digest = dataset.name, dataset.digest
    metrics = [
        Metric(key, value, timestamp, step, model_id, dataset_name, dataset_digest)
        for key, value in run.data.metrics.items()
    ]
    client.log_batch(run_id, metrics)
