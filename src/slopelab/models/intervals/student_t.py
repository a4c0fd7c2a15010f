"""Half-widths of Student's t intervals around a possibly biased prediction."""

from functools import lru_cache

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import is_batched, to_scalar

KNOT_COUNT = 400  # the intervals of stored models depend on this value
COARSE_STRIDE = 21


def compute_biased_half_width(
    bias: Array, variance: Array, degrees_of_freedom: float, level: float
) -> Array:
    """Return the w for which |bias + √variance · t| < w with probability `level`."""
    if is_batched(bias, 1):
        member_degrees = np.broadcast_to(degrees_of_freedom, len(bias))
        members = zip(bias, variance, member_degrees.tolist(), strict=True)
        return np.array([compute_biased_half_width(*member, level) for member in members])
    standard_deviation, absolute_bias = np.sqrt(variance), np.abs(bias)
    # The bias is negligible after a converged descent.
    if absolute_bias.max(initial=0) < 1e-12 * standard_deviation.min(initial=np.inf):
        return standard_deviation * compute_t_critical_value(degrees_of_freedom, level)
    ratios = absolute_bias / np.maximum(standard_deviation, 1e-300)
    # t quantiles are slow, so a coarse table selects the required range of the full table.
    coarse_ratios = _tabulate_margins(degrees_of_freedom, level, 0, KNOT_COUNT, COARSE_STRIDE)[0]
    ratio_range = [np.fmin.reduce(ratios), np.fmax.reduce(ratios)]
    first, last = coarse_ratios.searchsorted(ratio_range).tolist()
    start, stop = max(first - 1, 0) * COARSE_STRIDE, last * COARSE_STRIDE + 1
    table = _tabulate_margins(degrees_of_freedom, level, start, stop, 1)
    return absolute_bias + standard_deviation * np.interp(ratios, *table)


def compute_t_critical_value(degrees_of_freedom: float, level: float) -> float:
    """Return the two-sided critical value of Student's t at confidence `level`."""
    from scipy.special import stdtrit

    return -to_scalar(stdtrit(degrees_of_freedom, (1 - level) / 2))


@lru_cache(maxsize=16)
def _tabulate_margins(
    degrees_of_freedom: float, level: float, start: int, stop: int, stride: int
) -> tuple[Array, Array]:
    """Return |bias| and half-width − |bias|, in standard deviations, for a slice of the knots."""
    from scipy.special import stdtrit

    # The tail opposite the bias has from half of 1 − level (no bias) to almost none of it.
    knots = np.linspace(0, 5, KNOT_COUNT)[start:stop:stride]
    far_tail = (1 - level) / 2 * np.exp(-(knots**2))
    near_quantile = -stdtrit(degrees_of_freedom, 1 - level - far_tail)
    far_quantile = -stdtrit(degrees_of_freedom, far_tail)
    return (far_quantile - near_quantile) / 2, near_quantile
