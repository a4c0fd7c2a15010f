"""Composition of conf/ with overrides, and its errors."""

from dataclasses import replace
from pathlib import Path

import pytest

from slopelab.config.composer import open_composer
from slopelab.config.run_config import OutputSettings
from slopelab.config.search_path import ConfigSearchPath
from slopelab.datasets import SOURCES
from slopelab.descent.optimizers import OPTIMIZERS
from slopelab.experiment.settings import ExperimentSettings
from slopelab.features.encodings import ENCODINGS
from tests.config.helpers import write_file


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("alhpa=1", "Did you mean alpha?"),
        ("encoding=julian", "elapsed, extraction, ordinal, periodic, seasonal, timestamp"),
        ("scaling=zscore", "one of auto, standard, minmax, whiten, none"),
        ("alpha=fast", "alpha must be a number above 0 or auto"),
        ("alpha=nan", "alpha must be"),
        ("degree=1.5", "an integer"),
        ("stop=5", "stop.max_iterations"),
        ("stop.steps=5", "Did you mean stop.step?"),
        ("alpha.x=5", "alpha is a single value"),
        ("optimizer.beta=0.5", "optimizer.beta is for optimizer=momentum"),
        ("lr=0.1", "Did you mean alpha?"),
        ("--alpha 0.1", "key=value"),
        ("dataset=prices.csv", "slopelab run prices.csv"),
        ("prices.csv dataset=kaggle", "not both"),
        ("dataset=file", "needs dataset.path"),
        ("dataset=kaggle split=0.2", "test rows of its own"),
        ("forecast=3", "must be a date"),
        ("alpha=1,2", "Add -m"),
        ("alpha=[", "Cannot read"),
        ("alpha=${nowhere}", "nowhere"),
        ("-m alpha=interval(0.1,1)", "trials=N"),
        ("-m alpha=interval(0,1) trials=5", "alpha must be"),
        ("-m trials=5", "something to search"),
        ("-m seed=range(0,10000000000)", "limit"),
        ("-m seed=shuffle(range(1000000000))", "limit"),
        ("-m seed=range(200) alpha=range(1,200)", "limit"),
        ("-m alpha=0.1,-1", "alpha must be"),
        ("-m alpha=1,2 hydra/launcher=slurm", "No launcher 'slurm'"),
    ],
)
def test_invalid_override_fails_before_writing_results(run_untracked, arguments, message):
    assert message in run_untracked(*arguments.split()).error
    assert not list(Path().rglob("*.json"))


@pytest.fixture
def composer():
    with open_composer(ConfigSearchPath(Path.cwd())) as composer:
        yield composer


def test_conf_defaults_match_library_defaults(composer):
    config = composer.compose_config({"dataset": "toy"})
    assert config.settings == ExperimentSettings()
    assert config.output == OutputSettings()


def test_dataset_options_match_registry(composer):
    assert set(composer.groups["dataset"]) == set(SOURCES)


@pytest.mark.slow
def test_encoding_options_match_registry(composer):
    assert set(composer.groups["encoding"]) == set(ENCODINGS)
    for name, encoding_class in ENCODINGS.items():
        settings = composer.compose_config({"encoding": name}).settings
        assert settings.features.encoding == encoding_class()


@pytest.mark.slow
def test_optimizer_options_match_registry(composer):
    assert set(composer.groups["optimizer"]) == set(OPTIMIZERS)
    for name, optimizer_class in OPTIMIZERS.items():
        settings = composer.compose_config({"optimizer": name}).settings
        assert settings.descent.optimizer == optimizer_class()


def test_override_takes_precedence_over_preset(composer):
    preset = composer.compose_config({"preset": "article"}).settings.descent
    overridden = composer.compose_config({"preset": "article", "alpha": 1}).settings.descent
    assert overridden == replace(preset, alpha=1)


@pytest.mark.slow
def test_preset_applies_without_package_directive(run_untracked):
    write_file("conf/preset/custom.yaml", "dataset: toy\nalpha: 0.3\nstop: {cost: 1}\n")
    expected = run_untracked("dataset=toy", "alpha=0.3", "stop.cost=1").out
    assert run_untracked("preset=custom").out == expected
