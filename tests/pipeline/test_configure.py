"""The `configure` stage."""

import shutil
from pathlib import Path

import pytest

from slopelab.config.run_config import CONFIG_KEYS
from slopelab.pipeline.configure import run_configure_stage
from slopelab.pipeline.plans import StagePaths
from tests.support import (
    REPOSITORY_ROOT,
)


def test_plans_contain_every_setting(tmp_path):
    (tmp_path / "params.yaml").write_text("experiments: {toy: {dataset: toy, errors: robust}}")
    run_configure_stage(tmp_path)
    settings = StagePaths(tmp_path, "toy").load_settings()
    assert settings.keys() == set(CONFIG_KEYS)
    assert settings["errors"] == "robust"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{alhpa: 1}", "experiment bad: Unknown setting 'alhpa'. Did you mean alpha?"),
        ("{encoding: julian}", "periodic"),
        ("{stop: {cost: low}}", "stop.cost must be"),
        ("{preset: alpha_by_encoding}", "an entry is one run"),
        ("{hydra: {run: {dir: a}}}", "no meaning under DVC"),
        ("5", "Expected a mapping of settings"),
    ],
)
def test_invalid_entry_fails_before_writing_plans(run_cli, entry, message):
    shutil.copy(REPOSITORY_ROOT / "dvc.yaml", ".")
    Path("params.yaml").write_text(f"experiments:\n  good: {{}}\n  bad: {entry}\n")
    assert message in run_cli("stage", "configure").error
    assert not Path("data").exists()


@pytest.mark.slow
def test_params_are_parsed_as_yaml_1_2(run_cli):
    Path("dvc.yaml").touch()
    Path("params.yaml").write_text(
        "experiments:\n  a: {dataset: {name: yahoo, ticker: ON}, seed: 010, alpha: 1e-3}\n"
        "  no: {dataset: {name: file, path: data/external/a.csv, y: NO}}\n"
    )
    assert run_cli("stage", "configure").code == 0
    plans = " ".join(path.read_text() for path in Path("data/settings").rglob("*.json"))
    assert all(fragment in plans for fragment in ('"ON"', '"NO"', '"seed": 10', '"alpha": 0.001'))
