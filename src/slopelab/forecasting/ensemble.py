"""The forecast pipeline: exogenous effects, anomalies, and an ensemble of models."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.diagnostics import Diagnostic
from slopelab.forecasting.anomalies import Anomaly, iter_anomalies
from slopelab.forecasting.anomaly_fit import AnomalyFit
from slopelab.forecasting.closures import Closures, remove_closures
from slopelab.forecasting.combination import iter_combinations
from slopelab.forecasting.effects import ExogenousAdjustment, ExogenousEffect, remove_effects
from slopelab.forecasting.hyperparameters import load_hyperparameters
from slopelab.forecasting.lumpy_demand import LumpyDemand, fit_lumpy_demand
from slopelab.forecasting.model_averaging import (
    WindowPrediction,
    limit_all_blas_threads,
    predict_windows,
)
from slopelab.forecasting.recurring_peaks import RecurringPeaks, remove_recurring_peaks
from slopelab.forecasting.series import TimeSeries
from slopelab.forecasting.window import build_latest_window

MAX_ANOMALY_PASSES = 3  # each pass uses a kernel selected without the anomalies found so far


class SeriesForecast(NamedTuple):
    """The forecast of one series, and the structure detected in it."""

    bands: Array  # (3, n_periods): the point forecast, the lower bound and the upper bound
    seasons: tuple[str, ...]
    is_log_scale: bool
    effects: tuple[ExogenousEffect, ...]
    anomalies: list[Anomaly]
    exogenous_diagnostics: tuple[Diagnostic, ...] = ()


class PreparedSeries(NamedTuple):
    """A series without its exogenous effects, closures and recurring peaks."""

    adjustment: ExogenousAdjustment
    closures: Closures
    peaks: RecurringPeaks
    lumpy_demand: LumpyDemand | None  # which replaces the other models

    @property
    def series(self) -> TimeSeries:
        """What remains to be modelled. It lacks its structural zeros, so it may end earlier."""
        return self.peaks.series


def prepare_series(series: TimeSeries, future_periods: Array) -> PreparedSeries:
    """Remove the structure that the kernels do not model, and test the rest for lumpy demand."""
    adjustment = remove_effects(series, future_periods)
    closures = remove_closures(adjustment.series, series)
    peaks = remove_recurring_peaks(closures.series, future_periods)
    return PreparedSeries(adjustment, closures, peaks, fit_lumpy_demand(peaks.series, series))


@limit_all_blas_threads()
def forecast_series(
    batch: Sequence[TimeSeries], future_periods: Sequence[Array], level: float
) -> list[SeriesForecast]:
    """Forecast each series of `batch` at its `future_periods`, with intervals at `level`."""
    prepared_batch = list(map(prepare_series, batch, future_periods, strict=True))
    indices = [index for index, prepared in enumerate(prepared_batch) if not prepared.lumpy_demand]
    ensemble_forecasts = _iter_ensemble_forecasts(
        [prepared_batch[index].series for index in indices],
        [future_periods[index] for index in indices],
        level,
    )
    normal_quantile = NormalDist().inv_cdf((1 + level) / 2)
    results = []
    for series, periods, prepared in zip(batch, future_periods, prepared_batch, strict=True):
        adjustment, closures, peaks, lumpy_demand = prepared
        if lumpy_demand:
            bands = lumpy_demand.predict_bands(periods, level)
            result = SeriesForecast(bands, tuple(lumpy_demand.seasons), False, (), [])
        else:
            result = next(ensemble_forecasts)
        bands = peaks.restore_peaks(result.bands, normal_quantile)
        bands = adjustment.restore_effects(bands, level)
        bands = closures.restore_closure(bands, level)
        results.append(
            result._replace(
                bands=np.maximum(bands, 0) if series.y.min() >= 0 else bands,
                effects=adjustment.effects + peaks.effects,
                anomalies=closures.merge_anomalies(result.anomalies),
                exogenous_diagnostics=adjustment.diagnostics,
            )
        )
    return results


def _iter_ensemble_forecasts(
    batch: list[TimeSeries], future_periods: list[Array], level: float
) -> Iterator[SeriesForecast]:
    """Yield the forecast of each prepared series, with intervals that allow for anomalies."""
    steps = [
        periods - series.periods[-1] for series, periods in zip(batch, future_periods, strict=True)
    ]
    horizons = [int(series_steps.max()) for series_steps in steps]
    cleaned, predictions, anomalies = remove_anomalies(batch, max(horizons, default=1), level)
    ensemble_bands = {index: prediction.bands for index, prediction in predictions.items()}
    hyperparameters = load_hyperparameters()
    for index, combination in iter_combinations(cleaned, predictions, horizons):
        ar_predictions = combination.predict_autoregression(level, hyperparameters)
        ensemble_bands[index] = combination.combine_bands(ar_predictions, hyperparameters)
    for index, series in enumerate(batch):
        prediction = predictions[index]
        fit = AnomalyFit(series, cleaned[index], prediction, anomalies[index])
        bands = ensemble_bands[index][:, steps[index] - 1]
        bands, reported_anomalies = fit.adjust_bands(bands, steps[index], level)
        yield SeriesForecast(
            bands, prediction.seasons, prediction.is_log_scale, (), reported_anomalies
        )


def remove_anomalies(
    batch: list[TimeSeries], horizon: int, level: float
) -> tuple[list[TimeSeries], dict[int, WindowPrediction], list[list[Anomaly]]]:
    """Alternate between fitting the kernels and detecting anomalies, until neither changes.

    Return the cleaned series, their predictions and their anomalies, each indexed as `batch` is.
    """
    cleaned = list(batch)
    pending = list(range(len(batch)))
    predictions: dict[int, WindowPrediction] = {}
    anomalies: list[list[Anomaly]] = [[] for _ in batch]
    for pass_index in range(MAX_ANOMALY_PASSES + 1):
        windows = {index: build_latest_window(cleaned[index]) for index in pending}
        previous_predictions = dict(predictions)
        new_predictions = predict_windows(list(windows.values()), horizon, level)
        predictions.update(zip(pending, new_predictions, strict=True))
        if pass_index == MAX_ANOMALY_PASSES:
            break
        pending = []
        for index, series, detected in iter_anomalies(batch, windows, predictions, anomalies):
            previous = previous_predictions.get(index, predictions[index])
            has_new_kernel = previous.best_kernel_index != predictions[index].best_kernel_index
            if len(detected) > len(anomalies[index]) or has_new_kernel:
                cleaned[index] = series
                anomalies[index] = detected
                pending.append(index)
    return cleaned, predictions, anomalies
