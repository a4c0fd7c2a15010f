"""Change detection for the files that experiments read from outside data/external/.

dvc.yaml cannot list these files, since params.yaml and conf/ select them. The `configure` stage
lists them in data/watch.yaml. While that list is not empty, the `watch` stage writes their hashes
to a file that `configure` depends on.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from slopelab.errors import SlopelabError
from slopelab.readers.paths import list_data_files
from slopelab.storage import atomic
from slopelab.storage.project import EXTERNAL_DIRECTORY, get_workspace_root

WATCH_LIST_FILE = Path("data/watch.yaml")
HASHES_FILE = EXTERNAL_DIRECTORY / ".watched"
# The rest of the file is JSON, so that the `watch` stage needs no YAML parser.
WATCH_LIST_HEADER = (
    "# Written by `dvc repro`: the files outside data/external/ that experiments read.\nwatch: "
)


def update_watch_list(root: Path, dependencies: Iterable[Path]) -> None:
    """Record the `dependencies` that are outside data/external/, and their current hashes."""
    watched_paths = sorted({path.as_posix() for path in dependencies if _needs_watching(path)})
    if (root / WATCH_LIST_FILE).exists():
        watch_list = {"files": watched_paths} if watched_paths else {}
        content = WATCH_LIST_HEADER + json.dumps(watch_list, ensure_ascii=False) + "\n"
        atomic.write_file(root / WATCH_LIST_FILE, content)
        write_watched_hashes(root)
    elif watched_paths:
        raise SlopelabError(
            f"This dvc.yaml would not detect changes to {watched_paths[0]}. Move it into "
            f"{EXTERNAL_DIRECTORY.as_posix()}/, or run `slopelab init . --upgrade`."
        )


def write_watched_hashes(root: Path) -> None:
    """Write the hashes of the files in the watch list, or delete them if the list is empty."""
    content = (root / WATCH_LIST_FILE).read_text(encoding="utf-8")
    watch_list = json.loads(content.removeprefix(WATCH_LIST_HEADER))
    if hashes := {name: hash_file(root, Path(name)) for name in watch_list.get("files", [])}:
        atomic.write_file(root / HASHES_FILE, json.dumps(hashes))
    else:
        (root / HASHES_FILE).unlink(missing_ok=True)


def hash_file(root: Path, path: Path) -> str | None:
    """Return the SHA-256 of a file, a directory or a glob's matches, or None if there is none.

    A queued experiment's copy of the project lacks untracked files, so the workspace is searched
    after `root`.
    """
    for candidate in (root / path, get_workspace_root() / path):
        if candidate.is_file():
            with candidate.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if members := list_data_files(candidate):
            hashes = " ".join(f"{member.name} {hash_file(root, member)}" for member in members)
            return hashlib.sha256(hashes.encode()).hexdigest()
    return None


def _needs_watching(path: Path) -> bool:
    return ".." in path.parts or not path.is_relative_to(EXTERNAL_DIRECTORY)
