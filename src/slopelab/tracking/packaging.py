"""Packaging model.json as a self-contained MLflow pyfunc model."""

import shutil
import warnings
from importlib.metadata import version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import mlflow
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from slopelab.config.plugins import find_imported_plugin, import_trusted_plugins
from slopelab.settings.components import find_source_files, get_qualified_name
from slopelab.storage.models import list_required_plugins, load_saved_model
from slopelab.storage.project import PACKAGE_DIRECTORY

SERVING_REQUIREMENTS = ("mlflow", "msgspec", "numpy", "pandas", "scipy")
FORECASTER_REQUIREMENTS = ("holidays", "threadpoolctl")  # to forecast from the stored history
SERVING_EXCLUDED_DIRECTORIES = (
    "cli",
    "config",
    "formats",
    "pipeline",
    "plots",
    "html",
    "sweep",
    "template",
)


def save_pyfunc_model(directory: Path, model_file: Path, mlflow_model: Model) -> Path:
    """Write an MLflow model under the empty `directory`, and return the model's path.

    The model includes the source of slopelab and of its plug-ins, so that serving it requires
    only packages from PyPI.
    """
    plugins = [
        find_imported_plugin(name) or import_trusted_plugins([name])[0]
        for name in list_required_plugins(model_file)
    ]
    saved = load_saved_model(model_file, plugins)
    requirements = SERVING_REQUIREMENTS + (FORECASTER_REQUIREMENTS if saved.forecaster else ())
    signature = ModelSignature(
        # MLflow's types reject integers for "double" and time zones for "datetime", and checking
        # "any" takes fifty times as long as predicting. The model validates its own input.
        inputs=None,
        outputs=Schema([ColSpec("double", name) for name in ("prediction", "lower", "upper")]),
        params=ParamSchema([ParamSpec("level", "double", 0.95)]),
    )
    code_directory = directory / "code"
    code_directory.mkdir()
    _write_source_archive(code_directory / "slopelab.zip")
    for plugin in plugins:
        for relative_path, source_path in find_source_files(plugin).items():
            (code_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source_path, code_directory / relative_path)

    model_directory = directory / "model"
    with warnings.catch_warnings():
        # An input example would make MLflow reload and test the model in every run.
        warnings.filterwarnings("ignore", ".*input example was not provided")
        mlflow.pyfunc.save_model(
            str(model_directory),
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"model": str(shutil.copy(model_file, directory))},
            code_paths=sorted(str(path) for path in code_directory.iterdir()),
            model_config={"plugins": [get_qualified_name(plugin) for plugin in plugins]},
            pip_requirements=[f"{name}=={version(name)}" for name in requirements],
            signature=signature,
            metadata={"inputs": saved.predictor.input_names},
            mlflow_model=mlflow_model,
        )
    return model_directory


def _write_source_archive(archive_path: Path) -> None:
    """Zip the package's source, since uploading takes one request for each file."""
    excluded_names = {"__pycache__", *SERVING_EXCLUDED_DIRECTORIES}
    with ZipFile(
        archive_path, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for path in sorted(PACKAGE_DIRECTORY.rglob("*")):
            relative_path = path.relative_to(PACKAGE_DIRECTORY.parent)
            if excluded_names.isdisjoint(relative_path.parts):
                archive.write(path, relative_path)
