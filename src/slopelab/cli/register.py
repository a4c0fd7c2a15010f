"""`slopelab register`: add a run's model to MLflow's model registry, under an alias."""

import re
from argparse import Namespace
from pathlib import Path

from slopelab.cli.sync import track_pipeline_result
from slopelab.errors import SlopelabError
from slopelab.pipeline.plans import StagePaths
from slopelab.reporting.text import terminal
from slopelab.storage import documents
from slopelab.storage.models import MODEL_FILE
from slopelab.storage.project import get_workspace_root
from slopelab.storage.provenance import RunMetadata
from slopelab.storage.run_directory import RunDirectory
from slopelab.storage.sweeps import RANKING_FILE, SWEEP_FILE
from slopelab.tracking import models
from slopelab.tracking.session import track_run
from slopelab.tracking.store import open_existing_store

# MLflow reserves the aliases `latest` and `v<number>`.
MODEL_REFERENCE_PATTERN = re.compile(
    r"(?P<name> *[\w.-][\w .-]*)@(?P<alias>(?!(?i:latest|v\d+)$)[A-Za-z0-9_-]+)"
)


def run_command(args: Namespace) -> int:
    """Register the model of `args.run` as `args.model_reference`, which is NAME@ALIAS."""
    reference = args.model_reference
    match = MODEL_REFERENCE_PATTERN.fullmatch(reference)
    if match is None:
        raise SlopelabError(f"Expected NAME@ALIAS, such as prices@champion; got {reference!r}.")
    path = Path(args.run)
    if path.exists():
        run_id = _track_directory(path.parent if path.name == MODEL_FILE else path)
    elif args.run.isalnum():
        run_id = args.run
    else:
        raise SlopelabError(
            f"{args.run!r} is not a run ID or a result directory. Copy an ID from `slopelab ui`."
        )
    store = open_existing_store(get_workspace_root())
    version = models.register_model_version(store, run_id, match["name"], match["alias"])
    terminal.print_result(f"models:/{reference} is now version {version} of {match['name']}.")
    return 0


def _track_directory(path: Path) -> str:
    """Return the ID of the run whose results are in `path`, logging it first if MLflow lacks it."""
    directory = RunDirectory(path)
    if (path / SWEEP_FILE).exists():
        raise SlopelabError(
            f"{path} is a sweep. Register the directory of its winner, the first in {RANKING_FILE}."
        )
    if not directory.model_file.exists():
        raise SlopelabError(
            f"There is no model in {path}. Run `dvc repro` or `dvc pull`; a diverged run has none."
        )
    if directory.metadata_file.exists():
        return track_run(directory, documents.load_document(directory.metadata_file, RunMetadata))
    absolute_path = path.resolve()
    paths = StagePaths(absolute_path.parent.parent, absolute_path.name)
    if paths.run_directory.path != absolute_path or not paths.get_plan_path("evaluate").exists():
        raise SlopelabError(
            f"{path} holds no complete run. Name a directory under runs/, or one under results/ "
            "after `dvc repro`."
        )
    return track_pipeline_result(paths, paths.load_config())
