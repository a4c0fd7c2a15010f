"""Logging run directories to MLflow. Runs are matched by tags, so no run id is stored on disk."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from slopelab.evaluation.metrics import Metrics
from slopelab.storage.provenance import RunMetadata
from slopelab.storage.run_directory import RunDirectory
from slopelab.tracking import entities
from slopelab.tracking.store import TrackingStore, translate_tracking_errors

SEARCH_PAGE_SIZE = 500


def ensure_training_run(
    store: TrackingStore,
    metadata: RunMetadata,
    directory: RunDirectory,
    metrics: Metrics | None,
    *,
    ignore_code_hash: bool = False,
) -> str:
    """Log the training in `directory` unless a matching run exists, and return the run id.

    A run matches if its results, settings, scores and code are the same. With `any_code`, the code
    may differ. Runs that do not match are not modified.
    """
    required_tags = {"kind": metadata.kind, "results_hash": directory.compute_results_hash()}
    if not ignore_code_hash:
        required_tags["identity"] = metadata.identity
    with translate_tracking_errors(store.uri), store.acquire_lock():
        for run in list(iter_tagged_runs(store, **required_tags)):
            if run.info.status == "FINISHED":
                if _is_matching_run(run, metadata, metrics):
                    return run.info.run_id
            elif store.is_writer_of(run):
                store.client.delete_run(run.info.run_id)  # an interrupted attempt
        return log_training_run(store, metadata, directory, {})


def log_training_run(
    store: TrackingStore,
    metadata: RunMetadata,
    directory: RunDirectory,
    extra_tags: dict[str, str],
    metrics: Metrics | None = None,
) -> str:
    """Create a finished run with the params, curves and dataset, and return its id.

    `metrics` is given for a sweep's trial, whose scores and model.json are logged in the same call.
    """
    client = store.client
    contents = entities.RunContents.load(metadata, directory)
    tags = entities.build_run_tags(metadata, contents, directory.compute_results_hash())
    tags |= extra_tags
    if store.writer_id:
        tags["writer"] = store.writer_id
    run_info = client.create_run(store.experiment_id, tags=tags, run_name=metadata.name).info
    run_id = run_info.run_id

    record = contents.record
    batch = entities.build_curve_metrics(record, metrics is not None) if record else []
    if metrics:
        batch += entities.build_step_metrics(entities.collect_scores(metrics), metrics.iterations)
    client.log_batch(run_id, batch, entities.build_params(metadata, contents))
    inputs = [entities.build_dataset_input(metadata, contents)]
    try:
        client.log_inputs(run_id, inputs)
    except MlflowException:
        # MLflow's check-then-insert of a dataset can race with another writer.
        client.log_inputs(run_id, inputs)
    # The client's methods would first fetch the whole run, only to read its artifact URI.
    repository = get_artifact_repository(run_info.artifact_uri, tracking_uri=store.uri)
    if metadata.config:
        with tempfile.TemporaryDirectory() as temporary_directory:
            config_file = Path(temporary_directory, entities.CONFIG_FILE)
            config_file.write_text(yaml.safe_dump(metadata.config), encoding="utf-8")
            repository.log_artifact(str(config_file))
    if metrics and directory.model_file.exists():
        repository.log_artifact(str(directory.model_file))
    client.set_terminated(run_id)
    return run_id


def attach_results(store: TrackingStore, run_id: str, directory: RunDirectory) -> None:
    """Add the scores, artifacts and servable model to a run. This is idempotent."""
    client = store.client
    metrics = directory.load_metrics()
    with translate_tracking_errors(store.uri):
        if not entities.select_logged_scores(client.get_run(run_id).data.metrics, metrics):
            scores = entities.collect_scores(metrics)
            client.log_batch(run_id, entities.build_step_metrics(scores, metrics.iterations))
        for path in directory.list_artifacts():
            client.log_artifact(run_id, str(path))
        for path in (directory.fit_figure, directory.cost_figure):
            if path.exists():
                client.log_artifact(run_id, str(path), "figures")
        if directory.model_file.exists():
            from slopelab.tracking.models import ensure_model

            ensure_model(store, run_id, directory.model_file)


def iter_tagged_runs(store: TrackingStore, **tags: str) -> Iterator[Any]:
    """Yield the runs that have these tags, newest first.

    The values are not escaped, so they must not contain user-supplied text.
    """
    query = " and ".join(f"tags.{key} = '{value}'" for key, value in tags.items())
    page_token = None
    while True:
        page = store.client.search_runs(
            [store.experiment_id], query, max_results=SEARCH_PAGE_SIZE, page_token=page_token
        )
        yield from page
        page_token = page.token
        if not page_token:
            return


def _is_matching_run(run: Any, metadata: RunMetadata, metrics: Metrics | None) -> bool:
    """Return whether `run` has these scores and, for a pipeline run, this entry and config."""
    tags, logged_metrics = run.data.tags, run.data.metrics
    logged_scores = entities.select_logged_scores(logged_metrics, metrics) if metrics else {}
    if metrics and not logged_scores.items() <= entities.collect_scores(metrics).items():
        return False
    if metadata.entry is None:
        return True

    # Version 1 logged neither `entry` nor `config_hash`, and named each run after its entry.
    if tags.get("entry", run.info.run_name.partition(" (")[0]) != metadata.entry:
        return False
    if "config_hash" not in tags and logged_scores and metrics:
        return ("forecast" in logged_metrics) == (metrics.forecast is not None)
    config_hash = entities.compute_config_hash(metadata)
    is_same_experiment = metadata.dvc_experiment in (None, tags.get("dvc_experiment"))
    return tags.get("config_hash", config_hash) == config_hash and is_same_experiment
