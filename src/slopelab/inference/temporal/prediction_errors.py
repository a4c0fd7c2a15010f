"""The prediction error of a regression at new dates, tabulated on a time grid for storage.

A new row's error is level(t) − z·δ + noise, where level is the latent Gaussian process and δ the
error of the whitened coefficients. The table holds their posterior means and covariances, averaged
over the kernels.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array, format_value
from slopelab.data.batch import as_column, to_scalar
from slopelab.forecasting.likelihood import compute_posterior_weights
from slopelab.inference.temporal.error_contrasts import ErrorContrasts
from slopelab.inference.temporal.kernels import (
    TIMELINE_CACHE_SIZE,
    flatten_kernel_axes,
    make_geometric_grid,
)
from slopelab.inference.temporal.residual_model import ResidualModel
from slopelab.inference.temporal.time_bins import Timeline
from slopelab.models.intervals.temporal import TemporalErrors

# Persistent series also have changing volatility, so however long the history is, the future
# variance is estimated with at most this many degrees of freedom.
VOLATILITY_DEGREES_OF_FREEDOM = 20
MIN_GAP_FRACTION = 1 / 30  # of the span
GAP_GRID_FRACTIONS = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])
HORIZON_RATIO = 1.6
MAX_HORIZON_SPANS = 300


class LatentPrior(NamedTuple):
    """The prior of the latent variables: the process on the grid days, then its bin means."""

    segment_boundaries: Array
    grid_days: Array
    bin_covariance: Array  # (length scales, latent variables, bins)
    contrast_covariance: Array  # (length scales, contrasts, latent variables)


def tabulate_temporal_errors(model: ResidualModel) -> TemporalErrors:
    """Tabulate the moments of the prediction error before, between and after the training dates."""
    timeline, kernel_grid = model.bins.timeline, model.contrasts.kernel_grid
    likelihoods = model.likelihoods
    weights = compute_posterior_weights(likelihoods.log_likelihood, kernel_grid.log_prior)
    prior = _build_latent_prior(model.contrasts)
    day_count, row_count = len(prior.grid_days), timeline.row_counts.sum()
    bin_loadings = model.bins.feature_sums / row_count
    mean, variance, covariance = _compute_posterior_moments(model, weights, prior, bin_loadings)

    # Noise affects the coefficients through the bin means and through within-bin variation.
    noise_variance = (weights * likelihoods.scale * kernel_grid.noise).sum(axis=(-2, -1))
    within_variance = model.within_bin_variance.value
    bin_noise = as_column(noise_variance * timeline.rows_per_date - within_variance, 2)
    bin_covariance = covariance[..., day_count:] + bin_loadings * bin_noise / timeline.row_counts
    coefficient_covariance = bin_covariance @ bin_loadings.mT
    identity = np.eye(bin_loadings.shape[-2])
    coefficient_covariance += as_column(within_variance / row_count, 2) * identity
    if model.season:  # it biases the coefficients by a known amount, and adds variance to new dates
        mean[..., day_count:] += model.season.bin_means
        noise_variance += model.season.variance
    batch_shape = mean.shape[:-1]
    row_variance = model.within_date_variance.value * (1 - 1 / timeline.rows_per_date)
    persistence = np.exp(-timeline.mean_gap / kernel_grid.length_scales)
    inverse_degrees = (
        1 / likelihoods.degrees_of_freedom + persistence[:, None] / VOLATILITY_DEGREES_OF_FREEDOM
    )
    return TemporalErrors(
        date_count=int(timeline.date_counts.sum()),
        autocorrelation=model.bins.autocorrelation,
        last_date=format_value(timeline.last_date),
        segment_boundaries=np.tile(prior.segment_boundaries, (*batch_shape, 1)),
        endpoint_features=(model.bins.feature_sums / timeline.row_counts)[..., [0, -1]],
        grid_days=np.tile(prior.grid_days, (*batch_shape, 1)),
        level_mean=mean[..., :day_count],
        level_variance=variance[..., :day_count] + as_column(noise_variance),
        cross_covariance=covariance[..., :day_count],
        coefficient_bias=np.matvec(bin_loadings, mean[..., day_count:]),
        coefficient_covariance=coefficient_covariance,
        degrees_of_freedom=to_scalar(1 / (weights * inverse_degrees).sum(axis=(-2, -1))),
        row_variance=to_scalar(row_variance),
        row_degrees_of_freedom=float(model.within_date_variance.degrees_of_freedom),
    )


@lru_cache(TIMELINE_CACHE_SIZE)
def _build_latent_prior(contrasts: ErrorContrasts) -> LatentPrior:
    kernel_grid = contrasts.kernel_grid
    boundaries, days = _build_time_grid(kernel_grid.timeline)
    bin_covariance = np.concatenate(
        [kernel_grid.compute_cross_covariance(days), kernel_grid.covariance], axis=1
    )
    contrast_covariance = contrasts.eigenbasis.weights.mT @ bin_covariance.mT
    return LatentPrior(boundaries, days, bin_covariance, contrast_covariance)


def _compute_posterior_moments(
    model: ResidualModel, weights: Array, prior: LatentPrior, bin_loadings: Array
) -> tuple[Array, Array, Array]:
    """Return the latent variables' means, variances and covariances with the coefficients.

    Given the contrasts c, each kernel has the mean gV⁻¹c and the covariance s·(K − gV⁻¹gᵀ). The
    mixture with these posterior `weights` adds the variance between the kernels' means.
    """
    g = prior.contrast_covariance
    if model.is_saturated:
        g = np.zeros_like(g)
    precisions = model.contrasts.eigenbasis.precisions
    weighted_scales = weights * model.likelihoods.scale
    _, latent_count, bin_count = prior.bin_covariance.shape
    kernel_weights = flatten_kernel_axes(weights)
    deviations = np.empty((*weights.shape, latent_count))
    for index, scale_covariance in enumerate(g):  # each product covers a whole batch
        weighted_values = model.contrast_values[..., index, None, :] * precisions[index]
        kernel_means = weighted_values.reshape(-1, len(scale_covariance)) @ scale_covariance
        deviations[..., index, :, :] = kernel_means.reshape(*weighted_values.shape[:-1], -1)
    deviations = deviations.reshape(*kernel_weights.shape, latent_count)
    mean = np.vecmat(kernel_weights, deviations)
    deviations -= mean[..., None, :]
    gains = flatten_kernel_axes(np.vecmat(weighted_scales, precisions))
    g = g.reshape(-1, latent_count)

    def sum_products(vectors: Array, multipliers: Array) -> Array:
        """Return Σ multiplier · (the loadings of a vector's bin means) ⊗ vector."""
        return bin_loadings @ vectors[..., -bin_count:].mT * multipliers[..., None, :] @ vectors

    prior_covariance = np.tensordot(weighted_scales.sum(axis=-1), prior.bin_covariance, 1)
    covariance = bin_loadings @ prior_covariance.mT
    covariance += sum_products(deviations, kernel_weights) - sum_products(g, gains)
    variance = np.vecmat(kernel_weights, np.square(deviations, out=deviations)) - gains @ g**2
    variance += weighted_scales.sum(axis=(-2, -1))[..., None]
    return mean, variance, covariance


def _build_time_grid(timeline: Timeline) -> tuple[Array, Array]:
    """Return the boundaries of the segments that have training dates, and a grid outside them."""
    min_gap = timeline.span * max(MIN_GAP_FRACTION, 2 / timeline.row_counts.sum())
    is_long = timeline.gaps > min_gap
    gap_starts, gap_ends = timeline.end[:-1][is_long], timeline.start[1:][is_long]
    # The data has no information on horizons shorter than its median gap.
    max_horizon = MAX_HORIZON_SPANS * timeline.span
    horizons = make_geometric_grid(timeline.median_gap, max_horizon, HORIZON_RATIO)
    gap_days = gap_starts[:, None] + (gap_ends - gap_starts)[:, None] * GAP_GRID_FRACTIONS
    days = np.concatenate([timeline.start[0] - horizons[::-1], gap_days.ravel(), horizons])
    boundaries = np.sort(np.concatenate([[timeline.start[0], 0.0], gap_starts, gap_ends]))
    return boundaries, days
