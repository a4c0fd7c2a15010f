"""`slopelab run --entry`, which starts from an entry of params.yaml."""

import shutil
from pathlib import Path

import pytest
import yaml

from tests.support import REPOSITORY_ROOT

PARAMS_YAML = """\
experiments:
  homes:
    dataset: {name: file, path: data/my homes.csv, x: [size, garden], y: price}
    optimizer: {name: momentum, beta: 0.5}
    alpha: 1e-1
  empty:
"""


@pytest.fixture(autouse=True)
def project():
    Path("data").mkdir()
    shutil.copy(REPOSITORY_ROOT / "docs/homes.csv", "data/my homes.csv")
    Path("params.yaml").write_text(PARAMS_YAML)
    Path("dvc.yaml").touch()


@pytest.mark.parametrize(
    ("arguments", "expected_arguments"),
    [
        ([], ["--x=size", "--x=garden", "--y=price", "optimizer=momentum", "optimizer.beta=0.5"]),
        (["optimizer=batch", "--formula=price ~ size"], ["--formula=price ~ size"]),
    ],
)
def test_entry_composes_the_same_config_as_its_overrides(run_cli, arguments, expected_arguments):
    actual = run_cli("run", "--cfg=job", "--entry=homes", *arguments).out
    expected = run_cli("run", "--cfg=job", "data/my homes.csv", "alpha=0.1", *expected_arguments)
    assert yaml.safe_load(actual) == yaml.safe_load(expected.out)


@pytest.mark.slow
def test_sweep_from_entry_finds_its_file_from_a_subdirectory(run_untracked, monkeypatch):
    monkeypatch.chdir("data")
    trials = run_untracked("-m", "--entry", "homes", "optimizer=batch,momentum").json
    assert {trial["settings"]["optimizer"] for trial in trials} == {"batch", "momentum"}
    assert {len(trial["theta"]) for trial in trials} == {3}


@pytest.mark.parametrize(("name", "expected"), [("home", "homes"), ("empty", "Expected a mapping")])
def test_invalid_entry_is_rejected(run_untracked, name, expected):
    assert expected in run_untracked("--entry", name).error
