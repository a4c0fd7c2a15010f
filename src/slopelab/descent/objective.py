"""The objective in scaled coordinates: J(θ) = Σ wᵢ ℓ(xᵢ·θ, yᵢ) / Σ wᵢ + penalty(θ).

Throughout the package, η = x·θ is the linear predictor, ψ = ∂ℓ/∂η, ψ′ = ∂²ℓ/∂η², and m is the
number of rows.
"""

import math
from copy import copy
from dataclasses import replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np

from slopelab.data.arrays import Array, RowSelection
from slopelab.data.batch import any_member, to_scalar
from slopelab.data.blocks import map_blocks
from slopelab.data.quantiles import compute_robust_location_scale
from slopelab.data.rows import Rows
from slopelab.descent.design_blocks import DesignBlock, DesignBlocks
from slopelab.descent.hessian import DenseHessian, Hessian, LowRankHessian
from slopelab.descent.scaled_penalty import ScaledPenalty, compute_min_norm_subgradient
from slopelab.errors import SlopelabError
from slopelab.features.design import Design
from slopelab.features.principal_axes import compute_singular_values, invert_nonzero
from slopelab.models.losses.base import LinkLoss
from slopelab.models.penalties import Penalty

MAX_SAMPLE_ROWS = 20_000
STEP_BLOCK_SIZE = 128  # the most iterates that are evaluated together
# Both are relative to `Objective.compute_fit_magnitude`.
MIN_RELATIVE_SCALE = 1e-9  # lower bound on a loss's scale, which keeps its gradient nonzero
EXACT_FIT_TOLERANCE = 1e-5  # below this, ψ is too close to rounding error to normalise by
MAX_CENTRE_TO_SCALE_RATIO = 100  # above this, the centre of y is subtracted as `y_offset`


class MeanLoss(NamedTuple):
    """The weighted mean loss at one θ and its gradient, without the penalty."""

    value: float
    gradient: Array
    rms_psi: float  # the root mean square of ∂ℓ/∂η


