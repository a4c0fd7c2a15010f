"""Detection of the groups whose slope is too imprecise to rank."""

import numpy as np

from slopelab.data.arrays import Array

MAX_WIDTH_RATIO = 10  # to the lower quartile of the intervals' relative widths


@np.errstate(all="ignore")
def find_imprecise_slopes(values: Array, residual_scales: Array) -> Array:
    """Return a mask of the groups whose rank would reflect noise rather than their slope.

    `values` has shape (3, n_groups): the estimates, the lower bounds and the upper bounds. A slope
    is imprecise if it lacks an interval where others have one, or if its interval is far wider
    than is typical, wider than its distance from the median, and twice the other slopes' range.
    The first comparison is relative to `residual_scales`, the groups' residual standard deviations,
    so that it measures the information in a group's rows and not the magnitude of its y.
    """
    estimates, lower, upper = values
    # A saturated count model has an interval, but no residual with which to check it.
    widths = np.where(np.isnan(residual_scales), np.nan, upper - lower)
    relative_widths = widths / residual_scales
    is_comparable = np.isfinite(relative_widths) & (widths > 0)
    if not is_comparable.any():
        return np.zeros(len(estimates), bool)
    quartile = np.quantile(relative_widths[is_comparable], 0.25, method="lower")
    is_narrow = relative_widths <= MAX_WIDTH_RATIO * quartile
    distances = np.abs(estimates - np.median(estimates[is_narrow]))
    is_precise = is_narrow | (widths <= distances)
    return np.isfinite(estimates) & ~is_precise & ~(widths <= 2 * np.ptp(estimates[is_precise]))
