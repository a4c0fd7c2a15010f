"""The per-series forecast data that `scripts/groups/forecast_view.js` renders."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopelab.experiment.forecasts import predict_at_forecast_dates
from slopelab.forecasting.backtest import BacktestScores
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.forecasting.diagnostics import (
    diagnose_effect,
    diagnose_group_backtests,
    summarise_effects,
)
from slopelab.forecasting.group_forecasts import SEASON_NAMES
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.html.payload import FULL_DETAIL_ROWS, quantize, quantize_by_exponents
from slopelab.reporting.plots.gaps import find_gaps
from slopelab.reporting.text.diagnostics import format_diagnostics
from slopelab.reporting.text.forecasts import format_failures
from slopelab.reporting.text.numbers import compute_decimal_exponents, format_number, format_rounded
from slopelab.reporting.text.run_summary import describe_backtest_scores

MIN_ROWS_FOR_BACKTEST = 24  # a lower row limit leaves space only for the history and the forecast
# The fan chart shows only the recent history, so that the forecast remains legible.
MIN_HISTORY_LENGTH = 60
HISTORY_HORIZON_RATIO = 6
MIN_HISTORY_HORIZON_RATIO = 2  # overrides a row limit of full detail


class GroupForecastPanel:
    """The `GroupPanel` of forecasts.

    `models` maps group labels to regression models, whose predictions are shown for comparison.
    """

    def __init__(self, forecast: DatasetForecast, models: Mapping[str, LinearModel | None]) -> None:
        forecasts, backtests, rows = forecast.forecasts, forecast.backtests, forecast.rows
        self._forecast = forecast
        self._models = models
        self._failures = format_failures(forecast)
        # The arrays of forecasts have entries only for the groups that succeeded.
        self._index_by_code = {code: index for index, code in enumerate(forecasts.profiles)}
        bands = np.array([forecasts.forecast, forecasts.lower, forecasts.upper])
        self._bands = bands.reshape(3, -1, forecast.horizon)
        self._exponents = compute_decimal_exponents(*self._bands)
        self._dates = forecasts.dates.reshape(-1, forecast.horizon)

        scores = (
            backtests.mae,
            backtests.last_value_mae,
            backtests.last_season_mae,
            backtests.coverage,
        )
        self._scores = np.where(np.isnan(scores), None, scores).T.tolist()  # type: ignore[call-overload]
        self._warnings = diagnose_group_backtests(forecast)

        # Sort the rows by group and date once, instead of scanning them for every group.
        observed = np.flatnonzero(~np.isnan(rows.y))
        codes = (
            rows.get_group_codes()[observed] if forecast.group_column else np.zeros(len(observed))
        )
        order = np.lexsort((forecast.dates[observed], codes))
        self._sorted_rows = observed[order]
        self._group_starts = codes[order].searchsorted(np.arange(len(backtests.point_counts) + 1))
        self._history_length = max(MIN_HISTORY_LENGTH, HISTORY_HORIZON_RATIO * forecast.horizon)

        self.headers = ["next forecast", f"{100 * forecast.level:g}% interval"]
        if forecast.horizon > 1:
            self.headers.append("last forecast")
        self.headers += [
            "total",
            "backtest",
            "mean error",
            "last value's error",
            "last season's error",
            "intervals held, %",
            "seasons",
        ]

    def format_cells(self, code: int) -> list[str]:
        """Return the group's table cells, or placeholders if its forecast failed."""
        index = self._index_by_code.get(code)
        if index is None:
            return ["not forecast" if header == "backtest" else "-" for header in self.headers]
        values, lower, upper = self._bands[:, index].tolist()
        exponents = self._exponents[index].tolist()
        cells = [
            format_rounded(values[0], exponents[0]),
            f"{format_rounded(lower[0], exponents[0])} to {format_rounded(upper[0], exponents[0])}",
        ]
        if len(values) > 1:
            cells.append(format_rounded(values[-1], exponents[-1]))
        total_exponent = max(exponents) + 1 if len(values) >= 10 else max(exponents)
        *errors, coverage = self._scores[code]
        if code not in self._warnings:
            backtest_status = "too short"
        else:
            backtest_status = "⚠ failed" if self._warnings[code] else "passed"
        seasons = self._forecast.forecasts.profiles[code].seasons
        return [
            *cells,
            format_rounded(sum(values), total_exponent),
            backtest_status,
            *(format_number(error, 3) for error in errors),
            format_number(None if coverage is None else 100 * coverage, 2),
            ", ".join(SEASON_NAMES[name] for name in seasons) or "none",
        ]

    def build_details(self, code: int, max_rows: int) -> dict[str, Any]:
        """Return the group's history, forecast, effects and backtest, or its error."""
        forecast, backtests = self._forecast, self._forecast.backtests
        index = self._index_by_code.get(code)
        if index is None:
            return {"forecastError": self._failures[forecast.get_group_label(code)]}
        row_indices = self._sorted_rows[self._group_starts[code] : self._group_starts[code + 1]]
        row_indices = row_indices[-self._get_history_length(max_rows) :]
        dates, y = forecast.dates[row_indices], forecast.rows.y[row_indices]
        effects = forecast.get_effects(code)
        main_effects = format_diagnostics(summarise_effects([effects]))
        all_effects = []
        if max_rows >= FULL_DETAIL_ROWS:
            all_effects = format_diagnostics(diagnose_effect(effect) for effect in effects)
        exponents = self._exponents[index]
        details = {
            "historyDates": quantize(dates, max_rows),
            "history": quantize(y, max_rows),
            "gaps": find_gaps(dates),
            "forecastDates": quantize(self._dates[index], max_rows),
            "forecast": quantize_by_exponents(self._bands[:, index], exponents),
            "exponents": exponents.tolist(),
            "mainEffects": main_effects,
            "otherEffects": [text for text in all_effects if text not in main_effects],
        }
        model = self._models.get(forecast.get_group_label(code))
        predictions = predict_at_forecast_dates(model, forecast, index) if model else None
        if predictions is not None:
            details["modelPredictions"] = quantize_by_exponents(predictions, exponents)
        if backtests.point_counts[code] and max_rows >= MIN_ROWS_FOR_BACKTEST:
            arrays = backtests.actual, backtests.forecast, backtests.lower, backtests.upper
            details["backtestDates"] = quantize(backtests.dates[code], max_rows)
            details["backtest"] = quantize(
                np.concatenate([array[code] for array in arrays]), max_rows
            )
        if code in self._warnings:
            details["warnings"] = format_diagnostics(self._warnings[code])
        else:
            details["warnings"] = [describe_backtest_scores(BacktestScores(forecast.horizon, 0))]
        return details

    def list_omissions(self, max_rows: int) -> list[str]:
        """Return a phrase for each thing that the details omit under `max_rows`."""
        omissions = []
        length = self._get_history_length(max_rows)
        if np.diff(self._group_starts).max() > length:
            omissions.append(f"all but the latest {length:,} values of each history")
        if max_rows < MIN_ROWS_FOR_BACKTEST:
            omissions.append("the backtests' charts")
        if max_rows < FULL_DETAIL_ROWS and self._forecast.holidays is not None:
            omissions.append("the smaller holidays' effects")
        if len(self._index_by_code) > 1:
            omissions.append("each group's trend and seasons")
        return omissions

    def _get_history_length(self, max_rows: int) -> int:
        """Return the length of the plotted history. A sample of it would bias the chart's means."""
        if max_rows >= FULL_DETAIL_ROWS:
            max_rows = max(max_rows, MIN_HISTORY_HORIZON_RATIO * self._forecast.horizon)
        return min(self._history_length, max_rows)
