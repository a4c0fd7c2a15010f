"""Naming and discovery of the result directories of runs, sweeps and forecasts."""

import os
import re
from pathlib import Path

from slopelab.data.dataset import DatasetMetadata
from slopelab.storage import atomic, documents
from slopelab.storage.project import RUNS_DIRECTORY, RUNS_MARKER, find_project_root

# Under runs/. Each file in it holds the path of a directory that the user set, for example with
# hydra.run.dir, so that `slopelab sync` can find it.
EXTERNAL_INDEX_DIRECTORY = ".elsewhere"
MAX_DATASET_NAME_LENGTH = 40


def allocate_run_path(
    root: Path, metadata: DatasetMetadata, suffix: str, custom_directory: str | None = None
) -> Path:
    """Return runs/DATASET-SUFFIX, or else index and return `custom_directory`.

    This initialises runs/ under `root`, but does not create the returned directory.
    """
    runs_directory = root / RUNS_DIRECTORY
    if not (runs_directory / RUNS_MARKER).exists():
        if not (runs_directory / ".gitignore").exists():
            atomic.write_file(runs_directory / ".gitignore", "*\n")
        atomic.write_file(runs_directory / RUNS_MARKER, "This file marks slopelab's runs.\n")
    if custom_directory is None:
        dataset_name = get_dataset_short_name(metadata)[:MAX_DATASET_NAME_LENGTH]
        return runs_directory / "-".join([*re.findall(r"\w+", dataset_name), suffix])
    indexed_path = relativize_to_project(custom_directory)
    index_file_name = documents.compute_fingerprint(indexed_path)[:16]
    atomic.write_file(runs_directory / EXTERNAL_INDEX_DIRECTORY / index_file_name, indexed_path)
    return Path(custom_directory).absolute()


def find_result_files(root: Path, file_name: str) -> list[Path]:
    """Return the sorted paths of `file_name` under runs/ and in the indexed directories."""
    paths = set(root.glob(f"{RUNS_DIRECTORY}/**/{file_name}"))
    for index_file in (root / RUNS_DIRECTORY / EXTERNAL_INDEX_DIRECTORY).glob("[!.]*"):
        path = root / index_file.read_text(encoding="utf-8") / file_name
        if path.exists():
            paths.add(path)
    return sorted(paths)


def relativize_to_project(path: str) -> str:
    """Return `path` relative to the project root if it is inside it, or else absolute."""
    absolute_path = Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow symlinks)
    root = find_project_root()
    if absolute_path.is_relative_to(root):
        return absolute_path.relative_to(root).as_posix()
    return absolute_path.as_posix()


def get_dataset_short_name(metadata: DatasetMetadata) -> str:
    """Return the dataset's name for use in run names: a file's stem, a ticker or a source name."""
    match metadata.name:
        case "plugin":
            return metadata.title
        case "file":
            return Path(metadata.title).stem
        case "yahoo":
            return metadata.title.split()[0]
    return metadata.name
