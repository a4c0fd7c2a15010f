"""The regression of differences of y on those of the exogenous terms.

Seasonal or first differences need no model of the level or of the season.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.robust_regression import fit_huber_regression
from slopelab.forecasting.series import TimeSeries

MAX_REGRESSION_ROWS = 9000
PENALISED_RIDGE, UNPENALISED_RIDGE = 2.0, 1e-3
LOG_SCALE_PREFERENCE = 3  # in log-likelihood: multiplicative effects are the more common


class DifferenceRegression(NamedTuple):
    """A regression of the differences of y, or of log y, on those of the terms."""

    deviance: float  # per row
    is_log_scale: bool
    beta: Array
    covariance: Array
    is_identified: Array  # whether the differences of each term vary


def fit_difference_regression(
    series: TimeSeries, columns: Array, is_penalised: Array, needs_seasonal_lag: Array
) -> DifferenceRegression:
    """Return the regression on `columns`, (n_terms, n_periods), with the lowest deviance."""
    ridge = np.where(is_penalised, PENALISED_RIDGE, UNPENALISED_RIDGE)
    regressions = _iter_regressions(series, columns, ridge, needs_seasonal_lag)
    return min(regressions, key=lambda regression: regression.deviance)


def _iter_regressions(
    series: TimeSeries, columns: Array, ridge: Array, needs_seasonal_lag: Array
) -> Iterator[DifferenceRegression]:
    """Yield the null model, then a regression for each differencing lag and transform of y."""
    y, season_lengths = series.y, series.frequency.season_lengths
    term_count = len(ridge)
    yield DifferenceRegression(
        deviance=np.inf,
        is_log_scale=False,
        beta=np.zeros(term_count),
        covariance=np.zeros((term_count, term_count)),
        is_identified=np.zeros(term_count, bool),
    )
    season_name = "week" if season_lengths.get("week", 0) >= 2 else "year"
    season_length = round(season_lengths[season_name])
    # A slowly varying effect, such as the weather's, barely shows in daily first differences.
    is_long_daily = season_lengths.get("day", 0) >= 1 and len(y) >= 8 * season_length
    lags = [season_length] if is_long_daily else [season_length, 1]
    for lag in set(lags) - {0}:
        rows, lagged_rows = _select_row_pairs(series.periods, lag)
        differences = columns[:, rows] - columns[:, lagged_rows]
        is_identified = np.abs(differences - differences[:, :1]).max(axis=1, initial=0) > 1e-5
        if lag != season_length:
            is_identified &= ~needs_seasonal_lag
        unpenalised_count = np.count_nonzero(is_identified & (ridge < PENALISED_RIDGE))
        degrees_of_freedom = len(rows) - 1 - unpenalised_count
        if degrees_of_freedom < 3 or not is_identified.any():
            continue
        X = np.vstack([differences[is_identified], np.ones(len(rows))]).T  # the intercept is drift
        inflation = len(rows) / degrees_of_freedom
        y_scale = np.abs(y).max() or 1.0
        for is_log_scale in (False, True) if y.min() > 0 else (False,):
            z = np.log(y) if is_log_scale else y / y_scale
            target = z[rows] - z[lagged_rows]
            coefficients, coefficient_covariance, residual_scale = fit_huber_regression(
                X, target, np.append(ridge[is_identified], 0)
            )
            effect_scale = 1 if is_log_scale else y_scale
            beta = np.zeros(term_count)
            beta[is_identified] = coefficients[:-1] * effect_scale
            # Each value is in two differences, which halves the effective sample size.
            covariance = np.zeros((term_count, term_count))
            covariance[np.ix_(is_identified, is_identified)] = (
                2 * inflation * coefficient_covariance[:-1, :-1] * effect_scale**2
            )
            error = np.abs(target - X @ coefficients).clip(max=5 * residual_scale).mean() + 1e-12
            if is_log_scale:
                log_jacobian = z[rows].mean() - LOG_SCALE_PREFERENCE / len(rows)
            else:
                log_jacobian = np.log(y_scale)
            deviance = np.log(error * inflation) + log_jacobian
            yield DifferenceRegression(deviance, is_log_scale, beta, covariance, is_identified)


def _select_row_pairs(periods: Array, lag: int) -> tuple[Array, Array]:
    """Return up to MAX_REGRESSION_ROWS rows, newest first, and the rows `lag` periods earlier."""
    if lag > 1:
        lagged_rows = periods.searchsorted(periods - lag)
        rows = np.flatnonzero(periods[lagged_rows] == periods - lag)
        lagged_rows = lagged_rows[rows]
    else:
        rows = np.arange(1, len(periods))
        lagged_rows = rows - 1
    stride = len(rows) // MAX_REGRESSION_ROWS | 1  # odd
    return rows[::-stride][:MAX_REGRESSION_ROWS], lagged_rows[::-stride][:MAX_REGRESSION_ROWS]
