"""The summary of a run's training that is saved with its model."""

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.dataset import DatasetMetadata
from slopelab.data.rows import Rows
from slopelab.data.sparse import SparseColumns
from slopelab.evaluation.drift import Histogram, build_histogram
from slopelab.evaluation.training_summary import (
    TrainingLoss,
    TrainingSummary,
    select_training_loss,
    select_validation_loss,
)
from slopelab.experiment import Run, TrainedRun, evaluate_run
from slopelab.experiment.forecasts import compute_forecast
from slopelab.experiment.validation import cross_validate
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.forecasting.forecaster import Forecaster
from slopelab.models.linear_model import LinearModel
from slopelab.models.protocol import Model

MAX_SAMPLE_ROWS = 10_000
MAX_SAMPLE_CELLS = 2**21
MIN_SAMPLE_ROWS = 200
MAX_SUMMARISED_INPUTS = 2000  # bounds the time to save a very wide model, and its size


def build_training_summary(run: TrainedRun, model: Model) -> TrainingSummary:
    """Summarise the training of `model`, which `run` serves. The run need not be evaluated yet."""
    data, loss = run.prepared_data, model.scoring_loss
    is_plain_fit = isinstance(model, LinearModel) and run.trace.status == "converged"
    if isinstance(model, Forecaster):
        settings = run.settings
        training_loss = _get_backtest_loss(
            compute_forecast(data, settings.forecast, settings.descent.loss)
        )
    elif is_plain_fit and (validation := cross_validate(data, run.descent_settings)):
        training_loss = select_validation_loss(validation, loss)
    else:
        metrics = (run if isinstance(run, Run) else evaluate_run(run)).metrics
        training_loss = select_training_loss(metrics, loss)
    metadata = data.dataset.metadata
    histograms = data.cache.get_or_compute(
        ("histograms", type(model), *model.input_names),
        lambda: build_input_histograms(model, metadata, data.split.train),
    )
    return TrainingSummary.from_metadata(metadata, training_loss, histograms)


def build_forecast_summary(forecast: DatasetForecast) -> TrainingSummary:
    """Summarise the training of a forecaster that was fitted without a regression."""
    return TrainingSummary.from_metadata(
        forecast.metadata,
        _get_backtest_loss(forecast),
        build_input_histograms(forecast.model, forecast.metadata, forecast.rows),
    )


def _get_backtest_loss(forecast: DatasetForecast) -> TrainingLoss | None:
    mae = forecast.compute_backtest_scores().mae
    return None if mae is None else TrainingLoss(mae, "backtest")


def build_input_histograms(
    model: Model, metadata: DatasetMetadata, rows: Rows
) -> tuple[Histogram | None, ...]:
    """Return the histogram of each of the model's first inputs in a random sample of `rows`."""
    size = min(max(MAX_SAMPLE_CELLS // max(len(rows.x), 1), MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS)
    # An even stride could coincide with the period of a panel.
    indices = np.random.default_rng(0).choice(len(rows), min(size, len(rows)), replace=False)
    sample = rows.load_rows(np.sort(indices))
    x = sample.x
    if isinstance(x, SparseColumns):
        x = x.matrix[:, :MAX_SUMMARISED_INPUTS].toarray().T
    formats = sample.column_formats
    columns: dict[tuple[str, bool], Array] = {
        (name, bool(formats and formats[j].levels)): x[j]
        for j, name in enumerate(sample.input_names[: len(x)])
    }
    time_index = model.time_index if isinstance(model, Forecaster) else None
    histograms: list[Histogram | None] = []
    for j, model_input in enumerate(model.inputs[:MAX_SUMMARISED_INPUTS]):
        name, levels = model_input.name, model_input.levels
        if j < len(metadata.group_keys):
            level_codes = {level: code for code, level in enumerate(levels)}
            codes = [level_codes.get(key, np.nan) for key in metadata.group_keys[name]]
            values = np.array(codes, float)[sample.get_group_codes().astype(np.intp)]
        elif model_input.encoding or j == time_index:
            values = np.empty(0)
        else:
            values = np.asarray(columns[name, bool(levels)], float)
        values = values[~np.isnan(values)]
        histograms.append(build_histogram(values, len(levels)) if len(values) else None)
    return tuple(histograms)
