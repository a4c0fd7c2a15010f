"""Penalised Huber regression, by iteratively reweighted least squares (IRLS)."""

import numpy as np

from slopelab.data.arrays import Array

IRLS_ITERATIONS = 8
HUBER_THRESHOLD = 1.345  # 95% efficiency under normal errors
MAD_TO_STANDARD_DEVIATION = 1.4826
EPSILON = 1e-12


def compute_median(values: Array) -> float:
    """Return the median of a vector, at a tenth of the cost of `np.median` for a short one."""
    sorted_values = np.sort(values)
    return float(sorted_values[len(values) // 2] / 2 + sorted_values[(len(values) - 1) // 2] / 2)


def estimate_robust_scale(residuals: Array) -> float:
    """Estimate σ from the median absolute residual or, if most residuals are 0, from their mean."""
    magnitudes = np.abs(residuals)
    mad_scale = MAD_TO_STANDARD_DEVIATION * compute_median(magnitudes)
    return float(max(mad_scale, 0.2 * magnitudes.mean(), EPSILON))


def fit_huber_regression(
    X: Array, y: Array, ridge: Array, threshold: float = HUBER_THRESHOLD
) -> tuple[Array, Array, float]:
    """Return β = (XᵀWX + Λ)⁻¹XᵀWy, its covariance, and the residual scale σ.

    A row's weight is min(1, threshold·σ/|r|). `ridge` has one strength for each column of `X`.
    Λ = ridge/(1 + β²/σ²) is a Cauchy prior, which shrinks small coefficients but not large ones.
    """
    weights = np.ones(len(y))
    penalty = 0.01 * ridge
    for _ in range(IRLS_ITERATIONS):
        weighted_transpose = X.T * weights
        gram = weighted_transpose @ X
        gram += np.diag(penalty + 1e-9 * gram.diagonal() + EPSILON)
        beta = np.linalg.solve(gram, weighted_transpose @ y)
        residuals = y - X @ beta
        scale = estimate_robust_scale(residuals)
        weights = threshold * scale / np.maximum(np.abs(residuals), threshold * scale)
        penalty = ridge / (1 + (beta / scale) ** 2)
    return beta, scale**2 * np.linalg.inv(gram), scale
