"""Bayesian model averaging over Gaussian-process kernels, each fitted to y and to log y."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.threads import limit_blas_threads
from slopelab.forecasting.conditional import GaussianConditioner
from slopelab.forecasting.kernels import compute_variogram_components, load_kernel_table
from slopelab.forecasting.likelihood import SEASON_LIKELIHOOD_THRESHOLD, compute_posterior_weights
from slopelab.forecasting.mixture_quantiles import (
    apply_linearised_log,
    compute_mixture_quantile,
    invert_linearised_log,
)
from slopelab.forecasting.window import SUBSAMPLE_POINTS, Window, subsample_window

# Every kernel is misspecified, so the untempered likelihood is overconfident in the best one.
LIKELIHOOD_TEMPERING = 0.5
CEILING_EVIDENCE_SCALE = 25  # the log-likelihood ratio for the log scale that doubles the ceiling
MAX_CEILING = 4
GROWTH_POINTS = 40  # a history of this length may grow by the square root of its growth so far
SHORT_HISTORY_LENGTH, SHORT_HISTORY_INFLATION = 30, 2.0
MAX_MIXTURE_COMPONENTS = 12
PRESELECTED_KERNEL_COUNT = 5
LOG_SCALE_THRESHOLD = 2  # the log-likelihood ratio above which the log scale is reported
MAX_LOG_CHANGE = np.log(1e6)  # a larger change in one period excludes the log scale, as a 0 does
MIN_BATCH_SIZE, MAX_BATCH_FORECASTS = 256, 50_000
MAX_FLOAT = np.finfo(float).max


class WindowPrediction(NamedTuple):
    """The model-averaged forecast of one window."""

    bands: Array  # (3, horizon): the point forecast, the lower bound and the upper bound
    seasons: tuple[str, ...]
    is_log_scale: bool
    best_kernel_index: int  # of the kernel with the highest likelihood
    is_best_kernel_log_scale: bool


@dataclass(frozen=True)
class KernelPosterior:
    """The posterior over kernels and transforms (y, log y) for a batch of windows.

    Attributes
    ----------
    kernel_indices : array of shape (n_kernels,)
        The rows of the kernel table that were fitted.
    log_likelihood, weights : arrays of shape (n_windows, n_kernels, 2)
    locations, scales : arrays of shape (n_windows, n_kernels, 2, n_targets)
        The parameters of Student's t, for y in units of `y_scale` × `ceiling`.
    degrees_of_freedom, is_log_scale : arrays of shape (n_windows,)
    y_scale : array of shape (n_windows, 1)
        The maximum of |y|.
    ceiling : array of shape (n_windows, 1)
        The multiple of `y_scale` above which exponential growth continues linearly.
    has_season : array of shape (n_windows, n_seasons)
    """

    kernel_indices: Array
    log_likelihood: Array
    weights: Array
    locations: Array
    scales: Array
    degrees_of_freedom: Array
    y_scale: Array
    ceiling: Array
    is_log_scale: Array
    has_season: Array

    def compute_point_forecast(self) -> Array:
        """Return the weighted mean of the components' medians, as (n_windows, n_targets)."""
        medians = np.stack(
            [self.locations[:, :, 0], invert_linearised_log(self.locations[:, :, 1])], axis=2
        )
        return self._unscale(np.einsum("wct,wcth->wh", self.weights, medians))

    def iter_interval_bounds(self, level: float) -> Iterator[Array]:
        """Yield the lower and then the upper bound, each of shape (n_windows, n_targets)."""
        window_count, horizon = len(self.weights), self.locations.shape[-1]
        flat_weights = self.weights.reshape(window_count, -1)
        ranking = np.argsort(-flat_weights.round(9), axis=1, kind="stable")
        kernels, transforms = np.divmod(ranking[:, :MAX_MIXTURE_COMPONENTS], 2)
        components = np.arange(window_count)[:, None], kernels, transforms
        weights = self.weights[components] / self.weights[components].sum(axis=1, keepdims=True)
        # One mixture for each window and target.
        weights = weights.repeat(horizon, axis=0)
        is_log_scale = (transforms == 1).repeat(horizon, axis=0)
        degrees_of_freedom = self.degrees_of_freedom[:, None].repeat(horizon, axis=0)
        locations = self.locations[components].mT.reshape(weights.shape)
        scales = self.scales[components].mT.reshape(weights.shape)
        for probability in ((1 - level) / 2, (1 + level) / 2):
            bound = compute_mixture_quantile(
                probability, weights, locations, scales, is_log_scale, degrees_of_freedom
            )
            yield self._unscale(bound.reshape(window_count, -1))

    def _unscale(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.clip(values * self.ceiling * self.y_scale, -MAX_FLOAT, MAX_FLOAT)


@contextmanager
def limit_all_blas_threads() -> Iterator[None]:
    """Limit NumPy's and SciPy's BLAS to one thread, since their pools would contend for cores."""
    import scipy.linalg  # noqa: F401

    with limit_blas_threads():
        yield


@limit_all_blas_threads()
def fit_posterior(
    windows: Sequence[Window],
    target_lags: Array,
    component_count: int | None = None,
    kernel_table: dict[str, Array] | None = None,
) -> KernelPosterior:
    """Fit the kernels to each window, on both transforms of y.

    Parameters
    ----------
    windows
        Windows with the same layout.
    target_lags
        The lags to predict; negative in the future.
    component_count
        Predict the sum of this many leading components (the trend, then each season) instead of y.
    kernel_table
        The hyperparameters to use instead of those in `kernels.csv`.
    """
    layout = windows[0].layout
    lengths = np.array([len(window.y) for window in windows])
    y, y_scale = _stack_windows(windows)
    values = np.stack([y, apply_linearised_log(y)], axis=1)
    differences = values - values[..., :1]
    lags = layout.lags[: lengths.max()]
    conditioner = GaussianConditioner(lags, target_lags, differences, lengths)

    kernel_table = kernel_table or load_kernel_table(layout.family)
    kernel_indices, is_requested = _collect_kernel_indices(windows, len(kernel_table["log_prior"]))
    kernel_table = {name: column[kernel_indices] for name, column in kernel_table.items()}
    components = compute_variogram_components(kernel_table, layout, conditioner.lags)
    variograms = sum(components[1:], components[0])
    signal_variograms = variograms
    if component_count is not None:
        signal_variograms = np.sum(components[:component_count], axis=0)
    fits = list(map(conditioner, variograms, signal_variograms, strict=True))
    locations = np.stack([fit.location for fit in fits], axis=1)
    scales = np.stack([fit.scale for fit in fits], axis=1)
    transformed_log_likelihood = np.stack([fit.log_likelihood for fit in fits], axis=1)
    del fits  # as large as the stacked arrays
    locations += values[:, None, :, :1]
    scales *= _compute_scale_inflation(lengths, target_lags, layout.periods_per_year)[:, None, None]

    log_jacobians = _compute_log_jacobians(y, conditioner.degrees_of_freedom)
    log_likelihood = transformed_log_likelihood + log_jacobians[:, None]
    log_likelihood[~is_requested] = -np.inf
    log_prior = np.hstack([kernel_table["log_prior"], kernel_table["log_scale_log_prior"]])
    weights = compute_posterior_weights(log_likelihood, log_prior, LIKELIHOOD_TEMPERING)
    log_scale_evidence = np.diff(log_likelihood.max(axis=1)).clip(min=0)
    ceiling = _compute_ceiling(log_scale_evidence, y, lengths)
    locations[:, :, 0] /= ceiling[..., None]
    scales[:, :, 0] /= ceiling[..., None]
    locations[:, :, 1] -= np.log(ceiling[..., None])

    # Each season is detected by a likelihood-ratio test under the best kernel.
    has_season = np.zeros((len(y), len(layout.seasons)), bool)
    if layout.seasons and len(variograms) > 1:
        best_kernels, best_transforms = _find_best_kernels(log_likelihood)
        for kernel in np.unique(best_kernels):
            rows = np.flatnonzero(best_kernels == kernel)
            subset_conditioner = conditioner
            if len(rows) < len(y):
                subset_conditioner = GaussianConditioner(
                    lags, target_lags, differences[rows], lengths[rows]
                )
            for season_index, season_variograms in enumerate(components[1:-1]):
                null_fit = subset_conditioner(variograms[kernel] - season_variograms[kernel])
                log_ratios = transformed_log_likelihood[rows, kernel] - null_fit.log_likelihood
                log_ratio = log_ratios[np.arange(len(rows)), best_transforms[rows]]
                has_season[rows, season_index] = log_ratio > SEASON_LIKELIHOOD_THRESHOLD
    return KernelPosterior(
        kernel_indices=kernel_indices,
        log_likelihood=log_likelihood,
        weights=weights,
        locations=locations,
        scales=scales,
        degrees_of_freedom=conditioner.degrees_of_freedom,
        y_scale=y_scale,
        ceiling=ceiling,
        is_log_scale=log_scale_evidence[:, 0] > LOG_SCALE_THRESHOLD,
        has_season=has_season,
    )


def _find_best_kernels(log_likelihood: Array) -> tuple[Array, Array]:
    """Return the indices of the kernel and the transform with each window's highest likelihood."""
    return np.divmod(log_likelihood.reshape(len(log_likelihood), -1).argmax(axis=1), 2)


def _collect_kernel_indices(windows: Sequence[Window], kernel_count: int) -> tuple[Array, Array]:
    """Return the kernels that any window requests, and a mask of those that each one requests."""
    is_requested = np.zeros((len(windows), kernel_count), bool)
    for row, window in zip(is_requested, windows, strict=True):
        row[list(window.kernel_indices) or slice(None)] = True
    kernel_indices = np.flatnonzero(is_requested.any(axis=0))
    return kernel_indices, is_requested[:, kernel_indices]


def _stack_windows(windows: Sequence[Window]) -> tuple[Array, Array]:
    """Return y/max|y| with a row for each window, padded with NaN, and each max|y|."""
    y = np.full((len(windows), max(len(window.y) for window in windows)), np.nan)
    for row, window in zip(y, windows, strict=True):
        row[: len(window.y)] = window.y
    y_scale = np.fmax.reduce(np.abs(y), axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    return y / y_scale, y_scale


def _compute_scale_inflation(lengths: Array, target_lags: Array, periods_per_year: float) -> Array:
    """Return a factor from 1 to 2 for the predictive scale, as (n_windows, n_targets).

    A short history understates the variability of a series, so the factor grows with the horizon
    as a fraction of the history's length. Periods shorter than a quarter count in proportion.
    """
    rates = np.minimum(SHORT_HISTORY_LENGTH / lengths, 1) / lengths
    rates *= min(4 / periods_per_year, 1)
    return 1 + np.minimum(SHORT_HISTORY_INFLATION * np.outer(rates, abs(target_lags)), 1)


def _compute_log_jacobians(y: Array, degrees_of_freedom: Array) -> Array:
    """Return the log-Jacobians of the two transforms, 0 and −Σ log y, as (n_windows, 2).

    The second is −∞ where the log transform does not apply.
    """
    log_y = apply_linearised_log(y)
    min_y = np.fmin.reduce(y, axis=1)
    log_jacobian = -np.nanmean(log_y, axis=1) * degrees_of_freedom
    has_extreme_change = np.fmax.reduce(np.abs(np.diff(log_y)), axis=1) > MAX_LOG_CHANGE
    log_jacobian[(min_y <= 1e-100) | has_extreme_change | (min_y == 1)] = -np.inf
    return np.stack([np.zeros(len(y)), log_jacobian], axis=1)


def _compute_ceiling(log_scale_evidence: Array, y: Array, lengths: Array) -> Array:
    """Return the multiple of max|y| up to which growth is exponential: 1 + (evidence/25)².

    It is at most MAX_CEILING or, if larger, a fractional power of the history's own growth.
    """
    growth = y[:, 0].clip(1e-100) / y[np.arange(len(y)), lengths - 1].clip(1e-100)
    limit = np.fmax(growth ** (lengths / (lengths + GROWTH_POINTS)), MAX_CEILING)
    return np.minimum(1 + (log_scale_evidence / CEILING_EVIDENCE_SCALE) ** 2, limit[:, None])


def predict_windows(
    windows: Sequence[Window], horizon: int, level: float | None
) -> list[WindowPrediction]:
    """Forecast each window. If `level` is None, `bands` holds only the point forecast."""
    windows = preselect_kernels(windows)
    predictions: dict[int, WindowPrediction] = {}
    for batch in _iter_batches(windows, horizon):
        batch_predictions = _predict_batch([windows[index] for index in batch], horizon, level)
        predictions.update(zip(batch, batch_predictions, strict=True))
    return [predictions[index] for index in range(len(windows))]


def preselect_kernels(windows: Sequence[Window]) -> list[Window]:
    """Restrict each long window to the kernels that best fit a subsample, since a fit is O(n³)."""
    restricted = list(windows)
    long_indices = [
        index
        for index, window in enumerate(windows)
        if len(window.y) > SUBSAMPLE_POINTS and not window.kernel_indices
    ]
    subsamples = [subsample_window(windows[index]) for index in long_indices]
    for batch in _iter_batches(subsamples, 1):
        posterior = fit_posterior([subsamples[index] for index in batch], np.array([-1]))
        ranking = np.argsort(-posterior.log_likelihood.max(axis=2), axis=1, kind="stable")
        best_kernels = ranking[:, :PRESELECTED_KERNEL_COUNT].tolist()
        for subsample_index, kernel_indices in zip(batch, best_kernels, strict=True):
            index = long_indices[subsample_index]
            restricted[index] = replace(windows[index], kernel_indices=tuple(kernel_indices))
    return restricted


def _iter_batches(windows: Sequence[Window], horizon: int) -> Iterator[list[int]]:
    """Yield the indices of windows that can share Cholesky factors."""
    indices_by_key = defaultdict(list)
    # The cost of a window is quadratic in the length of the longest in its batch.
    for index, window in sorted(enumerate(windows), key=lambda item: len(item[1].y)):
        kernel_key = window.kernel_indices if len(window.kernel_indices) < 2 else None
        indices_by_key[window.layout, kernel_key].append(index)
    for (layout, _), indices in indices_by_key.items():
        # With as many windows as points, the solves already cost more than the factorisation.
        batch_size = min(MAX_BATCH_FORECASTS // horizon + 1, max(len(layout.lags), MIN_BATCH_SIZE))
        for start in range(0, len(indices), batch_size):
            yield indices[start : start + batch_size]


def _predict_batch(
    windows: list[Window], horizon: int, level: float | None
) -> Iterator[WindowPrediction]:
    posterior = fit_posterior(windows, -np.arange(1, horizon + 1))
    forecast = posterior.compute_point_forecast()[:, None]
    bands = forecast
    if level is not None:
        lower, upper = posterior.iter_interval_bounds(level)
        bands = np.hstack(
            [forecast, np.minimum(lower[:, None], forecast), np.maximum(upper[:, None], forecast)]
        )
    season_names = [name for name, _ in windows[0].layout.seasons]
    best_kernels, best_transforms = _find_best_kernels(posterior.log_likelihood)
    for row, has_season in enumerate(posterior.has_season):
        yield WindowPrediction(
            bands=bands[row],
            seasons=tuple(compress(season_names, has_season)),
            is_log_scale=bool(posterior.is_log_scale[row]),
            best_kernel_index=int(posterior.kernel_indices[best_kernels[row]]),
            is_best_kernel_log_scale=bool(best_transforms[row]),
        )
