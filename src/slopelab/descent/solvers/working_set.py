"""Working-set Newton's method for a quadratic with an L1 penalty.

Within one orthant the L1 term is linear, so J is quadratic in the nonzero coefficients.
"""

from collections import deque
from collections.abc import Iterator
from itertools import chain

import numpy as np

from slopelab.data.arrays import Array
from slopelab.descent.hessian import Hessian
from slopelab.descent.scaled_penalty import compute_min_norm_subgradient
from slopelab.descent.solvers.base import Solver

GRADIENT_TOLERANCE = 1e-13  # relative to the largest initial gradient and threshold
MIN_ENTERING_COEFFICIENTS = 4
TRIAL_STEP_LENGTHS = np.array([1, 0.5, 0.25, 0.1])  # tried if a full step changes any sign


class WorkingSetSolver(Solver):
    """Minimises a QuadraticObjective by Newton steps on a subset of the coefficients."""

    name = "working-set Newton"

    def iter_steps(self) -> Iterator[Array]:
        """Yield one iterate at a time."""
        return (theta[:, None] for theta in self._iter_lasso_steps(GRADIENT_TOLERANCE))

    def find_minimum(self, tolerance: float) -> Array:
        """Return the final θ, using a subgradient tolerance of `tolerance` / 1000."""
        return get_last_iterate(self._iter_lasso_steps(tolerance / 1000), self.initial_theta)

    def _iter_lasso_steps(self, tolerance: float) -> Iterator[Array]:
        objective, theta = self.objective, self.initial_theta
        hessian, thresholds = objective.hessian(theta), objective.penalty.thresholds
        return iter_lasso_steps(hessian, objective.gradient(theta), theta, thresholds, tolerance)


def get_last_iterate(steps: Iterator[Array], start: Array) -> Array:
    """Exhaust `steps` and return its last element, or `start` if it is empty."""
    return deque(chain([start], steps), 1)[0]


def iter_lasso_steps(
    hessian: Hessian,
    gradient: Array,
    theta: Array,
    thresholds: Array,
    tolerance: float = GRADIENT_TOLERANCE,
) -> Iterator[Array]:
    """Yield iterates that minimise a quadratic plus Σ thresholdsⱼ·|θⱼ|.

    The quadratic has the given `hessian`, and `gradient` at the initial `theta`. Iteration ends
    when the minimum-norm subgradient is within the relative `tolerance`.
    """
    subgradient = compute_min_norm_subgradient(theta, gradient, thresholds)
    threshold = tolerance * (np.abs(gradient).max() + thresholds.max())
    for _ in range(20 * len(theta) + 100):
        if np.abs(subgradient).max() <= threshold:
            return
        working_set = _select_working_set(theta, subgradient, thresholds)
        working_set, submatrix, step = _compute_newton_step(
            hessian, working_set, theta, subgradient, thresholds
        )
        next_coefficients = _search_projected_path(
            submatrix, theta[working_set], step, gradient[working_set], thresholds[working_set]
        )
        if next_coefficients is None:
            return
        previous_theta = theta
        theta = theta.copy()
        theta[working_set] = next_coefficients
        yield theta
        gradient = gradient + hessian.multiply(theta - previous_theta)
        subgradient = compute_min_norm_subgradient(theta, gradient, thresholds)


def _select_working_set(theta: Array, subgradient: Array, thresholds: Array) -> Array:
    """Return the indices of nonzero or unpenalised coefficients and of the worst KKT violators."""
    is_selected = (theta != 0) | (thresholds == 0)
    candidates = ((subgradient != 0) & ~is_selected).nonzero()[0]
    max_entering = max(MIN_ENTERING_COEFFICIENTS, int(np.count_nonzero(is_selected)) // 4)
    if len(candidates) > max_entering:
        violations = np.abs(subgradient[candidates]) / thresholds[candidates]
        candidates = candidates[np.argpartition(violations, -max_entering)[-max_entering:]]
    is_selected[candidates] = True
    return is_selected.nonzero()[0]


def _compute_newton_step(
    hessian: Hessian, working_set: Array, theta: Array, subgradient: Array, thresholds: Array
) -> tuple[Array, Hessian, Array]:
    """Return the working set, its Hessian and −H⁻¹∇J.

    An entering coefficient is removed if the step would move it in its ascent direction.
    """
    while True:
        submatrix = hessian.take_submatrix(working_set)
        step = -submatrix.solve(subgradient[working_set])
        is_entering = (theta[working_set] == 0) & (thresholds[working_set] > 0)
        is_sign_inconsistent = is_entering & (step * subgradient[working_set] > 0)
        if not is_sign_inconsistent.any():
            return working_set, submatrix, step
        working_set = working_set[~is_sign_inconsistent]


def _search_projected_path(
    hessian: Hessian, theta: Array, step: Array, gradient: Array, thresholds: Array
) -> Array | None:
    """Return θ at the trial length that lowers J most, or None if the step is negligible.

    A coefficient that would change sign is set to 0.
    """
    changes_sign = (theta * (theta + step) < 0) & (thresholds > 0)
    if not changes_sign.any():
        return theta + step if np.abs(step).max() > 1e-15 * np.abs(theta).max() else None
    breakpoints = np.divide(-theta, step, out=np.full(len(theta), np.inf), where=changes_sign)
    # J is guaranteed to decrease up to the first breakpoint.
    lengths = np.append(TRIAL_STEP_LENGTHS, breakpoints.min())[:, None]
    trial_thetas = np.where(lengths >= breakpoints, 0.0, theta + lengths * step)
    displacements = trial_thetas - theta
    cost_changes = (
        displacements @ gradient + np.vecdot(displacements, hessian.multiply(displacements)) / 2
    )
    cost_changes += (np.abs(trial_thetas) - np.abs(theta)) @ thresholds
    return trial_thetas[cost_changes.argmin()]
