"""Expansion of a file path, a directory or a glob pattern to a list of data files."""

import glob
import re
from pathlib import Path

DATA_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq")
# Writers store their metadata under names such as _SUCCESS and .crc.
IGNORED_PREFIXES = (".", "_")


def list_data_files(path: Path) -> list[Path]:
    """Return the files that `path` denotes, in natural sort order (part-2 before part-10)."""
    if path.is_file():
        return [path]
    candidates = _list_directory(path) if path.is_dir() else _expand_glob(path)
    return sorted(filter(Path.is_file, candidates), key=_get_natural_sort_key)


def _list_directory(directory: Path) -> list[Path]:
    return [
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in DATA_SUFFIXES
        and not any(name.startswith(IGNORED_PREFIXES) for name in path.relative_to(directory).parts)
    ]


def _expand_glob(path: Path) -> list[Path]:
    """Expand `path` below its deepest existing directory, whose name is taken literally."""
    root = next(parent for parent in path.parents if parent.is_dir()) if path.name else path
    pattern = str(path.relative_to(root))
    return [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207


def _get_natural_sort_key(path: Path) -> tuple[list[str | int], Path]:
    tokens = re.split("([0-9]+)", path.as_posix())
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], path
