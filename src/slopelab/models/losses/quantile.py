"""The pinball loss, for quantile regression."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.quantiles import compute_weighted_quantile
from slopelab.models.losses.residual import Loss
from slopelab.settings.validation import declare_setting, make_number_constraint


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss: ℓ(r) = q·|r| for r < 0, and (1 − q)·|r| for r > 0.

    Domain: any real y. Link: identity. The prediction estimates the q-quantile of y given x.
    """

    name: str = "quantile"
    quantile: float = declare_setting(
        0.5, make_number_constraint("between 0 and 1", lambda value: 0 < value < 1)
    )
    score = "pinball loss"
    null_model_name = "overall quantile"
    is_nonsmooth = True
    linear_threshold = 0.0

    def value(self, residuals: Array) -> Array:
        """Compute ℓ(r) for each residual."""
        return residuals * self.derivative(residuals)

    def derivative(self, residuals: Array) -> Array:
        """Return the subgradient 1 − q where r > 0, and −q elsewhere."""
        return (residuals > 0) - self.quantile

    def fit_intercept_only(
        self, y: Array, weights: Array | None, offset: Array | float = 0.0
    ) -> float:
        """Return the weighted q-quantile of y − offset."""
        return compute_weighted_quantile(y - offset, self.quantile, weights)

    def compute_influence(self, residuals: Array, rank: int) -> Array:
        """Compute ψ / f(0) for the residual density f, with ψ rescaled to variance q(1 − q)."""
        q = self.quantile
        psi = self.derivative(residuals)
        psi = psi - psi.mean()
        sparsity = self._estimate_sparsity(residuals, rank)
        return psi * sparsity * (q * (1 - q) / (np.mean(psi**2) or 1)) ** 0.5

    def second_derivative(self, residuals: Array) -> Array:
        """Return a Gaussian kernel with Silverman's bandwidth, whose mean estimates f(0)."""
        scale = np.ptp(np.quantile(residuals, [0.25, 0.75])) / 1.349 or np.abs(residuals).max()
        bandwidth = 0.9 * scale * len(residuals) ** -0.2
        return np.exp(-((residuals / bandwidth).clip(-30, 30) ** 2) / 2) / (
            bandwidth * np.sqrt(2 * np.pi)
        )

    def _estimate_sparsity(self, residuals: Array, rank: int) -> float:
        """Estimate 1 / f(0) as a difference quotient of quantiles, with Hall–Sheather bandwidth."""
        normal, q = NormalDist(), self.quantile
        z = normal.inv_cdf(q)
        bandwidth = (1.5 * 1.96**2 * normal.pdf(z) ** 2 / (2 * z * z + 1) / len(residuals)) ** (
            1 / 3
        )
        probabilities = np.clip([q - bandwidth, q + bandwidth], 0, 1)
        # The fit interpolates `rank` rows, whose zero residuals would bias the estimate.
        nonzero_residuals = residuals[np.argpartition(np.abs(residuals), rank)[rank:]]
        return float(np.ptp(np.quantile(-nonzero_residuals, probabilities)) / np.ptp(probabilities))
