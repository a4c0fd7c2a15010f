"""A direct multi-step autoregression for series with a daily or weekly season.

The Gaussian-process likelihood scores only one-step-ahead errors. This model is fitted to the
errors at each step ahead, from many forecast origins, so it learns how long deviations persist.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.analogues import AnalogueFeatures
from slopelab.forecasting.hyperparameters import Hyperparameters
from slopelab.forecasting.robust_regression import estimate_robust_scale
from slopelab.forecasting.series import TimeSeries

MAX_TRAINING_ROWS = 2500  # for each segment of the horizon
MAX_TRAINING_WEEKS = 160
IRLS_ITERATIONS = 3
FOLD_COUNT = 5
DAILY_DECAY_RATES = (0, 2, 8)  # of a deviation at the origin
INVERSE_GOLDEN_RATIO = 0.6180339887


def generate_low_discrepancy_sequence(count: int) -> Array:
    """Return `count` deterministic points that cover [0, 1) evenly."""
    return np.arange(count) * INVERSE_GOLDEN_RATIO % 1


def split_horizon(horizon: int) -> list[slice]:
    """Return zero-based slices for the steps that share coefficients: 1, 2–3, 4–9 and so on."""
    edges = [0, *(3**power for power in range(12) if 3**power < horizon), horizon]
    return [slice(start, stop) for start, stop in pairwise(edges)]


class DesignRows(NamedTuple):
    """The features of pairs of an origin and a step ahead."""

    baseline: Array
    X: Array
    folds: Array  # the block of the history that holds each target; FOLD_COUNT in the future


class SegmentDesign(NamedTuple):
    """The regression for the steps ahead that share coefficients."""

    segment: slice
    training_rows: DesignRows
    target: Array  # y minus the baseline, in `training_rows`
    predictor_count: int  # the leading columns of X, each a seasonal forecast minus the baseline
    overlap: float  # the number of training rows that carry the information of one
    forecast_rows: DesignRows  # for each origin, every step of `segment`
    margin_factors: Array  # for the residual quantiles at each step of `segment`


class SeasonalAutoregression:
    """A robust regression of the deviation from a seasonal median on lagged features.

    Parameters
    ----------
    series
        The history, at a daily or higher frequency.
    season_length
        The length of the season to repeat, in periods.
    is_log_scale
        Whether to model log y.
    """

    def __init__(self, series: TimeSeries, season_length: int, is_log_scale: bool) -> None:
        season_lengths = series.frequency.season_lengths
        periods_per_week = round(season_lengths["week"])
        self.season_length = season_length
        self.periods_per_day = max(round(season_lengths["day"]), 1)
        self._has_two_seasons = 1 < self.periods_per_day != season_length
        self.periods_per_year = 52 * periods_per_week
        self.is_log_scale = is_log_scale
        self.y_scale = np.abs(series.y).max()

        last_period = series.periods[-1]
        first_period = max(series.periods[0], last_period - MAX_TRAINING_WEEKS * periods_per_week)
        values = self.transform(series.get_values(np.arange(first_period, last_period + 1)))
        self.is_observed = ~np.isnan(values)
        # A missing value is imputed from one season earlier or, failing that, by interpolation.
        values[season_length:] = np.where(
            self.is_observed[season_length:], values[season_length:], values[:-season_length]
        )
        indices = np.arange(len(values))
        has_value = ~np.isnan(values)
        self.y = np.interp(indices, indices[has_value], values[has_value])
        self.cumulative_sums = np.append(0, self.y.cumsum())
        if self.periods_per_day > 1:
            self._analogues = AnalogueFeatures(self.y, self.periods_per_day, season_length)

    def transform(self, y: Array) -> Array:
        """Convert values from the units of y to the model's scale."""
        return np.log((y / self.y_scale).clip(1e-300)) if self.is_log_scale else y / self.y_scale

    def inverse_transform(self, z: Array) -> Array:
        """Convert values from the model's scale to the units of y."""
        return self.y_scale * (np.exp(z.clip(max=5)) if self.is_log_scale else z)

    def build_designs(self, origin_lags: Array, horizon: int) -> list[SegmentDesign]:
        """Return the regressions for forecasts from `origin_lags` periods before the last value."""
        length = len(self.y)
        # Steps too far ahead to train on use the coefficients of the last that are not.
        max_step = min(horizon, max(length // 3, min(self.periods_per_day, length - 2)))
        segments = split_horizon(max_step)
        designs = []
        for segment in segments:
            origins, steps = self._sample_training_pairs(segment)
            training_rows = self._build_rows(origins, steps)
            independent_count = min((np.ptp(origins + steps) + 1) / steps.mean(), len(steps))
            stop = horizon if segment is segments[-1] else segment.stop
            forecast_steps = np.arange(segment.start, stop) + 1
            pairs = np.broadcast_arrays(length - 1 - origin_lags[:, None], forecast_steps)
            # Few independent residuals understate their spread, and it grows beyond `max_step`.
            growth = (forecast_steps / max_step).clip(min=1) ** 0.25
            designs.append(
                SegmentDesign(
                    segment=slice(segment.start, stop),
                    training_rows=training_rows,
                    target=self.y[origins + steps] - training_rows.baseline,
                    predictor_count=7 if self._has_two_seasons else 4,
                    overlap=len(steps) / independent_count,
                    forecast_rows=self._build_rows(pairs[0].ravel(), pairs[1].ravel()),
                    margin_factors=growth * (1 + 1.5 / max(independent_count, 1)),
                )
            )
        return designs

    def _sample_training_pairs(self, segment: slice) -> tuple[Array, Array]:
        """Return origins and steps ahead that cover the history and `segment` evenly."""
        length, season_length = len(self.y), self.season_length
        # A short history cannot spare two cycles for the lags, but every target needs one.
        first_origin = min(max(length - 3 * season_length - segment.stop, 0), 2 * season_length - 1)
        segment_length = segment.stop - segment.start
        row_count = min(
            MAX_TRAINING_ROWS, (length - max(first_origin, season_length)) * segment_length
        )
        fractions = generate_low_discrepancy_sequence(row_count)
        steps = (segment.start + 1 + fractions * segment_length).astype(int)
        first_targets = np.maximum(first_origin + steps, season_length)
        targets = first_targets + np.arange(row_count) * (length - first_targets) // row_count
        targets[-1] = length - 1  # which is always observed
        has_target = self.is_observed[targets]
        return (targets - steps)[has_target], steps[has_target]

    def _build_rows(self, origins: Array, steps: Array) -> DesignRows:
        """Return the baseline, a median of four seasonal lags, and the other features."""
        targets = origins + steps
        lagged = self.y[_get_seasonal_indices(origins, targets, self.season_length, 8)]
        baseline = _compute_median(lagged[:4])
        predictors = [
            lagged[0],
            lagged[:2].mean(axis=0),
            _compute_median(lagged),
            lagged.mean(axis=0),
        ]
        if self._has_two_seasons:
            lagged = self.y[_get_seasonal_indices(origins, targets, self.periods_per_day, 7)]
            predictors += [lagged[0], _compute_median(lagged[:3]), lagged.mean(axis=0)]
        features = [predictor - baseline for predictor in predictors]
        features.extend(self._iter_recent_deviations(origins, steps))
        if self.periods_per_day > 1:
            features.extend(self._iter_intraday_features(origins, steps, baseline))
            features.extend(self._analogues.iter_features(origins, steps, baseline))
        if len(self.y) > 1.5 * self.periods_per_year:
            features.extend(self._iter_yearly_deviations(origins, steps))
        fold_ends = np.linspace(self.season_length, len(self.y), FOLD_COUNT + 1)[1:]
        return DesignRows(baseline, np.array(features).T, fold_ends.searchsorted(targets, "right"))

    def _iter_recent_deviations(self, origins: Array, steps: Array) -> Iterator[Array]:
        """Yield the deviations of moving averages at the origin from their seasonal medians."""
        season_length = self.season_length
        ends = _get_seasonal_indices(origins, origins + season_length, season_length, 5)
        widths = {1, max(self.periods_per_day // 8, 3), self.periods_per_day, season_length}
        for width in sorted(widths):
            means = self._compute_moving_average(ends, width)
            deviation = means[0] - _compute_median(means[1:])
            yield deviation
            if width == 1:
                yield deviation / np.sqrt(steps)

    def _iter_intraday_features(
        self, origins: Array, steps: Array, baseline: Array
    ) -> Iterator[Array]:
        """Yield the previous days' deviations at the target's time, and the origin's trajectory."""
        day_length, season_length = self.periods_per_day, self.season_length
        same_times = _get_seasonal_indices(origins, origins + steps, day_length, 2)
        if self._has_two_seasons:
            for same_time in same_times:
                indices = _get_seasonal_indices(same_time, same_time, season_length, 5)
                yield self.y[same_time] - _compute_median(self.y[indices[1:]])
        yield self.y[origins] - baseline
        yield self._compute_moving_average(origins, day_length) - baseline
        ends = _get_seasonal_indices(origins, origins, day_length, 8)
        recent = self.y[ends]
        decays = [np.exp(-rate * steps / day_length) for rate in DAILY_DECAY_RATES]
        for change in (recent[0] - recent[1], recent[0] - recent[1:].mean(axis=0)):
            yield from (change * decay for decay in decays)
        periods_per_hour = max(day_length // 24, 1)
        # Averaging adjacent times of day removes noise that averaging cycles leaves.
        for length, count in ((day_length, 1), (day_length, 7), (season_length, 8)):
            indices = _get_seasonal_indices(origins, origins + steps, length, count)
            ends = np.minimum(indices + periods_per_hour, origins)
            smoothed = self._compute_moving_average(ends, 2 * periods_per_hour + 1)
            yield (smoothed - self.y[indices]).mean(axis=0)
        slopes = recent - self.y[(ends - periods_per_hour).clip(min=0)]
        yield slopes[0] - slopes[1:].mean(axis=0)

    def _iter_yearly_deviations(self, origins: Array, steps: Array) -> Iterator[Array]:
        """Yield the deviations that followed the same origin one and two years earlier."""
        season_length = self.season_length
        for lag in (self.periods_per_year, 2 * self.periods_per_year):
            past_origins = (origins - lag).clip(min=0)
            past_targets = past_origins + steps
            indices = _get_seasonal_indices(past_origins, past_targets, season_length, 4)
            baseline = _compute_median(self.y[indices])
            is_available = (origins - lag >= season_length) & (steps <= lag)
            yield (self.y[np.minimum(past_targets, origins)] - baseline) * is_available
            centred_ends = np.minimum(past_targets + season_length // 2, origins)
            target_level = self._compute_moving_average(centred_ends, season_length)
            origin_level = self._compute_moving_average(past_origins, 4 * season_length)
            yield is_available * (target_level - origin_level)

    def _compute_moving_average(self, ends: Array, width: int) -> Array:
        """Return the mean of up to `width` values that end at each index in `ends`."""
        starts = (ends + 1 - width).clip(min=0)
        return (self.cumulative_sums[ends + 1] - self.cumulative_sums[starts]) / (ends + 1 - starts)


def predict_segments(
    designs: list[SegmentDesign], level: float, hyperparameters: Hyperparameters
) -> tuple[Array, Array]:
    """Fit each regression and forecast. A past period is predicted with its block held out.

    Returns
    -------
    forecasts : array of shape (n_origins, horizon)
        On the model's scale.
    residual_quantiles : array of shape (2, horizon)
        The lower and upper quantiles of the held-out residuals, for an interval at `level`.
    """
    forecasts, quantiles = [], []
    for design in designs:
        betas = _fit_coefficients(design, hyperparameters)
        _, X, folds = design.training_rows
        residuals = design.target - np.vecdot(X, betas[folds])
        bounds = np.quantile(residuals, [(1 - level) / 2, (1 + level) / 2])
        # Both bounds move outwards, since a few residuals may all have one sign.
        excess = np.abs(bounds).max() * (design.margin_factors - 1)
        quantiles.append(bounds[:, None] + np.outer([-1, 1], excess))
        baseline, X, folds = design.forecast_rows
        forecasts.append((baseline + np.vecdot(X, betas[folds])).reshape(-1, len(excess)))
    return np.hstack(forecasts), np.hstack(quantiles)


def _compute_prior_mean(design: SegmentDesign, exponent: float) -> Array:
    """Return the coefficients that average the seasonal predictors, weighted by accuracy."""
    X, count = design.training_rows.X, design.predictor_count
    # The last weight is the baseline's, which needs no coefficient.
    errors = np.abs(np.vstack([design.target - X[:, :count].T, design.target])).sum(axis=1) + 1e-30
    weights = (errors.min() / errors) ** exponent
    return np.append(weights[:-1] / weights.sum(), np.zeros(X.shape[1] - count))


def _fit_coefficients(design: SegmentDesign, hyperparameters: Hyperparameters) -> Array:
    """Return Huber ridge coefficients with each fold held out, and then with none."""
    _, X, folds = design.training_rows
    prior_mean = _compute_prior_mean(design, hyperparameters.prior_exponent)
    penalty = hyperparameters.ridge_strength * design.overlap
    y = design.target - X @ prior_mean
    residuals = y
    for _ in range(IRLS_ITERATIONS):
        scale = estimate_robust_scale(residuals)
        cutoff = hyperparameters.huber_threshold * scale
        weighted_transpose = X.T * (cutoff / np.maximum(np.abs(residuals), cutoff))
        gram, moments = weighted_transpose @ X, weighted_transpose @ y
        gram += np.diag(penalty * scale**2 + 1e-9 * gram.diagonal())
        residuals = y - X @ np.linalg.solve(gram, moments)
    betas = []
    for rows in folds == np.arange(FOLD_COUNT + 1)[:, None]:
        held_out = weighted_transpose[:, rows]
        betas.append(np.linalg.solve(gram - held_out @ X[rows], moments - held_out @ y[rows]))
    return prior_mean + np.array(betas)


def _get_seasonal_indices(
    origins: Array, targets: Array, season_length: int, cycle_count: int
) -> Array:
    """Return the latest indices up to each origin in its target's phase, (cycle_count, n_origins).

    The indices repeat if the history has fewer than `cycle_count` cycles.
    """
    latest = origins - (origins - targets) % season_length
    available_cycles = (latest // season_length + 1).clip(min=1)
    return (latest - np.arange(cycle_count)[:, None] % available_cycles * season_length).clip(0)


def _compute_median(rows: Array) -> Array:
    """Return the median over a short first axis."""
    sorted_rows = np.sort(rows, axis=0)
    return (sorted_rows[len(rows) // 2] + sorted_rows[(len(rows) - 1) // 2]) / 2
