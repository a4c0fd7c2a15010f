"""Detection of additive outliers and level shifts, by forward selection of interventions.

An intervention s is a pulse or a step at one period. With P the precision matrix of y, its
generalised least squares (GLS) coefficient is sᵀPy / sᵀPs, and its score is sᵀPy / √(sᵀPs).
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.model_averaging import WindowPrediction
from slopelab.forecasting.precision import PrecisionMatrix, iter_best_precisions
from slopelab.forecasting.robust_regression import compute_median
from slopelab.forecasting.series import TimeSeries
from slopelab.forecasting.window import MIN_POINTS as MIN_WINDOW_POINTS
from slopelab.forecasting.window import Window, WindowLayout

MIN_POINTS = 6
SCREENING_THRESHOLD, DETECTION_THRESHOLD = 4.0, 6.5  # in robust standard deviations
MIN_VARIANCE_FRACTION = 0.1  # in a long window, an anomaly that adds less variance is harmless
MAX_ANOMALIES = 12
MIN_INTRADAY_SHIFT = 4  # in median absolute differences between consecutive days
MAX_TRANSIENT_LENGTH = 4  # in observations
NORMAL_IQR = 1.35  # the interquartile range of the standard normal distribution
HALF_NORMAL_80TH_PERCENTILE = 1.28

type Intervention = tuple[int, bool]  # its period, and whether it is a step rather than a pulse


class Anomaly(NamedTuple):
    """An additive outlier or a level shift."""

    period: int
    is_level_shift: bool
    size: float  # in the units of y


class InterventionFit(NamedTuple):
    """The GLS regression of a window's values on interventions."""

    coefficients: Array
    log_sum_of_squares: float  # of the whitened residuals


def iter_anomalies(
    batch: Sequence[TimeSeries],
    windows: Mapping[int, Window],
    predictions: Mapping[int, WindowPrediction],
    previous_anomalies: Sequence[list[Anomaly]],
) -> Iterator[tuple[int, TimeSeries, list[Anomaly]]]:
    """Yield the index of each window with anomalies, its adjusted series, and the anomalies.

    All arguments are indexed as `batch` is. `windows` and `predictions` are already adjusted for
    `previous_anomalies`, which are re-estimated jointly with any new ones.
    """
    # Windows with the same layout and kernel share their matrices.
    groups: dict[tuple[WindowLayout, int], dict[int, Array]] = defaultdict(dict)
    for index, window in windows.items():
        if previous_anomalies[index] or _has_extreme_difference(window):
            layout, y = _transform_observed_values(window, predictions[index])
            groups[layout, predictions[index].best_kernel_index][index] = y
    for (layout, kernel_index), rows in groups.items():
        precisions = iter_best_precisions(layout, kernel_index, list(rows.values()))
        for (index, y), precision in zip(rows.items(), precisions, strict=True):
            series = batch[index]
            periods = series.periods[-1] - layout.lags[: len(y)]
            interventions = [
                (item.period, item.is_level_shift) for item in previous_anomalies[index]
            ]
            min_size = _compute_min_size(windows[index], y)
            for row, is_step in _select_interventions(precision, y, min_size):
                interventions.append((int(periods[row]), is_step))
            interventions = list(dict.fromkeys(interventions))
            pulses = [intervention for intervention in interventions if not intervention[1]]
            for candidates in [items for items in (interventions, pulses) if items]:
                adjusted, anomalies = _remove_interventions(
                    series, candidates, periods, precision, predictions[index]
                )
                if not _is_spurious(series, adjusted, anomalies):
                    yield index, adjusted, anomalies
                    break


def _is_spurious(series: TimeSeries, adjusted: TimeSeries, anomalies: list[Anomaly]) -> bool:
    """Return whether the adjustment of an intraday series is contradicted by its daily differences.

    In a smooth signal, a burst of noise or a passing front is easily mistaken for level shifts.
    """
    day_length = round(series.frequency.season_lengths.get("day", 0))
    if day_length < 2:
        return False
    errors = np.abs(
        [item.y - item.get_values(item.periods - day_length) for item in (series, adjusted)]
    )
    errors = errors[:, ~np.isnan(errors[0])]
    if not errors.size:
        return False
    if shift_sizes := [abs(anomaly.size) for anomaly in anomalies if anomaly.is_level_shift]:
        min_shift = MIN_INTRADAY_SHIFT * compute_median(errors[1])
        if max(shift_sizes) < min_shift:
            return True
        # Winsorised, so that the gain from removing a spike does not hide the loss from a shift.
        errors = np.minimum(errors, min_shift or np.inf)
    return bool(errors[1].sum() > errors[0].sum())


