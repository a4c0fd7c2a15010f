"""Quantiles of a mixture of Student's t distributions, each on the original or the log scale."""

from collections.abc import Callable

import numpy as np

from slopelab.data.arrays import Array

TOLERANCE = 3e-4  # on the normal score of the mixture's CDF
MAX_ITERATIONS = 60
MIN_RELATIVE_WIDTH = 1e-12  # of a bracket, which ends the search at a step in the CDF
NEGLIGIBLE_WEIGHT = 1e-6


def apply_linearised_log(y: Array) -> Array:
    """Return log y up to y = 1, and its tangent y − 1 above, which limits exponential growth."""
    return np.log(np.minimum(np.maximum(y, 1e-300), 1)) + np.maximum(y - 1, 0)


def invert_linearised_log(log_y: Array) -> Array:
    """Return the inverse of `apply_linearised_log`."""
    return np.exp(np.minimum(log_y, 0)) + np.maximum(log_y, 0)


def compute_mixture_quantile(
    probability: float,
    weights: Array,
    locations: Array,
    scales: Array,
    is_log_scale: Array,
    degrees_of_freedom: Array,
) -> Array:
    """Return the quantile at `probability` of each mixture, with shape (n_mixtures,).

    `degrees_of_freedom` has shape (n_mixtures, 1), and the other arrays (n_mixtures, n_components).
    """
    from scipy.special import ndtr, ndtri

    # Wallace's z = c·√(ν log(1 + t²/ν)) maps t to a normal score, far faster than the CDF of t.
    wallace_factor = (
        (8 * degrees_of_freedom + 1) / (8 * degrees_of_freedom + 3) * np.sqrt(degrees_of_freedom)
    )
    scales = scales * np.sqrt(degrees_of_freedom)
    target_score = ndtri(probability)

    has_log_scale = is_log_scale.any()

    def compute_residual(y: Array, rows: Array | slice) -> Array:
        transformed = y[:, None]
        if has_log_scale:
            transformed = np.where(
                is_log_scale[rows], apply_linearised_log(transformed), transformed
            )
        t = transformed - locations[rows]
        t /= scales[rows]
        # In place: these arrays are large enough that allocation rivals the arithmetic.
        scores = t * t
        np.sqrt(np.log1p(scores, out=scores), out=scores)
        scores *= wallace_factor[rows]
        cdf = np.vecdot(weights[rows], ndtr(np.copysign(scores, t, out=scores), out=scores))
        return ndtri(np.minimum(np.maximum(cdf, 1e-16), 1 - 1e-16)) - target_score

    # The quantiles of the components bracket that of the mixture.
    abs_t = np.sqrt(np.expm1((target_score / wallace_factor) ** 2))
    quantiles = locations + scales * np.sign(target_score) * abs_t
    quantiles = np.where(is_log_scale, invert_linearised_log(quantiles), quantiles)
    has_weight = weights > NEGLIGIBLE_WEIGHT
    lower = np.where(has_weight, quantiles, np.inf).min(axis=1)
    upper = np.where(has_weight, quantiles, -np.inf).max(axis=1)
    # If the components are similar, the mean of their quantiles and of their slopes is close.
    initial = np.vecdot(weights, np.where(has_weight, quantiles, 0)).clip(lower, upper)
    slopes = np.where(is_log_scale, np.minimum(quantiles, 1), 1) * scales / wallace_factor
    return _find_roots(compute_residual, lower, upper, initial, np.vecdot(weights, slopes))


def _find_roots(
    function: Callable[[Array, Array | slice], Array],
    lower: Array,
    upper: Array,
    x: Array,
    inverse_slope: Array,
) -> Array:
    """Solve the increasing `function(x, rows)` = 0 in each bracket, starting from `x`.

    The secant method is used, with bisection where it leaves the bracket or converges slowly.
    """
    # scipy.optimize.elementwise.find_root gives the same roots, but importing scipy.optimize
    # takes over ten times as long as a small forecast, and nothing else in a forecast needs it.
    roots, rows = x.copy(), np.arange(len(x))
    residual = function(x, slice(None))
    for _ in range(MAX_ITERATIONS):
        lower, upper = np.where(residual < 0, x, lower), np.where(residual > 0, x, upper)
        is_active = (abs(residual) > TOLERANCE) & (upper - lower > MIN_RELATIVE_WIDTH * abs(x))
        if not is_active.any():
            break
        rows, lower, upper, previous, previous_residual, inverse_slope = (
            values[is_active] for values in (rows, lower, upper, x, residual, inverse_slope)
        )
        x = previous - inverse_slope * previous_residual
        roots[rows] = x = np.where((lower < x) & (x < upper), x, (lower + upper) / 2)
        residual = function(x, rows)
        is_converging = abs(residual) < abs(previous_residual) / 2
        inverse_slope = (x - previous) / np.where(
            is_converging, residual - previous_residual, np.nan
        )
    return roots
