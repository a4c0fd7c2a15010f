"""Forecasts at arbitrary future periods and regressor values, for a saved forecaster."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.ensemble import forecast_series
from slopelab.forecasting.series import BATCH_SIZE, MAX_HORIZON, TimeSeries
from slopelab.models.grouped_model import iter_group_indices


class ScenarioRequest(NamedTuple):
    """The rows to forecast in one series, and the rows that were forecast at training time."""

    series: TimeSeries
    periods: Array  # (n_rows,); they may repeat, with different regressors
    regressors: Array  # (n_regressors, n_rows)
    fitted_periods: Array  # (horizon,)
    fitted_regressors: Array  # (n_regressors, horizon)


class _Scenario(NamedTuple):
    """One path of the regressors, and the rows of a request that lie on it."""

    series: TimeSeries
    periods: Array
    rows: Array


def forecast_scenarios(requests: Sequence[ScenarioRequest], level: float) -> list[Array]:
    """Return the forecast and its bounds for each request, with shape (3, n_rows)."""
    scenarios_by_horizon = defaultdict(list)
    for index, request in enumerate(requests):
        for horizon, scenario in _iter_scenarios(request):
            scenarios_by_horizon[horizon].append((index, scenario))
    bands = [np.empty((3, len(request.periods))) for request in requests]
    for scenarios in scenarios_by_horizon.values():
        for batch in batched(scenarios, BATCH_SIZE, strict=False):
            results = forecast_series(
                [scenario.series for _, scenario in batch],
                [scenario.periods for _, scenario in batch],
                level,
            )
            for (index, scenario), result in zip(batch, results, strict=True):
                steps = scenario.periods.searchsorted(requests[index].periods[scenario.rows])
                bands[index][:, scenario.rows] = result.bands[:, steps]
    return bands


def _iter_scenarios(request: ScenarioRequest) -> Iterator[tuple[int, _Scenario]]:
    """Partition the rows into paths with one value of the regressors in each period.

    The ensemble's weights depend on the horizon. A row's horizon is the fitted one, doubled until
    it includes the row, so that its forecast does not depend on the other rows of the request.
    """
    fitted_horizon = len(request.fitted_periods)
    doublings = np.ceil(np.log2(request.periods / fitted_horizon)).clip(min=0).astype(int)
    doublings[request.periods <= request.fitted_periods.max()] = 0
    for doubling_count, rows in iter_group_indices(doublings):
        horizon = min(fitted_horizon * 2**doubling_count, MAX_HORIZON)
        horizon_periods, _ = request.series.generate_future_periods(horizon)
        keys = np.vstack([request.periods[rows], request.regressors[:, rows]]).T
        unique_keys, inverse = np.unique(keys, axis=0, return_inverse=True)
        # The rank of each distinct row among those of its period.
        ranks = np.arange(len(unique_keys)) - unique_keys[:, 0].searchsorted(unique_keys[:, 0])
        for _, positions in iter_group_indices(ranks[inverse]):
            path_rows = rows[positions]
            periods = np.union1d(horizon_periods, request.periods[path_rows])
            series = _append_regressors(request, periods, path_rows)
            yield horizon, _Scenario(series, periods, path_rows)


def _append_regressors(request: ScenarioRequest, periods: Array, rows: Array) -> TimeSeries:
    """Return the series with regressors in `periods`: those of `rows`, or else the fitted ones."""
    series = request.series
    if series.regressor_periods is None:
        return series
    last_step = len(request.fitted_periods) - 1
    steps = request.fitted_periods.searchsorted(periods).clip(max=last_step)
    future_values = request.fitted_regressors[:, steps]
    future_values[:, periods.searchsorted(request.periods[rows])] = request.regressors[:, rows]
    is_past = series.regressor_periods <= 0
    regressors = tuple(
        replace(regressor, values=np.append(regressor.values[is_past], values))
        for regressor, values in zip(series.exogenous.regressors, future_values, strict=True)
    )
    return replace(
        series,
        exogenous=replace(series.exogenous, regressors=regressors),
        regressor_periods=np.append(series.regressor_periods[is_past], periods),
    )