def _transform_observed_values(
    window: Window, prediction: WindowPrediction
) -> tuple[WindowLayout, Array]:
    """Return a layout without the missing values, and the others on the best kernel's scale."""
    observed_indices = np.flatnonzero(~np.isnan(window.y))
    layout, y = window.layout, window.y[observed_indices]
    if len(y) < len(window.y) or len(layout.lags) > MIN_WINDOW_POINTS:
        layout = replace(layout, lag_bytes=layout.lags[observed_indices].tobytes())
    y = np.log(y) if prediction.is_best_kernel_log_scale else y / (np.abs(y).max() or 1.0)
    return layout, y


def _remove_interventions(
    series: TimeSeries,
    interventions: list[Intervention],
    periods: Array,
    precision: PrecisionMatrix,
    prediction: WindowPrediction,
) -> tuple[TimeSeries, list[Anomaly]]:
    """Return `series` adjusted for `interventions`, fitted on `periods`, and their anomalies.

    Values before a level shift are moved to the level after it.
    """
    y_scale = np.abs(series.y).max()
    y = series.get_values(periods) / y_scale
    interventions = _convert_transients_to_pulses(interventions, periods, precision.whitening, y)
    design = _build_design(interventions, periods)
    fit = _fit_interventions(precision.whitening, design, y)
    # The anomalies may have determined the transform, so it is selected again without them.
    is_log_scale = False
    if series.y.min() > 0:
        log_y = np.log(y)
        log_fit = _fit_interventions(precision.whitening, design, log_y)
        if log_fit.log_sum_of_squares + 2 * log_y.mean() < fit.log_sum_of_squares:
            is_log_scale = True
            y, fit = log_y, log_fit

    adjusted = series.y.copy()
    anomalies = []
    for (period, is_level_shift), coefficient in zip(interventions, fit.coefficients, strict=True):
        row = series.periods.searchsorted(period)
        size = series.y[row] * -np.expm1(-coefficient) if is_log_scale else coefficient * y_scale
        if period == periods[0]:
            # Earlier outliers would make any jump look typical.
            is_earlier_pulse = np.array(
                [not is_step and start < period for start, is_step in interventions]
            )
            cleaned_y = y - (fit.coefficients * is_earlier_pulse) @ design
            is_level_shift = not prediction.seasons and _is_last_jump_persistent(cleaned_y)
        rows = slice(row) if is_level_shift else slice(row, row + 1)
        change = coefficient if is_level_shift else -coefficient
        if is_log_scale:
            adjusted[rows] *= np.exp(change)
        else:
            adjusted[rows] += change * y_scale
        anomalies.append(Anomaly(period, is_level_shift, float(size)))
    return replace(series, y=adjusted), anomalies


def _build_design(interventions: list[Intervention], periods: Array) -> Array:
    """Return the interventions' indicators, with shape (n_interventions, n_periods)."""
    indicators = [
        periods >= start if is_step else periods == start for start, is_step in interventions
    ]
    return np.array(indicators, float)


def _convert_transients_to_pulses(
    interventions: list[Intervention], periods: Array, whitening: Array, y: Array
) -> list[Intervention]:
    """Replace a recent step by pulses if the newest value has reverted by more than half."""
    design = _build_design(interventions, periods)
    starts = np.array([start for start, _ in interventions])
    for index in starts.argsort():
        length = int(design[index].sum())
        if not 1 < length <= MAX_TRANSIENT_LENGTH:
            continue
        fit = _fit_interventions(whitening, design, y)
        coefficients = fit.coefficients * (starts >= starts[index])
        newest_effect, initial_effect = coefficients @ design[:, [0, length - 1]]
        if newest_effect * initial_effect < initial_effect**2 / 2:
            earlier = [
                (start, is_step) for start, is_step in interventions if start < starts[index]
            ]
            return earlier + [(int(period), False) for period in periods[:length]]
    return interventions


