"""Tests that many levels have equal intercepts, in time linear in their number.

The intercepts' covariance is diag(`variances`) + `loadings`ᵀ·`loadings`. The second part, of shape
(rank, n_levels), is due to the remaining slopes.
"""

import numpy as np

from slopelab.data.arrays import Array


def compute_wald_p_value(
    intercepts: Array, variances: Array, loadings: Array, degrees_of_freedom: float
) -> float:
    """Run the F test. By Woodbury's identity, its statistic is a ridge regression's minimum."""
    from scipy.special import fdtrc

    scales = variances**-0.5
    regressors = np.vstack([np.ones(len(scales)), loadings]) * scales
    response = (intercepts - intercepts.mean()) * scales
    gram = regressors @ regressors.T + np.diag(np.arange(len(regressors)) > 0)
    solution = np.linalg.solve(gram, regressors @ response)
    statistic = np.square(response - solution @ regressors).sum() + solution[1:] @ solution[1:]
    count = len(intercepts) - 1
    return float(fdtrc(count, min(degrees_of_freedom, 1e9), statistic / count))


def compute_brown_forsythe_p_value(
    intercepts: Array, variances: Array, loadings: Array, degrees_of_freedom: Array, weights: Array
) -> float:
    """Compare the intercepts' variance under `weights`, which sum to 1, with its expectation.

    Unlike a Wald test it divides by no single variance, which a level's few rows estimate poorly.
    The degrees of freedom are Box's.
    """
    from scipy.special import fdtrc

    observed = weights @ np.square(intercepts - weights @ intercepts)
    own = weights * (1 - weights) * variances
    shared = loadings * weights @ loadings.T
    expected = own.sum() + np.trace(shared)
    # The expected square of a variance estimate with ν degrees of freedom is (1 + 2/ν)·σ⁴.
    own_squares = own**2 / (1 + 2 / degrees_of_freedom)
    numerator_degrees = expected**2 / (own_squares.sum() + np.square(shared).sum())
    denominator_degrees = expected**2 / (own_squares @ (1 / degrees_of_freedom))
    return float(fdtrc(numerator_degrees, denominator_degrees, observed / expected))
