"""Construction of a run's name, identity and provenance from its config."""

from collections.abc import Mapping
from typing import Any, Literal

from slopelab.config.run_config import (
    RunConfig,
    compute_run_identity,
    drop_output_overrides,
    format_reproduction_command,
)
from slopelab.data.dataset import DatasetMetadata
from slopelab.datasets import resolve_source
from slopelab.experiment.settings import ExperimentSettings
from slopelab.settings.serialization import format_config_value, to_config
from slopelab.storage import documents
from slopelab.storage.provenance import GitState, RunMetadata, get_current_user
from slopelab.storage.run_paths import get_dataset_short_name, relativize_to_project

IDENTITY_PREFIX_LENGTH = 6
MAX_SUMMARY_LENGTH = 200


def build_run_metadata(
    kind: Literal["pipeline", "run", "sweep"],
    config: RunConfig,
    settings: ExperimentSettings,
    dataset_metadata: DatasetMetadata,
    git: GitState,
    name: str | None = None,
) -> RunMetadata:
    """Return the metadata under which a run is stored and logged.

    `settings` are those of `config`, resolved for the dataset. `name` defaults to the dataset's
    short name followed by `format_run_suffix`.
    """
    resolved_settings = settings.to_config()
    identity = compute_run_identity(dataset_metadata, resolved_settings)
    source = config.source
    if dataset_metadata.is_simulated_fallback:
        source = resolve_source(dataset_metadata.name)
    dataset_config = to_config(source)
    location = source.location()
    if "dataset.path" in config.overrides and kind != "pipeline":
        # A command-line path is relative to the working directory, which is not recorded.
        paths = {
            key: relativize_to_project(dataset_config[key])
            for key in ("path", "test")
            if dataset_config.get(key)
        }
        dataset_config = dataset_config | paths
        location = paths["path"]
    if not name:
        name = f"{get_dataset_short_name(dataset_metadata)} {format_run_suffix(config, identity)}"
    return RunMetadata(
        kind=kind,
        name=name,
        identity=identity,
        command=format_reproduction_command(config, dataset_metadata),
        git=git,
        is_tracked=config.output.is_tracked,
        user=get_current_user(),
        config=documents.to_builtins({"dataset": dataset_config} | resolved_settings),
        location=location,
    )


def format_run_suffix(config: RunConfig, identity: str) -> str:
    """Return the overridden settings, and a prefix of `identity` that makes the name unique."""
    overrides = drop_output_overrides(config.overrides)
    model_overrides = {key: value for key, value in overrides.items() if "dataset" not in key}
    return f"{summarise_overrides(model_overrides)} #{identity[:IDENTITY_PREFIX_LENGTH]}".strip()


def summarise_overrides(overrides: Mapping[str, Any]) -> str:
    """Return unquoted `key=value` pairs for display, truncated to MAX_SUMMARY_LENGTH."""
    summary = " ".join(f"{key}={format_config_value(value)}" for key, value in overrides.items())
    return summary[:MAX_SUMMARY_LENGTH]
