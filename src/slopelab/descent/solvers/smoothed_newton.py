"""Newton's method for the pinball loss, with smoothing and continuation.

The loss is replaced by a quadratic for residuals within a bandwidth of 0, and the bandwidth shrinks
as θ converges. Only those active rows contribute to the Hessian. The duality gap bounds the error.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.descent.hessian import DenseHessian
from slopelab.descent.objective import Objective
from slopelab.descent.solvers.base import Solver
from slopelab.descent.solvers.line_search import find_step_length

BANDWIDTH_DECAY = 0.1
MAX_STEPS_PER_BANDWIDTH = 50
RESIDUAL_SIGNS = np.array([-1.0, 1.0])  # one residual on each side of 0
# Initial bandwidths, relative to the residual scale.
COLD_START_BANDWIDTH = 10.0
WARM_START_BANDWIDTH = 0.1


class SubgradientBounds(NamedTuple):
    """Weighted ψ for negative residuals (`low`) and positive ones (`high`), scalar or per row."""

    low: Array
    high: Array

    def interpolate_gradient(self, residuals: Array, bandwidth: float) -> Array:
        """Return the linear ψ that is `low` at −bandwidth and `high` at +bandwidth, unclipped."""
        return residuals * ((self.high - self.low) / (2 * bandwidth)) + (self.low + self.high) / 2

    def take_rows(self, indices: Array) -> SubgradientBounds:
        """Return the bounds of the rows at `indices`."""
        return SubgradientBounds(*(bound[indices] if bound.ndim else bound for bound in self))


class SmoothedNewtonSolver(Solver):
    """Minimises a piecewise linear loss, with all rows in memory."""

    name = "smoothed Newton"

    def __init__(self, objective: Objective, start: Array) -> None:
        super().__init__(objective, start)
        self._X, self._y, self._bounds = _build_augmented_problem(objective)
        self._ridge = objective.penalty.compute_ridge_hessian()
        self._evaluation_cache: dict[bytes, tuple[float, float]] = {}

    def evaluate_iterates(self, iterates: Array) -> tuple[Array, Array]:
        """Return J and the squared distance, which is the duality gap over the residual scale."""
        evaluations = [
            self._evaluation_cache.get(theta.tobytes()) or self._evaluate_without_dual(theta)
            for theta in iterates.T
        ]
        costs, distances = np.array(evaluations).T
        return costs, distances**2

    def iter_steps(self) -> Iterator[Array]:
        """Yield one iterate at a time, until the bandwidth reaches the rounding error."""
        theta = self.initial_theta
        relative_bandwidth = COLD_START_BANDWIDTH
        if (warm_start := self.compute_warm_start()) is not None:
            theta = warm_start
            relative_bandwidth = WARM_START_BANDWIDTH
            yield theta[:, None]
        residuals = self._X @ theta - self._y
        bandwidth = relative_bandwidth * self._compute_residual_scale(residuals)
        active = np.flatnonzero(np.abs(residuals) <= bandwidth)
        is_active_set_reused = False
        steps_at_bandwidth = 0
        while bandwidth > (rounding_error := 1e-15 * self._compute_rounding_scale(theta)):
            unclipped_psi = self._bounds.interpolate_gradient(residuals, bandwidth)
            psi = unclipped_psi.clip(*self._bounds)
            psi[active] = unclipped_psi[active]
            gradient = psi @ self._X + self._ridge @ theta
            X_active = self._X.take(active, axis=0)
            step, curvatures = self._compute_newton_step(gradient, X_active, active, bandwidth)
            residual_step = self._X @ step

            # ψ after a full step is nearly dual feasible, so it gives a tight bound.
            dual_psi = psi[active] + curvatures * residual_step[active]
            dual_psi = dual_psi.clip(*self._bounds.take_rows(active))
            dual_gradient = gradient - self._ridge @ theta + (dual_psi - psi[active]) @ X_active
            psi[active] = dual_psi

            length = self._search_line(theta, step, residuals, residual_step, bandwidth)
            theta = theta + length * step
            residuals = residuals + length * residual_step
            yield self._evaluate_duality_gap(theta, residuals, psi, dual_gradient, bandwidth)[
                :, None
            ]

            # Shrink the bandwidth once the Newton decrement is below the smoothing error.
            smoothing_error = max(curvatures.sum() * bandwidth**2 / 6, rounding_error)
            is_decrement_valid = length > 0.9 or not is_active_set_reused
            has_converged = is_decrement_valid and -gradient @ step < smoothing_error
            active = np.flatnonzero(np.abs(residuals) <= bandwidth)
            is_active_set_reused = False
            steps_at_bandwidth += 1
            if has_converged or steps_at_bandwidth > MAX_STEPS_PER_BANDWIDTH + 2 * len(theta):
                max_bandwidth = 3 * self._compute_residual_scale(residuals)
                # The active set predicts the next one, unless it contains nearly all rows.
                is_active_set_reused = bandwidth < max_bandwidth
                bandwidth = min(bandwidth * BANDWIDTH_DECAY, max_bandwidth)
                steps_at_bandwidth = 0
                if not is_active_set_reused:
                    active = np.flatnonzero(np.abs(residuals) <= bandwidth)

    def _compute_newton_step(
        self, gradient: Array, X: Array, active: Array, bandwidth: float
    ) -> tuple[Array, Array]:
        """Return −H⁻¹∇J for the smoothed J, and the curvature of each active row."""
        low, high = self._bounds.take_rows(active)
        curvatures = np.broadcast_to((high - low) / (2 * bandwidth), len(active))
        # Damping keeps the step finite if the active rows are rank deficient.
        damping = 1e-6 * self.objective.design.gram / max(bandwidth, self.objective.y_scale)
        hessian = X.T * curvatures @ X + self._ridge + damping
        return -DenseHessian(hessian).solve(gradient), curvatures

    def _search_line(
        self, theta: Array, step: Array, residuals: Array, residual_step: Array, bandwidth: float
    ) -> float:
        """Return the step length in [0, 1] that minimises the smoothed J."""
        bounds = self._bounds
        ridge_step = self._ridge @ step
        next_residuals = residuals + residual_step
        next_psi = bounds.interpolate_gradient(next_residuals, bandwidth).clip(*bounds)
        final_slope = next_psi @ residual_step + ridge_step @ (theta + step)
        if final_slope <= 0:
            return 1.0
        # The slope is piecewise linear, and varies only through rows that intersect the band.
        lowest = np.minimum(residuals, next_residuals)
        highest = np.maximum(residuals, next_residuals)
        crossing = np.flatnonzero((lowest < bandwidth) & (highest > -bandwidth))
        residuals, residual_step = residuals[crossing], residual_step[crossing]
        bounds = bounds.take_rows(crossing)

        def compute_variable_slope(length: float) -> float:
            psi = bounds.interpolate_gradient(residuals + length * residual_step, bandwidth)
            return psi.clip(*bounds) @ residual_step + length * ridge_step @ step

        constant_slope = final_slope - compute_variable_slope(1.0)
        return find_step_length(
            lambda length: constant_slope + compute_variable_slope(length), max_length=1
        )

    def _evaluate_duality_gap(
        self, theta: Array, residuals: Array, psi: Array, dual_gradient: Array, bandwidth: float
    ) -> Array:
        """Zero the L1-penalised slopes within the band, cache J and the distance, and return θ.

        For any `psi` within the bounds, J(θ) − J* ≤ Σ (ℓ(r) − ψ·r) + ‖Xᵀψ + RᵀRθ‖·‖θ − θ*‖, where
        Xᵀψ is `dual_gradient`. An inactive row contributes exactly 0, however large its residual.
        """
        objective, penalty = self.objective, self.objective.penalty
        is_small = (np.abs(theta) * penalty.thresholds <= bandwidth * penalty.l1) & (theta != 0)
        is_small &= penalty.thresholds > 0
        if is_small.any():
            theta = np.where(is_small, 0.0, theta)
            residuals = self._X @ theta - self._y
        subgradients = np.where(residuals > 0, self._bounds.high, self._bounds.low)
        infeasibility = objective.design.gradient_whitening @ (dual_gradient + self._ridge @ theta)
        residual_scale = self._compute_residual_scale(residuals)
        feasibility_gap = np.linalg.norm(infeasibility) * 2 * (objective.y_scale + residual_scale)
        duality_gap = (subgradients - psi) @ residuals + feasibility_gap
        cost = subgradients @ residuals + theta @ self._ridge @ theta / 2
        gap_scale = residual_scale + 1e-3 * self._compute_rounding_scale(theta)
        # The caller evaluates only this iterate and the previous one.
        self._evaluation_cache = dict(list(self._evaluation_cache.items())[-1:])
        self._evaluation_cache[theta.tobytes()] = cost, min(duality_gap, cost) / gap_scale
        return theta

    def _evaluate_without_dual(self, theta: Array) -> tuple[float, float]:
        """Return J and a distance that uses only the trivial bound J* ≥ 0."""
        residuals = self._X @ theta - self._y
        subgradients = np.where(residuals > 0, self._bounds.high, self._bounds.low)
        cost = subgradients @ residuals + theta @ self._ridge @ theta / 2
        return float(cost), float(cost / (cost + 1e-3 * self.objective.y_scale))

    def _compute_rounding_scale(self, theta: Array) -> float:
        """Return the scale of y, or of the fit if that is much larger."""
        return max(self.objective.y_scale, 1e-2 * self.objective.compute_fit_magnitude(theta))

    def _compute_residual_scale(self, residuals: Array) -> float:
        """Return the mean |residual| of up to 2,000 rows, winsorised at the 90th percentile."""
        stride = len(residuals) // 2000 + 1
        magnitudes = np.sort(np.abs(residuals[: len(self.objective.rows) : stride]))
        winsorised = np.minimum(magnitudes, magnitudes[max(len(magnitudes) * 9 // 10 - 1, 0)])
        return max(float(winsorised.sum()) / len(magnitudes), 1e-6 * self.objective.y_scale)


def _build_augmented_problem(objective: Objective) -> tuple[Array, Array, SubgradientBounds]:
    """Return X, y and the subgradient bounds, with one row of y = 0 for each L1 term."""
    X, y, weights, _ = objective.design_blocks.load_all_rows(f"loss={objective.loss.name}")
    row_weights = (1.0 if weights is None else weights) / len(y)
    low, high = (
        np.asarray(row_weights * bound)
        for bound in objective.loss.gradient(RESIDUAL_SIGNS, np.zeros(2))
    )
    strength = objective.penalty.l1
    if not strength:
        return X, y, SubgradientBounds(low, high)
    thresholds = objective.penalty.thresholds
    penalty_rows = np.diag(thresholds / strength)[thresholds > 0]
    penalty_bounds = np.full(len(penalty_rows), strength)
    low, high = (np.broadcast_to(bound, len(y)) for bound in (low, high))
    bounds = SubgradientBounds(np.append(low, -penalty_bounds), np.append(high, penalty_bounds))
    return np.vstack([X, penalty_rows]), np.append(y, np.zeros(len(penalty_rows))), bounds
