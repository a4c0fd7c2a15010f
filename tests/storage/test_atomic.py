"""Atomic writes, including on a full disk and in a read-only directory."""

import os
import shutil
from pathlib import Path

import pytest
from pytest import approx

from slopelab.storage import atomic
from tests.support import StoreInspector, run_shell


def read_result_files():
    """Return the content of each result file except run.json, which depends on `tracking`."""
    files = (path for path in Path("runs").rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name != "run.json"}


@pytest.mark.slow
@pytest.mark.parametrize(("blocks", "tracking"), [(1, "none"), (100, "none"), (100, "mlflow")])
def test_run_preserves_results_on_full_disk(run_cli, blocks, tracking):
    """A file size limit makes a write fail midway, as a full disk does."""
    arguments = ["run", f"tracking={tracking}", f"report={tracking == 'none'}"]
    run_cli("run", "tracking=none", arguments[-1])
    before = read_result_files()
    output = run_shell(
        f"ulimit -f {blocks}; slopelab {' '.join(arguments)}",
        should_fail=True,
        PYTHONDONTWRITEBYTECODE="1",
    )
    assert "error: " in output
    assert read_result_files() == before
    assert run_cli(*arguments, "--json").json["test_cost"] == approx(2.651541061)
    if tracking == "mlflow":
        assert len(StoreInspector(Path.cwd()).search_runs()) == 1


@pytest.mark.slow
def test_run_preserves_results_in_read_only_directory(run_untracked):
    # Root ignores file permissions unless it drops CAP_DAC_OVERRIDE.
    command_prefix = "setpriv --bounding-set -dac_override " if os.geteuid() == 0 else ""
    if command_prefix and not shutil.which("setpriv"):
        pytest.skip("running as root, without setpriv")
    run_untracked()
    before = read_result_files()
    run_shell("chmod -R a-w .")
    output = run_shell(f"{command_prefix}slopelab run alpha=1", should_fail=True)
    run_shell("chmod -R u+w .")
    assert "Permission denied" in output
    assert read_result_files() == before
    assert run_untracked("alpha=1").code == 0


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_write_file_does_not_modify_linked_dvc_cache_file(link):
    cached = Path("cache/files/md5/ab", "c" * 30).absolute()
    atomic.write_file(cached, "old")
    output = Path("forecast.csv")
    link(output, cached)
    atomic.write_file(output, "new")
    assert cached.read_text() == "old"
    assert output.read_text() == "new"
