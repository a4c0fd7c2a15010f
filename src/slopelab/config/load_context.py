"""The context in which a command loads a config's dataset."""

from pathlib import Path

from slopelab.config.run_config import RunConfig
from slopelab.datasets.base import LoadContext
from slopelab.experiment.settings import ExperimentSettings
from slopelab.reporting.text import terminal
from slopelab.storage.project import find_project_root, get_workspace_root


def build_load_context(
    config: RunConfig, settings: ExperimentSettings | None = None
) -> LoadContext:
    """Return the context for `config.source.load`.

    Pass `settings` only if the rows will be fitted with those settings and no others.
    """
    return LoadContext(
        get_workspace_root(), _get_base_directory(config), terminal.log_message, settings=settings
    )


def list_local_inputs(config: RunConfig) -> list[Path]:
    """Return the paths of the local files that the config's source reads."""
    return [_get_base_directory(config) / path for path in config.source.local_files()]


def _get_base_directory(config: RunConfig) -> Path:
    """Return the working directory for a command-line path, or else the project root."""
    return Path() if "dataset.path" in config.overrides else find_project_root()
