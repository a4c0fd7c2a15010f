"""Identifiability of coefficients and predictions under constant or collinear features."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import require_unbatched
from slopelab.features.principal_axes import PrincipalAxes, invert_nonzero


@dataclass(frozen=True)
class NullSpace:
    """The null space of the standardised training features.

    Attributes
    ----------
    mean, standard_deviation : ndarray of shape (n_features,)
        The standardisation. The standard deviation of a constant feature is 0.
    null_basis : ndarray of shape (n_features, nullity)
        A basis of the null space of the non-constant features, as columns.
    """

    mean: Array
    standard_deviation: Array
    null_basis: Array

    def find_changed_constants(self, features: Array) -> Array:
        """Return an (n_features, n_rows) mask of where a constant feature has a new value."""
        return (self.standard_deviation == 0)[:, None] & (features != self.mean[:, None])

    def find_inestimable_rows(self, features: Array) -> Array:
        """Return a mask of the rows that violate a linear dependency of the training features."""
        z = (features - self.mean[:, None]) * invert_nonzero(self.standard_deviation)[:, None]
        tolerance = 1e-3 + 1e-6 * np.hypot.reduce(z)  # allows for inputs given to few digits
        return np.hypot.reduce(self.null_basis.T @ z, initial=0) > tolerance

    def find_unidentified_coefficients(self, expansion: Array) -> Array:
        """Return a mask of the entries of θ that can change without changing the fit.

        `expansion` is the result of `FeatureMap.build_expansion_matrix`.
        """
        deviation = self.standard_deviation
        constant_basis = np.eye(len(deviation))[:, deviation == 0]
        slopes = np.hstack([self.null_basis * invert_nonzero(deviation)[:, None], constant_basis])
        # θ₀ compensates for the change in the mean, unless that change is rounding error.
        magnitudes = np.vstack([np.abs(self.mean) @ np.abs(slopes) + 1, np.abs(slopes)])
        changes = expansion @ np.vstack([-self.mean @ slopes, slopes])
        return (np.abs(changes) > 1e-8 * (np.abs(expansion) @ magnitudes)).any(axis=1)


def find_null_space(axes: PrincipalAxes) -> NullSpace | None:
    """Return the null space of the training features, or None if they have full rank."""
    rank = axes.singular_values.shape[-1]
    is_varying = ~axes.is_constant
    if rank == is_varying.shape[-1]:
        return None
    require_unbatched(is_varying, 1)
    null_basis = np.zeros((len(is_varying), is_varying.sum() - rank))
    null_basis[is_varying] = np.linalg.svd(axes.directions[is_varying])[0][:, rank:]
    null_basis[~axes.is_collinear] = 0.0
    return NullSpace(axes.mean, axes.standard_deviation, null_basis)
