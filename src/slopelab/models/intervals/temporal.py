"""Prediction intervals under serially correlated errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array, compute_elapsed_days
from slopelab.data.batch import any_member, as_column, get_uniform
from slopelab.models.intervals.student_t import compute_biased_half_width, compute_t_critical_value


@dataclass(frozen=True)
class TemporalErrors:
    """The moments of the prediction error under a Gaussian-process model of the residuals.

    Times are in days from `last_date`. z denotes whitened features, with one column per row.

    Attributes
    ----------
    date_count : int
        The number of distinct training dates.
    segment_boundaries : ndarray
        The times of the first date, both ends of each long gap, and the last date.
    endpoint_features : ndarray of shape (rank, 2)
        z on the first and the last date.
    grid_days : ndarray of shape (n_times,)
        The times between which the next three attributes are interpolated linearly.
    level_mean, level_variance : ndarray of shape (n_times,)
        The moments of the residual process. The variance includes the noise of a date's mean.
    cross_covariance : ndarray of shape (rank, n_times)
        The covariance of the residual process with the whitened coefficients.
    coefficient_bias, coefficient_covariance : ndarray
        The mean and covariance of the error in the whitened coefficients.
    row_variance : float
        The variance of one row around the mean of its date.
    """

    date_count: int
    autocorrelation: float
    last_date: str
    segment_boundaries: Array
    endpoint_features: Array
    grid_days: Array
    level_mean: Array
    level_variance: Array
    cross_covariance: Array
    coefficient_bias: Array
    coefficient_covariance: Array
    degrees_of_freedom: float
    row_variance: float
    row_degrees_of_freedom: float

    def compute_half_width(
        self,
        compute_classical_half_width: Callable[[Array, Array], Array],
        z: Array,
        bias: Array,
        dates: Array,
        level: float,
    ) -> Array:
        """Return the interval's half-width at each of `dates`.

        The classical half-width, a function of z and the bias, applies within the training dates.
        In long gaps and outside the training range, correlated errors accumulate.
        """
        days = compute_elapsed_days(np.datetime64(self.last_date), dates)
        boundaries = get_uniform(self.segment_boundaries, 1)
        is_outside = (days < boundaries[0]) | (days > 0)
        half_width = np.empty(bias.shape)
        if not is_outside.all():
            half_width = compute_classical_half_width(z, bias)
            boundary_index = np.searchsorted(boundaries, days)
            next_boundary = boundaries.take(boundary_index, mode="clip")
            is_in_gap = (boundary_index % 2 == 0) & (days < next_boundary) & ~is_outside
            if is_in_gap.any():
                gap_half_width = self._compute_correlated_half_width(
                    z[..., is_in_gap], bias[..., is_in_gap], days[is_in_gap], level
                )
                half_width[..., is_in_gap] = np.maximum(half_width[..., is_in_gap], gap_half_width)
        if is_outside.any():
            outside = slice(None) if is_outside.all() else np.flatnonzero(is_outside)
            margin = self._compute_monotonicity_margin(days[outside], level)
            half_width[..., outside] = margin + self._compute_correlated_half_width(
                z[..., outside], bias[..., outside], days[outside], level
            )
        return half_width

    def compute_moments(self, z: Array, days: Array) -> tuple[Array, Array]:
        """Return the mean and variance of the error in predicting the mean of a date's rows."""
        level_moments = self.level_mean[..., None, :], self.level_variance[..., None, :]
        table = np.concatenate([*level_moments, self.cross_covariance], axis=-2)
        values = _interpolate(days, get_uniform(self.grid_days, 1), table)
        product = self.coefficient_covariance @ z
        product -= 2 * values[..., 2:, :]
        variance = np.einsum("...ij,...ij->...j", product, z)
        variance += values[..., 1, :]
        mean = values[..., 0, :] - np.vecmat(self.coefficient_bias, z)
        return mean, np.maximum(variance, 0, out=variance)

    def _compute_correlated_half_width(
        self, z: Array, bias: Array | float, days: Array, level: float
    ) -> Array:
        mean, variance = self.compute_moments(z, days)
        # There may be many rows but few dates, so each variance has its own degrees of freedom.
        if any_member(self.row_variance):
            row_critical_value = compute_t_critical_value(self.row_degrees_of_freedom, level)
            ratio = row_critical_value / compute_t_critical_value(self.degrees_of_freedom, level)
            variance += as_column(self.row_variance * ratio**2)
        return compute_biased_half_width(mean + bias, variance, self.degrees_of_freedom, level)

    def _compute_monotonicity_margin(self, requested_days: Array, level: float) -> Array:
        """Return the margin that makes the half-width nondecreasing in the horizon.

        Without it, the interval could narrow as the effect of a large last residual decays.
        """
        grid_days = get_uniform(self.grid_days, 1)
        grid_size = len(grid_days)
        days = np.interp(np.arange(16 * grid_size - 15) / 16, np.arange(grid_size), grid_days)
        days = days[(days < get_uniform(self.segment_boundaries, 1)[0]) | (days > 0)]
        # Only the times between the training range and the farthest requested time matter.
        first, last = days.searchsorted(
            [min(requested_days.min(), 0), max(requested_days.max(), 0)]
        )
        days = days[max(first - 1, 0) : last + 1]
        is_future = days > 0
        if len(days) == 2 and is_future.sum() == 1:  # the nearest time on each side has no margin
            return np.zeros(len(requested_days))
        half_widths = self._compute_correlated_half_width(
            self.endpoint_features[..., is_future.astype(int)], 0.0, days, level
        )
        running_maxima = (
            np.maximum.accumulate(half_widths[..., ~is_future][..., ::-1], axis=-1)[..., ::-1],
            np.maximum.accumulate(half_widths[..., is_future], axis=-1),
        )
        margins = np.concatenate(running_maxima, axis=-1) - half_widths
        return _interpolate(requested_days, days, margins)


def _interpolate(x: Array, grid: Array, table: Array) -> Array:
    """Return `np.interp(x, grid, row)` for each row along the last axis of `table`."""
    positions = np.interp(x, grid, np.arange(len(grid)))
    indices = positions.astype(np.intp)
    values = np.diff(table, append=table[..., -1:]).take(indices, axis=-1)
    values *= positions - indices
    values += table.take(indices, axis=-1)
    return values
