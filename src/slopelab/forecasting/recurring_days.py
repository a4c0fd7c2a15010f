"""Detection of days of the month or year with a recurring effect, which no fixed season models."""

import calendar

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.frequency import get_day_of_month
from slopelab.forecasting.series import TimeSeries

MIN_DAYS, MAX_DAYS = 60, 1860
MEAN_Z_THRESHOLD = 4.2  # in standard errors; high because about 35 days are tested
OUTLIER_Z_THRESHOLD = 4  # in standard deviations
SIGNIFICANCE_LEVEL = 0.03  # the family-wise error rate of the binomial tests
MIN_OUTLIER_FRACTION = 0.7
MONTH_CODE_STRIDE = 32  # a day of the year has the code 32 × zero-based month + day
MONTH_DAY_NAMES = [
    *(f"day {day} of the month" for day in range(1, 32)),
    *(f"the {position} day of the month" for position in ("last", "first open", "last open")),
]


def detect_recurring_days(series: TimeSeries, periods: Array) -> list[tuple[str | None, Array]]:
    """Return the name of each recurring day, and its mask over `periods`.

    The name is None if other recurring days explain the effect.
    """
    periods_per_day = int(series.frequency.season_lengths.get("day", 0))
    if not periods_per_day or len(series.y) < MIN_DAYS * periods_per_day:
        return []
    scored_periods, scores = _compute_daily_scores(series, periods_per_day)
    if not scores.any():
        return []
    masks = _build_month_day_masks(series, scored_periods)
    is_significant = _compute_significant_z_scores(masks, scores) > 0
    # Greedy attribution, so that an effect of the last day is not also reported for the 30th.
    names = {}
    remaining_masks = masks
    while True:
        z_scores = is_significant * _compute_significant_z_scores(remaining_masks, scores)
        if not z_scores.any():
            break
        best = z_scores.argmax()
        names[best] = MONTH_DAY_NAMES[best]
        remaining_masks = remaining_masks & ~masks[best]
    recurring_days: list[tuple[str | None, Array]] = []
    if is_significant.any():
        output_masks = _build_month_day_masks(series, periods)
        for row in np.flatnonzero(is_significant):
            recurring_days.append((names.get(row), output_masks[row]))

    dates = series.frequency.to_dates(scored_periods)
    is_unexplained = ~masks[is_significant].any(axis=0)
    if holidays := series.exogenous.holidays:  # these have terms of their own
        is_unexplained &= ~np.isin(dates.astype("M8[D]"), holidays.list_holidays(dates)[0])
    for code in _find_recurring_year_days(dates[is_unexplained], scores[is_unexplained]):
        month_index, day = divmod(code, MONTH_CODE_STRIDE)
        mask = _encode_year_days(series.frequency.to_dates(periods)) == code
        recurring_days.append((f"{day} {calendar.month_name[month_index + 1]}", mask))
    return recurring_days


def _compute_daily_scores(series: TimeSeries, periods_per_day: int) -> tuple[Array, Array]:
    """Return one period of each recent day, and the day's standardised residual.

    The residual is from the median of the same weekday in the two weeks on either side.
    """
    stride = periods_per_day // 5 | 1  # odd
    periods = series.periods[-MAX_DAYS * periods_per_day :: stride]
    week_length = round(series.frequency.season_lengths["week"])
    neighbour_periods = periods + week_length * np.array([[-2], [-1], [1], [2]])
    neighbours = np.sort(series.get_values(neighbour_periods), axis=0)
    neighbour_counts = np.count_nonzero(~np.isnan(neighbours), axis=0)
    medians = np.where(neighbour_counts == 4, (neighbours[1] + neighbours[2]) / 2, neighbours[1])
    # The median of only two neighbours would carry half of a peak into the adjacent weeks.
    residuals = series.get_values(periods) - np.where(neighbour_counts > 2, medians, np.nan)
    has_residual = ~np.isnan(residuals)
    periods, residuals = periods[has_residual], residuals[has_residual]
    if not residuals.any():
        return periods, residuals
    days = series.frequency.to_dates(periods).astype("M8[D]")
    _, first_indices, inverse, counts = np.unique_all(days)
    residuals = np.bincount(inverse, residuals) / counts
    scale = np.quantile(np.abs(residuals), 0.68) or np.abs(residuals).mean() or 1
    return periods[first_indices], residuals / scale


def _build_month_day_masks(series: TimeSeries, periods: Array) -> Array:
    """Return a mask for each of MONTH_DAY_NAMES. The last two need a series with closed days."""
    season_lengths = series.frequency.season_lengths
    day_offsets = round(season_lengths["day"]) * np.array([[0], [-1], [1]])
    dates = series.frequency.to_dates(periods + day_offsets)
    days, is_month_end = get_day_of_month(dates[0])
    months = dates.astype("M8[M]")
    has_closed_days = season_lengths["week"] < 6.5 * season_lengths["day"]
    open_boundary_masks = (months[1:] != months[0]) & has_closed_days
    return np.vstack([days == np.arange(1, 32)[:, None], is_month_end, open_boundary_masks])


def _encode_year_days(dates: Array) -> Array:
    return dates.astype("M8[M]").astype(int) % 12 * MONTH_CODE_STRIDE + get_day_of_month(dates)[0]


def _find_recurring_year_days(dates: Array, scores: Array) -> list[int]:
    """Return the codes of the days of the year whose scores are repeatedly outliers."""
    if not len(scores):
        return []
    codes = _encode_year_days(dates)
    recurring_codes: list[int] = []
    for is_outlier in (scores > OUTLIER_Z_THRESHOLD, scores < -OUTLIER_Z_THRESHOLD):
        outlier_counts = np.bincount(codes, is_outlier)
        is_recurring = _is_recurring(outlier_counts, np.bincount(codes), is_outlier.mean())
        recurring_codes += np.flatnonzero(is_recurring).tolist()
    return recurring_codes


def _compute_significant_z_scores(masks: Array, scores: Array) -> Array:
    """Return the absolute z-score of the mean score under each mask, or 0 if not significant."""
    # Winsorised, so that significance takes many months and not one outlier.
    winsorised = scores.clip(-3, 3)
    day_counts = masks.sum(axis=1)
    standard_errors = max(winsorised.std(), 1e-9) * np.sqrt(day_counts.clip(1))
    z_scores = np.abs(masks @ (winsorised - winsorised.mean())) / standard_errors
    is_significant = z_scores > MEAN_Z_THRESHOLD
    for is_outlier in (scores > OUTLIER_Z_THRESHOLD, scores < -OUTLIER_Z_THRESHOLD):
        outlier_counts = (masks & is_outlier).sum(axis=1)
        is_significant |= _is_recurring(outlier_counts, day_counts, is_outlier.mean())
    return z_scores * is_significant


def _is_recurring(outlier_counts: Array, day_counts: Array, base_rate: float) -> Array:
    """Return where outliers are the majority and pass a Bonferroni-corrected binomial test."""
    from scipy.special import bdtrc

    p_values = bdtrc(outlier_counts.astype(int) - 1, day_counts, base_rate) * len(day_counts)
    is_frequent = (outlier_counts >= 2) & (outlier_counts >= MIN_OUTLIER_FRACTION * day_counts)
    return is_frequent & (p_values < SIGNIFICANCE_LEVEL)
