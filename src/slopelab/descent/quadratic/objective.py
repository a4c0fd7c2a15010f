"""J and ∇J for squared loss, computed from sufficient statistics.

J(θ) = 1/(2m) · Σ (h(x) − y)² = ½‖Fθ − t‖² + a constant, where F has at most one row for each
coefficient, and Fθ − t is ∇J in whitened coordinates. This form avoids cancellation.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import any_member, as_column, select
from slopelab.descent.hessian import DenseHessian, Hessian, LowRankHessian, multiply_sparse
from slopelab.descent.objective import MeanLoss, Objective
from slopelab.features.principal_axes import invert_nonzero
from slopelab.models.penalties import Penalty


class QuadraticForm(NamedTuple):
    """The function ½‖Fθ − t‖² + `min_cost`, with F = `factor` and t = `target`."""

    factor: Array
    target: Array
    min_cost: float

    def hessian(self) -> Array:
        """Return FᵀF."""
        return self.factor.mT @ self.factor

    def gradient(self, theta: Array) -> Array:
        """Return Fᵀ(Fθ − t)."""
        return np.vecmat(np.matvec(self.factor, theta) - self.target, self.factor)

    def with_ridge(self, ridge_factor: Array) -> QuadraticForm:
        """Add ½‖Rθ‖²: append R to F with a zero target, then project onto the column space."""
        factor, target = (
            np.vstack([self.factor, ridge_factor]),
            np.append(self.target, np.zeros(len(ridge_factor))),
        )
        inverse_norms = invert_nonzero(np.hypot.reduce(factor, axis=0))
        basis, singular_values, _ = np.linalg.svd(factor * inverse_norms, full_matrices=False)
        basis = basis[:, singular_values > 1e-13]
        residual_cost = float(np.sum((target - basis @ (basis.T @ target)) ** 2)) / 2
        return QuadraticForm(basis.T @ factor, basis.T @ target, self.min_cost + residual_cost)


class QuadraticObjective(Objective):
    """The objective for squared loss. Full-batch evaluations do not read the rows."""

    @cached_property
    def quadratic_form(self) -> QuadraticForm | None:
        """J as a QuadraticForm, or None with an L1 penalty or a low-rank Hessian."""
        if self.penalty.l1 or self._is_wide:
            return None
        return (
            self._loss_form.with_ridge(self.penalty.ridge_factor)
            if self.penalty.l2
            else self._loss_form
        )

    def evaluate_iterates(self, iterates: Array) -> tuple[Array, Array]:
        """Return J and the squared distance to the optimum for each column of `iterates`.

        The distance is the root mean square difference from the optimal predictions, divided by
        `y_scale`. Without a `quadratic_form` it is the norm of the standardised subgradient.
        """
        quadratic = self.quadratic_form or self._loss_form
        y_scale = as_column(self.y_scale, 2)
        residuals = quadratic.factor / y_scale @ iterates
        residuals -= quadratic.target[..., None] / y_scale
        squared_distances = np.einsum("...ij,...ij->...j", residuals, residuals)
        costs = squared_distances * as_column(self.y_scale**2 / 2) + as_column(quadratic.min_cost)
        if self.quadratic_form:
            return costs, squared_distances
        gradients = residuals.T @ quadratic.factor * self.y_scale
        normalised = self._normalise_gradients(iterates.T, gradients) / self.y_scale
        return costs + self.penalty.evaluate(iterates.T), np.vecdot(normalised, normalised)

    def compute_mean_loss(self, theta: Array) -> MeanLoss:
        """Return half the mean squared error at `theta`, with its gradient."""
        residuals = multiply_sparse(theta, self._loss_form.factor.T) - self._loss_form.target
        value = float(residuals @ residuals) / 2 + self._loss_form.min_cost
        return MeanLoss(value, residuals @ self._loss_form.factor, (2 * value) ** 0.5)

    def hessian(self, theta: Array) -> Hessian:
        """Return XᵀWX / m + RᵀR, which does not depend on `theta`."""
        if self._is_wide:
            return LowRankHessian(self.design.gram_factor_transpose, self.penalty.ridge_diagonal)
        if not self.penalty.l2:
            return DenseHessian(self.design.gram)
        return DenseHessian(self.design.gram + self.penalty.compute_ridge_hessian())

    def with_penalty(self, penalty: Penalty) -> Self:
        """Return a copy with another `penalty` that reuses the factorisation of the loss."""
        clone = super().with_penalty(penalty)
        vars(clone).pop("quadratic_form", None)
        return clone

    def _compute_response_scaling(self) -> tuple[float, float, float]:
        axes = self.design.axes
        y_scale = select(axes.y_mean != 0, 1e-5 * abs(axes.y_mean), 1.0)  # of a constant y
        y_scale = select(axes.y_standard_deviation > 0, axes.y_standard_deviation, y_scale)
        return axes.y_mean, y_scale, axes.y_offset

    @cached_property
    def _loss_form(self) -> QuadraticForm:
        """The mean loss, without the penalty."""
        axes, target = self.design.axes, self.design.axes.whitened_ols_coefficients
        if any_member(self.y_offset):
            shift, factor = axes.statistics.shift, axes.statistics.factor
            target[..., 0] = shift[..., -1] - self.y_offset + factor[..., 0, -1]
        return QuadraticForm(self.design.gram_factor, target, axes.ols_half_mse)
