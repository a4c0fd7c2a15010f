"""The steps of an experiment, and when the public results run them."""

import pickle
from unittest.mock import Mock

import numpy as np
import pytest

import slopelab
from slopelab import experiment
from slopelab.data.blocks import BLOCK_CELLS
from slopelab.data.dataset import DatasetMetadata, build_dataset
from slopelab.data.rows import Rows
from slopelab.experiment import runs, validation
from slopelab.experiment.settings import ExperimentSettings
from slopelab.readers.frames.training_rows import read_xy
from slopelab.storage.documents import to_document


class BlockOnlyColumn:
    """A column that fails if more than one block of it is converted to an array."""

    def __init__(self, values):
        self.values = values
        self.dtype = values.dtype

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        selected = self.values[index]
        return BlockOnlyColumn(selected) if selected.ndim else selected

    def __array__(self, dtype=None, copy=None):
        assert len(self) <= BLOCK_CELLS
        return self.values


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["datetime64[h]", float])
def test_run_experiment_reads_rows_in_blocks(dtype):
    x = np.arange(400_000).astype(dtype)
    y = np.random.default_rng(0).normal(size=len(x)) + np.arange(len(x)) / 1e5
    y[[7, 70_000]] = 1e4
    settings = ExperimentSettings.parse({"split": 0.3, "scaling": "minmax", "degree": 2})

    def compute_metrics(make_column):
        rows = Rows(("x",), [make_column(x)], "y", make_column(y))
        dataset = build_dataset(DatasetMetadata("file", "a"), rows)
        return to_document(experiment.run_experiment(dataset, settings).metrics)

    assert compute_metrics(BlockOnlyColumn) == compute_metrics(np.asarray)


def test_prepare_data_rejects_invalid_forecast_before_descent(run_untracked):
    # The descent would also fail, on the length of init.
    assert "forecast must be a date" in run_untracked("forecast=3", "init=[1,2,3]").error


@pytest.mark.parametrize("by", [None, np.arange(60) % 3])
def test_evaluate_run_gives_same_metrics_with_prebuilt_predictor(by):
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    dataset, settings = read_xy(x, y, by=by), ExperimentSettings()
    trained_run = experiment.train_model(experiment.prepare_data(dataset, settings), settings)
    predictor = experiment.build_predictor(trained_run)
    run = experiment.evaluate_run(trained_run, predictor)
    assert run.predictor is predictor
    expected = experiment.run_experiment(dataset, settings).metrics
    assert to_document(run.metrics) == to_document(expected)


def test_trials_with_same_prepared_data_search_penalty_path_once(monkeypatch):
    spy = Mock(wraps=validation.compute_penalty_path)
    monkeypatch.setattr(validation, "compute_penalty_path", spy)
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    prepared_data = experiment.prepare_data(read_xy(x, y), ExperimentSettings())
    for init in ("zeros", "ones"):
        settings = ExperimentSettings.parse({"penalty": "ridge", "init": init})
        experiment.evaluate_run(experiment.train_model(prepared_data, settings))
    assert spy.call_count == 1


@pytest.mark.parametrize(("by", "group_count"), [(None, 1), (np.arange(60) % 3, 3)])
def test_result_cross_validates_only_for_metrics(monkeypatch, by, group_count):
    spy = Mock(wraps=runs.cross_validate)
    monkeypatch.setattr(runs, "cross_validate", spy)
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    result = slopelab.fit(x, y, by=by)
    for name in ("theta", "coefficients", "residuals", "model"):
        getattr(result, name)
    assert spy.call_count == 0
    assert result.metrics["validation_cost"] > 0
    result.summary()
    assert spy.call_count == group_count


def test_result_of_small_input_ignores_later_mutation():
    x, y = np.random.default_rng(0).normal(size=(2, 99))
    expected = slopelab.fit(x, y).metrics
    result = slopelab.fit(x, y)
    y[5] += 1
    assert result.metrics == expected
    unpickled = pickle.loads(pickle.dumps(result))
    assert unpickled.metrics == expected
    assert unpickled.notes == result.notes


@pytest.mark.parametrize(("row", "split"), [(5, None), (5, 0.2), (-5, 0.2)])
@pytest.mark.parametrize("dtype", ["M8[m]", float])
def test_result_of_large_input_detects_later_mutation(row, split, dtype):
    y = np.random.default_rng(0).normal(size=300_000)
    result = slopelab.fit(np.arange(len(y)).astype(dtype), y, split=split)
    y[row] += 1
    with pytest.raises(ValueError, match="changed since the fit"):
        _ = result.metrics
