"""Reading a run's configuration and results from MLflow, for `slopelab rerun`."""

import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from slopelab.config.overrides import parse_grid
from slopelab.errors import SlopelabError
from slopelab.tracking.entities import CONFIG_FILE
from slopelab.tracking.store import RETRY_HINT, TrackingStore, translate_tracking_errors


@dataclass(frozen=True)
class RecordedRun:
    """The configuration that repeats a run, and the results to compare the repetition with."""

    name: str
    kind: str | None  # as in `RunMetadata`
    config: dict[str, Any]
    data_hash: str
    status: str | None
    metrics: dict[str, float]


def read_recorded_run(store: TrackingStore, run_id: str) -> RecordedRun:
    """Read a training run that any release has logged."""
    with translate_tracking_errors(store.uri, RETRY_HINT):
        run = store.get_run(run_id)
        tags = run.data.tags
        if "data_hash" not in tags:
            raise SlopelabError(
                f"{run.info.run_name} is not a training run. Give the id of a single fit."
            )
        config = _load_yaml_artifact(store, run_id, CONFIG_FILE)
        if not config:
            metrics = _load_yaml_artifact(store, run_id, "metrics.json") or {}
            config = _reconstruct_version1_config(run, metrics)
    return RecordedRun(
        run.info.run_name,
        tags.get("kind"),
        config,
        tags["data_hash"],
        tags.get("status"),
        run.data.metrics,
    )


def _load_yaml_artifact(store: TrackingStore, run_id: str, name: str) -> Any:
    """Return the parsed artifact, or None if the run does not have it."""
    if name not in {artifact.path for artifact in store.client.list_artifacts(run_id)}:
        return None
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = store.client.download_artifacts(run_id, name, temporary_directory)
        return yaml.safe_load(Path(path).read_bytes())


def _reconstruct_version1_config(run: Any, metrics: dict[str, Any]) -> dict[str, Any]:
    """Build a configuration from a version 1 run's params and command line.

    Version 1 logged no config.yaml, and a file's path and columns appear only in the command.
    """
    overrides = []
    if forecast := metrics.get("forecast"):
        has_time = ":" in forecast["x"]
        overrides.append("forecast=null" if has_time else f"forecast={forecast['x']}")
    overrides += [f"{key}={value}" for key, value in run.data.params.items()]
    argv = shlex.split(run.data.tags.get("mlflow.source.name", ""))
    overrides += [argument for argument in argv if argument.startswith(("dataset.", "forecast="))]

    config: dict[str, Any] = {}
    for key, value in parse_grid(overrides, {}).first_point.items():
        group, _, option = key.partition(".")
        if option or group in ("dataset", "encoding", "optimizer"):
            config.setdefault(group, {})[option or "name"] = value
        else:
            config[key] = value
    return config
