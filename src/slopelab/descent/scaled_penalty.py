"""A penalty expressed in the scaled coordinates of a descent."""

from functools import cached_property

import numpy as np

from slopelab.data.arrays import Array
from slopelab.errors import SlopelabError
from slopelab.features.design import Design
from slopelab.models.penalties import Penalty


class ScaledPenalty:
    """The penalty ½‖Rθ‖² + Σ thresholdsⱼ·|θⱼ| on scaled coefficients θ."""

    def __init__(self, penalty: Penalty, design: Design) -> None:
        self.l1, self.l2 = penalty.l1, penalty.l2
        self._design = design
        self._is_whitened = design.scaling.whitening is not None
        if self.l1 and self._is_whitened:
            raise SlopelabError(
                f"penalty={penalty.name} is incompatible with scaling=whiten. Use scaling=auto."
            )

    @cached_property
    def thresholds(self) -> Array:
        """The L1 weight of each coefficient, which is 0 for the intercept."""
        return self.l1 * self._design.standardised_slope_scales

    @cached_property
    def ridge_diagonal(self) -> Array:
        """The diagonal of RᵀR, which is all of it unless the features are whitened."""
        return self.l2 * self._design.standardised_slope_scales**2

    @cached_property
    def ridge_factor(self) -> Array:
        """R, of shape (n_features, n_coefficients), or with no rows if `l2` is 0."""
        coefficient_count = len(self._design.axes.standard_deviation) + 1
        if not self.l2:
            return np.zeros((0, coefficient_count))
        slopes = self._design.scaling.unscale_slopes(np.eye(coefficient_count))
        return self.l2**0.5 * (slopes * self._design.axes.standard_deviation).T

    def compute_ridge_hessian(self) -> Array:
        """Return RᵀR."""
        if self._is_whitened:
            return self.ridge_factor.T @ self.ridge_factor
        return np.diag(self.ridge_diagonal)

    def compute_ridge_gradient(self, theta: Array) -> Array:
        """Return RᵀRθ along the last axis of `theta`."""
        if self._is_whitened:
            return theta @ self.ridge_factor.T @ self.ridge_factor
        return self.ridge_diagonal * theta

    def evaluate(self, theta: Array) -> Array:
        """Return the penalty along the last axis of `theta`."""
        ridge_term = np.vecdot(theta, self.compute_ridge_gradient(theta)) / 2
        return ridge_term + np.abs(theta) @ self.thresholds

    def apply_proximal(self, theta: Array, alpha: float | Array) -> Array:
        """Soft-threshold `theta` after a gradient step of size `alpha`, if `l1` is nonzero."""
        return soft_threshold(theta, alpha * self.thresholds) if self.l1 else theta


def soft_threshold(values: Array, threshold: Array | float) -> Array:
    """Return sign(values) · max(|values| − threshold, 0)."""
    return values - np.minimum(np.maximum(values, -threshold), threshold)


def compute_min_norm_subgradient(theta: Array, gradient: Array, thresholds: Array) -> Array:
    """Return the minimum-norm subgradient of J, which is 0 exactly at the optimum.

    `gradient` is the gradient of J without the L1 term Σ thresholdsⱼ·|θⱼ|.
    """
    return np.where(
        theta, gradient + thresholds * np.sign(theta), soft_threshold(gradient, thresholds)
    )
