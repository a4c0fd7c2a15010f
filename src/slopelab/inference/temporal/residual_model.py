"""A model of regression residuals: a Gaussian process, white noise and an optional season.

A short series cannot distinguish a stationary process from a random walk, so the kernels are
averaged by their REML likelihoods, as in the forecaster. All the algebra is on time bins, so its
cost does not depend on the number of rows or features.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import as_column, get_uniform, to_scalar
from slopelab.features.principal_axes import PrincipalAxes
from slopelab.forecasting.likelihood import compute_restricted_likelihood
from slopelab.inference.temporal.error_contrasts import (
    ErrorContrasts,
    build_difference_contrasts,
    build_residual_contrasts,
)
from slopelab.inference.temporal.kernels import IID_KERNEL_INDEX, KernelGrid, build_kernel_grid
from slopelab.inference.temporal.seasonality import SeasonalComponent, detect_seasonality
from slopelab.inference.temporal.time_bins import TimeBins

# The width of the uniform prior on log(between-date variance / within-date variance).
DATE_EFFECT_LOG_RANGE = 8.0
# A cap on the degrees of freedom within one bin, since its dates are correlated.
MAX_WITHIN_BIN_DEGREES = 3


class KernelLikelihoods(NamedTuple):
    """The REML fit of each kernel. Each array has shape (length scales, noise levels)."""

    scale: Array
    degrees_of_freedom: Array  # of the scale estimate
    log_likelihood: Array


class VarianceEstimate(NamedTuple):
    """A variance with its degrees of freedom."""

    value: float
    degrees_of_freedom: float


@dataclass(frozen=True)
class ResidualModel:
    """The fitted kernels and variance components of the residuals."""

    bins: TimeBins
    contrasts: ErrorContrasts
    contrast_values: Array  # (length scales, contrasts)
    likelihoods: KernelLikelihoods
    season: SeasonalComponent | None
    is_saturated: bool  # the regression interpolates every date's mean
    within_bin_variance: VarianceEstimate  # of rows around their bin's mean
    within_date_variance: VarianceEstimate  # of rows around their date's mean


def fit_residual_model(bins: TimeBins, axes: PrincipalAxes) -> ResidualModel | None:
    """Fit every kernel by REML. Return None if there is no error contrast to fit them to."""
    timeline = bins.timeline
    feature_sums = get_uniform(bins.feature_sums, 2)  # so a batch shares its factorisations
    rank = len(feature_sums)
    row_count = timeline.row_counts.sum()
    date_count = timeline.date_counts.sum()
    bin_count = len(timeline.row_counts)
    if date_count == 1:
        return None
    kernel_grid = build_kernel_grid(timeline)
    total_squares = 2 * axes.ols_half_mse * row_count
    min_squares = 1e-20 * total_squares

    contrasts = build_residual_contrasts(kernel_grid, feature_sums)
    bin_sums = bins.residual_sums
    is_saturated = not contrasts.count
    if is_saturated:
        if date_count == row_count:
            return None
        # All the variation between dates may then be due to shocks.
        contrasts = build_difference_contrasts(kernel_grid, contrasts.fitted_degrees_of_freedom)
        bin_sums = axes.whitened_ols_coefficients @ feature_sums + bin_sums
    contrast_values, likelihoods = _fit_between_bins(contrasts, bin_sums, min_squares / row_count)
    season = None
    if not is_saturated:
        kernel_squares = likelihoods.scale * contrasts.count
        max_likelihood = to_scalar(likelihoods.log_likelihood.max(axis=(-2, -1)))
        season = detect_seasonality(contrasts, bin_sums, kernel_squares, max_likelihood)
    if season:
        contrasts = season.contrasts
        contrast_values, likelihoods = _fit_between_bins(
            contrasts, bin_sums, min_squares / row_count
        )

    between_bin_squares = bins.residual_sums**2 @ (1 / timeline.row_counts)
    bin_degrees = max(row_count - bin_count - (rank - contrasts.fitted_degrees_of_freedom), 1.0)
    within_bin_squares = np.maximum(total_squares - between_bin_squares, 0.0)
    within_bin = VarianceEstimate(within_bin_squares / bin_degrees, bin_degrees)
    # The fraction of the within-bin degrees of freedom that the regression does not use.
    residual_fraction = min(bin_degrees / max(row_count - bin_count, 1), 1.0)
    if date_count > bin_count and not season:  # a season would be part of the within-bin variation
        date_squares = np.maximum(
            bins.between_date_sum_of_squares - between_bin_squares, min_squares
        )
        likelihoods = _update_within_bins(
            likelihoods, kernel_grid, date_squares / timeline.rows_per_date, residual_fraction
        )

    has_repeated_dates = row_count > date_count
    date_degrees = max((row_count - date_count) * residual_fraction, 1.0)
    within_date_squares = np.maximum(total_squares - bins.between_date_sum_of_squares, 0.0)
    within_date = VarianceEstimate(
        within_date_squares / date_degrees if has_repeated_dates else 0.0, date_degrees
    )

    iid_noise = kernel_grid.noise[IID_KERNEL_INDEX] * timeline.rows_per_date
    if has_repeated_dates:  # under white noise, the between- and within-date variances are equal
        between_date = VarianceEstimate(
            to_scalar(likelihoods.scale[IID_KERNEL_INDEX] * iid_noise),
            get_uniform(to_scalar(likelihoods.degrees_of_freedom[IID_KERNEL_INDEX])),
        )
        likelihoods.log_likelihood[IID_KERNEL_INDEX] += _compute_log_bayes_factor(
            between_date, within_date, 1e-30 * total_squares
        )
    if not season:
        likelihoods.scale[IID_KERNEL_INDEX] = total_squares / (row_count - rank) / iid_noise
        likelihoods.degrees_of_freedom[IID_KERNEL_INDEX] = row_count - rank
    return ResidualModel(
        bins, contrasts, contrast_values, likelihoods, season, is_saturated, within_bin, within_date
    )


def _fit_between_bins(
    contrasts: ErrorContrasts, bin_sums: Array, min_squares: float
) -> tuple[Array, KernelLikelihoods]:
    """Return the contrasts' values in each eigenbasis, and each kernel's REML fit to them."""
    eigenbasis = contrasts.eigenbasis
    contrast_values = (bin_sums @ eigenbasis.projection).swapaxes(0, -2)
    squares = np.matvec(eigenbasis.precisions, contrast_values**2) + as_column(min_squares, 2)
    scale, log_likelihood = compute_restricted_likelihood(
        squares, eigenbasis.log_determinant, contrasts.count
    )
    degrees_of_freedom = np.full(scale.shape, float(contrasts.count))
    return contrast_values, KernelLikelihoods(scale, degrees_of_freedom, log_likelihood)


def _update_within_bins(
    between: KernelLikelihoods, kernel_grid: KernelGrid, squares: float, residual_fraction: float
) -> KernelLikelihoods:
    """Update the between-bin fit with the dates' sum of `squares` within their bins.

    E[squares] = scale · (the process's within-bin variation + the noise).
    """
    timeline, noise = kernel_grid.timeline, kernel_grid.noise
    degrees = between.degrees_of_freedom
    within_degrees = timeline.date_counts.sum() - len(timeline.row_counts)
    bin_variances = np.einsum("tkk->tk", kernel_grid.covariance)
    process_squares = (1 - bin_variances) @ timeline.row_counts / timeline.rows_per_date
    expected = (process_squares[:, None] + noise * within_degrees) * residual_fraction

    def pool_scale(added_degrees: Array | float) -> Array:
        pooled_squares = between.scale * degrees + added_degrees * as_column(squares, 2) / expected
        return pooled_squares / (degrees + added_degrees)

    capped_degrees = np.minimum(timeline.date_counts - 1, MAX_WITHIN_BIN_DEGREES).sum()
    capped_degrees = capped_degrees * residual_fraction
    scale = pool_scale(capped_degrees)
    log_likelihood = between.log_likelihood - degrees * np.log(scale / between.scale) / 2
    log_likelihood -= capped_degrees * np.log(scale * expected) / 2
    # Every date informs the scale of white noise, but recent dates best inform a persistent one.
    is_short = kernel_grid.length_scales < 2 * timeline.mean_gap
    independent_squares = noise * within_degrees + (process_squares * is_short)[:, None]
    independent_fraction = independent_squares * residual_fraction / expected
    effective_degrees = within_degrees * residual_fraction * independent_fraction**2
    return KernelLikelihoods(
        pool_scale(effective_degrees), degrees + effective_degrees, log_likelihood
    )


def _compute_log_bayes_factor(
    first: VarianceEstimate, second: VarianceEstimate, min_variance: float
) -> float:
    """Return the log Bayes factor for the hypothesis that both estimate the same variance."""
    gamma_shape = 0.5 / (1 / first.degrees_of_freedom + 1 / second.degrees_of_freedom)
    ratio = first.value / (second.value + min_variance)
    return (
        math.log(DATE_EFFECT_LOG_RANGE)
        + gamma_shape * (np.log(gamma_shape * ratio) - ratio)
        - math.lgamma(gamma_shape)
    )
