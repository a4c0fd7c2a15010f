"""The decomposition of one series into a trend and seasonal components."""

from dataclasses import dataclass, replace

import numpy as np

from slopelab.data.arrays import Array
from slopelab.errors import SlopelabError
from slopelab.forecasting.ensemble import prepare_series, remove_anomalies
from slopelab.forecasting.lumpy_demand import LumpyDemand
from slopelab.forecasting.model_averaging import fit_posterior, preselect_kernels
from slopelab.forecasting.series import (
    NO_EXOGENOUS_INPUTS,
    ExogenousInputs,
    iter_series_batches,
    validate_forecast_request,
)
from slopelab.forecasting.window import Window, build_latest_window

MIN_KERNEL_WEIGHT = 1e-9


@dataclass(frozen=True)
class Decomposition:
    """Additive components over the training window and then the horizon."""

    dates: Array
    actual: (
        Array  # without effects, peaks and anomalies; NaN where missing, closed or in the future
    )
    trend: Array
    seasons: dict[str, Array]  # keyed by "day", "week" or "year"


def decompose_series(
    dates: Array, y: Array, horizon: int, exogenous: ExogenousInputs = NO_EXOGENOUS_INPUTS
) -> Decomposition:
    """Return the model-averaged components, of y as the forecaster adjusts it."""
    validate_forecast_request(horizon)
    batch, failures = next(iter_series_batches(dates, y, None, None, exogenous))
    if failures:
        raise SlopelabError(failures[0].reason)
    prepared = prepare_series(batch[0], np.empty(0, int))
    series = prepared.series
    closure_start = prepared.closures.current_start
    if closure_start is not None:
        series = series.take_first(max(int(series.periods.searchsorted(closure_start)), 2))
    if not prepared.lumpy_demand:
        [series], _, _ = remove_anomalies([series], horizon=1, level=0.95)
    window = build_latest_window(series)
    origin = int(series.periods[-1])  # negative if the series ends in zeros that were removed
    history_periods = origin - window.layout.lags[: len(window.y)][::-1]
    periods = np.append(history_periods, np.arange(origin + 1, horizon + 1))
    if prepared.lumpy_demand:
        season_names = list(prepared.lumpy_demand.seasons)
        partial_sums = _predict_lumpy_components(prepared.lumpy_demand, periods)
    else:
        season_names = [name for name, _ in window.layout.seasons]
        partial_sums = _predict_kernel_components(window, origin - periods)
    if closure_start is not None:
        partial_sums[:, periods >= closure_start] = 0
    return Decomposition(
        dates=series.frequency.to_dates(periods),
        actual=np.append(window.y[::-1], np.full(horizon - origin, np.nan)),
        trend=partial_sums[0],
        # Seasons are differences of partial sums, so that multiplicative ones are additive too.
        seasons=dict(zip(season_names, np.diff(partial_sums, axis=0), strict=True)),
    )


def _predict_lumpy_components(model: LumpyDemand, periods: Array) -> Array:
    """Return the level at `periods`, and then its product with each further season."""
    indices = [season.get_indices(periods) for season in model.seasons.values()]
    return np.cumprod([model.predict_level(periods), *indices], axis=0)


def _predict_kernel_components(window: Window, target_lags: Array) -> Array:
    """Return the trend at `target_lags`, and then its sum with each further season."""
    [window] = preselect_kernels([window])
    # Predicting the whole history is costly, so keep only the kernels with weight, and the best
    # kernel of each transform, which determine the ceiling.
    posterior = fit_posterior([window], target_lags[-1:])
    selected = np.union1d(
        np.nonzero(posterior.weights[0] > MIN_KERNEL_WEIGHT)[0],
        posterior.log_likelihood[0].argmax(axis=0),
    )
    window = replace(window, kernel_indices=tuple(posterior.kernel_indices[selected].tolist()))
    return np.vstack(
        [
            fit_posterior([window], target_lags, component_count).compute_point_forecast()
            for component_count in range(1, len(window.layout.seasons) + 2)
        ]
    )
