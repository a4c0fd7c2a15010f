"""The objectives of a design with an eliminated category, whose levels are solved exactly."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import iter_block_slices
from slopelab.data.memory import has_memory_for_rows
from slopelab.data.rows import Rows
from slopelab.descent.hessian import DenseHessian, Hessian
from slopelab.descent.level_intercepts import BOUNDARY_TOLERANCE, LEVEL_SOLVERS, LevelSolution
from slopelab.descent.objective import MeanLoss, Objective
from slopelab.features.null_space import find_null_space
from slopelab.features.principal_axes import invert_nonzero
from slopelab.features.response import get_response_and_offset
from slopelab.features.within_design import WithinDesign, fit_within_design
from slopelab.models.losses.base import LinkLoss
from slopelab.models.penalties import Penalty

MAX_SEPARATED_GRADIENT = 1e-7  # relative to the root mean square of ψ, or to 1 if that is smaller
MAX_CACHED_SOLUTIONS = 2


class ProfiledObjective(Objective):
    """J(θ) of a GLM, minimised over the intercepts of the eliminated levels.

    Its Hessian is the Schur complement of the levels' diagonal block. J does not depend on θ₀,
    which the intercepts absorb. There is no penalty, and no level of `rows` is separated.
    """

    design: WithinDesign
    supports_row_sampling = False  # a sample would separate levels

    def __init__(self, rows: Rows, design: WithinDesign, loss: LinkLoss, penalty: Penalty) -> None:
        super().__init__(rows, design, loss, penalty)
        self._means = design.means
        self._solutions: dict[bytes, tuple[Array, LevelSolution]] = {}
        self._intercepts: dict[bytes, Array] = {}
        self._tangent: tuple[Array, Array, Array] | None = None  # θ, the intercepts, −∂α/∂θ
        offset = None if rows.offset is None else np.asarray(rows.offset)
        response = Rows((), [], "", np.asarray(rows.y), offset=offset)
        y, self._offset = get_response_and_offset(response, loss.link)
        weights = None
        if rows.weights is not None:
            weights = np.asarray(rows.weights) * (len(rows) / design.axes.statistics.total_weight)
        self.level_solver = LEVEL_SOLVERS[type(loss)](
            y, weights, self._means.get_codes(rows.x), len(self._means.weight_fractions)
        )

    def compute_mean_loss(self, theta: Array) -> MeanLoss:
        """Evaluate the loss and its gradient at the optimal intercepts."""
        key = theta[1:].tobytes(), None
        if key not in self._mean_loss_cache:
            solution, m = self.solve_levels(theta)[1], len(self.rows)
            weighted = self.level_solver.apply_weights(solution.gradients)
            gradient = sum(X @ weighted[rows] for rows, X in self._iter_feature_blocks())
            self._mean_loss_cache[key] = MeanLoss(
                solution.total_loss / m,
                np.append(0.0, gradient) / m,
                math.sqrt(weighted @ solution.gradients / m),
            )
        return self._mean_loss_cache[key]

    def hessian(self, theta: Array) -> Hessian:
        """Return the Schur complement, with a 1 for θ₀ so that a Newton step leaves it constant."""
        matrix = np.eye(len(theta))
        complement, level_means = self._compute_schur_complement(theta)
        matrix[1:, 1:] = complement / len(self.rows)
        self._tangent = theta, self.compute_level_intercepts(theta), level_means
        return DenseHessian(matrix)

    def solve_levels(self, theta: Array) -> tuple[Array, LevelSolution]:
        """Return each row's η without its level's intercept, and the solution of the levels."""
        key = theta[1:].tobytes()
        if key not in self._solutions:
            scores = np.empty(len(self.rows))
            for rows, X in self._iter_feature_blocks():
                np.dot(theta[1:], X, out=scores[rows])
            if self.rows.offset is not None:
                scores += self._offset
            if len(self._solutions) >= MAX_CACHED_SOLUTIONS:
                del self._solutions[next(iter(self._solutions))]
            with np.errstate(all="ignore"):
                start = self._extrapolate_intercepts(theta)
                self._solutions[key] = scores, self.level_solver.solve(scores, start)
            self._intercepts[key] = self._solutions[key][1].intercepts
        return self._solutions[key]

    def compute_level_intercepts(self, theta: Array) -> Array:
        """Return η, net of any offset, at each level's mean features."""
        if theta[1:].tobytes() not in self._intercepts:
            self.solve_levels(theta)
        return self._intercepts[theta[1:].tobytes()]

    def compute_linear_predictor(self, theta: Array) -> Array:
        """Return η for each row."""
        scores, solution = self.solve_levels(theta)
        return scores + solution.intercepts.take(self.level_solver.codes)

    def compute_logit_bias(self, theta: Array) -> tuple[Array, Array]:
        """Return the incidental-parameter bias of `theta[1:]`, and its covariance matrix.

        Both are for a logistic loss with weights that count trials. The bias is the first-order
        term H⁻¹·½ Σₗ (Σ w·ψ″·x̃ / Σ w·ψ′)ₗ, negated, where x̃ is centred within level l.
        """
        solver, solution = self.level_solver, self.solve_levels(theta)[1]
        curvatures = solver.apply_weights(solution.curvatures)
        hessian, level_means = self._compute_schur_complement(theta)
        skewness = curvatures * (1 - 2 * (solution.gradients + solver.y))
        skewness *= invert_nonzero(solver.sum_by_level(curvatures)).take(solver.codes)
        total = sum(X @ skewness[rows] for rows, X in self._iter_feature_blocks())
        total -= level_means @ solver.sum_by_level(skewness)
        covariance = np.linalg.pinv(hessian, hermitian=True)
        covariance *= len(self.rows) / self.design.axes.statistics.total_weight
        return -covariance @ total / 2, covariance

    def find_separated_rows(self, theta: Array) -> Array | None:
        """Return a mask of the rows that the remaining features separate, or None if none is.

        At the end of Newton's method, ψ of such a row has vanished, and the rows with a larger ψ do
        not identify its η.
        """
        solution = self.solve_levels(theta)[1]
        threshold = MAX_SEPARATED_GRADIENT * min(self.compute_mean_loss(theta).rms_psi + 1e-3, 1)
        is_separated = (solution.curvatures < threshold) & (np.abs(solution.gradients) < threshold)
        if is_separated.any():  # only a response on the boundary of its range can be separated
            y = self.level_solver.y
            is_separated &= (np.abs(y) < BOUNDARY_TOLERANCE) | (np.abs(y - 1) < BOUNDARY_TOLERANCE)
        if not is_separated.any():
            return None
        if is_separated.all():
            return is_separated
        overlap = self.rows.filter_by_mask(~is_separated)
        design = fit_within_design(self.design.term, overlap)
        null_space, means = find_null_space(design.axes), design.means
        indices = np.flatnonzero(is_separated)
        for block_slice in iter_block_slices(len(indices), len(theta)):
            x = self.rows.load_rows(indices[block_slice]).x
            is_inestimable = means.weight_fractions[means.get_codes(x)] == 0
            if null_space:
                features = design.transform_features(x)
                is_inestimable |= null_space.find_changed_constants(features).any(axis=0)
                is_inestimable |= null_space.find_inestimable_rows(features)
            is_separated[indices[block_slice]] = is_inestimable
        return is_separated if is_separated.any() else None

    def _extrapolate_intercepts(self, theta: Array) -> Array | None:
        """Predict the intercepts to first order, from where the Hessian was last computed."""
        if self._tangent is None:
            return None
        origin, intercepts, level_means = self._tangent
        return intercepts - (theta[1:] - origin[1:]) @ level_means

    def _compute_schur_complement(self, theta: Array) -> tuple[Array, Array]:
        """Return Σ w·ψ′·x̃x̃ᵀ, and the level means, weighted by w·ψ′, at which x̃ is centred."""
        solver = self.level_solver
        curvatures = solver.apply_weights(self.solve_levels(theta)[1].curvatures)
        gram = np.zeros((len(theta) - 1, len(theta) - 1))
        sums = np.zeros((len(gram), solver.level_count))
        for rows, X in self._iter_feature_blocks():
            weighted = X * curvatures[rows]
            gram += weighted @ X.T
            for level_sums, values in zip(sums, weighted, strict=True):
                np.add.at(level_sums, solver.codes[rows], values)
        level_means = sums * invert_nonzero(solver.sum_by_level(curvatures))
        complement = gram - level_means @ sums.T
        np.fill_diagonal(complement, complement.diagonal().clip(min=0))
        return complement, level_means

    def _iter_feature_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield each block's slice and scaled features, of shape (n_features, n_block_rows)."""
        return iter(self._cached_blocks) if self._cached_blocks else self._build_blocks()

    def _build_blocks(self) -> Iterator[tuple[slice, Array]]:
        for rows in iter_block_slices(len(self.rows), len(self._means.centre)):
            yield rows, self.design.build_matrix(self.rows.load_rows(rows)).T[1:]

    @cached_property
    def _cached_blocks(self) -> list[tuple[slice, Array]] | None:
        has_memory = has_memory_for_rows(len(self.rows), len(self._means.centre))
        return list(self._build_blocks()) if has_memory else None
