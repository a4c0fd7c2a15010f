"""The interface of covariance estimators, and what follows from any of them.

An estimator works in the whitened coordinates of one least-squares problem. Its public methods take
`contrasts` of shape (n_contrasts, 1 + n_features): linear combinations of the coefficients.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.features.principal_axes import Whitener
from slopelab.models.intervals.covariance import CoefficientCovariance
from slopelab.models.intervals.standard_errors import StandardErrors

NORMAL_DEGREES_OF_FREEDOM = 1e15  # at which Student's t is the normal distribution


class Variances(NamedTuple):
    """The variance of each contrast, with its degrees of freedom."""

    values: Array
    degrees_of_freedom: Array


class WaldReference(NamedTuple):
    """The null distribution of a Wald statistic W of q contrasts: `scale`·W/q ~ F(q, df)."""

    scale: float
    degrees_of_freedom: float

    @staticmethod
    def from_wishart(degrees_of_freedom: float, contrast_count: int) -> WaldReference:
        """Return Hotelling's T² for a covariance estimate with these `degrees_of_freedom`."""
        remaining = degrees_of_freedom - contrast_count + 1
        return WaldReference(remaining / max(degrees_of_freedom, 1), remaining)


class Covariance(ABC):
    """An estimate of the coefficients' covariance.

    Subclasses receive `directions` of shape (n_contrasts, rank): whitened contrasts of unit length.
    """

    method: str
    whitener: Whitener

    @abstractmethod
    def compute_matrix(self, directions: Array) -> Array:
        """Compute the covariance matrix of `directions`. Only its eigenvectors are used."""

    @abstractmethod
    def compute_variances(self, directions: Array) -> Variances:
        """Compute the variance of each of `directions`."""

    def compute_wald_reference(self, directions: Array, variances: Variances) -> WaldReference:
        """Compute the null distribution for `directions` that are orthonormal and uncorrelated."""
        return WaldReference(1.0, float(1 / np.mean(1 / variances.degrees_of_freedom)))

    def decorrelate(self, directions: Array) -> Array:
        """Return the rotation that makes orthonormal `directions` uncorrelated."""
        return np.linalg.eigh(self.compute_matrix(directions)).eigenvectors.mT

    def compute_standard_errors(self, contrasts: Array) -> StandardErrors:
        """Compute the standard error and the degrees of freedom of each of `contrasts`."""
        coefficient_map = self.whitener.build_coefficient_map(contrasts)
        norms = np.hypot.reduce(coefficient_map, axis=-1, initial=1e-300)
        variances = self.compute_variances(coefficient_map / norms[..., None])
        errors = np.sqrt(variances.values) * norms
        return StandardErrors(self.method, errors, variances.degrees_of_freedom)

    def compute_p_value(self, contrasts: Array, estimates: Array) -> float | None:
        """Test that all `contrasts` are 0. Return None with too few degrees of freedom."""
        from scipy.special import fdtrc

        basis, triangle = np.linalg.qr(self.whitener.build_coefficient_map(contrasts).T)
        rotation = self.decorrelate(basis.T)
        directions = rotation @ basis.T
        variances = self.compute_variances(directions)
        reference = self.compute_wald_reference(directions, variances)
        if reference.degrees_of_freedom < 1:
            return None
        squares = (rotation @ np.linalg.solve(triangle.T, estimates)) ** 2
        with np.errstate(all="ignore"):
            statistic = reference.scale * np.mean(squares / variances.values)
        return float(fdtrc(len(estimates), min(reference.degrees_of_freedom, 1e9), statistic))

    def factorize(
        self, whitener: Whitener | None = None, min_variance: float = 0.0
    ) -> CoefficientCovariance:
        """Return the covariance in the form that a model stores.

        `whitener` replaces the estimator's own, to shrink its axes as a penalty does. No whitened
        component has a variance below `min_variance`, which is taken as known.
        """
        whitener = whitener or self.whitener
        directions = self.decorrelate(np.eye(whitener.rank))
        variances, degrees_of_freedom = self.compute_variances(directions)
        is_bounded = variances < min_variance
        degrees_of_freedom = np.where(is_bounded, NORMAL_DEGREES_OF_FREEDOM, degrees_of_freedom)
        factor = np.sqrt(np.maximum(variances, min_variance))[..., None] * directions
        first_slope = int(whitener.has_intercept)
        intercept_loadings = factor[..., :first_slope].sum(axis=-1, keepdims=True)
        slope_loadings = factor[..., first_slope:] @ whitener.basis.mT
        loadings = np.concatenate([intercept_loadings, slope_loadings], axis=-1)
        return CoefficientCovariance(whitener.mean, loadings, degrees_of_freedom)


@dataclass
class ClassicalCovariance(Covariance):
    """A multiple of the inverse information: each whitened coefficient has the same `variance`."""

    whitener: Whitener
    variance: float
    degrees_of_freedom: float
    method: str = "classical"

    def compute_matrix(self, directions: Array) -> Array:
        """Compute the covariance matrix of `directions`."""
        return self.variance * directions @ directions.T

    def compute_variances(self, directions: Array) -> Variances:
        """Return the same variance for each of `directions`."""
        ones = np.ones(len(directions))
        return Variances(self.variance * ones, self.degrees_of_freedom * ones)

    def decorrelate(self, directions: Array) -> Array:
        """Return the identity, since any orthonormal `directions` are uncorrelated."""
        return np.eye(len(directions))


def estimate_wishart_degrees(fourth_moment: float, contrast_count: int) -> float:
    """Return the degrees of freedom of a sandwich estimate Σ aaᵀ = I, given Σ‖a‖⁴.

    For one contrast this is Satterthwaite's 3(Σa²)²/Σa⁴ − 2.
    """
    return (contrast_count + 1) * (1.5 * contrast_count / (fourth_moment + 1e-100) - 1)
