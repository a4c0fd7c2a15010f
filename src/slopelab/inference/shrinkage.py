"""Prediction uncertainty of a penalised fit, from its effective degrees of freedom.

With effective rank d, the residual variance is RSS/(m − d), and a row's leverage is that of the
ridge fit with the same d. The mean prediction variance is then about RSS·m/(m − d)², the
generalised cross-validation estimate. Least squares' variance instead diverges as the rank nears m.
With more features than rows, least squares has no variance, and every row gets that estimate.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slopelab.data.arrays import Array
from slopelab.descent.objective import Objective
from slopelab.features.null_space import NullSpace
from slopelab.features.principal_axes import Whitener, compute_column_norms, compute_singular_values
from slopelab.models.families import FittedValues
from slopelab.models.intervals.uncertainty import Uncertainty

# Up to these ratios of rank to rows, least squares estimates each row's bias, and the serial
# correlation, precisely enough that its intervals are the better ones.
MAX_LEAST_SQUARES_RATIO = 0.1
MAX_TEMPORAL_RATIO = 0.5
MIN_RESIDUAL_TRACE = 1e-6
MIN_WIDE_DEGREES = 3


def adjust_for_penalty(
    uncertainty: Uncertainty,
    objective: Objective,
    theta: Array,
    get_fitted_values: Callable[[], FittedValues],
) -> Uncertainty:
    """Convert least squares' `uncertainty` to that of the penalised fit `theta`."""
    whitener, row_count = uncertainty.whitener, uncertainty.row_count
    max_ratio = MAX_TEMPORAL_RATIO if uncertainty.temporal_errors else MAX_LEAST_SQUARES_RATIO
    if whitener.rank <= max_ratio * row_count or not whitener.basis.size:
        return uncertainty
    bias = uncertainty.optimization_error
    half_mse = uncertainty.ols_half_mse + float(bias @ bias) / 2
    rank, degrees_of_freedom = _compute_effective_degrees(objective, theta, half_mse)
    rank = min(rank, whitener.rank)
    # The whitener's columns are the principal axes, each divided by its singular value.
    standardised_basis = whitener.basis * objective.design.axes.standard_deviation[:, None]
    shrinkage = _compute_ridge_shrinkage(
        compute_column_norms(standardised_basis) ** -2, rank - whitener.has_intercept
    )
    distribution = uncertainty.predictive_distribution
    if distribution:
        fitted = get_fitted_values()._replace(rank=round(rank))
        distribution = objective.loss.fit_predictive_distribution(fitted)
    return replace(
        uncertainty,
        ols_half_mse=half_mse * degrees_of_freedom / (row_count - rank),
        whitener=replace(whitener, basis=whitener.basis * np.sqrt(shrinkage)),
        optimization_error=np.zeros(whitener.rank),
        temporal_errors=None,
        predictive_distribution=distribution,
        effective_rank=row_count - degrees_of_freedom,
    )


def estimate_wide_uncertainty(
    objective: Objective, theta: Array, fitted: FittedValues
) -> Uncertainty:
    """Estimate the uncertainty of the penalised fit `theta` without least squares.

    The whitener has no coordinates, so `residual_variance` is the whole prediction variance.
    """
    axes, row_count = objective.design.axes, len(fitted.y)
    half_mse = float(np.average((fitted.y - fitted.eta) ** 2, weights=fitted.weights)) / 2
    rank, degrees_of_freedom = _compute_effective_degrees(objective, theta, half_mse)
    half_variance = half_mse / (1 - rank / row_count) ** 2
    if degrees_of_freedom < MIN_WIDE_DEGREES:
        # The residuals of a saturated lasso say nothing of its error, which may be the mean's.
        half_variance = max(half_variance, axes.y_standard_deviation**2 / 2)
        degrees_of_freedom = min(MIN_WIDE_DEGREES, row_count)
    empty_basis = np.zeros((len(axes.mean), 0))
    null_space = NullSpace(axes.mean, axes.standard_deviation, empty_basis)
    return Uncertainty(
        row_count,
        ols_half_mse=half_variance * degrees_of_freedom / row_count,
        whitener=Whitener(False, axes.mean, empty_basis),
        optimization_error=np.zeros(0),
        temporal_errors=None,
        null_space=null_space if axes.is_constant.any() else None,
        effective_rank=row_count - degrees_of_freedom,
    )


def _compute_effective_degrees(
    objective: Objective, theta: Array, half_mse: float
) -> tuple[float, int]:
    """Return the trace of the hat matrix H, and the degrees of freedom of the RSS.

    The latter are Satterthwaite's for the quadratic form (I − H)². Ridge leaves a little of every
    component in the residuals, so they can far exceed m − tr H.
    """
    row_count = objective.design.axes.statistics.row_count
    fractions = _compute_hat_eigenvalues(objective, theta, half_mse)[:row_count]
    residual_fractions = np.append(1 - fractions, np.ones(row_count - len(fractions)))
    if residual_fractions.sum() < MIN_RESIDUAL_TRACE:  # the fit interpolates
        return row_count - 1.0, 1
    squares = residual_fractions**2
    return float(fractions.sum()), round(squares.sum() ** 2 / (squares @ squares))


def _compute_hat_eigenvalues(objective: Objective, theta: Array, half_mse: float) -> Array:
    """Return the hat matrix's eigenvalues over the coefficients that the L1 penalty leaves free."""
    axes, penalty = objective.design.axes, objective.penalty
    is_active = ((theta != 0) | (penalty.thresholds == 0))[1:] & ~axes.is_constant
    intercept = np.ones(int(axes.has_intercept))
    if not penalty.l2:
        rank = len(axes.projected_factor)
        return np.append(intercept, np.ones(min(is_active.sum(), rank)))
    if objective.loss.is_nonsmooth:  # the expected curvature is the density of the residuals at 0
        curvature = 1 / np.sqrt(4 * np.pi * half_mse + 1e-300)
    else:
        curvature = objective.compute_mean_curvature(theta)
    standardised = axes.projected_factor[:, :-1][:, is_active] / axes.standard_deviation[is_active]
    eigenvalues = curvature * compute_singular_values(standardised) ** 2
    return np.append(intercept, eigenvalues / (eigenvalues + penalty.l2))


def _compute_ridge_shrinkage(eigenvalues: Array, total: float) -> Array:
    """Return s/(s + λ) for the `eigenvalues` s, with the λ at which they sum to `total`."""
    from scipy.optimize import brentq

    def compute_factors(log_strength: float) -> Array:
        return eigenvalues / (eigenvalues + np.exp(log_strength))

    total = float(np.clip(total, 1e-6, len(eigenvalues) - 1e-6))
    return compute_factors(brentq(lambda value: compute_factors(value).sum() - total, -200, 200))
