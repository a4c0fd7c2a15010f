"""Charts of a time-series decomposition. `forecast_view.js` builds the fan and backtest charts."""

from functools import partial

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array, format_value
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.forecasting.decomposition import Decomposition
from slopelab.forecasting.group_forecasts import SEASON_NAMES
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries
from slopelab.reporting.plots.gaps import find_gaps
from slopelab.reporting.text.numbers import format_number

MAX_PLOTTED_POINTS = 5000
PLOTTED_CYCLES = 4
SEASON_DAYS = {"day": 1, "week": 7, "year": 366}
# The NumPy units over which a series is averaged, finest first, to keep the page small.
MEAN_UNITS = {"m": "one-minute", "h": "hourly", "D": "daily", "W": "weekly", "Y": "yearly"}
MIN_EDGE_BIN_FILL = 0.9  # a partial bin at either end has only some phases of a season
WEEKDAYS = "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"
MONDAY = np.datetime64("1970-01-05")


def build_component_charts(
    forecast: DatasetForecast, group_code: int, components: Decomposition
) -> list[Chart]:
    """Return charts of one group's history, its trend, and the last cycles of each season."""
    target_name = forecast.metadata.target_name
    y_axis = Axis(target_name)
    make_chart = partial(Chart, x=Axis(forecast.time_column), y=y_axis, aggregable=True)
    dates, y = forecast.get_history(group_code)
    alt = f"{target_name}, from {format_value(dates[0])} to {format_value(dates[-1])}."
    # The components are at a subset of the older dates, so only the history shows the true gaps.
    gap_ends = dates[list(find_gaps(dates))]
    series = [_build_time_series(dates, y, "history", "train", gap_ends)]
    charts = [make_chart("The whole history", alt, series=series, caption=_describe_means(dates))]

    dates, trend = components.dates, components.trend
    adjusted = components.actual - sum(components.seasons.values())
    series = [
        _build_time_series(dates, adjusted, "seasonally adjusted", "muted", gap_ends),
        _build_time_series(dates, trend, "trend", "fit"),
    ]
    alt = f"The trend goes from {format_number(trend[0], 5)} to {format_number(trend[-1], 5)}."
    caption = "The series without its seasons and noise, adjusted for effects, outliers and breaks."
    charts.append(make_chart("The trend", alt, series=series, caption=caption))

    for name in forecast.forecasts.profiles[group_code].seasons:
        if name not in components.seasons:
            continue
        rows = _select_season_rows(dates, name)
        season = components.seasons[name][rows]
        low, high = format_number(season.min(), 3), format_number(season.max(), 3)
        title = f"The {SEASON_NAMES[name]} season"
        caption = f"It adds from {low} to {high} to the trend."
        if name == "week":
            x_axis = Axis("day of the week", levels=WEEKDAYS)
            series = [_build_weekday_series(dates[rows], season)]
            charts.append(Chart(title, caption, x_axis, y_axis, series, caption))
        else:
            series = [_build_time_series(dates[rows], season, "", "other")]
            charts.append(make_chart(title, caption, series=series, caption=caption))
    return charts


def _select_season_rows(dates: Array, season_name: str) -> Array:
    """Return the mask of the last week, or of the last cycles of another season."""
    cycle = np.timedelta64(SEASON_DAYS[season_name], "D")
    if season_name == "week":
        return dates > dates[-1] - cycle
    # Prefer the dates after the last gap, since thinned dates alias the shorter seasons.
    consecutive_start = min(dates[max(find_gaps(dates), default=0)], dates[-1] - cycle)
    return dates >= max(consecutive_start, dates[-1] - PLOTTED_CYCLES * cycle)


def _build_weekday_series(dates: Array, season: Array) -> ChartSeries:
    """Return one week of `season` as a line, with each day centred on its index in `WEEKDAYS`."""
    x = (dates - MONDAY) / np.timedelta64(1, "D") % len(WEEKDAYS)
    x = x - 0.5 if len(x) > len(WEEKDAYS) else np.floor(x)
    order = x.argsort()
    return ChartSeries("line", x[order], season[order], color="other")


def _select_mean_unit(dates: Array) -> str | None:
    """Return the finest of `MEAN_UNITS` that gives few enough points, or None if `dates` does."""
    if len(dates) <= MAX_PLOTTED_POINTS:
        return None
    counts = ((unit, len(np.unique(dates.astype(f"M8[{unit}]")))) for unit in MEAN_UNITS)
    return next((unit for unit, count in counts if count <= MAX_PLOTTED_POINTS), "Y")


def _describe_means(dates: Array) -> str:
    unit = _select_mean_unit(dates)
    return f"The page holds {MEAN_UNITS[unit]} means of {len(dates):,} values." if unit else ""


def _build_time_series(
    dates: Array, y: Array, name: str, color: str, gap_ends: Array | None = None
) -> ChartSeries:
    """Return a line through the observed values that breaks before each of `gap_ends`."""
    is_observed = ~np.isnan(y)
    dates, y = dates[is_observed], y[is_observed]
    if len(y) == 1:
        return ChartSeries("points", dates, y, name, color, size=9)
    if unit := _select_mean_unit(dates):
        bins, codes, counts = np.unique(
            dates.astype(f"M8[{unit}]"), return_inverse=True, return_counts=True
        )
        is_kept = counts >= MIN_EDGE_BIN_FILL * np.median(counts)
        is_kept[1:-1] = True
        dates, y = bins[is_kept].astype(DATE_DTYPE), (np.bincount(codes, y) / counts)[is_kept]
        gaps = find_gaps(dates)
    else:
        gaps = () if gap_ends is None else tuple(dates.searchsorted(gap_ends).tolist())
    line_width = 1.5 if len(y) > 100 else None
    return ChartSeries("line", dates, y, name, color, size=line_width, gaps=gaps)
