"""The covariance that allows for serial correlation."""

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import as_column
from slopelab.features.principal_axes import Whitener
from slopelab.forecasting.likelihood import compute_posterior_weights
from slopelab.inference.covariance import Covariance, Variances
from slopelab.inference.temporal.kernels import IID_KERNEL_INDEX, flatten_kernel_axes
from slopelab.inference.temporal.residual_model import ResidualModel
from slopelab.models.intervals.standard_errors import SERIAL_CORRELATION_METHOD

# The forecasting prior favours a random walk to be conservative. A test of a slope should not.
STATIONARY_PRIOR_FACTOR = 0.5
RANDOM_WALK_PRIOR_FACTOR = 0.06
# The fraction of the variance between kernels that reduces the degrees of freedom.
BETWEEN_KERNEL_VARIANCE_WEIGHT = 0.5
# That variance has bounded support, so Student's t with very few degrees of freedom overstates its
# tail. A shorter series needs that margin to cover a random walk.
MIN_DEGREES_BY_DATES = [15, 30], [1, 3]


class TemporalCovariance(Covariance):
    """The covariance under a Gaussian-process `model` of the residuals."""

    method = SERIAL_CORRELATION_METHOD

    def __init__(self, model: ResidualModel, whitener: Whitener) -> None:
        self.whitener = whitener
        self._model = model

    def compute_matrix(self, directions: Array) -> Array:
        """Compute the posterior mean of the covariance matrix of `directions`."""
        model = self._model
        timeline, kernel_grid = model.bins.timeline, model.contrasts.kernel_grid
        row_count = timeline.row_counts.sum()
        loadings = directions @ model.bins.feature_sums / row_count
        scales = _compute_kernel_weights(model) * model.likelihoods.scale
        process = np.tensordot(scales.sum(axis=-1), kernel_grid.covariance, 1)
        if self.whitener.has_intercept:
            process -= process[..., :1, -1:].copy()
        between = loadings / timeline.row_counts @ loadings.mT
        within = directions @ directions.mT / row_count - between
        noise = (scales * kernel_grid.noise).sum(axis=(-2, -1)) * timeline.rows_per_date
        return (
            loadings @ process @ loadings.mT
            + as_column(noise, 2) * between
            + as_column(model.within_bin_variance.value, 2) * within
        )

    def compute_variances(self, directions: Array, ratios: Array | None = None) -> Variances:
        """Compute the variance of each of `directions`.

        `ratios`, of shape (n_contrasts,), are the factors by which heteroskedasticity changes them.
        """
        return _compute_variances(self._model, directions, self.whitener.has_intercept, ratios)


def _compute_kernel_weights(model: ResidualModel) -> Array:
    """Compute the posterior weights, of shape (length scales, noise levels)."""
    log_prior = model.contrasts.kernel_grid.log_prior.copy()
    log_prior[1:-1] += np.log(STATIONARY_PRIOR_FACTOR)
    log_prior[-1] += np.log(RANDOM_WALK_PRIOR_FACTOR)
    return compute_posterior_weights(model.likelihoods.log_likelihood, log_prior)


