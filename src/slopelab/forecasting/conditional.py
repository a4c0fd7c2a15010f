"""The exact Gaussian-process posterior of many series, from one Cholesky factorisation.

Differences from the newest value eliminate the unknown level, as in REML. At lags s and t, their
covariance is γ(s) + γ(t) − γ(s − t). Values are ordered newest first, so a shorter series uses a
leading block of the same factor.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.kernels import factorize_lags
from slopelab.forecasting.likelihood import compute_restricted_likelihood

JITTER = 1 + 1e-11  # multiplies the diagonal, to keep a noiseless covariance positive definite
BLOCK_SIZE = 2**19  # the number of indicator values to process at a time


class ConditionalDistribution(NamedTuple):
    """Student's t distribution at each target, with the variance estimated from the series."""

    location: Array  # (n_series, n_transforms, n_targets)
    scale: Array  # (n_series, n_transforms, n_targets)
    log_likelihood: Array  # (n_series, n_transforms)


class GaussianConditioner:
    """The data of a batch of series, prepared for conditioning under any variogram.

    Parameters
    ----------
    observed_lags : array of shape (n_points,)
        The lag of each point, starting with 0.
    target_lags : array of shape (n_targets,)
        The lags to predict; negative in the future.
    differences : array of shape (n_series, n_transforms, n_points)
        Each value minus the newest; NaN where missing or past the end of a series.
    lengths : array of shape (n_series,)
        The number of points in each series, including missing ones.

    Attributes
    ----------
    lags : array
        The lags at which a call needs the variogram.
    degrees_of_freedom : array of shape (n_series,)
        The number of observed differences.
    """

    def __init__(
        self, observed_lags: Array, target_lags: Array, differences: Array, lengths: Array
    ) -> None:
        distances = np.abs(np.append(observed_lags, target_lags)[:, None] - observed_lags)
        self.lags, lag_indices = factorize_lags(distances)
        self._origin_lag_indices = lag_indices[1:, 0]
        self._pair_lag_indices = np.ascontiguousarray(lag_indices[1:, 1:])
        size = len(observed_lags) - 1
        self._workspace = np.empty((size, size))

        differences = differences[..., 1:]
        self._last_indices = lengths - 2
        is_in_series = np.arange(size) <= self._last_indices[:, None]
        self._is_in_series = is_in_series[:, None].astype(float)
        is_missing = np.isnan(differences[:, 0]) & is_in_series
        self.degrees_of_freedom = lengths - 1 - is_missing.sum(axis=1)
        missing_indices = np.flatnonzero(is_missing.any(axis=0))
        self._missing_blocks = list(
            _iter_missing_blocks(is_missing[:, missing_indices], len(observed_lags))
        )
        # One indicator row for each missing index, and a row of zeros that pads the blocks.
        indicators = np.append(missing_indices, -1)[:, None] == np.arange(size)
        self._shape = differences.shape
        self._value_row_count = len(differences) * differences.shape[1]
        value_rows = np.nan_to_num(differences).reshape(self._value_row_count, -1)
        self._right_hand_sides = np.vstack([value_rows, indicators])

    def __call__(
        self, variogram: Array, signal_variogram: Array | None = None
    ) -> ConditionalDistribution:
        """Return the distribution of the differences at the targets, under `variogram`.

        With `signal_variogram`, a component of `variogram`, the location is that component's.
        """
        from scipy.linalg import blas, lapack

        size = self._shape[-1]
        origin_variogram = variogram[self._origin_lag_indices]
        # In place, and only the lower triangle: allocation costs a third as much as factorisation.
        pair_indices = self._pair_lag_indices
        covariance = (-variogram).take(pair_indices[:size], out=self._workspace, mode="wrap").T
        blas.dsyr2(
            1.0, origin_variogram[:size], np.ones(size), a=covariance, lower=True, overwrite_a=True
        )
        self._workspace.ravel()[:: size + 1] *= JITTER
        factor, _ = lapack.dpotrf(covariance, lower=True, clean=False, overwrite_a=True)

        if signal_variogram is None:
            signal_variogram = variogram
        target_variogram = signal_variogram[self._origin_lag_indices[size:], None]
        cross_covariance = (
            target_variogram - signal_variogram.take(pair_indices[size:]) + origin_variogram[:size]
        )
        right_hand_sides = np.concatenate([self._right_hand_sides, cross_covariance])
        log_determinant = 2 * np.log(factor.diagonal()).cumsum()[self._last_indices]
        multiply = blas.dtrsm
        if len(right_hand_sides) > size:  # a product with L⁻¹ is then faster than a solve
            multiply, factor = blas.dtrmm, lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        whitened = multiply(1.0, factor, right_hand_sides.T, lower=True, overwrite_b=True).T
        values_end, indicators_end = self._value_row_count, len(self._right_hand_sides)
        innovations = whitened[:values_end].reshape(self._shape)
        innovations *= self._is_in_series
        gains = whitened[indicators_end:]
        mean = (innovations.reshape(-1, size) @ gains.T).reshape(*self._shape[:2], -1)
        variance = 2 * origin_variogram[size:] - (gains**2).cumsum(axis=1).T[self._last_indices]

        # Regressing on an indicator of each missing point is equivalent to omitting the point.
        for series, columns in self._missing_blocks:
            indicators = whitened[values_end:indicators_end][columns] * self._is_in_series[series]
            padding = np.eye(columns.shape[1]) * (columns < 0)[:, None]
            gram = indicators @ indicators.mT + padding
            innovation_products = indicators @ innovations[series].mT
            gain_products = indicators @ gains.T
            inverse_gram = np.linalg.inv(gram)
            coefficients = inverse_gram @ innovation_products
            mean[series] -= coefficients.mT @ gain_products
            variance[series] += (gain_products * (inverse_gram @ gain_products)).sum(axis=1)
            innovations[series] -= coefficients.mT @ indicators
            log_determinant[series] += np.linalg.slogdet(gram)[1]

        degrees_of_freedom = self.degrees_of_freedom[:, None]
        sum_of_squares = np.maximum(np.vecdot(innovations, innovations), 1e-40 * degrees_of_freedom)
        variance_factor, log_likelihood = compute_restricted_likelihood(
            sum_of_squares, log_determinant[:, None], degrees_of_freedom
        )
        scale = np.sqrt(variance_factor)[..., None] * np.sqrt(np.maximum(variance, 1e-12))[:, None]
        return ConditionalDistribution(mean, scale, log_likelihood)


def _iter_missing_blocks(is_missing: Array, point_count: int) -> Iterator[tuple[Array, Array]]:
    """Yield the indices of series with similar missing counts, and their missing columns.

    The columns are indices into `is_missing`, padded with −1.
    """
    missing_counts = is_missing.sum(axis=1)
    buckets = np.frexp(missing_counts**2)[1]
    for bucket in np.unique(buckets[missing_counts > 0]):
        members = np.flatnonzero(buckets == bucket)
        width = missing_counts[members].max()
        block_count = min(len(members) * width * point_count // BLOCK_SIZE + 1, len(members))
        for series in np.array_split(members, block_count):
            columns = np.argsort(~is_missing[series], axis=1, kind="stable")[:, :width]
            yield series, np.where(np.arange(width) < missing_counts[series, None], columns, -1)
