"""Peaks and troughs that recur on a cycle that the kernels lack, such as a fortnight.

They are removed before the search for outliers, and added to the forecast.
"""

import calendar
from collections.abc import Iterator
from dataclasses import replace
from math import comb, log
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.effects import ExogenousEffect
from slopelab.forecasting.series import TimeSeries

MIN_OCCURRENCES = 3
MIN_PEAK_FRACTION = 0.75  # of the periods in a phase
PEAK_Z_THRESHOLD = 3.5
SIGNIFICANCE_LEVEL = 0.01  # family-wise, over all cycles and phases
MAX_CYCLE_LENGTH, MAX_CYCLE_WEEKS = 60, 13
MAX_CYCLE_COUNT = 4
MAX_HISTORY_LENGTH = 6000
AMBIGUITY_SCALE = 0.55  # of a peak's size, so that a 95% interval covers its presence and absence
HALF_NORMAL_MEDIAN = 0.6745
NEIGHBOUR_OFFSETS = np.array([[-2], [-1], [1], [2]])


class RecurringPeaks(NamedTuple):
    """A series without its recurring peaks, and what is needed to restore them."""

    series: TimeSeries
    future_effect: Array  # in each period to forecast
    variance: Array  # of `future_effect`
    effects: tuple[ExogenousEffect, ...] = ()

    def restore_peaks(self, bands: Array, normal_quantile: float) -> Array:
        """Add the future peaks to `bands`, (3, n_periods), and their variance to the margins."""
        if not self.effects:
            return bands
        margins = np.hypot(bands[1:] - bands[0], normal_quantile * np.sqrt(self.variance))
        forecast = bands[0] + self.future_effect
        return np.stack([forecast, forecast - margins[0], forecast + margins[1]])


class Cycle(NamedTuple):
    """The phases of one cycle at which peaks of one sign recur."""

    name: str
    phases: Array  # for each past and future period: an index of its phase, or −1 for no peak
    is_ambiguous: Array | None = None  # the periods that an equally likely date would change


def remove_recurring_peaks(series: TimeSeries, future_periods: Array) -> RecurringPeaks:
    """Detect recurring peaks in a series of fortnightly or higher frequency, and subtract them."""
    future_effect, variance = np.zeros((2, len(future_periods)))
    season_lengths = series.frequency.season_lengths
    if season_lengths["year"] <= 14:  # the yearly kernels have a value for each month
        return RecurringPeaks(series, future_effect, variance)
    lag = max(round(season_lengths.get("week", 1)), 1)
    history_length = len(series.y)
    effects = []
    for _ in range(MAX_CYCLE_COUNT):
        if not (cycle := _find_cycle(series, future_periods, lag)):
            break
        past_phases, future_phases = np.split(cycle.phases, [history_length])
        off_peak = replace(series, y=np.where(past_phases < 0, series.y, np.nan))
        excess = series.y - _compute_neighbour_median(off_peak, series.periods, lag)
        y, sizes = series.y.copy(), []
        for phase in np.unique(past_phases[past_phases >= 0]):
            rows = np.flatnonzero((past_phases == phase) & ~np.isnan(excess))
            if len(rows) < 2:
                continue
            # The median of the latest occurrences follows a peak that grows with the series.
            recent_excess = excess[rows[-2 * MIN_OCCURRENCES :]]
            sizes.append(np.median(recent_excess))
            y[past_phases == phase] -= sizes[-1]
            y[rows] = series.y[rows] - excess[rows]
            future_effect[future_phases == phase] += sizes[-1]
            variance[future_phases == phase] += recent_excess.var(ddof=1) * (1 + 2 / len(rows))
        if not sizes:
            break
        if cycle.is_ambiguous is not None:
            variance[cycle.is_ambiguous[history_length:]] += (AMBIGUITY_SCALE * sizes[0]) ** 2
        series = replace(series, y=y)
        effects.append(ExogenousEffect(cycle.name, "day", float(np.mean(sizes)), is_clear=True))
    return RecurringPeaks(series, future_effect, variance, tuple(effects))


