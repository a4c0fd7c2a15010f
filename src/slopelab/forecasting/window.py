"""The training window: the observations that one forecast is conditioned on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.series import TimeSeries

MIN_POINTS, MAX_POINTS = 168, 1100
SUBSAMPLE_POINTS = 360
TARGET_CYCLES = 6
MIN_SEASON_CYCLES = 1.25
# The extent of a thinned window. A weak yearly season needs ten years of days to be detected.
LOOKBACK_CYCLES, LOOKBACK_PERIODS = 3, 3850


@dataclass(frozen=True)
class WindowLayout:
    """The hashable properties that windows must have in common to share covariance matrices."""

    family: str  # selects the rows of kernels.csv
    seasons: tuple[tuple[str, float], ...]  # name and length in periods, shortest first
    lag_bytes: bytes
    periods_per_year: float = 1

    @property
    def lags(self) -> Array:
        """The lag of each point, in periods before the forecast origin."""
        return np.frombuffer(self.lag_bytes, np.int64)


@dataclass(frozen=True)
class Window:
    """The values of one series at the lags of a layout."""

    layout: WindowLayout
    y: Array  # newest first, at the first len(y) of `layout.lags`; NaN where missing
    kernel_indices: tuple[int, ...] = ()  # the kernels to fit; empty for all


def build_latest_window(series: TimeSeries, layout: WindowLayout | None = None) -> Window:
    """Return the window that ends at the last value of `series`, which needs at least two.

    If `layout` is given, the window uses it, and missing values are interpolated.
    """
    periods, y = series.periods, series.y
    if layout:
        window_periods = periods[-1] - layout.lags
        length = max((window_periods >= periods[0]).sum(), 2)
        return Window(layout, np.interp(window_periods[:length], periods, y))

    season_lengths = series.frequency.season_lengths
    family, season_names = _select_family(season_lengths)
    span = int(periods[-1] - periods[0]) + 1
    has_gaps = span > len(periods)
    seasons = []
    for name in season_names:
        length = season_lengths.get(name, 0)
        # Gaps are capped, because a long gap is no evidence of a season.
        extent = np.minimum(np.diff(periods), length / 2).sum() + 1 if has_gaps else span
        if length >= 2 and extent >= MIN_SEASON_CYCLES * length:
            seasons.append((name, length))

    lags = _build_standard_lags([round(length) for _, length in seasons], span)
    if not has_gaps:
        layout = WindowLayout(family, tuple(seasons), lags.tobytes(), season_lengths["year"])
        return Window(layout, y[::-1][lags[lags < span]])
    window_periods = periods[-1] - lags[lags < span]
    indices = periods.searchsorted(window_periods)
    is_observed = periods[indices] == window_periods
    if 4 * np.count_nonzero(is_observed) >= 3 * len(is_observed):
        values = np.where(is_observed, y[indices], np.nan)
    else:
        # Correcting for this many missing values costs more than a separate covariance matrix.
        point_count = np.clip(len(periods) - indices[-1], MIN_POINTS, MAX_POINTS)
        lags = periods[-1] - periods[::-1][:point_count]
        values = y[::-1][:point_count]
    layout = WindowLayout(family, tuple(seasons), lags.tobytes(), season_lengths["year"])
    return Window(layout, values)


def _select_family(season_lengths: dict[str, float]) -> tuple[str, list[str]]:
    """Return the kernel family for a frequency, and the names of the seasons that it models."""
    if season_lengths.get("day", 0) >= 2:
        return "intraday", ["day", "week"]
    if season_lengths["year"] > 14:
        return "daily", ["week", "year"]
    if season_lengths["year"] >= 2:
        return "monthly", ["year"]
    return "yearly", ["year"]


def _build_standard_lags(season_lengths: list[int], span: int) -> Array:
    """Return the lags for a series of `span` periods, thinned if they would exceed MAX_POINTS."""
    max_season_length = season_lengths[-1] if season_lengths else 0
    if TARGET_CYCLES * max_season_length <= MAX_POINTS:
        return np.arange(max(TARGET_CYCLES * max_season_length, MIN_POINTS))
    half_count = MAX_POINTS // 2
    extent = min(span, max(LOOKBACK_CYCLES * max_season_length, LOOKBACK_PERIODS))
    stride = max(math.ceil(extent / half_count) - 1, 1)
    return _build_thinned_indices(half_count, stride, season_lengths)


def _build_thinned_indices(half_count: int, stride: int, season_lengths: list[int]) -> Array:
    """Return `half_count` consecutive indices, then as many that are at least `stride` apart."""
    # A stride that is coprime with the season lengths visits every phase.
    while math.gcd(stride, math.prod(season_lengths)) > 1:
        stride += 1
    return np.append(np.arange(half_count), half_count + stride * np.arange(half_count))


def subsample_window(window: Window) -> Window:
    """Return a window of the same extent with fewer points, for comparing kernels cheaply."""
    layout = window.layout
    half_count = SUBSAMPLE_POINTS // 2
    season_lengths = [round(length) for _, length in layout.seasons]
    stride = math.ceil(len(window.y) / half_count) - 1
    indices = _build_thinned_indices(half_count, stride, season_lengths)
    indices = indices[indices < len(layout.lags)]
    thinned_layout = replace(layout, lag_bytes=layout.lags[indices].tobytes())
    return Window(thinned_layout, window.y[indices[indices < len(window.y)]])
