"""The Huber loss, whose derivative is bounded."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.quantiles import compute_weighted_quantile
from slopelab.models.losses.residual import NORMAL_MAD, Loss

HUBER_THRESHOLD = 1.345  # gives 95% efficiency relative to least squares under normal errors


@dataclass(frozen=True)
class Huber(Loss):
    """ℓ(r) = r²/2 for |r| ≤ δ, and δ·(|r| − δ/2) otherwise.

    Domain: any real y. Link: identity. δ = 1.345·s, where the scale s is the weighted median of |r|
    divided by 0.6745, and is estimated jointly with θ.
    """

    name: str = "huber"
    score = "Huber loss"
    uses_normal_quantiles = True

    def value(self, residuals: Array) -> Array:
        """Compute ℓ(r) for each residual."""
        psi = self.derivative(residuals)
        return psi * (residuals - psi / 2)

    def derivative(self, residuals: Array) -> Array:
        """Clip each residual to [−δ, δ]."""
        return residuals.clip(-self.linear_threshold, self.linear_threshold)

    def second_derivative(self, residuals: Array) -> Array:
        """Return 1 where |r| ≤ δ, and 0 elsewhere."""
        return (np.abs(residuals) <= self.linear_threshold).astype(float)

    def compute_influence(self, residuals: Array, rank: int) -> Array:
        """Compute ℓ′(r) / mean(ℓ″), with Huber's finite-sample correction."""
        inlier_fraction = self.second_derivative(residuals).mean()
        correction = 1 + rank / len(residuals) * (1 - inlier_fraction) / inlier_fraction
        return self.derivative(residuals) / inlier_fraction * correction

    @property
    def needs_scale(self) -> bool:
        """Whether the scale is still to be estimated."""
        return self.scale is None

    def estimate_scale(self, residuals: Array, weights: Array | None, min_scale: float) -> float:
        """Return the normalised median absolute residual, at least `min_scale`."""
        return max(
            compute_weighted_quantile(np.abs(residuals), 0.5, weights) / NORMAL_MAD, min_scale
        )

    def with_scale(self, scale: float) -> Huber:
        """Return the Huber loss with δ = 1.345 × `scale`."""
        return _ScaledHuber(scale=scale, linear_threshold=HUBER_THRESHOLD * scale)


@dataclass(frozen=True, kw_only=True)
class _ScaledHuber(Huber):
    """The Huber loss with a fixed scale."""

    name: str = "huber"
    scale: float
    linear_threshold: float
