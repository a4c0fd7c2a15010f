"""`--cfg`, `--info` and `--shell-completion`."""

from pathlib import Path

import pytest
import yaml

from tests.config.helpers import write_file
from tests.support import run_shell

pytestmark = pytest.mark.slow


def test_cfg_job_prints_unresolved_job_config(run_cli):
    overrides = "optimizer=momentum", "optimizer.beta=${alpha}", "alpha=0.5"
    config = yaml.safe_load(run_cli("run", "--cfg", "job", *overrides).out)
    assert config["optimizer"] == {"name": "momentum", "beta": "${alpha}"}
    assert "hydra" not in config
    assert not list(Path().iterdir())


def test_cfg_resolve_expands_interpolations_in_package(run_cli):
    flags = "--cfg", "job", "--resolve", "-p", "stop"
    output = run_cli("run", *flags, "stop.step=${alpha}", "alpha=2")
    assert yaml.safe_load(output.out)["step"] == 2


def test_cfg_hydra_prints_only_hydra_node(run_cli):
    assert list(yaml.safe_load(run_cli("run", "--cfg", "hydra").out)) == ["hydra"]


def test_info_defaults_lists_selected_option():
    output = run_shell("slopelab run encoding=periodic alpha=1 --info defaults")
    assert "encoding/periodic" in output
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("slopelab run a.csv alpha=1 encoding=per", ["encoding=perfect", "encoding=periodic"]),
        ("slopelab run alp", ["alpha="]),
        ("slopelab run optimizer=momentum optimizer.b", ["optimizer.beta="]),
        ("slopelab pre", ["predict"]),
    ],
)
def test_bash_completion_lists_candidates(line, expected):
    write_file("conf/encoding/perfect.yaml", "name: periodic")
    script = 'eval "$(slopelab -sc install=bash)"; hydra_bash_completion; echo "${COMPREPLY[@]}"'
    cursor_index = str(len(line.split()) - 1)
    output = run_shell(f"bash -c '{script}'", COMP_LINE=line, COMP_CWORD=cursor_index)
    assert output.split() == expected
