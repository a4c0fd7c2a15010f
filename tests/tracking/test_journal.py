"""The temporary write-ahead log of the embedded store."""

import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from slopelab.tracking.journal import disable_write_ahead_log, enable_write_ahead_log


def read_journal_mode(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA journal_mode").fetchone()[0]


@pytest.mark.parametrize(("file_system", "expected_mode"), [("ext4", "wal"), ("nfs4", "delete")])
def test_write_ahead_log_is_temporary_and_local(monkeypatch, tmp_path, file_system, expected_mode):
    mounts = [
        SimpleNamespace(mountpoint=tmp_path.anchor, fstype="xfs", opts="rw"),
        SimpleNamespace(mountpoint=str(tmp_path), fstype=file_system, opts="rw"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: mounts)
    path = tmp_path / "a %b?.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE numbers (value)")
    enable_write_ahead_log(path)
    assert read_journal_mode(path) == expected_mode
    disable_write_ahead_log(path)
    assert read_journal_mode(path) == "delete"
    assert list(tmp_path.glob("*.db*")) == [path]


def test_disable_write_ahead_log_creates_no_database():
    disable_write_ahead_log(Path("missing.db"))
    assert not Path("missing.db").exists()
