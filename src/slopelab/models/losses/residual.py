"""Losses that depend only on the residual r = η − y."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.quantiles import compute_weighted_quantile
from slopelab.models.families import FittedValues
from slopelab.models.losses.base import LinkLoss, WorkingResponse

NORMAL_MAD = 0.6744897501960817  # the median of |r| for a standard normal r
GROSS_OUTLIER_THRESHOLD = 7  # robust standard deviations
# Where ℓ is linear a Newton step is unbounded, so ψ′ is at least this fraction of the secant ψ/r.
MIN_CURVATURE_RATIO = 1e-3


class Loss(LinkLoss):
    """Base class of convex, continuously differentiable losses ℓ(r) of the residual r = η − y.

    Domain: any real y. Link: identity. A subclass implements `value` and `derivative`.

    Attributes
    ----------
    curvature : float, default=1.0
        The maximum of ℓ″, which determines the stable α.

    Examples
    --------
    >>> import numpy as np
    >>> import slopelab
    >>> class LogCosh(Loss):
    ...     def value(self, residuals):
    ...         return np.logaddexp(residuals, -residuals) - np.log(2)
    ...
    ...     def derivative(self, residuals):
    ...         return np.tanh(residuals)
    >>> result = slopelab.fit([0, 0, 1, 1], [1, 3, 5, 7], loss=LogCosh())
    >>> result.theta.round(6).tolist()
    [2.0, 4.0]
    """

    uses_normal_quantiles = False

    @abstractmethod
    def value(self, residuals: Array) -> Array:
        """Compute the loss ℓ(r) of each row.

        Parameters
        ----------
        residuals : ndarray of shape (n_rows,)
            The prediction minus y, in y's units.

        Returns
        -------
        ndarray of shape (n_rows,)
            Without sample weights, which the caller applies.
        """

    @abstractmethod
    def derivative(self, residuals: Array) -> Array:
        """Compute ℓ′(r) for each row. The shapes are those of `value`."""

    def loss(self, eta: Array, y: Array) -> Array:
        """Compute ℓ(η − y) for each row."""
        return self.value(eta - y)

    def gradient(self, eta: Array, y: Array) -> Array:
        """Compute ℓ′(η − y) for each row."""
        return self.derivative(eta - y)

    def hessian(self, eta: Array, y: Array) -> Array:
        """Compute ℓ″(η − y) for each row, with a lower bound where ℓ is linear."""
        r = eta - y
        secant = np.divide(self.derivative(r), r, out=np.zeros(len(r)), where=r != 0)
        return np.maximum(self.second_derivative(r), MIN_CURVATURE_RATIO * secant)

    def second_derivative(self, residuals: Array) -> Array:
        """Compute ℓ″(r) for each row, by default as a central difference of `derivative`."""
        step = 1e-3 * np.median(np.abs(residuals)) or 1e-9
        return (self.derivative(residuals + step) - self.derivative(residuals - step)) / (2 * step)

    def compute_influence(self, residuals: Array, rank: int) -> Array:
        """Compute the pseudo-residuals ℓ′(r) / mean(ℓ″) of a fit with `rank` coefficients."""
        return self.derivative(residuals) / self.second_derivative(residuals).mean()

    def compute_working_response(self, fitted: FittedValues) -> WorkingResponse | str:
        """Return η minus the pseudo-residuals, or the reason why there are no standard errors."""
        if fitted.weights is not None:
            return f"for loss={self.name} with weights"
        if len(fitted.y) < fitted.rank + 4:
            return f"for loss={self.name} with too few rows"
        residuals = fitted.eta - fitted.y
        with np.errstate(all="ignore"):
            influence = self.compute_influence(residuals, fitted.rank)
        if not np.isfinite(influence).all():
            return f"since loss={self.name} does not curve where the descent ended"
        if np.abs(influence).max() < fitted.resolution < np.abs(residuals).max():
            return "since the fit passes exactly through most of the rows near it"
        return WorkingResponse(fitted.eta - influence, None)

    def compute_interval_response(self, fitted: FittedValues) -> WorkingResponse | None:
        """Return y with gross outliers set to the median residual, or None if there are none.

        The other residuals are inflated to preserve their variance. At most a tenth of the rows
        count as outliers, because an interval must cover frequent large errors.
        """
        residuals, weights = fitted.y - fitted.eta, fitted.weights
        centre = compute_weighted_quantile(residuals, 0.5, weights)
        deviations = np.abs(residuals - centre)
        median_deviation = compute_weighted_quantile(deviations, 0.5, weights)
        upper_decile = compute_weighted_quantile(
            deviations, 0.9 - 1 / (len(deviations) + 2), weights
        )
        threshold = max(
            GROSS_OUTLIER_THRESHOLD * median_deviation / NORMAL_MAD,
            fitted.resolution,
            3 * upper_decile,
        )
        is_inlier = deviations <= threshold
        if is_inlier.all():
            return None
        inflation = is_inlier / np.sqrt(np.average(is_inlier, weights=weights))
        return WorkingResponse(fitted.eta + centre + (residuals - centre) * inflation, weights)

    def _compute_row_curvatures(self, fitted: FittedValues, residual_scales: Array | None) -> Array:
        """Return the expected ℓ″ at each row's residual scale.

        The observed ℓ″ would understate the variance due to a single high-leverage row.
        """
        assert residual_scales is not None
        standardised_quantiles = np.quantile(
            (fitted.eta - fitted.y) / residual_scales, np.linspace(0.001, 0.999, 500)
        )
        grid = np.geomspace(residual_scales.min(), residual_scales.max(), 30)
        means = np.array(
            [self.second_derivative(scale * standardised_quantiles).mean() for scale in grid]
        )
        return np.interp(residual_scales, grid, np.maximum(means, 1e-6 * means.max()))

    def _bracket_intercept(self, y: Array) -> tuple[float, float]:
        return float(y.min()), float(y.max())


@dataclass(frozen=True)
class Squared(Loss):
    """Half the squared error, ℓ(r) = r²/2. It is fitted from sufficient statistics.

    Domain: any real y. Link: identity.
    """

    name: str = "squared"
    score = "cost"
    null_model_name = "mean"

    def value(self, residuals: Array) -> Array:
        """Compute r²/2 for each residual."""
        return residuals**2 / 2

    def derivative(self, residuals: Array) -> Array:
        """Return the residuals."""
        return residuals


SQUARED = Squared()
