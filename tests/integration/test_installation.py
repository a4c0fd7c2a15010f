"""The package outside its checkout."""

import json
import sys
import sysconfig
from pathlib import Path

import pytest
from pytest import approx

from tests.support import create_checkout, parse_executed_stages, run_shell

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]


def install_package(directory, package):
    """Install into a new environment that shares this one's dependencies, but not its slopelab."""
    run_shell(f"uv venv -q --python '{sys.executable}' {directory}")
    (site,) = directory.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run_shell(f"uv pip install -q --no-deps --python {directory}/bin/python '{package}'")
    return site / "slopelab", f"PATH={directory}/bin:$PATH; "


def test_wheel_runs_sweep_and_initializes_project(tmp_path):
    run_shell("uv build -q --out-dir ../dist", create_checkout(tmp_path / "source"))
    run_shell("rm -rf source; mkdir empty")
    package, activate = install_package(tmp_path / "env", next(tmp_path.glob("dist/*.whl")))
    assert "Winner" in run_shell(activate + "slopelab run -m alpha=0.1,1 tracking=none", "empty")

    run_shell(activate + "slopelab init study")
    study = Path("study")
    assert "src/" not in (study / "dvc.yaml").read_text()
    (study / "params.yaml").write_text("experiments:\n  toy: {dataset: toy, report: false}\n")
    assert "would overwrite study/params.yaml" in run_shell(
        activate + "slopelab init study", should_fail=True
    )
    run_shell(activate + "dvc repro", study)
    assert json.loads((study / "results/toy/metrics.json").read_text())["theta"] == approx(
        [-20, 10]
    )
    assert parse_executed_stages(run_shell(activate + "dvc repro", study)) == {"version"}

    source = (package / "__init__.py").read_text()
    (package / "__init__.py").unlink()  # it may be a link into uv's cache
    (package / "__init__.py").write_text(source.replace('__version__ = "', '__version__ = "9'))
    assert "features@toy" in parse_executed_stages(
        run_shell(activate + "dvc repro features@toy", study)
    )


def test_git_installation_runs_and_predicts(tmp_path):
    _, activate = install_package(
        tmp_path / "env", f"git+file://{create_checkout(tmp_path / 'source')}"
    )
    run_shell("rm -rf source; mkdir empty")
    commands = "slopelab run tracking=none report=false && slopelab predict runs/aapl-* 2023-06-26"
    assert "187.606057" in run_shell(activate + commands, "empty")
