"""The stored covariance of the coefficients, from which intervals for the mean are computed."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array


@dataclass(frozen=True)
class CoefficientCovariance:
    """The covariance of the coefficients, as uncorrelated components of the error in η.

    Attributes
    ----------
    mean : ndarray of shape (n_features,)
        The point at which the features are centred.
    loadings : ndarray of shape (rank, 1 + n_features)
        Maps 1 and the centred features to the standard deviation of each component.
    degrees_of_freedom : ndarray of shape (rank,)
        The degrees of freedom of each component's variance.
    """

    mean: Array
    loadings: Array
    degrees_of_freedom: Array

    def compute_eta_errors(self, features: Array) -> tuple[Array, Array]:
        """Return the standard error of η and its degrees of freedom, for each row.

        `features` has shape (n_features, n_rows).
        """
        components = self.loadings[:, 1:] @ (features - self.mean[:, None]) + self.loadings[:, :1]
        variances = components**2 + 1e-300
        total = variances.sum(axis=0)
        # The variances are estimated from the same rows, so their relative errors √(2/ν) add.
        return np.sqrt(total), (self.degrees_of_freedom**-0.5 @ (variances / total)) ** -2