def _compute_neighbour_median(series: TimeSeries, periods: Array, lag: int) -> Array:
    """Return the median of the values one and two `lag`s either side, or NaN if none exists."""
    neighbours = np.sort(series.get_values(periods + lag * NEIGHBOUR_OFFSETS), axis=0)
    counts = np.count_nonzero(~np.isnan(neighbours), axis=0)
    middle_indices = np.stack([(counts - 1) // 2, counts // 2])
    return np.take_along_axis(neighbours, middle_indices, axis=0).mean(axis=0)


def _find_cycle(series: TimeSeries, future_periods: Array, lag: int) -> Cycle | None:
    """Return the shortest of the cycles that explain most of the peaks, if any is significant."""
    periods, y = series.periods[-MAX_HISTORY_LENGTH:], series.y[-MAX_HISTORY_LENGTH:]
    residuals = y - _compute_neighbour_median(series, periods, lag)
    # If every other value is a peak, only the differences at twice the lag measure the noise.
    differences = (y - series.get_values(periods - 2 * lag)) / np.sqrt(2)
    if np.count_nonzero(~np.isnan(differences)) < 2 * MIN_OCCURRENCES or np.isnan(residuals).all():
        return None
    noise = min(np.nanmedian(np.abs(residuals)), np.nanmedian(np.abs(differences)))
    threshold = max(PEAK_Z_THRESHOLD * noise / HALF_NORMAL_MEDIAN, 1e-9 * np.abs(y).max())
    all_periods = np.append(series.periods, future_periods)
    rows = slice(len(series.y) - len(y), len(series.y))
    # Alternate peaks imply alternate troughs. The distance from the median decides between them.
    magnitudes = np.abs(residuals) + np.abs(y - np.median(y))
    candidates = []
    for is_peak in (residuals > threshold, residuals < -threshold):
        if np.count_nonzero(is_peak) < MIN_OCCURRENCES:
            continue
        for cycle in (
            *_iter_fixed_cycles(periods, is_peak, all_periods, lag),
            *_iter_annual_cycles(series, rows, is_peak, all_periods),
        ):
            candidates.append((magnitudes[is_peak & (cycle.phases[rows] >= 0)].sum(), cycle))
    max_score = max((score for score, _ in candidates), default=0)
    return next((cycle for score, cycle in candidates if score >= 0.9 * max_score), None)


def _is_recurring(peak_counts: Array, counts: Array, is_peak: Array, test_count: int) -> Array:
    """Return the phases that are mostly peaks, and pass a Bonferroni-corrected permutation test."""
    is_recurring = peak_counts >= np.maximum(MIN_PEAK_FRACTION * counts, MIN_OCCURRENCES)
    total_peak_count = int(np.count_nonzero(is_peak))
    for phase in np.flatnonzero(is_recurring):
        # A union bound on the hypergeometric tail, over the subsets of the phase's periods.
        size = int(peak_counts[phase])
        subset_count = comb(counts[phase], size) * comb(total_peak_count, size)
        log_p_value = log(subset_count) - log(comb(len(is_peak), size))
        is_recurring[phase] = log_p_value < log(SIGNIFICANCE_LEVEL / test_count)
    return is_recurring


def _iter_fixed_cycles(
    periods: Array, is_peak: Array, all_periods: Array, lag: int
) -> Iterator[Cycle]:
    """Yield the cycles of a whole number of periods that have recurring peaks, shortest first."""
    is_intraday = lag > 7
    lengths = set() if is_intraday else set(range(2, MAX_CYCLE_LENGTH + 1))
    lengths |= set(range(2 * lag, MAX_CYCLE_WEEKS * lag + 1, lag))
    for length in sorted(lengths):
        # A season covers the divisors of `lag`. A year of 52 weeks drifts from the calendar.
        if lag % length == 0 or (lag == 1 and length in (52, 53)):
            continue
        peak_counts = np.bincount(periods[is_peak] % length, minlength=length)
        if peak_counts.max() < MIN_OCCURRENCES:
            continue
        counts = np.bincount(periods % length, minlength=length)
        # A cycle of a few weeks is the most plausible, so it gets a smaller correction.
        cycle_count = len(lengths) if length % lag else min((length // lag) ** 2, len(lengths))
        is_recurring = _is_recurring(peak_counts, counts, is_peak, length * cycle_count)
        if is_recurring.any():
            phases = all_periods % length
            name = f"a period that recurs every {length} periods"
            yield Cycle(name, np.where(is_recurring[phases], phases, -1))


def _iter_annual_cycles(
    series: TimeSeries, rows: slice, is_peak: Array, all_periods: Array
) -> Iterator[Cycle]:
    """Yield the week or fortnight that contains a fixed day of the year, if its peaks recur."""
    periods_per_year = series.frequency.season_lengths["year"]
    if periods_per_year > 60:  # `recurring_days` covers daily data
        return
    dates = series.frequency.to_dates(all_periods).astype("M8[D]")
    # A period is taken to start on its date. Any other convention only shifts the day found.
    days = dates[:, None] + np.arange(round(365.25 / periods_per_year))
    year_days = _get_common_year_days(days)
    counts = np.bincount(year_days[rows].ravel(), minlength=365)
    peak_counts = np.bincount(year_days[rows][is_peak].ravel(), minlength=365)
    is_recurring = _is_recurring(peak_counts, counts, is_peak, round(periods_per_year))
    if not is_recurring.any():
        return
    fractions = is_recurring * peak_counts / counts.clip(min=1)
    # Adjacent days fit the history equally well, so the middle one is the safest to extrapolate.
    offsets = np.arange(-days.shape[1] + 1, days.shape[1])
    nearby_days = (fractions.argmax() + offsets) % 365
    best_days = nearby_days[fractions[nearby_days] == fractions.max()]
    day = best_days[(len(best_days) - 1) // 2]
    date = (np.datetime64("2001-01-01") + day).item()
    name = f"the period of {date.day} {calendar.month_name[date.month]}"
    best_day_counts = np.isin(year_days, best_days).sum(axis=1)
    is_ambiguous = (best_day_counts > 0) & (best_day_counts < len(best_days))
    yield Cycle(name, np.where((year_days == day).any(axis=1), 0, -1), is_ambiguous)


def _get_common_year_days(days: Array) -> Array:
    """Return the zero-based day of a 365-day year, in which 29 February is 1 March."""
    months = days.astype("M8[M]")
    month_starts = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])
    return month_starts[months.astype(int) % 12] + (days - months).astype(int)
