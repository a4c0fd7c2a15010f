"""The settings and metrics of a project's experiments, in the workspace or at a git revision."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from slopelab.config.composer import open_composer
from slopelab.config.search_path import ConfigSearchPath
from slopelab.errors import SlopelabError
from slopelab.evaluation.metrics import Metrics
from slopelab.pipeline.configure import get_entry_overrides, read_entries
from slopelab.pipeline.plans import RESULTS_DIRECTORY, StagePaths
from slopelab.settings.serialization import flatten_config
from slopelab.storage import atomic
from slopelab.storage.provenance import find_git_root
from slopelab.storage.run_directory import METRICS_FILE


@dataclass(frozen=True)
class ExperimentSnapshot:
    """One entry of params.yaml: its settings by dotted key, and its metrics if it has run."""

    settings: dict[str, Any]
    metrics: Metrics | None


def load_experiments(root: Path) -> dict[str, ExperimentSnapshot]:
    """Load the experiments of the project in `root`, by name.

    Configs are composed but not instantiated, so no plug-in code from any revision is executed.
    """
    if not (root / "params.yaml").exists():
        return {}
    experiments = {}
    with open_composer(ConfigSearchPath(root)) as composer:
        for name, entry in read_entries(root).items():
            values = composer.compose_values(get_entry_overrides(composer, entry or {}))
            directory = StagePaths(root, str(name)).run_directory
            metrics = directory.load_metrics() if directory.metrics_file.exists() else None
            experiments[str(name)] = ExperimentSnapshot(flatten_config(values), metrics)
    return experiments


def load_revision_experiments(root: Path, revision: str) -> dict[str, ExperimentSnapshot]:
    """Load the project's experiments as of `revision`: a git revision or a DVC experiment name."""
    if find_git_root(root) is None:
        raise SlopelabError(f"There is no revision {revision!r}: {root} is in no git repository.")
    commit = _resolve_commit(root, revision) or _resolve_experiment_name(root, revision)
    if not commit:
        raise SlopelabError(
            f"There is no revision {revision!r}. Specify a branch, a commit or the unique name of "
            "a DVC experiment."
        )
    with tempfile.TemporaryDirectory() as directory:
        _export_files(root, commit, Path(directory))
        return load_experiments(Path(directory))


def _resolve_commit(root: Path, revision: str) -> str:
    """Return the hash of the commit that `revision` names, or "" if there is none."""
    options = "--verify", "--quiet", "--end-of-options"
    return _run_git(root, "rev-parse", *options, f"{revision}^{{commit}}").decode().strip()


def _resolve_experiment_name(root: Path, name: str) -> str:
    """Return the commit of a DVC experiment, or "" unless it is unique or is based on HEAD.

    DVC stores an experiment as refs/exps/AB/CDEF…/NAME, where ABCDEF… is its baseline commit.
    """
    listing = _run_git(root, "for-each-ref", "--format=%(refname)", "refs/exps/??/*/*")
    refs = [ref for ref in os.fsdecode(listing).splitlines() if ref.split("/")[-1] == name]
    if len(refs) > 1:
        head = _resolve_commit(root, "HEAD")
        refs = [ref for ref in refs if "".join(ref.split("/")[2:4]) == head]
    return _resolve_commit(root, refs[0]) if refs else ""


def _export_files(root: Path, commit: str, export_root: Path) -> None:
    """Copy the files that `load_experiments` reads, since Hydra reads only a local directory."""
    sources = "params.yaml", "conf", str(RESULTS_DIRECTORY)
    for entry in _run_git(root, "ls-tree", "-r", "-z", commit, "--", *sources).split(b"\0")[:-1]:
        _, object_type, object_hash, name = os.fsdecode(entry).replace("\t", " ", 1).split(" ", 3)
        path = PurePosixPath(name)  # relative to `root`
        is_read = not path.is_relative_to(RESULTS_DIRECTORY) or path.name == METRICS_FILE
        if object_type == "blob" and is_read and ".." not in path.parts:
            atomic.write_file(export_root / path, _run_git(root, "cat-file", "blob", object_hash))


def _run_git(root: Path, *arguments: str) -> bytes:
    """Return the output of a git command. It is empty if the command finds nothing."""
    return subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=False).stdout
