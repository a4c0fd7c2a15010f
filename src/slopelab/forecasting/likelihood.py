"""Restricted maximum likelihood (REML), and the posterior weights of covariance models."""

import numpy as np

from slopelab.data.arrays import Array

# The gain in log-likelihood above which a season counts as detected.
SEASON_LIKELIHOOD_THRESHOLD = 4


def compute_restricted_likelihood(
    sum_of_squares: Array, log_determinant: Array, degrees_of_freedom: Array | float
) -> tuple[Array, Array]:
    """Return the REML estimate of the variance s, and the profile log-likelihood ℓ.

    For ν error contrasts c with covariance s·V, `sum_of_squares` is cᵀV⁻¹c and `log_determinant`
    is log|V|. Then s = cᵀV⁻¹c/ν, and ℓ = −(ν log s + log|V|)/2 up to a constant.
    """
    variance = np.maximum(sum_of_squares / degrees_of_freedom, np.finfo(float).tiny)
    return variance, -(degrees_of_freedom * np.log(variance) + log_determinant) / 2


def compute_posterior_weights(log_likelihood: Array, log_prior: Array, power: float = 1) -> Array:
    """Return w ∝ prior · likelihood^power, normalised over the last two axes."""
    log_posterior = power * log_likelihood + log_prior
    weights = np.exp(log_posterior - log_posterior.max(axis=(-2, -1), keepdims=True))
    return weights / weights.sum(axis=(-2, -1), keepdims=True)
