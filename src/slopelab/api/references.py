"""Loading of a model by any reference: a path, a result directory or an MLflow URI."""

import tempfile
from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path

from slopelab.storage.models import SavedModel, list_required_plugins, load_saved_model
from slopelab.storage.project import get_workspace_root
from slopelab.tracking import use_default_environment

MLFLOW_URI_PREFIXES = "runs:/", "models:/"


def load_reference(
    reference: str | PathLike[str], plugins: Iterable[type] | None = None
) -> SavedModel:
    """Load a model.json, the one in a directory, `runs:/ID/model` or `models:/NAME@ALIAS`.

    `plugins` are the trusted plug-in classes. None imports those that the project declares.
    Nothing is changed on the tracking server.
    """
    location = fspath(reference)
    if not location.startswith(MLFLOW_URI_PREFIXES):
        return _load_with_plugins(Path(location), plugins)
    with use_default_environment(), tempfile.TemporaryDirectory() as download_directory:
        from slopelab.tracking.models import fetch_model_file
        from slopelab.tracking.store import open_existing_store

        store = open_existing_store(get_workspace_root())
        path = fetch_model_file(store, location, Path(download_directory))
        return _load_with_plugins(path, plugins)


def _load_with_plugins(path: Path, plugins: Iterable[type] | None) -> SavedModel:
    if plugins is None and (plugin_names := list_required_plugins(path)):
        from slopelab.config.plugins import import_trusted_plugins

        plugins = import_trusted_plugins(plugin_names)
    saved = load_saved_model(path, plugins or ())
    if saved.training_summary or not saved.models:
        return saved
    from slopelab.storage.legacy_summary import add_legacy_summary

    return add_legacy_summary(saved, path)
