"""A run's provenance: its command, user and git state."""

import getpass
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class GitState:
    """The checked-out commit, if any, and whether the working tree differs from it."""

    commit: str | None
    is_dirty: bool


@dataclass(frozen=True)
class RunMetadata:
    """The name, identity and provenance under which a run is stored and logged to MLflow."""

    kind: Literal["pipeline", "run", "sweep", "forecast"]
    name: str
    identity: str  # a hash of the resolved settings, the data and the code
    command: str
    git: GitState
    is_tracked: bool = True  # False under tracking=none, which `slopelab sync` respects
    sweep_key: str | None = None  # a hash of the title, y and the code; groups comparable trials
    user: str | None = None
    config: dict[str, Any] = field(default_factory=dict)  # resolved; sufficient for a rerun
    location: str | None = None  # the dataset's URL or path
    entry: str | None = None  # the entry of params.yaml
    dvc_experiment: str | None = None


def get_current_user() -> str | None:
    """Return the login name, or None if it is unavailable."""
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return None


def read_git_state(root: Path) -> GitState:
    """Return the state of the repository at `root`. Outside a repository, `commit` is None."""
    # DVC rewrites the excluded paths during a run, so they do not indicate modified inputs.
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--"]
    try:
        status = subprocess.run(
            [*command, ":!dvc.lock", ":!results", ":!data/watch.yaml"],
            cwd=root,
            capture_output=True,
            check=True,
        )
    except OSError, subprocess.CalledProcessError:
        return GitState(None, False)
    lines = status.stdout.decode(errors="replace").splitlines()
    commit = next(line.split()[-1] for line in lines if line.startswith("# branch.oid"))
    is_dirty = any(not line.startswith("#") for line in lines)
    return GitState(None if commit == "(initial)" else commit, is_dirty)


def find_git_root(directory: Path) -> Path | None:
    """Return the top level of the git working tree that contains `directory`, if any."""
    process = subprocess.run(
        ["git", "rev-parse", "--show-toplevel"], cwd=directory, capture_output=True, check=False
    )
    top_level = os.fsdecode(process.stdout).rstrip("\r\n")
    return Path(top_level) if top_level else None
