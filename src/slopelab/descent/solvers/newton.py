"""Newton's method with a line search, and proximal Newton for an L1 penalty."""

from collections.abc import Iterator

import numpy as np

from slopelab.data.arrays import Array
from slopelab.descent.hessian import Hessian
from slopelab.descent.objective import Objective
from slopelab.descent.solvers.base import Solver
from slopelab.descent.solvers.line_search import find_step_length
from slopelab.descent.solvers.working_set import get_last_iterate, iter_lasso_steps

MAX_NEWTON_STEPS = 2000  # a safeguard: convergence normally takes tens
HESSIAN_REUSE_RATIO = 0.1  # the Hessian is reused while each step reduces the distance this much
MAX_LINK_STEP_LENGTH = 4  # with a link function, J may decrease without bound


class NewtonSolver(Solver):
    """Damped Newton's method for a differentiable loss."""

    name = "Newton"

    def iter_steps(self) -> Iterator[Array]:
        """Yield one iterate at a time, until neither θ nor the loss's scale changes."""
        objective, theta = self.objective, self.initial_theta
        if (warm_start := self.compute_warm_start()) is not None:
            theta = warm_start
            yield theta[:, None]
        scale_tracker = _ScaleTracker()
        hessian = None
        distance = np.inf
        for _ in range(MAX_NEWTON_STEPS):
            # The loss's scale is constant within a step, so that the step's objective is convex.
            step_objective = objective
            target_scale = None
            if objective.loss.needs_scale:
                target_scale = objective.get_scaled_loss(theta).scale
            if target_scale:
                step_objective = objective.with_scale(scale_tracker.update_scale(target_scale))

            previous_distance = distance
            distance = objective.evaluate_iterates(theta[:, None])[1][0] ** 0.5
            is_slow = distance > HESSIAN_REUSE_RATIO * previous_distance
            if hessian is None or not self.is_large or is_slow:
                hessian = step_objective.hessian(theta)

            direction = _compute_direction(step_objective, hessian, theta)
            next_theta = theta + _search_line(step_objective, theta, direction) * direction
            is_scale_final = step_objective.loss.scale in (target_scale, objective.loss.scale)
            if (next_theta == theta).all() and is_scale_final:
                return
            theta = next_theta
            yield theta[:, None]


def _compute_direction(objective: Objective, hessian: Hessian, theta: Array) -> Array:
    """Return −H⁻¹∇J or, with an L1 penalty, the proximal Newton direction."""
    gradient = objective.gradient(theta)
    if not objective.penalty.l1:
        return -hessian.solve(gradient)
    steps = iter_lasso_steps(hessian, gradient, theta, objective.penalty.thresholds)
    return get_last_iterate(steps, theta) - theta


def _search_line(objective: Objective, theta: Array, direction: Array) -> float:
    """Return the step length from J's directional derivative, not from J.

    An outlier's large loss would hide the changes in J by cancellation.
    """
    thresholds = objective.penalty.thresholds

    def compute_slope(length: float) -> float:
        point = theta + length * direction
        # Where a coefficient is 0, use the right derivative at length 0 and the left one elsewhere.
        signs = np.where(point, np.sign(point), np.sign(direction) * (-1 if length else 1))
        return float((objective.gradient(point) + thresholds * signs) @ direction)

    if objective.loss.link == "raw":
        return find_step_length(compute_slope)
    return find_step_length(compute_slope, MAX_LINK_STEP_LENGTH)


class _ScaleTracker:
    """Relaxed fixed-point iteration for a loss's scale, which depends on the fit and vice versa.

    The unrelaxed iteration can converge slowly or oscillate. The relaxation factor therefore grows
    while the error in log(scale) keeps its sign, and shrinks when the sign alternates.
    """

    def __init__(self) -> None:
        self._log_scale: float | None = None
        self._log_error = 0.0
        self._relaxation = 1.0

    def update_scale(self, target_scale: float) -> float:
        """Return the next scale, given the `target_scale` estimated from the current residuals."""
        log_error = 0.0 if self._log_scale is None else np.log(target_scale) - self._log_scale
        ratio = log_error / self._log_error if self._log_error else 0.0
        if ratio < -0.5:
            self._relaxation = min(self._relaxation / 2, 1.0)
        elif ratio > 0.5:
            self._relaxation *= 1.3
        self._log_error = log_error
        self._log_scale = np.log(target_scale) + np.clip((self._relaxation - 1) * log_error, -1, 1)
        return target_scale if self._relaxation == 1 else float(np.exp(self._log_scale))
