"""Time-series forecasting by Bayesian model averaging over Gaussian-process kernels."""

from slopelab.forecasting.backtest import GroupBacktests, backtest_groups
from slopelab.forecasting.decomposition import Decomposition, decompose_series
from slopelab.forecasting.group_forecasts import GroupForecasts, SeriesProfile, forecast_groups
from slopelab.forecasting.series import MAX_HORIZON, ForecastFailure

__all__ = [
    "MAX_HORIZON",
    "Decomposition",
    "ForecastFailure",
    "GroupBacktests",
    "GroupForecasts",
    "SeriesProfile",
    "backtest_groups",
    "decompose_series",
    "forecast_groups",
]
