"""The precedence of config directories."""

from pathlib import Path

import pytest

from tests.config.helpers import write_file

pytestmark = pytest.mark.slow


def test_config_dir_and_config_name_select_other_configs(run_untracked):
    write_file("extra/study.yaml", "defaults: [config, _self_]\nalpha: 0.3")
    experiment = "# @package _global_\ndefaults: [{override /dataset: toy}]\ndegree: 2"
    write_file("extra/experiment/e1.yaml", experiment)
    actual = run_untracked("--config-dir", "extra", "--config-name", "study", "+experiment=e1")
    assert actual.out == run_untracked("dataset=toy", "degree=2", "alpha=0.3").out
    error = run_untracked("--config-dir", "extra", "-cn", "missing").error
    assert "Choices: config, study" in error


def test_project_conf_takes_precedence_per_file(run_untracked):
    write_file("conf/optimizer/batch.yaml", "name: momentum\nbeta: ${alpha}\n")
    actual = run_untracked("alpha=0.5").out
    assert actual != run_untracked("alpha=0.5", "optimizer=momentum").out
    assert actual == run_untracked("alpha=0.5", "optimizer=momentum", "optimizer.beta=0.5").out
    Path("conf/config.yaml").write_text("alpha: [")
    assert "cannot be read" in run_untracked().error
