"""Selection of the stage implementation that `slopelab stage` runs."""

import os
import subprocess
import sys
from pathlib import Path

import slopelab
from slopelab.errors import SlopelabError
from slopelab.storage import atomic
from slopelab.storage.project import (
    PACKAGE_DIRECTORY,
    VERSION_FILE,
    compute_code_hash,
    find_project_root,
)


def dispatch_stage(stage: str, entry_name: str | None) -> int:
    """Run `stage`, importing only what it needs, and return the exit status.

    `entry_name` is the entry of params.yaml, for the stages that run once per experiment.
    """
    root = find_project_root()
    project_package = (root / "src" / "slopelab").resolve()
    if (project_package / "__main__.py").is_file() and project_package != PACKAGE_DIRECTORY:
        return _run_in_subprocess(project_package.parent, stage, entry_name)

    if stage == "version":
        version_line = f"slopelab {slopelab.__version__} {compute_code_hash()[:16]}\n"
        atomic.write_file(root / VERSION_FILE, version_line)
    elif stage == "watch":
        from slopelab.pipeline.watch import write_watched_hashes

        write_watched_hashes(root)
    elif stage == "configure":
        from slopelab.pipeline.configure import run_configure_stage

        run_configure_stage(root)
    else:
        from slopelab.pipeline.plans import StagePaths
        from slopelab.pipeline.stages import run_stage

        if entry_name is None or not StagePaths(root, entry_name).get_plan_path(stage).exists():
            raise SlopelabError(f"No experiment {entry_name} is configured. Run `dvc repro`.")
        run_stage(stage, StagePaths(root, entry_name))
    return 0


def _run_in_subprocess(source_directory: Path, stage: str, entry_name: str | None) -> int:
    """Run the stage with the project's copy of slopelab instead of the installed one.

    DVC hashes the project's source, so that source must run. It differs from the installed package
    in a queued experiment's temporary copy, and in a clone that uses another clone's environment.
    """
    python_path = str(source_directory)
    if inherited_path := os.environ.get("PYTHONPATH"):
        python_path += os.pathsep + inherited_path
    command = [sys.executable, "-m", "slopelab", "stage", stage]
    if entry_name:
        command.append(entry_name)
    return subprocess.call(command, env=os.environ | {"PYTHONPATH": python_path})
