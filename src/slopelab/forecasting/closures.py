"""Closures: runs of zeros that neither the season nor the rate of other zeros explains."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.anomalies import MIN_POINTS, Anomaly
from slopelab.forecasting.anomaly_risk import compute_reversion_probability
from slopelab.forecasting.series import TimeSeries

SIGNIFICANCE_LEVEL = 1e-3
SIMILAR_LENGTH_RATIO = 1.5
MIN_SEASONAL_ZERO_FRACTION = 0.12
REOPENING_ROW_COUNT = 168  # the rows before a closure that bound the values after it


class Closures(NamedTuple):
    """A series without its past closure, and the state of a current one."""

    series: TimeSeries
    anomalies: tuple[Anomaly, ...] = ()
    reopening_probability: float | None = None  # None if the series is open at its origin
    open_range: tuple[float, float] = (0.0, 0.0)

    @property
    def current_start(self) -> int | None:
        """The first period of a closure that lasts to the origin, if there is one."""
        return None if self.reopening_probability is None else self.anomalies[0].period

    def restore_closure(self, bands: Array, level: float) -> Array:
        """Return `bands`, or for a closed series 0, with bounds that allow a likely reopening."""
        if self.reopening_probability is None:
            return bands
        bands = np.zeros_like(bands)
        if self.reopening_probability > (1 - level) / 2:
            bands[1], bands[2] = self.open_range
        return bands

    def merge_anomalies(self, anomalies: list[Anomaly]) -> list[Anomaly]:
        """Add the closure to `anomalies`, in place of those detected during a current one."""
        if self.current_start is not None:
            anomalies = [other for other in anomalies if other.period < self.current_start]
        return [*anomalies, *self.anomalies]


def remove_closures(series: TimeSeries, original: TimeSeries) -> Closures:
    """Detect a current closure or, failing that, drop the rows of a past one.

    `series` is `original` without its exogenous effects, and the zeros that regressors explain.
    """
    if original.y.all():
        return Closures(series)
    y = original.get_values(series.periods)
    # Leading zeros precede the launch of the series, and are not a run.
    nonzero_indices = np.flatnonzero(y)
    if not len(nonzero_indices):
        return Closures(series)
    starts = nonzero_indices + 1
    lengths = np.diff(nonzero_indices, append=len(y)) - 1
    if _is_closure(lengths, len(lengths) - 1, test_count=1):
        start = starts[-1]
        open_y = y[:start][-REOPENING_ROW_COUNT:]
        shift = Anomaly(int(series.periods[start]), True, -float(y[start - 1]))
        probability = compute_reversion_probability(series, shift.period)
        open_range = min(open_y.min(), 0.0), max(open_y.max(), 0.0)
        return Closures(series, (shift,), probability, open_range)
    longest = int(lengths.argmax())
    if longest == len(lengths) - 1 or not _is_closure(lengths, longest, len(lengths)):
        return Closures(series)
    rows = starts[longest] + np.arange(lengths[longest])
    outliers = tuple(
        Anomaly(int(period), False, -float(y[rows[0] - 1])) for period in series.periods[rows]
    )
    series = replace(series, periods=np.delete(series.periods, rows), y=np.delete(series.y, rows))
    return Closures(series, outliers)


def _is_closure(lengths: Array, index: int, test_count: int) -> bool:
    """Test one of the `lengths` of the runs of zeros that follow each nonzero value."""
    length, other_lengths = lengths[index], np.delete(lengths, index)
    if length < 2 or len(lengths) + length < MIN_POINTS:
        return False
    zero_count = other_lengths.sum()
    zero_probability = (zero_count + 1) / (zero_count + len(lengths) + 2)
    # A seasonal closure has other runs of a similar length. One rare run is not a season.
    similar_count = np.count_nonzero(SIMILAR_LENGTH_RATIO * other_lengths >= length)
    if similar_count > int(zero_probability < MIN_SEASONAL_ZERO_FRACTION):
        return False
    return bool(zero_probability**length * test_count < SIGNIFICANCE_LEVEL)
