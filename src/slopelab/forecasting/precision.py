"""The precision matrices under which pulses and steps are scored, selected for many windows."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.kernels import evaluate_variogram, get_kernel_parameters
from slopelab.forecasting.likelihood import compute_restricted_likelihood
from slopelab.forecasting.window import MIN_POINTS, SUBSAMPLE_POINTS, WindowLayout

# An anomaly makes a random walk the most likely kernel, which masks it. So a linear trend with
# white noise is tried too: without seasons, with weak smooth ones, and with strong arbitrary ones.
REFERENCE_KERNELS = [
    {
        "white_noise": 1,
        "linear": 0.01,
        "day_periodic": variance,
        "week_periodic": variance,
        "year_periodic": variance,
        "year_length_scale": length_scale,
    }
    for variance, length_scale in ((0, 0), (5, 0.15), (50, 0))
]


class PrecisionMatrix(NamedTuple):
    """The precision matrix P = WᵀW of a window's values, with the level eliminated."""

    whitening: Array  # W
    information: Array  # sᵀPs for each pulse, followed by each step

    def compute_gradient(self, whitened: Array) -> Array:
        """Return sᵀPy for each pulse, followed by each step, given `whitened` = Wy."""
        pulse_gradient = whitened @ self.whitening
        return np.concatenate([pulse_gradient, pulse_gradient.cumsum()])


class KernelFactors(NamedTuple):
    """One kernel's matrices for a layout. A window of n values uses their first n − 1 rows."""

    whitening: Array  # W = L⁻¹D; D subtracts the newest value, and LLᵀ is the covariance of Dy
    log_determinants: Array  # of the covariance matrix, for each number of rows
    information: Array  # (n_rows, 2, n_points): sᵀPs of each pulse and step; ∞ if not identified

    def get_precision(self, count: int) -> PrecisionMatrix:
        """Return the precision of the newest `count` values."""
        return PrecisionMatrix(
            self.whitening[: count - 1, :count], self.information[count - 2, :, :count].ravel()
        )

    def compute_log_likelihoods(self, differences: Array, counts: Array) -> Array:
        """Return the likelihood of each row of `differences`, with its best intervention fitted."""
        width = differences.shape[1]
        whitening = self.whitening[: width - 1, :width]
        whitened = differences @ whitening.T
        whitened *= np.arange(1, width) < counts[:, None]
        pulse_gradients = whitened @ whitening
        gains = np.stack([pulse_gradients, pulse_gradients.cumsum(axis=1)], axis=1)
        gains *= gains
        gains /= self.information[counts - 2, :, :width]
        total_squares = np.vecdot(whitened, whitened)
        residual_squares = total_squares - gains.max(axis=(1, 2))
        return compute_restricted_likelihood(
            np.maximum(residual_squares, 1e-12 * total_squares),
            self.log_determinants[counts - 2],
            counts - 1,
        )[1]


def iter_best_precisions(
    layout: WindowLayout, kernel_index: int, rows: list[Array]
) -> Iterator[PrecisionMatrix]:
    """Yield the precision of the most likely kernel for each of `rows`, the values of a window.

    The candidates are the kernel at `kernel_index` and, for short windows, REFERENCE_KERNELS.
    """
    kernels = [get_kernel_parameters(layout.family, kernel_index)]
    if len(layout.lags) <= SUBSAMPLE_POINTS:
        kernels += REFERENCE_KERNELS if layout.seasons else REFERENCE_KERNELS[:1]
    get_factors = _get_short_factors if len(layout.lags) <= MIN_POINTS else _get_long_factors
    candidates = [get_factors(layout, tuple(kernel.items())) for kernel in kernels]
    counts = np.array([len(y) for y in rows])
    differences = np.zeros((len(rows), counts.max()))
    for row, y in zip(differences, rows, strict=True):
        row[: len(y)] = y - y[0]
    likelihoods = [factors.compute_log_likelihoods(differences, counts) for factors in candidates]
    for best, count in zip(np.argmax(likelihoods, axis=0), counts.tolist(), strict=True):
        yield candidates[best].get_precision(count)


def _compute_factors(
    layout: WindowLayout, parameters: tuple[tuple[str, float], ...]
) -> KernelFactors:
    from scipy.linalg import lapack

    distances = np.abs(layout.lags[:, None] - layout.lags)
    variogram = evaluate_variogram(distances, dict(parameters), layout)
    covariance = variogram[1:, :1] + variogram[:1, 1:] - variogram[1:, 1:]
    covariance.ravel()[:: len(variogram)] *= 1 + 1e-9
    factor = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
    inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    whitening = np.hstack([-inverse.sum(axis=1, keepdims=True), inverse])
    # y is ordered newest first, so a step is 1 up to its index.
    information = np.stack([whitening, whitening.cumsum(axis=1)], axis=1)
    information *= information
    information.cumsum(axis=0, out=information).clip(min=1e-300, out=information)
    # The newest step and the two oldest equal a pulse or the level, and older ones lack data.
    is_unidentified = ~np.tri(len(whitening), len(variogram), k=-1, dtype=bool)
    is_unidentified[:, 0] = True
    information[:, 1][is_unidentified] = np.inf
    return KernelFactors(whitening, -2 * np.log(whitening.diagonal(1)).cumsum(), information)


# Short windows of any length share a layout, so every kernel of a family is worth caching.
_get_short_factors = lru_cache(64)(_compute_factors)
_get_long_factors = lru_cache(len(REFERENCE_KERNELS) + 1)(_compute_factors)
