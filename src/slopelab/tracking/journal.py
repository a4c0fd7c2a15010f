"""The journal mode of the embedded SQLite store.

MLflow commits five times for each run. With SQLite's default rollback journal, each commit syncs
several times and blocks all readers, which serialises a sweep's logging processes. A write-ahead
log avoids both. It is used only temporarily, so that the store at rest is a single file.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

# A write-ahead log needs shared memory, which network file systems and VM mounts lack.
LOCAL_FILE_SYSTEMS = "apfs", "btrfs", "ext4", "ntfs", "overlay", "tmpfs", "xfs", "zfs"
LOCK_TIMEOUT_SECONDS = 1.0


def enable_write_ahead_log(database: Path) -> None:
    """Switch `database` to a write-ahead log, unless it is locked or not on a local disk."""
    if _is_on_local_disk(database):
        _execute_pragmas(database, "journal_mode = WAL")


def disable_write_ahead_log(database: Path) -> None:
    """Merge the log into `database`, and restore the default mode unless a client has it open."""
    _execute_pragmas(database, "wal_checkpoint(TRUNCATE)", "journal_mode = DELETE")


def _execute_pragmas(database: Path, *pragmas: str) -> None:
    """Execute `pragmas` if `database` exists, ignoring errors: MLflow works in either mode."""
    uri = f"{database.resolve().as_uri()}?mode=rw"
    with (
        suppress(sqlite3.DatabaseError),
        closing(sqlite3.connect(uri, timeout=LOCK_TIMEOUT_SECONDS, uri=True)) as connection,
    ):
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}").fetchall()


def _is_on_local_disk(path: Path) -> bool:
    import psutil

    path = path.resolve()
    mounts = [
        mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)
    ]
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    if mount is None or "remote" in mount.opts.split(","):
        return False
    return mount.fstype.lower() in LOCAL_FILE_SYSTEMS
