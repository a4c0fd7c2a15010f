"""Atomic file writes: a failure leaves either the old content or the new."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

# DVC names a cached file by its MD5. The cache directory itself is configurable.
DVC_CACHE_PATTERN = re.compile(r".*/[0-9a-f]{2}/[0-9a-f]{30}")


@contextmanager
def replace_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds.

    A symlink is followed, unless it points into DVC's cache, whose files are immutable.
    """
    target = Path(os.path.realpath(path))
    if path.is_symlink() and not DVC_CACHE_PATTERN.fullmatch(target.as_posix()):
        path = target
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary_path
        if path.exists() and not path.is_symlink():
            shutil.copymode(path, temporary_path)  # preserves restrictive permissions
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def write_file(path: Path, content: str | bytes) -> None:
    """Replace `path` atomically, creating its parents. A string is encoded as UTF-8."""
    with replace_file(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def is_same_file_as_any(path: Path, others: Iterable[Path]) -> bool:
    """Return whether the existing `path` is the same file as any of `others`, through any link."""
    return any(other.exists() and path.samefile(other) for other in others)
