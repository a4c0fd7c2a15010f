"""The held-out scores of the served model, which DVC's train stage passes to its evaluate stage."""

from dataclasses import replace

import numpy as np

from slopelab.data.arrays import DATE_DTYPE
from slopelab.experiment.forecasts import compute_forecast
from slopelab.experiment.training import TrainedRun
from slopelab.experiment.training_record import TrainingRecord
from slopelab.experiment.validation import cross_validate, set_validation


def add_held_out_scores(record: TrainingRecord, run: TrainedRun) -> TrainingRecord:
    """Return `record` with the backtests or, for a converged fit without groups, the validation."""
    data, settings = run.prepared_data, run.settings
    if settings.forecast.horizon:
        backtests = compute_forecast(data, settings.forecast, settings.descent.loss).backtests
        return replace(record, backtests=replace(backtests, dates=backtests.dates.view(np.int64)))
    if run.trace.status != "converged" or data.dataset.metadata.group_labels:
        return record
    return replace(record, validation=cross_validate(data, run.descent_settings))


def restore_held_out_scores(run: TrainedRun, record: TrainingRecord) -> None:
    """Cache the scores in `record`, so that evaluating `run` does not compute them again."""
    data, settings = run.prepared_data, run.settings
    if record.validation:
        set_validation(data, run.descent_settings, record.validation)
    if backtests := record.backtests:
        forecast = compute_forecast(data, settings.forecast, settings.descent.loss)
        forecast.backtests = replace(backtests, dates=backtests.dates.view(DATE_DTYPE))