def _has_extreme_difference(window: Window) -> bool:
    """Screen the first and seasonal differences for outliers, which spares most series a search."""
    y = window.y
    # In an intermittent series, the nonzero values are the signal.
    if np.count_nonzero(~np.isnan(y)) < MIN_POINTS or 2 * np.count_nonzero(y == 0) > len(y):
        return False
    for lag in (1, *(round(length) for _, length in window.layout.seasons)):
        differences = np.sort(y[lag:] - y[:-lag])
        count = np.count_nonzero(~np.isnan(differences))
        if count >= MIN_POINTS - 1:
            q1, median, q3 = differences[[count // 4, count // 2, 3 * count // 4]]
            max_deviation = max(median - differences[0], differences[count - 1] - median)
            if max_deviation / SCREENING_THRESHOLD > (q3 - q1) / NORMAL_IQR:
                return True
    return False


def _compute_min_size(window: Window, y: Array) -> float:
    """Return 1.5 times the smallest median absolute difference, first or seasonal."""
    seasonal_lags = [round(length) for _, length in window.layout.seasons if length < len(y) - 1]
    return 1.5 * min(compute_median(np.abs(y[lag:] - y[:-lag])) for lag in (1, *seasonal_lags))


def _select_interventions(
    precision: PrecisionMatrix, y: Array, min_size: float
) -> list[tuple[int, bool]]:
    """Return the index in `y` of each significant intervention, and whether it is a step."""
    count = len(y)
    whitening, information = precision
    gradient = precision.compute_gradient(whitening @ (y - y[0]))
    min_information = 1e-6 * np.minimum(np.maximum(information, 1e-300), 1e300)
    min_noise = 1e-7 * np.ptp(y) * np.sqrt(information[0])
    noise_rank = int(0.8 * count)
    threshold = max(DETECTION_THRESHOLD * (1 + 5 / count), np.sqrt(MIN_VARIANCE_FRACTION * count))
    downdates = np.empty((0, 2 * count))
    selected: list[tuple[int, bool]] = []
    selected_scores: list[float] = []
    for _ in range(min(MAX_ANOMALIES, count // 8) + 1):
        scores = np.abs(gradient) / np.sqrt(np.maximum(information, min_information))
        scores = np.where(information > min_information, scores, 0)
        best = int(scores.argmax())
        if selected_scores and scores[best] < selected_scores[0] / 4:
            break  # the kernel was selected with the largest anomaly present, and may lack a season
        if abs(gradient[best]) <= min_size * information[best]:
            break  # in an almost noiseless series, any curvature would score as an anomaly
        index, is_step = best % count, best >= count
        # Adding s to the regression is a rank-one downdate: P − Ps(Ps)ᵀ / sᵀPs.
        first_row = 0 if is_step else index
        column = precision.compute_gradient(whitening[:, first_row : index + 1].sum(axis=1))
        if selected:
            column -= downdates[:, best] @ downdates
        column /= np.sqrt(information[best])
        gradient = gradient - column * gradient[best] / np.sqrt(information[best])
        information = information - column**2
        pulse_scores = np.abs(gradient[:count]) / np.sqrt(
            np.maximum(information, min_information)[:count]
        )
        noise = np.partition(pulse_scores, noise_rank)[noise_rank] / HALF_NORMAL_80TH_PERCENTILE
        if scores[best] <= threshold * max(noise, min_noise):
            break
        downdates = np.vstack([downdates, column])
        selected.append((index, is_step))
        selected_scores.append(scores[best])
    return selected


def _fit_interventions(whitening: Array, design: Array, y: Array) -> InterventionFit:
    whitened_design, whitened_y = design @ whitening.T, whitening @ (y - y[0])
    gram, moments = whitened_design @ whitened_design.T, whitened_design @ whitened_y
    if len(design) == 1 and gram[0, 0] > 0:  # the usual case, at a tenth of the cost of `lstsq`
        coefficients = moments / gram[0]
    else:
        coefficients = np.linalg.lstsq(gram, moments)[0]
    residuals = whitened_y - coefficients @ whitened_design
    sum_of_squares = max(residuals @ residuals, 1e-300)
    return InterventionFit(coefficients, float(np.log(sum_of_squares)))


def _is_last_jump_persistent(y: Array) -> bool:
    """Return whether `y` is not mean-reverting, and its newest change is within 4 σ of `y`."""
    differences = np.diff(y[1:]) - np.diff(y[1:]).mean()
    is_mean_reverting = differences[1:] @ differences[:-1] <= -0.2 * (differences @ differences)
    return bool(not is_mean_reverting and abs(y[0] - y[1]) < 4 * y[1:].std())
