"""The time-series forecast of a dataset, alone or beside a regression."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.dataset import Dataset
from slopelab.errors import SlopelabError
from slopelab.evaluation.metrics import ForecastSettings, Metrics, RowCounts, add_forecast_metrics
from slopelab.experiment.prepared_data import PreparedData, sort_train_rows
from slopelab.experiment.training import TrainedRun
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.forecasting.series import MAX_HORIZON, GroupCallback
from slopelab.models.linear_model import LinearModel
from slopelab.models.losses.base import LinkLoss
from slopelab.models.protocol import Model
from slopelab.settings.validation import (
    NULL,
    NUMBER,
    STRING,
    declare_setting,
    make_integer_constraint,
    make_list_constraint,
)


@dataclass(frozen=True)
class SeriesSettings:
    """The settings of a forecast that has no regression."""

    horizon: int = declare_setting(1, make_integer_constraint(1, MAX_HORIZON))
    level: float = declare_setting(0.95, NUMBER)
    regressors: tuple[str, ...] = declare_setting(
        (), make_list_constraint(STRING, "a list of strings")
    )
    holidays: str | None = declare_setting(None, STRING | NULL)


def prepare_forecast(
    dataset: Dataset, settings: SeriesSettings, progress: GroupCallback | None = None
) -> DatasetForecast:
    """Return the lazily computed forecast of a dataset that was read as a series."""
    return DatasetForecast(
        dataset.metadata,
        dataset.rows,
        settings.horizon,
        settings.level,
        progress,
        future_rows=(dataset.future,) if dataset.future else (),
        holidays=settings.holidays,
    )


def evaluate_forecast(forecast: DatasetForecast) -> Metrics:
    """Forecast and backtest each series, and return the metrics of a run without a descent."""
    metadata = forecast.metadata
    metrics = Metrics(
        dataset=metadata.name,
        status=None,
        iterations=0,
        row_counts=RowCounts(len(forecast.rows), 0, sum(rows.count for rows in metadata.dropped)),
        diagnostics=metadata.collect_diagnostics(),
    )
    return add_forecast_metrics(metrics, forecast, ForecastSettings(horizon=forecast.horizon))


def compute_forecast(
    data: PreparedData, settings: ForecastSettings, loss: LinkLoss
) -> DatasetForecast:
    """Forecast from the training rows to `settings.horizon`, or one step. The result is cached.

    With a horizon, inputs whose future values are known are used as exogenous regressors.
    """
    train, horizon = sort_train_rows(data), settings.horizon
    if not train.input_names:
        raise SlopelabError("horizon needs a date column, and the formula has none. Add one.")
    future_rows = tuple(rows for rows in (data.split.test, data.dataset.future) if rows and horizon)
    max_y = 1.0 if loss.link == "logit" else np.inf
    forecast = data.cache.get_or_compute(
        ("forecast", horizon, settings.holidays, max_y),
        lambda: DatasetForecast.from_training_rows(
            data.dataset.metadata, train, horizon or 1, future_rows, settings.holidays, max_y
        ),
    )
    forecast.compute_forecasts()
    return forecast


def select_served_model(run: TrainedRun, regression: Model | None) -> Model | None:
    """Return the model to save and serve: the forecaster given a horizon, or else `regression`.

    A run whose descent diverged, so that `regression` is None, has failed and serves nothing.
    """
    settings = run.settings.forecast
    if regression is None or not settings.horizon:
        return regression
    return compute_forecast(run.prepared_data, settings, run.settings.descent.loss).model


def compute_default_forecast(
    data: PreparedData, settings: ForecastSettings, loss: LinkLoss
) -> DatasetForecast | None:
    """Forecast one step, for a run without a horizon. Return None if the rows are not a series."""
    if loss.link == "logit" or data.split.train.dates is None:
        return None
    try:
        return compute_forecast(data, settings, loss)
    except SlopelabError:  # for example, several rows have the same date
        return None


def predict_at_forecast_dates(
    model: LinearModel, forecast: DatasetForecast, series_index: int
) -> Array | None:
    """Predict with the regression `model` at the dates of one of the forecast series.

    Returns None if an input is unknown at those dates or outside the model's domain.
    """
    if (inputs := forecast.future_inputs) is None:
        return None
    x = [column.reshape(-1, forecast.horizon)[series_index] for column in inputs]
    if any(np.isnan(column).any() for column in x):
        return None
    try:
        return model.predict(x)
    except SlopelabError:  # such as log(0); the forecaster takes the input untransformed
        return None