class Objective:
    """The penalised mean loss J(θ) that an optimizer minimises.

    θ has shape (n_coefficients,), with the intercept first, and is in scaled coordinates. A plug-in
    optimizer receives an instance, and needs only `cost` and `gradient`.

    Parameters
    ----------
    rows : Rows
        The training rows.
    design : Design
        The feature map and the scaling.
    loss : LinkLoss
        The per-row loss.
    penalty : Penalty
        The penalty, with a numeric strength.

    Attributes
    ----------
    y_centre, y_scale : float
        The location and scale of y. They are 0 and 1 unless the loss depends only on residuals.
    y_offset : float
        Subtracted from y and θ₀ to avoid cancellation if y's location is far larger than its scale.

    Examples
    --------
    >>> import slopelab
    >>> from slopelab.plugins import Optimizer
    >>> class Backtracking(Optimizer):
    ...     def steps(self, objective, theta, alpha, seed):
    ...         while True:
    ...             candidate = theta - alpha * objective.gradient(theta)
    ...             if objective.cost(candidate) <= objective.cost(theta):
    ...                 theta = candidate
    ...             else:
    ...                 alpha /= 2
    ...             yield theta
    >>> result = slopelab.fit([1, 2, 3, 4], [3, 5, 7, 9], optimizer=Backtracking(), alpha=10)
    >>> result.theta.round(6).tolist()
    [1.0, 2.0]
    """

    supports_row_sampling = True  # whether `with_row_sample` approximates this objective

    def __init__(self, rows: Rows, design: Design, loss: LinkLoss, penalty: Penalty) -> None:
        self.rows = rows
        self.design = design
        self.loss = loss
        self.penalty = ScaledPenalty(penalty, design)
        self.y_centre, self.y_scale, self.y_offset = self._compute_response_scaling()
        self.design_blocks = DesignBlocks(rows, design, self.y_offset, loss.link)
        self._mean_loss_cache: dict[tuple[bytes, float | None], MeanLoss] = {}
        self._scaled_loss_cache: dict[bytes, LinkLoss] = {}

    def cost(self, theta: Array) -> float:
        """Return J(θ), including the penalty."""
        return float(self.evaluate_iterates(theta[:, None])[0][0])

    def gradient(self, theta: Array, batch: RowSelection | None = None) -> Array:
        """Return ∇J(θ) without the L1 penalty, which `apply_proximal` handles.

        Parameters
        ----------
        theta : ndarray of shape (n_coefficients,)
            The coefficients in scaled coordinates.
        batch : slice or ndarray of row indices, optional
            The rows to average over. By default, all training rows.

        Returns
        -------
        ndarray of shape (n_coefficients,)
        """
        ridge_gradient = self.penalty.compute_ridge_gradient(theta)
        if batch is None:
            return self.compute_mean_loss(theta).gradient + ridge_gradient
        block, loss = self.design_blocks.take(batch), self.loss
        eta = block.compute_linear_predictor(theta)
        if loss.needs_scale:
            scale = loss.estimate_scale(eta - block.y, block.weights, self._get_min_scale(theta))
            loss = loss.with_scale(scale)
        psi = block.apply_weights(loss.gradient(eta, block.y))
        return psi @ block.X / len(psi) + ridge_gradient

    def apply_proximal(self, theta: Array, alpha: float | Array) -> Array:
        """Apply the proximal operator of the L1 penalty for a step of size `alpha`."""
        return self.penalty.apply_proximal(theta, alpha)

    def evaluate_iterates(self, iterates: Array) -> tuple[Array, Array]:
        """Return J and the squared distance to the optimum for each column of `iterates`.

        The distance is ‖∇J‖ in whitened coordinates, divided by the root mean square of ψ. It is
        therefore small only where the rows' gradients cancel, and not where they all vanish.
        """
        mean_losses = [self.compute_mean_loss(theta) for theta in iterates.T]
        costs, gradients, rms_psi = map(np.array, zip(*mean_losses, strict=True))
        psi_floor = EXACT_FIT_TOLERANCE * self.loss_curvature * self.compute_fit_magnitude(iterates)
        normalised = (
            self._normalise_gradients(iterates.T, gradients) / (rms_psi + psi_floor)[:, None]
        )
        if self._is_penalised:
            costs += self.penalty.evaluate(iterates.T)
        return costs, np.vecdot(normalised, normalised)

    def compute_mean_loss(self, theta: Array) -> MeanLoss:
        """Evaluate the loss in one pass, which is cached for the solver and the stopping rules."""
        loss = self.get_scaled_loss(theta)
        key = theta.tobytes(), loss.scale
        if key not in self._mean_loss_cache:
            block_sums = self.design_blocks.map_blocks(partial(_sum_block_loss, loss, theta))
            value, gradient, squared_psi = (
                reduce(add, terms) for terms in zip(*block_sums, strict=True)
            )
            m = len(self.rows)
            mean_loss = MeanLoss(value / m, gradient / m, math.sqrt(squared_psi / m))
            _store_in_cache(self._mean_loss_cache, key, mean_loss)
        return self._mean_loss_cache[key]

    def hessian(self, theta: Array) -> Hessian:
        """Return Σ w·ψ′·xxᵀ / m + RᵀR, the Hessian of J without the L1 penalty."""
        loss, m = self.get_scaled_loss(theta), len(self.rows)

        def compute_factor(block: DesignBlock) -> Array:
            return block.X.T * np.sqrt(_compute_weighted_curvatures(loss, theta, block) / m)

        def compute_gram(block: DesignBlock) -> Array:
            factor = compute_factor(block)
            return factor @ factor.T

        if self._is_wide:
            factors = list(self.design_blocks.map_blocks(compute_factor))
            return LowRankHessian(np.hstack(factors), self.penalty.ridge_diagonal)
        grams = self.design_blocks.map_blocks(compute_gram)
        return DenseHessian(sum(grams, self.penalty.compute_ridge_hessian()))

    def compute_mean_curvature(self, theta: Array) -> float:
        """Return the mean of ψ′, or 1 / `y_scale` for a piecewise linear loss."""
        if self.loss.link == "raw":
            return 1 / self.y_scale if self.loss.is_nonsmooth else self.loss.curvature
        block_sums = self.design_blocks.map_blocks(
            lambda block: _compute_weighted_curvatures(self.loss, theta, block).sum()
        )
        return sum(block_sums) / len(self.rows)

    def get_scaled_loss(self, theta: Array) -> LinkLoss:
        """Return the loss, with any scale estimated from the residuals at `theta`."""
        if not self.loss.needs_scale:
            return self.loss
        if (key := theta.tobytes()) not in self._scaled_loss_cache:
            block_results = self.design_blocks.map_blocks(
                lambda block: (block.compute_linear_predictor(theta) - block.y, block.weights)
            )
            residuals, block_weights = zip(*block_results, strict=True)
            weights = None if self.rows.weights is None else np.concatenate(block_weights)
            scale = self.loss.estimate_scale(
                np.concatenate(residuals), weights, self._get_min_scale(theta)
            )
            _store_in_cache(self._scaled_loss_cache, key, self.loss.with_scale(scale))
        return self._scaled_loss_cache[key]

    def with_scale(self, scale: float) -> Self:
        """Return a copy whose loss has the fixed `scale`."""
        clone = copy(self)
        clone.loss = self.loss.with_scale(scale)
        return clone

    def with_penalty(self, penalty: Penalty) -> Self:
        """Return a copy with another `penalty` that reuses the cached blocks and losses."""
        clone = copy(self)
        clone.penalty = ScaledPenalty(penalty, self.design)
        vars(clone).pop("_eigenvalue_range", None)
        return clone

    def with_row_sample(self, row_count: int) -> Self:
        """Return a copy restricted to about `row_count` evenly spaced rows."""
        clone = copy(self)
        clone.rows = self.rows.sample_evenly(row_count)
        clone._mean_loss_cache = {}
        clone._scaled_loss_cache = {}
        clone.design_blocks = DesignBlocks(clone.rows, self.design, self.y_offset, self.loss.link)
        return clone

    @cached_property
    def loss_curvature(self) -> float:
        """The upper bound on ψ′ for these rows."""
        rows = self.rows
        if self.loss.link != "raw" and (offset := rows.offset) is not None:
            rows = replace(rows, y=map_blocks(np.add, rows.y, offset))
        return self.loss.get_curvature_bound(rows)

    @property
    def max_eigenvalue(self) -> float:
        """The Lipschitz constant of ∇J: the Hessian's top eigenvalue at ψ′ = `loss_curvature`."""
        return self._eigenvalue_range[0]

    @property
    def min_eigenvalue(self) -> float:
        """The smallest nonzero eigenvalue of the Hessian at ψ′ = `loss_curvature`."""
        return self._eigenvalue_range[1]

    @property
    def condition_number(self) -> float:
        """The ratio of `max_eigenvalue` to `min_eigenvalue`."""
        smallest = np.maximum(self.min_eigenvalue, self.max_eigenvalue * 1e-300)
        return to_scalar(self.max_eigenvalue / smallest)

    def get_theta_offset(self) -> Array:
        """Return the vector that, added to θ, restores `y_offset` to the intercept."""
        *batch_shape, feature_count = self.design.scaling.shift.shape
        theta_offset = np.zeros((*batch_shape, feature_count + 1))
        theta_offset[..., 0] = self.y_offset
        return theta_offset

    @property
    def _is_wide(self) -> bool:
        """Whether the Hessian has the low-rank form: penalised, with more features than rows."""
        design = self.design
        return self._is_penalised and design.axes.is_wide and design.scaling.whitening is None

    @property
    def _is_penalised(self) -> bool:
        return bool(self.penalty.l1 or self.penalty.l2)

    def _compute_response_scaling(self) -> tuple[float, float, float]:
        """Return `y_centre`, `y_scale` and `y_offset`."""
        if self.loss.link != "raw":
            return 0.0, 1.0, 0.0
        sample = self.rows.sample_evenly(MAX_SAMPLE_ROWS)
        centre, scale = compute_robust_location_scale(sample.y.astype(float), sample.weights)
        if self.design.axes.has_intercept and abs(centre) > MAX_CENTRE_TO_SCALE_RATIO * scale:
            return centre, scale, centre
        return centre, scale, 0.0

    def compute_fit_magnitude(self, theta: Array) -> Any:
        """Return `y_scale` plus the root mean square of Xθ, which scales the rounding error.

        `theta` has shape (n_coefficients,) or (n_coefficients, n_iterates).
        """
        return self.y_scale + np.hypot.reduce(self.design.gram_factor @ theta, axis=0, initial=0)

    def _get_min_scale(self, theta: Array) -> float:
        return MIN_RELATIVE_SCALE * self.compute_fit_magnitude(theta)

    def _normalise_gradients(self, thetas: Array, gradients: Array) -> Array:
        """Whiten the loss `gradients`, which have one row for each row of `thetas`.

        With a penalty, return the standardised minimum-norm subgradient of J instead.
        """
        if not self._is_penalised:
            return gradients @ self.design.gradient_whitening.T
        gradients = gradients + self.penalty.compute_ridge_gradient(thetas)
        subgradients = compute_min_norm_subgradient(thetas, gradients, self.penalty.thresholds)
        return subgradients * invert_nonzero(self.design.column_norms)

    @cached_property
    def _eigenvalue_range(self) -> tuple[float, float]:
        """`max_eigenvalue` and `min_eigenvalue`."""
        if self.design.scaling.name == "whiten" and not self.penalty.l2:  # XᵀX / m is the identity
            return self.loss_curvature, self.loss_curvature
        axes, scaling = self.design.axes, self.design.scaling
        is_standardised = scaling.scale is axes.standard_deviation and scaling.name == "standard"
        if is_standardised and axes.singular_values.size and not self._is_penalised:
            # The standardised features are orthogonal to the intercept, whose eigenvalue is 1.
            eigenvalues = axes.singular_values**2
            smallest = np.minimum(eigenvalues[..., -1], 1 if axes.has_intercept else np.inf)
            largest = np.maximum(eigenvalues[..., 0], 1)
            return to_scalar(largest * self.loss_curvature), to_scalar(
                smallest * self.loss_curvature
            )
        factor = self.design.gram_factor * self.loss_curvature**0.5
        if self._is_wide:
            eigenvalues = compute_singular_values(factor) ** 2 + self.penalty.ridge_diagonal.max()
            eigenvalues_in_range = eigenvalues[eigenvalues > 1e-20 * eigenvalues[0]]
            return float(eigenvalues[0]), float(eigenvalues_in_range[-1])
        if self.penalty.l2:
            factor = np.vstack([factor, self.penalty.ridge_factor])
        singular_values = compute_singular_values(factor) if factor.size else np.ones(1)
        largest = to_scalar(singular_values[..., 0])
        if any_member(largest < 1e-150):
            raise SlopelabError(
                "The unscaled features are too small: the Hessian underflows. Use scaling=auto."
            )
        if self.penalty.l2:
            singular_values = singular_values[singular_values > 1e-14 * largest]
        return largest**2, to_scalar(singular_values[..., -1]) ** 2


def _sum_block_loss(loss: LinkLoss, theta: Array, block: DesignBlock) -> tuple[float, Array, float]:
    """Return Σ w·ℓ, Σ w·ψ·x and Σ w·ψ² over `block`."""
    eta = block.compute_linear_predictor(theta)
    psi = loss.gradient(eta, block.y)
    weighted_psi = block.apply_weights(psi)
    return (
        block.apply_weights(loss.loss(eta, block.y)).sum(),
        weighted_psi.dot(block.X),
        weighted_psi.dot(psi),
    )


def _compute_weighted_curvatures(loss: LinkLoss, theta: Array, block: DesignBlock) -> Array:
    """Return w·ψ′ for each row of `block`."""
    return block.apply_weights(loss.hessian(block.compute_linear_predictor(theta), block.y))


def _store_in_cache(cache: dict[Any, Any], key: object, value: object) -> None:
    """Insert with FIFO eviction. Only the latest block of iterates is looked up again."""
    if len(cache) > STEP_BLOCK_SIZE + 2:
        del cache[next(iter(cache))]
    cache[key] = value
