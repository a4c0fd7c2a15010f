"""The base class of losses ℓ(η, y), where η is the linear predictor."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.rows import Rows
from slopelab.features.links import IDENTITY
from slopelab.features.links import LINKS as LINKS
from slopelab.models.families import Family, QuasiFamily
from slopelab.models.families import FittedValues as FittedValues
from slopelab.models.intervals.predictive import PredictiveDistribution
from slopelab.settings.components import Component

ROOT_TOLERANCE = 1e-13  # relative, for the intercept-only fit


class WorkingResponse(NamedTuple):
    """The response and weights of a least-squares problem with the same uncertainty as a fit."""

    y: Array
    weights: Array | None


class LinkLoss(Component, ABC):
    """Base class of per-row losses ℓ(η, y) that are convex in the linear predictor η.

    The prediction is the inverse link of η. A subclass sets `link` and implements `loss` and
    `gradient`. It may override `hessian`, `check` and `score`. For a loss that depends only on
    η − y, subclass `Loss` instead.

    Attributes
    ----------
    link : {"identity", "log", "logit", "log1p", "sqrt", "raw"}
        The link function. "raw" is the identity link for a loss that depends only on η − y.
    score : str
        The name of the mean loss in results.
    null_model_name : str
        The name of the intercept-only baseline in results.
    is_nonsmooth : bool
        Whether ℓ is piecewise linear, so that fixed steps cannot converge.
    has_known_variance : bool
        Whether ψ′ is the variance of y, so that no dispersion needs to be estimated.
    uses_normal_quantiles : bool
        Whether classical intervals use the normal distribution instead of Student's t.
    linear_threshold : float
        The absolute residual beyond which ℓ is linear.
    scale : float or None
        The residual scale, for a loss that estimates one, as Huber's does.

    Examples
    --------
    Half the gamma deviance, up to a constant:

    >>> import numpy as np
    >>> import slopelab
    >>> class Gamma(LinkLoss):
    ...     link = "log"
    ...
    ...     def loss(self, eta, y):
    ...         return eta + y * np.exp(-eta)
    ...
    ...     def gradient(self, eta, y):
    ...         return 1 - y * np.exp(-eta)
    >>> result = slopelab.fit([0, 0, 1, 1], [1, 3, 5, 7], loss=Gamma())
    >>> result.predict([0, 1]).round(6).tolist()
    [2.0, 6.0]
    """

    link = "raw"
    score = "loss"
    null_model_name = "best constant"
    is_nonsmooth = False
    has_known_variance = False
    uses_normal_quantiles = True
    linear_threshold = math.inf
    scale: float | None = None

    @abstractmethod
    def loss(self, eta: Array, y: Array) -> Array:
        """Compute the loss ℓ(η, y) of each row.

        Parameters
        ----------
        eta : ndarray of shape (n_rows,)
            The linear predictor, on the scale of the link: any real number.
        y : ndarray of shape (n_rows,)
            The observed response.

        Returns
        -------
        ndarray of shape (n_rows,)
            Without sample weights, which the caller applies.
        """

    @abstractmethod
    def gradient(self, eta: Array, y: Array) -> Array:
        """Compute ψ = ∂ℓ/∂η for each row. The shapes are those of `loss`."""

    def hessian(self, eta: Array, y: Array) -> Array:
        """Compute ψ′ = ∂²ℓ/∂η² for each row, by default as a central difference of `gradient`."""
        return (self.gradient(eta + 1e-5, y) - self.gradient(eta - 1e-5, y)) / 2e-5

    @property
    def family(self) -> Family:
        """The family of y, by default the one that `gradient` and `hessian` imply."""
        return QuasiFamily(LINKS[self.link], self.gradient, self.hessian)

    @property
    def has_nonlinear_link(self) -> bool:
        """Whether the link is other than the identity."""
        return LINKS.get(self.link) is not IDENTITY

    @property
    def curvature(self) -> float:
        """The upper bound on ψ′, which determines the stable α."""
        return 1.0

    def get_curvature_bound(self, rows: Rows) -> float:
        """Return the upper bound on ψ′ for `rows`. The default is `curvature`."""
        return self.curvature

    def check(self, rows: Rows) -> None:
        """Raise SlopelabError if `rows.y`, the training response, is outside the domain."""

    def estimate_scale(self, residuals: Array, weights: Array | None, min_scale: float) -> float:
        """Estimate `scale` from `residuals`, at least `min_scale`. Required if `needs_scale`."""
        raise NotImplementedError

    def with_scale(self, scale: float) -> LinkLoss:
        """Return this loss with a fixed `scale`. Required if `needs_scale`."""
        raise NotImplementedError

    @property
    def needs_scale(self) -> bool:
        """Whether `scale` must be estimated before the loss can be evaluated."""
        return False

    def fit_intercept_only(
        self, y: Array, weights: Array | None, offset: Array | float = 0.0
    ) -> float:
        """Return the intercept c that solves Σ w·ψ(offset + c, y) = 0."""
        if self.has_nonlinear_link and not np.any(offset):
            # For a GLM's loss, the root is the link of the mean. A plug-in may fail this check.
            with np.errstate(all="ignore"):
                candidate = float(LINKS[self.link].link(np.average(y, weights=weights)))
                psi = self.gradient(np.full(len(y), candidate), y)
                tolerance = ROOT_TOLERANCE * np.average(np.abs(psi), weights=weights)
                if np.isfinite(candidate) and abs(np.average(psi, weights=weights)) < tolerance:
                    return candidate

        from scipy.optimize import brentq

        def compute_mean_gradient(intercept: float) -> float:
            eta = np.full(len(y), intercept) + offset
            return float(np.average(self.gradient(eta, y), weights=weights))

        low, high = self._bracket_intercept(y - offset)
        with np.errstate(over="ignore"):
            if compute_mean_gradient(low) >= 0:
                return low
            if compute_mean_gradient(high) <= 0:
                return high
            return brentq(
                compute_mean_gradient,
                low,
                high,
                xtol=1e-300,
                rtol=ROOT_TOLERANCE,
                maxiter=300,
                disp=False,
            )

    def compute_sandwich_response(
        self, fitted: FittedValues, residual_scales: Array | None = None
    ) -> WorkingResponse:
        """Return the IRLS working response η − ψ/ψ′ and its weights w·ψ′.

        Least squares on them has the same gradient and Hessian as the fit. `residual_scales` is the
        estimated residual scale of each row, which a `Loss` requires.
        """
        curvatures = self._compute_row_curvatures(fitted, residual_scales)
        y = fitted.eta - self.gradient(fitted.eta, fitted.y) / curvatures
        return WorkingResponse(
            y, curvatures if fitted.weights is None else curvatures * fitted.weights
        )

    def compute_working_response(self, fitted: FittedValues) -> WorkingResponse | str:
        """Return the working response for classical standard errors, or why there are none."""
        if self.is_glm(fitted):
            return self.compute_sandwich_response(fitted)
        # An M-estimator's ψ′ can be 0 in a row, so its pseudo-residuals divide by the mean ψ′.
        curvature = np.average(self._compute_row_curvatures(fitted, None), weights=fitted.weights)
        pseudo_residuals = self.gradient(fitted.eta, fitted.y) / curvature
        return WorkingResponse(fitted.eta - pseudo_residuals, fitted.weights)

    def compute_interval_response(self, fitted: FittedValues) -> WorkingResponse | None:
        """Return the working response for prediction intervals, or None to use y itself."""
        if self.is_glm(fitted):
            return self.compute_sandwich_response(fitted)
        link = LINKS[self.link]
        with np.errstate(all="ignore"):
            y = link.link(fitted.y)
        if not np.isfinite(y).all():  # y is outside the link's domain, so linearise the link
            slopes = np.maximum(link.inverse_derivative(fitted.eta), 1e-100)
            y = fitted.eta + (fitted.y - link.inverse(fitted.eta)) / slopes
        return WorkingResponse(y, fitted.weights)

    def is_glm(self, fitted: FittedValues) -> bool:
        """Return whether the IRLS working response serves both standard errors and intervals."""
        if self.link == "raw":
            return False
        return self.link == "logit" or self.family.is_quasi_likelihood(fitted)

    def fit_predictive_distribution(self, fitted: FittedValues) -> PredictiveDistribution | None:
        """Estimate the predictive distribution. None selects an interval symmetric in η."""
        return self.family.fit_predictive_distribution(fitted)

    def _compute_row_curvatures(self, fitted: FittedValues, residual_scales: Array | None) -> Array:
        """Return the Fisher weight of each row, bounded away from 0."""
        curvatures = self.family.compute_fisher_weights(fitted)
        return np.maximum(curvatures, 1e-12 * curvatures.max() + 1e-100)

    def _bracket_intercept(self, y: Array) -> tuple[float, float]:
        """Return bounds on the intercept-only fit. With a link, they also prevent overflow."""
        return (-100.0, 100.0) if self.has_nonlinear_link else (float(y.min()), float(y.max()))
