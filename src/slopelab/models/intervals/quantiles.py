"""Student's t critical values for many degrees of freedom at once. Each exact one is slow."""

import numpy as np

from slopelab.data.arrays import Array

MAX_EXACT_COUNT = 400
CHEBYSHEV_DEGREE = 40


def interpolate_t_quantiles(degrees_of_freedom: Array | float, level: float) -> Array:
    """Return the two-sided critical value at `level` for each of `degrees_of_freedom`.

    Beyond `MAX_EXACT_COUNT` values its logarithm is interpolated in 1/ν, to a relative 1e-10.
    """
    from scipy.special import stdtrit

    degrees, tail = np.asarray(degrees_of_freedom, float), (1 - level) / 2
    if degrees.size <= MAX_EXACT_COUNT:
        return np.asarray(-stdtrit(degrees, tail))
    series = np.polynomial.Chebyshev.interpolate(
        lambda inverse: np.log(-stdtrit(1 / inverse, tail)), CHEBYSHEV_DEGREE, domain=[0, 1]
    )
    is_in_domain = degrees >= 1
    quantiles = np.empty(degrees.shape)
    quantiles[is_in_domain] = np.exp(series(1 / degrees[is_in_domain]))
    quantiles[~is_in_domain] = -stdtrit(degrees[~is_in_domain], tail)
    return quantiles
