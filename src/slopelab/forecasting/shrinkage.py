"""Empirical Bayes shrinkage of the regressors' effects, within their range and beyond it."""

import numpy as np

from slopelab.data.arrays import Array

MIN_EXTRAPOLATION_Z = 3  # an extrapolated effect needs this many standard errors to be large
# Standard deviations of an extrapolated effect that the data does not determine, relative to y.
POINT_PRIOR_SCALE, INTERVAL_PRIOR_SCALE = 0.15, 0.4


def shrink_coefficients(beta: Array, covariance: Array, is_shrunk: Array) -> Array:
    """Return the posterior mean of β under a prior N(0, β²) on each coefficient in `is_shrunk`.

    An uncorrelated coefficient is multiplied by z²/(z² + 1). Correlated ones compensate for each
    other, which preserves a joint effect that the data supports.
    """
    marginal_covariance = covariance[np.ix_(is_shrunk, is_shrunk)] + np.diag(beta[is_shrunk] ** 2)
    correction = np.linalg.lstsq(marginal_covariance, beta[is_shrunk])[0]
    return beta - covariance[:, is_shrunk] @ correction


def compute_extrapolation_weights(
    effect: Array, variance: Array, distance: Array, y_scale: float
) -> tuple[Array, Array]:
    """Return the factors for an extrapolated `effect` and for its standard error, from 0 to 1.

    Extrapolation multiplies an estimate's error without limit, so the prior is on the effect at
    the future value and not on the slope. It is wide only if the effect is clearly significant,
    at a threshold that grows with `distance` from the training range, in widths of that range.
    """
    prior_variance = np.maximum(
        effect**2 - MIN_EXTRAPOLATION_Z**2 * (1 + distance) * variance,
        np.minimum(effect**2, (POINT_PRIOR_SCALE * y_scale) ** 2),
    )
    interval_prior_variance = prior_variance + (INTERVAL_PRIOR_SCALE * y_scale) ** 2
    return (
        prior_variance / np.maximum(prior_variance + variance, np.finfo(float).tiny),
        np.sqrt(interval_prior_variance / (interval_prior_variance + variance)),
    )