def _compute_variances(
    model: ResidualModel, coefficient_map: Array, has_intercept: bool, ratios: Array | None
) -> Variances:
    """Compute each coefficient's variance under each kernel, and its posterior geometric mean.

    `coefficient_map`, of shape (coefficients, rank), maps whitened coefficients to reported ones.
    """
    timeline, kernel_grid = model.bins.timeline, model.contrasts.kernel_grid
    likelihoods = model.likelihoods
    row_count = timeline.row_counts.sum()
    loadings = coefficient_map @ model.bins.feature_sums / row_count  # (coefficients, bins)
    # The arrays below have the axes (coefficients, length scales) and then noise levels.
    process_variance = np.stack(
        [np.vecdot(loadings @ covariance, loadings) for covariance in kernel_grid.covariance], -1
    )
    if has_intercept:
        # A random walk has no mean, so count only its variation over the training dates.
        process_variance -= kernel_grid.covariance[:, 0, -1] * loadings.sum(-1, keepdims=True) ** 2
    between_weight = loadings**2 @ (1 / timeline.row_counts)
    noise = kernel_grid.noise * timeline.rows_per_date * between_weight[..., None, None]
    scale = likelihoods.scale[..., None, :, :]
    scale_degrees = likelihoods.degrees_of_freedom[..., None, :, :]
    between = scale * (np.maximum(process_variance, 0)[..., None] + noise)

    within_weight = np.maximum((coefficient_map**2).sum(axis=-1) / row_count - between_weight, 0)
    within, within_degrees = _compute_within_bin_variance(model, coefficient_map, within_weight)
    if ratios is not None:
        # An estimate that is clustered by bin already includes the heteroskedasticity. Below a
        # ratio of 1 it also includes noise that the between-bin part cancels.
        clustered = np.where(ratios > 1, within / ratios, 0)
        within = np.maximum(clustered, as_column(model.within_bin_variance.value) * within_weight)
    seasonal_bias = np.matvec(loadings, model.season.bin_means) if model.season else 0.0
    variance = between + (within + seasonal_bias**2 + 1e-300)[..., None, None]
    inverse_degrees = (between / variance) ** 2 / scale_degrees
    inverse_degrees += (within[..., None, None] / variance) ** 2 / within_degrees
    if not model.season:  # the white-noise kernel gives the classical standard errors
        iid_noise = kernel_grid.noise[IID_KERNEL_INDEX] * timeline.rows_per_date
        iid_variance = scale[IID_KERNEL_INDEX] * iid_noise
        variance[IID_KERNEL_INDEX] = iid_variance * (between_weight + within_weight) + 1e-300
        inverse_degrees[IID_KERNEL_INDEX] = 1 / scale_degrees[IID_KERNEL_INDEX]

    weights = flatten_kernel_axes(_compute_kernel_weights(model))
    log_variance = flatten_kernel_axes(np.log(variance))
    mean_log_variance = np.matvec(log_variance, weights)
    # The log of a variance estimate with ν degrees of freedom has a variance of about 2/ν.
    sampling = np.matvec(flatten_kernel_axes(inverse_degrees), weights)
    log_spread = np.matvec((log_variance - mean_log_variance[..., None]) ** 2, weights)
    spread = BETWEEN_KERNEL_VARIANCE_WEIGHT * log_spread / 2
    min_degrees = np.interp(timeline.date_counts.sum(), *MIN_DEGREES_BY_DATES)
    total = np.maximum(sampling, np.minimum(sampling + spread, 1 / min_degrees))
    values = np.exp(mean_log_variance) * (1 if ratios is None else ratios)
    return Variances(values, 1 / total.clip(1 / row_count, 1))


def _compute_within_bin_variance(
    model: ResidualModel, coefficient_map: Array, within_weight: Array
) -> tuple[Array, float]:
    """Return the variance due to the features' within-bin variation, and its degrees of freedom."""
    bins, within_bin = model.bins, model.within_bin_variance
    if bins.timeline.date_counts.max() == 1:
        return as_column(within_bin.value) * within_weight, within_bin.degrees_of_freedom
    # Features and residuals may both be correlated within a bin, so cluster by bin.
    row_counts = bins.timeline.row_counts
    residual_means = bins.residual_sums[..., None, :] / row_counts
    centred_scores = bins.score_sums - bins.feature_sums * residual_means
    scores = coefficient_map @ centred_scores / row_counts.sum()
    bin_degrees = row_counts - 1
    variance = (scores**2).sum(axis=-1) * bin_degrees.sum() / within_bin.degrees_of_freedom
    return variance, float(bin_degrees.sum() ** 2 / (bin_degrees @ bin_degrees))
