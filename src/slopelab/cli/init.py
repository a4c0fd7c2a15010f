"""`slopelab init`: create or upgrade a project, with this repository's files as the template."""

import json
import os
import re
import subprocess
from argparse import Namespace
from pathlib import Path

from slopelab.errors import SlopelabError
from slopelab.reporting.text import terminal
from slopelab.storage import atomic
from slopelab.storage.project import VERSION_FILE, get_template_root
from slopelab.storage.provenance import find_git_root

TEMPLATE_PATTERNS = (
    "conf/**/*.yaml",
    "dvc.yaml",
    "params.yaml",
    "data/external/README.md",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvc/plots/*",
    "data/watch.yaml",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
)
VERSION_STAGE = f"""stages:
  # Records the installed version of slopelab, so that an upgrade reruns the other stages.
  version:
    cmd: slopelab stage version
    always_changed: true
    outs:
      - {VERSION_FILE}:
          cache: false

"""
MAX_LISTED_CONFLICTS = 5


def run_command(args: Namespace) -> int:
    """Create a project in `args.directory`, or upgrade the one there."""
    directory = args.directory
    git_root = _find_enclosing_repository(directory)
    workflow_path, workflow = _render_workflow(directory, git_root or directory)
    contents = _render_template(directory) | {workflow_path: workflow}
    if args.upgrade:
        _upgrade_project(directory, contents)
        terminal.print_result(f"The pipeline in {directory} is up to date.")
        return 0
    _write_new_files(contents)
    if git_root is None:
        subprocess.run(["git", "init", "--quiet"], cwd=directory, check=True)
    terminal.print_result(
        f"Made a project in {directory}. Run `dvc repro` there, and commit before `dvc exp run`. "
        "For your own data, add an entry to params.yaml. "
        f"To have results compared on pull requests, see {workflow_path}."
    )
    return 0


def _render_template(directory: Path) -> dict[Path, str]:
    """Return the content of each project file, by its path under `directory`."""
    template_root = get_template_root()
    contents = {
        directory / path.relative_to(template_root): path.read_text(encoding="utf-8")
        for pattern in TEMPLATE_PATTERNS
        for path in template_root.glob(pattern)
    }
    pipeline_path = directory / "dvc.yaml"
    contents[pipeline_path] = _replace_source_dependencies(contents[pipeline_path])
    return contents


def _replace_source_dependencies(pipeline: str) -> str:
    """Make each stage of dvc.yaml depend on the installed version instead of on src/."""
    pipeline = re.sub(r"(?m)^(?:( +)- src/.*\n)+", rf"\1- {VERSION_FILE}\n", pipeline)
    return pipeline.replace("stages:\n", VERSION_STAGE, 1)


def _find_enclosing_repository(directory: Path) -> Path | None:
    """Return the root of the git repository that would track `directory`, which need not exist."""
    directory = directory.resolve()
    existing_ancestor = next(path for path in (directory, *directory.parents) if path.is_dir())
    git_root = find_git_root(existing_ancestor)
    if git_root is None or git_root == directory:
        return git_root
    command = ["git", "check-ignore", str(directory / "dvc.yaml")]
    process = subprocess.run(command, cwd=existing_ancestor, capture_output=True, check=False)
    is_ignored = process.returncode == 0
    return None if is_ignored else git_root


def _render_workflow(directory: Path, git_root: Path) -> tuple[Path, str]:
    """Return the path and content of the GitHub workflow for the project in `directory`.

    GitHub reads workflows only at the repository root, which several projects may share. The file
    name therefore includes the project's path.
    """
    project_path = directory.resolve().relative_to(git_root.resolve())
    name = "-".join(["compare", *project_path.parts])
    template = Path(__file__).with_name("compare-workflow.yml").read_text(encoding="utf-8")
    base_directory = git_root if project_path.parts else directory
    quoted_path = json.dumps(project_path.as_posix(), ensure_ascii=False)
    return base_directory / f".github/workflows/{name}.yml", template.replace('"."', quoted_path)


def _write_new_files(contents: dict[Path, str]) -> None:
    """Write the missing files. Identical ones are accepted, so an interrupted init can resume."""
    existing_paths = [path for path in contents if path.exists()]
    conflicts = [path for path in existing_paths if path.read_bytes() != contents[path].encode()]
    if conflicts:
        names = ", ".join(str(path) for path in conflicts[:MAX_LISTED_CONFLICTS])
        raise SlopelabError(f"init would overwrite {names}. Choose a new or empty directory.")
    for path, content in contents.items():
        if path not in existing_paths:
            atomic.write_file(path, content)


def _upgrade_project(directory: Path, contents: dict[Path, str]) -> None:
    """Replace dvc.yaml, and add missing files and .gitignore patterns. conf/ is not modified."""
    pipeline_path = directory / "dvc.yaml"
    if not pipeline_path.is_file():
        raise SlopelabError(f"{directory} has no dvc.yaml to upgrade. Omit --upgrade.")
    for path, content in contents.items():
        if not path.exists() and not path.is_relative_to(directory / "conf"):
            atomic.write_file(path, content)

    gitignore_path = directory / ".gitignore"
    patterns = gitignore_path.read_text(encoding="utf-8").splitlines()
    missing_patterns = [
        pattern
        for pattern in contents[gitignore_path].splitlines()
        if pattern.startswith(("/", "!")) and pattern not in patterns
    ]
    atomic.write_file(gitignore_path, "\n".join([*patterns, *missing_patterns, ""]))

    if pipeline_path.read_text(encoding="utf-8") != contents[pipeline_path]:
        backup_path = _create_backup(pipeline_path)
        atomic.write_file(pipeline_path, contents[pipeline_path])
        terminal.print_result(
            f"The old pipeline is in {backup_path.name}. Copy over any stages of your own."
        )


def _create_backup(path: Path) -> Path:
    """Copy `path` to the first of NAME.old, NAME.old.2, … that is unused or identical to it."""
    content = path.read_bytes()
    backup_path = path.with_name(f"{path.name}.old")
    backup_number = 1
    while os.path.lexists(backup_path):
        if backup_path.is_file() and backup_path.read_bytes() == content:
            break
        backup_number += 1
        backup_path = path.with_name(f"{path.name}.old.{backup_number}")
    atomic.write_file(backup_path, content)
    return backup_path
