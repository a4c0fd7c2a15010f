"""Line search for a convex function, using only its directional derivative."""

import math
from collections.abc import Callable

CURVATURE_TOLERANCE = 0.25  # of the strong Wolfe condition, relative to the initial slope
MAX_STEP_LENGTH = 4.0**30


def find_step_length(slope: Callable[[float], float], max_length: float = MAX_STEP_LENGTH) -> float:
    """Return a step length t at which the directional derivative `slope(t)` is about 0.

    If `max_length` exceeds 1, t = 1 is accepted when it meets the curvature condition. Otherwise
    the root is bracketed and found by Brent's method. Returns 0 unless `slope(0)` is negative.
    """
    initial_slope = slope(0.0)
    if not initial_slope < 0:
        return 0.0
    low, high = 0.0, 1.0
    high_slope = slope(high)
    while not math.isfinite(high_slope) and high > 1e-300:
        high /= 16
        high_slope = slope(high)
    if high == 1 and abs(high_slope) <= CURVATURE_TOLERANCE * -initial_slope and max_length > 1:
        return high
    while high_slope < 0 and high < max_length:
        next_slope = slope(4 * high)
        if not math.isfinite(next_slope):
            break
        low, high = high, 4 * high
        high_slope = next_slope
    if high_slope <= 0:
        return high
    from scipy.optimize import brentq

    tolerance = 1e-12 if max_length == 1 else 1e-6
    return brentq(slope, low, high, xtol=1e-18, rtol=tolerance, disp=False)
